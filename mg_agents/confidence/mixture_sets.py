"""Confidence sets for the transitions of a mixture game, valid at all times and for all values.

They depend on the data only through its counts. docs/theory/active-minimax.md derives them.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from scipy.special import digamma, gammaln

from mg_agents import tuning
from mg_agents.confidence.budget import Budget
from mg_agents.estimators.mixture_model import Basis, inverse_root, likeliest
from mg_agents.estimators.ridge import weighted_gram
from mg_agents.estimators.value_targeted.mixture_features import MixtureDesign
from mg_envs._support.arrays import FloatArray
from mg_envs.data.counts import StepCounts, sum_by

Average: TypeAlias = Callable[[FloatArray], FloatArray]
"""A function that takes n weighted means over the Z cells, [Z, ...] -> [n, ...]."""

# The parameter of the Dirichlet prior on a mixture's weights.
_CONCENTRATION = 0.5
_REFINEMENTS = 8


class Refuted(ValueError):
    """The data contradicts the structure that the game declares."""


class TransitionSet(Protocol):
    """A confidence set for the transitions of one layer of counts."""

    def upper(self, values: FloatArray, average: Average) -> FloatArray:
        """Bound each average of E values(s') from above. `values` [S + 1] must be centred on 0."""


class Ellipsoid(NamedTuple):
    """The points centre + root z, for ‖z‖ ≤ 1."""

    centre: FloatArray
    root: FloatArray

    def upper(self, directions: FloatArray) -> FloatArray:
        """Return the largest product of each direction with a point, [n, k] -> [n]."""
        return directions @ self.centre + np.linalg.norm(directions @ self.root, axis=1)


class LinearMixtureSet:
    """The likelihood-ratio set for an exact mixture of distributions; else a least-squares set."""

    def __init__(self, basis: Basis, layer: StepCounts, budget: Budget) -> None:
        self._basis, exact = basis, len(basis.corners) and not basis.misspecification
        self.ellipsoid = (_likelihood_ratio if exact else _least_squares)(basis, layer, budget)

    def upper(self, values: FloatArray, average: Average) -> FloatArray:
        basis = self._basis
        features = average((basis.tables @ values).T)
        level, slopes = features[:, 0], features[:, 1:]
        most = np.minimum(
            self.ellipsoid.upper(slopes), basis.reach * np.linalg.norm(slopes, axis=1)
        )
        if len(basis.corners):
            most = np.minimum(most, (slopes @ basis.corners.T).max(axis=1))
        return level + most + basis.misspecification * np.abs(values).max()


def log_evidence(chances: FloatArray, counts: FloatArray, weights: FloatArray) -> float:
    """Bound log ∫ Π (chances θ)^counts dπ(θ) from below, where π is Jeffreys' Dirichlet law.

    For any Dirichlet law q, Jensen's inequality gives Σ counts · log(chances exp(E_q log θ)) less
    KL(q ‖ π). The search for a good q starts from `weights`.
    """
    prior = np.full(len(weights), _CONCENTRATION)
    for _ in range(_REFINEMENTS):
        shape = prior + weights * ((counts / (chances @ weights)) @ chances)
        logs = digamma(shape) - digamma(shape.sum())
        weights = np.exp(logs)
    divergence = gammaln(shape.sum()) - gammaln(prior.sum()) + (shape - prior) @ logs
    divergence -= (gammaln(shape) - gammaln(prior)).sum()
    return float(counts @ np.log(chances @ weights) - divergence)


def _likelihood_ratio(basis: Basis, layer: StepCounts, budget: Budget) -> Ellipsoid:
    """Return an ellipsoid round all the weights whose likelihood is near enough the evidence."""
    chances, counts, corners = basis.chances(layer), layer.counts, basis.corners
    if not chances.any(axis=1).all():
        raise Refuted("the mixture rules out an outcome that was seen")
    u, _ = likeliest(chances, counts, corners)
    weights = 1 / len(corners) + corners @ u
    fitted = chances @ weights
    _test_fit(chances, counts, weights, layer.shape[0] + 1, basis.layers)
    slack = counts @ np.log(fitted) - log_evidence(chances, counts, weights) + budget.nats
    # At u + Δ an entry's chance is 1 + x times the fitted one, where x = scores Δ ≤ rises.
    scores, rises = chances @ corners / fitted[:, None], chances.max(axis=1) / fitted - 1
    pull = 0.25 / basis.reach**2  # This multiplies the constraint ‖u + Δ‖² ≤ reach².
    slack, gradient = slack + pull * (basis.reach**2 - u @ u), counts @ scores - 2 * pull * u
    for _ in range(_REFINEMENTS):
        # (x - log(1 + x)) / x² falls with x, so each ellipsoid proves a smaller one.
        x = rises.clip(1e-3)
        form = weighted_gram(scores, counts * (x - np.log1p(x)) / x**2) + pull * np.eye(len(u))
        root = inverse_root(form)
        shift = root @ (gradient @ root) / 2
        steps = Ellipsoid(shift, root * np.sqrt(max(float(slack + gradient @ shift / 2), 0.0)))
        rises = np.minimum(rises, steps.upper(scores))
    return steps._replace(centre=u + shift)


def _test_fit(
    chances: FloatArray, counts: FloatArray, weights: FloatArray, outcomes: int, layers: int
) -> None:
    """Refuse a basis if adding the uniform law to it explains the data far better than any weights.

    The log-likelihood is concave, so its tangent at `weights` bounds it from above.
    """
    fitted = chances @ weights
    best = counts @ np.log(fitted) + ((counts / fitted) @ chances).max() - counts.sum()
    wider = np.column_stack([chances, np.full(len(counts), 1 / outcomes)])
    rival = log_evidence(wider, counts, np.append(0.9 * weights, 0.1))
    if rival - best > Budget.of(tuning.FALSE_ALARM).split(layers).nats:
        raise Refuted("the outcomes do not follow the mixture")


def _least_squares(basis: Basis, layer: StepCounts, budget: Budget) -> Ellipsoid:
    """Return the self-normalised ellipsoid from regressing one-hot outcomes on the tables."""
    gram, moment = basis.normal_equations(layer)
    form = gram + np.eye(len(gram)) / basis.reach**2
    noise = np.sqrt(np.linalg.slogdet(form * basis.reach**2)[1] / 2 + budget.nats)
    radius = noise + 1 + basis.misspecification * np.sqrt(layer.counts.sum())
    root = inverse_root(form)
    return Ellipsoid(root @ (moment @ root), radius * root)


class KernelMixtureSet:
    """A ridge regression on the kernel's factors, with bounds for all sets of states at once."""

    def __init__(self, design: MixtureDesign, layer: StepCounts, budget: Budget) -> None:
        self._design, self._layer, visits = design, layer, layer.visits.ravel()
        factors, bound = design.features.factors, design.norm_bound
        form = weighted_gram(factors, visits) + np.eye(factors.shape[1]) / bound**2
        self._whitened = factors @ inverse_root(form)
        nats = budget.nats + layer.shape[0] * np.log(2)
        self._noise = np.sqrt(np.linalg.slogdet(form * bound**2)[1] + 2 * nats)
        self._truncation = np.sqrt(visits @ design.features.residuals**2)

    def upper(self, values: FloatArray, average: Average) -> FloatArray:
        features, layer, half = self._design.features, self._layer, np.abs(values).max()
        level, *parts = features.tables[..., 0] @ values[:-1]
        size, error = np.linalg.norm(parts), features.misspecification * half
        targets = layer.counts * (values[layer.next_states] - level)
        fit = sum_by(layer.cells, targets, len(self._whitened)) @ self._whitened
        radius = self._noise * half + (1 + self._truncation) * size
        radius += error * np.sqrt(layer.counts.sum())
        rows = average(self._whitened)
        bounds = level + rows @ fit + radius * np.linalg.norm(rows, axis=1)
        return np.asarray(bounds + size * average(features.residuals) + error)
