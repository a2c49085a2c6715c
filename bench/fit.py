"""Fits the networks in `edge_avloc/learned/` to composed scenes and simulated rooms. The real recordings stay unseen.

The cues depend on the tracks, which depend a little on the networks: after a change to the cues, run this twice.
"""

import argparse
import itertools
import json
import logging
import os
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from bench import rooms
from bench.material import SCRATCH, composed, exam_module
from edge_avloc import learned
from edge_avloc.capture.recording import Recording
from edge_avloc.fusion.speaking import CUES, LIP_CUES
from edge_avloc.pipeline import Pipeline
from edge_avloc.rig.geometry import angles_deg
from edge_avloc.runtime import models

SEEDS = dict.fromkeys((1, 2, 3), ()) | dict.fromkeys((4, 5, 6, 7, 8), ("noisy", "overlap", "crowd"))  # () is all
ROOMS = 360
SCENE_WEIGHT = 3.0  # the scenes alone have faces, and are far fewer than the rooms
EDGE_WEIGHT = 0.15  # of moments near a change, when the truth itself is a matter of definition
score = exam_module("score")


def simulated_room(folder, number):
    rng, path = np.random.default_rng([7, number]), folder / f"rooms/room{number:03}"
    return path if (path / "truth.jsonl").exists() else rooms.write(rooms.random_room(rng), path, rng)


def examples(gate, folder):
    """Rows of (inputs..., label, weight), for each person in each window, and for the gate in each window."""
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as present:
        source = Path(os.environ[models.FOLDER_VARIABLE])
        for model in (models.FACES, models.SPEECH) if gate == "silero" else (models.FACES,):
            Path(present, model.name).symlink_to(model.path)
        os.environ[models.FOLDER_VARIABLE] = present
        recording = Recording(folder)
        pipeline = Pipeline(recording.rig, recording.picture_size)
        os.environ[models.FOLDER_VARIABLE] = str(source)
    truth = score.read(folder / "truth.jsonl")
    speaking = np.array([[person["speaking"] for person in row["people"]] + [False] for row in truth])
    speakers, speech, emphasis = [], [], SCENE_WEIGHT if recording.rig.camera else 1.0
    for window in recording:
        pipeline.step(window)
        k = min(round(25 * window.end_t), len(truth) - 1)
        around = speaking[max(k - 6, 0) : k + 7]
        tracks, pose = pipeline.tracker.clustering.tracks, pipeline.robot.pose(window.end_t)
        estimates = [as_estimate(track, pose, pipeline.ears.array) for track in tracks]
        whose = {id(estimate): i for i, estimate in score.match(truth[k]["people"], estimates).items()}
        for track, estimate in zip(tracks, estimates):
            i = whose.get(id(estimate), -1)
            speakers.append([*track.voice.history.inputs, speaking[k, i], emphasis * weight(around[:, i])])
        if gate == "voicing" and not pipeline.robot.is_audible(window.end_t):
            inputs = pipeline.ears.gate.detector.history.inputs
            speech.append([*inputs, speaking[max(k - 2, 0)].any(), weight(around.any(axis=1))])
    return [np.array(rows, np.float32) for rows in (speakers, speech)]


def weight(labels):
    return 1.0 if labels.all() or not labels.any() else EDGE_WEIGHT


def as_estimate(track, pose, array):
    position = pose.to_head(track.position)
    return {
        "position_m": position.tolist() if track.has_range else None,
        "azimuth_deg": angles_deg(array.in_front(position))[0],
        "state": "seen" if track.face else "heard",
        "speaking": None,
    }


def with_other_lips(rows, rng):
    """Real talkers wear masks, and real listeners smile and chew, far more than the composed ones do."""
    lips = np.add.outer(np.arange(learned.ROWS) * CUES, LIP_CUES)
    seen = rows[rows[:, lips[-1, 0]] > 0]
    masked = seen[rng.random(len(seen)) < 0.3]
    masked[:, lips.ravel()] = 0
    talking, chewing = seen[seen[:, -2] == 1], seen[(seen[:, -2] == 0) & (rng.random(len(seen)) < 0.08)]
    chewing[:, lips[:, 0]] = rng.choice(talking, len(chewing))[:, lips[:, 0]]
    return np.vstack([rows, masked, chewing])


def fit(name, rows, hidden):
    """Fits several networks and averages their logits, which is one wider network that owes less to chance."""
    inputs, labels, weights = rows[:, :-2], rows[:, -2], rows[:, -1]
    mean, spread = inputs.mean(axis=0), inputs.std(axis=0) + 0.05
    networks = [MLPClassifier((hidden,), alpha=0.15, batch_size=512, random_state=k, warm_start=True) for k in range(3)]
    warnings.simplefilter("ignore", ConvergenceWarning)
    for network, (epochs, rate) in itertools.product(networks, ((20, 2e-3), (5, 2e-4))):
        network.set_params(max_iter=epochs, learning_rate_init=rate)
        network.fit((inputs - mean) / spread, labels, sample_weight=weights)
    first = np.hstack([network.coefs_[0] for network in networks]) / spread[:, None]
    layers = {
        "hidden": first,
        "hidden_bias": np.hstack([network.intercepts_[0] for network in networks]) - mean @ first,
        "output": np.hstack([network.coefs_[1][:, 0] for network in networks]) / len(networks),
        "output_bias": np.mean([network.intercepts_[1] for network in networks]),
    }
    rounded = {key: np.asarray(value, float).round(3).tolist() for key, value in layers.items()}
    (learned.FOLDER / f"{name}.json").write_text(json.dumps(rounded, separators=(",", ":")) + "\n")
    wrong = (learned.Network(name)(inputs) > 0.5) != labels
    print(f"{name}: {len(rows)} examples, {np.average(wrong, weights=weights):.2%} of them wrong")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scratch", type=Path, default=SCRATCH, help="keeps the recordings; default: %(default)s")
    parser.add_argument("--gates", nargs="+", default=["silero", "voicing"])
    args = parser.parse_args()
    seeds = [composed(args.scratch, seed, only) for seed, only in SEEDS.items()]
    folders = [video.parent for seed in seeds for video in sorted(seed.glob("*/video.avi"))]
    with ProcessPoolExecutor() as pool:
        folders += pool.map(partial(simulated_room, args.scratch), range(ROOMS))
        for gate in args.gates:
            results = zip(*pool.map(partial(examples, gate), folders))
            speakers, speech = ([rows for rows in each if len(rows)] for each in results)
            fit(f"speaking_{gate}", with_other_lips(np.vstack(speakers), np.random.default_rng(0)), hidden=16)
            if speech:
                fit("speech", np.vstack(speech), hidden=6)


if __name__ == "__main__":
    main()
