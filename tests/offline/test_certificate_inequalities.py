"""The inequalities under the certificate, each tried at a δ large enough to see it fail."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import rel_entr

from mg_agents.confidence.cell_sets import KLBalls, least_expectations, outcome_radii
from mg_agents.confidence.ellipsoids import (
    bernstein_axes,
    hoeffding_axes,
    linear_bound,
    ridge_weights,
)

DELTA = 0.5
BUDGET = -np.log(DELTA)


@pytest.mark.parametrize("seed", range(12))
def test_least_mean_matches_the_primal_problem(seed):
    rng = np.random.default_rng(seed)
    losses, q, radius = rng.random(4), rng.dirichlet(np.full(4, 2.0)), 10 ** rng.uniform(-3, 0)
    losses[0] *= seed % 2
    limits = [lambda p: 1 - p.sum(), lambda p: radius - rel_entr(q, p).sum()]
    primal = minimize(
        lambda p: p @ losses,
        q,
        bounds=[(1e-9, 1)] * 4,
        constraints=[{"type": "ineq", "fun": limit} for limit in limits],
        tol=1e-12,
    )
    ball = KLBalls(np.array([0, 4]), 7 * q, np.array([radius]))
    (bound,) = -ball.upper(-losses, np.zeros(1), np.array([0]))
    assert bound <= primal.fun + 1e-7
    assert q @ losses - bound == pytest.approx(q @ losses - primal.fun, rel=2e-3)


def test_the_radius_is_that_of_a_restaurant_process_played_out_draw_by_draw():
    draws = np.random.default_rng(0).choice(5, 300, p=[0.6, 0.3, 0.07, 0.02, 0.01])

    def log_wealth(alpha):
        seen = [np.count_nonzero(draws[:n] == x) for n, x in enumerate(draws)]
        return sum(np.log((count or alpha) / (n + alpha)) for n, count in enumerate(seen))

    repeats = np.unique(draws, return_counts=True)[1] - 1.0
    best = max(map(log_wealth, 4.0 ** np.arange(-2, 10))) - np.log(24)
    likelihood = -rel_entr(repeats, repeats.sum()).sum()
    # Two other cells come first: one in which nothing repeats, and one with a single outcome.
    radii = outcome_radii(np.array([0, 2, 3, 3 + len(repeats)]), np.append([0, 0, 9], repeats), 3.0)
    expected = [np.inf, (3 + np.log(2)) / 9, (3 - best - likelihood) / repeats.sum()]
    assert radii == pytest.approx(expected)


@pytest.mark.parametrize("law", [[0.98, 0.02], [0.5, 0.3, 0.15, 0.05], np.full(30, 1 / 30)])
def test_the_true_law_is_seldom_rejected_at_any_sample_size(law):
    law, rng, rejected = np.array(law), np.random.default_rng(1), []
    for _ in range(150):
        history = rng.multinomial(1, law, 120).cumsum(axis=0)[2::3]
        history = history[history.max(axis=1) > 1]
        repeats, starts = (history - 1.0).clip(0), np.append(0, (history > 0).sum(axis=1).cumsum())
        divergences = rel_entr(repeats / repeats.sum(axis=1, keepdims=True), law).sum(axis=1)
        rejected.append((divergences > outcome_radii(starts, repeats[history > 0], BUDGET)).any())
    assert np.mean(rejected) <= DELTA
    assert np.mean(rejected) > 0.1 or len(law) > 2


@pytest.mark.parametrize("law", [[0.02, 0.0, 0.98], [0.3, 0.4, 0.3], [0.97, 0.02, 0.01]])
def test_the_expectation_is_seldom_below_its_bound_at_any_sample_size(law):
    points, rng, n = np.array([0.0, 0.4, 1.0]), np.random.default_rng(2), np.arange(1.0, 201)
    failures = 0
    for samples in rng.choice(points, (150, 200), p=law):
        means = samples.cumsum() / n
        variances = ((samples**2).cumsum() / n - means**2).clip(0)
        failures += least_expectations(n, means, variances, BUDGET).max() > points @ law
    assert failures / 150 <= DELTA / 2


def test_the_bound_on_an_expectation_tightens_as_the_variance_falls():
    widths = 0.5 - least_expectations(1e4, np.full(3, 0.5), np.array([0.25, 0.0025, 0.0]), 5.0)
    assert widths[0] == pytest.approx(np.sqrt(2 * 0.25 * (5 + np.log(200)) / 1e4), rel=0.02)
    assert widths[0] > 8 * widths[1] > 30 * widths[2] > 0


@pytest.mark.parametrize("spread", [0.35, 0.01])
def test_regression_bounds_hold_under_a_design_that_chases_the_noise(spread):
    rng, arms = np.random.default_rng(3), np.array([[1, 1], [1, -1], [2**0.5, 0], [0, 2**0.5]])
    truth, failures, widths = np.array([0.1, -0.05]), np.zeros(2), np.zeros(2)
    for _ in range(60):
        x, noise = np.empty((0, 2)), np.empty(0)
        for _ in range(30):
            # Add to the arm whose noise so far is least, so that lucky streaks are kept.
            x = np.vstack([x, np.tile(arms[np.abs(arms @ (noise @ x)).argmin()], (100, 1))])
            noise = np.append(noise, rng.choice([-spread, spread], 100))
        eigenvalues, basis = np.linalg.eigh(x.T @ x)
        x, y = x @ basis, x @ truth + noise
        residuals = x * (y - x @ ridge_weights(eigenvalues, y @ x))[:, None]
        hoeffding = hoeffding_axes(eigenvalues, BUDGET)
        bernstein = bernstein_axes(eigenvalues, residuals.T @ residuals, 2**0.5, hoeffding, BUDGET)
        for i, axes in enumerate((hoeffding, bernstein)):
            bound, rows = linear_bound(eigenvalues, y @ x, axes), arms @ basis
            margins = [bound.upper(rows, rows**2, sign) - sign * arms @ truth for sign in (1, -1)]
            failures[i] += np.min(margins) < 0
            widths[i] += np.mean(margins)
    assert (failures / 60 <= DELTA).all()
    assert (widths[1] < widths[0] / 3) == (spread < 0.1)
