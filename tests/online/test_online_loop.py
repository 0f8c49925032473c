"""Callbacks, stopping, wrappers, other people's environments and checkpoints."""

import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import mg_envs
from mg_agents import KernelCCEVTR, KernelCCEVTRPlus, OnlineAgent
from mg_envs import make
from mg_envs.policies.sampling import sample, sample_one

STORED = Path(__file__).parents[1] / "fixtures" / "checkpoint-v1.npz"


class Outsider:
    """An environment with its own names, states as observations, and no way to the game."""

    possible_agents = ("left", "right")

    def __init__(self, env):
        def seen(infos):
            return dict.fromkeys(self.possible_agents, infos["player_0"]["state"])

        def step(actions):
            moves = {"player_0": actions["left"], "player_1": actions["right"]}
            _, *results, infos = env.step(moves)
            renamed = ({"left": result["player_0"]} for result in results)
            return seen(infos), *renamed, {"left": {}}

        self.reset, self.step = lambda seed: (seen(env.reset(seed=seed)[1]), {"left": {}}), step


def stored_game():
    """Made without a random generator, whose streams NumPy may change."""
    basis = np.sin(np.arange(108.0).reshape(3, 3, 2, 2, 3) ** 2) ** 2
    rewards = np.cos(np.arange(36.0).reshape(3, 3, 2, 2) ** 2)
    return mg_envs.LinearMixtureGame(basis / basis.sum(-1, keepdims=True), [0.7, 0.2, 0.1], rewards)


def assert_same_run(one, other):
    for name, column in vars(one.history).items():
        np.testing.assert_array_equal(column, getattr(other.history, name))
    assert one.chosen.episode == other.chosen.episode
    np.testing.assert_array_equal(one.policies.max.table, other.policies.max.table)
    np.testing.assert_array_equal(one.policies.min.table, other.policies.min.table)


def test_the_policies_are_those_of_the_closest_bounds():
    reports = []
    agent = KernelCCEVTR(make("LinearMixture-v0"), seed=0).learn(300, reports.append)
    widths = [report.upper - report.lower for report in reports]
    assert [report.episode for report in reports] == list(range(300))
    assert agent.policies is reports[np.argmin(widths)].policies
    np.testing.assert_array_equal(agent.history.upper - agent.history.lower, widths)
    assert agent.history.information_gain[0] == 0
    assert (np.diff(agent.history.information_gain) >= 0).all()
    assert not np.array_equal(reports[0].policies.max.table, reports[-1].policies.max.table)


def test_learning_stops_at_the_first_episode_that_meets_the_target():
    history = KernelCCEVTR(make("LinearMixture-v0"), seed=0).learn(5000, target_gap=2.0).history
    widths = history.upper - history.lower
    assert widths[-1] <= 2.0 < widths[:-1].min()


def test_a_wrapper_sees_every_move_and_the_moves_follow_the_plan():
    env, reports = mg_envs.RecordEpisodes(make("LinearMixture-v0")), []
    KernelCCEVTR(env, seed=0).learn(1000, reports.append)
    data = env.dataset()
    assert len(data) == 1000 * 5
    for player, actions in (("max", data.max_actions), ("min", data.min_actions)):
        tables = np.stack([report.policies[player].table for report in reports])
        planned = tables[data.episodes, data.steps, data.states]
        assert (planned[np.arange(len(data)), actions] > 0).all()
        np.testing.assert_allclose(np.bincount(actions) / len(data), planned.mean(0), atol=0.015)


def test_reset_step_and_knowledge_are_all_that_the_agent_needs():
    env = make("KernelMixture-v0")
    outside = KernelCCEVTR(Outsider(env), seed=3, knowledge=env.knowledge).learn(50)
    assert_same_run(outside, KernelCCEVTR(env, seed=3).learn(50))


def test_an_environment_that_contradicts_its_knowledge_is_refused():
    env = make("LinearMixture-v0")
    longer, smaller = (
        make("LinearMixture-v0", **size) for size in ({"horizon": 6}, {"n_states": 2})
    )
    with pytest.raises(ValueError, match="after 5 of 6 steps"):
        KernelCCEVTR(env, seed=0, knowledge=longer.knowledge).learn(1)
    with pytest.raises(ValueError, match="from 0 to 1"):
        KernelCCEVTR(env, seed=0, knowledge=smaller.knowledge).learn(20)
    with pytest.raises(ValueError, match="The mixture has shape"):
        KernelCCEVTR(env, knowledge=replace(env.knowledge, mixture=smaller.knowledge.mixture))


