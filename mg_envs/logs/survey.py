"""What a dataset holds: its size, its play, and the cells with the fewest rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mg_envs._support.arrays import BoolArray
from mg_envs._support.limits import check_memory
from mg_envs.data.counts import Counts, Data
from mg_envs.data.dataset import Dataset
from mg_envs.data.transitions import Transitions
from mg_envs.policies import Player, PolicyPair
from mg_envs.policies.matching import matched
from mg_envs.policies.rows import policy_rows
from mg_envs.spec.knowledge import Described, Knowledge


@dataclass(frozen=True)
class Outline:
    """The size of a dataset of any kind.

    Attributes:
        episodes, steps: the number of episodes and the most steps in one, or None if unknown.
        coordinates: the length of a continuous state, or 0 if states are indices.
        rewards: the least, the mean and the greatest reward.
    """

    rows: int
    episodes: int | None
    steps: int | None
    coordinates: int
    rewards: tuple[float, float, float]


def outline(dataset: Dataset | Iterable[Dataset]) -> Outline:
    """Measure a dataset, or `Shards`, in one pass."""
    rows = steps = episodes = coordinates = 0
    low, total, high, earlier = np.inf, 0.0, -np.inf, np.empty(0, np.int64)
    for shard in filter(len, dataset if isinstance(dataset, Iterable) else [dataset]):
        rows, total = rows + len(shard), total + shard.rewards.sum()
        low, high = min(low, shard.rewards.min()), max(high, shard.rewards.max())
        coordinates = shard.states.shape[1] if shard.continuous else 0
        if shard.steps is not None:
            steps = max(steps, int(shard.steps.max()) + 1)
        if shard.episodes is not None:
            # An episode may span two batches.
            current = np.unique(shard.episodes)
            episodes, earlier = episodes + int((~np.isin(current, earlier)).sum()), current
    rewards = float(low), float(total / max(rows, 1)), float(high)
    return Outline(rows, episodes or None, steps or None, coordinates, rewards)


class CellRows(NamedTuple):
    """A state and a pair of actions, under their labels, and their number of rows."""

    state: str
    max_action: str
    min_action: str
    rows: int


@dataclass(frozen=True)
class Survey:
    """The play in a dataset, over all its steps together.

    Attributes:
        states: the number of states that have rows.
        cells: the number of possible cells. Without a game, a cell is possible if each of its two
            actions occurs in its state.
        empty_cells: how many of them have no row.
        shares: for "max" and "min", the share of the rows that each action has, largest first.
        thinnest: the cells with the fewest rows.
    """

    states: int
    cells: int
    empty_cells: int
    shares: dict[str, dict[str, float]]
    thinnest: tuple[CellRows, ...]


def survey(dataset: Data, env: Described | None = None, top: int = 5) -> Survey:
    """Return a `Survey` of a dataset with finitely many states: its play and its thinnest cells.

    Args:
        dataset: a `Dataset`, shards of one, or their `Counts`.
        env: the game, if it is known. It says which cells are possible.
        top: how many of the thinnest cells to list.
    """
    counts = Counts.of(dataset)
    log, labels = counts.transitions, counts.transitions.labels
    n_states, n_max, n_min = shape = log.shape if env is None else Knowledge.of(env).shape
    check_memory("The table of cells", 32 * np.prod(shape, dtype=float), "Use fewer states.")
    if env is None:
        possible = log.seen("max")[:, :, None] & log.seen("min")[:, None, :]
        env = Knowledge(n_states=n_states, n_max_actions=n_max, n_min_actions=n_min, labels=labels)
    else:
        possible = Knowledge.of(env).playable()
    cells = np.flatnonzero(possible)
    rows = Counts.of(counts, env, pool=True, imputes=True).at(0).visits.take(cells).round()
    fewest = np.argsort(rows, kind="stable")[:top]
    thinnest = zip(*np.unravel_index(cells[fewest], shape), rows[fewest], strict=True)

    def shares(player: Player) -> dict[str, float]:
        totals = np.bincount(log.actions(player), log.counts) / log.rows
        ranked = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
        return {labels.action(player, action): float(totals[action]) for action in ranked}

    return Survey(
        states=int(log.played.sum()),
        cells=len(cells),
        empty_cells=int((rows == 0).sum()),
        shares={"max": shares("max"), "min": shares("min")},
        thinnest=tuple(
            CellRows(labels.state(s), labels.action("max", a), labels.action("min", b), int(n))
            for s, a, b, n in thinnest
        ),
    )


def one_player(log: Transitions) -> str | None:
    """Return a warning if one side always plays the same action in each state, or else None."""
    idle = [player for player in ("min", "max") if log.seen(player).sum(axis=1).max() == 1]
    if not idle:
        return None
    if len(idle) == 2:
        return "Neither side ever varies its action, so this is not even a one-player problem."
    return (
        f"This is a one-player problem: {idle[0]} never varies its action within a state. The best "
        "play is then simply the best action, and the log cannot show how it might be exploited."
    )


def played(known: Knowledge, policies: PolicyPair, player: Player) -> BoolArray:
    """Return which actions a player's policy takes in each state at some step, [S, actions]."""
    used, states = np.zeros_like(known.mask(player)), np.flatnonzero(~known.terminal)
    policy = matched(known, policies[player], player)
    allowing = replace(known, max_mask=~used) if player == "max" else replace(known, min_mask=~used)
    for step in range(known.stages):
        used[states] |= policy_rows(allowing, policy, player, step, states) > 0
    return used


def untried(known: Knowledge, counts: Counts, policies: PolicyPair) -> BoolArray:
    """Return the states [S] where `policies` take an action that the data never shows there."""
    max_new, min_new = (
        played(known, policies, player) & ~counts.transitions.seen(player, known.mask(player).shape)
        for player in ("max", "min")
    )
    return np.asarray(max_new.any(axis=1) | min_new.any(axis=1))
