"""Policies as tables over a game's steps and states."""

import numpy as np

from mg_envs._support.arrays import FloatArray
from mg_envs.models.game import Game, GameLike, as_game
from mg_envs.policies import Policies, Policy, PolicyPair, TabularPolicy, as_tabular, uniform_table
from mg_envs.policies.rows import CheckedPolicy
from mg_envs.spec.players import PLAYERS, Player


def is_stationary(policy: Policy) -> bool:
    """Return whether `policy` is a table that stores a single strategy for all steps."""
    table = policy.table if isinstance(policy, TabularPolicy) else None
    return table is not None and (table.ndim == 2 or table.strides[0] == 0)


def policy_table(game: Game, policy: Policy, player: Player, once: bool = False) -> FloatArray:
    """Return a policy as a new table [H, S, actions], which is uniform in unsolved states.

    With `once`, or in an open-ended game, only step 0 is read and the table is [1, S, actions].
    """
    checked = CheckedPolicy(game, policy, player)
    table = uniform_table(game, player, 1 if once else None)
    for step, rows in enumerate(table):
        if len(states := np.flatnonzero(~game.terminal) if once else game.states_at(step)):
            rows[states] = checked.rows(step, states)
    return table


def tabulate(game: GameLike, policies: Policies) -> PolicyPair:
    """Return a pair of policies as tables, with states and actions numbered as in `game`."""
    game, pair = as_game(game), PolicyPair.of(policies)
    return PolicyPair(*(as_tabular(game, p, policy_table(game, pair[p], p)) for p in PLAYERS))
