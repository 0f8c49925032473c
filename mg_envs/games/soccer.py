"""Littman's soccer (Markov games as a framework for multi-agent reinforcement learning, 1994)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mg_envs._support.checks import whole_number
from mg_envs.games.board import BACKGROUND, COLOURS, HOMES, MOVES, Board
from mg_envs.models.exploration import DEFAULT_STATES
from mg_envs.models.rules import Rules, RulesGame


class Pitch(NamedTuple):
    squares: tuple[tuple[int, int], ...]  # max's and min's (row, column); empty after a goal
    holder: int  # 0 if max has the ball or has scored, 1 if min has


@dataclass(frozen=True)
class Soccer(Rules[Pitch]):
    """Both choose a move, and the two moves are made in random order.

    A move into the other player fails and leaves the ball with the one who stood there. A move
    off the pitch fails, unless it carries the ball into the goal that its player attacks, or into
    either goal if `own_goals`.
    """

    own_goals: bool = False
    rows: int = 4
    columns: int = 5
    max_actions = min_actions = tuple(MOVES)

    @property
    def goal_rows(self) -> range:
        """The middle two rows, or three. A defender could block a single one for ever."""
        above = max(self.rows // 2 - 1, 0)
        return range(above, self.rows - above)

    @property
    def goal_columns(self) -> tuple[int, int]:
        """Where each player scores: max to the west, min to the east."""
        return -1, self.columns

    def start(self) -> dict[Pitch, float]:
        upper, lower, east = (self.rows - 1) // 2, self.rows // 2, (self.columns + 1) // 2
        squares = (upper, east), (lower, self.columns - 1 - east)
        return {Pitch(squares, holder): 0.5 for holder in (0, 1)}

    def outcomes(self, state: Pitch, a: str, b: str) -> Iterator[tuple[float, Pitch, float]]:
        max_first, min_first = (self._play(state, (a, b), order) for order in ((0, 1), (1, 0)))
        if max_first == min_first:
            yield 1.0, *max_first
        else:
            yield 0.5, *max_first
            yield 0.5, *min_first

    def over(self, state: Pitch) -> bool:
        return not state.squares

    def features(self, state: Pitch) -> list[float]:
        shown = np.zeros((2, self.rows, self.columns))
        for player, square in enumerate(state.squares):
            shown[player][square] = 1
        return [*shown.ravel().tolist(), state.holder]

    def describe(self, state: Pitch) -> str:
        """Draw max as A and min as B, with a star beside the one who has the ball."""
        if self.over(state):
            return f"goal for {'AB'[state.holder]}"
        marks = {
            square: "AB"[player] + " *"[player == state.holder]
            for player, square in enumerate(state.squares)
        }
        lines = []
        for row in range(self.rows):
            edge = " " if row in self.goal_rows else "|"
            cells = " ".join(marks.get((row, column), ". ") for column in range(self.columns))
            lines.append(f"{edge} {cells}{edge}")
        return "\n".join(lines)

    def picture(self, state: Pitch) -> NDArray[np.uint8]:
        """Tint each goal for the player who attacks it, and light it up once the ball is in."""
        board = Board(self.rows, self.columns + 2)
        for row, column in np.ndindex(self.rows, self.columns):
            board.square(row, column + 1)
        for player, column in enumerate(self.goal_columns):
            scored = self.over(state) and player == state.holder
            for row in self.goal_rows:
                board.square(row, column + 1, (COLOURS if scored else HOMES)[player])
        for colour, (row, column) in zip(COLOURS, state.squares, strict=False):
            board.disc(row, column + 1, colour)
        balls = state.squares or [(self.goal_rows[0], column) for column in self.goal_columns]
        row, column = balls[state.holder]
        board.disc(row, column + 1, BACKGROUND, radius=0.17)
        return board.pixels

    def _play(
        self, state: Pitch, moves: tuple[str, str], order: tuple[int, int]
    ) -> tuple[Pitch, int]:
        squares, holder = list(state.squares), state.holder
        for player in order:
            (row, column), (down, right) = squares[player], MOVES[moves[player]]
            row, column = row + down, column + right
            if holder == player and column in self.goal_columns and row in self.goal_rows:
                scorer = self.goal_columns.index(column)
                if scorer == player or self.own_goals:
                    return Pitch((), scorer), 1 - 2 * scorer
            if (row, column) == squares[1 - player]:
                holder = 1 - player
            elif 0 <= row < self.rows and 0 <= column < self.columns:
                squares[player] = (row, column)
        return Pitch(tuple(squares), holder), 0


def soccer(
    horizon: int = 20,
    own_goals: bool = False,
    reward_noise: float = 0.0,
    size: tuple[int, int] = (4, 5),
) -> RulesGame:
    """Littman's soccer on a pitch of (rows, columns). The first goal pays 1 or -1 and ends play."""
    if own_goals not in (True, False):
        raise ValueError(f"own_goals is {own_goals!r}, expected True or False.")
    if np.shape(size) != (2,):
        raise ValueError(f"size is {size!r}, expected (rows, columns), such as (4, 5).")
    rows, columns = whole_number("size[0]", size[0]), whole_number("size[1]", size[1], 2)
    if 2 * (rows * columns) ** 2 > DEFAULT_STATES:
        raise ValueError(f"size is {size}, past the limit of {DEFAULT_STATES:,} states.")
    rules = Soccer(own_goals, rows, columns)
    # Without pruning, the states and their numbers are the same at every horizon.
    return rules.game(horizon, prune=False, return_range=(-1.0, 1.0), reward_noise=reward_noise)
