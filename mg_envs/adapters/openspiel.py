"""Import OpenSpiel's games of perfect information."""

from collections.abc import Hashable
from typing import Any, Literal

import numpy as np

from mg_envs._support.arrays import IntArray
from mg_envs._support.limits import MAX_HORIZON, check_memory, check_size
from mg_envs.adapters.openspiel_merging import pooled_horizon, same_at_every_step
from mg_envs.adapters.openspiel_rules import Key, Tree, load, replay
from mg_envs.models.exploration import Exploration
from mg_envs.models.game import Game
from mg_envs.models.options import GameOptions
from mg_envs.models.outcomes import Outcomes
from mg_envs.models.rules import feature_table
from mg_envs.models.tabular import TabularGame
from mg_envs.spec.labels import Labels


def from_openspiel(
    game: object,
    *,
    key: Key | None = None,
    max_states: int | None = None,
    by_step: bool = False,
    horizon: Literal["own"] | None = "own",
    discount: float = 1.0,
) -> "OpenSpielGame":
    """Return an OpenSpiel game as a `TabularGame`, with OpenSpiel's player 0 as the max player.

    Chance nodes become transitions, and a player who has no move waits with action 0. The result is
    stationary if states recur, and each has the same outcomes at every step.

    Args:
        game: a game string, such as "goofspiel(num_cards=4)", or a loaded `pyspiel.Game`. It must
            have two players, perfect information or a single simultaneous move, listed chance
            outcomes, and returns of constant sum.
        key: states at one step are merged if this function gives them equal values. Several of
            OpenSpiel's own games have a default. In any other, each history is a state. Pass
            `key=str` if `str(state)` shows everything that affects later play.
        max_states: the most pairs of a step and a state to explore, as in `Rules.game`. A
            stationary grid game counts each state once.
        by_step: whether to give each step its own table, even if one table would serve them all.
        horizon: None removes the game's own limit on moves, which makes it open-ended.
        discount: the game's discount.

    Raises:
        ValueError: if the game is of another kind, or has too many states.
    """
    if horizon not in ("own", None):
        raise ValueError(
            f"horizon is {horizon!r}, expected None. A number goes in the game string."
        )
    if horizon is None and by_step:
        raise ValueError("An open-ended game has one table for all steps. Leave out `by_step`.")
    source = load(game)
    tree = Tree(source, key, pooled=True)
    if tree.grid_horizon > 0 and not by_step:
        found = Exploration(tree, MAX_HORIZON, max_states)
        if horizon is None and max(tree.steps.values()) + 2 >= tree.grid_horizon:
            raise ValueError(f"{source} ends before every state is met. Give it a longer horizon.")
        if horizon is None or (steps := pooled_horizon(tree, found)):
            return OpenSpielGame(tree, found, steps if horizon else None, discount, by_step)
    tree = Tree(source, key)
    found = Exploration(tree, MAX_HORIZON, max_states, lambda: tree.foreseen)
    if found.cut:
        raise ValueError(f"{source} can last over {MAX_HORIZON:,} steps. Give it a horizon.")
    steps = 1 + max(position[0] for position in found.states if position)
    return OpenSpielGame(tree, found, steps if horizon else None, discount, by_step)


