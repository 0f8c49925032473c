"""The canonical spelling and order of the labels that come from users."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any


def clean(label: object) -> str:
    """Return a label without surrounding spaces, and with one spelling of spaces and accents."""
    return unicodedata.normalize("NFC", str(label).replace("\u00a0", " ").strip())


def in_order(labels: Iterable[str]) -> list[str]:
    """Return the distinct labels in their canonical order: "s2" before "s10", and "" last."""

    def key(label: str) -> tuple[object, ...]:
        return not label, re.sub("[0-9]+", lambda digits: digits[0].zfill(20), label), label

    return sorted(set(labels), key=key)


def state_names(game: Any, used: Iterable[str]) -> Sequence[str]:
    """Return the names of the states of a game or `Knowledge`, in the style of those `used`.

    A table may call a state by its label, by its index if it has none, or as `describe` does.
    """
    names = [game.labels.state(state) for state in range(game.n_states)]
    if set(map(clean, names)).isdisjoint(used):
        return descriptions(game) or names
    return names


def action_names(game: Any, player: str) -> list[str]:
    """Return the names of the actions of "max" or "min" in a game or `Knowledge`."""
    return [game.labels.action(player, action) for action in range(game.mask(player).shape[1])]


def descriptions(game: Any) -> list[str]:
    """Return an unlabelled game's `describe` of each state, if those are distinct single lines."""
    if game.labels.states or not hasattr(game, "describe") or "\n" in game.describe(0):
        return []
    lines = [game.describe(state) for state in range(game.n_states)]
    return lines if len(set(lines)) == len(lines) else []
