"""The counts, the regressions and the hedging, each against a direct computation."""

from collections import defaultdict

import numpy as np
import pytest
from scipy.optimize import linprog

from mg_agents.algorithms.offline.hedging import hedge
from mg_agents.algorithms.offline.posterior import balanced_normals
from mg_agents.estimators.linear_model import LinearModel
from mg_agents.estimators.moments import LinearMoments
from mg_agents.estimators.ridge import Design, Targets
from mg_agents.estimators.ridge_cells import CellDesign
from mg_envs import Dataset, Knowledge, collect, make_game
from mg_envs.data.counts import Counts


@pytest.mark.parametrize("pool", [False, True])
def test_counts_match_a_dictionary(pool):
    """There are enough distinct entries for the hash table to grow."""
    rng, n = np.random.default_rng(0), 12_000
    known = Knowledge(horizon=3, n_states=30, n_max_actions=3, n_min_actions=2, terminal=[29])
    h, s, a, b, t = rng.integers([3, 29, 3, 2, 30], size=(n, 5)).T
    rewards, ended = rng.normal(size=n), rng.random(n) < 0.1
    data = Dataset(
        steps=h,
        states=s,
        max_actions=a,
        min_actions=b,
        rewards=rewards,
        next_states=t,
        terminal=ended,
    )
    groups = defaultdict(list)
    outcomes = np.where(ended | (t == 29), 30, t)
    for *key, r in zip(h * (not pool), (s * 3 + a) * 2 + b, outcomes, rewards, strict=True):
        groups[tuple(key)].append(r)
    expected = {
        key: (len(r), np.mean(r), len(r) * np.var(r), min(r), max(r)) for key, r in groups.items()
    }
    counts = Counts(known, pool).update(data[:5000]).update(data[5000:])
    found = [
        np.column_stack([np.full(len(layer.cells), number), *list(vars(layer).values())[1:]])
        for number, layer in enumerate(counts.layers)
    ]
    np.testing.assert_allclose(np.vstack(found), [[*k, *expected[k]] for k in sorted(expected)])
    assert (counts.rows, counts.observed_range) == (n, (rewards.min(), rewards.max()))


def statistics(x, y):
    return Design(len(x), x.sum(axis=0), x.T @ x), Targets(y @ x, y.sum(), y @ y)


def test_least_squares_and_its_residuals_match_numpy():
    rng = np.random.default_rng(0)
    x, y = rng.dirichlet(np.ones(4), 50), rng.normal(5, 1, 50)
    design, targets = statistics(x, y)
    fit = design.least_squares([targets])
    np.testing.assert_allclose(fit.mean(x), x @ np.linalg.lstsq(x, y)[0])
    found, expected = design.residuals(targets, fit), statistics(x, y - fit.mean(x))[1]
    assert (found.total, found.squares) == pytest.approx(
        (expected.total, expected.squares), abs=1e-9
    )
    np.testing.assert_allclose(found.feature_sums, expected.feature_sums, atol=1e-9)


def test_the_linear_posterior_is_calibrated():
    rng, errors = np.random.default_rng(0), []
    for _ in range(100):
        weights, x, queries = (
            rng.normal(0, 3, 30),
            rng.normal(size=(60, 30)),
            rng.normal(size=(9, 30)),
        )
        design, targets = statistics(x, 100 + x @ weights + rng.normal(0, 8, 60))
        fit = design.posterior([targets], [0.0])
        errors.append((fit.mean(queries) - 100 - queries @ weights) / fit.width(queries))
    assert np.std(errors) == pytest.approx(1, abs=0.12)
    draws = fit.draws(queries, balanced_normals(rng, 31, 64))
    np.testing.assert_allclose(draws.mean(axis=1), fit.mean(queries))
    np.testing.assert_allclose(draws.std(axis=1), fit.width(queries))


