"""The ROS node over real DDS: its scores beside a replay's, and its CPU beside the pipeline's.

Needs `bash .ci/ros`. Each recording is played once in simulated time, or with --cpu in real time at 30 fps.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from bench.material import made, print_table
from bench.ros_sandbox import is_inside, sandboxed, what_is_missing
from bench.scoring import HELD_OUT_SEEDS, pooled, replay, tally

HEADS = ("single-ring", "depth-ring", "stereo-ring")
MEASURES = ("track_error_%", "speaker_error_%", "look_error_%", "position_p50_cm")


def score_rows(folder, scratch, compressed):
    from bench.ros_robot import played

    for way, messages in (("replay", replay(folder)), ("ROS", played(folder, scratch, compressed=compressed))):
        figures = pooled([tally(folder, messages)])
        yield _name(folder), way, *(figures[measure] for measure in MEASURES)


def cpu_rows(folder, scratch, compressed):
    """Every thread of the node counts, DDS's too. The pipeline's share is the snapshots' own `compute_ms`."""
    from geometry_msgs.msg import PointStamped
    from tf2_msgs.msg import TFMessage

    from bench.ros_robot import Drivers, Robot

    drivers = Drivers(folder, scratch, compressed=compressed, fps=30)
    with Robot(*drivers.ros_args, "--log-level", "error", dds={}) as robot:
        robot.listen("/edge_avloc/speaker", PointStamped)
        robot.listen("/tf", TFMessage)
        drivers.connect(robot)
        process = psutil.Process(robot.process.pid)
        before_s = sum(process.cpu_times()[:2])
        drivers.play_live(robot)
        used_ms = 1000 * (sum(process.cpu_times()[:2]) - before_s)
        snapshots = robot.snapshots
    pipeline_ms, count = sum(snapshot["compute_ms"] for snapshot in snapshots), len(snapshots)
    blind = sum(snapshot["health"]["camera"] == "lost" for snapshot in snapshots)
    yield _name(folder), count, blind, pipeline_ms / count, used_ms / count, f"{used_ms / pipeline_ms - 1:.0%}"


def _name(folder):
    return f"{folder.parent.name}/{folder.name}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path, nargs="*", help="default: a sweeping head of each kind")
    parser.add_argument("--cpu", action="store_true")
    parser.add_argument("--compressed", action="store_true", help="send JPEG instead of rgb8")
    args = parser.parse_args()
    if not is_inside():
        if missing := what_is_missing():
            sys.exit(f"This measurement needs {missing}.")
        sys.exit(subprocess.run(sandboxed(sys.executable, "-m", "bench.ros", *sys.argv[1:])).returncode)
    folders = args.recordings or [
        made("rough", ["sweeping"], seed=HELD_OUT_SEEDS[0], head=head) / "sweeping" for head in HEADS
    ]
    cpu_header = ("recording", "windows", "without camera", "pipeline, ms a window", "whole node", "added")
    header, rows_of = (cpu_header, cpu_rows) if args.cpu else (("recording", "through", *MEASURES), score_rows)
    with tempfile.TemporaryDirectory() as scratch:
        print_table(header, (row for folder in folders for row in rows_of(folder, Path(scratch), args.compressed)))


if __name__ == "__main__":
    main()
