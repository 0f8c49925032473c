"""What the CCE-VTR loop asks of an estimator, and what the ridge estimators share."""

from abc import ABC, abstractmethod

import numpy as np

from mg_agents.estimators.value_targeted.mixture_features import MixtureDesign, MixtureFeatures
from mg_agents.estimators.value_targeted.recursive_ridge import (
    LOG_DET,
    Ridge,
    empty_ridge,
    symmetric,
)
from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs._support.limits import check_memory

# The matrices that `MixtureRadius.retune` holds at once, beside the three of each regression.
_SCRATCH_MATRICES = 8


class Estimator(ABC):
    """Bounds on the expected next value P V, learnt from episodes.

    Z is the number of cells. An axis of length 2 holds the upper estimate, then the lower. The
    last step has no regression, because nothing follows it.

    Attributes:
        pooled: whether all steps share one estimate, so that a row must be given only once.
    """

    pooled = False

    @abstractmethod
    def predict(self, step: int, v_next: FloatArray) -> FloatArray:
        """Return `[2, Z]`: an upper bound on P V̄ and a lower one on P V̲, from `v_next[2, S]`."""

    @abstractmethod
    def update(self, count: int, values: FloatArray, cells: IntArray, outcomes: IntArray) -> None:
        """Learn from the `count`-th episode, which was planned with `values[H, 2, S]`.

        Step h led from `cells[h]` to the state `outcomes[h]`; the game's last step is left out.
        """

    @abstractmethod
    def absorb(
        self, step: int, v_next: FloatArray, cells: IntArray, outcomes: IntArray, seed: int
    ) -> None:
        """Learn from logged rows of one step, given `v_next[2, S]` of the plan before the log.

        No row's target or weight may depend on another row: a log need not be in the order of play.
        """

    def clip(self, q: FloatArray) -> FloatArray:
        """Return Q̄ and Q̲, `[2, Z]`, within any range to which the algorithm confines them."""
        return q

    def ruled_out(self, cells: IntArray, outcomes: IntArray) -> int:
        """Return the first step whose outcome is impossible under the model, or -1."""
        return -1

    @abstractmethod
    def information_gain(self) -> float:
        """Return the largest ½ log det(I + K/λ) among the regressions for a mean."""

    @abstractmethod
    def arrays(self) -> dict[str, FloatArray]:
        """Return everything learnt so far, for a checkpoint."""

    @abstractmethod
    def restore(self, arrays: dict[str, FloatArray]) -> None:
        """Continue from what `arrays` returned."""


class RidgeEstimator(Estimator):
    """`count` ridge regressions, of which the first `means` are for the next value's mean."""

    def __init__(self, design: MixtureDesign, count: int, means: int, ridge: float) -> None:
        self.features, self.means, size = design.features, means, design.dimension
        check_memory(
            f"Keeping {count * design.blocks:,} regressions on {size:,} features",
            8 * (3 * count + _SCRATCH_MATRICES) * design.blocks * size**2,
            "Use a game with fewer states or a smaller basis, or pass rank= for a kernel.",
        )
        self.fit = empty_ridge(count, design.blocks, size, ridge)

    def ruled_out(self, cells: IntArray, outcomes: IntArray) -> int:
        support = self.features.support
        if len(support) == 1 or (possible := support[cells, outcomes]).all():
            return -1
        return int(possible.argmin())

    def information_gain(self) -> float:
        return max(self.fit.totals[: self.means, :, LOG_DET].sum(axis=1).tolist(), default=0.0) / 2

    def arrays(self) -> dict[str, FloatArray]:
        fit = {name: symmetric(x) if x.ndim == 4 else x for name, x in self.fit._asdict().items()}
        # The features are stored too: another LAPACK might give them, and so θ, other coordinates.
        return fit | self.features._asdict()

    def restore(self, arrays: dict[str, FloatArray]) -> None:
        self.fit = Ridge(*(np.array(arrays[name], order="C") for name in Ridge._fields))
        stored = [np.array(arrays[name], order="C") for name in MixtureFeatures._fields[:-1]]
        self.features = MixtureFeatures._make([*stored, float(arrays["misspecification"])])
