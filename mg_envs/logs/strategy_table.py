"""Writing a pair of policies as a CSV table under the user's labels, and reading it back."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mg_envs._support.arrays import BoolArray, FloatArray, IntArray
from mg_envs._support.checks import behind, first
from mg_envs._support.limits import MAX_HORIZON, check_memory
from mg_envs._support.storage import PathLike
from mg_envs.data.export import named, write_csv
from mg_envs.data.names import action_names, clean, state_names
from mg_envs.logs.reading.cells import indices, read_labels, read_numbers, read_whole_numbers
from mg_envs.logs.reading.columns import Table, by_row
from mg_envs.logs.reading.schema import Schema
from mg_envs.logs.reading.tables import read_table
from mg_envs.policies import Player, PolicyPair, as_tabular, uniform_table
from mg_envs.policies.matching import matched
from mg_envs.policies.rows import policy_rows
from mg_envs.spec.knowledge import Described, Knowledge
from mg_envs.spec.players import PLAYERS

COLUMNS = ("step", "state", "player", "action", "probability")

_SCHEMA = Schema({name: name for name in COLUMNS}, optional=frozenset({"step"}))
_TYPED_ROUNDING = 0.0101
"""Probabilities may miss a sum of 1 by this much, since people write a third as 0.33."""


def write_strategy(
    path: PathLike, env: Described, policies: PolicyPair, states: BoolArray | None = None
) -> None:
    """Save both policies as a table with the columns step, state, player, action and probability.

    There is a row for each legal action of each player, in each state and at each step. An
    open-ended game has no step column. Labels stay text in a spreadsheet.

    Args:
        path: a .csv or .tsv file, which is replaced whole or not at all.
        env: a game, an environment or a `Knowledge`, with finitely many states.
        policies: the pair to save.
        states: a mask [S] of the states to write. By default it is all that are not terminal.
    """
    known = _finite(env)
    live = np.flatnonzero(~known.terminal if states is None else states & ~known.terminal)
    rows, columns = np.hstack([known.max_mask[live], known.min_mask[live]]).nonzero()
    labels = (
        named([known.labels.state(state) for state in live.tolist()])[rows],
        np.where(columns < known.n_max_actions, *PLAYERS),
        named(action_names(known, "max") + action_names(known, "min"))[columns],
    )

    policies = PolicyPair(*(matched(behind(env, "game"), policies[p], p) for p in PLAYERS))
    first_column = int(known.horizon is None)

    def block(step: int) -> tuple[NDArray[np.generic], ...]:
        play = np.hstack([policy_rows(known, policies[p], p, step, live) for p in PLAYERS])
        probabilities = play[rows, columns].round(12) + 0.0
        return (np.full(len(rows), step), *labels, probabilities)[first_column:]

    write_csv(path, COLUMNS[first_column:], map(block, range(known.stages)))


@dataclass(frozen=True)
class Strategy:
    """A strategy table that has been matched to a game.

    Attributes:
        policies: the table's probabilities, as policies for that game.
        missing: the states where the table has no rows for some player and step. Play is uniform
            there.
        unused: the table's states that the log does not have.
    """

    policies: PolicyPair
    missing: tuple[str, ...]
    unused: tuple[str, ...]


def strategy_horizon(path: PathLike) -> int | None:
    """Return the number of steps in a strategy table, or None if it has no step column."""
    return _steps(read_table(path, _SCHEMA))[1]


def strategy_states(path: PathLike) -> list[str]:
    """Return the labels of a strategy table's states."""
    return read_labels(read_table(path, _SCHEMA), "state").names


def _steps(table: Table) -> tuple[IntArray, int | None]:
    if "step" not in table.columns:
        return np.zeros(len(table.columns["state"]), np.int32), None
    steps = read_whole_numbers(table, "step", MAX_HORIZON)
    return steps, int(steps.max()) + 1


