"""Linear regression from sufficient statistics: plain ridge, least squares and empirical Bayes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from mg_agents import tuning
from mg_envs._support.arrays import FloatArray
from mg_envs._support.compiled import compiled

# Eigenvalues below this share of the Gram matrix's trace are rounding error, not coverage.
_RANK_TOLERANCE = 1e-12
# Residuals below this share of the targets' scatter are rounding error, not noise.
_ROUNDING = 1e-12
_EVIDENCE_ITERATIONS = 25
_BLOCK_ROWS = 2**12


@dataclass(frozen=True)
class Targets:
    """The statistics of a regression's targets `origin` + y: Σ φ y `[d]`, Σ y and Σ y².

    An origin near the targets keeps their variance from being lost to cancellation in Σ y². If a
    few targets are outliers, `bulk` is the spread of the rest. It caps the guess at the noise.
    """

    feature_sums: FloatArray
    total: float
    squares: float
    origin: float = 0.0
    bulk: float = np.inf


@dataclass(frozen=True)
class LinearFit:
    """The estimate `offset + φᵀ weights`, with error `(φ - centre)ᵀ root z + level_error z₀`.

    The z are standard normal, `weights` and `centre` are `[d]`, and `root` is `[d, d]`.
    """

    weights: FloatArray
    offset: float
    root: FloatArray
    centre: FloatArray
    level_error: float = 0.0

    def mean(self, features: FloatArray) -> FloatArray:
        """Return the estimate at each row, `[n, d] -> [n]`."""
        return features @ self.weights + self.offset

    def width(self, features: FloatArray) -> FloatArray:
        """Return the standard deviation of the error at each row, `[n, d] -> [n]`."""
        # A norm stays nonnegative under rounding; a quadratic form in an inverse may not.
        widths = np.empty(len(features))
        _distances(features @ self.root, self.centre @ self.root, self.level_error, widths)
        return widths

    def draws(self, features: FloatArray, normals: FloatArray) -> FloatArray:
        """Return the estimate plus its error for each column z of `normals[d + 1, m]`, `[n, m]`."""
        directions = self.root @ normals[1:]
        draws = features @ (self.weights[:, None] + directions)
        draws += self.offset + self.level_error * normals[0] - self.centre @ directions
        return draws


@dataclass(frozen=True)
class Design:
    """The statistics of a regression's inputs: their number, Σ φ `[d]` and Σ φ φᵀ `[d, d]`."""

    rows: float
    feature_sums: FloatArray
    gram: FloatArray

    def ridge(self, targets: list[Targets]) -> LinearFit:
        """Regress the sum of `targets` as in PMVI's equation 3.1: w = Λ⁻¹ Σ φ y, Λ = I + Σ φ φᵀ.

        The fit's width is sqrt(φᵀ Λ⁻¹ φ).
        """
        root = self._ridge_root
        moment = sum(part.origin for part in targets) * self.feature_sums
        for part in targets:
            moment += part.feature_sums
        return LinearFit(root @ (moment @ root), 0.0, root, np.zeros(len(root)))

    def least_squares(self, targets: list[Targets]) -> LinearFit:
        """Regress the sum of `targets` with an intercept, minimum-norm weights and no width."""
        spectrum, basis = self._centred_spectrum
        projected = sum(self._project(part) for part in targets)
        weights = np.divide(projected, spectrum, out=np.zeros(len(basis)), where=spectrum > 0)
        return self._centred_fit(targets, weights, np.zeros(len(basis)), 0.0)

    def posterior(self, targets: list[Targets], spreads: list[float]) -> LinearFit:
        """Return the posterior of the sum of `targets`, each one a Bayesian regression of its own.

        Each has a free intercept, weights from N(0, τ² I) and noise of variance σ². Both variances
        maximise the evidence, so the fit is the same at any scale of targets or features. A
        target's entry in `spreads` is a guess at its variance, which counts as one observation.
        """
        spectrum, basis = self._centred_spectrum
        rows = max(self.rows, 1)
        # The prior on the weights is measured against the features' own size.
        size = float(np.trace(self.gram)) / rows or 1.0
        weights, variances, total_noise = np.zeros(len(basis)), np.zeros(len(basis)), 0.0
        for part, spread in zip(targets, spreads, strict=True):
            scatter = max(part.squares - part.total**2 / rows, 0.0)
            guess = (scatter + spread) / rows
            if guess > 0:
                projected, usual = self._project(part), min(guess, part.bulk)
                noise, ridge = _maximise_evidence(
                    spectrum, projected, scatter, rows, guess, usual, size, tuning.NOISE_PRIOR_ROWS
                )
                weights += projected / (spectrum + ridge)
                variances += noise / (spectrum + ridge)
                total_noise += noise
        return self._centred_fit(targets, weights, variances, total_noise)

    def squared_axes(self, features: FloatArray) -> FloatArray:
        """Return each row's squared coordinates on the axes of any `posterior`'s root, [n, d]."""
        axes = features @ (basis := self._centred_spectrum[1])
        axes -= self._centre @ basis
        return np.square(axes, out=axes)

    def residuals(self, targets: Targets, fit: LinearFit) -> Targets:
        """Return the statistics of the targets less fit(φ)."""
        offset = fit.offset - targets.origin
        fitted_sums = self.gram @ fit.weights + offset * self.feature_sums
        fitted_total = float(self.feature_sums @ fit.weights) + offset * self.rows
        return Targets(
            targets.feature_sums - fitted_sums,
            targets.total - fitted_total,
            targets.squares
            - float(fit.weights @ (2 * targets.feature_sums - fitted_sums))
            - offset * (2 * targets.total - fitted_total),
            bulk=targets.bulk,
        )

    def _centred_fit(
        self, targets: list[Targets], weights: FloatArray, variances: FloatArray, noise: float
    ) -> LinearFit:
        """Return the fit through the mean, from weights and variances in the eigenbasis."""
        basis, rows = self._centred_spectrum[1], max(self.rows, 1)
        weights, root = basis @ weights, basis * np.sqrt(variances)
        mean = sum(part.origin + part.total / rows for part in targets)
        offset = mean - float(self._centre @ weights)
        return LinearFit(weights, offset, root, self._centre, np.sqrt(noise / rows))

    @cached_property
    def _ridge_root(self) -> FloatArray:
        factor, failed = dpotrf(self.gram + np.eye(len(self.gram)))
        if failed:
            raise ValueError(
                "The features are so large that a ridge of 1 is lost to rounding. Scale them to a "
                "length of about 1, or leave out beta=."
            )
        return np.asarray(dtrtri(factor)[0])

    @cached_property
    def _centre(self) -> FloatArray:
        return self.feature_sums / max(self.rows, 1)

    @cached_property
    def _centred_spectrum(self) -> tuple[FloatArray, FloatArray]:
        spectrum, basis = np.linalg.eigh(self.gram - np.outer(self.feature_sums, self._centre))
        spectrum[spectrum <= _RANK_TOLERANCE * np.trace(self.gram)] = 0.0
        return spectrum, basis

    def _project(self, targets: Targets) -> FloatArray:
        """Return Σ (φ - centre) y in the eigenbasis of the centred Gram matrix."""
        spectrum, basis = self._centred_spectrum
        return (targets.feature_sums - targets.total * self._centre) @ basis * (spectrum > 0)


