"""The structure that the papers let a learner assume."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mg_envs._support.arrays import FloatArray, States
from mg_envs._support.checks import as_floats, check_finite, frozen, settle
from mg_envs.spec.mixtures import Mixture

FeatureFunction: TypeAlias = Callable[[States], FloatArray]
"""φ for a batch of states and every pair of actions, [n] or [n, k] -> [n, A, B, d].

The offline learners also take a basis over states alone, [n, d], and fit it for each pair.
"""


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Structure:
    """Features, a mixture and the rewards, where a learner is told them.

    Attributes:
        features: φ as an array [S, A, B, d] or a function. None means one-hot.
        linear: whether the game is known to be linear in `features` (Assumption 2.1 of PMVI).
        rewards: mean rewards [H, S, A, B], which the online paper treats as known, or None. An
            open-ended game has H = 1. Offline learners take rewards from the data.
        exact_rewards: whether each reward is within `reward_noise` of its cell's mean. That is
            false if rewards depend on the outcome.
        mixture: the basis or weighted kernel of a mixture game, or None.
        state_features: what an observation shows of each finite state, [S, k], or None if that
            is only its index. A network takes these as the states' coordinates.
    """

    features: FloatArray | FeatureFunction | None = None
    linear: bool = False
    rewards: FloatArray | None = None
    exact_rewards: bool = False
    mixture: Mixture | None = None
    state_features: NDArray[np.floating] | None = None

    def __post_init__(self) -> None:
        if self.linear and self.features is None:
            raise ValueError("linear is True, and there are no features. Pass features= too.")
        if not isinstance(self.mixture, Mixture | None):
            kinds = "LinearMixture, KernelMixture or DensityMixture"
            raise TypeError(f"mixture is {self.mixture!r:.60}, expected a {kinds}.")
        if self.features is not None and not callable(self.features):
            settle(self, features=_read_only("features", self.features, "sabd"))
        if self.rewards is not None:
            settle(self, rewards=_read_only("rewards", self.rewards, "hsab"))
        if self.state_features is not None:
            settle(self, state_features=_read_only("state_features", self.state_features, "sk"))
            check_finite("state_features", np.asarray(self.state_features), "sk")


def _read_only(name: str, given: ArrayLike, layout: str) -> FloatArray:
    """Return a read-only copy, or `given` itself if neither it nor its base can be written."""
    if isinstance(given, np.ndarray) and given.dtype == np.float64 and given.ndim == len(layout):
        owner = given if given.base is None else given.base
        if isinstance(owner, np.ndarray) and not (owner.flags.writeable or given.flags.writeable):
            return given
    return frozen(as_floats(name, given, layout))
