"""Fixtures for every test: the test material, composed scenes, and the command line."""

import os

import pytest

from bench.material import made
from edge_avloc.runtime.warm_up import load_kernels
from tests.support import SHARED, need

SEED = 21  # nothing is fitted to it


@pytest.fixture(scope="session", autouse=True)
def models_folder():
    """No test downloads anything: the models come from the test material, or the stand-ins serve."""
    os.environ["EDGE_AVLOC_MODELS"] = str(SHARED / "data/models")
    load_kernels()  # or whichever command ran first would say that it compiles them


@pytest.fixture(scope="session")
def shared():
    need(SHARED.is_dir(), f"the test material in {SHARED}")
    return SHARED


@pytest.fixture(scope="session")
def scene(shared):
    """scene("meeting") is the folder of that composed recording. Tests share it, so copy before changing it."""
    return lambda *names: made("compose", names, seed=SEED) / names[0]


@pytest.fixture(scope="session")
def rough(shared):
    """Likewise for a rough scene: rough("sweeping", "single-ring")."""
    return lambda name, head="stereo-ring": made("rough", [name], seed=SEED, head=head) / name


@pytest.fixture(scope="session")
def film(shared):
    """Likewise for a film: film("kitchen", "single-one")."""
    return lambda name, head="single-ring": made("films", [name], head=head) / name
