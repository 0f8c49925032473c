"""The strategy that secures the most, on average, over several equally likely matrix games."""

import numpy as np
from numpy.typing import NDArray

from mg_agents import tuning
from mg_envs._support.arrays import BoolArray, FloatArray, IntArray
from mg_envs._support.compiled import compiled
from mg_envs.policies import uniform_rows
from mg_envs.solvers.matrix import solve_matrix_game

_MOST_CUTS = 32


def hedge(
    draws: FloatArray, max_mask: BoolArray, min_mask: BoolArray
) -> tuple[FloatArray, FloatArray]:
    """Maximise f(p) = mean_m min_b Σ_a p_a draws[a, b, m] for each game of `draws[n, A, B, m]`.

    Returns the values `[n]` and the strategies `[n, A]`. The opponent knows which draw is true and
    the player does not. So this is a matrix game with one column for each map from draws to
    replies, and Kelley's cutting-plane method solves it. It starts from the columns of the mean
    game, and adds the best reply to a trial strategy until the two values agree, for at most 32
    rounds. Play is uniform if the result beats uniform play by no more than chance can explain.
    """
    n = len(draws)
    values, strategies = np.full(n, -np.inf), np.zeros(max_mask.shape)
    active = np.arange(n)
    columns, legal = draws.mean(axis=3), min_mask
    solution = solve_matrix_game(columns, max_mask, legal)
    mean_game_values, rounding = solution.value, 1e-14 * np.abs(columns).max(axis=(1, 2))
    for cut in range(_MOST_CUTS):
        # With many actions the solutions jump about, so a trial goes only part of the way there.
        share = 2 / (2 + cut)
        trials = share * solution.max_strategy + (1 - share) * strategies[active]
        replies = _best_replies(draws, min_mask, active, trials)
        secured = np.einsum("na,na->n", replies, trials)
        better = secured > values[active]
        values[active[better]] = secured[better]
        strategies[active[better]] = trials[better]
        cost = mean_game_values[active] - values[active]
        unsettled = (
            solution.value - values[active] > tuning.HEDGING_TOLERANCE * cost + rounding[active]
        )
        if not unsettled.any():
            break
        active = active[unsettled]
        columns = np.concatenate([columns[unsettled], replies[unsettled, :, None]], axis=2)
        legal = np.concatenate([legal[unsettled], np.ones((len(active), 1), bool)], axis=1)
        solution = solve_matrix_game(columns, max_mask[active], legal)
    uniform = uniform_rows(max_mask)
    plain = np.einsum("na,na->n", _best_replies(draws, min_mask, np.arange(n), uniform), uniform)
    as_good = values - plain <= tuning.HEDGING_LUCK * (mean_game_values - values) + rounding
    return np.where(as_good, plain, values), np.where(as_good[:, None], uniform, strategies)


def _best_replies(
    draws: FloatArray, min_mask: BoolArray, games: IntArray, strategies: FloatArray
) -> FloatArray:
    """Return each action's mean payoff `[k, A]` when every draw is met by its own best reply."""
    n, rows, columns, m = draws.shape
    entries, totals = draws.reshape(n, rows, columns * m), np.empty((len(games), rows))
    scratch = np.empty(columns * m), np.empty(m), np.zeros(m, np.uint64)
    _sum_replies(entries, min_mask, games, strategies, *scratch, totals)
    return totals / m


@compiled()
def _sum_replies(
    entries: FloatArray,
    min_mask: BoolArray,
    games: IntArray,
    strategies: FloatArray,
    payoffs: FloatArray,
    least: FloatArray,
    replies: NDArray[np.uint64],
    totals: FloatArray,
) -> None:
    """Fill `totals`. One long row for each action and unsigned indices let the loops vectorise."""
    _, rows, length = entries.shape
    m = len(replies)
    for i in range(len(games)):
        game = games[i]
        for j in range(length):
            payoffs[j] = 0.0
        for a in range(rows):
            share = strategies[i, a]
            if share > 0:
                for j in range(length):
                    payoffs[j] += share * entries[game, a, j]
        for j in range(m):
            least[j] = np.inf
        for b in range(min_mask.shape[1]):
            if min_mask[game, b]:
                for j in range(m):
                    place = np.uint64(b * m + j)
                    paid, reply = payoffs[place], replies[j]
                    replies[j] = place if paid < least[j] else reply
                    least[j] = min(least[j], paid)
        for a in range(rows):
            total = 0.0
            for j in range(m):
                total += entries[game, a, replies[j]]
            totals[i, a] = total
