"""`make bench`: does this machine keep up? CPU a window on one core, by stage, and beside any baseline."""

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

from bench.material import BASELINE, PRODUCT, SCRATCH, SHARED, composed, exam_module, print_table
from bench.scoring import HELD_OUT_SEEDS, replay
from edge_avloc.demo import Scene, write_recording
from edge_avloc.fusion.tracker import Tracker
from edge_avloc.hearing.correlogram import Correlogram
from edge_avloc.hearing.speech import SpeechGate
from edge_avloc.messages import WINDOW_S
from edge_avloc.vision.eyes import Eyes
from edge_avloc.vision.face import Face
from edge_avloc.vision.search import Search
from edge_avloc.windows.window import Frame

SCENES = ("meeting", "crossing", "crowd", "panning", "arriving", "empty")
STAGES = {
    "decoding the JPEG": (Frame, "_decode"),
    "searching for faces": (Search, "__call__"),
    "confirming faces": (Eyes, "_detect"),
    "following and matching points": (Face, "follow"),
    "speech gate": (SpeechGate, "update"),
    "cross-correlograms": (Correlogram, "__call__"),
    "GEM, BIC, speaking and Kalman": (Tracker, "fuse"),
}


def run(command, recording):
    """Each window's compute_ms, and the process's resource usage."""
    with tempfile.NamedTemporaryFile("r") as output:
        words = [word.format(recording=recording, output=output.name) for word in shlex.split(command)]
        _, status, usage = os.wait4(subprocess.Popen(words, stdout=subprocess.DEVNULL).pid, 0)
        if status:
            raise SystemExit(f"{command} failed on {recording}")
        return [json.loads(line)["compute_ms"] for line in Path(output.name).read_text().splitlines()], usage


def hold_to_one_core():
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def stages_ms(recordings):
    spent_s = Counter()

    def timed(name, function):
        def wrapper(*arguments):
            started = time.thread_time()
            result = function(*arguments)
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


def main():
    systems, recordings = {"edge_avloc": PRODUCT}, [SCRATCH / "demo"]
    if SHARED.is_dir():
        exam_module("score")  # which also points to the models there
        systems["baseline"] = BASELINE
        recordings = [composed(SCRATCH, HELD_OUT_SEEDS[0], SCENES) / name for name in SCENES]
    elif not (recordings[0] / "truth.jsonl").exists():
        write_recording(Scene(), recordings[0])
    hold_to_one_core()
    replay(recordings[0])  # compiles the kernels, if this is their first use
    compute_ms, process_s = {name: [] for name in systems}, Counter()
    for recording in recordings:
        for name, command in systems.items():
            windows, usage = run(command, recording)
            compute_ms[name] += windows
            process_s[name] += usage.ru_utime + usage.ru_stime
    rows = [[k, np.mean(ms), np.percentile(ms, 99), 1000 * process_s[k] / len(ms)] for k, ms in compute_ms.items()]
    if len(rows) > 1:
        (_, mean, p99, whole), (_, their_mean, _, their_whole) = rows
        rows.append(["ratio to the baseline's mean", mean / their_mean, p99 / their_mean, whole / their_whole])
    print_table(["ms a window", "mean", "p99", "whole process, with start-up"], rows)
    print_table(["stage", "ms a window"], stages_ms(recordings).items())
    print_histogram(compute_ms["edge_avloc"])


if __name__ == "__main__":
    main()
