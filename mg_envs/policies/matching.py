"""Matching a labelled policy to a game that numbers its states and actions differently."""

from collections.abc import Sequence

import numpy as np

from mg_envs._support.arrays import IntArray
from mg_envs.data.names import clean, descriptions
from mg_envs.policies.policy import Policy
from mg_envs.policies.tabular import TabularPolicy
from mg_envs.policies.uniform import HasMasks, uniform_table
from mg_envs.spec.players import Player


def matched(game: HasMasks, policy: Policy, player: Player) -> Policy:
    """Return `policy` in the numbering of `game`. It plays uniformly in states that it lacks.

    If the game has no labels, the policy's labels are compared with the game's indices and with its
    descriptions of states. If neither fits, states and actions are matched by position.
    """
    if not isinstance(policy, TabularPolicy):
        return policy
    states, (n_states, n_actions) = game.labels.states, game.mask(player).shape
    actions = game.labels.actions(player)
    own_states, own_actions = policy.state_labels, policy.action_labels
    if own_states in ((), states) and own_actions in ((), actions):
        return policy
    if own_states and not states:
        states = _names_that_cover(own_states, n_states)
        states = states or _covering(own_states, descriptions(game))
    actions = actions or _names_that_cover(own_actions, n_actions)
    rows = _places(own_states, states, policy.table.shape[-2], n_states)
    columns = _places(own_actions, actions, policy.table.shape[-1], n_actions)
    if rows is None or columns is None:
        return policy  # Its shape is wrong, which the caller explains.
    shared = policy.table[..., rows >= 0, :]
    if own_states and states and not any(own_states[row] for row in np.flatnonzero(rows >= 0)):
        raise ValueError(
            f"The {player} policy's states, such as {own_states[0]!r:.60}, are none of those of "
            f"{game}, such as {states[0]!r:.60}. Is it a policy for another game?"
        )
    if (strays := (columns < 0) & (shared > 1e-12).reshape(-1, len(columns)).any(axis=0)).any():
        raise ValueError(
            f"The {player} policy plays {own_actions[strays.argmax()]!r:.60}, which is not one of "
            f"that player's actions in {game}: {', '.join(actions):.200}."
        )
    table = uniform_table(game, player, len(shared) if shared.ndim == 3 else 1)
    table[:, rows[rows >= 0]] = 0.0
    table[:, rows[rows >= 0, None], columns[columns >= 0]] = shared[..., columns >= 0]
    return TabularPolicy.unchecked(table if shared.ndim == 3 else table[0])


def _names_that_cover(labels: Sequence[str], count: int) -> Sequence[str]:
    return _covering(labels, [*map(str, range(count))]) if labels else ()


def _covering(labels: Sequence[str], names: Sequence[str]) -> Sequence[str]:
    return names if set(map(clean, labels)) <= {"", *map(clean, names)} else ()


def _places(own: Sequence[str], theirs: Sequence[str], size: int, wanted: int) -> IntArray | None:
    """Return the game's index of each of the policy's labels, or -1. None means a wrong size."""
    if not own or not theirs or tuple(own) == tuple(theirs):
        return np.arange(size) if size == wanted else None
    place = {clean(name): index for index, name in enumerate(theirs)}
    return np.array([place.get(clean(name), -1) for name in own])
