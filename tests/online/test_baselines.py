from dataclasses import replace

import numpy as np
import pytest

import mg_envs
from mg_agents import MinimaxQ, OptimisticMinimaxVI
from mg_agents.algorithms.online.optimistic_vi import OptimisticRidge
from mg_agents.experiments.regret import measure_regret

BASELINES = [OptimisticMinimaxVI, MinimaxQ]


def awkward_game(seed, scale=1.0, stationary=False):
    """Masks, a terminal state, noisy rewards, a start distribution and A != B."""
    rng, cells = np.random.default_rng(seed), (4, 3, 2) if stationary else (3, 4, 3, 2)
    max_mask = np.ones((4, 3), dtype=bool)
    max_mask[[0, 1], [2, 0]] = False
    return mg_envs.TabularGame(
        scale * rng.uniform(-1, 2, cells),
        rng.dirichlet(np.full(4, 0.3), cells),
        horizon=3,
        max_mask=max_mask,
        terminal=[3],
        start=[0.5, 0.5, 0, 0],
        reward_noise=0.2 * scale,
    )


def without_rewards(game):
    return replace(game.knowledge, rewards=None)


@pytest.mark.parametrize("one_hot", [True, False])
def test_the_running_regression_is_ridge_regression(one_hot):
    rng, ridge = np.random.default_rng(0), 0.3
    features = np.eye(12) if one_hot else rng.random((12, 5))
    sizes = {"horizon": 2, "n_states": 4, "n_max_actions": 3, "n_min_actions": 1}
    table = None if one_hot else features.reshape(4, 3, 1, 5)
    known = mg_envs.Knowledge(**sizes, reward_range=(0, 1), features=table)
    fit = OptimisticRidge(known, ridge**0.5)
    cells, rewards, states = rng.integers(10, size=200), rng.random(200), rng.integers(4, size=200)
    for cell, reward, state in zip(cells, rewards, states, strict=True):
        fit.add([1], [cell // 3], [cell % 3], [0], [False], [state], [reward])
    values, rows = rng.random((2, 4)), features[cells]
    inverse = np.linalg.inv(rows.T @ rows + ridge * np.eye(rows.shape[1]))
    mean, width = fit.regress(1, values)
    assert mean == pytest.approx((rewards + values[:, states]) @ rows @ inverse @ features.T)
    assert width == pytest.approx(np.diag(features @ inverse @ features.T) ** 0.5)
    assert not fit.regress(0, values)[0].any()


def test_minimax_q_follows_littmans_update():
    game = mg_envs.make_game("RandomTabular-v0", n_states=3, horizon=3, reward_noise=0.3)
    env = mg_envs.RecordEpisodes(mg_envs.GameEnv(game))
    agent = MinimaxQ(env, 0, decay=0.7, knowledge=without_rewards(game)).learn(60)
    data = env.dataset()
    q = np.array([1.5, 1.0, 0.5, 0.0])[:, None, None, None] + np.zeros((3, 3, 3))
    visits = np.zeros(q.shape)
    cells = zip(data.steps, data.states, data.max_actions, data.min_actions, strict=True)
    for cell, reward, next_state in zip(cells, data.rewards, data.next_states, strict=True):
        visits[cell] += 1
        target = reward + mg_envs.solve_matrix_game(q[cell[0] + 1, next_state]).value
        q[cell] += visits[cell] ** -0.7 * (target - q[cell])
    secured = np.einsum("hsa,hsab->hsb", agent.policies.max.table, q[:3]).min(axis=2)
    conceded = np.einsum("hsb,hsab->hsa", agent.policies.min.table, q[:3]).max(axis=2)
    assert secured == pytest.approx(conceded)


def test_minimax_q_reports_the_play_that_it_makes():
    game = mg_envs.make_game("Matrix-v0", payoffs=[[1, 2, 3], [0, 0, 0]])
    env, reports = mg_envs.RecordEpisodes(mg_envs.GameEnv(game)), []
    agent = MinimaxQ(env, 0, exploration=3).learn(2000, reports.append)
    data = env.dataset()
    for player, actions in (("max", data.max_actions), ("min", data.min_actions)):
        reported = np.mean([report.policies[player].table[0, 0] for report in reports], axis=0)
        assert np.bincount(actions) / 2000 == pytest.approx(reported, abs=0.035)
        assert reported[0] < 0.9
    assert mg_envs.duality_gap(game, agent.policies) == pytest.approx(0)


def test_a_wide_radius_brackets_the_gap_in_every_episode():
    game = awkward_game(0)
    agent = OptimisticMinimaxVI(mg_envs.GameEnv(game), 0, beta=3, knowledge=without_rewards(game))
    curve = measure_regret(agent, game, 600)
    assert (curve.violations, curve.guaranteed) == (0, False)
    assert curve.bounds[-1] < 0.7 * curve.bounds[0]


@pytest.mark.parametrize("agent", BASELINES)
@pytest.mark.parametrize("stationary", [False, True])
def test_baselines_learn_awkward_games_without_being_told_the_rewards(agent, stationary):
    gaps = []
    for seed in range(3):
        game = awkward_game(seed, stationary=stationary)
        learner = agent(mg_envs.GameEnv(game), seed, knowledge=without_rewards(game)).learn(800)
        pairs = learner.policies, mg_envs.uniform_policies(game)
        gaps.append([mg_envs.duality_gap(game, pair) for pair in pairs])
    learnt, uniform = np.mean(gaps, axis=0)
    assert learnt < 0.25 * uniform


def test_features_let_optimistic_iteration_beat_a_table():
    env = mg_envs.make("RandomLinear-v0", n_states=30, dimension=4)
    optimistic, tabular = (measure_regret(agent(env, 0), env, 200) for agent in BASELINES)
    assert optimistic.regret[-1] < 0.3 * tabular.regret[-1]


@pytest.mark.parametrize("agent", BASELINES)
def test_play_is_seeded_carries_on_and_ignores_the_scale_of_rewards(agent):
    small, large = (mg_envs.GameEnv(awkward_game(1, scale)) for scale in (1.0, 1024.0))
    whole, parts = agent(small, 5).learn(40), agent(large, 5).learn(15).learn(25)
    assert whole.policies.max.table == pytest.approx(parts.policies.max.table)


@pytest.mark.parametrize(
    ("agent", "name", "value"),
    [(OptimisticMinimaxVI, "beta", 0), (MinimaxQ, "decay", 0.5), (MinimaxQ, "exploration", -1)],
)
def test_bad_settings_are_refused(agent, name, value):
    with pytest.raises(ValueError, match=f"{name} is {value!r}"):
        agent(mg_envs.make("RandomTabular-v0"), **{name: value})


@pytest.mark.parametrize("kind", BASELINES)
def test_an_open_ended_game_is_learned_with_one_table(kind):
    env = mg_envs.make("Ring-v0", n_states=5, discount=0.8)
    agent = kind(env, 0, knowledge=without_rewards(env))
    curve = measure_regret(agent, env, 500)
    assert agent.policies.max.table.shape == (5, 3)
    assert mg_envs.duality_gap(env, agent.policies) < 0.15 * curve.uniform_gap
    assert curve.gaps[-1] < 0.5 * curve.gaps[0]


def test_littmans_schedule_against_a_given_opponent_is_his_update():
    rng = np.random.default_rng(0)
    game = mg_envs.TabularGame(
        rng.uniform(-1, 1, (2, 2, 3)), rng.dirichlet([1, 1], (2, 2, 3)), discount=0.9
    )
    env = mg_envs.RecordEpisodes(mg_envs.GameEnv(game, max_cycles=40))
    options = {"exploration": 0.2, "exploration_decay": 0, "step_decay": 0.995}
    opponent = mg_envs.TabularPolicy([[0.25, 0.75, 0.0]] * 2)
    agent = MinimaxQ(env, 0, opponent=opponent, **options).learn(10)
    data, q = env.dataset(), game.rewards[0].copy()
    rows = zip(data.states, data.max_actions, data.min_actions, data.next_states, strict=True)
    for t, (*cell, after) in enumerate(rows):
        target = game.rewards[0, *cell] + 0.9 * mg_envs.solve_matrix_game(q[after]).value
        q[*cell] += 0.995**t * (target - q[*cell])
    assert agent.policies.max.table == pytest.approx(mg_envs.solve_matrix_game(q).max_strategy)
    assert np.bincount(data.min_actions) / agent.steps == pytest.approx([0.25, 0.75], abs=0.07)
