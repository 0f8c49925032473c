"""Two simple offline learners to compare against."""

from dataclasses import replace

import numpy as np

from mg_agents.algorithms.offline.learner import OfflineLearner
from mg_agents.algorithms.offline.minimax import MinimaxLearner
from mg_agents.algorithms.offline.on_demand import Imitating
from mg_agents.algorithms.offline.pmvi import PessimisticNash
from mg_agents.estimators.feature_source import Features
from mg_agents.estimators.moments import LinearMoments
from mg_agents.estimators.ridge import Targets, pooled_design
from mg_envs._support.arrays import FloatArray, States
from mg_envs.data.counts import Counts, Data
from mg_envs.policies import Player, Policy, PolicyPair, as_tabular, shares, uniform_table
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.players import PLAYERS


class PlugInMinimax(MinimaxLearner):
    """Minimax value iteration on the least-squares model, as if it were the truth.

    With one-hot features that is the data's empirical model, in which a cell with no rows gets the
    mean target of all rows. See `OfflineLearner` for the arguments.
    """

    method = "least_squares"

    def stage_rule(self, player: Player) -> PessimisticNash:
        return PessimisticNash(self.knowledge, player, beta=0.0)


class BehaviourCloning(OfflineLearner):
    """Each player plays as it did in the data, and uniformly in states that the data lacks.

    Play can change from step to step even where the game does not, so steps are kept apart unless
    `pool` is true. With continuous states, each action's indicator is regressed on the features
    (averaged over the joint actions), and the fitted values are clipped at 0 and normalised. See
    `OfflineLearner` for the arguments.
    """

    def learn_policies(self, data: Data) -> PolicyPair:
        known = self.knowledge
        if known.n_states is not None:
            counts = Counts.of(data, known, bool(self.pool), imputes=True)
            return PolicyPair(*(_counted(known, counts, player) for player in PLAYERS))

        def describe(states: States) -> FloatArray:
            return Features(known, states[:1])(states).mean(axis=1)

        # With a basis over states, each pair of actions has its own sums.
        moments = LinearMoments(replace(known, features=describe), bool(self.pool))
        moments.keeps_successors = False
        moments.update(data)
        return PolicyPair(*(_regressed(known, moments, player) for player in PLAYERS))


def _counted(known: Knowledge, counts: Counts, player: Player) -> Policy:
    table, mask = uniform_table(known, player), known.mask(player)
    for step, rows in enumerate(table):
        rows[:] = shares(counts.at(step).action_counts(player) * mask, mask)
    return as_tabular(known, player, table)


def _regressed(known: Knowledge, moments: LinearMoments, player: Player) -> Policy:
    features, by_step = Features(known, moments.sample), []
    stationary = not known.horizon or bool(known.sides and moments.pooled)
    for step in range(1 if stationary else known.stages):
        designs = np.reshape(
            np.array([group.design for group in moments.at(step)]), features.actions
        )
        whole = pooled_design(designs.flat)
        chosen = map(pooled_design, designs if player == "max" else designs.T)
        fits = [
            whole.least_squares([Targets(own.feature_sums, own.rows, own.rows)]) for own in chosen
        ]
        by_step.append(fits)
    return Imitating(features, by_step, player, stationary)
