"""The stage rules that need nothing but the payoff matrices."""

import numpy as np

from mg_envs._support.arrays import BoolArray, FloatArray, IntArray
from mg_envs.planning.stage import QFunction, Stage
from mg_envs.policies import HasMasks, Player, Policy, PolicyPair, other
from mg_envs.policies.rows import CheckedPolicy, Playable, illegal_actions
from mg_envs.solvers.matrix import solve_matrix_game
from mg_envs.spec.players import PLAYERS


class Nash:
    """Both play an equilibrium of the legal submatrix."""

    def __init__(self, game: HasMasks) -> None:
        self._max_mask, self._min_mask = game.mask("max"), game.mask("min")

    def __call__(self, step: int, q: QFunction, states: IntArray) -> Stage:
        return self.solve(q(states), states)

    def solve(self, payoffs: FloatArray, states: IntArray) -> Stage:
        """Solve the matrix games `payoffs[n, A, B]` of `states`."""
        return Stage(*solve_matrix_game(payoffs, *self.masks(states)))

    def masks(self, states: IntArray) -> tuple[BoolArray, BoolArray]:
        """Return both players' legal actions. Continuous states all share one row."""
        rows = self._max_mask.take(states, axis=0, mode="clip")
        return rows, self._min_mask.take(states, axis=0, mode="clip")


class BestReply:
    """`player` takes the legal action that does best against the other's policy."""

    def __init__(self, game: Playable, opponent: Policy, player: Player) -> None:
        self._opponent = CheckedPolicy(game, opponent, other(player))
        self._maximises, self._illegal = player == "max", illegal_actions(game, player)

    def __call__(self, step: int, q: QFunction, states: IntArray) -> Stage:
        theirs, maximises = self._opponent.rows(step, states), self._maximises
        payoffs = np.einsum("nab,nb->na" if maximises else "nab,na->nb", q(states), theirs)
        if self._illegal is not None:
            worst = -np.inf if maximises else np.inf
            np.putmask(payoffs, self._illegal.take(states, axis=0), worst)
        best = payoffs.argmax(axis=1) if maximises else payoffs.argmin(axis=1)
        best += np.arange(0, payoffs.size, payoffs.shape[1])
        own = np.zeros(payoffs.shape)
        own.put(best, 1.0)
        return Stage(payoffs.take(best), *((own, theirs) if maximises else (theirs, own)))


class Evaluation:
    """Both follow their policies."""

    def __init__(self, game: Playable, policies: PolicyPair) -> None:
        self._policies = [CheckedPolicy(game, policies[player], player) for player in PLAYERS]

    def __call__(self, step: int, q: QFunction, states: IntArray) -> Stage:
        rows, columns = (policy.rows(step, states) for policy in self._policies)
        return Stage(np.einsum("na,nab,nb->n", rows, q(states), columns), rows, columns)


class Cooperation:
    """Both play the legal pair of actions with the highest payoff."""

    def __init__(self, game: HasMasks) -> None:
        self._max_mask, self._min_mask = game.mask("max"), game.mask("min")

    def __call__(self, step: int, q: QFunction, states: IntArray) -> Stage:
        legal = self._max_mask[states, :, None] & self._min_mask[states, None, :]
        payoffs = np.where(legal, q(states), -np.inf).reshape(len(states), -1)
        pair = np.unravel_index(payoffs.argmax(axis=1), legal.shape[1:])
        pure = (1.0 * (a[:, None] == range(n)) for a, n in zip(pair, legal.shape[1:], strict=True))
        return Stage(payoffs.max(axis=1), *pure)
