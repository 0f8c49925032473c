"""What the reader must be told about a table."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Schema:
    """Which column plays which role, and how text is read.

    Attributes:
        columns: the header for each role. Once a table is read, its columns go by their roles.
            A role's further columns are numbered: "state", "state 1", "state 2".
        optional: the roles whose column the table need not have.
        decimal: "." or ",", or None to infer the decimal mark from the numbers.
        shared: the roles whose column may have another role too.
        short_rows: whether a line with too few cells counts as a row of missing values.
    """

    columns: Mapping[str, str]
    optional: frozenset[str] = frozenset()
    encoding: str = "utf-8"
    decimal: str | None = None
    shared: frozenset[str] = frozenset()
    sheet: str | None = None
    short_rows: bool = False

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal is {self.decimal!r}, expected '.' or ','.")


@dataclass(frozen=True)
class Layout:
    """Where the cells are in delimited text. Lines count from 1, and titles precede the header."""

    header_line: int
    separator: str
    headers: list[str]
