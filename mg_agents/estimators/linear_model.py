"""The model that is linear in given features."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from mg_agents.estimators.feature_source import Features
from mg_agents.estimators.model import LearningModel, Method, QEstimate, spread
from mg_agents.estimators.moments import LinearMoments
from mg_agents.estimators.ridge import Design, LinearFit, Targets, grouped_posteriors
from mg_envs._support.arrays import BoolArray, FloatArray, IntArray, States
from mg_envs.data.counts import Data
from mg_envs.planning.stage import BLOCK_FLOATS
from mg_envs.policies import Player
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.labels import Labels

_FLOATS_KEPT = 2**23
"""The memory, in numbers, for what a model computes once about the states that it always solves."""


class LinearModel(LearningModel):
    """The regression on features, for finite or continuous states.

    It solves every state of a finite game. Of a continuous game it solves only the data's next
    states, which are numbered afresh at each step. If the steps are pooled, there is one list of
    points, with the next states followed by the first states.
    """

    statistics: LinearMoments

    def __init__(self, knowledge: Knowledge, method: Method, pool: bool | None = None) -> None:
        super().__init__(knowledge, method)
        self.statistics = LinearMoments(knowledge, pool)

    def states_at(self, step: int) -> IntArray:
        if self._points is None:
            return self._live
        points = self._points[self.statistics.layer(step)]
        if not self.statistics.pooled or self.knowledge.horizon is None:
            return np.arange(len(points))
        return np.flatnonzero(self.start) if step == 0 else np.arange(self._n_successors)

    def chain(self, joint: FloatArray) -> LinearOperator:
        """Return a chain in which every state leads where the data's average row does."""
        groups, arrivals, end = self.statistics.at(0), np.zeros(self.n_states), 0
        for group in groups:
            begin, end = end, end + len(group.successors)
            arrivals[group.successors if self._points is None else slice(begin, end)] += (
                group.arrivals[:, -1]
            )
        if (anchors := self.statistics.anchors) is not None:
            going_on = sum(anchors.arrivals(table).gram[-1, -1] for table in range(len(groups)))
            arrivals[: self._n_successors] = going_on / self._n_successors
        arrivals *= self.knowledge.discount / (sum(group.design.rows for group in groups) + 1e-3)
        live = np.isin(np.arange(self.n_states), self.states_at(0)) * 1.0
        return aslinearoperator(live[:, None]) @ aslinearoperator(arrivals[None] * live)

    def _read(self, data: Data) -> None:
        self.statistics.update(data)

    def _refresh(self) -> None:
        known, moments = self.knowledge, self.statistics
        features, joint_actions = moments.features, known.n_max_actions * known.n_min_actions
        self.floats_per_state = joint_actions * (1 + features.dimension // features.groups)
        self._points: list[States] | None = None
        self._kept: dict[int, list[FloatArray]] = {}
        vars(self).pop("_usual_rows", None)
        firsts, weights = known.start_points, known.start
        if "start" in known.guesses and len(moments.openings):
            firsts, weights = (
                moments.openings,
                np.full(len(moments.openings), 1 / len(moments.openings)),
            )
        if known.n_states is not None:
            if firsts is not None:
                self.knowledge = known.guessing(start=np.bincount(firsts, weights, known.n_states))
            self.spaces, self.n_states, self.start = known, known.n_states, self.knowledge.start
            self._live = np.flatnonzero(~known.terminal)
            return
        firsts = moments.sample if firsts is None else firsts
        reached = [
            np.concatenate([group.successors for group in moments.at(step)])
            for step in range(moments.n_layers)
        ]
        if moments.anchors is not None:
            reached = [moments.anchors.states]
        self._n_successors = len(reached[0]) * moments.pooled
        self._points = (
            [np.concatenate([reached[0], firsts])] if moments.pooled else [firsts, *reached[:-1]]
        )
        self.n_states = max(map(len, self._points))
        self.spaces, self.start = _PointSpaces(known, self.n_states), np.zeros(self.n_states)
        self.start[self._n_successors : self._n_successors + len(firsts)] = weights

    def _regress(self, step: int, later: FloatArray | None, following: FloatArray) -> QEstimate:
        (designs, targets), layer = (
            self._regressions(step, later, following),
            self.statistics.layer(step),
        )
        if self.method == "posterior":
            fits = grouped_posteriors(designs, targets, self._spreads(later, following))
        else:
            regress = Design.ridge if self.method == "ridge" else Design.least_squares
            fits = list(map(regress, designs, targets))
        features, points = self.statistics.features, self._points[layer] if self._points else None
        if self._usual_rows is None:
            return LinearEstimate(features, fits, points)
        # A posterior's axes take much memory, which pays only if every step uses them.
        keeps = self.method != "posterior" or self.statistics.pooled
        kept = self._kept.setdefault(layer, []) if keeps else None
        return _KeptEstimate(features, fits, points, *self._usual_rows, kept, self.method, designs)

    @cached_property
    def _usual_rows(self) -> tuple[IntArray, FloatArray] | None:
        """The states that are solved at every step and their features, if they are few enough."""
        features, states = self.statistics.features, self.states_at(self.knowledge.stages - 1)
        kept = self.statistics.n_layers * math.prod(features.actions) * features.dimension
        if not 0 < len(states) <= min(_FLOATS_KEPT / kept, BLOCK_FLOATS / self.floats_per_state):
            return None
        if self._points is not None and not self.statistics.pooled:
            return None
        given = states if self._points is None else self._points[0][states]
        return states, features(given).reshape(-1, features.dimension)

    def _spreads(self, later: FloatArray | None, following: FloatArray) -> list[float]:
        """Return a first guess at the variance of each target of `_regressions`."""
        return [self.reward_spread] + [spread(following)] * (later is not None)

    def _regressions(
        self, step: int, later: FloatArray | None, following: FloatArray
    ) -> tuple[list[Design], list[list[Targets]]]:
        """Return each group's design, and its targets: the rewards and any next values."""
        groups = self.statistics.at(step)
        targets: list[list[Targets]] = [[group.rewards] for group in groups]
        if self.method == "posterior":
            targets = [[replace(rewards, bulk=self.statistics.bulk)] for (rewards,) in targets]
        if later is not None and (anchors := self.statistics.anchors) is not None:
            for table, parts in enumerate(targets):
                parts.append(anchors.arrivals(table).values(later[: self._n_successors]))
        elif later is not None:
            end, origin = 0, float(following[0]) if len(following) else 0.0
            for group, parts in zip(groups, targets, strict=True):
                begin, end = end, end + len(group.successors)
                reached = later[group.successors] if self._points is None else later[begin:end]
                parts.append(group.values(reached, origin))
        return [group.design for group in groups], targets


@dataclass(frozen=True)
class _PointSpaces:
    """A continuous game's one row of legal actions, repeated for each of `n_states` points."""

    knowledge: Knowledge
    n_states: int
    labels = Labels()

    @property
    def horizon(self) -> int | None:
        return self.knowledge.horizon

    def mask(self, player: Player) -> BoolArray:
        return self.knowledge.mask(player).repeat(self.n_states, axis=0)


@dataclass(eq=False, repr=False)
class LinearEstimate(QEstimate):
    """One fit for all cells, or one for each joint action. States index `points`, if any."""

    features: Features
    fits: list[LinearFit]
    points: States | None

    def __post_init__(self) -> None:
        self.dimension = len(self.fits) * (self.features.dimension + 1)

    def legal(self, states: IntArray) -> tuple[BoolArray, BoolArray] | None:
        return None if self.points is None else self.features.legal(self.points[states])

    def interval(self, states: IntArray) -> tuple[FloatArray, FloatArray]:
        rows = self._rows(states)
        return self._tables([fit.mean(rows) for fit in self.fits]), self._tables(self._width(rows))

    def draws(self, states: IntArray, normals: FloatArray) -> FloatArray:
        rows, shares = self._rows(states), np.split(normals, len(self.fits))
        draws = [fit.draws(rows, share) for fit, share in zip(self.fits, shares, strict=True)]
        return np.stack(draws, axis=1).reshape(len(states), *self.features.actions, -1)

    def _rows(self, states: IntArray) -> FloatArray:
        given = states if self.points is None else self.points[states]
        return self.features(given).reshape(-1, self.features.dimension)

    def _width(self, rows: FloatArray) -> list[FloatArray]:
        return [fit.width(rows) for fit in self.fits]

    def _tables(self, by_fit: list[FloatArray]) -> FloatArray:
        joined = by_fit[0] if len(by_fit) == 1 else np.stack(by_fit, axis=1)
        return joined.reshape(-1, *self.features.actions)


@dataclass(eq=False, repr=False)
class _KeptEstimate(LinearEstimate):
    """An estimate that reuses the feature `rows` of the `usual` states, and much of their widths.

    `kept` is shared by all the estimates of one layer. It holds each fit's widths, which do not
    depend on the targets. A posterior's widths do, so for it `kept` holds `Design.squared_axes`.
    """

    usual: IntArray
    rows: FloatArray
    kept: list[FloatArray] | None
    method: Method
    designs: list[Design]

    def _rows(self, states: IntArray) -> FloatArray:
        return self.rows if states.tobytes() == self.usual.tobytes() else super()._rows(states)

    def _width(self, rows: FloatArray) -> list[FloatArray]:
        if rows is not self.rows or self.kept is None:
            return super()._width(rows)
        if self.method != "posterior":
            self.kept[:] = self.kept or super()._width(rows)
            return self.kept
        self.kept[:] = self.kept or [design.squared_axes(rows) for design in self.designs]
        return [
            np.sqrt(squares @ np.einsum("de,de->e", fit.root, fit.root) + fit.level_error**2)
            for squares, fit in zip(self.kept, self.fits, strict=True)
        ]
