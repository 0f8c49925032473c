import copy
from contextlib import closing

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import supersuit
import torch
from drawn_games import draw_game
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy as evaluate_maskable
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecMonitor, VecNormalize

import mg_agents
import mg_envs
from mg_agents.adapters.sb3 import SB3Policy, exploitability
from mg_agents.adapters.sb3_callback import ExploitabilityCallback
from mg_agents.adapters.sb3_vec_env import SB3VecEnv
from mg_envs import PolicyPair, best_response, duality_gap, policy_value, solve, uniform_policies
from mg_envs.envs.single import GymEnv
from mg_envs.envs.vector import GymVectorEnv


@pytest.fixture(autouse=True)
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def measured(model, env, evaluate=evaluate_policy, episodes=3000, **options):
    """Return the mean return in SB3's own loop, and 4.5 standard errors."""
    mean, deviation = evaluate(model, env, episodes, warn=False, **options)
    return mean, 4.5 * deviation / np.sqrt(episodes) + 1e-5


def opinionated(algorithm, env):
    """Return an untrained model whose play is far from uniform and depends on the state."""
    model = algorithm("MlpPolicy", env, seed=0, **({"buffer_size": 1} if algorithm is DQN else {}))
    for weights in model.policy.parameters():
        torch.nn.init.normal_(weights, std=0.3)
    return model


@pytest.mark.parametrize("evaluate", [evaluate_policy, evaluate_maskable])
@pytest.mark.parametrize("id", ["ONeill-v0", "Goofspiel-v0", "ContinuousLinear-v0"])
def test_our_policies_earn_their_exact_value_in_evaluate_policy(id, evaluate):
    game = mg_envs.make_game(id)
    nash = solve(game)
    # A best response to the argmax would punish a policy that did not sample.
    likeliest = np.eye(game.n_max_actions)[nash.policies.max.table.argmax(axis=2)]
    punisher = best_response(game, mg_envs.TabularPolicy(likeliest), "min").policy
    env = SB3VecEnv(game, 100, opponent=punisher)
    env.seed(0)
    mean, error = measured(nash.policies.max.seed(1), env, evaluate)
    assert abs(mean - policy_value(game, PolicyPair(nash.policies.max, punisher))) < error


@pytest.mark.parametrize(
    ("algorithm", "deterministic"),
    [
        (PPO, False),
        (PPO, True),
        (A2C, False),
        (DQN, True),
        (MaskablePPO, False),
        (MaskablePPO, True),
    ],
)
def test_a_model_is_scored_as_it_plays_in_a_masked_game(algorithm, deterministic):
    game = mg_envs.make_game("OshiZumo-v0")
    env = SB3VecEnv(game, 200, player="min")
    model = opinionated(algorithm, env)
    policy = SB3Policy(model, game, deterministic=deterministic and algorithm is not DQN)
    recorder = mg_envs.RecordEpisodes(env)
    evaluate = evaluate_maskable if algorithm is MaskablePPO else evaluate_policy
    mean, error = measured(model, recorder, evaluate, deterministic=deterministic)
    assert abs(mean + policy_value(game, PolicyPair(env.opponent, policy))) < error

    data = recorder.dataset()
    data = data[data.steps == 2]
    stated = policy.probabilities(2, data.states)
    assert (stated[np.arange(len(data)), data.min_actions] > 0).all()
    played = np.bincount(data.min_actions, minlength=game.n_min_actions) / len(data)
    np.testing.assert_allclose(played, stated.mean(axis=0), atol=2.25 / np.sqrt(len(data)))


def test_normalised_observations_are_taken_into_account():
    game = mg_envs.make_game("RandomTabular-v0")
    env = VecNormalize(SB3VecEnv(game, 200), norm_reward=False)
    model = opinionated(PPO, env)
    measured(model, env, episodes=400)
    env.training = False
    mean, error = measured(model, env)
    policy = SB3Policy(model, env, deterministic=True)
    assert abs(mean - policy_value(game, PolicyPair(policy, env.opponent))) < error


