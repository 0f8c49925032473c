"""How games are made immutable. Compiled code trusts their arrays, and does not check indices."""

from abc import ABCMeta
from typing import Any, Self, TypeVar

import numpy as np

from mg_envs._support.checks import frozen
from mg_envs.models.dynamics import Dynamics


class _Sealing(ABCMeta):
    def __call__(cls, *arguments: Any, **options: Any) -> Any:
        return super().__call__(*arguments, **options)._seal()


class Sealed(metaclass=_Sealing):
    """An object whose attributes and arrays cannot be changed once its constructor returns."""

    def _seal(self) -> Self:
        return finished(self, **vars(self), _sealed=True)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickling and copying make arrays writeable, and a view can be changed through its base.
        for value in state.values():
            for part in value if isinstance(value, Dynamics) else [value]:
                while isinstance(part, np.ndarray):
                    part = frozen(part).base
        vars(self).update(state)

    def __setattr__(self, name: str, value: object) -> None:
        self._check_open(name)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        self._check_open(name)
        super().__delattr__(name)

    def _check_open(self, name: str) -> None:
        if "_sealed" in vars(self):
            raise AttributeError(
                f"A game is immutable, so its {name} cannot be changed. Make another game, as in "
                "`make_game(id, horizon=10)`."
            )


_Built = TypeVar("_Built", bound=Sealed)


def finished(game: _Built, /, **attributes: object) -> _Built:
    """Add attributes to a sealed game. Only its factory may do so, before it returns the game."""
    game.__setstate__(attributes)
    return game
