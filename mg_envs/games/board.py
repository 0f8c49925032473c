"""Draws the board games: coloured squares and round pieces, as an RGB array."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Colour: TypeAlias = tuple[int, int, int]

# Blue and orange stay distinct under the common kinds of colour blindness.
COLOURS: tuple[Colour, Colour] = ((0, 114, 178), (213, 94, 0))
"""The colours of the max and the min player."""
HOMES: tuple[Colour, Colour] = ((178, 213, 232), (245, 205, 170))
"""The colours of the squares that each player wants to reach."""
BACKGROUND: Colour = (255, 255, 255)
GROUND: Colour = (226, 229, 222)
INK: Colour = (40, 40, 40)

MOVES = {"north": (-1, 0), "south": (1, 0), "east": (0, 1), "west": (0, -1), "stand": (0, 0)}
"""The steps on a grid, as changes of (row, column)."""


class Board:
    """A canvas measured in squares. Later marks cover earlier ones; `pixels` is the image."""

    def __init__(self, rows: int, columns: int) -> None:
        # Video codecs want sides that are multiples of 16.
        self._side = 16 * int(np.clip(32 // max(rows, columns), 1, 4))
        shape = rows * self._side, columns * self._side, 3
        self.pixels: NDArray[np.uint8] = np.full(shape, BACKGROUND, dtype=np.uint8)

    def square(self, row: int, column: int, colour: Colour = GROUND) -> None:
        """Fill a square, leaving a thin line around it."""
        self._patch(row, column)[1:-1, 1:-1] = colour

    def disc(self, row: int, column: int, colour: Colour, radius: float = 0.38) -> None:
        """Draw a disc with a smooth edge in the middle of a square."""
        _draw_disc(self._patch(row, column), 0.5, 0.5, colour, radius)

    def spot(self, down: float, right: float, colour: Colour, radius: float) -> None:
        """Draw a disc anywhere on a square board, measured in shares of its side."""
        _draw_disc(self.pixels, down, right, colour, radius)

    def gauge(self, row: int, count: int, full: int, colour: Colour) -> None:
        """Draw `count` out of `full` as a line of blocks across a row."""
        edges = np.linspace(0, self.pixels.shape[1], full + 1).astype(int)
        strip = self.pixels[row * self._side :][self._side // 4 : 3 * self._side // 4]
        gap = int(edges[1] > 3)
        for block in range(full):
            shade = colour if block < count else GROUND
            strip[:, edges[block] + gap : edges[block + 1] - gap] = shade

    def _patch(self, row: int, column: int) -> NDArray[np.uint8]:
        side = self._side
        return self.pixels[row * side : (row + 1) * side, column * side : (column + 1) * side]


def _draw_disc(
    patch: NDArray[np.uint8], down: float, right: float, colour: Colour, radius: float
) -> None:
    side = len(patch)
    centres = np.arange(side) + 0.5
    distances = np.hypot(centres[:, None] - down * side, centres - right * side)
    cover = np.clip(radius * side + 0.5 - distances, 0, 1)[..., None]
    patch[:] = np.rint(cover * colour + (1 - cover) * patch)
