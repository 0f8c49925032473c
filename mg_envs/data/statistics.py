"""The base of all statistics of recorded play. It checks the data and pools the steps."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Self, TypeAlias, TypeGuard, cast

import numpy as np

from mg_envs._support.arrays import BoolArray, FloatArray, IntArray
from mg_envs._support.checks import first, frozen
from mg_envs._support.progress import progress
from mg_envs.data.compatibility import check_dataset, check_is_dataset
from mg_envs.data.dataset import Dataset
from mg_envs.data.transitions import ends_by_the_clock
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.reward_bounds import Range

Rows: TypeAlias = Dataset | Iterable[Dataset]
"""A dataset, or shards of one: a list, a generator, or `Shards` of a folder."""

LARGEST_REWARD = 1e120
"""Rewards between 1 / this and this in size can be squared without overflow or underflow."""


def are_shards(data: object) -> TypeGuard[Iterable[Dataset]]:
    """Return whether `data` is several datasets, and not one, a path or a data frame."""
    return isinstance(data, Iterable) and not (isinstance(data, str) or hasattr(data, "columns"))


class Statistics(ABC):
    """A running summary of transitions, in layers.

    A layer holds the rows that are estimated together: one for each step, or a single one if
    `pooled`. Steps are pooled if `pool` is true, the game is open-ended or the data has no step
    column; `pool=None` pools a stationary game. Rows that start in a terminal state only pad an
    episode, and are left out. Without `knowledge`, nothing is checked against a game.

    Attributes:
        rows: the number of rows that have been read.
        plays_on: whether a row from a terminal state has a reward or leaves it, unlike padding.
    """

    def __init__(self, knowledge: Knowledge | None, pool: bool | None = None) -> None:
        self.knowledge, self.rows, self._extremes = knowledge, 0, (np.inf, -np.inf)
        self._pool, self.pooled, self.plays_on = pool, bool(pool), False
        if knowledge is not None:
            self.pooled = not knowledge.horizon or (knowledge.stationary if pool is None else pool)

    def update(self, data: Rows) -> Self:
        """Add a dataset, or shards of one in a single pass, and return these statistics."""
        if isinstance(data, str | os.PathLike):
            raise TypeError(
                f"Expected a Dataset, got the path {data!r}. Pass `Dataset.load(path)` for a "
                "file, `Shards(path)` for a folder, or `read_log(path, ...)` for your own table."
            )
        if not are_shards(data):
            self._read(cast(Dataset, data))
            return self
        shard = None
        with progress(None, "Reading", unit=" rows", unit_scale=True) as bar:
            for shard in data:
                self._read(shard)
                bar.update(len(shard))
        if shard is None:
            raise ValueError("The data holds no dataset. Was a generator of shards used up before?")
        return self

    def layer(self, step: int) -> int:
        """Return the number of the layer that informs `step`."""
        return 0 if self.pooled else step

    @property
    def n_layers(self) -> int:
        return 1 if self.pooled or self.knowledge is None else self.knowledge.stages

    @property
    def observed_range(self) -> Range:
        """The least and the greatest reward so far, or (0, 0) if there are no rows."""
        return self._extremes if self._extremes[0] <= self._extremes[1] else (0.0, 0.0)

    @abstractmethod
    def _add(self, rows: Dataset, layers: IntArray) -> None:
        """Take in some checked rows, of which there is at least one."""

    def _read(self, shard: Dataset) -> None:
        played, layers = self._admit(shard)
        if len(played):
            self._add(played, layers)
        self.rows += len(shard)

    def _admit(self, shard: Dataset) -> tuple[Dataset, IntArray]:
        """Check a shard, and return the rows to use with the layer of each."""
        played = shard
        if (known := self.knowledge) is None:
            check_is_dataset(shard)
        else:
            check_dataset(known, shard)
            if known.terminal.any() and (padding := known.terminal.take(shard.states)).any():
                played, leaves = shard[~padding], ~known.terminal[shard.next_states]
                active = (shard.rewards != 0) | (leaves & ~shard.terminal)
                self.plays_on |= bool((padding & active).any())
            # An empty shard does not show whether steps are recorded.
            if len(played):
                self._check_steps(known, played)
        if len(played):
            self._note_rewards(played, shard)
        if self.pooled or played.steps is None:
            return played, frozen(np.zeros(len(played), np.int16))
        return played, played.steps

    def _check_steps(self, known: Knowledge, shard: Dataset) -> None:
        if shard.steps is None and not self.pooled:
            if self._extremes[0] <= self._extremes[1]:
                raise ValueError(
                    f"The shard that starts at row {self.rows} has no step column, and the first "
                    "one has. Pass pool=True to treat all steps alike."
                )
            # Only a game with a fingerprint is known to change. Other knowledge may not say.
            if known.fingerprint and not known.stationary and known.stages > 1:
                raise ValueError(
                    "The dataset has no step column, and this game differs from step to step. "
                    "Record the steps, or pass pool=True to treat all steps alike."
                )
            self.pooled = True
        if shard.steps is None:
            return
        if self.pooled and not self.rows and "stationary" not in known.guesses:
            _check_time_limit(shard)
        if not self.pooled and known.stationary and shard.extremes("steps")[1] >= known.stages:
            raise ValueError(
                f"The data reaches step {shard.steps.max()}, and the horizon is {known.horizon}. "
                "Raise the horizon, or pass pool=True to treat all steps alike."
            )

    def _note_rewards(self, played: Dataset, shard: Dataset) -> None:
        low, high = map(float, played.extremes("rewards"))
        if self.knowledge is not None and (known := self.knowledge.reward_range):
            # Rewards are often stored in single precision, so allow for that much rounding, but
            # never for more than a thousandth of the range.
            size = max(map(abs, known))
            rounding = min(1e-6 * size, 1e-3 * (known[1] - known[0]) or size) + 1e-13 * size
            if low < known[0] - rounding or high > known[1] + rounding:
                outside = low if low < known[0] - rounding else high
                raise ValueError(
                    f"Row {self.rows + first(shard.rewards == outside)[0]} of the data has reward "
                    f"{outside:.10g}, outside the reward range {known}. Widen the range, or check "
                    "that this is the game."
                )
        extremes = min(low, self._extremes[0]), max(high, self._extremes[1])
        size = max(map(abs, extremes))
        if self.knowledge is not None and size and not 1 / LARGEST_REWARD <= size <= LARGEST_REWARD:
            raise ValueError(
                f"The largest reward has size {size:g}, and variances can be computed only from "
                f"{1 / LARGEST_REWARD:g} to {LARGEST_REWARD:g}. Give the rewards in other units."
            )
        self._extremes = extremes


def cut_by_the_clock(shard: Dataset, counts: FloatArray | None = None) -> BoolArray:
    """Return which rows end only because time is up. Each row may sum up `counts` rows."""
    if shard.steps is None or "fingerprint" in shard.provenance:
        return np.zeros(len(shard), np.bool_)
    states = 0 if shard.continuous else shard.states.astype(np.int64)
    keys = (states << 32) + (shard.max_actions.astype(np.int64) << 16) + shard.min_actions
    cells, last = np.unique(keys, return_inverse=True)[1], shard.steps == shard.steps.max()
    unplayed = False if shard.continuous else ~np.isin(shard.next_states, shard.states)
    weights = np.ones(len(shard)) if counts is None else counts
    return np.asarray(last & ends_by_the_clock(cells, shard.terminal | unplayed, last, weights))


def _check_time_limit(shard: Dataset) -> None:
    """Refuse to pool a third party's recording in which the time limit looks like a game's end."""
    if shard.provenance.get("behaviour") == "recorded" and cut_by_the_clock(shard).any():
        raise ValueError(
            "The recorded environment reports its time limit as a termination, which pooling the "
            "steps would take for a rule of the game. Report it as a truncation, or keep the steps "
            "apart: stationary=False in the Knowledge, and no pool=True."
        )
