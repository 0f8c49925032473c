"""Running sweeps, and resuming them."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import joblib

from mg_agents.experiments.entries import as_json
from mg_agents.experiments.results import Results
from mg_agents.experiments.sweep import Run, Sweep
from mg_agents.experiments.trial import RunRecord
from mg_agents.experiments.workers import Finished, in_processes, in_this_process, on_cluster
from mg_envs._support.checks import whole_number
from mg_envs._support.progress import progress
from mg_envs._support.storage import PARQUET, PathLike, chosen_format, claiming


def run_sweep(
    sweep: Sweep | Iterable[Sweep],
    out: PathLike,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    replace: bool = False,
) -> Results:
    """Carry out the runs that the Parquet file `out` does not yet hold, and return all results.

    A run that fails is recorded with its traceback, and is tried again by the next call. Finished
    runs survive Ctrl-C and a kill. The numbers do not depend on `workers` or `scheduler`.

    Args:
        sweep: one sweep, or several with different names.
        workers: local processes, by default one for each core. With 1, runs stay in this process.
        scheduler: the address of a Dask scheduler, to use in place of local processes.
        replace: discard runs in `out` whose settings or code are not this sweep's. Without it
            such a file is refused and left as it is.
    """
    sweeps = [sweep] if isinstance(sweep, Sweep) else list(sweep)
    if len({each.name for each in sweeps}) < max(len(sweeps), 1):
        raise ValueError("Expected at least one sweep, and a different `name` for each.")
    carry_out = _placement(workers, scheduler)
    chosen_format(out, PARQUET)
    runs = [(run.key, run) for each in sweeps for run in each.runs()]
    distinct = dict(runs)
    with claiming(out), _journal(out) as journal:
        done = _reusable(_stored(out, journal), distinct, out, replace)
        pending = [run for key, run in distinct.items() if key not in done]
        bar = progress(None, "Runs", total=len(distinct), initial=len(done), unit=" runs")
        try:
            with bar, closing(carry_out(pending)) as finished:
                for run, record in finished:
                    done[run.key] = record
                    row = run.key, run.code, json.dumps(asdict(record))
                    journal.execute("INSERT INTO runs VALUES (?, ?, ?)", row)
                    bar.update()
        finally:
            rows = (row for key, run in runs if key in done for row in _rows(run, done[key]))
            results = Results.from_rows(rows)
            if done:
                results.save(out)
                journal.execute("DELETE FROM runs")
    return results


def _placement(workers: int | None, scheduler: str | None) -> Callable[[list[Run]], Finished]:
    if scheduler is not None:
        if workers is not None:
            raise ValueError("A cluster has its own workers. Give `workers` or `scheduler`.")
        return partial(on_cluster, scheduler=scheduler)
    if workers is None:
        return partial(in_processes, workers=joblib.cpu_count())
    workers = whole_number("workers", workers)
    return in_this_process if workers == 1 else partial(in_processes, workers=workers)


@contextmanager
def _journal(out: PathLike) -> Iterator[sqlite3.Connection]:
    """Yield the table of runs that `out` does not hold yet. It survives a kill."""
    path = Path(f"{Path(out).resolve()}.unfinished")
    try:
        with closing(sqlite3.connect(path, isolation_level=None)) as journal:
            journal.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;"
                "PRAGMA synchronous = NORMAL; CREATE TABLE IF NOT EXISTS runs (key, code, record)"
            )
            try:
                yield journal
            finally:
                if not journal.execute("SELECT 1 FROM runs LIMIT 1").fetchall():
                    journal.close()
                    path.unlink()
    except sqlite3.Error as error:
        raise OSError(
            f"Cannot keep the record of finished runs, {path}: {error}. Check that the folder is "
            "writable and has space; if that file is damaged, delete it."
        ) from error


def _stored(out: PathLike, journal: sqlite3.Connection) -> dict[tuple[str, str], RunRecord]:
    """Return the runs that have succeeded, by their `key` and `code`."""
    records = {}
    if Path(out).exists():
        results = Results.load(out).having("gap")
        names, rows = results.figure_names, results.table.to_pylist()
        for identity, members in results.indices("key", "code").items():
            # Two labels can share one run, which then has its rows twice.
            sizes = {rows[i]["episodes"]: rows[i] for i in members}.values()
            figures = [{n: row[n] for n in names if row[n] is not None} for row in sizes]
            records[identity] = RunRecord(figures, versions=rows[members[0]]["versions"])
    for key, code, text in journal.execute("SELECT * FROM runs ORDER BY rowid"):
        if (record := RunRecord(**json.loads(text))).error is None:
            records[key, code] = record
    return records


def _reusable(
    found: dict[tuple[str, str], RunRecord], wanted: dict[str, Run], out: PathLike, replace: bool
) -> dict[str, RunRecord]:
    """Return the stored runs that this sweep can use. Discarding the others needs `replace`."""
    usable = {k: found[k, code] for k, code in found if k in wanted and wanted[k].made_by(code)}
    if (foreign := {key for key, _ in found} - usable.keys()) and not replace:
        cause = "were made before a change to your code, or by another release of markov-games"
        if foreign - wanted.keys():
            cause = "have settings that are not in this sweep"
        raise ValueError(
            f"{out} holds {len(foreign):,} finished runs that {cause}. Write somewhere else, or "
            "discard those runs with replace=True."
        )
    return usable


def _rows(run: Run, record: RunRecord) -> Iterator[dict[str, Any]]:
    shared: dict[str, Any] = {
        "sweep": run.sweep,
        "behaviour": run.behaviour,
        "seed": run.seed,
        "error": record.error,
        "versions": record.versions,
        "key": run.key,
        "code": run.code,
    }
    for kind, entry in (("game", run.game), ("agent", run.agent)):
        shared |= {kind: entry.label, f"{kind}_name": entry.name}
        shared[f"{kind}_arguments"] = as_json(entry.arguments)
        shared |= {f"{kind}.{name}": value for name, value in entry.arguments.items()}
    figures = record.figures or [{}] * len(run.episodes)
    for episodes, measured in zip(run.episodes, figures, strict=True):
        yield {**shared, "episodes": episodes, **measured}
