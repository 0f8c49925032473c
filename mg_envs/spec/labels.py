"""The names of states and actions."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Labels:
    """The names of states and actions, in index order. If a list is empty, indices are used."""

    states: Sequence[str] = ()
    max_actions: Sequence[str] = ()
    min_actions: Sequence[str] = ()

    def __post_init__(self) -> None:
        for field in ("states", "max_actions", "min_actions"):
            object.__setattr__(self, field, tuple(map(str, getattr(self, field))))

    def state(self, index: int) -> str:
        """Return the name of a state."""
        return self.states[index] if self.states else str(index)

    def action(self, player: str, index: int) -> str:
        """Return the name of an action of "max" or "min"."""
        return names[index] if (names := self.actions(player)) else str(index)

    def actions(self, player: str) -> Sequence[str]:
        """Return the names of all the actions of "max" or "min", which may be none."""
        return self.max_actions if player == "max" else self.min_actions
