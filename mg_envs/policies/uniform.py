"""Uniform policies, and the tables of probabilities that planners fill in."""

from typing import Protocol

import numpy as np

from mg_envs._support.arrays import BoolArray, FloatArray
from mg_envs._support.limits import check_memory
from mg_envs.policies.pair import PolicyPair
from mg_envs.policies.tabular import TabularPolicy
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.labels import Labels
from mg_envs.spec.players import Player


class HasMasks(Protocol):
    """A game, or `Knowledge` of one."""

    @property
    def horizon(self) -> int | None: ...

    @property
    def labels(self) -> Labels: ...

    def mask(self, player: Player) -> BoolArray: ...


def uniform_rows(mask: BoolArray) -> FloatArray:
    """Return the uniform distribution over each row's legal actions."""
    return mask / np.count_nonzero(mask, axis=-1, keepdims=True)


def uniform_table(game: HasMasks, player: Player, steps: int | None = None) -> FloatArray:
    """Return a new table of uniform play, [H or `steps`, S, actions]. If open-ended, H is 1."""
    mask, steps = game.mask(player), steps or game.horizon or 1
    check_memory("A policy's table", 8 * steps * mask.size)
    return np.repeat(uniform_rows(mask)[None], steps, axis=0)


def as_tabular(game: HasMasks, player: Player, table: FloatArray) -> TabularPolicy:
    """Wrap a table [H, S, actions] as a policy with the game's labels, without copying it."""
    states, actions = game.labels.states, game.labels.actions(player)
    policy = TabularPolicy.unchecked(table if game.horizon else table[0], states, actions)
    policy.numbered_by_log = isinstance(game, Knowledge) and game.numbered_by_log
    return policy


def shares(scores: FloatArray, mask: BoolArray) -> FloatArray:
    """Normalise the positive scores along the last axis. If none is positive, use `mask`."""
    scores = np.maximum(scores, 0.0)
    scores += mask & ~scores.any(axis=-1, keepdims=True)
    return scores / scores.sum(axis=-1, keepdims=True)


def uniform_policies(game: HasMasks) -> PolicyPair:
    """Return uniform play over the legal actions of a game, or of `Knowledge` of one."""

    def uniform(player: Player) -> TabularPolicy:
        rows = uniform_rows(game.mask(player))
        return as_tabular(game, player, np.broadcast_to(rows, (game.horizon or 1, *rows.shape)))

    return PolicyPair(uniform("max"), uniform("min"))
