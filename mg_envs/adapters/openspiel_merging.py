"""Check whether an imported game's states have the same outcomes at every step."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import cache
from itertools import product
from math import isclose
from typing import Any, TypeAlias

import numpy as np

from mg_envs._support.arrays import IntArray
from mg_envs._support.progress import progress
from mg_envs.adapters.openspiel_rules import Tree, replay
from mg_envs.models.exploration import Exploration

_Outcomes: TypeAlias = Iterable[tuple[int, float, Hashable, float]]
"""Each outcome of a state: a pair of actions `a * B + b`, a probability, a state and a reward."""


def same_at_every_step(found: Exploration, states: IntArray, open_ended: bool) -> bool:
    """Return whether all positions with the same number in `states` have the same outcomes."""
    last, firsts = max(found.depths[i] for i, p in enumerate(found.states) if p), dict[int, int]()
    earliest = np.unique(states, return_index=True)[1]
    # The limit on moves can be removed only if every state also occurs before the last step.
    if open_ended and any(found.states[i] and found.depths[i] == last for i in earliest):
        last = -1
    for i, state in enumerate(states.tolist()):
        first = firsts.setdefault(state, i)
        if first != i:
            outcomes = _listed(found, first, states), _listed(found, i, states)
            if not _same(*outcomes, at_horizon=found.depths[i] == last):
                return False
    return True


def pooled_horizon(tree: Tree, found: Exploration) -> int | None:
    """Return the horizon with which one table is exact at every step of a grid game, or None.

    OpenSpiel's soccer counts no goal at its last step. A last step that never pays is dropped.
    """

    def pays_as_explored(steps_left: int) -> bool:
        numbers, late = np.arange(len(found.states)), _late_outcomes(tree, found, steps_left)
        return all(_same(_listed(found, i, numbers), own, at_horizon=True) for i, own in late)

    if pays_as_explored(1):
        return tree.grid_horizon
    idle = not any(reward for _, own in _late_outcomes(tree, found, 1) for *_, reward in own)
    return tree.grid_horizon - 1 if idle and pays_as_explored(2) else None


def _late_outcomes(
    tree: Tree, found: Exploration, steps_left: int
) -> Iterator[tuple[int, _Outcomes]]:
    """Yield the number and the outcomes of each state that can occur with `steps_left` to go.

    Grid games use their count of moves only to compare it with the horizon. So replaying a state's
    history under a suitably short horizon gives the same state late in the game.
    """
    import pyspiel

    name, parameters = tree.source.get_type().short_name, tree.source.get_parameters()

    @cache
    def shortened(by: int) -> Any:
        return pyspiel.load_game(name, parameters | {"horizon": parameters["horizon"] - by})

    for i, position in enumerate(progress(found.states, "Checking", unit=" states")):
        if position and (spare := tree.grid_horizon - tree.steps[position] - steps_left) >= 0:
            node, step = replay(tree.nodes[position], shortened(spare))
            pairs, width = product(*tree.legal(position)), found.n_actions[1]
            yield i, [(a * width + b, *o) for a, b in pairs for o in tree.after(node, step, a, b)]


def _listed(found: Exploration, i: int, states: IntArray) -> _Outcomes:
    """Return the outcomes of position `i`, with each next position as its number in `states`."""
    size, cells = found.n_actions[0] * found.n_actions[1], np.asarray(found.cells)
    own = slice(*cells.searchsorted([i * size, (i + 1) * size]))
    pairs, successors = (cells[own] % size).tolist(), states[found.next_states[own]].tolist()
    return zip(pairs, found.probabilities[own], successors, found.rewards[own], strict=True)


def _same(first: _Outcomes, later: _Outcomes, at_horizon: bool) -> bool:
    """Return whether two lists hold the same distributions. At the horizon only rewards count."""
    mass: dict[Hashable, list[float]] = defaultdict(lambda: [0.0, 0.0])
    for k, outcomes in enumerate((first, later)):
        for pair, probability, successor, reward in outcomes:
            # A reward is a difference of two returns, and so carries their rounding.
            mass[pair, at_horizon or successor, f"{reward + 0.0:.11e}"][k] += probability
    return all(isclose(*both, rel_tol=1e-12) for both in mass.values())
