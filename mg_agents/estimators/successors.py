"""The distinct next states of a stream of transitions, in bounded memory."""

from typing import Any

import numpy as np

from mg_envs._support.arrays import FloatArray, IntArray, States

_FEWEST_PENDING = 1024


class Successors:
    """Sums rows of numbers by the state that each led to.

    This is exact up to `capacity` distinct states. Past that, an evenly spaced `capacity` of them
    are kept and every other state is counted as the nearest kept one.
    """

    def __init__(self, no_states: States, width: int, capacity: int) -> None:
        self._states, self._sums = [no_states], [np.empty((0, width))]
        self._capacity, self._pending = capacity, 0

    def add(self, states: Any, rows: FloatArray) -> None:
        """Add `rows[n, width]`, which led to `states`."""
        self._states.append(states)
        self._sums.append(rows)
        self._pending += len(states)
        # Merging only once the table has doubled keeps the time linear in the rows.
        if self._pending > max(len(self._states[0]), _FEWEST_PENDING):
            self.merged()

    def merged(self) -> tuple[States, FloatArray]:
        """Return the states, sorted, and the sum of the rows for each."""
        states, sums = np.concatenate(self._states), np.concatenate(self._sums)
        if len(states):
            points = states.reshape(len(states), -1)
            order = np.lexsort(points.T)
            is_new = np.append(True, (points[order[1:]] != points[order[:-1]]).any(axis=1))
            kept, owners = order[is_new], np.cumsum(is_new) - 1
            if len(kept) > self._capacity:
                kept = kept[np.arange(self._capacity) * len(kept) // self._capacity]
                owners = _nearest(points, kept)
                order = np.argsort(owners, kind="stable")
                owners = owners[order]
            begins = np.flatnonzero(np.diff(owners, prepend=-1))
            states, sums = states[kept[owners[begins]]], np.add.reduceat(sums[order], begins)
        self._states, self._sums, self._pending = [states], [sums], 0
        return states, sums


class AllStates(Successors):
    """`Successors` for a game that is small enough to keep a sum for every state."""

    def __init__(self, n_states: int, width: int) -> None:
        self._table = np.zeros((n_states, width))

    def add(self, states: States | slice, rows: FloatArray) -> None:
        if isinstance(states, slice):
            self._table[states] += rows
        else:
            np.add.at(self._table, states, rows)

    def merged(self) -> tuple[States, FloatArray]:
        return np.arange(len(self._table)), self._table.copy()


def _nearest(points: FloatArray, kept: IntArray) -> IntArray:
    """Return the position in `kept` of a near neighbour of each point, after standardising."""
    from scipy.spatial import KDTree

    spread = points.std(axis=0)
    scaled = points / np.where(spread > 0, spread, 1.0)
    # Allowing twice the least distance keeps the search quick in many dimensions.
    return np.asarray(KDTree(scaled[kept]).query(scaled, eps=1.0)[1])
