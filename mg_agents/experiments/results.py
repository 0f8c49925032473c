"""The tidy table of a sweep: one row for each game, agent, behaviour, size and seed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mg_agents.experiments.entries import as_json
from mg_agents.experiments.estimates import Curve, SeedEstimate
from mg_envs._support.checks import unknown_name
from mg_envs._support.storage import PathLike, open_table, write_table

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_FORMAT_VERSION = 1
_MOST_PANELS = 60
_TITLES = {"gap": "duality gap", "seconds": "CPU seconds"}

_SETTINGS = ("sweep", "game", "agent", "behaviour", "episodes", "seed")
_FIGURES = ("gap", "regret", "uniform_gap", "seconds", "env_steps", "env_episodes")
_RECORDS = (
    "error", "game_name", "game_arguments", "agent_name", "agent_arguments", "versions", "key",
    "code",
)  # fmt: skip
_ARGUMENTS = ("game.", "agent.")


def is_reserved(column: str) -> bool:
    """Return whether this is the name of a built-in column, which a measure may not use."""
    return column in (*_SETTINGS, *_FIGURES, *_RECORDS) or column.startswith(_ARGUMENTS)


@dataclass(frozen=True, eq=False)
class Results:
    """A sweep's results, as a `pyarrow.Table`. `results["gap"]` is a column, NaN where empty."""

    table: pa.Table

    @classmethod
    def from_rows(cls, rows: Iterable[Mapping[str, Any]]) -> Self:
        """Build the table. An argument's column is text unless its values share a plain type."""
        rows = list(rows)
        names = sorted({name for row in rows for name in row})
        measured = [name for name in names if not is_reserved(name)]
        arguments = [name for name in names if name.startswith(_ARGUMENTS)]
        order = (*_SETTINGS, *_FIGURES, *measured, *arguments, *_RECORDS)
        return cls(pa.table({n: _column(n, [row.get(n) for row in rows]) for n in order}))

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read the file that `run_sweep` or `save` wrote."""
        with open_table(path, "results", _FORMAT_VERSION) as (file, _):
            return cls(file.read().replace_schema_metadata())

    def save(self, path: PathLike) -> None:
        """Write the table as Parquet, atomically."""
        write_table(path, "results", _FORMAT_VERSION, self.table, {})

    def to_pandas(self) -> "pd.DataFrame":
        """Return the table as a data frame."""
        return self.table.to_pandas()

    def __len__(self) -> int:
        return self.table.num_rows

    def __getitem__(self, column: str) -> np.ndarray[Any, Any]:
        return self._column(column).to_numpy()

    def __repr__(self) -> str:
        return f"<Results: {len(self):,} rows, {len(self.failures):,} of them failed>"

    @property
    def figure_names(self) -> list[str]:
        """The columns that hold measured numbers."""
        return [n for n in self.table.column_names if n in _FIGURES or not is_reserved(n)]

    @property
    def failures(self) -> Self:
        """The rows of runs that failed. Their `error` holds the traceback."""
        return type(self)(self.table.filter(pc.is_valid(self.table["error"])))

    def having(self, column: str) -> Self:
        """Return the rows in which `column` is not empty."""
        return type(self)(self.table.filter(pc.is_valid(self._column(column))))

    def where(self, **values: Any) -> Self:
        """Return the rows with these values, as in `where(agent="PMVI", episodes=1000)`."""
        groups, wanted = self.indices(*values), tuple(values.values())
        if wanted not in groups:
            given, *known = (", ".join(map(str, key)) for key in (wanted, *groups))
            raise unknown_name(f"value of {', '.join(values)}:", given, known)
        return type(self)(self.table.take(groups[wanted]))

    def groups(self, *columns: str) -> dict[tuple[Any, ...], Self]:
        """Split the rows by their values in `columns`, in order of first appearance."""
        return {k: type(self)(self.table.take(rows)) for k, rows in self.indices(*columns).items()}

    def indices(self, *columns: str) -> dict[tuple[Any, ...], list[int]]:
        """Return the row numbers of each of `groups`."""
        members: dict[tuple[Any, ...], list[int]] = {}
        values = [self._column(column).to_pylist() for column in columns]
        for i in range(len(self)):
            members.setdefault(tuple(column[i] for column in values), []).append(i)
        return members

    def curve(self, y: str = "gap", x: str = "episodes") -> Curve:
        """Return `y` against `x`, over the seeds that have it at every x.

        The rows must differ only in `x` and the seed: narrow them with `where` or `groups`.
        """
        rows = self.having(y).having(x).to_pandas()
        if (most := rows.groupby(["seed", x]).size().max()) > 1:
            raise ValueError(
                f"{most} rows share one seed and one value of {x}. Choose one game, agent and "
                "behaviour with `where` first."
            )
        complete = rows[rows.groupby("seed")[x].transform("size") == rows[x].nunique()]
        points = np.unique(rows[x].to_numpy(float))
        samples = np.array(complete.sort_values(["seed", x])[y], float)
        return Curve(points, samples.reshape(complete["seed"].nunique(), len(points)))

    def uniform(self, y: str = "gap", x: str = "episodes") -> Curve:
        """Return the "gap" or the "regret" of uniform play in the games of one agent's rows."""
        return self._reference("uniform_gap", y, x)

    def no_data(self, y: str = "gap", x: str = "episodes") -> Curve:
        """Return the "gap" or the "regret" of `NoDataMinimax`, which online runs record."""
        return self._reference("no_data_gap", y, x)

    def _reference(self, column: str, y: str, x: str) -> Curve:
        gaps = self.curve(column, x)
        return Curve(gaps.x, gaps.samples * self.curve("episodes", x).samples ** (y == "regret"))

    def relative_regret(self) -> SeedEstimate:
        """Return one agent's final regret in one game, over that of uniform play."""
        return self.curve("regret").ratio(self.uniform("regret"))

    def plot(self, y: str | None = None) -> "Figure":
        """Plot `y` against episodes: a panel for each game and behaviour, a line for each agent.

        By default `y` is the regret if every finished run has one, and otherwise the gap.
        """
        from mg_agents.experiments.plots import Chart

        y = y or ("regret" if len(self.having("regret")) == len(self.having("gap")) else "gap")
        panels = self.having(y).groups("sweep", "game", "behaviour")
        if not 0 < len(panels) <= _MOST_PANELS:
            raise ValueError(
                f"{len(panels)} games and behaviours have a finished run with {y!r}, and a plot "
                f"takes 1 to {_MOST_PANELS}. Choose rows with `where`, or another column."
            )
        chart = Chart(len(panels))
        for (_, game, behaviour), rows in panels.items():
            title = game + (f", {behaviour} data" if behaviour else "")
            chart.panel(title, "episodes", _TITLES.get(y, y.replace("_", " ")))
            for (agent,), own in rows.groups("agent").items():
                if len((curve := own.curve(y)).samples):
                    chart.line(agent, curve)
            if y in ("gap", "regret"):
                by_seed = rows.to_pandas().groupby("seed").first()
                sizes = np.unique(rows["episodes"])
                for column, draw in ("uniform_gap", chart.uniform), ("no_data_gap", chart.no_data):
                    if column in by_seed and np.isfinite(gap := by_seed[column].mean()):
                        draw(Curve(sizes, gap * sizes[None] ** (y == "regret")))
        return chart.figure()

    def _column(self, name: str) -> pa.ChunkedArray:
        if name not in self.table.column_names:
            raise unknown_name("column", name, self.table.column_names)
        return self.table[name]


def _column(name: str, values: list[Any]) -> pa.Array:
    if name in ("episodes", "seed", "env_steps", "env_episodes"):
        return pa.array(values, pa.int64())
    if name in (*_SETTINGS, *_RECORDS):
        return pa.array(values, pa.string())
    if not name.startswith(_ARGUMENTS):
        return pa.array(values, pa.float64())
    given = [value for value in values if value is not None]
    kinds = set(map(type, given))
    exact = all(abs(value) <= 2**53 for value in given if isinstance(value, int))
    if exact and (kinds <= {int, float} or kinds in ({bool}, {str})):
        return pa.array(values)
    return pa.array([None if value is None else as_json(value) for value in values], pa.string())
