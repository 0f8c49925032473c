"""Goofspiel, the game of pure strategy (Ross, 1971), scored by the difference in points."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mg_envs._support.arrays import BoolArray, IntArray
from mg_envs._support.checks import unknown_name, whole_number
from mg_envs._support.limits import check_memory, check_size
from mg_envs.models.tabular import TabularGame
from mg_envs.spec.labels import Labels

ORDERS = ("random", "descending", "ascending")

_MOST_CARDS = 13


class Goofspiel(TabularGame):
    """A state is both hands, the prize showing and the prizes to come.

    Points are paid as they are won, so the score is not part of the state.
    """

    def describe(self, state: int) -> str:
        if self.terminal[state]:
            return "game over"
        max_hand, min_hand, prize, to_come = (
            " ".join(map(str, np.flatnonzero(cards) + 1)) or "none"
            for cards in self.observer.table[state, -4 * self.n_max_actions :].reshape(4, -1)
        )
        return f"prize {prize}; to come: {to_come}; max holds {max_hand}; min holds {min_hand}"


class _Round(NamedTuple):
    """The positions with k cards in each hand. Its states are hands × hands × deals, in order."""

    hands: list[tuple[int, ...]]
    deals: list[tuple[int, tuple[int, ...]]]  # the prize showing, and those to come

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.hands), len(self.hands), len(self.deals)


def goofspiel(n_cards: int = 4, order: str = "random", reward_noise: float = 0.0) -> Goofspiel:
    """Goofspiel: both bid a card for each prize in turn, and the higher bid wins its points.

    A tied prize is discarded. The prizes come in "random", "descending" or "ascending" order.
    """
    n = whole_number("n_cards", n_cards)
    if order not in ORDERS:
        raise unknown_name("order", order, ORDERS)
    _check_size(n, order)
    rounds = [_round(n, k, order) for k in range(n, -1, -1)]
    firsts = np.cumsum([0, *(math.prod(this.shape) for this in rounds)]).tolist()
    steps = (_outcomes(n, rounds[h], rounds[h + 1], firsts[h], firsts[h + 1]) for h in range(n))
    cells, next_states, probabilities, rewards = map(_joined, zip(*steps, strict=True))
    features = np.concatenate([_features(n, this) for this in rounds])
    start = np.zeros(len(features))
    start[: firsts[1]] = 1 / firsts[1]
    cards = [str(card + 1) for card in range(n)]
    # Nobody can win every prize from equal hands, and later at least one prize is already gone.
    most = n * (n + 1) / 2 - 1
    return Goofspiel.from_outcomes(
        (len(features), n, n),
        cells,
        next_states,
        probabilities,
        rewards,
        horizon=n,
        prune=True,
        max_mask=features[:, :n],
        min_mask=features[:, n : 2 * n],
        terminal=[len(features) - 1],
        start=start,
        state_features=features,
        labels=Labels((), cards, cards),
        return_range=(-most, most),
        reward_noise=reward_noise,
    )


def count_states(n_cards: int, order: str = "random") -> list[int]:
    """Return the number of states with 1, 2, ... cards in each hand."""
    hands = [math.comb(n_cards, k) for k in range(1, n_cards + 1)]
    return [c * c * (c * k if order == "random" else 1) for k, c in enumerate(hands, 1)]


def _check_size(n: int, order: str) -> None:
    if n > _MOST_CARDS:
        raise ValueError(f"n_cards is {n}, and a suit has {_MOST_CARDS}. Use fewer.")
    counts = count_states(n, order)
    check_size(n, sum(counts) + 1, n, n)
    outcomes = sum(
        count * k * k * (max(k - 1, 1) if order == "random" else 1)
        for k, count in enumerate(counts, 1)
    )
    check_memory("The game", 40 * sum(counts) * n * n + 72 * outcomes, "Use fewer cards.")


def _round(n: int, k: int, order: str) -> _Round:
    hands = list(itertools.combinations(range(n), k))
    if k == 0:
        return _Round(hands, [(-1, ())])
    decks = {"random": hands, "descending": hands[:1], "ascending": hands[-1:]}[order]
    shown = {"random": range(k), "descending": [k - 1], "ascending": [0]}[order]
    return _Round(hands, [(deck[i], _without(deck, i)) for deck in decks for i in shown])


def _outcomes(
    n: int, this: _Round, following: _Round, first: int, next_first: int
) -> Sequence[NDArray[Any]]:
    """Return a round's cells, next states, probabilities and rewards, as views of one shape."""
    hand_numbers = {hand: i for i, hand in enumerate(following.hands)}
    deals_of: dict[frozenset[int], list[int]] = {}
    for d, (prize, to_come) in enumerate(following.deals):
        deals_of.setdefault(frozenset({prize, *to_come} - {-1}), []).append(d)
    bids = np.array(this.hands)
    kept = np.array([[hand_numbers[_without(h, i)] for i in range(len(h))] for h in this.hands])
    prizes = np.array([prize + 1 for prize, _ in this.deals], np.int8)
    next_deals = np.array([deals_of[frozenset(to_come)] for _, to_come in this.deals])

    # The axes are max's hand, min's hand, the deal, max's bid, min's bid and the next deal.
    def of_max(by_bid: IntArray) -> IntArray:
        return by_bid[:, None, None, :, None, None]

    def of_min(by_bid: IntArray) -> IntArray:
        return by_bid[None, :, None, None, :, None]

    states = first + np.arange(math.prod(this.shape)).reshape(*this.shape, 1, 1, 1)
    cells = (states * n + of_max(bids)) * n + of_min(bids)
    next_hands = of_max(kept) * len(following.hands) + of_min(kept)
    next_firsts = (next_first + next_hands * len(following.deals)).astype(np.int32)
    next_states = next_firsts + next_deals.astype(np.int32)[:, None, None, :]
    rewards = np.sign(of_max(bids) - of_min(bids)).astype(np.int8) * prizes[:, None, None, None]
    return np.broadcast_arrays(cells, next_states, 1 / next_deals.shape[1], rewards)


def _joined(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Return the parts flat and end to end. `concatenate` would first copy each view in full."""
    whole = np.empty(sum(part.size for part in parts), parts[0].dtype)
    pieces = np.split(whole, np.cumsum([part.size for part in parts[:-1]], dtype=int))
    for piece, part in zip(pieces, parts, strict=True):
        piece.reshape(part.shape)[...] = part
    return whole


def _features(n: int, this: _Round) -> BoolArray:
    """Return which cards are in max's hand, in min's, showing and to come, [states, 4n]."""
    hands = np.array([[card in hand for card in range(n)] for hand in this.hands])
    showing = np.array([[card == prize for card in range(n)] for prize, _ in this.deals])
    to_come = np.array([[card in deck for card in range(n)] for _, deck in this.deals])
    parts = np.broadcast_arrays(hands[:, None, None], hands[:, None], showing, to_come)
    return np.concatenate(parts, axis=-1).reshape(-1, 4 * n)


def _without(cards: tuple[int, ...], i: int) -> tuple[int, ...]:
    return cards[:i] + cards[i + 1 :]
