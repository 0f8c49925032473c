"""Counts of the transitions between finite states: all that the data says about such a game."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs.data.dataset import Dataset
from mg_envs.data.provenance import RepeatFinder, common_provenance
from mg_envs.data.statistics import Rows, Statistics
from mg_envs.data.totals import TOTALS, Totals, merged
from mg_envs.data.transitions import Transitions
from mg_envs.spec.knowledge import Described, Knowledge
from mg_envs.spec.labels import Labels
from mg_envs.spec.players import Player


@dataclass(frozen=True, eq=False)
class StepCounts:
    """One entry for each observed pair of a cell and its outcome, sorted by both; all are `[n]`.

    Attributes:
        shape: (S, A, B).
        cells: (s A + a) B + b.
        next_states: the successor, or S where the game ended. They index the values `[*v, 0]`.
        counts, rewards, scatter: the number of rows, their mean reward, and Σ (r - mean)². The
            scatter is exactly 0 if and only if their rewards are all the same.
        least, most: the extremes of those rewards.
    """

    shape: tuple[int, int, int]
    cells: IntArray
    next_states: IntArray
    counts: FloatArray
    rewards: FloatArray
    scatter: FloatArray
    least: FloatArray
    most: FloatArray

    @property
    def reward_sums(self) -> FloatArray:
        return self.counts * self.rewards

    def by_cell(self, entries: FloatArray) -> FloatArray:
        """Sum a number for each entry over the entries of each cell, [n] -> [S, A, B]."""
        return sum_by(self.cells, entries, int(np.prod(self.shape))).reshape(self.shape)

    def action_counts(self, player: Player) -> FloatArray:
        """Return how often a player took each action in each state, [S, actions]."""
        return self.by_cell(self.counts).sum(axis=2 if player == "max" else 1)

    @cached_property
    def visits(self) -> FloatArray:
        """The rows in each cell, [S, A, B]."""
        return self.by_cell(self.counts)

    @cached_property
    def frequencies(self) -> sparse.csr_array:
        """The empirical transitions [S A B, S + 1]. A cell without rows has an empty one."""
        shares, shape = (
            self.counts / self.visits.take(self.cells),
            (self.visits.size, self.shape[0] + 1),
        )
        return sparse.csr_array((shares, (self.cells, self.next_states)), shape)


class Counts(Statistics):
    """How often each transition occurred, in memory that grows only with the distinct ones.

    Anything that takes a dataset of finite states also takes its `Counts`, so one pass over the
    data can serve both a learner and a certificate. `update` adds data, and checks it against `env`
    if that is given. `pool` says whether to count all steps together, as `Statistics` describes.

    Attributes:
        has_steps: whether the rows' steps are kept. They can be kept even if they are pooled.
        provenance: what all the data agrees on. "repeats" is set if some is a copy of the rest.
        imputes: whether pooling guesses the successors of rows that a time limit ended, as a
            learner wants. Otherwise they are left out. See `Transitions.without_the_clock`.
    """

    def __init__(
        self, env: Described | None = None, pool: bool | None = None, *, imputes: bool = False
    ) -> None:
        super().__init__(None if env is None else Knowledge.of(env), pool)
        if self.knowledge is not None and self.knowledge.n_states is None:
            if self.knowledge.sides is not None:
                raise ValueError(
                    "A third party's environment does not list its states. If it has finitely "
                    "many, pass `log_knowledge(dataset)` in its place."
                )
            raise ValueError("Counts need finitely many states, and this game's are continuous.")
        self.provenance: dict[str, Any] = {}
        self.imputes = imputes
        self._totals, self._repeats, self._labels = Totals(), RepeatFinder(), Labels()
        self.has_steps, self._episodes, self._longest_episode = True, 0, 0

    @classmethod
    def of(
        cls,
        data: "Data",
        env: Described | None = None,
        pool: bool | None = None,
        *,
        imputes: bool = False,
    ) -> "Counts":
        """Count `data`. If it is counted already, check it against `env` and pool it afresh."""
        if not isinstance(data, Counts):
            return cls(env, pool, imputes=imputes).update(data)
        if env is None:
            return data
        counts = copy.copy(data)
        counts.imputes = imputes
        counts._totals, counts._repeats = copy.deepcopy((data._totals, data._repeats))
        Statistics.__init__(counts, Knowledge.of(env), pool)
        vars(counts).pop("layers", None)
        if data._totals.entries:
            counts.rows = data.rows
            counts.plays_on = data.plays_on
            counts._admit(data.transitions.extremes())
        return counts

    def at(self, step: int) -> StepCounts:
        """Return the counts that inform `step`."""
        return self.layers[self.layer(step)]

    def entries(self, step: int) -> tuple[IntArray, IntArray, FloatArray, FloatArray]:
        """Return the cells, next states, counts and mean rewards that inform `step`, each [n].

        Unlike `at`, this neither sorts nor merges nor marks endings, so it is quick after `add`.
        """
        if self.knowledge is None:
            raise ValueError("These counts belong to no game. Use `Counts.of(counts, env)`.")
        found, (_, n_max, n_min) = self._columns, self.knowledge.shape
        if "cells" not in found:
            found["cells"] = (found["states"] * n_max + found["max_actions"]) * n_min
            found["cells"] += found["min_actions"]
        own = slice(None) if self.pooled else np.flatnonzero(found["steps"] == step)
        totals = found["totals"]
        return found["cells"][own], found["next_states"][own], totals[own, 0], totals[own, 1]

    @cached_property
    def _columns(self) -> dict[str, Any]:
        return self._totals.columns()

    def add(self, *columns: Any) -> None:
        """Count a few moves without any check: the columns of `Totals.add`, as sequences."""
        self._totals.add(*columns)
        self._extremes = min(self._extremes[0], *columns[-1]), max(self._extremes[1], *columns[-1])
        self.rows += len(columns[-1])
        self._forget_views()

    @cached_property
    def layers(self) -> tuple[StepCounts, ...]:
        """The counts of every step, or a single layer of them if the steps are pooled."""
        if (known := self.knowledge) is None:
            raise ValueError("These counts belong to no game. Use `Counts.of(counts, env)`.")
        found, (n_states, n_max, n_min) = self._totals.columns(), known.shape
        if self.pooled and found["steps"].any() and "fingerprint" not in self.provenance:
            found = dict(vars(self.transitions.without_the_clock(self.imputes)))
            found["totals"] = np.column_stack([found[name] for name in TOTALS])
        live = np.flatnonzero(~known.terminal[found["states"]])
        cells = (found["states"] * n_max + found["max_actions"]) * n_min + found["min_actions"]
        ended, per_layer = (
            found["terminal"] | known.terminal[found["next_states"]],
            n_states * n_max * n_min,
        )
        keys = cells + (0 if self.pooled else found["steps"] * per_layer)
        outcomes = np.where(ended, n_states, found["next_states"])
        keys, outcomes, totals = merged(keys[live], outcomes[live], found["totals"][live])
        edges = np.searchsorted(keys, np.arange(self.n_layers + 1) * per_layer)
        return tuple(
            StepCounts(known.shape, keys[part] % per_layer, outcomes[part], *totals[:, part])
            for part in map(slice, edges[:-1], edges[1:])
        )

    @cached_property
    def transitions(self) -> Transitions:
        """The distinct transitions as the data gives them, whatever the game and the pooling."""
        if not self._totals.entries:
            raise ValueError("The data holds no transitions.")
        return Transitions(
            **self._totals.sorted_columns(with_steps=self.has_steps),
            has_steps=self.has_steps,
            episodes=self._episodes,
            longest_episode=self._longest_episode,
            labels=self._labels,
            provenance=self.provenance,
        )

    def first_states(self) -> FloatArray | None:
        """Return how many episodes began in each state [S], or None if the data does not say."""
        if self.knowledge is None or not self._totals.entries:
            return None
        log = self.transitions
        if not (log.has_steps or self.knowledge.horizon == 1):
            return None
        firsts = sum_by(log.states, log.counts * (log.steps == 0), len(self.knowledge.terminal))
        firsts[self.knowledge.terminal] = 0.0
        return firsts if firsts.any() else None

    def _add(self, rows: Dataset, layers: IntArray) -> None:
        self._note_origin(rows)
        # Steps are kept to test stationarity, which a stationary game's recording does not need.
        known = self.knowledge
        needless = (
            known and known.stationary and known.fingerprint and "fingerprint" in rows.provenance
        ) and rows.provenance.get("stationary", True)
        self.has_steps &= rows.steps is not None and not (needless and self.pooled)
        if rows.episodes is not None and rows.steps is None:
            lengths = np.unique(rows.episodes, return_counts=True)[1]
            self._episodes += len(lengths)
            self._longest_episode = max(self._longest_episode, int(lengths.max()))
        steps = rows.steps if self.has_steps else layers
        played = rows.states, rows.max_actions, rows.min_actions
        self._totals.add(steps, *played, rows.terminal, rows.next_states, rows.rewards)
        self._forget_views()

    def _note_origin(self, rows: Dataset) -> None:
        if rows.continuous:
            raise ValueError(
                "The data's states are continuous, so it cannot be counted state by state. Use its "
                "game, or describe it with `Knowledge(n_states=None, features=...)`."
            )
        if not self._totals.entries:
            self._labels, self.provenance = rows.labels, dict(rows.provenance)
        elif self.knowledge is None and rows.labels != self._labels:
            raise ValueError("The datasets have different labels. Join them with `merge` first.")
        elif rows.provenance != self.provenance:
            parts = {"the earlier data": self.provenance, "a shard": rows.provenance}
            self.provenance = common_provenance(parts)
        self._repeats.note(rows)
        if self._repeats.found:
            self.provenance = self.provenance | {"repeats": True}

    def _forget_views(self) -> None:
        for name in ("layers", "transitions", "_columns"):
            vars(self).pop(name, None)

    def __repr__(self) -> str:
        return f"Counts({self.rows:,} transitions, {self._totals.entries:,} distinct)"


Data: TypeAlias = Rows | Counts
"""A dataset, shards of one, or their `Counts`."""


def sum_by(keys: IntArray, weights: FloatArray, size: int) -> FloatArray:
    """Return the sum of the weights with each key from 0 to size - 1, as floats even if empty."""
    return np.bincount(keys, weights, size).astype(np.float64, copy=False)
