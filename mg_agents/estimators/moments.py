"""The sufficient statistics of regressions on features."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from mg_agents import tuning
from mg_agents.estimators.anchors import Anchors
from mg_agents.estimators.cell_sums import CellSums
from mg_agents.estimators.feature_source import Features
from mg_agents.estimators.model import spread
from mg_agents.estimators.outliers import fences
from mg_agents.estimators.ridge import Design, Targets
from mg_agents.estimators.successors import AllStates, Successors
from mg_envs._support.arrays import FloatArray, IntArray, States
from mg_envs._support.limits import check_memory
from mg_envs.data.counts import Counts, Data
from mg_envs.data.dataset import Dataset
from mg_envs.data.statistics import Statistics, cut_by_the_clock
from mg_envs.spec.knowledge import Knowledge

SUCCESSOR_FLOATS = 2**25
"""The memory, in numbers, for the distinct next states of a game with continuous states."""

_FEWEST_SUCCESSORS = 256
_OPENINGS_KEPT = _REWARDS_KEPT = 4096


@dataclass(frozen=True, eq=False)
class Moments:
    """The statistics of one regression. Rows that ended the game have no successor.

    Attributes:
        arrivals: [Σ φ, Σ 1] over the rows that led to each of `successors`, [n, d + 1].
        tallied: if `arrivals` lacks the φ of some rows, `CellSums.tallied` for this layer.
    """

    design: Design
    rewards: Targets
    successors: States
    arrivals: FloatArray
    tallied: Callable[[FloatArray], FloatArray | float] | None

    def values(self, v_next: FloatArray, origin: float) -> Targets:
        """Return the statistics of the next state's value, given at each successor."""
        moved, ends = v_next - origin, self._ends
        sums = self._sums(moved) - origin * ends
        squares = moved**2 @ self.arrivals[:, -1] + origin**2 * ends[-1]
        return Targets(sums[:-1], sums[-1], float(squares), origin)

    def _sums(self, values: FloatArray) -> FloatArray:
        """Return Σ [φ, 1] · values[s'] over the rows that have a successor."""
        sums = values @ self.arrivals
        if self.tallied is not None:
            sums[:-1] += self.tallied(values)
        return sums

    @cached_property
    def _ends(self) -> FloatArray:
        """[Σ φ, Σ 1] over the rows that ended the game."""
        if self.design.rows <= self.arrivals[:, -1].sum():
            return np.zeros(self.arrivals.shape[1])
        every_row = np.append(self.design.feature_sums, self.design.rows)
        return every_row - self._sums(np.ones(len(self.arrivals)))


