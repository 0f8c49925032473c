"""A policy's probabilities in a game, checked against that game."""

from typing import Any, Protocol

import numpy as np

from mg_envs._support.arrays import BoolArray, FloatArray, IntArray, States
from mg_envs._support.checks import PROBABILITY_TOLERANCE, check_shape, first
from mg_envs.policies.matching import matched
from mg_envs.policies.policy import Policy
from mg_envs.policies.tabular import TabularPolicy
from mg_envs.policies.uniform import HasMasks
from mg_envs.spec.players import Player


class Playable(HasMasks, Protocol):
    """A game, or as much of one as a policy must fit."""

    def view(self, states: IntArray) -> States: ...


class CheckedPolicy:
    """One player's policy in a game. A table is matched to the game by its labels, once."""

    def __init__(self, game: Playable, policy: Policy, player: Player) -> None:
        self._game, self._policy, self._player = game, matched(game, policy, player), player
        self._name, self._illegal = f"The {player} policy", illegal_actions(game, player)
        if isinstance(self._policy, TabularPolicy):
            self._check_table(self._policy.table.shape)

    def rows(self, step: int, states: IntArray) -> FloatArray:
        """Return what is played in `states`, [n, actions], refusing illegal or invalid play."""
        trusted = isinstance(self._policy, TabularPolicy)
        rows = (self._policy.probabilities if trusted else self._distributions)(step, states)
        if self._illegal is not None:
            illegal = self._illegal.take(states, axis=0)
            if (illegal & (rows != 0)).any():
                self._check_legal(rows * illegal, step, states)
                rows[illegal] = 0.0
        return rows

    def _check_table(self, shape: tuple[int, ...]) -> None:
        game = self._game
        if game.horizon is None and len(shape) == 3:
            raise ValueError(
                f"{self._name} has a strategy for each of {shape[0]} steps, and {game} has no "
                "horizon. Give a table [S, actions], such as `TabularPolicy(policy.table[0])`."
            )
        expected: Any = (game.horizon, *game.mask(self._player).shape)[-len(shape) :]
        check_shape(self._name, shape, expected, f"it must be a policy for {game}")

    def _distributions(self, step: int, states: IntArray) -> FloatArray:
        rows = np.asarray(self._policy.probabilities(step, self._game.view(states)), np.float64)
        expected = len(states), self._game.mask(self._player).shape[1]
        why = "one row for each state, one column for each action"
        check_shape(f"{self._name}'s answer", rows.shape, expected, why)
        sums = rows.sum(axis=1)
        valid = (rows >= 0).all(axis=1) & (np.abs(sums - 1) <= PROBABILITY_TOLERANCE)
        if not valid.all():
            (i,) = first(~valid)
            raise ValueError(
                f"{self._name} plays {rows[i]} at step {step} in state {states[i]}. "
                "Expected probabilities that sum to 1."
            )
        return rows / sums[:, None]

    def _check_legal(self, illegal_play: FloatArray, step: int, states: IntArray) -> None:
        if (beyond_rounding := illegal_play > 1e-12).any():
            i, action = first(beyond_rounding)
            raise ValueError(
                f"{self._name} plays action {action} with probability {illegal_play[i, action]:g} "
                f"at step {step} in state {states[i]}, where it is illegal. Multiply by "
                f"`game.{self._player}_mask` and normalise."
            )


def illegal_actions(game: HasMasks, player: Player) -> BoolArray | None:
    """Return the actions that `player` may not play, [S, actions], or None if there are none."""
    mask = game.mask(player)
    return None if mask.all() else ~mask


def policy_rows(
    game: Playable, policy: Policy, player: Player, step: int, states: IntArray
) -> FloatArray:
    """Return `CheckedPolicy.rows` for a single question. For many, keep a `CheckedPolicy`."""
    return CheckedPolicy(game, policy, player).rows(step, states)
