"""The distinct transitions of some data, as `Counts` lists them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from mg_envs._support.arrays import BoolArray, FloatArray, IntArray
from mg_envs._support.limits import check_memory
from mg_envs.data.dataset import Dataset
from mg_envs.data.totals import TOTALS
from mg_envs.spec.labels import Labels

_KEYS = ["states", "max_actions", "min_actions", "steps", "terminal", "next_states"]


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Transitions:
    """One entry for each distinct transition, sorted by cell. All the arrays are [n].

    Attributes:
        steps: zero throughout unless `has_steps`.
        counts, means, scatter: the number of rows, their mean reward, and Σ (r - mean)².
        least, most: the extremes of those rewards.
        episodes, longest_episode: the number of episodes and the most rows in one. Both are 0
            unless the data has episodes and no steps.
    """

    states: IntArray
    max_actions: IntArray
    min_actions: IntArray
    steps: IntArray
    terminal: BoolArray
    next_states: IntArray
    counts: FloatArray
    means: FloatArray
    scatter: FloatArray
    least: FloatArray
    most: FloatArray
    has_steps: bool
    episodes: int
    longest_episode: int
    labels: Labels
    provenance: Mapping[str, Any]

    @property
    def rows(self) -> int:
        """The number of transitions."""
        return int(self.counts.sum())

    @property
    def sums(self) -> FloatArray:
        """Each entry's total reward."""
        return self.counts * self.means

    @property
    def extreme_rewards(self) -> tuple[float, float]:
        """The least and the greatest reward among all rows."""
        return float(self.least.min()), float(self.most.max())

    def actions(self, player: str) -> IntArray:
        """Return the actions of "max" or "min"."""
        return self.max_actions if player == "max" else self.min_actions

    @cached_property
    def shape(self) -> tuple[int, int, int]:
        """(S, A, B): the numbers of labels, or else one more than the largest indices."""
        n_states = int(max(self.states.max(), self.next_states.max())) + 1
        ends = self.next_states[self.terminal]
        n_states += bool(len(ends) and np.isin(ends, self.states).all())  # one more for the end
        return (
            len(self.labels.states) or n_states,
            len(self.labels.max_actions) or int(self.max_actions.max()) + 1,
            len(self.labels.min_actions) or int(self.min_actions.max()) + 1,
        )

    def action_counts(self, player: str, shape: tuple[int, ...] | None = None) -> FloatArray:
        """Return how often a player took each action in each state, [S, actions] or `shape`."""
        n_states, n_actions = shape or (self.shape[0], self.shape[1 if player == "max" else 2])
        check_memory("The table of actions", 16 * n_states * n_actions, "Use fewer states.")
        entries = self.states * n_actions + self.actions(player)
        counts = np.bincount(entries, self.counts, n_states * n_actions)
        return np.asarray(counts, np.float64).reshape(-1, n_actions)

    def seen(self, player: str, shape: tuple[int, ...] | None = None) -> BoolArray:
        """Return which actions a player ever took in each state."""
        return self.action_counts(player, shape) > 0

    @cached_property
    def played(self) -> BoolArray:
        """The states that have rows, [S]."""
        return np.bincount(self.states, minlength=self.shape[0]) > 0

    def distinct(self) -> Dataset:
        """Return a dataset with one row for each entry, and its mean reward."""
        keys: dict[str, Any] = {key: getattr(self, key) for key in _KEYS}
        keys["steps"] = self.steps if self.has_steps else None
        return Dataset(**keys, rewards=self.means, labels=self.labels, provenance=self.provenance)

    def extremes(self) -> Dataset:
        """Return each entry twice, with its least and its most reward, for checking."""
        twice = self.distinct()[np.arange(len(self.counts)).repeat(2)]
        return twice.changed(rewards=np.column_stack([self.least, self.most]).ravel())

    @cached_property
    def cells(self) -> IntArray:
        """Each entry's cell, where the distinct cells are numbered from 0."""
        return _runs(self.states, self.max_actions, self.min_actions)

    @cached_property
    def cell_steps(self) -> IntArray:
        """Each entry's pair of a cell and a step, where the distinct pairs are numbered from 0."""
        return _runs(self.cells, self.steps)

    @cached_property
    def ended(self) -> BoolArray:
        """The entries after which no row can follow. An end may have a name, such as END."""
        return self.terminal | ~self.played[self.next_states]

    def cut_at_last_step(self) -> bool:
        """Return whether episodes end at the last step because time is up, not as a game's rule."""
        last = self.steps == self.steps.max()
        return ends_by_the_clock(self.cells, self.ended, last, self.counts)

    def without_the_clock(self, impute: bool) -> Self:
        """Return the entries to pool. A row that a time limit ended has an unknown successor.

        Such rows are left out, unless `impute` is true. Their rewards then count, and they lead
        where their cell's other rows do, or else stay put. A guarantee must not rely on that.
        """
        if not self.cut_at_last_step():
            return self
        cut = self.steps == self.steps.max()
        own = led = np.flatnonzero(~cut)
        shares = np.ones(len(own))
        if impute:
            # Each cut entry is paired with each distinct outcome of its cell.
            outcomes = np.column_stack([self.cells, self.terminal, self.next_states])[own]
            _, firsts, owners = np.unique(outcomes, True, True, axis=0)
            weights, cells = np.bincount(owners, self.counts[own]), outcomes[firsts, 0]
            begins, ends = (cells.searchsorted(self.cells[cut], side) for side in ("left", "right"))
            sizes = np.maximum(ends - begins, 1)
            pairs = np.repeat(ends - sizes.cumsum(), sizes) + np.arange(sizes.sum())
            found, copies = np.repeat(ends > begins, sizes), np.flatnonzero(cut).repeat(sizes)
            weights = (weights / np.bincount(cells, weights)[cells])[pairs]
            led = np.append(led, np.where(found, own[firsts][pairs], -1))
            own, shares = np.append(own, copies), np.append(shares, np.where(found, weights, 1.0))
        order = own.argsort(kind="stable")
        own, led, shares = own[order], led[order], shares[order]
        kept = {name: getattr(self, name)[own] for name in (*_KEYS, *TOTALS)}
        kept["terminal"] = self.terminal[led] & (led >= 0)
        kept["next_states"] = np.where(led >= 0, self.next_states[led], kept["states"])
        return replace(self, **kept | {n: kept[n] * shares for n in ("counts", "scatter")})


def ends_by_the_clock(
    groups: IntArray, ended: BoolArray, last: BoolArray, counts: FloatArray
) -> bool:
    """Return whether all the `last` rows end, which chance cannot explain given their groups."""
    if not ended[last].all():
        return False
    rates = np.bincount(groups, counts * ended) / np.maximum(np.bincount(groups, counts), 1)
    # If nothing ever ends earlier, even one long match is taken to end by the clock.
    chance = 1e-3 if ended[~last].any() else 0.4
    return bool(counts[last] @ np.log(rates[groups[last]]) < np.log(chance))


def _runs(*columns: IntArray) -> IntArray:
    """Number the runs of equal rows from 0."""
    return np.cumsum(np.any([np.diff(c, prepend=c[0]) != 0 for c in columns], axis=0))
