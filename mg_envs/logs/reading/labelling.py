"""Numbering a table's states and actions, and checking the spelling of their labels."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from mg_envs._support.arrays import BoolArray, IntArray
from mg_envs.data.names import action_names, in_order, state_names
from mg_envs.logs.reading import cells
from mg_envs.logs.reading.columns import Table
from mg_envs.logs.reading.episodes import END
from mg_envs.logs.reading.sequence import ONLY_STATE
from mg_envs.logs.reading.spelling import MARKER, suspects
from mg_envs.spec.labels import Labels

MAX_LOG_ACTIONS = 1000
"""A column with more distinct actions is surely something else, such as a time or a price."""


def labelled(table: Table, columns: dict[str, Any], game: Any, checked: Sequence[str]) -> Labels:
    """Add the states and actions to `columns`. Refuse likely typos in the roles `checked`."""
    known = getattr(game, "knowledge", game)
    labels = Labels(
        _states(table, columns, game),
        *(_actions(table, columns, known, player) for player in ("max", "min")),
    )
    for role in checked:
        roles = [role, "next_state"] if role == "state" else [role]
        _check_spelling(table, columns, getattr(labels, f"{role}s"), *roles)
    return labels


def _states(table: Table, columns: dict[str, Any], game: Any) -> Sequence[str]:
    """Add the states and any next states to `columns`, and return their names."""
    if "state" not in table.columns:
        columns["states"] = np.zeros(len(columns["rewards"]), np.int32)
        return [ONLY_STATE]
    coded = {"state": (here := cells.read_labels(table, "state"))}
    if "next_state" in table.columns:
        there = cells.read_labels(table, "next_state", may_be_empty=True)
        coded["state"] = cells.whole_like(here, there)
        coded["next_state"] = cells.whole_like(there, here)
    used = [name for column in coded.values() for name in column.names if name]
    names = in_order(used) if game is None else state_names(game, used)
    columns |= {f"{role}s": cells.indices(table, role, own, names) for role, own in coded.items()}
    return names


def _actions(table: Table, columns: dict[str, Any], known: Any, player: str) -> Sequence[str]:
    """Add a player's actions to `columns`, and return their names."""
    coded = cells.read_labels(table, role := f"{player}_action")
    names = in_order(coded.names) if known is None else action_names(known, player)
    if known is None and len(names) > MAX_LOG_ACTIONS:
        raise ValueError(
            f"Column {table.schema.columns[role]!r} holds {len(names):,} distinct actions, such as "
            f"{names[0]!r:.40}, past the limit of {MAX_LOG_ACTIONS:,}. Is it the right column? If "
            "it measures something, group its values into a few ranges."
        )
    columns[f"{role}s"] = played = cells.indices(table, role, coded, names, np.int16)
    masked = known is not None and known.masks_known
    if masked and not (legal := known.mask(player)[columns["states"], played]).all():
        raise table.fault(legal.argmin(), role, "The game forbids that action in this state.")
    return names


def _check_spelling(
    table: Table, columns: dict[str, Any], names: Sequence[str], *roles: str
) -> None:
    """Refuse a likely typo among the labels of `roles`, at its first row."""
    codes = {role: columns[f"{role}s"] for role in roles if role in table.columns}

    @cache
    def rows() -> IntArray:
        plays = columns.get("counts")
        found = [np.bincount(c + 1, plays, len(names) + 1)[1:] for c in codes.values()]
        return np.asarray(np.sum(found, 0))

    for label, reason in suspects(names, rows):
        marks_a_state = reason == MARKER and "state" in codes
        if marks_a_state and _opens_episodes(columns, codes["state"] == label):
            continue
        row, role = min((f.argmax(), r) for r, c in codes.items() if (f := c == label).any())
        if role == "next_state":
            reason += " Where the episode ends, leave the cell empty."
        raise table.fault(row, role, f"{reason} If it is meant, pass exact_labels=True.")


def _opens_episodes(columns: dict[str, Any], chosen: BoolArray) -> bool:
    """Return whether `chosen` marks exactly the first rows, where a state may well be "NA"."""
    if "steps" in columns:
        return np.array_equal(chosen, columns["steps"] == 0)
    episodes = columns.get("episodes")
    return episodes is not None and np.array_equal(chosen, np.diff(episodes, prepend=-1) != 0)


def mark_ends(columns: dict[str, Any], labels: Labels, known: Any) -> Labels:
    """Make the rows that end lead to a terminal state, and return labels that include it."""
    ended = columns["next_states"] == END
    if known is None:
        end = len(labels.states)
        labels = replace(labels, states=[*labels.states, ""]) if ended.any() else labels
    else:
        # A terminal row's successor is never read, so any state will do where the game has no end.
        labels, end = known.labels, int(known.terminal.argmax())
    columns["next_states"][ended] = end
    columns["terminal"] = ended if known is None else ended | known.terminal[columns["next_states"]]
    return labels
