"""A policy for continuous states that is constant on each part of a grid."""

from mg_envs._support.arrays import FloatArray, States
from mg_envs.policies.policy import Policy
from mg_envs.policies.tabular import TabularPolicy
from mg_envs.spec.densities import BoxGrid


class GridPolicy(Policy):
    """Plays the row of `table` that belongs to the part of `grid` in which a point lies."""

    reads_points = True

    def __init__(self, grid: BoxGrid, on_nodes: TabularPolicy) -> None:
        self.grid, self.table, self._on_nodes = grid, on_nodes.table, on_nodes

    def probabilities(self, step: int, states: States) -> FloatArray:
        return self._on_nodes.probabilities(step, self.grid.locate(states))
