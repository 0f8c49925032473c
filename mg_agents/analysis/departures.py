"""The statistics behind `equilibrium_tests`: how far play departs from each prediction."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.special import gammainc, ndtr

from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs.data.counts import sum_by
from mg_envs.data.transitions import Transitions
from mg_envs.logs.independence import Pairs
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.players import Player, other, sign_of

FEWEST_ROWS = 10
_ERROR_DRAWS = 128
# If pooled play never ends, this discount keeps the values finite and their differences right.
_ALMOST_ONE = 1 - 1e-6


class Departures(NamedTuple):
    """The clearest departure from equilibrium in each group that can be tested. All are [n].

    `first` and `second` are the actions concerned. `p` is corrected for choosing the departure
    within its group, but not for the number of groups.
    """

    groups: IntArray
    first: IntArray
    second: IntArray
    rows: FloatArray
    effect: FloatArray
    error: FloatArray
    p: FloatArray


class Strata:
    """The sets of rows in which an equilibrium plays one strategy: by state, and maybe by step."""

    def __init__(self, log: Transitions, n_states: int, pooled: bool) -> None:
        self.pooled, self._n_states = pooled, n_states
        self.keys = np.unique(self._key(log.steps, log.states))
        self.steps, self.states = np.divmod(self.keys, n_states)

    def of(self, steps: IntArray, states: IntArray) -> IntArray:
        """Return the number of each stratum, or -1 for one without rows."""
        keys = self._key(steps, states)
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[places] == keys, places, -1)

    def groupings(self) -> Iterator[tuple[str, IntArray]]:
        """Yield each way to group the strata (all, by state, by step), and each stratum's group."""
        if self.states.min() < self.states.max():
            yield "log", 0 * self.states
        yield "state", self.states
        if len(np.unique(self.states)) < len(self.keys):
            yield "step", np.arange(len(self.keys))

    def _key(self, steps: IntArray, states: IntArray) -> IntArray:
        return steps.astype(np.int64) * (not self.pooled) * self._n_states + states


class Residuals:
    """Each row's reward plus its next state's value under the observed play, less their mean."""

    def __init__(self, known: Knowledge, log: Transitions, strata: Strata) -> None:
        self._log, self._own = log, strata.of(log.steps, log.states)
        own, n = self._own, len(strata.keys)
        low, high = known.reward_range or log.extreme_rewards
        self._reach = np.maximum(high - log.means, log.means - low)
        following = strata.of(log.steps + 1, log.next_states)
        going_on = ~(log.terminal | known.terminal[log.next_states]) & (following >= 0)
        going_on &= known.horizon != 1
        discount = min(known.discount, _ALMOST_ONE) if strata.pooled else known.discount
        self._moves = sparse.csr_array(
            (discount * going_on, (np.arange(len(own)), following.clip(0))), (len(own), n)
        )
        self._sizes = sizes = sum_by(own, log.counts, n).clip(1)
        self._mean = sparse.csr_array(
            (log.counts / sizes[own], (own, np.arange(len(own)))), (n, len(own))
        )
        solve = splu(sparse.csc_array(sparse.eye_array(n) - self._mean @ self._moves)).solve
        worth = log.means + self._moves @ solve(self._mean @ log.means)
        self._residuals = worth - (self._mean @ worth)[own]
        self._residuals[np.abs(self._residuals) < 1e-12 * np.abs(worth).max()] = 0.0
        bessel = sizes / (sizes - 1).clip(1)
        self._squares = (log.scatter + log.counts * self._residuals**2) * bessel[own]
        self._variances = sum_by(own, self._squares, n) / sizes
        # The next values are estimates too. Fixed draws of their errors give each score's variance.
        typical = self._squares.sum() / max(sizes[sizes > 1].sum(), 1)
        noise = np.sqrt((self._variances + typical / sizes) / sizes)[:, None]
        draws = _ERROR_DRAWS if going_on.any() else 1
        self._errors = solve(noise * np.random.default_rng(0).standard_normal((n, draws)))

    def departures(self, player: Player, groups: IntArray) -> Departures:
        """Compare each action with the others of its strata, by a score test.

        Its variance is the larger of the pooled and the sandwich estimate. The first fails for a
        rare action that is risky, and the second for one whose rare prize was never seen.
        """
        log, own, sizes = self._log, self._own, self._sizes
        n_groups, n_actions = int(groups.max()) + 1, int(log.actions(player).max()) + 1
        keys, cells = np.unique(own * n_actions + log.actions(player), return_inverse=True)
        strata, actions = np.divmod(keys, n_actions)
        tests, owners = np.unique(groups[strata] * n_actions + actions, return_inverse=True)
        gather = sparse.csr_array((np.ones(len(keys)), (owners, np.arange(len(keys)))))
        by_cell = sparse.csr_array((log.counts, (cells, np.arange(len(own)))))
        counts = by_cell.sum(axis=1)
        squares = np.bincount(cells, self._squares + self._unseen(player))
        shares, variances = counts / sizes[strata], self._variances[strata]
        weights = gather @ (counts * (1 - shares))
        score = sign_of(player) * (gather @ (by_cell @ self._residuals))
        pooled = gather @ (counts * (1 - shares) * variances)
        others = np.bincount(strata, squares)[strata] - squares
        sandwich = gather @ ((1 - shares) ** 2 * squares + shares**2 * others)
        contrast = by_cell - sparse.diags_array(counts) @ self._mean[strata]
        inherited = np.mean(((gather @ contrast @ self._moves) @ self._errors) ** 2, axis=1)
        error = np.sqrt(np.maximum(pooled, sandwich) + inherited)
        z = np.divide(score, error, out=np.zeros_like(score), where=error > 0)
        tested, (group, action) = weights >= FEWEST_ROWS / 4, np.divmod(tests, n_actions)
        choices = np.bincount(group, tested, n_groups)
        # With only two actions, both comparisons are the same test.
        choices[np.bincount(group, minlength=n_groups) == 2] = 1
        p, weights = 2 * ndtr(-np.abs(z)) * choices[group], weights.clip(1e-300)
        rows = sum_by(groups, sizes, n_groups)[group]
        found = Departures(group, action, action, rows, score / weights, error / weights, p)
        return _clearest(found, tested)

    def _unseen(self, player: Player) -> FloatArray:
        """Return the squared error that each entry could have against replies that it never met."""
        log, theirs = self._log, self._log.action_counts(other(player))
        shares = theirs[log.states, log.actions(other(player))] / theirs.sum(axis=1)[log.states]
        keys = log.states * max(log.shape[1:]) + log.actions(player)
        met = np.bincount(keys, shares * (np.diff(log.cells, prepend=-1) > 0))[keys]
        return log.counts * (1 - met).clip(0) * self._reach**2


