"""The base of the learning models, which regress r + discount · V(s') on statistics of the data."""

from abc import ABC, abstractmethod
from typing import Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mg_envs._support.arrays import BoolArray, FloatArray, IntArray
from mg_envs.data.counts import Data
from mg_envs.data.statistics import Statistics
from mg_envs.planning.fixed_point import Chain
from mg_envs.policies import HasMasks
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.reward_bounds import Range

Method: TypeAlias = Literal["ridge", "least_squares", "posterior"]
"""The regressions of `mg_agents.estimators.ridge.Design`."""


class QEstimate(ABC):
    """An estimate of Q at one step, with its error.

    Attributes:
        dimension: how many standard normal numbers one random draw of Q needs.
        bounds: the range of Q, given the next step's values.
        known_bounds: the range of Q, whatever those values are.
    """

    dimension: int
    bounds: Range
    known_bounds: Range

    @abstractmethod
    def interval(self, states: IntArray) -> tuple[FloatArray, FloatArray]:
        """Return the estimate and its width, both `[n, A, B]`."""

    @abstractmethod
    def draws(self, states: IntArray, normals: FloatArray) -> FloatArray:
        """Return the estimate plus one error for each column of `normals`, as `[n, A, B, m]`."""

    def legal(self, states: IntArray) -> tuple[BoolArray, BoolArray] | None:
        """Return both players' masks, where they vary from point to point of a continuous game."""
        return None

    def confined(self, payoffs: FloatArray, states: IntArray, sign: int) -> FloatArray:
        """Clip `payoffs[n, A, B, ...]` in place, for the player whose rewards have this sign."""
        return payoffs.clip(*self.bounds, out=payoffs)


class LearningModel(ABC):
    """A model for the planners that learns from datasets.

    Attributes:
        knowledge: what is known of the game. After `update`, the data's first states replace a
            guessed start, and the data's extreme rewards replace an unknown reward range.
        start: the weight of each state in the first state's distribution.
    """

    statistics: Statistics
    spaces: HasMasks
    n_states: int
    floats_per_state: int
    start: FloatArray

    def __init__(self, knowledge: Knowledge, method: Method) -> None:
        self.knowledge, self.method = knowledge, method
        self._range_is_known = knowledge.reward_range is not None

    def update(self, data: Data) -> Self:
        """Learn from more data."""
        self._read(data)
        observed = self.statistics.observed_range
        if not self._range_is_known:
            self.knowledge = self.knowledge.guessing(reward_range=observed, reward_noise=0.0)
        self.reward_spread = spread(observed) or spread(self.knowledge.reward_range)
        self._refresh()
        return self

    def q_function(self, step: int, v_next: FloatArray) -> QEstimate:
        """Regress r + discount · V(s'). The ridge regression is PMVI's lines 4 to 6."""
        known = self.knowledge
        later = None if step + 1 == known.horizon else known.discount * v_next
        following = np.empty(0) if later is None else later[self.states_at(step + 1)]
        estimate = self._regress(step, later, following)
        estimate.bounds = estimate.known_bounds = low, high = known.value_range(step)
        if self.method != "ridge":
            # Q lies within one reward of the values that can follow.
            ends = [following.min(), following.max()] if len(following) else [0.0]
            ends += [0.0] * known.ends_early
            least, most = known.mean_reward_range or (0.0, 0.0)
            estimate.bounds = (
                min(max(least + min(ends), low), high),
                min(max(most + max(ends), low), high),
            )
        return estimate

    @abstractmethod
    def states_at(self, step: int) -> IntArray:
        """Return the states to solve at `step`. The data says nothing about the others."""

    @abstractmethod
    def chain(self, joint: FloatArray) -> Chain:
        """Return approximate transitions under the play `joint[S, A, B]`, times the discount."""

    @abstractmethod
    def _read(self, data: Data) -> None:
        """Bring `statistics` up to date."""

    @abstractmethod
    def _refresh(self) -> None:
        """Recompute everything that is derived from the statistics."""

    @abstractmethod
    def _regress(self, step: int, later: FloatArray | None, following: FloatArray) -> QEstimate:
        """Regress r + later(s'), or r alone. `following` is `later` in the next step's states.

        The posterior treats rewards and values as two regressions, since rewards are often free of
        noise and values seldom are.
        """


def spread(values: ArrayLike | None) -> float:
    """Return a first guess at a target's variance: that of a uniform draw across `values`."""
    array = np.asarray(() if values is None else values)
    return float(array.max() - array.min()) ** 2 / 12 if array.size else 0.0
