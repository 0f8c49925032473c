"""How an observation from a third party's environment is read as numbers and an action mask."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from math import inf, prod
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from mg_envs._support.arrays import BoolArray, FloatArray
from mg_envs._support.checks import frozen
from mg_envs._support.compiled import compiled

MASK = "action_mask"

_LARGEST_ONE_HOT = 1024
_ROUNDING = 1e-6
"""A bound that was rounded to float32 may fall this far short of a value that meets it."""


@dataclass(frozen=True)
class Part:
    """One Box, Discrete or similar space inside an observation, with the keys that lead to it.

    `low` and `high` hold one bound for each entry, or a single bound for all. The entries of a
    `categorical` part are category codes, and those of a `whole` part are integers.
    """

    keys: tuple[str | int, ...]
    shape: tuple[int, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    whole: bool
    categorical: bool


@dataclass(frozen=True)
class View:
    """A player's observation space and actions, as plain values that a file can hold.

    An observation has two flat forms, both without its mask. Its *numbers* are its entries as they
    are. Its *vector*, which is for regression and networks, has each discrete entry one-hot.
    """

    parts: tuple[Part, ...]
    n_actions: int = 1
    first_action: int = 0

    @classmethod
    def of(cls, space: spaces.Space[Any], n_actions: int = 1, first_action: int = 0) -> Self:
        """Describe a Discrete, MultiDiscrete, MultiBinary or Box, or a Tuple or Dict of such."""
        return cls(tuple(_parts(space, ())), n_actions, first_action)

    def header(self) -> dict[str, Any]:
        """Return the view as JSON values."""
        return asdict(self)

    @classmethod
    def restored(cls, header: Mapping[str, Any]) -> Self:
        """Build from `header()`."""

        def stored(value: Any) -> Any:
            return value if isinstance(value, bool) else tuple(value)

        parts = (Part(**{k: stored(v) for k, v in part.items()}) for part in header["parts"])
        return cls(tuple(parts), int(header["n_actions"]), int(header["first_action"]))

    @cached_property
    def size(self) -> int:
        """How many numbers an observation has."""
        return sum(prod(part.shape) for part in self.parts)

    @cached_property
    def bounds(self) -> tuple[FloatArray, FloatArray]:
        """The least and the greatest value of each number."""
        return self._spread("low"), self._spread("high")

    @cached_property
    def levels(self) -> FloatArray:
        """The number of categories of each entry, or 0 if the entry is not categorical."""
        low, high = self.bounds
        return np.where(self._spread("categorical") > 0, high - low + 1, 0)

    @cached_property
    def whole(self) -> bool:
        """Whether the space holds only integers."""
        return all(part.whole for part in self.parts)

    @cached_property
    def digits(self) -> bool:
        """Whether every entry is an integer from 0 to 9."""
        return self.whole and bool((self.bounds[0] >= 0).all() and (self.bounds[1] <= 9).all())

    @cached_property
    def blank(self) -> FloatArray:
        """The point of the space that is nearest to 0. It stands in for a missing observation."""
        return frozen(np.zeros(self.size).clip(*self.bounds))

    @cached_property
    def width(self) -> int:
        """The length of a vector."""
        return self.expand(np.zeros((0, self.size))).shape[1]

    def numbers(self, observation: Any, bounded: bool = True) -> FloatArray:
        """Return an observation's numbers, or raise a ValueError if it lies outside the space.

        If `bounded` is false, a real entry only has to be finite.
        """
        if self.copied(observation, numbers := np.empty(self.size)):
            return numbers
        found = []
        for part in self.parts:
            values = _entry(observation, part)
            if values.shape != part.shape and (values.size, prod(part.shape)) != (1, 1):
                raise ValueError(f"{_name(part)} has shape {values.shape}, expected {part.shape}")
            found.append(values.ravel())
        numbers = found[0] if len(found) == 1 else np.concatenate([np.empty(0), *found])
        if (at := _first_outside(numbers, self._limits[bounded])) >= 0:
            part = self.parts[np.searchsorted(self._ends, at, "right")]
            raise ValueError(
                f"{_name(part)} holds {numbers[at]:g}, expected a {'whole ' * part.whole}number "
                f"from {self.bounds[0][at]:g} to {self.bounds[1][at]:g}"
            )
        return numbers

    def copied(self, observation: Any, numbers: FloatArray) -> bool:
        """Copy an observation into `numbers`. Return true only if it surely lies in the space."""
        try:
            for keys, shape, place in self._places:
                found = observation
                for key in keys:
                    found = found[key]
                if getattr(found, "shape", ()) != shape:
                    return False
                numbers[place] = found.ravel() if len(shape) > 1 else found
        except (KeyError, IndexError, TypeError, ValueError):
            return False
        return _first_outside(numbers, self._limits[True]) < 0

    def vector(self, observation: Any) -> FloatArray:
        """Return an observation's vector, [width]."""
        return self.expand(self.numbers(observation))

    def expand(self, numbers: FloatArray) -> FloatArray:
        """Turn numbers into vectors, [..., size] -> [..., width].

        An entry with over 1,024 categories is encoded in binary rather than one-hot.
        """
        if not self._categorical:
            return numbers
        pieces = []
        for i, levels in enumerate(self.levels.astype(np.int64).tolist()):
            entry = numbers[..., i, None]
            if levels:
                digit = (entry - self.bounds[0][i]).astype(np.int64)
                bits = np.arange((levels - 1).bit_length())
                entry = digit >> bits & 1 if levels > _LARGEST_ONE_HOT else digit == range(levels)
            pieces.append(entry)
        return np.concatenate(pieces, axis=-1, dtype=np.float64)

    def mask(self, observation: Any, given: ArrayLike | None = None) -> BoolArray:
        """Return the legal actions: those in the observation, else those `given`, else all."""
        if isinstance(observation, dict) and MASK in observation:
            given = observation[MASK]
        if given is None:
            return self.everything
        mask = np.array(given, np.bool_)
        if mask.shape != (self.n_actions,):
            expected = (self.n_actions,)
            raise ValueError(f"the action mask has shape {mask.shape}, expected {expected}")
        return mask

    def unbatched(self, observations: Any) -> list[Any] | None:
        """Split a batch into its observations. Return None if it is a single observation."""
        if isinstance(observations, list) and observations and isinstance(observations[0], dict):
            return observations
        if not self.parts:
            return None
        first, shape = _entry(observations, self.parts[0]), self.parts[0].shape
        if first.ndim == 0 or first.shape[1:] != shape:
            return None
        return [_row(observations, i, self.parts) for i in range(len(first))]

    @cached_property
    def everything(self) -> BoolArray:
        """The mask that allows every action."""
        return frozen(np.ones(self.n_actions, np.bool_))

    @cached_property
    def _places(self) -> list[tuple[tuple[str | int, ...], tuple[int, ...], slice | int]]:
        """Each part's keys and shape, and where its numbers lie among all the numbers."""
        return [
            (part.keys, part.shape, slice(end - prod(part.shape), end) if part.shape else end - 1)
            for part, end in zip(self.parts, self._ends, strict=True)
        ]

    @cached_property
    def _categorical(self) -> bool:
        return any(part.categorical for part in self.parts)

    @cached_property
    def _ends(self) -> list[int]:
        return np.cumsum([prod(part.shape) for part in self.parts]).tolist()

    @cached_property
    def _limits(self) -> tuple[FloatArray, FloatArray]:
        """The rows (low, high, is an integer) for the unbounded check, and for the bounded one."""
        whole, largest = self._spread("whole"), np.finfo(np.float64).max
        slack = np.where(whole, 0, _ROUNDING * np.maximum(np.abs(self.bounds), 1))
        ends = np.array(self.bounds) + slack * [[-1], [1]]
        loose = np.where(whole, ends, [[-inf], [inf]])
        unbounded, bounded = (np.vstack([e.clip(-largest, largest), whole]) for e in (loose, ends))
        return unbounded, bounded

    def _spread(self, field: str) -> FloatArray:
        each = (np.broadcast_to(getattr(part, field), prod(part.shape)) for part in self.parts)
        return np.concatenate([np.empty(0), *each])


