"""A sheet of an Excel workbook as comma-separated text, with a line for each of its rows."""

import csv
import io
import warnings
from contextlib import closing
from typing import Any

import pyarrow as pa

from mg_envs._support.checks import unknown_name


def sheet_as_text(content: pa.Buffer, title: str, sheet: str | None) -> pa.Buffer:
    """Return the sheet with this name, or else the only one that holds anything."""
    rows = _cells(content, title, sheet, formulas=True)
    if formulas := [cell for row in rows for cell in row if cell.data_type == "f"]:
        rows = _cells(content, title, sheet, formulas=False)
        for cell in formulas:
            result = rows[cell.row - 1][cell.column - 1]
            if result.value is None and result.data_type == "n":
                raise ValueError(
                    f"{title}, cell {cell.coordinate} holds a formula without its result. Open the "
                    "workbook in a spreadsheet program, and save it again."
                )
    text, width = io.StringIO(), max(map(len, rows), default=0)
    csv.writer(text).writerows(
        [*(_spelt(cell.value) for cell in row), *[""] * (width - len(row))] for row in rows
    )
    encoded = pa.BufferOutputStream()
    encoded.write(text.getvalue().encode())
    return encoded.getvalue()


def _cells(content: pa.Buffer, title: str, sheet: str | None, formulas: bool) -> list[Any]:
    import openpyxl

    options = {"read_only": True, "data_only": not formulas, "keep_links": False}
    # openpyxl warns of styles that saving would lose, but nothing is saved here.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        try:
            with closing(openpyxl.load_workbook(io.BytesIO(content), **options)) as book:
                return list(_chosen(book.worksheets, title, sheet).iter_rows())
        except (KeyError, IndexError, TypeError, SyntaxError) as error:
            raise ValueError(f"{title} is a damaged workbook ({error!r:.100}).") from error


def _chosen(sheets: list[Any], title: str, name: str | None) -> Any:
    by_name = {sheet.title: sheet for sheet in sheets}
    for sheet in sheets:
        sheet.reset_dimensions()  # Some programs state a size that leaves rows out.
    if name is not None:
        if name not in by_name:
            raise ValueError(f"{title}: {unknown_name('sheet', name, by_name)}")
        return by_name[name]
    filled = [s for s in sheets if any(v is not None for row in s.values for v in row)]
    if len(filled) > 1:
        names = ", ".join(repr(sheet.title) for sheet in filled[:30])
        raise ValueError(f"{title} has several sheets: {names}. Name one with sheet=.")
    return (filled or sheets)[0]


def _spelt(value: object) -> str:
    return "" if value is None else " ".join(str(value).splitlines())
