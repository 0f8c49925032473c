"""The model and the stage rules with which `exploit` trades gain against risk."""

import copy
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mg_agents import tuning
from mg_agents.algorithms.offline.hedging import hedge
from mg_agents.algorithms.offline.posterior import balanced_normals
from mg_agents.estimators.cell_model import CellModel
from mg_agents.estimators.model import QEstimate
from mg_envs._support.arrays import BoolArray, FloatArray, IntArray
from mg_envs._support.limits import check_memory
from mg_envs.data.counts import Counts
from mg_envs.planning.backward import Plan, backward_induction
from mg_envs.planning.endless import with_an_exit
from mg_envs.planning.fixed_point import OpenEndedModel, fixed_point, value_iteration
from mg_envs.planning.stage import NextValues, Q, Stage, StageRule
from mg_envs.solvers.matrix import solve_matrix_game
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.players import PLAYERS, Player, other, sign_of
from mg_envs.spec.reward_bounds import Range

_DRAWS = 32
_ROUNDS, _PATIENCE, _ACCURACY = 200, 8, 1e-6
# Play in an open-ended game is followed for this many steps, or until this share of it is left.
_MOST_STEPS, _LEFT = 2000, 1e-3


class PosteriorQ(NamedTuple):
    """The posterior mean and standard deviation of Q in the sorted `states`, each [n, A, B].

    In the `empty` cells, which have no rows, the mean is only a guess, and may be as bad for the
    player as `worst`. No payoff can leave the `bounds`.
    """

    states: IntArray
    mean: FloatArray
    error: FloatArray
    empty: BoolArray
    worst: float
    bounds: Range


