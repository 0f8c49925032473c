"""What a learner's strategy would gain over current play, scored on held-out rows."""

import copy
import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from mg_agents import tuning
from mg_agents.algorithms.offline.learner import OfflineLearner
from mg_agents.algorithms.offline.posterior import PosteriorMinimax
from mg_agents.analysis.advice import Advice
from mg_agents.analysis.bootstrap import Bootstrap
from mg_agents.analysis.cautions import reacts
from mg_agents.analysis.interval import Calibration, Interval, bias, centres, interval_frame, shift
from mg_agents.analysis.reweighted import Reweighted
from mg_envs._support.arrays import FloatArray, Seed
from mg_envs._support.checks import whole_number
from mg_envs._support.progress import progress
from mg_envs.data.counts import Data
from mg_envs.data.dataset import Dataset
from mg_envs.policies import Player, PolicyPair, other
from mg_envs.spec.knowledge import Described, Knowledge
from mg_envs.spec.players import PLAYERS, sign_of

if TYPE_CHECKING:
    import pandas as pd

_DRAWS_A_SPLIT = 50
_FIGURES = ("earns_now", "secures_now", "against_current", "against_best_reply")
_NOT_SIMULTANEOUS = (
    "The data shows no gain over current play, because one side seems to react to the other's "
    "move. The estimated gains assume that it cannot, so they may not hold in real play."
)


@dataclass(frozen=True)
class SideGain:
    """One player's figures, in its own rewards. For min, those are the data's rewards negated.

    Attributes:
        earns_now: its mean return as both play now.
        secures_now: what its current play would earn against a best reply.
        against_current: what the strategy adds if the opponents go on as they play now.
        against_best_reply: what the strategy adds to `secures_now`.
        simultaneous: false if the log's two moves clearly depend on each other. The gains may
            then not apply to real play, so both their intervals are widened to include 0.
    """

    player: Player
    earns_now: Interval
    secures_now: Interval
    against_current: Interval
    against_best_reply: Interval
    simultaneous: bool = True

    @property
    def shows_gain(self) -> bool:
        """Whether either gain's whole interval is above 0."""
        return self.against_current.low > 0 or self.against_best_reply.low > 0

    @property
    def verdict(self) -> str:
        """The finding, in plain sentences."""
        if not self.simultaneous:
            return _NOT_SIMULTANEOUS
        gains = {"today's opponents": self.against_current, "a best reply": self.against_best_reply}
        found = [
            f"gains {gain} against {who}" if gain.low > 0 else f"loses {-gain} against {who}"
            for who, gain in gains.items()
            if 0 not in gain
        ]
        sentences = [f"For {self.player}, the strategy {' and '.join(found)}."] * bool(found)
        if not self.shows_gain:
            sentences.insert(0, f"The data shows no gain for {self.player} over current play.")
        elif len(found) == 1:
            (unclear,) = (who for who, gain in gains.items() if 0 in gain)
            sentences.append(f"The data shows no gain against {unclear}.")
        return " ".join(sentences)


@dataclass(frozen=True, eq=False)
class Gain:
    """What each side would gain if it alone switched. These are estimates, not guarantees.

    Attributes:
        max, min: each player's figures. `gain["max"]` works too.
        policies, advice: the strategy that was learned from all the rows, and its table.
        method: the level and what was resampled, in words.
    """

    max: SideGain
    min: SideGain
    level: float
    method: str
    policies: PolicyPair = field(repr=False)
    advice: Advice = field(repr=False)

    def __getitem__(self, player: Player) -> SideGain:
        return self.max if other(player) == "min" else self.min

    @property
    def shows_gain(self) -> bool:
        """Whether the data shows a gain for either player."""
        return self.max.shows_gain or self.min.shows_gain

    @property
    def verdict(self) -> str:
        """The finding for both players, in plain sentences."""
        sides = self.max, self.min
        if not self.max.simultaneous:
            return _NOT_SIMULTANEOUS
        if all(0 in side.against_current and 0 in side.against_best_reply for side in sides):
            return "The data shows no gain over current play, for either side."
        return f"{self.max.verdict} {self.min.verdict}"

    def to_frame(self) -> "pd.DataFrame":
        """Return a row for each player and figure, with the columns point, low and high."""
        rows = {(str(p), name): getattr(self[p], name) for p in PLAYERS for name in _FIGURES}
        return interval_frame(rows).rename_axis(["player", "figure"])

    def __str__(self) -> str:
        lines = [f"Estimates, not guarantees ({self.method}):"]
        for side in (self.max, self.min):
            lines += [
                f"  {side.player} earns now {side.earns_now}, and secures {side.secures_now}",
                f"    gain against today's opponents  {side.against_current}",
                f"    gain against a best reply       {side.against_best_reply}",
            ]
        return "\n".join([*lines, self.verdict])


