"""The kernel agents learn, and their bounds hold."""

from dataclasses import replace

import numpy as np
import pytest

import mg_envs
from mg_agents import KernelCCEVTR, KernelCCEVTRPlus, measure_regret
from mg_agents.algorithms.online.told_rewards import plan_without_data
from mg_agents.experiments.regret import RegretMeter
from mg_envs import GameEnv, LinearMixtureGame, TabularGame, make

both_agents = pytest.mark.parametrize("kind", [KernelCCEVTR, KernelCCEVTRPlus])


def awkward_game(scale=1.0, shift=0.0, tabular=False):
    """Masks, a terminal state, a start distribution, noise, A != B and junk in unplayed cells."""
    rng = np.random.default_rng(5)
    basis, weights = rng.dirichlet(np.full(5, 0.2), (3, 5, 3, 2)), rng.dirichlet(np.ones(3), 4)
    rewards = rng.uniform(-1, 1, (4, 5, 1, 1)) + rng.uniform(-0.2, 0.2, (4, 5, 3, 2))
    max_mask, min_mask = np.ones((5, 3), bool), np.ones((5, 2), bool)
    max_mask[1, 0] = min_mask[2, 1] = False
    basis[:, 1, 0] = basis[:, 4] = rewards[:, 2, :, 1] = np.nan
    options = {
        "max_mask": max_mask,
        "min_mask": min_mask,
        "terminal": [4],
        "start": [0.3, 0.3, 0.4, 0, 0],
        "reward_noise": 0.5,
    }
    if tabular:
        return TabularGame(scale * rewards + shift, np.tensordot(weights, basis, 1), **options)
    return LinearMixtureGame(basis, weights, scale * rewards + shift, **options)


def test_default_regret_is_well_below_that_of_uniform_play():
    envs = [make("LinearMixture-v0", seed=seed) for seed in range(4)]
    curves = [measure_regret(KernelCCEVTR(env, seed=0), env, 2000) for env in envs]
    assert np.mean([curve.relative_regret for curve in curves]) <= 0.25
    assert not any(curve.violations for curve in curves)


def test_the_bernstein_agent_wins_on_a_long_game_with_little_noise():
    env = make("LinearMixture-v0", horizon=10, concentration=0.02, weight_concentration=0.05)
    hoeffding, bernstein = (
        measure_regret(kind(env, seed=0), env, 2000) for kind in (KernelCCEVTR, KernelCCEVTRPlus)
    )
    assert bernstein.regret[-1] < 0.85 * hoeffding.regret[-1]
    assert bernstein.violations == 0


@pytest.mark.parametrize("kernel", ["rbf", "matern"])
def test_the_kernel_game_is_learnt(kernel):
    env = make("KernelMixture-v0", kernel=kernel)
    agent = KernelCCEVTR(env, seed=0)
    curve = measure_regret(agent, env, 4000)
    assert mg_envs.duality_gap(env, agent.policies) < curve.uniform_gap / 4
    assert curve.violations == 0


@both_agents
def test_bounds_fail_in_at_most_a_share_delta_of_200_runs(kind):
    def share_failed(runs, radius_scale):
        failed = 0
        for seed in range(runs):
            env = make("LinearMixture-v0", n_states=3, horizon=2, dimension=2, seed=seed)
            agent = kind(env, seed=seed, radius_scale=radius_scale)
            failed += measure_regret(agent, env, 60, show_progress=False).violations > 0
        return failed / runs

    assert share_failed(200, 1.0) <= 0.05
    assert share_failed(40, 0.02) > 0.05


@both_agents
@pytest.mark.parametrize(
    ("build", "options"),
    [
        (awkward_game, {}),
        (lambda: awkward_game(scale=100, shift=300), {}),
        (lambda: awkward_game(tabular=True), {}),
        (lambda: awkward_game(scale=100), {"radius": "paper"}),
        (lambda: mg_envs.make_game("MisspecifiedMixture-v0", misspecification=0.3), {}),
        (lambda: mg_envs.make_game("HardMixture-v0"), {}),
        (lambda: mg_envs.make_game("TurnBasedMixture-v0"), {}),
        (lambda: mg_envs.make_game("KernelMixture-v0"), {"rank": 2}),
        (lambda: mg_envs.make_game("KernelMixture-v0"), {"radius": "paper"}),
    ],
)
def test_each_bound_holds_against_an_exact_best_response(kind, build, options):
    game, reports = build(), []
    assert kind(GameEnv(game), seed=0, **options).learn(400, reports.append).guaranteed
    for report in reports[::57]:
        assert mg_envs.best_response(game, report.policies.min, "max").value <= report.upper + 1e-6
        assert mg_envs.best_response(game, report.policies.max, "min").value >= report.lower - 1e-6


@both_agents
@pytest.mark.parametrize("tabular", [False, True])
def test_an_awkward_game_is_learnt(kind, tabular):
    game = awkward_game(tabular=tabular)
    agent = kind(GameEnv(game), seed=0)
    curve = measure_regret(agent, game, 2000)
    # Without a basis every cell is learnt on its own, which is slower.
    assert mg_envs.duality_gap(game, agent.policies) < curve.uniform_gap / (2 if tabular else 4)
    assert curve.bounds[-1] < 0.7 * curve.bounds[0]


