"""Fit a pair of policies so that the certificate is as tight as the data allows."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mg_agents.algorithms.offline.pmvi import PMVI
from mg_agents.algorithms.offline.posterior import PosteriorMinimax
from mg_agents.analysis.certificate import Certificate, check_order
from mg_agents.analysis.held_out import HeldOutResponse
from mg_agents.confidence.budget import Budget
from mg_agents.confidence.declared import Declaration
from mg_agents.confidence.facts import with_ranges
from mg_agents.confidence.halves import Halves, objection_to_holding_out
from mg_agents.confidence.response import Response
from mg_agents.confidence.sets import ConfidenceSet
from mg_envs._support.arrays import Seed
from mg_envs.data.combining import merge
from mg_envs.data.counts import Data
from mg_envs.data.dataset import Dataset
from mg_envs.data.statistics import are_shards
from mg_envs.policies import Player, Policy, PolicyPair, other
from mg_envs.spec.knowledge import Described, Knowledge
from mg_envs.spec.players import PLAYERS
from mg_envs.spec.reward_bounds import Range

if TYPE_CHECKING:
    import pandas as pd

# The cells' confidence sets get this share of delta, and each player's held-out test gets half of
# the rest. If steps are pooled, a reply can revisit a cell, so the tests seldom beat the sets.
_SETS_SHARE, _POOLED_SETS_SHARE = 0.5, 0.8


@dataclass(frozen=True, eq=False, kw_only=True)
class CertifiedFit(Certificate):
    """A pair of policies with their `Certificate`.

    Attributes:
        held_out: the players whose bound at the start comes from held-out episodes. The other
            bounds, and all of `lower_values` and `upper_values`, are as `certify` makes them.
    """

    policies: PolicyPair = field(repr=False)
    held_out: tuple[Player, ...]

    def to_frame(self) -> "pd.DataFrame":
        """Return each player's bound and how it was proved."""
        import pandas as pd

        proofs = ["held-out episodes" if p in self.held_out else "cell by cell" for p in PLAYERS]
        columns = {
            "claim": ["secures at least", "concedes at most"],
            "bound": [self.lower, self.upper],
        }
        return pd.DataFrame(columns | {"proof": proofs}, pd.Index(PLAYERS, name="player"))


class _Choice(NamedTuple):
    policy: Policy
    response: Response
    bound: float


def fit_certified(
    env: Described,
    dataset: Data,
    seed: Seed = None,
    *,
    delta: float = 0.05,
    reward_range: Range | None = None,
    return_range: Range | None = None,
    assume_simultaneous: bool = False,
    outcomes: Declaration = None,
    independent: bool = False,
) -> CertifiedFit:
    """Fit a pair of policies, and return them with a certificate as a `CertifiedFit`.

    It fits on the earlier episodes and tests on the rest, so that the errors of different cells
    cancel. Where that is not valid or not tighter, it fits on all the data and bounds as `certify`
    does. Unlike `certify`, it holds only for one call on an amount of data that was fixed
    beforehand, so do not keep the best of several calls. docs/theory/held-out-certificate.md has
    the proof. It takes the arguments of `certify`, raises its errors, and keeps all rows in memory.

    Args:
        seed: seeds the learner and any random split.
        independent: state that the episodes are independent, which they are not if anyone adapted
            to earlier ones. They are then split at random. Otherwise their numbers must give the
            order of play, or else be unrelated to the outcomes of independent episodes.
    """
    told = with_ranges(Knowledge.of(env), reward_range, return_range)
    rng = np.random.default_rng(seed)
    if are_shards(dataset):
        dataset = merge(dataset)
    rows = dataset if isinstance(dataset, Dataset) else None
    objection = objection_to_holding_out(told, rows, independent)
    pooled = told.stationary and "stationary" not in told.guesses and told.stages > 1
    share = 1.0 if objection else _POOLED_SETS_SHARE if pooled else _SETS_SHARE
    game = ConfidenceSet(told, dataset, delta, assume_simultaneous, outcomes, share)
    counted = game.points is None and told.features is None and game.facts.known is told
    data = game.facts.counts if counted else dataset
    pairs = [learner.fit(data).policies for learner in (PosteriorMinimax(told, rng), PMVI(told))]
    # Where the bounds tie, the earlier choice is the one that tends to play better.
    tie = 1e-9 * (game.facts.most(0, 1) + game.facts.most(0, -1))
    best = {}
    for player in PLAYERS:
        first, second = (_chosen(game, pair, player) for pair in pairs)
        best[player] = second if second.bound < first.bound - tie else first
    tested: dict[Player, _Choice] | str = objection or ""
    if rows is not None and not objection:
        tested = _held_out(game, rows, Budget.of(delta).share(1 - share), rng, independent)
    if isinstance(tested, str):
        better, note = [], f"Holding out episodes could tighten it, but {tested}."
    else:
        better = [p for p in PLAYERS if tested[p].bound < best[p].bound - tie]
        best |= {p: tested[p] for p in better}
        order = "are numbered in order of play, or are independent and not sorted by their outcome"
        note = (
            f"The episodes {'are independent' if independent else order}, and their number was "
            "fixed beforehand."
        )
    plain = Certificate.from_responses(best["min"].response, best["max"].response)
    lower, upper = 0.0 - best["max"].bound, best["min"].bound
    conditions = (*plain.conditions, note)
    check_order(lower - upper, max(abs(lower), abs(upper), plain.trivial_gap), conditions)
    return CertifiedFit(
        **vars(replace(plain, lower=lower, upper=upper, conditions=conditions)),
        policies=PolicyPair(best["max"].policy, best["min"].policy),
        held_out=tuple(better),
    )


def _chosen(game: ConfidenceSet, pair: PolicyPair, player: Player) -> _Choice:
    response = Response(game, pair[player], other(player))
    return _Choice(pair[player], response, response.bound)


def _held_out(
    game: ConfidenceSet, rows: Dataset, budget: Budget, rng: np.random.Generator, independent: bool
) -> dict[Player, _Choice] | str:
    """Return each player's policy from the first half with its bound, or why there is none."""
    known, counts = game.known, game.facts.counts
    pooled_log = counts.pooled and known.stages > 1 and "fingerprint" not in counts.provenance
    if pooled_log and len(counts.at(0).cells) and counts.transitions.cut_at_last_step():
        return "the steps are pooled, and a time limit hides the last next states"
    halves = Halves.of(known, rows, counts.pooled, rng if independent else None)
    if not halves.held_out.rows:
        return "there are too few of them"
    pair = PosteriorMinimax(known, rng).fit(halves.fitted).policies
    found = {}
    for player in PLAYERS:
        choice = _chosen(game, pair, player)
        test = HeldOutResponse(choice.response, halves, budget.split(2))
        if halves.differ(choice.response.sign * test.guess):
            return (
                "the earlier episodes clearly differ from the later ones. If they are independent "
                "and were only sorted, pass independent=True"
            )
        found[player] = choice._replace(bound=test.bound())
    return found