class LinearMoments(Statistics):
    """The sums of a regression on features, for each layer and each of the features' groups.

    Attributes:
        openings: a sample of the states in which episodes began, or of any states if the data has
            no steps. It is kept only if the start is a guess.
        sample: the first row's state, if there is a row.
        anchors: a few states that replace the successors. They are used only if the features are
            the default ones, the steps are pooled and the first shard is large.
        keeps_successors: false if only the rewards and the features are of interest.
    """

    knowledge: Knowledge
    keeps_successors = True

    def __init__(self, knowledge: Knowledge, pool: bool | None = None) -> None:
        super().__init__(knowledge, pool)
        self.sample: States = np.empty(0, np.int32)
        self.openings, self._origin = self.sample, 0.0
        self.anchors: Anchors | None = None
        self._some_rewards = np.empty(0)
        self._by_cell: CellSums | None = None

    def update(self, data: Data) -> Self:
        """Take in a dataset, shards of one, or their `Counts`."""
        if not isinstance(data, Counts):
            return super().update(data)
        log = data.transitions
        self._admit(log.extremes())
        live = ~self.knowledge.terminal[log.states]
        rows, layers = self._admit(log.distinct()[live])
        self._add(rows, layers, log.counts[live], log.scatter[live])
        self.rows += data.rows
        return self

    def at(self, step: int) -> list[Moments]:
        """Return the moments that inform `step`, one for each group."""
        layer, groups = self.layer(step), self.features.groups
        return self._moments[layer * groups : (layer + 1) * groups]

    @cached_property
    def features(self) -> Features:
        return Features(self.knowledge, self.sample)

    @cached_property
    def bulk(self) -> float:
        """The spread of the rewards without their outliers, or infinity if there are none."""
        return spread(fences(np.append(self._some_rewards, self.observed_range))) or np.inf

    @cached_property
    def _products(self) -> FloatArray:
        """Σ x xᵀ for x = [φ, 1, r - origin], which holds every sum without the next state."""
        tables, width = self.n_layers * self.features.groups, self.features.dimension + 2
        remedy = "Use fewer features, or pool the steps."
        check_memory("The Gram matrices", 3 * 8 * tables * width**2, remedy)
        return np.zeros((tables, width, width))

    @cached_property
    def _successors(self) -> list[Successors]:
        known, (tables, width) = self.knowledge, self._products.shape[:2]
        if isinstance(known.features, np.ndarray):
            per_layer = 3 * known.features[..., 0].size + (len(known.features) + 1) * width
            check_memory("The statistics", 8 * tables * per_layer, "Pool the steps.")
            return [AllStates(len(known.features), width - 1) for _ in range(tables)]
        budget = SUCCESSOR_FLOATS // (tables * (width - 1 + self.sample.size))
        capacity = known.n_states or max(budget, _FEWEST_SUCCESSORS)
        return [Successors(self.sample[:0], width - 1, capacity) for _ in range(tables)]

    @cached_property
    def _moments(self) -> list[Moments]:
        return [
            Moments(
                Design(sums[-2, -2], sums[-2, :-2], sums[:-2, :-2]),
                Targets(sums[-1, :-2], sums[-1, -2], sums[-1, -1], self._origin),
                *self._successors[table].merged(),
                partial(self._by_cell.tallied, table) if self._by_cell else None,
            )
            for table, sums in enumerate(self._products.copy())
        ]

    def _add(
        self,
        rows: Dataset,
        layers: IntArray,
        counts: FloatArray | None = None,
        scatter: FloatArray | None = None,
    ) -> None:
        """Add rows. Each may sum up `counts` rows, whose rewards have that mean and `scatter`."""
        for stale in ("_moments", "bulk"):
            vars(self).pop(stale, None)
        if (
            self.pooled
            and "log" in rows.provenance
            and (cut := cut_by_the_clock(rows, counts)).any()
        ):
            rows, layers = rows[~cut], layers[~cut]  # The log does not say where those rows lead.
            counts, scatter = (None if c is None else c[~cut] for c in (counts, scatter))
        if not len(self.sample):
            self.sample, self._origin = rows.states[:1].copy(), float(rows.rewards[0])
            self.openings = self.sample[:0]
            self._choose_anchors(rows)
        if (room := _REWARDS_KEPT - len(self._some_rewards)) > 0:
            self._some_rewards = np.append(
                self._some_rewards, rows.rewards[:: len(rows) // room + 1]
            )
        if "start" in self.knowledge.guesses and (room := _OPENINGS_KEPT - len(self.openings)):
            began = np.arange(len(rows)) if rows.steps is None else np.flatnonzero(rows.steps == 0)
            began = began if counts is None else began.repeat(counts[began].astype(np.int64))
            spaced = began[:: len(began) // room + 1]
            self.openings = np.concatenate([self.openings, rows.states[spaced]])
        table = self.knowledge.features
        size = self.n_layers, len(rows)
        if counts is None and isinstance(table, np.ndarray) and CellSums.pays(table, *size):
            self._by_cell = self._by_cell or CellSums(table, *size)
            arrivals = self._by_cell.add(rows, layers, self._origin, self._products)
            for successors, sums in zip(self._successors, arrivals, strict=True):
                successors.add(slice(None), sums)
            return
        counts = np.ones(len(rows)) if counts is None else counts
        scatter = np.zeros(len(rows)) if scatter is None else scatter
        for begin in range(0, len(rows), self.features.block):
            part = slice(begin, begin + self.features.block)
            self._add_by_row(rows[part], layers[part], counts[part], scatter[part])

    def _choose_anchors(self, rows: Dataset) -> None:
        if not (self.pooled and "features" in self.knowledge.guesses):
            return
        if len(going_on := np.flatnonzero(~rows.terminal)) > tuning.ANCHORS:
            chosen = np.random.default_rng(0).choice(going_on, tuning.ANCHORS, replace=False)
            self.anchors = Anchors(self.features, rows.next_states[chosen], self.features.groups)

    def _add_by_row(
        self, rows: Dataset, layers: IntArray, counts: FloatArray, scatter: FloatArray
    ) -> None:
        features, groups = self.features(rows.states), self.features.groups
        joint = rows.max_actions.astype(np.int64) * self.features.actions[1] + rows.min_actions
        played = features[np.arange(len(rows)), joint % features.shape[1]]
        extended = np.column_stack([played, np.ones(len(rows)), rows.rewards - self._origin])
        tables = layers.astype(np.int64) * groups + joint % groups
        order = np.argsort(tables, kind="stable")
        present, begins = np.unique(tables[order], return_index=True)
        for table, members in zip(present, np.split(order, begins[1:]), strict=True):
            block, going_on = extended[members], ~rows.terminal[members] & self.keeps_successors
            weighted = block * counts[members, None]
            self._products[table] += block.T @ weighted
            self._products[table, -1, -1] += scatter[members].sum()
            reached, weighted = rows.next_states[members[going_on]], weighted[going_on, :-1]
            if self.anchors is None:
                self._successors[table].add(reached, weighted)
            else:
                self.anchors.add(table, weighted, self.anchors.extended(reached))
