"""A linear game whose states are points, with exact values at every one of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mg_envs._support.arrays import FloatArray, Seed, States
from mg_envs._support.checks import as_floats, check_finite, check_shape, frozen, whole_number
from mg_envs._support.limits import check_memory, check_size
from mg_envs.exact.values import solve
from mg_envs.models.linear import LinearGame
from mg_envs.models.sealed import finished

_START_POINTS = 256
_SHARPNESS = 3.0
_CONCENTRATION = 0.1


@dataclass(frozen=True, eq=False)
class SoftmaxFeatures:
    """φ_i(x, a, b) ∝ exp(xᵀ slopes[:, a, b, i] + intercepts[a, b, i]), a point of the simplex."""

    slopes: FloatArray
    intercepts: FloatArray

    def __call__(self, states: States) -> FloatArray:
        scores = np.tensordot(states, self.slopes, axes=1) + self.intercepts
        weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
        return weights / weights.sum(axis=-1, keepdims=True)


class ContinuousLinearGame(LinearGame):
    """A linear game on all of Rᵏ in which each measure μ_{h,i} sits on finitely many atoms.

    Then Q_h(x, a, b) = φ(x, a, b)ᵀ (θ_h + μ_h V_{h+1}) needs V_{h+1} on the atoms alone, so the
    exact tools work on `points`: the start points and then the atoms. Learners see only the points'
    coordinates and the function `feature_map`.
    """

    points: FloatArray
    feature_map: SoftmaxFeatures

    def nash_q_values(self, step: int, points: ArrayLike) -> FloatArray:
        """Return the equilibrium's Q at any points, `[n, k] -> [n, A, B]`."""
        if not 0 <= step < self.spaces.stages:
            raise ValueError(f"step is {step}, expected 0 to {self.spaces.stages - 1}.")
        values = solve(self).values
        v_next = values[step + 1] if self.horizon else values
        weights = self.theta[step] + self.discount * self.mu[step] @ v_next
        return self.feature_map(_as_points("points", points, self.points.shape[1])) @ weights

    def describe(self, state: int) -> str:
        return f"point {np.round(self.points[state], 3).tolist()}"

    def _known_structure(self) -> dict[str, Any]:
        by_state = dict.fromkeys(("n_states", "max_mask", "min_mask", "terminal", "start"))
        starts = self.points[self.start > 0]
        return by_state | {"features": self.feature_map, "linear": True, "start_points": starts}


def continuous_linear(
    coordinates: int = 2,
    n_max_actions: int = 3,
    n_min_actions: int = 3,
    horizon: int = 5,
    dimension: int = 8,
    n_atoms: int = 500,
    start_points: ArrayLike | None = None,
    stationary: bool = False,
    reward_noise: float = 0.0,
    seed: Seed = 0,
) -> ContinuousLinearGame:
    """States are points of [-1, 1]ᵏ, and features a random softmax of them.

    θ is uniform on [0, 1], and each measure a Dirichlet draw over the atoms. Play starts at one of
    `start_points` [m, k], by default 256 random ones; the choice changes nothing else in the game.
    """
    k, d = whole_number("coordinates", coordinates), whole_number("dimension", dimension)
    check_size(horizon, n_atoms, n_max_actions, n_min_actions)
    per_point = k + d * (n_max_actions * n_min_actions + horizon)
    check_memory("The features and measures", 32 * per_point * (n_atoms + _START_POINTS + k))
    rng = np.random.default_rng(seed)
    steps, cells = () if stationary else (horizon,), (n_max_actions, n_min_actions, d)
    feature_map = SoftmaxFeatures(
        slopes=frozen(rng.normal(0, _SHARPNESS / np.sqrt(k), (k, *cells))),
        intercepts=frozen(rng.normal(0, _SHARPNESS / 2, cells)),
    )
    theta = rng.random((*steps, d))
    on_atoms = rng.dirichlet(np.full(n_atoms, _CONCENTRATION), (*steps, d))
    atoms, starts = rng.uniform(-1, 1, (n_atoms, k)), rng.uniform(-1, 1, (_START_POINTS, k))
    if start_points is not None:
        starts = _as_points("start_points", start_points, k)
    # Observations are float32, and must show a state exactly.
    points = np.vstack([starts, atoms]).astype(np.float32).astype(np.float64)
    game = ContinuousLinearGame(
        feature_map(points),
        theta,
        np.concatenate([np.zeros((*steps, d, len(starts))), on_atoms], axis=-1),
        horizon=horizon,
        start=(np.arange(len(points)) < len(starts)) / len(starts),
        reward_range=(0.0, 1.0),
        reward_noise=reward_noise,
    )
    return finished(game, points=frozen(points), feature_map=feature_map)


def _as_points(name: str, given: ArrayLike, coordinates: int) -> FloatArray:
    points = as_floats(name, given, "nk")
    check_shape(name, points.shape, (len(points), coordinates), "one row for each point")
    check_finite(name, points, "nk")
    return points