class OpenSpielGame(TabularGame):
    """The game that `from_openspiel` returns.

    A state that recurs keeps its number, even where each step has its own table. Numbering each
    pair of a step and a state would make values and policies grow with the square of the horizon.
    """

    def __init__(
        self, tree: Tree, found: Exploration, horizon: int | None, discount: float, by_step: bool
    ) -> None:
        max_mask, min_mask = found.masks()
        numbers: dict[Hashable, int] = {}
        # A state has the same masks at every step, so a key with other legal moves is a new state.
        states = np.array([
            numbers.setdefault(position and (position[1], a.tobytes(), b.tobytes()), len(numbers))
            for position, a, b in zip(found.states, max_mask, min_mask, strict=True)
        ])  # fmt: skip
        firsts = np.unique(states, return_index=True)[1]
        shown = [found.states[i] for i in firsts]
        # A single table helps learners if states recur, and saves memory in a turn-based game.
        kind = tree.source.get_type()
        gains = (
            tree.pooled or len(firsts) < len(states) or kind.dynamics == kind.Dynamics.SEQUENTIAL
        )
        merges = not horizon or (gains and not by_step)
        stationary = merges and same_at_every_step(found, states, open_ended=not horizon)
        layers = 1 if stationary else horizon
        if layers is None:
            raise ValueError(
                f"{tree.source} cannot be open-ended. Its outcomes depend on the step, or some "
                "states occur only at its last move. Leave out horizon=None."
            )
        shape = (len(firsts), *found.n_actions)
        check_size(horizon, *shape)
        check_memory("The game", 96 * layers * int(np.prod(shape)) + 64 * len(found.cells))

        terminal = np.array([position is None for position in shown])
        rewards, ends = np.asarray(found.rewards), terminal[states[found.next_states]]
        options: GameOptions = {
            "max_mask": max_mask[firsts],
            "min_mask": min_mask[firsts],
            "terminal": terminal,
            "start": np.pad(found.start, (0, len(firsts) - len(found.start))),
            "state_features": feature_table(tree, shown),
            "labels": Labels((), tree.names(0, shown), tree.names(1, shown)),
            "name": str(tree.source),
            "discount": discount,
        }
        if not rewards[~ends].any():
            options["return_range"] = (rewards.min(initial=0), rewards.max(initial=0))
        Game.__init__(self, horizon, shape, stationary, options)
        outcomes = (
            self._merged(found, states, firsts) if stationary else self._layered(found, states)
        )
        self._set_outcomes(outcomes, layers, prune=True)
        self._key, self._pooled = tree.key, tree.pooled
        self._numbers = dict(zip(found.states, states.tolist(), strict=True))
        self._texts = [tree.describe(p) if p else "game over" for p in shown]

    def locate(self, state: Any) -> tuple[int, int]:
        """Return the step and the state's number for a `pyspiel.State` in which players move.

        If the import dropped a last step that never pays, that step is reported as the one before.
        """
        if state.is_terminal() or state.is_chance_node():
            raise ValueError("No player moves in this state: it is terminal or a chance node.")
        _, step = replay(state, state.get_game())
        number = self._numbers.get((0 if self._pooled else step, self._key(state)))
        if number is None:
            raise ValueError(f"{str(state)!r} at step {step} is no state of {self.name}.")
        return min(step, len(self.rewards) - 1), number

    def describe(self, state: int) -> str:
        return self._texts[state]

    def _merged(self, found: Exploration, states: IntArray, firsts: IntArray) -> Outcomes:
        """Return the outcomes of each state's first position."""
        per_state = self.n_max_actions * self.n_min_actions
        positions, pairs = np.divmod(found.cells, per_state)
        kept = np.isin(positions, firsts)
        columns = (
            states[positions] * per_state + pairs,
            states[found.next_states],
            np.asarray(found.probabilities),
            np.asarray(found.rewards),
        )
        return Outcomes._make(column[kept] for column in columns)

    def _layered(self, found: Exploration, states: IntArray) -> Outcomes:
        """Return the outcomes by step. Where a state cannot occur, it ends with reward 0."""
        per_state = self.n_max_actions * self.n_min_actions
        positions, pairs = np.divmod(found.cells, per_state)
        rows = np.array(found.depths)[positions] * self.n_states + states[positions]
        cells = rows * per_state + pairs
        legal = (self.max_mask & ~self.terminal[:, None])[:, :, None] & self.min_mask[:, None]
        missing = np.tile(legal.ravel(), self.spaces.stages)
        missing[cells] = False
        cells = np.concatenate([cells, np.flatnonzero(missing)])
        order, padding = np.argsort(cells, kind="stable"), (0, int(missing.sum()))
        end = self.terminal.argmax()
        return Outcomes(
            cells[order],
            np.pad(states[found.next_states], padding, constant_values=end)[order],
            np.pad(found.probabilities, padding, constant_values=1)[order],
            np.pad(found.rewards, padding)[order],
        )
