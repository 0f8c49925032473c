import numpy as np
import pettingzoo
import pytest
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test

import mg_envs
from mg_agents.cli import main
from mg_envs.games.board import COLOURS

ID = "ContinuousPursuit-v0"


def returns(pursue, episodes):
    env, totals = mg_envs.make(ID), np.zeros(episodes)
    for episode in range(episodes):
        seen, _ = env.reset(seed=episode)
        while env.agents:
            moves = {
                "player_0": pursue(env, seen["player_0"]),
                "player_1": env.flee(seen["player_1"]),
            }
            seen, rewards, _, truncations, _ = env.step(moves)
            assert sum(rewards.values()) == 0
            assert not any(truncations.values())
            totals[episode] += rewards["player_0"]
    return totals


def test_a_chase_always_catches_the_fleeing_evader_and_random_play_seldom_does():
    rng = np.random.default_rng(0)
    assert (returns(lambda env, seen: env.chase(seen), 300) > 0).all()
    at_random = returns(lambda env, seen: rng.integers(5), 200)
    assert (at_random > 0).mean() < 0.1
    np.testing.assert_allclose(at_random[at_random <= 0], -1)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_pettingzoo_accepts_both_forms():
    parallel_api_test(pettingzoo.make("parallel", f"mg_envs/{ID}"), num_cycles=50)
    parallel_seed_test(lambda: mg_envs.make(ID), num_cycles=20)
    api_test(pettingzoo.make("aec", f"mg_envs/{ID}"), num_cycles=50)


def test_the_picture_shows_each_player_where_it_is():
    env = mg_envs.make(ID, render_mode="rgb_array")
    seen, picture = env.reset(seed=1)[0]["player_0"], env.render()
    for place, colour in zip(seen[:4].reshape(2, 2), COLOURS, strict=True):
        assert tuple(picture[tuple((place * len(picture)).astype(int))]) == colour


def test_exact_tools_give_the_reason_and_list_shows_it(capsys):
    with pytest.raises(ValueError, match="real-valued states"):
        mg_envs.make_game(ID)
    with pytest.raises(TypeError, match="is a simulator"):
        mg_envs.solve(mg_envs.make(ID))
    main(["list", ID])
    assert "evader_speed" in capsys.readouterr().out


def test_bad_input_is_named_and_changes_nothing():
    for bad in ({"reach": 0.5}, {"horizon": None}, {"evader_speed": -1}, {"sped": 1}):
        with pytest.raises((ValueError, TypeError), match=next(iter(bad))):
            mg_envs.make(ID, **bad)
    env = mg_envs.make(ID, max_cycles=1)
    before = env.reset(seed=0)[0]["player_0"]
    with pytest.raises(ValueError, match="player_1"):
        env.step({"player_0": 0, "player_1": -1})
    np.testing.assert_array_equal(env.state(), before)
    _, _, ended, cut, _ = env.step({"player_0": 4, "player_1": 4})
    assert (cut["player_0"], ended["player_0"], env.agents) == (True, False, [])
