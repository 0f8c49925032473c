"""Whether the two players of a log choose their moves independently."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs.data.transitions import Transitions


class PairCounts(NamedTuple):
    """Each pair of choices in each group: its count, and that count's law under independence."""

    groups: IntArray
    first: IntArray
    second: IntArray
    seen: FloatArray
    mean: FloatArray
    variance: FloatArray


class Pairs:
    """Counts of pairs of choices, to test whether the two are independent within each stratum.

    Given how often each choice is made in a stratum, independence makes the count of a pair
    hypergeometric. Such a count, and any sum of them, is a sum of independent Bernoulli variables.
    """

    def __init__(self, strata: IntArray, first: IntArray, second: IntArray, counts: FloatArray):
        self._strata, self._first, self._second, self._counts = strata, first, second, counts
        sizes = np.bincount(strata, counts)
        self._rows, columns = (
            sparse.csr_array((counts, (strata, own)), (len(sizes), int(own.max()) + 1)).tocoo()
            for own in (first, second)
        )
        k, n, m = self._rows.data, sizes[self._rows.row], sizes[columns.row]
        self._mine = k / n, k * (n - k) / (n**2 * np.maximum(n - 1, 1))
        self._theirs = [
            sparse.csr_array((data, columns.coords), columns.shape)
            for data in (columns.data, columns.data * (m - columns.data))
        ]

    def within(self, groups: IntArray) -> PairCounts:
        """Return the counts summed over the strata of each group, given each stratum's group."""
        (n_strata, n_first), n_second = self._rows.shape, self._theirs[0].shape[1]
        shape = (int(groups.max() + 1) * n_first, n_second)
        pairs = groups[self._strata] * n_first + self._first, self._second
        seen = sparse.csr_array((self._counts, pairs), shape).tocoo()
        mine = groups[self._rows.row] * n_first + self._rows.col, self._rows.row
        mean, variance = (
            (sparse.csr_array((data, mine), (shape[0], n_strata)) @ other)[seen.row, seen.col]
            for data, other in zip(self._mine, self._theirs, strict=True)
        )
        group, first = np.divmod(seen.row, n_first)
        return PairCounts(group, first, seen.col, seen.data, mean, variance)


def dependence_of_moves(log: Transitions, level: float = 1e-6) -> str | None:
    """Describe the clearest evidence that the two moves depend on each other, or return None.

    Pairs of moves are tested over the whole log, in each state, and in each state and step.
    Bennett's inequality keeps the chance of a false alarm below `level`, however few the rows are.
    """
    keys, strata = np.unique(log.states * (log.steps.max() + 1) + log.steps, return_inverse=True)
    states, steps = np.divmod(keys, log.steps.max() + 1)
    pairs = Pairs(strata, log.max_actions, log.min_actions, log.counts)
    for kind, groups in enumerate((0 * states, states, np.arange(len(keys)))):
        found, tests = pairs.within(groups), int(groups.max() + 1) * log.shape[1] * log.shape[2]
        nats = _log_rarity(found.seen - found.mean, found.variance)
        if nats[i := nats.argmax()] > np.log(3 * tests / level):
            own = groups == found.groups[i]
            return (
                f"{_place(log, kind, states[own], steps[own])}"
                f"{log.labels.action('max', found.first[i])!r:.60} meets "
                f"{log.labels.action('min', found.second[i])!r:.60} in {found.seen[i]:,.0f} rows, "
                f"where independent moves would give about {found.mean[i]:,.0f}"
            )
    return None


def _log_rarity(excess: FloatArray, variance: FloatArray) -> FloatArray:
    """Return -log of Bennett's bound on the chance of such an excess over the mean."""
    excess, variance = excess.clip(0) * (variance > 0), variance.clip(1e-12)
    return (variance + excess) * np.log1p(excess / variance) - excess


def _place(log: Transitions, detail: int, states: IntArray, steps: IntArray) -> str:
    state = f"in state {log.labels.state(states[0])!r:.60}"
    return ("", f"{state}, ", f"{state} at step {steps[0]}, ")[detail]
