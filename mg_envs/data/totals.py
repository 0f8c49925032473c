"""Running totals of the rewards of each distinct transition, found through a hash table."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mg_envs._support.arrays import BoolArray, FloatArray, IntArray
from mg_envs._support.checks import frozen
from mg_envs._support.compiled import compiled
from mg_envs._support.limits import check_memory
from mg_envs.data.dataset import COLUMNS

_BATCH = 2**10
_SLOTS_PER_ENTRY = 4
_BYTES_PER_ENTRY = 216
"""Three times an entry's own size, since growing and sorting make copies."""

_BITS_KEPT = 36
_COLUMNS = ("steps", "states", "max_actions", "min_actions", "terminal", "next_states", "rewards")
_MIXER, _FOLD, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(29), np.uint64(32)

TOTALS = ("counts", "means", "scatter", "least", "most")
"""The statistics of an entry's rewards. The scatter Σ (r - mean)² is 0 only if all are equal."""


class Totals:
    """The hash table behind `Counts`. It holds the `TOTALS` of `entries` distinct transitions."""

    entries: int

    def __init__(self) -> None:
        self._allocate(2 * _BATCH)

    def add(self, *columns: ArrayLike | None) -> None:
        """Count rows of steps, states, max actions, min actions, terminal, next states, rewards."""
        arrays = [
            frozen(np.ascontiguousarray(column, COLUMNS[name]).view())
            for name, column in zip(_COLUMNS, columns, strict=True)
        ]
        row, scratch = 0, np.empty((_BATCH, 4), np.int64)
        while True:
            table = self._slots, self._keys, self._totals
            row, self.entries = _add(*table, scratch, self.entries, row, *arrays)
            if row == len(arrays[0]):
                return
            self._grow()

    def columns(self) -> dict[str, Any]:
        """Return the parts of the keys, each [n], and the "totals" [n, 5], in no set order."""
        return _unpacked(*self._keys[: self.entries].T) | {"totals": self._totals[: self.entries]}

    def sorted_columns(self, with_steps: bool) -> dict[str, Any]:
        """Return the parts of the keys and each of `TOTALS`, sorted by cell, step and outcome."""
        cells, outcomes = self._keys[: self.entries].T
        outcomes = outcomes if with_steps else outcomes % 2**33
        cells, outcomes, totals = merged(cells, outcomes, self._totals[: self.entries])
        return _unpacked(cells, outcomes) | dict(zip(TOTALS, totals, strict=True))

    def _allocate(self, room: int) -> None:
        check_memory("Counting the distinct transitions", _BYTES_PER_ENTRY * room, "Use less data.")
        # The entries lie in order of appearance, which keeps the common ones in the cache.
        self._keys, self._totals = np.zeros((room, 2), np.int64), np.zeros((room, len(TOTALS)))
        self._slots, self.entries = np.full(_SLOTS_PER_ENTRY * room, -1, np.int32), 0

    def _grow(self) -> None:
        """Double the room. Adding the old keys in order gives each the same place as before."""
        old = self.columns()
        self._allocate(2 * len(self._keys))
        self.add(*(old[name] for name in _COLUMNS[:-1]), np.zeros(len(old["totals"])))
        self._totals[: self.entries] = old["totals"]


