"""Matrix games in compiled code: find a saddle point, or else pivot and check the answer.

Let G be what the minimiser wins, shifted so that its value v is positive. The program is to
minimise Σ y subject to G y >= 1 and y >= 0. Then q = v y, and p is v times the multipliers.
"""

from typing import Any

import numpy as np

from mg_envs._support.arrays import BoolArray, FloatArray
from mg_envs._support.compiled import borrowed
from mg_envs.solvers.saddle import extremes, share_equally
from mg_envs.solvers.simplex import (
    DUAL,
    GREATEST_SPAN,
    LEAST_SPAN,
    NO_LEGAL_ACTION,
    NOT_FINITE,
    PRIMAL,
    ROW_LABELS,
    SIMPLEX_VECTORS,
    SOLVED,
    TOLERANCE,
    UNSOLVED,
    minimise,
)
from mg_envs.solvers.workspace import (
    IndexArray,
    Shape,
    kernel,
    list_legal,
    padded,
    part,
    reordered,
    shape_for,
    step,
)

# A larger game is left to HiGHS, which stores only what is nonzero.
_MAX_ENTRIES = 2**25

_VECTORS = SIMPLEX_VECTORS + 4
_ROWS, _COLUMNS, _BY_ROW, _BY_COLUMN = range(SIMPLEX_VECTORS, _VECTORS)


@step
def workspace_shape(a: int, b: int) -> Shape:
    """Return the room that games of `a` by `b` need: the vectors, a copy and the tableau."""
    return shape_for(_VECTORS + 2 * min(a, b) + 1, max(a, b))


@kernel
def solve_range(
    games: FloatArray,
    max_masks: BoolArray,
    min_masks: BoolArray,
    values: FloatArray,
    p: FloatArray,
    q: FloatArray,
    workspace: FloatArray,
    tails: FloatArray | None,
    start: int,
    stop: int,
) -> int:
    """Solve `games[start:stop]`, and return the status of the last one that was not solved.

    Such a game's value is NaN. Each mask has one row for all games, or a row for each. `p` and `q`
    must hold zeros. With `tails`, a game that fails its check is tried again with precise pivots.
    """
    games, p, q, vectors = borrowed(games), borrowed(p), borrowed(q), borrowed(workspace)
    integers, status, a, b = vectors.view(np.uint32), SOLVED, 0, 0
    game, tableau = vectors[_VECTORS:], vectors[_VECTORS + min(p.shape[1], q.shape[1]) :]
    by_row, by_column = vectors[_BY_ROW], vectors[_BY_COLUMN]
    for g in range(start, stop):
        rows, columns, x, y, sign = integers[_ROWS], integers[_COLUMNS], p[g], q[g], 1.0
        if g == start or len(max_masks) > 1:
            a = list_legal(max_masks[g * (len(max_masks) > 1)], rows)
        if g == start or len(min_masks) > 1:
            b = list_legal(min_masks[g * (len(min_masks) > 1)], columns)
        if a > b:  # A few long rows vectorise best, so in a tall game the players change places.
            rows, columns, x, y, sign = columns, rows, y, x, -1.0
        m, legal, values[g] = min(a, b), max(a, b), np.nan
        if m == 0:
            status = NO_LEGAL_ACTION
            continue
        n = _copy(games[g], a > b, rows, columns, m, legal, game)
        low, maximin, minimax, high, safest = extremes(game, m, n, by_row, by_column)
        if not (-np.inf < low and high < np.inf):
            status = NOT_FINITE
            continue
        if maximin == minimax:
            share_equally(x, rows, by_row, m, maximin)
            share_equally(y, columns, by_column, legal, maximin)
            values[g] = 0.0 + sign * maximin
            continue
        span = high - low
        fits = m * legal <= _MAX_ENTRIES and LEAST_SPAN < span < GREATEST_SPAN
        for attempt in range(fits * (1 if tails is None else 2)):
            # The value lies between maximin and minimax. Measuring in that unit keeps the digits
            # that matter beside huge payoffs that are never played. The span is the safer unit.
            _fill(tableau, game, m, n, minimax, span if attempt else minimax - maximin)
            minimise(tableau, tails, vectors, integers, m, n, safest, attempt > 0)
            value, x_scale, y_scale = _checked_value(game, vectors, m, n, maximin, TOLERANCE * span)
            if value == value:
                for i in range(m):
                    x[rows[i]] = vectors[DUAL, i] * x_scale
                    # Only basic columns are played. Padding counts as the column that it repeats.
                    j: Any = np.intp(integers[ROW_LABELS, i])
                    y[columns[min(j, legal - 1)]] += vectors[PRIMAL, min(j, n)] * y_scale * (j < n)
                values[g] = 0.0 + sign * (maximin + value)
                break
        else:
            status = UNSOLVED
    return status


@part
def _copy(
    payoffs: FloatArray,
    swapped: bool,
    rows: IndexArray,
    columns: IndexArray,
    m: int,
    legal: int,
    game: FloatArray,
) -> int:
    """Copy `m` rows of `legal` payoffs, and return their length once padded.

    The padding repeats the last column, which changes no game.
    """
    n = padded(legal)
    for i in range(m):
        row = rows[i]
        if swapped:
            for j in range(legal):
                game[i, j] = -payoffs[columns[j], row]
        elif legal == payoffs.shape[1]:
            for j in range(legal):
                game[i, j] = payoffs[row, j]
        else:
            for j in range(legal):
                game[i, j] = payoffs[row, columns[j]]
        last = game[i, legal - 1]
        for j in range(3):
            game[i, np.uintp(min(legal + j, n))] = last
    return n


@part
def _fill(
    tableau: FloatArray, game: FloatArray, m: int, n: int, minimax: float, unit: float
) -> None:
    """Write the program, with its value in [1, 2]."""
    scale = 1.0 / unit
    for i in range(m):
        for j in range(n):
            tableau[i, j] = (minimax - game[i, j]) * scale + 1.0
        tableau[i, n] = 1.0
    for j in range(n):
        tableau[m, j] = 1.0


@reordered
def _checked_value(
    game: FloatArray, vectors: FloatArray, m: int, n: int, origin: float, tolerance: float
) -> tuple[float, float, float]:
    """Return pᵀ M q - `origin`, and the factors that turn the program's answers into p and q.

    The value is NaN if the duality gap is too wide. Measuring from an origin near the value means
    that a large offset costs no digits.
    """
    x_total = y_total = value = 0.0
    best_row = -np.inf
    for j in range(n):
        y_total += vectors[PRIMAL, j]
        vectors[_BY_COLUMN, j] = 0.0
    for i in range(m):
        payoff, weight = 0.0, vectors[DUAL, i]
        for j in range(n):
            entry = game[i, j] - origin
            payoff += entry * vectors[PRIMAL, j]
            vectors[_BY_COLUMN, j] += entry * weight
        x_total += weight
        value += payoff * weight
        best_row = payoff if payoff > best_row else best_row
    x_scale, y_scale = 1.0 / x_total, 1.0 / y_total
    # Each total is 1 / v. Far from that, the sums may have overflowed and hidden a NaN.
    passed = 0.25 < x_total < 2.0 and 0.25 < y_total < 2.0
    floor = (best_row * y_scale - tolerance) * x_total
    for j in range(n):
        passed &= vectors[_BY_COLUMN, j] >= floor
    return value * x_scale * y_scale if passed else np.nan, x_scale, y_scale
