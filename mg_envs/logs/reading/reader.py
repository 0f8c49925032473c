"""`read_log`, which turns a user's table of two-sided play into a dataset."""

import inspect
from collections.abc import Mapping, Sequence
from types import EllipsisType, SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs._support.checks import behind
from mg_envs._support.limits import check_memory
from mg_envs._support.progress import progress
from mg_envs.data.dataset import BYTES_PER_ROW, Dataset
from mg_envs.logs.doubts import groups_differ
from mg_envs.logs.reading import cells, roles, selection, weights
from mg_envs.logs.reading.columns import Table, by_row
from mg_envs.logs.reading.endings import with_endings
from mg_envs.logs.reading.episodes import arrange, sort_by_contents
from mg_envs.logs.reading.joining import with_joined_ids, with_joined_states
from mg_envs.logs.reading.labelling import labelled, mark_ends
from mg_envs.logs.reading.selection import Condition, Filter
from mg_envs.logs.reading.sequence import sequenced
from mg_envs.logs.reading.tables import read_table

Header: TypeAlias = str | EllipsisType | None
Headers: TypeAlias = Header | Sequence[str]
Covariates: TypeAlias = str | Sequence[str] | Mapping[str, Sequence[float] | None] | None

_CELL = ("states", "max_actions", "min_actions")


def read_log(
    path: Any,
    *,
    max_action: Header = ...,
    min_action: Header = ...,
    reward: Header = ...,
    state: Headers = ...,
    next_state: Headers = ...,
    episode: Headers = ...,
    step: Header = ...,
    order: str | None = None,
    count: Header = ...,
    group: str | Sequence[str] | None = None,
    covariates: Covariates = None,
    done: Header = ...,
    min_reward: Header = ...,
    where: Filter = None,
    skip_incomplete: bool = False,
    assume_representative: bool = False,
    game: Any = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    exact_labels: bool = False,
    exact_rewards: bool = False,
) -> Dataset:
    """Read a table with one move in each row, and return it as a `Dataset`.

    The arguments from `max_action` to `min_reward` name the table's columns. Where the default is
    `...`, a column with the argument's own name is used if there is one, and None ignores that
    column. The result does not depend on the order of the rows. Episodes end in an extra state with
    the label "". The dataset's `provenance` lists the `columns` that were used, the
    `unused_columns`, and how many rows were `left_out`.

    Args:
        path: a CSV, TSV, .xlsx, Parquet or Feather file, a data frame, or a dictionary of columns.
        max_action: the action of the player who wants high rewards.
        min_action: the opponent's action.
        reward: the max player's reward.
        state: one column or several, which give labels like "balls=1, strikes=2". Without it, the
            game has one state.
        next_state: empty where the episode ends. Without it, a row leads to the next row of its
            `episode`. With neither, every row is a whole episode.
        episode: one or several columns whose values the rows of an episode share.
        step: a number, date or time that rises within an episode. If it counts the moves, a gap
            means that rows are missing, and a row whose next state is then unknown is left out.
        order: like `step`, except that a gap never means a missing row.
        count: how many plays a row stands for.
        group: marks rows that may depend on each other, such as one kicker's.
        covariates: numeric columns whose ranges become part of the state. Each is cut into four
            ranges, or at the points that a dictionary gives for it.
        done: true where the game ended, whatever `next_state` holds. By default it is a column with
            a header such as "done", "terminal" or "terminated".
        min_reward: the min player's reward, to check that the two rewards have a constant sum.
        where: conditions that a row must all meet, such as "season=2023,2024", "play!=punt" and
            "yards<=10". It may also be a dictionary of columns and their allowed values.
        skip_incomplete: leave out the rows that lack a value, instead of raising an error.
        assume_representative: state that whether a row was left out has nothing to do with how its
            move turned out. A log that lost rows can be certified only then.
        game: a game, environment or `Knowledge` whose labels or indices the table uses.
        decimal: the decimal mark, "." or ",". It is needed only for ambiguous numbers like 1,234.
        encoding: the encoding of a text file.
        sheet: the sheet to read, if a workbook has several.
        exact_labels: accept every label as it is, even a likely typo or a rare "NA".
        exact_rewards: state that the rewards of rows with a `count` are not averages.

    Raises:
        ValueError: if the table is malformed or ambiguous. The message names the line and the fix.
    """
    return read_with_columns(extra=(), **locals())[0]


class Extra(NamedTuple):
    """A further column: each row's code, and the number behind each code if it is numeric."""

    codes: IntArray
    numbers: FloatArray | None


