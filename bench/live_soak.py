"""Latency and leaks over a long run with faults, control-socket garbage and a subscriber that never reads.

python -m bench.live_soak SCENE [MINUTES]

The first 5000 windows are free of device faults, and give the latency. Faults then take turns until the end.
"""

import itertools
import os
import random
import re
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import zmq

from bench.live_head import Service, VirtualHead, healthy

LATENCY_WINDOWS = 5000
WARM_UP_S = 30
FAULTS = list(itertools.product(("camera", "microphones"), ("stall", "unplug")))


def usage(service: Service) -> tuple[float, int, int]:
    """Megabytes, threads and descriptors. Mapped files are left out: the virtual camera maps its whole video."""
    process = Path(f"/proc/{service.process.pid}")
    resident_mb = int(re.search(r"RssAnon:\s*(\d+)", (process / "status").read_text())[1]) * 1024 / 1e6
    return round(resident_mb, 1), len(os.listdir(process / "task")), len(os.listdir(process / "fd"))


def send_garbage(control: zmq.Socket, seconds: float) -> None:
    for _ in range(round(10 * seconds)):
        control.send(random.randbytes(random.choice((0, 10, 100, 5000))))
        time.sleep(0.1)


def main(scene: str, minutes: str = "30") -> bool:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(VirtualHead(Path(scene))) as head,
        closing(Service(head.write_rig(Path(folder)), head.env)) as service,
    ):
        service.wait(healthy, 300)
        deaf, control = zmq.Context.instance().socket(zmq.SUB), zmq.Context.instance().socket(zmq.PUSH)
        deaf.rcvhwm, deaf.rcvbuf, control.linger = 1, 4096, 0
        deaf.subscribe(b"")
        deaf.connect(service.network["publish"])
        control.connect(service.network["control"])
        send_garbage(control, WARM_UP_S)
        before, first, end_t = usage(service), len(service.messages), time.monotonic() + 60 * float(minutes)
        while len(service.messages) < first + LATENCY_WINDOWS and time.monotonic() < end_t:
            send_garbage(control, 1)
        calm = service.messages[first : first + LATENCY_WINDOWS]
        latency_ms = np.array([1000 * (message["received_t"] - message["t"]) for message in calm])
        median, p99, worst = np.percentile(latency_ms, [50, 99, 100])
        print(f"Latency of {len(calm)} windows: median {median:.1f} ms, p99 {p99:.1f} ms, worst {worst:.1f} ms")
        print(f"MB, threads, descriptors: {before} at the start, {usage(service)} before the faults", flush=True)
        faults = 0
        while time.monotonic() < end_t:
            sense, fault = FAULTS[faults % len(FAULTS)]
            for state, seconds in ((fault, 4), ("ok", 8)):
                head.set(sense, state)
                send_garbage(control, seconds)
            service.wait(healthy)
            if (faults := faults + 1) % 12 == 0:
                print(f"  {usage(service)} after {faults} faults", flush=True)
        after, messages = usage(service), service.messages[first:]
    gap_ms = 1000 * np.diff([message["received_t"] for message in messages]).max()
    skipped = messages[-1]["seq"] - messages[0]["seq"] + 1 - len(messages)
    print(f"  {after} at the end, after {faults} faults")
    print(f"Longest gap {gap_ms:.0f} ms, {skipped} messages missing, {messages[-1]['health']['overruns']} overruns")
    print(f"Load average {os.getloadavg()[2]:.1f} on {os.cpu_count()} cores")
    leaks = after[0] - before[0] >= 5 or after[1] > before[1] or after[2] > before[2]
    return p99 < 40 and worst <= 120 and not leaks and not skipped


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
