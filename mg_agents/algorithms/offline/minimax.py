"""The base of the minimax learners, in which each player plans in a model that is learned."""

from abc import abstractmethod
from typing import Any

import numpy as np

from mg_agents.algorithms.offline.learner import OfflineLearner
from mg_agents.algorithms.offline.on_demand import Solving
from mg_agents.estimators.cell_model import CellModel
from mg_agents.estimators.linear_model import LinearModel
from mg_agents.estimators.model import LearningModel, Method, QEstimate
from mg_envs.data.counts import Data
from mg_envs.planning.backward import Plan, backward_induction
from mg_envs.planning.fixed_point import fixed_point
from mg_envs.planning.stage import StageRule
from mg_envs.policies import Player, Policy, PolicyPair, as_tabular

_MOST_ROUNDS, _PATIENCE = 1_000, 16


class MinimaxLearner(OfflineLearner):
    """A learner that fits a model and plans in it. A subclass sets `method` and `stage_rule`.

    Attributes:
        model: the model that `fit` learned. With one-hot features, `model.statistics` holds the
            data's `Counts`, which `certify` and `coverage` accept in place of the data.
        lower_value, upper_value: estimates of what the max policy secures and the min policy
            concedes from the start. They are not guaranteed. `certify` gives bounds that are.
    """

    method: Method
    model: LearningModel
    lower_value: float
    upper_value: float

    @abstractmethod
    def stage_rule(self, player: Player) -> StageRule[QEstimate]:
        """Return the rule by which `player` turns an estimate of Q into a strategy and a value."""

    def learn_policies(self, data: Data) -> PolicyPair:
        known = self.knowledge
        kind = CellModel if known.features is None and known.n_states is not None else LinearModel
        self.model = kind(known, self.method, self.pool).update(data)
        return self.plan()

    def plan(self) -> PolicyPair:
        """Plan for both players in the current `model`, and return their policies."""
        policies = []
        for player in self.players:
            value, policy = self._plan_for(player)
            setattr(self, "lower_value" if player == "max" else "upper_value", value)
            policies.append(policy)
        return PolicyPair(policies[0], policies[-1])

    def _plan_for(self, player: Player) -> tuple[float, Policy]:
        known, model, rule = self.knowledge, self.model, self.stage_rule(player)
        if known.horizon is None:
            # A posterior is refitted in each round, so its values may never settle exactly.
            patience = _PATIENCE if self.method == "posterior" else _MOST_ROUNDS
            plan = fixed_point(
                model, rule, rounds=_MOST_ROUNDS, patience=patience, tolerance=self._tolerance()
            )
        else:
            plan = backward_induction(model, rule, [player] * (known.n_states is not None))
        value = float(model.start @ plan.values[0])
        if known.n_states is None:
            return value, self._on_demand(plan, rule, player)
        return value, as_tabular(known, player, plan.tables[player])

    def _tolerance(self) -> float:
        """Return the accuracy to plan to, which for a posterior is far below its own error."""
        if self.method != "posterior":
            return 0.0
        return 1e-6 * np.sqrt(self.model.reward_spread) / np.sqrt(self.model.statistics.rows + 1)

    def _on_demand(self, plan: Plan, rule: StageRule[QEstimate], player: Player) -> Solving:
        known, pooled = self.knowledge, self.model.statistics.pooled
        # A third party's observation has no step, so play always looks a guessed horizon ahead.
        stationary = not known.horizon or bool(
            known.sides and pooled and "horizon" in known.guesses
        )
        steps = range(1 if stationary else known.stages)
        estimates: list[Any] = list(map(self.model.q_function, steps, plan.values[1:]))
        fits, bounds = [q.fits for q in estimates], [q.bounds for q in estimates]
        return Solving(estimates[0].features, fits, player, stationary, bounds, rule)
