"""What an online agent reports about each episode."""

from dataclasses import dataclass, field

import numpy as np

from mg_envs.policies import PolicyPair


@dataclass(frozen=True, eq=False)
class EpisodeReport:
    """The policies with which an agent began an episode, and its bounds on them.

    Attributes:
        episode: the episode's number, from 0.
        policies: each player's part of the joint play, that is, its marginal.
        lower, upper: `policies.max` secures at least `lower` from the start, and `policies.min`
            concedes at most `upper`. So `upper - lower` bounds their duality gap. They are infinite
            if the agent has no bounds.
        information_gain: the largest ½ log det(I + K/λ) among a kernel agent's regressions.
        guaranteed: whether the bounds hold in all episodes at once with probability 1 - δ.
        caveat: the reason why a guarantee was withheld or lost, or None.
    """

    episode: int
    policies: PolicyPair = field(repr=False)
    lower: float = -np.inf
    upper: float = np.inf
    information_gain: float = np.nan
    guaranteed: bool = False
    caveat: str | None = None


def width_of(report: EpisodeReport | None) -> float:
    """Return the distance between the bounds. Bounds that cross by much count as far apart."""
    return np.inf if report is None else abs(report.upper - report.lower)
