"""What is known of the size of the rewards."""

from dataclasses import dataclass
from typing import TypeAlias

from mg_envs._support.checks import as_range, nonnegative, settle

Range: TypeAlias = tuple[float, float]


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class RewardBounds:
    """Bounds on one reward, and on the rest of an episode.

    Attributes:
        reward_range: bounds on every observed reward, noise included, or None.
        reward_noise: the largest size of the noise. Mean rewards lie this far inside the range.
        return_range: bounds on the discounted, noise-free rewards summed from any step to the
            end, or None. After early losses, such a sum can exceed every episode's total.
    """

    reward_range: Range | None = None
    reward_noise: float = 0.0
    return_range: Range | None = None

    def __post_init__(self) -> None:
        settle(self, reward_noise=nonnegative("reward_noise", self.reward_noise))
        for name in ("reward_range", "return_range"):
            if (given := getattr(self, name)) is not None:
                settle(self, **{name: as_range(name, given)})
        if self.reward_range is not None:
            low, high = self.reward_range
            if 2 * self.reward_noise > high - low + 1e-12 * max(abs(low), abs(high)):
                raise ValueError(
                    f"reward_noise is {self.reward_noise:g}, more than half of the width of "
                    f"reward_range={self.reward_range}, which must include the noise. Widen it."
                )

    @property
    def mean_reward_range(self) -> Range | None:
        """Bounds on a reward without its noise."""
        if self.reward_range is None:
            return None
        least = self.reward_range[0] + self.reward_noise
        return least, max(self.reward_range[1] - self.reward_noise, least)
