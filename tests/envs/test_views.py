import gc
import weakref
from functools import partial

import gymnasium as gym
import numpy as np
import pettingzoo
import pytest
from gymnasium.vector import AutoresetMode
from pettingzoo.utils import parallel_to_aec

import mg_envs
from mg_envs import GameEnv, TabularGame, TabularPolicy
from mg_envs.envs.single import GymEnv
from mg_envs.envs.vector import GymVectorEnv
from mg_envs.models.sealed import finished
from mg_envs.spec.observations import decode


def masked_game():
    """One step. Max may not play 0, min may not play 3, and the reward is 10 a + b."""
    rewards = 10.0 * np.arange(3)[:, None] + np.arange(4)
    masks = {"max_mask": [[0, 1, 1]], "min_mask": [[1, 1, 1, 0]]}
    return TabularGame([rewards], np.ones((1, 3, 4, 1)), horizon=1, **masks)


def corridor():
    """Action 0 stays and action 1 leaves for the terminal state. Each step pays 1."""
    transitions = np.broadcast_to(np.eye(2)[None, :, None], (2, 2, 1, 2))
    return TabularGame(np.ones((2, 2, 1)), transitions, horizon=3, terminal=[1])


def one_step(env, action):
    env.reset()
    return env.step(action)


@pytest.mark.parametrize("wrong", [0, 3, -1, 1.0, "1", None, 2**70])
def test_an_illegal_action_is_refused_and_the_episode_goes_on(wrong):
    env = GameEnv(masked_game())
    env.reset()
    with pytest.raises(ValueError, match=r"player_0 .* may play \[1, 2\]"):
        env.step({"player_0": wrong, "player_1": 0})
    assert env.step({"player_0": 2, "player_1": 1})[1] == {"player_0": 21, "player_1": -21}
    with pytest.raises(RuntimeError, match="reset"):
        env.step({"player_0": 2, "player_1": 1})


def test_aec_refuses_an_illegal_action_on_its_own_turn():
    env = pettingzoo.make("aec", "mg_envs/Goofspiel-v0")
    env.reset(seed=0)
    env.step(0)
    env.step(0)
    with pytest.raises(ValueError, match="player_0"):
        env.step(0)
    env.step(1)
    env.step(1)
    assert env.last()[4]["action_mask"].tolist() == [0, 0, 1, 1]


def test_aec_turns_match_pettingzoos_own_conversion():
    ours = pettingzoo.make("aec", "mg_envs/Goofspiel-v0")
    theirs = parallel_to_aec(mg_envs.make("Goofspiel-v0"))
    with pytest.raises(RuntimeError, match="reset"):
        ours.agent_iter()
    for seed in range(3):
        ours.reset(seed=seed)
        theirs.reset(seed=seed)
        for turn, (agent, same) in enumerate(
            zip(ours.agent_iter(), theirs.agent_iter(), strict=True)
        ):
            seen = ours.last()
            np.testing.assert_equal(
                (agent, seen, ours.rewards), (same, theirs.last(), theirs.rewards)
            )
            action = None if seen[2] else np.flatnonzero(seen[4]["action_mask"])[-(turn % 2)]
            ours.step(action)
            theirs.step(action)
    with pytest.raises(RuntimeError, match="reset"):
        ours.step(0)


def test_the_default_opponents_move_is_independent_of_the_transition():
    game = TabularGame(np.zeros((2, 2, 3)), np.full((2, 2, 3, 2), [0.3, 0.7]), horizon=2)
    envs, n = GymVectorEnv(game, 30_000), 30_000
    envs.reset(seed=0)
    infos = envs.step(np.zeros(n, int))[4]
    shares = np.bincount(2 * infos["min_action"] + infos["state"]) / n
    np.testing.assert_allclose(shares, np.tile([0.3, 0.7], 3) / 3, atol=0.01)


def test_an_illegal_action_becomes_a_uniform_legal_one_in_every_view():
    game, n = masked_game(), 3000
    single, parallel = GymEnv(game, player="both"), GameEnv(game, replace_illegal=True)
    vector = GymVectorEnv(game, n, player="both")
    for env in (single, parallel, vector):
        env.reset(seed=0)
    for a, b, expected in (
        (0, 2, [12, 22]),
        (1, 3, [10, 11, 12]),
        (0, 3, [10, 11, 12, 20, 21, 22]),
    ):
        actions = {"player_0": a, "player_1": b}
        for rewards in (
            [one_step(single, 4 * a + b)[1] for _ in range(n)],
            [one_step(parallel, actions)[1]["player_0"] for _ in range(n)],
            one_step(vector, np.full(n, 4 * a + b))[1],
        ):
            values, counts = np.unique(rewards, return_counts=True)
            assert values.tolist() == expected
            np.testing.assert_allclose(counts / n, 1 / len(expected), atol=0.04)


