"""Detect whether the player who moves sees less than the whole state."""

from contextlib import suppress

import numpy as np

from mg_envs._support.arrays import FloatArray
from mg_envs.foreign.simulator import Simulator
from mg_envs.spec.players import PLAYERS, Player
from mg_envs.spec.views import View

_FIRST, _EVERY, _MOST = 128, 127, 4096
"""To keep the cost low, only the first 128 steps and every 127th after them are inspected."""


class HiddenInformation:
    """Compares the mover's observation with the other player's, and with `state()` if it exists.

    The test can find hidden information, but it cannot prove that there is none.
    """

    def __init__(self, simulator: Simulator, watching: bool = True) -> None:
        self._simulator, self._calls, self._room = simulator, 0, _MOST * watching
        self._seen: dict[Player, list[list[FloatArray]]] = {player: [] for player in PLAYERS}
        self._state: View | None = None
        with suppress(AttributeError, ValueError):
            self._state = View.of(simulator.env.state_space)

    def watch(self) -> None:
        """Count the present step, and keep its observations if it is one of those to inspect."""
        self._calls += 1
        if not self._room or (self._calls > _FIRST and self._calls % _EVERY):
            return
        simulator, self._room = self._simulator, self._room - 1
        # A waiting player's observation may be invalid, and `state()` may not be implemented.
        with suppress(ValueError, NotImplementedError):
            if all(simulator.observation(player) is not None for player in PLAYERS):
                seen = [simulator.vector(player) for player in PLAYERS]
                state = [self._state.vector(simulator.env.state())] if self._state else []
                for side, player in enumerate(PLAYERS):
                    if simulator.acts(player):
                        self._seen[player].append([seen[side], seen[1 - side], *state])

    def found(self) -> bool:
        """Return whether the mover's observation failed to determine what it was compared with."""
        parts = (map(np.array, zip(*seen, strict=True)) for seen in self._seen.values() if seen)
        return not all(determines(own, np.hstack(rest)) for own, *rest in parts)


def determines(own: FloatArray, rest: FloatArray) -> bool:
    """Return whether `rest` [n, j] could be a function of `own` [n, k].

    Equal rows of `own` must have equal rows of `rest`. Real numbers seldom repeat, so for them the
    function must also be affine, which allows for a change of coordinates.
    """
    distinct, firsts, kinds = np.unique(own, axis=0, return_index=True, return_inverse=True)
    if not np.allclose(rest, rest[firsts[kinds]]):
        return False
    if 2 * len(distinct) < len(own) or not (own % 1).any():
        return True
    design = np.column_stack([own, np.ones(len(own))])
    errors = rest - design @ np.linalg.lstsq(design, rest)[0]
    return bool((errors.std(axis=0) <= 1e-3 * rest.std(axis=0) + 1e-9).all())
