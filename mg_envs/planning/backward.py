"""The planner for a game with a horizon."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mg_envs._support.arrays import FloatArray
from mg_envs._support.limits import check_memory
from mg_envs._support.progress import progress
from mg_envs.planning.stage import Model, Q, StageRule, Tables, back_up
from mg_envs.policies import Player, uniform_table

_LONG_WORK_FLOATS = 2**22
"""Below this, making a progress bar would take a noticeable share of the time."""


class Plan(NamedTuple):
    """What a planner found.

    Attributes:
        values: [H + 1, S, ...], where `step` was solved from `values[step + 1]`. In an open-ended
            game, `values[1]` is the approximate fixed point v and `values[0]` its backup T v.
        tables: the strategies that were kept, [H, S, actions]. If open-ended, H is 1.
    """

    values: FloatArray
    tables: Tables

    @property
    def residual(self) -> float:
        """How far an open-ended plan is from a fixed point: max |T v - v|."""
        return float(np.abs(self.values[0] - self.values[1]).max(initial=0.0))


def backward_induction(
    model: Model[Q],
    rule: StageRule[Q],
    keep: Iterable[Player] = (),
    final: FloatArray | None = None,
    stages: int | None = None,
) -> Plan:
    """Solve each step from the values of the next, and keep the strategies of some players.

    `final` [S, ...] holds the values after the last step, by default 0. Its further axes let a
    model and a rule carry several values for each state. An open-ended model is backed up once.
    If `stages` is given, only that many steps are solved, and `final` holds the values after them.
    """
    stages = (model.spaces.horizon or 1) if stages is None else stages
    shape = (model.n_states,) if final is None else final.shape
    check_memory("The table of values", 8 * (stages + 1) * math.prod(shape))
    values = np.zeros((stages + 1, *shape))
    tables = {p: uniform_table(model.spaces, p) for p in keep}
    if final is not None:
        values[-1] = final
    steps: Iterable[int] = range(stages - 1, -1, -1)
    if stages > 1 and stages * model.n_states * model.floats_per_state > _LONG_WORK_FLOATS:
        steps = progress(steps, "Backward induction", unit=" steps")
    for step in steps:
        back_up(model, rule, step, values[step + 1], values[step], tables)
    return Plan(values, tables)
