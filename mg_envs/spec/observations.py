"""The observation: one float32 vector that holds the step and the state.

    [step / 2**15, state / 2**24, step / horizon, *state features]

The first two entries give the step and the state's index exactly, so a policy can read them without
knowing the game. They are too small to disturb a network. An open-ended game always shows step 0.

A game without state features shows its state's index and, if the game is small, the step one-hot.
Its tables may be unrelated from step to step, which a network learns poorly from `step / horizon`.
"""

from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mg_envs._support.arrays import IntArray, States
from mg_envs._support.checks import frozen
from mg_envs._support.limits import MAX_STATES, check_memory

Observation: TypeAlias = NDArray[np.float32]

_STEP_UNIT = 2.0**-15
_STATE_UNIT = 1 / MAX_STATES
_FEATURES_FROM = 3
_LARGEST_ONE_HOT = 256
_LONGEST_ONE_HOT = 64


class Observer:
    """Turns the steps and states of one game into observations.

    `table` [S, k] holds each state's observation without the step, and `clock` [H+1, 3] each
    step's first three entries in state 0. Step h sets column `hot + h` to 1, unless `hot` is 0.
    """

    def __init__(self, horizon: int | None, n_states: int, features: NDArray[Any] | None) -> None:
        self.hot = 0
        if features is None:
            features = _index_features(n_states)
            if horizon and 1 < horizon <= _LONGEST_ONE_HOT and n_states <= _LARGEST_ONE_HOT:
                self.hot = _FEATURES_FROM + features.shape[1]
                features = np.pad(features, ((0, 0), (0, horizon + 1)))
        table = np.zeros((n_states, _FEATURES_FROM + features.shape[1]), dtype=np.float32)
        table[:, 1] = np.arange(n_states) * _STATE_UNIT
        table[:, _FEATURES_FROM:] = features
        self.horizon = horizon
        self.table: Observation = frozen(table)
        steps = np.arange((horizon or 0) + 1)
        self.clock: Observation = frozen(with_steps(np.empty((len(steps), 0)), steps, horizon))
        self.low: Observation = np.minimum(table.min(axis=0), 0)
        self.high: Observation = np.maximum(table.max(axis=0), 1)

    def one(self, step: int, state: int) -> Observation:
        """Return a fresh observation."""
        observation: Observation = self.table[state].copy()
        if self.horizon:
            observation[0] = step * _STEP_UNIT
            observation[2] = step / self.horizon
        if self.hot:
            observation[self.hot + step] = 1
        return observation

    def batch(self, steps: IntArray | int, states: IntArray) -> Observation:
        """Return fresh observations, [n] -> [n, k]."""
        observations = _stamped(self.table.take(states, axis=0), steps, self.horizon)
        if self.hot:
            observations[np.arange(len(observations)), np.add(steps, self.hot, dtype=np.int64)] = 1
        return observations

    def recognises(self, observations: NDArray[Any]) -> bool:
        """Return whether this game could have given all these observations, [n, k]."""
        try:
            return np.array_equal(observations, self.batch(*decode(observations)[:2]))
        except (ValueError, IndexError):
            return False

    def locate(self, features: NDArray[Any]) -> IntArray:
        """Return the states that show these features, [n, k] -> [n]."""
        rows = np.asarray(features, np.float32) + 0
        try:
            return np.array([self._by_features[row.tobytes()] for row in rows], np.int64)
        except KeyError as error:
            point = np.frombuffer(error.args[0], np.float32)
            raise ValueError(f"{point} is not a state of this game.") from None

    @cached_property
    def _by_features(self) -> dict[bytes, int]:
        # Adding 0 turns -0.0 into 0.0, whose bytes differ.
        return {row.tobytes(): s for s, row in enumerate(self.table[:, _FEATURES_FROM:] + 0)}


def with_steps(points: States, steps: IntArray, horizon: int | None) -> Observation:
    """Return the observations of points [n, k] that have no index, which is left at 0."""
    address = np.zeros((len(points), _FEATURES_FROM))
    return _stamped(np.hstack([address, points], dtype=np.float32), steps, horizon)


def decode(observations: NDArray[Any]) -> tuple[IntArray, IntArray, States]:
    """Return the steps [n], state indices [n] and state features [n, k] of observations."""
    address = observations[:, :2] / np.array([_STEP_UNIT, _STATE_UNIT])
    if observations.shape[1] <= _FEATURES_FROM or (address != np.abs(np.rint(address))).any():
        raise ValueError(
            "These observations do not start with a step and a state. Pass them as a "
            "markov-games environment gave them, without normalising or stacking."
        )
    steps, states = address.astype(np.int64).T
    return steps, states, observations[:, _FEATURES_FROM:].astype(np.float64)


def _stamped(observations: Observation, steps: IntArray | int, horizon: int | None) -> Observation:
    if horizon:
        observations[:, 0] = steps * _STEP_UNIT
        observations[:, 2] = steps / horizon
    return observations


def _index_features(n_states: int) -> NDArray[Any]:
    """Return one-hot rows, or the index's binary digits where one-hot would be too wide."""
    if n_states <= _LARGEST_ONE_HOT:
        return np.eye(n_states, dtype=np.bool_)
    digits = (n_states - 1).bit_length()
    check_memory("The table of observations", 12 * n_states * digits)
    return (np.arange(n_states, dtype=np.int32)[:, None] >> np.arange(digits, dtype=np.int32)) & 1
