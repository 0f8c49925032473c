"""Separating a few huge targets, such as a forfeit of -1e6, from the rest, which is the bulk.

A prior that is fitted to all cells would take its scale from them and be useless for the rest.
"""

import numpy as np

from mg_agents import tuning
from mg_envs._support.arrays import FloatArray


def fences(values: FloatArray) -> tuple[float, float] | None:
    """Return the range of the bulk of `values[n]`, or None if nothing lies far outside it.

    The bulk holds at least half of the values that differ from the median, so a rare win among
    zeros is not an outlier. It ends at the first large jump in the distances from the median.
    """
    if len(values) < 3:
        return None
    offsets = values - np.partition(values, len(values) // 2)[len(values) // 2]
    distances = np.abs(offsets)
    distances = np.sort(distances[distances > 1e-12 * np.abs(values).max()])
    upper = distances[(len(distances) - 1) // 2 :]
    jumps = np.flatnonzero(upper[1:] > tuning.OUTLIER_JUMP * upper[:-1])
    if not len(jumps):
        return None
    bulk = values[np.abs(offsets) <= upper[jumps[0]]]
    return float(bulk.min()), float(bulk.max())
