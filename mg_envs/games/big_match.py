"""The Big Match of Gillette (1957), and of Blackwell and Ferguson (1968)."""

from collections.abc import Iterator

from mg_envs.models.rules import Rules, RulesGame

_FOR_EVER = {"won": 1.0, "lost": 0.0}


class BigMatch(Rules[str]):
    """Max earns 1 for guessing min's number. The first guess of 1 fixes every later reward."""

    max_actions = ("guess 0", "guess 1")
    min_actions = ("choose 0", "choose 1")

    def start(self) -> str:
        return "open"

    def outcomes(self, state: str, a: str, b: str) -> Iterator[tuple[float, str, float]]:
        right = self.max_actions.index(a) == self.min_actions.index(b)
        if state == "open" and a == "guess 1":
            state = "won" if right else "lost"
        yield 1.0, state, _FOR_EVER.get(state, float(right))

    def features(self, state: str) -> list[float]:
        return [state == name for name in ("open", *_FOR_EVER)]

    def describe(self, state: str) -> str:
        if state == "open":
            return "open: max has not yet guessed 1"
        return f"{state}: every step pays {_FOR_EVER[state]:g}"


def big_match(horizon: int = 10, reward_noise: float = 0.0) -> RulesGame:
    """The Big Match: a guessing game in which max's first guess of 1 fixes every later reward.

    Its value is half the horizon.
    """
    return BigMatch().game(horizon, prune=False, reward_noise=reward_noise)
