"""A guarantee is withheld or withdrawn when play contradicts what the agent was told."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium.spaces import Discrete
from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper, aec_to_parallel, parallel_to_aec

import mg_envs
from mg_agents import KernelCCEVTR, KernelCCEVTRPlus, MinimaxQ, OptimisticMinimaxVI, measure_regret
from mg_agents.cli import main
from mg_envs import GameEnv, LinearMixture, LinearMixtureGame, TabularGame, make

MAX, MIN = "player_0", "player_1"


class Altered(BaseParallelWrapper):
    """Changes the actions or the rewards from its step number `after` on."""

    def __init__(self, env, actions=dict, rewards=dict, after=0):
        super().__init__(env)
        self.changes, self.after = (actions, rewards), after

    def step(self, actions):
        self.after -= 1
        act, pay = self.changes if self.after < 0 else (dict, dict)
        observations, rewards, *rest = self.env.step(act(actions))
        return observations, pay(rewards), *rest


class Foreign(ParallelEnv):
    """Somebody else's environment, whose states and actions count from `first`."""

    possible_agents = (MAX, MIN)

    def __init__(self, game, first=0):
        self._env, self._first = GameEnv(game), first

    def action_space(self, agent):
        return Discrete(self._env.action_space(agent).n, start=self._first)

    def observation_space(self, agent):
        return Discrete(self._env.game.n_states, start=self._first)

    def reset(self, seed=None, options=None):
        return self._seen(self._env.reset(seed)[1]), {MAX: {}, MIN: {}}

    def step(self, actions):
        _, *results, infos = self._env.step({p: a - self._first for p, a in actions.items()})
        return self._seen(infos), *results, {MAX: {}, MIN: {}}

    def _seen(self, infos):
        return {p: info["state"] + self._first for p, info in infos.items()}


def small_game(horizon=3, **options):
    rng = np.random.default_rng(1)
    basis = rng.dirichlet(np.full(4, 0.3), (2, 4, 2, 2))
    rewards = rng.uniform(-1, 1, (4, 1, 1)) + rng.uniform(-0.5, 0.5, (4, 2, 2))
    return LinearMixtureGame(basis, [0.8, 0.2], np.stack([rewards] * horizon), **options)


def jackpot_game():
    """Each move pays 1 one time in ten."""
    cells, states = np.arange(8).repeat(2), np.tile([0, 1], 8)
    chances = np.tile([0.9, 0.1], 8)
    return TabularGame.from_outcomes((2, 2, 2), cells, states, chances, states / 1, horizon=2)


def scaled(factor):
    return lambda rewards: {player: factor * r for player, r in rewards.items()}


def assert_lost(agent, cause):
    assert [agent.guaranteed, agent.chosen.guaranteed, agent.history.guaranteed] == [False] * 3
    assert cause in agent.caveat
    assert agent.chosen.caveat == agent.caveat


@pytest.mark.parametrize(
    ("game", "factor", "episodes", "cause"),
    [
        (small_game, 0.99, 1, "the reward at step"),
        (lambda: small_game(reward_noise=1.0), 0.9, 1500, "the reward at step"),
        (jackpot_game, 0.0, 600, "do not average"),
        (jackpot_game, 2.0, 50, "outside reward_range"),
    ],
)
def test_other_rewards_than_those_told_are_noticed(game, factor, episodes, cause):
    env = Altered(GameEnv(game()), rewards=scaled(factor))
    assert_lost(KernelCCEVTR(env, seed=0).learn(episodes), cause)


@pytest.mark.parametrize("kind", [KernelCCEVTR, KernelCCEVTRPlus])
@pytest.mark.parametrize(
    "game",
    [
        jackpot_game,
        lambda: small_game(reward_noise=2.0, start=[0.1, 0.2, 0.3, 0.4]),
        lambda: mg_envs.make_game("MisspecifiedMixture-v0"),
    ],
)
def test_honest_play_keeps_the_guarantee(kind, game):
    agent = kind(mg_envs.RecordEpisodes(Altered(GameEnv(game()))), seed=0).learn(1500)
    assert (agent.caveat, agent.chosen.guaranteed) == (None, True)


