"""Save pictures of a match as an animation or as separate files."""

from pathlib import Path
from typing import Any

import numpy as np

from mg_envs._support.checks import behind
from mg_envs._support.limits import check_memory
from mg_envs._support.storage import PathLike, chosen_format, replacing
from mg_envs.envs.rendering import render, render_metadata
from mg_envs.foreign.simulator import TwoPlayerEnv
from mg_envs.models.game import Game


class Film:
    """Collects frames for a `.gif` file, or for a folder of PNG files that has no frames yet."""

    def __init__(self, env: TwoPlayerEnv, path: PathLike) -> None:
        self._env, self._path, self._game = env, Path(path), behind(env, "game")
        self._frames: list[Any] = []
        if isinstance(self._game, Game):
            render_metadata(self._game, "rgb_array")
        elif getattr(env, "render_mode", None) != "rgb_array":
            raise ValueError('To save frames, make the environment with render_mode="rgb_array".')
        self._animated = self._path.suffix.lower() == ".gif"
        if not (self._animated or self._path.is_dir()):
            chosen_format(path, (".gif",))
            if self._path.exists():
                raise ValueError(f"{path} is a file. Give an empty folder or a .gif file.")
        if not self._animated and any(self._path.glob("frame-*.png")):
            raise ValueError(f"{path} already has frames. Give an empty folder or a .gif file.")

    def shoot(self) -> None:
        """Keep a picture of the present state."""
        if isinstance(self._game, Game):
            now = behind(self._env, "running")
            frame: Any = render(self._game, "rgb_array", now.step, now.state, now.previous)
        else:
            frame = self._env.render()
        frame = np.array(frame, np.uint8)
        remedy = "Lower filmed=, or pass max_steps=."
        check_memory("Keeping the frames", 3 * frame.nbytes * (len(self._frames) + 1), remedy)
        self._frames.append(frame)

    def save(self) -> None:
        """Write all the pictures."""
        from PIL import Image

        images = [Image.fromarray(frame) for frame in self._frames]
        if self._animated:
            pause = 1000 / (getattr(self._env, "metadata", {}).get("render_fps") or 2)
            with replacing(self._path) as scratch:
                images[0].save(
                    scratch, "GIF", save_all=True, append_images=images[1:], duration=pause, loop=0
                )
            return
        for number, image in enumerate(images):
            with replacing(self._path / f"frame-{number:05}.png") as scratch:
                image.save(scratch, "PNG")
