"""Declarations of the next states and rewards that can follow each cell, without probabilities."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs._support.checks import as_floats, check_shape, first, frozen, place, unknown_name
from mg_envs.spec.knowledge import Described, Knowledge
from mg_envs.spec.labels import Labels

ANY = -1
"""The next state of a cell whose successors are undeclared: play may go anywhere, or end."""

Cell: TypeAlias = tuple[object, ...]
Entries: TypeAlias = tuple[IntArray, IntArray, FloatArray, FloatArray]


@dataclass(frozen=True, eq=False, repr=False)
class PossibleOutcomes:
    """The outcomes that each cell can have. Pass it as `outcomes=` to tighten a certificate.

    Make one with `PossibleOutcomes.of`, or for a known game with `possible_outcomes`.

    Attributes:
        shape: (layers, S, A, B), with one layer for all steps or one for each.
        cells: the flat index in `shape` of each outcome, [n]. A cell without any is undeclared.
        next_states: each outcome's next state, or S for the end of play, or -1 if undeclared.
        least, most: bounds on each outcome's reward, noise included.
    """

    shape: tuple[int, int, int, int]
    labels: Labels
    cells: IntArray
    next_states: IntArray
    least: FloatArray
    most: FloatArray

    @classmethod
    def of(
        cls,
        env: Described,
        successors: Mapping[Cell, Iterable[object]] | ArrayLike | None = None,
        rewards: Mapping[Cell, ArrayLike] | ArrayLike | None = None,
    ) -> Self:
        """Declare the next states of some cells, or their rewards, or both.

        Args:
            env: a game, an environment or a `Knowledge`, which gives the labels.
            successors: a dict from labels (state, max action, min action) to all possible next
                states, with None for the end of play. Or a mask [S, A, B, S] or [H, S, A, B, S].
            rewards: a dict from such cells to their possible rewards, of which only the extremes
                are used. A fourth label in a key restricts it to one declared next state. Or an
                array [S, A, B, k] or [H, S, A, B, k], with k possible rewards for each cell.
        """
        known = Knowledge.of(env)
        if known.n_states is None:
            raise ValueError("Outcomes cannot be declared for states that are continuous.")
        names, size = _Names(known), int(np.prod(known.shape))
        cells, targets, steps = _successors(names, {} if successors is None else successors)
        limits, by_outcome = _rewards(names, {} if rewards is None else rewards)
        layers = max(steps, len(limits))
        if steps < layers:
            cells = (cells + size * np.arange(layers)[:, None]).ravel()
            targets = np.tile(targets, layers)
        rest = np.setdiff1d(np.arange(layers * size), cells)
        cells, targets = np.append(cells, rest), np.append(targets, np.full(len(rest), ANY))
        least, most = limits.reshape(-1, 2)[cells % (len(limits) * size)].T.copy()
        for key, ends in by_outcome.items():
            own = (cells % size == names.cell(key[:3])) & (targets == names.successor(key[3]))
            if not own.any():
                raise ValueError(f"rewards names {key!r:.100}, which successors does not list.")
            least[own], most[own] = ends
        return cls.listing(known, layers, (cells, targets, least, most))

    @classmethod
    def listing(cls, known: Knowledge, layers: int, entries: Entries) -> Self:
        """Build a declaration from its four arrays, without copying or checking them."""
        return cls((layers, *known.shape), known.labels, *map(frozen, entries))

    def __repr__(self) -> str:
        listed = self.next_states != ANY
        cells = len(np.unique(self.cells[listed | np.isfinite(self.most)]))
        return f"PossibleOutcomes({cells:,} cells declared, {listed.sum():,} successors listed)"


class _Names:
    """Finds states and actions by label. Where a game has no labels, an index is its own."""

    def __init__(self, known: Knowledge) -> None:
        self.known, labels = known, known.labels
        given = labels.states, labels.max_actions, labels.min_actions
        self._places = [
            {str(name): i for i, name in enumerate(names or range(n))}
            for names, n in zip(given, known.shape, strict=True)
        ]

    def cell(self, key: object) -> int:
        if not isinstance(key, tuple) or len(key) != 3:
            raise ValueError(f"Got the cell {key!r:.99}, expected (state, max action, min action).")
        index = [self._find(axis, label) for axis, label in enumerate(key)]
        return int(np.ravel_multi_index(index, self.known.shape))

    def successor(self, label: object) -> int:
        return self.known.shape[0] if label is None else self._find(0, label)

    def _find(self, axis: int, label: object) -> int:
        if str(label) not in self._places[axis]:
            kind = ("state", "max action", "min action")[axis]
            raise unknown_name(kind, str(label), self._places[axis])
        return self._places[axis][str(label)]


def _successors(
    names: _Names, given: Mapping[Cell, Iterable[object]] | ArrayLike
) -> tuple[IntArray, IntArray, int]:
    """Return the cell and the next state of each outcome, and the number of layers."""
    known, pairs = names.known, list[tuple[int, int]]()
    if isinstance(given, Mapping):
        for key, labels in given.items():
            listed = isinstance(labels, Iterable) and not isinstance(labels, str)
            if not listed or not (states := set(map(names.successor, labels))):
                raise ValueError(
                    f"successors[{key!r:.100}] is {labels!r:.60}, expected a list of at least one "
                    "state, with None for the end of play."
                )
            pairs += [(names.cell(key), state) for state in states]
        cells, targets = np.array(pairs, np.int64).reshape(-1, 2).T
        return cells, targets, 1
    mask = _by_step(known, "successors", given, known.shape[0]) > 0
    if (stuck := known.playable() & ~mask.any(axis=4)).any():
        where = place("successors", "hsab", first(stuck)[len(mask) == 1 :])
        raise ValueError(f"{where} allows no state. Mark a terminal state where play ends.")
    cells, targets = np.divmod(np.flatnonzero(mask), known.shape[0])
    return cells, targets, len(mask)


def _rewards(
    names: _Names, given: Mapping[Cell, ArrayLike] | ArrayLike
) -> tuple[FloatArray, dict[Cell, tuple[float, float]]]:
    """Return each cell's extreme rewards [layers, S, A, B, 2], and those given by successor."""
    if not isinstance(given, Mapping):
        table = _by_step(names.known, "rewards", given, None)
        return np.stack([table.min(axis=4), table.max(axis=4)], axis=4), {}
    limits = np.tile([-np.inf, np.inf], (1, *names.known.shape, 1))
    by_outcome: dict[Cell, tuple[float, float]] = {}
    for key, listed in given.items():
        paid = as_floats(f"rewards[{key!r:.100}]", np.ravel(listed), "k")
        if not len(paid) or np.isnan(paid).any():
            raise ValueError(f"rewards[{key!r:.100}] is {listed!r:.60}, expected some numbers.")
        if isinstance(key, tuple) and len(key) == 4:
            by_outcome[key] = paid.min(), paid.max()
        else:
            limits.reshape(-1, 2)[names.cell(key)] = paid.min(), paid.max()
    return limits, by_outcome


def _by_step(known: Knowledge, name: str, given: ArrayLike, last: int | None) -> FloatArray:
    table = as_floats(name, given, "hsabk", "sabk")
    expected = (known.stages, *known.shape, last or max(table.shape[-1], 1))[-table.ndim :]
    check_shape(name, table.shape, expected, "a row for each cell of the game")
    if np.isnan(table).any():
        raise ValueError(f"{name} holds NaN, expected numbers.")
    return table.reshape(-1, *table.shape[-4:])
