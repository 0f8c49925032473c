"""Several opponents, of whom one is drawn in secret for each episode."""

from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from mg_envs._support.arrays import FloatArray
from mg_envs._support.checks import as_floats, check_shape, frozen

Member = TypeVar("Member")
Other = TypeVar("Other")

_WHOLE = frozen(np.ones(1))


class Pool(Generic[Member]):
    """A mixture of policies: one member is drawn for each episode, and plays all of it.

    This differs from averaging their strategies, since early moves reveal which member is playing.
    A function that takes a pool also takes a list of members, a list of `(member, weight)`, or a
    dict from members to weights. A member that is itself a pool is replaced by its members.

    Args:
        weights: numbers of at least 0, which are scaled to sum to 1. By default they are equal.
    """

    members: list[Member]
    weights: FloatArray

    def __init__(self, members: Iterable[Member], weights: ArrayLike | None = None) -> None:
        given = list(members)
        if not given:
            raise ValueError("The pool is empty. Give it at least one member.")
        if weights is None and len(given) == 1 and not is_pool(given[0]):
            self.members, self.weights = given, _WHOLE
            return
        shares = np.ones(len(given)) if weights is None else as_floats("weights", weights, "k")
        check_shape("weights", shares.shape, (len(given),), "one for each member of the pool")
        if not (np.isfinite(shares).all() and shares.min() >= 0 and shares.any()):
            raise ValueError(
                f"weights is {shares}, expected finite numbers of at least 0, and not all 0."
            )
        self.members = []
        flat: list[float] = []
        for member, share in zip(given, shares / shares.max(), strict=True):
            inner = Pool.of(member) if is_pool(member) else None
            self.members += inner.members if inner else [member]
            flat += list(share * inner.weights) if inner else [share]
        self.weights = frozen(np.array(flat) / sum(flat))

    @staticmethod
    def of(given: Any) -> "Pool[Any]":
        """Return a pool, list or dict as a `Pool`. Anything else becomes a pool of one member."""
        if isinstance(given, Pool):
            return given
        if isinstance(given, Mapping):
            return Pool(given, list(given.values()))
        if not isinstance(given, list):
            return Pool([given])
        weighted = [_is_weighted(entry) for entry in given]
        if any(weighted) and not all(weighted):
            raise ValueError("Only some members of the pool have a weight. Weight all or none.")
        return Pool(*zip(*given, strict=True)) if any(weighted) else Pool(given)

    def map(self, change: Callable[[Member], Other]) -> "Pool[Other]":
        """Return the pool in which each member is changed, with the same weights."""
        return Pool(map(change, self.members), self.weights)

    def __len__(self) -> int:
        return len(self.members)

    def __repr__(self) -> str:
        return f"Pool({self.members}, weights={self.weights.round(4).tolist()})"


def is_pool(given: object) -> bool:
    """Return whether `given` is a `Pool`, or a list or dict that stands for one."""
    return isinstance(given, Pool | list | Mapping)


def _is_weighted(entry: object) -> bool:
    return isinstance(entry, tuple | list) and len(entry) == 2 and isinstance(entry[1], Real)
