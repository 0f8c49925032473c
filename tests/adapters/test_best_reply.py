import numpy as np
import pettingzoo
import pytest
import torch
from third_party import Duel

import mg_envs
from mg_agents import estimate_exploitability, exploitability
from mg_envs import TabularPolicy

QUICK = {"timesteps": 2048, "episodes": 200, "seed": 0, "n_steps": 8, "batch_size": 128}


@pytest.fixture(autouse=True)
def one_thread():
    torch.set_num_threads(1)


@pytest.mark.parametrize("player", ["max", "min"])
def test_the_gain_is_the_exact_exploitability(player):
    game = mg_envs.make_game("Matrix-v0", payoffs=((2000, -1000), (-1000, 1000)), horizon=3)
    policy = TabularPolicy([[0.8, 0.2]])
    found = estimate_exploitability(game, policy, player, level=0.999, **QUICK)
    exact = exploitability(game, policy, player)
    assert 0.6 * exact < found.lower_bound < exact < found.high


def test_an_equilibrium_is_not_accused():
    game = mg_envs.make_game("Inspection-v0")
    found = estimate_exploitability(game, "nash", level=0.999, **QUICK | {"timesteps": 256})
    assert found.lower_bound == 0 < found.high


def test_a_pair_in_anyones_environment_needs_no_value():
    # In each of three rounds the best replies win 2 against column 0, and 1 against the first row.
    found = estimate_exploitability(Duel(), (lambda _: 1, lambda _: 0), **QUICK | {"episodes": 40})
    assert found.gain == 9
    np.testing.assert_array_equal(found.matches["min"].returns, -3)


def test_what_is_missing_is_asked_for_before_any_training():
    with pytest.raises(ValueError, match="nash_value="):
        estimate_exploitability(Duel(), "uniform", "max")
    with pytest.raises(ValueError, match='player="max"'):
        estimate_exploitability(Duel(), lambda _: 1)


TINY = {"timesteps": 1, "episodes": 2, "seed": 0, "n_steps": 8, "batch_size": 16, "n_epochs": 1}


def test_a_shortened_game_is_not_measured_from_the_whole_games_value():
    env = mg_envs.make("Matrix-v0", payoffs=((1, 1), (1, 1)), horizon=9, max_cycles=2)
    with pytest.raises(ValueError, match="nash_value="):
        estimate_exploitability(env, "nash", "max", **TINY)
    assert estimate_exploitability(env, "nash", "max", nash_value=2, **TINY).gain == 0


def test_the_step_limit_of_an_open_ended_game_is_no_gain():
    game = mg_envs.TabularGame(np.ones((1, 1, 1)), np.ones((1, 1, 1, 1)), discount=0.5)
    assert estimate_exploitability(game, "nash", "max", **TINY).gain == pytest.approx(0, abs=1e-5)


def test_max_steps_counts_both_players_turns_in_training():
    def first_free(observation, mask):
        assert observation["observation"].sum() < 3
        return mask.argmax()

    env = pettingzoo.make("aec", "classic/tictactoe-v3")
    both = {"player_2": first_free, "player_1": first_free}
    found = estimate_exploitability(env, both, max_steps=3, max_agent="player_2", **TINY)
    assert [match.truncated for match in found.matches.values()] == [2, 2]
