"""The posterior of a finite game, under whatever structure its `Knowledge` declares."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Protocol, TypeAlias

import numpy as np

from mg_agents.estimators.cell_model import CellModel
from mg_agents.estimators.linear_model import LinearModel
from mg_agents.estimators.mixture_model import Basis, MixtureModel
from mg_agents.estimators.model import QEstimate, spread
from mg_agents.estimators.value_targeted.mixture_features import MixtureDesign, design_of
from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs.data.counts import Counts, StepCounts, sum_by
from mg_envs.planning.endless import with_an_exit
from mg_envs.planning.fixed_point import Chain, average_rows
from mg_envs.planning.stage import WholeModel
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.mixtures import KernelMixture, LinearMixture

MixtureStructure: TypeAlias = Basis | MixtureDesign
"""A linear mixture's basis, or a kernel mixture's features."""

# An open-ended game is solved to within this share of a typical standard error.
_ACCURACY = 0.01


def structure_of(known: Knowledge) -> MixtureStructure | None:
    """Return the structure of the game's mixture, or None if it declares none."""
    if isinstance(known.mixture, LinearMixture):
        return Basis(known, known.mixture)
    if isinstance(known.mixture, KernelMixture):
        return design_of(known.mixture, known.playable().ravel(), centred=True, rank=None)
    return None


class _Regression(Protocol):
    def q_function(self, step: int, v_next: FloatArray) -> QEstimate: ...


class DeclaredModel(WholeModel):
    """A model in which Q is the told rewards plus one or two regressions with independent errors.

    The next value is regressed on a mixture's basis, a kernel's factors or a linear game's
    features, or else estimated from each cell's own rows. Hidden rewards use one of the last two.

    Args:
        structure: `structure_of(known)`.
        counts: the counted rows.
        unpaid: the same rows with every reward set to 0, for a regression of the next value alone.

    Attributes:
        tolerance: the residual at which an open-ended plan is as exact as the data warrants.
    """

    def __init__(
        self,
        known: Knowledge,
        structure: MixtureStructure | None,
        counts: Counts,
        unpaid: Counts,
    ) -> None:
        super().__init__(known)
        self.known, self._unpaid, self._flows = known, unpaid, dict[int, Flow]()
        self.start, self.statistics = known.start, counts
        size = spread(counts.observed_range) or spread(known.reward_range)
        self.tolerance = _ACCURACY * np.sqrt(size / (counts.rows + 1))
        plain = known if known.linear else replace(known, features=None)
        free = plain.stating(reward_range=(0.0, 0.0), reward_noise=0.0, return_range=None)
        self._rewards = self._regression(plain, counts) if known.rewards is None else None
        self._values: _Regression | None = None
        self._playable = known.playable()
        if isinstance(structure, Basis):
            self._values = MixtureModel(known, structure, unpaid)
        elif structure is not None:
            factors = structure.features.factors.reshape(*known.shape, -1)
            self._values = self._regression(replace(free, features=factors), unpaid)
        elif self._rewards is None:
            self._values = self._regression(free, unpaid)

    def q_function(self, step: int, v_next: FloatArray) -> "SumOfEstimates":
        known, parts = self.known, []
        if self._rewards is not None:
            parts.append(self._rewards.q_function(step, v_next * (self._values is None)))
        if self._values is not None and step + 1 != known.horizon:
            parts.append(self._values.q_function(step, v_next))
        told = 0.0 if known.rewards is None else known.rewards[step]
        estimate = SumOfEstimates(np.where(self._playable, told, 0.0), parts)
        estimate.bounds = estimate.known_bounds = known.value_range(step)
        if self._values is None:
            estimate.bounds = parts[0].bounds
        return estimate

    def flow(self, step: int) -> "Flow":
        """Return the observed transitions that inform `step`."""
        if (layer := self._unpaid.layer(step)) not in self._flows:
            self._flows[layer] = Flow(self._unpaid.at(step))
        return self._flows[layer]

    def chain(self, joint: FloatArray) -> Chain:
        layer = self._unpaid.at(0)
        weights = (joint + 1e-9) * (layer.visits > 0)
        weights *= self.known.discount / weights.sum(axis=(1, 2), keepdims=True).clip(1e-300)
        return average_rows(layer.frequencies, weights * self._going_on)[:, :-1]

    @cached_property
    def _going_on(self) -> FloatArray | float:
        return with_an_exit(self._unpaid.at(0)) if self.known.discount == 1 else 1.0

    @staticmethod
    def _regression(known: Knowledge, counts: Counts) -> _Regression:
        if known.features is None or not counts.rows:
            return CellModel(known, "posterior", every_state=True).update(counts)
        return LinearModel(known, "posterior").update(counts)


class SumOfEstimates(QEstimate):
    """The sum of a known table [S, A, B] and some estimates whose errors are independent."""

    def __init__(self, table: FloatArray, parts: Sequence[QEstimate]) -> None:
        self._table, self.parts = table, parts
        self.dimension = sum(part.dimension for part in parts) or 1

    def interval(self, states: IntArray) -> tuple[FloatArray, FloatArray]:
        mean = self._table[states]
        variance = np.zeros_like(mean)
        for centre, width in (part.interval(states) for part in self.parts):
            mean, variance = mean + centre, variance + width**2
        return mean, np.sqrt(variance)

    def draws(self, states: IntArray, normals: FloatArray) -> FloatArray:
        draws, end = self._table[states, ..., None].repeat(normals.shape[1], axis=3), 0
        for part in self.parts:
            begin, end = end, end + part.dimension
            draws += part.draws(states, normals[begin:end])
        return draws


class Flow:
    """The observed transitions of one layer.

    A cell without rows is taken to lead where the other rows of its state lead. A state without
    rows is taken to lead where all the rows lead.
    """

    def __init__(self, layer: StepCounts) -> None:
        self._shape, visits = layer.shape, layer.visits
        self._frequencies, self._empty = layer.frequencies[:, :-1], 1.0 * (visits == 0)
        self._arrivals, rows = self._frequencies.T, visits.sum(axis=(1, 2), keepdims=True)
        self._shares, self._unseen = visits / rows.clip(1), rows.ravel() == 0
        usual = sum_by(layer.next_states, layer.counts, len(visits) + 1)[:-1] + 1 / len(visits)
        self._usual = usual / (rows.sum() + 1)

    def expected(self, values: FloatArray) -> FloatArray:
        """Return the mean of the next `values` in each cell, [S] -> [S, A, B]."""
        means = (self._frequencies @ values).reshape(self._shape)
        typical = np.einsum("sab,sab->s", self._shares, means)
        typical[self._unseen] = self._usual @ values
        means += self._empty * typical.repeat(means[0].size).reshape(self._shape)
        return np.asarray(means)

    def onward(self, mass: FloatArray) -> FloatArray:
        """Return the mass on each next state, given the mass on each cell, [S, A, B] -> [S]."""
        stray = np.einsum("sab,sab->s", mass, self._empty)
        mass = mass + stray[:, None, None] * self._shares
        return self._arrivals @ mass.ravel() + stray[self._unseen].sum() * self._usual
