"""The poster's experiment on simulated talkers: error against added visual noise, for each way of weighting.

It first fits the run-time weight to oracle weights, on other talkers and on rough scenes, and prints the coefficients
for `fusion/weights.py`. The table and the plot use the committed ones.
"""

import argparse
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import norm

from bench.material import SCRATCH, composed, exam_module, made
from bench.observations import bearings_of, positions_of, seat
from edge_avloc.capture.recording import Recording
from edge_avloc.fusion import kalman, weights
from edge_avloc.fusion.track import SEEN_COAST_S, SEEN_NOISE, START_SPREAD
from edge_avloc.messages import WINDOW_S
from edge_avloc.pipeline import Pipeline
from edge_avloc.rig.geometry import angles_deg, bearing_per_metre, fill_axes

ADDED_DEG = (0, 1, 2, 5, 10, 20)
ROUGH = ("around", "brisk", "snapping", "sweeping", "driving")
TALKERS, WINDOWS = 150, 60
# What the filter is told of each stream: azimuth, elevation and, for video, inverse range. It never learns of more.
AUDIO_SPREAD = np.full(2, weights.USUAL_AUDIO_RAD)
VIDEO_SPREAD = np.array([weights.USUAL_VIDEO_RAD, weights.USUAL_VIDEO_RAD, 0.005])
ORACLE_MEAN, ORACLE_VARIANCE = 0.5, 0.1
PLAIN, ORACLE, RUN_TIME = "plain Kalman filter", "oracle λ", "run-time λ"
METHODS = {PLAIN: "k-s", 0.1: "C0:", 0.5: "C9:", 0.9: "C4:", 1.0: "C7--", ORACLE: "C2-^", RUN_TIME: "C3-o"}


class Talker(NamedTuple):
    """Bearings and a weight for each window."""

    truth: np.ndarray
    audio: np.ndarray
    video: np.ndarray
    oracle: np.ndarray


def simulate(rng, added_deg):
    """Someone who sways, and for half of the talkers strolls, at up to 0.9 m/s."""
    reach_m = np.array([0.4, 0.7, 0.03]) if rng.random() < 0.5 else np.array([0.05, 0.05, 0.02])
    phases = rng.uniform(0.4, 1.1, 3) * WINDOW_S * np.arange(WINDOWS)[:, None] + rng.uniform(0, 2 * np.pi, 3)
    truth = bearings_of(seat(*rng.uniform([-20, 1.5, -0.3], [20, 3, 0.3])) + reach_m * np.sin(phases))
    audio, video = rng.normal(truth[:, :2], AUDIO_SPREAD), rng.normal(truth, VIDEO_SPREAD)
    video[:, :2] += np.radians(added_deg) * rng.normal(size=(WINDOWS, 2))
    log_audio = norm.logpdf(audio, truth[:, :2], AUDIO_SPREAD).sum(axis=1)
    log_video = norm.logpdf(video[:, :2], truth[:, :2], VIDEO_SPREAD[:2]).sum(axis=1)
    return Talker(truth, audio, video, weights.oracle_weight(log_audio - log_video, ORACLE_MEAN, ORACLE_VARIANCE))


def follow(talker, method):
    """The filter's errors in azimuth and elevation, and the run-time weight's cues."""
    state, covariance = np.append(positions_of(talker.truth[0]), np.zeros(3)), np.diag(START_SPREAD**2)
    run_time, scratch, axes, rows = weights.StreamWeight(), np.empty((2, 6)), np.empty((3, 3)), np.empty((5, 5))
    audio, video = rows[:2], rows[2:]
    rows[:, kalman.VARIANCE] = np.append(AUDIO_SPREAD, VIDEO_SPREAD) ** 2
    positions_m, cues = np.empty((WINDOWS, 3)), np.empty(WINDOWS)
    for k in range(WINDOWS):
        [predicted] = bearings_of(state[:3])
        fill_axes(predicted, axes)
        video[:, :3] = axes * [[bearing_per_metre(predicted, axis)] for axis in range(3)]
        audio[:, :3] = video[:2, :3]
        rows[:, kalman.INNOVATION] = *(talker.audio[k] - predicted[:2]), *(talker.video[k] - predicted)
        run_time.observe(audio[0, kalman.INNOVATION], video[0, kalman.INNOVATION])
        if method == PLAIN:  # as one stream, every row has its full weight
            kalman.update(state, covariance, rows[:0], rows, 0.0, scratch)
        else:
            weight = {ORACLE: min(talker.oracle[k], weights.MAX_WEIGHT), RUN_TIME: run_time.value}.get(method, method)
            kalman.update(state, covariance, audio, video, weight, scratch)
        positions_m[k], cues[k] = state[:3], run_time.cue
        kalman.predict(state, covariance, WINDOW_S, SEEN_NOISE, SEEN_COAST_S)
    return np.degrees(bearings_of(positions_m) - talker.truth)[:, :2], cues