@pytest.mark.parametrize("id", ["Goofspiel-v0", "ContinuousLinear-v0"])
def test_models_serve_as_opponents_and_in_the_exact_and_offline_tools(id, tmp_path):
    env = gym.make(f"mg_envs/{id}")
    opinionated(PPO, env).save(tmp_path / "max")
    max_model = PPO.load(tmp_path / "max")
    min_model = opinionated(A2C, gym.make(f"mg_envs/{id}", player="min", opponent=max_model))
    pair = PolicyPair(SB3Policy(max_model, env), SB3Policy(min_model, env))
    gap = duality_gap(env, pair)
    assert gap == pytest.approx(exploitability(env, max_model) + exploitability(env, min_model))
    assert mg_agents.certify(env, mg_envs.collect(env, 500, seed=0), pair).gap >= gap > 0

    data = mg_envs.collect(env, 4000, policies=pair, seed=0)
    returns = np.bincount(data.episodes, data.rewards)
    assert abs(returns.mean() - policy_value(env, pair)) < 4.5 * returns.std() / np.sqrt(4000)
    facing = SB3VecEnv(id, 200, player="min", opponent=max_model)
    facing.seed(0)
    mean, error = measured(pair.min.seed(1), facing)
    assert abs(mean + policy_value(env, pair)) < error


@pytest.mark.filterwarnings("error")
def test_an_opponent_is_a_snapshot_that_can_be_copied():
    model = A2C("MlpPolicy", gym.make("mg_envs/Inspection-v0", player="min"), seed=0).learn(10)
    env = gym.make("mg_envs/Inspection-v0", opponent=model)
    before = exploitability(env, model)
    model.learn(50)
    assert exploitability(env, model) != pytest.approx(before)
    for same in (env, copy.deepcopy(env), gym.wrappers.OrderEnforcing(env).spec.make().unwrapped):
        assert exploitability(env, same.opponent, "min") == pytest.approx(before)


def test_a_model_of_another_game_or_of_no_known_player_is_refused():
    game = mg_envs.make_game("Soccer-v0")
    model = opinionated(PPO, gym.make("mg_envs/ONeill-v0"))
    with pytest.raises(ValueError, match="Train it as that player"):
        SB3Policy(model, game)
    with pytest.raises(ValueError, match="Pass player="):
        SB3Policy(opinionated(PPO, GymEnv(game, player="both")), game)
    with pytest.raises(ValueError, match="Pass player="):
        exploitability(game, uniform_policies(game).max)


@pytest.mark.parametrize("view", [GymEnv, GymVectorEnv, SB3VecEnv])
def test_a_policy_is_scored_as_the_side_that_its_environment_plays(view):
    game = mg_envs.make_game("Inspection-v0")
    policy = uniform_policies(game).min
    scored = exploitability(view(game, player="min"), policy)
    assert scored == pytest.approx(best_response(game, policy, "max").value + 3 / 8)


def test_a_saved_model_remembers_its_side(tmp_path):
    model = opinionated(PPO, SB3VecEnv("RandomTabular-v0", player="min"))
    model.save(tmp_path / "model")
    loaded, as_max = PPO.load(tmp_path / "model"), gym.make("mg_envs/RandomTabular-v0")
    right = exploitability(as_max, model, "min")
    assert exploitability(as_max, loaded) == exploitability(as_max.game, loaded) == right
    assert exploitability(as_max, loaded, "max") != pytest.approx(right)

    attached = PPO.load(tmp_path / "model", env=as_max, n_steps=64)
    assert exploitability(as_max, attached) == right
    attached.learn(64, callback := ExploitabilityCallback())
    assert callback.history[-1].exploitability == exploitability(as_max, attached, "max")
    with pytest.raises(ValueError, match="Pass player="):
        exploitability(as_max, attached)


@pytest.mark.parametrize("algorithm", [A2C, DQN])
def test_a_model_that_lost_its_normaliser_is_refused(algorithm, tmp_path):
    env = VecNormalize(SB3VecEnv("Goofspiel-v0", 4))
    model = opinionated(algorithm, env).learn(40)
    model.save(tmp_path / "model")
    loaded = algorithm.load(tmp_path / "model")
    with pytest.raises(ValueError, match=r"VecNormalize\.load"):
        exploitability(env.game, loaded)
    assert exploitability(env, loaded) == exploitability(env.game, model)


