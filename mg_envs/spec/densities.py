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


@dataclass(frozen=True, eq=False)
class BoxGrid:
    """A `box` [k, 2] cut into `nodes` equal parts along each axis. A part's node is its centre."""

    box: FloatArray
    nodes: int

    @property
    def sides(self) -> FloatArray:
        """The lengths of a part, [k]."""
        return np.diff(self.box)[:, 0] / self.nodes

    @cached_property
    def points(self) -> FloatArray:
        """The nodes, [S, k]."""
        places = np.indices([self.nodes] * len(self.box)).reshape(len(self.box), -1).T
        return frozen(self.box[:, 0] + (places + 0.5) * self.sides)

    def locate(self, points: States) -> IntArray:
        """Return the parts that hold `points`, [n, k] -> [n]."""
        points, (low, high) = np.asarray(points, np.float64), self.box.T
        check_shape("The states", points.shape, (*points.shape[:1], len(low)), "a point is a row")
        # Single precision may round a point on the boundary outward.
        margin = 1e-6 * np.abs(self.box).max(axis=1)
        if not (inside := ((low - margin <= points) & (points <= high + margin)).all(axis=1)).all():
            raise ValueError(f"The state {points[inside.argmin()]} is outside {self.box.tolist()}.")
        places = np.minimum(((points - low) / self.sides).astype(np.int64), self.nodes - 1)
        return np.maximum(places, 0) @ self.nodes ** np.arange(len(low))[::-1]


@dataclass(frozen=True, eq=False, kw_only=True)
class DensityMixture(Mixture):
    """p_h(y | x, a, b) = Σ_i θ_{h,i} p_i(y | x, a, b) on a box, where θ_h is a probability vector.

    Distances between states are the largest difference in any coordinate. The last three fields
    bound the error of a quadrature; while any is None, a learner gives no guarantee.

    Attributes:
        box: the least and the greatest value of each coordinate, [k, 2].
        densities: p_i, for states [n, k] and next states [m, k], as [d, n, A, B, m].
        rewards: the mean rewards at a step, for states [n, k], as [n, A, B].
        density_slope: ‖p_i(· | x, a, b) - p_i(· | x', a, b)‖₁ is at most this times the distance.
        reward_slope: likewise for a reward.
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
        for name in self._BOUNDS:
            if getattr(self, name) is not None:
                settle(self, **{name: nonnegative(name, getattr(self, name))})

    _BOUNDS = ("density_slope", "reward_slope", "curvature")

    @property
    def unstated(self) -> list[str]:
        """The bounds on the quadrature's error that are missing."""
        return [name for name in self._BOUNDS if getattr(self, name) is None]

    @property
    def shape(self) -> tuple[int, ...]:
        return self._probe.shape[1:4]

    def weighted_kernel(
        self, values: FloatArray, cells: IntArray, other_values: FloatArray, other_cells: IntArray
    ) -> FloatArray:
        raise ValueError("Continuous states have no cells. Use `on_grid(grid).weighted_kernel`.")

    def on_grid(self, grid: BoxGrid) -> LinearMixture:
        """Return the chances of each part from each node, by the midpoint rule, scaled to sum to 1.

        Its misspecification covers that rule, and the distance from a state to its node.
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
        if (
            masses.min() < 0
            or sums.min() <= 0
            or (self.curvature is not None and miss > rule + 1e-9)
        ):
            raise ValueError(
                f"On the grid the densities reach {masses.min():.3g} and miss a sum of 1 by "
                f"{miss:.3g}, where the curvature allows {rule:.3g}. Each must be a density on the "
                "box, and the curvature must hold."
            )
        if not self.unstated:
            changes = np.moveaxis(masses, 1, 0)
            _check_slope("density_slope", self.density_slope, changes, grid, 2 * rule)
        drift = (self.density_slope or 0.0) * grid.sides.max() / 2
        iota = min(self.misspecification + drift + rule + miss, 2.0)
        return LinearMixture(
            basis=masses / sums, convex=True, norm_bound=1.0, misspecification=iota
        )

    def rewards_on(self, grid: BoxGrid, steps: int) -> tuple[FloatArray, float]:
        """Return the rewards at the nodes, [H, S, A, B], and how far those in a part can differ."""
        table = as_floats("rewards", [self.rewards(h, grid.points) for h in range(steps)], "hsab")
        check_shape("rewards", table.shape[1:], (len(grid.points), *self.shape[1:]), "[n, A, B]")
        _check_slope(
            "reward_slope", self.reward_slope, np.moveaxis(table, 1, 0)[..., None], grid, 0
        )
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
