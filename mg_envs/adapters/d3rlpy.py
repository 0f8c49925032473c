"""A dataset as the arrays that d3rlpy takes. Nothing here imports d3rlpy."""

from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from mg_envs._support.arrays import IntArray
from mg_envs.adapters.trajectories import trajectories
from mg_envs.data.dataset import Dataset
from mg_envs.envs.single_agent import Side
from mg_envs.spec.knowledge import Described
from mg_envs.spec.observations import Observation


class D3rlpyArrays(TypedDict):
    """The keyword arguments of `d3rlpy.dataset.MDPDataset`."""

    observations: Observation
    actions: IntArray
    rewards: NDArray[np.float32]
    terminals: NDArray[np.float32]
    timeouts: NDArray[np.float32]
    action_size: int


def to_d3rlpy(env: Described, dataset: Dataset, player: Side = "both") -> D3rlpyArrays:
    """Return a dataset as the keyword arguments of `d3rlpy.dataset.MDPDataset`.

    Row t holds an observation, the action taken in it, and the reward for that action. d3rlpy uses
    the last row of a truncated episode only as a next observation. So such an episode gets one more
    row, which is marked in `timeouts` and has action and reward 0.

    Args:
        env, player: as in `to_minari`.
    """
    runs = trajectories(env, dataset, player)
    last = runs.ends + np.arange(len(runs.ends))
    terminals, timeouts = np.zeros((2, len(runs.observations)), np.float32)
    terminals[last - 1], timeouts[last] = runs.terminated, 1
    unused, cut_short = last[runs.terminated], runs.ends[~runs.terminated]
    return D3rlpyArrays(
        observations=np.delete(runs.observations, unused, axis=0),
        actions=np.insert(runs.actions, cut_short, 0),
        rewards=np.insert(runs.rewards, cut_short, 0).astype(np.float32),
        terminals=np.delete(terminals, unused),
        timeouts=np.delete(timeouts, unused),
        action_size=int(runs.action_space.n),
    )
