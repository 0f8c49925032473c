"""Turn two agents' rewards into the one number that the max player wins from the min player."""

from collections.abc import Hashable, Mapping, Sequence
from math import isclose, isfinite, nan
from typing import Any

from mg_envs._support.checks import unknown_name

_WEIGHTS = {"max": (1.0, 0.0), "min": (0.0, -1.0), "difference": (1.0, -1.0)}


def score_name(score: Hashable | None, agents: Sequence[Hashable]) -> str | None:
    """Return `score` as "max", "min", "difference" or None. It may also be an agent's name."""
    if score is None or score in _WEIGHTS:
        return score
    if score not in agents:
        raise unknown_name("score", score, [*_WEIGHTS, *map(str, agents)])
    return "max" if score == agents[0] else "min"


def scored(
    rewards: Mapping[Any, Any],
    agents: Sequence[Hashable],
    score: str | None = None,
    present: Sequence[bool] = (True, True),
) -> float:
    """Return the max player's reward. Without a `score`, the two rewards must sum to 0.

    PettingZoo cannot pay an agent that has left the game, so an agent that is not `present` is
    taken to lose what the other wins.
    """
    try:
        gain, cost = float(rewards.get(agents[0], 0.0)), float(rewards.get(agents[1], 0.0))
    except (TypeError, ValueError):
        gain = cost = nan
    if gain == -cost and score is None and isfinite(gain):
        return gain
    if not isfinite(gain + cost):
        raise ValueError(f"the rewards are {dict(rewards)}, expected finite numbers that sum to 0")
    if score is not None:
        return _WEIGHTS[score][0] * gain + _WEIGHTS[score][1] * cost
    if not (present[0] or gain) or not (present[1] or cost):
        return gain - cost
    # The tolerance admits rewards that were rounded to float32.
    if isclose(gain, -cost, rel_tol=1e-6, abs_tol=1e-12):
        return gain
    raise ValueError(
        f"the rewards are {dict(rewards)}, which do not sum to 0, so the game is not zero-sum. "
        f"To score it by one player's reward, pass score={agents[0]!r} or score={agents[1]!r}. "
        "To score it by the max player's reward minus the min player's, pass score='difference'"
    )
