"""Reading the cells of a column as labels, numbers, dates or times."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs._support.checks import unknown_name
from mg_envs.data.export import unescaped
from mg_envs.data.names import clean
from mg_envs.logs.reading.columns import Table, by_row, entries

_NUMBER = (
    r"^[-+]?((\d+|[1-9]\d{{0,2}}([{group} ']\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"
)
_LARGEST = 1e50
"""Larger numbers are refused, since their variances and the squares of those would overflow."""

FILL_IN = "Fill it in, or skip and count such rows with skip_incomplete=True."
_TYPESET = {"\u2212": "-", "[\u00a0\u202f\u2009\u2019]": " ", r"^\((.*)\)$": r"-\1"}
"""Plain forms of a typeset minus, of spaces between thousands, of (3) for -3, and of booleans."""
_TYPESET |= {"(?i)^true$": "1", "(?i)^false$": "0"}
"""A true minus sign, the marks that group thousands, an accountant's negative, and booleans."""


class Coded(NamedTuple):
    """A column of labels: its i-th entry is `names[codes[i]]`. An empty cell's name is ""."""

    names: list[str]
    codes: IntArray


def read_labels(table: Table, role: str, *, may_be_empty: bool = False) -> Coded:
    """Return a column as labels. Only `clean` and the removal of an escape mark change the text."""
    distinct = pc.dictionary_encode(entries(table.columns[role]), null_encoding="encode")
    names = ["" if c is None else unescaped(clean(c)) for c in distinct.dictionary.to_pylist()]
    codes = np.asarray(distinct.indices)
    for code, name in enumerate(names):
        if not name and not may_be_empty:
            table.refuse(role, codes == code, FILL_IN)
        if table.separator and name.count(table.separator) >= 2 and len(name.splitlines()) > 1:
            problem = "It looks like several rows inside one pair of quotes. Close the first quote."
            table.refuse(role, codes == code, problem)
    return Coded(names, codes)


def whole_like(column: Coded, other: Coded) -> Coded:
    """Read 3.0 as 3 if `other` holds whole numbers: gaps turn a data frame's column into floats."""

    def has(coded: Coded, pattern: str) -> bool:
        return any(re.fullmatch(pattern, name) for name in coded.names)

    if has(column, r"-?\d+") or has(other, r"-?\d+\.0") or not has(other, r"-?\d+"):
        return column
    return column._replace(names=[re.sub(r"^(-?\d+)\.0$", r"\1", name) for name in column.names])


def read_ids(table: Table, role: str, *, may_be_empty: bool = False) -> IntArray:
    """Return a number for each row's value. Shorter values come first, so that 9 is before 10."""
    text = entries(table.columns[role]).cast(pa.large_string()).fill_null("")
    trimmed = pc.dictionary_encode(pc.utf8_trim_whitespace(text))
    names, codes = trimmed.dictionary, np.asarray(trimmed.indices)
    lengths = np.asarray(pc.binary_length(names))
    table.refuse(role, (lengths[codes] == 0) & (not may_be_empty), FILL_IN)
    keys = [("length", "ascending"), ("name", "ascending")]
    order = pc.sort_indices(pa.table({"length": lengths, "name": names}), keys)
    return by_row(table.columns[role], np.argsort(np.asarray(order))[codes])


def indices(
    table: Table, role: str, coded: Coded, known: Sequence[str], dtype: type = np.int32
) -> IntArray:
    """Return the index of each row's label in `known`, or -1 for an empty cell."""
    place = {clean(name): i for i, name in enumerate(known)} | {"": -1}
    # A data frame turns a column of whole numbers with gaps into 3.0, 4.0, ...
    found = [place.get(name, place.get(name.removesuffix(".0") or name)) for name in coded.names]
    if None in found:
        code = found.index(None)
        problem = str(unknown_name("label", coded.names[code], known))
        table.refuse(role, coded.codes == code, problem)
    return by_row(table.columns[role], np.array(found, dtype)[coded.codes])


def read_numbers(table: Table, role: str) -> FloatArray:
    """Return a column as finite numbers, or raise an error at the first cell that is not one."""
    return by_row(table.columns[role], _numbers(table, role))


def read_whole_numbers(table: Table, role: str, largest: int, dtype: type = np.int32) -> IntArray:
    """Return a column as whole numbers from 0 to `largest`."""
    numbers = _numbers(table, role)
    wrong = (numbers < 0) | (numbers > largest) | (numbers != np.floor(numbers))
    table.refuse(role, wrong, f"Expected a whole number from 0 to {largest:,}.")
    return by_row(table.columns[role], numbers.astype(dtype))