@compiled()
def _first_outside(numbers: FloatArray, limits: FloatArray) -> int:
    for i, number in enumerate(numbers):
        if not limits[0, i] <= number <= limits[1, i] or (limits[2, i] and number % 1):
            return i
    return -1


def _entry(observation: Any, part: Part) -> FloatArray:
    try:
        found = observation
        for key in part.keys:
            found = found[key]
        return np.array(found, np.float64)
    except (KeyError, IndexError, TypeError, ValueError):
        fault = f"{_name(part)} is missing or not numeric in {observation!r:.80}"
        raise ValueError(fault) from None


def _name(part: Part) -> str:
    return "observation" + "".join(f"[{key!r}]" for key in part.keys)


def _row(batch: Any, i: int, parts: tuple[Part, ...], keys: tuple[Any, ...] = ()) -> Any:
    if isinstance(batch, dict):
        return {key: _row(inner, i, parts, (*keys, key)) for key, inner in batch.items()}
    if keys == (MASK,) or any(part.keys == keys for part in parts):
        return batch[i]
    return tuple(_row(inner, i, parts, (*keys, key)) for key, inner in enumerate(batch))


def _parts(space: spaces.Space[Any], keys: tuple[Any, ...]) -> list[Part]:
    low: Any
    high: Any
    if isinstance(space, spaces.Dict):
        inner = ((key, part) for key, part in space.items() if key != MASK)
        return [found for key, part in inner for found in _parts(part, (*keys, key))]
    if isinstance(space, spaces.Tuple):
        return [found for key, part in enumerate(space) for found in _parts(part, (*keys, key))]
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
        low, high = space.start, np.add(space.start, sizes, dtype=np.int64) - 1
    elif isinstance(space, spaces.MultiBinary):
        low, high = 0, 1
    elif isinstance(space, spaces.Box):
        low, high = space.low, space.high
    else:
        raise ValueError(
            f"Observations in {space} do not have a fixed length. Pass `state=`, a function "
            "from an observation to an index or a point, or convert them in a wrapper."
        )
    ends = (np.ravel(end).astype(np.float64) for end in (low, high))
    least, most = (tuple((e[:1] if (e == e[:1]).all() else e).tolist()) for e in ends)
    whole = np.dtype(space.dtype).kind in "biu"
    categorical = isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
    return [Part(keys, tuple(map(int, space.shape or ())), least, most, whole, categorical)]
