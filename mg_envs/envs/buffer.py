"""Store transitions as fixed-size rows of bytes while they are played."""

from collections.abc import Sequence
from struct import Struct
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mg_envs.data.dataset import COLUMNS

Buffer: TypeAlias = bytearray
"""A row is appended in one operation, so an error or Ctrl-C never leaves half a row."""

ROW = np.dtype(list(COLUMNS.items()))

pack_row = Struct("=qhihhdi?").pack
"""Return one row from its values, in the order of `COLUMNS`."""


def read_buffers(buffers: Sequence[Buffer]) -> dict[str, NDArray[Any]]:
    """Return the rows as new columns, sorted by episode, with the episodes numbered from 0."""
    rows = np.frombuffer(b"".join(buffers), ROW)
    source = np.repeat(np.arange(len(buffers)), [len(buffer) // ROW.itemsize for buffer in buffers])
    keys = rows["episodes"] * len(buffers) + source
    order = np.argsort(keys, kind="stable")
    columns = {name: rows[name][order] for name in COLUMNS}
    keys = keys[order]
    columns["episodes"] = np.cumsum(np.diff(keys, prepend=keys[:1]) != 0)
    return columns
