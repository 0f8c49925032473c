"""What a pair of policies is guaranteed to secure and concede, from the data alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from typing import Self

import numpy as np

from mg_agents.confidence.declared import Declaration
from mg_agents.confidence.facts import with_ranges
from mg_agents.confidence.response import Response
from mg_agents.confidence.sets import ConfidenceSet
from mg_envs._support.arrays import FloatArray
from mg_envs._support.checks import frozen
from mg_envs._support.text import printable
from mg_envs.data.counts import Data
from mg_envs.policies import Policies, PolicyPair
from mg_envs.spec.knowledge import Described, Knowledge
from mg_envs.spec.reward_bounds import Range


@dataclass(frozen=True, eq=False)
class Certificate:
    """Proved bounds on what a pair of policies secures and concedes.

    With probability at least 1 - `delta`, lower ≤ V^{π,*} ≤ V* ≤ V^{*,ν} ≤ upper at the start,
    where π is the max policy, ν is the min policy and * is a best reply.

    Attributes:
        lower: the max policy earns at least this in expectation, whatever its opponent does.
        upper: the min policy concedes at most this.
        trivial_gap: the gap that the known ranges give with no data at all.
        lower_values, upper_values: the same bounds from every step and state, [H + 1, S], or [S] if
            the steps of an open-ended game are pooled.
        points: the coordinates [S, k] of those states if they are continuous, or None.
        conditions: sentences that say what the bounds are about and what they assume.
    """

    lower: float
    upper: float
    delta: float
    trivial_gap: float
    lower_values: FloatArray = field(repr=False)
    upper_values: FloatArray = field(repr=False)
    points: FloatArray | None = field(repr=False)
    conditions: tuple[str, ...] = field(default=(), repr=False)

    @property
    def gap(self) -> float:
        """A bound on the duality gap of the pair (PMVI, equation 2.6)."""
        return max(self.upper - self.lower, 0.0)

    @classmethod
    def from_responses(cls, to_min: Response, to_max: Response) -> Self:
        """Build from the bounds on the best responses to the min and to the max policy."""
        game, upper, lower = to_min.plausible, to_min.values, 0.0 - to_max.values
        least, most = game.facts.lasting.value_range(0)
        crossing = np.append((lower - upper)[0, game.start.weights(upper[0]) > 0], 0.0).max()
        check_order(crossing, max(abs(least), abs(most)), game.conditions)
        return cls(
            lower=0.0 - to_max.bound,
            upper=to_min.bound,
            delta=game.delta,
            trivial_gap=most - least,
            lower_values=frozen(lower if game.horizon else lower[0]),
            upper_values=frozen(upper if game.horizon else upper[0]),
            points=game.points,
            conditions=tuple(game.conditions),
        )

    def __str__(self) -> str:
        return "\n- ".join([f"{self.claim} Its conditions:", *map(printable, self.conditions)])

    @property
    def claim(self) -> str:
        """The bounds in one sentence."""
        # Rounded outward, to the fourth digit of the gap, so that the printed claim is true too.
        digits = Decimal(self.gap or self.trivial_gap or 1).adjusted() - 3

        def shown(bound: float, rounding: str) -> str:
            units = Decimal(repr(bound)).scaleb(-digits).to_integral_value(rounding)
            return f"{float(units.scaleb(digits)):.15g}"

        return (
            f"With probability at least {100 * (1 - self.delta):.10g}%, max secures at least "
            f"{shown(self.lower, ROUND_FLOOR)} and min concedes at most "
            f"{shown(self.upper, ROUND_CEILING)}: the duality gap is at most "
            f"{shown(self.gap, ROUND_CEILING)} (with no data, {self.trivial_gap:.4g})."
        )


def certify(
    env: Described,
    dataset: Data,
    policies: Policies,
    delta: float = 0.05,
    *,
    reward_range: Range | None = None,
    return_range: Range | None = None,
    assume_simultaneous: bool = False,
    outcomes: Declaration = None,
) -> Certificate:
    """Return a `Certificate` that bounds what `policies` secure and concede against any opponent.

    The guarantee covers all policies at once, so they may have been fitted on the same data. The
    data may have been collected adaptively (PMVI, Definition 2.3), and its rewards may be noisy.
    Nothing in `Knowledge.guesses` is relied on. docs/theory/certificates.md has the proof.

    Args:
        env: an environment, a game or its `Knowledge`. Only the knowledge is used.
        dataset: a `Dataset`, shards of one, or their `Counts`, such as `agent.model.statistics`.
        policies: a pair of objects with `probabilities(step, states)`, such as a `PolicyPair`.
        delta: the chance that the bounds are false.
        reward_range: bounds on every reward that can occur, in place of the game's own.
        return_range: bounds on the sum of the rewards from any step to the end, likewise.
        assume_simultaneous: certify even if the two moves clearly depend on each other.
        outcomes: a `PossibleOutcomes`, which rules out all other next states and rewards. Or
            "seen", to state that the data shows every possible outcome of each cell that has rows.

    Raises:
        NoCertificate: if a fact that the bounds need has not been stated. It is a `ValueError`.
        ValueError: if the data refutes a fact that was stated.
    """
    told = with_ranges(Knowledge.of(env), reward_range, return_range)
    return Certificate.from_responses(
        *responses(ConfidenceSet(told, dataset, delta, assume_simultaneous, outcomes), policies)
    )


def check_order(crossing: float, scale: float, conditions: Sequence[str]) -> None:
    """Refuse bounds that cross by more than rounding error, since a condition is then false."""
    if crossing > 1e-9 * scale:
        raise ValueError(
            f"The lower bound exceeds the upper one by {crossing:.3g}, so the data refutes one of "
            f"these conditions. {' '.join(conditions)}"
        )


def responses(game: ConfidenceSet, policies: Policies) -> tuple[Response, Response]:
    """Return the bounds on the best responses to the min policy and to the max policy."""
    pair = PolicyPair.of(policies)
    return Response(game, pair.min, "max"), Response(game, pair.max, "min")
