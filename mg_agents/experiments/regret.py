"""The exact gap and regret of an online agent. This needs the true game, which agents never see."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from mg_agents.algorithms.online.report import EpisodeReport
from mg_agents.algorithms.online.told_rewards import plan_without_data
from mg_envs._support.arrays import FloatArray
from mg_envs.exact.values import duality_gap
from mg_envs.models.game import Game, GameLike, as_game
from mg_envs.models.tables import policy_table, tabulate
from mg_envs.models.tabular import TabularGame
from mg_envs.planning.backward import backward_induction
from mg_envs.planning.rules import BestReply
from mg_envs.planning.stage import QFunction, WholeModel
from mg_envs.policies import Player, Policy, PolicyPair, TabularPolicy, other, uniform_policies
from mg_envs.policies.matching import matched
from mg_envs.spec.labels import Labels
from mg_envs.spec.players import PLAYERS, sign_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Episodes are evaluated together until their tables hold this many entries.
_BATCH_ENTRIES = 2**19

UNIFORM, NO_DATA = "uniform play", "told rewards, no data"
REFERENCE_STYLES: dict[str, dict[str, Any]] = {
    UNIFORM: {"color": "grey", "linestyle": "--"},
    NO_DATA: {"color": "black", "linestyle": ":"},
}


def reference_policies(game: Game) -> dict[str, PolicyPair]:
    """Return uniform play and, if the game has a table of rewards, the plan without data."""
    known, pairs = game.knowledge, {UNIFORM: uniform_policies(game)}
    return pairs if known.rewards is None else pairs | {NO_DATA: plan_without_data(known)}


def reference_gaps(game: Game) -> tuple[float, float]:
    """Return the gaps of uniform play and of the plan without data, or NaN if there is none."""
    gaps = [duality_gap(game, pair) for pair in reference_policies(game).values()]
    return gaps[0], [*gaps, np.nan][1]


@dataclass(frozen=True, eq=False)
class LearningCurve:
    """The course of an online agent's learning, as `measure_regret` returns it.

    Attributes:
        gaps: the exact duality gap of each episode's policies, `[episodes]`.
        bounds: the agent's own bound on each of those gaps, `upper - lower`.
        uniform_gap: the gap of uniform play.
        guaranteed: whether the agent guaranteed its bounds in every episode.
        rounding: differences below this are within the solvers' tolerance.
        no_data_gap: the gap of `NoDataMinimax`, or NaN if the game has no table of rewards.
    """

    gaps: FloatArray = field(repr=False)
    bounds: FloatArray = field(repr=False)
    uniform_gap: float
    guaranteed: bool
    rounding: float = field(default=0.0, repr=False)
    no_data_gap: float = np.nan

    @property
    def regret(self) -> FloatArray:
        """The gaps summed up to each episode, `[episodes]`."""
        return np.cumsum(self.gaps)

    @property
    def relative_regret(self) -> float:
        """The final regret over that of uniform play; NaN where uniform play is an equilibrium."""
        solved = self.uniform_gap <= self.rounding
        return np.nan if solved else float(self.gaps.mean() / self.uniform_gap)

    @property
    def violations(self) -> int:
        """The number of episodes whose gap exceeds the bound by more than rounding."""
        return int(np.sum(self.gaps > self.bounds + 2 * self.rounding))

    def plot(self, title: str = "") -> "Figure":
        """Plot the gap and the regret against episodes, beside the two baselines."""
        from matplotlib.figure import Figure

        figure = Figure(figsize=(10, 4), layout="constrained")
        figure.suptitle(title, parse_math=False)
        gap_axes, regret_axes = figure.subplots(1, 2)
        # Single episodes are noisy, so each point averages a stretch that grows with the axis.
        ends = np.unique(np.geomspace(1, len(self.gaps), 60).round().astype(int))
        begins = np.concatenate([[0], ends[:-1]])
        bound = "upper − lower" + ("" if self.guaranteed else " (no guarantee)")
        for label, series in (("exact gap", self.gaps), (bound, self.bounds)):
            if np.isfinite(series).all():
                gap_axes.plot(ends, np.add.reduceat(series, begins) / (ends - begins), label=label)
        episodes = np.arange(1, len(self.gaps) + 1)
        regret_axes.plot(episodes, self.regret, label="agent")
        for name, gap in ((UNIFORM, self.uniform_gap), (NO_DATA, self.no_data_gap)):
            if np.isfinite(gap):
                gap_axes.axhline(gap, label=name, **REFERENCE_STYLES[name])
                regret_axes.plot(episodes, gap * episodes, label=name, **REFERENCE_STYLES[name])
        gap_axes.set(xscale="log", xlabel="episode", ylabel="duality gap", ylim=(0, None))
        regret_axes.set(xlabel="episode", ylabel="regret", ylim=(0, None))
        gap_axes.legend()
        regret_axes.legend()
        return figure


class RegretMeter:
    """A callback for `learn` that works out each episode's exact gap, many episodes at a time."""

    def __init__(self, game: GameLike) -> None:
        self._game = as_game(game)
        self._batch = max(_BATCH_ENTRIES // self._game.rewards.size, 1)
        self._waiting: list[PolicyPair] = []
        self._gaps: list[float] = []
        self._bounds: list[float] = []
        self._guaranteed = True
        # Tables cannot change, so a pair that is kept for several episodes is evaluated once.
        self._kept: PolicyPair | None = None
        self._repeats: list[int] = []

    def __call__(self, report: EpisodeReport) -> None:
        pair = report.policies
        # Gaps are worked out later, by when any other kind of policy may have changed.
        fixed = all(isinstance(policy, TabularPolicy) for policy in pair)
        if pair is self._kept:
            self._repeats[-1] += 1
        else:
            self._waiting.append(pair if fixed else tabulate(self._game, pair))
            self._repeats.append(1)
        self._kept = pair if fixed else None
        self._bounds.append(report.upper - report.lower)
        self._guaranteed &= report.guaranteed
        if len(self._waiting) >= self._batch:
            self._evaluate()

    def curve(self) -> LearningCurve:
        """Return the curve of the episodes so far."""
        self._evaluate()
        uniform_gap, no_data_gap = self._references
        # The solvers' tolerance scales with the values' range, and rounding with their size.
        low, high = (known := self._game.knowledge).value_range(0)
        rounding = 1e-8 * (high - low) + 1e-13 * known.steps_left() * max(abs(low), abs(high))
        # Otherwise a plot of a solved game would magnify the rounding into a gap above its bound.
        series = np.repeat(self._gaps, np.array(self._repeats, int)), self._bounds
        gaps, bounds = (np.where(np.abs(x) <= rounding, 0.0, x) for x in series)
        return LearningCurve(gaps, bounds, uniform_gap, self._guaranteed, rounding, no_data_gap)

    @cached_property
    def _references(self) -> tuple[float, float]:
        return reference_gaps(self._game)

    def _evaluate(self) -> None:
        game, pairs = self._game, self._waiting
        if isinstance(game, TabularGame) and game.horizon and len(pairs) > 1:
            self._gaps += _duality_gaps(game, pairs).tolist()
        else:
            self._gaps += [duality_gap(game, pair) for pair in pairs]
        self._waiting = []


def measure_regret(agent: Any, game: GameLike, episodes: int, **options: Any) -> LearningCurve:
    """Train an online `agent` for `episodes` more episodes, and return their exact duality gaps.

    `game` is the true game, or one of its environments. `options` go to the agent's `learn`.
    """
    meter = RegretMeter(game)
    agent.learn(episodes, callback=meter, **options)
    return meter.curve()


class _Copies(WholeModel):
    """Several copies of a game side by side, so that one pass finds a best reply in each."""

    def __init__(self, game: TabularGame, count: int) -> None:
        known, self._game = game.knowledge, game
        self.spaces, self.n_states = self, count * game.n_states  # type: ignore[assignment]
        self.horizon, self.labels, self.view = known.horizon, Labels(), known.view
        self.live = np.flatnonzero(np.tile(~known.terminal, count))
        self.mask = {p: np.tile(known.mask(p), (count, 1)) for p in PLAYERS}.__getitem__

    def q_function(self, step: int, v_next: FloatArray) -> QFunction:
        game = self._game
        q = game.transition_matrix(step) @ (game.discount * v_next.reshape(-1, game.n_states).T)
        q = (q.T + game.rewards[step].ravel()).reshape(-1, *game.knowledge.shape[1:])
        return partial(q.take, axis=0)


def _duality_gaps(game: TabularGame, pairs: list[PolicyPair]) -> FloatArray:
    """Return `duality_gap` of each pair."""
    copies, gaps = _Copies(game, len(pairs)), np.zeros(len(pairs))
    for player in PLAYERS:
        table = np.concatenate([_table(game, pair[player], player) for pair in pairs], axis=1)
        reply = BestReply(copies.spaces, TabularPolicy.unchecked(table), other(player))
        values = backward_induction(copies, reply).values[0].reshape(len(pairs), -1)
        gaps -= sign_of(player) * (values @ game.start)
    return np.maximum(gaps, 0.0)


def _table(game: TabularGame, policy: Policy, player: Player) -> FloatArray:
    """Return `policy_table`, skipping its checks for a table that has the shape and is legal."""
    mask, policy = game.mask(player), matched(game, policy, player)
    table = policy.table if isinstance(policy, TabularPolicy) else np.empty(0)
    if table.shape == (game.horizon, *mask.shape) and not table.any(where=~mask):
        return table
    return policy_table(game, policy, player)
