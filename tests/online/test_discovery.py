import numpy as np
import pytest
from gymnasium import spaces
from third_party import Duel, Nim

import mg_envs
from mg_agents import PMVI, ActiveMinimax, MinimaxQ, OptimisticMinimaxVI

AGENTS = [
    (ActiveMinimax, {}),
    (MinimaxQ, {}),
    (OptimisticMinimaxVI, {"horizon": 7, "beta": 0.3}),
    (OptimisticMinimaxVI, {"discount": 0.7, "beta": 0.3}),
]


@pytest.mark.parametrize(("kind", "options"), AGENTS)
def test_an_agent_finds_the_winning_moves_of_nim(kind, options, tmp_path):
    agent = kind(Nim(7), seed=0, **options).learn(300)
    agent.policies.save(tmp_path / "nim.npz")
    policies = mg_envs.PolicyPair.load(tmp_path / "nim.npz")
    assert mg_envs.play(Nim(7), (policies, "uniform"), 60, seed=0).mean == 1
    assert agent.predict(7)[0] == 3


@pytest.mark.parametrize(("kind", "options"), AGENTS[:3])
def test_an_agent_starts_from_a_recording_of_the_environment(kind, options):
    log, agent = mg_envs.collect(Nim(7), 200, seed=0), kind(Nim(7), seed=0, **options).learn(1)
    assert [agent.warm_start(log).predict(7)[0], agent.predict(5)[0]] == [3, 1]
    assert len(agent.learn(5).dataset()) == len(log) + agent.steps
    with pytest.raises(ValueError, match="counted twice"):
        agent.warm_start(log)
    with pytest.raises(ValueError, match="not a recording of nim"):
        agent.warm_start(mg_envs.collect(Duel(), 5, seed=0))


def test_active_minimax_claims_nothing_and_resumes_exactly(tmp_path):
    path, options = tmp_path / "agent.npz", {"seed": 2, "discount": 0.9}
    whole = ActiveMinimax(Nim(12), **options).learn(30)
    ActiveMinimax(Nim(12), **options).learn(13).save(path)
    resumed = ActiveMinimax.load(path, Nim(12)).learn(17)
    np.testing.assert_array_equal(resumed.dataset().next_states, whole.dataset().next_states)
    np.testing.assert_array_equal(resumed.policies.min.table, whole.policies.min.table)
    assert (whole.chosen.guaranteed, whole.chosen.upper) == (False, np.inf)
    assert "nothing states that the observations of nim" in whole.caveat
    with pytest.raises(ValueError, match="another name or spaces"):
        ActiveMinimax.load(path, Nim(5))


def test_active_minimax_solves_a_long_game_without_a_discount():
    policies = ActiveMinimax(Nim(42), 0).warm_start(mg_envs.collect(Nim(42), 200, seed=0)).policies
    winning = [stones for stones in range(4, 41) if stones % 4]
    assert [policies.max.predict(stones)[0] for stones in winning] == [s % 4 for s in winning]


def test_steering_seeks_the_moves_that_were_never_tried():
    # Steering by the model's weights alone finds about 105 in this time.
    seen = ActiveMinimax(Nim(22), seed=0, steer=True).learn(15).dataset()
    assert len({*zip(seen.states, seen.max_actions, seen.min_actions, strict=True)}) >= 115


def test_mixed_play_is_learned_from_real_observations_that_recur():
    env = Duel(spaces.Box(0, 1, (1,)), lambda k: np.float32([k / 3]), rounds=2)
    policies = MinimaxQ(env, seed=0).learn(300).policies
    last = np.float32([1 / 3])
    np.testing.assert_allclose(policies.max.distribution(last), [0.4, 0.6], atol=1e-9)
    np.testing.assert_allclose(policies.min.distribution(last), [0.4, 0.6, 0], atol=1e-9)


def test_its_play_is_a_dataset_of_the_environment_and_repeats_from_a_seed():
    first, second = (MinimaxQ(Nim(7), seed=1).learn(100).learn(100) for _ in range(2))
    np.testing.assert_array_equal(first.policies.max.table, second.policies.max.table)
    data = first.dataset()
    assert (len(data), data.terminal.sum()) == (first.steps, 200)
    assert PMVI(Nim(7)).fit(data).policies.max.predict(3, action_masks=[1, 1, 1])[0] == 3


@pytest.mark.parametrize("kind", [MinimaxQ, ActiveMinimax])
def test_what_a_table_cannot_learn_is_refused(kind, monkeypatch):
    monkeypatch.setattr("mg_agents.tuning.STATES_ON_TRIAL", 100)
    with pytest.raises(ValueError, match="seldom recur"):
        kind(mg_envs.make("ContinuousPursuit-v0")).learn(50)
    endless = Duel()
    endless.truncates = True
    with pytest.raises(ValueError, match="discount="):
        kind(endless).learn(1)
    assert kind(endless, discount=0.5).learn(5).steps == 15
    with pytest.raises(ValueError, match="Give this one's to `make`"):
        kind(mg_envs.make("Matrix-v0"), horizon=3)
    with pytest.raises(ValueError, match="horizon= or discount="):
        OptimisticMinimaxVI(Nim())


def test_one_player_may_see_whole_numbers_and_the_other_real_ones():
    env, real = Nim(5), spaces.Box(0, 1, (1,))
    env.observation_space = lambda agent: spaces.Discrete(6) if agent == "ann" else real
    env.observe = lambda agent: env.left if agent == "ann" else np.float32([env.left / 5])
    agent = MinimaxQ(env, seed=0).learn(200)
    for policies in (agent.policies, PMVI(env).fit(agent.dataset()).policies):
        assert mg_envs.play(env, (policies, "uniform"), 30, seed=0).mean == 1
