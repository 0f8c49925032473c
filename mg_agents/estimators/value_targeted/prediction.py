"""Confidence intervals for the expected value of a target: equation 4.4.

Python calls each kernel in turn. A kernel that called the others would compile them a second time.
"""

import numpy as np

from mg_agents.estimators.value_targeted.mixture_features import REORDER, MixtureFeatures
from mg_agents.estimators.value_targeted.projection import BONUS, HIGH, LOW, MEAN, WIDTH, Projection
from mg_agents.estimators.value_targeted.recursive_ridge import Ridge
from mg_agents.estimators.value_targeted.simplex_bounds import keep_to_simplex
from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs._support.compiled import compiled


def predict(
    features: MixtureFeatures,
    fit: Ridge,
    regressions: IntArray,
    projection: Projection,
    alternate: bool = False,
) -> FloatArray:
    """Return `[T, 5, cells]`: what each of `regressions[T]` predicts of its target's mean.

    `alternate` saves work where only HIGH is needed of even targets, and only LOW of odd ones.
    """
    theta, _, sandwich, _, _, radius = fit
    _, firsts, products, limits = projection
    count, k, cells = len(products), products.shape[1] - 1, limits.shape[2]
    out = np.zeros((count, 5, cells))
    if features.tables.shape[2] == 1:
        _kernel_moments(theta, sandwich, features.factors, regressions, firsts, products, out)
        _intervals(radius, regressions, firsts, products, limits, out)
        return out
    spreads, pulled = np.empty((count, k, k)), np.empty((count, k, cells))
    _basis_moments(theta, sandwich, regressions, products, spreads, pulled, out)
    _intervals(radius, regressions, firsts, products, limits, out)
    if len(corners := features.corners):
        keep_to_simplex(
            corners, theta, radius, regressions, spreads, pulled, products, limits, alternate, out
        )
    return out


@compiled(fastmath=REORDER)
def _basis_moments(
    theta: FloatArray,
    sandwich: FloatArray,
    regressions: IntArray,
    products: FloatArray,
    spreads: FloatArray,
    pulled: FloatArray,
    out: FloatArray,
) -> None:
    """Add ⟨φ, θ⟩ to MEAN and φᵀ W φ to WIDTH. Fill `spreads` with W, and `pulled` with W φ."""
    count, k, cells = pulled.shape
    for t in range(count):
        n = regressions[t]
        for i in range(k):
            for j in range(i + 1):
                spreads[t, i, j] = spreads[t, j, i] = sandwich[n, 0, i, j]
        np.dot(spreads[t], products[t, 1:], pulled[t])
        for i in range(k):
            slope = theta[n, 0, i]
            for z in range(cells):
                out[t, MEAN, z] += slope * products[t, 1 + i, z]
                out[t, WIDTH, z] += pulled[t, i, z] * products[t, 1 + i, z]


@compiled(fastmath=REORDER)
def _kernel_moments(
    theta: FloatArray,
    sandwich: FloatArray,
    factors: FloatArray,
    regressions: IntArray,
    firsts: IntArray,
    products: FloatArray,
    out: FloatArray,
) -> None:
    """Add the same for φ = products ⊗ factors[z]. Summing the products out leaves r² a cell."""
    k, r = products.shape[1] - 1, factors.shape[1]
    # `folded` sums the rows (i, p) of W's lower triangle, with half of its diagonal. `form` holds
    # the quadratic form in the factors, and in its last column the linear one.
    folded, form = np.empty(k * r), np.empty((r, r + 1))
    for t in range(len(products)):
        for z in range(out.shape[2]):
            n, cell = regressions[t], firsts[t] + z
            block = cell if theta.shape[1] > 1 else 0
            for p in range(r if z == 0 or theta.shape[1] > 1 else 0):
                folded.fill(0.0)
                form[p].fill(0.0)
                for i in range(k):
                    row, weight = i * r + p, products[t, 1 + i, 0]
                    form[p, r] += weight * theta[n, block, row]
                    for column in range(row):
                        folded[column] += weight * sandwich[n, block, row, column]
                    folded[row] += weight * sandwich[n, block, row, row] / 2
                for j in range(k):
                    weight = 2 * products[t, 1 + j, 0]
                    for q in range(r):
                        form[p, q] += weight * folded[np.uint64(j * r + q)]
            for p in range(r):
                total = 0.0
                for q in range(r):
                    total += form[p, q] * factors[cell, q]
                out[t, MEAN, z] += factors[cell, p] * form[p, r]
                out[t, WIDTH, z] += factors[cell, p] * total


@compiled()
def _intervals(
    radius: FloatArray,
    regressions: IntArray,
    firsts: IntArray,
    products: FloatArray,
    limits: FloatArray,
    out: FloatArray,
) -> None:
    """Complete a prediction whose MEAN lacks the prior, and whose WIDTH is still squared."""
    for t in range(len(out)):
        n, first = regressions[t], firsts[t]
        for z in range(out.shape[2]):
            mean = out[t, MEAN, z] + products[t, 0, z if products.shape[2] > 1 else 0]
            width = np.sqrt(max(out[t, WIDTH, z], 0.0))
            beta = radius[n, np.uint64(first + z if radius.shape[1] > 1 else 0)]
            bonus, least, most = beta * width + limits[t, 0, z], limits[t, 1, z], limits[t, 2, z]
            out[t, MEAN, z], out[t, WIDTH, z], out[t, BONUS, z] = mean, width, bonus
            out[t, LOW, z] = min(max(mean - bonus, least), most)
            out[t, HIGH, z] = min(max(mean + bonus, least), most)
