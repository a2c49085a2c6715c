"""Replays recordings in this process, perhaps damaged or with a part taken out, and pools the exam's scores."""

import argparse
import functools
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import msgspec

from bench.material import SCRATCH, composed, exam_module
from edge_avloc.capture.recording import Recording
from edge_avloc.pipeline import Pipeline
from edge_avloc.runtime.process import claim_process

HELD_OUT_SEEDS = (31, 32, 33)  # nothing was fitted to these, or tuned on them
claim_once = functools.cache(claim_process)  # each call would freeze one more pipeline in memory


def held_out_seeds(description):
    """Parses the command line, and returns the folder of each seed's recordings."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--scratch", type=Path, default=SCRATCH, help="keeps the recordings; default: %(default)s")
    parser.add_argument("--seeds", type=int, nargs="+", default=HELD_OUT_SEEDS, help="default: %(default)s")
    args = parser.parse_args()
    return [composed(args.scratch, seed) for seed in args.seeds]


def scenes_in(seeds):
    return [video.parent for seed in seeds for video in sorted(seed.glob("*/video.avi"))]


def replay(folder, change=iter):
    """The messages of a recording, whose windows pass through `change`."""
    recording = Recording(folder)
    pipeline = Pipeline(recording.rig, recording.picture_size)
    claim_once()
    return [msgspec.to_builtins(pipeline.step(window)) for window in change(recording)]


def tally(folder, messages):
    score = exam_module("score")
    return score.score(score.read(folder / "truth.jsonl"), messages)


def pooled(tallies):
    return sum(tallies, exam_module("score").Tally()).figures()


def pooled_in_parallel(job, folders):
    exam_module("score")
    with ProcessPoolExecutor() as pool:
        return pooled(pool.map(job, folders))
