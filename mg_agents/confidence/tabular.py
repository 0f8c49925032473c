"""Bounds on r + P V from each cell's own rows, valid for every V at once."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mg_agents.confidence.budget import Budget
from mg_agents.confidence.cell_sets import (
    KLBalls,
    least_expectations,
    listed_radii,
    outcome_radii,
    starts_of,
)
from mg_agents.confidence.declared import Declared
from mg_envs._support.arrays import BoolArray, FloatArray, IntArray
from mg_envs.data.counts import Counts, sum_by
from mg_envs.spec.knowledge import Knowledge

# Each cell has three confidence sets: for its next state, its reward, and the two as one outcome.
_SETS_PER_CELL = 3
# With at most this many declared outcomes, `listed_radii` is smaller than `outcome_radii`.
_FEW_OUTCOMES = 4
# Small layers are handled together, up to about this many entries, to save calls to NumPy.
_BLOCK_ENTRIES = 2**15


class _Sets(NamedTuple):
    """The confidence sets of the visited cells of one layer."""

    cells: IntArray
    balls: KLBalls
    determined: BoolArray  # whether the next state has always determined the reward
    reward_bounds: FloatArray  # [2, cells]: upper bounds on E[r] and on E[-r]


class TabularBounds:
    """`Bounds` for any finite game. `listed` says that its cells were known before the data."""

    def __init__(
        self,
        knowledge: Knowledge,
        counts: Counts,
        budget: Budget,
        listed: bool,
        declared: Sequence[Declared] | None = None,
    ) -> None:
        self._knowledge, self._counts, self._declared = knowledge, counts, declared
        self._rewards, self._size = knowledge.reward_range or (0.0, 0.0), math.prod(knowledge.shape)
        cells = [np.flatnonzero(knowledge.playable())] * counts.n_layers
        if not listed:
            cells = [layer.cells[starts_of(layer.cells)[:-1]] for layer in counts.layers]
        needed = sum(map(len, cells))
        if declared is not None:  # A cell that has only one possible outcome needs no set.
            needed -= sum(int((own.kinds[cells[i]] == 1).sum()) for i, own in enumerate(declared))
        budget = budget.split(max(needed, 1)) if listed else budget.among_first(needed)
        blocks = np.cumsum([len(layer.cells) for layer in counts.layers]) // _BLOCK_ENTRIES
        edges = starts_of(blocks).tolist()
        self._sets = [
            sets
            for numbers in map(range, edges, edges[1:])
            for sets in self._confidence_sets(numbers, budget)
        ]

    def tighten(
        self,
        step: int,
        sign: int,
        v_next: FloatArray,
        ceiling: float,
        wanted: BoolArray,
        q: FloatArray,
    ) -> None:
        tops = self.best(step, sign, v_next, ceiling)
        if (returns := self._knowledge.return_range) is not None:
            tops = np.minimum(tops, sign * returns[sign > 0] + self._knowledge.reward_noise)
        np.minimum(q, tops, out=q)
        self._apply(step, sign, v_next, ceiling, tops, wanted, q)

    def expected(self, step: int, sign: int, v_next: FloatArray, wanted: BoolArray) -> FloatArray:
        """Bound E[sign · r + v_next] [S A B], for any `v_next` [S + 1]. Sign 0 leaves r out."""
        ceiling = self.ceiling(v_next)
        q = self.best(step, sign, v_next, ceiling)
        self._apply(step, sign, v_next, ceiling, q.copy(), wanted, q)
        return q

    def ceiling(self, v_next: FloatArray) -> float:
        """Return the maximum of `v_next` [S + 1] over the states that can follow, and any end."""
        known = self._knowledge
        return float(v_next[np.append(~known.terminal, known.ends_early)].max())

    def best(self, step: int, sign: int, v_next: FloatArray, ceiling: float) -> FloatArray:
        """Return the most that sign · r + v_next can be in each cell [S A B], with no data."""
        if self._declared is None:
            return np.full(self._size, sign * self._rewards[sign > 0] + ceiling)
        return self._declared[self._counts.layer(step)].best(sign, v_next, ceiling)

    def fewest_steps(self, step: int, steps: FloatArray) -> FloatArray:
        """Bound 1 + E[steps] from below in each cell, given the `steps` [S] left in each state."""
        visited = self._counts.at(step).visits.ravel() > 0
        q, later = np.zeros(len(visited)), -np.append(steps, 0.0)
        self._apply(step, 0, later, 0.0, q.copy(), visited, q)
        return visited - q

    def reward_bounds(self, step: int) -> tuple[IntArray, FloatArray]:
        """Return the visited cells [n], and upper bounds on their E[r] and E[-r], [2, n]."""
        sets = self._sets[self._counts.layer(step)]
        return sets.cells, sets.reward_bounds

    def estimate(self, step: int, sign: int, v_next: FloatArray) -> FloatArray:
        """Return the mean of sign · r + v_next in each cell [S A B]; mid-range where unvisited."""
        layer, visits = self._counts.at(step), self._counts.at(step).visits.ravel()
        targets = sign * layer.reward_sums + layer.counts * v_next[layer.next_states]
        middle = np.full(len(visits), sign * sum(self._knowledge.value_range(step)) / 2)
        totals = sum_by(layer.cells, targets, len(visits))
        return np.divide(totals, visits, out=middle, where=visits > 0)

    def flow(self, step: int, mass: FloatArray) -> FloatArray:
        layer = self._counts.at(step)
        moved = layer.counts * mass[layer.cells] / layer.visits.take(layer.cells)
        return sum_by(layer.next_states, moved, len(self._knowledge.terminal) + 1)

    def _apply(
        self,
        step: int,
        sign: int,
        v_next: FloatArray,
        ceiling: float,
        tops: FloatArray,
        wanted: BoolArray,
        q: FloatArray,
    ) -> None:
        """Lower `q` in the `wanted` cells. `tops` bounds the reward plus the next value."""
        layer, sets = self._counts.at(step), self._sets[self._counts.layer(step)]
        chosen = wanted.take(sets.cells).nonzero()[0]
        cells, later = sets.cells.take(chosen), v_next.take(layer.next_states)
        bounds = sets.balls.upper(later, self.best(step, 0, v_next, ceiling).take(cells), chosen)
        if sign:
            bounds += sets.reward_bounds[int(sign < 0)].take(chosen)
        q[cells] = np.minimum(q.take(cells), bounds)
        if sign:  # Where the next state determines the reward, the two are one outcome.
            chosen = chosen[sets.determined.take(chosen)]
            cells, worth = sets.cells.take(chosen), later + sign * layer.rewards
            q[cells] = np.minimum(q.take(cells), sets.balls.upper(worth, tops.take(cells), chosen))

    def _confidence_sets(self, numbers: range, budget: Budget) -> Iterator[_Sets]:
        """Yield the sets of the layers with these numbers."""
        layers = [self._counts.layers[i] for i in numbers]
        keys = np.concatenate([layer.cells + i * self._size for i, layer in enumerate(layers)])
        counts, rewards, scatter = (
            np.concatenate([getattr(layer, name) for layer in layers])
            for name in ("counts", "rewards", "scatter")
        )
        starts = starts_of(keys)
        keys, sizes = keys[starts[:-1]], starts[1:] - starts[:-1]
        rows, totals, within = (
            np.add.reduceat(terms, starts[:-1]) for terms in (counts, counts * rewards, scatter)
        )
        means = totals / rows
        between = np.add.reduceat(counts * (rewards - means.repeat(sizes)) ** 2, starts[:-1])

        nothing, (low, high) = np.zeros(self._knowledge.shape[0] + 1), self._rewards
        kinds, ends = np.zeros(len(keys), np.int64), np.array([[high], [-low]])
        if self._declared is not None:
            kinds = np.concatenate([self._declared[i].kinds for i in numbers])[keys]
            tops = [[self.best(i, sign, nothing, 0.0) for i in numbers] for sign in (1, -1)]
            ends = np.reshape(tops, (2, -1))[:, keys]
        # A cell whose declared successors determine its reward has one set, with the whole budget.
        third, weights = budget.split(_SETS_PER_CELL).nats, counts - 1
        radii = outcome_radii(starts, weights, np.where(kinds > 0, budget.nats, third))
        if (few := (kinds > 0) & (kinds <= _FEW_OUTCOMES)).any():
            weights += (theirs := few.repeat(sizes))
            edges = np.append(0, sizes[few].cumsum())
            radii[few] = listed_radii(edges, counts[theirs], kinds[few], budget.nats)
        distances = (ends - [means, -means]) * (kinds == 0)
        bounds = ends - least_expectations(rows, distances, (within + between) / rows, third)
        np.minimum(bounds, np.array([[high], [-low]]) - self._knowledge.reward_noise, out=bounds)
        # The bound on pairs allows for no noise at all, so this test can have no tolerance.
        determined = within == 0

        places = keys.searchsorted(np.arange(len(layers) + 1) * self._size).tolist()
        for i, part in enumerate(map(slice, places, places[1:])):
            own = starts[part.start : part.stop + 1]
            balls = KLBalls(own - own[0], weights[own[0] : own[-1]], radii[part])
            yield _Sets(keys[part] - i * self._size, balls, determined[part], bounds[:, part])
