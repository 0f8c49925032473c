"""View an environment with continuous states as a finite game on a quadrature grid."""

from dataclasses import replace
from typing import Any

import numpy as np
from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper

from mg_envs._support.arrays import FloatArray
from mg_envs._support.checks import whole_number
from mg_envs.spec.densities import BoxGrid, DensityMixture
from mg_envs.spec.knowledge import Knowledge

_MOST_NODES, _MOST_STATES = 64, 256
"""The default grid has at most 64 nodes along an axis, and at most 256 in all."""


class OnGrid(BaseParallelWrapper[Any, Any, Any]):
    """Adds `info["state"]` for the first agent: the grid cell that holds the present point.

    The point is `info["point"]` if the environment gives one, and otherwise the observation.

    Attributes:
        finite: the knowledge of the finite game. Its misspecification includes the grid's error.
        reward_error: how far a point's mean reward can be from that of its cell's node.
        path: the points of the latest episode.
    """

    def __init__(
        self,
        env: ParallelEnv[Any, Any, Any],
        known: Knowledge,
        mixture: DensityMixture,
        nodes: int | None,
    ) -> None:
        super().__init__(env)
        default = min(_MOST_NODES, max(int(_MOST_STATES ** (1 / len(mixture.box)) + 1e-9), 2))
        self.grid = grid = BoxGrid(
            mixture.box, default if nodes is None else whole_number("nodes", nodes)
        )
        on_grid, start = mixture.on_grid(grid), None
        rewards, self.reward_error = mixture.rewards_on(grid, known.stages)
        if known.start_points is not None and "start" not in known.guesses:
            start = np.bincount(grid.locate(known.start_points), known.start, len(grid.points))
        by_state: dict[str, Any] = {"terminal": None, "start": start, "start_points": None}
        for name in ("max_mask", "min_mask"):
            by_state[name] = getattr(known, name).repeat(len(grid.points), axis=0)
        self.finite = replace(
            known,
            n_states=len(grid.points),
            rewards=rewards,
            mixture=on_grid,
            features=None,
            linear=False,
            **by_state,
        ).guessing(
            **{
                name: value
                for name, value in (("mixture", on_grid), ("rewards", rewards))
                if name in known.guesses
            }
        )
        self.path: list[FloatArray] = []

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observations, infos = self.env.reset(seed=seed, options=options)
        self.path = []
        return observations, self._located(observations, infos)

    def step(self, actions: dict[Any, Any]) -> Any:
        *results, infos = self.env.step(actions)
        return *results, self._located(results[0], infos)

    def _located(self, observations: dict[Any, Any], infos: dict[Any, Any]) -> dict[Any, Any]:
        first = self.env.possible_agents[0]
        info = infos.get(first, {})
        point = np.array(info["point"] if "point" in info else observations[first], float, ndmin=1)
        self.path.append(point)
        return infos | {first: info | {"state": self.grid.locate(point[None]).item()}}
