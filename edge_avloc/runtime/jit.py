"""How every kernel is compiled.

`nogil` lets the capture threads run meanwhile. numba's cache does not notice a change to a callee in another
module: after editing `geometry.py` or `rig/acoustics.py`, delete the `__pycache__` folders.
"""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable)

# Enough for LLVM to vectorise sums, on NEON too, while NaN and infinity keep their meaning.
FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}


def kernel(function: Function) -> Function:
    return cast(Function, numba.njit(cache=True, nogil=True, fastmath=FAST_MATH, error_model="numpy")(function))
