"""The test material beside the checkout: real data, the scene composer, the scorer and the baseline."""

import importlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SHARED = Path(__file__).resolve().parent.parent.parent / "shared"
SCRATCH = Path(tempfile.gettempdir()) / "edge-avloc-bench"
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


def composed(folder, seed, only=()):
    """The exam's recordings for a seed, all or `only` some, kept in `folder` for next time."""
    scenes = folder / f"s{seed}"
    if not all(any(scenes.glob(f"{name}/truth.jsonl")) for name in only or ["triangle-*"]):  # those come last
        command = [sys.executable, SHARED / "eval/compose.py", scenes, "--seed", str(seed)]
        subprocess.run([*command, "--only", *only] if only else command, check=True, stdout=subprocess.DEVNULL)
    return scenes


def print_table(header, rows):
    """As Markdown, ready for the docs."""
    for row in (header, ["---"] * len(header), *rows):
        cells = ("-" if cell is None else f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |")
    print(flush=True)
