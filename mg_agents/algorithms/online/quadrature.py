"""CCE-VTR on continuous states. It plans on a grid, and its policies and datasets use points."""

from array import array
from typing import Any, Self, cast

import numpy as np

from mg_agents.algorithms.online.cce_vtr import CCEVTR
from mg_agents.algorithms.online.checked_env import Move, TwoPlayerEnv
from mg_agents.algorithms.online.experience import as_one
from mg_envs._support.arrays import FloatArray, Seed
from mg_envs._support.checks import behind
from mg_envs.data.compatibility import check_dataset
from mg_envs.data.dataset import Dataset
from mg_envs.data.statistics import Rows
from mg_envs.envs.on_grid import OnGrid
from mg_envs.policies import PolicyPair, TabularPolicy
from mg_envs.policies.grid import GridPolicy
from mg_envs.spec.densities import DensityMixture
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.observations import decode


class QuadratureCCEVTR(CCEVTR):
    """Replaces a game that has a `DensityMixture` by its grid, and leaves any other unchanged."""

    def __init__(
        self, env: TwoPlayerEnv, seed: Seed, knowledge: Knowledge | None, nodes: int | None
    ) -> None:
        known, self._on_grid = knowledge or behind(env, "knowledge"), None
        if not isinstance(mixture := getattr(known, "mixture", None), DensityMixture):
            if nodes is not None:
                raise ValueError("nodes= is for a game with a DensityMixture. Leave it out.")
            super().__init__(env, seed, knowledge)
            return
        self._on_grid, self._continuous = OnGrid(env, known, mixture, nodes), known
        super().__init__(self._on_grid, seed, self._on_grid.finite)
        # The state and the next state of each row of the dataset.
        self._points, self._reward_error = array("d"), self._on_grid.reward_error
        if mixture.unstated:
            missing = " or ".join(mixture.unstated)
            self.doubt(f"without a {missing}, nothing bounds the error of the quadrature")

    def update(self, moves: list[Move]) -> None:
        if self._on_grid is not None:
            path = np.array(self._on_grid.path)
            self._points.frombytes(np.hstack([path[:-1], path[1:]]).tobytes())
        super().update(moves)

    def warm_start(self, data: Rows) -> Self:
        if self._on_grid is None:
            return super().warm_start(data)
        log, locate = as_one(data), self._on_grid.grid.locate
        check_dataset(self._continuous, log)
        if log.states.shape[1:] > self._on_grid.grid.points.shape[1:]:
            # `collect` records whole observations, which hold the step beside the point.
            log = log.changed(states=decode(log.states)[2], next_states=decode(log.next_states)[2])
        super().warm_start(
            log.changed(states=locate(log.states), next_states=locate(log.next_states))
        )
        self._points.frombytes(np.hstack([log.states, log.next_states]).tobytes())
        return self

    def dataset(self) -> Dataset:
        seen = super().dataset()
        if self._on_grid is None:
            return seen
        points = np.array(self._points).reshape(len(seen), 2, len(self._on_grid.grid.box))
        return seen.changed(states=points[:, 0], next_states=points[:, 1])

    def _shown(self, tables: PolicyPair) -> PolicyPair:
        if (on_grid := self._on_grid) is None:
            return tables
        return PolicyPair(*(GridPolicy(on_grid.grid, cast(TabularPolicy, own)) for own in tables))

    def _further_arrays(self) -> dict[str, FloatArray]:
        return {} if self._on_grid is None else {"points": np.array(self._points)}

    def _prepare_for(self, arrays: dict[str, Any]) -> None:
        if self._on_grid is not None:
            self._points.frombytes(arrays["points"].tobytes())
