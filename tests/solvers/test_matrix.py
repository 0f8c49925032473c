import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog
from solvers.awkward import FAMILIES, random_masks, relative_gap

from mg_envs.solvers import matrix, simplex
from mg_envs.solvers.matrix import matrix_kernel, matrix_workspace, solve_matrix_game

# Value 1/7, with p = (3/7, 4/7) and q = (2/7, 5/7).
MIXED = np.array([[3.0, -1.0], [-2.0, 1.0]])


def linprog_value(game):
    a, b = game.shape
    return linprog(
        [0] * b + [1],
        np.column_stack([game, -np.ones(a)]),
        np.zeros(a),
        [[1] * b + [0]],
        [1],
        bounds=[(0, None)] * b + [(None, None)],
    ).fun


@pytest.mark.parametrize("scale", [1e-305, 1e-12, 1e-9, 1, 1e15, 5e307])
def test_known_solution_at_any_scale(scale):
    solution = solve_matrix_game(scale * MIXED)
    assert isinstance(solution.value, float)
    assert_allclose(solution.value, scale / 7, rtol=1e-9)
    assert_allclose(solution.max_strategy, [3 / 7, 4 / 7], rtol=1e-9)
    assert_allclose(solution.min_strategy, [2 / 7, 5 / 7], rtol=1e-9)


def test_small_differences_survive_a_large_offset():
    assert_allclose(solve_matrix_game(1e15 + MIXED).max_strategy, [3 / 7, 4 / 7], rtol=1e-12)


def test_small_differences_survive_huge_payoffs_that_are_never_played():
    game = np.block([[MIXED, np.full((2, 1), 1e15)], [np.full((1, 3), -1e15)]])
    solution = solve_matrix_game(game)
    assert_allclose(solution.value, 1 / 7, rtol=1e-12)
    assert_allclose(solution.min_strategy, [2 / 7, 5 / 7, 0], rtol=1e-12)


@pytest.mark.parametrize("shape", [(2, 2), (3, 7), (8, 8), (9, 2), (17, 16), (2, 41), (60, 60)])
def test_values_match_linprog(shape):
    games = np.random.default_rng(0).standard_normal((5, *shape))
    assert_allclose(solve_matrix_game(games).value, [*map(linprog_value, games)], atol=1e-9)


@pytest.mark.parametrize("columns", [7, 8, 9, 16, 17, 24, 25, 32, 33, 65])
def test_every_row_length_agrees_with_the_players_swapped(columns, fallbacks):
    for rows in (3, 30, 60):
        games = np.random.default_rng(6).standard_normal((20, rows, columns))
        value, p, q = solve_matrix_game(games)
        swapped = solve_matrix_game(-games.transpose(0, 2, 1))
        assert relative_gap(games, p, q) < 1e-12
        for found, expected in zip(swapped, (-value, q, p), strict=True):
            assert_allclose(found, expected, atol=1e-10)
    assert not fallbacks


@pytest.mark.parametrize("family", FAMILIES)
def test_awkward_games_are_solved_without_highs(family, fallbacks):
    rng = np.random.default_rng(1)
    for shape in [(2000, 3, 3), (1000, 5, 5), (300, 9, 12), (100, 20, 4), (20, 33, 33)]:
        games = FAMILIES[family](rng, shape)
        value, p, q = solve_matrix_game(games)
        assert relative_gap(games, p, q) <= 2e-9
        error = value - np.einsum("na,nab,nb->n", p, games, q)
        assert (np.abs(error) <= 1e-8 * np.abs(games).max(axis=(1, 2))).all()
    assert not fallbacks


@pytest.mark.parametrize(
    ("game", "value", "p", "q"),
    [
        ([[5]], 5, [1], [1]),
        ([[2, 2], [2, 2]], 2, [0.5, 0.5], [0.5, 0.5]),
        ([[3, 1, 2]], 1, [1], [0, 1, 0]),
        ([[3], [1], [3]], 3, [0.5, 0, 0.5], [1]),
        ([[3, 1, 2], [3, 1, 2]], 1, [0.5, 0.5], [0, 1, 0]),
        ([[0, 1, 5], [0, 4, 2]], 0, [0.5, 0.5], [1, 0, 0]),
        ([[7, 7], [0, 4]], 7, [1, 0], [0.5, 0.5]),
        ([[0.0, -0.0], [-0.0, 0.0]], 0, [0.5, 0.5], [0.5, 0.5]),
        ([[-3, -1], [-3, -2], [-4, 0]], -3, [0.5, 0.5, 0], [1, 0]),
    ],
)
def test_saddle_points_are_exact_and_indifference_is_uniform(game, value, p, q):
    for found, expected in zip(solve_matrix_game(game), (value, p, q), strict=True):
        assert_array_equal(found, expected)


def test_masks_select_the_legal_submatrix():
    rng = np.random.default_rng(2)
    games = rng.standard_normal((200, 6, 11))
    rows, columns = random_masks(rng, 200, 6), random_masks(rng, 200, 11)
    games[~(rows[:, :, None] & columns[:, None, :])] = np.nan
    value, p, q = solve_matrix_game(games, rows, columns)
    assert not p[~rows].any()
    assert not q[~columns].any()
    for g, game in enumerate(games):
        legal = game[np.ix_(rows[g], columns[g])]
        assert value[g] == solve_matrix_game(legal).value
        assert relative_gap(legal, p[g, rows[g]], q[g, columns[g]]) < 1e-12


