"""A bound on the best reply to a policy, from one betting martingale on held-out rows.

The steps are numbered as in the proof in docs/theory/held-out-certificate.md. All values are in the
replying player's own rewards. Only `bound` may use the held-out rows, or the confidence sets that
are built from all the data.
"""

from typing import NamedTuple

import numpy as np

from mg_agents.confidence.budget import Budget
from mg_agents.confidence.halves import Halves, moments
from mg_agents.confidence.response import Response
from mg_agents.confidence.tables import Payoffs, TableModel
from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs._support.progress import progress
from mg_envs.planning.backward import backward_induction
from mg_envs.planning.stage import QFunction, Stage

# The choices of λ, in units of sqrt(held-out episodes) / the trivial gap.
_SCALES = np.geomspace(0.3, 300, 13)
# The most of its wealth that a bet can lose on one row.
_MOST_AT_STAKE = 0.8
# The chance of reaching a state is bounded by looking back this many steps, within a work limit.
_LOOKBACK, _MOST_WORK, _WORK_PER_CALL = 3, 3e7, 3_000


class _Bets(NamedTuple):
    """Each cell's centre, its stake c, and the weight w of one held-out row, [S A B]."""

    centres: FloatArray
    stakes: FloatArray
    weights: FloatArray
    forecast: FloatArray  # The expected value of the bound on the cell.


