"""The best reply to a pool, whose member is hidden and fixed for the episode.

The reply sees the states and both players' past actions. By Bayes' rule its belief in member i is
proportional to w_i Π π_i(b_h | s_h), and the state with that belief is a Markov state. So the
value comes from backward induction over the pairs of a state and a belief that play can reach.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs._support.limits import check_memory
from mg_envs.models.game import Game
from mg_envs.models.tables import is_stationary, policy_table
from mg_envs.planning.backward import backward_induction
from mg_envs.planning.stage import QFunction, Stage
from mg_envs.policies import Player, Policy, other
from mg_envs.policies.pool import Pool
from mg_envs.spec.players import sign_of

MOST_BRANCHES = 6_000_000
"""The limit on the number of transitions between pairs of a state and a belief, over all steps."""

_DECIMALS = 12
"""Beliefs that agree to this many decimals are merged, since they differ only by rounding."""


class TooManyHistories(ValueError):
    """The best reply to a pool cannot be found exactly."""


def best_reply_value(game: Game, pool: Pool[Policy], player: Player) -> float:
    """Return the max player's expected return when `player` replies to `pool` as well as can be."""
    beliefs = _Beliefs(game, pool, player)

    def best(step: int, q: QFunction, nodes: IntArray) -> Stage:
        return Stage(q(nodes).max(axis=1))

    start = game.start[game.start > 0]
    values = backward_induction(beliefs, best).values[0, : len(start)]
    return sign_of(player) * float(start @ values)


class _Beliefs:
    """The replying player's decision problem, over *nodes*: pairs of a state and a belief."""

    def __init__(self, game: Game, pool: Pool[Policy], player: Player) -> None:
        if game.horizon is None:
            raise TooManyHistories(f"{game} has no horizon, so its histories have no end.")
        self._game, self._player, self.spaces = game, player, game.spaces
        self.floats_per_state = game.mask(player).shape[1]
        table_size = game.horizon * game.mask(other(player)).size
        check_memory("The pool's tables", 8 * len(pool) * table_size)
        tables = [policy_table(game, p, other(player), is_stationary(p)) for p in pool.members]
        self._rewards: list[FloatArray] = []
        self._moves: list[sparse.csr_array] = []
        self._branches = 0
        states = np.flatnonzero(game.start)
        beliefs = np.tile(pool.weights, (len(states), 1))
        for step in range(game.horizon):
            self._spend(len(states) * len(pool) * tables[0].shape[2] // 8)
            plays = np.stack([table[step % len(table), states] for table in tables], axis=2)
            states, beliefs = self._expand(step, states, plays * beliefs[:, None])
        self.n_states = max(map(len, self._rewards))

    def states_at(self, step: int) -> IntArray:
        return np.arange(len(self._rewards[step]))

    def q_function(self, step: int, v_next: FloatArray) -> Callable[[IntArray], FloatArray]:
        rewards, moves = self._rewards[step], self._moves[step]
        later = (moves @ v_next[: moves.shape[1]]).reshape(rewards.shape)
        return (rewards + self._game.discount * later).__getitem__

    def _expand(
        self, step: int, states: IntArray, joint: FloatArray
    ) -> tuple[IntArray, FloatArray]:
        """Store a step's rewards and transitions, and return the next step's states and beliefs.

        `joint` [n, their actions, members] is the chance of each member playing each action.
        """
        game, (n, _, k), own = self._game, joint.shape, self.floats_per_state
        chances, legal = joint.sum(axis=2), game.mask(self._player)[states]
        self._spend(int(legal.sum(axis=1) @ (chances > 0).sum(axis=1)))
        nodes, mine, theirs = np.nonzero(legal[:, :, None] & (chances > 0)[:, None, :])
        pair = (mine, theirs) if self._player == "max" else (theirs, mine)
        cells = np.ravel_multi_index((states[nodes], *pair), game.spaces.shape)
        choices, weights = nodes * own + mine, chances[nodes, theirs]
        paid = sign_of(self._player) * weights * game.rewards[step].ravel()[cells]
        rewards = np.bincount(choices, paid, n * own).reshape(n, own)
        self._rewards.append(np.where(legal, rewards, -np.inf))
        if step + 1 == game.horizon:
            self._moves.append(sparse.csr_array((n * own, 0)))
            return states[:0], joint[:0, 0]

        transitions = game.transition_matrix(step)
        self._spend(int(np.diff(transitions.indptr)[cells].sum()) - len(cells))
        outcomes = transitions[cells].tocoo()
        goes_on = ~game.terminal[outcomes.col] & (outcomes.data > 0)
        source, reached = outcomes.row[goes_on], outcomes.col[goes_on]
        posteriors = (joint / np.where(chances > 0, chances, 1.0)[..., None]).reshape(-1, k)
        rounded = posteriors.round(_DECIMALS).view(f"V{8 * k}").ravel()
        _, examples, kinds = np.unique(rounded, return_index=True, return_inverse=True)
        keys = kinds.reshape(chances.shape)[nodes, theirs][source] * game.n_states + reached
        keys, children = np.unique(keys, return_inverse=True)
        self._spend(len(keys) * k // 8)
        entries = outcomes.data[goes_on] * weights[source], (choices[source], children)
        self._moves.append(sparse.csr_array(entries, shape=(n * own, len(keys))))
        return keys % game.n_states, posteriors[examples[keys // game.n_states]]

    def _spend(self, branches: int) -> None:
        """Count branches before storing them. Eight floats take about the memory of one branch."""
        self._branches += branches
        if self._branches > MOST_BRANCHES:
            raise TooManyHistories(
                f"The histories of {self._game} branch in more than {MOST_BRANCHES:,} ways."
            )
