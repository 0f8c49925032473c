"""Where runs happen: in this process, in local processes, or on a Dask cluster.

Each function yields `(run, record)` as runs finish, in any order.
"""

import os
import signal
import sys
import threading
import warnings
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from typing import TypeAlias

import cloudpickle
import psutil
from joblib.externals.loky import ProcessPoolExecutor
from tqdm import tqdm

from mg_agents.experiments.sources import RELEASE, is_imported, source_digest
from mg_agents.experiments.sweep import Run
from mg_agents.experiments.trial import RunRecord, execute, failure
from mg_envs._support.extras import needs_extra

Finished: TypeAlias = Generator[tuple[Run, RunRecord], None, None]

_THREADS = [f"{name}_NUM_THREADS" for name in ("MKL", "NUMBA", "OMP", "OPENBLAS")]
_WORKER_ENVIRONMENT = dict.fromkeys([*_THREADS, "VECLIB_MAXIMUM_THREADS", "TQDM_DISABLE"], "1")
_CRASHED = "The worker process died, most likely from a lack of memory or a fault in compiled code."


def in_this_process(runs: Sequence[Run]) -> Finished:
    """Carry out the runs one after another, where a debugger can reach them."""
    return ((run, execute(run)) for run in runs)


def in_processes(runs: Sequence[Run], workers: int) -> Finished:
    """Carry out the runs in fresh processes. A run that kills its process stops no other."""
    waiting = deque(runs)
    while waiting:
        suspects = yield from _until_crash(waiting, workers)
        for run in suspects:
            if (yield from _until_crash(deque([run]), 1)):
                yield run, RunRecord(error=_CRASHED)


def on_cluster(runs: Sequence[Run], scheduler: str) -> Finished:
    """Carry out the runs on the Dask cluster whose scheduler has this address."""
    with needs_extra("dask"):
        from distributed import Client, as_completed

    with Client(scheduler, set_as_default=False) as client:
        futures = client.map(_unpack_and_execute, list(map(_pack, runs)), pure=False)
        submitted = dict(zip(futures, runs, strict=True))
        for future in as_completed(futures, loop=client.loop):
            crashed = future.status == "error"
            if not crashed and future.status != "finished":
                raise ConnectionError(f"Lost the cluster at {scheduler}. Run again to resume.")
            yield submitted[future], failure(future.exception()) if crashed else future.result()


def _until_crash(
    waiting: deque[Run], workers: int
) -> Generator[tuple[Run, RunRecord], None, list[Run]]:
    """Take runs from `waiting`. If a process dies, return those that were under way."""
    pool = ProcessPoolExecutor(
        min(workers, len(waiting)),
        initializer=_follow,
        initargs=(os.getpid(),),
        env=_WORKER_ENVIRONMENT,
    )
    # The pool replaces a process that has grown, as on importing torch, and loses nothing by it.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")
    under_way: dict[Future[RunRecord], Run] = {}
    try:
        while waiting or under_way:
            while waiting and len(under_way) < 2 * workers:
                future = pool.submit(_unpack_and_execute, _pack(waiting[0]))
                under_way[future] = waiting.popleft()
            done = wait(under_way, return_when=FIRST_COMPLETED).done
            for future in sorted(done, key=lambda future: future.exception() is not None):
                record = future.result()
                yield under_way.pop(future), record
    except BrokenExecutor:
        pass
    finally:
        pool.shutdown(kill_workers=bool(under_way))
    return list(under_way.values())


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent process, and do not outlive it."""

    def exit_after_parent() -> None:
        psutil.Process(parent).wait()
        os._exit(1)

    # tqdm's own lock is a semaphore, which a killed process leaks with a warning.
    tqdm.set_lock(threading.RLock())
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_after_parent, daemon=True).start()


def _pack(run: Run) -> bytes:
    """Pickle the run separately, so that a worker can report a failure to import its code."""
    return cloudpickle.dumps((sys.path, _imported_code(run), cloudpickle.dumps(run)))


def _unpack_and_execute(packed: bytes) -> RunRecord:
    try:
        folders, code, pickled = cloudpickle.loads(packed)
        sys.path += [folder for folder in folders if folder not in sys.path]
        run = cloudpickle.loads(pickled)
        if _imported_code(run) != code:
            raise RuntimeError(
                "The worker has another version of markov-games or of your code. Give it the "
                "same files, and restart it."
            )
    except Exception as error:
        return failure(error)
    return execute(run)


def _imported_code(run: Run) -> list[str]:
    return [RELEASE, *map(source_digest, filter(is_imported, run.targets))]