def test_a_model_behind_an_observation_wrapper_needs_its_transform():
    game = mg_envs.make_game("RandomTabular-v0")
    env = cosines(game)
    model = opinionated(A2C, env).learn(5)
    with pytest.raises(ValueError, match="transform="):
        SB3Policy(model, env)
    policy = SB3Policy(model, env, deterministic=True, transform=np.cos)
    mean, error = measured(model, env, episodes=500)
    assert abs(mean - policy_value(game, PolicyPair(policy, env.unwrapped.opponent))) < error


def test_a_model_can_be_scored_in_a_larger_game_than_it_trained_in():
    model = A2C("MlpPolicy", SB3VecEnv("Pursuit-v0", 4, size=3), seed=0).learn(20)
    assert exploitability(mg_envs.make_game("Pursuit-v0", size=4), model) > 0


def test_one_model_for_both_sides_is_scored_through_supersuits_indicator():
    game = mg_envs.make_game("Goofspiel-v0")
    both = supersuit.agent_indicator_v0(mg_envs.GameEnv(game, replace_illegal=True))
    env = supersuit.concat_vec_envs_v1(
        supersuit.pettingzoo_env_to_vec_env_v1(both), 2, base_class="stable_baselines3"
    )
    model = A2C("MlpPolicy", env).learn(20)
    seen, infos = both.reset(seed=0)
    for agent, player, flag in zip(both.agents, ("max", "min"), np.eye(2), strict=True):
        policy = SB3Policy(
            model, game, player, transform=lambda x, f=flag: np.hstack([x, np.tile(f, (len(x), 1))])
        )
        own = model.policy.get_distribution(torch.tensor(seen[agent][None])).distribution.probs
        stated = policy.probabilities(0, [infos[agent]["state"]])
        np.testing.assert_allclose(stated, own.detach(), atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_copies_in_other_processes_are_scored():
    options = {"player": "min", "opponent": "nash"}
    forked = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}}
    env = make_vec_env("mg_envs/Inspection-v0", 2, env_kwargs=options, **forked)
    callback, game = ExploitabilityCallback(), mg_envs.make_game("Inspection-v0")
    model = A2C("MlpPolicy", env, seed=0).learn(10, callback)
    scored = exploitability(env, model)
    env.close()
    last, pair = callback.history[-1], PolicyPair(solve(game).policies.max, SB3Policy(model, game))
    assert last.exploitability == scored == exploitability(game, model, "min")
    assert last.expected_return == pytest.approx(-policy_value(game, pair))


@pytest.mark.parametrize("limit", [2, 3, 99])
def test_the_native_vec_env_behaves_as_sb3s_own(limit):
    transitions = np.broadcast_to(np.eye(2)[None, :, None], (2, 2, 1, 2))
    game = mg_envs.TabularGame(np.ones((2, 2, 1)), transitions, horizon=3, terminal=[1])
    dummy = DummyVecEnv([lambda: gym.wrappers.TimeLimit(GymEnv(game), limit)] * 4)
    both = SB3VecEnv(game, 4, max_episode_steps=limit), dummy
    ours, theirs = map(mg_envs.RecordEpisodes, both)
    np.testing.assert_equal(ours.reset(), theirs.reset())
    for actions in (np.random.default_rng(0).random((30, 4)) < 0.3).astype(int):
        np.testing.assert_equal(ours.step(actions), theirs.step(actions))
        np.testing.assert_equal(both[0].reset_infos, both[1].reset_infos)
    assert len(ours.dataset()) == len(theirs.dataset()) == 120
    for call, indices in (
        (("get_wrapper_attr", "player"), None),
        (("get_wrapper_attr", "action_space"), [1, 2]),
        (("has_wrapper_attr", "note"), 0),
        (("set_wrapper_attr", "note", 7), None),
        (("get_wrapper_attr", "note"), 3),
    ):
        assert ours.env_method(*call, indices=indices) == theirs.env_method(*call, indices=indices)
    with pytest.raises(ValueError, match="share"):
        ours.env_method("set_opponent", "nash", indices=[0])


@pytest.mark.parametrize(("id", "mode"), [("Soccer-v0", "rgb_array"), ("ONeill-v0", None)])
def test_make_vec_env_takes_an_id(id, mode):
    assert make_vec_env(f"mg_envs/{id}", 2).render_mode == mode


