"""The estimator of Algorithm 3: rows are weighted by a bound on their variance."""

import numpy as np

from mg_agents.estimators.value_targeted.hoeffding import HoeffdingEstimator
from mg_agents.estimators.value_targeted.prediction import predict
from mg_agents.estimators.value_targeted.projection import HIGH, LOW, MEAN, Projection, project
from mg_agents.estimators.value_targeted.recursive_ridge import add_rows
from mg_agents.estimators.value_targeted.targets import rescale
from mg_agents.tuning import LEAST_PROXY
from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs._support.compiled import compiled


class BernsteinEstimator(HoeffdingEstimator):
    """Equation 6.1, with a bound on each row's variance as in Appendix B.1.

    The radius rests on Delyon's inequality, E exp(uη - u²(η² + 2σ²)/6) ≤ 1 for any centred η
    and every u. So a row's noise proxy is (η² + 2σ²)/3, and the range of V does not enter.
    """

    def _moments(self) -> int:
        # A sharpened target is ±1, so its second moment is known and its variance is 1 - μ².
        return 1 if self._sides == 1 else 2

    def _observe(self, regressions: IntArray, rows: Projection, outcomes: IntArray) -> None:
        features, fit, variances = self.features, self.fit, np.ones(len(outcomes))
        first = predict(features, fit, regressions, rows)
        if self._moments() == 2:
            # Var f ≤ P (f - m)² for any m. Both regressions estimate one θ, so either bounds it.
            centres = np.minimum(np.maximum(first[:, MEAN], first[:, LOW]), first[:, HIGH])
            scaled, frames = rescale((rows.targets - centres) ** 2, features.support, rows.firsts)
            squares, others = project(features, scaled, rows.firsts), self.means + regressions
            second = predict(features, fit, others, squares)
            highest = np.minimum(second, predict(features, fit, regressions, squares))[:, HIGH, 0]
            weights = weigh(second, variances, scaled, outcomes)
            add_rows(features, fit, others, squares, outcomes, *weights)
            variances = frames[:, 0] + frames[:, 1] * highest
        weights = weigh(first, variances, rows.targets, outcomes)
        add_rows(features, fit, regressions, rows, outcomes, *weights)


@compiled()
def weigh(
    predictions: FloatArray, variances: FloatArray, targets: FloatArray, outcomes: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return the weights and noise proxies `[T]` of targets in [-1, 1], given bounds on variances.

    A weight is one over its proxy's expected size. Neither it nor the choice between Delyon's
    proxy and Hoeffding's may depend on the outcome.
    """
    weights, proxies = np.empty(len(outcomes)), np.empty(len(outcomes))
    for t in range(len(outcomes)):
        low, high, variance = predictions[t, LOW, 0], predictions[t, HIGH, 0], variances[t]
        mean = min(max(predictions[t, MEAN, 0], low), high)
        at_ends = (1 + mean) * _proxy(low, high, variance, 1.0) / 2
        at_ends += (1 - mean) * _proxy(low, high, variance, -1.0) / 2
        typical = ((np.sqrt(max(variance, LEAST_PROXY)) + (high - low) / 2) ** 2 + 2 * variance) / 3
        expected = max(min(at_ends, typical), LEAST_PROXY)
        weights[t] = proxies[t] = 1.0
        if expected < 1:
            weights[t] = 1 / expected
            proxies[t] = _proxy(low, high, variance, targets[t, outcomes[t]])
    return weights, proxies


@compiled()
def _proxy(low: float, high: float, variance: float, observed: float) -> float:
    """Bound ((y - μ)² + 2σ²)/3 over μ in [low, high], with σ² ≤ `variance` and σ² ≤ 1 - μ²."""
    farthest, worst = max(observed - low, high - observed), min(max(-observed, low), high)
    bound = min(farthest**2 + 2 * variance, (observed - worst) ** 2 + 2 * (1 - worst**2))
    return max(bound / 3, LEAST_PROXY)