def test_the_cell_posterior_is_calibrated_and_borrows_from_rows_and_columns():
    rng, shape = np.random.default_rng(0), (300, 4, 5)
    truth = sum(rng.normal(size=part) for part in ((300, 1, 1), (300, 4, 1), (300, 1, 5), (4, 5)))
    truth += rng.normal(0, 0.5, shape)
    counts = rng.integers(0, 5, shape).astype(float)
    rows = (truth + rng.normal(size=(4, *shape))) * (np.arange(4)[:, None, None, None] < counts)
    n, sums, squares = (x[counts > 0] for x in (counts, rows.sum(axis=0), np.sum(rows**2, axis=0)))
    fit = CellDesign(shape, np.flatnonzero(counts), n).posterior(sums / n, squares - sums**2 / n, 0)
    errors = fit.mean - truth
    assert np.std(errors / np.sqrt(fit.variance)) == pytest.approx(1, abs=0.2)
    # Knowing each state's effect exactly, and no other, would leave an error of 1.5.
    assert errors[counts == 0].std() < 1
    assert errors[counts == 1].std() < 0.7


def test_hedging_between_actions_that_the_posterior_cannot_tell_apart_is_uniform():
    rng, mask = np.random.default_rng(0), np.ones((50, 3), np.bool_)
    draws = np.array([balanced_normals(rng, 9, 32).reshape(3, 3, 32) for _ in mask])
    assert np.mean(hedge(draws, mask, mask)[1] == 1 / 3) > 0.8


def test_hedging_comes_close_to_its_linear_program():
    rng, m = np.random.default_rng(0), 16
    draws = rng.normal(size=(20, 4, 3, 1)) + rng.normal(size=(20, 4, 3, m))
    max_mask, min_mask = rng.random((20, 4)) < 0.8, rng.random((20, 3)) < 0.8
    max_mask[:, 0] = min_mask[:, 2] = True
    values, strategies = hedge(draws, max_mask, min_mask)
    assert not strategies[~max_mask].any()
    for game, rows, columns, value, p in zip(
        draws, max_mask, min_mask, values, strategies, strict=True
    ):
        game = game[np.ix_(rows, columns)]
        a, b, _ = game.shape
        # Maximise the mean of v_m, where v_m is at most what p earns against each column of draw m.
        best = -linprog(
            np.append(np.zeros(a), np.full(m, -1 / m)),
            np.hstack([-game.reshape(a, -1).T, np.tile(np.eye(m), (b, 1))]),
            np.zeros(b * m),
            [np.append(np.ones(a), np.zeros(m))],
            [1],
            [(0, None)] * a + [(None, None)] * m,
        ).fun
        assert value == pytest.approx(np.tensordot(p[rows], game, 1).min(axis=0).mean())
        assert best - 0.02 <= value <= best + 1e-9


@pytest.mark.parametrize(("n_states", "shards"), [(3, 1), (3, 4), (60, 1)])
def test_sums_by_cell_match_a_direct_sum_over_the_rows(n_states, shards):
    """Three states overflow the bytes that tally transitions. Sixty are too many to tally."""
    rng, n = np.random.default_rng(0), 1500 if n_states == 60 else 40_000
    table, values = rng.normal(size=(n_states, 2, 2, 5)), rng.normal(size=n_states)
    known = Knowledge(
        horizon=2, n_states=n_states, n_max_actions=2, n_min_actions=2, features=table
    )
    h, s, a, b, t = rng.integers([2, n_states, 2, 2, n_states], size=(n, 5)).T
    ended = rng.random(n) < 0.1
    columns = {"states": s, "max_actions": a, "min_actions": b, "next_states": t, "steps": h}
    data = Dataset(**columns, rewards=rng.normal(size=n), terminal=ended)
    moments = LinearMoments(known).update(data[i::shards] for i in range(shards))
    for step in range(2):
        rows, (found,) = table[s, a, b][h == step], moments.at(step)
        targets, later = found.values(values, 0.3), (values[t] * ~ended - 0.3)[h == step]
        np.testing.assert_allclose(found.design.gram, rows.T @ rows, atol=1e-8)
        np.testing.assert_allclose(targets.feature_sums, later @ rows, atol=1e-8)
        assert (targets.total, targets.squares) == pytest.approx((later.sum(), later @ later))


@pytest.mark.parametrize("method", ["ridge", "posterior"])
def test_the_widths_that_a_model_keeps_match_those_of_single_states(method):
    game = make_game("RandomLinear-v0", n_states=6)
    model = LinearModel(game.knowledge, method, pool=True).update(collect(game, 50, seed=0))
    for v_next in np.random.default_rng(0).normal(size=(2, 6)):
        q = model.q_function(0, v_next)
        singly = [q.interval(np.array([state]))[1][0] for state in range(6)]
        np.testing.assert_allclose(q.interval(model.states_at(0))[1], singly)
