"""The test material beside the checkout: real data, the scene composer, the scorer and the baseline."""

import importlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SHARED = Path(__file__).resolve().parent.parent.parent / "shared"
SCRATCH = Path(tempfile.gettempdir()) / "edge-avloc-bench"


def exam_module(name):
    """One of the exam's modules, such as `score`."""
    if not SHARED.is_dir():
        sys.exit(f"This measurement needs the test material in {SHARED}.")
    os.environ.setdefault("EDGE_AVLOC_MODELS", str(SHARED / "data/models"))
    if str(SHARED / "eval") not in sys.path:
        sys.path.append(str(SHARED / "eval"))
    return importlib.import_module(name)


def composed(folder, seed):
    """The exam's recordings for a seed, kept in `folder` for next time."""
    scenes = folder / f"s{seed}"
    if not any(scenes.glob("triangle-*")):  # the composer writes these last
        command = [sys.executable, SHARED / "eval/compose.py", scenes, "--seed", str(seed)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return scenes