def dependence(
    strata: IntArray, first: IntArray, second: IntArray, counts: FloatArray, groups: IntArray
) -> Departures:
    """Find in each group the pair of choices that most exceeds what independence predicts.

    The effect is how much `first` raises the probability of `second`. A count is a sum of
    independent Bernoulli variables. Its tail is taken from a shifted Poisson law, which is the most
    skewed such sum with the same variance.
    """
    pairs, n_groups = Pairs(strata, first, second, counts).within(groups), int(groups.max()) + 1
    owners = groups[strata]
    kinds = [
        np.bincount(np.unique(own * np.int64(n_groups) + owners) % n_groups, minlength=n_groups)
        for own in (first, second)
    ]
    # In a table of two by two, the pairs on a diagonal are in excess together.
    choices = np.where((kinds[0] == 2) & (kinds[1] == 2), 2, kinds[0] * kinds[1])[pairs.groups]
    excess, variance = pairs.seen - pairs.mean, pairs.variance.clip(1e-12)
    p = np.where(excess > 1e-9, gammainc(variance + excess.clip(0), variance), 1.0) * choices
    keys = pairs.groups * (int(first.max()) + 1) + pairs.first
    same_first = np.unique(keys, return_inverse=True)[1]
    given, rows = np.bincount(same_first, pairs.seen)[same_first], sum_by(owners, counts, n_groups)
    found = Departures(*pairs[:3], rows[pairs.groups], excess / given, variance**0.5 / given, p)
    return _clearest(found, pairs.variance > 1e-9)


def _clearest(found: Departures, tested: np.ndarray) -> Departures:
    own = np.flatnonzero(tested & (found.rows >= FEWEST_ROWS))
    z = np.divide(found.effect, found.error, out=np.zeros(len(tested)), where=found.error > 0)
    # Of two mirror images, name the one with the positive effect.
    own = own[np.lexsort((-z[own], np.float32(np.log(found.p[own] + 1e-300)), found.groups[own]))]
    own = own[np.diff(found.groups[own], prepend=-1) > 0]
    return Departures._make(column[own] for column in found)