def test_misuse_says_what_to_do():
    env = make("LinearMixture-v0")
    with pytest.raises(TypeError, match="GameEnv"):
        KernelCCEVTR(env.game)
    with pytest.raises(RuntimeError, match="learn"):
        _ = KernelCCEVTR(env).policies
    with pytest.raises(ValueError, match="episodes is -1"):
        KernelCCEVTR(env).learn(-1)


def test_ctrl_c_in_the_middle_of_an_episode_loses_nothing():
    env = make("LinearMixture-v0")
    outsider, calls = Outsider(env), iter(range(10**6))
    step = outsider.step

    def step_or_interrupt(actions):
        if next(calls) == 52:
            signal.raise_signal(signal.SIGINT)
        return step(actions)

    outsider.step = step_or_interrupt
    agent = KernelCCEVTR(outsider, seed=0, knowledge=env.knowledge)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            agent.learn(100)
    finally:
        assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler
    assert agent.episodes == 11
    assert_same_run(agent.learn(29), KernelCCEVTR(env, seed=0).learn(40))


@pytest.mark.parametrize("kind", [KernelCCEVTR, KernelCCEVTRPlus])
@pytest.mark.parametrize(
    ("id", "options"),
    [
        ("MisspecifiedMixture-v0", {"delta": 0.2}),
        ("KernelMixture-v0", {"rank": 8, "radius_scale": 0.5}),
        ("RandomTabular-v0", {}),
        ("LinearMixture-v0", {"radius": "paper"}),
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(kind, id, options, tmp_path):
    kind(make(id), seed=1, **options).learn(45).save(tmp_path / "agent.npz")
    resumed = kind.load(tmp_path / "agent.npz", make(id)).learn(35)
    unbroken = kind(make(id), seed=1, **options).learn(80)
    assert_same_run(resumed, unbroken)
    assert resumed.guaranteed == unbroken.guaranteed


def test_a_checkpoint_of_another_game_or_agent_is_refused(tmp_path):
    path = tmp_path / "agent.npz"
    KernelCCEVTR(make("LinearMixture-v0")).save(path)
    with pytest.raises(ValueError, match="same id, arguments and seed"):
        KernelCCEVTR.load(path, make("LinearMixture-v0", seed=1))
    with pytest.raises(ValueError, match="holds a KernelCCEVTR,"):
        KernelCCEVTRPlus.load(path, make("LinearMixture-v0"))


def test_the_stored_checkpoint_opens_and_carries_on():
    """It holds `KernelCCEVTRPlus(GameEnv(stored_game()), seed=0).learn(200)`. Never remake it."""
    game = stored_game()
    agent = KernelCCEVTRPlus.load(STORED, mg_envs.GameEnv(game))
    before = agent.chosen
    assert agent.episodes == 200
    assert mg_envs.duality_gap(game, agent.policies) <= before.upper - before.lower
    history = agent.learn(600).history
    assert history.information_gain[200] == pytest.approx(history.information_gain[199], rel=0.05)
    assert agent.chosen.upper - agent.chosen.lower < before.upper - before.lower
    assert agent.chosen.lower <= mg_envs.solve(game).value <= agent.chosen.upper


def test_the_stored_checkpoint_refuses_another_start_or_discount():
    game = stored_game()
    for change in ({"start": 1}, {"discount": 0.9}):
        other = mg_envs.LinearMixtureGame(game.mixture.basis, game.weights, game.rewards, **change)
        with pytest.raises(ValueError, match=f"another {next(iter(change))}"):
            KernelCCEVTRPlus.load(STORED, mg_envs.GameEnv(other))


def test_an_agent_of_ones_own_only_plans_and_updates():
    class Fixed(OnlineAgent):
        def plan(self):
            return [mg_envs.TabularPolicy([row]) for row in ([0.2, 0, 0.8], [0, 1, 0])]

        def update(self, moves):
            played.extend(moves)

    played = []
    Fixed(make("RockPaperScissors-v0"), seed=0).learn(1000)
    assert np.bincount([m.max_action for m in played]) == pytest.approx([200, 0, 800], abs=45)
    assert {move.min_action for move in played} == {1}
    with pytest.raises(TypeError, match="Rename `_plan` to `plan`"):
        type("Earlier", (OnlineAgent,), {"_plan": None})


def test_one_row_is_sampled_as_a_batch_is():
    row, draws = np.array([0, 0.1, 0, 0.6, 0.3, 0]), np.linspace(0, 1 - 2**-53, 1000)
    assert [sample_one(row, draw) for draw in draws] == sample(row, draws).tolist()


def test_a_plan_that_returns_nothing_is_named():
    class Forgetful(OnlineAgent):
        def plan(self):
            pass

        def update(self, moves):
            pass

    with pytest.raises(TypeError, match=r"Forgetful\.plan returned None"):
        Forgetful(make("RandomTabular-v0")).learn(1)
