"""Fits the networks in `edge_avloc/learned/` to simulated rooms and composed scenes. The real recordings stay unseen.

Each network's inputs depend on those before it, so they are fitted in order. The speaking cues also depend a little on
the speaking network itself, through the tracks: after a change to those cues, start with `--afresh`.
"""

import argparse
import contextlib
import json
import logging
import os
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.linalg import block_diag
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from bench import examples, rooms
from bench.material import SCRATCH, made
from edge_avloc import learned
from edge_avloc.fusion import speaking
from edge_avloc.runtime import models

SCENES = [("compose", None, 1), ("rough", "stereo-ring", 1), ("rough", "single-ring", 2)]
ROOMS, PLAIN_ROOMS = 900, 700  # the rest are lived in
HELD_OUT_EVERY = 10  # these have voices and noises of their own, and are only scored
SCENE_WEIGHT = 5.0  # the scenes alone have real faces and a turning head, and are far fewer than the rooms
SHAPES = {
    "directness": {"hidden": (32,), "copies": 1, "epochs": 6, "penalty": 0.005},
    "voicing": {"hidden": (8,), "copies": 3, "epochs": 40, "penalty": 0.1},
    "speaking_silero": {"hidden": (16, 8), "copies": 4, "epochs": 12, "penalty": 0.2},
    "speaking_voicing": {"hidden": (16,), "copies": 4, "epochs": 12, "penalty": 0.2},
}
STRIDES = {"voicing": 4, "speaking_voicing": 3}  # the stand-ins make do with fewer recordings
STEPS = ("directness", "speaking_silero", "voicing", "speaking_voicing")


def simulated_room(scratch, number):
    rng, folder = np.random.default_rng([7, number]), scratch / f"rooms/room{number:04}"
    room = rooms.random_room(rng)
    room = rooms.lived_in(room, rng) if number >= PLAIN_ROOMS else room
    room.held_out = number % HELD_OUT_EVERY == HELD_OUT_EVERY - 1
    return folder if (folder / "truth.jsonl").exists() else rooms.write(room, folder, rng), room


def rows_for(step, scratch, source):
    """`source` is a room's number or a scene's folder."""
    logging.disable(logging.WARNING)
    if isinstance(source, Path):
        return examples.in_scene(source)[step == "voicing"]
    (folder, room), rng = simulated_room(scratch, source), np.random.default_rng(source)
    if step == "directness":
        return examples.directness(folder, rng)
    return examples.in_room(folder, room, rng)[step == "voicing"]


def gather(step, scratch, sources, jobs):
    with without_silero() if "voicing" in step else contextlib.nullcontext(), ProcessPoolExecutor(jobs) as pool:
        each = list((pool.map if jobs != 1 else map)(partial(rows_for, step, scratch), sources))
    for source, rows in zip(sources, each):
        if len(rows) and isinstance(source, Path):
            rows[:, -1] *= SCENE_WEIGHT
    return np.vstack([rows for rows in each if len(rows)])


@contextlib.contextmanager
def without_silero():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, models.FACES.name).symlink_to(models.FACES.path)
        with patch.dict(os.environ, {models.FOLDER_VARIABLE: folder}):
            yield


def fit(name, rows, hidden, copies, epochs, penalty):
    """Fits several networks and averages their logits, which is one wider network that owes less to chance."""
    inputs, labels, weights = rows[:, :-2], rows[:, -2], rows[:, -1]
    mean, spread = inputs.mean(axis=0), inputs.std(axis=0) + 0.05
    inputs, networks = (inputs - mean) / spread, []
    warnings.simplefilter("ignore", ConvergenceWarning)
    for seed in range(copies):
        network = MLPClassifier(hidden, alpha=penalty, batch_size=1024, random_state=seed, warm_start=True)
        for share, rate in ((0.8, 4e-3), (0.2, 4e-4)):
            network.set_params(max_iter=round(share * epochs), learning_rate_init=rate)
            network.fit(inputs, labels, sample_weight=weights)
        networks.append(network)
    first, *middle, last = zip(*(network.coefs_ for network in networks))
    biases = [np.hstack(each) for each in zip(*(network.intercepts_ for network in networks))]
    first = np.hstack(first) / spread[:, None]
    layers = [first, *(block_diag(*each) for each in middle), np.vstack(last)[:, 0] / copies]
    save(name, layers, [biases[0] - mean @ first, *biases[1:-1], [biases[-1].mean()]])


def save(name, layers, biases):
    def rounded(values):
        return np.asarray(values, float).round(3).tolist()

    described = [{"weights": rounded(weights), "bias": rounded(bias)} for weights, bias in zip(layers, biases)]
    (learned.FOLDER / f"{name}.json").write_text(json.dumps(described, separators=(",", ":")) + "\n")


def save_papers_rule(name):
    """Speaking, if there is speech and a good share of the cells is theirs."""
    weights = np.zeros(learned.ROWS * len(speaking.CUES))
    for cue, weight in {"share of the cells": 5.0, "speech": 4.0, "cells": 1.0}.items():
        weights[speaking.CUES.index(cue)] = weight
    save(name, [weights], [[-6.0]])


def report(name, **sets):
    for which, rows in sets.items():
        probabilities = learned.Network(name)(np.ascontiguousarray(rows[:, :-2]))
        right = np.where(rows[:, -2], probabilities, 1 - probabilities)
        wrong, loss = (np.average(each, weights=rows[:, -1]) for each in (right < 0.5, -np.log(right + 1e-6)))
        print(f"{name}, {which}: {len(rows)} examples, {wrong:.2%} wrong, cross-entropy {loss:.4f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", default=STEPS, help=f"default: {' '.join(STEPS)}")
    parser.add_argument(
        "--afresh", action="store_true", help="first fit the speaking networks to a simple rule's tracks"
    )
    parser.add_argument("--scratch", type=Path, default=SCRATCH, help="keeps the recordings; default: %(default)s")
    parser.add_argument("--jobs", type=int, help="default: one for each core")
    args = parser.parse_args()
    folders = (made(script, seed=seed, head=head, scratch=args.scratch) for script, head, seed in SCENES)
    scenes = [video.parent for folder in folders for video in sorted(folder.glob("*/video.avi"))]
    held_out = list(range(HELD_OUT_EVERY - 1, ROOMS, HELD_OUT_EVERY))
    numbers = [number for number in range(ROOMS) if number not in held_out]
    for step in args.steps:
        if args.afresh and step.startswith("speaking"):
            save_papers_rule(step)
            fit(step, gather(step, args.scratch, numbers[::4], args.jobs), **SHAPES[step])
        sources = (numbers + scenes * (step != "directness"))[:: STRIDES.get(step, 1)]
        rows, unseen = (gather(step, args.scratch, each, args.jobs) for each in (sources, held_out))
        fit(step, rows, **SHAPES[step])
        report(step, fitted=rows, held_out=unseen)


if __name__ == "__main__":
    main()
