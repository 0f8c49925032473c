"""A dataset split into independent blocks of rows, which can be reweighted or held out."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from mg_agents import tuning
from mg_agents.estimators.cell_model import CellModel
from mg_agents.estimators.model import spread
from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs._support.checks import check_shape
from mg_envs._support.limits import check_memory
from mg_envs.data.counts import Data, StepCounts, sum_by
from mg_envs.data.dataset import BYTES_PER_ROW, Dataset
from mg_envs.data.transitions import Transitions
from mg_envs.logs.doubts import AVERAGES
from mg_envs.spec.knowledge import Knowledge

_MOST_BLOCKS = 1024
"""If there are more groups than this, they are dealt into blocks at random."""


class BlockTotals(NamedTuple):
    """Each block's totals at one step, or at all steps if they are pooled.

    Attributes:
        states: the states that are solved. Cells are numbered within them.
        entries, cells: the distinct transitions, and the cell of each.
        visits, rewards: each block's number of rows and total reward in each cell, [cells, blocks].
        moves: each block's rows by entry, [entries, blocks], without those that a time limit ended.
        rare_event: Σ e⁴ / Σ e² over the rewards' deviations e from their cells' means. That is the
            squared size of a rare event, however rare it is, and 3σ² for normal noise.
    """

    states: IntArray
    entries: StepCounts
    cells: IntArray
    visits: sparse.csr_array
    rewards: sparse.csr_array
    moves: sparse.csr_array
    rare_event: float


class Sample:
    """The data of a finite game, split by named group, or else by episode, or else by row.

    Attributes:
        known: the game. If its range of rewards is unknown, the data's range is used.
        rows, blocks: the transitions, and the block of each.
        unit, groups: what is taken to be independent ("group", "episode" or "row"), and how many.
        effective: the number of groups of equal size that would be as informative.
        firsts: each block's first states [S, blocks], if the start is estimated from them.
    """

    def __init__(
        self,
        known: Knowledge,
        data: Data,
        groups: ArrayLike | None,
        pool: bool | None,
        rng: np.random.Generator,
    ) -> None:
        if groups is not None and not isinstance(data, Dataset):
            raise TypeError("groups= names a group for each row, so it needs one whole Dataset.")
        self.model = CellModel(known, "least_squares", pool).update(data)
        self.known, self.counts = self.model.knowledge, self.model.statistics
        self.start, (low, high) = known.start, self.counts.observed_range
        self.reward_spread, self._unseen = self.model.reward_spread, 0.0
        if low == high:  # Even if all the rewards are the same, others such as 0 may be possible.
            others = known.reward_range or ((min(low, 0.0), max(low, 0.0)) if low else (-1.0, 1.0))
            self.known = self.known.guessing(reward_range=others)
            self.reward_spread = spread(others)
            self._unseen = max(abs(other - low) for other in others) ** 2
        self._check(grouped=groups is not None)
        rows = data if isinstance(data, Dataset) else _expanded(self.counts.transitions)
        live = ~known.terminal[rows.states]
        self.rows = rows if live.all() else rows[live]
        self.unit, keys = _groups(rows, groups, live)
        self.groups = int(keys.max()) + 1
        self.n_blocks = min(self.groups, _MOST_BLOCKS)
        self.blocks = (rng.permutation(self.groups) % self.n_blocks)[keys]
        self.effective = len(keys) ** 2 / float(np.square(np.bincount(self.blocks) * 1.0).sum())
        self.layers = self._layers()
        self.firsts = None
        if "start" in known.guesses and self.counts.first_states() is not None:
            first = slice(None) if self.rows.steps is None else self.rows.steps == 0
            self.firsts = self._by_block(self.rows.states[first], first, len(known.terminal))

    def at(self, step: int) -> BlockTotals:
        """Return the totals that apply at `step`."""
        return self.layers[self.counts.layer(step)]

    def _check(self, grouped: bool) -> None:
        known, layers = self.known, self.counts.layers
        if not any(len(entries.cells) for entries in layers):
            raise ValueError("The data holds no transitions, so there is nothing to estimate from.")
        if self.counts.provenance.get("averages"):
            raise ValueError(AVERAGES)
        if self.counts.provenance.get("repeats") and not grouped:
            raise ValueError(
                "Some of the data is a copy of the rest, which would make the intervals too "
                "narrow. Leave out the copies, or give each row and its copies one key in groups=."
            )
        for step, entries in enumerate(layers):
            if len(self.model.states_at(step)) and not len(entries.cells):
                raise ValueError(
                    f"Play reaches step {step}, but the data has no rows there to estimate from. "
                    "Shorten the horizon, or pass pool=True to treat all steps alike."
                )
        ends = (layers[0].next_states == known.shape[0]).any()
        if known.horizon is None and known.discount == 1 and not ends:
            raise ValueError(
                "No episode in the data ends, so its total reward cannot be estimated. "
                "Give the game a horizon or a discount."
            )

    def _layers(self) -> list[BlockTotals]:
        rows, counts, (n_states, n_max, n_min) = self.rows, self.counts, self.known.shape
        steps = np.zeros(len(rows), np.int16) if rows.steps is None else rows.steps
        cells = (rows.states.astype(np.int64) * n_max + rows.max_actions) * n_min + rows.min_actions
        ended = rows.terminal | self.known.terminal[rows.next_states]
        outcomes = cells * (n_states + 1) + np.where(ended, n_states, rows.next_states)
        moved = np.ones(len(rows), np.bool_)
        unsure = counts.pooled and steps.any() and "fingerprint" not in counts.provenance
        if unsure and counts.transitions.cut_at_last_step():
            moved = steps < steps.max()
        order = np.argsort(steps * (not counts.pooled), kind="stable")
        edges = np.searchsorted(steps[order] * (not counts.pooled), range(counts.n_layers + 1))
        layers = []
        for step, entries in enumerate(counts.layers):
            states, own = self.model.states_at(step), order[edges[step] : edges[step + 1]]
            places, size = np.zeros(n_states, np.int64), len(states) * n_max * n_min
            places[states] = (np.arange(len(states)) - states) * n_max * n_min
            of_rows, moves = cells[own] + places[rows.states[own]], own[moved[own]]
            keys = entries.cells * (n_states + 1) + entries.next_states
            totals = BlockTotals(
                states,
                entries,
                entries.cells + places[entries.cells // (n_max * n_min)],
                self._by_block(of_rows, own, size),
                self._by_block(of_rows, own, size, rows.rewards[own]),
                self._by_block(keys.searchsorted(outcomes[moves]), moves, len(keys)),
                max(_rare_event(of_rows, rows.rewards[own]), self._unseen),
            )
            layers.append(totals)
        return layers

    def _by_block(
        self, keys: IntArray, rows: np.ndarray | slice, size: int, terms: FloatArray | None = None
    ) -> sparse.csr_array:
        terms = np.ones(len(keys)) if terms is None else terms
        return sparse.csr_array((terms, (keys, self.blocks[rows])), (size, self.n_blocks))


def _groups(rows: Dataset, groups: ArrayLike | None, live: np.ndarray) -> tuple[str, IntArray]:
    """Return what is resampled, and the number of each live row's group."""
    groups = rows.groups if groups is None else groups
    if groups is not None:
        import pandas as pd

        given = groups if isinstance(groups, np.ndarray) else np.asarray(groups, dtype=object)
        check_shape("groups", given.shape, (len(rows),), "one key for each row of the dataset")
        keys = pd.factorize(given[live])[0]
        if keys.min() < 0:
            row = np.flatnonzero(live)[keys.argmin()]
            raise ValueError(f"groups has no key for row {row}. Give every row its group.")
        if keys.max() < 1:
            raise ValueError(
                "groups puts all rows in one group, which cannot show how groups differ. "
                "Choose a finer grouping, or leave it out."
            )
        return "group", keys
    if rows.episodes is not None:
        _, keys, sizes = np.unique(rows.episodes[live], return_inverse=True, return_counts=True)
        # A few long episodes are resampled by row, since in a Markov game each row is a new draw.
        if len(sizes) < len(keys) >= np.sqrt(tuning.FEWEST_EPISODES * (sizes @ sizes)):
            return "episode", keys
    return "row", np.arange(np.count_nonzero(live))


