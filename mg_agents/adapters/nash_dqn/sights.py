"""Turn steps of play into the network's inputs.

A *position* is one step of play as the replay buffer holds it, in a dict of arrays. "seen" holds
the observations. "legal" holds the masks of the matrix's rows and then of its columns. "acts" flags
the players who move. If the model was given a horizon, "time" is the step divided by it.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from mg_envs._support.arrays import BoolArray, FloatArray, IntArray
from mg_envs.envs.actors import vector_bounds
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.observations import Observer
from mg_envs.spec.views import View

Positions: TypeAlias = dict[str, NDArray[Any]]

_ADDRESS = 2
"""The first two entries of a finite game's observation only identify the step and the state."""


class Shown(NamedTuple):
    """The network's inputs: observations, their sides (0 is max), masks [n, A + B] and times."""

    observations: NDArray[Any]
    sides: IntArray
    legal: BoolArray
    time: NDArray[np.float32] | None = None


class Sight(ABC):
    """Describes the positions of an environment, and turns them into the network's inputs.

    Attributes:
        space, spans: the space of one observation, and the size of each entry for `Waves`.
        seen: the space of a position's "seen", which has a row for each observation that is kept.
        shape: the shape of a matrix, which holds the max player's values with its actions as rows.
        turns: whether the game is turn-based. The matrix is then one column of the mover's own
            values, so that what is learned for one side also serves the other.
        horizon: the horizon that the user gave for another library's environment, if any.
    """

    space: spaces.Box
    spans: FloatArray
    seen: spaces.Box
    shape: tuple[int, int]
    turns = False
    horizon: int | None = None

    @property
    def positions(self) -> spaces.Dict:
        """The space of a position."""
        legal, acts = spaces.MultiBinary(sum(self.shape)), spaces.MultiBinary(2)
        time = {"time": spaces.Box(0, 1)} if self.horizon else {}
        return spaces.Dict({"seen": self.seen, "legal": legal, "acts": acts, **time})

    def shown(self, positions: Positions, sides: IntArray | int) -> Shown:
        """Return the positions as `sides` see them. Where a side waits, use the mover's view."""
        rows = np.arange(len(positions["acts"]))
        sides = np.where(positions["acts"][rows, sides], sides, 1 - sides)
        seen = positions["seen"][rows, sides * (self.seen.shape[0] - 1)]
        legal = positions["legal"].astype(np.bool_)
        return Shown(self.observations(seen), sides, legal, positions.get("time"))

    def signs(self, sides: IntArray) -> IntArray | int:
        """Return the factor between these sides' matrix entries and the max player's values."""
        return 1 - 2 * sides if self.turns else 1

    @abstractmethod
    def observations(self, seen: NDArray[Any]) -> NDArray[Any]:
        """Return members of `space` from rows of "seen"."""

    @abstractmethod
    def fits(self, other: "Sight") -> bool:
        """Return whether a network that was trained with one sight can be used with the other."""


class GameSight(Sight):
    """The sight of a finite game. Both players see the same, so only step and state are kept."""

    def __init__(self, known: Knowledge, observer: Observer, reads_points: bool) -> None:
        self.observer, self.reads_points = observer, reads_points
        self.legal = np.hstack([known.max_mask, known.min_mask])
        self.shape, self.space = known.shape[1:], spaces.Box(observer.low, observer.high)
        last = np.array([[np.iinfo(np.int32).max, len(self.legal) - 1]], np.int32)
        self.seen = spaces.Box(0, last, dtype=np.int32)
        graded = ((observer.table != 0) & (observer.table != 1)).any(axis=0)
        graded[:_ADDRESS], graded[_ADDRESS] = False, bool(known.horizon)
        self.spans = np.maximum(-observer.low, observer.high).astype(np.float64) * graded

    def at(self, steps: IntArray | int, states: IntArray) -> Positions:
        """Return the positions at these steps and states."""
        seen, acts = np.empty((len(states), 1, 2), np.int32), np.zeros((len(states), 2), np.int8)
        seen[:, 0, 0], seen[:, 0, 1], acts[:, 0] = steps, states, 1
        return {"seen": seen, "legal": self.legal[states].view(np.int8), "acts": acts}

    def observations(self, seen: NDArray[Any]) -> NDArray[Any]:
        return self.observer.batch(seen[:, 0], seen[:, 1])

    def fits(self, other: Sight) -> bool:
        return (
            isinstance(other, GameSight)
            and (self.shape, self.observer.horizon) == (other.shape, other.observer.horizon)
            and np.array_equal(self.observer.table, other.observer.table)
            and np.array_equal(self.legal, other.legal)
        )