class PlausibleGames:
    """The posterior over Q, as a model in which `exploit` plans against different opponents.

    The posterior is fitted once, at the equilibrium's values. For other next values, its mean is
    shifted by the observed transitions, which is cheap. All values are in the rewards of `player`.

    Attributes:
        value: the posterior mean of the game's value.
        equilibrium: the opponent's mean equilibrium strategy, [H, S, actions].
    """

    def __init__(
        self, known: Knowledge, counts: Counts, player: Player, rng: np.random.Generator
    ) -> None:
        guessed = "start" in known.guesses
        if guessed and Counts.of(counts, known, imputes=True).first_states() is None:
            known = known.stating(start=known.start)  # A learner would start from every row.
        # The model must not assume that a rare action is poor: it may be the opponent's best reply.
        self._model = model = CellModel(known, "posterior", neutral=True).update(counts)
        self.spaces, self.n_states, self.states_at = known, model.n_states, model.states_at
        self.floats_per_state, self.chain = model.floats_per_state * _DRAWS, model.chain
        self._player, self._sign = player, sign_of(player)
        self._masks = known.mask(player), known.mask(other(player))
        self._tolerance = _ACCURACY * np.sqrt(model.reward_spread)
        needed = sum(len(model.states_at(step)) for step in range(known.stages))
        check_memory("The estimates of every step", 24 * needed * model.floats_per_state)
        # The draws that a strategy was fitted to would overrate it, so it is checked on others.
        self._fitting, self._checking = (
            balanced_normals(rng, model.floats_per_state, _DRAWS).reshape(*known.shape[1:], -1)
            for _ in range(2)
        )
        in_small_blocks = copy.copy(model)
        in_small_blocks.floats_per_state = self.floats_per_state
        self._noise = [np.zeros((len(self.states_at(h)), _DRAWS)) for h in range(known.stages)]
        plan = self._plan(in_small_blocks, self._mean_value, None)
        self._centre, self.equilibrium = plan.values, plan.tables[other(player)]
        self.value = self._at_start(plan)
        self._payoffs = [
            self._read(step, model.q_function(step, plan.values[step + 1]), model.states_at(step))
            for step in range(known.stages)
        ]
        self._moves = [self._transitions(step) for step in range(model.statistics.n_layers)]
        self._noise_of_value = self._noise_at_start(plan)

    def q_function(self, step: int, v_next: FloatArray) -> PosteriorQ:
        moves, shares = self._moves[self._model.statistics.layer(step)]
        payoffs, moved = self._payoffs[step], v_next - self._centre[step + 1]
        if step + 1 < (self.spaces.horizon or 0):  # The worst that can follow may have fallen too.
            later = self.states_at(step + 1)
            now, before = (self._sign * v[later] for v in (v_next, self._centre[step + 1]))
            fall = max(before.min() - now.min(), 0.0) if len(later) else 0.0
            worst = payoffs.worst - self._sign * self.spaces.discount * fall
            payoffs = payoffs._replace(worst=float(np.clip(worst, *payoffs.bounds)))
        change = (moves @ moved).reshape(shares.shape)
        # A cell without rows moves as its state's average row does.
        change = np.where(shares > 0, change, (shares * change).sum(axis=(1, 2), keepdims=True))
        return payoffs._replace(mean=(payoffs.mean + change).clip(*payoffs.bounds))

    def reply(self, theirs: FloatArray, trust: FloatArray) -> FloatArray:
        """Return the best strategy [H, S, actions] against a blend of two opponents.

        In each state the opponent plays `theirs` [H, S, actions] with the chance `trust` [S], and
        otherwise a best reply. That is a zero-sum game again, solved as `PosteriorMinimax` would.
        """

        def rule(step: int, q: PosteriorQ, states: IntArray) -> Stage:
            cautious = self._pessimistic(q, tuning.EMPTY_CELL_DOUBT)
            draws = self._draws(cautious, states, self._fitting)
            usual = theirs[step, states]
            chance, (own, others) = trust[states, None], (mask[states] for mask in self._masks)
            gains = chance * np.einsum("nabm,nb->na", draws, usual) / _DRAWS
            blend = (1 - chance[..., None, None]) * draws + gains[..., None, None]
            values, mine = hedge(np.ascontiguousarray(blend), own, others)
            replies = usual
            if self.spaces.horizon is None:  # Only policy iteration asks where play goes.
                replies = chance * usual + (1 - chance) * self._worst(mine, draws, states)[1]
            return self._stage(values, mine, replies)

        return self._plan(self, rule, self._centre[0]).tables[self._player]

    def shortfall(self, mine: FloatArray) -> tuple[float, float]:
        """Return the posterior mean and deviation of the value minus what `mine` secures.

        Every cell without rows is given its worst payoff.
        """

        def rule(step: int, q: PosteriorQ, states: IntArray) -> Stage:
            own = mine[step, states]
            draws = self._draws(self._pessimistic(q, 1), states, self._checking)
            values, replies = self._worst(own, draws, states)
            return self._stage(self._mean_of_draws(step, states, values), own, replies)

        plan = self._plan(self, rule, self._centre[0])
        variance = sum(
            np.square(of_value - own).sum() / _DRAWS
            for of_value, own in zip(self._noise_of_value, self._noise_at_start(plan), strict=True)
        )
        return max(self.value - self._at_start(plan), 0.0), float(np.sqrt(variance))

    def earns(self, mine: FloatArray, theirs: FloatArray) -> float:
        """Return what one strategy earns against another in the mean game."""

        def rule(step: int, q: PosteriorQ, states: IntArray) -> Stage:
            rows, columns = (mine[step, states], theirs[step, states])[:: self._sign]
            payoffs = q.mean[np.searchsorted(q.states, states)]
            return Stage(np.einsum("na,nab,nb->n", rows, payoffs, columns), rows, columns)

        return self._at_start(self._plan(self, rule, self._centre[0]))

    def unseen(self, mine: FloatArray) -> float:
        """Return the highest discounted chance with which a reply leads play to an empty cell."""

        def rule(step: int, q: FloatArray, states: IntArray) -> Stage:
            moves, shares = self._moves[self._model.statistics.layer(step)]
            rows, own = np.searchsorted(self.states_at(step), states), mine[step, states]
            paid = np.where(shares > 0, (moves @ q).reshape(shares.shape), -self._sign)[rows]
            paid = (paid if self._sign > 0 else -paid.swapaxes(1, 2))[..., None]
            values, replies = self._worst(own, paid, states)
            return self._stage(values[:, 0], own, replies)

        model = NextValues(self)
        model.floats_per_state = 1  # Its rule works on all the states of a step at once.
        sweeps = 0 if self.spaces.horizon else min(self.spaces.step_limit(), _ROUNDS)
        final = value_iteration(model, rule, np.zeros(self.n_states), sweeps)
        return 0.0 - self._at_start(backward_induction(model, rule, final=final))

    def _mean_value(self, step: int, q: QEstimate, states: IntArray) -> Stage:
        draws = np.moveaxis(self._draws(self._read(step, q, states), states, self._checking), 3, 1)
        masks = (mask[states].repeat(_DRAWS, axis=0) for mask in self._masks)
        solved = solve_matrix_game(draws.reshape(-1, *draws.shape[2:]), *masks)
        values, mine, theirs = (x.reshape(len(states), _DRAWS, *x.shape[1:]) for x in solved)
        mean = self._mean_of_draws(step, states, values)
        return self._stage(mean, mine.mean(axis=1), theirs.mean(axis=1))

    def _mean_of_draws(self, step: int, states: IntArray, values: FloatArray) -> FloatArray:
        """Return the mean of `values` [n, draws], and keep the rest for `_noise_at_start`."""
        mean: FloatArray = values.mean(axis=1)
        self._noise[step][self.states_at(step).searchsorted(states)] = values - mean[:, None]
        return mean

    def _noise_at_start(self, plan: Plan) -> list[FloatArray]:
        """Return what each layer's states add to the latest plan's value in each draw, [n, draws].

        To first order that is a state's own noise times its visits. States err independently.
        """
        known, mass, layer_of = self.spaces, self._model.start, self._model.statistics.layer
        found = [np.zeros_like(self._noise[layer]) for layer in range(len(self._moves))]
        for turn in range(known.horizon or _MOST_STEPS):
            step = min(turn, known.stages - 1)
            states, (moves, _) = self.states_at(step), self._moves[layer_of(step)]
            found[layer_of(step)] += mass[states, None] * self._noise[step]
            rows, columns = (plan.tables[player][step, states] for player in PLAYERS)
            mass = np.einsum("n,na,nb->nab", mass[states], rows, columns).ravel() @ moves
            if mass.sum() < _LEFT:
                break
        return found

    def _worst(self, mine: FloatArray, draws: FloatArray, states: IntArray) -> list[FloatArray]:
        """Return the least payoff in each draw [n, draws], and the mean reply [n, actions]."""
        paid = np.einsum("na,nabm->nbm", mine, draws)
        paid[~self._masks[1][states]] = np.inf
        chosen = paid.argmin(axis=1)[:, None] == np.arange(paid.shape[1])[:, None]
        return [paid.min(axis=1), chosen.mean(axis=2)]

    def _draws(self, q: PosteriorQ, states: IntArray, normals: FloatArray) -> FloatArray:
        """Return plausible payoffs [n, own actions, the opponent's, draws]."""
        rows = np.searchsorted(q.states, states)
        draws = q.mean[rows, ..., None] + q.error[rows, ..., None] * normals
        return draws if self._sign > 0 else -draws.swapaxes(1, 2)

    def _stage(self, values: FloatArray, mine: FloatArray, theirs: FloatArray) -> Stage:
        return Stage(self._sign * values, *(mine, theirs)[:: self._sign])

    def _plan(self, model: OpenEndedModel[Q], rule: StageRule[Q], start: FloatArray | None) -> Plan:
        if self.spaces.horizon:
            return backward_induction(model, rule, PLAYERS)
        return fixed_point(
            model, rule, rounds=_ROUNDS, patience=_PATIENCE, tolerance=self._tolerance, start=start
        )

    def _at_start(self, plan: Plan) -> float:
        return self._sign * float(self._model.start @ plan.values[0])

    def _read(self, step: int, q: QEstimate, states: IntArray) -> PosteriorQ:
        mean, error = q.interval(states)
        mean, empty = mean.clip(*q.bounds), self._model.statistics.at(step).visits[states] == 0
        return PosteriorQ(states, mean, error, empty, q.bounds[self._sign < 0], q.known_bounds)

    def _pessimistic(self, q: PosteriorQ, share: float) -> PosteriorQ:
        """Move the cells without rows this share of the way to their worst."""
        moved = share * q.empty
        fall = moved * (self._sign * (q.mean - q.worst)).clip(0)
        return q._replace(mean=q.mean - self._sign * fall, error=(1 - moved) * q.error)

    def _transitions(self, step: int) -> tuple[sparse.csr_array, FloatArray]:
        """Return the discounted frequencies of the cells that are solved, and their shares."""
        known, layer, states = self.spaces, self._model.statistics.at(step), self.states_at(step)
        must_end = known.horizon is None and known.discount == 1
        going_on = with_an_exit(layer) if must_end else np.full(known.shape, known.discount)
        cells = np.arange(going_on.size).reshape(known.shape)[states].ravel()
        moves = sparse.diags_array(going_on.take(cells)) @ layer.frequencies[cells][:, :-1]
        visits = layer.visits[states]
        return moves, visits / visits.sum(axis=(1, 2), keepdims=True).clip(1e-300)
