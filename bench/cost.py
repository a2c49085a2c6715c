"""Does this machine keep up? CPU a window on one core: beside the baseline if there is one, and by stage."""

import json
import os
import shlex
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np

from bench.exams import HARD_OF_HEARING, films, rough, scenes, sounds
from bench.material import BASELINE, PRODUCT, SCRATCH, SHARED, exam_module, print_table
from bench.scoring import HELD_OUT_SEEDS, replay
from edge_avloc.demo import Scene, write_recording
from edge_avloc.fusion.tracker import Tracker
from edge_avloc.hearing.ears import Ears
from edge_avloc.messages import WINDOW_S
from edge_avloc.vision.eyes import Eyes
from edge_avloc.vision.face import Face
from edge_avloc.vision.search import Search
from edge_avloc.windows.window import Frame

NO_MODELS = "without the models"
FOUR = ("meeting", "crossing", "crowd", "panning")
SEED = HELD_OUT_SEEDS[:1]
CASES = {  # each with its recordings, and its targets for the mean and the p99, over the baseline's mean
    "ideal stereo head, 3 to 6 people": (lambda: scenes(only=FOUR), 0.18, 0.35),
    "one camera and a ring, rough": (lambda: rough("single-ring", SEED, but=HARD_OF_HEARING), 0.15, None),
    "one camera and a ring, films": (lambda: films("single-ring"), 0.15, None),
    "nobody there": (lambda: scenes(only=["empty"]), 0.06, None),
    "sound alone": (lambda: sounds(SEED), 1.0, None),
    "cancelling the robot's echo": (lambda: rough("stereo-ring", SEED, ["barge_in"]), 0.25, None),
    NO_MODELS: (lambda: scenes(only=FOUR), 0.6, 1.5),
}
STAGES = {
    "decoding the JPEG": (Frame, "_decode"),
    "the head's turn, and what has changed": (Eyes, "turn"),
    "searching for faces": (Search, "_detect"),
    "checking faces": (Face, "check"),
    "following and matching points": (Face, "follow"),
    "hearing": (Ears, "listen"),
    "GEM, BIC, speaking and Kalman": (Tracker, "fuse"),
}


def run(command, recording):
    """Each window's compute_ms, and the process's resource usage."""
    with tempfile.NamedTemporaryFile("r") as output:
        words = [word.format(recording=recording, output=output.name) for word in shlex.split(command)]
        _, status, usage = os.wait4(
            subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).pid, 0
        )
        if status:
            raise SystemExit(f"{command} failed on {recording}")
        return [json.loads(line)["compute_ms"] for line in Path(output.name).read_text().splitlines()], usage


def hold_to_one_core():
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def stages_ms(recordings):
    spent_s = Counter()

    def timed(name, function):
        def wrapper(*arguments, **options):
            started = time.thread_time()
            result = function(*arguments, **options)
            spent_s[name] += time.thread_time() - started
            return result

        return wrapper

    with ExitStack() as stack:
        for name, (owner, method) in STAGES.items():
            stack.enter_context(patch.object(owner, method, timed(name, getattr(owner, method))))
        compute_ms = [message["compute_ms"] for recording in recordings for message in replay(recording)]
    stages = {name: 1000 * spent_s[name] / len(compute_ms) for name in STAGES}
    return stages | {"the rest": np.mean(compute_ms) - sum(stages.values())}


def print_histogram(compute_ms):
    counts, edges = np.histogram(compute_ms, 12)
    for count, low, high in zip(counts, edges, edges[1:]):
        print(f"{low:6.1f} to {high:5.1f} ms {count:5} {'#' * int(np.ceil(50 * count / counts.max()))}")
    print(f"\nThe slowest window took {max(compute_ms) / (10 * WINDOW_S):.0f}% of its {1000 * WINDOW_S:.0f} ms.")


def compare(name, recordings, mean_target, p99_target):
    """A row of the table. The two systems take turns, so that they meet the same machine."""
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as empty:
        product = f"env EDGE_AVLOC_MODELS={empty} {PRODUCT}" if name == NO_MODELS else PRODUCT
        for recording in recordings:
            ours += run(product, recording)[0]
            theirs += run(BASELINE, recording)[0]
    mean, p99, their_mean = np.mean(ours), np.percentile(ours, 99), np.mean(theirs)
    return [name, mean, p99, their_mean, f"{mean / their_mean:.3f}", mean_target, p99 / their_mean, p99_target]


def main():
    recordings, cases = [SCRATCH / "demo"], {}
    if SHARED.is_dir():
        exam_module("score")  # which also points to the models there
        cases = {name: (make(), *targets) for name, (make, *targets) in CASES.items()}
        recordings = scenes(only=FOUR)
    elif not (recordings[0] / "truth.jsonl").exists():
        write_recording(Scene(), recordings[0])
    compute_ms = [message["compute_ms"] for message in replay(recordings[0])]  # which also compiles the kernels
    hold_to_one_core()
    if cases:
        header = ["ms a window", "mean", "p99", "baseline's mean", "mean over that", "target", "p99 over it", "target"]
        print_table(header, [compare(name, *case) for name, case in cases.items()])
    print_table(["stage", "ms a window"], stages_ms(recordings).items())
    print_histogram(compute_ms)


if __name__ == "__main__":
    main()
