"""Tests of a guarantee's assumptions against the observed play, which are valid at all times."""

from collections.abc import Iterable

import numpy as np

from mg_agents import tuning
from mg_agents.algorithms.online.checked_env import Move
from mg_agents.algorithms.online.experience import moves_of
from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs._support.compiled import compiled
from mg_envs.data.dataset import Dataset
from mg_envs.spec.knowledge import Knowledge

_REWARDS, _OUTCOMES = 0, 2
"""The first of each kind of test's two sums in a cell: one for too high, and one for too low."""


class Audit:
    """Checks play against the description of a game, in each cell and step and over all of them.

    Each method describes the contradiction that it finds, or returns None. If the rewards are exact
    or have a stated range, the chance of ever rejecting a true description is `tuning.FALSE_ALARM`.

    Attributes:
        sums: Σ d and Σ d² of each test's excess d, [H Z + 2, 4, 2]. The last two rows are for all
            cells together, and for the first states.
        extremes: the greatest lower bound so far, the least upper bound, and the largest error
            of a reward.
    """

    def __init__(self, known: Knowledge, rewards: FloatArray, reward_error: float) -> None:
        self._known, self._rewards, self._reward_error = known, rewards, reward_error
        self.sums = np.zeros((rewards.size + 2, 4, 2))
        self.extremes = np.array([-np.inf, np.inf, 0.0])
        self._nats = float(np.log(4 * len(self.sums) / tuning.FALSE_ALARM))
        stated = None if "reward_range" in known.guesses else known.reward_range
        self._low, self._high = stated or (-np.inf, np.inf)
        self._span = known.reward_noise if known.exact_rewards else np.ptp(stated or 0.0)
        # Allow for rewards in single precision, unless that allowance would hide their differences.
        hidden = known.rewards is None
        told = np.array(known.reward_range) if hidden else rewards[:, known.playable()]
        size, spread = float(np.abs(told).max()) + known.reward_noise, float(np.ptp(told))
        self._rounding = min(1e-6 * size, 1e-3 * (spread + known.reward_noise) or size)
        self._rounding += 1e-13 * size + reward_error
        self._tolerance = (known.horizon or known.steps_left()) * (1e-8 * spread + 1e-13 * size)

    def rewards(self, moves: Iterable[Move]) -> str | None:
        """Test the rewards against their range, and against their means if those are told."""
        known, rounding = self._known, self._rounding
        stages, states, rows, columns = self._rewards.shape
        for step, state, a, b, _, _, reward in moves:
            if not self._low - rounding <= reward <= self._high + rounding:
                return f"a reward of {reward:g} lies outside reward_range={known.reward_range}"
            if known.rewards is None:
                continue
            told = self._rewards.item(step % stages, state, a, b)
            if (error := abs(reward - told)) <= rounding and known.exact_rewards:
                continue
            if known.exact_rewards and error > known.reward_noise + rounding:
                return f"the reward at step {step} in state {state} was {reward:g}, not {told:g}"
            self.extremes[2] = largest = max(self.extremes.item(2), error)
            scale = (max(self._span, largest) + rounding) or 1.0
            excess, slack = (reward - told) / scale, self._reward_error / scale
            row = ((step % stages * states + state) * rows + a) * columns + b
            if _refuted(self.sums, row, _REWARDS, excess - slack, -excess - slack, self._nats):
                return f"the rewards do not average to those told, last in state {state}"
        return None

    def log(
        self, log: Dataset, values: FloatArray, bounds: FloatArray, *rows: IntArray
    ) -> str | None:
        """Test a log's rewards and the outcomes of its `rows`, shuffled in case it was sorted."""
        shuffled = np.random.default_rng(0).permutation
        # The sums are put back afterwards, since the tests of play need rows in the order played.
        sums, order = self.sums.copy(), shuffled(len(rows[0]))
        cause = self.rewards(moves_of(log[shuffled(len(log))]))
        cause = cause or self.outcomes(values, bounds, *(column[order] for column in rows))
        self.sums[:] = sums
        return cause and f"in the logged data, {cause}"

    def bounds(self, lower: float, upper: float) -> str | None:
        """Test that no lower bound so far exceeds an upper one. All of them bracket the value."""
        highest, lowest = max(self.extremes.item(0), lower), min(self.extremes.item(1), upper)
        self.extremes[0], self.extremes[1] = highest, lowest
        if not highest <= lowest + self._tolerance:
            return f"the bounds cross ({highest:g} above {lowest:g}), so the mixture is wrong"
        return None

    def start(self, state: int, values: FloatArray, lower: float, upper: float) -> str | None:
        """Test the first state against the stated start. `values` [S, 2] are V̄ and V̲ there."""
        if not self._known.start.item(state):
            return f"an episode began in state {state}, which the stated start rules out"
        if self._known.start.item(state) < 1 and _surprising(
            self.sums, len(self.sums) - 1, values, state, upper, lower, self._tolerance, self._nats
        ):
            return "episodes do not begin as the stated start says"
        return None

    def outcomes(
        self,
        values: FloatArray,
        bounds: FloatArray,
        steps: IntArray,
        cells: IntArray,
        outcomes: IntArray,
    ) -> str | None:
        """Test the next `values` [H, S, 2] against the `bounds` [H, 2, Z] on their means."""
        step = _first_surprise(
            self.sums, values, bounds, steps, cells, outcomes, self._tolerance, self._nats
        )
        return None if step < 0 else f"the outcomes do not follow the mixture, last at step {step}"


@compiled()
def _first_surprise(
    sums: FloatArray,
    values: FloatArray,
    bounds: FloatArray,
    steps: IntArray,
    cells: IntArray,
    outcomes: IntArray,
    tolerance: float,
    nats: float,
) -> int:
    for i, z in enumerate(cells):
        h = steps[i]
        row, high, low = h * bounds.shape[2] + z, bounds[h, 0, z], bounds[h, 1, z]
        if _surprising(sums, row, values[h + 1], outcomes[i], high, low, tolerance, nats):
            return h
    return -1


@compiled()
def _surprising(
    sums: FloatArray,
    row: int,
    values: FloatArray,
    state: int,
    high: float,
    low: float,
    tolerance: float,
    nats: float,
) -> bool:
    """Test that V̄ of the state drawn averages at most `high`, and V̲ at least `low`."""
    reach = 1e3 * tolerance
    for s in range(len(values)):
        reach = max(reach, high - values[s, 0], values[s, 1] - low)
    over, under = values[state, 0] - high - tolerance, low - values[state, 1] - tolerance
    return reach > 0 and _refuted(sums, row, _OUTCOMES, over / reach, under / reach, nats)


@compiled()
def _refuted(sums: FloatArray, row: int, kind: int, up: float, down: float, nats: float) -> bool:
    """Add two excesses d ≥ -1. Return whether the sums refute that both have means of 0 or less.

    For 0 < λ < 1, exp(λ Σ d + (λ + log(1 - λ)) Σ d²) is then a supermartingale (Fan's inequality).
    λ = 2⁻ᵏ gets the share 1 / (k (k + 1)) of the chance, and the best k is tried.
    """
    for place in (row, len(sums) - 2):
        for side, d in enumerate((up, down)):
            sums[place, kind + side, 0] += d
            sums[place, kind + side, 1] += d * d
            total, squares = sums[place, kind + side, 0], sums[place, kind + side, 1]
            if total > nats:
                k = max(np.rint(np.log2(1 + squares / total)), 1.0)
                bet = 2.0**-k
                if bet * total + (bet + np.log1p(-bet)) * squares > nats + np.log(k * (k + 1)):
                    return True
    return False
