"""Approximating the values of all next states from those of a few thousand."""

from dataclasses import dataclass

import numpy as np

from mg_agents.estimators.feature_source import Features
from mg_agents.estimators.ridge import Targets
from mg_envs._support.arrays import FloatArray, States


class Anchors:
    """A sample of states, whose values give all next values by a least-squares fit V ≈ [ψ, 1]ᵀ u.

    Then Σ φ V(s') = (Σ φ [ψ(s'), 1]ᵀ) u, as in least-squares temporal differences. So every row
    counts, but planning solves only the anchors. The features must be a basis ψ over states.
    """

    def __init__(self, features: Features, states: States, tables: int) -> None:
        self._features, self.states = features, states
        self._fit = np.asarray(np.linalg.pinv(self.extended(states), 1e-8), np.float64)
        self._sums = np.zeros((tables, 2, len(self._fit), len(self._fit)))

    def extended(self, states: States) -> FloatArray:
        """Return [ψ, 1] at each state."""
        return np.column_stack([self._features(states)[:, 0], np.ones(len(states))])

    def add(self, table: int, played: FloatArray, reached: FloatArray) -> None:
        """Add rows to one regression, given [ψ, 1] at their states and at their next states."""
        self._sums[table] += played.T @ reached, reached.T @ reached

    def arrivals(self, table: int) -> "Projected":
        """Return the statistics of the next states in one regression."""
        return Projected(self._fit, *self._sums[table].copy())


@dataclass(frozen=True, eq=False)
class Projected:
    """The fit [d + 1, anchors], Σ [ψ, 1] [ψ', 1]ᵀ, and Σ [ψ', 1] [ψ', 1]ᵀ."""

    fit: FloatArray
    cross: FloatArray
    gram: FloatArray

    def values(self, v_next: FloatArray) -> Targets:
        """Return the statistics of the next value, given at each anchor. An end is worth 0."""
        weights = self.fit @ v_next
        sums = self.cross @ weights
        return Targets(sums[:-1], sums[-1], float(weights @ self.gram @ weights))
