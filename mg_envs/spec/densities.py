"""A mixture of transition densities on a box, and its quadrature on a grid."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mg_envs._support.arrays import FloatArray, IntArray, States
from mg_envs._support.checks import (
    as_floats,
    check_finite,
    check_shape,
    frozen,
    nonnegative,
    settle,
)
from mg_envs._support.limits import check_memory
from mg_envs.spec.mixtures import LinearMixture, Mixture

_BOUNDS = ("density_slope", "reward_slope", "curvature")


@dataclass(frozen=True, eq=False)
class BoxGrid:
    """A `box` [k, 2] cut into `nodes` equal parts along each axis, with a node at each centre."""

    box: FloatArray
    nodes: int

    @property
    def sides(self) -> FloatArray:
        """The side lengths of one part, [k]."""
        return np.diff(self.box)[:, 0] / self.nodes

    @cached_property
    def points(self) -> FloatArray:
        """The nodes, [S, k]."""
        places = np.indices([self.nodes] * len(self.box)).reshape(len(self.box), -1).T
        return frozen(self.box[:, 0] + (places + 0.5) * self.sides)

    def locate(self, points: States) -> IntArray:
        """Return the index of the part that holds each point, [n, k] -> [n]."""
        points, (low, high) = np.asarray(points, np.float64), self.box.T
        check_shape("The states", points.shape, (*points.shape[:1], len(low)), "one row per point")
        # Single precision may round a point on the boundary outward.
        margin = 1e-6 * np.abs(self.box).max(axis=1)
        if not (inside := ((low - margin <= points) & (points <= high + margin)).all(axis=1)).all():
            raise ValueError(f"The state {points[inside.argmin()]} is outside {self.box.tolist()}.")
        places = np.minimum(((points - low) / self.sides).astype(np.int64), self.nodes - 1)
        return np.maximum(places, 0) @ self.nodes ** np.arange(len(low))[::-1]


@dataclass(frozen=True, eq=False, kw_only=True)
class DensityMixture(Mixture):
    """A mixture of known transition densities, for a game whose states are points of a box.

    The density is p_h(y | x, a, b) = Σ_i θ_{h,i} p_i(y | x, a, b), where θ_h is a probability
    vector. The distance between states is their largest difference in any coordinate. The last
    three attributes bound the error of a grid, and a learner gives no guarantee without them.

    Attributes:
        box: the least and the greatest value of each coordinate, [k, 2].
        densities: a function from states [n, k] and next states [m, k] to p_i, [d, n, A, B, m].
        rewards: a function from a step and states [n, k] to the mean rewards, [n, A, B].
        density_slope: a Lipschitz constant of x -> p_i(· | x, a, b), in the L1 norm.
        reward_slope: a Lipschitz constant of the rewards in x.
        curvature: a bound on |∂² p_i / ∂y_j²|, along every axis j.
    """

    box: FloatArray
    densities: Callable[[FloatArray, FloatArray], FloatArray]
    rewards: Callable[[int, FloatArray], FloatArray]
    density_slope: float | None = None
    reward_slope: float | None = None
    curvature: float | None = None
    norm_bound: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        box = as_floats("box", self.box, "kl")
        if box.shape[1] != 2 or not (np.isfinite(box).all() and (box[:, 0] < box[:, 1]).all()):
            raise ValueError(f"box is {box.tolist()}, expected finite [low, high] for each axis.")
        settle(self, box=frozen(box))
        for name in _BOUNDS:
            if getattr(self, name) is not None:
                settle(self, **{name: nonnegative(name, getattr(self, name))})

    @property
    def unstated(self) -> list[str]:
        """The bounds on the quadrature's error that are missing."""
        return [name for name in _BOUNDS if getattr(self, name) is None]

    @property
    def shape(self) -> tuple[int, ...]:
        return self._probe.shape[1:4]

    def weighted_kernel(
        self, values: FloatArray, cells: IntArray, other_values: FloatArray, other_cells: IntArray
    ) -> FloatArray:
        raise ValueError("Continuous states have no cells. Use `on_grid(grid).weighted_kernel`.")

    def on_grid(self, grid: BoxGrid) -> LinearMixture:
        """Return the finite mixture on a grid, with each density integrated by the midpoint rule.

        Its misspecification covers that rule's error, and that of moving a state to its node.
        """
        size = float(grid.nodes) ** len(self.box)
        check_memory("The quadrature", 80 * self._probe.size * size**2, "Use fewer nodes.")
        points, (d, _, rows, columns, _) = grid.points, self._probe.shape
        masses = np.asarray(self.densities(points, points), np.float64) * grid.sides.prod()
        expected = (d, len(points), rows, columns, len(points))
        check_shape("densities", masses.shape, expected, "[d, states, A, B, next states]")
        check_finite("densities", masses, "isabs")
        rule = np.diff(self.box).prod() * (self.curvature or 0.0) * (grid.sides**2).sum() / 24
        sums = masses.sum(axis=-1, keepdims=True)
        miss = float(np.abs(sums - 1).max())
        refuted = self.curvature is not None and miss > rule + 1e-9
        if masses.min() < 0 or sums.min() <= 0 or refuted:
            raise ValueError(
                f"On the grid, the least probability is {masses.min():.3g} and the densities miss "
                f"a sum of 1 by {miss:.3g}, where the curvature allows {rule:.3g}. Each must be a "
                "density on the box, and the curvature must hold."
            )
        if not self.unstated:
            changes = np.moveaxis(masses, 1, 0)
            _check_slope("density_slope", self.density_slope, changes, grid, 2 * rule)
        drift = (self.density_slope or 0.0) * grid.sides.max() / 2
        basis, iota = masses / sums, min(self.misspecification + drift + rule + miss, 2.0)
        return LinearMixture(basis=basis, convex=True, norm_bound=1.0, misspecification=iota)

    def rewards_on(self, grid: BoxGrid, steps: int) -> tuple[FloatArray, float]:
        """Return the rewards at the nodes, [H, S, A, B], and a bound on their error elsewhere."""
        table = as_floats("rewards", [self.rewards(h, grid.points) for h in range(steps)], "hsab")
        check_shape("rewards", table.shape[1:], (len(grid.points), *self.shape[1:]), "[n, A, B]")
        by_node = np.moveaxis(table, 1, 0)[..., None]
        _check_slope("reward_slope", self.reward_slope, by_node, grid, 0)
        return table, (self.reward_slope or 0.0) * float(grid.sides.max()) / 2

    @cached_property
    def _probe(self) -> FloatArray:
        centre = self.box.mean(axis=1)[None]
        return as_floats("densities", self.densities(centre, centre), "dsabs")


def _check_slope(
    name: str, slope: float | None, table: FloatArray, grid: BoxGrid, slack: float
) -> None:
    """Refuse a slope that neighbouring nodes exceed, in the L1 norm of `table`'s last axis."""
    table = table.reshape(*[grid.nodes] * len(grid.box), *table.shape[1:])
    for axis, side in enumerate(grid.sides):
        change = np.abs(np.diff(table, axis=axis)).sum(axis=-1).max(initial=0.0) - slack
        if slope is not None and change > slope * side * (1 + 1e-9) + 1e-13 * np.abs(table).max():
            raise ValueError(
                f"{name} is {slope:g}, and the grid shows a slope of {change / side:.6g}. "
                "Guarantees rest on it: pass a bound that holds."
            )