def _rare_event(cells: IntArray, rewards: FloatArray) -> float:
    means = sum_by(cells, rewards, 0) / np.bincount(cells).clip(1)
    squares = np.square(rewards - means[cells])
    return float((squares / squares.sum()) @ squares) if squares.any() else 0.0


def _expanded(log: Transitions) -> Dataset:
    """Return rows with these counts. Two reward values in each entry match its mean and scatter."""
    check_memory("Resampling the counted rows", 4 * BYTES_PER_ROW * log.rows, "Use less data.")
    sizes, span = log.counts.astype(np.int64), log.most - log.least
    share = np.divide(log.means - log.least, span, out=np.zeros(len(span)), where=span > 0)
    highs = np.rint(sizes * share).clip(1, np.maximum(sizes - 1, 1))
    lows, deviation = np.maximum(sizes - highs, 1), np.sqrt(log.scatter / sizes)
    owners = np.arange(len(sizes)).repeat(sizes)
    is_high = np.arange(len(owners)) < (sizes.cumsum() - sizes + highs)[owners]
    high = np.minimum(log.means + deviation * np.sqrt(lows / highs), log.most)
    low = np.maximum(log.means - deviation * np.sqrt(highs / lows), log.least)
    return log.distinct()[owners].changed(rewards=np.where(is_high, high[owners], low[owners]))
