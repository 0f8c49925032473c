from dataclasses import replace

import numpy as np
import pytest

import mg_envs
from mg_agents import ActiveMinimax, OptimisticMinimaxVI, measure_regret, tuning
from mg_agents.cli import main
from mg_envs import GameEnv, Knowledge, LinearMixtureGame, best_response, duality_gap, make

SMALL = {"n_states": 4, "horizon": 3}
PITCH = {"size": (2, 3), "horizon": 6}


@pytest.fixture(autouse=True)
def few_fits(monkeypatch):
    monkeypatch.setattr(tuning, "REFIT_GROWTH", 0.6)


def holds(env, report):
    secured = best_response(env, report.policies.max, "min").value
    conceded = best_response(env, report.policies.min, "max").value
    return report.lower - 1e-9 <= secured and conceded <= report.upper + 1e-9


def stationary_mixture(**time):
    rng = np.random.default_rng(0)
    basis, rewards = rng.dirichlet([0.2] * 4, (3, 4, 2, 2)), rng.random((4, 2, 2))
    return LinearMixtureGame(basis, [0.6, 0.3, 0.1], rewards, reward_range=(0, 1), **time)


GAMES = {
    "table": lambda: mg_envs.make_game("RandomTabular-v0", **SMALL),
    "noisy": lambda: mg_envs.make_game("RandomTabular-v0", reward_noise=0.1, **SMALL),
    "features": lambda: mg_envs.make_game("RandomLinear-v0", dimension=3, **SMALL),
    "mixture": lambda: mg_envs.make_game("LinearMixture-v0", discount=0.9, **SMALL),
    "misspecified": lambda: mg_envs.make_game("MisspecifiedMixture-v0", **SMALL),
    "turns": lambda: mg_envs.make_game("TurnBasedMixture-v0", **SMALL),
    "kernel": lambda: mg_envs.make_game("KernelMixture-v0", **SMALL),
    "open-ended mixture": lambda: stationary_mixture(discount=0.5),
    "open-ended table": lambda: mg_envs.make_game("Ring-v0", n_states=5, discount=0.5),
    "matrix": lambda: mg_envs.make_game("ONeill-v0"),
}


@pytest.mark.parametrize("told", [True, False])
@pytest.mark.parametrize("name", GAMES)
def test_it_learns_every_structure_with_true_and_informative_bounds(name, told):
    env, reports = GameEnv(GAMES[name](), reveal_rewards=told), []
    agent = ActiveMinimax(env, seed=0).learn(300, reports.append)
    uniform, chosen = duality_gap(env, mg_envs.uniform_policies(env.game)), agent.chosen
    assert agent.guaranteed
    assert chosen.guaranteed
    assert all(holds(env, report) for report in [*reports[::60], chosen])
    assert duality_gap(env, agent.policies) < 0.35 * uniform
    assert chosen.upper - chosen.lower < np.ptp(env.knowledge.value_range())


def test_a_basis_buys_less_regret_and_closer_bounds():
    env = make("LinearMixture-v0")
    table = replace(env.knowledge, mixture=None)
    ours, plain, baseline = (
        measure_regret(agent, env, 300)
        for agent in (
            ActiveMinimax(env, 0),
            ActiveMinimax(env, 0, knowledge=table),
            OptimisticMinimaxVI(env, 0),
        )
    )
    assert ours.regret[-1] < 0.5 * min(plain.regret[-1], baseline.regret[-1])
    assert ours.bounds[-1] < 0.5 * plain.bounds[-1]


def test_it_steers_in_a_board_game_and_beats_uniform_data(monkeypatch):
    monkeypatch.setattr(tuning, "REFIT_GROWTH", 0.15)
    env = make("Soccer-v0", reveal_rewards=False, **PITCH)
    agent = ActiveMinimax(env, seed=0).learn(600)
    passive = ActiveMinimax(env, seed=0).warm_start(mg_envs.collect(env, 600, seed=0))
    assert duality_gap(env, agent.policies) < 0.7 * duality_gap(env, passive.policies)


def test_it_steers_in_an_open_ended_game():
    env = make("Soccer-v0", reveal_rewards=False, size=(2, 3), horizon=None, discount=0.7)
    agent = ActiveMinimax(env, seed=0, steer=True).learn(400)
    uniform = duality_gap(env, mg_envs.uniform_policies(env.game))
    assert duality_gap(env, agent.policies) < 0.3 * uniform
    assert holds(env, agent.chosen)


def test_it_steers_alike_in_a_game_that_is_planned_in_blocks(monkeypatch):
    def played():
        agent = ActiveMinimax(make("Soccer-v0", **PITCH), seed=0, steer=True)
        return agent.plan().policies.max.table

    whole = played()
    monkeypatch.setattr("mg_envs.planning.stage.BLOCK_FLOATS", 200)
    np.testing.assert_allclose(played(), whole, atol=1e-9)


def test_the_reported_policies_are_those_played():
    env, reports = make("ONeill-v0", reveal_rewards=False), []
    agent = ActiveMinimax(env, seed=0, steer=True).learn(200, reports.append)
    chances = np.array([r.policies.max.probabilities(0, np.array([0]))[0] for r in reports])
    assert chances[np.arange(200), agent.dataset().max_actions].mean() == pytest.approx(
        (chances**2).sum(axis=1).mean(), abs=0.08
    )
    assert chances.max() > 0.9


