"""Pessimistic minimax value iteration (Zhong et al., 2022)."""

import math
from dataclasses import replace
from numbers import Real

import numpy as np

from mg_agents import tuning
from mg_agents.algorithms.offline.learner import FeatureArgument
from mg_agents.algorithms.offline.minimax import MinimaxLearner
from mg_agents.estimators.feature_source import Features
from mg_agents.estimators.model import QEstimate
from mg_envs._support.arrays import IntArray
from mg_envs._support.checks import failure_chance, positive, whole_number
from mg_envs.planning.rules import Nash
from mg_envs.planning.stage import Stage
from mg_envs.policies.files import Record
from mg_envs.solvers.matrix import solve_matrix_game
from mg_envs.spec.knowledge import Described, Knowledge
from mg_envs.spec.players import Player, sign_of


class PessimisticNash:
    """The stage rule of Algorithm 1 for one player. Of each pair of lines, the first is max's.

    The planner is the loop of lines 2 and 3, from V = 0 after the last step. The model regresses
    r + V(s') on the features, which is lines 4 to 6, and gives this rule the result as `q`.
    """

    def __init__(self, knowledge: Knowledge, player: Player, beta: float) -> None:
        self._nash, self._sign, self._beta = Nash(knowledge), sign_of(player), beta

    def __call__(self, step: int, q: QEstimate, states: IntArray) -> Stage:
        mean, width = q.interval(states)  # φᵀw of lines 5 and 6, and sqrt(φᵀ Λ⁻¹ φ)
        bonus = self._beta * width  # line 7
        payoffs = q.confined(mean - self._sign * bonus, states, self._sign)  # lines 8 and 9
        masks = q.legal(states) or self._nash.masks(states)
        return Stage(*solve_matrix_game(payoffs, *masks))  # equilibrium and value, lines 10 to 13

    def record(self, steps: int) -> Record:
        """Return what a policy's file keeps of this rule."""
        return {"beta": self._beta}


class PMVI(MinimaxLearner):
    """Pessimistic minimax value iteration: each player plays the equilibrium of a pessimistic Q.

    With a number for `beta`, this is the paper's Algorithm 1 as printed. The ridge is 1, the bonus
    is β sqrt(φᵀ Λ⁻¹ φ), and steps are kept apart unless `pool` is true. Q is clipped to the reward
    range times the steps left. If that range is unknown, the data's extreme rewards replace it.

    By default the regression is an empirical-Bayes one, the bonus is half its posterior standard
    deviation, and a stationary game's steps are pooled. With one-hot features, a cell that the data
    keeps avoiding gets a growing penalty. This needs far less data, at any scale of rewards.
    `lower_value` and `upper_value` are only estimates, so use `certify` for a guarantee.

    See `OfflineLearner` for the other arguments.
    """

    def __init__(
        self,
        env: Described,
        beta: float | None = None,
        *,
        features: FeatureArgument = None,
        pool: bool | None = None,
        horizon: int | None = None,
        discount: float | None = None,
    ) -> None:
        if beta is not None and not (isinstance(beta, Real) and 0 <= float(beta) < math.inf):
            raise ValueError(f"beta is {beta!r}, expected a finite number >= 0, or None.")
        pool = pool if beta is None else bool(pool)
        super().__init__(env, features=features, pool=pool, horizon=horizon, discount=discount)
        self.beta = beta
        self.method = "posterior" if beta is None else "ridge"
        if beta is not None and self.knowledge.return_range is not None:
            self.knowledge = replace(self.knowledge, return_range=None)

    def stage_rule(self, player: Player) -> PessimisticNash:
        beta = tuning.PESSIMISM if self.beta is None else self.beta
        return PessimisticNash(self.knowledge, player, beta)


def theorem_beta(env: Described, episodes: int, delta: float = 0.05, c: float = 1.0) -> float:
    """Return the PMVI paper's β = c d H sqrt(log(2 d K H / δ)) for K `episodes` (Theorem 3.3).

    The paper does not state the constant c. It assumes rewards in [0, 1], so scale c up for a wider
    range. One-hot features have d = S A B. Even with c = 1, this β clips every Q at a realistic K.
    """
    known, episodes = Knowledge.of(env), whole_number("episodes", episodes)
    delta, c = failure_chance(delta), positive("c", c)
    if known.horizon is None:
        raise ValueError("Theorem 3.3 is about games with a horizon, and this one is open-ended.")
    if known.n_states is None and known.start_points is None:
        raise ValueError("The features' dimension is unknown. Give the knowledge `start_points`.")
    if known.features is None:
        dimension = len(known.terminal) * known.n_max_actions * known.n_min_actions
    else:
        starts = np.zeros(1) if known.start_points is None else known.start_points
        features = Features(known, starts[:1])
        dimension = features.groups * features.dimension
    log_term = math.log(2 * dimension * episodes * known.horizon / delta)
    return c * dimension * known.horizon * math.sqrt(log_term)