def simulated_examples(talkers):
    """Rows of the cue, the haze and the oracle's weight."""
    cues = np.concatenate([follow(talker, ORACLE)[1] for talker in talkers])
    return np.column_stack([cues, 0 * cues, np.concatenate([talker.oracle for talker in talkers])])


def scene_examples(folder):
    """Likewise for each person who is seen and heard at once. Sound is judged by how far it is from their track."""
    truth, recording, rows = exam_module("score").read(folder / "truth.jsonl"), Recording(folder), []
    pipeline, observe, heard = Pipeline(recording.rig, recording.picture_size), weights.StreamWeight.observe, {}

    def listen_in(weight, audio_rad, *more):
        heard[weight] = audio_rad
        observe(weight, audio_rad, *more)

    with patch.object(weights.StreamWeight, "observe", listen_in):
        for window in recording:
            heard.clear()
            pipeline.step(window)
            for track in [track for track in pipeline.tracker.tracks if track.face and track.weight in heard]:
                people = truth[round(25 * pipeline.seen.t)]["people"]
                video_rad = min(abs(angles_deg(track.face.position_m)[0] - each["azimuth_deg"]) for each in people)
                log_ratio = norm.logpdf(heard[track.weight], 0, AUDIO_SPREAD[0])
                log_ratio -= norm.logpdf(np.radians(video_rad), 0, VIDEO_SPREAD[0])
                oracle = weights.oracle_weight(log_ratio, ORACLE_MEAN, ORACLE_VARIANCE)
                rows.append([track.weight.cue, track.weight.haze, oracle])
    return np.reshape(rows, (-1, 3))


def regress(inputs, oracle, offsets=0.0):
    def cross_entropy(coefficients):
        logits = inputs @ coefficients + offsets
        return (np.logaddexp(0, logits) - oracle * logits).mean(), (expit(logits) - oracle) @ inputs / len(oracle)

    return minimize(cross_entropy, np.zeros(inputs.shape[1]), jac=True).x


def fit_to_oracle(simulated, filmed):
    """Logistic regressions to the oracle's weight. Only simulation has much jitter, and only the scenes have haze."""
    intercept, slope = regress(np.column_stack([np.ones(len(simulated)), simulated[:, 0]]), simulated[:, 2])
    hazes = np.column_stack([np.ones(len(filmed)), filmed[:, 1]])
    return intercept, slope, regress(hazes, filmed[:, 2], intercept + slope * filmed[:, 0])[1]


def rmse_deg(talkers, method):
    return np.sqrt(np.mean([follow(talker, method)[0] ** 2 for talker in talkers], axis=(0, 1)))


def name(method):
    return method if isinstance(method, str) else f"λ = {method:g}"


def plot(errors_deg, path):
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for axis, (panel, angle) in enumerate(zip(figure.subplots(1, 2, sharey=True), ("Azimuth", "Elevation"))):
        for method, style in METHODS.items():
            panel.semilogy(errors_deg[method][:, axis], style, label=name(method), markersize=4)
        panel.set(title=f"{angle} RMSE (degrees)", xlabel="added visual noise (degrees)")
        panel.set_xticks(range(len(ADDED_DEG)), ADDED_DEG)
        panel.set_yticks([0.2, 0.5, 1, 2, 5, 10], ["0.2", "0.5", "1", "2", "5", "10"])
        panel.grid(alpha=0.3)
    figure.legend(*panel.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, metavar="FILE", help="such as docs/images/stream_weights.png")
    plot_path = parser.parse_args().plot
    rng = np.random.default_rng(0)
    simulated = simulated_examples([simulate(rng, added) for added in ADDED_DEG for _ in range(TALKERS)])
    scenes = [made("rough", ROUGH, seed=1, head="stereo-ring") / name for name in ROUGH] + [
        composed(SCRATCH, 1, ["dark"]) / "dark"
    ]
    fitted = fit_to_oracle(simulated, np.vstack([scene_examples(folder) for folder in scenes]))
    print(f"Fitted: INTERCEPT, SLOPE, HAZE_SLOPE = {', '.join(f'{each:.2f}' for each in fitted)}")

    groups = [[simulate(rng, added) for _ in range(TALKERS)] for added in ADDED_DEG]
    errors_deg = {method: np.array([rmse_deg(talkers, method) for talkers in groups]) for method in METHODS}
    print(f"\n{'azimuth / elevation RMSE':<24}" + "".join(f"{f'+{added} deg':>15}" for added in ADDED_DEG))
    for method, errors in errors_deg.items():
        print(f"{name(method):<24}" + "".join(f"{f'{azimuth:.2f} / {up:.2f}':>15}" for azimuth, up in errors))
    ratios = errors_deg[RUN_TIME][:, 0] / errors_deg[PLAIN][:, 0]
    print(f"{'run-time over plain':<24}" + "".join(f"{ratio:15.2f}" for ratio in ratios))
    print("Targets for that ratio: at most 1.1 with no added noise, and 0.5 with the most.")
    if plot_path:
        plot(errors_deg, plot_path)


if __name__ == "__main__":
    main()