def test_a_late_override_withdraws_all_that_came_before_and_survives_a_checkpoint(tmp_path):
    env = Altered(GameEnv(small_game()), lambda a: a | {MIN: 1 - a[MIN]}, after=3 * 50)
    agent = KernelCCEVTR(env, seed=0).learn(50)
    assert agent.chosen.guaranteed
    assert not measure_regret(agent, env, 1).guaranteed
    assert_lost(agent, "overridden")
    agent.save(tmp_path / "a.npz")
    assert_lost(KernelCCEVTR.load(tmp_path / "a.npz", GameEnv(small_game())), "overridden")


def test_an_override_is_seen_through_a_wrapper_that_hides_what_it_wraps():
    env = GameEnv(small_game())
    sticky = SimpleNamespace(env=env, possible_agents=env.possible_agents, reset=env.reset)
    sticky.step = lambda actions: env.step(actions | {MAX: 0})
    assert_lost(KernelCCEVTR(sticky, seed=0, knowledge=env.knowledge).learn(50), "overridden")


@pytest.mark.parametrize(
    ("reseed", "kept"),
    [
        (lambda s: 7, False),
        (lambda s: s % 5, False),
        (lambda s: s + 1, True),
        (lambda s: None, True),
    ],
)
def test_a_wrapper_that_replays_its_seeds_loses_the_guarantee(reseed, kept):
    class Reseeded(BaseParallelWrapper):
        def reset(self, seed=None, options=None):
            return self.env.reset(reseed(seed), options)

    agent = KernelCCEVTR(Reseeded(GameEnv(small_game())), seed=0).learn(20)
    assert agent.chosen.guaranteed == kept
    assert kept or "not fresh" in agent.caveat


def test_pettingzoos_conversions_keep_the_guarantee():
    env = aec_to_parallel(parallel_to_aec(BaseParallelWrapper(GameEnv(small_game()))))
    assert KernelCCEVTR(env, seed=0).learn(20).caveat is None


def test_a_replaced_illegal_action_is_noticed():
    game = small_game(max_mask=[[True, False]] * 4)
    known = replace(small_game().knowledge, max_mask=[[False, True]] * 4)
    agent = KernelCCEVTR(GameEnv(game, replace_illegal=True), seed=0, knowledge=known)
    assert_lost(agent.learn(1), "action_mask")


def test_an_unknown_wrapper_whose_moves_cannot_be_seen_gets_no_guarantee():
    game = small_game()
    plain, wrapped = BaseParallelWrapper(Foreign(game)), Altered(Foreign(game))
    assert KernelCCEVTR(plain, knowledge=game.knowledge).learn(3).guaranteed
    assert_lost(KernelCCEVTR(wrapped, knowledge=game.knowledge).learn(3), "wrapper Altered")


@pytest.mark.parametrize(
    ("table", "cause"),
    [(np.eye(4)[np.zeros((4, 2, 2), int)], "rules out"), (np.full((4, 2, 2, 4), 0.25), "follow")],
)
def test_a_wrong_mixture_is_noticed(table, cause):
    game = small_game()
    known = replace(game.knowledge, mixture=LinearMixture(basis=table[None], norm_bound=1))
    assert_lost(KernelCCEVTR(GameEnv(game), seed=0, knowledge=known).learn(1000), cause)


def test_guaranteed_bounds_never_cross():
    lost = 0
    for seed in range(1, 5):
        env, other = (make("LinearMixture-v0", dimension=2, seed=s) for s in (0, seed))
        known, reports = replace(env.knowledge, mixture=other.knowledge.mixture), []
        lost += not KernelCCEVTRPlus(env, 0, knowledge=known).learn(2000, reports.append).guaranteed
        kept = [report for report in reports if report.guaranteed]
        assert max(r.lower for r in kept) <= min(r.upper for r in kept)
    assert lost == 4


