"""Policies as tables over a game's steps and states."""

import numpy as np

from mg_envs._support.arrays import FloatArray
from mg_envs.models.game import Game, GameLike, as_game
from mg_envs.policies import (
    Player,
    Policies,
    Policy,
    PolicyPair,
    TabularPolicy,
    as_tabular,
    uniform_table,
)
from mg_envs.policies.rows import CheckedPolicy


def is_stationary(policy: Policy) -> bool:
    """Return whether `policy` is a table that stores one step for all."""
    table = policy.table if isinstance(policy, TabularPolicy) else None
    return table is not None and (table.ndim == 2 or table.strides[0] == 0)


def policy_table(game: Game, policy: Policy, player: Player, once: bool = False) -> FloatArray:
    """Return any policy as a fresh table [H, S, actions], uniform where it is never asked.

    With `once`, a stationary policy's table is [1, S, actions], as any is in an open-ended game.
    """
    checked = CheckedPolicy(game, policy, player)
    table = uniform_table(game, player, 1 if once else None)
    for step, rows in enumerate(table):
        if len(states := np.flatnonzero(~game.terminal) if once else game.states_at(step)):
            rows[states] = checked.rows(step, states)
    return table


def tabulate(game: GameLike, policies: Policies) -> PolicyPair:
    """Return any pair of policies as tables, which are quick to query and can be saved."""
    game, (max_policy, min_policy) = as_game(game), PolicyPair.of(policies)
    return PolicyPair(
        as_tabular(game, "max", policy_table(game, max_policy, "max")),
        as_tabular(game, "min", policy_table(game, min_policy, "min")),
    )
