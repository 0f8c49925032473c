"""The chance of failure, and its division among confidence sets."""

from dataclasses import dataclass
from math import log

from mg_envs._support.checks import failure_chance

# In a sequence of sets without a known end, the j-th gets the share j^-ε - (j + 1)^-ε.
_DECAY = 0.2


@dataclass(frozen=True)
class Budget:
    """A chance of failure exp(-nats), which is divided among confidence sets by the union bound.

    A set with this budget rejects whatever makes its nonnegative supermartingale exceed exp(nats).
    """

    nats: float

    @classmethod
    def of(cls, delta: float) -> "Budget":
        """Return the whole budget for the chance `delta`."""
        return cls(-log(failure_chance(delta)))

    def share(self, fraction: float) -> "Budget":
        """Return a fraction of the budget. The fractions that are used must sum to at most 1."""
        return Budget(self.nats - log(fraction))

    def split(self, parts: float) -> "Budget":
        """Return one of `parts` equal shares of the budget."""
        return Budget(self.nats + log(parts))

    def among_first(self, count: int) -> "Budget":
        """Return the least share that any of the first `count` sets of an endless sequence gets."""
        return self.share(_DECAY * (count + 1) ** -(1 + _DECAY))
