"""The most that any opponent can gain against a policy: `BestReply` in a confidence set."""

from functools import cached_property

import numpy as np
from scipy.sparse.linalg import LinearOperator

from mg_agents.confidence.sets import ConfidenceSet
from mg_agents.confidence.tables import Payoffs, TableModel
from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs.planning.backward import Plan
from mg_envs.planning.fixed_point import fixed_point
from mg_envs.planning.rules import BestReply
from mg_envs.planning.stage import QFunction, Stage, StageRule
from mg_envs.policies import Player, Policy, TabularPolicy, as_tabular, other, uniform_table
from mg_envs.policies.rows import CheckedPolicy
from mg_envs.spec.players import sign_of

# An open-ended game's bounds are sought to within this share of the trivial gap.
_ACCURACY = 1e-4
_ROUNDS, _PATIENCE, _SWEEPS = 200, 12, 5_000


class Response:
    """Upper bounds on what `player` can gain against the other player's `policy`.

    Everything is in the responder's own terms: the min player's gains are the negated rewards.

    Attributes:
        values: the bounds [H + 1, S]. If open-ended, the last iterate and then the one before it.
        bound: the bound at the start.
        width: the gap that the ranges give with no data.
        rule: the stage rule of the best reply.
    """

    def __init__(self, game: ConfidenceSet, policy: Policy, player: Player) -> None:
        self.plausible, self._player, self.sign = game, player, sign_of(player)
        known, fixed = game.known, other(player)
        if game.points is not None and isinstance(policy, TabularPolicy):
            raise ValueError(
                f"The {fixed} policy is a table over state indices, and this game's data holds "
                "points. Certify a policy that reads points, such as a learner's."
            )
        live, checked = np.flatnonzero(~known.terminal), CheckedPolicy(game, policy, fixed)
        self._table = uniform_table(known, fixed)
        for step, rows in enumerate(self._table):
            rows[live] = checked.rows(step, live)
        self.legal = known.mask(player) & ~known.terminal[:, None]
        self.rule = BestReply(game, as_tabular(known, fixed, self._table), player)
        self.width = game.facts.most(0, 1) + game.facts.most(0, -1)
        self.values = self._bounds()
        self.bound = game.start.upper(self.values[0], game.ceiling(0, self.sign, self.values[0]))

    def weights(self, step: int) -> FloatArray:
        """Return the policy's probability of its part of each cell, [S, A, B]; 0 if unplayable."""
        rows, columns = (self.legal, self._table[step])[:: self.sign]
        return np.multiply(rows[:, :, None], columns[:, None, :], dtype=np.float64)

    def average(self, weights: FloatArray, cells: FloatArray) -> FloatArray:
        """Average over the policy's action, [S, A, B] -> [S, responses]."""
        return np.einsum("sab,sab->sa" if self._player == "max" else "sab,sab->sb", weights, cells)

    def upper(self, step: int, v_next: FloatArray) -> FloatArray:
        """Return bounds on the responder's Q, [S, A, B]. They are trivial where the weight is 0."""
        rows, columns = (self.legal, self._table[step] > 0)[:: self.sign]
        return self.plausible.upper(step, self.sign, v_next, rows[:, :, None] & columns[:, None, :])

    def estimate(self, step: int, v_next: FloatArray) -> FloatArray:
        """Return the responder's Q [S, A, B] in the model that the data suggests."""
        game, sign = self.plausible, self.sign
        q = game.bounds[-1].estimate(step, sign, game.discounted(v_next)).reshape(game.known.shape)
        return q.clip(-game.facts.most(step, -sign), game.facts.most(step, sign))

    @cached_property
    def estimates(self) -> FloatArray:
        """The best reply's values in the estimated model, capped by the bounds in `values`."""

        def rule(step: int, q: QFunction, states: IntArray) -> Stage:
            stage = self.rule(step, q, states)
            gains = np.minimum(self.sign * stage.value, self.values[step, states])
            return stage._replace(value=self.sign * gains)

        model = _Model(self, self.estimate, 0.0)
        if self.plausible.horizon:
            return self.sign * model.plan(rule, None, 0, 0.0).values
        values = self.sign * self._fixed_point(model, rule, self.values[0]).values[0]
        return np.minimum(values, self.values)

    def _bounds(self) -> FloatArray:
        """Compute `values`. The backup of an upper bound is one too, so every iterate is valid."""
        known, sign, model = self.plausible.known, self.sign, _Model(self, self.upper, 1.0)
        bounds = np.where(
            known.terminal, 0.0, max(self.plausible.facts.most(known.stages, sign), 0.0)
        )
        tolerance = 1e-3 * _ACCURACY * self.width
        if known.horizon is None and np.isfinite(steps := known.steps_left()):
            backed_up, values = sign * self._fixed_point(model, self.rule, bounds).values
            # The true values exceed these by at most the Bellman residual for each step left.
            bounds = np.minimum(bounds, values + steps * (backed_up - values).max(initial=0.0))
            tolerance = _ACCURACY * self.width / steps
        return sign * model.plan(self.rule, sign * bounds, _SWEEPS, tolerance).values

    def _fixed_point(self, model: "_Model", rule: StageRule[QFunction], start: FloatArray) -> Plan:
        tolerance = _ACCURACY * self.width / min(self.plausible.known.steps_left(), 1e6)
        return fixed_point(
            model,
            rule,
            rounds=_ROUNDS,
            patience=_PATIENCE,
            tolerance=tolerance,
            start=self.sign * start,
        )


class _Model(TableModel):
    """A responder's `payoffs` as the planners take them, in the max player's terms."""

    def __init__(self, response: Response, payoffs: Payoffs, optimism: float) -> None:
        def signed(step: int, v_next: FloatArray) -> FloatArray:
            self._v_next = response.sign * v_next
            self._q = payoffs(step, self._v_next)
            return response.sign * self._q

        super().__init__(response.plausible.known, signed)
        self._response, self._optimism = response, optimism

    def chain(self, joint: FloatArray) -> LinearOperator:
        """Return the estimated chain, with mass moved to the best state to match the bound."""
        response, known, v_next, q = self._response, self.spaces, self._v_next, self._q
        game, sign = response.plausible, response.sign

        def estimate(values: FloatArray) -> FloatArray:
            return game.bounds[-1].estimate(0, sign, game.discounted(values)).reshape(known.shape)

        ceiling, best = (
            game.ceiling(1, sign, v_next),
            np.where(known.terminal, -np.inf, v_next).argmax(),
        )
        top = max(sign * end for end in known.mean_reward_range or ()) + known.discount * ceiling
        mean, rewards = estimate(v_next), estimate(0 * v_next)
        diverted = np.divide(q - mean, top - mean, out=np.ones_like(q), where=top > mean)
        diverted = self._optimism * diverted.clip(0, 1)
        joint = joint * (q < game.facts.most(0, sign)) * ~known.terminal[:, None, None]
        # The best outcome may be an end, or a state that the data lacks. Neither value can move.
        moves = known.masks_known and (ceiling > 0 or not known.ends_early)
        to_best, usual = (
            moves * known.discount * (joint * diverted).sum(axis=(1, 2)),
            joint * (1 - diverted),
        )

        def expected(values: FloatArray) -> FloatArray:
            unit = response.width / (np.abs(values).max() or 1.0)  # This avoids rounding error.
            later = np.einsum("sab,sab->s", usual, estimate(unit * values.ravel()) - rewards) / unit
            return later + to_best * values.ravel()[best]

        return LinearOperator((self.n_states,) * 2, expected, dtype=np.float64)
