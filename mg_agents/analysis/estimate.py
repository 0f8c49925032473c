"""Estimated intervals for a game's value, and for what a pair of policies secures and concedes."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from mg_agents import tuning
from mg_agents.analysis.advice import Advice
from mg_agents.analysis.bootstrap import Bootstrap
from mg_agents.analysis.interval import Interval, bias, interval_frame, shift
from mg_agents.analysis.reweighted import Reweighted
from mg_envs._support.arrays import FloatArray, Seed
from mg_envs.data.counts import Data
from mg_envs.logs.standings import with_actions_of, with_steps_of
from mg_envs.policies import Policies, PolicyPair
from mg_envs.spec.knowledge import Described, Knowledge
from mg_envs.spec.players import PLAYERS

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Estimate:
    """Estimates with intervals, in the max player's rewards. For a guarantee, see `certify`.

    Attributes:
        value: the game's value.
        secures: what the max policy earns against its best reply.
        concedes: what the min policy gives up to its best reply.
        gap: `concedes` minus `secures`.
        advice: the policies' probabilities, each beside an interval for the equilibrium's.
        method: the level and what was resampled, in words.
    """

    value: Interval
    secures: Interval
    concedes: Interval
    gap: Interval
    level: float
    method: str
    advice: Advice = field(repr=False)

    def to_frame(self) -> "pd.DataFrame":
        """Return the four figures as rows, with the columns point, low and high."""
        names = ("value", "secures", "concedes", "gap")
        return interval_frame({name: getattr(self, name) for name in names}).rename_axis("figure")

    def __str__(self) -> str:
        return (
            f"Estimates, not guarantees ({self.method}):\n"
            f"  the game's value  {self.value}\n"
            f"  max secures       {self.secures}\n"
            f"  min concedes      {self.concedes}\n"
            f"  their gap         {self.gap}"
        )


def estimate(
    env: Described,
    dataset: Data,
    policies: Policies,
    level: float = 0.95,
    seed: Seed = None,
    *,
    groups: ArrayLike | None = None,
    pool: bool | None = None,
    fitted: bool | None = None,
) -> Estimate:
    """Estimate the game's value, and what `policies` secure and concede against best replies.

    The intervals are valid whether or not the policies were fitted on `dataset`. They come from a
    Bayesian bootstrap, and are widened for the bias of choosing the best among noisy payoffs.

    Args:
        env: an environment, a game or a `Knowledge`, with finitely many states.
        dataset: a `Dataset`, shards of one, or their `Counts`.
        policies: the pair to judge.
        level: the share of datasets in which each interval should contain the truth.
        seed: seeds the resampling.
        groups: a key for each row, such as its match. Rows with one key are resampled together. By
            default whole episodes are resampled, or single rows if there are few episodes.
        pool: whether to estimate all steps together, as the offline learners can.
        fitted: whether the policies were fitted on these rows. The data overrates them if they
            were, and underrates them if not. If you say which, the point estimates are corrected.

    Raises:
        ValueError: if the data allows no estimate, as when it is empty or holds copies of its rows.
    """
    pair = PolicyPair.of(policies)
    known = with_steps_of(Knowledge.of(env), pair)
    if not known.masks_known and known.n_states is not None:
        known = with_actions_of(known, pair)
    bootstrap = Bootstrap(known, dataset, level, seed, groups, pool)
    tables = [bootstrap.table(pair[player], player) for player in PLAYERS]

    def replies(games: Reweighted) -> list[FloatArray]:
        return list(map(games.against_best_reply, (games.following([t]) for t in tables), PLAYERS))

    drawn = bootstrap.figures(lambda games: [*replies(games), *bootstrap.equilibria(games)])
    (secured, conceded, values, *equilibria), plain = drawn, drawn
    if bootstrap.is_thin:
        plain = bootstrap.figures(lambda each: [*replies(each), each.values()], cell_errors=False)
    interval, bounds = bootstrap.calibration.interval, bootstrap.sample.known.value_range()
    value = interval(values, values[0] - bias(plain[2])).within(*bounds)

    def standing(side: int, sign: int) -> Interval:
        """Return what a policy secures in its own player's rewards, at most the game's value."""
        found, most = interval(sign * drawn[side]), value if sign > 0 else -value
        # A fitted policy favours actions that were lucky in the data, as its equilibrium does.
        selection, plain_bias = max(sign * shift(values), 0.0), max(sign * bias(plain[2]), 0.0)
        low = min(found.low - tuning.TIE_BIAS * selection * (fitted is not False), most.low)
        high, drift = min(found.high, most.high), sign * bias(plain[side])
        correction = 0.0 if fitted is None else drift - plain_bias if fitted else -2 * drift
        return Interval(low, min(found.point + correction, most.point), high).within(low, high)

    secures, concedes = standing(0, 1).within(*bounds), (-standing(1, -1)).within(*bounds)
    gap = interval(conceded - secured).within(0.0, concedes.high - secures.low)
    gap = replace(gap, point=concedes.point - secures.point).within(gap.low, gap.high)
    advice = Advice.of(bootstrap, tables, equilibria)
    return Estimate(value, secures, concedes, gap, bootstrap.level, bootstrap.describe(), advice)
