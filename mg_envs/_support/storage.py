"""Versioned files that are replaced atomically and hold no code.

Tables (datasets, results) are Parquet; bundles of arrays (policies, checkpoints) are `.npz`.
Both carry a JSON header that names their kind and format version.
"""

import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.parquet as pq
    from matplotlib.figure import Figure

PathLike: TypeAlias = str | os.PathLike[str]
Header: TypeAlias = dict[str, Any]

PARQUET = (".parquet", ".pq")
ARRAYS = (".npz",)
PAGES = (".html", ".htm")
IMAGES = (".png", ".svg", ".pdf")
TEXT = tuple(kind + packed for packed in ("", ".gz", ".bz2", ".xz") for kind in (".csv", ".tsv"))

_HEADER_KEY = "markov_games"


def chosen_format(path: PathLike, endings: Sequence[str]) -> str:
    """Return the ending that `path` has. A name such as `data` or `run-0.5` gets the first."""
    name = Path(path).name.lower()
    for ending in endings:
        if name.endswith(ending):
            return ending
    if any(map(str.isalpha, Path(name).suffix)):
        raise ValueError(
            f"{path} would not hold what its name says. End it with one of {', '.join(endings)}."
        )
    return endings[0]


@contextmanager
def claiming(path: PathLike) -> Iterator[None]:
    """Keep other runs from writing this file or folder. The claim ends with its process."""
    from filelock import FileLock, Timeout

    target = Path(path).resolve()
    marker = target / ".lock" if target.is_dir() else target.with_name(f".{target.name}.lock")
    try:
        held = FileLock(marker).acquire(blocking=False)
    except Timeout:
        raise ValueError(
            f"Another run is writing {path}. Wait for it, or write somewhere else."
        ) from None
    with held:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows cannot remove an open file.
                marker.unlink()


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block has written all of it.

    A kill or a full disk leaves the old file whole. Missing folders are created.
    """
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"{path} is not a regular file. Give the name of a file to write.")
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            scratch.chmod(target.stat().st_mode)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def is_parquet(path: PathLike) -> bool:
    """Return whether a file starts as Parquet does, whatever its name."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no file {os.fspath(path)!r}. Give a local file's name.")
    with open(path, "rb") as file:
        return file.read(4) == b"PAR1"


def write_table(
    path: PathLike, kind: str, version: int, table: "pa.Table", header: Header, **options: Any
) -> None:
    """Write `table` as Parquet; `options` go to `pyarrow.parquet.write_table`."""
    import pyarrow.parquet as pq

    chosen_format(path, PARQUET)
    table = table.replace_schema_metadata({_HEADER_KEY: _encode(kind, version, header)})
    with replacing(path) as scratch:
        pq.write_table(table, scratch, compression="zstd", write_page_checksum=True, **options)


@contextmanager
def open_table(
    path: PathLike, kind: str, version: int
) -> Iterator[tuple["pq.ParquetFile", Header]]:
    """Yield a file from `write_table` and its header. Damage found in the block is explained."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    with (
        open(path, "rb") as source,
        _explaining(path, kind, pa.ArrowException),
        # The header holds a label for each state, which can pass Arrow's limit of 100 MB.
        pq.ParquetFile(
            source, page_checksum_verification=True, thrift_string_size_limit=2**31 - 1
        ) as file,
    ):
        text = (file.metadata.metadata or {}).get(_HEADER_KEY.encode())
        yield file, _decode(path, kind, version, text)


def write_arrays(
    path: PathLike,
    kind: str,
    version: int,
    arrays: Mapping[str, NDArray[Any]],
    header: Header,
    compress: bool = True,
) -> None:
    """Write named arrays as an `.npz`, under exactly the name given."""
    chosen_format(path, ARRAYS)
    members: dict[str, Any] = {**arrays, _HEADER_KEY: np.array(_encode(kind, version, header))}
    with replacing(path) as scratch, scratch.open("wb") as file:
        (np.savez_compressed if compress else np.savez)(file, allow_pickle=False, **members)


def write_figure(path: PathLike, figure: "Figure") -> None:
    """Write a plot as PNG, SVG or PDF, whichever its name says."""
    with replacing(path) as scratch:
        figure.savefig(scratch, format=chosen_format(path, IMAGES)[1:], dpi=150)


def read_arrays(path: PathLike, kind: str, version: int) -> tuple[dict[str, NDArray[Any]], Header]:
    """Return the arrays and header from `write_arrays`."""
    damage = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError)
    with (
        open(path, "rb") as source,
        _explaining(path, kind, *damage),
        np.lib.npyio.NpzFile(source, allow_pickle=False) as file,
    ):
        arrays = dict(file)
    text = arrays.pop(_HEADER_KEY, None)
    return arrays, _decode(path, kind, version, None if text is None else str(text))


@contextmanager
def _explaining(path: PathLike, kind: str, *damage: type[Exception]) -> Iterator[None]:
    damage += (OSError, KeyError, TypeError, UnicodeDecodeError, json.JSONDecodeError)
    try:
        yield
    except damage as error:
        raise ValueError(
            f"{path} is not a whole markov-games {kind} file: it is truncated, damaged or of "
            f"another type ({error}). Restore it from a copy, or make it again."
        ) from error


def _encode(kind: str, version: int, header: Header) -> str:
    stamped = {**header, "kind": kind, "format_version": version}
    return json.dumps(stamped, default=lambda value: np.asarray(value).tolist())


def _decode(path: PathLike, kind: str, version: int, text: str | bytes | None) -> Header:
    if text is None:
        hint = " Read your own tables with `read_log`." if kind == "dataset" else ""
        raise ValueError(f"{path} is not a {kind} file written by markov-games.{hint}")
    header: Header = json.loads(text)
    if header["kind"] != kind:
        raise ValueError(f"{path} holds a {header['kind']}, expected a {kind}.")
    if header["format_version"] > version:
        raise ValueError(
            f"{path} has {kind} format {header['format_version']}, and this release reads up to "
            f"{version}. Upgrade markov-games."
        )
    return header
