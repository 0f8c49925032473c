"""The options that every game takes, and the checks that the games' constructors share."""

from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mg_envs._support.arrays import FloatArray
from mg_envs._support.checks import as_floats, check_finite, check_shape, frozen
from mg_envs.spec.labels import Labels


class GameOptions(TypedDict, total=False):
    """The keyword arguments that every game takes.

    Attributes:
        discount: a reward that comes k steps later is multiplied by discount ** k.
        max_mask, min_mask: legal actions, [S, A] and [S, B]. Illegal cells are never read.
        terminal: states that end the episode, as indices or a mask [S]. Their rows are never read.
        start: the first state (0 by default), or its distribution [S].
        reward_range: the bounds that learners are told. By default, the extreme rewards.
        reward_noise: observed rewards get uniform noise on [-reward_noise, reward_noise].
        return_range: bounds on the sum of discounted rewards from any step to the end. Give it if
            it is tighter than the reward range implies. Guarantees rely on it, so it must be true.
        state_features: what observations show of each state, [S, k]. By default its index.
        labels: names of states and actions.
        name: what datasets call the game.
    """

    discount: float
    max_mask: ArrayLike | None
    min_mask: ArrayLike | None
    terminal: ArrayLike | None
    start: ArrayLike | None
    reward_range: tuple[float, float] | None
    reward_noise: float
    return_range: tuple[float, float] | None
    state_features: ArrayLike | None
    labels: Labels
    name: str


def n_steps(table: FloatArray, rank: int) -> int | None:
    """Return the length of a table's step axis, which it has only if it has `rank` axes."""
    return len(table) if table.ndim == rank else None


def common_horizon(horizon: int | None, **lengths: int | None) -> int | None:
    """Return the one horizon that all these numbers of steps give. None is ignored."""
    stated = {name: n for name, n in {"horizon": horizon, **lengths}.items() if n is not None}
    if len(set(stated.values())) > 1:
        counts = ", ".join(f"{name} gives {n}" for name, n in stated.items())
        raise ValueError(f"The number of steps differs: {counts}. Make them agree.")
    return next(iter(stated.values()), None)


def check_reward_axes(rewards: FloatArray, transitions_by_step: bool, remedy: str) -> None:
    """Refuse rewards with four equal axes, which could be [H, S, A, B] or [S, A, B, S]."""
    if rewards.shape == (len(rewards),) * 4 and len(rewards) > 1 and not transitions_by_step:
        either = "[H, S, A, B] or [S, A, B, S]"
        raise ValueError(f"rewards has shape {rewards.shape}, which could be {either}. {remedy}")


def checked_state_features(given: ArrayLike | None, n_states: int) -> NDArray[np.float32] | None:
    if given is None:
        return None
    features = as_floats("state_features", given, "sk")
    check_shape("state_features", features.shape[:1], (n_states,), "one row for each state")
    check_finite("state_features", features, "sk")
    return frozen(features.astype(np.float32))
