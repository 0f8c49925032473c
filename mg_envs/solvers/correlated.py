"""One coarse correlated equilibrium in compiled code.

The program has a column for each cell and a row for each deviation. With w = U - L, shifted to be
positive so that σ sums to no more than it must, it is to minimise Σ σ(a, b) w(a, b) subject to

    Σ σ(a, b) [U(a, b) - U(a', b)] >= 0   for each a'
    Σ σ(a, b) [L(a, b') - L(a, b)] >= 0   for each b'
    Σ σ(a, b) >= 1
"""

import numpy as np

from mg_envs._support.arrays import BoolArray, FloatArray
from mg_envs.solvers.simplex import (
    GREATEST_SPAN,
    LEAST_SPAN,
    NO_LEGAL_ACTION,
    NOT_FINITE,
    PRIMAL,
    SIMPLEX_VECTORS,
    SOLVED,
    TOLERANCE,
    UNSOLVED,
    minimise,
)
from mg_envs.solvers.workspace import (
    IndexArray,
    Shape,
    list_legal,
    padded,
    part,
    shape_for,
    step,
)

# Past this size, about that of 100 actions each, HiGHS is faster on its sparse program.
_MAX_TABLEAU = 2_500_000
# Equal costs would leave every column tied, and the simplex free to cycle.
_TIE_BREAK = 1e-9
_GOLDEN = 0.6180339887498949

_VECTORS = SIMPLEX_VECTORS + 5
_ROWS, _COLUMNS, _UPPER, _LOWER, _DEVIATIONS = range(SIMPLEX_VECTORS, _VECTORS)


def workspace_shape(a: int, b: int) -> Shape:
    """Return the room that games of `a` by `b` need: the vectors, and a tableau if one fits."""
    # No vector is longer than a + b + 2, which is at most a b + 3.
    return shape_for(_VECTORS + min(a + b + 2, _MAX_TABLEAU // (a * b)), a * b + 2)


@part
def find_one(
    upper: FloatArray,
    lower: FloatArray,
    max_mask: BoolArray,
    min_mask: BoolArray,
    joint: FloatArray,
    workspace: FloatArray,
) -> int:
    """Do the work of `cce_kernel`."""
    planes, height, width = workspace.shape
    if not upper.shape == lower.shape == joint.shape == (len(max_mask), len(min_mask)):
        return UNSOLVED
    if planes < 2 or height < _VECTORS or width <= padded(upper.size + 2):
        return UNSOLVED
    vectors, tails = workspace[0], workspace[1]
    integers, tableau, weights = vectors.view(np.uint32), vectors[_VECTORS:], vectors[PRIMAL]
    rows, columns, up, low = integers[_ROWS], integers[_COLUMNS], vectors[_UPPER], vectors[_LOWER]
    a, b = list_legal(max_mask, rows), list_legal(min_mask, columns)
    if a == 0 or b == 0:
        return NO_LEGAL_ACTION
    upper_status, upper_span = _copy(upper, rows, columns, a, b, up)
    lower_status, lower_span = _copy(lower, rows, columns, a, b, low)
    if upper_status != SOLVED or lower_status != SOLVED:
        return max(upper_status, lower_status)
    m, n, constant, mass = a + b + 1, padded(a * b), upper_span == lower_span == 0.0, float(a * b)
    if not constant:
        for attempt in range(2 * (len(tableau) > m)):
            _fill_constraints(tableau, up, low, a, b, n)
            _fill_costs(tableau[m], up, upper_span, low, lower_span, a * b)
            minimise(tableau, tails, vectors, integers, m, n, m - 1, attempt > 0)
            mass = _checked_mass(vectors, a, b)
            if mass > 0.0:
                break
        else:
            return UNSOLVED
    joint[:] = 0.0
    for i in range(a):
        for j in range(b):
            joint[rows[i], columns[j]] = (1.0 if constant else weights[i * b + j]) / mass
    return SOLVED


@step
def _copy(
    payoffs: FloatArray, rows: IndexArray, columns: IndexArray, a: int, b: int, cells: FloatArray
) -> tuple[int, float]:
    """Copy the legal payoffs row by row, rescaled to [0, 1]. Return a status and their range."""
    low, high, finite = np.inf, -np.inf, True
    for i in range(a):
        for j in range(b):
            entry = cells[np.uintp(i * b + j)] = payoffs[rows[i], columns[j]]
            low, high = min(low, entry), max(high, entry)
            finite &= abs(entry) < np.inf
    if not finite:
        return NOT_FINITE, 0.0
    if high > low and not LEAST_SPAN < high - low < GREATEST_SPAN:
        return UNSOLVED, 0.0
    scale = 1.0 / (high - low) if high > low else 0.0
    for k in range(a * b):
        cells[k] = (cells[k] - low) * scale
    return SOLVED, high - low


@step
def _fill_constraints(
    tableau: FloatArray, upper: FloatArray, lower: FloatArray, a: int, b: int, n: int
) -> None:
    """Write the rows in the order above. Padding adds to none of them, and so never enters."""
    for row in range(a + b + 2):
        for column in range(n + 1):
            tableau[row, column] = 0.0
    for i in range(a):
        for j in range(b):
            cell = np.uintp(i * b + j)
            for other in range(a):
                tableau[other, cell] = upper[cell] - upper[np.uintp(other * b + j)]
            for other in range(b):
                tableau[np.uintp(a + other), cell] = lower[np.uintp(i * b + other)] - lower[cell]
            tableau[a + b, cell] = 1.0
    tableau[a + b, n] = 1.0


@step
def _fill_costs(
    costs: FloatArray,
    upper: FloatArray,
    upper_span: float,
    lower: FloatArray,
    lower_span: float,
    cells: int,
) -> None:
    """Write U - L, shifted to start just above zero and nudged so that no two cells tie."""
    least, scale = np.inf, 1.0 / max(upper_span, lower_span)
    for k in range(cells):
        costs[k] = (upper[k] * upper_span - lower[k] * lower_span) * scale
        least = min(least, costs[k])
    for k in range(cells):
        costs[k] += _TIE_BREAK * (1.0 + k * _GOLDEN - int(k * _GOLDEN)) - least


@step
def _checked_mass(vectors: FloatArray, a: int, b: int) -> float:
    """Return the sum of the answer if it is in proportion to an equilibrium, and else zero."""
    for k in range(a + b):
        vectors[_DEVIATIONS, k] = 0.0
    mass = upper_mean = lower_mean = gain = 0.0
    for i in range(a):
        for j in range(b):
            cell = np.uintp(i * b + j)
            weight = vectors[PRIMAL, cell]
            if weight != 0.0:
                mass += weight
                upper_mean += weight * vectors[_UPPER, cell]
                lower_mean += weight * vectors[_LOWER, cell]
                for other in range(a):
                    vectors[_DEVIATIONS, other] += weight * vectors[_UPPER, other * b + j]
                for other in range(b):
                    vectors[_DEVIATIONS, a + other] += weight * vectors[_LOWER, i * b + other]
    for k in range(a + b):
        payoff = vectors[_DEVIATIONS, k]
        gain = max(gain, payoff - upper_mean if k < a else lower_mean - payoff)
    return mass if 0.5 < mass < 2.0 and gain <= TOLERANCE * mass else 0.0
