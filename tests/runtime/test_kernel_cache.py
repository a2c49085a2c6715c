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
if "helped" in sys.argv:
    from edge_avloc.runtime.precompile import precompiled
    sys.executable = "/absent" if "alone" in sys.argv else sys.executable
    precompiled(lambda: print(answer(1.0), len(answer.signatures), file=sys.stderr))()
    print("compiled here:", "numba.np.arraymath" in sys.modules, file=sys.stderr)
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


def test_helpers_compile_what_a_rehearsal_found_missing(toy):
    answer, told, said = run(toy, "helped")
    assert answer == 102 and told and "compiled here: False" in said
    assert "102.0 0\n" in said and "102.0 1\n" in said  # as plain Python, and then compiled
    assert len(list(toy.glob("__pycache__/*.nbc"))) == 1  # the callee has no file of its own
    assert run(toy, "helped")[2] == "102.0 1\ncompiled here: False\n"


def test_what_the_helpers_cannot_deliver_is_compiled_here(toy):
    for words, variables in ((["alone"], {}), ([], {"NUMBA_CACHE_DIR": str(toy / "limits.py/cache")})):
        answer, _, said = run(toy, "helped", *words, **variables)
        assert answer == 102 and "compiled here: True" in said
