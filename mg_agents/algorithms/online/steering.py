"""Find the cells where more data would help most, and the joint play that reaches them."""

from functools import cached_property, partial

import numpy as np

from mg_agents import tuning
from mg_agents.confidence.tables import TableModel
from mg_agents.estimators.declared_model import DeclaredModel, SumOfEstimates
from mg_agents.estimators.linear_model import LinearEstimate
from mg_agents.estimators.mixture_model import MixtureEstimate
from mg_agents.estimators.model import spread
from mg_agents.estimators.ridge import weighted_gram
from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs.planning.backward import backward_induction
from mg_envs.planning.fixed_point import fixed_point
from mg_envs.planning.rules import Nash
from mg_envs.planning.stage import QFunction, Stage
from mg_envs.policies import Player, other, uniform_rows
from mg_envs.spec.players import PLAYERS, sign_of

# An open-ended game's posterior is refitted in each round, so its values settle only so far.
# With almost no discount, the residual may not fall until the values have crossed the whole game.
_ROUNDS, _PATIENCE, _UNDISCOUNTED_PATIENCE = 100, 4, 16
_MOST_LOOKAHEAD = 20


class Outlook:
    """The equilibrium of a model's mean, and how much one more row in each cell would improve it.

    An error in a cell adds to the duality gap in proportion to the cell's *weight*: how often
    either equilibrium policy visits it against a best reply. The best reply is not known, so a
    smoothed and optimistic reply is used in its place.

    Attributes:
        values, tables: the equilibrium, as in `Plan`.
    """

    def __init__(self, model: DeclaredModel) -> None:
        self._model = model
        self._visits = np.array([layer.visits for layer in model.statistics.layers])
        self._known = known = model.known
        self._nash, self._estimates = Nash(known), dict[int, SumOfEstimates]()
        self._playable = known.playable()
        self._means, self._widths = np.zeros((2, known.stages, *known.shape))
        self._length = known.horizon or min(known.step_limit(), _MOST_LOOKAHEAD)
        if known.horizon:
            self.values, self.tables = backward_induction(model, self._equilibrium, PLAYERS)
        else:
            self.values, self.tables = fixed_point(
                model,
                self._equilibrium,
                rounds=_ROUNDS,
                patience=_PATIENCE if known.discount < 0.99 else _UNDISCOUNTED_PATIENCE,
                tolerance=model.tolerance,
            )
            backward_induction(model, self._equilibrium, final=self.values[1])

    @cached_property
    def gains(self) -> FloatArray:
        """How far one more row in each cell lowers the weighted errors, [layers, S, A, B]."""
        falls = self._falls(self._weights)
        return falls if len(self._visits) > 1 else falls.sum(axis=0, keepdims=True)

    @property
    def error(self) -> float:
        """The weighted sum of the standard errors, as a share of the range of the estimated Q."""
        size = np.ptp(self._means[:, self._playable])
        return float(np.vdot(self._weights, self._widths) / size) if size else np.inf

    def steer(self, visits: FloatArray) -> FloatArray:
        """Return the joint play [H, S, A, B] that gains most, given the present `visits`."""
        known, joint = self._known, np.zeros_like(self._means)
        gains = self.gains * ((self._visits + 1) / (visits + 1)) ** tuning.GAIN_DECAY
        if known.sides is not None:
            # Where states are listed as they are met, an untried cell may lead to states that the
            # model lacks. So it counts for as much as the best cell that the model knows of.
            gains = gains + gains.max() * (visits == 0)
        legal = 1.0 * self._playable

        def payoffs(step: int, later: FloatArray) -> FloatArray:
            return gains[step % len(gains)] + self._model.flow(step).expected(later)

        def seek(step: int, q: QFunction, states: IntArray) -> Stage:
            playable = legal.take(states, axis=0)
            worth = q(states) * playable
            # NumPy finds the maxima of many short rows more quickly in the transpose.
            best = np.ascontiguousarray(worth.reshape(len(states), -1).T).max(axis=0)
            # Pairs that are nearly as good share the play, or all episodes would take one path.
            shares = worth * (tuning.STEERING_FOCUS / best.clip(1e-300))[:, None, None]
            shares -= tuning.STEERING_FOCUS
            np.exp(shares, out=shares)
            shares *= playable
            shares /= np.einsum("sab->s", shares)[:, None, None]
            joint[step, states] = shares
            return Stage(np.einsum("sab,sab->s", shares, worth))

        TableModel(known, payoffs).plan(seek, None, self._length - 1, 0.0)
        return joint

    @cached_property
    def _weights(self) -> FloatArray:
        return self._meetings("max") + self._meetings("min")

    def _equilibrium(self, step: int, q: SumOfEstimates, states: IntArray) -> Stage:
        mean, self._widths[step, states] = q.interval(states)
        self._means[step, states], self._estimates[step] = q.confined(mean, states, 1), q
        return self._nash.solve(mean, states)

    def _meetings(self, player: Player) -> FloatArray:
        """Return how often `player`'s reply meets the other's policy in each cell, [H, S, A, B]."""
        known, sign, fixed = self._known, sign_of(player), self.tables[other(player)]
        legal, replies = known.mask(player), np.zeros_like(self.tables[player])
        average = partial(np.einsum, "sab,sb->sa" if player == "max" else "sab,sa->sb")

        def payoffs(step: int, later: FloatArray) -> FloatArray:
            lead = sign * (self._means[step] - self.values[step][:, None, None])
            later = known.discount * self._model.flow(step).expected(later)
            return lead + tuning.REPLY_OPTIMISM * self._widths[step] + later

        def reply(step: int, q: QFunction, states: IntArray) -> Stage:
            theirs = fixed[step, states]
            gains = np.where(legal[states], average(q(states), theirs), -np.inf)
            widths, best = average(self._widths[step, states], theirs), gains.argmax(axis=1)
            top = np.arange(len(states)), best
            # An action keeps a share while it is within the error of its comparison with the best.
            doubt = tuning.REPLY_SOFTNESS * (widths + widths[top][:, None])
            with np.errstate(over="ignore"):
                odds = np.exp((gains - gains[top][:, None]) / doubt.clip(1e-300))
            replies[step, states] = odds / odds.sum(axis=1, keepdims=True)
            return Stage(gains[top])

        TableModel(known, payoffs).plan(reply, None, self._length - 1, 0.0)
        fixed = fixed + tuning.POLICY_BLUR * (uniform_rows(known.mask(other(player))) - fixed)
        rows, columns = (replies, fixed)[::sign]
        return self._occupancy(rows[..., None] * columns[..., None, :])

    def _occupancy(self, joint: FloatArray) -> FloatArray:
        """Return the discounted visits to each cell under `joint`, both [H, S, A, B]."""
        visits, states = np.zeros_like(joint), self._known.start
        for step in (time % len(joint) for time in range(self._length)):
            mass = states[:, None, None] * joint[step] * self._playable
            visits[step] += mass
            states = self._known.discount * self._model.flow(step).onward(mass)
        return visits

    def _falls(self, weights: FloatArray) -> FloatArray:
        """Return `gains` for each step, before the steps that are pooled are summed."""
        live, gains = self._model.live, np.zeros_like(weights)
        for step, estimate in self._estimates.items():
            for part in estimate.parts:
                widths = part.interval(live)[1]
                if not isinstance(part, LinearEstimate | MixtureEstimate):
                    rows = self._visits[step % len(self._visits), live]
                    gains[step, live] += weights[step, live] * widths / (2 * rows + 2)
                    continue
                # A row informs every cell whose error is correlated with that of its own.
                errors = part.draws(live, np.eye(part.dimension, part.dimension + 1))
                errors = (errors[..., :-1] - errors[..., -1:]).reshape(widths.size, -1)
                stakes = weighted_gram(errors, (weights[step, live] / widths.clip(1e-150)).ravel())
                falls = np.einsum("nd,nd->n", errors @ stakes, errors).reshape(widths.shape)
                noise = spread(self.values[step + 1]) + widths**2
                gains[step, live] += falls / (2 * noise).clip(1e-300)
        return gains
