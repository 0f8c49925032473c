"""Keeping a command from overwriting its inputs, the user's own files or another run's output.

A user's log or edited strategy looks just like a file that a command wrote. So a digest of each
output is kept in the user's state folder, and a file is replaced without asking only if it matches.
"""

import argparse
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

_INPUTS = ("data", "strategy", "sweep")


class Output(NamedTuple):
    """A file that a command may write, and the endings that its name may have.

    An earlier output is replaced without asking only if it is of the same `kind` and `repeatable`,
    which means that a command could make it again.
    """

    path: str | Path | None
    endings: Sequence[str]
    kind: str = "result"
    repeatable: bool = True


@contextmanager
def protecting(outputs: Sequence[Output], arguments: argparse.Namespace) -> Iterator[None]:
    """Check the outputs before any work is done, and keep other runs from them until it ends."""
    from mg_envs._support.storage import chosen_format

    taken = [Path(path) for name in _INPUTS if (path := getattr(arguments, name, None))]
    with ExitStack() as stack:
        for given, endings, kind, repeatable in outputs:
            if given:
                _check_apart(path := Path(given), taken)
                chosen_format(path, endings)
                stack.enter_context(_replaceable(path, kind, repeatable, arguments.overwrite))
                taken.append(path)
        yield


def _check_apart(path: Path, others: Sequence[Path]) -> None:
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a regular file. Give the name of a file to write.")
    for other in others:
        linked = path.exists() and other.exists() and path.samefile(other)
        shard = path.suffix.lower() == ".parquet" and path.resolve().parent == other.resolve()
        if linked or shard or path.resolve() == other.resolve():
            raise ValueError(f"Writing {path} would destroy {other}. Choose another name.")


@contextmanager
def _replaceable(path: Path, kind: str, repeatable: bool, overwrite: bool) -> Iterator[None]:
    from platformdirs import user_state_path

    from mg_envs._support.storage import claiming

    note = user_state_path("markov-games") / hashlib.sha256(bytes(path.resolve())).hexdigest()
    with claiming(path):
        before, noted = _digest(path, kind), None
        with suppress(OSError):
            noted = note.read_bytes()
        if before not in (None, noted) and not overwrite:
            raise ValueError(
                f"{path} already exists, and may be your own work: it is not an unchanged {kind} "
                "that markov-games could make again. Choose another name, or replace it with "
                "--overwrite."
            )
        inode = before and path.stat().st_ino
        try:
            yield
        finally:
            # If the digest cannot be saved, the next run just asks for --overwrite.
            with suppress(OSError):
                if repeatable and path.stat().st_ino != inode:
                    note.parent.mkdir(parents=True, exist_ok=True)
                    note.write_bytes(_digest(path, kind) or b"")


def _digest(path: Path, kind: str) -> bytes | None:
    """Return the digest of a file and its kind, or None if the file is missing or empty."""
    if not path.exists() or not path.stat().st_size:
        return None
    with path.open("rb") as file:
        return ascii(kind).encode() + hashlib.file_digest(file, "sha256").digest()
