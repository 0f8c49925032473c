"""The stage rule for a model with an upper and a lower value in each state."""

import numpy as np

from mg_envs._support.arrays import BoolArray, FloatArray, IntArray
from mg_envs._support.compiled import compiled
from mg_envs._support.limits import check_memory
from mg_envs.planning.stage import Stage
from mg_envs.policies import PolicyPair, as_tabular
from mg_envs.solvers.cce import cce_workspace, find_cce, find_range
from mg_envs.spec.knowledge import Knowledge


class CCE:
    """The stage rule that plays a coarse correlated equilibrium of Q̄ and Q̲, `q[2, S, A, B]`.

    A state's two values, `[n, 2]`, are the means of Q̄ and Q̲ under it. If some cells have both the
    greatest Q̄ and the least Q̲, any play of them is a CCE. With `spread` they are played uniformly,
    so that a plan that is kept for many episodes tries them all.

    Attributes:
        joint: the latest joint play of each step, [H, S, A, B]. It is uniform in terminal states.
    """

    def __init__(self, known: Knowledge, spread: bool = False) -> None:
        states, rows, columns = known.shape
        check_memory("The plan", 24 * known.stages * states * rows * columns)
        self.joint = np.full((known.stages, *known.shape), 1 / (rows * columns))
        self._known, self._workspace = known, cce_workspace(rows, columns)
        self._spread = spread
        self._masks = np.array(known.max_mask), np.array(known.min_mask)

    def __call__(self, step: int, q: FloatArray, states: IntArray) -> Stage:
        joint, values, (rows, columns) = self.joint[step], np.empty((len(states), 2)), self._masks
        left = states[_spread(q, states, rows, columns, joint)] if self._spread else states
        if len(left) == len(joint):
            self._solve(q, rows, columns, joint)
        else:
            joint[left] = self._solve(q.take(left, axis=1), rows[left], columns[left], joint[left])
        _expect(q, states, joint, values)
        return Stage(values)

    def policies(self) -> PolicyPair:
        """Return the marginals of the joint play, as fresh tables."""
        known, (*states, height, width) = self._known, self.joint.shape
        rows, columns = np.zeros((*states, height)), np.zeros((*states, width))
        _add_marginals(self.joint, rows, columns)
        return PolicyPair(as_tabular(known, "max", rows), as_tabular(known, "min", columns))

    def _solve(
        self, q: FloatArray, rows: BoolArray, columns: BoolArray, joint: FloatArray
    ) -> FloatArray:
        """Fill `joint` with the CCE of every state, and return it."""
        # `find_cce` checks its arguments, which takes longer than solving a few small games.
        if find_range(q[0], q[1], rows, columns, joint, self._workspace, 0, len(joint)):
            joint[:] = find_cce(q[0], q[1], rows, columns)
        return joint


@compiled()
def _expect(q: FloatArray, states: IntArray, joint: FloatArray, values: FloatArray) -> None:
    for n in range(len(states)):
        s, upper, lower = states[n], 0.0, 0.0
        for a in range(joint.shape[1]):
            for b in range(joint.shape[2]):
                upper += joint[s, a, b] * q[0, s, a, b]
                lower += joint[s, a, b] * q[1, s, a, b]
        values[n, 0], values[n, 1] = upper, lower


@compiled()
def _spread(
    q: FloatArray, states: IntArray, rows: BoolArray, columns: BoolArray, joint: FloatArray
) -> BoolArray:
    """Play uniformly the cells that are best for both players. Return which states have none."""
    left, (height, width) = np.empty(len(states), np.bool_), joint.shape[1:]
    for n, s in enumerate(states):
        most, least, count = -np.inf, np.inf, 0
        for a in range(height):
            for b in range(width):
                if rows[s, a] and columns[s, b]:
                    most, least = max(most, q[0, s, a, b]), min(least, q[1, s, a, b])
        for a in range(height):
            for b in range(width):
                best = q[0, s, a, b] == most and q[1, s, a, b] == least
                joint[s, a, b] = best and rows[s, a] and columns[s, b]
                count += int(joint[s, a, b])
        for a in range(height):
            for b in range(width):
                joint[s, a, b] /= max(count, 1)
        left[n] = count == 0
    return left


@compiled()
def _add_marginals(joint: FloatArray, rows: FloatArray, columns: FloatArray) -> None:
    horizon, states, height, width = joint.shape
    for h in range(horizon):
        for s in range(states):
            for a in range(height):
                for b in range(width):
                    rows[h, s, a] += joint[h, s, a, b]
                    columns[h, s, b] += joint[h, s, a, b]