@pytest.mark.parametrize(
    ("player", "mask"),
    [("max", [0, 1, 1]), ("min", [1, 1, 1, 0]), ("both", [0, 0, 0, 0, 1, 1, 1, 0, 1, 1, 1, 0])],
)
def test_masks_suit_pettingzoo_and_maskable_ppo(player, mask):
    env, envs = GymEnv(masked_game(), player=player), GymVectorEnv(masked_game(), 2, player=player)
    given = env.reset()[1]["action_mask"]
    assert mask[env.action_space.sample(given)]
    assert given.tolist() == env.action_masks().tolist() == mask
    assert envs.reset()[1]["action_mask"].tolist() == envs.action_masks().tolist() == [mask] * 2


def test_the_min_player_gets_its_own_reward_against_the_current_opponent():
    env = GymEnv(masked_game(), player="min", opponent="nash")
    assert one_step(env, 1)[1] == -21
    env.set_opponent(TabularPolicy([[0, 1, 0]]))
    _, reward, _, _, info = one_step(env, 2)
    assert (reward, info["max_action"], info["min_action"]) == (-12, 1, 2)


def test_a_solution_or_an_agent_serves_as_the_opponent():
    game = masked_game()
    assert one_step(GymEnv(game, player="min", opponent=mg_envs.solve(game)), 1)[1] == -21


def test_copies_share_a_game_and_its_solution_only_if_the_arguments_fix_it():
    make = partial(gym.make, "mg_envs/RandomTabular-v0", opponent="nash")
    one, same, another = make(seed=3), make(seed=3), make(seed=4)
    assert one.game is same.game
    assert one.min_play is same.min_play
    assert another.game.fingerprint != one.game.fingerprint
    assert make(seed=None).game.fingerprint != make(seed=None).game.fingerprint

    same.set_opponent("uniform")
    np.testing.assert_allclose(
        one.opponent.table, mg_envs.solve(one).policies.min.table, atol=1e-12
    )
    game = weakref.ref(one.game)
    del one, same
    gc.collect()
    assert game() is None


def test_results_are_fresh_at_every_call():
    env = mg_envs.make("Goofspiel-v0")
    observations, infos = env.reset(seed=0)
    observations["player_0"][:], infos["player_0"]["action_mask"][:] = 7, 0
    again, infos = env.reset(seed=0)
    np.testing.assert_array_equal(again["player_0"], observations["player_1"])
    assert infos["player_0"]["action_mask"].all()


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("limit", [1, 2, 3, 99])
def test_autoreset_and_truncation_match_gymnasiums_own_vector_environment(mode, limit):
    ours = GymVectorEnv(corridor(), 4, autoreset_mode=mode, max_episode_steps=limit)
    makers = [lambda: gym.wrappers.TimeLimit(GymEnv(corridor()), limit)] * 3
    makers.append(lambda: GymEnv(corridor(), max_episode_steps=limit))
    theirs = gym.vector.SyncVectorEnv(makers, autoreset_mode=mode)
    ours, theirs = (gym.wrappers.vector.DictInfoToList(envs) for envs in (ours, theirs))
    np.testing.assert_equal(ours.reset(seed=0), theirs.reset(seed=0))
    for actions in (np.random.default_rng(0).random((30, 4)) < 0.3).astype(int):
        result = ours.step(actions)
        np.testing.assert_equal(result, theirs.step(actions))
        if mode is AutoresetMode.DISABLED and (over := result[2] | result[3]).any():
            with pytest.raises(gym.error.ResetNeeded):
                ours.step(actions)
            fresh = [envs.reset(options={"reset_mask": over}) for envs in (ours, theirs)]
            np.testing.assert_equal(*fresh)


def test_a_vector_environment_follows_its_seed():
    def play(seed):
        envs = gym.make_vec("mg_envs/Soccer-v0", 16)
        envs.reset(seed=seed)
        return np.array([envs.step(np.full(16, 3))[0] for _ in range(30)])

    np.testing.assert_array_equal(play(0), play(0))
    assert not np.array_equal(play(0), play(1))


def test_a_small_table_game_shows_its_state_and_step_one_hot_in_every_view():
    game = corridor()
    expected = [2**-15, 2**-24, np.float32(1 / 3), 0, 1, 0, 1, 0, 0]
    assert one_step(GymEnv(game), 1)[0].tolist() == expected
    assert one_step(GymVectorEnv(game), [1])[0].tolist() == [expected]
    assert game.observer.batch(1, np.array([1])).tolist() == [expected]


def test_observations_address_the_states_of_a_large_game_exactly():
    envs = gym.make_vec("mg_envs/Pursuit-v0", 64, size=18)
    assert envs.game.n_states > 100_000
    assert envs.single_observation_space.shape[0] < 32
    envs.reset(seed=0)
    for _ in range(20):
        observations, *_, infos = envs.step(envs.action_space.sample())
        np.testing.assert_array_equal(decode(observations)[:2], (infos["step"], infos["state"]))


