"""Drawing actions from mixed strategies."""

import os
from typing import Any

import numpy as np

from mg_envs._support.arrays import FloatArray, IntArray, Seed
from mg_envs._support.compiled import compiled


def sample(probabilities: FloatArray, draws: FloatArray | float) -> IntArray:
    """Return the action that each uniform draw `[...]` selects from `probabilities[..., n]`.

    An action of probability 0 is never selected, however the sum was rounded.
    """
    sums = probabilities.cumsum(axis=-1)
    return (sums[..., :-1] / sums[..., -1:] <= np.asarray(draws)[..., None]).sum(axis=-1)


@compiled()
def sample_one(probabilities: FloatArray, draw: float) -> int:
    """Return `sample` for one flattened table. Compiled, it is about twenty times as fast."""
    total = cumulative = 0.0
    for probability in probabilities.flat:
        total += probability
    for action, probability in enumerate(probabilities.flat):
        cumulative += probability
        if cumulative > draw * total:
            return action
    raise ValueError("The probabilities to sample from do not have a positive sum.")


class Randomness:
    """A random generator. Unless it was seeded, each fork and each copy gets a new stream."""

    def __init__(self, seed: Seed = None) -> None:
        self._seeded, self._process = seed is not None, os.getpid()
        self._generator = np.random.default_rng(seed)

    @property
    def generator(self) -> np.random.Generator:
        if not self._seeded and self._process != os.getpid():
            self._process, self._generator = os.getpid(), np.random.default_rng()
        return self._generator

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._generator if self._seeded else None,)
