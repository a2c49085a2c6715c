"""What a history of 60 s costs the live service: python -m bench.history SCENE [--raw]

With --raw the pictures come uncompressed from a camera's command, as on a CSI head, and must be compressed to be kept.
"""

import argparse
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import tomlkit

from bench.live_head import Service, VirtualHead, healthy
from edge_avloc.messages import WINDOW_S

KEEP_S = 60
RAW_CAMERA = """
import cv2, sys
camera = cv2.VideoCapture(sys.argv[1], cv2.CAP_V4L2)
while True:
    sys.stdout.buffer.write(cv2.cvtColor(camera.read()[1], cv2.COLOR_BGR2YUV_I420))
"""


def write_rig(head: VirtualHead, folder: Path, keep_s: float, is_raw: bool) -> Path:
    path = head.write_rig(folder)
    rig = tomlkit.loads(path.read_text())
    rig["history"] = {"keep_s": keep_s}
    if is_raw:
        command = shlex.join([sys.executable, "-c", RAW_CAMERA, rig["camera"].pop("device")])
        rig["camera"].update(command=command, size=[640, 480], format="I420")
    path.write_text(tomlkit.dumps(rig))
    return path


def lateness(messages: list[dict]) -> str:
    late_ms = [1000 * (message["received_t"] - message["t"]) for message in messages]
    return f"median {np.median(late_ms):.0f} ms, worst {max(late_ms):.0f} ms"


def measure(head: VirtualHead, keep_s: float, is_raw: bool) -> float:
    """Prints the figures of one run, and returns its CPU time a window. Each run covers whole loops of the scene."""
    with tempfile.TemporaryDirectory() as name:
        path = write_rig(head, Path(name), keep_s, is_raw)
        with closing(Service(path, head.env)) as service:
            service.wait(healthy, 180)
            process = psutil.Process(service.process.pid)
            empty_bytes = process.memory_info().rss
            time.sleep(KEEP_S if keep_s else 5)  # until the history is full
            first = len(service.messages)
            before_s, span_s = sum(process.cpu_times()[:2]), 2 * head.loop_s
            time.sleep(span_s)
            cpu_ms = 1000 * (sum(process.cpu_times()[:2]) - before_s) * WINDOW_S / span_s
            grown_mb = (process.memory_info().rss - empty_bytes) / 1e6
            print(f"keep_s = {keep_s}: {cpu_ms:.2f} ms of CPU a window, and {grown_mb:.0f} MB more than at the start")
            print(f"  from a window's end to a subscriber: {lateness(service.messages[first:])}")
            if keep_s:
                first, started = len(service.messages), time.monotonic()
                command = [sys.executable, "-m", "edge_avloc", "record", f"{name}/out", "--last", str(keep_s)]
                subprocess.run([*command, "--rig", path], check=True)
                print(
                    f"  while it is saved, in {time.monotonic() - started:.1f} s: {lateness(service.messages[first:])}"
                )
    return cpu_ms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", type=Path)
    parser.add_argument("--raw", action="store_true")
    options = parser.parse_args()
    with closing(VirtualHead(options.scene)) as head:
        without_ms, with_ms = (measure(head, keep_s, options.raw) for keep_s in (0, KEEP_S))
    print(f"The history adds {with_ms / without_ms - 1:.0%}.")


if __name__ == "__main__":
    main()
