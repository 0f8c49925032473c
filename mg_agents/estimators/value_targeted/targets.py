"""The choice of each row's target, the function of the next state that it regresses.

Every such function estimates the same θ, and the confidence set allows any that is chosen before
the outcome. So a target may be rescaled, or exchanged for one that is more informative.
"""

import numpy as np

from mg_agents.estimators.value_targeted.mixture_features import MixtureFeatures
from mg_agents.estimators.value_targeted.projection import project
from mg_agents.estimators.value_targeted.recursive_ridge import quadratic
from mg_envs._support.arrays import BoolArray, FloatArray, IntArray
from mg_envs._support.compiled import compiled


def regressions_per_step(features: MixtureFeatures) -> int:
    """Return 1 under a basis, where V̄ and V̲ share a regression, and 2 under a kernel.

    A kernel has many directions that no value function uses, and a sharpened target would spend
    its rows on them.
    """
    return 1 if features.tables.shape[2] > 1 else 2


def rescale(
    values: FloatArray, support: BoolArray, cells: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return f `[T, S]` and (m, c) `[T, 2]`, such that `values[T, S]` = m + c f.

    Each f spans [-1, 1] on the next states that `support` allows after its entry of `cells`. It is
    zero in other states, and everywhere if c = 0.
    """
    scaled, frames = np.empty(values.shape), np.empty((len(values), 2))
    _rescale(values, support, cells, scaled, frames)
    return scaled, frames


def sharpen(
    features: MixtureFeatures,
    inverse: FloatArray,
    regressions: IntArray,
    pairs: FloatArray,
    cells: IntArray,
) -> FloatArray:
    """Return signs f `[T, S]` whose features φ_f are at least as long as those of both of a pair.

    `pairs[2 T, S]` holds two targets for each of `regressions[T]`, and `cells[2 T]` their cells.
    Length is in the norm of that regression's Λ⁻¹, from `inverse`. f holds the signs of the
    length's gradient at the longer target. The length is convex in f, so that step cannot shorten
    it. Further steps did not lower the regret.
    """
    signs = np.empty((len(regressions), pairs.shape[1]))
    products = project(features, pairs, cells).products
    _sharpen(features.tables, inverse, regressions, products, cells, signs)
    return signs


@compiled(error_model="numpy")
def _rescale(
    values: FloatArray, support: BoolArray, cells: IntArray, scaled: FloatArray, frames: FloatArray
) -> None:
    for t in range(len(values)):
        row, least, most = cells[t] if len(support) > 1 else 0, np.inf, -np.inf
        for s in range(values.shape[1]):
            if support[row, s]:
                least, most = min(least, values[t, s]), max(most, values[t, s])
        for s in range(values.shape[1]):
            varies = support[row, s] and most > least
            scaled[t, s] = 2 * ((values[t, s] - least) / (most - least)) - 1 if varies else 0.0
        frames[t, 0], frames[t, 1] = (least + most) / 2, (most - least) / 2


@compiled()
def _sharpen(
    tables: FloatArray,
    inverse: FloatArray,
    regressions: IntArray,
    products: FloatArray,
    cells: IntArray,
    signs: FloatArray,
) -> None:
    size = len(tables) - 1
    x, pulled, longest = np.empty(size), np.empty((2, size)), 0.0
    for t in range(len(signs)):
        best = 0
        for side in range(2):
            for i in range(size):
                x[i] = products[2 * t + side, 1 + i, 0]
            square = quadratic(inverse[regressions[t], 0], x, pulled[side])
            if side == 0 or square > longest:
                best, longest = side, square
        for s in range(signs.shape[1]):
            slope = 0.0
            for i in range(size):
                slope += pulled[best, i] * tables[1 + i, s, cells[2 * t]]
            signs[t, s] = np.sign(slope)