class HeldOutResponse:
    """Bounds the value of `response` by guessing it from one half and testing on the other.

    Attributes:
        guess: the values f that the first half suggests, [H + 1, S].
    """

    def __init__(self, response: Response, halves: Halves, budget: Budget) -> None:
        self._response, self._halves, self._nats = response, halves, budget.nats
        self._known, self._sign = response.plausible.known, response.sign
        self._sets, self._start = response.plausible.earlier(halves.counts, halves.firsts)
        steps, counts = range(self._known.stages), halves.counts
        self._stopped = [counts.at(step).visits.sum(axis=(1, 2)) == 0 for step in steps]
        self._wanted = [response.weights(step).ravel() > 0 for step in steps]
        self._most_visits = self._visits()
        scales = _SCALES * np.sqrt(halves.episodes[1]) / (response.width or 1.0)
        guesses = ((scale, self._guess(scale)) for scale in progress(scales, "Choosing the stakes"))
        self._scale, self.guess = min(guesses, key=lambda each: self._forecast(*each))

    def bound(self) -> float:
        """Return the bound at the start (steps 5 and 6)."""
        response, halves, sign = self._response, self._halves, self._sign
        game, guess = response.plausible, self.guess

        def payoffs(step: int, v_next: FloatArray) -> FloatArray:
            later, wanted = game.discounted(guess[step + 1]), self._wanted[step]
            bets, held = self._bets(step, later, self._scale), halves.held_out.at(step)
            shares = bets.weights * held.visits.ravel()
            untested = game.tabular.expected(step, sign, later, wanted)
            q = shares * bets.centres + (1 - shares) * untested
            logs = held.by_cell(self._log_wealth(step, later, bets)).ravel()
            q -= np.divide(bets.weights * logs, bets.stakes, out=0 * q, where=bets.stakes > 0)
            q += game.tabular.expected(step, 0, game.discounted(v_next) - later, wanted)
            return self._stopping(step, q, response.values[step])

        values = self._best(payoffs)[0]
        at_start = game.start.upper(values, game.ceiling(0, sign, values))
        return float(at_start + self._nats / self._scale)

    def _log_wealth(self, step: int, later: FloatArray, bets: _Bets) -> FloatArray:
        """Bound Σ log(1 + c (centre - Y)) from below in each entry, from its moments (step 7)."""
        held, sign = self._halves.held_out.at(step), self._sign
        stakes, worth = bets.stakes[held.cells], sign * held.rewards + later[held.next_states]
        wealth = 1 + stakes * (bets.centres[held.cells] - worth)
        luck = (held.most - held.rewards) if sign > 0 else (held.rewards - held.least)
        fall = (stakes * luck / wealth).clip(1e-4)
        curvature = (-np.log1p(-fall) - fall) / fall**2
        return held.counts * np.log(wealth) - curvature * (stakes / wealth) ** 2 * held.scatter

    def _bets(self, step: int, later: FloatArray, scale: float) -> _Bets:
        """Size each cell's bet on Y = r + `later`, from the first half alone (step 3)."""
        layer, sign = self._halves.counts.layer(step), self._sign
        _, centres, variances = moments(self._halves.counts.at(step), sign, later)
        quotas, reach = self._halves.quotas[layer], scale * self._most_visits[layer]
        # The floor leaves room for rewards that pass their bounds by rounding.
        room = self._sets.best(step, sign, later, self._sets.ceiling(later)) - centres
        room = room.clip(0.01 * np.ptp(self._known.reward_range or ()) or 1.0)
        stakes = np.minimum(reach / quotas.clip(1), _MOST_AT_STAKE / room)
        alone = self._sets.expected(step, sign, later, self._wanted[step])
        betting = centres + stakes * variances / 2
        stakes *= (quotas > 0) & (betting < alone)
        weights = np.divide(stakes, reach, out=np.zeros_like(stakes), where=reach > 0)
        return _Bets(centres, stakes, weights, alone + weights * quotas * (betting - alone))

    def _guess(self, scale: float) -> FloatArray:
        game = self._response.plausible

        def payoffs(step: int, v_next: FloatArray) -> FloatArray:
            most = game.facts.most(step, self._sign)
            q = self._bets(step, game.discounted(v_next), scale).forecast.clip(max=most)
            return self._stopping(step, q, np.full(len(v_next), most))

        return self._best(payoffs)

    def _forecast(self, scale: float, guess: FloatArray) -> float:
        return float(self._start.weights(guess[0]) @ guess[0]) + self._nats / scale

    def _visits(self) -> FloatArray:
        """Bound the discounted visits of any reply to each cell, [layers, S A B] (step 2)."""
        known, counts = self._known, self._halves.counts
        visits = np.zeros((counts.n_layers, *known.shape))
        work = _LOOKBACK * known.stages * known.shape[0]
        work *= _WORK_PER_CALL + visits[0].size + max(len(each.cells) for each in counts.layers)
        for step in progress(range(known.stages), "Bounding the visits", unit=" steps"):
            reach = 1.0 * ~self._stopped[step]
            for state in np.flatnonzero(reach).tolist() if work <= _MOST_WORK else ():
                reach[state] = self._reach(step, state)
            chances = reach[:, None, None] * self._response.weights(step)
            visits[counts.layer(step)] += known.discount**step * chances
        return visits.reshape(len(visits), -1)

    def _reach(self, step: int, state: int) -> float:
        """Bound the chance that any reply is in `state` at `step`, before play has stopped."""

        def payoffs(before: int, v_next: FloatArray) -> FloatArray:
            q = self._sets.expected(before, 0, np.append(v_next, 0.0), self._wanted[before])
            return self._stopping(before, q, 0 * v_next)

        first, there = max(step - _LOOKBACK, 0), 1.0 * (np.arange(self._known.shape[0]) == state)
        chances = self._best(payoffs, first, step, there)[0]
        unknown_start = self._start.guessed and self._start.firsts is None
        most = chances.max()
        return most if first or unknown_start else self._start.upper(chances, most)

    def _stopping(self, step: int, q: FloatArray, values: FloatArray) -> FloatArray:
        """Give `values` [S] to the states that the first half does not show (step 1)."""
        return np.where(self._stopped[step][:, None], values[:, None], q.reshape(len(values), -1))

    def _best(
        self,
        payoffs: Payoffs,
        first: int = 0,
        stop: int | None = None,
        final: FloatArray | None = None,
    ) -> FloatArray:
        """Return the best reply's values from step `first` to `stop`, where they are `final`."""
        sign = self._sign

        def rule(step: int, q: QFunction, states: IntArray) -> Stage:
            return Stage(sign * self._response.rule(first + step, q, states).value)

        model = TableModel(self._known, lambda step, v: sign * payoffs(first + step, v))
        stages = None if stop is None else stop - first
        return backward_induction(model, rule, final=final, stages=stages).values
