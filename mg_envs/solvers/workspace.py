"""How the kernels are compiled, and the scratch memory that they work in.

A workspace is a pair of matrices. Each of the first rows of the first matrix holds a vector, and
the tableau lies below them. The second matrix is touched only by precise pivots.

The kernels index these matrices directly. Every slice or reshape adds to the time that Numba takes
to compile a kernel, and can cost more to run than a pivot of a small game.
"""

from math import prod
from typing import Any, TypeAlias

import numpy as np
from numba import njit
from numba.extending import register_jitable
from numpy.typing import NDArray

from mg_envs._support.arrays import BoolArray, FloatArray
from mg_envs._support.compiled import compiled

IndexArray: TypeAlias = NDArray[np.uint32]
"""Unsigned indices spare Numba its test for negative ones."""

Shape: TypeAlias = tuple[int, int, int]

_OPTIONS: dict[str, Any] = {"error_model": "numpy"}
kernel: Any = compiled(**_OPTIONS)
# A step is compiled on its own and then inlined. Without `fastmath` it would get its caller's.
step = register_jitable(forceinline=True, fastmath=False, **_OPTIONS)
# These steps may add in any order, so that sums vectorise. NaN and infinity are still respected.
reordered = register_jitable(forceinline=True, fastmath={"contract", "reassoc"}, **_OPTIONS)
# A part is compiled only inside its caller. That saves a level, at which all is optimised again.
part: Any = njit(inline="always")

_LINE = 8
"""The number of floats in a cache line."""


@step
def shape_for(rows: int, columns: int) -> Shape:
    """Return the shape of a workspace whose rows are whole cache lines, with a column to spare."""
    return 2, rows, (padded(columns) // _LINE + 1) * _LINE


def aligned(shape: Shape) -> FloatArray:
    """Return an unfilled workspace that starts on a cache line, which speeds up wide games."""
    memory = np.empty(prod(shape) + _LINE)
    start = -(memory.ctypes.data // 8) % _LINE
    return memory[start : start - _LINE].reshape(shape)


@step
def padded(columns: int) -> int:
    """Round a row's length up to whole vector registers, unless the row is too short to gain."""
    return columns if columns < 6 else (columns + 3) // 4 * 4


@step
def list_legal(mask: BoolArray, actions: IndexArray) -> int:
    """Write the indices of the legal actions to `actions`, and return their number."""
    count = 0
    for action in range(len(mask)):
        actions[count] = action
        count += mask[action]
    return count