def weighted_gram(features: FloatArray, weights: FloatArray) -> FloatArray:
    """Return Σ weight · φφᵀ for rows `[n, d]` and nonnegative weights `[n]`, in little memory."""
    used, gram = (weights > 0).nonzero()[0], np.zeros((features.shape[1],) * 2)
    is_sparse = 2 * len(used) < len(weights)  # Only then does picking out the rows pay.
    for begin in range(0, len(used if is_sparse else weights), _BLOCK_ROWS):
        block = slice(begin, begin + _BLOCK_ROWS)
        chosen = used[block] if is_sparse else block
        rows = features[chosen]
        gram += rows.T @ (rows * weights[chosen, None])
    return gram


def pooled_design(designs: Iterable[Design]) -> Design:
    """Return the design of all their rows together."""
    return Design(*_totals(list(designs), "rows", "feature_sums", "gram"))


def grouped_posteriors(
    designs: list[Design], targets: list[list[Targets]], spreads: list[float]
) -> list[LinearFit]:
    """Return `Design.posterior` for groups of rows whose weights differ but have a common part.

    The common part is fitted to all rows, and each group to what that leaves. So a group with few
    rows follows the others, and only the errors that tell groups apart are reported. A
    target has the same origin in every group.
    """
    if len(designs) == 1:
        return [designs[0].posterior(targets[0], spreads)]
    whole = pooled_design(designs)
    common = []
    for spread, *parts in zip(spreads, *targets, strict=True):
        sums, total, squares = _totals(parts, "feature_sums", "total", "squares")
        common.append(whole.posterior([Targets(sums, total, squares, parts[0].origin)], [spread]))
    weights, offset = _totals(common, "weights", "offset")
    fits = []
    for design, parts in zip(designs, targets, strict=True):
        own = design.posterior(list(map(design.residuals, parts, common)), spreads)
        fits.append(replace(own, weights=own.weights + weights, offset=own.offset + offset))
    return fits


def _totals(records: Sequence[Any], *fields: str) -> list[Any]:
    return [sum(getattr(record, field) for record in records) for field in fields]


@compiled(fastmath={"reassoc"})
def _distances(rows: FloatArray, point: FloatArray, height: float, out: FloatArray) -> None:
    """Fill `out` with sqrt(‖row - point‖² + height²). NumPy is slow along short rows."""
    for i in range(len(rows)):
        square = height * height
        for j in range(len(point)):
            gap = rows[i, j] - point[j]
            square += gap * gap
        out[i] = math.sqrt(square)


@compiled()
def _maximise_evidence(
    spectrum: FloatArray,
    projected: FloatArray,
    scatter: float,
    rows: float,
    guess: float,
    noise_guess: float,
    size: float,
    prior_rows: float,
) -> tuple[float, float]:
    """Return σ² and the ridge σ²/τ², by MacKay's fixed-point iteration."""
    noise, ridge = guess, size
    for _ in range(_EVIDENCE_ITERATIONS):
        determined, norm, residual = 0.0, 0.0, scatter * (1 - _ROUNDING)
        for i in range(len(spectrum)):
            weight = projected[i] / (spectrum[i] + ridge)
            determined += spectrum[i] / (spectrum[i] + ridge)
            norm += weight * weight
            residual -= weight * (2 * projected[i] - spectrum[i] * weight)
        freedom = max(rows - 1 - determined, 0.0)
        noise = (max(residual, 0.0) + prior_rows * noise_guess / 2) / (freedom + prior_rows)
        ridge = noise * (determined + 1) / (norm + guess / size)
    return noise, ridge
