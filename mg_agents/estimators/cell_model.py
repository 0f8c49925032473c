"""The model with one-hot features, from the counts of transitions."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from mg_agents import tuning
from mg_agents.estimators.model import LearningModel, Method, QEstimate, spread
from mg_agents.estimators.outliers import fences
from mg_agents.estimators.rare_actions import RareActions
from mg_agents.estimators.ridge_cells import CellDesign, CellFit
from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs._support.limits import check_memory
from mg_envs.data.counts import Counts, Data, StepCounts, sum_by
from mg_envs.planning.endless import with_an_exit
from mg_envs.planning.fixed_point import average_rows
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.reward_bounds import Range

# About this many arrays [n, A, B] are alive while a posterior is fitted.
_WORKING_ARRAYS = 20
# Layers are kept for the second player's plan as long as they have at most this many cells in all.
_CELLS_KEPT = 2**19


class CellModel(LearningModel):
    """The regression with one mean for each cell.

    It solves only the states in the data, so its cost depends on the data and not on the size of
    the game. With `every_state` it solves them all, as an agent that explores must. Unless it is
    `neutral`, its posterior assumes that an action which people rarely choose is a poor one.
    """

    statistics: Counts

    def __init__(
        self,
        knowledge: Knowledge,
        method: Method,
        pool: bool | None = None,
        *,
        every_state: bool = False,
        neutral: bool = False,
    ) -> None:
        super().__init__(knowledge, method)
        self._neutral = neutral or knowledge.fingerprint is not None
        self.statistics, self._pool = Counts(knowledge, pool, imputes=True), pool
        self._always = ~knowledge.terminal & every_state
        self.spaces, self.n_states = knowledge, len(knowledge.terminal)
        self.floats_per_state = knowledge.n_max_actions * knowledge.n_min_actions

    def states_at(self, step: int) -> IntArray:
        return self._states[self.statistics.layer(step)]

    def chain(self, joint: FloatArray) -> sparse.csr_array:
        entries = self.statistics.at(0)
        if self.method == "ridge":
            weights = joint * entries.visits / (entries.visits + 1)
        else:  # A cell without rows is much like the others of its state.
            weights = (joint + 1e-9) * (entries.visits > 0)
            weights /= weights.sum(axis=(1, 2), keepdims=True).clip(1e-300)
        weights *= self.knowledge.discount * self._going_on
        return average_rows(entries.frequencies, weights)[:, :-1]

    def _read(self, data: Data) -> None:
        if isinstance(data, Counts) and not self.statistics.rows:
            self.statistics = Counts.of(data, self.statistics.knowledge, self._pool, imputes=True)
        else:
            self.statistics.update(data)  # type: ignore[arg-type]

    def _refresh(self) -> None:
        counts, per_state = self.statistics, self.floats_per_state
        if "start" in self.knowledge.guesses:
            firsts = counts.first_states()
            firsts = counts.at(0).visits.sum(axis=(1, 2)) if firsts is None else firsts
            if firsts.any():
                self.knowledge = self.knowledge.guessing(start=firsts / firsts.sum())
        self.start, self._states = self.knowledge.start, []
        for step, entries in enumerate(counts.layers):
            needed = np.append(self._always | (self.start > 0) & (step == 0), False)
            needed[entries.cells // per_state] = True
            if step > 0 or counts.pooled:
                needed[counts.at(step - 1).next_states] = True
            self._states.append(np.flatnonzero(needed[:-1]))
        cells = max(map(len, self._states)) * per_state
        check_memory("The estimates of one step", 8 * _WORKING_ARRAYS * cells)
        self._layers: dict[int, CellLayer] = {}
        self._most_layers = _CELLS_KEPT // max(cells, 1)
        self._bulk, self._rare = None, RareActions(counts)
        if self.method == "posterior":
            self._bulk = fences(
                np.concatenate([e for at in counts.layers for e in (at.least, at.most)])
            )
        self._going_on: FloatArray | float = 1.0
        if self.knowledge.horizon is None and self.knowledge.discount == 1:
            self._going_on = with_an_exit(counts.at(0))

    def _regress(self, step: int, later: FloatArray | None, following: FloatArray) -> QEstimate:
        layer, states = self._layer(self.statistics.layer(step)), self.states_at(step)
        entries, design = layer.entries, layer.design
        reached = (
            np.zeros(len(entries.cells))
            if later is None
            else np.append(later, 0.0)[entries.next_states]
        )
        if isinstance(self._going_on, np.ndarray):
            reached *= self._going_on.take(entries.cells)
        if self.method != "posterior":
            regress = design.ridge if self.method == "ridge" else design.least_squares
            return _CellEstimate(states, regress(layer.means(entries.rewards + reached)), None)
        fit = self._posterior(layer, states, reached, following)
        mean, variance = fit.mean, fit.variance
        # People's choices hint at what an action is worth. The choices in a recording do not.
        if not self._neutral and "behaviour" not in self.statistics.provenance:
            noise = spread(self._bulk) or self.reward_spread
            noise += spread((self._bulk and fences(following)) or following)
            mean += self._rare.harm(states, layer.visits, variance, noise)
        return _CellEstimate(states, CellFit(mean, variance), layer.distrust)

    def _layer(self, number: int) -> "CellLayer":
        if number not in self._layers:
            if len(self._layers) > self._most_layers:
                self._layers.popitem()
            entries, states = self.statistics.layers[number], self._states[number]
            self._layers[number] = CellLayer(entries, states, self.reward_spread, self._bulk)
        return self._layers[number]

    def _posterior(
        self, layer: "CellLayer", states: IntArray, reached: FloatArray, following: FloatArray
    ) -> CellFit:
        """Return the posterior of Q in `states`, given each entry's next value."""
        rewards, future = layer.rewards, layer.future(reached, following)
        return CellFit(rewards.mean + future.mean, rewards.variance + future.variance)


