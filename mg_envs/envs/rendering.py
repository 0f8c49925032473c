"""Render a state as text or as a picture, in the same way for every kind of environment."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mg_envs._support.checks import unknown_name
from mg_envs._support.text import printable
from mg_envs.models.game import Game

Frame: TypeAlias = str | NDArray[np.uint8] | None

METADATA: dict[str, Any] = {"render_modes": ["ansi", "human", "rgb_array"], "render_fps": 2}


def render_metadata(game: Game, mode: str | None) -> dict[str, Any]:
    """Return the metadata that lists the game's render modes. Refuse a `mode` that it lacks."""
    modes = list(METADATA["render_modes"])
    if mode is not None and mode not in modes:
        raise unknown_name("render_mode", mode, modes)
    if game.picture(int(game.start.argmax())) is None:
        modes.remove("rgb_array")
        if mode == "rgb_array":
            # SB3's `make_vec_env` asks for this mode, and retries without it only on a TypeError.
            raise TypeError(f'{game} has no board to draw as "rgb_array". Use "ansi" or "human".')
    return METADATA | {"render_modes": modes}


def render(game: Game, mode: str | None, step: int, state: int, previous: int) -> Frame:
    """Return a state as text or a picture, or print it. `previous` is the state before it."""
    if mode is None:
        return None
    if mode == "rgb_array":
        picture = game.picture(state)
        # A terminal state has no board, so a video repeats the previous frame.
        return game.picture(previous) if picture is None else picture
    text = "\n".join(map(printable, game.describe(state).split("\n")))
    if mode == "ansi":
        return text
    print(f"step {step}" + f" of {game.horizon}" * bool(game.horizon) + f"\n{text}\n")
    return None
