"""Pursuit in the unit square. Its states are real numbers, so it is a simulator and not a table."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from mg_envs._support.checks import positive
from mg_envs.games.board import COLOURS, GROUND, HOMES, MOVES, Board
from mg_envs.games.simulated import SimulatedGame
from mg_envs.spec.observations import Observation

_HEADINGS = list(MOVES.values())
_WIDEST_REACH = 0.25

_Point = tuple[float, float]


class ContinuousPursuit(SimulatedGame):
    """A faster pursuer hunts an evader in a square. States are real, so it has no exact solution.

    Both move at once. A step that ends with them within `reach` pays 1 and ends the episode, and
    any other pays -1 / horizon. So the return is positive exactly if the evader is caught.
    """

    metadata: dict[str, Any] = {  # noqa: RUF012
        "name": "ContinuousPursuit-v0",
        "render_modes": ["ansi", "human", "rgb_array"],
        "render_fps": 6,
    }

    def __init__(
        self,
        pursuer_speed: float = 0.1,
        evader_speed: float = 0.05,
        reach: float = 0.1,
        horizon: int = 30,
        discount: float = 1.0,
        *,
        render_mode: str | None = None,
        max_cycles: int | None = None,
    ) -> None:
        self.pursuer_speed = positive("pursuer_speed", pursuer_speed)
        self.evader_speed = positive("evader_speed", evader_speed)
        self.reach = positive("reach", reach)
        if reach > _WIDEST_REACH:
            raise ValueError(f"reach is {reach}, expected at most {_WIDEST_REACH}.")
        box = spaces.Box(np.array([0, 0, 0, 0, -1, -1, 0], np.float32), np.ones(7, np.float32))
        super().__init__(box, (len(MOVES), len(MOVES)), horizon, discount, render_mode, max_cycles)
        self._pursuer, self._evader = (0.25, 0.25), (0.75, 0.75)

    def state(self) -> Observation:
        """Return both positions, their difference, and the share of the horizon that is gone."""
        (y, x), (v, u) = self._pursuer, self._evader
        return np.array([y, x, v, u, v - y, u - x, self._step / self.horizon], np.float32)

    def render(self) -> str | NDArray[np.uint8] | None:
        if self.render_mode == "rgb_array":
            board = Board(6, 6)
            board.pixels[:] = GROUND
            board.spot(*self._pursuer, HOMES[0], self.reach)
            board.spot(*self._pursuer, COLOURS[0], 0.03)
            board.spot(*self._evader, COLOURS[1], 0.022)
            return board.pixels
        text = "pursuer ({:.3f}, {:.3f}), evader ({:.3f}, {:.3f})".format(*self.state())
        if self.render_mode == "human":
            print(f"step {self._step} of {self.horizon}\n{text}\n")
        return text if self.render_mode == "ansi" else None

    def chase(self, observation: Observation) -> int:
        """Return the pursuer's move that ends nearest to where the evader is."""
        y, x, v, u = observation[:4].tolist()
        return int(np.argmin(_distances((y, x), self.pursuer_speed, (v, u))))

    def flee(self, observation: Observation) -> int:
        """Return the evader's move that ends farthest from where the pursuer is."""
        y, x, v, u = observation[:4].tolist()
        return int(np.argmax(_distances((v, u), self.evader_speed, (y, x))))

    def _start(self) -> None:
        self._evader = self._pursuer
        while math.dist(self._pursuer, self._evader) < 3 * self.reach:
            draws = self._randomness.generator.random(4).tolist()
            self._pursuer, self._evader = (draws[0], draws[1]), (draws[2], draws[3])

    def _move(self, a: int, b: int) -> tuple[float, bool]:
        self._pursuer = _moved(self._pursuer, a, self.pursuer_speed)
        self._evader = _moved(self._evader, b, self.evader_speed)
        caught = math.dist(self._pursuer, self._evader) <= self.reach
        return 1.0 if caught else -1 / self.horizon, caught


def _moved(point: _Point, action: int, speed: float) -> _Point:
    (y, x), (down, right) = point, _HEADINGS[action]
    return min(max(y + speed * down, 0.0), 1.0), min(max(x + speed * right, 0.0), 1.0)


def _distances(mover: _Point, speed: float, target: _Point) -> list[float]:
    return [math.dist(_moved(mover, action, speed), target) for action in range(len(MOVES))]
