"""Where data came from, and whether some of it is a copy of the rest.

In a provenance, "recording" identifies the random numbers that made a recording. Merged data lists
those of its parts as "sources". "repeats" marks copied rows, which rule out any guarantee.
"""

import hashlib
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mg_envs._support.arrays import IntArray
from mg_envs.data.dataset import Dataset
from mg_envs.spec.fingerprints import digest, same_game

Provenance: TypeAlias = Mapping[str, Any]

_ROWS_COMPARED, _FEWEST_ROWS = 512, 64
# If any part of some data has one of these warnings, so does the whole.
_DOUBTS = ("repeats", "averages", "chosen_by_outcome", "groups_differ", "hidden", "cut_short")


def recording_name(source: object) -> str:
    """Return a short name for a generator's state, or for anything else with a stable `repr`."""
    return hashlib.sha256(repr(source).encode()).hexdigest()[:16]


def common_provenance(provenances: Mapping[str, Provenance]) -> dict[str, Any]:
    """Return what some named provenances agree on. Refuse those of different games."""
    every = list(provenances.values())
    owners = {p["fingerprint"]: name for name, p in provenances.items() if p.get("fingerprint")}
    fullest = max(owners, key=len, default=None)
    for fingerprint in owners:
        if not same_game(fingerprint, fullest):
            one, two = (
                f"{owners[f]} is of {provenances[owners[f]].get('game')!r} (fingerprint {f!r})"
                for f in (fullest, fingerprint)
            )
            raise ValueError(f"The data is of different games: {one}, and {two}. Keep them apart.")
    for name, own in provenances.items():
        if own.get("sides") != every[0].get("sides"):
            raise ValueError(
                f"{next(iter(provenances))} and {name} differ in their environments' spaces, or in "
                "how they were recorded or scored. Keep them apart."
            )
    agreed = {
        key: value for key, value in every[0].items() if all(p.get(key) == value for p in every)
    }
    if fullest:
        agreed["fingerprint"] = fullest
    if all("behaviour" in p for p in every):
        agreed.setdefault("behaviour", "mixed")
    for doubt in _DOUBTS:
        if found := next((p[doubt] for p in every if p.get(doubt)), None):
            agreed[doubt] = found
    if thinned := [p for p in every if p.get("left_out")]:
        agreed["left_out"] = thinned[0]["left_out"]
        agreed["representative"] = all(p.get("representative") for p in thinned)
    if "recording" not in agreed and (sources := sorted({s for p in every for s in _sources(p)})):
        agreed |= {"recording": recording_name(sources), "sources": sources}
    return agreed


class RepeatFinder:
    """Notices when one part of some data repeats an earlier part's random numbers or rows."""

    def __init__(self) -> None:
        self.found = False
        self._episodes: dict[str, list[IntArray]] = {}
        self._owners: dict[str, str] = {}
        self._contents: dict[str, list[tuple[bool, NDArray[Any]]]] = {}

    def note(self, part: Dataset) -> None:
        """Compare `part` with those before it."""
        self.found |= bool(part.provenance.get("repeats"))
        name = part.provenance.get("recording")
        if name is None or part.episodes is None or part.steps is None:
            self._note_contents(part, named=False)
            return
        self._note_contents(part, named=True)
        for source in _sources(part.provenance):
            self.found |= self._owners.setdefault(source, name) != name
        # The halves of a split share a recording, so only the same episode twice is a repeat.
        begun = part.episodes.take(np.flatnonzero(part.steps == 0))
        if (begun[1:] <= begun[:-1]).any():
            begun = np.sort(begun)
            self.found |= bool((begun[1:] == begun[:-1]).any())
        if len(begun):
            runs, earlier = _runs(begun), self._episodes.setdefault(name, [])
            self.found |= any(_overlap(runs, others) for others in earlier)
            earlier.append(runs)

    def _note_contents(self, part: Dataset, named: bool) -> None:
        """Compare the rows themselves, unless both parts have a "recording" to compare."""
        seed = part.provenance.get("seed")
        if len(part) < _FEWEST_ROWS:
            return
        # With one seed, a longer recording begins as a shorter one does.
        stride = -(-len(part) // _ROWS_COMPARED) if seed is None else 1
        columns = (part.states, part.max_actions, part.min_actions, part.rewards, part.next_states)
        sampled = [column[::stride][:_ROWS_COMPARED] for column in columns]
        if not any(np.ptp(column) for column in sampled):
            return
        heads = (column[:_FEWEST_ROWS] for column in sampled)
        key = digest(heads, repr((seed, len(part) if seed is None else 0)))
        earlier, play = self._contents.setdefault(key, []), np.column_stack(sampled[1:4])
        self.found |= any(
            not (named and is_named) and np.array_equal(play[: len(other)], other[: len(play)])
            for is_named, other in earlier
        )
        earlier.append((named, play))


def _sources(provenance: Provenance) -> list[str]:
    return provenance.get("sources") or [*filter(None, [provenance.get("recording")])]


def _runs(numbers: IntArray) -> IntArray:
    """Return the first and the last of each run of consecutive numbers, [2, runs]."""
    if numbers[-1] - numbers[0] == len(numbers) - 1:
        return numbers[[0, -1], None]
    breaks = np.flatnonzero(np.diff(numbers) > 1)
    return np.array([numbers[np.append(0, breaks + 1)], numbers[np.append(breaks, -1)]])


def _overlap(runs: IntArray, others: IntArray) -> bool:
    before = np.searchsorted(others[0], runs[1], "right") - 1
    return bool(((before >= 0) & (others[1, before] >= runs[0])).any())
