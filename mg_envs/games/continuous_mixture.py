"""A linear mixture game on the unit box. Its states are real numbers, so it is a simulator."""

from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from mg_envs._support.arrays import FloatArray, Seed
from mg_envs._support.checks import frozen, whole_number
from mg_envs._support.limits import check_memory, check_size
from mg_envs.games.simulated import SimulatedGame
from mg_envs.models.mixture import LinearMixtureGame
from mg_envs.models.sealed import finished
from mg_envs.policies.sampling import sample_one
from mg_envs.spec.densities import BoxGrid, DensityMixture
from mg_envs.spec.fingerprints import digest
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.observations import Observation, with_steps

_START, _PULL, _PEAK = 0.3, 0.5, 8 / 3
_MOST_COORDINATES, _REFERENCE_STATES = 3, (256, 32**2, 10**3)


class ContinuousMixture(SimulatedGame):
    """A hidden mixture of densities, each a product of bumps (8/3) cos⁴ π(y - x/2 - c_{i,a,b}).

    A bump wraps round the box, so it is a density wherever it lies. The reward is mostly a wave in
    x whose phase changes with the step, so good play needs the transitions.
    """

    metadata = {"name": "ContinuousMixture-v0", "render_modes": ["ansi"]}  # noqa: RUF012

    def __init__(
        self,
        coordinates: int = 1,
        n_max_actions: int = 3,
        n_min_actions: int = 3,
        horizon: int = 5,
        dimension: int = 4,
        discount: float = 1.0,
        seed: Seed = 0,
        *,
        render_mode: str | None = None,
        max_cycles: int | None = None,
    ) -> None:
        k, d = whole_number("coordinates", coordinates), whole_number("dimension", dimension)
        if k > _MOST_COORDINATES:
            raise ValueError(f"coordinates is {k}, expected at most {_MOST_COORDINATES}.")
        check_size(whole_number("horizon", horizon), 1, n_max_actions, n_min_actions)
        cells, rng = (n_max_actions, n_min_actions), np.random.default_rng(seed)
        box = spaces.Box(0.0, 1.0, (3 + k,))
        super().__init__(box, cells, horizon, discount, render_mode, max_cycles)
        check_memory("The game", 64.0 * (d * k + horizon) * cells[0] * cells[1] + 16 * d * horizon)
        self._centres, self._phases = rng.random((d, *cells, k)), rng.random((horizon, k))
        self._stakes = rng.uniform(-0.2, 0.2, (horizon, *cells))
        self._weights = rng.dirichlet(np.full(d, 0.5), horizon)
        self._mixture = DensityMixture(
            box=np.tile([0.0, 1.0], (k, 1)),
            # Learners are given these functions, so they must not hold the weights.
            densities=partial(_densities, self._centres),
            rewards=partial(_rewards, self._phases, self._stakes),
            # A bump rises to its peak and falls again, and is 1 + (4/3) cos 2πu + (1/3) cos 4πu.
            density_slope=2 * _PEAK * _PULL * k,
            curvature=4 * np.pi**2 * _PEAK**k,
            reward_slope=0.8 * 2 * np.pi,
        )
        self.knowledge = Knowledge(
            horizon=horizon,
            discount=discount,
            n_max_actions=n_max_actions,
            n_min_actions=n_min_actions,
            start_points=np.full((1, k), _START),
            reward_range=(-1.0, 1.0),
            exact_rewards=True,
            ends_early=False,
            mixture=self._mixture,
            fingerprint=digest((self._centres, self._phases, self._stakes, self._weights)),
        )
        self._start()

    def state(self) -> Observation:
        return with_steps(self._point[None], np.array(self._step), self.horizon).ravel()

    def render(self) -> str | None:
        return f"step {self._step}, point {self._point.round(3)}" if self.render_mode else None

    def reference(self, nodes: int | None = None) -> LinearMixtureGame:
        """Return the true game on a fine grid, for the exact tools. Its policies see points."""
        k = len(self._point)
        nodes = round(_REFERENCE_STATES[k - 1] ** (1 / k)) if nodes is None else nodes
        grid = BoxGrid(self._mixture.box, whole_number("nodes", nodes))
        game = LinearMixtureGame(
            self._mixture.on_grid(grid).basis,
            self._weights,
            self._mixture.rewards_on(grid, self.horizon)[0],
            discount=self.discount,
            start=grid.locate(np.full((1, k), _START)).item(),
            name=f"ContinuousMixture-v0 on {nodes} nodes",
        )
        return finished(game, points=frozen(grid.points))

    def _start(self) -> None:
        self._point: FloatArray = np.full(self._phases.shape[1], _START)

    def _move(self, a: int, b: int) -> tuple[float, bool]:
        rng, step = self._randomness.generator, self._step
        reward = float(self._mixture.rewards(step, self._point[None])[0, a, b])
        centre = self._centres[int(sample_one(self._weights[step], rng.random())), a, b]
        # The arctangent of Student's t with 5 degrees of freedom, over √5, has the density cos⁴.
        noise = np.arctan(rng.standard_t(5, len(centre)) / np.sqrt(5)) / np.pi
        self._point = (_PULL * self._point + centre + noise) % 1.0
        return reward, False

    def _info(self) -> dict[str, Any]:
        return {"step": self._step, "point": self._point.copy()}


def _densities(centres: FloatArray, points: FloatArray, following: FloatArray) -> FloatArray:
    means = centres[:, None] + _PULL * points[:, None, None]
    product = np.ones((*means.shape[:-1], len(following)))
    for axis, y in enumerate(following.T):
        product *= _PEAK * np.square(np.square(np.cos(np.pi * (y - means[..., axis, None]))))
    return product


def _rewards(phases: FloatArray, stakes: FloatArray, step: int, points: FloatArray) -> FloatArray:
    wave = np.cos(2 * np.pi * (points - phases[step])).sum(axis=1) / points.shape[1]
    rewards: FloatArray = 0.8 * wave[:, None, None] + stakes[step]
    return rewards
