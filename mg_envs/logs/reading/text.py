"""Parsing delimited text. Arrow does most of it, and `csv` takes irregular text and finds lines."""

import codecs
import csv
import io
import itertools
import shutil
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mg_envs._support.progress import progress
from mg_envs.logs.reading.columns import entries
from mg_envs.logs.reading.schema import Schema
from mg_envs.logs.reading.suggestions import suggest_layout

_MOST_TITLE_LINES = 100
_BLOCK_BYTES = 2**20
_CHUNK_ROWS = 2**15
"""A chunk with at most this many rows can number its distinct cells in 16 bits."""
_CELLS = pa.dictionary(pa.int16(), pa.string())


class Text:
    """Delimited text in a file or in memory. Error messages call it by its `title`.

    Arrow reads ahead in a thread that outlives a malformed row. If that thread needs Python, the
    interpreter may hang or abort on exit. So a buffer must be Arrow's own, and not a `py_buffer`.
    """

    def __init__(self, source: Path | pa.Buffer, title: str, schema: Schema) -> None:
        self.source, self.title, self.encoding = source, title, schema.encoding
        self.short_rows = schema.short_rows
        with self._opened() as file:
            top = [file.readline(csv.field_size_limit()) for _ in range(_MOST_TITLE_LINES)]
        self.layout = suggest_layout(title, top, schema)

    def columns(self) -> list[pa.ChunkedArray]:
        """Return all the columns, dictionary-encoded."""
        with self._stream() as stream:
            quoted = any(b'"' in block for block in iter(partial(stream.read, _BLOCK_BYTES), b""))
        try:
            columns = self._encoded(self._arrow_blocks(quoted))
        except (pa.ArrowInvalid, UnicodeError):
            columns = []
        # Arrow keeps a quote that follows a space, and lets an open one swallow the rows below.
        if not columns or (quoted and _any_cell(columns, '^ +"')):
            columns = self._encoded(self._csv_blocks())
        if quoted and _any_cell(columns, "[\r\n]"):
            for _ in self._rows(strict=True):
                pass
        return columns

    def _encoded(self, blocks: Iterable[Sequence[pa.Array]]) -> list[pa.ChunkedArray]:
        """Encode each block of rows as it arrives, so that the whole text is never in memory."""
        encoded = []
        with ThreadPoolExecutor(1) as pool:
            for block in progress(blocks, "Parsing the text", unit=" blocks"):
                # A second thread encodes the blocks, and this one parses at most eight ahead.
                encoded.append(pool.submit(_chunks, block))
                wait(encoded[-9:-8])
        chunks = [chunk for future in encoded for chunk in future.result()]
        places = range(len(self.layout.headers))
        return [pa.chunked_array([chunk[i] for chunk in chunks], _CELLS) for i in places]

    def _arrow_blocks(self, quoted: bool) -> Iterator[list[pa.Array]]:
        names = [str(i) for i in range(len(self.layout.headers))]
        reading = pyarrow.csv.ReadOptions(
            skip_rows=self.layout.header_line, column_names=names, block_size=_BLOCK_BYTES
        )
        separator = self.layout.separator
        parsing = pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=quoted)
        converting = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        for batch in pyarrow.csv.open_csv(self._utf8_stream(), reading, parsing, converting):
            yield batch.columns

    def _csv_blocks(self) -> Iterator[list[pa.Array]]:
        rows = (row for _, row in self._rows())
        while block := list(itertools.islice(rows, 2**12)):
            yield [pa.array(cells, pa.string()) for cells in zip(*block, strict=True)]

    def place(self, row: int) -> str:
        """Name the line of a row, which is counted from 0 among those that are not empty."""
        return f"{self.title}, line {next(itertools.islice(self._rows(), row, None))[0]}"

    def _rows(self, *, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Yield the line and the cells of each row that is not empty. Refuse a malformed one."""
        top, separator = self.layout.header_line, self.layout.separator
        line, width = top + 1, len(self.layout.headers)
        with self._opened() as file:
            lines = itertools.islice(file, top, None)
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
            try:
                for cells in reader:
                    if "".join(cells).strip():
                        if len(cells) < width and self.short_rows:
                            cells = ["NA"] * width
                        if len(cells) != width:
                            raise ValueError(
                                f"{self.title}, line {line}: {separator.join(cells)!r:.120} does "
                                f"not fit the header's {width} columns. Give it one cell for each, "
                                f"and put quotes around a cell that contains {separator!r}."
                                + " Or pass skip_incomplete=True."
                                * (len(cells) < width)
                            )
                        yield line, cells
                    line = top + reader.line_num + 1
            except csv.Error as error:
                raise ValueError(
                    f"{self.title}, line {line} cannot be read ({error}). Is a quote left open?"
                ) from error

    def _stream(self) -> pa.NativeFile:
        return pa.input_stream(self.source, compression=None)

    def _utf8_stream(self) -> pa.NativeFile:
        """Return the text in UTF-8, converting any other encoding now, since that needs Python."""
        if codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig"):
            return self._stream()
        converted = pa.BufferOutputStream()
        with pa.transcoding_input_stream(self._stream(), self.encoding, "utf-8") as stream:
            shutil.copyfileobj(stream, converted)
        return pa.BufferReader(converted.getvalue())

    @contextmanager
    def _opened(self) -> Iterator[TextIO]:
        try:
            with io.TextIOWrapper(self._stream(), self.encoding) as file:
                yield file
        except (UnicodeError, LookupError) as error:
            raise ValueError(
                f"{self.title} is not {self.encoding} text ({error}). Save it as CSV in UTF-8, or "
                "name its encoding, such as cp1252 or utf-16, with encoding=."
            ) from error


def _chunks(block: Sequence[pa.Array]) -> list[list[pa.Array]]:
    """Split a block's columns into chunks of rows, and dictionary-encode each."""
    return [
        [cells.slice(start, _CHUNK_ROWS).dictionary_encode().cast(_CELLS) for cells in block]
        for start in range(0, len(block[0]), _CHUNK_ROWS)
    ]


def _any_cell(columns: list[pa.ChunkedArray], pattern: str) -> bool:
    return any(pc.match_substring_regex(entries(c), pattern).true_count for c in columns)
