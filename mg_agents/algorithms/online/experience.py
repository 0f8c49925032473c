"""All that an online agent has seen: the logs that it was given, and its own play."""

import struct
from collections.abc import Iterator
from itertools import starmap
from typing import Any, cast

import numpy as np

from mg_agents.algorithms.online.checked_env import Move
from mg_envs._support.progress import progress
from mg_envs.data.combining import merge
from mg_envs.data.compatibility import check_dataset
from mg_envs.data.dataset import COLUMNS, Dataset
from mg_envs.data.provenance import RepeatFinder, recording_name
from mg_envs.data.statistics import Rows, are_shards
from mg_envs.spec.knowledge import Knowledge

_FIELDS = ("steps", "states", "max_actions", "min_actions", "terminal", "next_states", "rewards")
"""The column of each field of a `Move`."""

_BLOCK = 2**14
_PACKED = struct.Struct("<iihh?id")
_ROW = np.dtype(list(zip(_FIELDS, ("<i4", "<i4", "<i2", "<i2", "?", "<i4", "<f8"), strict=True)))


class Experience:
    """The datasets in the order in which they came, and then the moves that were played since.

    A move takes 25 bytes. All the randomness of the play comes from `generator`, so its state names
    the recording, and two recordings that share their random numbers can be recognised.
    """

    def __init__(self, known: Knowledge, generator: np.random.Generator) -> None:
        self.known = known
        self._parts: list[Dataset] = []
        # The places in that list of the agent's own play.
        self._own_parts: list[int] = []
        self._begin(generator)

    @property
    def rows(self) -> int:
        """The number of rows, logged or played."""
        return sum(map(len, self._parts)) + len(self._played) // _ROW.itemsize

    def relist(self, known: Knowledge) -> None:
        """Change to a game that lists the same states and perhaps further ones."""
        self.known, self._parts = known, [part.changed(labels=known.labels) for part in self._parts]

    def add(self, moves: list[Move]) -> None:
        """Keep an episode."""
        self._played += b"".join(starmap(_PACKED.pack, moves))

    def admitted(self, data: Rows) -> Dataset:
        """Return `data` as one dataset. Refuse data of another game, or that repeats any rows."""
        log = as_one(data)
        check_dataset(self.known, log)
        if not len(log):
            raise ValueError("The data holds no transitions.")
        repeats, log = RepeatFinder(), log.changed(labels=self.known.labels)
        for part in (*self._parts, self._own(), log):
            repeats.note(part)
        if repeats.found:
            raise ValueError(
                "Some of this data is a copy of the rest, or of what the agent has seen, as "
                "recordings with one seed are. It would be counted twice. Leave out the copies, "
                "or give each recording a seed of its own."
            )
        return log

    def extend(self, log: Dataset, generator: np.random.Generator) -> None:
        """Keep an admitted log. The play that follows draws from `generator`."""
        if len(own := self._own()):
            self._own_parts.append(len(self._parts))
            self._parts.append(own)
        self._parts.append(log)
        self._begin(generator)

    def dataset(self) -> Dataset:
        """Return everything, in order."""
        own = self._own()
        parts = [part for part in (*self._parts, own) if len(part)] or [own]
        return parts[0] if len(parts) == 1 else merge(parts)

    def playable(self, rows: int) -> Iterator[tuple[Dataset, bool]]:
        """Yield the first `rows` of the `playable_rows` in parts, with whether each is own play.

        Steps that `playable_rows` had to make up are left out.
        """
        known, own = self.known, {*self._own_parts, len(self._parts)}
        for i, part in enumerate((*self._parts, self._own())):
            made_up = part.steps is None or (part.steps >= (known.horizon or np.inf)).any()
            if len(part) and len(part := playable_rows(known, part)[:rows]):
                rows -= len(part)
                yield part.changed(steps=None) if made_up and known.stationary else part, i in own

    def stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return arrays and a header for a checkpoint."""
        arrays = {"played": np.frombuffer(bytes(self._played), np.uint8)}
        for i, part in enumerate(self._parts):
            arrays |= {f"log{i}_{name}": column for name, column in part.columns().items()}
        header = {"recording": self._name, "logs": [dict(p.provenance) for p in self._parts]}
        return arrays, header | ({"own": self._own_parts} if self._own_parts else {})

    def restore(self, arrays: dict[str, Any], header: dict[str, Any]) -> None:
        """Continue from what `stored` returned."""
        self._played, self._name = bytearray(arrays["played"].tobytes()), header["recording"]
        self._parts, self._own_parts = [], header.get("own", [])
        for i, provenance in enumerate(header["logs"]):
            columns = {name: arrays[key] for name in COLUMNS if (key := f"log{i}_{name}") in arrays}
            self._parts.append(Dataset(**columns, labels=self.known.labels, provenance=provenance))

    def _begin(self, generator: np.random.Generator) -> None:
        self._played, self._name = bytearray(), recording_name(generator.bit_generator.state)

    def _own(self) -> Dataset:
        """Return the moves since the last log."""
        known = self.known
        rows = np.frombuffer(bytes(self._played), _ROW)
        columns: dict[str, Any] = {name: rows[name] for name in _FIELDS}
        # An episode that only runs out of steps has not reached an end of the game.
        columns["terminal"] = rows["terminal"] & known.terminal[rows["next_states"]]
        origin: dict[str, object] = {"behaviour": "recorded", "recording": self._name}
        if known.sides:
            origin |= {"game": known.sides.name, "sides": known.sides.header()}
        if known.fingerprint:
            origin |= {"fingerprint": known.fingerprint, "horizon": known.horizon}
            origin |= {} if known.stationary else {"stationary": False}
            origin |= {} if known.horizon and known.discount == 1 else {"discount": known.discount}
        episodes = np.cumsum(rows["steps"] == 0) - 1
        return Dataset(**columns, episodes=episodes, labels=known.labels, provenance=origin)


def as_one(data: Rows) -> Dataset:
    """Merge shards. Anything else is left for `check_dataset` to judge."""
    return merge(data) if are_shards(data) else cast(Dataset, data)


def playable_rows(known: Knowledge, log: Dataset) -> Dataset:
    """Return the rows of a checked log as an agent could have played them, each with a step.

    In a stationary game a row can stand for any step, so rows without one get the steps in turn.
    """
    log = log[~known.terminal[log.states]]
    unexplained = log.terminal & ~known.terminal[log.next_states]
    if log.steps is not None and unexplained.any():
        # If the time limit is flagged as an end, the last step's next states may be placeholders.
        last = log.steps == log.steps.max()
        if known.stationary and known.horizon != 1:
            log, unexplained = log[~last], unexplained[~last]
        else:
            unexplained &= log.steps != known.stages - 1
    if unexplained.any() and known.horizon != 1:
        raise ValueError(
            f"The data has an episode that ends in state {log.next_states[unexplained][0]}, which "
            "is not terminal. List it in `Knowledge(terminal=...)`, or correct the data."
        )
    steps = np.arange(len(log)) if log.steps is None else log.steps
    return log.changed(steps=steps % known.stages if known.horizon or log.steps is None else steps)


def moves_of(log: Dataset) -> Iterator[Move]:
    """Yield the rows of `playable_rows` as moves."""
    for begin in progress(range(0, len(log), _BLOCK), "Replaying", unit=" blocks"):
        columns = (getattr(log, name)[begin : begin + _BLOCK].tolist() for name in _FIELDS)
        yield from map(Move._make, zip(*columns, strict=True))


def episodes_of(log: Dataset) -> Iterator[list[Move]]:
    """Yield the rows of `playable_rows` as lists of moves with consecutive steps."""
    run: list[Move] = []
    for move in moves_of(log):
        if run and move.step != run[-1].step + 1:
            yield run
            run = []
        run.append(move)
    if run:
        yield run
