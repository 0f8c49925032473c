"""The estimator of Algorithm 1, with the default targets and radius."""

from dataclasses import replace

import numpy as np

from mg_agents.estimators.value_targeted.estimator import RidgeEstimator
from mg_agents.estimators.value_targeted.mixture_features import MixtureDesign
from mg_agents.estimators.value_targeted.prediction import predict
from mg_agents.estimators.value_targeted.projection import HIGH, LOW, Projection, project
from mg_agents.estimators.value_targeted.radii import MixtureRadius
from mg_agents.estimators.value_targeted.recursive_ridge import add_rows
from mg_agents.estimators.value_targeted.targets import regressions_per_step, rescale, sharpen
from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs._support.compiled import compiled
from mg_envs._support.progress import progress

_ROWS_AT_ONCE = 256


class HoeffdingEstimator(RidgeEstimator):
    """Equation 4.1. Targets lie in [-1, 1], so by Hoeffding's lemma their noise proxy is 1."""

    def __init__(
        self, design: MixtureDesign, rewards: FloatArray, delta: float, scale: float
    ) -> None:
        # λ = d/B² minimises the radius's terms d log(1/λ) + λB².
        ridge = design.effective_dimension / design.norm_bound**2
        self._sides = regressions_per_step(design.features)
        means = (len(rewards) - 1) * self._sides
        super().__init__(design, self._moments() * means, means, ridge)
        self.radius = MixtureRadius(ridge, design.norm_bound, delta, scale)
        self.radius.begin(self.fit)
        # Retuning costs O(D³) and an episode O(D²), so large regressions wait longer for it.
        self._first_retuning = max(32, design.dimension // 8)
        # The regressions for V̄ and V̲ at each step, which under a basis are the same one.
        self._of_step = list(np.arange(means).repeat(2 // self._sides).reshape(-1, 2))
        self._everywhere = np.ones((1, design.features.tables.shape[1]), bool)
        self._firsts = np.zeros(2, np.int64)
        self._kept: tuple[bytes, tuple[FloatArray, Projection]] | None = None

    def predict(self, step: int, v_next: FloatArray) -> FloatArray:
        # If the rewards are told, the last regressed step's next values never change.
        last = step + 1 == len(self._of_step)
        if last and (self._kept is None or self._kept[0] != v_next.tobytes()):
            self._kept = v_next.tobytes(), self._project(v_next)
        frames, projection = self._kept[1] if last and self._kept else self._project(v_next)
        predictions = predict(self.features, self.fit, self._of_step[step], projection, True)
        bounds = np.empty((2, predictions.shape[2]))
        _unscale(predictions, frames, bounds)
        return bounds

    def update(self, count: int, values: FloatArray, cells: IntArray, outcomes: IntArray) -> None:
        features, both = self.features, cells.repeat(2)
        regressions = np.arange(self._sides * len(cells))
        later = values[1 : 1 + len(cells)].reshape(-1, values.shape[2])
        targets = rescale(later, features.support, both)[0]
        if self._sides == 1:
            targets = sharpen(features, self.fit.inverse, regressions, targets, both)
        else:
            cells, outcomes = both, outcomes.repeat(2)
        self._observe(regressions, project(features, targets, cells), outcomes)
        if count >= self._first_retuning and count.bit_count() == 1:
            self.radius.retune(self.fit)
        self.radius.refresh(self.fit)

    def absorb(
        self, step: int, v_next: FloatArray, cells: IntArray, outcomes: IntArray, seed: int
    ) -> None:
        """Each row has weight 1, Hoeffding's proxy, and a target that depends on no other row.

        The sums in the confidence set are then the same in any order of the rows. Under a kernel
        the targets are V̄ and V̲, or random signs where those are constant. Under a basis they are
        random, so that they span every direction, and sharpened with the Λ from before the log.
        """
        features, sides, rng = self.features, self._sides, np.random.default_rng(seed)
        before, starts = self.fit.inverse[step, None].copy(), range(0, len(cells), _ROWS_AT_ONCE)
        for begin in progress(starts, f"Regressing step {step}", unit=" blocks"):
            own, seen = (column[begin : begin + _ROWS_AT_ONCE] for column in (cells, outcomes))
            noise = rng.standard_normal((len(own), v_next.shape[1]))
            for side, n in enumerate(self._of_step[step][:sides]):
                if sides == 1:
                    pairs = noise.repeat(2, axis=0), own.repeat(2)
                    targets = sharpen(features, before, np.zeros_like(own), *pairs)
                else:
                    values = np.tile(v_next[side], (len(own), 1))
                    targets, frames = rescale(values, features.support, own)
                    targets = np.where(frames[:, 1:] == 0, np.sign(noise), targets)
                rows = project(features, targets, own)
                add_rows(features, self.fit, np.full(len(own), n), rows, seen)
        self.radius.retune(self.fit)

    def arrays(self) -> dict[str, FloatArray]:
        constants = np.array([self.radius.ridge, self.radius.norm_bound])
        return {**super().arrays(), "constants": constants}

    def restore(self, arrays: dict[str, FloatArray]) -> None:
        super().restore(arrays)
        ridge, norm_bound = arrays["constants"]
        self.radius = replace(self.radius, ridge=ridge, norm_bound=norm_bound)
        self._kept = None

    def _project(self, v_next: FloatArray) -> tuple[FloatArray, Projection]:
        """Return the frames of `rescale`, and the projection of the scaled values in every cell."""
        # P 1 = 1, so V can be moved to [-1, 1] and back. Otherwise a large constant would swamp
        # the rest of it, and the squares of tiny values would vanish and take the bonus with them.
        scaled, frames = rescale(v_next, self._everywhere, self._firsts)
        return frames, project(self.features, scaled, self._firsts, len(self.features.factors))

    def _moments(self) -> int:
        """Return how many moments of each target are regressed."""
        return 1

    def _observe(self, regressions: IntArray, rows: Projection, outcomes: IntArray) -> None:
        """Add the rows of an episode, one to each of `regressions`."""
        add_rows(self.features, self.fit, regressions, rows, outcomes)


@compiled()
def _unscale(predictions: FloatArray, frames: FloatArray, bounds: FloatArray) -> None:
    """Fill `bounds` with the first prediction's HIGH and the second's LOW, in units of V."""
    for side in range(2):
        middle, half, row = frames[side, 0], frames[side, 1], LOW if side else HIGH
        for z in range(bounds.shape[1]):
            bounds[side, z] = middle + half * predictions[side, row, z]
