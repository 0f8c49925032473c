"""Games written as rules. Their tables come from exploring every state that play can reach."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Generic, TypeVar, Unpack

import numpy as np
from numpy.typing import NDArray

from mg_envs._support.arrays import FloatArray
from mg_envs._support.limits import check_memory, check_size
from mg_envs.models.exploration import Exploration
from mg_envs.models.options import GameOptions
from mg_envs.models.sealed import finished
from mg_envs.models.tabular import TabularGame
from mg_envs.spec.labels import Labels

State = TypeVar("State", bound=Hashable)


class Rules(ABC, Generic[State]):
    """The base class for a game that you write as code.

    Set `max_actions` and `min_actions`, define `start` and `outcomes`, and call `game`. States and
    actions may be any hashable values, and the next state None ends play. Keep the step out of the
    state unless the rules depend on it, since every tool tracks the step already.
    """

    max_actions: Sequence[Any]
    min_actions: Sequence[Any]

    @abstractmethod
    def start(self) -> State | Mapping[State, float]:
        """Return the first state, or a dictionary of first states and their probabilities."""

    @abstractmethod
    def outcomes(self, state: State, a: Any, b: Any) -> Iterable[tuple[float, State | None, float]]:
        """Yield (probability, next state or None, max player's reward) for a pair of actions."""

    def legal(self, state: State) -> tuple[Iterable[Any], Iterable[Any]]:
        """Return max's legal actions and min's. By default every action is legal."""
        return self.max_actions, self.min_actions

    def over(self, state: State) -> bool:
        """Return whether play ends in a state. Unlike None, such a state can be rendered."""
        return False

    def features(self, state: State) -> Sequence[float] | None:
        """Return the numbers that an observation shows of a state. By default, its index."""
        return None

    def describe(self, state: State) -> str:
        """Return a state as text."""
        return str(state)

    def picture(self, state: State) -> NDArray[np.uint8] | None:
        """Return a state as an RGB image, if the game has a board."""
        return None

    def game(
        self,
        horizon: int | None = None,
        *,
        prune: bool | None = None,
        max_states: int | None = None,
        **options: Unpack[GameOptions],
    ) -> "RulesGame":
        """Return the stationary game that these rules define.

        Args:
            horizon: the most steps in an episode. With None the game is open-ended, and its states
                must be finitely many.
            prune: whether to solve each state only at the steps at which play can reach it, as in
                `TabularGame`. By default the game is pruned only if some states lie beyond the
                horizon. False explores those states too, so they must be finitely many.
            max_states: rules that reach more states raise a ValueError. The default is 100,000, or
                fewer if that many would make over 20 million cells S × A × B.
            options: see `GameOptions`.
        """
        check_size(horizon, 1, 1, 1)
        depth = math.inf if prune is False or not horizon else horizon
        found = Exploration(self, depth, max_states)
        max_mask, min_mask = found.masks()
        implied: GameOptions = {
            "max_mask": max_mask,
            "min_mask": min_mask,
            "terminal": ~max_mask.any(axis=1),
            "start": np.pad(found.start, (0, len(found.states) - len(found.start))),
            "state_features": feature_table(self, found.states),
            "labels": Labels((), self.max_actions, self.min_actions),
            "name": type(self).__name__,
        }
        game = RulesGame.from_outcomes(
            (len(found.states), *found.n_actions),
            found.cells,
            found.next_states,
            found.probabilities,
            found.rewards,
            horizon=horizon,
            prune=bool(prune) or found.cut,
            **(implied | options),
        )
        return finished(game, rules=self, states=tuple(found.states))


class RulesGame(TabularGame):
    """A game built by `Rules.game`. `states[i]` is state i as the rules represent it."""

    rules: Rules[Any]
    states: Sequence[Any]

    def describe(self, state: int) -> str:
        value = self.states[state]
        return "game over" if value is None else self.rules.describe(value)

    def picture(self, state: int) -> NDArray[np.uint8] | None:
        value = self.states[state]
        return None if value is None else self.rules.picture(value)


def feature_table(rules: Rules[Any], states: Sequence[Any]) -> FloatArray | None:
    """Return every state's features [S, k], with zeros for None, if the rules give any."""
    opening = rules.features(states[0])
    if opening is None:
        return None
    check_memory("The states' features", 24 * len(states) * np.size(opening))
    table = np.zeros((len(states), np.size(opening)))
    for row, state in zip(table, states, strict=True):
        if state is not None:
            given = rules.features(state)
            numbers = np.asarray(given, dtype=np.float64).ravel()
            if numbers.shape != row.shape or not np.isfinite(numbers).all():
                raise ValueError(
                    f"features({state!r:.200}) gives {given!r:.200}, expected {len(row)} finite "
                    "numbers: as many in every state as in the first."
                )
            row[:] = numbers
    return table
