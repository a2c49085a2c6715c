"""Compiled kernels are kept between runs, and nothing that happens to their files gives a crash or old code."""

import os
import subprocess
import sys

import pytest

from tests.support import ROOT

FILES = {
    "__init__": "",
    "limits": "MOST = 100.0\n",
    "callee": """
from edge_avloc.runtime.jit import kernel

@kernel
def scaled(value):
    return 2 * value
""",
    "caller": """
from edge_avloc.runtime.jit import kernel
from toy.callee import scaled
from toy.limits import MOST

@kernel
def answer(value):
    return scaled(value) + MOST
""",
}
PROGRAM = """
import logging, resource, signal, sys
from toy.caller import answer
logging.basicConfig(level=logging.INFO)
if "full" in sys.argv:
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
print(answer(1.0))
"""


@pytest.fixture
def toy(tmp_path):
    (folder := tmp_path / "toy").mkdir()
    for name, text in FILES.items():
        (folder / f"{name}.py").write_text(text)
    return folder


def run(toy, *words, **variables):
    """The answer, whether it was compiled, and all that was said."""
    environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    environment |= {"PYTHONPATH": str(ROOT), "XDG_CACHE_HOME": str(toy.parent / "cache"), **variables}
    command = [sys.executable, "-B", "-c", PROGRAM, *words]
    done = subprocess.run(command, cwd=toy.parent, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return float(done.stdout), "Compiling" in done.stderr, done.stderr


def test_a_damaged_cache_is_made_again(toy):
    assert run(toy)[:2] == (102, True)
    (file,) = toy.glob("__pycache__/*.nbc")
    whole = file.read_bytes()
    for damaged in (b"", whole[: len(whole) // 2], whole[:1000] + bytes(500) + whole[1500:]):
        file.write_bytes(damaged)
        assert run(toy)[:2] == (102, True)
    assert run(toy) == (102, False, "")


def test_a_change_in_another_module_is_noticed(toy):
    run(toy)
    (toy / "callee.py").write_text(FILES["callee"].replace("2 *", "3 *"))
    assert run(toy)[0] == 103
    (toy / "limits.py").write_text("MOST = 200.0\n")
    assert run(toy)[0] == 203


def test_a_package_that_cannot_be_written_uses_the_users_cache(toy):
    (toy / "__pycache__").touch()  # unlike permissions, this stops root too
    assert [run(toy)[:2] for _ in range(2)] == [(102, True), (102, False)]


def test_it_runs_where_nothing_can_be_kept_and_says_so(toy):
    answer, _, said = run(toy, NUMBA_CACHE_DIR=str(toy / "limits.py/cache"))
    assert answer == 102 and "cannot be kept" in said and "NUMBA_CACHE_DIR" in said


def test_a_full_disk_leaves_nothing_that_harms_the_next_run(toy):
    answer, _, said = run(toy, "full")
    assert answer == 102 and "cannot be kept" in said
    assert run(toy)[:2] == (102, True)