def gain(
    env: Described,
    dataset: Data,
    learner: OfflineLearner | None = None,
    level: float = 0.95,
    seed: Seed = None,
    *,
    groups: ArrayLike | None = None,
    pool: bool | None = None,
    splits: int | None = None,
) -> Gain:
    """Estimate what each side earns now, and what a learner's strategy would add to that.

    The data is split in half at random, and a strategy that is learned from each half is scored on
    the other. The mean of those scores is the point estimate, which errs low because each strategy
    saw half the data. The interval also covers the score of the strategy that is learned from all
    the rows, which errs high. See `estimate` for the other arguments and the errors.

    Args:
        learner: an offline learner, of which copies are fitted. It is `PosteriorMinimax` by
            default.
        splits: how many times the data is split. The default is 8, or as few as 3 in a large game.
    """
    known = Knowledge.of(env)
    splits = None if splits is None else whole_number("splits", splits, least=2)
    learner = PosteriorMinimax(known, 0, pool=pool) if learner is None else learner
    if isinstance(learner, type) or not hasattr(learner, "fit"):
        raise TypeError(f"learner is {learner!r:.80}, expected an offline learner like PMVI(env).")
    pool = getattr(learner, "pool", None) if pool is None else pool
    bootstrap = Bootstrap(known, dataset, level, seed, groups, pool)
    if bootstrap.sample.groups < 2:
        raise ValueError("The data has only one row, so none can be held out to score a gain.")
    whole = bootstrap.sample.rows if isinstance(dataset, Dataset) else bootstrap.sample.counts
    policies = copy.copy(learner).fit(whole).policies
    tables = [bootstrap.table(policies[player], player) for player in PLAYERS]

    shared = [[table] for table in tables]

    def measure(games: Reweighted) -> list[FloatArray]:
        now = games.as_played().returns(games.current_play)
        return [now, _scores(games, shared), *bootstrap.equilibria(games)[1:]]

    now, scores, *equilibria = bootstrap.figures(measure)
    plain = scores[:, :, 1]
    if bootstrap.is_thin:
        (plain,) = bootstrap.figures(lambda games: [_secured(games, shared)], cell_errors=False)
    splits = splits or max(bootstrap.draws // _DRAWS_A_SPLIT, 3)
    held_out = _cross_fitted(bootstrap, learner, splits)
    max_side, min_side = (
        _side(bootstrap, player, now, scores[:, side], plain[:, side], held_out[:, side])
        for side, player in enumerate(PLAYERS)
    )
    if reacts(bootstrap.sample.counts.transitions):
        max_side, min_side = _including_zero(max_side), _including_zero(min_side)
    advice = Advice.of(bootstrap, tables, equilibria)
    return Gain(max_side, min_side, bootstrap.level, bootstrap.describe(), policies, advice)


def _including_zero(side: SideGain) -> SideGain:
    current, best_reply = (
        Interval(min(found.low, 0.0), found.point, max(found.high, 0.0))
        for found in (side.against_current, side.against_best_reply)
    )
    return replace(side, against_current=current, against_best_reply=best_reply, simultaneous=False)


def _scores(games: Reweighted, tables: list[list[FloatArray]]) -> FloatArray:
    """Return each player's returns in its own rewards, as [games, player, opponent, play].

    The opponent is first the current one and then a best reply. The play is first the player's
    current play and then its strategy from `tables`.
    """
    now, earned = games.returns(games.current_play), []
    for player, own in zip(PLAYERS, tables, strict=True):
        switched = games.returns(replace(games.current_play, **{player: games.following(own)}))
        earned.append(sign_of(player) * np.column_stack([now, switched]))
    return np.stack([np.stack(earned, axis=1), _secured(games, tables)], axis=2)


def _secured(games: Reweighted, tables: list[list[FloatArray]]) -> FloatArray:
    """Return the part of `_scores` that is against a best reply, as [games, player, play]."""
    secured = []
    for player, own in zip(PLAYERS, tables, strict=True):
        plays = games.current_play[player], games.following(own)
        returns = [games.against_best_reply(play, player) for play in plays]
        secured.append(sign_of(player) * np.column_stack(returns))
    return np.stack(secured, axis=1)


def _cross_fitted(bootstrap: Bootstrap, learner: OfflineLearner, splits: int) -> FloatArray:
    """Return each split's gains [splits, player, opponent], averaged over its two halves."""
    sample, scores = bootstrap.sample, []
    firsts = [bootstrap.rng.permutation(sample.n_blocks) % 2 == 0 for _ in range(splits)]
    halves = np.array([half for first in firsts for half in (first, ~first)])
    with progress(None, "Cross-fitting", total=len(halves), unit=" fits") as bar:
        for batch in np.split(halves, range(bootstrap.batch, len(halves), bootstrap.batch)):
            tables: list[list[FloatArray]] = [[], []]
            for half in batch:
                policies = copy.copy(learner).fit(sample.rows[half[sample.blocks]]).policies
                for own, player in zip(tables, PLAYERS, strict=True):
                    own.append(bootstrap.table(policies[player], player))
                bar.update()
            scores.append(_scores(Reweighted(sample, 1.0 - batch.T), tables))
    by_split = np.concatenate(scores).reshape(splits, 2, *scores[0].shape[1:]).mean(axis=1)
    return np.asarray(by_split[..., 1] - by_split[..., 0])


def _side(
    bootstrap: Bootstrap,
    player: Player,
    now: FloatArray,
    scores: FloatArray,
    plain: FloatArray,
    held_out: FloatArray,
) -> SideGain:
    """Combine one player's scores, with and without cell errors, and its held-out gains."""
    calibration, sign = bootstrap.calibration, sign_of(player)
    least, most = sorted(sign * bound for bound in bootstrap.sample.known.value_range())
    # Noise lowers every score against a best reply. Lowering current play's more is not a gain.
    current_drift, advised_drift = map(bias, plain.T)
    unearned = 0.0, tuning.TIE_BIAS * max(advised_drift - current_drift, 0.0)
    gains = [
        _added(calibration, scores[:, opponent], held_out[:, opponent] - unearned[opponent])
        for opponent in range(2)
    ]
    earns, secured = calibration.interval(sign * now), scores[:, 1, 0]
    secures = calibration.interval(secured, secured[0] - current_drift)
    current, best_reply = (found.within(least - most, most - least) for found in gains)
    earns, secures = earns.within(least, most), secures.within(least, most)
    return SideGain(player, earns, secures, current, best_reply)


def _added(calibration: Calibration, scores: FloatArray, by_split: FloatArray) -> Interval:
    """Return the gain, given both plays' scores in the resamples and the gain in each split."""
    current, advised = scores.T
    point, chance = by_split.mean(), by_split.std(ddof=1) / math.sqrt(len(by_split))
    margin = math.hypot(max(calibration.margins(advised - current)), calibration.errors * chance)
    margin += 1e-6 * abs(current[0])  # Rounding error must not count as a gain.
    expected, (least, most) = advised[0] + shift(advised), centres(current)
    ends = point, advised[0] - current[0], expected - most, expected - least
    return Interval(*map(float, (min(ends) - margin, point, max(ends) + margin)))
