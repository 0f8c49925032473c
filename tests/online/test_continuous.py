"""A mixture of densities on a box, learnt through quadrature."""

from dataclasses import replace

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test
from scipy.integrate import quad

import mg_envs
from mg_agents import KernelCCEVTR, KernelCCEVTRPlus
from mg_envs import best_response, duality_gap, make, uniform_policies
from mg_envs.spec.densities import BoxGrid

ID = "ContinuousMixture-v0"


def told(env, **changes):
    return replace(env.knowledge, mixture=replace(env.knowledge.mixture, **changes))


def test_it_is_a_parallel_environment_that_draws_from_its_stated_density():
    parallel_api_test(make(ID, coordinates=2))
    env, points = make(ID, dimension=1, horizon=1), []
    env.reset(seed=0)
    for _ in range(3000):
        env.reset()
        points.append(env.step({"player_0": 1, "player_1": 2})[-1]["player_0"]["point"][0])
    mixture = env.knowledge.mixture
    chances = mixture.on_grid(BoxGrid(mixture.box, 205)).basis[0, 61, 1, 2]
    seen = np.histogram(points, np.linspace(0, 1, 206))[0] / 3000
    assert np.abs(np.cumsum(seen - chances)).max() < 0.035
    assert len(set(points)) == 3000


def test_the_stated_error_covers_the_exact_integrals_and_is_not_idle():
    mixture = make(ID).knowledge.mixture
    on_grid, edges = mixture.on_grid(BoxGrid(mixture.box, 16)), np.linspace(0, 1, 17)

    def density(y):
        return mixture.densities(np.array([[edges[5]]]), np.array([[y]]))[2, 0, 1, 1, 0]

    exact = [quad(density, *edges[i : i + 2])[0] for i in range(16)]
    error = np.abs(exact - on_grid.basis[2, 5, 1, 1]).sum()
    assert 0.7 * on_grid.misspecification < error <= on_grid.misspecification


@pytest.mark.parametrize(("kind", "nodes"), [(KernelCCEVTR, None), (KernelCCEVTRPlus, 4)])
def test_the_bounds_hold_against_an_opponent_who_sees_more(kind, nodes):
    env, reports = make(ID, horizon=3), []
    game, agent = env.reference(128), kind(env, seed=0, nodes=nodes).learn(800, reports.append)
    for report in reports[::133]:
        assert report.guaranteed
        assert best_response(game, report.policies.min, "max").value <= report.upper
        assert best_response(game, report.policies.max, "min").value >= report.lower
    if nodes is None:
        assert duality_gap(game, agent.policies) < duality_gap(game, uniform_policies(game)) / 4


def test_an_error_that_is_unstated_or_refuted_gets_no_guarantee():
    env = make(ID)
    agent = KernelCCEVTR(env, seed=0, knowledge=told(env, curvature=None)).learn(2)
    assert not agent.chosen.guaranteed
    assert "curvature" in agent.caveat
    for name in ("density_slope", "reward_slope"):
        with pytest.raises(ValueError, match=name):
            KernelCCEVTR(env, knowledge=told(env, **{name: 1.0}))
    with pytest.raises(ValueError, match="curvature"):
        KernelCCEVTR(env, nodes=2, knowledge=told(env, curvature=0.1))
    with pytest.raises(ValueError, match="GB"):
        KernelCCEVTR(env, nodes=10**6)
    with pytest.raises(ValueError, match="cannot hide its rewards"):
        make(ID, reveal_rewards=False)


def test_data_checkpoints_and_predict_speak_of_points(tmp_path):
    env = make(ID, coordinates=2, horizon=2)
    log = KernelCCEVTR(env, seed=1, nodes=4).learn(30).dataset()
    assert log.states.shape == (60, 2)
    np.testing.assert_array_equal(log.next_states[::2], log.states[1::2])
    agent = KernelCCEVTR(env, seed=0, nodes=4).warm_start(log).learn(5)
    agent.save(tmp_path / "agent.npz")
    loaded = KernelCCEVTR.load(tmp_path / "agent.npz", env)
    assert loaded.predict(env.reset(seed=0)[0]["player_0"])[0] in range(3)
    assert loaded.learn(5).dataset().to_arrow() == agent.learn(5).dataset().to_arrow()
    assert loaded.warm_start(mg_envs.collect(env, 20, seed=0)).guaranteed
