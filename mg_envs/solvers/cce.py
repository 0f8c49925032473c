"""Coarse correlated equilibria of a pair of payoff matrices."""

import numpy as np
from numpy.typing import ArrayLike

from mg_envs._support.arrays import BoolArray, FloatArray
from mg_envs._support.compiled import borrowed
from mg_envs._support.threads import run_in_chunks
from mg_envs.solvers import highs
from mg_envs.solvers.batch import as_mask, as_payoffs, legal_part, plan, read_only
from mg_envs.solvers.correlated import find_one, workspace_shape
from mg_envs.solvers.simplex import SOLVED
from mg_envs.solvers.workspace import aligned, kernel


def find_cce(
    upper: ArrayLike,
    lower: ArrayLike,
    max_mask: ArrayLike | None = None,
    min_mask: ArrayLike | None = None,
) -> FloatArray:
    """Return a coarse correlated equilibrium σ `[..., A, B]` of each pair of matrices.

    The maximiser earns U = `upper` and the minimiser pays L = `lower`. With p and q the row and
    column sums of σ, neither gains by deviating (KernelCCE-VTR, equations H.3 and H.4):

        E_σ[U] >= max_a (U q)_a        E_σ[L] <= min_b (pᵀ L)_b

    Every answer is checked: each inequality holds to 5e-9 of the range of its legal payoffs.
    Of all equilibria, σ minimises E_σ[U - L]. Where U and L are both constant it is uniform.
    Masks are as in `solve_matrix_game`.
    """
    uppers, lowers = as_payoffs("upper", upper), as_payoffs("lower", lower)
    shape = uppers.shape
    if lowers.shape != shape:
        raise ValueError(
            f"upper has shape {shape} but lower has shape {lowers.shape}. "
            "Pass two arrays of one shape, [..., A, B]."
        )
    batch, (a, b) = shape[:-2], shape[-2:]
    rows, columns = as_mask("max_mask", max_mask, batch, a), as_mask("min_mask", min_mask, batch, b)
    pairs = read_only(uppers.reshape(-1, a, b)), read_only(lowers.reshape(-1, a, b))
    joint = np.empty(pairs[0].shape)
    room, min_chunk = plan(a, b, workspace_shape)

    def work(start: int, stop: int) -> None:
        if find_range(*pairs, rows, columns, joint, aligned(room), start, stop):
            for g in map(int, start + np.flatnonzero(np.isnan(joint[start:stop, 0, 0]))):
                i, j, up = legal_part("upper", uppers, rows, columns, g)
                _, _, low = legal_part("lower", lowers, rows, columns, g)
                joint[g] = 0.0
                joint[g, i[:, None], j] = highs.find_cce(up, low)

    run_in_chunks(work, len(joint), min_chunk)
    return joint.reshape(shape)


def cce_workspace(max_actions: int, min_actions: int) -> FloatArray:
    """Return scratch memory for `cce_kernel` on games up to this size: one for each thread."""
    return aligned(plan(max_actions, min_actions, workspace_shape)[0])


@kernel
def cce_kernel(
    upper: FloatArray,
    lower: FloatArray,
    max_mask: BoolArray,
    min_mask: BoolArray,
    joint: FloatArray,
    workspace: FloatArray,
) -> int:
    """Solve one pair `[A, B]` from compiled code: fill `joint[A, B]` and return a status.

    It allocates nothing and never raises. On any status but `SOLVED` (0), pass the pair to
    `find_cce`, which either solves it or says what is wrong with it.
    """
    upper, lower, joint = borrowed(upper), borrowed(lower), borrowed(joint)
    max_mask, min_mask, workspace = borrowed(max_mask), borrowed(min_mask), borrowed(workspace)
    return find_one(upper, lower, max_mask, min_mask, joint, workspace)


@kernel
def find_range(
    upper: FloatArray,
    lower: FloatArray,
    rows: BoolArray,
    columns: BoolArray,
    joint: FloatArray,
    workspace: FloatArray,
    start: int,
    stop: int,
) -> int:
    """Return the number of games left unsolved, whose first cells are NaN."""
    upper, lower, joint = borrowed(upper), borrowed(lower), borrowed(joint)
    rows, columns, workspace, unsolved = borrowed(rows), borrowed(columns), borrowed(workspace), 0
    for g in range(start, stop):
        max_mask, min_mask = rows[g * (len(rows) > 1)], columns[g * (len(columns) > 1)]
        if find_one(upper[g], lower[g], max_mask, min_mask, joint[g], workspace) != SOLVED:
            joint[g, 0, 0] = np.nan
            unsolved += 1
    return unsolved
