"""CSV files for people and their spreadsheets."""

import bz2
import csv
import gzip
import io
import lzma
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from mg_envs._support.arrays import IntArray
from mg_envs._support.progress import progress
from mg_envs._support.storage import TEXT, PathLike, chosen_format, replacing
from mg_envs.data.dataset import Dataset

LOG_COLUMNS = ("episode", "step", "state", "max_action", "min_action", "reward", "next_state")
"""The headers that `write_log` uses, which are also the names of `read_log`'s arguments."""

_FORMULA = re.compile(r"'*\s*[-+=@＝＋－＠]")
_HARMLESS = re.compile(r"'*[-+]((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)?")
_BLOCK_ROWS = 2**16
_COMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    "": lambda file: file,
    # Without a name or a time, the same rows give the same bytes.
    ".gz": lambda file: gzip.GzipFile("", "wb", 6, file, mtime=0),
    ".bz2": partial(bz2.open, mode="wb"),
    ".xz": partial(lzma.open, mode="wb", preset=1),
}


def escaped(label: str) -> str:
    """Put an apostrophe before a label that a spreadsheet would run. `-1` and `0-2` need none."""
    return f"'{label}" if _FORMULA.match(label) and not _HARMLESS.fullmatch(label) else label


def unescaped(cell: str) -> str:
    """Undo `escaped`."""
    return cell[1:] if escaped(cell[1:]) == cell else cell


def named(names: Sequence[str]) -> NDArray[Any]:
    """Return the `escaped` labels as an array, so that indices can select from them."""
    return np.array([escaped(name) for name in names], dtype=object)


def write_csv(path: PathLike, header: Sequence[str], blocks: Iterable[Sequence[Any]]) -> None:
    """Write blocks of columns as UTF-8 CSV or TSV, compressed if the name says so, atomically."""
    ending = chosen_format(path, TEXT)
    with (
        progress(None, "Writing", unit=" rows", unit_scale=True) as bar,
        replacing(path) as scratch,
        scratch.open("wb") as raw,
        io.TextIOWrapper(_COMPRESSORS[ending[4:]](raw), "utf-8", newline="") as file,
    ):
        writer = csv.writer(file, delimiter="\t" if "tsv" in ending else ",", lineterminator="\n")
        writer.writerow(header)
        for columns in blocks:
            writer.writerows(zip(*(column.tolist() for column in columns), strict=True))
            bar.update(len(columns[0]))


def write_log(path: PathLike, dataset: Dataset) -> None:
    """Write a dataset as a CSV log under its labels. A row that ends the game has no next state."""
    if dataset.continuous:
        raise ValueError("A CSV log cannot hold continuous states. Save the dataset as .parquet.")
    labels = dataset.labels

    def lookup(names: Sequence[str]) -> Any:
        return named(names).take if names else lambda numbers: numbers.astype(object)

    state, max_action, min_action = map(
        lookup, (labels.states, labels.max_actions, labels.min_actions)
    )
    counters: list[IntArray | None] = [dataset.episodes, dataset.steps]
    absent = {name for name, column in zip(LOG_COLUMNS, counters, strict=False) if column is None}

    def blocks() -> Iterator[list[Any]]:
        for begin in range(0, len(dataset), _BLOCK_ROWS):
            rows = dataset[begin : begin + _BLOCK_ROWS]
            yield [
                *(column for column in (rows.episodes, rows.steps) if column is not None),
                state(rows.states),
                max_action(rows.max_actions),
                min_action(rows.min_actions),
                rows.rewards,
                np.where(rows.terminal, "", state(rows.next_states)),
            ]

    write_csv(path, [name for name in LOG_COLUMNS if name not in absent], blocks())
