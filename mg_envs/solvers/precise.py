"""The pivot in double-double arithmetic: a number is a head plus a tail, with 16 more digits.

Payoffs that tie to within about 1e-8 force pivots of that size, and each such pivot costs half the
digits of a float. No choice of tolerances avoids both errors, so those games need more digits.
"""

from typing import TypeAlias

from mg_envs._support.arrays import FloatArray
from mg_envs.solvers.pivots import LEAST_SHORTFALL
from mg_envs.solvers.workspace import step

Pair: TypeAlias = tuple[float, float]


@step
def pivot_precisely(heads: FloatArray, tails: FloatArray, m: int, n: int, r: int, c: int) -> int:
    """Do as `pivot` does, to a tableau whose entries are `heads` + `tails`."""
    inverse = divide((1.0, 0.0), (heads[r, c], tails[r, c]))
    for j in range(n + 1):
        entry = (-1.0, 0.0) if j == c else (heads[r, j], tails[r, j])
        heads[r, j], tails[r, j] = subtract_product((0.0, 0.0), entry, inverse)
    following, worst = -1, LEAST_SHORTFALL
    for i in range(m + 1):
        if i != r:
            factor = -heads[i, c], -tails[i, c]
            heads[i, c] = tails[i, c] = 0.0
            for j in range(n + 1):
                entry = heads[i, j], tails[i, j]
                entry = subtract_product(entry, factor, (heads[r, j], tails[r, j]))
                negative_cost = i == m and entry[0] < 0.0
                heads[i, j], tails[i, j] = (0.0, 0.0) if negative_cost else entry
        if i < m and heads[i, n] > worst:
            following, worst = i, heads[i, n]
    return following


@step
def subtract_product(x: Pair, y: Pair, z: Pair) -> Pair:
    """Return x - y z, recovering the rounding errors of the product and of the difference."""
    product, (y_high, y_low), (z_high, z_low) = y[0] * z[0], _halves(y[0]), _halves(z[0])
    product_error = y_high * z_high - product + y_high * z_low + y_low * z_high + y_low * z_low
    product_error += y[0] * z[1] + y[1] * z[0]
    difference = x[0] - product
    taken = x[0] - difference
    error = (x[0] - (difference + taken)) + (taken - product) + (x[1] - product_error)
    head = difference + error
    return head, error - (head - difference)


@step
def divide(x: Pair, y: Pair) -> Pair:
    """Return x / y."""
    head = x[0] / y[0]
    return head, subtract_product(x, y, (head, 0.0))[0] / y[0]


@step
def _halves(x: float) -> Pair:
    """Split a float into two of 26 bits, whose products are exact (Dekker, 1971)."""
    scaled = x * (2.0**27 + 1.0)
    high = scaled - (scaled - x)
    return high, x - high
