"""A planning model that is given by a table of payoffs for each step."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs._support.progress import progress
from mg_envs.planning.backward import Plan, backward_induction
from mg_envs.planning.stage import QFunction, StageRule
from mg_envs.spec.knowledge import Knowledge

Payoffs: TypeAlias = Callable[[int, FloatArray], FloatArray]
"""Takes a step and the next values [S], and returns a payoff for every cell."""


class TableModel:
    """Solves the `states` of each step, by default all that are not terminal."""

    def __init__(
        self, known: Knowledge, payoffs: Payoffs, states: Sequence[IntArray] | None = None
    ) -> None:
        self.spaces, self._payoffs = known, payoffs
        self.n_states, self.floats_per_state = known.shape[0], known.shape[1] * known.shape[2]
        self._states = states or [np.flatnonzero(~known.terminal)] * known.stages

    def states_at(self, step: int) -> IntArray:
        return self._states[step]

    def q_function(self, step: int, v_next: FloatArray) -> QFunction:
        table = self._payoffs(step, v_next).reshape(self.spaces.shape)
        return table.__getitem__

    def plan(
        self, rule: StageRule[QFunction], final: FloatArray | None, sweeps: int, tolerance: float
    ) -> Plan:
        """Plan back from `final`. An open-ended game gets up to `sweeps` more backups."""
        plan = backward_induction(self, rule, final=final)
        if self.spaces.horizon is None:
            for _ in progress(range(sweeps), "Value iteration", unit=" sweeps"):
                if plan.residual <= tolerance:
                    break
                plan = backward_induction(self, rule, final=plan.values[0])
        return plan