def test_masks_broadcast_against_the_batch():
    rng = np.random.default_rng(3)
    games, rows = rng.random((2, 5, 3, 4)), random_masks(rng, 5, 3)
    solution = solve_matrix_game(games, rows, np.array([1, 0, 1, 1], dtype=np.int8))
    assert solution.min_strategy.shape == (2, 5, 4)
    for h, s in np.ndindex(2, 5):
        legal = games[h, s][rows[s]][:, [0, 2, 3]]
        assert solution.value[h, s] == solve_matrix_game(legal).value


def test_highs_fills_in_the_right_game_and_actions(fallbacks):
    games = np.zeros((3, 3, 3))
    games[:, ::2, 1:] = np.array([1, 1e-300, 1])[:, None, None] * MIXED
    solution = solve_matrix_game(games, [True, False, True], [False, True, True])
    assert len(fallbacks) == 1
    assert_allclose(solution.max_strategy, [[3 / 7, 0, 4 / 7]] * 3)
    assert_allclose(solution.min_strategy, [[0, 2 / 7, 5 / 7]] * 3)


def test_empty_batch():
    solution = solve_matrix_game(np.empty((4, 0, 2, 3)), np.ones((0, 2), dtype=bool))
    assert [part.shape for part in solution] == [(4, 0), (4, 0, 2), (4, 0, 3)]


def test_every_kind_of_array_shares_one_compilation():
    games = np.random.default_rng(4).integers(-9, 9, (6, 4, 4))
    expected = solve_matrix_game(games.astype(float)).value
    compiled = list(matrix.solve_range.signatures)
    read_only = np.broadcast_to(games.astype(float), games.shape)
    strided = np.repeat(games.astype(float), 2, axis=2)[:, :, ::2]
    for kind in (
        games,
        games.tolist(),
        games.astype("f4"),
        games.astype(">f8"),
        read_only,
        strided,
    ):
        assert_array_equal(solve_matrix_game(kind, np.broadcast_to(True, 4)).value, expected)
    assert matrix.solve_range.signatures == compiled


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2],), r"shape \(2,\), expected \[..., A, B\]"),
        ((np.ones((2, 0)),), r"shape \(2, 0\)"),
        (([[1, 2], [3]],), "rectangular array of real numbers"),
        (([[1j]],), "dtype is complex128"),
        (([["1"]],), "real numbers"),
        (([[[0, 0]], [[0, np.nan]]],), r"payoffs\[1, 0, 1\] is nan"),
        (([[0], [-np.nan], [1]],), r"payoffs\[1, 0\] is nan"),
        (([[np.nan, 1], [0, -np.inf]], [0, 1]), r"payoffs\[1, 1\] is -inf"),
        ((np.ones((2, 1, 2)), None, [[1, 0], [0, 0]]), r"min_mask allows no action .* \[1\]"),
        ((MIXED, [0, 2]), "not a list of actions"),
        ((MIXED, [True]), r"max_mask has shape \(1,\)"),
        ((np.ones((3, 2, 2)), np.ones((2, 2))), r"Expected \(3, 2\)"),
    ],
)
def test_bad_input_is_explained(arguments, message):
    with pytest.raises(ValueError, match=message):
        solve_matrix_game(*arguments)


def test_kernel_reports_a_status_to_compiled_code():
    @njit
    def call(game, mask, p, q, workspace):
        return matrix_kernel(game, mask, mask, p, q, workspace)

    legal, p, q = np.ones(2, dtype=bool), np.empty(2), np.empty(2)
    workspace = matrix_workspace(3, 9)
    workspace[:] = np.nan
    assert call(MIXED, legal, p, q, workspace) == (simplex.SOLVED, pytest.approx(1 / 7))
    assert_allclose([p, q], [[3 / 7, 4 / 7], [2 / 7, 5 / 7]])
    assert call(MIXED * np.inf, legal, p, q, workspace)[0] == simplex.NOT_FINITE
    assert call(MIXED, ~legal, p, q, workspace)[0] == simplex.NO_LEGAL_ACTION
    assert call(MIXED, legal, p, q, matrix_workspace(1, 2))[0] == simplex.UNSOLVED
    assert call(MIXED, legal, p[:1], q, workspace)[0] == simplex.UNSOLVED


@pytest.mark.parametrize("shape", [(2, 2), (7, 8), (8, 9), (30, 2), (2, 31)])
def test_kernel_stays_inside_its_workspace(shape):
    room = matrix_workspace(*shape)
    size = room.size
    masks, strategies = [np.ones(k, dtype=bool) for k in shape], [np.empty(k) for k in shape]
    for k, game in enumerate(FAMILIES["near duplicates"](np.random.default_rng(5), (400, *shape))):
        memory, start = np.full(size + 128, 7.0), 64 + k % 8
        workspace = memory[start : start + size].reshape(room.shape)
        status, _ = matrix_kernel(game, *masks, *strategies, workspace)
        assert status == simplex.SOLVED
        assert (np.delete(memory, slice(start, start + size)) == 7).all()


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("shape", [(1, 4), (3, 3), (9, 5), (6, 21)])
def test_a_game_alone_gets_the_answer_that_it_gets_in_a_batch(family, shape):
    games = FAMILIES[family](np.random.default_rng(8), (30, *shape))
    alone = zip(*map(solve_matrix_game, np.array(games, float)), strict=True)
    for singly, together in zip(alone, solve_matrix_game(games), strict=True):
        assert_array_equal(singly, together)
