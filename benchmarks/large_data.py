"""Data larger than memory: a fit from 1e8 transitions, a long log, and saving and loading.

Each job runs at two sizes, a factor of ten apart, so linear time shows as a growth of about 10.

    python -m benchmarks.large_data
"""

import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.harness import Row, duration, growth, in_a_fresh_process, report, seconds
from mg_agents import PMVI
from mg_agents.cli import main as command
from mg_envs import Dataset, Shards, collect, duality_gap, make_game, read_log, uniform_policies
from mg_envs._support.progress import progress
from mg_envs.data.counts import Counts
from mg_envs.data.export import LOG_COLUMNS
from mg_envs.logs.strategy_table import read_strategy

TRANSITIONS = 10**8
LOG_ROWS = 10**7

_SHARDS = 50
_LINEAR = 13.0
"""The most growth that ten times the data may bring, with room for noise and caches."""


def run() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        return [*_streaming(Path(folder)), *_log(Path(folder)), *_storage(Path(folder))]


def _soccer(rows: int, seed: int) -> Dataset:
    """Return exactly `rows` transitions of uniform play, whose episodes average over 15 steps."""
    dataset = collect(make_game("Soccer-v0"), rows // 15, seed=seed)[:rows]
    if len(dataset) != rows:
        raise RuntimeError(f"Collected {len(dataset):,} transitions, expected {rows:,}.")
    return dataset


def _growth(job: str, rows: int, small: float, large: float) -> Row:
    row = growth(f"{job}: time for {rows:.0e} over a tenth", small, large)
    return replace(row, at_most=_LINEAR, detail=f"{row.detail}: {rows / large / 1e6:.3g}M rows/s")


def _streaming(folder: Path) -> list[Row]:
    for number in progress(range(_SHARDS), "Writing shards"):
        shard = _soccer(TRANSITIONS // _SHARDS, seed=number)
        for name in ("large", "small") if number < _SHARDS // 10 else ("large",):
            shard.save(folder / name / f"{number}.parquet")
    rows = []
    for job, work in (("PMVI on Shards", _pmvi), ("the fit command", _fit_command)):
        ((small, thin_gap), _), ((large, gap), peak) = (
            in_a_fresh_process(_timed, work, folder / name) for name in ("small", "large")
        )
        game = make_game("Soccer-v0")
        if not gap < thin_gap < duality_gap(game, uniform_policies(game)):
            raise RuntimeError(f"{job}: the gap went from {thin_gap} to {gap} with more data.")
        memory = Row(f"{job}: peak memory", peak, "GB", at_most=2, detail=f"duality gap {gap:.4f}")
        rows += [memory, _growth(job, TRANSITIONS, small, large)]
    return rows


def _pmvi(shards: Path) -> float:
    game = make_game("Soccer-v0")
    return duality_gap(game, PMVI(game).fit(Shards(shards)).policies)


def _fit_command(shards: Path) -> float:
    game, out = make_game("Soccer-v0"), shards.parent / "strategy.csv"
    if command(["fit", str(shards), "--out", str(out)]):
        raise RuntimeError("The fit command failed.")
    return duality_gap(game, read_strategy(out, game).policies)


def _timed(work: Callable[[Path], float], shards: Path) -> tuple[float, float]:
    """Return the seconds and the result, after a run on one shard that warms the caches."""
    with tempfile.TemporaryFile("w") as unread, redirect_stdout(unread):
        work(shards / "0.parquet")
        start = time.perf_counter()
        gap = work(shards)
        return time.perf_counter() - start, gap


def _log(folder: Path) -> list[Row]:
    path = folder / "log.csv"
    rows = []
    for job, used in (("with episodes", LOG_COLUMNS), ("in no order", LOG_COLUMNS[2:])):
        times = []
        for size in (LOG_ROWS // 10, LOG_ROWS):
            dataset = _soccer(size, seed=0)
            _write_text(path, dataset)
            (taken, *found), peak = in_a_fresh_process(_read, path, used)
            times.append(taken)
            if found != [size, dataset.rewards.sum()]:
                raise RuntimeError("The log was read wrongly.")
        rows.append(_growth(f"read_log, {job}", LOG_ROWS, *times))
        rows.append(Row(f"read_log, {job}: peak memory", peak, "GB", at_most=1))
    return [*rows, *_beside_data_frames(path)]


def _read(path: Path, columns: Sequence[str]) -> tuple[float, int, float]:
    """Return the seconds that reading a log takes, its number of rows and its total reward."""
    start = time.perf_counter()
    log = read_log(path, **_roles(columns))
    return time.perf_counter() - start, len(log), log.rewards.sum()


def _roles(columns: Sequence[str]) -> dict[str, Any]:
    return {name: name if name in columns else None for name in LOG_COLUMNS}


def _write_text(path: Path, dataset: Dataset) -> None:
    pl.DataFrame(dataset.to_arrow()).select(
        episode="episodes",
        step="steps",
        state=pl.format("s{}", "states"),
        max_action=pl.format("move {}", "max_actions"),
        min_action=pl.format("move {}", "min_actions"),
        reward="rewards",
        next_state=pl.when(~pl.col("terminal")).then(pl.format("s{}", "next_states")),
    ).write_csv(path)


def _beside_data_frames(path: Path) -> list[Row]:
    """Time reading and counting a log beside libraries that do so with none of the checks."""
    keys = [name for name in LOG_COLUMNS if name not in ("episode", "reward")]
    jobs: dict[str, Callable[[], int]] = {
        "read_log": lambda: len(
            Counts.of(read_log(path, **_roles(LOG_COLUMNS))).transitions.counts
        ),
        "pandas": lambda: len(pd.read_csv(path).groupby(keys, dropna=False).reward.sum()),
        "Polars": lambda: len(pl.read_csv(path).group_by(keys).agg(pl.sum("reward"))),
    }
    if len({job() for job in jobs.values()}) > 1:
        raise RuntimeError("The readers found different numbers of distinct transitions.")
    ours, *theirs = (seconds(job, 2) for job in jobs.values())
    return [
        Row(
            f"reading and counting a log: {peer}'s time over ours",
            taken / ours,
            "x",
            detail=f"{duration(taken)} and {duration(ours)}",
        )
        for peer, taken in zip(("pandas", "Polars"), theirs, strict=True)
    ]


def _storage(folder: Path) -> list[Row]:
    path, large = folder / "dataset.parquet", _soccer(LOG_ROWS, seed=0)
    saves, loads = [], []
    for dataset in (large[: LOG_ROWS // 10], large):
        saves.append(seconds(partial(dataset.save, path), 2))
        loads.append(seconds(lambda: Dataset.load(path), 2))
    if not np.array_equal(Dataset.load(path).next_states, large.next_states):
        raise RuntimeError("The dataset changed on its way through a file.")
    size = Row("stored size, soccer", path.stat().st_size / LOG_ROWS, "bytes a step", at_most=10)
    return [_growth("save", LOG_ROWS, *saves), _growth("load", LOG_ROWS, *loads), size]


if __name__ == "__main__":
    report(run())
