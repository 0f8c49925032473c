"""Finite features for each kind of mixture, so that an episode's cost does not grow with the data.

A basis, a kernel and the delta kernel all get one form. For a cell z and next values V,

    P V(z) ≈ prior(z)·V + ⟨φ_V(z), θ⟩,    φ_V(z) = (directions(z) V) ⊗ factors(z).

Probabilities sum to one, so the part of θ that a constant V measures is known. `centred` moves
that part into the prior, and the regression spends no data on it.
"""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space

from mg_agents import tuning
from mg_envs._support.arrays import BoolArray, FloatArray
from mg_envs._support.checks import check_finite
from mg_envs._support.limits import check_memory
from mg_envs.spec.mixtures import KernelMixture, LinearMixture, Mixture

# How far a stated mixture may be from summing to one: well above float32's rounding.
_SUM_TOLERANCE = 1e-4

# The updates take numbers near 1 as differences of ones near (B ‖φ‖)². Past this B ‖φ‖, too few
# digits are left for the bounds to hold.
_LARGEST_REACH = 1e5

REORDER = {"reassoc", "contract"}
"""The `fastmath` flags that let sums over features be reordered, and so vectorised."""


class MixtureFeatures(NamedTuple):
    """A mixture as arrays. An axis of length 1 in place of Z is shared by all cells."""

    tables: FloatArray
    """`[1 + k, S, Z]`: the prior, then k directions. Under a kernel all cells share them."""
    factors: FloatArray
    """`[Z, r]`: the features of the cell kernel. Under a basis there is one, which is 1."""
    residuals: FloatArray
    """`[Z]`: truncating the factors errs by at most residuals(z) · ‖directions V‖."""
    support: BoolArray
    """`[Z, S]`: the next states that are possible."""
    corners: FloatArray
    """`[n, k]`: θ lies in their convex hull, with weights 1/n + corners θ. Empty if unknown."""
    misspecification: float
    """ι, the largest L1 distance from the true transitions to the mixture."""


@dataclass(frozen=True)
class MixtureDesign:
    """A feature map, and what a radius needs to know of it."""

    features: MixtureFeatures
    blocks: int
    """The number of separate regressions: 1, or under the delta kernel one for each cell."""
    norm_bound: float
    """A bound on the norm of the unknown part of θ in each block."""
    effective_dimension: float
    """Roughly how many directions of one block the data will reach."""

    def __post_init__(self) -> None:
        reach = self.norm_bound * self.feature_bound
        if not reach <= _LARGEST_REACH:
            raise ValueError(
                f"The mixture's norm_bound lets a prediction reach {reach:.3g} times the largest "
                f"value, past the limit of {_LARGEST_REACH:g} that double precision sets. State a "
                "tighter norm_bound, or give the basis tables similar sizes."
            )

    @cached_property
    def feature_bound(self) -> float:
        """A bound on ‖φ_V(z)‖ over all cells and all |V| ≤ 1."""
        extents = np.abs(self.features.tables[1:]).sum(axis=1)
        lengths = np.linalg.norm(extents, axis=0) * np.linalg.norm(self.features.factors, axis=1)
        return float(lengths.max())

    @property
    def dimension(self) -> int:
        """D, the length of a feature."""
        return (len(self.features.tables) - 1) * self.features.factors.shape[1]


def design_of(
    mixture: Mixture, playable: BoolArray, *, centred: bool, rank: int | None
) -> MixtureDesign:
    """Return the features of `mixture`. `playable[Z]` marks the cells that play can reach."""
    if isinstance(mixture, KernelMixture):
        return _kernel_design(mixture, centred, rank)
    if rank is not None:
        raise ValueError(f"rank={rank} truncates a kernel, but this game has none. Leave it out.")
    if isinstance(mixture, LinearMixture):
        return _linear_design(mixture, playable, centred)
    return _delta_design(mixture, centred)


def _linear_design(mixture: LinearMixture, playable: BoolArray, centred: bool) -> MixtureDesign:
    """Write θ = known + free·u, where `known` is what Σ_s' P(s' | z) = 1 fixes."""
    size, states = len(mixture.basis), mixture.basis.shape[-1]
    basis = mixture.basis.reshape(size, -1, states).transpose(1, 0, 2)
    basis = np.where(playable[:, None, None], basis, 0.0)
    check_finite("The mixture's basis", basis, "zis")
    known, free = np.zeros(size), np.eye(size)
    if centred:
        sums = basis[playable].sum(axis=-1)
        misses = np.abs(sums @ np.linalg.lstsq(sums, np.ones(len(sums)))[0] - 1)
        if misses.max() > _SUM_TOLERANCE:
            raise ValueError(
                "No weights make the mixture's basis sum to 1 in every cell: at best it misses by "
                f"{misses.max():.3g}. Its last axis must run over the next states."
            )
        strengths, axes = np.linalg.eigh(sums.T @ sums)
        # A weak constraint would magnify rounding in the sums, so it is left to the data.
        fixed = strengths > 1e-6 * strengths[-1]
        known = axes[:, fixed] @ (sums.sum(axis=0) @ axes[:, fixed] / strengths[fixed])
        free = axes[:, ~fixed]
    # Only then are the mixture weights 1/d + free·u, which is how `corners` is read.
    convex = mixture.convex and free.shape[1] == size - 1 and np.allclose(known, 1 / size)
    support = (basis != 0).any(axis=1) | ~playable[:, None]
    if support.all() or mixture.misspecification > 0:
        support = np.ones((1, states), dtype=bool)
    features = MixtureFeatures(
        tables=np.ascontiguousarray((np.vstack([known, free.T]) @ basis).transpose(1, 2, 0)),
        factors=np.ones((len(basis), 1)),
        residuals=np.zeros(len(basis)),
        support=np.ascontiguousarray(support),
        corners=np.array(free if convex else free[:0], order="C"),
        misspecification=float(mixture.misspecification),
    )
    bound = min(mixture.norm_bound, 1.0) if mixture.convex else mixture.norm_bound
    share = float(np.linalg.norm(known)) / bound
    if share > 1 + _SUM_TOLERANCE:
        raise ValueError(
            f"norm_bound is {bound:g}, but weights that make the basis sum to 1 have norm at least "
            f"{share * bound:.6g}. The guarantee rests on it, so pass a larger one."
        )
    unknown = bound * float(np.sqrt(max(1 - share**2, _SUM_TOLERANCE)))
    return MixtureDesign(features, 1, unknown, max(free.shape[1], 1))


