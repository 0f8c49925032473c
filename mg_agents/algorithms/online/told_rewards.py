"""A baseline for the online agents: a plan that uses the given rewards, and no data."""

import numpy as np

from mg_agents.algorithms.online.agent import OnlineAgent
from mg_agents.algorithms.online.checked_env import TwoPlayerEnv
from mg_envs._support.arrays import FloatArray, IntArray, Seed
from mg_envs.data.dataset import Dataset
from mg_envs.planning.backward import backward_induction
from mg_envs.planning.correlated import CCE
from mg_envs.planning.rules import Nash
from mg_envs.planning.stage import QFunction, Stage, StageRule, WholeModel
from mg_envs.policies import PolicyPair, as_tabular, uniform_policies
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.mixtures import LinearMixture
from mg_envs.spec.players import PLAYERS

_MOST_SWEEPS = 200


class _Prior(WholeModel):
    """Mixes a basis by the least-norm weights that sum to one. Without one, play is myopic."""

    def __init__(self, known: Knowledge, rewards: FloatArray) -> None:
        super().__init__(known)
        self.rewards, self.transitions, playable = rewards, None, known.playable()
        if isinstance(known.mixture, LinearMixture):
            basis = np.where(playable[..., None], known.mixture.basis, 0.0)
            sums = basis[:, playable].sum(axis=-1).T
            weights = np.linalg.lstsq(sums, np.ones(len(sums)), rcond=1e-6)[0]
            self.transitions = np.tensordot(weights, basis, axes=1)

    def q_function(self, step: int, v_next: FloatArray) -> QFunction:
        later = 0.0 if self.transitions is None else self.transitions @ v_next
        return (self.rewards[step] + self.spaces.discount * later).__getitem__


def _nash_from_cce(known: Knowledge) -> StageRule[QFunction]:
    """Return the Nash rule by way of the CCE, whose marginals are Nash in a zero-sum game.

    The agents that learn a mixture need the CCE solver anyway, so no second solver is compiled.
    """
    cce, every_state = CCE(known), np.arange(len(known.terminal))

    def rule(step: int, q: QFunction, states: IntArray) -> Stage:
        value = cce(step, np.stack([q(every_state)] * 2), states).value[:, 0]
        return Stage(value, cce.joint[step, states].sum(2), cce.joint[step, states].sum(1))

    return rule


def plan_without_data(known: Knowledge) -> PolicyPair:
    """Return an equilibrium of the given rewards under a guess at the transitions.

    Without a table of rewards, return uniform play.
    """
    if known.rewards is None:
        return uniform_policies(known)
    model, values = _Prior(known, known.rewards), None
    endless = known.horizon is None and model.transitions is not None
    rule = Nash(known) if known.mixture is None else _nash_from_cce(known)
    for _ in range(min(known.step_limit(), _MOST_SWEEPS) if endless else 1):
        plan = backward_induction(model, rule, PLAYERS, values)
        values = plan.values[0]
    return PolicyPair(*(as_tabular(known, p, plan.tables[p]) for p in PLAYERS))


class NoDataMinimax(OnlineAgent):
    """A baseline that never learns. An agent has learnt something only if it does better.

    It plays an equilibrium of the given rewards, under an even mixture of the game's basis. Without
    a basis it maximises each step's own reward, and without the rewards it plays uniformly.
    """

    def __init__(
        self, env: TwoPlayerEnv, seed: Seed = None, *, knowledge: Knowledge | None = None
    ) -> None:
        super().__init__(env, seed, knowledge=knowledge)
        self._pair = plan_without_data(self.knowledge)

    def plan(self) -> PolicyPair:
        return self._pair

    def absorb(self, log: Dataset) -> None:
        """Ignore the log."""
