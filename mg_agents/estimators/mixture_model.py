"""The weights of a linear mixture, fitted to whole transitions."""

from dataclasses import dataclass

import numpy as np

from mg_agents import tuning
from mg_agents.estimators.model import QEstimate
from mg_agents.estimators.ridge import weighted_gram
from mg_agents.estimators.value_targeted.mixture_features import design_of
from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs._support.limits import check_memory
from mg_envs.data.counts import Counts, StepCounts, sum_by
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.mixtures import LinearMixture

# Newton's method stops once a step would gain less log-likelihood than about `_SETTLED`.
_NEWTON_STEPS, _SETTLED = 200, 1e-6


class Basis:
    """A linear mixture as P(outcome | z) = tables[0, z] + Σ_i u_i tables[i, z], with ‖u‖ ≤ `reach`.

    Attributes:
        tables: [1 + k, Z, S + 1]. As in `StepCounts`, the last outcome is the end of the game.
        corners: [d, k] if the mixture is of d distributions, whose weights are then
            1/d + corners u. Otherwise it is empty.
        layers: how many steps can have weights of their own.
    """

    def __init__(self, known: Knowledge, mixture: LinearMixture) -> None:
        check_memory("The mixture's tables", 40 * mixture.basis.size)
        design = design_of(mixture, known.playable().ravel(), centred=True, rank=None)
        tables, corners = design.features.tables.mT, design.features.corners
        ends = tables[..., known.terminal].sum(axis=2, keepdims=True)
        self.tables: FloatArray = np.concatenate([tables * ~known.terminal, ends], axis=2)
        self.corners = corners if mixture.basis[:, known.playable()].min() >= 0 else corners[:0]
        self.layers = known.stages
        self.reach, self.misspecification = design.norm_bound, mixture.misspecification

    def rows(self, layer: StepCounts) -> FloatArray:
        """Return the tables at each entry of `layer`, [n, 1 + k]."""
        return self.tables[:, layer.cells, layer.next_states].T

    def chances(self, layer: StepCounts) -> FloatArray:
        """Return the chance of each entry under each of the d distributions, [n, d]."""
        rows = self.rows(layer)
        chances = rows[:, :1] + rows[:, 1:] @ self.corners.T
        # The change of coordinates leaves rounding error where a table has a zero.
        return np.where(chances > 1e-14, chances, 0.0)

    def normal_equations(self, layer: StepCounts) -> tuple[FloatArray, FloatArray]:
        """Return Λ [k, k] and the moment [k] of regressing the one-hot outcome on the tables."""
        visits, directions = layer.visits.ravel(), self.tables[1:]
        seen = np.flatnonzero(visits)
        tables = self.tables[:, seen]
        products = np.tensordot(tables[1:] * visits[seen, None], tables, ((1, 2), (1, 2)))
        observed = directions[:, layer.cells, layer.next_states] @ layer.counts
        return products[:, 1:], observed - products[:, 0]


def inverse_root(form: FloatArray) -> FloatArray:
    """Return a matrix R for which R Rᵀ is the inverse of the positive definite `form`."""
    return np.linalg.inv(np.linalg.cholesky(form)).T


def likeliest(
    chances: FloatArray, counts: FloatArray, corners: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Maximise Σ counts · log(chances θ) + prior · Σ log θ, for θ = 1/d + corners u.

    Return u and the negated Hessian there. Newton's steps are damped to stay inside the simplex.
    """
    d, k = corners.shape
    chances = np.vstack([chances, np.eye(d)])
    counts = np.append(counts, np.full(d, tuning.WEIGHT_PRIOR_ROWS))
    slopes, levels, u = chances @ corners, chances.mean(axis=1), np.zeros(k)
    for _ in range(_NEWTON_STEPS):
        scores = slopes / (levels + slopes @ u)[:, None]
        gradient, hessian = counts @ scores, weighted_gram(scores, counts)
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < _SETTLED:
            break
        u += step / (1 + np.abs(scores @ step).max())
    return u, hessian


class MixtureModel:
    """Estimates discount · E v(s') by maximum likelihood, or by least squares if signed.

    A misspecified mixture serves only as each cell's prior, which the cell's own rows correct.
    """

    def __init__(self, known: Knowledge, basis: Basis, counts: Counts) -> None:
        self._known, self._basis, self._counts = known, basis, counts
        self._fits: dict[int, tuple[FloatArray, FloatArray]] = {}

    def q_function(self, step: int, v_next: FloatArray) -> QEstimate:
        known, layer = self._known, self._counts.at(step)
        if (number := self._counts.layer(step)) not in self._fits:
            self._fits[number] = self._fit(layer)
        (u, root), later = self._fits[number], np.append(known.discount * v_next, 0.0)
        features = (self._basis.tables @ later).T
        mean, loadings = features[:, 0] + features[:, 1:] @ u, features[:, 1:] @ root
        if error := self._basis.misspecification:
            # The prior is worth as many rows as it takes to measure an error of that size.
            targets = sum_by(layer.cells, layer.counts * later[layer.next_states], len(mean))
            rows = tuning.MISSPECIFIED_PRIOR_ROWS / error**2
            mean = (rows * mean + targets) / (rows + layer.visits.ravel())
        return MixtureEstimate(mean.reshape(known.shape), loadings.reshape(*known.shape, len(u)))

    def _fit(self, layer: StepCounts) -> tuple[FloatArray, FloatArray]:
        """Return u, and a root of the covariance of its error."""
        basis = self._basis
        if len(basis.corners):
            # Every row keeps a small chance, or one wrong table would make the likelihood 0.
            stray = basis.misspecification / (2 * basis.tables.shape[2]) + 1e-12
            u, precision = likeliest(basis.chances(layer) + stray, layer.counts, basis.corners)
        else:
            gram, moment = basis.normal_equations(layer)
            # An indicator's variance is at most 1/4.
            precision = 4 * gram + np.eye(len(gram)) * len(gram) / basis.reach**2
            u = np.asarray(np.linalg.solve(precision, 4 * moment), np.float64)
        return u, inverse_root(precision)


@dataclass
class MixtureEstimate(QEstimate):
    """The estimate `mean` [S, A, B], whose error is `loadings` [S, A, B, k] times k normals."""

    mean: FloatArray
    loadings: FloatArray

    def __post_init__(self) -> None:
        self.dimension = self.loadings.shape[-1]

    def interval(self, states: IntArray) -> tuple[FloatArray, FloatArray]:
        return self.mean[states], np.linalg.norm(self.loadings[states], axis=-1)

    def draws(self, states: IntArray, normals: FloatArray) -> FloatArray:
        return self.mean[states, ..., None] + self.loadings[states] @ normals
