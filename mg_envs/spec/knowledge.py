"""What a learner may know about a game. It never includes the transitions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self, TypeAlias

import numpy as np
from pettingzoo import AECEnv, ParallelEnv

from mg_envs._support.checks import behind, check_shape, settle
from mg_envs.spec.reward_bounds import Range, RewardBounds
from mg_envs.spec.sides import Sides
from mg_envs.spec.spaces import Spaces
from mg_envs.spec.structure import Structure
from mg_envs.spec.time import Time


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Knowledge(Spaces, Time, RewardBounds, Structure):
    """What a learner may know of a game: its `Spaces`, `Time`, `RewardBounds` and `Structure`.

    A game and its environments have one as `.knowledge`. For your own environment, build one from
    the fields of those four parts. Fields that contradict each other raise a ValueError.

    Attributes:
        fingerprint: a digest of the rules, by which a dataset from another game is recognised.
        sides: the players' observation and action spaces, for a third party's environment.
        numbered_by_log: whether the states and actions have the numbers that `read_log` gave them.
        guesses: the fields that were inferred and not stated, such as a missing `start`. Learners
            may use them, and guarantees may not. A field that gets a new value counts as stated.
    """

    fingerprint: str | None = None
    sides: Sides | None = None
    numbered_by_log: bool = False
    guesses: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        guessed = {name for name, value in self.guesses.items() if getattr(self, name) is value}
        unstated_start = self.start is None and self.start_points is None
        Spaces.__post_init__(self)
        Time.__post_init__(self)
        RewardBounds.__post_init__(self)
        Structure.__post_init__(self)
        if unstated_start and (self.n_states is None or np.count_nonzero(self.start) > 1):
            guessed.add("start")
        settle(self, guesses={name: getattr(self, name) for name in sorted(guessed)})
        if (told := self.rewards) is not None and (len(told) == 1 or told.strides[0] == 0):
            # One table for all steps serves at any horizon.
            settle(self, rewards=np.broadcast_to(told[0], (self.stages, *told.shape[1:])))
        self._check_agreement()

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A guess is recognised by its object's identity, which pickling does not keep for numbers.
        Spaces.__setstate__(self, state)
        settle(self, guesses={name: getattr(self, name) for name in self.guesses})

    @staticmethod
    def of(source: "Described") -> "Knowledge":
        """Return the knowledge of an environment (wrapped or not) or a game, or `source` itself.

        Of a third party's PettingZoo environment, only its spaces are known.
        """
        known = behind(source, "knowledge")
        if not isinstance(known, Knowledge) and isinstance(source, ParallelEnv | AECEnv):
            return Knowledge.of_sides(Sides.of(source))
        if not isinstance(known, Knowledge):
            raise TypeError(
                f"A {type(source).__name__} does not say what game it is. Pass a game or an "
                "environment, or describe yours with `mg_envs.Knowledge(horizon=..., ...)`."
            )
        return known

    @staticmethod
    def of_sides(sides: Sides) -> "Knowledge":
        """Return the knowledge that follows from the spaces of a third party's environment."""
        n_max, n_min = (view.n_actions for view in sides.views)
        return Knowledge(n_max_actions=n_max, n_min_actions=n_min, sides=sides).guessing(
            horizon=None, discount=1.0, stationary=True, n_states=None, masks_known=False
        )

    def stating(self, **facts: Any) -> Self:
        """Return a copy in which these fields have these values, as facts."""
        guesses = {name: value for name, value in self.guesses.items() if name not in facts}
        return replace(self, **facts, guesses=guesses)

    def guessing(self, **guesses: Any) -> Self:
        """Return a copy in which these fields have these values, as guesses."""
        return replace(self, **guesses, guesses={**self.guesses, **guesses})

    def value_range(self, step: int = 0) -> Range:
        """Return the known bounds (low, high) on any Q or V at `step`.

        They are the reward range times the steps left, which may be just one if an episode can end
        early. They are then narrowed to `return_range`.
        """
        left = self.steps_left(step)
        if left == 0:
            return 0.0, 0.0
        low, high = self.return_range or (-math.inf, math.inf)
        if (rewards := self.mean_reward_range) is not None:
            # A reward of 0 sums to 0 however many steps are left.
            fewest = 1 if self.ends_early else left
            sums = [r and r * steps for r in rewards for steps in (fewest, left)]
            low, high = max(low, min(sums)), min(high, max(sums))
        return low, high

    def __repr__(self) -> str:
        discount = f"discount={self.discount:.10g}, " * (self.discount < 1)
        return (
            f"Knowledge(horizon={self.horizon}, {discount}n_states={self.n_states}, "
            f"actions={self.n_max_actions}x{self.n_min_actions}, reward_range={self.reward_range})"
        )

    def _check_agreement(self) -> None:
        for step in (0, self.stages - 1):
            low, high = self.value_range(step)
            if low - high > 1e-9 * abs(low):
                raise ValueError(
                    f"return_range is {self.return_range}, and rewards in {self.reward_range} "
                    f"cannot sum to that from step {step}. It must hold from every step to the end."
                )
        if self.rewards is not None:
            why = "one for each step and cell"
            check_shape("rewards", self.rewards.shape, (self.stages, *self.shape), why)
        if self.mixture is not None:
            check_shape("The mixture", self.mixture.shape, self.shape, "the game's (S, A, B)")
        if self.state_features is not None:
            rows = self.state_features.shape[:1]
            check_shape("state_features", rows, (self.n_states or 0,), "one row for each state")
        if isinstance(self.features, np.ndarray):
            expected = (*self.shape, self.features.shape[-1])
            check_shape("features", self.features.shape, expected, "an array is [S, A, B, d]")


class HasKnowledge(Protocol):
    """A game, or one of its environments."""

    @property
    def knowledge(self) -> Knowledge: ...


class Wrapper(Protocol):
    """Any PettingZoo or Gymnasium environment, which may wrap another."""

    @property
    def unwrapped(self) -> object: ...


Described: TypeAlias = Knowledge | HasKnowledge | Wrapper
"""Anything that `Knowledge.of` accepts."""
