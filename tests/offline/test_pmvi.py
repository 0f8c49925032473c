from dataclasses import replace

import numpy as np
import pytest
from offline.transcription import algorithm_1, one_hot

from mg_agents import PMVI, theorem_beta
from mg_envs import (
    Dataset,
    Knowledge,
    PolicyPair,
    TabularGame,
    TabularPolicy,
    collect,
    duality_gap,
    make_game,
    predetermined,
    uniform_policies,
)


def assert_matches(agent, reference, start):
    """Values agree, and each policy is optimal in the transcription's own Q, in every state."""
    v_low, v_up, q_low, q_up = reference
    assert agent.lower_value == pytest.approx(start @ v_low[0], abs=1e-8)
    assert agent.upper_value == pytest.approx(start @ v_up[0], abs=1e-8)
    known = agent.knowledge
    secured = np.einsum("hsa,hsab->hsb", agent.policies.max.table, q_low)
    conceded = np.einsum("hsb,hsab->hsa", agent.policies.min.table, q_up)
    secured = np.where(known.min_mask, secured, np.inf).min(axis=2)
    conceded = np.where(known.max_mask, conceded, -np.inf).max(axis=2)
    live = ~known.terminal
    np.testing.assert_allclose(secured[:, live], v_low[:-1, live], rtol=0, atol=1e-8)
    np.testing.assert_allclose(conceded[:, live], v_up[:-1, live], rtol=0, atol=1e-8)


@pytest.mark.parametrize("beta", [0, 0.3, 3])
@pytest.mark.parametrize("id", ["RandomLinear-v0", "RandomTabular-v0"])
def test_a_fixed_beta_is_algorithm_1(id, beta):
    game = make_game(id, n_states=6, n_max_actions=3, n_min_actions=2, horizon=3, seed=4)
    data = collect(game, 300, policies="skewed", seed=1)
    features = game.features if "Linear" in id else one_hot(6, 3, 2)
    assert_matches(PMVI(game, beta).fit(data), algorithm_1(features, data, 3, beta), game.start)


@pytest.mark.parametrize("pool", [None, True])
def test_algorithm_1_with_masks_early_ends_and_signed_rewards(pool):
    rng = np.random.default_rng(0)
    masks = rng.random((2, 5, 3)) < 0.6
    masks[..., 1] = True
    game = TabularGame(
        rng.uniform(-2, 1, (5, 3, 3)),
        rng.dirichlet(np.ones(5), (5, 3, 3)),
        horizon=3,
        max_mask=masks[0],
        min_mask=masks[1],
        terminal=[4],
        start=[0.5, 0.5, 0, 0, 0],
        reward_range=(-2, 1),
    )
    data = collect(game, 200, seed=0)
    reference = algorithm_1(
        one_hot(5, 3, 3), data, 3, 0.7, lambda left: (-2 * left, left), tuple(masks), bool(pool)
    )
    assert_matches(PMVI(game, 0.7, pool=pool).fit(data), reference, game.start)


def test_a_basis_stands_for_its_product_with_one_hot_actions():
    game = make_game("RandomTabular-v0", n_states=5, n_min_actions=2, horizon=3)
    data, basis = collect(game, 200, seed=0), np.random.default_rng(0).random((5, 3)) / 2
    product = np.einsum("sm,abj->sabjm", basis, one_hot(1, 3, 2)[0]).reshape(5, 3, 2, -1)
    reference = algorithm_1(product, data, 3, 0.2)
    for features in (lambda states: basis[states], lambda states: product[states], product):
        assert_matches(PMVI(game, 0.2, features=features).fit(data), reference, game.start)


