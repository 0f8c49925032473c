"""Ready feature maps for states that are points.

Each function takes a sample of states `[n, k]`, such as `dataset.states` or a Box's two corners
`[space.low, space.high]`, and returns a basis ψ: states `[n, k]` -> `[n, m]`. The sample only sets
the scale: each coordinate's observed range becomes [-1, 1]. An offline learner that is given a
basis uses φ(s, a, b) = ψ(s) ⊗ one-hot(a, b), without ever forming that long vector. Each function
raises a `ValueError` if the sample is empty or not finite, or if m would exceed `MAX_FEATURES`.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mg_agents import tuning
from mg_envs._support.arrays import FloatArray, IntArray, Seed, States
from mg_envs.spec.kernels import RBF, Kernel

Basis: TypeAlias = Callable[[States], FloatArray]
"""Features of the state alone, `[n, k] -> [n, m]`."""

MAX_FEATURES = 4096
"""A regression stores and factorises an m × m matrix for each step and joint action."""

_FITTED_ON = 2**15


@dataclass(frozen=True, eq=False, repr=False)
class FeatureMap:
    """The base of the ready maps. Each first rescales `middle` ± `radius` to [-1, 1]."""

    middle: FloatArray
    radius: FloatArray

    @staticmethod
    def kinds() -> dict[str, type["FeatureMap"]]:
        """Return the maps that a file can hold, by name."""
        kinds = Grid, Legendre, Fourier, Nystrom, Stretched, Hidden
        return {kind.__name__: kind for kind in kinds}

    def scaled(self, states: States) -> FloatArray:
        """Return the states in the sample's scale, [n, k]."""
        states = np.asarray(states)
        if math.prod(states.shape[1:]) != len(self.middle):
            raise ValueError(
                f"states has shape {states.shape}, expected [n, {len(self.middle)}] like the "
                "sample that this feature map was built from."
            )
        return (states.reshape(-1, len(self.middle)) - self.middle) / self.radius


@dataclass(frozen=True, eq=False, repr=False)
class Grid(FeatureMap):
    bins: int

    def __call__(self, states: States) -> FloatArray:
        shape = (self.bins,) * len(self.middle)
        cells = np.floor((self.scaled(states) + 1) / 2 * self.bins).astype(np.int64)
        indicators = np.zeros((len(cells), math.prod(shape)))
        indicators[np.arange(len(cells)), np.ravel_multi_index(tuple(cells.T), shape, "clip")] = 1
        return indicators


@dataclass(frozen=True, eq=False, repr=False)
class Legendre(FeatureMap):
    orders: IntArray

    def __call__(self, states: States) -> FloatArray:
        legendre = np.polynomial.legendre.legvander(self.scaled(states), self.orders.max())
        products = np.full((len(legendre), len(self.orders)), len(self.orders) ** -0.5)
        for coordinate, orders in enumerate(self.orders.T):
            products *= legendre[:, coordinate, orders]
        return products


@dataclass(frozen=True, eq=False, repr=False)
class Fourier(FeatureMap):
    frequencies: FloatArray

    def __call__(self, states: States) -> FloatArray:
        angles = self.scaled(states) @ self.frequencies
        return np.hstack([np.cos(angles), np.sin(angles)]) / np.sqrt(angles.shape[1])


@dataclass(frozen=True, eq=False, repr=False)
class Nystrom(FeatureMap):
    landmarks: FloatArray
    whitening: FloatArray
    kernel: Kernel

    def __call__(self, states: States) -> FloatArray:
        return self.kernel(self.scaled(states), self.landmarks) @ self.whitening


@dataclass(frozen=True, eq=False, repr=False)
class Stretched(Nystrom):
    stretch: FloatArray

    def scaled(self, states: States) -> FloatArray:
        return super().scaled(states) @ self.stretch


@dataclass(frozen=True, eq=False, repr=False)
class Hidden(FeatureMap):
    """A trained network's last hidden layer. Each layer is affine, then LayerNorm, then ReLU."""

    layers: list[list[FloatArray]]

    def __call__(self, states: States) -> FloatArray:
        hidden = self.scaled(states)
        for weights, bias, gain, shift in self.layers:
            hidden = hidden @ weights.T + bias
            hidden -= hidden.mean(axis=1, keepdims=True)
            hidden /= np.sqrt(np.mean(hidden**2, axis=1, keepdims=True) + 1e-5)
            hidden = np.maximum(hidden * gain + shift, 0.0)
        return hidden


def one_hot(sample: ArrayLike, bins: int = 4) -> Basis:
    """Return the indicators of a grid with `bins` cells along each coordinate, so m = bins^k."""
    scale, points = rescaling(sample)
    _check_size("bins", bins, bins ** points.shape[1])
    return Grid(scale.middle, scale.radius, bins)


def polynomial(sample: ArrayLike, degree: int = 2) -> Basis:
    """Return the polynomials of total degree at most `degree`; m = C(k + degree, degree).

    They are products of Legendre polynomials, which stay well conditioned where powers do not,
    divided by sqrt(m) so that ‖ψ‖ ≤ 1 within the sample's range.
    """
    scale, points = rescaling(sample)
    k = points.shape[1]
    _check_size("degree", degree, math.comb(k + max(degree, 0), k))
    # A term picks `degree` factors from the k coordinates and a constant, with repeats.
    terms = itertools.combinations_with_replacement(range(k + 1), degree)
    orders = np.array([np.bincount(term, minlength=k + 1)[1:] for term in terms])
    return Legendre(scale.middle, scale.radius, orders)


