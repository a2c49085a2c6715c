"""A run writes nothing but its own files, and opens no connection."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import ROOT, need

CALLS = "%network,%file"
WRITES = re.compile(r"(?:open.*O_(?:WRONLY|RDWR|CREAT)|creat\(|mkdir|rename)")


def test_a_replay_keeps_to_itself(shared, tmp_path):
    """Traced in the kernel, since a library's own threads bypass Python. It runs both models."""
    need(shutil.which("strace"), "strace")
    home, output, trace = tmp_path / "home", tmp_path / "out.jsonl", tmp_path / "trace"
    home.mkdir()
    environment = {key: value for key, value in os.environ.items() if key in ("PATH", "EDGE_AVLOC_MODELS")}
    environment |= {"HOME": str(home), "PYTHONDONTWRITEBYTECODE": "1"}
    replay = ["-m", "edge_avloc", "replay", shared / "data/released/017d1bc/recording", "--jsonl", output]
    command = ["strace", "-f", "-qq", "-s", "4096", "-e", f"trace={CALLS}", "-o", trace]
    subprocess.run([*command, sys.executable, *replay], env=environment, cwd=ROOT, check=True, timeout=300)

    calls = trace.read_text().splitlines()
    assert '"face_detector":"yunet"' in output.read_text()
    assert not [call for call in calls if "AF_INET" in call or " connect(" in call]
    written = {Path(path) for call in calls if WRITES.search(call) for path in re.findall(r'"([^"]+)"', call)}
    assert output in written
    others = {path for path in written if output.name not in path.name and "__pycache__" not in path.parts}
    assert not others - {Path(os.devnull)} and not list(home.iterdir())
