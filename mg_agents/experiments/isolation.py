"""Giving a run one thread and seeded global generators, so that its numbers can be repeated."""

import random
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from types import ModuleType

import numba
import numpy as np
import scipy.linalg  # noqa: F401  Loads SciPy's BLAS now, so that the limit on threads covers it.
import wrapt
from threadpoolctl import ThreadpoolController

# Thread limits, global generators and the CPU clock belong to the whole process.
_ONE_RUN_AT_A_TIME = threading.RLock()
_under_way: list[tuple[ExitStack, int]] = []


@contextmanager
def isolated(seed: int) -> Iterator[None]:
    """Run the block on one thread with seeded generators, even torch's if it imports torch."""
    with _ONE_RUN_AT_A_TIME, ExitStack() as restore:
        _under_way.append((restore, seed))
        restore.callback(_under_way.pop)
        if torch := sys.modules.get("torch"):
            _isolate_torch(torch)
        restore.callback(numba.set_num_threads, numba.get_num_threads())
        numba.set_num_threads(1)
        restore.enter_context(thread_pools(len(sys.modules)).limit(limits=1))
        restore.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        np.random.seed(seed)  # noqa: NPY002
        restore.callback(random.setstate, random.getstate())
        random.seed(seed)
        yield


@lru_cache(maxsize=1)
def thread_pools(n_modules: int) -> ThreadpoolController:
    """Return the thread pools. The search is slow, so it is repeated only if `n_modules` grows."""
    return ThreadpoolController()


@wrapt.when_imported("torch")
def _isolate_torch(torch: ModuleType) -> None:
    for restore, seed in _under_way:
        restore.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        restore.callback(torch.set_rng_state, torch.get_rng_state())
        torch.default_generator.manual_seed(seed)
