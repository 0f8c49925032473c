"""Digests that tell one game from another, and are the same on every platform.

A fingerprint has two halves. The first covers the rewards and transitions in single precision, and
is all that files of format version 1 hold. The second covers the start, the masks, each outcome's
reward, and the differences between rewards that single precision loses if all are very large.
"""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mg_envs._support.arrays import FloatArray

_BITS_KEPT = 44


def digest(arrays: Iterable[NDArray[Any]], prefix: str = "") -> str:
    """Return one half of a fingerprint."""
    result = hashlib.sha256(prefix.encode())
    for array in arrays:
        if array.dtype.kind == "f":
            # Single precision hides last-bit differences between platforms, if it can hold the
            # numbers at all. Adding 0 merges the two zeros.
            largest = max(array.max(initial=0), -array.min(initial=0))
            fits = largest == 0 or 1e-30 < largest < 1e30
            array = array.astype(np.float32 if fits else np.float64) + 0
        result.update(np.ascontiguousarray(array).data)
    return result.hexdigest()[:16]


def fine_digits(values: FloatArray) -> tuple[NDArray[Any], ...]:
    """Return 44 bits of `values[0]`, and the successive differences with rounding removed."""
    differences = np.diff(values)
    differences[np.abs(differences) <= 2.0**-_BITS_KEPT * np.abs(values[1:])] = 0.0
    return np.rint(np.ldexp(np.frexp(values[:1])[0], _BITS_KEPT)).astype(np.int64), differences


def same_game(one: str | None, another: str | None) -> bool:
    """Return whether two fingerprints agree on their common length. None agrees with any."""
    return not one or not another or one.startswith(another) or another.startswith(one)