def _delta_design(mixture: Mixture, centred: bool) -> MixtureDesign:
    """Give each cell a regression of its own, since the Gram matrix is block diagonal."""
    states, cells = mixture.shape[0], prod(mixture.shape)
    check_memory(
        f"Learning {cells:,} separate distributions over {states:,} states",
        24 * cells * states**2,
        "The game has no basis or kernel to generalise with. Use a mixture game, or a small one.",
    )
    directions = null_space(np.ones((1, states))).T if centred else np.eye(states)
    prior = np.full(states, centred / states)
    features = _product_features(mixture, prior, directions, np.ones((cells, 1)), np.zeros(cells))
    return MixtureDesign(features, cells, 1.0, tuning.ACTIVE_VALUE_DIRECTIONS)


def _kernel_design(mixture: KernelMixture, centred: bool, rank: int | None) -> MixtureDesign:
    """Factor the product's state kernel exactly, and its cell kernel to a low rank."""
    gram = mixture.state_gram
    prior = np.zeros(len(gram))
    if centred:
        # prior·V is the constant nearest to V in the state kernel's norm.
        prior = gram.sum(axis=0) / gram.sum()
        gram = gram - np.outer(prior, gram.sum(axis=0))
    strengths, axes = np.linalg.eigh(gram)
    directions = (axes * np.sqrt(strengths.clip(min=0))).T[int(centred) :]
    if not centred:
        # The paper's radii have no term for truncation.
        tolerance, rank = 0.0, prod(mixture.shape)
    else:
        tolerance = tuning.KERNEL_TRUNCATION / mixture.norm_bound
        rank = rank or max(tuning.KERNEL_FEATURES // len(gram), 1)
    factors, errors = pivoted_cholesky(mixture, tolerance, rank)
    features = _product_features(mixture, prior, directions, factors, mixture.norm_bound * errors)
    # Σ μ / (μ + 1/n) counts the eigenvalues μ that n = 1,000 evenly spread rows resolve.
    spectrum = np.linalg.eigvalsh(factors.T @ factors / len(factors))
    resolved = float(np.sum(spectrum / (spectrum + 1e-3)))
    return MixtureDesign(features, 1, mixture.norm_bound, tuning.ACTIVE_VALUE_DIRECTIONS * resolved)


def pivoted_cholesky(
    mixture: KernelMixture, tolerance: float, rank: int
) -> tuple[FloatArray, FloatArray]:
    """Return factors `[Z, r]` of the cell kernel, and the norm `[Z]` of what each one omits.

    Row z holds the coordinates of the cell's feature in an orthonormal basis of the pivots'
    features. The Z-by-Z Gram matrix is never formed.
    """
    cells = np.arange(prod(mixture.shape))
    check_memory(
        "The kernel's factors", 16 * len(cells) * min(rank, len(cells)), "Pass a lower rank."
    )
    chunks = np.array_split(cells, -(-len(cells) // 128))
    left = np.concatenate([np.diag(mixture.cell_gram(chunk, chunk)) for chunk in chunks])
    rounding = 1e-13 * left.max()
    columns = np.zeros((min(rank, len(cells)), len(cells)))
    used = 0
    while used < len(columns) and (used == 0 or left.max() > max(tolerance**2, rounding)):
        pivot = left.argmax(axis=0, keepdims=True)
        column = mixture.cell_gram(cells, pivot)[:, 0] - columns[:used, pivot[0]] @ columns[:used]
        columns[used] = column / np.sqrt(left.max())
        left = left - columns[used] ** 2
        used += 1
        if left.min() < -1e5 * rounding:
            raise ValueError(
                f"The game's kernel is not positive semidefinite: cell {left.argmin()} has "
                f"conditional variance {left.min():.3g}. Use a valid kernel, such as RBF."
            )
    return np.ascontiguousarray(columns[:used].T), np.sqrt(left.clip(min=0))


def _product_features(
    mixture: Mixture,
    prior: FloatArray,
    directions: FloatArray,
    factors: FloatArray,
    residuals: FloatArray,
) -> MixtureFeatures:
    return MixtureFeatures(
        tables=np.ascontiguousarray(np.vstack([prior, directions])[..., None]),
        factors=factors,
        residuals=residuals,
        support=np.ones((1, len(prior)), dtype=bool),
        corners=np.zeros((0, len(directions))),
        misspecification=float(mixture.misspecification),
    )
