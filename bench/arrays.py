"""Bearing errors of a four-microphone ReSpeaker ring in simulated rooms, beside three direction finders.

Every method is judged on the same windows: those in which all the talkers have spoken for a quarter of a second. The
others are told the number of talkers and given the last 360 ms, as the exam's baseline is; the product is told nothing.
A talker for whom a method gives no bearing counts as an error of 180 degrees.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pyroomacoustics as pra
import soundfile
from scipy import fft, ndimage
from scipy.optimize import linear_sum_assignment

from bench import rooms
from bench.material import SCRATCH, exam_module, print_table
from edge_avloc.capture.recording import Recording
from edge_avloc.pipeline import Pipeline

FRAME, HOP, BAND_HZ = 512, 256, [500.0, 4000.0]
GRID_DEG = np.arange(-180, 180, 2.0)
GROSS_DEG = 15


def room_folder(scratch, talkers, number):
    rng, folder = np.random.default_rng([11, talkers, number]), scratch / f"ring/{talkers}-{number}"
    room = rooms.Room(rooms.RESPEAKER, rt60_s=rng.uniform(0.3, 0.6), snr_db=25, seconds=12)
    for azimuth in rooms.apart(rng, talkers, 180):
        room.sources.append(rooms.Source(rooms.spot(azimuth, rng.uniform(1, 2), rng.uniform(0, 0.4)), [(0.5, 12)]))
    return folder if (folder / "truth.jsonl").exists() else rooms.write(room, folder, rng)


def library_method(name):
    def locate(spectra, talkers, finders={}):  # noqa: B006 - one finder for each number of talkers
        if talkers not in finders:
            options = {"num_src": talkers, "azimuth": np.radians(GRID_DEG)}
            finders[talkers] = pra.doa.algorithms[name](rooms.RESPEAKER[:, :2].T, rooms.RATE, FRAME, **options)
        finders[talkers].locate_sources(spectra, num_src=talkers, freq_range=BAND_HZ)
        return np.degrees(finders[talkers].azimuth_recon)

    return locate


def dpd_music(spectra, talkers):
    """The poster's front end: MUSIC on the cells whose local covariance has one dominant eigenvalue."""
    bins = np.arange(*(np.array(BAND_HZ) * FRAME / rooms.RATE), dtype=int)
    outer = np.einsum("mft,nft->ftmn", spectra[:, bins], spectra[:, bins].conj())
    values, vectors = np.linalg.eigh(ndimage.uniform_filter(outer, (3, 3, 1, 1))[:, ::2])
    dominance = values[..., -1] / (values[..., -2] + 1e-20)
    rows, columns = np.nonzero(dominance > np.percentile(dominance, 75))
    ahead_s = np.column_stack([np.cos(np.radians(GRID_DEG)), np.sin(np.radians(GRID_DEG))]) @ rooms.RESPEAKER[:, :2].T
    response = np.exp(2j * np.pi * (bins * rooms.RATE / FRAME)[:, None, None] * ahead_s / 343) / 2
    in_signal = np.abs(np.einsum("kdm,km->kd", response[rows], vectors[rows, columns, :, -1].conj())) ** 2
    spectrum = 1 / (1.001 - in_signal)
    power = (spectrum / spectrum.max(axis=1, keepdims=True)).sum(axis=0)
    peaks = np.flatnonzero(power == ndimage.maximum_filter(power, 11, mode="wrap"))
    return GRID_DEG[peaks[np.argsort(-power[peaks])[:talkers]]]


OTHERS = {"SRP-PHAT": library_method("SRP"), "NormMUSIC": library_method("NormMUSIC"), "DPD-MUSIC": dpd_music}


def errors_deg(true_deg, found_deg):
    apart = np.abs((np.subtract.outer(true_deg, found_deg) + 180) % 360 - 180)
    matched = apart[linear_sum_assignment(apart)]
    return [*matched, *[180.0] * (len(true_deg) - len(matched))]


def measure(folder, results):
    """Adds to results[method] = (errors, CPU seconds of each window)."""
    truth, sound = exam_module("score").read(folder / "truth.jsonl"), soundfile.read(folder / "audio.wav")[0]
    true_deg = [person["azimuth_deg"] for person in truth[0]["people"]]
    recording = Recording(folder)
    pipeline = Pipeline(recording.rig)
    for window in recording:
        snapshot, k = pipeline.step(window), round(25 * window.end_t)
        if k < 15 or k % 6 or not all(person["speaking"] for row in truth[k - 7 : k] for person in row["people"]):
            continue
        likeliest = sorted(snapshot.people, key=lambda person: -person.speaking_probability)[: len(true_deg)]
        found = {"edge_avloc": ([person.azimuth_deg for person in likeliest], snapshot.compute_ms)}
        for name, locate in OTHERS.items():
            started, end = time.process_time(), round(window.end_t * rooms.RATE)
            frames = np.lib.stride_tricks.sliding_window_view(sound[end - 5760 : end], FRAME, axis=0)[::HOP]
            bearings = locate(fft.rfft(frames * np.hanning(FRAME)).transpose(1, 2, 0), len(true_deg))
            found[name] = bearings, 1000 * (time.process_time() - started)
        for name, (bearings, cpu_ms) in found.items():
            errors, costs = results.setdefault(name, ([], []))
            errors += errors_deg(true_deg, bearings)
            costs.append(cpu_ms)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scratch", type=Path, default=SCRATCH, help="keeps the recordings; default: %(default)s")
    parser.add_argument("--rooms", type=int, default=20, help="for each number of talkers; default: %(default)s")
    args, rows = parser.parse_args(), []
    for talkers in (1, 2):
        results = {}
        for number in range(args.rooms):
            measure(room_folder(args.scratch, talkers, number), results)
        for name, (errors, costs) in results.items():
            rows.append([talkers, name, np.median(errors), 100 * np.mean(np.array(errors) > GROSS_DEG), np.mean(costs)])
    print_table(["talkers", "method", "median error, deg", f"over {GROSS_DEG} deg, %", "CPU ms a window"], rows)


if __name__ == "__main__":
    main()