def read_strategy(path: PathLike, env: Described) -> Strategy:
    """Read a table like those of `write_strategy`, and match it to the labels of `env`.

    An action without a row is never played. Without a step column, play is the same at every step.

    Raises:
        ValueError: if a label is unknown, an action is illegal, or probabilities do not sum to 1.
    """
    known, table = _finite(env), read_table(path, _SCHEMA)
    steps, horizon = _steps(table)
    if horizon not in (None, known.horizon) and "horizon" not in known.guesses:
        problem = f"That is the last step, counting from 0, but the horizon is {known.horizon}."
        problem = problem if known.horizon else "The game is open-ended. Leave the column out."
        raise table.fault(int(steps.argmax()), "step", problem)
    known = replace(known, horizon=horizon, ends_early=True, rewards=None, return_range=None)
    coded = read_labels(table, "state")
    names = state_names(behind(env, "game"), coded.names)
    # A log may lack some of the strategy's states. In a known game, such a state is an error.
    unused = sorted(set(coded.names) - set(map(clean, names)))
    if known.masks_known or len(unused) == len(set(coded.names)):
        unused = []
    states = indices(table, "state", coded, [*names, *unused])
    players = read_labels(table, "player")
    players = players._replace(names=[name.lower() for name in players.names])
    is_min = indices(table, "player", players, PLAYERS) == 1
    probabilities = read_numbers(table, "probability")
    if (wrong := (probabilities < 0) | (probabilities > 1 + 1e-9)).any():
        raise table.fault(first(wrong)[0], "probability", "Expected a number from 0 to 1.")

    actions = read_labels(table, "action")
    policies, missing = [], np.zeros(len(names), np.bool_)
    for player, own in zip(PLAYERS, (~is_min, is_min), strict=True):
        # An action that is never played need not be one that this log or game has.
        foreign = ~np.isin(actions.names, [*map(clean, action_names(known, player))])[actions.codes]
        foreign = by_row(table.columns["action"], foreign)
        rows = np.flatnonzero(own & (states < len(names)) & ~(foreign & (probabilities == 0)))
        play, given = _play(
            table.take(rows), known, player, steps[rows], states[rows], probabilities[rows]
        )
        policies.append(as_tabular(known, player, play))
        missing |= ~given.all(axis=0) & ~known.terminal
    absent = tuple(names[state] for state in np.flatnonzero(missing).tolist())
    return Strategy(PolicyPair(*policies), absent, tuple(unused))


def _play(
    table: Table,
    known: Knowledge,
    player: Player,
    steps: IntArray,
    states: IntArray,
    probabilities: FloatArray,
) -> tuple[FloatArray, BoolArray]:
    """Return one player's rows as probabilities [H, S, actions], and where any are given [H, S]."""
    mask = known.mask(player)
    check_memory("The strategy", 24 * known.stages * mask.size)
    actions = indices(table, "action", read_labels(table, "action"), action_names(known, player))
    play, given = np.zeros((known.stages, *mask.shape)), np.zeros((known.stages, len(mask)), bool)
    play[steps, states, actions], given[steps, states] = probabilities, True
    sums = play.sum(axis=2)

    def faults() -> Iterator[tuple[BoolArray, str, str]]:
        repeated = np.ones(len(steps), np.bool_)
        entries = np.ravel_multi_index((steps, states, actions), play.shape)
        repeated[np.unique(entries, return_index=True)[1]] = False
        yield repeated, "action", "An earlier row has the same step, state, player and action."
        illegal = ~mask[states, actions] & (probabilities > 0) & known.masks_known
        yield illegal, "action", "The game forbids that action in this state."
        off = np.abs(sums[steps, states] - 1) > _TYPED_ROUNDING
        yield off, "probability", f"The probabilities of {player} in that state do not sum to 1."

    for wrong, column, problem in faults():
        if wrong.any():
            raise table.fault(first(wrong)[0], column, problem)
    uniform = uniform_table(known, player, 1)
    return np.where(given[..., None], play / np.maximum(sums, 0.5)[..., None], uniform), given


def _finite(env: Described) -> Knowledge:
    known = Knowledge.of(env)
    if known.n_states is None:
        raise ValueError(
            "A strategy table has a row for each state, and this game's states are continuous. "
            "In Python, `PMVI(env).fit(dataset).policies` plays in any state."
        )
    return known
