"""What a mixture says of the expected value of a function of the next state, before any data.

Such functions are called targets, and are handled T at a time. Each is taken in a run of
consecutive cells: in all of them to plan, and in the one that was played to learn. Cells lie along
the last axis, so that the loops over them use vector instructions.
"""

from typing import NamedTuple

import numpy as np

from mg_agents.estimators.value_targeted.mixture_features import REORDER, MixtureFeatures
from mg_envs._support.arrays import BoolArray, FloatArray, IntArray
from mg_envs._support.compiled import compiled

MEAN, WIDTH, BONUS, LOW, HIGH = range(5)
"""The rows of what `prediction.predict` makes of a projection.

The true mean lies within BONUS of MEAN, and in [LOW, HIGH], which may be tighter. BONUS is β times
WIDTH, which is √(φᵀ Λ⁻¹ M Λ⁻¹ φ), plus the slack: the model's own error, which no data removes.
"""


class Projection(NamedTuple):
    """Targets, and their products with the tables of a mixture."""

    targets: FloatArray
    """`[T, S]`."""
    firsts: IntArray
    """`[T]`: the first cell of each target's run."""
    products: FloatArray
    """`[T, 1 + k, cells]`: with the prior, then with the directions. Shared tables give 1 cell."""
    limits: FloatArray
    """`[T, 3, cells]`: a bound on the model's error, and the target's least and greatest value."""


def project(
    features: MixtureFeatures, targets: FloatArray, firsts: IntArray, count: int = 1
) -> Projection:
    """Project `targets[T, S]`, each in `count` cells that begin at its entry of `firsts`."""
    tables, _, residuals, support, _, iota = features
    products = np.zeros((len(targets), len(tables), count if tables.shape[2] > 1 else 1))
    limits = np.empty((len(targets), 3, count))
    _project(tables, residuals, support, iota, targets, firsts, products, limits)
    return Projection(targets, firsts, products, limits)


@compiled(fastmath=REORDER)
def _project(
    tables: FloatArray,
    residuals: FloatArray,
    support: BoolArray,
    iota: float,
    targets: FloatArray,
    firsts: IntArray,
    products: FloatArray,
    limits: FloatArray,
) -> None:
    # Reading the tables is most of a plan's cost. So one pass serves two states, and two targets
    # t and u if they have the same cells. One that has no partner is repeated, with weight 0.
    states, t = targets.shape[1], 0
    while t < len(targets):
        u = t + 1 if t + 1 < len(targets) and firsts[t + 1] == firsts[t] else t
        first = firsts[t] if tables.shape[2] > 1 else 0
        for i in range(len(tables)):
            for s in range(0, states, 2):
                r = min(s + 1, states - 1)
                ts, tr = targets[t, s], targets[t, r] * (r - s)
                us, ur = targets[u, s] * (u - t), targets[u, r] * (r - s) * (u - t)
                for z in range(products.shape[2]):
                    # An unsigned index needs no test for wrapping, which would stop vectorisation.
                    cell = np.uint64(first + z)
                    at_s, at_r = tables[i, s, cell], tables[i, r, cell]
                    products[t, i, z] += ts * at_s + tr * at_r
                    products[u, i, z] += us * at_s + ur * at_r
        t = u + 1
    for t in range(len(targets)):
        first, square, least, most = firsts[t], 0.0, 0.0, 0.0
        for i in range(1, len(tables)):
            square += products[t, i, 0] * products[t, i, 0]
        norm = np.sqrt(square)  # Only shared tables have residuals, so the first cell's serves all.
        for z in range(limits.shape[2]):
            if z == 0 or len(support) > 1:
                row, least, most = first + z if len(support) > 1 else 0, np.inf, -np.inf
                for s in range(states):
                    if support[row, s]:
                        least, most = min(least, targets[t, s]), max(most, targets[t, s])
            limits[t, 0, z] = iota * (most - least) / 2 + residuals[first + z] * norm
            limits[t, 1, z], limits[t, 2, z] = least, most
