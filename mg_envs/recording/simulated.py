"""Collect many episodes in another library's environment."""

from collections.abc import Iterator
from itertools import chain, count
from typing import Any

import numpy as np

from mg_envs._support.arrays import Seed
from mg_envs._support.limits import MAX_HORIZON
from mg_envs._support.progress import progress
from mg_envs.data.dataset import Dataset
from mg_envs.data.provenance import recording_name
from mg_envs.envs.match import moves
from mg_envs.foreign.sights import sights_of
from mg_envs.foreign.simulator import Simulator
from mg_envs.recording.foreign import ForeignLog
from mg_envs.spec.time import Time

_DRAWS = 4096


def simulate(
    simulator: Simulator,
    episodes: int,
    policies: Any,
    seed: Seed,
    max_steps: int | None,
    shared_state: bool,
) -> Dataset:
    """Play and record the episodes that `collect` was asked for."""
    limit, rng = Time().step_limit(max_steps), np.random.default_rng(seed)
    uniform = policies is None or (isinstance(policies, str) and policies == "uniform")
    origin: dict[str, object] = {
        "behaviour": "uniform" if uniform else "own policies",
        "recording": recording_name(rng.bit_generator.state),
        "seed": int(seed) if isinstance(seed, int | np.integer) else None,
    }
    log, whole = ForeignLog(simulator, sights_of(simulator, shared_state)), 0
    pairs = _uniform(simulator, rng) if uniform else moves(simulator, policies, rng)
    seeds = chain.from_iterable(rng.integers(2**32, size=_DRAWS).tolist() for _ in count())
    try:
        for _ in progress(range(episodes), "Collecting", unit=" episodes"):
            log.reset(next(seeds))
            while not simulator.over and simulator.steps < limit:
                log.step(*next(pairs))
            if not simulator.over:
                if max_steps is None:
                    raise ValueError(
                        f"An episode has lasted {MAX_HORIZON:,} steps, so play may never end. Cut "
                        "episodes off with max_steps=, and give the learner discount= or horizon=."
                    )
                origin["cut_short"] = True
            whole = len(log.buffer)
    except (Exception, KeyboardInterrupt) as error:
        del log.buffer[whole:]
        error.dataset = log.dataset(**origin)  # type: ignore[union-attr]
        error.add_note("The episodes that were finished are in this error's `dataset` attribute.")
        raise
    return log.dataset(**origin)


def _uniform(simulator: Simulator, rng: np.random.Generator) -> Iterator[list[int]]:
    """Yield a random legal pair of actions for the simulator's present step."""
    while True:
        draws = rng.random((_DRAWS // 2, 2))
        for step, pair in enumerate((draws * simulator.n_actions).astype(int).tolist()):
            if not simulator.free:
                for side, mask in enumerate(simulator.masks):
                    legal = mask.nonzero()[0]
                    pair[side] = legal.item(int(draws.item(step, side) * len(legal)))
            yield pair
