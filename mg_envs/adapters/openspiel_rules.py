"""An OpenSpiel game as `Rules`, and the keys by which its states are told apart."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeAlias

from mg_envs._support.checks import unknown_name
from mg_envs._support.extras import needs_extra
from mg_envs.data.names import clean
from mg_envs.models.rules import Rules

Key: TypeAlias = Callable[[Any], Hashable]
Position: TypeAlias = tuple[int, Hashable]
"""A step and a key. The step is needed since most games' text leaves out the moves played."""


class Tree(Rules[Position]):
    """An OpenSpiel game as `Rules`. `nodes` keeps the first `pyspiel.State` of each position.

    In the grid games both players can stand still, so a state recurs at every step up to
    `grid_horizon`. `foreseen` counts the positions that this implies, so that a long horizon is
    refused early. With `pooled`, every position has step 0, and each state is explored once.
    """

    def __init__(self, source: Any, key: Key | None, pooled: bool = False) -> None:
        import pyspiel

        name = source.get_type().short_name
        self.source, self.key, self.pooled = source, key or _KEYS.get(name, _history), pooled
        self.max_actions = self.min_actions = range(source.num_distinct_actions())
        self.nodes: dict[Position, Any] = {}
        self.steps: dict[Position, int] = {}
        self.foreseen, self._met = 0, set[Hashable]()
        self._no_move = pyspiel.INVALID_ACTION
        self.grid_horizon: int = 0
        if self.key is _grid:
            # Soccer counts the placing of the ball as a move.
            self.grid_horizon = source.get_parameters()["horizon"] - (name == "markov_soccer")

    def start(self) -> dict[Position, float]:
        first = self._through_chance(self.source.new_initial_state(), 0, 0.0)
        if any(position is None or reward for _, position, reward in first):
            raise ValueError(
                f"{self.source} cannot be imported: it can pay or end before any move."
            )
        return {position: probability for probability, position, _ in first if position}

    def legal(self, state: Position) -> tuple[list[int], list[int]]:
        node = self.nodes[state]
        legal = node.legal_actions(0), node.legal_actions(1)
        # A player who has no move waits with action 0.
        return legal[0] or [0], legal[1] or [0]

    def outcomes(
        self, state: Position, a: int, b: int
    ) -> Iterable[tuple[float, Position | None, float]]:
        return self.after(self.nodes[state], self.steps[state], a, b)

    def after(
        self, node: Any, step: int, a: int, b: int
    ) -> list[tuple[float, Position | None, float]]:
        """Return the outcomes of a pair of actions in one of OpenSpiel's own states."""
        node, earned = node.clone(), node.player_return(0)
        if node.is_simultaneous_node():
            # Only action 0 can stand for waiting.
            a = a if a or node.legal_actions(0) else self._no_move
            b = b if b or node.legal_actions(1) else self._no_move
            node.apply_actions([a, b])
        else:
            node.apply_action((a, b)[node.current_player()])
        return self._through_chance(node, step + 1, earned)

    def features(self, state: Position) -> list[float] | None:
        provided = self.source.get_type().provides_observation_tensor
        return self.nodes[state].observation_tensor(0) if provided else None

    def describe(self, state: Position) -> str:
        return (_grid if self.key is _grid else str)(self.nodes[state]).rstrip()

    def names(self, player: int, positions: Iterable[Position | None]) -> list[str]:
        """Return a distinct name for each action, from the first position that allows it."""
        names: dict[int, str] = {}
        for node in (self.nodes[position] for position in positions if position):
            for action in set(node.legal_actions(player)).difference(names):
                names[action] = node.action_to_string(player, action)
        taken: set[str] = set()
        for action in [*sorted(names), *(a for a in self.max_actions if a not in names)]:
            name = names.get(action, str(action))
            while not clean(name) or clean(name) in taken:
                name = f"{name} (action {action})".lstrip()
            names[action] = name
            taken.add(clean(name))
        return [names[action] for action in self.max_actions]

    def _through_chance(
        self, node: Any, step: int, earned: float
    ) -> list[tuple[float, Position | None, float]]:
        """Follow any chain of chance nodes to the next decisions, merging equal outcomes."""
        merged: dict[tuple[Position | None, float], float] = defaultdict(float)
        pending = [(1.0, node)]
        while pending:
            reach, node = pending.pop()
            if node.is_terminal():
                merged[None, node.player_return(0) - earned] += reach
            elif node.is_chance_node():
                pending += [(reach * p, node.child(c)) for c, p in node.chance_outcomes()[::-1]]
            else:
                position = 0 if self.pooled else step, self.key(node)
                if step < self.steps.get(position, step + 1):
                    self.nodes[position], self.steps[position] = node, step
                if not self.pooled and step < self.grid_horizon and position[1] not in self._met:
                    self._met.add(position[1])
                    self.foreseen += self.grid_horizon - step
                merged[position, node.player_return(0) - earned] += reach
        return [(probability, *outcome) for outcome, probability in merged.items()]