def test_algorithm_1_with_continuous_states():
    game = make_game("ContinuousLinear-v0", n_atoms=8, horizon=3, start_points=[[0.25, -0.5]])
    data = collect(game, 200, seed=0)

    def indices(points):
        return (points[:, None] == game.points).all(axis=2).argmax(axis=1)

    numbered = replace(data, states=indices(data.states), next_states=indices(data.next_states))
    v_low, v_up, q_low, _ = algorithm_1(game.features, numbered, 3, 0.2)
    agent = PMVI(game, 0.2).fit(data)
    assert (agent.lower_value, agent.upper_value) == pytest.approx((v_low[0, 0], v_up[0, 0]), 1e-9)
    for step in range(3):
        played = agent.policies.max.probabilities(step, game.points)
        secured = np.einsum("sa,sab->sb", played, q_low[step]).min(axis=1)
        np.testing.assert_allclose(secured, v_low[step], rtol=0, atol=1e-8)


def test_the_gaps_of_proposition_4_2():
    games = [make_game("CoveragePair-v0", which=which) for which in (1, 2)]
    for p, q in np.random.default_rng(0).dirichlet(np.ones(3), (50, 2)):
        pair = PolicyPair(TabularPolicy([p]), TabularPolicy([q]))
        assert duality_gap(games[0], pair) == pytest.approx(2 - p[1] - q[1])
        assert duality_gap(games[1], pair) == pytest.approx(p[0] + q[0] + p[1] + q[1])


@pytest.mark.parametrize("beta", [None, 1.0])
def test_covering_the_equilibrium_alone_fails_in_one_of_the_two_games(beta):
    games = [make_game("CoveragePair-v0", which=which) for which in (1, 2)]
    pairs = [PMVI(g, beta).fit(collect(g, 100, policies="paper", seed=0)).policies for g in games]
    np.testing.assert_array_equal(pairs[0].max.table, pairs[1].max.table)
    assert max(map(duality_gap, games, pairs)) >= 1 - 1e-9


@pytest.mark.parametrize("beta", [None, 1.0])
@pytest.mark.parametrize("which", [1, 2])
def test_the_coverage_of_equation_4_4_recovers_the_equilibrium(which, beta):
    game = make_game("CoveragePair-v0", which=which)
    row_and_column = [cell for cell in np.ndindex(3, 3) if which in cell]
    data = collect(game, 500, policies=predetermined(game, row_and_column), seed=0)
    policies = PMVI(game, beta).fit(data).policies
    assert duality_gap(game, policies) < 1e-9
    np.testing.assert_allclose(policies.max.table[0, 0], np.eye(3)[which], atol=1e-9)


def test_the_theorems_beta_clips_everything():
    game = make_game("RandomLinear-v0")
    beta = theorem_beta(game, 10_000, delta=0.05)
    assert beta == pytest.approx(16 * 5 * np.sqrt(np.log(2 * 16 * 10_000 * 5 / 0.05)))
    agent = PMVI(game, beta).fit(collect(game, 10_000, seed=0))
    assert (agent.lower_value, agent.upper_value) == pytest.approx((0, 5))
    uniform = duality_gap(game, uniform_policies(game))
    assert duality_gap(game, agent.policies) == pytest.approx(uniform)


def test_the_theorems_beta_counts_one_hot_cells():
    beta = theorem_beta(make_game("RandomTabular-v0"), 100, delta=0.1, c=2)
    assert beta == pytest.approx(2 * 90 * 5 * np.sqrt(np.log(2 * 90 * 100 * 5 / 0.1)))


def test_one_hot_features_never_become_a_matrix():
    """A million features would need 8 TB as a Gram matrix."""
    known = Knowledge(horizon=2, n_states=250_000, n_max_actions=2, n_min_actions=2, start=7)
    data = Dataset.from_episodes(
        [[7, 249_999, 0]] * 4, [[0, 0], [0, 0], [1, 1], [1, 1]], [[0, 0], [1, 1]] * 2,
        [[0, 1], [0, 1], [0, 0], [0, 0]],
    )  # fmt: skip
    for beta in (None, 0.1):
        table = PMVI(known, beta).fit(data).policies.max.table
        np.testing.assert_allclose(table[1, [249_999, 5]], [[1, 0], [0.5, 0.5]])


@pytest.mark.parametrize("beta", [-1, float("nan"), float("inf"), "theory"])
def test_a_bad_beta_is_refused(beta):
    with pytest.raises(ValueError, match="beta is"):
        PMVI(make_game("CoveragePair-v0"), beta)
