"""The base class of all finite games, however they store their transitions."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Protocol, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mg_envs._support.arrays import BoolArray, FloatArray, IntArray, States
from mg_envs._support.checks import as_range, behind, check_finite, frozen
from mg_envs.models.duration import expected_steps
from mg_envs.models.dynamics import Dynamics
from mg_envs.models.options import GameOptions, checked_state_features
from mg_envs.models.sealed import Sealed, finished
from mg_envs.planning.fixed_point import Chain
from mg_envs.planning.stage import QFunction
from mg_envs.policies import Player
from mg_envs.spec.fingerprints import digest, fine_digits
from mg_envs.spec.knowledge import Knowledge, Wrapper
from mg_envs.spec.observations import Observer


class Game(Sealed):
    """The immutable rules of a finite two-player zero-sum Markov game.

    Get one from `make_game`, `Rules.game`, `TabularGame` or `LinearGame`. A game whose `horizon` is
    None is open-ended, and needs a `discount` unless play is sure to end. A subclass calls
    `__init__` and then `_set_rewards`, and defines the abstract members.
    """

    points: FloatArray | None = None
    """The coordinates [S, k] of continuous states, which policies and datasets then use."""

    design: tuple[tuple[int, int], ...] = ()
    """The opening action pairs with which a paper collects its data in this game, if any."""

    rewards: FloatArray
    """The mean rewards [H, S, A, B], which are 0 in unplayable cells. H is 1 if open-ended."""

    reward_range: tuple[float, float]
    """Bounds on every observed reward, noise included."""

    def __init__(
        self, horizon: int | None, shape: tuple[int, ...], stationary: bool, options: GameOptions
    ) -> None:
        for unknown in sorted(options.keys() - GameOptions.__optional_keys__):
            raise TypeError(f"{type(self).__name__} got an unexpected argument {unknown!r}.")
        self.n_states, self.n_max_actions, self.n_min_actions = shape
        self.stationary, self.name = stationary, options.get("name", type(self).__name__)
        self._stated_range = options.get("reward_range")
        given: dict[str, Any] = {"start": 0} | {k: v for k, v in options.items() if v is not None}
        kept_here = ("name", "reward_range", "state_features")
        self.spaces = outline = Knowledge(
            horizon=horizon,
            n_states=self.n_states,
            n_max_actions=self.n_max_actions,
            n_min_actions=self.n_min_actions,
            stationary=stationary,
            **{key: value for key, value in given.items() if key not in kept_here},
        )
        self.horizon, self.start, self.labels = outline.horizon, outline.start, outline.labels
        self.max_mask, self.min_mask = outline.max_mask, outline.min_mask
        self.terminal, self.return_range = outline.terminal, outline.return_range
        self.discount, self.reward_noise = outline.discount, outline.reward_noise
        self.floats_per_state = self.n_max_actions * self.n_min_actions
        self.state_features = checked_state_features(options.get("state_features"), self.n_states)

    @abstractmethod
    def expected_next(self, step: int, v_next: FloatArray, states: IntArray) -> FloatArray:
        """Return E[v_next | s, a, b] as a fresh array [n, A, B]. Illegal cells are arbitrary."""

    @abstractmethod
    def transition_matrix(self, step: int) -> sparse.csr_array:
        """Return P at `step` as a sparse matrix [S * A * B, S], with unplayable rows empty."""

    @abstractmethod
    def chain(self, joint: FloatArray) -> Chain:
        """Return discount · P(s' | s) when pairs of actions have the probabilities `joint`."""

    @property
    @abstractmethod
    def dynamics(self) -> Dynamics:
        """The arrays that the compiled `transition` samples from."""

    @abstractmethod
    def _transition_arrays(self) -> Iterable[NDArray[Any]]:
        """Return the arrays that determine the transitions, for the fingerprint."""

    def q_values(self, step: int, v_next: FloatArray, states: IntArray) -> FloatArray:
        """Return r + discount · E[v_next], [n, A, B]. `v_next` [S] is 0 in terminal states."""
        discounted = v_next if self.discount == 1 else self.discount * v_next
        q = self.expected_next(step, discounted, states)
        q += self.rewards[step if self.horizon else 0].take(states, axis=0)
        return q

    def q_function(self, step: int, v_next: FloatArray) -> QFunction:
        """Return `q_values` as a function of the states."""
        return partial(self.q_values, step, v_next)

    def states_at(self, step: int) -> IntArray:
        """Return the states that the exact tools solve at `step`: all but the terminal ones."""
        return self._live_states

    def mask(self, player: Player) -> BoolArray:
        """Return the legal actions of "max" or "min", [S, actions]."""
        return self.spaces.mask(player)

    def view(self, states: IntArray) -> States:
        """Return states as policies and datasets see them: indices, or points if continuous."""
        return states if self.points is None else self.points[states]

    def describe(self, state: int) -> str:
        """Return a state as text."""
        return f"state {self.labels.state(state)}"

    def picture(self, state: int) -> NDArray[np.uint8] | None:
        """Return a state as an RGB image [height, width, 3], or None if the game has no board."""
        return None

    @cached_property
    def observer(self) -> Observer:
        """The object that turns steps and states into observations."""
        shown = self.state_features if self.points is None else self.points
        return Observer(self.horizon, self.n_states, shown)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the rules and the start. It leaves out the horizon and the discount."""
        rewards = self._reward_layers
        coarse = digest((rewards, self.terminal, *self._transition_arrays()), repr(rewards.shape))
        paid = self._outcome_rewards
        fine = fine_digits(paid if paid.size else rewards[:, self.spaces.playable()].ravel())
        return coarse + digest((self.start, self.max_mask, self.min_mask, *fine))

    @cached_property
    def knowledge(self) -> Knowledge:
        """What a learner may know of this game."""
        return replace(
            self.spaces,
            reward_range=self.reward_range,
            ends_early=bool(self.terminal.any()),
            exact_rewards=not self._outcome_rewards.size,
            fingerprint=self.fingerprint,
            state_features=self.state_features if self.points is None else None,
            **self._known_structure(),
        )

    def _known_structure(self) -> dict[str, Any]:
        """Return the fields of `Knowledge` that are particular to this kind of game."""
        return {}

    def _set_rewards(self, layers: FloatArray, possible: FloatArray | None = None) -> None:
        """Check and keep the mean rewards [H or 1, S, A, B], without copying them.

        If they are the means of outcomes that are already checked, `possible` holds their rewards.
        """
        self._outcome_rewards = frozen(np.empty(0) if possible is None else possible.copy())
        if possible is None:
            np.copyto(layers, 0.0, where=~(playable := self.spaces.playable()))
            check_finite("rewards", layers[0] if len(layers) == 1 else layers, "hsab")
            possible = layers[:, playable]
        self._reward_layers = frozen(layers)
        self.rewards = np.broadcast_to(layers, (self.spaces.stages, *layers.shape[1:]))
        low, high = float(possible.min()), float(possible.max())
        if self._stated_range is not None:
            stated = as_range("reward_range", self._stated_range)
            rounding = 1e-12 * max(abs(low), abs(high))
            if low < stated[0] - rounding or high > stated[1] + rounding:
                raise ValueError(
                    f"The rewards run from {low:g} to {high:g}, outside reward_range={stated}. "
                    "Widen it, or leave it out."
                )
            low, high = min(low, stated[0]), max(high, stated[1])
        self.reward_range = (low - self.reward_noise, high + self.reward_noise)

    @cached_property
    def _live_states(self) -> IntArray:
        return frozen(np.flatnonzero(~self.terminal))

    def __repr__(self) -> str:
        return (
            f"<{self.name}: {self.n_states:,} states, {self.n_max_actions} x "
            f"{self.n_min_actions} actions, {self.spaces.describe_time()}>"
        )

    def _seal(self) -> Self:
        if self.horizon is None and self.discount == 1:
            steps = expected_steps(self, self.spaces)
            self.spaces = replace(self.spaces, expected_steps=steps)
        return super()._seal()


class HasGame(Protocol):
    """One of a game's environments."""

    @property
    def game(self) -> Game: ...


GameLike: TypeAlias = Game | HasGame | Wrapper
"""A game, or any of its environments, wrapped or not."""


def retimed(game: Game, horizon: int | None, discount: float) -> Game:
    """Give a game a discount, or remove its horizon if its tables have only one step.

    Only the code that builds a game may call this. The game's `return_range` must also hold for
    every partial sum of rewards, since a discounted sum is a weighted average of partial sums.
    """
    spaces = replace(game.spaces, horizon=horizon, discount=discount)
    time = {name: getattr(spaces, name) for name in ("horizon", "discount", "stationary")}
    del vars(game)["_sealed"]
    return finished(game, spaces=spaces, rewards=game.rewards[: spaces.stages], **time)._seal()


def as_game(source: GameLike) -> Game:
    """Return the game behind an environment (wrapped or not), or `source` itself."""
    game = behind(source, "game")
    if not isinstance(game, Game) and hasattr(source, "possible_agents"):
        raise TypeError(
            f"Expected a game or one of its environments. {source} is a simulator: it can be "
            "played, but the exact tools need a game whose states can be listed."
        )
    if not isinstance(game, Game):
        raise TypeError(
            f"Expected a game or one of its environments, got a {type(source).__name__}. "
            'Make one with `mg_envs.make("Soccer-v0")` or `TabularGame(rewards, transitions)`.'
        )
    return game
