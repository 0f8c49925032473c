"""Bounds on a pair of policies from all that an agent was told and has seen, valid at all times.

docs/theory/active-minimax.md has the proof.
"""

import numpy as np

from mg_agents.confidence.budget import Budget
from mg_agents.confidence.facts import NoCertificate, with_ranges
from mg_agents.confidence.mixture_sets import (
    Average,
    KernelMixtureSet,
    LinearMixtureSet,
    Refuted,
    TransitionSet,
)
from mg_agents.confidence.response import Response
from mg_agents.confidence.sets import ConfidenceSet, Start
from mg_agents.estimators.declared_model import MixtureStructure
from mg_agents.estimators.mixture_model import Basis
from mg_envs._support.arrays import FloatArray
from mg_envs.data.counts import Counts
from mg_envs.policies import Player, Policy, PolicyPair
from mg_envs.spec.knowledge import Knowledge

# The share of delta for a start that nobody stated. Of the rest, the cells' own sets get the second
# share in a mixture game, and everything in any other.
_START_SHARE, _CELL_SHARE = 0.1, 0.2


def as_cause(error: Exception) -> str:
    """Return the first sentence of an error as a clause, for use in a caveat."""
    cause = str(error).partition(". ")[0].rstrip(".")
    return cause[:1].lower() + cause[1:]


def certifiable(told: Knowledge) -> Knowledge:
    """Return `told` without its guessed bounds. Raise `NoCertificate` if too little is stated."""
    known, needed = with_ranges(told, None, None), {"discount", "stationary", "terminal"}
    needed |= {"n_states", "max_mask", "min_mask"} if known.masks_known else set()
    if guessed := sorted(needed & known.guesses.keys()):
        raise NoCertificate(f"Nobody stated the game's {' and '.join(guessed)}.")
    return known


