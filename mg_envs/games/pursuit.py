"""Pursuit on a square grid, whose number of states is the fourth power of its side."""

import numpy as np
from numpy.typing import NDArray

from mg_envs._support.arrays import IntArray
from mg_envs._support.checks import whole_number
from mg_envs._support.limits import check_memory, check_size
from mg_envs.games.board import COLOURS, GROUND, HOMES, MOVES, Board
from mg_envs.models.sealed import finished
from mg_envs.models.tabular import TabularGame
from mg_envs.spec.labels import Labels


class Pursuit(TabularGame):
    """State `p * size**2 + e` has the pursuer on square p and the evader on e, row by row."""

    size: int

    def describe(self, state: int) -> str:
        """Draw the pursuer as P, the evader as E, a capture as X and an exit as O."""
        pursuer, evader = divmod(int(state), self.size**2)
        marks = dict.fromkeys(_exits(self.size), "O") | {pursuer: "P"}
        marks[evader] = "X" if evader == pursuer else "E"
        rows = np.arange(self.size**2).reshape(self.size, -1)
        return "\n".join(" ".join(marks.get(square, ".") for square in row) for row in rows)

    def picture(self, state: int) -> NDArray[np.uint8]:
        pursuer, evader = divmod(int(state), self.size**2)
        board, exits = Board(self.size, self.size), _exits(self.size)
        for square in range(self.size**2):
            board.square(*divmod(square, self.size), HOMES[1] if square in exits else GROUND)
        board.disc(*divmod(pursuer, self.size), COLOURS[0], radius=0.42)
        board.disc(*divmod(evader, self.size), COLOURS[1], radius=0.28)
        return board.pixels


def pursuit(
    size: int = 5, slip: float = 0.2, horizon: int | None = None, reward_noise: float = 0.0
) -> Pursuit:
    """A pursuer guards two exits of a grid against an evader. A capture pays 1, an escape -1.

    Both move at once, and the evader's move fails with probability `slip`. They meet if they end
    on one square or try to swap squares. The horizon is by default three times the size.
    """
    size = whole_number("size", size, 3)
    if not 0 <= slip <= 1:
        raise ValueError(f"slip is {slip!r}, expected a probability.")
    horizon = 3 * size if horizon is None else horizon
    n_squares, n_moves = size**2, len(MOVES)
    shape = (n_squares**2, n_moves, n_moves)
    check_size(horizon, *shape)
    check_memory("The game", 240 * shape[0] * n_moves**2, "Use a smaller size.")

    places = np.argwhere(np.ones((size, size)))
    targets = np.clip(places[:, None] + np.array([*MOVES.values()]), 0, size - 1)
    moved: IntArray = targets @ (size, 1)
    pursuers, evaders = np.divmod(np.arange(shape[0]), n_squares)
    payoffs = np.where(pursuers == evaders, 1, -1 * np.isin(evaders, _exits(size))).astype(np.int8)

    # The axes are the state, the pursuer's move, the evader's, and whether it works or slips.
    live = np.flatnonzero(payoffs == 0)
    pursuer, evader = pursuers[live, None, None, None], evaders[live, None, None, None]
    pursuer_to = moved[pursuers[live], :, None, None]
    evader_to = np.where([True, False], moved[evaders[live], None, :, None], evader)
    swapped = (pursuer_to == evader) & (evader_to == pursuer)
    next_states = pursuer_to * n_squares + np.where(swapped, pursuer_to, evader_to)
    cells = live[:, None] * n_moves**2 + np.arange(n_moves**2)

    start = (size // 2 * size + size // 2) * n_squares + size // 2 * size + size - 1
    pursuer_at, evader_at = places[pursuers] / (size - 1), places[evaders] / (size - 1)
    game = Pursuit.from_outcomes(
        shape,
        cells.repeat(2),
        next_states.ravel(),
        np.tile([1 - slip, slip], cells.size),
        payoffs[next_states.ravel()],
        horizon=horizon,
        terminal=payoffs != 0,
        start=start,
        state_features=np.hstack([pursuer_at, evader_at, evader_at - pursuer_at]),
        labels=Labels((), tuple(MOVES), tuple(MOVES)),
        return_range=(-1.0, 1.0),
        reward_noise=reward_noise,
    )
    return finished(game, size=size)


def _exits(size: int) -> tuple[int, int]:
    """Return the two western corners."""
    return 0, (size - 1) * size
