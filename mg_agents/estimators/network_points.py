"""The model of continuous states: a network, whose last layer is a Bayesian regression."""

from dataclasses import replace
from typing import cast

import numpy as np

from mg_agents.estimators.ensemble import Ensemble
from mg_agents.estimators.feature_maps import ViewFeatures
from mg_agents.estimators.fitted_iteration import head_of, looks_ahead, values_at
from mg_agents.estimators.linear_model import LinearEstimate, LinearModel
from mg_agents.estimators.model import QEstimate, spread
from mg_agents.estimators.ridge import Design, Targets, grouped_posteriors
from mg_agents.features import Basis
from mg_envs._support.arrays import FloatArray
from mg_envs.spec.knowledge import Knowledge


class NetworkPointModel(LinearModel):
    """A trained network gives the mean of Q, and regressions on its last layer give the error.

    With Q and V from the network, the estimate for next values v is

        Q(s, a, b) + regression of discount · (v - V)(s'),

    which carries back the pessimism of later steps. Its variance is that of a Bayesian regression
    of the network's residuals for r + discount · v(s'). The mean of that regression is not added,
    because on frozen features its errors accumulate over the steps and make play much worse.
    """

    def __init__(self, knowledge: Knowledge, network: Ensemble, pool: bool | None = None) -> None:
        basis: Basis = network.basis()
        weights, offsets = network.last_layer()
        if isinstance(seen := knowledge.features, ViewFeatures):
            basis = ViewFeatures(basis, seen.layout)
            if seen.layout.alternates:  # Each player's turn has a copy of the features.
                weights = np.column_stack([weights, weights, np.zeros(len(weights))])
        known = replace(knowledge, linear=False).guessing(features=basis)
        super().__init__(known, "posterior", pool)
        pairs = known.n_max_actions * known.n_min_actions
        self._weights = weights.reshape(-1, pairs, weights.shape[1])
        self._offsets = offsets.reshape(-1, pairs)

    def _refresh(self) -> None:
        super()._refresh()
        self._own_values: dict[tuple[int, int], FloatArray] = {}

    def _regress(self, step: int, later: FloatArray | None, following: FloatArray) -> QEstimate:
        known, priors = self.knowledge, self._last_layer(step)
        if later is None and looks_ahead(known, self.statistics.pooled):
            later = self._network_values(step)
        designs, targets = self._regressions(step, later, following)
        left = [[_unexplained(*group)] for group in zip(designs, targets, *priors, strict=True)]
        errors = grouped_posteriors(designs, left, [sum(self._spreads(later, following))])
        weights, offsets = priors
        if later is not None:
            change = later - self._network_values(step + 1)
            _, targets = self._regressions(step, change, change)
            shifts = grouped_posteriors(designs, [parts[1:] for parts in targets], [spread(change)])
            weights = weights + [shift.weights for shift in shifts]
            offsets = offsets + [shift.offset for shift in shifts]
        fits = [
            replace(error, weights=own, offset=float(offset))
            for error, own, offset in zip(errors, weights, offsets, strict=True)
        ]
        return LinearEstimate(self.statistics.features, fits, self._points_at(step))

    def _points_at(self, step: int) -> FloatArray:
        return cast(list[FloatArray], self._points)[self.statistics.layer(step)]

    def _last_layer(self, step: int) -> tuple[FloatArray, FloatArray]:
        head = head_of(self.knowledge, len(self._offsets), step)
        return self._weights[head], self._offsets[head]

    def _network_values(self, step: int) -> FloatArray:
        """Return the discount times the network's own values at the points of `step`."""
        known, features = self.knowledge, self.statistics.features
        key = self.statistics.layer(step), int(head_of(known, len(self._offsets), step))
        if key not in self._own_values:
            (weights, offsets), points = self._last_layer(step), self._points_at(step)
            values = self._own_values[key] = np.zeros(self.n_states)
            for begin in range(0, len(points), features.block):
                part = points[begin : begin + features.block]
                payoffs = (features(part)[:, 0] @ weights.T + offsets).reshape(-1, *known.shape[1:])
                values[begin : begin + len(part)] = known.discount * values_at(known, payoffs, part)
        return self._own_values[key]


def _unexplained(
    design: Design, parts: list[Targets], weights: FloatArray, offset: float
) -> Targets:
    """Return the statistics of r + V(s') less the prior, from those of r and of V(s').

    Their cross products are not kept, so their residuals are assumed to be uncorrelated.
    """
    rewards, values = [*parts, Targets(np.zeros(len(weights)), 0.0, 0.0)][:2]
    fitted = design.least_squares([rewards])
    rest = replace(fitted, weights=weights - fitted.weights, offset=offset - fitted.offset)
    left = design.residuals(values, rest)
    return replace(left, squares=left.squares + design.residuals(rewards, fitted).squares)