def merged(
    major: IntArray, minor: IntArray, totals: FloatArray
) -> tuple[IntArray, IntArray, FloatArray]:
    """Sort entries by two keys, and join those that share both. Totals go from [n, 5] to [5, m].

    Means are rounded to 2⁻³⁶ of their standard deviation, and scatters to 36 bits. The last bits
    depend on the order of the rows, and would decide between tied strategies.
    """
    width = int(minor.max(initial=0)) + 1
    fits = (int(major.max(initial=0)) + 1) * width < 2**63  # One key sorts several times faster.
    order = (major * width + minor).argsort() if fits else np.lexsort((minor, major))
    major, minor, totals = major[order], minor[order], totals.take(order, axis=0).T.copy()
    is_new = np.ones(len(major), np.bool_)
    is_new[1:] = (major[1:] != major[:-1]) | (minor[1:] != minor[:-1])
    if not is_new.all():
        begins, owners = np.flatnonzero(is_new), np.cumsum(is_new) - 1
        (counts, means, scatter, least, most), major, minor = totals, major[begins], minor[begins]
        rows, offsets = np.add.reduceat(counts, begins), means - means[begins][owners]
        shift = np.add.reduceat(counts * offsets, begins) / rows
        scatter = np.add.reduceat(scatter + counts * (offsets - shift[owners]) ** 2, begins)
        least, most = np.minimum.reduceat(least, begins), np.maximum.reduceat(most, begins)
        totals = np.array([rows, means[begins] + shift, scatter, least, most])
    counts, means, scatter = totals[:3]
    varied = np.flatnonzero(scatter)
    mantissas, exponents = np.frexp(scatter[varied])
    scatter[varied] = np.ldexp(np.rint(np.ldexp(mantissas, _BITS_KEPT)), exponents - _BITS_KEPT)
    units = np.frexp(scatter[varied] / counts[varied])[1] // 2 - _BITS_KEPT
    means[varied] = np.ldexp(np.rint(np.ldexp(means[varied], -units)), units)
    return major, minor, totals


def _unpacked(cells: IntArray, outcomes: IntArray) -> dict[str, Any]:
    return {
        "states": cells >> 32,
        "max_actions": cells >> 16 & 0xFFFF,
        "min_actions": cells & 0xFFFF,
        "steps": outcomes >> 33,
        "terminal": (outcomes >> 32 & 1).astype(np.bool_),
        "next_states": outcomes & 0xFFFFFFFF,
    }


@compiled(error_model="numpy")
def _add(
    slots: IntArray,
    keys: IntArray,
    totals: FloatArray,
    scratch: IntArray,
    entries: int,
    begin: int,
    steps: IntArray,
    states: IntArray,
    max_actions: IntArray,
    min_actions: IntArray,
    terminal: BoolArray,
    next_states: IntArray,
    rewards: FloatArray,
) -> tuple[int, int]:
    """Add rows from `begin` until there is no room. Return the next row and the entries.

    Each of `slots` holds the number of an entry, or -1. Collisions go to the next free slot.
    Unsigned indices spare Numba a test for negative ones.
    """
    last = len(slots) - 1
    while (begin < len(rewards)) & (entries + _BATCH <= len(keys)):
        batch = range(min(_BATCH, len(rewards) - begin))
        # A loop without branches lets the processor wait for many reads of memory at once.
        for i in batch:
            row = np.uint64(begin + i)
            scratch[i, 0] = cell = states[row] * 2**32 + max_actions[row] * 2**16 + min_actions[row]
            scratch[i, 1] = outcome = steps[row] * 2**33 + terminal[row] * 2**32 + next_states[row]
            mixed = np.uint64(cell) * _MIXER
            slot = (
                np.int64(((mixed ^ mixed >> _FOLD) + np.uint64(outcome)) * _MIXER >> _HALF) & last
            )
            scratch[i, 2], scratch[i, 3] = slot, slots[slot]
        for i in batch:
            cell, outcome, slot, entry = scratch[i, 0], scratch[i, 1], scratch[i, 2], scratch[i, 3]
            reward = rewards[np.uint64(begin + i)]
            while (entry < 0) | (keys[entry, 0] != cell) | (keys[entry, 1] != outcome):
                # A slot that was free is read again, since an earlier row may have filled it.
                slot = (slot + (entry >= 0)) & last
                entry = slots[slot]
                if entry < 0:
                    slots[slot] = entry = entries
                    keys[entry, 0], keys[entry, 1] = cell, outcome
                    totals[entry, 3] = totals[entry, 4] = reward
                    entries += 1
            # Welford's update is used, because Σ r² would lose a small scatter to cancellation.
            own = np.uint64(entry)
            earlier, surprise = totals[own, 0], reward - totals[own, 1]
            move = surprise / (earlier + 1)
            totals[own, 0] = earlier + 1
            totals[own, 1] += move
            totals[own, 2] += earlier * move * surprise
            if surprise != 0:
                totals[own, 3] = min(totals[own, 3], reward)
                totals[own, 4] = max(totals[own, 4], reward)
        begin = min(begin + _BATCH, len(rewards))
    return begin, entries
