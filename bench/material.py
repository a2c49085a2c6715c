"""The test material beside the checkout: real data, the scene composer, the scorer and the baseline."""

import fcntl
import importlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SHARED = Path(__file__).resolve().parent.parent.parent / "shared"
SCRATCH = Path(tempfile.gettempdir()) / f"edge-avloc-bench-{os.getuid()}"
PRODUCT = f"{sys.executable} -m edge_avloc replay {{recording}} --jsonl {{output}}"
BASELINE = f"{sys.executable} {SHARED}/eval/glue.py {{recording}} {{output}}"


def exam_module(name):
    """One of the exam's modules, such as `score`."""
    if not SHARED.is_dir():
        sys.exit(f"This measurement needs the test material in {SHARED}.")
    os.environ.setdefault("EDGE_AVLOC_MODELS", str(SHARED / "data/models"))
    if str(SHARED / "eval") not in sys.path:
        sys.path.append(str(SHARED / "eval"))
    return importlib.import_module(name)


def made(script, names=(), *, seed=None, head=None, scratch=SCRATCH):
    """The folder that the exam's `script` (compose, rough, films or sounds) fills: with all its recordings, or with
    those `names`. They are kept for next time, so copy one before changing it."""
    options = {key: str(value) for key, value in {"head": head, "seed": seed}.items() if value is not None}
    folder = scratch / "-".join([script, *options.values()])
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "finished").open("a+") as finished:

        def missing():
            finished.seek(0)
            done = finished.read().split()
            return [name for name in names or ["all"] if name not in done and "all" not in done]

        if missing():  # only then wait for whoever is composing here
            fcntl.flock(finished, fcntl.LOCK_EX)
        if wanted := missing():
            words = [f"--{key}={value}" for key, value in options.items()] + ["--only", *wanted] * bool(names)
            command = [sys.executable, SHARED / f"eval/{script}.py", folder, *words]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            print(*wanted, file=finished)
    return folder


def composed(scratch, seed, only=()):
    return made("compose", only, seed=seed, scratch=scratch)


def print_table(header, rows):
    """As Markdown, ready for the docs."""
    for row in (header, ["---"] * len(header), *rows):
        cells = ("-" if cell is None else f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |")
    print(flush=True)
