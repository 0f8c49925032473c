import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog
from solvers.awkward import FAMILIES, random_masks, relative_gain, relative_gap

from mg_envs.solvers import simplex
from mg_envs.solvers.cce import cce_kernel, cce_workspace, find_cce


def least_width(upper, lower):
    """Minimise E[upper - lower] under equations H.3 and H.4, written out directly."""
    deviations = [(row - upper).ravel() for row in upper]
    deviations += [(lower - column[:, None]).ravel() for column in lower.T]
    costs = (upper - lower).ravel()
    return linprog(costs, deviations, np.zeros(len(deviations)), [np.ones(upper.size)], [1]).fun


def test_chicken_has_its_known_least_equilibrium():
    # The players earn U and -L, so E[U - L] is their total: 7.2 at this equilibrium.
    row_payoffs = np.array([[6.0, 2.0], [7.0, 0.0]])
    joint = find_cce(row_payoffs, -row_payoffs.T)
    assert_allclose(joint, [[0, 0.4], [0.4, 0.2]], atol=1e-12)


@pytest.mark.parametrize("shape", [(1, 4), (4, 1), (2, 2), (3, 4), (4, 4), (9, 5), (12, 12)])
@pytest.mark.parametrize("family", ["uniform", "ties"])
def test_selection_matches_linprog(shape, family):
    rng = np.random.default_rng(0)
    upper, lower = (scale * FAMILIES[family](rng, (6, *shape)) for scale in (1, 3))
    joint = find_cce(upper, lower)
    assert relative_gain(upper, lower, joint) <= 2e-9
    widths = (joint * (upper - lower)).sum(axis=(1, 2))
    assert_allclose(widths, [*map(least_width, upper, lower)], atol=1e-8)


@pytest.mark.parametrize("family", FAMILIES)
def test_awkward_games_are_solved_without_highs(family, fallbacks):
    rng = np.random.default_rng(1)
    for shape in [(600, 3, 3), (200, 5, 5), (50, 3, 12), (10, 12, 12)]:
        games, bonus = FAMILIES[family](rng, shape), rng.random(shape)
        for upper, lower in [
            (games, games),
            (games + 1e-9 * bonus, games - 1e-9 * bonus),
            (np.minimum(games + bonus, 1), np.maximum(games - bonus, 0)),
            (games, FAMILIES[family](rng, shape)),
        ]:
            assert relative_gain(upper, lower, find_cce(upper, lower)) <= 2e-9
    assert not fallbacks


def test_marginals_solve_a_zero_sum_game():
    games = np.random.default_rng(2).random((100, 4, 6))
    joint = find_cce(games, games)
    assert relative_gap(games, joint.sum(axis=2), joint.sum(axis=1)) <= 2e-9


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e15, 0), (1, 1e6), (1e-300, 0)])
def test_scale_and_offset_change_nothing(scale, offset):
    upper, lower = np.random.default_rng(3).random((2, 5, 3, 4))
    moved = find_cce(scale * upper + offset, scale * lower - offset)
    assert_allclose(moved, find_cce(upper, lower), atol=1e-6)


def test_constant_games_are_played_uniformly_over_legal_actions():
    joint = find_cce(np.full((3, 2), 5.0), np.full((3, 2), -5.0), [True, False, True])
    assert_array_equal(joint, [[0.25, 0.25], [0, 0], [0.25, 0.25]])


@pytest.mark.parametrize("scale", [1, 1e-300], ids=["simplex", "highs"])
def test_masks_select_the_legal_submatrix(scale):
    rng = np.random.default_rng(4)
    upper, lower = pair = scale * rng.random((2, 20, 4, 6))
    rows, columns = random_masks(rng, 20, 4), random_masks(rng, 20, 6)
    illegal = ~(rows[:, :, None] & columns[:, None, :])
    pair[:, illegal] = np.nan
    joint = find_cce(upper, lower, rows, columns)
    assert not joint[illegal].any()
    for g in range(20):
        legal = np.ix_(rows[g], columns[g])
        assert_array_equal(joint[g][legal], find_cce(upper[g][legal], lower[g][legal]))


def test_a_very_large_game_goes_to_highs(fallbacks):
    upper, lower = np.random.default_rng(5).random((2, 2, 5000))
    assert relative_gain(upper, lower, find_cce(upper, lower)) <= 5e-9
    assert len(fallbacks) == 1


def test_batch_axes_are_kept():
    for shape in [(0, 2, 3), (2, 1, 2, 3)]:
        assert find_cce(np.ones(shape), np.ones(shape)).shape == shape


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.eye(2), np.eye(3)), r"upper has shape \(2, 2\) but lower has shape \(3, 3\)"),
        ((np.eye(2), [[0, np.inf], [0, 0]]), r"lower\[0, 1\] is inf"),
        (([[[0]], [[np.nan]]], np.ones((2, 1, 1))), r"upper\[1, 0, 0\] is nan"),
        ((np.eye(2), np.eye(2), [False, False]), "max_mask allows no action"),
    ],
)
def test_bad_input_is_explained(arguments, message):
    with pytest.raises(ValueError, match=message):
        find_cce(*arguments)


def test_kernel_reports_a_status():
    game, legal, joint = np.eye(3), np.ones(3, dtype=bool), np.empty((3, 3))
    workspace = cce_workspace(4, 5)
    workspace[:] = np.nan
    assert cce_kernel(game, game, legal, legal, joint, workspace) == simplex.SOLVED
    assert_array_equal(joint, find_cce(game, game))
    assert cce_kernel(game, game * np.nan, legal, legal, joint, workspace) == simplex.NOT_FINITE
    assert cce_kernel(game, game, legal, ~legal, joint, workspace) == simplex.NO_LEGAL_ACTION
    assert cce_kernel(game, game, legal, legal, joint, cce_workspace(2, 3)) == simplex.UNSOLVED
    assert cce_kernel(game, game, legal, legal, joint[:2], workspace) == simplex.UNSOLVED


@pytest.mark.parametrize("shape", [(2, 2), (3, 4), (4, 4), (8, 8), (2, 13)])
def test_kernel_stays_inside_its_workspace(shape):
    room, joint = cce_workspace(*shape), np.empty(shape)
    size = room.size
    masks = [np.ones(k, dtype=bool) for k in shape]
    for k, game in enumerate(FAMILIES["near ties"](np.random.default_rng(6), (400, *shape))):
        memory, start = np.full(size + 128, 7.0), 64 + k % 8
        workspace = memory[start : start + size].reshape(room.shape)
        assert cce_kernel(game, game, *masks, joint, workspace) == simplex.SOLVED
        assert (np.delete(memory, slice(start, start + size)) == 7).all()
