"""How cost grows with people, pixels, sample rate, microphones and length; and what starting costs."""

import re
import subprocess
import sys
import tempfile
import time
import timeit
from contextlib import closing
from dataclasses import replace

import msgspec
import numpy as np

from bench.cost import hold_to_one_core, run, stages_ms
from bench.live_head import free_endpoints
from bench.material import PRODUCT, SCRATCH, SHARED, exam_module, print_table
from bench.scoring import replay
from edge_avloc import Client, Snapshot
from edge_avloc.demo import Scene, write_recording
from edge_avloc.messages import WINDOW_S
from edge_avloc.service.publisher import Publisher


def ring(count):
    return tuple((0.045 * np.cos(angle), 0.045 * np.sin(angle), 0.0) for angle in np.arange(count) * 2 * np.pi / count)


USUAL = Scene(seconds=12)
VARIANTS = {
    "3 people, 640x480, 16 kHz, 2 microphones": {},
    **{f"{count} people": {"people": count} for count in (0, 1, 6, 12)},
    **{f"{width}x{height}": {"size": (width, height)} for width, height in ((320, 240), (1280, 720), (1920, 1080))},
    "48 kHz": {"rate_hz": 48000},
    **{f"{count} microphones": {"microphones_m": ring(count)} for count in (4, 8)},
    "ten times as long": {"seconds": 120},
}


def peak_mb(folder):
    """From the process itself: its resource usage would start from this one's size."""
    code = "import atexit, edge_avloc.commands.cli as c;"
    code += "atexit.register(lambda: print(open('/proc/self/status').read())); c.main()"
    status = subprocess.run([sys.executable, "-c", code, "replay", folder], capture_output=True, text=True).stdout
    return round(int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6)


def seconds(*words):
    times = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as empty:
            started = time.perf_counter()
            subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True, cwd=empty)
            times.append(time.perf_counter() - started)
    return np.median(times)


def client_row(name, folder):
    """Microseconds from publishing a message to holding it, and for `who_spoke` over a full minute."""
    last, endpoint = msgspec.convert(replay(folder)[-1], Snapshot), free_endpoints()["publish"]
    with closing(Publisher(endpoint)) as publisher, Client(endpoint) as client:
        for _ in range(5):  # the first messages are lost while the client subscribes
            time.sleep(0.1)
            publisher.send(last)
        time.sleep(0.1)
        client.get(timeout=1)
        delays_s = []
        for seq in range(500):
            time.sleep(0.003)  # a burst would overflow the publisher's short queue
            started = time.perf_counter()
            publisher.send(msgspec.structs.replace(last, seq=seq, t=seq * WINDOW_S))
            client.get(timeout=1)
            delays_s.append(time.perf_counter() - started)
        return [name, 1e6 * np.median(delays_s), 1e4 * timeit.timeit(lambda: client.who_spoke(0, 60), number=100)]


def recording(name, changes):
    folder = SCRATCH / "scaling" / name.replace(" ", "_")
    if not (folder / "truth.jsonl").exists():
        write_recording(replace(USUAL, **changes), folder)
    return folder


def main():
    if SHARED.is_dir():
        exam_module("score")  # which also points to the models there
    folders = {name: recording(name, changes) for name, changes in VARIANTS.items()}
    one_window = recording("one window", {"seconds": 1.5 * WINDOW_S})
    hold_to_one_core()
    rows = []
    for name, folder in folders.items():
        compute_ms, usage = run(PRODUCT, folder)
        cpu_s = usage.ru_utime + usage.ru_stime
        rows.append(
            [
                name,
                np.mean(compute_ms),
                stages_ms([folder])["decoding the JPEG"],
                np.percentile(compute_ms, 99),
                cpu_s,
                peak_mb(folder),
            ]
        )
    print_table(["demo scene", "mean ms", "of which decoding", "p99 ms", "process CPU s", "peak MB"], rows)

    usual, long, product = folders[next(iter(folders))], folders["ten times as long"], ("-m", "edge_avloc")
    commands = {
        "`import edge_avloc`": ("-c", "import edge_avloc"),
        "`--help`": (*product, "--help"),
        "`init`": (*product, "init"),
        "`models`, both present": (*product, "models"),
        "`replay`, one window": (*product, "replay", one_window),
        "`replay`, 12 s": (*product, "replay", usual),
        "`replay`, 120 s": (*product, "replay", long),
        "`doctor --files-only`": (*product, "doctor", usual, "--files-only"),
        "`doctor`, 12 s": (*product, "doctor", usual),
        "`doctor`, 120 s": (*product, "doctor", long),
        "`replay --video`, 12 s": (*product, "replay", usual, "--video", "out.mp4"),
        "`replay --video`, 120 s": (*product, "replay", long, "--video", "out.mp4"),
        "`calibrate microphones`, 12 s": (*product, "calibrate", "microphones", usual, "--out", "rig.toml"),
        "`calibrate microphones`, 120 s": (*product, "calibrate", "microphones", long, "--out", "rig.toml"),
        "`demo --fast`": (*product, "demo", "--fast"),
    }
    print_table(["command", "seconds"], [[name, seconds(*words)] for name, words in commands.items()])
    rows = [client_row(name, folders[name]) for name in ("0 people", "12 people")]
    print_table(["`Client`", "publish to `get`, µs", "`who_spoke` over 60 s, µs"], rows)


if __name__ == "__main__":
    main()
