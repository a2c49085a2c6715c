"""What it costs to start: the first time, when the kernels are compiled, and from then on.

    python -m bench.start RECORDING...

Each recording is replayed twice with a new kernel cache. The difference is the compiling.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.material import SHARED, print_table


def replay(recording, cache):
    """CPU and wall-clock seconds, and the peak of resident memory in MB."""
    command = [sys.executable, "-m", "edge_avloc", "replay", recording, "--jsonl", Path(cache, "messages.jsonl")]
    environment = {"EDGE_AVLOC_MODELS": str(SHARED / "data/models"), **os.environ, "NUMBA_CACHE_DIR": cache}
    started_t = time.monotonic()
    child = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, used = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        sys.exit(f"{recording} could not be replayed.")
    return used.ru_utime + used.ru_stime, time.monotonic() - started_t, round(used.ru_maxrss * 1024 / 1e6)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recordings", nargs="+", type=Path)
    rows = []
    for recording in parser.parse_args().recordings:
        with tempfile.TemporaryDirectory() as cache:
            rows += [[recording.name, start, *replay(recording, cache)] for start in ("first", "later")]
    print_table(["recording", "start", "CPU, s", "wall, s", "peak memory, MB"], rows)


if __name__ == "__main__":
    main()
