"""Relative uncertainty: how well a dataset covers unilateral deviations from an equilibrium."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from mg_envs._support.arrays import BoolArray, FloatArray, IntArray
from mg_envs.data.compatibility import check_dataset
from mg_envs.data.counts import Counts
from mg_envs.data.dataset import Dataset
from mg_envs.models.game import Game, GameLike, as_game
from mg_envs.planning.backward import backward_induction
from mg_envs.planning.rules import Nash
from mg_envs.planning.stage import NextValues, Stage
from mg_envs.solvers.matrix import solve_matrix_game

# Payoffs that differ by less than this share of the largest are tied. The set of equilibria is
# discontinuous in the payoffs, so this stays near the stage solver's own accuracy.
_TIE = 1e-9
# HiGHS is quickest on a few hundred small programs at a time.
_PROGRAMS_AT_ONCE = 256


def relative_uncertainty(game: GameLike, dataset: Dataset, *, pool: bool = False) -> float:
    """Return how poorly a dataset covers one-sided deviations from an equilibrium of `game`.

    This is RU(D, x) of the PMVI paper's equation 4.1, averaged over the start. With the uncertainty
    u_h = sqrt(φᵀ Λ_h⁻¹ φ), it is the least over equilibria (π*, ν*) of

        max(sup_ν Σ_h E_{π*,ν}[u_h], sup_π Σ_h E_{π,ν*}[u_h]).

    Λ_h is built from the rows of step h. With `pool`, or if the data has no steps, it is built from
    all rows. An open-ended game raises a ValueError.
    """
    game = as_game(game)
    if game.horizon is None:
        raise ValueError(f"Equation 4.1 sums over a horizon, and {game} has none. Use `coverage`.")
    widths, nash = elliptical_widths(game, dataset, pool=pool), Nash(game)

    # Equilibria are optimal at every step and state (equation 2.4), so each stage is solved apart.
    def least_costs(step: int, v_next: FloatArray, states: IntArray) -> Stage:
        rows, columns = nash.masks(states)
        q = game.q_values(step, v_next[:, 0], states) * (rows[:, :, None] & columns[:, None, :])
        (value, *strategies), width = solve_matrix_game(q, rows, columns), widths(step, states)
        max_costs, min_costs = (
            width + game.discount * game.expected_next(step, costs, states)
            for costs in v_next.T[1:]
        )
        against_max = _least_cost(q, max_costs, (rows, columns), strategies)
        against_min = _least_cost(-q.mT, min_costs.mT, (columns, rows), strategies[::-1])
        return Stage(np.column_stack([value, against_max, against_min]))

    plan = backward_induction(NextValues(game), least_costs, final=np.zeros((game.n_states, 3)))
    return float((game.start @ plan.values[0, :, 1:]).max())


def elliptical_widths(
    game: Game, dataset: Dataset, *, pool: bool = False
) -> Callable[[int, IntArray], FloatArray]:
    """Return the function (step, states) -> sqrt(φᵀ Λ⁻¹ φ) [n, A, B], where Λ = I + Σ φφᵀ.

    A game without features has one-hot ones, and the width is then 1 / sqrt(1 + visits).
    """
    known, pool = game.knowledge, pool or dataset.steps is None
    if game.points is None:
        counts = Counts(known, pool).update(dataset)
    else:
        check_dataset(known, dataset)
        states = game.observer.locate(dataset.states)
        numbered = dataset.changed(states=states, next_states=states)
        counts = Counts(game.spaces, pool).update(numbered)
    features, shape = known.features, game.spaces.shape

    def table(states: IntArray) -> FloatArray:
        return features(game.view(states)) if callable(features) else np.asarray(features)[states]

    @lru_cache(maxsize=1)
    def root(layer: int) -> FloatArray:
        """Return the Cholesky factor of Λ."""
        visits = counts.at(layer).visits
        seen = np.flatnonzero(visits.any(axis=(1, 2)))
        rows = table(seen) * np.sqrt(visits[seen, ..., None])
        gram = np.eye(rows.shape[-1]) + np.tensordot(rows, rows, ([0, 1, 2], [0, 1, 2]))
        return np.asarray(np.linalg.cholesky(gram), np.float64)

    def widths(step: int, states: IntArray) -> FloatArray:
        if features is None:
            return 1 / np.sqrt(counts.at(counts.layer(step)).visits[states] + 1)
        lower = root(counts.layer(step))
        whitened = solve_triangular(lower, table(states).reshape(-1, len(lower)).T, lower=True)
        return np.linalg.norm(whitened, axis=0).reshape(len(states), *shape[1:])

    return widths


def _least_cost(
    payoffs: FloatArray, costs: FloatArray, masks: Sequence[BoolArray], pair: Sequence[FloatArray]
) -> FloatArray:
    """Return min over the row player's optimal p of max_b (pᵀ costs)_b, [n, A, B] -> [n].

    `masks` and `pair`, which is one equilibrium of each game, both have the row player's first.
    """
    (rows, columns), (own, reply) = masks, pair
    legal = rows[:, :, None] & columns[:, None, :]
    costs = np.where(legal, costs, 0.0)
    secured = np.where(columns, np.einsum("na,nab->nb", own, payoffs), np.inf).min(axis=1)
    margins = legal * (payoffs - secured[:, None, None]) / (np.abs(payoffs).max(initial=0) or 1.0)
    least = np.einsum("na,nab->nb", own, costs).max(axis=1)
    # An optimal p uses only best replies to `reply`, and ties the columns that `reply` uses. If
    # these equations leave no freedom, `own` is the only optimal strategy.
    usable = rows & (np.einsum("nab,nb->na", margins, reply) > -_TIE) | (own > 0)
    tied = margins * (reply > np.sqrt(_TIE))[:, None, :]
    equations = np.concatenate([tied, np.ones_like(tied[:, :, :1])], axis=2) * usable[:, :, None]
    free = np.flatnonzero(np.linalg.matrix_rank(equations, np.sqrt(_TIE)) < usable.sum(axis=1))
    # If p need not be optimal, this is a matrix game. Where its p is optimal anyway, we are done.
    relaxed = solve_matrix_game(-costs[free], usable[free], columns[free])
    optimal = np.einsum("na,nab->nb", relaxed.max_strategy, margins[free]).min(axis=1) > -1e-15
    least[free[optimal]], free = -relaxed.value[optimal], free[~optimal]
    for begin in range(0, len(free), _PROGRAMS_AT_ONCE):
        games = free[begin : begin + _PROGRAMS_AT_ONCE]
        least[games] = _programs(margins[games], costs[games], usable[games], own[games])
    return least


def _programs(
    margins: FloatArray, costs: FloatArray, rows: BoolArray, own: FloatArray
) -> FloatArray:
    """Minimise w subject to pᵀ costs ≤ w and pᵀ margins ≥ 0, for each game, as one sparse LP."""
    from scipy.optimize import linprog

    n, n_rows, n_columns = costs.shape
    blocks = np.zeros((n, 2 * n_columns, n_rows + 1))
    blocks[:, :n_columns, :-1], blocks[:, :n_columns, -1] = costs.mT, -1.0
    # The optimal strategies form a set with no interior, which rounding could empty. So ties are
    # made exact, each constraint gets unit scale, and the known solution `own` stays feasible.
    margins = margins * rows[:, :, None] * (np.abs(margins) > _TIE)
    margins /= np.abs(margins).max(axis=1, keepdims=True).clip(_TIE)
    blocks[:, n_columns:, :-1] = -margins.mT
    slack = _TIE - np.einsum("na,nab->nb", own, margins).clip(max=0)
    is_cost = np.arange(n_rows + 1) == n_rows
    largest = np.column_stack([rows, np.full(n, np.inf)]).ravel()
    result = linprog(
        np.tile(is_cost, n).astype(np.float64),
        A_ub=sparse.bsr_array((blocks, np.arange(n), np.arange(n + 1))),
        b_ub=np.hstack([np.zeros_like(slack), slack]).ravel(),
        A_eq=sparse.kron(sparse.eye_array(n), 1.0 - is_cost[None]),
        b_eq=np.ones(n),
        bounds=np.column_stack([np.zeros_like(largest), largest]),
        options={"presolve": False},
    )
    if not result.success:
        raise RuntimeError(f"HiGHS could not search the equilibria: {result.message}")
    return result.x[n_rows :: n_rows + 1]
