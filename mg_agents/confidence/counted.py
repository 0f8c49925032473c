"""The estimator under the delta kernel, whose memory grows only with the transitions seen.

No cell informs another, and regressing the indicator of each next state gives the cell's counts.
So each cell has the confidence set of `cell_sets.outcome_radii`, which serves every V at once.
"""

from math import prod

import numpy as np

from mg_agents.confidence.budget import Budget
from mg_agents.confidence.cell_sets import KLBalls, outcome_radii, starts_of
from mg_agents.estimators.value_targeted.estimator import Estimator
from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs.data.counts import Counts
from mg_envs.spec.knowledge import Knowledge

_Sets = tuple[IntArray, IntArray, KLBalls]
"""The visited cells, the next state of each of their entries, and their confidence sets."""


class CountedEstimator(Estimator):
    """Counts for each step but the last, or one set of counts if the game is stated stationary."""

    def __init__(self, known: Knowledge, budget: Budget, scale: float) -> None:
        self.pooled = known.stationary and "stationary" not in known.guesses
        self._known, self._scale, self._counts = known, scale, Counts(known, self.pooled)
        self._layers = 1 if self.pooled else known.stages - 1
        self._nats = budget.split(max(self._layers, 1) * int(known.playable().sum())).nats
        self._waiting: list[tuple[IntArray, IntArray, IntArray]] = []
        self._sets: list[_Sets] = []
        self._gain = 0.0

    def predict(self, step: int, v_next: FloatArray) -> FloatArray:
        self._refresh()
        cells, outcomes, balls = self._sets[self._counts.layer(step)]
        bounds, every = np.empty((2, prod(self._known.shape))), np.arange(len(cells))
        for sign, values, own in zip((1, -1), v_next, bounds, strict=True):
            # The last entry is for the end of the game, which `Counts` numbers after the states.
            values = np.append(sign * values, 0.0)
            own[:] = values[:-1].max()
            own[cells] = balls.upper(values.take(outcomes), own[: len(cells)], every)
            own *= sign
        return bounds

    def update(self, count: int, values: FloatArray, cells: IntArray, outcomes: IntArray) -> None:
        self._waiting.append((np.arange(len(cells)), cells, outcomes))

    def absorb(
        self, step: int, v_next: FloatArray, cells: IntArray, outcomes: IntArray, seed: int
    ) -> None:
        self._waiting.append((np.full(len(cells), step), cells, outcomes))

    def information_gain(self) -> float:
        self._refresh()
        return self._gain

    def arrays(self) -> dict[str, FloatArray]:
        self._count()
        layers = [self._counts.entries(layer)[:3] for layer in range(self._layers)]
        rows = [np.stack([np.full(len(own[0]), h), *own], axis=1) for h, own in enumerate(layers)]
        return {"transitions": np.concatenate([np.empty((0, 4)), *rows])}

    def restore(self, arrays: dict[str, FloatArray]) -> None:
        steps, cells, outcomes, counts = arrays["transitions"].astype(np.int64).T
        self._waiting = [(steps.repeat(counts), cells.repeat(counts), outcomes.repeat(counts))]

    def _count(self) -> None:
        if not self._waiting:
            return
        steps, cells, outcomes = map(np.concatenate, zip(*self._waiting, strict=True))
        self._waiting, self._sets, nothing = [], [], np.zeros(len(cells))
        if len(cells):
            played = np.unravel_index(cells, self._known.shape)
            self._counts.add(steps * (not self.pooled), *played, nothing, outcomes, nothing)

    def _refresh(self) -> None:
        self._count()
        if self._sets:
            return
        for layer in self._counts.layers[: self._layers]:
            # The guarantee leaves out each outcome's first occurrence. A narrowed radius has no
            # guarantee to keep. A bonus grows as the root of the radius, so `scale` is squared.
            starts, repeats = starts_of(layer.cells), layer.counts - (self._scale >= 1)
            radii = outcome_radii(starts, repeats, self._nats)
            finite = np.isfinite(radii)
            radii[finite] = np.maximum(self._scale**2 * radii[finite], 1e-12)
            balls = KLBalls(starts, repeats, radii)
            self._sets.append((layer.cells[starts[:-1]], layer.next_states, balls))
            self._gain = max(self._gain, float(np.log1p(layer.visits).sum()) / 2)
