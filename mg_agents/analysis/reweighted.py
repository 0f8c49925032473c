"""The empirical games of several weightings of the data, as one model for the planners."""

import copy
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from mg_agents.analysis.sample import BlockTotals, Sample
from mg_envs._support.arrays import BoolArray, FloatArray, IntArray, States
from mg_envs.planning.backward import Plan, backward_induction
from mg_envs.planning.endless import endless_cells
from mg_envs.planning.fixed_point import average_rows, fixed_point
from mg_envs.planning.rules import BestReply, Evaluation, Nash
from mg_envs.planning.stage import QFunction, StageRule
from mg_envs.policies import Player, Policy, PolicyPair, TabularPolicy, other, shares, uniform_rows
from mg_envs.spec.labels import Labels
from mg_envs.spec.players import PLAYERS

_MOST_ROUNDS, _PATIENCE, _TOLERANCE = 500, 24, 1e-6


class _Mean(NamedTuple):
    """Turns totals by cell [games, n, A B] into means, with a fallback for cells without weight.

    A cell's mean is `own` times its total, plus `borrowed` times its state's average. `by_state`
    and `by_layer` turn the totals of the state, or of all states if it has none, into that average.
    """

    own: FloatArray
    borrowed: FloatArray
    by_state: FloatArray
    by_layer: FloatArray

    @classmethod
    def of(
        cls, weights: FloatArray, extra: BoolArray | bool = False, ends: BoolArray | bool = False
    ) -> Self:
        """Give the empty cells and the `extra` ones a row like their state's average.

        The states that `ends` marks, [games, n], get a row of 0.
        """
        extra, states = (weights == 0) | extra, np.einsum("mnc->mn", weights)
        own, layer = 1 / (weights + extra), states.sum(axis=1, keepdims=True)
        by_state = _inverse(states + ends * (states > 0))
        return cls(own, extra * own, by_state, (states == 0) * _inverse(layer + ends))

    def __call__(self, totals: FloatArray) -> FloatArray:
        states = np.einsum("mnc->mn", totals)
        usual = states * self.by_state + states.sum(axis=1, keepdims=True) * self.by_layer
        return totals * self.own + usual[:, :, None] * self.borrowed

    def of_states(self) -> Self:
        """Return the mean that gives each cell its state's average."""
        return self._replace(own=np.zeros_like(self.own), borrowed=np.ones_like(self.own))


class _Weighted(NamedTuple):
    """One layer of every game. `moves` holds each cell's weighted rows by next state."""

    states: IntArray
    visits: FloatArray
    rewards: FloatArray
    moves: sparse.csr_array
    mean: _Mean