@pytest.mark.parametrize(("told", "cause"), [(0, "rules out"), ([0.9, 0.1, 0, 0], "do not begin")])
def test_a_wrong_start_is_noticed(told, cause):
    game = small_game(start=[0.1, 0.9, 0, 0])
    known = replace(game.knowledge, start=told)
    assert_lost(KernelCCEVTR(GameEnv(game), seed=0, knowledge=known).learn(500), cause)


@pytest.mark.parametrize("start", range(4))
def test_bounds_hold_and_close_when_nobody_states_the_start(start):
    game, reports = small_game(start=start), []
    agent = KernelCCEVTR(Foreign(game), seed=0, knowledge=replace(game.knowledge, start=None))
    assert agent.learn(1000, reports.append).guaranteed
    for report in reports[::111]:
        assert mg_envs.best_response(game, report.policies.min, "max").value <= report.upper + 1e-9
        assert mg_envs.best_response(game, report.policies.max, "min").value >= report.lower - 1e-9
    assert reports[-1].upper - reports[-1].lower < 0.4 * (reports[0].upper - reports[0].lower)


def test_a_guessed_rule_gets_no_guarantee():
    env = GameEnv(small_game())
    agent = KernelCCEVTR(env, knowledge=env.knowledge.guessing(terminal=[]))
    assert_lost(agent.learn(1), "terminal")


@pytest.mark.parametrize("kind", [KernelCCEVTR, OptimisticMinimaxVI, MinimaxQ])
def test_spaces_may_start_at_one_and_other_kinds_of_game_are_refused(kind):
    game = small_game()
    shifted, plain = (kind(Foreign(game, k), 0, knowledge=game.knowledge).learn(30) for k in (1, 0))
    np.testing.assert_array_equal(shifted.policies.max.table, plain.policies.max.table)
    with pytest.raises(ValueError, match="not zero-sum"):
        kind(Altered(GameEnv(game), rewards=lambda r: dict.fromkeys(r, r[MAX]))).learn(1)
    with pytest.raises(ValueError, match="past the horizon of 3"):
        kind(GameEnv(small_game(4)), knowledge=game.knowledge).learn(1)


@pytest.mark.parametrize("kind", [KernelCCEVTR, KernelCCEVTRPlus, OptimisticMinimaxVI])
def test_a_discount_is_inside_the_bounds(kind):
    game = small_game(5, discount=0.5)
    agent, value = kind(GameEnv(game), seed=0), mg_envs.solve(game).value
    curve = measure_regret(agent, game, 1500)
    assert curve.gaps[agent.chosen.episode] == pytest.approx(
        mg_envs.duality_gap(game, agent.policies), abs=1e-9
    )
    assert value - 0.2 < agent.chosen.lower <= value <= agent.chosen.upper < value + 0.2
    assert curve.guaranteed == (kind is not OptimisticMinimaxVI)


@pytest.mark.parametrize("change", [{"horizon": 4}, {"discount": 0.9}, {"start": 1}])
def test_a_checkpoint_refuses_another_horizon_discount_or_start(change, tmp_path):
    def agent_of(game):
        return {"env": Foreign(game), "knowledge": replace(game.knowledge, fingerprint=None)}

    KernelCCEVTR(**agent_of(small_game())).learn(3).save(tmp_path / "a.npz")
    with pytest.raises(ValueError, match=f"another {next(iter(change))}"):
        KernelCCEVTR.load(tmp_path / "a.npz", **agent_of(small_game(**change)))


def test_the_command_prints_why_a_guarantee_was_lost(tmp_path, capsys):
    env = Altered(make("LinearMixture-v0"), rewards=scaled(0.5))
    KernelCCEVTR(env, seed=0).learn(2).save(tmp_path / "checkpoint.npz")
    main(["learn", "LinearMixture-v0", "--episodes", "2", "--resume", "--out", str(tmp_path)])
    assert "not a guarantee: the reward at step 0" in capsys.readouterr().out