class RunningCertificate:
    """The confidence set of `certify`, narrowed by told or exact rewards and by a mixture.

    Args:
        first_states: how many of the agent's own episodes began in each state, [S]. They estimate
            a start that nobody stated. A log's episodes may have begun elsewhere.

    Raises:
        NoCertificate: if a fact must be stated first.
        Refuted: if the data refutes a fact that was stated.
    """

    def __init__(
        self,
        told: Knowledge,
        structure: MixtureStructure | None,
        counts: Counts,
        first_states: FloatArray,
        delta: float,
    ) -> None:
        stated = told.masks_known and told.guesses.keys() <= {"start", "return_range", "linear"}
        structure = structure if stated and told.horizon != 1 else None
        left = 1 - _START_SHARE if "start" in told.guesses else 1.0
        share, whole = left * (1.0 if structure is None else _CELL_SHARE), Budget.of(delta)
        try:
            self._game = game = ConfidenceSet(certifiable(told), counts, delta, True, share=share)
        except NoCertificate:
            raise
        except ValueError as error:
            raise Refuted(as_cause(error)) from error
        if game.start.guessed:
            firsts = first_states if first_states.any() else None
            game.start = Start(game.known, True, firsts, whole.share(_START_SHARE))
        self._known, self._counts, self._stated = game.known, game.facts.counts, stated
        self._cells, self._sets = game.tabular, list[TransitionSet]()
        if structure is not None:
            # The last step has no successor, so its transitions need no set.
            layers = self._counts.layers[: None if self._counts.pooled else -1]
            budget = whole.share(left - share).split(len(layers))
            self._sets = [
                LinearMixtureSet(structure, layer, budget)
                if isinstance(structure, Basis)
                else KernelMixtureSet(structure, layer, budget)
                for layer in layers
            ]

    def bounds(self, policies: PolicyPair) -> tuple[float, float]:
        """Return what the max policy secures at least, and what the min policy concedes at most."""
        to_max, to_min = (
            _Response(self._game, policies.max, "min", self if self._stated else None),
            _Response(self._game, policies.min, "max", self if self._stated else None),
        )
        return 0.0 - to_max.bound, to_min.bound

    def predictions(self, values: FloatArray) -> FloatArray | None:
        """Return the mixture's upper and lower bounds on the next value in each cell, [H, 2, Z].

        `values` is [H + 1, S]. The result is None if the game has no mixture.

        Raises:
            Refuted: if a cell's own rows exclude those bounds.
        """
        if not self._sets:
            return None
        known, rounding = self._known, 1e-9 * np.abs(values).max()
        found, playable = (
            np.zeros((known.stages, 2, np.prod(known.shape))),
            known.playable().ravel(),
        )
        for step in range(known.horizon - 1 if known.horizon else 1):
            for side, sign in enumerate((1, -1)):
                later = np.append(sign * values[step + 1], 0.0)
                most = self._by_mixture(step, later, np.asarray) + rounding
                if (most + self._cells.expected(step, 0, -later, playable))[playable].min() < 0:
                    raise Refuted(f"the outcomes do not follow the mixture at step {step}")
                found[step, side] = sign * most
        return found

    def upper(self, step: int, sign: int, v_next: FloatArray, weights: FloatArray) -> FloatArray:
        """Bound E[sign · r + discount · v_next] for each reply to a policy, [S, replies].

        `weights` [S, A, B] holds the policy's probabilities. All cells share a mixture's
        parameter, so their errors partly cancel in the average over the policy's actions.
        """
        formula = "sab,sab...->sa..." if sign > 0 else "sab,sab...->sb..."

        def average(cells: FloatArray) -> FloatArray:
            rest = cells.shape[1:]
            means = np.einsum(formula, weights, cells.reshape(weights.shape + rest))
            return np.asarray(means).reshape(means.shape[0] * means.shape[1], *rest)

        played, later = weights.ravel() > 0, self._game.discounted(v_next)
        bounds = average(np.where(played, self._rewards(step, sign), 0.0))
        if step + 1 != self._known.horizon:
            most = average(self._cells.expected(step, 0, later, played))
            if self._sets:
                most = np.minimum(most, self._by_mixture(step, later, average))
            bounds += most
        return bounds.reshape(len(weights), -1)

    def _rewards(self, step: int, sign: int) -> FloatArray:
        """Bound the mean of sign · r in each cell, [Z]."""
        known, layer = self._known, self._counts.at(step)
        if known.rewards is not None:
            return sign * known.rewards[step].ravel()
        most = np.full(layer.visits.size, max(sign * end for end in known.mean_reward_range or ()))
        cells, own = self._cells.reward_bounds(step)
        most[cells] = own[int(sign < 0)]
        if known.exact_rewards:
            least = layer.least if sign > 0 else -layer.most
            np.minimum.at(most, layer.cells, least + known.reward_noise)
            rounding = 1e-6 * max(map(abs, known.reward_range or ()))
            highest = (layer.most if sign > 0 else -layer.least) - known.reward_noise
            if (highest > most[layer.cells] + rounding).any():
                raise Refuted("the rewards of one cell differ by more than exact_rewards allows")
        return most

    def _by_mixture(self, step: int, later: FloatArray, average: Average) -> FloatArray:
        """Bound averages of the mean of `later` [S + 1], which the set wants centred on 0."""
        possible = later if self._known.ends_early else later[:-1]
        low, high = possible.min(), possible.max()
        middle, own = (low + high) / 2, self._sets[self._counts.layer(step)]
        return middle + own.upper(later.clip(low, high) - middle, average)


class _Response(Response):
    """A best reply that also uses the bounds of `narrower`, wherever those are lower."""

    def __init__(
        self,
        game: ConfidenceSet,
        policy: Policy,
        player: Player,
        narrower: RunningCertificate | None,
    ) -> None:
        self._narrower = narrower
        super().__init__(game, policy, player)

    def upper(self, step: int, v_next: FloatArray) -> FloatArray:
        q = super().upper(step, v_next)
        if self._narrower is None:
            return q
        # A best reply reads only the averages over the policy, so only those need to be bounds.
        weights = self.weights(step)
        excess = self.average(weights, q) - self._narrower.upper(step, self.sign, v_next, weights)
        return q - np.expand_dims(excess.clip(0) * self.legal, 2 if self.sign > 0 else 1)
