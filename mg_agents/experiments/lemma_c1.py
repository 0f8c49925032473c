"""PMVI's Theorem 3.3, tested at the smallest β for which its proof goes through.

At the theorem's own β the bound exceeds every possible gap, so no experiment could refute it. The
proof needs only the event of Lemma C.1, which the true game lets us check for any β.
"""

from dataclasses import dataclass, replace

import numpy as np

from mg_agents.algorithms.offline.pmvi import PessimisticNash
from mg_agents.estimators.cell_model import CellModel
from mg_agents.estimators.linear_model import LinearModel
from mg_agents.estimators.model import LearningModel, QEstimate
from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs.data.dataset import Dataset
from mg_envs.exact.uncertainty import relative_uncertainty
from mg_envs.exact.values import duality_gap, solve
from mg_envs.models.game import Game, GameLike, as_game
from mg_envs.planning.backward import Plan, backward_induction
from mg_envs.planning.rules import Evaluation
from mg_envs.planning.stage import NextValues, Stage
from mg_envs.policies import Player, PolicyPair, as_tabular
from mg_envs.spec.players import PLAYERS, sign_of

# Candidates for β, as shares of the largest value. The event need not be monotone in β, since the
# values depend on it, so the candidates are tried in increasing order before any bisection.
_CANDIDATES = np.append(0.0, np.geomspace(1e-4, 1e4, 195))
_BISECTIONS = 20
_ROUNDING = 1e-12


@dataclass(frozen=True)
class TheoremCheck:
    """Both sides of Theorem 3.3 for Algorithm 1 at `beta`. The gap is within both bounds.

    Attributes:
        gap: the exact duality gap of the algorithm's policies.
        bound: 2β Σ_h (E_{π*,ν'} + E_{π',ν*}) sqrt(φᵀ Λ_h⁻¹ φ), for the equilibrium that `solve`
            finds.
        uncertainty_bound: 4β RU(D, x), equation 4.2. It takes the best equilibrium, so where
            there are several it can be the smaller of the two bounds.
    """

    beta: float
    gap: float
    bound: float
    uncertainty_bound: float


def event_holds(game: GameLike, dataset: Dataset, beta: float) -> bool:
    """Return whether 0 ≤ B V̲ - Q̲ ≤ 2Γ and 0 ≤ Q̄ - B V̄ ≤ 2Γ in every cell: Lemma C.1's event."""
    game = as_game(game)
    return _holds(game, _model(game, dataset), beta)


def smallest_beta(game: GameLike, dataset: Dataset) -> float:
    """Return the smallest β at which the event holds, scanning in steps of 10% and then bisecting.

    The event holds at the returned value, and at none of the smaller ones that were tried.
    """
    game = as_game(game)
    return _search(game, _model(game, dataset))


def check_theorem(game: GameLike, dataset: Dataset) -> TheoremCheck:
    """Return both sides of Theorem 3.3 at `smallest_beta`."""
    game = as_game(game)
    model, nash = _model(game, dataset), solve(game).policies
    beta, nothing = _search(game, model), np.zeros(game.n_states)
    # Each player's plan holds its output, and the auxiliary reply ν' or π'.
    (pi, nu_prime), (pi_prime, nu) = (
        [as_tabular(game, p, _plan(model, beta, player).tables[p]) for p in PLAYERS]
        for player in PLAYERS
    )

    def expected_widths(pair: PolicyPair) -> float:
        follow = Evaluation(game, pair)

        def rule(step: int, later: FloatArray, states: IntArray) -> Stage:
            widths = model.q_function(step, nothing).interval(states)[1]
            costs = widths + game.discount * game.expected_next(step, later, states)
            return follow(step, lambda _: costs, states)

        return float(game.start @ backward_induction(NextValues(game), rule).values[0])

    deviations = PolicyPair(nash.max, nu_prime), PolicyPair(pi_prime, nash.min)
    return TheoremCheck(
        beta=beta,
        gap=duality_gap(game, PolicyPair(pi, nu)),
        bound=2 * beta * sum(map(expected_widths, deviations)),
        uncertainty_bound=4 * beta * relative_uncertainty(game, dataset),
    )


def _search(game: Game, model: LearningModel) -> float:
    failed = 0.0
    for beta in _CANDIDATES * _scale(game):
        if _holds(game, model, beta):
            break
        failed = beta
    else:
        raise ValueError(f"Lemma C.1's event fails for every β up to {beta:g}. Is φ far too small?")
    for _ in range(_BISECTIONS if beta > 0 else 0):
        middle = (failed + beta) / 2
        failed, beta = (failed, middle) if _holds(game, model, middle) else (middle, beta)
    return float(beta)


def _holds(game: Game, model: LearningModel, beta: float) -> bool:
    playable, tolerance = game.spaces.playable(), _ROUNDING * _scale(game)
    for player in PLAYERS:
        sign = sign_of(player)
        for step, v_next in enumerate(_plan(model, beta, player).values[1:]):
            states = game.states_at(step)
            q: QEstimate = model.q_function(step, v_next)
            mean, width = q.interval(states)
            estimate = q.confined(mean - sign * beta * width, states, sign)
            error = sign * (game.q_values(step, v_next, states) - estimate)
            if (np.abs(error - beta * width) > beta * width + tolerance)[playable[states]].any():
                return False
    return True


def _plan(model: LearningModel, beta: float, player: Player) -> Plan:
    return backward_induction(model, PessimisticNash(model.knowledge, player, beta), PLAYERS)


def _scale(game: Game) -> float:
    return max(map(abs, game.reward_range)) * game.spaces.steps_left() or 1.0


def _model(game: Game, dataset: Dataset) -> LearningModel:
    known = replace(game.knowledge, return_range=None)
    if known.n_states is None or known.horizon is None:
        raise ValueError(
            "Lemma C.1's event concerns every step and state, and this game is open-ended or its "
            "states are continuous. Use a game with a horizon and finitely many states."
        )
    if known.features is None:
        return CellModel(known, "ridge", pool=False, every_state=True).update(dataset)
    return LinearModel(known, "ridge", pool=False).update(dataset)
