"""Bounds on the mean rewards, from a table that the agent is given or from what it observes."""

import numpy as np

from mg_agents.confidence.budget import Budget
from mg_agents.confidence.cell_sets import least_expectations
from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs._support.compiled import compiled
from mg_envs.spec.knowledge import Knowledge

_COUNT, _MEAN, _SCATTER, _LEAST, _MOST = range(5)


def told_rewards(table: FloatArray, error: float) -> FloatArray:
    """Return bounds `[H, 2, Z]` for a `table` [H, S, A, B] that is off by at most `error`."""
    return table.reshape(len(table), 1, -1) + np.array([[error], [-error]])


def noise_limit(known: Knowledge) -> float:
    """Return the stated limit on a reward's distance from its mean, or else infinity."""
    stated = known.exact_rewards and not {"exact_rewards", "reward_noise"} & set(known.guesses)
    return known.reward_noise if stated else np.inf


class LearntRewards:
    """Intervals for each cell's mean reward. All hold at all times, within the chance `budget`.

    Attributes:
        bounds: upper and lower, `[H, 2, Z]`. A stationary game's steps share one layer.
        totals: each cell's count, mean, sum of squared deviations and extremes, `[H, Z, 5]`.
    """

    def __init__(self, known: Knowledge, budget: Budget) -> None:
        pooled = known.stationary and "stationary" not in known.guesses
        layers, cells = 1 if pooled else known.stages, known.playable().size
        self._range, self._noise = np.array(known.reward_range), noise_limit(known)
        noise = 0.0 if "reward_noise" in known.guesses else known.reward_noise
        self.bounds = np.empty((layers, 2, cells))
        self.bounds[:, 0], self.bounds[:, 1] = self._range[1] - noise, self._range[0] + noise
        self.totals = np.tile([0.0, 0.0, 0.0, np.inf, -np.inf], (layers, cells, 1))
        self._nats = budget.split(layers * int(known.playable().sum())).nats

    def update(self, steps: IntArray, cells: IntArray, rewards: FloatArray) -> str | None:
        """Add rows, in any order. If a cell's intervals stop overlapping, describe that."""
        layers, (low, high) = steps % len(self.bounds), self._range
        _add(self.totals, layers, cells, rewards)
        (count, mean, scatter, least, most), span = self.totals[layers, cells].T, high - low or 1.0
        upper = np.minimum(self.bounds[layers, 0, cells], least + self._noise)
        lower = np.maximum(self.bounds[layers, 1, cells], most - self._noise)
        if self._noise > 0:
            share, variance = (mean - low) / span, np.maximum(scatter / span / span / count, 0.0)
            room = least_expectations(count, np.array([1 - share, share]), variance, self._nats)
            upper = np.minimum(upper, low + span * (1 - room[0]))
            lower = np.maximum(lower, low + span * room[1])
        self.bounds[layers, :, cells] = np.where(lower > upper, mean, [upper, lower]).T
        wrong = steps[lower > upper + (1e-6 * span + 1e-13 * max(abs(low), abs(high)))]
        return f"the rewards at step {wrong[-1]} do not have one mean" if len(wrong) else None


@compiled()
def _add(totals: FloatArray, layers: IntArray, cells: IntArray, rewards: FloatArray) -> None:
    for i, reward in enumerate(rewards):
        own = totals[layers[i], cells[i]]
        surprise = reward - own[_MEAN]
        own[_COUNT] += 1
        own[_MEAN] += surprise / own[_COUNT]
        own[_SCATTER] += surprise * (reward - own[_MEAN])
        own[_LEAST], own[_MOST] = min(own[_LEAST], reward), max(own[_MOST], reward)
