"""Policies for continuous states, which compute their strategy only at the points asked about."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mg_agents.estimators.feature_maps import features_record
from mg_agents.estimators.feature_source import Features
from mg_agents.estimators.linear_model import LinearEstimate
from mg_agents.estimators.ridge import LinearFit
from mg_envs._support.arrays import FloatArray, States
from mg_envs._support.checks import check_finite
from mg_envs.policies import Player, Policy, shares
from mg_envs.policies.files import Record
from mg_envs.spec.reward_bounds import Range


@dataclass(eq=False, repr=False)
class OnDemandPolicy(Policy):
    """A policy that holds regressions on features, for each step or for all (PMVI, Remark 3.1)."""

    features: Features
    fits: Sequence[list[LinearFit]]
    player: Player
    stationary: bool
    reads_points = True

    def probabilities(self, step: int, states: States) -> FloatArray:
        step = 0 if self.stationary else step
        if not 0 <= step < len(self.fits):
            raise ValueError(f"step is {step}, and the policy covers 0 to {len(self.fits) - 1}.")
        points = np.asarray(states, dtype=np.float64)
        if points.ndim < 2:
            raise ValueError(
                f"states has shape {points.shape}, expected a batch of points [n, k]. "
                "For one observation, pass [observation]."
            )
        # A recording flattens a Box of several axes in the same way.
        points = points.reshape(len(points), math.prod(points.shape[1:]))
        check_finite("states", points, "nk")
        block = max(self.features.block // (4 * self.features.groups), 1)
        blocks = np.split(points, range(block, len(points), block))
        return np.concatenate([self._play(step, part) for part in blocks])

    def record(self) -> Record:
        """Return what a file must hold for this policy to be restored."""
        known = self.features.knowledge
        return {
            "form": "regressed",
            "features": features_record(known.features, self.features.sample),
            "sample": self.features.sample,
            "masks": [known.max_mask, known.min_mask],
            "fits": [[vars(fit) for fit in fits] for fits in self.fits],
            "player": self.player,
            "stationary": self.stationary,
        }

    @abstractmethod
    def _play(self, step: int, points: States) -> FloatArray: ...


@dataclass(eq=False, repr=False)
class Solving(OnDemandPolicy):
    """A policy whose fits estimate Q. It clips Q to `bounds` and solves it with a stage rule."""

    bounds: Sequence[Range]
    rule: Any

    def record(self) -> Record:
        if "record" not in vars(type(self.rule)):
            raise TypeError(f"A {type(self.rule).__name__} is code, and files hold none.")
        return super().record() | {"bounds": self.bounds, "rule": self.rule.record(len(self.fits))}

    def _play(self, step: int, points: States) -> FloatArray:
        q = LinearEstimate(self.features, self.fits[step], points)
        q.bounds = q.known_bounds = self.bounds[step]
        stage = self.rule(step, q, np.arange(len(points)))
        return np.asarray(getattr(stage, f"{self.player}_strategy"))


class Imitating(OnDemandPolicy):
    """A policy whose fits estimate each action's probability from the state's mean features."""

    def _play(self, step: int, points: States) -> FloatArray:
        rows, mask = self.features(points).mean(axis=1), self.features.knowledge.mask(self.player)
        return shares(np.column_stack([fit.mean(rows) for fit in self.fits[step]]) * mask, mask)
