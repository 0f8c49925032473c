"""Value-targeted regression as a model for the planners."""

import numpy as np

from mg_agents.estimators.value_targeted.estimator import Estimator
from mg_envs._support.arrays import FloatArray
from mg_envs._support.compiled import compiled
from mg_envs.planning.stage import WholeModel
from mg_envs.spec.knowledge import Knowledge


class ValueTargetedModel(WholeModel):
    """An upper value Q̄ and a lower value Q̲ of each cell, from two values V̄ and V̲ of each state.

    Each is a bound on the reward, from `rewards[H or 1, 2, Z]`, plus the estimator's bound on the
    next value. With `clip`, they are clipped to the game's `return_range` if that is stated.

    Attributes:
        bounds: the latest bounds on P V̄ and P V̲ of each step, [H, 2, Z].
    """

    def __init__(
        self, known: Knowledge, rewards: FloatArray, estimator: Estimator, clip: bool
    ) -> None:
        super().__init__(known)
        self.rewards, self.estimator = rewards, estimator
        self.bounds = np.zeros((known.stages, *rewards.shape[1:]))
        stated = clip and "return_range" not in known.guesses and known.return_range
        least, most = stated or (-np.inf, np.inf)
        self._constants = float(known.discount), float(least), float(most)
        self._last, self._shape = (known.horizon or 0) - 1, (2, *known.shape)

    def q_function(self, step: int, v_next: FloatArray) -> FloatArray:
        """Return Q̄ and Q̲ of equation 4.3, 6.2 or 6.6, `[S, 2] -> [2, S, A, B]`."""
        # Nothing follows the last step, whose bounds stay 0.
        if step == self._last:
            bounds = self.bounds[step]
        else:
            bounds = self.estimator.predict(step, v_next.T.copy())
        q = np.empty(bounds.shape)
        _payoffs(self.rewards, *self._constants, step, bounds, self.bounds, q)
        return self.estimator.clip(q).reshape(self._shape)


@compiled()
def _payoffs(
    rewards: FloatArray,
    discount: float,
    least: float,
    most: float,
    step: int,
    bounds: FloatArray,
    kept: FloatArray,
    q: FloatArray,
) -> None:
    layer = step % len(rewards)
    for z in range(bounds.shape[1]):
        upper, lower = bounds[0, z], bounds[1, z]
        kept[step, 0, z], kept[step, 1, z] = upper, lower
        q[0, z] = min(rewards[layer, 0, z] + discount * upper, most)
        q[1, z] = max(rewards[layer, 1, z] + discount * lower, least)
