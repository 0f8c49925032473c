"""A search for all the states and outcomes that rules can reach, which also checks the rules."""

import math
import random
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, Protocol

import numpy as np

from mg_envs._support.arrays import BoolArray
from mg_envs._support.checks import PROBABILITY_TOLERANCE, whole_number
from mg_envs._support.limits import MAX_STATES, check_memory, check_size
from mg_envs._support.progress import progress

DEFAULT_STATES = 100_000
DEFAULT_CELLS = 20_000_000
"""The default limits. They are low so that rules with infinitely many states fail soon."""

_CHECK_EVERY = 20_000  # outcomes
_SCOUTING_ROUND = 2_000  # steps of random play


class _Rules(Protocol):
    max_actions: Sequence[Any]
    min_actions: Sequence[Any]

    def start(self) -> Any: ...
    def outcomes(self, state: Any, a: Any, b: Any, /) -> Iterable[tuple[float, Any, float]]: ...
    def legal(self, state: Any, /) -> tuple[Iterable[Any], Iterable[Any]]: ...
    def over(self, state: Any, /) -> bool: ...


class Exploration:
    """The states within `depth` steps of the start, numbered breadth first, and their outcomes.

    Attributes:
        states: each state as the rules represent it. None stands for the end of play.
        depths: the fewest steps in which each state is reached.
        start: the probabilities of the start states, which come first in `states`.
        cells, next_states, probabilities, rewards: as `TabularGame.from_outcomes` takes them.
        cut: whether some nonterminal state was too far from the start to be expanded.
    """

    def __init__(
        self,
        rules: _Rules,
        depth: float,
        max_states: int | None,
        foreseen: Callable[[], int] = lambda: 0,
    ) -> None:
        """`foreseen` gives a lower bound on the final number of states, to refuse them sooner."""
        self._rules, self._depth, self._foreseen = rules, depth, foreseen
        self._rows, self._columns = _numbered(rules, "max_actions"), _numbered(rules, "min_actions")
        self.n_actions = len(self._rows), len(self._columns)
        check_size(1, 1, *self.n_actions)
        if max_states is None:
            max_states = min(DEFAULT_STATES, -(-DEFAULT_CELLS // math.prod(self.n_actions)))
        self._max_states = min(whole_number("max_states", max_states), MAX_STATES)
        self._numbers: dict[Any, int] = {}
        self.states: list[Any] = []
        self.depths: list[int] = []
        self.cells, self.next_states = array("q"), array("i")
        self.probabilities, self.rewards = array("d"), array("d")
        self.start, self.cut = self._begin(), False
        self._expand_all()

    def masks(self) -> tuple[BoolArray, BoolArray]:
        """Return the legal actions [S, A] and [S, B]. A state that was not expanded has none."""
        max_mask, min_mask = (np.zeros((len(self.states), n), np.bool_) for n in self.n_actions)
        states, a, b = np.unravel_index(self.cells, (len(self.states), *self.n_actions))
        max_mask[states, a] = min_mask[states, b] = True
        return max_mask, min_mask

    def _begin(self) -> list[float]:
        start = self._rules.start()
        if not isinstance(start, Mapping):
            _check_hashable(start, "start()")
            start = {start: 1.0}
        weights = list(start.values())
        numeric = all(isinstance(weight, Real) and float(weight) >= 0 for weight in weights)
        if not numeric or abs(sum(weights) - 1) > PROBABILITY_TOLERANCE:
            raise ValueError(
                f"start() gives {start!r:.200}, expected states with probabilities that sum to 1."
            )
        possible = {state: weight for state, weight in start.items() if weight > 0}
        for state in possible:
            if self._ended(state):
                raise ValueError(f"start() gives {state!r}, where the game is already over.")
            self._add(state, 0)
        return [float(weight) for weight in possible.values()]

    def _expand_all(self) -> None:
        checked = 0
        with progress(None, "Exploring", unit=" outcomes", unit_scale=True) as bar:
            for s, state in enumerate(self.states):
                if self._ended(state):
                    continue
                if self.depths[s] >= self._depth:
                    self.cut = True
                    continue
                rows, columns = self._legal(state)
                for row, a in rows:
                    self._expand(s, row, a, columns)
                    if len(self.cells) > checked + _CHECK_EVERY:
                        if not checked:
                            self._scout()
                        bar.update(len(self.cells) - checked)
                        checked = len(self.cells)
                        n_cells = len(self.states) * math.prod(self.n_actions)
                        check_memory("The game", 40 * n_cells + 48 * checked)

    def _expand(self, s: int, row: int, a: Any, columns: list[tuple[int, Any]]) -> None:
        """Record the outcomes of max's action `a` in state number `s`, against each of min's."""
        state, depth = self.states[s], self.depths[s] + 1
        first_cell = (s * self.n_actions[0] + row) * self.n_actions[1]
        for column, b in columns:
            total = 0.0
            for outcome in self._outcomes(state, a, b):
                try:
                    probability, successor, reward = outcome
                    number = self._numbers.get(successor)
                    valid = probability >= 0 and math.isfinite(reward)
                except (TypeError, ValueError):
                    valid = False
                if not valid:
                    raise _bad_outcome(outcome, _call(state, a, b))
                if probability > 0:
                    total += probability
                    number = self._add(successor, depth) if number is None else number
                    self.cells.append(first_cell + column)
                    self.next_states.append(number)
                    self.probabilities.append(probability)
                    self.rewards.append(reward)
            if abs(total - 1) > PROBABILITY_TOLERANCE:
                raise ValueError(
                    f"The probabilities from {_call(state, a, b)} sum to {float(total):.8g}, "
                    "expected 1. To end the game, yield None as the next state."
                )

    def _outcomes(self, state: Any, a: Any, b: Any) -> Iterable[tuple[float, Any, float]]:
        if (outcomes := self._rules.outcomes(state, a, b)) is None:
            raise _bad_outcome(None, _call(state, a, b))
        return outcomes

    def _legal(self, state: Any) -> list[list[tuple[int, Any]]]:
        """Return each player's legal actions as (number, action), in the declared order."""
        listed, both = [], list(self._rules.legal(state))
        if len(both) != 2:
            raise ValueError(f"legal({state!r}) gives {both!r:.99}, expected two lists of actions.")
        players = ("max", self._rows), ("min", self._columns)
        for (player, numbers), given in zip(players, both, strict=True):
            actions = list(given)
            try:
                listed.append(sorted({numbers[action]: action for action in actions}.items()))
            except (KeyError, TypeError):
                stray = next(action for action in actions if action not in list(numbers))
                raise ValueError(
                    f"legal({state!r}) lets {player} play {stray!r}, which is not in "
                    f"{player}_actions, {list(numbers)!r:.200}. List every action there."
                ) from None
            if not actions:
                raise ValueError(
                    f"legal({state!r}) leaves {player} no action. Add a passing move, or end the "
                    "game there with `over`."
                )
        return listed

    def _ended(self, state: Any) -> bool:
        return state is None or self._rules.over(state)

    def _add(self, state: Any, depth: int) -> int:
        number = self._numbers[state] = len(self.states)
        self.states.append(state)
        self.depths.append(depth)
        self._check_count(number + 1)
        return number

    def _scout(self) -> None:
        """Count states by random play, for as long as it keeps finding new ones.

        Random play finds a new state with about one call of `outcomes`, and the full search needs
        A × B calls. So a game that is far too large is refused early. The result is not affected.
        """
        rng, seen = random.Random(0), set(self.states)
        found = list(zip(self.states, self.depths, strict=True))
        state, depth, before = None, 0, -math.inf
        while len(seen) - before > _SCOUTING_ROUND / 5:
            before = len(seen)
            for _ in range(_SCOUTING_ROUND):
                if depth >= self._depth or self._ended(state):
                    state, depth = rng.choice(found)
                    continue
                try:
                    a, b = (rng.choice(list(legal)) for legal in self._rules.legal(state))
                    possible = [to for p, to, _ in self._outcomes(state, a, b) if p > 0]
                    depth, state = depth + 1, rng.choice(possible)
                    found += [(to, depth) for to in possible if to not in seen]
                except (TypeError, ValueError, IndexError):
                    return  # The rules have a fault, which the full search will report.
                seen.update(possible)
            self._check_count(len(seen))

    def _check_count(self, n_states: int) -> None:
        if max(n_states, self._foreseen()) > self._max_states:
            raise ValueError(
                f"The game has too many states: the limit is {self._max_states:,}, with "
                f"{self.n_actions[0]} x {self.n_actions[1]} actions. Use a smaller game or a "
                "shorter horizon, identify a state only by what affects later play, or pass a "
                f"larger `max_states`. The last state found is {self.states[-1]!r:.200}."
            )


def _numbered(rules: _Rules, name: str) -> dict[Any, int]:
    given: Any = getattr(rules, name, ())
    actions = list(given)
    for action in actions:
        _check_hashable(action, name)
    numbers = {action: number for number, action in enumerate(actions)}
    # A set's order, and so the actions' numbers, could differ from one process to the next.
    if not actions or len(numbers) < len(actions) or isinstance(given, set | frozenset):
        raise ValueError(
            f"{type(rules).__name__}.{name} is {given!r:.200}. Set it to a list of all that "
            "player's actions, without repeats."
        )
    return numbers


def _check_hashable(value: Any, source: str) -> None:
    try:
        hash(value)
    except TypeError:
        raise ValueError(
            f"{source} gives {value!r:.200}, which is not hashable. Use tuples for lists and "
            "arrays, frozensets for sets, and frozen dataclasses."
        ) from None


def _call(state: Any, a: Any, b: Any) -> str:
    return f"outcomes({state!r:.200}, {a!r}, {b!r})"


def _bad_outcome(outcome: Any, call: str) -> ValueError:
    if isinstance(outcome, tuple | list) and len(outcome) == 3:
        _check_hashable(outcome[1], call)
    return ValueError(
        f"{call} gives {outcome!r:.200}. It should yield triples of a probability, the next state "
        "(or None) and a finite reward."
    )
