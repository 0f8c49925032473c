"""The base of the bounds on r + P V in a linear game, where every row informs every cell."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaln

from mg_agents.confidence.ellipsoids import (
    LinearBound,
    bernstein_axes,
    hoeffding_axes,
    linear_bound,
    ridge_weights,
)
from mg_agents.estimators.ridge import weighted_gram
from mg_envs._support.arrays import BoolArray, FloatArray, IntArray
from mg_envs._support.limits import check_memory
from mg_envs.data.counts import Counts, StepCounts, sum_by
from mg_envs.spec.knowledge import Knowledge

# Directions of the features smaller than this, relative to the largest, are rounding error.
_RANK_TOLERANCE = 1e-11
_BLOCK_ROWS = 2**12


@dataclass(frozen=True)
class Term:
    """A bound on a conditional mean: `centre + span · bound`. A negative span negates it."""

    centre: float
    span: float
    bound: LinearBound

    def times(self, sign: int) -> "Term":
        return replace(self, centre=sign * self.centre, span=sign * self.span)

    def upper(self, features: FloatArray, squares: FloatArray) -> FloatArray:
        sign = 1 if self.span > 0 else -1
        return self.centre + abs(self.span) * self.bound.upper(features, squares, sign)


class StepRegression:
    """The regression problem of one step, or of all if pooled, in the eigenbasis of Λ.

    A target y is given by its mean in each entry of the counts, and by `bounds` on its range.
    """

    def __init__(self, features: FloatArray, counts: StepCounts) -> None:
        self.counts, self._features = counts, features
        self.rows, self.rewards = counts.counts.sum(), counts.rewards
        eigenvalues, self.basis = np.linalg.eigh(self._gram(counts.counts))
        self.eigenvalues = eigenvalues.clip(0)

    def fit(self, means: FloatArray) -> tuple[float, FloatArray]:
        """Return the mean of y, and the ridge weights of y less that mean in the common basis."""
        mean = float(self.counts.counts @ means) / max(self.rows, 1)
        return mean, self.basis @ ridge_weights(self.eigenvalues, self._moment(means - mean))

    def term(self, means: FloatArray, bounds: tuple[float, float], axes: FloatArray) -> Term:
        """Bound E[y | φ], given ellipsoids that hold the noise of y scaled to a range of 1."""
        centre, span = (bounds[0] + bounds[1]) / 2, bounds[1] - bounds[0]
        moment = self._moment((means - centre) / (span or 1.0))
        return Term(centre, span, linear_bound(self.eigenvalues, moment, axes))

    def variance_aware_term(
        self,
        means: FloatArray,
        scatter: FloatArray | float,
        bounds: tuple[float, float],
        longest: float,
        budget: float,
    ) -> Term:
        """Bound E[y | φ] by both Hoeffding's and Bernstein's inequality, each with this budget."""
        centre, span = (bounds[0] + bounds[1]) / 2, bounds[1] - bounds[0] or 1.0
        targets, axes = (means - centre) / span, hoeffding_axes(self.eigenvalues, budget)
        weights = self.basis @ ridge_weights(self.eigenvalues, self._moment(targets))
        misses = self.counts.counts * (targets - (self._features @ weights)[self.counts.cells]) ** 2
        residuals = self._gram(misses + scatter / span**2)
        ball = bernstein_axes(self.eigenvalues, residuals, longest, axes, budget)
        return self.term(means, bounds, np.vstack([axes, ball]))

    def _by_cell(self, entries: FloatArray) -> FloatArray:
        return sum_by(self.counts.cells, entries, len(self._features))

    def _moment(self, means: FloatArray) -> FloatArray:
        return self._by_cell(self.counts.counts * means) @ self._features @ self.basis

    def _gram(self, entries: FloatArray) -> FloatArray:
        """Return Σ weight · φφᵀ in the common basis, given a nonnegative weight for each entry."""
        return weighted_gram(self._features, self._by_cell(entries))


class RegressionBounds(ABC):
    """`Bounds` under Assumption 2.1 of PMVI.

    They need no bound on the norms of φ, θ or μ. A subclass sets `_rewards`, one for each layer.
    """

    _rewards: list[Term]

    def __init__(self, knowledge: Knowledge, features: FloatArray, counts: Counts) -> None:
        self._knowledge, self._counts, playable = knowledge, counts, knowledge.playable().ravel()
        self._features, self._sizes = _whitened(features.reshape(len(playable), -1), playable)
        self._layers = [StepRegression(self._features, layer) for layer in counts.layers]

    @abstractmethod
    def _next_value(
        self, step: int, sign: int, v_next: FloatArray, ceiling: float
    ) -> list[list[Term]]:
        """Return one or more sums of terms, each of which bounds P v_next."""

    def tighten(
        self,
        step: int,
        sign: int,
        v_next: FloatArray,
        ceiling: float,
        wanted: BoolArray,
        q: FloatArray,
    ) -> None:
        reward = self._rewards[self._counts.layer(step)].times(sign)
        sums = self._next_value(step, sign, v_next, ceiling)
        for cells in _blocks(wanted):
            features = self._features.take(cells, axis=0) @ self._layer(step).basis
            rows, later = (features, features**2), np.full(len(cells), ceiling)
            for terms in sums:
                later = np.minimum(later, sum(term.upper(*rows) for term in terms))
            q[cells] = np.minimum(q[cells], reward.upper(*rows) + later)

    def reward_bounds(self, step: int, cells: IntArray) -> FloatArray:
        """Return upper bounds on E[r] and E[-r] in `cells`, [2, n]."""
        reward = self._rewards[self._counts.layer(step)]
        features = self._features[cells] @ self._layer(step).basis
        return np.array([reward.times(sign).upper(features, features**2) for sign in (1, -1)])

    def estimate(self, step: int, sign: int, v_next: FloatArray) -> FloatArray:
        layer = self._layer(step)
        mean, weights = layer.fit(sign * layer.rewards + v_next[layer.counts.next_states])
        return mean + self._features @ weights

    def flow(self, step: int, mass: FloatArray) -> FloatArray:
        layer, outcomes = self._layer(step), len(self._knowledge.terminal) + 1
        moment = mass @ self._features @ layer.basis
        weights = layer.basis @ ridge_weights(layer.eigenvalues, moment)
        moved = layer.counts.counts * (self._features @ weights)[layer.counts.cells]
        return sum_by(layer.counts.next_states, moved, outcomes).clip(0)

    def _layer(self, step: int) -> StepRegression:
        return self._layers[self._counts.layer(step)]


def level_set_length(values: FloatArray) -> float:
    """Return the code length in nats of a level set of `values`, averaged over the levels.

    A set of k of the n outcomes is coded by k, and then by its index among the sets of that size.
    """
    levels, n = np.sort(values), len(values)
    if levels[-1] == levels[0]:
        return 0.0
    k = np.arange(1, n)
    lengths = np.log(n) + gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
    return float(np.diff(levels) @ lengths / (levels[-1] - levels[0]))


def integer_length(value: float) -> float:
    """Return the code length in nats of an integer, in a code for all the integers."""
    return float(np.log(2 * (abs(value) + 1)) + np.log(abs(value) + 2))


def _blocks(chosen: BoolArray) -> list[IntArray]:
    cells = np.flatnonzero(chosen)
    return [cells[begin : begin + _BLOCK_ROWS] for begin in range(0, len(cells), _BLOCK_ROWS)]


def _whitened(features: FloatArray, playable: BoolArray) -> tuple[FloatArray, FloatArray]:
    """Return (φ, 1) in a basis where the mean of φφᵀ over the playable cells is I.

    A function bounded by M in those cells then has weights of norm at most M. Also return the
    root mean square of the given (φ, 1) along each of its principal axes.
    """
    check_memory("The whitened features", 8 * (features.size + len(features)))

    def extended(cells: IntArray) -> FloatArray:
        return np.column_stack([features.take(cells, axis=0), np.ones(len(cells))])

    # QR resolves nearly collinear features that the Gram matrix would lose to rounding.
    root: FloatArray = np.empty((0, features.shape[1] + 1))
    for cells in _blocks(playable):
        root = np.asarray(np.linalg.qr(np.vstack([root, extended(cells)]), mode="r"))
    root /= np.sqrt(playable.sum())
    lengths = np.linalg.norm(root, axis=0)
    lengths[lengths == 0] = 1.0
    _, sizes, directions = np.linalg.svd(root / lengths, full_matrices=False)
    rank = np.count_nonzero(sizes > _RANK_TOLERANCE * sizes[0])
    change = (directions[:rank] / lengths).T / sizes[:rank]
    whitened = np.zeros((len(features), rank))
    for cells in _blocks(playable):
        whitened[cells] = extended(cells) @ change
    return whitened, np.asarray(np.linalg.svdvals(root)[:rank], np.float64)
