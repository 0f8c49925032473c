"""Finding the steps of a log whose rows are only ordered, have gaps or are partly left out."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mg_envs._support.arrays import BoolArray, IntArray
from mg_envs._support.limits import MAX_HORIZON
from mg_envs.logs.reading import cells
from mg_envs.logs.reading.columns import Table, decoded, encoded
from mg_envs.logs.reading.episodes import REPEATED_STEP, TOO_LONG, check_direction, steps_from_order
from mg_envs.logs.reading.selection import lacking, marked

ONLY_STATE = "start"
"""The state of a log that has no state column."""

_COUNTING, _ORDERING = 0.5, 0.25
"""The least share of rises by 1 in a column that counts moves, and the most in one that orders."""

_SURE_RISES = 10
_LONG_GAP, _FEW_ROWS = 5, 0.01
"""Steps are outliers if they exceed twice all others by this gap, in under this share of rows."""


def sequenced(table: Table, wanted: BoolArray, used: BoolArray) -> tuple[Table, dict[str, Any]]:
    """Return the rows marked `used`, and their episodes and steps.

    `wanted` marks the rows that passed the filter, including incomplete ones. Next states that come
    from the order of an episode are found before any row is left out. A row whose successor is
    unknown is left out too, so that no transition crosses a gap.
    """
    clock = next((role for role in ("step", "order") if role in table.columns), None)
    implied, whole = "next_state" not in table.columns, bool(used.all())
    if "episode" not in table.columns:
        table = table if whole else table.take(np.flatnonzero(used))
        if clock == "order" and implied and "state" in table.columns:
            raise ValueError("order= needs the episodes too. Name their column with episode=.")
        return table, {"steps": _counted_steps(table)} if clock == "step" else {}
    if clock is None and (whole or not implied):
        table = table if whole else table.take(np.flatnonzero(used))
        return table, {"episodes": cells.read_ids(table, "episode")}
    unsure = np.zeros(len(table), np.bool_)
    if not whole:
        placed, unsure = _placed(table, clock, wanted & ~used, used)
        rows = np.flatnonzero(placed)
        table, used, unsure = table.take(rows), used[rows], unsure[rows] & implied
    episodes = cells.read_ids(table, "episode")
    if clock is None:
        steps = steps_from_order(table, episodes, True)
    else:
        steps = _steps(table, clock, episodes)
    if whole and not (implied and _has_gaps(episodes, steps)):
        return table, {"episodes": episodes, "steps": steps}
    if implied:
        table, known = _with_successors(table, episodes, steps, unsure)
        used = used & known
    rows = np.flatnonzero(used)
    numbers = np.unique(episodes[rows], return_inverse=True)[1]
    return table.take(rows), {"episodes": numbers, "steps": steps[rows]}


def _counted_steps(table: Table) -> IntArray:
    steps = cells.read_whole_numbers(table, "step", MAX_HORIZON, np.int16)
    if steps.min() > 1:
        problem = "That is the smallest step. Count from 0 or from 1, or name the episodes too."
        raise table.fault(int(steps.argmin()), "step", problem)
    return _without_strays(table, steps - steps.min())


def _without_strays(table: Table, steps: IntArray) -> IntArray:
    """Refuse a few steps far past all others, which would set the horizon."""
    shown = np.flatnonzero(rows := np.bincount(steps))
    for usual in shown[:-1][np.diff(shown) > shown[:-1] + _LONG_GAP]:
        if rows[usual + 1 :].sum() < _FEW_ROWS * len(steps):
            problem = "That is far past the steps of all the other rows. Correct it."
            raise table.fault(int((steps > usual).argmax()), "step", problem)
    return steps


def _check_rising(table: Table, clock: str, episodes: IntArray, values: NDArray[Any]) -> None:
    """Refuse a column that counts down from the same value in every episode."""
    same = episodes[1:] == episodes[:-1]
    if same.sum() < _SURE_RISES or not (values[1:] < values[:-1])[same].all():
        return
    firsts, lasts = values[np.append(True, ~same)], values[np.append(~same, True)]
    if len(firsts) > _SURE_RISES and (firsts == firsts[0]).all() and (lasts != lasts[0]).any():
        problem = "It counts down from there in every episode, and must rise as play goes on."
        raise table.fault(0, clock, problem)


def _placed(
    table: Table, clock: str | None, skipped: BoolArray, used: BoolArray
) -> tuple[BoolArray, BoolArray]:
    """Return masks of the rows with a known episode and order, and of those before a lost row."""
    ids = cells.read_ids(table, "episode", may_be_empty=True)
    no_episode = lacking(table, "episode") & ~used
    no_time = lacking(table, clock) & ~used if clock else no_episode
    placed = np.isin(ids, ids[used]) & ~no_episode & ~no_time
    lost, rows = skipped & (no_episode | no_time), np.flatnonzero(placed)
    unsure = np.zeros(len(table), np.bool_)
    in_file_order = np.count_nonzero(np.diff(ids[rows])) + 1 == len(np.unique(ids[rows]))
    if in_file_order and clock:
        order = cells.read_order(table.take(rows), clock)
        in_file_order = bool((order[1:] > order[:-1])[np.diff(ids[rows]) == 0].all())
    if in_file_order:
        above = rows.searchsorted(np.flatnonzero(lost)) - 1
        unsure[rows[above[above >= 0]]] = True
    elif (lost & no_episode).any() and "next_state" not in table.columns:
        problem = "The rows are in no order, so it could belong to any episode. Fill it in."
        raise table.fault((lost & no_episode).argmax(), "episode", problem)
    else:
        unsure = np.isin(ids, ids[lost])
    return placed, unsure


def _steps(table: Table, clock: str, episodes: IntArray) -> IntArray:
    """Return steps counted from 0. Gaps are kept only if the column counts the moves."""
    values = cells.read_order(table, clock)
    _check_rising(table, clock, episodes, values)
    kind = values.dtype.kind
    counts = clock == "step" and (kind == "i" or (kind == "f" and not (values % 1).any()))
    from_start = counts and values.min() in (0, 1) and values.max() <= MAX_HORIZON
    if from_start and not _has_gaps(episodes, steps := (values - values.min()).astype(np.int16)):
        return steps
    order = np.lexsort((values, episodes))
    same, ranked = np.diff(episodes[order]) == 0, values[order]
    if (tied := same & (ranked[1:] == ranked[:-1])).any():
        raise table.fault(order[1:][tied].min(), clock, REPEATED_STEP)
    rises = np.diff(ranked) if counts else np.ones(len(same), np.int64)
    all_differ = from_start and len(np.unique(values)) == len(values)
    if all_differ and len(values) == np.ptp(values) + 1 and episodes.any():
        counts = False  # It numbers all the table's rows, and none is missing.
    if counts and _counts_moves(table, order, same, rises, from_start):
        if from_start and not (all_differ and episodes.any()):
            return _without_strays(table, steps)
    else:
        rises = np.ones(len(same), np.int64)
    totals = np.append(0, np.cumsum(rises * same))
    totals -= np.maximum.accumulate(totals * np.append(True, ~same))
    if totals.max() >= MAX_HORIZON:
        raise table.fault(order[totals.argmax()], "episode", TOO_LONG)
    if "next_state" not in table.columns and "state" in table.columns:
        states = cells.read_ids(table, "state", may_be_empty=True)
        check_direction(table, clock, states, order, np.flatnonzero(totals == 0))
    steps = np.empty(len(order), np.int16)
    steps[order] = totals
    return _without_strays(table, steps)


def _counts_moves(
    table: Table, order: IntArray, same: BoolArray, rises: NDArray[Any], from_start: bool
) -> bool:
    """Return whether a rise of more than 1 in the step column means that rows are missing."""
    if not same.any() or (share := np.mean(rises[same] == 1)) >= _COUNTING:
        return True
    if "next_state" in table.columns:
        here, there = (
            decoded(table.columns[role]).cast(pa.large_string()).fill_null("").take(rows)
            for role, rows in (("state", order[1:]), ("next_state", order[:-1]))
        )
        chained = np.asarray(pc.equal(here, there))[same].mean() > _COUNTING
        return from_start and bool(share >= _ORDERING or not chained)
    # However many rows are lost at random, the commonest rise of a counter is 1.
    counts = np.unique(rises[same], return_counts=True)[1]
    thinned = from_start and share * same.sum() >= max(0.8 * counts.max(), _SURE_RISES)
    if (share >= _ORDERING or thinned) and "state" in table.columns:
        raise table.fault(
            order[1:][same & (rises > 1)].min(),
            "step",
            "Its episode lacks the step before, and many others have gaps too. If no row is "
            "missing and the column only orders them, name it with order=. Otherwise add a "
            "next-state column.",
        )
    return False


def _has_gaps(episodes: IntArray, steps: IntArray) -> bool:
    lengths, last = np.bincount(episodes), np.zeros(episodes.max() + 1, steps.dtype)
    np.maximum.at(last, episodes, steps)
    return bool((last >= lengths).any())


def _with_successors(
    table: Table, episodes: IntArray, steps: IntArray, unsure: BoolArray
) -> tuple[Table, BoolArray]:
    """Add the column of next states, and return the rows for which it is known."""
    order = np.lexsort((steps, episodes))
    same, adjacent = np.diff(episodes[order]) == 0, np.diff(steps[order]) == 1
    if "state" not in table.columns:
        only = pa.chunked_array([pa.repeat(ONLY_STATE, len(table))])
        table, adjacent = table.having("state", encoded(only), "state"), same
    following, known = np.full(len(order), -1), ~unsure
    following[order[:-1][same]] = order[1:][same]
    known[order[:-1]] &= ~same | (adjacent & ~marked(table, "state")[order[1:]])
    column = decoded(table.columns["state"]).take(pa.array(following, mask=following < 0))
    return table.having("next_state", encoded(column), table.schema.columns["state"]), known
