"""The results that `fit` and the report show, each computed once and only when it is needed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pandas as pd

from mg_agents import tuning
from mg_agents.algorithms.offline.learner import OfflineLearner
from mg_agents.analysis.estimate import Estimate, estimate
from mg_agents.analysis.gain import Gain, gain
from mg_agents.analysis.places import Place, places, player_names
from mg_envs._support.arrays import Seed
from mg_envs.data.combining import merge
from mg_envs.data.counts import Counts, Data
from mg_envs.data.dataset import Dataset
from mg_envs.data.shards import Shards
from mg_envs.policies import Player, Policy, PolicyPair
from mg_envs.spec.knowledge import Knowledge

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_Answer = TypeVar("_Answer")
_MOST_ACTIONS, _MOST_PLOTTED, _MOST_LOADED = 8, 72, 10**7


def answer(question: Callable[[], _Answer]) -> _Answer | str:
    """Return the result of `question`, or the error's message if the data does not allow one."""
    try:
        return question()
    except ValueError as reason:
        return str(reason)


@dataclass(frozen=True, eq=False)
class Briefing:
    """A strategy, its data, and the analysis of both. A result that is unavailable is a message.

    Attributes:
        counts: the `Counts` of `data`.
        learner: the learner that fitted `policies` on `data`, if there was one.
        fitted: whether `policies` were fitted on `data`, or None if that is unknown.
    """

    known: Knowledge
    data: Data
    counts: Counts
    policies: PolicyPair
    learner: OfflineLearner | None = None
    fitted: bool | None = None
    level: float = 0.95
    seed: Seed = 0
    pool: bool | None = None

    @cached_property
    def rows(self) -> Data:
        """The data in one piece if it is small enough, so that episodes can be resampled."""
        if isinstance(self.data, Shards):
            return merge(self.data) if self.data.rows <= _MOST_LOADED else self.counts
        return self.data if isinstance(self.data, Dataset) else self.counts

    @cached_property
    def estimate(self) -> Estimate | str:
        given = self.known, self.rows, self.policies, self.level, self.seed
        return answer(lambda: estimate(*given, pool=self.pool, fitted=self.fitted))

    @cached_property
    def gain(self) -> Gain | str:
        if self.learner is None:
            return "A gain needs a learner to refit on half the rows, and this strategy has none."
        given = self.known, self.rows, self.learner, self.level, self.seed
        return answer(lambda: gain(*given, pool=self.pool))

    @cached_property
    def places(self) -> list[Place]:
        return places(self.known, self.counts.transitions)

    @cached_property
    def names(self) -> dict[str, str]:
        return player_names(self.counts.provenance)

    def advice(self, lines: int) -> pd.DataFrame:
        """Return the estimate's advice for as many of the main states as fit, and at least one."""
        if isinstance(self.estimate, str):
            raise ValueError(self.estimate)
        table, parts = self.estimate.advice.to_frame(), list[tuple[Place, pd.DataFrame]]()
        for place in self.places:
            own = table[(table["state"] == place.label) & (table.get("step", 0) == place.step)]
            weight = own["probability"] + own["current"].fillna(0) / 100
            ranks = weight.groupby(own["player"]).rank(method="first", ascending=False)
            own = own[ranks <= _MOST_ACTIONS].assign(state=place.name)
            if (lines := lines - len(own)) < 0 and parts:
                break
            parts.append((place, own))
        return pd.concat([own for _, own in sorted(parts, key=lambda part: part[0])])

    def play(self, policy: Policy, player: Player, lines: int) -> list[tuple[str, str, str, int]]:
        """Return a policy's state, action, probability and rows, in the main states that fit."""
        parts = list[tuple[Place, list[tuple[str, str, str, int]]]]()
        counts = Counts.of(self.counts, self.known, self.pool, imputes=True)
        for place in self.places:
            (play,) = policy.probabilities(place.step, np.array([place.state]))
            rows = counts.at(place.step).action_counts(player)[place.state]
            shown = (-play).argsort(kind="stable")[: min(_MOST_ACTIONS, (play >= 5e-5).sum())]
            own = [(self.known.labels.action(player, a), play[a], rows[a]) for a in shown]
            if (rest := 1 - play[shown].sum()) >= 1e-3:
                own.append(("(others)", rest, rows.sum() - rows[shown].sum()))
            if (lines := lines - len(own)) < 0 and parts:
                break
            parts.append((place, [(place.name, a, f"{p:.4f}", round(n)) for a, p, n in own]))
        return [line for _, own in sorted(parts) for line in own]

    def advice_plot(self) -> "Figure":
        """Return the strategy beside current play, in the main states."""
        from mg_agents.analysis.advice_plot import advice_plot

        return advice_plot(self.advice(_MOST_PLOTTED), self.names, self.level)


ADVICE_HEADER = ("state", "player", "action", "play", "interval", "now", "rows", "note")


def advice_cells(advice: pd.DataFrame) -> list[tuple[object, ...]]:
    """Return the rows of the advice, formatted for the columns of `ADVICE_HEADER`."""
    return [
        (
            *(row.state, row.player, row.action, f"{row.probability:.2f}"),
            f"{row.low:.2f} to {row.high:.2f}",
            f"{row.current:.2f}" if row.state_rows else "",
            *(int(row.rows), row.note),
        )
        for row in advice.itertuples()
    ]


def unsettled(advice: pd.DataFrame) -> str:
    """Return a sentence on the states where the data leaves the best play open, or "" if none."""
    wide = advice["high"] - advice["low"] > tuning.UNSETTLED_WIDTH
    count, shown = advice["state"][wide].nunique(), advice["state"].nunique()
    where = f" in {count} of these {shown} states" * (shown > 1)
    return f"The data does not settle the best play{where}: see the wide intervals." * (count > 0)
