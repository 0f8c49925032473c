"""The base class of all policies."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from mg_envs._support.arrays import FloatArray, IntArray, Seed, States
from mg_envs._support.storage import PathLike
from mg_envs.policies.files import read_policies, write_policies
from mg_envs.policies.sampling import Randomness, sample
from mg_envs.spec.observations import decode


class Policy(ABC):
    """A Markov policy. A subclass defines `probabilities`, and inherits `predict` and `seed`."""

    reads_points: bool = False
    """Whether `predict` passes continuous states, rather than indices, to `probabilities`."""

    @abstractmethod
    def probabilities(self, step: int, states: States) -> FloatArray:
        """Return the distribution over actions in each state, [n] -> [n, A].

        In an open-ended game the answer must not depend on `step`.
        """

    def seed(self, seed: Seed) -> Self:
        """Seed the sampling in `predict`, and return the policy."""
        self._randomness = Randomness(seed)
        return self

    def predict(
        self,
        observation: ArrayLike,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[IntArray, None]:
        """Return `(actions, None)` for one observation or a batch, as Stable-Baselines3 does.

        It samples even if `deterministic`, since an argmax would destroy a mixed equilibrium.
        """
        observations = np.asarray(observation)
        steps, indices, points = decode(observations.reshape(-1, observations.shape[-1]))
        self._check_numbering()
        states = points if self.reads_points else indices
        actions = np.empty(len(steps), dtype=np.int64)
        for step in np.unique(steps):
            now = steps == step
            rows = self.probabilities(int(step), states[now])
            actions[now] = sample(rows, self._randomness.generator.random(len(rows)))
        return actions.reshape(observations.shape[:-1]), None

    def save(self, path: PathLike) -> None:
        """Write one `.npz` file, atomically. It holds no code."""
        write_policies(path, "policy", {"table": self})

    @classmethod
    def load(cls, path: PathLike, features: object = None) -> Self:
        """Read a file from `save`. `features` is as in `PolicyPair.load`."""
        return cast(Self, read_policies(path, "policy", {"table": features})[0])

    def _check_numbering(self) -> None:  # noqa: B027
        """Refuse to `predict` if an environment may number states or actions differently."""

    @cached_property
    def _randomness(self) -> Randomness:
        return Randomness()
