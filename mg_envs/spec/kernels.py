"""Kernels on the points that describe states and action pairs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from mg_envs._support.arrays import FloatArray
from mg_envs._support.checks import as_floats, check_finite, check_shape

Kernel: TypeAlias = Callable[[FloatArray, FloatArray], FloatArray]
"""A positive semidefinite kernel: points `[n, k]` and `[m, k]` give a Gram matrix `[n, m]`."""


@dataclass(frozen=True)
class RBF:
    """The Gaussian kernel: k(x, y) = exp(-r² / 2), where r = ‖x - y‖ / length_scale."""

    length_scale: float = 1.0

    def __call__(self, x: FloatArray, y: FloatArray) -> FloatArray:
        return np.exp(-0.5 * _distances(x, y, self.length_scale) ** 2)


@dataclass(frozen=True)
class Matern:
    """The Matérn 5/2 kernel: k(x, y) = (1 + r + r²/3) exp(-r), r = √5 ‖x - y‖ / length_scale."""

    length_scale: float = 1.0

    def __call__(self, x: FloatArray, y: FloatArray) -> FloatArray:
        r = np.sqrt(5.0) * _distances(x, y, self.length_scale)
        return (1.0 + r + r**2 / 3.0) * np.exp(-r)


def checked_gram(kernel: Kernel, x: FloatArray, y: FloatArray) -> FloatArray:
    """Return `kernel(x, y)`, refusing anything but a finite `[n, m]` matrix."""
    gram = as_floats("The kernel's answer", kernel(x, y), "nm")
    check_shape("The kernel's answer", gram.shape, (len(x), len(y)), "one entry per pair of points")
    check_finite("The kernel's answer", gram, "ij")
    return gram


def _distances(x: FloatArray, y: FloatArray, length_scale: float) -> FloatArray:
    if not length_scale > 0:
        raise ValueError(f"length_scale is {length_scale}, expected a positive number.")
    from scipy.spatial.distance import cdist

    return np.asarray(cdist(x, y) / length_scale)
