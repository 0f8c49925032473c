"""One fit of `ActiveMinimax`: a model of its data, and the policies and bounds that follow."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

import numpy as np

from mg_agents import tuning
from mg_agents.algorithms.online.audit import Audit
from mg_agents.algorithms.online.checked_env import Move
from mg_agents.algorithms.online.optimism import HopefulMinimax, optimistic_play
from mg_agents.algorithms.online.running_certificate import RunningCertificate, certifiable
from mg_agents.algorithms.online.steering import Outlook
from mg_agents.confidence.facts import Facts, NoCertificate
from mg_agents.confidence.mixture_sets import Refuted
from mg_agents.estimators.declared_model import DeclaredModel, MixtureStructure
from mg_agents.estimators.mixture_model import Basis
from mg_envs._support.arrays import FloatArray
from mg_envs.data.counts import Counts
from mg_envs.data.dataset import Dataset
from mg_envs.policies import PolicyPair
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.reward_bounds import Range


def bare(known: Knowledge) -> Knowledge:
    """Return the spaces and the time of a game, with no structure and no bound on its rewards."""
    return known.stating(
        rewards=None,
        exact_rewards=False,
        mixture=None,
        features=None,
        linear=False,
        reward_range=None,
        reward_noise=0.0,
        return_range=None,
    )


def _with_rewards(table: FloatArray, rows: Dataset) -> Dataset:
    steps = 0 if rows.steps is None else rows.steps % len(table)
    return rows.changed(rewards=table[steps, rows.states, rows.max_actions, rows.min_actions])


class Review:
    """Fits a model to some rows, and works out its policies, play and bounds on demand.

    Args:
        told: what the agent was told of the game.
        structure: `structure_of(told)`.
        parts: the rows in parts, each with whether the agent played it itself.
        delta: the chance that any bound is false.
        seed: fixes the draws from the posterior.

    Attributes:
        known: the game that was fitted.
        rows: the number of rows that were fitted.
    """

    def __init__(
        self,
        told: Knowledge,
        structure: MixtureStructure | None,
        parts: Iterable[tuple[Dataset, bool]],
        delta: float,
        seed: int,
    ) -> None:
        if told.reward_range is None and told.rewards is not None and "rewards" not in told.guesses:
            # Nothing bounds the noise, but a game's values depend only on the mean rewards.
            table, means = told.rewards, told.rewards[:, told.playable()]
            parts = ((_with_rewards(table, part), own) for part, own in parts)
            told = told.stating(reward_range=(means.min(), means.max()), reward_noise=0.0)
        self.known, self._structure, self._delta, self._seed = told, structure, delta, seed
        self._counts = unpaid = Counts(bare(told))
        if structure is not None or told.rewards is not None:
            unpaid = Counts(bare(told))
        # The parts were checked as they came, and their origins no longer matter.
        origin = {"behaviour": "online"}
        if told.fingerprint and "start" not in told.guesses:
            origin["fingerprint"] = told.fingerprint
        self._first_states = np.zeros(len(told.terminal))
        for part, own in parts:
            self._counts.update(part.changed(provenance=origin))
            if unpaid is not self._counts:
                unpaid.update(part.changed(provenance=origin, rewards=np.zeros(len(part))))
            if own:
                np.add.at(self._first_states, part.states[part.steps == 0], 1.0)
        self._counts.provenance, self.rows = origin, self._counts.rows
        self._predictions: FloatArray | None = None
        self._model = DeclaredModel(told, structure, self._counts, unpaid)

    def visits(self) -> FloatArray:
        """Return the number of rows in each cell, [layers, S, A, B]."""
        return np.array([layer.visits for layer in self._counts.layers])

    @cached_property
    def outlook(self) -> Outlook:
        """The model's equilibrium, and what further rows would be worth to it."""
        return Outlook(self._model)

    @cached_property
    def policies(self) -> PolicyPair:
        """The pair that secures the most on average over the games that are still plausible."""
        return HopefulMinimax(self._model, self._seed, 0.0).plan()

    def play(self) -> FloatArray:
        """Return joint play [H, S, A, B] of little regret."""
        # Nearly any row informs all the weights of a linear mixture, so it needs little optimism.
        scale = tuning.MIXTURE_HOPE if isinstance(self._structure, Basis) else 1.0
        return optimistic_play(self._model, self.outlook.values, self._seed, scale)

    @cached_property
    def rewards_steering(self) -> bool:
        """Whether the game is a table of mostly certain outcomes, and still far from solved.

        Play near an equilibrium then mostly repeats moves whose outcomes are known.
        """
        if self._structure is not None or self.known.linear:
            return False
        settled, repeated = 0, tuning.SETTLED_PRIOR_CELLS
        for layer in self._counts.layers:
            alike = layer.counts == layer.visits.take(layer.cells)
            alike &= (layer.scatter == 0) | (self.known.rewards is not None)
            settled += int(np.sum(alike & (layer.counts > 1)))
            repeated += int(np.sum(layer.visits > 1))
        return settled >= tuning.SETTLED_SHARE * repeated and (
            self.outlook.error > tuning.STEERING_TOLERANCE
        )

    def bounds(self, pair: PolicyPair) -> Range:
        """Return what `pair.max` secures at least, and `pair.min` concedes at most.

        Raises:
            NoCertificate: if a fact must be stated first.
            Refuted: if the rows contradict one that was.
        """
        return self._certificate.bounds(pair)

    @cached_property
    def limits(self) -> Range:
        """Bounds that hold for any policies. Raises `NoCertificate` if none were stated."""
        known = certifiable(self.known)
        return Facts(known, known, self._counts).lasting.value_range(0)

    def misfit(self) -> str | None:
        """Return how the rows refute the mixture, or None. Keep its predictions for later tests."""
        try:
            if self._structure is not None:
                with suppress(NoCertificate):
                    self._predictions = self._certificate.predictions(self.outlook.values)
        except Refuted as error:
            return str(error)
        return None

    def contradiction(self, audit: Audit, moves: list[Move]) -> str | None:
        """Return how a later episode's first state or outcomes refute what was told, or None."""
        known, values, predictions = self.known, self._values, self._predictions
        if "start" not in known.guesses:
            mean = float(known.start @ values[0, :, 0])
            if cause := audit.start(moves[0].state, values[0], mean, mean):
                return cause
        if predictions is None or not (moves := moves[: known.horizon and known.horizon - 1]):
            return None
        steps, states, rows, columns, _, outcomes = np.array([move[:6] for move in moves]).T.copy()
        cells = (states * known.n_max_actions + rows) * known.n_min_actions + columns
        return audit.outcomes(values, predictions, steps % known.stages, cells, outcomes)

    @cached_property
    def _values(self) -> FloatArray:
        """The equilibrium's values twice, since `Audit` takes upper and lower ones."""
        return np.stack([self.outlook.values] * 2, axis=2)

    @cached_property
    def _certificate(self) -> RunningCertificate:
        data = self._counts, self._first_states
        return RunningCertificate(self.known, self._structure, *data, self._delta)
