"""Recorded transitions, and their Parquet file."""

import copy
from collections.abc import Mapping, Set
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mg_envs._support.arrays import BoolArray, FloatArray, IntArray, States
from mg_envs._support.checks import check_finite, check_shape, first, frozen, settle
from mg_envs._support.limits import check_memory
from mg_envs._support.storage import Header, PathLike, open_table, write_table
from mg_envs.spec.labels import Labels

if TYPE_CHECKING:
    import pyarrow as pa

FORMAT_VERSION = 2
"""Version 1 has only `COLUMNS`. A dataset with no others is still written in it."""

COLUMNS = {
    "episodes": np.int64,
    "steps": np.int16,
    "states": np.int32,
    "max_actions": np.int16,
    "min_actions": np.int16,
    "rewards": np.float64,
    "next_states": np.int32,
    "terminal": np.bool_,
}
"""Each column's type. Continuous states are float64 rows instead."""

VIEW_COLUMNS = {
    "min_states": np.float64,
    "next_min_states": np.float64,
    "masks": np.bool_,
    "next_masks": np.bool_,
}
"""Further columns of rows, for real-valued observations in a third party's environment."""

_TYPES = COLUMNS | {"groups": np.int64} | VIEW_COLUMNS

BYTES_PER_ROW = sum(np.dtype(dtype).itemsize for dtype in COLUMNS.values())


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Dataset:
    """Transitions, one a row, as read-only columns. `len()` counts them.

    Attributes:
        states, next_states: indices [n], or points [n, k] where states are continuous.
        max_actions, min_actions: indices [n].
        rewards: the max player's, [n].
        terminal: true where the game ended, so that nothing follows `next_states`. Running out
            of steps is not terminal: that row keeps its real successor, which pooling needs.
        steps, episodes: counted from 0, or None where the source does not say.
        groups: each row's group, or None. A group holds whole episodes that may depend on each
            other, such as one kicker's. Splits and resamples keep it together.
        min_states, next_min_states: the min player's observations [n, j], or None. If they are
            given, `states` holds the max player's observations.
        masks, next_masks: with those observations, the max player's legal actions followed by the
            min player's, [n, A + B]. A player who is waiting has none.
        labels: the names behind the indices.
        provenance: where the data came from, as JSON values. "fingerprint" identifies the game.

    The given arrays are checked and copied, and a bad one raises a `ValueError`. Index columns are
    narrow integers, so convert them to int64 before you multiply them.
    """

    states: States
    max_actions: IntArray
    min_actions: IntArray
    rewards: FloatArray
    next_states: States
    terminal: BoolArray
    steps: IntArray | None = None
    episodes: IntArray | None = None
    groups: IntArray | None = None
    min_states: FloatArray | None = None
    next_min_states: FloatArray | None = None
    masks: BoolArray | None = None
    next_masks: BoolArray | None = None
    labels: Labels = field(default_factory=Labels)
    provenance: Mapping[str, Any] = field(default_factory=dict)

    if TYPE_CHECKING:
        _extremes: dict[str, tuple[Any, Any]] = field(init=False)

    def __post_init__(self) -> None:
        settle(self, provenance=dict(self.provenance))
        self._check(self.columns(), copy=True)

    @classmethod
    def adopting(cls, **fields: Any) -> Self:
        """Build without copying, from arrays that nothing else will write to."""
        dataset, fields = cls.__new__(cls), {"labels": Labels(), "provenance": {}} | fields
        optional = {"steps", "episodes", "groups", *VIEW_COLUMNS}
        if wrong := (fields.keys() ^ cls.__annotations__.keys()) - optional:
            raise TypeError(f"The columns {sorted(wrong)} are missing or unknown.")
        settle(dataset, **fields)
        dataset._check(dataset.columns(), copy=False)
        return dataset

    def changed(self, **fields: Any) -> Self:
        """Return a copy in which these fields are replaced. The other columns are shared."""
        if unknown := fields.keys() - self.__annotations__.keys():
            raise TypeError(f"A dataset has no {', '.join(sorted(unknown))}.")
        dataset = copy.copy(self)
        settle(dataset, **fields)
        dataset._check(dataset.columns(), copy=True, trusted=self.columns().keys() - fields.keys())
        return dataset

    @classmethod
    def from_episodes(
        cls, states: ArrayLike, max_actions: ArrayLike, min_actions: ArrayLike, rewards: ArrayLike
    ) -> Self:
        """Build from K whole episodes: `states` [K, H+1] (or [K, H+1, k]), the others [K, H]."""
        states, rewards = np.asarray(states), np.asarray(rewards)
        if rewards.ndim != 2:
            raise ValueError(f"rewards has shape {rewards.shape}, expected [K, H].")
        count, horizon = rewards.shape
        why = f"rewards hold {count} episodes of {horizon} steps"
        check_shape("max_actions", np.shape(max_actions), rewards.shape, why)
        check_shape("min_actions", np.shape(min_actions), rewards.shape, why)
        point = states.shape[2:3]
        check_shape("states", states.shape, (count, horizon + 1, *point), f"{why}, plus an end")
        return cls(
            episodes=np.repeat(np.arange(count), horizon),
            steps=np.tile(np.arange(horizon), count),
            states=states[:, :-1].reshape(-1, *point),
            max_actions=np.ravel(max_actions),
            min_actions=np.ravel(min_actions),
            rewards=rewards.ravel(),
            next_states=states[:, 1:].reshape(-1, *point),
            terminal=np.zeros(rewards.size, dtype=np.bool_),
        )

    def __len__(self) -> int:
        return len(self.rewards)

    def __getitem__(self, rows: slice | IntArray | BoolArray) -> Self:
        """Return the chosen rows as a dataset."""
        if not isinstance(rows, slice) and np.ndim(rows) != 1:
            raise ValueError(f"Got the rows {rows!r:.60}, expected a slice, a mask or indices [n].")
        part, columns = copy.copy(self), self.columns().items()
        settle(part, _extremes={})
        settle(part, **{name: frozen(np.ascontiguousarray(c[rows])) for name, c in columns})
        return part

    # Without this, `__getitem__` would make a dataset look like an iterable of shards.
    __iter__ = None

    def __repr__(self) -> str:
        return f"Dataset({len(self):,} transitions, provenance={dict(self.provenance)})"

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickling and deep copying make arrays writeable.
        settle(self, _extremes={})
        settle(self, **{k: frozen(v) if isinstance(v, np.ndarray) else v for k, v in state.items()})

    @property
    def continuous(self) -> bool:
        """Whether states are points rather than indices."""
        return self.states.ndim == 2

    def columns(self) -> dict[str, NDArray[Any]]:
        """Return the columns that are present, by name."""
        return {name: getattr(self, name) for name in _TYPES if getattr(self, name) is not None}

    def extremes(self, name: str) -> tuple[Any, Any]:
        """Return the extremes of a column of floats, or 0 and the maximum of an index column."""
        return self._extremes.get(name) or _extremes(getattr(self, name))

    def to_arrow(self) -> "pa.Table":
        """Return the columns as an Arrow table, which pandas, Polars and DuckDB all accept."""
        import pyarrow as pa

        return pa.table(
            {
                name: pa.FixedSizeListArray.from_arrays(column.ravel(), column.shape[1])
                if column.ndim == 2
                else column
                for name, column in self.columns().items()
            }
        )

    @classmethod
    def from_arrow(cls, table: "pa.Table | pa.RecordBatch", header: Header) -> Self:
        """Build from all or some rows of a stored dataset, with the header of its file."""
        import pyarrow.compute as pc

        columns = {}
        for name, column in zip(table.column_names, table.columns, strict=True):
            if width := getattr(column.type, "list_size", None):
                columns[name] = np.asarray(pc.list_flatten(column)).reshape(-1, width)
            else:
                columns[name] = np.asarray(column)
        return cls.adopting(
            **columns, labels=Labels(**header["labels"]), provenance=header["provenance"]
        )

    def save(self, path: PathLike) -> None:
        """Write one Parquet file, atomically, with a format version and the provenance."""
        header = {
            "labels": asdict(self.labels),
            "provenance": dict(self.provenance),
            "written_by": f"markov-games {version('markov-games')}",
        }
        table = self.to_arrow()
        # Episode numbers only ever rise, so their differences take almost no space.
        rising = {name: "DELTA_BINARY_PACKED" for name in table.column_names if name == "episodes"}
        repeating = [name for name in table.column_names if name not in rising]
        options = {"column_encoding": rising, "use_dictionary": repeating}
        oldest = FORMAT_VERSION if set(table.column_names) - COLUMNS.keys() else 1
        write_table(path, "dataset", oldest, table, header, **options)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a file that `save` wrote. A damaged or foreign file raises a `ValueError`."""
        with open_table(path, "dataset", FORMAT_VERSION) as (file, header):
            needed = 2 * BYTES_PER_ROW * file.metadata.num_rows
            check_memory(f"Loading {path}", needed, "Stream it with `Shards`.")
            return cls.from_arrow(file.read(), header)

    def _check(
        self, columns: dict[str, NDArray[Any]], copy: bool, trusted: Set[str] = frozenset()
    ) -> None:
        rows, point = np.shape(self.rewards)[:1], np.shape(self.states)[1:2]
        # What the checks find is kept, so that each learner need not read the columns for it.
        found = {name: self._extremes[name] for name in trusted if name in self._extremes}
        settle(self, _extremes=found)
        for name, given in columns.items():
            values, is_point = np.asarray(given), bool(point) and name.endswith("states")
            shape = rows + point if is_point else rows
            if name in VIEW_COLUMNS:
                shape = rows + np.shape(getattr(self, name.removeprefix("next_")))[-1:]
            check_shape(name, values.shape, shape, "every column has one entry for each reward")
            if name in trusted:
                continue
            column, found[name] = _column(name, values, np.float64 if is_point else _TYPES[name])
            shared = copy and np.may_share_memory(column, values)
            settle(self, **{name: frozen(column.copy() if shared else column.view())})


def _extremes(values: NDArray[Any]) -> tuple[Any, Any]:
    if values.dtype.kind == "f":
        return values.min(initial=np.inf), values.max(initial=-np.inf)
    # Read as unsigned, a negative index is huge, so one pass tests both ends of the range.
    return 0, int(values.view(values.dtype.str.replace("i", "u")).max(initial=0))


def _column(
    name: str, values: NDArray[Any], dtype: type[np.generic]
) -> tuple[NDArray[Any], tuple[Any, Any]]:
    """Return `values` as `dtype`, and their extremes. Refuse values that the type cannot hold."""
    if values.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} holds {values.dtype} values, expected numbers. `read_log` takes labels."
        )
    if dtype is np.float64:
        values = np.ascontiguousarray(values, dtype=dtype)
    (low, high), real = _extremes(values), values.dtype.kind == "f"
    if real and not (low > -np.inf and high < np.inf):
        check_finite(name, values, "ik"[: values.ndim])
    if dtype is np.float64:
        return values, (low, high)
    largest = 1 if dtype is np.bool_ else np.iinfo(np.dtype(dtype).name).max
    held = np.iinfo(values.dtype).max if values.dtype.kind == "i" else largest
    if (
        low < 0
        or (float(high) if real else high) > min(largest, held)
        or (real and (values % 1).any())
    ):
        row, *_ = first((values < 0) | (values > largest) | (values % 1 != 0))
        raise ValueError(
            f"{name}[i={row}] is {values[row]}, expected a whole number from 0 to {largest:,}."
        )
    return np.ascontiguousarray(values, dtype=dtype), (0, int(max(high, 0)))