class CellLayer:
    """One layer's entries, gathered by cell. Its cells are numbered within `states`."""

    def __init__(
        self, entries: StepCounts, states: IntArray, guess: float, bulk: Range | None
    ) -> None:
        """`guess` is the spread of the rewards, and `bulk` their range without outliers, if any."""
        self.entries, self._guess, self._bulk, actions = entries, guess, bulk, entries.shape[1:]
        is_first, joint_actions = np.diff(entries.cells, prepend=-1) > 0, math.prod(actions)
        self._owners = np.cumsum(is_first) - 1
        cell_states, joint = np.divmod(entries.cells[is_first], joint_actions)
        cells = np.searchsorted(states, cell_states) * joint_actions + joint
        counts = sum_by(self._owners, entries.counts, len(cells))
        self.design = CellDesign((len(states), *actions), cells, counts)

    def means(self, targets: FloatArray) -> FloatArray:
        """Return each cell's mean target, given each entry's."""
        return self._by_cell(self.entries.counts * targets) / self.design.counts

    @cached_property
    def rewards(self) -> CellFit:
        entries = self.entries
        if self._bulk is None:
            return self.design.posterior(
                *self.moments(entries.rewards, entries.scatter), self._guess
            )
        inside = (entries.least >= self._bulk[0]) & (entries.most <= self._bulk[1])
        return self._without_outliers(entries.rewards, entries.scatter, inside, self._bulk)

    def future(self, reached: FloatArray, following: FloatArray) -> CellFit:
        """Return the posterior of the next value, given each entry's and each next state's."""
        # If no reward is an outlier, an unusual value only means that its state is near a goal.
        if self._bulk is None or (bulk := fences(following)) is None:
            return self.design.posterior(*self.moments(reached, 0.0), spread(following))
        return self._without_outliers(reached, 0.0, True, bulk)

    @cached_property
    def distrust(self) -> FloatArray | None:
        """Each cell's penalty in standard deviations, or None if no cell is avoided.

        A shortfall of m rows is sqrt(m) standard errors, and all but the first are penalised.
        """
        if len(self.design.cells) == math.prod(self.design.shape):
            return None
        missing = self.design.missing_rows()
        return tuning.DISTRUST * (np.sqrt(missing.clip(1)) - 1) if (missing > 1).any() else None

    @cached_property
    def visits(self) -> FloatArray:
        """The rows in each cell, [n, A, B]."""
        return self.design.fill(0.0, self.design.counts)

    def _without_outliers(
        self,
        targets: FloatArray,
        scatter: FloatArray | float,
        inside: np.ndarray | bool,
        bulk: Range,
    ) -> CellFit:
        """Fit the prior to the targets clipped to their bulk.

        What was clipped off counts in full in its own cell, and also affects the empty cells of
        the same state.
        """
        clipped, n, design = targets.clip(*bulk), self.design.counts, self.design
        fit = design.posterior(*self.moments(clipped, scatter * inside), spread(bulk))
        excess, scatter = self.moments(targets - clipped, scatter - scatter * inside)
        shared = design.posterior(excess, scatter, 0.0)
        near = design.fill(0.0, excess).any(axis=(1, 2), keepdims=True)
        mean, variance = shared.mean * near, shared.variance * near
        mean.put(design.cells, excess)
        variance.put(design.cells, scatter / (n * (n + 1)))
        return CellFit(fit.mean + mean, fit.variance + variance)

    def moments(
        self, targets: FloatArray, scatter: FloatArray | float
    ) -> tuple[FloatArray, FloatArray]:
        """Return each cell's mean and scatter, given each entry's."""
        means = self.means(targets)
        scatter = scatter + self.entries.counts * (targets - means.take(self._owners)) ** 2
        return means, self._by_cell(scatter)

    def _by_cell(self, weights: FloatArray) -> FloatArray:
        return sum_by(self._owners, weights, len(self.design.cells))


@dataclass
class _CellEstimate(QEstimate):
    states: IntArray
    fit: CellFit
    distrust: FloatArray | None

    def __post_init__(self) -> None:
        self.dimension = math.prod(self.fit.mean.shape[1:])

    def interval(self, states: IntArray) -> tuple[FloatArray, FloatArray]:
        rows = np.searchsorted(self.states, states)
        return self.fit.mean[rows], np.sqrt(self.fit.variance[rows])

    def draws(self, states: IntArray, normals: FloatArray) -> FloatArray:
        mean, width = self.interval(states)
        draws = width[..., None] * normals.reshape(*mean.shape[1:], -1)
        draws += mean[..., None]
        return draws

    def confined(self, payoffs: FloatArray, states: IntArray, sign: int) -> FloatArray:
        """Clip, and then move the cells that the data avoids against the player.

        More data never corrects the prior of such a cell. The penalty grows with the data until
        each player assumes the worst there, so the gap can go to 0 under unilateral coverage.
        """
        payoffs = super().confined(payoffs, states, sign)
        if self.distrust is not None:
            rows, by_matrix = (
                np.searchsorted(self.states, states),
                payoffs.reshape(*payoffs.shape[:3], -1),
            )
            by_matrix -= sign * (self.distrust[rows] * np.sqrt(self.fit.variance[rows]))[..., None]
            # An avoided cell may lead to a state that the data lacks, and so out of `bounds`.
            payoffs.clip(*self.known_bounds, out=payoffs)
        return payoffs
