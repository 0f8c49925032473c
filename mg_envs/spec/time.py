"""A game's horizon and discount."""

import math
from dataclasses import dataclass
from numbers import Real

from mg_envs._support.checks import positive, settle, whole_number
from mg_envs._support.limits import MAX_HORIZON, check_size


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Time:
    """How long play lasts, and how later rewards are discounted.

    Attributes:
        horizon: the most steps in an episode. With None the game is *open-ended*: its rules and
            its policies are the same at every step.
        discount: a reward that comes k steps later is multiplied by discount ** k.
        stationary: whether rewards and transitions are the same at every step.
        ends_early: whether the rules can end an episode before the horizon.
        expected_steps: a bound on the expected steps left from any state, whatever both play.
    """

    horizon: int | None = None
    discount: float = 1.0
    stationary: bool = False
    ends_early: bool = True
    expected_steps: float | None = None

    def __post_init__(self) -> None:
        check_size(self.horizon, 1, 1, 1)
        if not (isinstance(self.discount, Real) and 0 <= float(self.discount) <= 1):
            raise ValueError(f"discount is {self.discount!r}, expected a number from 0 to 1.")
        if self.horizon is None and self.discount == 1 and not self.ends_early:
            raise ValueError(
                "Play never ends, so its total reward has no meaning. Pass horizon= or discount=."
            )
        if self.expected_steps is not None and positive("expected_steps", self.expected_steps) < 1:
            raise ValueError(f"expected_steps is {self.expected_steps}, expected at least 1.")
        settle(
            self,
            horizon=None if self.horizon is None else int(self.horizon),
            discount=float(self.discount),
            stationary=bool(self.stationary or self.horizon is None),
        )

    @property
    def stages(self) -> int:
        """How many steps have a strategy of their own: the horizon, or 1 if open-ended."""
        return self.horizon or 1

    def steps_left(self, step: int = 0) -> float:
        """Return a bound on the expected, discounted number of steps from `step` on."""
        left = math.inf if self.horizon is None else self.horizon - step
        if self.discount < 1:
            left = (1 - self.discount**left) / (1 - self.discount)
        return min(left, self.expected_steps or left)

    def step_limit(self, given: int | None = None, name: str = "max_steps") -> int:
        """Return the number of steps after which an episode is stopped. `given` is a user's limit.

        By default, an open-ended game stops when the next step's discount factor or its probability
        is below 0.001. By Markov's inequality, the latter holds after 20 × `expected_steps` steps.
        """
        if given is not None:
            if whole_number(name, given) > MAX_HORIZON and self.horizon is None:
                raise ValueError(f"{name} is {given:,}, past the limit of {MAX_HORIZON:,}.")
            return min(int(given), self.horizon or MAX_HORIZON)
        faded = math.log(1e-3, self.discount or 1e-3) if self.discount < 1 else math.inf
        ended = 20 * (self.expected_steps or math.inf)
        return self.horizon or math.ceil(min(faded, ended, MAX_HORIZON))

    def describe_time(self) -> str:
        """Return a phrase such as "horizon 5" or "open-ended, discount 0.9"."""
        length = "open-ended" if self.horizon is None else f"horizon {self.horizon}"
        return length + f", discount {self.discount:.10g}" * (self.discount < 1)
