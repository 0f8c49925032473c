"""Which rows of a table are read: those that pass a filter, and have the cells that are needed."""

import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mg_envs._support.arrays import BoolArray
from mg_envs._support.checks import unknown_name
from mg_envs.data.names import clean
from mg_envs.logs.reading import cells
from mg_envs.logs.reading.columns import Table, by_row, entries

Filter: TypeAlias = str | Sequence[str] | Mapping[str, object] | None

_CONDITION = re.compile(r"(.+?)(!=|<=|>=|==?|<|>)(.*)", re.DOTALL)
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_MARKER = r"(?i)^(#?n/?a|<na>|nan|nat|null|\?|\\n|#[\w/]+[!?])?$"
_NO_NUMBER = rf"{_MARKER}|^(none|missing|unknown|[-–—.]+)$"
_NUMERIC = ("reward", "min_reward", "step", "order", "count", "done", "covariates")


class Condition(NamedTuple):
    """A filter on one column. `sign` is "=" or "!=" for a list of values, or a comparison."""

    column: str
    sign: str
    values: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.column}{self.sign}{','.join(self.values)}"


def conditions(where: Filter) -> list[Condition]:
    """Parse conditions such as "down=1,2" and "year>=2019", or a dictionary of allowed values."""
    if isinstance(where, Mapping):
        return [Condition(str(column), "=", _listed(values)) for column, values in where.items()]
    found = []
    for text in [where] if isinstance(where, str) else where or ():
        if not (isinstance(text, str) and (match := _CONDITION.fullmatch(text))):
            raise ValueError(
                f"where= holds {text!r:.80}, expected a column, a sign and a value, such as "
                "'season=2023,2024', 'play!=punt' or 'yards<=10'."
            )
        values = [match[3]] if match[2] in _COMPARISONS else match[3].split(",")
        found.append(Condition(match[1].strip(), match[2].replace("==", "="), _listed(values)))
    return found


def _listed(values: object) -> tuple[str, ...]:
    if isinstance(values, Iterable) and not isinstance(values, str):
        return tuple(map(clean, values))
    return (clean(values),)


def passing(table: Table, role: str, condition: Condition) -> BoolArray:
    """Return a mask of the rows that meet a condition. An empty cell fails every comparison."""
    if condition.sign in _COMPARISONS:
        return _compared(table, role, condition)
    coded = cells.read_labels(table, role, may_be_empty=True)
    names, whole = np.array(coded.names, object), ",".join(condition.values)
    numbers = np.asarray(pd.to_numeric(names, errors="coerce"))
    chosen = np.zeros(len(names), np.bool_)
    for value in [whole] if whole in coded.names else condition.values:
        same = names == value
        # A data frame turns a column of whole numbers with gaps into 3.0, 4.0, ...
        same = same if same.any() else numbers == pd.to_numeric(value, errors="coerce")
        if not same.any():
            problem = unknown_name("value", value, filter(None, coded.names))
            raise ValueError(f"No row of column {condition.column!r} fits where=. {problem}")
        chosen |= same
    return by_row(table.columns[role], (chosen ^ (condition.sign == "!="))[coded.codes])


def _compared(table: Table, role: str, condition: Condition) -> BoolArray:
    filled = np.flatnonzero(~marked(table, role, _NO_NUMBER))
    values = cells.read_order(table.take(filled).only(role), role)
    (limit,) = cells.as_times(condition.values) if values.dtype.kind in "mM" else [None]
    if limit is None:
        limit = pd.to_numeric(condition.values[0], errors="coerce")
    if pd.isna(limit) or np.asarray(limit).dtype.kind not in values.dtype.kind + "if":
        raise ValueError(f"In where=, {str(condition)!r:.80} has the wrong kind of number or date.")
    passed = np.zeros(len(table), np.bool_)
    passed[filled] = _COMPARISONS[condition.sign](values, limit)
    return passed


def marked(table: Table, role: str, pattern: str = "^$") -> BoolArray:
    """Return a mask of the rows whose cell matches `pattern`, or by default is empty."""
    text = pc.utf8_trim_whitespace(entries(table.columns[role]).cast(pa.large_string()))
    matches = pc.match_substring_regex(text.fill_null(""), pattern)
    return by_row(table.columns[role], np.asarray(matches))


def lacking(table: Table, role: str, exact_labels: bool = False) -> BoolArray:
    """Return a mask of the rows whose cell is empty, or holds a marker such as NA."""
    kind = role.partition(" ")[0]
    if kind in _NUMERIC:
        return marked(table, role, _NO_NUMBER)
    found = marked(table, role) if exact_labels else marked(table, role, _MARKER)
    return marked(table, role) if kind == "state" and once_an_episode(table, found) else found


def once_an_episode(table: Table, chosen: BoolArray) -> bool:
    """Return whether each episode has exactly one `chosen` row, as its first state could be NA."""
    if "episode" not in table.columns:
        return False
    ids = cells.read_ids(table, "episode", may_be_empty=True)
    return bool((np.bincount(ids, chosen)[ids[~marked(table, "episode")]] == 1).all())


def incomplete(table: Table, exact_labels: bool) -> BoolArray:
    """Return a mask of the rows that lack a needed value. A next state may be wholly empty."""
    found = np.zeros(len(table), np.bool_)
    for role in table.columns:
        if not role.startswith(("where", "compare", "next_state")):
            found |= lacking(table, role, exact_labels)
    if len(parts := table.parts("next_state")) > 1:
        empty = np.array([lacking(table, role, exact_labels) for role in parts])
        found |= empty.any(axis=0) & ~empty.all(axis=0)
    return found