class ViewSight(Sight):
    """The sight of any other environment, in which each player acts on its own observation.

    If both observe a single array from the same space, it keeps its shape, with an image's channels
    first. Any other observation is flattened, with discrete entries one-hot, and is padded to the
    width of the wider one.
    """

    def __init__(self, views: tuple[View, ...], turns: bool, horizon: int | None) -> None:
        self.views, self.turns, self.horizon = views, turns, horizon
        n_max, n_min = (view.n_actions for view in views)
        self.shape = (max(n_max, n_min), 1) if turns else (n_max, n_min)
        width = max(1, *(view.width for view in views))
        ends = np.array([np.pad(vector_bounds(v), ((0, 0), (0, width - v.width))) for v in views])
        low, high = ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)
        whole = all(part.whole for view in views for part in view.parts)
        kind: Any = np.uint8 if whole and low.min() >= 0 and high.max() <= 255 else np.float32
        layout: tuple[int, ...]
        parts, layout = views[0].parts, (width,)
        if parts == views[1].parts and len(parts) == 1 and not parts[0].categorical:
            layout = parts[0].shape or layout
        image = len(layout) == 3 and kind is np.uint8 and (low == 0).all() and (high == 255).all()
        self._layout, self._channels_last = layout, bool(image and np.argmin(layout) != 0)
        largest = np.finfo(np.float32).max
        low, high = low.clip(-largest, largest), high.clip(-largest, largest)
        bounds = np.array([low, high], kind)
        self.space = spaces.Box(*self.observations(bounds), dtype=kind)
        self.seen = spaces.Box(*np.tile(bounds[:, None], (1, 1 if turns else 2, 1)), dtype=kind)
        spans = np.maximum(-low, high)
        bits = whole & (spans <= 1)
        self.spans = np.where(image | bits | (spans >= largest), 0.0, spans)

    def blank(self, steps: IntArray) -> Positions:
        """Return positions at these steps in which nobody acts."""
        n = len(steps)
        time = {"time": (steps[:, None] / self.horizon).astype(np.float32)} if self.horizon else {}
        legal, acts = np.zeros((n, sum(self.shape)), np.int8), np.zeros((n, 2), np.int8)
        seen = np.zeros((n, *self.seen.shape), self.seen.dtype)
        return {"seen": seen, "legal": legal, "acts": acts, **time}

    def write(
        self, into: Positions, rows: Any, side: int, vectors: FloatArray, masks: BoolArray
    ) -> None:
        """Fill in the observations and masks of `side`, which acts in `rows` of the positions."""
        into["acts"][rows, side] = 1
        into["seen"][rows, side * (not self.turns), : vectors.shape[-1]] = vectors
        into["legal"][rows, self.actions(side)] = masks

    def settled(self, positions: Positions) -> Positions:
        """Complete the positions, by making action 0 legal for a player who does not act."""
        legal = positions["legal"]
        for own in np.split(legal, self.shape[:1], axis=1):
            own[:, 0] |= ~own.any(axis=1)
        return positions

    def actions(self, side: int) -> slice:
        """Return where the actions of `side` lie among a matrix's rows and then columns."""
        first = self.shape[0] if side and not self.turns else 0
        return slice(first, first + self.views[side].n_actions)

    def observations(self, seen: NDArray[Any]) -> NDArray[Any]:
        shaped = seen.reshape(-1, *self._layout)
        return np.moveaxis(shaped, -1, 1) if self._channels_last else shaped

    def fits(self, other: Sight) -> bool:
        same = isinstance(other, ViewSight) and self.views == other.views
        return same and (self.turns, self.horizon) == (other.turns, other.horizon)
