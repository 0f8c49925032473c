"""An environment as an online agent sees it: in indices, and checked against its description."""

from collections.abc import Callable, Hashable, Iterator
from itertools import takewhile
from math import isfinite
from operator import index
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from gymnasium.spaces import Discrete
from pettingzoo import ParallelEnv

from mg_envs.envs.parallel import GameEnv
from mg_envs.spec.knowledge import Knowledge

TwoPlayerEnv: TypeAlias = ParallelEnv[Any, Any, Any]

_FAITHFUL = ("mg_envs.", "pettingzoo.")
"""The libraries whose wrappers pass legal moves on as they are."""


class Move(NamedTuple):
    """One step of play. The reward is the max player's."""

    step: int
    state: int
    max_action: int
    min_action: int
    terminal: bool
    next_state: int
    reward: float


class IndexedEnv(Protocol):
    """An environment whose states and actions are indices.

    Attributes:
        mismatch: the first sign that the moves seen are not those of the game, or None.
    """

    mismatch: str | None

    def reset(self, seed: int) -> int:
        """Begin an episode, and return its first state."""

    def step(self, step: int, state: int, a: int, b: int) -> tuple[Move, bool]:
        """Play a pair of actions. Return the move, and whether the episode is over."""


class CheckedEnv:
    """An `IndexedEnv` that checks a parallel environment against the game that `known` describes.

    Play that contradicts the description raises a ValueError. Play that only casts doubt on it,
    such as a move that a wrapper overrode, is reported to `doubt`.

    The first of `env.possible_agents` maximises. A state's index is `info["state"]`, or else the
    observation. Actions and observations count from the `start` of their `Discrete` space.
    """

    def __init__(self, env: TwoPlayerEnv, known: Knowledge, doubt: Callable[[str], None]) -> None:
        self._env, self._known, self._tell = env, known, doubt
        self.mismatch: str | None = None
        self._agents, base = tuple(env.possible_agents), getattr(env, "unwrapped", env)
        self._first_actions = [
            self._first("action_space", *pair)
            for pair in zip(self._agents, known.shape[1:], strict=True)
        ]
        self._first_state = self._first("observation_space", self._agents[0], None)
        self._terminal = known.terminal.tolist()
        inner = [*_layers(env), base]
        own = next((layer for layer in inner if isinstance(layer, GameEnv)), None)
        self._last_move, self._running = own and own.last_move, own and own.running
        self._other_seeds: set[int] = set()
        # Where the moves played can be seen, a game's own masks need no check.
        self._check_masks = not (own and own.knowledge is known)
        for wrapper in () if own else takewhile(lambda layer: layer is not base, inner):
            if not str(getattr(wrapper.step, "__module__", "")).startswith(_FAITHFUL):
                doubt(f"the wrapper {type(wrapper).__name__} could override a move unseen")

    def reset(self, seed: int) -> int:
        running = self._running
        earlier = running and running.randomness
        observations, infos = self._env.reset(seed=seed)
        if running and running.randomness is not earlier and running.seed != seed:
            self._note_seed(running.seed)
        state = self._state(observations, infos, False)
        if self._terminal[state]:
            self._refuse(f"An episode began in state {state}, which is listed in `terminal`.")
        return state

    def step(self, step: int, state: int, a: int, b: int) -> tuple[Move, bool]:
        (first, second), (i, j), horizon = self._agents, self._first_actions, self._known.horizon
        observations, rewards, ends, cuts, infos = self._env.step({first: a + i, second: b + j})
        reward, ended = float(rewards[first]), bool(ends[first])
        over = ended or bool(cuts[first])
        total = reward + rewards.get(second, -reward)
        if total and not (isfinite(total) and abs(total) <= 1e-6 * abs(reward) + 1e-12):
            self._refuse(
                f"The rewards of step {step} are {rewards}, so the game is not zero-sum. Expected "
                "finite rewards that sum to 0. If their sum is constant, subtract half from each."
            )
        after = self._state(observations, infos, over)
        if self._last_move and (played := self._last_move()) != (step, state, (a, b), after):
            self._doubt(
                f"a move was overridden: the agent saw {(a, b)} lead from state {state} to {after} "
                f"at step {step}, and the game played {played[2]} from {played[1]} to {played[3]} "
                f"at step {played[0]}"
            )
        if step + 1 == horizon:
            if not over:
                self._refuse(f"The episode goes on past the horizon of {horizon}. Correct horizon.")
        elif ended and not self._terminal[after]:
            self._refuse(
                f"The episode ended in state {after} after {step + 1} of {horizon or 'its'} steps. "
                "List that state in `Knowledge(terminal=...)`, or correct the horizon."
            )
        elif not over and self._terminal[after]:
            self._refuse(f"The episode goes on in state {after}, which is listed in `terminal`.")
        return tuple.__new__(Move, (step, state, a, b, ended, after, reward)), over

    def _note_seed(self, seed: object) -> None:
        """Remember a seed that a wrapper used in place of the agent's, and object to a repeat."""
        if isinstance(seed, int | np.integer):
            if int(seed) in self._other_seeds:
                self._doubt(f"a wrapper seeds several episodes with {seed}, so they are not fresh")
            self._other_seeds.add(int(seed))

    def _state(self, observations: dict[Any, Any], infos: dict[Any, Any], over: bool) -> int:
        first, known = self._agents[0], self._known
        try:
            given, offset = infos[first]["state"], 0
        except KeyError:
            given, offset = observations[first], self._first_state
        try:
            state = index(given) - offset
        except TypeError:
            state = -1
        if not 0 <= state < len(self._terminal):
            self._refuse(
                f"The environment gave the state {given!r}. Expected an index from 0 to "
                f'{len(self._terminal) - 1}, as info["state"] or as a Discrete observation.'
            )
        if self._check_masks and not (over or self._terminal[state]):
            for agent, mask in ((first, known.max_mask), (self._agents[1], known.min_mask)):
                shown = infos.get(agent, {}).get("action_mask")
                if shown is not None and not np.array_equal(np.not_equal(shown, 0), mask[state]):
                    self._doubt(f"{agent}'s action_mask in state {state} is not the one told")
        return state

    def _first(self, kind: str, agent: Hashable, size: int | None) -> int:
        """Return the first member of a `Discrete` space, and check its size. Any other gives 0."""
        try:
            space = getattr(self._env, kind)(agent)
        except AttributeError:  # It declares no spaces.
            return 0
        if not isinstance(space, Discrete):
            return 0
        if size not in (None, space.n):
            raise ValueError(f"{agent}'s {kind} is {space}, and the knowledge has {size} actions.")
        return int(space.start)

    def _doubt(self, cause: str) -> None:
        """Note the first sign that the moves seen are not those of the game."""
        self.mismatch = self.mismatch or cause
        self._tell(cause)

    def _refuse(self, message: str) -> None:
        self._doubt(message[0].lower() + message[1:].partition(". ")[0].rstrip("."))
        raise ValueError(message)


def _layers(env: Any) -> Iterator[Any]:
    """Yield `env` and what it wraps, from the outside in."""
    yield env
    inner = getattr(env, "__dict__", {}).get("env", getattr(env, "__dict__", {}).get("aec_env"))
    if inner is not None and inner is not env:
        yield from _layers(inner)
