"""CCE planning without a horizon, where repeating the CCE backup need not converge."""

import numpy as np

from mg_agents.estimators.value_targeted.model import ValueTargetedModel
from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs.planning.backward import backward_induction
from mg_envs.planning.correlated import CCE
from mg_envs.planning.rules import BestReply
from mg_envs.planning.stage import Stage, StageRule

_MOST_SWEEPS = 1000
_TOLERANCE = 1e-3
"""The share of the values' range that stopping early should add to a bound."""


def plan_open_ended(model: ValueTargetedModel, cce: CCE, values: FloatArray) -> FloatArray:
    """Improve `cce.joint`, starting from the upper and lower `values` [S, 2].

    The policies are then fixed, and best replies to them are backed up, which does converge. If the
    last backup raises v̄ by at most ε, no reply earns over v̄ + ε · `steps_left`, and likewise for v̲.
    Returns `[2, S, 2]`: those bounds, and then the values v from which the last backup was made.
    """
    known = model.spaces
    steps = known.steps_left()
    tolerance = _TOLERANCE * np.ptp(known.value_range()) / steps

    def swept(rule: StageRule[FloatArray], v: FloatArray, sweeps: float) -> FloatArray:
        for _ in range(int(min(sweeps, _MOST_SWEEPS))):
            plan = backward_induction(model, rule, final=v)
            if plan.residual <= tolerance:
                break
            v = plan.values[0]
        return plan.values

    values, pair = swept(cce, values, steps + 2)[0], cce.policies()
    sides = BestReply(known, pair.min, "max"), BestReply(known, pair.max, "min")

    def replies(step: int, q: FloatArray, states: IntArray) -> Stage:
        found = (reply(step, own.__getitem__, states) for reply, own in zip(sides, q, strict=True))
        return Stage(np.column_stack([stage.value for stage in found]))

    (backed_up, v), signs = swept(replies, values, 10 * steps), np.array([1.0, -1.0])
    excess = signs * (signs * (backed_up - v)).max(axis=0, initial=0.0)
    return np.stack([v + steps * excess * ~known.terminal[:, None], v])
