"""A table of dictionary-encoded columns, in which each distinct cell is parsed only once.

Each chunk of a column has its own dictionary. A column's *entries* are those dictionaries end to
end. Most functions compute a value for each entry, and `by_row` then spreads them over the rows.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, SupportsInt

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mg_envs._support.arrays import BoolArray, IntArray
from mg_envs.logs.reading.schema import Schema

_DISPENSABLE = ("episode", "step", "min_reward", "count", "done")


@dataclass(frozen=True)
class Table:
    """A table's columns by role, without the rows that are wholly empty.

    Attributes:
        schema: the roles that were found, with their headers as the table spells them.
        unused: the headers of the other columns.
        place: returns where a row is in the source, such as "log.csv, line 7".
        separator: the separator of a text file. It is empty for other sources.
        spare: for each unused header, a function that returns its column.
    """

    columns: Mapping[str, pa.ChunkedArray]
    schema: Schema
    unused: list[str]
    place: Callable[[int], str]
    separator: str
    spare: Mapping[str, Callable[[], pa.ChunkedArray]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def parts(self, kind: str) -> list[str]:
        """Return the roles of all the columns of one kind, such as "state" and "state 1"."""
        return [role for role in self.columns if role.partition(" ")[0] == kind]

    def only(self, *roles: str) -> "Table":
        """Return the table with only these columns."""
        return replace(self, columns={role: self.columns[role] for role in roles})

    def having(self, role: str, cells: pa.ChunkedArray, header: str) -> "Table":
        """Return the table with one more column."""
        schema = replace(self.schema, columns={**self.schema.columns, role: header})
        return replace(self, columns={**self.columns, role: cells}, schema=schema)

    def take(self, rows: IntArray) -> "Table":
        """Return the table with only these rows. Errors still name their original lines."""

        def part(column: Callable[[], pa.ChunkedArray]) -> Callable[[], pa.ChunkedArray]:
            return lambda: encoded(decoded(column()).take(rows))

        columns = {role: encoded(decoded(cells).take(rows)) for role, cells in self.columns.items()}
        spare, place = {header: part(column) for header, column in self.spare.items()}, self.place
        return replace(self, columns=columns, spare=spare, place=lambda row: place(int(rows[row])))

    def fault(self, row: SupportsInt, role: str, problem: str) -> ValueError:
        """Return the error for a bad cell."""
        value, header = self.columns[role][int(row)].as_py(), self.schema.columns[role]
        shown = "is empty" if value is None or not str(value).strip() else f"holds {value!r:.80}"
        if role in self.schema.optional and role in _DISPENSABLE:
            problem += f" To leave that column out, pass {role}=None."
        return ValueError(f"{self.place(int(row))}: column {header!r} {shown}. {problem}")

    def refuse(self, role: str, wrong: BoolArray, problem: str) -> None:
        """Raise an error at the first row whose entry is marked in `wrong`, if there is one."""
        if wrong.any():
            raise self.fault(int(by_row(self.columns[role], wrong).argmax()), role, problem)


def encoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a column with each chunk dictionary-encoded."""
    chunks = column.chunks or [pa.array([], column.type)]
    if pa.types.is_floating(column.type):
        # Measured numbers seldom repeat, so looking for the distinct ones would gain nothing.
        listed = (pa.DictionaryArray.from_arrays(np.arange(len(c)), c, safe=False) for c in chunks)
        return pa.chunked_array(listed)
    return pa.chunked_array([pc.dictionary_encode(c, null_encoding="encode") for c in chunks])


def decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a column's plain cells."""
    if not pa.types.is_dictionary(column.type):
        return column
    kind = column.type.value_type
    kind = pa.large_string() if kind == pa.string_view() else kind
    return pa.chunked_array([c.dictionary.cast(kind).take(c.indices) for c in column.chunks], kind)


def entries(column: pa.ChunkedArray) -> pa.Array:
    """Return the chunks' dictionaries end to end."""
    cells = pa.chunked_array([c.dictionary for c in column.chunks], column.type.value_type)
    return (cells.cast(pa.large_string()) if cells.type == pa.string() else cells).combine_chunks()


def by_row(column: pa.ChunkedArray, values: NDArray[Any]) -> NDArray[Any]:
    """Return each row's value, given one for each of the column's `entries`."""
    rows, row, entry = np.empty(len(column), values.dtype), 0, 0
    for chunk in column.chunks:
        # NumPy's default mode would write to a copy first.
        values[entry:].take(chunk.indices.to_numpy(), out=rows[row : row + len(chunk)], mode="clip")
        row, entry = row + len(chunk), entry + len(chunk.dictionary)
    return rows