def test_every_view_renders_up_to_the_terminal_state(capsys):
    game, board = corridor(), np.ones((2, 2, 3), np.uint8)
    finished(game, picture=[board, None].__getitem__)
    env = GymEnv(game, render_mode="rgb_array")
    assert one_step(env, 1)[4]["state"] == 1
    assert env.render() is board

    envs = gym.make_vec("mg_envs/Soccer-v0", 3, render_mode="ansi")
    states = envs.reset(seed=0)[1]["state"]
    assert envs.render() == tuple(map(envs.game.describe, states))

    watched = mg_envs.make("Soccer-v0", render_mode="human")
    state = watched.reset()[1]["player_0"]["state"]
    assert watched.game.describe(state) in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"player": "mni"}, ValueError, "Did you mean 'min'"),
        ({"opponent": "nsah"}, ValueError, "Did you mean 'nash'"),
        ({"opponent": np.ones(3)}, TypeError, "ndarray as a policy"),
        ({"opponent": TabularPolicy([[0, 0, 0, 1]])}, ValueError, "illegal"),
        ({"opponent": TabularPolicy([[1, 0]])}, ValueError, "shape"),
        ({"player": "both", "opponent": "nash"}, ValueError, "no opponent"),
        ({"render_mode": "rgb_array"}, TypeError, "no board"),
        ({"render_mode": "text"}, ValueError, "render_mode"),
        ({"horizon": 3}, TypeError, "already built"),
    ],
)
@pytest.mark.parametrize("view", [GymEnv, GymVectorEnv])
def test_bad_options_are_explained(view, options, error, message):
    with pytest.raises(error, match=message):
        view(masked_game(), **options)


@pytest.mark.parametrize("action", [-1, 3, 0.5, [0, 1]])
def test_an_action_outside_the_space_is_an_error(action):
    for env, given in ((GymEnv(masked_game()), action), (GymVectorEnv(masked_game()), [action])):
        with pytest.raises(gym.error.ResetNeeded):
            env.step(given)
        with pytest.raises(ValueError, match="expected"):
            one_step(env, given)


def test_too_many_copies_are_refused_before_allocating():
    with pytest.raises(ValueError, match="memory"):
        gym.make_vec("mg_envs/Soccer-v0", 10**12)


def test_a_stepped_environment_lets_go_of_its_tables():
    env = GymEnv(corridor())
    one_step(env, 0)
    table = weakref.ref(env.game.dynamics.cumulative)
    del env
    gc.collect()
    assert table() is None


def test_the_registries_step_limits_truncate():
    envs = mg_envs.RecordEpisodes(gym.make_vec("mg_envs/RandomTabular-v0", 2, max_episode_steps=2))
    envs.reset(seed=0)
    ends = [np.concatenate(envs.step([0, 0])[2:4]).tolist() for _ in range(5)]
    assert ends == [[False, False, cut, cut] for cut in (False, True, False, False, True)]
    assert envs.dataset().steps.tolist() == [0, 1] * 4
    assert not envs.dataset().terminal.any()

    for kind, convert in (("parallel", parallel_to_aec), ("aec", lambda env: env)):
        env, seen = convert(pettingzoo.make(kind, "mg_envs/RandomTabular-v0", max_cycles=2)), []
        for _ in range(2):
            env.reset(seed=0)
            for _ in env.agent_iter():
                seen.append(env.last()[2:4])
                env.step(None if any(seen[-1]) else 0)
        assert seen == ([(False, False)] * 4 + [(False, True)] * 2) * 2
    with pytest.raises(ValueError, match="max_cycles"):
        mg_envs.make("Soccer-v0", max_cycles=0)


def test_a_list_of_seeds_may_leave_some_out():
    envs = gym.make_vec("mg_envs/Soccer-v0", 2)

    def play(seed):
        envs.reset(seed=seed)
        return [envs.step([3, 3])[4]["state"][0] for _ in range(30)]

    assert play([1, None]) == play([1, None]) != play([2, None])
    assert play([None, None]) != play([None, None])
    with pytest.raises(ValueError, match="for each copy"):
        play([1, 2, 3])


@pytest.mark.parametrize("wrap", [lambda env: env, mg_envs.RecordEpisodes])
def test_the_spec_follows_the_opponent(wrap):
    env = wrap(gym.make("mg_envs/RockPaperScissors-v0", opponent=TabularPolicy([[1, 0, 0]])))
    assert one_step(env.spec.make(), 0)[4]["min_action"] == 0
    env.unwrapped.set_opponent(TabularPolicy([[0, 0, 1]]))
    assert one_step(env.spec.make(), 0)[4]["min_action"] == 2
    env.unwrapped.set_opponent("nash")
    assert env.spec.kwargs["opponent"] == "nash"
