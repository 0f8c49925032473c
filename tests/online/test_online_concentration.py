"""Each piece of the guarantee, in the case where it is tightest."""

from dataclasses import replace

import numpy as np
import pytest

from mg_agents.estimators.value_targeted.bernstein import BernsteinEstimator, weigh
from mg_agents.estimators.value_targeted.hoeffding import HoeffdingEstimator
from mg_agents.estimators.value_targeted.mixture_features import design_of
from mg_agents.estimators.value_targeted.projection import HIGH, LOW, MEAN, project
from mg_agents.estimators.value_targeted.recursive_ridge import symmetric
from mg_agents.estimators.value_targeted.targets import sharpen
from mg_envs import LinearMixture, make_game
from mg_envs.spec.mixtures import DeltaMixture

both_estimators = pytest.mark.parametrize("kind", [HoeffdingEstimator, BernsteinEstimator])
ONE_STEP = np.zeros(2)


def design_for(mixture, rank=None):
    return design_of(mixture, np.ones(np.prod(mixture.shape), bool), centred=True, rank=rank)


def coin(**changes):
    """One dimension: θ gives the chances of the two next states, whatever the cell."""
    basis = np.broadcast_to(np.eye(2)[:, None, None, None], (2, 2, 1, 1, 2))
    return LinearMixture(**{"basis": basis, "norm_bound": 1.0} | changes)


def observe(estimator, count, values, cell, outcome):
    values = np.broadcast_to(values, (3, 2, np.shape(values)[-1])).copy()
    estimator.update(count, values, np.array([cell]), np.array([outcome]))


def test_every_proxy_keeps_the_supermartingale_and_none_could_be_a_tenth_smaller():
    rng, tilts = np.random.default_rng(0), np.outer([-1, 1], np.geomspace(1e-3, 300, 120)).ravel()
    largest = largest_if_shrunk = 0.0
    for trial in range(1500):
        outcomes = np.array([-1.0, 1.0, *rng.uniform(-1, 1, trial % 3)])
        chances = rng.dirichlet(np.full(len(outcomes), 0.15)) + 1e-9
        chances /= chances.sum()
        noise = outcomes - (mean := chances @ outcomes)
        below, above, excess = rng.exponential(0.1, 3) * rng.integers(2, size=3)
        count, known = len(outcomes), np.zeros((len(outcomes), 5, 1))
        known[:, [MEAN, LOW, HIGH], 0] = (
            rng.normal(mean),
            max(mean - below, -1),
            min(mean + above, 1),
        )
        variance = chances @ noise**2 + excess if trial % 2 else 1.0
        targets = np.tile(outcomes, (count, 1))
        weights, proxies = weigh(known, np.full(count, variance), targets, np.arange(count))
        assert np.ptp(weights) == 0

        exponents, penalties = np.outer(tilts, noise), np.outer(tilts**2 / 2, proxies)
        largest = max(largest, (np.exp(exponents - penalties) @ chances).max())
        if weights[0] > 1:
            shrunk = np.exp(exponents - 0.9 * penalties) @ chances
            largest_if_shrunk = max(largest_if_shrunk, shrunk.max())
    assert largest <= 1 + 1e-12
    assert largest_if_shrunk > 1.001


@pytest.mark.parametrize("heads", [0.5, 0.7])
def test_the_exact_chance_that_a_coin_ever_leaves_its_interval_is_below_delta(heads):
    """The interval's width is the same on every path, so the paths can be summed by their heads."""
    delta, alive = 0.9, {1.0: np.ones(1), 0.6: np.ones(1)}
    estimator = HoeffdingEstimator(design_for(coin()), ONE_STEP, delta, 1.0)
    fit = estimator.fit
    for t in range(1, 3001):
        observe(estimator, t, [-1.0, 1.0], 0, 1)
        # For V = (-1, 1) the feature has squared length 2.
        estimates = 2 * fit.inverse.item() * (2 * np.arange(t + 1) - t)
        bonus = fit.radius.item() * np.sqrt(2 * fit.sandwich.item())
        for scale, paths in alive.items():
            inside = np.abs(estimates - (2 * heads - 1)) <= scale * bonus
            alive[scale] = np.convolve(paths, [1 - heads, heads]) * inside
    lower = estimator.predict(0, np.array([[-1.0, 1.0]] * 2))[1, 0]
    assert lower == pytest.approx(estimates[-1] - bonus)
    failure, failure_if_shrunk = (1 - paths.sum() for paths in alive.values())
    assert delta / 10 < failure < delta / 2 < failure_if_shrunk


