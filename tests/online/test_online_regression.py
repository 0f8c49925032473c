"""The fast regressions against Gram matrices built from the weighted kernel alone."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize

from mg_agents.estimators.value_targeted.bernstein import BernsteinEstimator
from mg_agents.estimators.value_targeted.hoeffding import HoeffdingEstimator
from mg_agents.estimators.value_targeted.mixture_features import design_of
from mg_agents.estimators.value_targeted.paper import PaperHoeffdingEstimator
from mg_agents.estimators.value_targeted.prediction import predict
from mg_agents.estimators.value_targeted.projection import BONUS, HIGH, LOW, MEAN, WIDTH, project
from mg_agents.estimators.value_targeted.radii import MixtureRadius
from mg_agents.estimators.value_targeted.recursive_ridge import (
    NOISE_LOG_DET,
    NOISE_RIDGE,
    add_rows,
    empty_ridge,
    symmetric,
)
from mg_envs import make_game
from mg_envs.spec.mixtures import DeltaMixture

STATES, CELLS = 4, 36
EVERY_CELL, PLAYABLE = np.arange(CELLS), np.ones(CELLS, bool)


def mixture_of(kind):
    if kind == "delta":
        return DeltaMixture.of_shape((STATES, 3, 3))
    if kind == "linear":
        return make_game("LinearMixture-v0", n_states=STATES).mixture
    game = make_game("KernelMixture-v0", n_states=STATES, kernel=kind, length_scale=0.5)
    return replace(game.mixture, state_gram=np.eye(STATES) + np.diag([0.0, 1, 2, 3]) + 0.3)


def random_rows(rng, count):
    values = rng.uniform(-1, 1, (count, STATES))
    return values, rng.integers(CELLS, size=count), rng.integers(STATES, size=count)


def predictions(design, fit, v_next):
    first = np.zeros(1, int)
    return predict(
        design.features, fit, first, project(design.features, v_next[None], first, CELLS)
    )[0]


@pytest.mark.parametrize("kind", ["linear", "rbf", "matern", "delta"])
def test_the_papers_estimator_is_equation_4_4(kind):
    rng, mixture = np.random.default_rng(0), mixture_of(kind)
    design = design_of(mixture, PLAYABLE, centred=False, rank=None)
    estimator = PaperHoeffdingEstimator(design, np.ones((3, STATES, 3, 3)), 0.05, 0.01)
    ridge = 1 / estimator.fit.inverse[0, 0, 0, 0]
    values, cells, outcomes = random_rows(rng, 80)
    for t in range(80):
        estimator.update(t + 1, np.tile(values[t], (4, 2, 1)), cells[t:][:1], outcomes[t:][:1])

    query = np.tile(rng.uniform(-1, 1, STATES), (CELLS, 1))
    gram = mixture.weighted_kernel(values, cells, values, cells)
    cross = mixture.weighted_kernel(values, cells, query, EVERY_CELL)
    own = np.diag(mixture.weighted_kernel(query, EVERY_CELL, query, EVERY_CELL))
    solved = np.linalg.solve(gram + ridge * np.eye(80), cross)
    mean = values[np.arange(80), outcomes] @ solved
    width = np.sqrt((own - np.sum(cross * solved, axis=0)) / ridge)
    gain = np.linalg.slogdet(np.eye(80) + gram / ridge)[1] / 2
    squared_bound = ridge * mixture.norm_bound**2
    beta = 0.01 * 3 * np.sqrt(4 * gain + 2 + 4 * np.log(6 / 0.05) + 2 * squared_bound / 9)

    assert own.max() <= ridge, "the paper assumes ‖φ_V‖ ≤ 1"
    assert estimator.information_gain() == pytest.approx(gain)
    expected = [mean + beta * width, mean - beta * width]
    np.testing.assert_allclose(estimator.predict(0, query[:2]), expected, atol=1e-6)


@pytest.mark.parametrize("kind", ["linear", "rbf", "matern", "delta"])
def test_weighted_rows_and_a_retuned_radius_match_the_dual_form(kind):
    rng, mixture, count, ridge = np.random.default_rng(1), mixture_of(kind), 300, 0.05
    design = design_of(mixture, PLAYABLE, centred=True, rank=None)
    fit = empty_ridge(1, design.blocks, design.dimension, ridge)
    values, cells, outcomes = random_rows(rng, count)
    weights, proxies = rng.uniform(0.5, 20, count), rng.uniform(0.1, 1, count)
    for t in np.split(np.arange(count), 2):
        rows = project(design.features, values[t], cells[t])
        add_rows(design.features, fit, 0 * t, rows, outcomes[t], weights[t], proxies[t])
        if t[0] == 0:
            MixtureRadius(ridge, design.norm_bound, 0.05, 1.0).retune(fit)
    fit.radius[:] = 1.0

    # Conditioning on P 1 = 1: once for a basis, and in each cell for a product kernel.
    ones = np.ones((CELLS, STATES))

    def along_ones(v, z):
        own = mixture.weighted_kernel(ones, EVERY_CELL, ones, EVERY_CELL).diagonal()[z]
        return mixture.weighted_kernel(v, z, ones, EVERY_CELL)[np.arange(len(z)), z] / own

    def kernel(v, z, other_v, other_z):
        v, other_v = v - along_ones(v, z)[:, None], other_v - along_ones(other_v, other_z)[:, None]
        return mixture.weighted_kernel(v, z, other_v, other_z)

    query = np.tile(rng.uniform(-1, 1, STATES), (CELLS, 1))
    gram, cross = kernel(values, cells, values, cells), kernel(values, cells, query, EVERY_CELL)
    solved = np.linalg.solve(gram + np.diag(ridge / weights), cross)
    targets = values[np.arange(count), outcomes] - along_ones(values, cells)
    left = np.diag(kernel(query, EVERY_CELL, query, EVERY_CELL))
    left = left - np.sum(solved * (2 * cross - gram @ solved), axis=0)
    kappa = fit.totals[0, :, NOISE_RIDGE]
    width = np.sqrt(proxies @ solved**2 + kappa * left / ridge**2)

    fast = predictions(design, fit, query[0])
    assert kappa.max() > ridge
    mean = along_ones(query, EVERY_CELL) + targets @ solved
    np.testing.assert_allclose(fast[MEAN], mean, atol=1e-6)
    np.testing.assert_allclose(fast[BONUS], width, rtol=1e-4)
    if design.blocks == 1:
        scale = weights * np.sqrt(proxies)
        log_det = np.linalg.slogdet(np.eye(count) + np.outer(scale, scale) * gram / kappa)[1]
        assert fit.totals[0, 0, NOISE_LOG_DET] == pytest.approx(log_det)


@pytest.mark.parametrize("rank", [2, 6, 15])
def test_a_truncated_kernel_reports_exactly_what_it_omits(rank):
    mixture, v_next = mixture_of("matern"), np.array([1.0, -1.0, 0.5, 0.0])
    design = design_of(mixture, PLAYABLE, centred=True, rank=rank)
    fit = empty_ridge(1, 1, design.dimension, 1.0)
    fit.radius[:] = 1.0
    fast = predictions(design, fit, v_next)
    kept, omitted = fast[WIDTH], (fast[BONUS] - fast[WIDTH]) / mixture.norm_bound
    centred = v_next - fast[MEAN][:, None]
    whole = np.diag(mixture.weighted_kernel(centred, EVERY_CELL, centred, EVERY_CELL))
    assert design.dimension == (STATES - 1) * rank
    assert omitted.max() > 0.1
    np.testing.assert_allclose(kept**2 + omitted**2, whole)


def test_a_kernel_that_is_not_positive_semidefinite_is_refused():
    mixture = replace(mixture_of("rbf"), kernel=lambda x, y: -3 * x @ y.T)
    with pytest.raises(ValueError, match="not positive semidefinite"):
        design_of(mixture, PLAYABLE, centred=True, rank=None)


def test_the_simplex_bonus_lies_between_the_exact_maximum_and_the_ellipsoids():
    rng, gains = np.random.default_rng(0), []
    mixture = make_game("LinearMixture-v0", n_states=STATES, dimension=4).mixture
    design, fit = design_of(mixture, PLAYABLE, centred=True, rank=None), empty_ridge(1, 1, 3, 1.0)
    corners, fit.radius[:] = design.features.corners, 1.0
    for cell in range(CELLS):
        weights, values = rng.dirichlet(np.full(4, 0.5)), rng.normal(size=STATES)
        root = corners @ rng.normal(size=(3, 3)) / 5
        fit.theta[:], fit.sandwich[:] = weights @ corners, corners.T @ root @ root.T @ corners
        slope = mixture.basis.reshape(4, CELLS, STATES)[:, cell] @ values @ root
        limits = {"type": "ineq", "fun": lambda u, w=weights, r=root: [1 - u @ u, *(w + r @ u)]}
        found = predictions(design, fit, values)[:, cell]
        for sign, end in ((1, HIGH), (-1, LOW)):
            best = minimize(
                lambda u, c=sign * slope: -c @ u, [0, 0, 0], constraints=limits, tol=1e-10
            )
            exact, bonus = -best.fun, sign * (found[end] - found[MEAN])
            assert exact - 1e-6 <= bonus <= np.linalg.norm(slope) + 1e-12
            gains.append((np.linalg.norm(slope) - bonus, np.linalg.norm(slope) - exact))
    achieved, possible = np.sum(gains, axis=0)
    assert achieved > 0.8 * possible


def ellipsoid_misses(kind, weights, scale, runs, delta):
    """Return the share of runs in which θ ever leaves a regression's confidence ellipsoid."""
    game = make_game("LinearMixture-v0", n_states=STATES, dimension=3, concentration=0.02)
    design = design_of(game.mixture, PLAYABLE, centred=True, rank=None)
    theta = weights @ design.features.corners
    table = np.tensordot(weights, game.mixture.basis, axes=1).reshape(CELLS, STATES)
    rng, misses = np.random.default_rng(0), 0
    for _ in range(runs):
        estimator = kind(design, game.rewards[:2], delta, scale)
        values, cells = rng.choice([-1.0, 1.0], (300, 3, 2, STATES)), rng.integers(CELLS, size=300)
        outcomes = (table[cells].cumsum(axis=1)[:, :-1] < rng.random((300, 1))).sum(axis=1)
        for t in range(300):
            estimator.update(t + 1, values[t], cells[t : t + 1], outcomes[t : t + 1])
            if t % 10 == 0:
                fit = estimator.fit
                error = (fit.theta - theta)[..., None]
                distances = (error.mT @ np.linalg.solve(symmetric(fit.sandwich), error))[..., 0, 0]
                if (distances > fit.radius**2).any():
                    misses += 1
                    break
    return misses / runs


@pytest.mark.parametrize("kind", [HoeffdingEstimator, BernsteinEstimator])
@pytest.mark.parametrize("weights", [[0.5, 0.5, 0.0], [0.97, 0.02, 0.01]])
def test_the_confidence_ellipsoid_covers_and_a_third_of_it_does_not(kind, weights):
    assert ellipsoid_misses(kind, np.array(weights), 1.0, runs=60, delta=0.1) <= 0.1
    assert ellipsoid_misses(kind, np.array(weights), 1 / 3, runs=30, delta=0.1) > 0.1