def read_order(table: Table, role: str) -> NDArray[Any]:
    """Return a column of numbers, or of dates or times, as values that can be compared."""
    column = table.columns[role]
    if not pa.types.is_floating((cells := entries(column)).type):
        with suppress(pa.ArrowInvalid):  # A float would round long ids and nanoseconds.
            whole = np.asarray(cells.cast(pa.int64()))
            small = ((whole >= 0) & (whole < 2**14)).all()
            return by_row(column, whole.astype(np.int16) if small else whole)
        if pc.match_substring_regex(
            cells, r"\d[-:/]\d|\d\.\d+\.\d{4}|[a-zA-Z]{3}.* \d{4}"
        ).true_count:
            times = as_times(cells.to_pylist())
            problem = "Expected a number, a date such as 2024-03-31 18:05, or a time such as 12:05."
            table.refuse(role, np.isnat(times), problem)
            return by_row(column, times)
    return read_numbers(table, role)


def as_times(texts: Sequence[str]) -> NDArray[Any]:
    """Parse ISO dates or clock times. Anything else, such as 01/02/2024, becomes NaT."""
    cells = pd.Series(texts, dtype="string").str.strip()
    if cells.str.fullmatch(r"\d+(:\d\d){1,2}(\.\d+)?").fillna(False).mean() > 0.5:
        hours = cells.where(cells.str.count(":") != 1, "0:" + cells)
        return np.asarray(pd.to_timedelta(hours, errors="coerce"))
    dates = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
    return np.asarray(dates.dt.tz_localize(None))


def _numbers(table: Table, role: str) -> FloatArray:
    numbers = parse_numbers(table, role)
    remedy = FILL_IN
    if np.isnan(numbers).all():
        remedy = "No entry of this column is a number. Write each of them as one."
    table.refuse(role, np.isnan(numbers), f"Expected a number, such as 0 or -1.5. {remedy}")
    table.refuse(role, np.abs(numbers) > _LARGEST, f"Expected a number up to {_LARGEST:g} in size.")
    return numbers


def parse_numbers(table: Table, role: str) -> FloatArray:
    """Return the number that each of a column's entries stands for, or NaN."""
    cells, mark, numbers = entries(table.columns[role]), table.schema.decimal, None
    if mark is None and table.separator in (",", ""):
        mark = "."
    # With another separator, 1.500 may mean 1500, unless a cell such as 0.25 rules that out.
    if (
        cells.type == pa.float64()
        or mark == "."
        or (not mark and _shows_a_decimal_point(cells[:1000]))
    ):
        with suppress(pa.ArrowInvalid):
            numbers = np.asarray(cells.cast(pa.float64()))
    if numbers is None:
        numbers = _parse_formatted(table, role, cells)
    return numbers + 0.0  # Adding 0 turns -0 into 0.


def _shows_a_decimal_point(cells: pa.Array) -> bool:
    return pc.match_substring_regex(cells, _NUMBER.format(mark=",", group=".")).false_count > 0


def _parse_formatted(table: Table, role: str, cells: pa.Array) -> FloatArray:
    """Parse numbers with decimal commas, grouped thousands or typeset signs. Others become NaN."""
    distinct = pc.dictionary_encode(cells)
    text, codes = pc.utf8_trim_whitespace(distinct.dictionary), np.asarray(distinct.indices)
    for typeset, plain in _TYPESET.items():
        text = pc.replace_substring_regex(text, typeset, plain)

    def reading(mark: str) -> FloatArray:
        group = "," if mark == "." else "."
        valid = pc.match_substring_regex(text, _NUMBER.format(mark=mark, group=group))
        bare = pc.replace_substring_regex(pc.if_else(valid, text, None), f"[{group} ']", "")
        return np.asarray(pc.cast(pc.replace_substring(bare, mark, "."), pa.float64()))[codes]

    if table.schema.decimal:
        return reading(table.schema.decimal)
    point, comma = reading("."), reading(",")
    if np.isnan(point).any() or np.isnan(comma).any():
        return min(point, comma, key=lambda read: by_row(table.columns[role], np.isnan(read)).sum())
    entry = (point != comma).argmax()
    problem = (
        f"That is {point[entry]:g} with a decimal point and {comma[entry]:g} with a decimal comma, "
        "and no other cell tells which. Pass decimal='.' or decimal=','."
    )
    table.refuse(role, point != comma, problem)
    return point