@pytest.mark.parametrize("player", ["max", "min"])
def test_ppo_nears_the_exact_best_response_and_the_callback_logs_it(player, tmp_path):
    game = draw_game(7, reward_noise=0.2)
    env = VecMonitor(SB3VecEnv(game, 64, player=player, opponent="uniform"))
    quick = {"n_steps": 16, "batch_size": 256, "n_epochs": 4, "learning_rate": 0.01}
    model = PPO("MlpPolicy", env, gamma=1, vf_coef=0.1, ent_coef=0.05, seed=0, **quick)
    model.set_logger(configure(str(tmp_path), ["csv"]))
    callback = ExploitabilityCallback(every=8000)
    with closing(model.logger):
        model.learn(24_000, callback)

    sign = 1 if player == "max" else -1
    best = sign * best_response(game, env.opponent, player).value
    tenth = 0.1 * np.ptp(game.reward_range)
    assert sign * policy_value(game, uniform_policies(game)) < best - tenth
    mean, error = measured(model, env, deterministic=False)
    assert best - tenth < mean < best + error

    history = callback.history
    assert [score.timesteps for score in history] == [0, 8192, 16384, 24576]
    assert abs(history[-1].expected_return - mean) < error
    assert history[-1].exploitability == exploitability(game, model)
    columns = ["time/total_timesteps", "exact/exploitability"]
    logged = pd.read_csv(tmp_path / "progress.csv")[columns].dropna(subset=columns[1])
    np.testing.assert_allclose(logged, callback.plot().axes[0].lines[0].get_xydata())


@pytest.mark.parametrize("id", ["Soccer-v0", "RandomTabular-v0", "ONeill-v0"])
@pytest.mark.parametrize(
    ("algorithm", "options"),
    [
        (A2C, {}),
        (PPO, {"n_steps": 16, "n_epochs": 1}),
        (DQN, {"learning_starts": 16, "buffer_size": 99}),
    ],
)
def test_a_model_reloaded_with_the_bare_environment_is_scored_only_if_it_learned_there(
    algorithm, options, id, tmp_path
):
    def reloaded(env):
        model = algorithm("MlpPolicy", env, seed=0, **options).learn(64)
        model.save(tmp_path / "model")
        return model, algorithm.load(tmp_path / "model", env=bare)

    bare = SB3VecEnv(id, 4)
    for env in (bare, VecNormalize(bare, norm_obs=False)):
        model, loaded = reloaded(env)
        assert exploitability(bare, loaded) == exploitability(bare, model)
    for env in (VecNormalize(bare), DummyVecEnv([lambda: cosines(bare.game)] * 4)):
        with pytest.raises(ValueError, match=r"VecNormalize\.load"):
            exploitability(bare, reloaded(env)[1])


def cosines(game):
    bare = GymEnv(game)
    return gym.wrappers.TransformObservation(bare, np.cos, bare.observation_space)


@pytest.mark.parametrize("norm_obs", [False, True])
def test_a_normaliser_does_not_hide_an_observation_wrapper(norm_obs):
    game = mg_envs.make_game("RandomTabular-v0")
    env = VecNormalize(DummyVecEnv([lambda: cosines(game)]), norm_obs=norm_obs)
    model = A2C("MlpPolicy", env, seed=0).learn(5)
    with pytest.raises(ValueError, match="transform="):
        SB3Policy(model, env)
    stated = SB3Policy(model, env, transform=np.cos).probabilities(0, [0])
    own = model.policy.get_distribution(torch.tensor(env.reset())).distribution.probs
    np.testing.assert_allclose(stated, own.detach(), atol=0.01)


def test_a_model_can_go_on_to_train_at_another_horizon():
    model = A2C("MlpPolicy", SB3VecEnv("Soccer-v0", 4, horizon=5), seed=0).learn(40)
    model.set_env(longer := SB3VecEnv("Soccer-v0", 4, horizon=9))
    model.learn(40, callback := ExploitabilityCallback())
    assert callback.history[-1].exploitability == exploitability(longer, model)


def test_a_reloaded_model_that_learned_from_scaled_observations_is_refused(tmp_path):
    bare = GymEnv("RandomTabular-v0")
    halved = gym.wrappers.TransformObservation(bare, lambda x: x / 2, bare.observation_space)
    PPO("MlpPolicy", halved, n_steps=64, n_epochs=1, seed=0).learn(64).save(tmp_path / "model")
    with pytest.raises(ValueError, match="transform="):
        exploitability(bare, PPO.load(tmp_path / "model", env=bare))
