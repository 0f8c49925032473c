"""One running episode of a game."""

import os
from bisect import bisect_right
from collections.abc import Iterator
from struct import Struct
from typing import Any
from weakref import WeakSet, finalize

import numpy as np

from mg_envs._support.arrays import FloatArray, Seed
from mg_envs._support.checks import whole_number
from mg_envs._support.compiled import compiled
from mg_envs._support.limits import MAX_HORIZON
from mg_envs.envs.buffer import Buffer, pack_row
from mg_envs.models.dynamics import Dynamics, cumulated, transition
from mg_envs.models.game import Game
from mg_envs.policies.sampling import Randomness

_NO_LIMIT = 2**63 - 1
_set_move = Struct("6d").pack_into


_DRAWING: WeakSet["Episode"] = WeakSet()


def _forget_unseeded_draws() -> None:
    for episode in _DRAWING:
        if episode.seed is None:
            episode._draws = []


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_unseeded_draws)


def step_limit(game: Game, name: str, given: int | None) -> int:
    """Return the number of steps after which an episode is truncated. -1 asks for the most."""
    if game.horizon is None:
        return game.spaces.step_limit(MAX_HORIZON if given == -1 else given, name)
    return _NO_LIMIT if given in (None, -1) else min(whole_number(name, given), _NO_LIMIT)


class Episode:
    """The step, the state and the random numbers of a single environment.

    Attributes:
        number: how many episodes came before this one.
        previous, actions: the state before the last step, and the actions that were played in it.
        terminated: whether the rules or the horizon have ended the episode.
        truncated: whether it has reached the step `limit`. As in Gymnasium, both can be true.
        over: whether it is terminated or truncated, or no episode has begun.
        buffers: where the next transition is written. A recorder adds its buffer for each step.
    """

    def __init__(self, game: Game, limit: int) -> None:
        self.game, self.limit = game, limit
        starts = np.flatnonzero(game.start)
        self._starts: list[int] = starts.tolist()
        self._start_cumulative: list[float] = cumulated(game.start[starts]).tolist()
        self.number, self.step, self.over = -1, 0, True
        self.terminated = self.truncated = False
        self.state = self.previous = self._starts[0]
        self.actions = -1, -1
        self.buffers: list[Buffer] = []
        self.seed: Seed = None
        self.randomness = Randomness()
        self._draws: list[float] = []
        self._sampler: tuple[bytearray, Iterator[tuple[int, float, bool]]] | None = None

    def __getstate__(self) -> dict[str, Any]:
        # SuperSuit makes its copies by pickling. Unless seeded, each must play its own episodes.
        return vars(self) | {"_sampler": None} | ({"_draws": []} if self.seed is None else {})

    def draw(self) -> float:
        """Return a uniform random number. They are made in blocks, since one at a time is slow."""
        if not self._draws:
            _DRAWING.add(self)
            # The first block is small, since a user may seed the generator anew for each episode.
            self._draws = self.randomness.generator.random(128 if self.step else 16)[::-1].tolist()
        return self._draws.pop()

    def random_state(self) -> object:
        """Return the state of the generator, which determines all later draws."""
        return self.randomness.generator.bit_generator.state, len(self._draws)

    def restart(self, seed: Seed = None) -> None:
        """Begin a new episode."""
        if seed is not None:
            self.seed, self.randomness, self._draws = seed, Randomness(seed), []
        self.number, self.step, self.over = self.number + 1, 0, False
        self.state = self._starts[bisect_right(self._start_cumulative, self.draw())]
        self.terminated = self.truncated = False

    def choose(self, play: FloatArray, draw: float) -> int:
        """Return the action that `draw` picks from cumulative probabilities [H or 1, S, n]."""
        # Calling the compiled `pick` from Python would add a tenth to the time of a step.
        return bisect_right(play[self.step % len(play), self.state].tolist(), draw)

    def advance(self, a: int, b: int) -> float:
        """Play a pair of legal actions, and return the max player's reward."""
        game, step, state = self.game, self.step, self.state
        noise_draw = self.draw() if game.reward_noise else 0.5
        move, transitions = self._sampler or self._start_sampler()
        _set_move(move, 0, step, state, a, b, self.draw(), noise_draw)
        next_state, reward, terminal = next(transitions)
        for buffer in self.buffers:
            buffer.extend(pack_row(self.number, step, state, a, b, reward, next_state, terminal))
        self.step, self.previous, self.state = step + 1, state, next_state
        self.actions = a, b
        ended, cut = terminal or self.step == game.horizon, self.step == self.limit
        if ended or cut:
            self.over, self.terminated, self.truncated = True, ended, cut
        return reward

    def _start_sampler(self) -> tuple[bytearray, Iterator[tuple[int, float, bool]]]:
        packed = bytearray(6 * 8)  # Packing into bytes is faster than filling an array.
        move = np.frombuffer(packed)
        transitions = _transitions(self.game.dynamics, move)
        finalize(self, _finish, move, transitions).atexit = False
        self._sampler = packed, transitions
        return self._sampler


def _finish(move: FloatArray, transitions: Iterator[object]) -> None:
    """Run the generator to its end, since Numba frees a generator's arrays only then."""
    move[0] = -1
    next(transitions, None)


@compiled(nogil=False)
def _transitions(dynamics: Dynamics, move: FloatArray) -> Iterator[tuple[int, float, bool]]:
    """Yield the next state, the reward and the terminal flag for the move now held in `move`.

    This is a generator because it then receives the game's arrays only once. Passing them to a
    function at each step would cost far more than the step.
    """
    while move[0] >= 0:
        step, state, a, b = int(move[0]), int(move[1]), int(move[2]), int(move[3])
        next_state, reward = transition(dynamics, step, state, a, b, move[4], move[5])
        yield next_state, reward, dynamics.terminal[next_state]
