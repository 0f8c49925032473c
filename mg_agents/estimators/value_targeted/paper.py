"""Algorithms 1 and 3 with the paper's own constants, for comparison with the defaults.

Values are divided by the largest absolute reward and features by their largest norm, so that the
paper's assumptions hold. Nothing is centred, and Q is clipped to [-H, H].
"""

import numpy as np

from mg_agents.estimators.value_targeted.estimator import RidgeEstimator
from mg_agents.estimators.value_targeted.mixture_features import MixtureDesign
from mg_agents.estimators.value_targeted.prediction import predict
from mg_agents.estimators.value_targeted.projection import BONUS, MEAN, Projection, project
from mg_agents.estimators.value_targeted.radii import paper_bernstein_radius, paper_hoeffding_radius
from mg_agents.estimators.value_targeted.recursive_ridge import LOG_DET, add_rows
from mg_envs._support.arrays import FloatArray, IntArray

_TIE_BREAK = 1e-3


class PaperHoeffdingEstimator(RidgeEstimator):
    """Equation 4.4 with λ = 1 and the radius of Lemma 3 or Theorem 10.

    Regression 2h + side bounds the mean at step h. Second moments, if any, come after.
    """

    moments = 1

    def __init__(
        self, design: MixtureDesign, rewards: FloatArray, delta: float, scale: float
    ) -> None:
        self.horizon, self.delta, self.scale = len(rewards), delta, scale
        self.unit = float(np.abs(rewards).max()) or 1.0
        feature_bound = design.feature_bound or 1.0
        self.norm_bound = feature_bound * design.norm_bound * float(np.sqrt(design.blocks))
        self.dimension = max(design.blocks * design.dimension, 1)
        means = 2 * (self.horizon - 1)
        super().__init__(design, self.moments * means, means, self._ridge() * feature_bound**2)
        self._set_radii(0)

    def predict(self, step: int, v_next: FloatArray) -> FloatArray:
        firsts, cells = np.zeros(2, np.int64), len(self.features.factors)
        values = project(self.features, v_next / self.unit, firsts, cells)
        out = predict(self.features, self.fit, 2 * step + np.arange(2), values)
        return self.unit * (out[:, MEAN] + np.array([[1], [-1]]) * out[:, BONUS])

    def clip(self, q: FloatArray) -> FloatArray:
        clipped = q.clip(-self.horizon * self.unit, self.horizon * self.unit)
        # Where all of Q is clipped, any play is a CCE. A trace of the excess breaks those ties.
        excess = (q - clipped) / self.unit
        return clipped + self.unit * _TIE_BREAK * excess / (1 + np.abs(excess).max())

    def update(self, count: int, values: FloatArray, cells: IntArray, outcomes: IntArray) -> None:
        targets = values[1 : 1 + len(cells)].reshape(-1, values.shape[2]) / self.unit
        self._observe(project(self.features, targets, cells.repeat(2)), outcomes.repeat(2), count)
        self._set_radii(count)

    def absorb(
        self, step: int, v_next: FloatArray, cells: IntArray, outcomes: IntArray, seed: int
    ) -> None:
        raise ValueError(
            "The paper's radius holds only for the agent's own episodes, so it cannot start from a "
            'dataset. Leave out radius="paper".'
        )

    def _ridge(self) -> float:
        return 1.0

    def _observe(self, rows: Projection, outcomes: IntArray, count: int) -> None:
        add_rows(self.features, self.fit, np.arange(len(outcomes)), rows, outcomes)

    def _set_radii(self, count: int) -> None:
        gain = self.fit.totals[..., LOG_DET].sum(axis=1, keepdims=True) / 2
        iota = self.features.misspecification
        self.fit.radius[:] = (self.scale * self.horizon) * paper_hoeffding_radius(
            gain, count, self.horizon, self.norm_bound, iota, self.delta
        )


class PaperBernsteinEstimator(PaperHoeffdingEstimator):
    """Equations 6.2 and B.2 with the constants of Theorem 15.

    The number of episodes is not known in advance, so α = H/√d takes the dimension for d_eff,
    and Γ(t) is bounded by (d/2) log(1 + t H² B² / d).
    """

    moments = 2

    @property
    def alpha(self) -> float:
        """The least standard deviation that a row may be given."""
        return self.horizon / float(np.sqrt(self.dimension))

    @property
    def second_weight(self) -> float:
        """λ₁/λ₂. With this weight on its rows, the second regression can share the ridge λ₁."""
        return 1 / (self.alpha * self.horizon) ** 2

    def _ridge(self) -> float:
        return 1 / (self.alpha * self.norm_bound) ** 2

    def _observe(self, rows: Projection, outcomes: IntArray, count: int) -> None:
        features, fit, most, n = self.features, self.fit, self.horizon**2, np.arange(len(outcomes))
        squares = project(features, rows.targets**2, rows.firsts)
        first = predict(features, fit, n, rows)[..., 0].T
        second = predict(features, fit, self.means + n, squares)[..., 0].T
        # The printed estimator squares the wrong term, and is negative more often than not.
        variance = second[MEAN].clip(0, most) - np.minimum(first[MEAN] ** 2, most)
        fine, coarse, _ = self._radii(count - 1)
        error = np.minimum(most, second[BONUS])
        error += np.minimum(most, 2 * self.horizon * first[BONUS] * coarse / fine)
        proxies = np.maximum(variance + error, self.alpha**2)
        weights = np.full(len(n), self.second_weight)
        add_rows(features, fit, n, rows, outcomes, 1 / proxies, proxies)
        add_rows(features, fit, self.means + n, squares, outcomes, weights, 1 / weights)

    def _set_radii(self, count: int) -> None:
        fine, _, second = self._radii(count)
        self.fit.radius[: self.means] = self.scale * fine
        self.fit.radius[self.means :] = self.scale * second * np.sqrt(self.second_weight)

    def _radii(self, count: int) -> tuple[float, float, float]:
        """Return β, β⁽¹⁾ and β⁽²⁾. δ is split over steps, players and these three events."""
        horizon, alpha, d = self.horizon, self.alpha, self.dimension
        gain = d / 2 * np.log1p(count * (horizon * self.norm_bound) ** 2 / d)
        shared = gain, count, self.delta / (6 * horizon)
        return (
            paper_bernstein_radius(1, 2 * horizon / alpha, *shared) + 1 / alpha,
            paper_bernstein_radius(horizon / alpha, 2 * horizon / alpha, *shared) + 1 / alpha,
            paper_bernstein_radius(horizon**2, 2 * horizon**2, *shared) + horizon,
        )