@both_agents
def test_ignoring_misspecification_breaks_the_bounds_and_is_not_called_a_guarantee(kind):
    # The model is sure that the first action leads to the paying state; in truth the second does.
    basis = np.broadcast_to([[0.4, 0.6], [0.6, 0.4]], (2, 2, 2))[None, :, :, None]
    deviation, rewards = 1 - 2 * basis[0], np.broadcast_to([[[0.0]], [[1.0]]], (2, 2, 2, 1))
    env = GameEnv(LinearMixtureGame(basis, [1], rewards, deviation=deviation, misspecification=0.4))
    careful = measure_regret(kind(env, seed=0), env, 50)
    careless = measure_regret(kind(env, seed=0, misspecification=0), env, 50)
    assert (careful.guaranteed, careful.violations) == (True, 0)
    assert not careless.guaranteed
    assert careless.violations > 0


@both_agents
@pytest.mark.parametrize("scale", [2.0**-600, 2.0**100])
def test_the_unit_of_reward_does_not_matter(kind, scale):
    plain, scaled = (kind(GameEnv(awkward_game(s)), seed=0).learn(100).history for s in (1, scale))
    np.testing.assert_allclose(scaled.upper / scale, plain.upper, atol=1e-6)


@both_agents
@pytest.mark.parametrize("sizes", [{"horizon": 1}, {"dimension": 1}, {"n_states": 1}])
def test_a_game_with_nothing_to_learn_is_solved_at_once(kind, sizes):
    env = make("LinearMixture-v0", **sizes)
    best = kind(env, seed=0).learn(40).chosen
    assert [best.lower, best.upper] == pytest.approx([mg_envs.solve(env).value] * 2, abs=1e-6)


@both_agents
def test_a_large_constant_in_the_rewards_changes_nothing(kind):
    game = mg_envs.make_game("LinearMixture-v0")
    raised = LinearMixtureGame(game.mixture.basis, game.weights, game.rewards + 1e8)
    plain, shifted = (measure_regret(kind(GameEnv(g), seed=0), g, 300) for g in (game, raised))
    assert shifted.relative_regret == pytest.approx(plain.relative_regret, rel=0.2)
    assert shifted.violations == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (lambda basis: {"norm_bound": 1e8, "convex": False}, "double precision"),
        (lambda basis: {"norm_bound": 0.1}, "norm at least 0.447"),
        (lambda basis: {"norm_bound": np.nan}, "norm_bound is nan"),
        (lambda basis: {"basis": basis.swapaxes(1, 4)}, "No weights"),
        (lambda basis: {"basis": basis[..., 1:]}, "basis has shape"),
        (lambda basis: {"basis": basis * np.nan}, "finite"),
    ],
)
def test_a_stated_mixture_that_cannot_be_right_is_refused(changes, message):
    env = make("LinearMixture-v0")
    mixture = env.knowledge.mixture

    def make_agent():
        stated = replace(mixture, **changes(mixture.basis))
        KernelCCEVTR(env, knowledge=replace(env.knowledge, mixture=stated))

    with pytest.raises(ValueError, match=message):
        make_agent()


def test_a_hand_scaled_radius_is_never_a_guarantee():
    env = make("LinearMixture-v0")
    assert KernelCCEVTR(env).learn(1).chosen.guaranteed
    assert not KernelCCEVTR(env, radius_scale=0.99).learn(1).chosen.guaranteed


def test_rounding_is_not_a_violation_where_uniform_play_is_optimal():
    env = make("RockPaperScissors-v0")
    curve = measure_regret(KernelCCEVTR(env, seed=0), env, 3)
    assert curve.violations == 0
    assert np.isnan(curve.relative_regret)


def test_the_batched_gaps_are_the_exact_ones():
    game, reports = awkward_game(), []
    KernelCCEVTR(GameEnv(game), seed=0).learn(30, reports.append)
    meter = RegretMeter(game)
    for report in reports:
        meter(report)
    exact = [mg_envs.duality_gap(game, report.policies) for report in reports]
    np.testing.assert_allclose(meter.curve().gaps, exact)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"delta": 0}, "delta is 0"),
        ({"radius": "papr"}, "Did you mean 'paper'"),
        ({"radius": 0.2}, "radius_scale="),
        ({"radius_scale": np.nan}, "radius_scale is nan"),
        ({"misspecification": -1}, "misspecification is -1"),
        ({"rank": 3}, "has none"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        KernelCCEVTR(make("LinearMixture-v0"), **options)


def test_the_plan_without_data_is_an_equilibrium_of_the_evenly_mixed_basis():
    game = mg_envs.make_game("LinearMixture-v0", seed=3)
    even = mg_envs.LinearMixtureGame(game.mixture.basis, np.full((5, 5), 0.2), game.rewards)
    assert mg_envs.duality_gap(even, plan_without_data(game.knowledge)) < 1e-7
