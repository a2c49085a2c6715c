"""How every kernel is compiled.

Compile time follows the amount of code that numba generates. These are dear: assigning one array to a slice of
another, array methods such as `mean` and `argmax`, large tuples as arguments, and calling a kernel with several types.
"""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar, cast

import numba
from numba.core.registry import CPUDispatcher

from edge_avloc.runtime.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable)

OPTIONS: dict[str, Any] = {
    "nopython": True,
    "nogil": True,  # so that the capture threads run meanwhile
    # Enough for LLVM to vectorise sums, on NEON too, while NaN and infinity keep their meaning.
    "fastmath": {"reassoc", "contract", "arcp", "nsz", "afn"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,  # C never calls a kernel
}


@dataclass
class Rehearsal:
    """During one, a kernel that would have to be compiled runs as plain Python, and is noted with its types."""

    missing: set[tuple["Kernel", tuple]] = field(default_factory=set)
    inside_kernel: bool = False


rehearsal: ContextVar[Rehearsal | None] = ContextVar("rehearsal", default=None)


class Kernel(CPUDispatcher):
    def __init__(self, function: Callable) -> None:
        super().__init__(function, targetoptions=dict(OPTIONS))
        self._cache = KernelCache(function, OPTIONS)

    def is_cached(self, signature: tuple) -> bool:
        return bool(self._cache.find(signature, self.targetctx))

    def _compile_for_args(self, *arguments: Any) -> Callable:
        """numba asks this what to call, when no loaded version of the kernel fits the arguments."""
        if not (current := rehearsal.get()):
            return super()._compile_for_args(*arguments)  # type: ignore[misc]
        if current.inside_kernel:  # it will be compiled into its caller
            return self.py_func
        if self.is_cached(signature := tuple(map(self.typeof_pyval, arguments))):
            return self.compile(signature)
        current.missing.add((self, signature))
        return self._interpret

    def _interpret(self, *arguments: Any) -> Any:
        outside = rehearsal.set(Rehearsal(inside_kernel=True))
        try:
            return self.py_func(*arguments)
        finally:
            rehearsal.reset(outside)

    @property
    def _numba_type_(self) -> Any:
        """What numba sees when another kernel names this one."""
        return numba.typeof(self._as_callee)

    @cached_property
    def _as_callee(self) -> Callable:
        """Without the wrapper that unpacks Python's objects, which often takes longer to compile than the kernel."""
        options: dict[str, Any] = OPTIONS | {"no_cpython_wrapper": True}
        return numba.jit(**options)(self.py_func)


def kernel(function: Function) -> Function:
    """Compiles `function` when it is first called. With NUMBA_DISABLE_JIT=1 it stays Python, for a debugger."""
    return function if numba.config.DISABLE_JIT else cast(Function, Kernel(function))  # type: ignore[attr-defined]
