"""Keeps compiled kernels between runs.

numba's own cache raises when a power cut has damaged it or the disk is full, ignores a read-only copy, and keeps old
code after a change in another module. Here each file is sealed with a hash of its contents and of all that it was
compiled from. A file that is stale or damaged fails the seal, and the kernel is compiled again.
"""

import functools
import hashlib
import inspect
import logging
import math
import os
import pickle
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

from edge_avloc.runtime.folders import user_cache

FOLDER_VARIABLE = "NUMBA_CACHE_DIR"
SEAL_BYTES = hashlib.sha256().digest_size
SIGN_OF_LIFE_S = 5.0

log = logging.getLogger(__name__)


class KernelCache(NullCache):
    _told_t = -math.inf  # when any kernel last said that it is compiling

    def __init__(self, function: Callable, options: dict[str, Any]) -> None:
        self._function = function
        self._options = {key: sorted(value) if isinstance(value, set) else value for key, value in options.items()}

    def find(self, signature: Any, context: Any) -> bytes | None:
        """The compiled kernel, if there is a sound and current one."""
        for path in self._paths(signature):
            with suppress(OSError):
                data = path.read_bytes()
                if data[:SEAL_BYTES] == self._seal(data[SEAL_BYTES:], context.codegen()):
                    return data[SEAL_BYTES:]
        return None

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        if not (compiled := self.find(signature, context)):
            self.give_sign_of_life()
            return None
        rtsys.initialize(context)  # all that compiled code needs: the compiler itself stays unloaded
        result = CompileResult._rebuild(context, *pickle.loads(compiled))
        result.library._shared_module = None  # its LLVM code, kept to be inlined; but callers compile their own copy
        return result

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses, which hold only in this process
            return
        # Loading a function's environment imports its module. numba's own need none, and would bring in SciPy: 25 MB.
        *parts, environments = result._reduce()
        ours = [each for each in environments if not each.globals["__name__"].startswith("numba.")]
        compiled = serialize.dumps((*parts, ours))
        for path in self._paths(signature):
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(self._seal(compiled, result.codegen) + compiled)
                return
            except OSError as error:
                cause = error.strerror
        _warn_once(
            f"The compiled code cannot be kept in {path.parent} ({cause}), so every start is slow. "
            f"Make room there, or set {FOLDER_VARIABLE} to a folder that can be written."
        )

    def _paths(self, signature: Any) -> list[Path]:
        """Where the file may be, in order of preference."""
        function, types = self._function, hashlib.sha256(str(signature).encode()).hexdigest()[:12]
        name = f"{function.__module__}.{function.__qualname__}.{types}.{sys.implementation.cache_tag}.nbc"
        if chosen := os.environ.get(FOLDER_VARIABLE):
            return [Path(chosen, name)]
        return [Path(inspect.getfile(function)).with_name("__pycache__") / name, user_cache() / "kernels" / name]

    def _seal(self, compiled: bytes, codegen: Any) -> bytes:
        tools = numba.__version__, np.__version__, codegen.magic_tuple(), self._options
        sources = _sources_hash(sys.modules[self._function.__module__])
        return hashlib.sha256(repr(tools).encode() + sources + compiled).digest()

    @classmethod
    def give_sign_of_life(cls) -> None:
        if cls._told_t == -math.inf:
            log.info("Compiling for this computer. That is needed once, and takes a few minutes on a small board.")
        elif time.monotonic() - cls._told_t > SIGN_OF_LIFE_S:
            log.info("Still compiling.")
        else:
            return
        cls._told_t = time.monotonic()


@functools.cache
def _sources_hash(module: ModuleType) -> bytes:
    """Of a module's text, and of all that a kernel in it could take from the package's other modules."""
    found = hashlib.sha256(Path(inspect.getfile(module)).read_bytes())
    package = module.__name__.partition(".")[0]
    for value in list(vars(module).values()):
        is_named_tuple = isinstance(value, type) and issubclass(value, tuple)
        if isinstance(value, int | float | tuple | np.generic | np.ndarray):  # numba compiles constants in
            found.update(pickle.dumps(value))
        elif is_named_tuple or isinstance(value, ModuleType | numba.core.dispatcher.Dispatcher):
            home = inspect.getmodule(value)
            name = f"{home.__name__}." if home else ""
            if home and name.startswith(f"{package}.") and not name.startswith(f"{module.__name__}."):
                found.update(_sources_hash(home))
    return found.digest()


@functools.cache
def _warn_once(message: str) -> None:
    log.warning(message)
