"""The certificate where it has least slack: sums over all samples, and adversarial choices."""

import itertools
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import rel_entr, xlogy

from mg_agents import certify
from mg_agents.confidence.cell_sets import least_expectations, outcome_radii
from mg_envs import Dataset, Knowledge, PolicyPair, TabularPolicy


def one_action(n_states):
    return PolicyPair(*[TabularPolicy(np.ones((n_states, 1)))] * 2)


def episodes(states, rewards):
    actions = np.zeros(np.shape(rewards), int)
    return Dataset.from_episodes(states, actions, actions, rewards)


def chance_of_ever(law, draws, happens):
    """The exact chance that `happens(counts)` at some sample size: the best optional stopping."""
    alive = {(0,) * len(law): 1.0}
    for _ in range(draws):
        following = Counter()
        for (counts, chance), (x, p) in itertools.product(alive.items(), enumerate(law)):
            following[(*counts[:x], counts[x] + 1, *counts[x + 1 :])] += chance * p
        alive = {c: chance for c, chance in following.items() if not happens(np.array(c, float))}
    return 1 - sum(alive.values())


@pytest.mark.parametrize("law", [[0.5, 0.5], [0.95, 0.05], [0.6, 0.3, 0.1], [0.9, 0.09, 0.01]])
def test_the_wealth_behind_the_radius_has_expectation_at_most_one(law):
    """With no budget, n (KL - ρ) is the log of a wealth that the supermartingale dominates."""
    law = np.array(law)
    for draws in (2, 4, 7):
        expectation = 0.0
        for sample in itertools.product(range(len(law)), repeat=draws):
            counts = np.bincount(sample, minlength=len(law))
            repeats = counts[counts > 0] - 1.0
            if total := repeats.sum():
                excess = rel_entr(repeats / total, law[counts > 0]).sum()
                excess -= outcome_radii(np.array([0, len(repeats)]), repeats, 0.0)[0]
                expectation += np.exp(xlogy(counts, law).sum() + total * excess)
        assert 0.2 < expectation <= 1


@pytest.mark.parametrize(
    ("points", "law"),
    [
        ([0, 1], [0.5, 0.5]),
        ([0, 1], [0.03, 0.97]),
        ([0, 0.5, 1], [0.05, 0.9, 0.05]),
        ([0, 0.9, 1], [0.1, 0.1, 0.8]),
    ],
)
def test_the_two_bounds_on_a_reward_share_one_budget_under_optional_stopping(points, law):
    points, delta = np.array(points, float), 0.9
    truth = points @ law

    def false(counts):
        n, mean = counts.sum(), points @ counts / counts.sum()
        variance = counts @ (points - mean) ** 2 / n
        low, room = least_expectations(n, np.array([mean, 1 - mean]), variance, -np.log(delta))
        return not low <= truth <= 1 - room

    assert 0 < chance_of_ever(law, 150 if len(law) == 2 else 40, false) <= delta


@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize("jackpot", [0.1, 0.5])
def test_stopping_when_the_certificate_is_false_seldom_succeeds(linear, jackpot):
    known = Knowledge(horizon=1, n_states=1, n_max_actions=1, n_min_actions=1, reward_range=(0, 1))
    known, delta = replace(known, features=np.ones((1, 1, 1, 1)), linear=linear), 0.9

    def false(counts):
        rewards = np.repeat([0.0, 1.0], counts.astype(int))[:, None]
        data = episodes(np.zeros((len(rewards), 2), int), rewards)
        certificate = certify(known, data, one_action(1), delta)
        return not certificate.lower <= jackpot <= certificate.upper

    # Two of a cell's three sets bear on its reward, and features take half of δ.
    assert (
        0 < chance_of_ever([1 - jackpot, jackpot], 40, false) <= delta * (1 - 1 / 3 / (1 + linear))
    )


@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize(("n_next", "rows"), [(8, 4_000), (300, 30_000)])
def test_a_policy_that_is_good_just_where_the_data_overshot_is_not_flattered(linear, n_next, rows):
    """The next values are chosen after the data, to fit its noise as well as any can."""
    rng, n_states = np.random.default_rng(0), n_next + 1
    known = Knowledge(
        horizon=2,
        n_states=n_states,
        n_max_actions=2,
        n_min_actions=1,
        reward_range=(0, 1),
        features=np.broadcast_to(np.eye(2)[:, None], (n_states, 2, 1, 2)),
        linear=linear,
        start=0,
        ends_early=False,
    )
    for _ in range(5):
        reached = rng.integers(1, n_states, rows)
        # The first step has one played action and no reward. At the second, action 1 pays 1.
        actions = np.column_stack([np.zeros(rows, int), rng.integers(2, size=rows)])
        states = np.column_stack([np.zeros(rows, int), reached, reached])
        data = Dataset.from_episodes(states, actions, 0 * actions, actions)
        overshot = np.bincount(reached, minlength=n_states) > rows / n_next
        policies = PolicyPair(TabularPolicy(np.eye(2)[overshot * 1]), one_action(n_states).min)
        secured = overshot.sum() / n_next
        assert overshot[reached].mean() > secured
        assert secured - 0.4 < certify(known, data, policies, 0.99).lower <= secured


@pytest.mark.parametrize("fresh", [0.02, 0.3])
def test_a_policy_that_is_good_only_at_the_points_in_the_data_is_not_flattered(fresh):
    """Play moves to one point, or with chance `fresh` to a point that never comes again."""
    rng, rows = np.random.default_rng(0), 20_000
    known = Knowledge(
        horizon=2,
        n_max_actions=2,
        n_min_actions=1,
        start_points=[[-1.0]],
        reward_range=(0, 1),
        features=lambda x: np.broadcast_to(np.eye(2)[:, None], (len(x), 2, 1, 2)),
        linear=True,
    )
    reached = rng.random(rows) * (rng.random(rows) < fresh)
    actions = np.column_stack([np.zeros(rows, int), rng.integers(2, size=rows)])
    states = np.column_stack([-np.ones(rows), reached, reached])[..., None]
    data = Dataset.from_episodes(states, actions, 0 * actions, actions)
    policies = PolicyPair(
        SimpleNamespace(probabilities=lambda h, x: np.eye(2)[1 * np.isin(x[:, 0], reached)]),
        SimpleNamespace(probabilities=lambda h, x: np.ones((len(x), 1))),
    )
    assert 0.9 - fresh < certify(known, data, policies, 0.99).lower <= 1 - fresh