@pytest.mark.parametrize(
    ("mixture", "values", "chances"),
    [
        (coin(), [0.0, 1.0], [0.97, 0.03]),
        (coin(convex=True), [0.0, 1.0], [0.995, 0.005]),
        (DeltaMixture.of_shape((3, 1, 1)), [0.0, 0.05, 1.0], [0.49, 0.49, 0.02]),
    ],
)
def test_rare_large_jumps_do_not_fool_the_variance_bound(mixture, values, chances):
    def share_failed(scale):
        rng, failed = np.random.default_rng(0), 0
        for _ in range(60):
            estimator = BernsteinEstimator(design, ONE_STEP, 0.5, scale)
            for t, outcome in enumerate(rng.choice(len(values), 400, p=chances)):
                observe(estimator, t + 1, values, 0, outcome)
                upper, lower = estimator.predict(0, pair)[:, 0]
                if not lower <= np.dot(values, chances) <= upper:
                    failed += 1
                    break
        return failed / 60

    design, pair = design_for(mixture), np.array([values] * 2)
    assert share_failed(1.0) <= 0.5 < share_failed(0.1)


@both_estimators
def test_the_slack_covers_a_model_that_errs_one_way_in_the_data_and_the_other_elsewhere(kind):
    """Cell 0 shows heads 0.5 + ι/2 of the time, and cell 1, never seen, has 0.5 - ι/2."""
    estimator = kind(design_for(coin(misspecification=0.2)), ONE_STEP, 0.9, 1.0)
    for t in range(10_000):
        observe(estimator, t + 1, [0.0, 1.0], 0, int(t % 5 < 3))
    lower = estimator.predict(0, np.array([[0.0, 1.0]] * 2))[1, 1]
    assert 0.36 < lower <= 0.4


@both_estimators
@pytest.mark.parametrize(
    ("id", "changes", "rank"),
    [
        ("KernelMixture-v0", {}, 3),
        ("MisspecifiedMixture-v0", {}, None),
        ("LinearMixture-v0", {}, None),
        ("LinearMixture-v0", {"convex": False, "norm_bound": 2e4}, None),
    ],
)
def test_the_bounds_hold_in_every_cell_for_values_that_were_never_regressed(
    kind, id, changes, rank
):
    game, rng = make_game(id), np.random.default_rng(0)
    estimator = kind(design_for(replace(game.mixture, **changes), rank), ONE_STEP, 0.05, 1.0)
    table = game.transition_matrix(0).toarray()
    for t, cell in enumerate(rng.integers(len(table), size=2000)):
        values = rng.normal(size=(2, game.n_states))
        upper, lower = estimator.predict(0, values)
        assert (table @ values[0] <= upper + 1e-12).all()
        assert (table @ values[1] >= lower - 1e-12).all()
        observe(
            estimator,
            t + 1,
            np.arange(game.n_states) / 1,
            cell,
            rng.choice(table.shape[1], p=table[cell]),
        )


def test_a_sharpened_target_is_longer_than_both_values():
    game, rng, gains = make_game("LinearMixture-v0"), np.random.default_rng(0), []
    estimator = HoeffdingEstimator(design_for(game.mixture), ONE_STEP, 0.05, 1.0)
    for t, cell in enumerate(rng.integers(90, size=200)):
        values = rng.permuted(np.tile(np.linspace(-1, 1, 10), (3, 2, 1)), axis=-1)
        features, inverse, own = estimator.features, estimator.fit.inverse, np.full(3, cell)
        (target,) = sharpen(features, inverse, np.zeros(1, int), values[1], own)
        rows = project(features, np.vstack([target, values[1]]), own).products[:, 1:, 0]
        squares = np.sum(rows @ symmetric(inverse[0, 0]) * rows, axis=1)
        assert np.abs(target).max() <= 1
        gains.append(squares[0] / squares[1:].max())
        observe(estimator, t + 1, values, cell, 0)
    assert min(gains) >= 1
    assert np.median(gains) > 2
