"""Radii for value-targeted regression. docs/theory/kernel-cce-vtr.md derives the default."""

from dataclasses import dataclass
from math import log

import numpy as np

from mg_agents.estimators.value_targeted.recursive_ridge import (
    BIAS,
    NOISE_LOG_DET,
    NOISE_RIDGE,
    OFFSET,
    Ridge,
    symmetric,
)
from mg_agents.tuning import NOISE_RIDGES
from mg_envs._support.arrays import FloatArray
from mg_envs._support.compiled import compiled


@dataclass(frozen=True)
class MixtureRadius:
    """β = √(log det(M/κ) + λ²B²/κ + 2 log(4n/δ)) + √(Σ slack²/proxy), for n regressions.

    It holds at all times, for all regressions and all four choices of κ, with probability 1 - δ.
    λ is `ridge` and B is `norm_bound`. M and κ are those of `Ridge`, and `scale` multiplies β.
    """

    ridge: float
    norm_bound: float
    delta: float
    scale: float

    def begin(self, fit: Ridge) -> None:
        """Set the radii of regressions that have no rows, for which κ = λ is best."""
        fit.totals[..., OFFSET] = self._offsets(fit, np.array(self.ridge))
        self.refresh(fit)

    def refresh(self, fit: Ridge) -> None:
        """Bring every block's β up to date with its totals."""
        _refresh(fit.totals, fit.radius, self.scale)

    def retune(self, fit: Ridge) -> None:
        """Give each block the κ that makes its bonuses smallest on the rows it has seen. O(D³)."""
        choices = self.ridge * np.array(NOISE_RIDGES)
        offsets = self._offsets(fit, choices)
        for n, totals in enumerate(fit.totals):
            precisions, axes = np.linalg.eigh(fit.noise_inverse[n], "L")
            spectrum = (1 / precisions - totals[:, NOISE_RIDGE, None]).clip(min=0)
            spectra = spectrum + choices[:, None, None]
            log_dets = np.log(spectra / choices[:, None, None]).sum(axis=-1)
            # Σ w xᵀ Λ⁻¹ M Λ⁻¹ x over the rows is the trace of M Λ⁻¹ (I - λ Λ⁻¹).
            pulled = symmetric(fit.inverse[n]) @ axes
            exposure = np.sum(pulled * (axes - self.ridge * pulled), axis=-2)
            widths = np.sum(spectra * (exposure + 1e-9 / self.ridge), axis=-1)
            best = np.argmin(widths * (log_dets + offsets[:, None]), axis=0)

            blocks = np.arange(len(best))
            roots = np.sqrt(spectra[best, blocks])[:, None]
            outer, inner = pulled * roots, axes / roots
            fit.sandwich[n], fit.noise_inverse[n] = outer @ outer.mT, inner @ inner.mT
            totals[:, NOISE_LOG_DET] = log_dets[best, blocks]
            totals[:, NOISE_RIDGE], totals[:, OFFSET] = choices[best], offsets[best]
        self.refresh(fit)

    def _offsets(self, fit: Ridge, noise_ridges: FloatArray) -> FloatArray:
        """Return the part of β² that does not depend on the data, for each κ."""
        union = 2 * (log(len(NOISE_RIDGES) * max(fit.radius.size, 1)) - log(self.delta))
        return (self.ridge * self.norm_bound) ** 2 / noise_ridges + union


@compiled()
def _refresh(totals: FloatArray, radius: FloatArray, scale: float) -> None:
    for n in range(len(radius)):
        for block in range(radius.shape[1]):
            noise = totals[n, block, NOISE_LOG_DET] + totals[n, block, OFFSET]
            radius[n, block] = scale * (np.sqrt(noise) + np.sqrt(totals[n, block, BIAS]))


def paper_hoeffding_radius(
    gain: FloatArray, episodes: int, horizon: int, norm_bound: float, iota: float, delta: float
) -> FloatArray:
    """Return β/H of Lemma 3, or of Theorem 10 if ι > 0, for λ = 1 and ‖φ_V‖ ≤ max |V|.

    `gain` is ½ log det so far, in place of Γ. The printed constants omit the union over steps
    and players, and take Γ for log det = 2Γ; both are restored. `norm_bound` is B.
    """
    union = log(2 * horizon) - log(delta)
    if iota == 0:
        return np.sqrt(4 * gain + 2 + 4 * union + 2 * (norm_bound / horizon) ** 2)
    return np.sqrt(
        6 * gain + 3 + 6 * union + 3 * (norm_bound / horizon) ** 2 + 3 * iota**2 * episodes
    )


def paper_bernstein_radius(
    deviation: float, noise_bound: float, gain: float, episodes: int, delta: float
) -> float:
    """Return 16 σ √(Γ L) + 4 R L with L = log(4t²/δ): equations B.3, B.4 and D.5 less √λ B."""
    union = log(4 * max(episodes, 1) ** 2) - log(delta)
    return float(16 * deviation * np.sqrt(gain * union) + 4 * noise_bound * union)
