"""Values and optimal strategies of zero-sum matrix games."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mg_envs._support.arrays import BoolArray, FloatArray
from mg_envs._support.compiled import compiled
from mg_envs._support.threads import run_in_chunks
from mg_envs.solvers import highs
from mg_envs.solvers.batch import as_mask, as_payoffs, legal_part, plan, read_only
from mg_envs.solvers.minimax import solve_range, workspace_shape
from mg_envs.solvers.simplex import UNSOLVED
from mg_envs.solvers.workspace import aligned, kernel

_SMALL_GAME = 1024


class MatrixSolution(NamedTuple):
    """The value `[...]` and optimal strategies `[..., A]` and `[..., B]` of a batch of games."""

    value: FloatArray
    max_strategy: FloatArray
    min_strategy: FloatArray


def solve_matrix_game(
    payoffs: ArrayLike, max_mask: ArrayLike | None = None, min_mask: ArrayLike | None = None
) -> MatrixSolution:
    """Solve max_p min_q pᵀ M q for each matrix M in `payoffs[..., A, B]`.

    The masks, `[..., A]` and `[..., B]`, flag the legal actions and broadcast against the batch
    axes. Illegal actions get probability zero, and their payoffs are never read.

    Every answer is checked: its duality gap is at most 5e-9 of the range of the legal payoffs.
    In a game with a saddle point the value is exact, and each player is uniform over its optimal
    pure actions. So where every strategy is optimal, the uniform one is returned.
    """
    array = as_payoffs("payoffs", payoffs)
    if array.ndim == 2 and max_mask is None and min_mask is None and array.size <= _SMALL_GAME:
        failed, value, p, q = _solve_alone(array)
        if not failed:
            # A named tuple's own constructor would add a tenth to the time.
            return tuple.__new__(MatrixSolution, (np.float64(value), p, q))
    return _solve_batch(array, max_mask, min_mask)


def _solve_batch(
    array: FloatArray, max_mask: ArrayLike | None, min_mask: ArrayLike | None
) -> MatrixSolution:
    batch, (a, b) = array.shape[:-2], array.shape[-2:]
    rows, columns = as_mask("max_mask", max_mask, batch, a), as_mask("min_mask", min_mask, batch, b)
    games = read_only(array.reshape(-1, a, b))
    n = len(games)
    value, p, q = np.empty(n), np.zeros((n, a)), np.zeros((n, b))
    shape, min_chunk = plan(a, b, workspace_shape)

    def work(start: int, stop: int) -> None:
        workspace = aligned(shape)
        arguments = games, rows, columns, value, p, q, workspace[0]
        # Few batches need precise pivots, so those are compiled only when one does.
        if solve_range(*arguments, None, start, stop):
            for g in map(int, start + np.flatnonzero(np.isnan(value[start:stop]))):
                i, j, game = legal_part("payoffs", array, rows, columns, g)
                if solve_range(*arguments, workspace[1], g, g + 1):
                    value[g], p[g, i], q[g, j] = highs.solve_matrix(game)

    run_in_chunks(work, n, min_chunk)
    return MatrixSolution(value.reshape(batch)[()], p.reshape(*batch, a), q.reshape(*batch, b))


@compiled(nogil=False)
def _solve_alone(payoffs: FloatArray) -> tuple[int, float, FloatArray, FloatArray]:
    """Solve one game, with its arrays made here: Python takes longer to pass them than to solve."""
    a, b = payoffs.shape
    value, p, q = np.empty(1), np.zeros((1, a)), np.zeros((1, b))
    rows, columns = np.ones((1, a), np.bool_), np.ones((1, b), np.bool_)
    workspace = np.empty(workspace_shape(a, b)[1:])
    status = solve_range(payoffs[None, :], rows, columns, value, p, q, workspace, None, 0, 1)
    return status, value[0], p[0], q[0]


def matrix_workspace(max_actions: int, min_actions: int) -> FloatArray:
    """Return scratch memory for `matrix_kernel` on games up to this size: one for each thread."""
    return aligned(plan(max_actions, min_actions, workspace_shape)[0])


@kernel
def matrix_kernel(
    payoffs: FloatArray,
    max_mask: BoolArray,
    min_mask: BoolArray,
    p: FloatArray,
    q: FloatArray,
    workspace: FloatArray,
) -> tuple[int, float]:
    """Solve one game `[A, B]` from compiled code: fill `p[A]` and `q[B]`, return (status, value).

    It allocates nothing and never raises. On any status but `SOLVED` (0), pass the game to
    `solve_matrix_game`, which either solves it or says what is wrong with it.
    """
    a, b = payoffs.shape
    planes, height, width = workspace_shape(a, b)
    if len(workspace) < planes or workspace.shape[1] < height or workspace.shape[2] < width:
        return UNSOLVED, np.nan
    if not (len(max_mask) == len(p) == a and len(min_mask) == len(q) == b):
        return UNSOLVED, np.nan
    p[:], q[:] = 0.0, 0.0
    # Precise pivots leave the last row of their matrix free.
    value, game = workspace[1, -1], (payoffs[None, :], max_mask[None, :], min_mask[None, :])
    status = solve_range(*game, value, p[None, :], q[None, :], workspace[0], workspace[1], 0, 1)
    return status, value[0]
