"""Number the states of another library's environment by what both players see.

A *sight* is one player's observation together with its mask. If observations are whole numbers,
equal sights share a state. Otherwise each visit is kept as a point.
"""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from mg_envs._support.arrays import FloatArray
from mg_envs._support.limits import MAX_STATES, check_memory
from mg_envs.foreign.hidden import HiddenInformation
from mg_envs.foreign.simulator import Simulator
from mg_envs.spec.labels import Labels
from mg_envs.spec.players import PLAYERS, Player
from mg_envs.spec.sides import BETWEEN, END, WAITING, Sides, sight_text
from mg_envs.spec.views import View

MAX_POINT_WIDTH = 1024
"""The most numbers that one observation may have. Images would fill the memory within minutes."""

_MOST_REMEMBERED = 2**15


def sights_of(simulator: Simulator, shared_state: bool = False) -> "Labelled | Points":
    """Return the way of numbering states that suits an environment's observation spaces."""
    sides = Sides.of(simulator.env, simulator.agents[0], shared_state, simulator.score)
    if (size := max(view.size for view in sides.views)) > MAX_POINT_WIDTH:
        raise ValueError(
            f"An observation has {size:,} numbers, and at most {MAX_POINT_WIDTH:,} can be "
            "recorded. Reduce it in a wrapper."
        )
    return (Labelled if sides.whole else Points)(simulator, sides)


class _Sights:
    def __init__(self, simulator: Simulator, sides: Sides) -> None:
        self.simulator, self.sides = simulator, sides
        self._views = list(zip(PLAYERS, sides.views, strict=True))
        self._numbers = self._state if sides.shared_state else simulator.numbers
        self.hidden = HiddenInformation(simulator, watching=not sides.shared_state)

    def provenance(self) -> dict[str, Any]:
        return {"sides": self.sides.header()} | ({"hidden": True} if self.hidden.found() else {})

    def _state(self, player: Player) -> FloatArray:
        try:
            return self.sides.views[0].numbers(self.simulator.env.state())
        except ValueError as error:
            raise self.simulator.fault(f"state() is outside state_space: the {error}") from None


class Labelled(_Sights):
    """Makes each distinct pair of sights a state, whose label is the two sights as text.

    The text holds the observation's numbers if all are whole, and otherwise its vector.
    """

    def __init__(self, simulator: Simulator, sides: Sides) -> None:
        super().__init__(simulator, sides)
        self.index: dict[str, int] = {}
        self._shown = self._numbers if sides.whole else simulator.vector
        self._texts: dict[Hashable, str] = {}

    def number(self) -> int:
        simulator, label = self.simulator, END
        if not simulator.terminated:
            self.hidden.watch()
            label = self._text(0) + BETWEEN + self._text(1)
        if (number := self.index.setdefault(label, len(self.index))) == MAX_STATES:
            raise simulator.fault(f"the number of states passes the limit of {MAX_STATES:,}")
        return number

    def _text(self, side: int) -> str:
        """Return a player's sight as text. One that recurs is checked and spelt only once."""
        simulator = self.simulator
        if not simulator.acting[side]:
            return WAITING
        shared, agent, mask = self.sides.shared_state, simulator.agents[side], simulator.masks[side]
        seen = simulator.env.state() if shared else simulator.observations.get(agent)
        key = side, seen if type(seen) is int else _key(seen), simulator.free or mask.tobytes()
        if (text := self._texts.get(key)) is None:
            player, view = self._views[side]
            text = sight_text(view, self._shown(player), mask)
            if len(self._texts) < _MOST_REMEMBERED and view.size <= 64:
                self._texts[key] = text
        return text

    def fields(self, states: Any, next_states: Any) -> dict[str, Any]:
        return {"states": states, "next_states": next_states, "labels": Labels(list(self.index))}


def _key(seen: Any) -> Hashable:
    """Return a value that only an equal observation shares. An unknown type never matches."""
    if type(seen) is np.ndarray and not seen.dtype.hasobject:
        return seen.tobytes(), seen.dtype, seen.shape
    if isinstance(seen, dict):
        return frozenset(zip(seen, map(_key, seen.values()), strict=True))
    if isinstance(seen, tuple | list):
        return tuple(map(_key, seen))
    return seen if isinstance(seen, int | np.integer) else object()


class Points(_Sights):
    """Makes each visit a state of its own, and keeps each player's numbers and mask as bytes."""

    def __init__(self, simulator: Simulator, sides: Sides) -> None:
        super().__init__(simulator, sides)
        self._kept, self._count = bytearray(), 0
        fields: list[Any] = [(player, "f8", (view.size,)) for player, view in self._views]
        fields += [(f"{player}?", "?", (view.n_actions,)) for player, view in self._views]
        self._row = np.dtype(fields, align=True)
        # A step without masks reads both observations at once, through one view of the pair.
        each: Any = zip(simulator.agents, sides.views, strict=True)
        parts = (replace(p, keys=(agent, *p.keys)) for agent, view in each for p in view.parts)
        self._both = View(tuple(parts))
        self._scratch = np.empty(self._both.size)
        self._no_masks = b"\1" * (self._row.itemsize - self._scratch.nbytes)

    def number(self) -> int:
        simulator, scratch = self.simulator, self._scratch
        self.hidden.watch()
        quick = simulator.free and not self.sides.shared_state
        quick = quick and self._both.copied(simulator.observations, scratch)
        self._kept += scratch.tobytes() + self._no_masks if quick else self._any_row()
        self._count += 1
        return self._count - 1

    def _any_row(self) -> bytes:
        numbers = masks = b""
        for player, view in self._views:
            acts = self.simulator.acts(player)
            numbers += (self._numbers(player) if acts else view.blank).tobytes()
            masks += self.simulator.mask(player).tobytes() if acts else bytes(view.n_actions)
        return (numbers + masks).ljust(self._row.itemsize)

    def fields(self, states: Any, next_states: Any) -> dict[str, Any]:
        (_, first), (_, second) = self._views
        needed = 24 * len(states) * (first.width + second.width)
        check_memory("The dataset", needed, "Collect fewer at a time, and save each as a shard.")
        rows, fields = np.frombuffer(bytes(self._kept), self._row), {}
        for prefix, chosen in (("", rows.take(states)), ("next_", rows.take(next_states))):
            fields[f"{prefix}states"] = first.expand(chosen["max"])
            fields[f"{prefix}min_states"] = second.expand(chosen["min"])
            fields[f"{prefix}masks"] = np.hstack([chosen["max?"], chosen["min?"]])
        return fields
