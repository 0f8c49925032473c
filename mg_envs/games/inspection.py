"""Dresher's inspection game (A sampling inspection problem in arms control agreements, 1962)."""

from collections.abc import Iterator
from dataclasses import dataclass

from mg_envs._support.checks import whole_number
from mg_envs._support.limits import MAX_HORIZON
from mg_envs.models.rules import Rules, RulesGame


@dataclass(frozen=True)
class Inspection(Rules[int]):
    """The state is the number of inspections left. A violation ends the game, caught or not."""

    inspections: int
    max_actions = ("wait", "inspect")
    min_actions = ("comply", "violate")

    def start(self) -> int:
        return self.inspections

    def legal(self, state: int) -> tuple[tuple[str, ...], tuple[str, ...]]:
        return self.max_actions if state else ("wait",), self.min_actions

    def outcomes(self, state: int, a: str, b: str) -> Iterator[tuple[float, int | None, float]]:
        if b == "violate":
            yield 1.0, None, 1.0 if a == "inspect" else -1.0
        else:
            yield 1.0, state - (a == "inspect"), 0.0

    def features(self, state: int) -> tuple[float, float]:
        return state / max(self.inspections, 1), state > 0

    def describe(self, state: int) -> str:
        return f"inspections left: {state}"


def inspection(horizon: int = 5, inspections: int = 2, reward_noise: float = 0.0) -> RulesGame:
    """Dresher's game: an inspector spends a few inspections to catch one violation.

    With n periods and m inspections the value is -C(n - 1, m) / Σ_{i ≤ m} C(n, i).
    """
    inspections = whole_number("inspections", inspections, 0)
    if inspections > MAX_HORIZON:
        raise ValueError(f"inspections is {inspections:,}, past the limit of {MAX_HORIZON:,}.")
    rules = Inspection(inspections)
    return rules.game(horizon, prune=False, return_range=(-1.0, 1.0), reward_noise=reward_noise)