class Reweighted:
    """Several games side by side, solved at once. State s of game m has the index m S + s.

    A cell without weight has the average reward and next states of its state. A state without
    weight has those of all states. If a game must end but its rows let play go on for ever, each
    cell of the states in that loop gets one more row, with its state's average next states.

    Args:
        weights: each block's weight in each game, [blocks, games].
        errors: for each layer, what to add to each cell's payoff, [games, n, A B].
    """

    def __init__(
        self, sample: Sample, weights: FloatArray, errors: Sequence[FloatArray] | None = None
    ) -> None:
        known, self.games = sample.known, weights.shape[1]
        self._sample = sample
        self._size, self._actions = known.shape[0], known.shape[1:]
        self.horizon, self.labels = known.horizon, Labels()
        self.n_states, self.floats_per_state = self.games * self._size, int(np.prod(self._actions))
        self._masks = {p: np.tile(known.mask(p), (self.games, 1)) for p in ("max", "min")}
        self._layers = [
            self._weigh(layer, weights, 0.0 if errors is None else errors[i])
            for i, layer in enumerate(sample.layers)
        ]
        self._start = np.tile(sample.start, (self.games, 1))
        if sample.firsts is not None:
            firsts = (sample.firsts @ weights).T
            self._start = shares(firsts, self._start > 0)

    @property
    def spaces(self) -> Self:
        return self  # An attribute would make a cycle, which keeps the arrays in memory.

    def mask(self, player: Player) -> BoolArray:
        return self._masks[player]

    def view(self, states: IntArray) -> States:
        return states

    def states_at(self, step: int) -> IntArray:
        return self._at(step).states

    def q_function(self, step: int, v_next: FloatArray) -> QFunction:
        layer = self._at(step)
        later = (layer.moves @ np.append(v_next, 0.0)).reshape(layer.visits.shape)
        payoffs = layer.rewards + self._sample.known.discount * layer.mean(later)
        matrices = payoffs.reshape(-1, *self._actions)
        return lambda states: matrices[layer.states.searchsorted(states)]

    def chain(self, joint: FloatArray) -> sparse.csr_array:
        layer = self._layers[0]
        played, mean = joint[layer.states].reshape(layer.visits.shape), layer.mean
        spare = np.einsum("mnc,mnc->mn", played, mean.borrowed) * mean.by_state
        weights = played * mean.own + spare[:, :, None]
        weights *= self._sample.known.discount
        rows = average_rows(layer.moves, weights.reshape(-1, *self._actions))
        # The states that are not solved get empty rows, and the last column is the end of play.
        offsets = rows.indptr[layer.states.searchsorted(np.arange(self.n_states + 1))]
        shape = self.n_states, self.n_states + 1
        return sparse.csr_array((rows.data, rows.indices, offsets), shape)[:, :-1]

    def plan(self, rule: StageRule[QFunction], keep: Iterable[Player] = ()) -> Plan:
        """Solve every game by `rule`."""
        if self.horizon is not None:
            return backward_induction(self, rule, keep)
        tolerance = _TOLERANCE * np.sqrt(self._sample.reward_spread)
        return fixed_point(self, rule, rounds=_MOST_ROUNDS, patience=_PATIENCE, tolerance=tolerance)

    def at_start(self, plan: Plan) -> FloatArray:
        """Return each game's value at its start, [games]."""
        return np.einsum("ms,ms->m", self._start, plan.values[0].reshape(self.games, -1))

    def values(self) -> FloatArray:
        """Return each game's Nash value."""
        return self.at_start(self.plan(Nash(self)))

    def against_best_reply(self, policy: Policy, player: Player) -> FloatArray:
        """Return max's return in each game, if `player` follows `policy` and the other exploits."""
        return self.at_start(self.plan(BestReply(self, policy, other(player))))

    def returns(self, policies: PolicyPair) -> FloatArray:
        """Return max's return in each game, if both follow their policies."""
        return self.at_start(self.plan(Evaluation(self, policies)))

    def as_played(self) -> Self:
        """Return games in which every cell has its state's average reward and next states."""
        games = copy.copy(self)
        games._layers = []
        for layer in self._layers:
            rewards = _Mean.of(layer.visits).of_states()(layer.rewards * layer.visits)
            games._layers.append(layer._replace(rewards=rewards, mean=layer.mean.of_states()))
        return games

    @cached_property
    def current_play(self) -> PolicyPair:
        """The shares of each player's actions in each game's weighted rows."""
        policies = []
        for player, summing in zip(PLAYERS, ("nab->na", "nab->nb"), strict=True):
            mask = self.mask(player)
            tables = np.tile(uniform_rows(mask), (len(self._layers), 1, 1))
            for table, layer in zip(tables, self._layers, strict=True):
                visits = np.einsum(summing, layer.visits.reshape(-1, *self._actions))
                table[layer.states] = shares(visits, mask[layer.states])
            policies.append(self._policy(tables))
        return PolicyPair(*policies)

    def following(self, tables: Sequence[FloatArray]) -> Policy:
        """Return a policy from tables [stages, S, actions]: one for all games, or one for each."""
        return self._policy(np.hstack(list(tables) * (self.games // len(tables))))

    def _policy(self, table: FloatArray) -> Policy:
        return TabularPolicy.unchecked(table[0] if len(table) == 1 else table)

    def _at(self, step: int) -> _Weighted:
        return self._layers[self._sample.counts.layer(step)]

    def _weigh(
        self, layer: BlockTotals, weights: FloatArray, errors: FloatArray | float
    ) -> _Weighted:
        shape = (self.games, len(layer.states), self.floats_per_state)
        games, successors = np.arange(self.games)[:, None], layer.entries.next_states
        states = (games * self._size + layer.states).ravel()
        columns = np.where(successors < self._size, games * self._size + successors, self.n_states)
        sizes = np.tile(np.bincount(layer.cells, minlength=shape[1] * shape[2]), self.games)
        moves = sparse.csr_array(
            ((layer.moves @ weights).T.ravel(), columns.ravel(), np.append(0, sizes.cumsum())),
            (len(sizes), self.n_states + 1),
        )
        departures = (moves @ np.ones(self.n_states + 1)).reshape(shape)
        if self.horizon is None and self._sample.known.discount == 1:
            moves.eliminate_zeros()
            loops = _endless(moves, states.repeat(shape[2])).reshape(shape).any(axis=2)
            by_state = average_rows(moves, np.ones((len(states), *self._actions)))
            ends = _endless(by_state, states).reshape(loops.shape) | ~departures.any(axis=2)
            mean = _Mean.of(departures, np.expand_dims(loops, 2), ends)
        else:
            mean = _Mean.of(departures)
        visits, rewards = (
            np.ascontiguousarray((totals @ weights).T).reshape(shape)
            for totals in (layer.visits, layer.rewards)
        )
        return _Weighted(states, visits, _Mean.of(visits)(rewards) + errors, moves, mean)


def _endless(moves: sparse.csr_array, states: IntArray) -> BoolArray:
    """Return the rows of `moves` that can keep play from ending. An empty one cannot."""
    seen = np.diff(moves.indptr) > 0
    seen[seen] = endless_cells(moves[np.flatnonzero(seen)], states[seen])
    return seen


def _inverse(weights: FloatArray) -> FloatArray:
    return np.divide(1, weights, out=np.zeros(weights.shape), where=weights > 0)
