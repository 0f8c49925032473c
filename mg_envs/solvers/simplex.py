"""The dual simplex method, and what the kernels built on it have in common."""

from mg_envs._support.arrays import FloatArray
from mg_envs.solvers.pivots import entering_column, pivot
from mg_envs.solvers.precise import pivot_precisely
from mg_envs.solvers.workspace import IndexArray, reordered

# What a kernel returns.
SOLVED = 0
UNSOLVED = 1
NOT_FINITE = 2
NO_LEGAL_ACTION = 3

TOLERANCE = 1e-9
"""The most that a player may gain by deviating, as a share of the range of the payoffs."""

SIMPLEX_VECTORS = 5
"""How many rows of a workspace `minimise` uses."""
PRIMAL, DUAL, ROW_LABELS, _COLUMN_LABELS, _PLACES = range(SIMPLEX_VECTORS)

LEAST_SPAN, GREATEST_SPAN = 1e-290, 1e290
"""Payoffs whose range lies between these can be rescaled without overflow or lost digits."""


@reordered
def minimise(
    tableau: FloatArray,
    tails: FloatArray | None,
    vectors: FloatArray,
    integers: IndexArray,
    m: int,
    n: int,
    r: int,
    precise: bool,
) -> None:
    """Solve a filled tableau with costs c >= 0, making up row `r` first.

    Row `PRIMAL` of the workspace gets y, and row `DUAL` the multiplier of each constraint. Row
    `ROW_LABELS` gets the basic variables, where n + i stands for the surplus of constraint i.
    Nothing is promised of the answer. Callers check it against the game itself, and if need be
    ask again for `precise` pivots, which keep each entry's rounding error in `tails`.

    Args:
        tails: None compiles a copy that has no precise pivots, which takes less time.
        vectors, integers: the workspace's first matrix, read as floats and as indices.
    """
    for j in range(n):
        integers[_COLUMN_LABELS, j], vectors[PRIMAL, j] = j, 0.0
    for i in range(m):
        integers[ROW_LABELS, i], integers[_PLACES, i] = n + i, n
    if tails is not None and precise:
        tails[: m + 1] = 0.0
    # This is far more pivots than any game takes unless it cycles.
    for _ in range(10 * (m + n)):
        c = entering_column(tableau, m, n, r)
        if c < 0:
            break
        leaving, entering = integers[ROW_LABELS, r], integers[_COLUMN_LABELS, c]
        integers[ROW_LABELS, r], integers[_COLUMN_LABELS, c] = entering, leaving
        # Note the column of each surplus. Any other variable is noted past the end, unread.
        integers[_PLACES, leaving - n if leaving >= n else m] = c
        integers[_PLACES, entering - n if entering >= n else m] = n
        if tails is not None and precise:
            r = pivot_precisely(tableau, tails, m, n, r, c)
        else:
            r = pivot(tableau, m, n, r, c)
        if r < 0:
            break
    # A basic surplus has no multiplier, and reads the corner.
    tableau[m, n] = 0.0
    for i in range(m):
        label, level = integers[ROW_LABELS, i], -tableau[i, n]
        vectors[PRIMAL, label if label < n else n] = level if level > 0.0 else 0.0
        vectors[DUAL, i] = tableau[m, integers[_PLACES, i]]
