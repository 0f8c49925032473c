"""The pivot of the dual simplex method, and the rules that choose one.

The program is to minimise cᵀy subject to G y >= h and y >= 0, where G is m by n. Its tableau
holds G, with the costs c as row m and the shortfalls h as column n. The tableau is condensed: it
has a row for each basic variable and a column for each other variable.
"""

import numpy as np

from mg_envs._support.arrays import FloatArray
from mg_envs.solvers.workspace import part

# Smaller shortfalls may be rounding error. Ignoring them uses a hundredth of the tolerance.
LEAST_SHORTFALL = 1e-11
# Smaller entries may be rounding error, and are never pivots.
_LEAST_PIVOT = 1e-11
# Costs may give way by this much, so that of several tied columns the largest pivot wins.
_GIVE = 1e-12
# With so few rows, steepest edge costs more than the pivots that it saves.
_FEW_ROWS = 28


@part
def bits_of(number: float) -> int:
    """Read a float as an integer, whose minima and maxima Numba can vectorise.

    Positive floats are in the order of their bits, and negative floats have negative bits.
    """
    return np.float64(number).view(np.int64)  # type: ignore[return-value]


@part
def entering_column(tableau: FloatArray, m: int, n: int, r: int) -> int:
    """Return the column that makes up row `r` at the least cost, or -1 if none adds to it."""
    # The last few bits of each gain are given up to carry its column. Ties go to the first.
    spare = 7
    while spare < n - 1:
        spare = 2 * spare + 1
    best = -1
    for j in range(n):
        gain = (tableau[r, j] - _LEAST_PIVOT) / (tableau[m, j] + _GIVE)
        best = max(best, (bits_of(gain) | spare) - j)
    return spare - (best & spare) if best >= 0 else -1


@part
def pivot(tableau: FloatArray, m: int, n: int, r: int, c: int) -> int:
    """Exchange row `r` with column `c`. Return the row that then falls shortest, or -1 if none.

    In a large tableau each shortfall is divided by the length of its row, which is the dual
    steepest-edge rule.
    """
    inverse, price = 1.0 / tableau[r, c], tableau[m, c]
    for j in range(n):
        entry = tableau[r, j] = -inverse * tableau[r, j]
        cost = tableau[m, j] + price * entry
        tableau[m, j] = cost if cost > 0.0 else 0.0
    step = tableau[r, n] = -inverse * tableau[r, n]
    following, worst = -1, 0.0
    for other in range(m - 1):
        # Counting past row r is quicker than testing for it.
        number = other + (other >= r)
        i = np.uintp(number)
        factor = tableau[i, c]
        tableau[i, n] += factor * step
        shortfall = tableau[i, n] - LEAST_SHORTFALL
        if m > _FEW_ROWS:
            squares = 1.0 + (factor * inverse) * (factor * inverse)
            for j in range(n):
                tableau[i, j] += factor * tableau[r, j]
                squares += tableau[i, j] * tableau[i, j]
            shortfall *= abs(shortfall) / squares
        else:
            for j in range(n):
                tableau[i, j] += factor * tableau[r, j]
        tableau[i, c] = factor * inverse
        if shortfall > worst:
            following, worst = number, shortfall
    tableau[r, c], tableau[m, c] = inverse, price * inverse
    return following