def random_fourier(
    sample: ArrayLike, size: int = 64, length_scale: float = 1.0, seed: Seed = 0
) -> Basis:
    """Return `size` random features with E[ψ(x)ᵀψ(y)] = exp(-‖x - y‖² / (2 length_scale²)).

    Distances are measured after rescaling. A sine and a cosine share each frequency, so `size` is
    even and ‖ψ‖ = 1.
    """
    scale, points = rescaling(sample)
    _check_size("size", size, size)
    if size % 2 or not length_scale > 0:
        raise ValueError(
            f"size is {size} and length_scale is {length_scale}, "
            "expected an even size and a positive length scale."
        )
    normals = np.random.default_rng(seed).standard_normal((points.shape[1], size // 2))
    return Fourier(scale.middle, scale.radius, normals / length_scale)


def nystrom(
    sample: ArrayLike, size: int = 64, kernel: Kernel | None = None, seed: Seed = 0
) -> Basis:
    """Return ψ(x) = K^(-1/2) k(landmarks, x), for up to `size` distinct landmarks from the sample.

    Then ψ(x)ᵀψ(y) = k(x, y) whenever x is a landmark. The kernel sees rescaled points, and is
    `RBF()` unless given. Directions in which K is singular are dropped, so m may be below `size`.
    """
    scale, points = rescaling(sample)
    _check_size("size", size, size)
    return _on_landmarks(scale, points, size, kernel or RBF(), seed)


def _on_landmarks(
    scale: FeatureMap, points: FloatArray, size: int, similarity: Kernel, seed: Seed
) -> Nystrom:
    distinct = np.unique(scale.scaled(points), axis=0)
    landmarks = np.random.default_rng(seed).permutation(distinct)[:size]
    spectrum, directions = np.linalg.eigh(similarity(landmarks, landmarks))
    kept = spectrum > 1e-10 * spectrum[-1]
    whitening = directions[:, kept] / np.sqrt(spectrum[kept])
    return Nystrom(scale.middle, scale.radius, landmarks, whitening, similarity)


def automatic(sample: ArrayLike, targets: FloatArray | None = None) -> Basis:
    """Return the learners' default map, which is a `nystrom` map that is fitted to the sample.

    It has 16 to 128 landmarks, and a length scale in proportion to the spread of the points. If
    `targets` [n] such as returns are given, distances count most along the directions in which the
    targets change. Those directions are found from the gradients of a kernel regression.
    """
    scale, points = rescaling(sample)
    size = max(len(points) // tuning.ROWS_PER_FEATURE, 4 * points.shape[1], 16)
    size = min(size, tuning.MOST_AUTOMATIC_FEATURES)
    chosen = np.random.default_rng(0).permutation(len(points))[:_FITTED_ON]
    points = points[chosen]
    scaled, stretch = scale.scaled(points), np.eye(points.shape[1])
    for rounds_left in range(0 if targets is None else tuning.STRETCHES, -1, -1):
        moved = scaled @ stretch
        width = tuning.KERNEL_WIDTH * (float(np.sqrt(moved.var(axis=0).sum())) or 1.0)
        inner = _on_landmarks(
            FeatureMap(np.zeros(len(stretch)), np.ones(len(stretch))), moved, size, RBF(width), 0
        )
        if targets is not None and rounds_left:
            slopes = _slopes(inner, moved, targets[chosen]) @ stretch.T
            spectrum, directions = np.linalg.eigh(slopes.T @ slopes)
            shares = spectrum / spectrum[-1] if spectrum[-1] > 0 else np.ones(len(spectrum))
            stretch = directions * np.sqrt(shares.clip(tuning.LEAST_STRETCH**2))
    return Stretched(
        scale.middle, scale.radius, inner.landmarks, inner.whitening, inner.kernel, stretch
    )


def _slopes(basis: Nystrom, points: FloatArray, targets: FloatArray) -> FloatArray:
    """Return the gradients [n, k] of a ridge regression on Gaussian features, up to a factor."""
    similarities = basis.kernel(points, basis.landmarks)
    features = similarities @ basis.whitening
    gram = features.T @ features + np.eye(features.shape[1])
    weights = basis.whitening @ np.linalg.solve(gram, (targets - targets.mean()) @ features)
    pulls = similarities * weights
    return np.asarray(pulls @ basis.landmarks - pulls.sum(axis=1, keepdims=True) * points)


READY_MAPS = (one_hot, polynomial, random_fourier, nystrom, automatic)


def rescaling(sample: ArrayLike) -> tuple[FeatureMap, FloatArray]:
    """Return the map that sends the sample's range to [-1, 1], and the sample as `[n, k]`."""
    if np.ndim(sample) == 1 and np.asarray(sample).dtype.kind in "iu":
        raise ValueError(
            "sample holds the indices of a finite game's states, and nearby indices need not be "
            "alike. Leave features= out, or describe the states by coordinates x [S, k], such as "
            "`game.state_features`, and pass `features=random_fourier(x)(x)`."
        )
    points = np.asarray(sample, dtype=np.float64)
    if points.ndim == 0 or points.size == 0 or not np.isfinite(points).all():
        raise ValueError(
            f"sample has shape {points.shape}, expected finite states [n, k] with n >= 1. "
            "Where a space has infinite bounds, pass dataset.states."
        )
    points = points.reshape(len(points), -1)
    low, high = points.min(axis=0), points.max(axis=0)
    middle, radius = (low + high) / 2, np.where(high > low, (high - low) / 2, 1.0)
    return FeatureMap(middle, radius), points


def _check_size(name: str, value: int, features: int) -> None:
    if not isinstance(value, int | np.integer) or value < 1:
        raise ValueError(f"{name} is {value!r}, expected a positive integer.")
    if features > MAX_FEATURES:
        raise ValueError(
            f"{name}={value} gives {features:,} features, above the limit of {MAX_FEATURES:,}. "
            "Lower it; random_fourier and nystrom do not grow with the number of coordinates."
        )