def load(game: Any) -> Any:
    """Return a `pyspiel.Game` of a kind that a Markov game can represent."""
    with needs_extra("openspiel"):
        import pyspiel

    if isinstance(game, str):
        if (name := game.partition("(")[0]) not in pyspiel.registered_names():
            games = pyspiel.registered_games()
            known = [
                g.short_name for g in games if g.information != g.Information.IMPERFECT_INFORMATION
            ]
            raise unknown_name("OpenSpiel game", name, known)
        try:
            game = pyspiel.load_game(game)
        except (pyspiel.SpielError, IndexError) as error:  # the second for a missing file name
            raise ValueError(f"OpenSpiel cannot load {game!r}: {error}") from None
    if not isinstance(game, pyspiel.Game):
        raise TypeError(f"Expected a game string or a pyspiel.Game, got a {type(game).__name__}.")
    kind = game.get_type()
    faults = {
        f"is for {game.num_players()}, not 2 players": game.num_players() != 2,
        "is a mean-field game": kind.dynamics == kind.Dynamics.MEAN_FIELD,
        "has imperfect information": kind.information == kind.Information.IMPERFECT_INFORMATION,
        "is neither zero-sum nor constant-sum": kind.utility
        not in (kind.Utility.ZERO_SUM, kind.Utility.CONSTANT_SUM),
        "does not list its chance outcomes": kind.chance_mode == kind.ChanceMode.SAMPLED_STOCHASTIC,
    }
    if any(faults.values()):
        raise ValueError(
            f"{game} {' and '.join(fault for fault, holds in faults.items() if holds)}. Choose a "
            "two-player, zero-sum or constant-sum game of perfect information, "
            'such as "goofspiel(num_cards=4)" or "laser_tag(zero_sum=True,horizon=3)".'
        )
    return game


def replay(state: Any, source: Any) -> tuple[Any, int]:
    """Return the state that a state's history leads to in `source`, and the players' steps.

    `move_number` cannot give the steps, since in some games it counts chance moves too.
    """
    node, actions, steps = source.new_initial_state(), iter(state.history()), 0
    for action in actions:
        steps += not node.is_chance_node()
        if node.is_simultaneous_node():
            node.apply_actions([action, next(actions)])
        else:
            node.apply_action(action)
    return node, steps


def _history(state: Any) -> tuple[int, ...]:
    return tuple(state.history())


def _goofspiel_key(state: Any) -> Hashable:
    """Return the hands, the prizes seen, the one showing and the lead, read from the text."""
    *hands, prizes, points = str(state).splitlines()
    *gone, showing = prizes.partition(":")[2].split()
    _, max_points, min_points = points.split()
    return *hands, *sorted(gone), showing, int(max_points) - int(min_points)


def _same_every_round(state: Any) -> Hashable:
    return "any round"


def _grid(state: Any) -> str:
    """Return a grid game's text without its count of moves, so that a state can recur."""
    return str(state).partition("Moves:")[0]


_KEYS: dict[str, Key] = {
    "capture_the_flag": _grid,
    "connect_four": str,
    "goofspiel": _goofspiel_key,
    "laser_tag": _grid,
    "markov_soccer": _grid,
    "nim": str,
    "oshi_zumo": str,
    "repeated_game": _same_every_round,
    "tic_tac_toe": str,
}
"""For each game, a key that together with the step determines all later play."""
