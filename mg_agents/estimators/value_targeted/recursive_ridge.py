"""Value-targeted ridge regression in primal form, one row at a time.

A row costs O(D²) for D features, however many came before it.
"""

from typing import NamedTuple

import numpy as np

from mg_agents.estimators.value_targeted.mixture_features import REORDER, MixtureFeatures
from mg_agents.estimators.value_targeted.projection import Projection
from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs._support.compiled import compiled

# Columns of `Ridge.totals`: log det(Λ/λ), log det(M/κ), Σ slack² / proxy, κ, and the part of β²
# that does not depend on the data.
LOG_DET, NOISE_LOG_DET, BIAS, NOISE_RIDGE, OFFSET = range(5)


class Ridge(NamedTuple):
    """N independent regressions, each in G blocks. G is 1, or the number of cells.

    With rows x, weights w and noise proxies v, Λ = λI + Σ w x xᵀ and M = κI + Σ w² v x xᵀ.
    The matrices are symmetric, and only their lower triangles are kept up to date, which halves
    the cost of a row. `symmetric` fills in the rest.
    """

    theta: FloatArray
    """`[N, G, D]`: the estimate, equation 4.1 or 6.1."""
    inverse: FloatArray
    """`[N, G, D, D]`: Λ⁻¹."""
    sandwich: FloatArray
    """`[N, G, D, D]`: W = Λ⁻¹ M Λ⁻¹, the matrix of the confidence ellipsoid."""
    noise_inverse: FloatArray
    """`[N, G, D, D]`: M⁻¹, kept for its determinant."""
    totals: FloatArray
    """`[N, G, 5]`: the running sums and constants that the radius needs."""
    radius: FloatArray
    """`[N, G]`: β, which the caller keeps up to date."""


def empty_ridge(count: int, blocks: int, dimension: int, ridge: float) -> Ridge:
    """Return `count` regressions that have seen no data, with κ = λ and radius zero."""
    inverse = np.tile(np.eye(dimension) / ridge, (count, blocks, 1, 1))
    totals = np.zeros((count, blocks, 5))
    totals[..., NOISE_RIDGE] = ridge
    return Ridge(
        theta=np.zeros((count, blocks, dimension)),
        inverse=inverse,
        sandwich=inverse.copy(),
        noise_inverse=inverse.copy(),
        totals=totals,
        radius=np.zeros((count, blocks)),
    )


def symmetric(matrices: FloatArray) -> FloatArray:
    """Return the symmetric matrices that have the lower triangles of `matrices[..., D, D]`."""
    return np.where(np.tri(matrices.shape[-1], dtype=bool), matrices, matrices.mT)


def add_rows(
    features: MixtureFeatures,
    fit: Ridge,
    regressions: IntArray,
    rows: Projection,
    outcomes: IntArray,
    weights: FloatArray | None = None,
    proxies: FloatArray | None = None,
) -> None:
    """Add each of T rows to its entry of `regressions`, in order, by recursive least squares.

    A row is a target in one cell, and the next state that followed. `weights[T]` and noise
    `proxies[T]` are 1 by default.
    """
    if weights is None or proxies is None:
        weights = proxies = np.ones(len(outcomes))
    _add_rows(*fit[:5], features.factors, regressions, *rows, outcomes, weights, proxies)


@compiled(fastmath=REORDER, error_model="numpy")
def _add_rows(
    theta: FloatArray,
    inverse: FloatArray,
    sandwich: FloatArray,
    noise_inverse: FloatArray,
    totals: FloatArray,
    factors: FloatArray,
    regressions: IntArray,
    targets: FloatArray,
    cells: IntArray,
    products: FloatArray,
    limits: FloatArray,
    outcomes: IntArray,
    weights: FloatArray,
    proxies: FloatArray,
) -> None:
    size, r = theta.shape[2], factors.shape[1]
    x, u, y = np.empty(size), np.empty(size), np.empty(size)
    for t in range(len(cells)):
        n, block = regressions[t], cells[t] if theta.shape[1] > 1 else 0
        weight, proxy = weights[t], proxies[t]
        residual = targets[t, outcomes[t]] - products[t, 0, 0]
        for i in range(size):
            x[i] = products[t, 1 + i // r, 0] * factors[cells[t], i % r]
            residual -= x[i] * theta[n, block, i]
        totals[n, block, BIAS] += limits[t, 0, 0] * limits[t, 0, 0] / proxy

        # Sherman–Morrison: (A + w x xᵀ)⁻¹ = A⁻¹ - gain u uᵀ, where u = A⁻¹ x. M goes first, so
        # that `u` and `gain` are Λ's afterwards.
        gain = 0.0
        for column in (NOISE_LOG_DET, LOG_DET):
            matrix = inverse[n, block] if column == LOG_DET else noise_inverse[n, block]
            w = weight if column == LOG_DET else weight * weight * proxy
            growth = w * quadratic(matrix, x, u)
            gain = w / (1.0 + growth)
            totals[n, block, column] += np.log1p(growth)
            for i in range(size):
                scale = gain * u[i]
                for j in range(i + 1):
                    matrix[i, j] -= scale * u[j]

        # The new Λ⁻¹ is (I - gain u xᵀ) Λ⁻¹, so W becomes (I - gain u xᵀ) W (…)ᵀ + gain² v u uᵀ.
        matrix = sandwich[n, block]
        square = quadratic(matrix, x, y)
        for i in range(size):
            theta[n, block, i] += gain * residual * u[i]
            y[i] = gain * (0.5 * gain * (square + proxy) * u[i] - y[i])
            u_i, y_i = u[i], y[i]
            for j in range(i + 1):
                matrix[i, j] += u_i * y[j] + y_i * u[j]


@compiled(fastmath=REORDER)
def quadratic(matrix: FloatArray, x: FloatArray, product: FloatArray) -> float:
    """Return xᵀ A x, and fill `product` with A x. Only the lower triangle of A is read."""
    square = 0.0
    for i in range(len(x)):
        total, own = 0.0, x[i]
        for j in range(i):
            total += matrix[i, j] * x[j]
            product[j] += matrix[i, j] * own
        product[i] = total + matrix[i, i] * own
        square += (total + product[i]) * own
    return max(square, 0.0)
