"""The test of whether a log's rewards change with the step."""

import numpy as np
import pytest

from mg_envs import Dataset
from mg_envs.data.counts import Counts
from mg_envs.logs.pooling import refutation_of_pooling


def refutation(states, steps, rewards):
    zeros = np.zeros(len(states), int)
    moves = {"max_actions": zeros, "min_actions": zeros, "next_states": zeros}
    data = Dataset(states=states, steps=steps, rewards=rewards, terminal=zeros > 0, **moves)
    return refutation_of_pooling(Counts.of(data).transitions)


@pytest.mark.parametrize("seed", range(3))
def test_noisy_cells_beside_a_common_quiet_one_are_not_taken_for_a_change(seed):
    rng = np.random.default_rng(seed)
    states = rng.choice(11, 50_000, p=[0.9] + [0.01] * 10)
    rewards = rng.normal(size=len(states)) * (states > 0)
    assert refutation(states, rng.integers(10, size=len(states)), rewards) is None


def test_one_rare_reward_in_a_thin_step_is_not_taken_for_a_change():
    steps, rewards = np.repeat([0, 1], [10_000, 10]), np.zeros(10_010)
    rewards[-1] = 1.0
    assert refutation(0 * steps, steps, rewards) is None


def test_rewards_that_differ_by_rounding_are_alike():
    steps = np.repeat([0, 1], 500)
    assert refutation(0 * steps, steps, np.where(steps, 0.1 + 0.2, 0.3)) is None


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e9, 1), (0, 1e-100), (0, 1e100)])
def test_a_drift_of_a_third_of_the_noise_is_found(offset, scale):
    rng = np.random.default_rng(0)
    states, steps = rng.integers([3, 2], size=(6000, 2)).T
    rewards = offset + scale * (rng.normal(size=6000) + steps / 3)
    assert refutation(states, steps, rewards) == "the rewards differ from step to step"
