"""Bounds on r + P V in a linear game whose states are known and finite."""

from collections.abc import Iterator

import numpy as np

from mg_agents.confidence.budget import Budget
from mg_agents.confidence.ellipsoids import hoeffding_axes
from mg_agents.confidence.regression import (
    RegressionBounds,
    Term,
    integer_length,
    level_set_length,
)
from mg_agents.confidence.tables import TableModel
from mg_envs._support.arrays import FloatArray
from mg_envs.data.counts import Counts
from mg_envs.planning.rules import Nash
from mg_envs.spec.knowledge import Knowledge

# Each layer has five families of bounds: Hoeffding's and Bernstein's for the rewards and for the
# anchors, and Hoeffding's for the sets of next states.
_FAMILIES = 5
_ANCHOR_SWEEPS = 20


class LinearBounds(RegressionBounds):
    """Bounds P V both directly and as P f + P (V - f), where the anchor f has a short code."""

    def __init__(
        self, knowledge: Knowledge, features: FloatArray, counts: Counts, budget: Budget
    ) -> None:
        super().__init__(knowledge, features, counts)
        self._outcomes = np.append(~knowledge.terminal, knowledge.ends_early)
        self._budget = budget.split(_FAMILIES * len(self._layers)).nats
        self._longest = np.sqrt(np.einsum("nd,nd->n", self._features, self._features).max())
        bounds = knowledge.reward_range or (0.0, 0.0)
        self._rewards = [
            layer.variance_aware_term(
                layer.rewards, layer.counts.scatter, bounds, self._longest, self._budget
            )
            for layer in self._layers
        ]
        self._anchors = dict(self._find_anchors())

    def _next_value(
        self, step: int, sign: int, v_next: FloatArray, ceiling: float
    ) -> list[list[Term]]:
        sums = [[self._any_values(step, v_next)]]
        if step in self._anchors:
            values, anchor = self._anchors[step]
            sums.append([anchor.times(sign), self._any_values(step, v_next - sign * values)])
        return sums

    def _any_values(self, step: int, values: FloatArray) -> Term:
        """Bound P values, for values that may depend on the data in any way.

        They are a weighted sum of the indicators of their level sets, and the bound holds for
        every set of outcomes at once. Each set's budget grows by its code length.
        """
        layer, possible = self._layer(step), values[self._outcomes]
        axes = hoeffding_axes(layer.eigenvalues, self._budget + level_set_length(possible))
        return layer.term(values[layer.counts.next_states], (possible.min(), possible.max()), axes)

    def _find_anchors(self) -> Iterator[tuple[int, tuple[FloatArray, Term]]]:
        """Yield for each step a function f [S + 1] near the next Nash values, and a bound on P f.

        Up to shift and scale, f is the value of the stage games φᵀw for a vector w of integers.
        So its code length is O(d log n) nats, however many states there are.
        """
        known, roundings = self._knowledge, {}
        # An anchor is of use at the step before its own, and an open-ended game has only one.
        steps = range(known.horizon is not None, known.stages)
        largest = {step: 1 + int(np.sqrt(self._layer(step).rows) / 4) for step in steps}
        lengths = {
            step: self._features.shape[1] * np.log(2 * n + 1) + integer_length(n)
            for step, n in largest.items()
        }
        # With few states, the level sets have codes that are as short, so anchors gain nothing.
        if 3 * max(lengths.values(), default=np.inf) > len(self._outcomes):
            return

        def rounded(step: int, v_next: FloatArray) -> FloatArray:
            layer, later = self._layer(step), known.discount * np.append(v_next, 0.0)
            mean, weights = layer.fit(layer.rewards + later[layer.counts.next_states])
            unit = np.abs(weights).max() / largest.get(step, 1) or 1.0
            roundings[step] = mean, unit
            return mean + unit * (self._features @ np.round(weights / unit))

        live = np.flatnonzero(~known.terminal)
        states = [live if step in steps else live[:0] for step in range(known.stages)]
        plan = TableModel(known, rounded, states).plan(Nash(known), None, _ANCHOR_SWEEPS, 0.0)
        for step in steps:
            (mean, unit), before = roundings[step], self._layer(step - 1)
            end = np.round(-mean / unit) if known.ends_early else 0.0
            values = known.discount * np.append(plan.values[step], mean + unit * end)
            targets, possible = values[before.counts.next_states], values[self._outcomes]
            budget = self._budget + lengths[step] + integer_length(end)
            bounds = possible.min(), possible.max()
            term = before.variance_aware_term(targets, 0.0, bounds, self._longest, budget)
            yield max(step - 1, 0), (values, term)
