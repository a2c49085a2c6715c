"""Fixtures for every test: the test material, composed scenes, and the command line."""

import os
import subprocess
import sys

import pytest

from tests.support import SHARED, need


@pytest.fixture(scope="session", autouse=True)
def models_folder():
    """No test downloads anything: the models come from the test material, or the stand-ins serve."""
    os.environ["EDGE_AVLOC_MODELS"] = str(SHARED / "data/models")


@pytest.fixture(scope="session")
def shared():
    need(SHARED.is_dir(), f"the test material in {SHARED}")
    return SHARED


@pytest.fixture(scope="session")
def scene(shared, tmp_path_factory):
    """scene("meeting") is the folder of that composed recording. Tests share it, so copy before changing it."""
    folder = tmp_path_factory.mktemp("scenes")

    def compose(*names):
        if missing := [name for name in names if not (folder / name).exists()]:
            command = [sys.executable, shared / "eval/compose.py", folder, "--seed", "21", "--only", *missing]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return folder / names[0]

    return compose
