from dataclasses import replace

import numpy as np
import pytest
from drawn_games import draw_arrays
from scipy.optimize import linprog

import mg_envs
from mg_envs import LinearGame, TabularGame, collect, predetermined, relative_uncertainty


def plays(game, counts):
    cells = [cell for cell, count in np.ndenumerate(counts) for _ in range(count)]
    return collect(game, len(cells), policies=predetermined(game, cells), seed=0)


def transcription(game, widths):
    """Equation 4.1 with two `linprog` calls for each step, state and player."""
    totals, states = [], np.arange(game.n_states)
    for sign in (1, -1):
        value, cost = np.zeros((2, game.n_states))
        for h in range(game.horizon)[::-1]:
            q = sign * game.rewards[h] + game.expected_next(h, value, states)
            u = widths[h] + game.expected_next(h, cost, states)
            for s in np.flatnonzero(~game.terminal):
                legal = np.ix_(game.max_mask[s], game.min_mask[s])
                payoffs, costs = (x[s][legal].T if sign > 0 else x[s][legal] for x in (q, u))
                m, n = payoffs.shape
                last, ones = np.eye(n + 1)[n], np.ones((m, 1))
                simplex = {"A_eq": [1 - last], "b_eq": [1], "bounds": [(0, 1)] * n + [(None, None)]}
                value[s] = -linprog(-last, np.hstack([-payoffs, ones]), np.zeros(m), **simplex).fun
                matrix = np.block([[costs, -ones], [-payoffs, 0 * ones]])
                cost[s] = linprog(last, matrix, np.repeat([0, 1e-11 - value[s]], m), **simplex).fun
        totals.append(game.start @ cost)
    return max(totals)


@pytest.mark.parametrize("seed", range(10))
def test_equation_b1(seed):
    game = mg_envs.make_game("CoveragePair-v0")
    counts = np.random.default_rng(seed).integers(0, 30, (3, 3))
    fewest = min(counts[1].min(), counts[:, 1].min())
    assert relative_uncertainty(game, plays(game, counts)) == pytest.approx((1 + fewest) ** -0.5)


def test_the_infimum_picks_the_best_covered_equilibrium():
    game = mg_envs.make_game("Matrix-v0", payoffs=np.zeros((2, 2)))
    assert relative_uncertainty(game, plays(game, [[99, 99], [99, 0]])) == pytest.approx(0.1)
    # With the diagonal alone covered, both players do best to mix evenly.
    assert relative_uncertainty(game, plays(game, [[99, 0], [0, 99]])) == pytest.approx(0.55)


def test_a_payoff_that_is_only_slightly_better_breaks_the_tie():
    game = mg_envs.make_game("Matrix-v0", payoffs=[[1.0], [1.0 + 1e-7]])
    assert relative_uncertainty(game, plays(game, [[99], [3]])) == pytest.approx(0.5)
    game = mg_envs.make_game("Matrix-v0", payoffs=[[1.0, 1.0], [1.0 + 1e-7] * 2])
    assert relative_uncertainty(game, plays(game, [[99, 99], [99, 3]])) == pytest.approx(0.5)


@pytest.mark.parametrize("seed", range(16))
def test_it_matches_a_transcription_on_games_full_of_ties(seed):
    arrays = draw_arrays(seed)
    transitions = arrays["transitions"]
    arrays["rewards"] = np.sign(np.round(arrays["rewards"] / 3))
    arrays["transitions"] = transitions == transitions.max(axis=-1, keepdims=True)
    game = TabularGame(**arrays)
    data, visits = collect(game, 300, policies="skewed", seed=seed), np.zeros(game.rewards.shape)
    np.add.at(visits, (data.steps, data.states, data.max_actions, data.min_actions), 1)
    expected = transcription(game, (1 + visits) ** -0.5)
    assert relative_uncertainty(game, data) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("pool", [False, True])
def test_it_matches_a_transcription_on_a_linear_game(pool):
    game = mg_envs.make_game("RandomLinear-v0", n_states=5, horizon=3, dimension=6)
    data, widths = collect(game, 200, seed=0), []
    for step in range(game.horizon):
        rows = data[(data.steps == step) | pool]
        x = game.features[rows.states, rows.max_actions, rows.min_actions]
        inverse = np.linalg.inv(np.eye(6) + x.T @ x)
        widths.append(np.sqrt(((game.features @ inverse) * game.features).sum(axis=-1)))
    assert relative_uncertainty(game, data, pool=pool) == pytest.approx(transcription(game, widths))


def test_a_game_on_points_agrees_with_the_same_game_on_indices():
    game = mg_envs.make_game("ContinuousLinear-v0", n_atoms=20)
    twin = LinearGame(game.features, game.theta, game.mu, start=game.start)
    found = [relative_uncertainty(each, collect(each, 500, seed=0)) for each in (game, twin)]
    assert found[0] == pytest.approx(found[1])


def test_with_no_data_it_is_the_horizon_and_data_without_steps_is_pooled():
    game = mg_envs.make_game("RandomTabular-v0", stationary=True)
    assert relative_uncertainty(game, collect(game, 0)) == pytest.approx(game.horizon)
    data = collect(game, 100, seed=0)
    pooled = relative_uncertainty(game, replace(data, steps=None))
    assert pooled == relative_uncertainty(game, data, pool=True) < relative_uncertainty(game, data)


def test_the_near_ties_of_soccer_are_handled():
    game = mg_envs.make_game("Soccer-v0", horizon=12)
    assert 0 < relative_uncertainty(game, collect(game, 10_000, seed=0)) < 12


def test_a_dataset_of_another_game_is_refused():
    game, other = (mg_envs.make_game("RandomTabular-v0", seed=seed) for seed in (0, 1))
    with pytest.raises(ValueError, match="another game"):
        relative_uncertainty(game, collect(other, 5, seed=0))


def test_points_without_steps_are_pooled():
    game = mg_envs.make_game("ContinuousLinear-v0", n_atoms=20, stationary=True)
    data = collect(game, 50, seed=0)
    pooled = relative_uncertainty(game, data, pool=True)
    assert relative_uncertainty(game, data.changed(steps=None)) == pytest.approx(pooled)
