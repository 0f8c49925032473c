"""Loading a table from delimited text, Parquet, Feather, a workbook or a data frame."""

import csv
import itertools
import lzma
import os
import sys
import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mg_envs._support.arrays import BoolArray
from mg_envs._support.limits import check_memory
from mg_envs._support.storage import is_parquet
from mg_envs._support.text import printable
from mg_envs.logs.reading.columns import Table, by_row, decoded, encoded, entries
from mg_envs.logs.reading.schema import Schema
from mg_envs.logs.reading.suggestions import suggest_columns
from mg_envs.logs.reading.text import Text
from mg_envs.logs.reading.workbook import sheet_as_text

_TOO_LARGE = "Read it in parts, save each part's dataset in one folder, and use `Shards`."
_MEMORY_PER_BYTE, _MEMORY_PER_CELL = 5, 40
_DAMAGE = (pa.ArrowException, csv.Error, lzma.LZMAError, zipfile.BadZipFile, zlib.error, EOFError)


def read_table(source: Any, schema: Schema) -> Table:
    """Read the schema's columns from a file, a data frame or a dictionary of columns."""
    is_path = isinstance(source, str | os.PathLike)
    title = printable(os.fspath(source)) if is_path else "The table"
    try:
        if is_path:
            source = _load(Path(source), title)
        if isinstance(source, pa.Buffer) and _is_workbook(source, title):
            source = sheet_as_text(source, title, schema.sheet)
            schema = replace(schema, encoding="utf-8", decimal=schema.decimal or ".")
        elif schema.sheet is not None:
            raise ValueError(f"{title} is not an .xlsx workbook, so leave out sheet=.")
        if not isinstance(source, Path | pa.Buffer):
            return _selected(title, schema, *_frame(source))
        text = Text(source, title, schema)
        return _selected(title, schema, text.layout.headers, text.columns().__getitem__, text)
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, FileNotFoundError | PermissionError):
            raise
        reason = printable(str(error).partition("\n")[0])
        raise ValueError(f"{title} cannot be read as a table: {reason}") from error


def _selected(
    title: str,
    schema: Schema,
    headers: Sequence[str],
    column: Callable[[int], pa.ChunkedArray],
    text: Text | None = None,
) -> Table:
    """Give the columns their roles, and drop the rows that are empty in all the columns."""
    places = suggest_columns(title, headers, schema)
    others = [i for i in range(len(headers)) if i not in places.values()]
    table = Table(
        {role: column(i) for role, i in places.items()},
        replace(schema, columns={role: headers[i].strip() for role, i in places.items()}),
        [headers[i].strip() or f"number {i + 1}" for i in others],
        text.place if text else lambda row: f"{title}, row {row} (counted from 0)",
        text.layout.separator if text else "",
        {headers[i].strip(): partial(column, i) for i in others},
    )
    empty: Any = True
    for cells in itertools.chain(table.columns.values(), map(column, others)):
        blank = _is_empty(entries(cells))
        if len(cells) and not (blank.any() and (empty := empty & by_row(cells, blank)).any()):
            return table
    if np.all(empty):
        raise ValueError(f"{title} has no rows below its header.")
    filled = table.take(np.flatnonzero(~empty))
    return replace(filled, place=text.place) if text else filled


def _is_empty(cells: pa.Array) -> BoolArray:
    numeric = pa.types.is_floating(cells.type)
    return np.asarray(cells.is_null() if numeric else pc.equal(pc.utf8_trim_whitespace(cells), ""))


def _load(path: Path, title: str) -> pa.Table | pa.Buffer | Path:
    """Return a file's table, or its unpacked bytes, or its path if it is plain text.

    The format is told from the first bytes, whatever the name says.
    """
    check = partial(check_memory, f"Reading {title}", remedy=_TOO_LARGE)
    if is_parquet(path):
        # Arrow gets an open file, since it would treat a name such as s3://x as a URL.
        with pa.OSFile(os.fspath(path)) as source, pq.ParquetFile(source) as file:
            check(_MEMORY_PER_CELL * file.metadata.num_rows * file.metadata.num_columns)
            return file.read()
    if path.suffix.lower() in (".xls", ".xlsb", ".ods", ".numbers"):
        raise ValueError(f'{title} is a workbook. Save it as .xlsx or as "CSV UTF-8" first.')
    check(_MEMORY_PER_BYTE * path.stat().st_size)
    with pa.memory_map(os.fspath(path)) as mapped:
        content = mapped.read_buffer()
    if _is_workbook(content, title):
        return content
    if path.suffix.lower() == ".xlsx" and content[:2].to_pybytes() == b"\xd0\xcf":
        raise ValueError(f"{title} has a password or an older format. Save it as plain .xlsx.")
    if packed := _unpacking(content, title):
        unpacked = pa.BufferOutputStream()
        while block := packed.read(2**24):
            unpacked.write(block)
            check(_MEMORY_PER_BYTE * unpacked.tell())
        content = unpacked.getvalue()
    if content[:6].to_pybytes() == b"ARROW1":
        return pa.ipc.open_file(content).read_all()
    return content if packed else path


