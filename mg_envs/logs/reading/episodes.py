"""Linking a log's rows into episodes, and sorting them into a canonical order."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from mg_envs._support.arrays import BoolArray, IntArray
from mg_envs._support.limits import MAX_HORIZON
from mg_envs.data.dataset import COLUMNS
from mg_envs.data.transitions import ends_by_the_clock
from mg_envs.logs.reading import cells
from mg_envs.logs.reading.columns import Table

END = -1
"""The next state of a row that ends its episode."""

_MANY_EPISODES = 10
_SURE_DROP = 4.0
"""A drop in rows of this many standard deviations is more than random sampling explains."""
REPEATED_STEP = "Its episode has that step twice. Give each episode its own id."
TOO_LONG = f"That episode is past the limit of {MAX_HORIZON:,} steps."

_NO_NEXT_STATE = "Name a column with step= or next_state=."
_BROKEN = "Check the spelling and the columns. If rows are missing in between, pass step=None."
_TIME_LIMIT = "Episodes end at a time limit, so the order matters. Name a column with step=."


def arrange(table: Table, columns: dict[str, Any]) -> IntArray | slice | None:
    """Add the implied steps and next states to `columns`. Return the order of play, if known."""
    states, next_states = columns["states"], columns.get("next_states")
    episodes, steps = columns.get("episodes"), columns.get("steps")
    if episodes is None:
        if "state" not in table.columns:
            _check_all_go_on(table, steps)
            columns["next_states"] = states.copy()
        elif next_states is None and steps is not None and steps.any():
            problem = "The next states are unknown. Name a column with next_state= or episode=."
            raise table.fault(int((steps > 0).argmax()), "step", problem)
        columns.setdefault("next_states", np.full_like(states, END))
        if next_states is None:
            columns.setdefault("steps", np.zeros_like(states))
        return None
    if steps is None:
        if next_states is not None and not _time_limited(states, next_states, episodes):
            return None
        columns["steps"] = steps = steps_from_order(table, episodes, next_states is None)
    order: IntArray | slice = slice(None)
    same = episodes[1:] == episodes[:-1]
    if not ((episodes[1:] > episodes[:-1]) | same & (steps[1:] >= steps[:-1])).all():
        _sort([episodes.copy(), steps.copy(), order := np.arange(len(steps))])
        same = np.diff(episodes[order]) == 0
    following, gaps = states[order][1:], np.diff(steps[order])

    def refuse(wrong: BoolArray, later: bool, role: str, problem: str) -> None:
        """Raise an error at the first or the `later` row of the topmost `wrong` pair."""
        if (wrong := wrong & same).any():
            rows = np.arange(len(states))[order][np.flatnonzero(wrong) + later]
            raise table.fault(rows.min(), role, problem)

    refuse(gaps == 0, True, "step", REPEATED_STEP)
    if next_states is None:
        columns["next_states"] = np.empty_like(states)
        columns["next_states"][order] = np.append(np.where(same, following, END), np.int32(END))
    else:
        timed = table.columns.keys() & {"step", "order"}
        remedy = _BROKEN if timed else _TIME_LIMIT
        broken = (next_states[order][:-1] != following) & (gaps == 1)
        refuse(broken, False, "next_state", f"Its next row has a different state. {remedy}")
    return order


def _check_all_go_on(table: Table, steps: IntArray | None) -> None:
    """Refuse a log without episodes whose last step has far fewer rows than its first."""
    if steps is None or "count" in table.columns:
        return
    rows = np.bincount(steps)
    if rows[0] - rows[-1] > _SURE_DROP * np.sqrt(rows[0] + rows[-1]):
        problem = (
            f"Only {rows[-1]:,} rows have that step, and {rows[0]:,} have the first, so episodes "
            "end at different steps. Name a column with episode= to show where each one ends."
        )
        raise table.fault(int(steps.argmax()), "step", problem)


def steps_from_order(table: Table, episodes: IntArray, implies_next: bool) -> IntArray:
    """Number each episode's rows from the top. An episode whose rows are scattered is refused."""
    starts = np.flatnonzero(np.diff(episodes, prepend=-1))
    lengths = np.diff(starts, append=len(episodes))
    if len(resumed := np.delete(starts, np.unique(episodes[starts], return_index=True)[1])):
        problem = "That episode's rows are scattered, so their order is unknown. "
        problem += _NO_NEXT_STATE if implies_next else _TIME_LIMIT
        raise table.fault(resumed[0], "episode", problem)
    if lengths.max() > MAX_HORIZON:
        raise table.fault(starts[lengths.argmax()], "episode", TOO_LONG)
    if implies_next and "state" in table.columns:
        states = cells.read_ids(table, "state", may_be_empty=True)
        check_direction(table, "episode", states, np.arange(len(states)), starts)
    return np.arange(len(episodes)) - np.repeat(starts, lengths)


def check_direction(
    table: Table, role: str, states: IntArray, order: IntArray, starts: IntArray
) -> None:
    """Refuse an `order` of the rows that seems to run backwards. Episodes begin at its `starts`."""
    firsts, lasts = order[starts], order[np.append(starts[1:], len(order)) - 1]
    if len(starts) >= _MANY_EPISODES and np.ptp(states[firsts]) and not np.ptp(states[lasts]):
        remedy = "Or reverse the rows." if role == "episode" else "It must rise as play goes on."
        problem = (
            "Every episode's last row has the same state and the first rows differ, as if the "
            f"newest rows were on top. {_NO_NEXT_STATE} {remedy}"
        )
        raise table.fault(lasts[0], role, problem)


def _time_limited(states: IntArray, next_states: IntArray, episodes: IntArray) -> bool:
    """Return whether the longest episodes end at a time limit, and not by the game's rules."""
    lengths = np.bincount(episodes)
    ended = (next_states == END) | ~np.isin(next_states, states)
    last = (lengths == lengths.max())[episodes] & ended
    all_end = last.sum() >= (lengths == lengths.max()).sum()
    return bool(all_end) and ends_by_the_clock(states, ended, last, np.ones(len(states)))


def sort_by_contents(columns: dict[str, Any]) -> None:
    """Sort the rows by all their columns, so that sums do not depend on the table's order."""
    distinct = pc.dictionary_encode(columns["rewards"])
    values, places = np.unique(np.asarray(distinct.dictionary), return_inverse=True)
    ranks = places.astype(np.min_scalar_type(-len(values)))[np.asarray(distinct.indices)]
    names = [*(name for name in COLUMNS if name in columns), *sorted(columns.keys() - COLUMNS)]
    _sort([*(columns[name] for name in names if name != "rewards"), ranks])
    columns["rewards"] = values[ranks]


def _sort(keys: Sequence[NDArray[Any]]) -> None:
    """Sort rows of whole numbers from 0 in place, with the first key the most significant."""
    widths = [int(key.max()).bit_length() for key in keys]
    if sum(widths) > 63:
        order = np.lexsort(keys[::-1])
        for key in keys:
            key[:] = key[order]
        return
    # Sorting each row as one number is far quicker than finding an order and then following it.
    packed: NDArray[Any] = np.zeros(len(keys[0]), np.int32 if sum(widths) < 32 else np.int64)
    for key, width in zip(keys, widths, strict=True):
        packed <<= width
        packed |= key
    packed.sort()
    for key, width in zip(keys[::-1], widths[::-1], strict=True):
        np.bitwise_and(packed, 2**width - 1, out=key, casting="unsafe")
        packed >>= width
