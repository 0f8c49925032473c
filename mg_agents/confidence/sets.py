"""A set of games that contains the true one with probability 1 - delta."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np

from mg_agents.confidence.budget import Budget
from mg_agents.confidence.cell_sets import KLBalls, outcome_radii
from mg_agents.confidence.declared import Declaration, declared_layers, where_played
from mg_agents.confidence.facts import Facts, NoCertificate
from mg_agents.confidence.linear import LinearBounds
from mg_agents.confidence.points import PointBounds, number_points
from mg_agents.confidence.refutation import check_bounds, check_rows
from mg_agents.confidence.tabular import TabularBounds
from mg_envs._support.arrays import BoolArray, FloatArray, IntArray, States
from mg_envs._support.checks import check_finite, check_shape
from mg_envs._support.limits import check_memory
from mg_envs.data.counts import Counts, Data
from mg_envs.policies import Player
from mg_envs.spec.knowledge import Knowledge

# The share of delta that pays for a start which is taken from the data.
_START_SHARE = 0.1


class Bounds(Protocol):
    """Confidence bounds on E[sign · r + v(s')] that hold for every v at once.

    Arrays over cells are flat, [S A B]. `v_next` [S + 1] is discounted, and ends with the 0 of a
    finished game.
    """

    def tighten(
        self,
        step: int,
        sign: int,
        v_next: FloatArray,
        ceiling: float,
        wanted: BoolArray,
        q: FloatArray,
    ) -> None:
        """Lower `q` to the bound in the `wanted` cells. No next value is over `ceiling`."""

    def estimate(self, step: int, sign: int, v_next: FloatArray) -> FloatArray:
        """Return the estimate in each cell."""

    def flow(self, step: int, mass: FloatArray) -> FloatArray:
        """Return where the estimated transitions take a mass on the cells, [S + 1]."""


class ConfidenceSet:
    """The games that fit the data. It depends on no policy, so it bounds all policies at once.

    Its bounds fail with a chance of at most `share` · `delta`.

    Attributes:
        points: the coordinates [S, k] of the states in the data, if the game's are continuous.
        bounds: the bounds from each cell's own rows and, in a linear game, those of a regression.
        tabular: the first of those.
        conditions: sentences that say what the bounds are about and which facts they assume.
    """

    def __init__(
        self,
        told: Knowledge,
        data: Data,
        delta: float,
        assume_simultaneous: bool = False,
        outcomes: Declaration = None,
        share: float = 1.0,
    ) -> None:
        budget, self.delta, self.points = Budget.of(delta).share(share), float(delta), None
        # Features that are not known to make the game linear are simply not used.
        linear = told.linear and told.masks_known
        if told.n_states is None:
            if outcomes is not None:
                raise ValueError("outcomes= needs finitely many states, and these are continuous.")
            if not linear:
                raise NoCertificate(
                    "The states are continuous, and the game is not known to be linear in its "
                    "features. If Assumption 2.1 of PMVI does hold, say so with "
                    "`Knowledge(features=..., linear=True)`."
                )
            told, data, self.points = number_points(told, data)
        n_states, n_max, n_min = told.shape
        per_state = 8 * n_max * n_min + (4 + n_max + n_min) * told.stages
        check_memory("The certificate", 8 * n_states * per_state)
        self.facts = facts = Facts.of(told, data)
        self.known = known = facts.known
        self.horizon, self.labels = known.horizon, known.labels
        self._live, self._discounts = ~known.terminal, known.discount * ~known.terminal
        check_rows(facts, assume_simultaneous)
        self.start = Start.of(facts, budget.share(_START_SHARE))
        if self.start.firsts is not None:
            budget = budget.share(1 - _START_SHARE)
        elif self.points is not None and self.start.guessed:
            raise NoCertificate("The data shows no first states. Give the Knowledge start_points=.")
        budget, regression = budget.split(1 + linear), None
        if linear:
            kind = LinearBounds if self.points is None else PointBounds
            regression = kind(known, self._features(), facts.counts, budget)
        # Where the cells or the steps are taken from the data, so is their number.
        fixed_steps = facts.counts.pooled or (told.horizon and "horizon" not in told.guesses)
        listed = told.masks_known and bool(fixed_steps)
        self._declared = declared_layers(outcomes, known, facts.counts)
        self._tabular = partial(TabularBounds, known, budget=budget, listed=listed)
        self.tabular = tabular = self._tabular(facts.counts, declared=self._declared)
        self._all_seen = isinstance(outcomes, str)
        check_bounds(facts, tabular, regression)
        self.bounds: list[Bounds] = [tabular] if regression is None else [tabular, regression]
        about, *stated = facts.conditions()
        self.conditions = [about, str(self.start), *stated]
        if self._all_seen:
            self.conditions += ["The data shows every possible outcome of each cell that has rows."]
        elif outcomes is not None:
            self.conditions += ["No cell has other successors or rewards than those declared."]

    def earlier(self, counts: Counts, firsts: FloatArray) -> tuple[TabularBounds, "Start"]:
        """Return the sets for an earlier part of the data. They hold whenever the final ones do."""
        declared, shown = self._declared, self.start.firsts is not None and firsts.any()
        if declared and self._all_seen:  # Which other cells have rows is not known yet.
            declared = where_played(declared, self.known, counts)
        start = replace(self.start, firsts=firsts if shown else None)
        return self._tabular(counts, declared=declared), start

    def ceiling(self, step: int, sign: int, values: FloatArray) -> float:
        """Return the most that any state is worth at `step`, given `values` [S] of those known."""
        most = float(values[self._live].max())
        return most if self.known.masks_known else max(most, self.facts.most(step, sign))

    def upper(self, step: int, sign: int, v_next: FloatArray, wanted: BoolArray) -> FloatArray:
        """Bound E[sign · r + discount · v_next] in the `wanted` cells [S, A, B]."""
        known, trivial = self.known, self.facts.most(step, sign)
        ceiling = self.ceiling(step + 1, sign, v_next)
        ceiling = known.discount * (max(ceiling, 0.0) if known.ends_early else ceiling)
        reward = sign * (known.mean_reward_range or (0.0, 0.0))[sign > 0]
        q, later = np.full(wanted.size, min(trivial, reward + ceiling)), self.discounted(v_next)
        for bounds in self.bounds:
            bounds.tighten(step, sign, later, ceiling, wanted.ravel(), q)
        table, told = q.reshape(wanted.shape), self.facts.told
        # In a state without rows, only a known game or its features say whether play goes on.
        unknown = "terminal" in told.guesses or not (told.fingerprint or told.linear)
        if unknown or (known.ends_early and not known.masks_known):
            unseen, end = self.facts.without_rows(step), 0.0 if known.ends_early else -np.inf
            table[unseen] = np.maximum(trivial if unknown else table[unseen], end)
        return table

    def discounted(self, v_next: FloatArray) -> FloatArray:
        """Return next values as `Bounds` take them, [S] -> [S + 1]."""
        later = np.zeros(len(v_next) + 1)
        np.multiply(v_next, self._discounts, out=later[:-1])
        return later

    # These methods let `CheckedPolicy` check a policy as it would against a game.

    def mask(self, player: Player) -> BoolArray:
        return self.known.mask(player)

    def view(self, states: IntArray) -> States:
        return states if self.points is None else self.points[states]

    def __repr__(self) -> str:
        return repr(self.known)

    def _features(self) -> FloatArray:
        """Return φ in every cell, [S, A, B, d]."""
        states, given = self.view(np.arange(self.known.shape[0])), self.known.features
        if callable(given):
            check_memory("The features", 32.0 * len(states) * np.size(given(states[:1])))
            given = given(states)
        features = np.asarray(given, np.float64)
        expected = (*self.known.shape, *features.shape[-1:])
        check_shape("features", features.shape, expected, "a vector for each state and two actions")
        check_finite("features", features, "sabd")
        return features


@dataclass(frozen=True, eq=False)
class Start:
    """The start: as stated, or a confidence set around the data's `firsts` [S], or any state."""

    known: Knowledge
    guessed: bool
    firsts: FloatArray | None
    budget: Budget

    @classmethod
    def of(cls, facts: Facts, budget: Budget) -> "Start":
        guessed = "start" in facts.told.guesses
        return cls(facts.known, guessed, facts.counts.first_states() if guessed else None, budget)

    def weights(self, values: FloatArray) -> FloatArray:
        """Return the start [S] under which to estimate the mean of `values`."""
        if self.firsts is not None:
            return self.firsts / self.firsts.sum()
        if not self.guessed:
            return self.known.start
        return 1.0 * (
            np.arange(len(values)) == np.where(self.known.terminal, -np.inf, values).argmax()
        )

    def upper(self, values: FloatArray, ceiling: float) -> float:
        """Bound the mean of `values` [S] at the start, if no state is worth over `ceiling`."""
        mean = float(self.weights(values) @ values)
        if self.firsts is None:
            return mean
        seen = self.firsts > 0
        starts, repeats = np.array([0, np.count_nonzero(seen)]), self.firsts[seen] - 1
        ball = KLBalls(starts, repeats, outcome_radii(starts, repeats, self.budget.nats))
        return max(mean, float(ball.upper(values[seen], np.array([ceiling]), starts[:1])[0]))

    def __str__(self) -> str:
        if self.firsts is not None:
            usual = self.known.labels.state(int(self.firsts.argmax()))
            return (
                f"Play starts as the data's {self.firsts.sum():,.0f} episodes do, most often in "
                f"{usual!r:.60}. The bounds allow for the error in those frequencies."
            )
        if self.guessed:
            return "Play may start in any known state. Naming it with start= would tighten it."
        states = np.flatnonzero(self.known.start)
        if len(states) > 1:
            return f"Play starts in {len(states):,} states, with the stated chances."
        return f"Play starts in state {self.known.labels.state(states[0])!r:.60}."
