"""Confidence bounds for a linear regression whose design was chosen adaptively.

Targets y lie in [-½, ½] with E[y | φ] = φᵀw and ‖w‖ ≤ ½. All vectors are in the eigenbasis of
Λ = Σ φφᵀ. The noise Z = Σ φ (y - φᵀw) is confined to ellipsoids {Σ Z² / axes ≤ 1}, which hold at
every sample size at once and fail with probability at most exp(-budget) for each family.
docs/theory/certificates.md has the derivations.
"""

from dataclasses import dataclass

import numpy as np

from mg_envs._support.arrays import FloatArray

# Both grids are fixed before the data, and each member gets an equal share of the budget.
_RIDGES = 4.0 ** np.arange(16)[:, None]
_STAKES = 0.9 * (2 / 3) ** np.arange(16)[:, None]
# The radius of the smaller ball relative to the larger. The data may choose it, at no cost in δ.
_SHRINKAGES = np.geomspace(0.01, 0.6, 12)


@dataclass(frozen=True)
class LinearBound:
    """E[y | φ] ∈ φᵀweights ± (‖φ‖_noise + ‖φ‖_blind), for each column of these `[d, k]` arrays."""

    weights: FloatArray
    noise: FloatArray
    blind: FloatArray

    def upper(self, features: FloatArray, squares: FloatArray, sign: int = 1) -> FloatArray:
        """Bound sign · E[y | φ] from above for the rows φ and their squares, `[n, d]` -> `[n]`."""
        bounds = sign * self.weights.T @ features.T + np.sqrt(self.noise.T @ squares.T)
        if self.blind.any():
            bounds += np.sqrt(self.blind.T @ squares.T)
        return np.minimum(bounds.min(axis=0), 0.5)


def hoeffding_axes(eigenvalues: FloatArray, budget: float) -> FloatArray:
    """Return one ellipsoid for each ridge λ of a grid, `[d]` -> `[16, d]`.

    This is the self-normalised bound ‖Z‖²_{(Λ+λ)⁻¹} ≤ ¼ (log det(I + Λ/λ) + 2 budget).
    """
    log_det = np.log1p(eigenvalues / _RIDGES).sum(axis=1, keepdims=True)
    return (eigenvalues + _RIDGES) * (log_det + 2 * (budget + np.log(len(_RIDGES)))) / 4


def ridge_weights(eigenvalues: FloatArray, moment: FloatArray) -> FloatArray:
    """Return ŵ = (Λ + I)⁻¹ Σ φ y, the fit whose residuals `bernstein_axes` expects."""
    return moment / (eigenvalues + 1)


def bernstein_axes(
    eigenvalues: FloatArray, residuals: FloatArray, longest: float, known: FloatArray, budget: float
) -> FloatArray:
    """Return a ball `[1, d]` for the noise, which shrinks with the residuals of the fit.

    `residuals` is Σ (y - φᵀŵ)² φφᵀ, `longest` is max ‖φ‖ over all cells, and `known[k, d]` are
    ellipsoids that already hold. For |θᵀφ| ≤ t < 1, Fan's inequality makes

        exp(θᵀZ - κ Σ (θᵀφ)² (y - φᵀw)²),    κ = (-log(1 - t) - t) / t²

    a supermartingale. It is mixed over a ball of θ, and read off on a smaller ball inside it.
    """
    d = len(eigenvalues)
    spectrum = np.linalg.eigvalsh(residuals).clip(0)
    reach = _STAKES / longest
    centre, blur = reach * (1 - _SHRINKAGES), reach * _SHRINKAGES
    fitted = np.sqrt(centre**2 * spectrum[-1] + blur**2 * spectrum.sum() / (d + 2))
    curvature = (-np.log1p(-_STAKES) - _STAKES) / _STAKES**2
    price = budget + np.log(len(_STAKES)) - d * np.log(_SHRINKAGES)
    gain = np.sqrt(eigenvalues) / (eigenvalues + 1)
    noise_effect = (gain * np.sqrt(known)).max(axis=1).min()
    # The true residuals differ from the fitted ones by ‖ŵ - w‖_Λ. A smaller ball bounds that more
    # tightly, which in turn gives a smaller ball.
    for _ in range(4):
        misfit = noise_effect + gain.max() / 2
        radius = ((price + curvature * (fitted + _STAKES * misfit) ** 2) / centre).min()
        noise_effect = min(noise_effect, gain.max() * radius)
    return np.full((1, d), radius**2)


def linear_bound(eigenvalues: FloatArray, moment: FloatArray, axes: FloatArray) -> LinearBound:
    """Turn ellipsoids `[k, d]` for the noise into bounds on φᵀw, given `moment` = Σ φ y.

    Unbiased least squares is used in each direction in which it is tighter than ‖w‖ ≤ ½. In the
    other, "blind" directions, the estimate is 0 and that bound on the norm covers the error.
    """
    seen = axes < (eigenvalues / 2) ** 2
    inverse = seen / np.where(seen, eigenvalues, 1.0)
    noise, blind = axes * inverse**2, ~seen / 4
    # Keep the best ellipsoid for the cells in the data, for all cells, and for the best direction.
    variances = noise + blind
    scores = (variances @ eigenvalues, variances.sum(axis=1), variances[:, eigenvalues.argmax()])
    kept = np.unique([score.argmin() for score in scores])
    return LinearBound((moment * inverse)[kept].T, noise[kept].T, blind[kept].T)
