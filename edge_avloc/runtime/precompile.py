"""Compiles a first start's kernels on several cores.

numba compiles one kernel at a time, when it is first called. So the warm-up is first rehearsed, to learn which
kernels are missing, and helper processes put those into the cache. That also keeps the compiler's memory out of this
process. Whatever the helpers fail to deliver is compiled here, as it would have been without them.
"""

import functools
import gc
import importlib
import inspect
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import ParamSpec

import numba
import numpy as np

from edge_avloc.runtime.jit import Kernel, Rehearsal, rehearsal
from edge_avloc.runtime.kernel_cache import KernelCache

Arguments = ParamSpec("Arguments")

MAX_HELPERS = 4  # more would only wait for the largest kernel
MEMORY_FOR_A_HELPER = 600e6  # bytes of the board's total: twice what one takes
MAX_JOBS = 256  # a ticket is one byte


def precompiled(warm_up: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """For a function that calls kernels on a little made-up data, and does no harm if it is called twice."""

    @functools.wraps(warm_up)
    def load(*arguments: Arguments.args, **options: Arguments.kwargs) -> None:
        outside = rehearsal.set(noted := Rehearsal())
        try:
            with np.errstate(all="ignore"):
                warm_up(*arguments, **options)
        except Exception:  # Python raises where a kernel gives NaN. Any real fault comes again below
            if not noted.missing:
                raise
        finally:
            rehearsal.reset(outside)
        if noted.missing:
            with suppress(OSError):
                _have_compiled(list(noted.missing))
            warm_up(*arguments, **options)

    return load


def _have_compiled(missing: list[tuple[Kernel, tuple]]) -> None:
    """Every helper gets all the jobs, and takes a ticket from one pipe whenever it is free."""
    missing.sort(key=lambda job: -len(inspect.getsource(sys.modules[job[0].__module__])))  # long ones first
    jobs = pickle.dumps([(kernel.__module__, kernel.py_func.__name__, signature) for kernel, signature in missing])
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    cores = numba.config.NUMBA_DEFAULT_NUM_THREADS  # type: ignore[attr-defined]
    count = max(1, min(MAX_HELPERS, cores, len(missing), int(memory / MEMORY_FOR_A_HELPER)))
    KernelCache.give_sign_of_life()
    with ExitStack() as stack:
        tickets, box = os.pipe()
        stack.callback(os.close, tickets)
        with open(box, "wb") as file:
            file.write(bytes(range(min(len(missing), MAX_JOBS))))
        helpers = [stack.enter_context(_start_helper(tickets)) for _ in range(count)]
        for helper in helpers:
            stack.callback(helper.kill)
        for helper in helpers:
            assert helper.stdin
            with helper.stdin:
                helper.stdin.write(jobs)
        for helper in helpers:
            while helper.poll() is None:
                KernelCache.give_sign_of_life()
                with suppress(subprocess.TimeoutExpired):
                    helper.wait(1)


def _start_helper(tickets: int) -> "subprocess.Popen[bytes]":
    program = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import _help; _help({tickets})"
    return subprocess.Popen(
        [sys.executable, "-c", program, *sys.path],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=[tickets],
    )


def _help(tickets: int) -> None:
    gc.set_threshold(200_000)  # numba makes millions of objects, and collecting them takes a tenth of its time
    jobs = pickle.load(sys.stdin.buffer)
    while ticket := os.read(tickets, 1):
        module, name, signature = jobs[ticket[0]]
        kernel = getattr(importlib.import_module(module), name)
        kernel.compile(signature)
        if not kernel.is_cached(signature):  # nothing can be kept, so nothing can be handed over
            break
    os._exit(0)  # at once: the first start waits for this