def _is_workbook(content: pa.Buffer, title: str) -> bool:
    if content[:4].to_pybytes() != b"PK\x03\x04":
        return False
    members = zipfile.ZipFile(pa.BufferReader(content)).infolist()
    if not any(member.filename == "xl/workbook.xml" for member in members):
        return False
    unpacked = sum(member.file_size for member in members)
    check_memory(f"Reading {title}", 2 * _MEMORY_PER_BYTE * unpacked, "Save it as CSV.")
    return True


def _unpacking(content: pa.Buffer, title: str) -> IO[bytes] | None:
    """Return a stream of what a compressed file holds."""
    start, stream = content[:6].to_pybytes(), pa.BufferReader(content)
    codecs = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"(\xb5/\xfd": "zstd", b'\x04"M\x18': "lz4"}
    if codec := next((name for magic, name in codecs.items() if start.startswith(magic)), None):
        return pa.CompressedInputStream(stream, codec)
    if start.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(stream)
        files = [m for m in archive.infolist() if not m.is_dir() and "__MACOSX" not in m.filename]
        if len(files) != 1 or files[0].flag_bits & 1:
            raise ValueError(f"{title} has several files, or a password. Unpack the log first.")
        return archive.open(files[0])
    return lzma.open(stream) if start == b"\xfd7zXZ\0" else None


def _frame(frame: Any) -> tuple[list[str], Callable[[int], pa.ChunkedArray]]:
    """Return a data frame's headers, and a function that converts one of its columns."""
    if hasattr(frame, "iloc"):
        frame = frame.reset_index([n for n in frame.index.names if n and n not in frame.columns])
        return list(map(str, frame.columns)), lambda i: _cells(_from_pandas(frame.iloc[:, i]))
    if isinstance(frame, Mapping) or hasattr(frame, "__arrow_c_stream__"):
        table = pa.table(dict(frame) if isinstance(frame, Mapping) else frame)
        return table.column_names, lambda i: _cells(table.column(i))
    raise TypeError(
        "Expected the path of a table, a data frame or a dictionary of columns, "
        f"got a {type(frame).__name__}."
    )


def _from_pandas(series: Any) -> pa.ChunkedArray:
    """Convert a pandas column to Arrow. Tuples, arrays and the like become their full text."""
    with np.printoptions(threshold=sys.maxsize, linewidth=sys.maxsize, floatmode="unique"):
        if series.dtype == object and not all(isinstance(cell, str) for cell in series.iloc[:9]):
            series = series.map(_spelt, na_action="ignore")
        plain = series if series.dtype.kind in "iuf" else series.astype("string")
    return pa.table([pa.array(plain)], ["cells"])[0]


def _cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a frame's column as a dictionary of float64 or of text."""
    column = decoded(column)
    if pa.types.is_floating(column.type):
        # Converting through text keeps a single-precision 0.1 as 0.1.
        exact = column if column.type == pa.float64() else column.cast(pa.string())
        numbers = exact.cast(pa.float64())
        # NaN is how a column of numbers spells an empty cell. The text "nan" is a label.
        return encoded(pc.if_else(pc.is_nan(numbers), None, numbers))
    if not isinstance(column.type, pa.BaseExtensionType):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return encoded(column.cast(pa.large_string()).fill_null(""))
    return encoded(pa.chunked_array([[*map(_spelt, column.to_pylist())]], pa.large_string()))


def _spelt(cell: object) -> str:
    if isinstance(cell, bytes):
        text = cell.decode(errors="surrogateescape")
        return text if text.isprintable() else cell.hex()
    return "" if cell is None else str(np.asarray(cell) if getattr(cell, "ndim", 0) else cell)
