"""Oshi-Zumo (Buro, Solving the Oshi-Zumo game, 2004)."""

import numpy as np
from numpy.typing import NDArray

from mg_envs._support.arrays import BoolArray, IntArray
from mg_envs._support.checks import frozen, whole_number
from mg_envs._support.limits import check_memory, check_size
from mg_envs.games.board import COLOURS, GROUND, HOMES, INK, Board
from mg_envs.models.sealed import finished
from mg_envs.models.tabular import TabularGame
from mg_envs.spec.labels import Labels


class OshiZumo(TabularGame):
    """`states[i]` is (max's coins, min's coins, the wrestler's squares east of the centre)."""

    states: IntArray
    size: int

    def describe(self, state: int) -> str:
        max_coins, min_coins, position = self.states[state]
        ring = ["#", *"." * (2 * self.size + 1), "#"]
        ring[position + self.size + 1] = "W"
        return f"max {max_coins} > {''.join(ring)} < {min_coins} min"

    def picture(self, state: int) -> NDArray[np.uint8]:
        """Draw the ring between max's coins, above, and min's, below."""
        *purses, position = self.states[state]
        edge = self.size + 1
        board = Board(3, 2 * edge + 1)
        for column in range(-edge, edge + 1):
            board.square(1, column + edge, {edge: HOMES[0], -edge: HOMES[1]}.get(column, GROUND))
        board.disc(1, edge, INK, radius=0.06)
        won = self.terminal[state] and position != 0
        board.disc(1, position + edge, COLOURS[int(position < 0)] if won else INK)
        for row, coins, colour in zip((0, 2), purses, COLOURS, strict=True):
            board.gauge(row, coins, self.n_max_actions - 1, colour)
        return board.pixels


def oshi_zumo(
    coins: int = 10, size: int = 2, min_bid: int = 1, reward_noise: float = 0.0
) -> OshiZumo:
    """Oshi-Zumo: both spend coins on bids, and the higher bid pushes a wrestler one square.

    The ring has 2 `size` + 1 squares. Play ends when the wrestler leaves it or all coins are
    spent, and whoever has pushed him past the centre wins 1. Buro's game is (50, 3, 1).
    """
    coins, size = whole_number("coins", coins), whole_number("size", size)
    min_bid = whole_number("min_bid", min_bid)
    if min_bid > coins:
        raise ValueError(f"min_bid is {min_bid}, expected at most the {coins} coins.")
    horizon, n_bids, edge = -(-coins // min_bid), coins + 1, size + 1
    at_most = n_bids**2 * (2 * edge + 1)
    check_size(horizon, at_most, n_bids, n_bids)
    check_memory("The game", 60 * at_most * n_bids**2, "Use fewer coins.")

    purses, bids = np.ogrid[:n_bids, :n_bids]
    # A player who cannot afford the least bid must bid what is left.
    may_bid = (bids <= purses) & (bids >= np.minimum(purses, min_bid))

    def over(states: IntArray) -> BoolArray:
        return (np.abs(states[:, 2]) == edge) | (states[:, 0] + states[:, 1] == 0)

    # Breadth first, since about half of all positions cannot arise.
    layers, cells, next_states = [np.array([[coins, coins, 0]])], [], []
    numbers = np.full((n_bids, n_bids, 2 * edge + 1), -1)  # a negative position counts from the end
    numbers[coins, coins, 0], n_states = 0, 1
    while len(layer := layers[-1]):
        rows = may_bid[layer[:, 0]] & ~over(layer)[:, None]
        i, a, b = np.nonzero(rows[:, :, None] & may_bid[layer[:, 1], None, :])
        after = layer[i, 0] - a, layer[i, 1] - b, layer[i, 2] + np.sign(a - b)
        reached = np.zeros(numbers.shape, dtype=np.bool_)
        reached[after] = True
        new = np.argwhere(reached & (numbers < 0))
        numbers[tuple(new.T)] = n_states + np.arange(len(new))
        cells.append(((n_states - len(layer) + i) * n_bids + a) * n_bids + b)
        next_states.append(numbers[after])
        new[new[:, 2] > edge, 2] -= 2 * edge + 1
        layers.append(new)
        n_states += len(new)

    states, successors = np.concatenate(layers), np.concatenate(next_states)
    names = [str(bid) for bid in range(n_bids)]
    game = OshiZumo.from_outcomes(
        (n_states, n_bids, n_bids),
        np.concatenate(cells),
        successors,
        np.ones(len(successors)),
        (over(states) * np.sign(states[:, 2]))[successors],
        horizon=horizon,
        prune=True,
        max_mask=may_bid[states[:, 0]],
        min_mask=may_bid[states[:, 1]],
        terminal=over(states),
        state_features=states / (coins, coins, edge),
        labels=Labels((), names, names),
        return_range=(-1.0, 1.0),
        reward_noise=reward_noise,
    )
    return finished(game, states=frozen(states), size=size)