@pytest.mark.parametrize(
    ("id", "arguments"), [("LinearMixture-v0", SMALL), ("Soccer-v0", PITCH | {"horizon": 4})]
)
def test_a_checkpoint_carries_on_exactly(id, arguments, tmp_path):
    env, path = make(id, **arguments), tmp_path / "agent.npz"
    log = mg_envs.collect(env, 20, seed=5)
    whole, part = (ActiveMinimax(env, 1, delta=0.2, steer=id == "Soccer-v0") for _ in range(2))
    whole.warm_start(log).learn(90)
    part.warm_start(log).learn(53).save(path)
    resumed = ActiveMinimax.load(path, env).learn(37)
    assert np.array_equal(resumed.dataset().next_states, whole.dataset().next_states)
    assert np.array_equal(resumed.policies.max.table, whole.policies.max.table)
    assert (resumed.episodes, resumed.chosen.upper) == (90, whole.chosen.upper)
    with pytest.raises(ValueError, match="reveal_rewards"):
        ActiveMinimax.load(path, make(id, reveal_rewards=False, **arguments))


def test_a_warm_start_beats_a_cold_one():
    env = make("RandomTabular-v0", **SMALL)
    warm = ActiveMinimax(env, 0).warm_start(mg_envs.collect(env, 10_000, seed=0))
    assert holds(env, warm.chosen)
    assert warm.chosen.guaranteed
    regrets = [measure_regret(a, env, 100).regret[-1] for a in (warm, ActiveMinimax(env, 0))]
    assert regrets[0] < 0.3 * regrets[1]


def test_it_stops_at_the_target_gap():
    env = make("LinearMixture-v0", **SMALL)
    agent = ActiveMinimax(env, 0).learn(5000, target_gap=0.3)
    episodes = agent.episodes
    assert episodes < 5000
    assert agent.chosen.upper - agent.chosen.lower <= 0.3
    assert agent.learn(10, target_gap=0.3).episodes == episodes


@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.parametrize("field", ["mixture", "rewards", "reward_range"])
def test_a_false_description_costs_the_guarantee_and_not_the_learning(field, warm):
    env, other = (make("LinearMixture-v0", seed=seed, **SMALL) for seed in (0, 1))
    lies = {"reward_range": (-0.1, 0.1), "rewards": None}
    known = replace(
        env.knowledge, **lies if field == "reward_range" else {field: vars(other.knowledge)[field]}
    )
    agent = ActiveMinimax(env, 0, knowledge=known)
    if warm and field != "reward_range":
        agent.warm_start(mg_envs.collect(env, 1000, seed=0))
    else:
        agent.learn(1000)
    assert agent.caveat
    assert not agent.chosen.guaranteed
    uniform = duality_gap(env, mg_envs.uniform_policies(env.game))
    assert duality_gap(env, agent.policies) < 0.35 * uniform


def test_with_no_range_of_rewards_it_learns_and_claims_nothing():
    env = make("RandomTabular-v0", **SMALL)
    known = Knowledge(horizon=3, n_states=4, n_max_actions=3, n_min_actions=3)
    agent = ActiveMinimax(env, 0, knowledge=known).learn(50)
    assert "least and the most" in agent.caveat
    assert agent.chosen.upper == np.inf


def test_told_rewards_need_no_range_and_an_unstated_start_is_estimated():
    env = make("LinearMixture-v0", **SMALL)
    known = replace(env.knowledge, reward_range=None, start=None, fingerprint=None)
    chosen = ActiveMinimax(env, 0, knowledge=known).learn(300).chosen
    assert chosen.guaranteed
    assert holds(env, chosen)
    assert chosen.upper - chosen.lower < 1


def test_the_first_states_of_a_log_do_not_stand_for_an_unstated_start(tmp_path):
    rewards, stay = np.array([0.0, 1.0]).reshape(2, 1, 1), np.eye(2).reshape(2, 1, 1, 2)
    poor, rich = (mg_envs.TabularGame(rewards, stay, horizon=1, start=s) for s in (0, 1))
    env, known = GameEnv(poor), replace(poor.knowledge, start=None, fingerprint=None)
    agent = ActiveMinimax(env, 0, knowledge=known).learn(100)
    agent.warm_start(mg_envs.collect(rich, 1000, seed=0)).save(tmp_path / "agent.npz")
    for each in (agent, ActiveMinimax.load(tmp_path / "agent.npz", env, knowledge=known)):
        assert each.chosen.guaranteed
        assert each.chosen.lower <= 0 <= each.chosen.upper < 0.2


@pytest.mark.parametrize("field", ["discount", "max_mask", "terminal", "stationary"])
def test_no_guarantee_rests_on_a_guess(field):
    env = make("LinearMixture-v0", **SMALL)
    known = env.knowledge.guessing(**{field: getattr(env.knowledge, field)})
    agent = ActiveMinimax(env, 0, knowledge=known).learn(3)
    assert agent.caveat == f"nobody stated the game's {field}"


def test_bad_settings_and_a_run_that_would_not_fit_are_refused():
    env = make("RandomTabular-v0", **SMALL)
    with pytest.raises(ValueError, match="delta"):
        ActiveMinimax(env, delta=1.5)
    with pytest.raises(TypeError, match="steer"):
        ActiveMinimax(env, steer="yes")
    with pytest.raises(RuntimeError, match="No episode"):
        _ = ActiveMinimax(env).policies
    huge = Knowledge(horizon=30_000, n_states=10**5, n_max_actions=3, n_min_actions=3)
    with pytest.raises(ValueError, match="GB of memory"):
        ActiveMinimax(env, knowledge=huge)


def test_the_command_learns_and_resumes(tmp_path, capsys):
    command = ["learn", "LinearMixture-v0", "--episodes", "20", "--out", str(tmp_path)]
    assert main([*command, "--agent", "ActiveMinimax"]) == main([*command, "--resume"]) == 0
    assert "with probability 0.95" in capsys.readouterr().out
    assert ActiveMinimax.load(tmp_path / "checkpoint.npz", make("LinearMixture-v0")).episodes == 40