def read_with_columns(
    path: Any, extra: Sequence[str], **options: Any
) -> tuple[Dataset, list[Extra]]:
    """Return what `read_log` does with these options, and also the columns named in `extra`."""
    bound = inspect.signature(read_log).bind(path, **options)
    bound.apply_defaults()
    given = SimpleNamespace(**bound.arguments)
    named = [given.covariates] if isinstance(given.covariates, str) else given.covariates or ()
    cuts = dict(named) if isinstance(named, Mapping) else dict.fromkeys(named)
    filters, game = selection.conditions(given.where), behind(given.game, "game")
    known = getattr(game, "knowledge", game)
    others = {"covariates": [*cuts], "where": [f.column for f in filters], "compare": [*extra]}
    with progress(None, "Reading the log", total=3, unit=" stages") as bar:
        table = read_table(path, roles.schema_of(given, others))
        roles.check_roles(table, known)
        table = with_endings(table, given.done, given.skip_incomplete)
        table = weights.settle_count(table, declined=given.count is None)
        provenance = roles.origin(path, table) | roles.filtering(table, filters)
        bar.update()
        joins_states = len(table.parts("state")) > 1 or cuts  # Joining checks their spelling.
        checked = ["max_action", "min_action"] + ["state"] * (not joins_states)
        table, columns, notes = _rows_in_use(table, given, filters, list(cuts.values()))
        columns |= _numeric_columns(table, columns.get("episodes"))
        numbers = {role: _extra(table, role, columns) for role in table.parts("compare")}
        checked *= known is None and not given.exact_labels
        labels = labelled(table, columns, game, checked)
        bar.update()
        play_order = arrange(table, columns)
        del table  # This frees its memory before the sorting.
        labels = mark_ends(columns, labels, known)
        if "counts" in columns:
            notes["averages"] = _repeat_rows(columns) and not given.exact_rewards
        notes["groups_differ"] = "groups" in columns and groups_differ(
            *(columns[name] for name in ("groups", "rewards", *_CELL))
        )
        if play_order is None:
            sort_by_contents(columns)
        else:
            columns = {name: column[play_order] for name, column in columns.items()}
        extras = [Extra(columns.pop(role), own) for role, own in numbers.items()]
        provenance |= {name: note for name, note in notes.items() if note}
        return Dataset.adopting(**columns, labels=labels, provenance=provenance), extras


def _rows_in_use(
    table: Table, given: SimpleNamespace, filters: Sequence[Condition], cuts: Sequence[Any]
) -> tuple[Table, dict[str, Any], dict[str, Any]]:
    """Return the rows to keep, their episodes and steps, and notes for the provenance."""
    table = with_joined_ids(with_joined_ids(table, "episode"), "group")
    wanted = np.ones(len(table), np.bool_)
    for role, condition in zip(table.parts("where"), filters, strict=True):
        wanted &= selection.passing(table, role, condition)
    used = wanted.copy()
    if given.skip_incomplete:
        used &= ~selection.incomplete(table, given.exact_labels)
    left_out = {"filtered": len(table) - wanted.sum(), "incomplete": wanted.sum() - used.sum()}
    if "count" in table.columns:
        used[used] = cells.read_numbers(table.take(np.flatnonzero(used)), "count") != 0
    if not used.any():
        empty = (role for role in table.columns if selection.lacking(table, role).all())
        causes = (f" Column {table.schema.columns[role]!r:.60} has no values." for role in empty)
        raise ValueError(_nothing_left(left_out) + next(causes, ""))
    table, ranges = with_joined_states(table, used, cuts, given.exact_labels)
    table, columns = sequenced(table, wanted, used)
    left_out["before a gap"] = used.sum() - len(table)
    if not len(table):
        raise ValueError(_nothing_left(left_out))
    notes = {
        "covariates": ranges,
        "left_out": {why: int(rows) for why, rows in left_out.items() if rows},
        "representative": bool(given.assume_representative) and any(left_out.values()),
    }
    return table, columns, notes


def _extra(table: Table, role: str, columns: dict[str, Any]) -> FloatArray | None:
    """Add a column's codes to `columns`. If it is mostly numeric, return each code's number."""
    columns[role] = codes = cells.read_ids(table, role, may_be_empty=True)
    numbers = np.empty(codes.max() + 1)
    numbers[codes] = by_row(table.columns[role], cells.parse_numbers(table, role))
    finite = np.isfinite(numbers)
    return np.where(finite, numbers, np.nan) if finite.mean() > 0.5 else None


def _nothing_left(left_out: Mapping[str, Any]) -> str:
    reasons = ", ".join(f"{rows:,} {why}" for why, rows in left_out.items() if rows)
    return f"No row of the log is left: {reasons or 'every count is 0'}."


def _numeric_columns(table: Table, episodes: IntArray | None) -> dict[str, Any]:
    """Return a dataset's rewards, and its groups and counts if the table has them."""
    columns: dict[str, Any] = {"rewards": cells.read_numbers(table, "reward")}
    if "min_reward" in table.columns:
        _check_sums(table, columns["rewards"], cells.read_numbers(table, "min_reward"))
    if "count" in table.columns:
        columns["counts"] = cells.read_whole_numbers(table, "count", weights.MOST_PLAYS, np.int64)
    if "group" in table.columns:
        columns["groups"] = groups = cells.read_ids(table, "group")
        if episodes is not None:
            firsts = np.unique(episodes, return_index=True)[1]
            if (strays := groups != groups[firsts][episodes]).any():
                problem = "Its episode began in another group. Keep each episode in one group."
                raise table.fault(int(strays.argmax()), "group", problem)
    return columns


def _repeat_rows(columns: dict[str, Any]) -> bool:
    """Give each play a row of its own. Return whether the rewards look like averages."""
    counts = columns.pop("counts")
    remedy = "Is it the right column? If so, divide the counts by a common factor."
    check_memory(f"Counts of {counts.sum():,} plays", 3 * BYTES_PER_ROW * counts.sum(), remedy)
    averages = weights.like_averages(columns["rewards"], *(columns[name] for name in _CELL))
    columns |= {name: column.repeat(counts) for name, column in columns.items()}
    return averages and bool(counts.max() > 1)


def _check_sums(table: Table, own: FloatArray, other: FloatArray) -> None:
    sums = own + other
    usual = float(np.median(sums))
    # Single precision is the coarsest in which rewards are commonly stored.
    if (wrong := np.abs(sums - usual) > 1e-6 * np.abs([own, other]).max()).any():
        row = int(wrong.argmax())
        raise table.fault(
            row,
            "min_reward",
            f"The two rewards sum to {sums[row]:g} here and to {usual:g} elsewhere, so the game is "
            "not zero-sum. If the players compete for the difference, log that as the reward.",
        )
