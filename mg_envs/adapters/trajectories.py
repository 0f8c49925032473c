"""A dataset as a single agent would have seen it, which is what offline RL libraries take."""

from dataclasses import dataclass
from typing import cast

import numpy as np
from gymnasium import spaces

from mg_envs._support.arrays import BoolArray, FloatArray, IntArray, States
from mg_envs._support.checks import first
from mg_envs._support.limits import check_memory
from mg_envs.data.compatibility import check_dataset
from mg_envs.data.dataset import Dataset
from mg_envs.envs.single_agent import Side, count_actions
from mg_envs.models.game import GameLike, as_game
from mg_envs.spec.knowledge import Described, Knowledge
from mg_envs.spec.observations import Observation, Observer, with_steps


@dataclass(frozen=True, eq=False)
class Trajectories:
    """n transitions in m unbroken runs. Run i ends just before transition `ends[i]`.

    `observations` and `states` have n + m rows, since each run also has the state that it ends in.
    A run is `terminated` if the rules or the horizon ended it, and is otherwise truncated.
    """

    observations: Observation
    states: IntArray
    actions: IntArray
    rewards: FloatArray
    ends: IntArray
    terminated: BoolArray
    observation_space: spaces.Box
    action_space: spaces.Discrete


def trajectories(env: Described, dataset: Dataset, player: Side) -> Trajectories:
    """Return `dataset` as `gym.make(id, player=player)` would have shown it.

    `env` is a game, an environment, or the `Knowledge` of a log or of another library's game.
    """
    known = Knowledge.of(env)
    check_dataset(known, dataset)
    n_actions = count_actions(known.n_max_actions, known.n_min_actions, player)
    if not len(dataset):
        raise ValueError("The dataset is empty, so there is nothing to export.")
    if dataset.episodes is not None:
        keys = [key for key in (dataset.steps, dataset.episodes) if key is not None]
        dataset = dataset[np.lexsort(keys)]
    # Without a step column the game is stationary, and every observation shows step 0.
    steps = np.zeros(len(dataset), np.int64) if dataset.steps is None else dataset.steps
    next_steps = steps + (dataset.steps is not None)
    horizon = known.horizon or np.inf
    if next_steps.max() > horizon:
        raise ValueError(
            f"The dataset reaches step {steps[first(next_steps > horizon)]}, but the horizon "
            f"is {known.horizon}. Export it with a longer horizon."
        )
    finished = dataset.terminal | (next_steps == horizon)
    ends = np.flatnonzero(~_continues(dataset, steps, next_steps) | finished) + 1
    observations, states, space = _observed(
        env,
        np.insert(steps, ends, next_steps[ends - 1]),
        np.insert(dataset.states, ends, dataset.next_states[ends - 1], axis=0),
    )
    a, b = dataset.max_actions.astype(np.int64), dataset.min_actions.astype(np.int64)
    return Trajectories(
        observations=observations,
        states=states,
        actions={"max": a, "min": b, "both": a * known.n_min_actions + b}[player],
        rewards=0.0 - dataset.rewards if player == "min" else dataset.rewards,
        ends=ends,
        terminated=finished[ends - 1],
        observation_space=space,
        action_space=spaces.Discrete(n_actions),
    )


def _continues(dataset: Dataset, steps: IntArray, next_steps: IntArray) -> BoolArray:
    """Return whether each row is continued by the next one. A filtered dataset has gaps."""
    if dataset.episodes is None:
        return np.zeros(len(dataset), np.bool_)
    joined = dataset.next_states[:-1] == dataset.states[1:]
    joined = joined.all(axis=1) if dataset.continuous else joined
    joined &= (np.diff(dataset.episodes) == 0) & (next_steps[:-1] == steps[1:])
    return np.append(joined, False)


def _observed(
    env: Described, steps: IntArray, states: States
) -> tuple[Observation, IntArray, spaces.Box]:
    """Return the observations, the states as indices (0 if they have none), and the space."""
    if not isinstance(env, Knowledge):
        observer = as_game(cast(GameLike, env)).observer
    elif env.n_states is not None:
        observer = Observer(env.horizon, env.n_states, None)
    else:
        observations = with_steps(states, steps, env.horizon)
        space = spaces.Box(-np.inf, np.inf, observations.shape[1:])
        return observations, np.zeros(len(steps), np.int64), space
    check_memory("The observations", 8 * len(steps) * observer.low.size, "Export fewer rows.")
    indices = observer.locate(states) if states.ndim == 2 else states
    return observer.batch(steps, indices), indices, spaces.Box(observer.low, observer.high)
