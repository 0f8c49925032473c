"""Learning in the place of one player, and the references that learn nothing."""

import copy

import gymnasium as gym
import numpy as np
import pytest

import mg_envs
from mg_agents import (
    KernelCCEVTR,
    NoDataMinimax,
    OneSidedMinimax,
    certify,
    measure_regret,
    measure_value_regret,
)
from mg_envs import GymEnv, Knowledge, best_response, make_game, uniform_policies
from mg_envs.policies import other


@pytest.fixture(scope="module")
def game():
    return make_game("RandomTabular-v0", n_states=3, horizon=3)


@pytest.mark.parametrize("player", ["max", "min"])
def test_exploiting_wins_most_of_what_a_weak_opponent_gives(game, player):
    env, sign = GymEnv(game, player=player), 1 if player == "max" else -1
    safe, keen = (
        measure_value_regret(OneSidedMinimax(env, 0, exploit=exploit), env, 1500)
        for exploit in (False, True)
    )
    best = sign * best_response(game, uniform_policies(game)[other(player)], player).value
    assert safe.value == pytest.approx(sign * mg_envs.solve(game).value)
    assert keen.regret[-1] < safe.regret[-1] < 0
    assert -keen.regret[-1] / 1500 > 0.75 * (best - keen.value)


@pytest.mark.parametrize("exploit", [False, True])
@pytest.mark.parametrize("player", ["max", "min"])
def test_an_opponent_who_replies_to_the_agent_wins_little(game, player, exploit):
    env = GymEnv(game, player=player, reveal_rewards=False)
    agent = OneSidedMinimax(env, 0, exploit=exploit)

    def adapt(report):
        if report.episode % 20 == 0:
            env.set_opponent(best_response(game, agent.playing, other(player)).policy)

    curve = measure_value_regret(agent, env, 2000, callback=adapt)
    assert curve.regret[-1] / 2000 < curve.worst_losses["uniform play"] / 4
    assert agent.guaranteed
    assert best_response(game, agent.policies.max, "min").value >= agent.chosen.lower
    assert best_response(game, agent.policies.min, "max").value <= agent.chosen.upper


class Pennies(gym.Env):
    """Somebody else's game, in which the opponent shows heads four times in five."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2, start=1)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        theirs = int(self.np_random.random() > 0.8)
        return 0, 1.0 if action - 1 == theirs else -1.0, True, False, {"coin": theirs}


PENNIES = Knowledge(n_states=1, n_max_actions=2, n_min_actions=2, horizon=1, reward_range=(-1, 1))


def test_anyones_environment_serves_if_it_reports_the_move():
    agent = OneSidedMinimax(Pennies(), 0, exploit=True, opponent_key="coin", knowledge=PENNIES)
    assert agent.learn(1000).returns.mean() > 0.4
    assert agent.policy.table.ravel().tolist() == [1, 0]
    assert np.mean(agent.dataset().min_actions) == pytest.approx(0.2, abs=0.04)
    with pytest.raises(ValueError, match="opponent_key="):
        OneSidedMinimax(Pennies(), knowledge=PENNIES).learn(1)


def test_a_changed_action_and_a_wrong_side_are_noticed(game):
    env = gym.wrappers.TransformAction(GymEnv(game), lambda action: 0, None)
    assert "overridden" in OneSidedMinimax(env, 0).learn(20).caveat
    for env, player in ((GymEnv(game, player="both"), None), (GymEnv(game), "min")):
        with pytest.raises(ValueError, match="environment's player"):
            OneSidedMinimax(env, player=player)
    with pytest.raises(TypeError, match="Gymnasium"):
        OneSidedMinimax(mg_envs.GameEnv(game))


def test_it_resumes_starts_warm_and_predicts_in_a_game_with_masks(tmp_path):
    env = gym.make("mg_envs/Inspection-v0", player="min")
    log = mg_envs.collect(env.unwrapped.game, 200, seed=0)
    agent, twin = (OneSidedMinimax(env, 0, exploit=True).warm_start(log) for _ in range(2))
    agent.learn(101).save(tmp_path / "side.npz")
    agent = OneSidedMinimax.load(tmp_path / "side.npz", env).learn(50)
    assert agent.returns.tolist() == twin.learn(151).returns.tolist()
    assert agent.guaranteed
    assert certify(env, agent.dataset(), agent.policies).gap < 2
    observation, info = env.reset(seed=0)
    assert info["action_mask"][agent.predict(observation)[0]]


def test_a_copy_goes_on_learning_as_the_original_does(game):
    agent = OneSidedMinimax(GymEnv(game), 0).learn(3)
    twin = copy.deepcopy(agent)
    np.testing.assert_array_equal(twin.learn(300).policy.table, agent.learn(300).policy.table)


@pytest.mark.parametrize("id", ["LinearMixture-v0", "KernelMixture-v0"])
def test_it_resumes_in_a_mixture(id, tmp_path):
    env = GymEnv(make_game(id, n_states=3, horizon=2))
    OneSidedMinimax(env, 0, exploit=True).learn(9).save(tmp_path / "side.npz")
    resumed = OneSidedMinimax.load(tmp_path / "side.npz", env).learn(9)
    whole = OneSidedMinimax(env, 0, exploit=True).learn(18)
    assert resumed.returns.tolist() == whole.returns.tolist()


@pytest.mark.parametrize("player", ["max", "min"])
def test_it_learns_an_open_ended_game(player):
    ring, sign = make_game("Ring-v0", n_states=4, discount=0.5), 1 if player == "max" else -1
    agent = OneSidedMinimax(GymEnv(ring, player=player), 0, exploit=True).learn(300)
    rival, chosen = uniform_policies(ring)[other(player)], agent.chosen
    best = best_response(ring, rival, player).value
    earned = mg_envs.policy_value(ring, (agent.policy, rival)[::sign])
    assert earned == pytest.approx(best, abs=0.02)
    assert chosen.guaranteed
    assert chosen.lower <= best_response(ring, agent.policies.max, "min").value
    assert best_response(ring, agent.policies.min, "max").value <= chosen.upper < chosen.lower + 0.5


def test_the_reference_plans_on_what_is_told():
    # With one table in the basis, what is told is the whole game.
    env = mg_envs.make("LinearMixture-v0", dimension=1)
    assert measure_regret(NoDataMinimax(env), env, 2).gaps.max() < 1e-7
    env = mg_envs.make("LinearMixture-v0", reveal_rewards=False)
    curve = measure_regret(NoDataMinimax(env), env, 2)
    assert 0 < curve.no_data_gap < curve.gaps[0] == pytest.approx(curve.uniform_gap)
    for axes in curve.plot().axes:
        assert "told rewards, no data" in axes.get_legend_handles_labels()[1]


def test_an_agent_that_ignores_iota_is_misled():
    env = mg_envs.make("MisleadingMixture-v0")
    careful = measure_regret(KernelCCEVTR(env, seed=0), env, 100)
    careless = measure_regret(KernelCCEVTR(env, seed=0, misspecification=0), env, 100)
    assert careless.gaps[-1] == pytest.approx(0.2 * 4 / 2)
    assert (careful.violations, careless.violations) == (0, 100)
