"""The pure strategies of a matrix game: what they secure, and how to play a saddle point."""

import numpy as np

from mg_envs._support.arrays import FloatArray
from mg_envs.solvers.pivots import bits_of
from mg_envs.solvers.workspace import IndexArray, part, step

_MAX_RANK = 2**63 - 1


@part
def extremes(
    game: FloatArray, m: int, n: int, row_mins: FloatArray, column_maxes: FloatArray
) -> tuple[float, float, float, float, int]:
    """Return the least, maximin, minimax and greatest payoffs, and a row that secures the maximin.

    The two vectors are filled on the way. If a payoff is NaN, the least is minus infinity.
    """
    for j in range(n):
        column_maxes[j] = -np.inf
    low, maximin, safest = np.inf, -np.inf, 0
    for i in range(m):
        least = _MAX_RANK
        for j in range(n):
            payoff, most = game[i, j], column_maxes[j]
            column_maxes[j] = payoff if payoff > most else most
            least = min(least, _rank(payoff))
        worst = row_mins[i] = _unrank(least)
        low = worst if worst < low else low
        if worst > maximin:
            maximin, safest = worst, i
    minimax, high = _MAX_RANK, -_MAX_RANK
    for j in range(n):
        rank = _rank(column_maxes[j])
        minimax, high = min(minimax, rank), max(high, rank)
    return low, maximin, _unrank(minimax), _unrank(high), safest


@step
def share_equally(
    strategy: FloatArray, actions: IndexArray, worst_cases: FloatArray, count: int, value: float
) -> None:
    """Make `strategy` uniform over those of the first `count` actions that secure `value`."""
    optimal = 0
    for k in range(count):
        optimal += worst_cases[k] == value
    share = 1.0 / optimal
    for k in range(count):
        strategy[actions[k]] = share * (worst_cases[k] == value)


@part
def _rank(payoff: float) -> int:
    """Number the floats in order, with NaN as minus infinity."""
    bits = bits_of(payoff if payoff > -np.inf else -np.inf)
    return bits ^ (bits >> 63 & _MAX_RANK)


@part
def _unrank(rank: int) -> float:
    return np.int64(rank ^ (rank >> 63 & _MAX_RANK)).view(np.float64)
