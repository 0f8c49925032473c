"""Means over seeds, and figures derived from them, with 95% confidence intervals."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from mg_envs._support.arrays import FloatArray


@dataclass(frozen=True)
class SeedEstimate:
    """A figure and its 95% interval, which is unbounded if there is only one seed."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        """Give two or three digits of the value, or of the interval if that is wider."""
        sizes = [x for x in (abs(self.value), self.high - self.low) if 1e-9 < x < np.inf]
        decimals = max(int(1 - np.floor(np.log10(max(sizes, default=2.0) / 2))), 0)
        value, low, high = (f"{x:z,.{decimals}f}" for x in (self.value, self.low, self.high))
        return f"{value} [{low}, {high}]"


@dataclass(frozen=True, eq=False)
class Curve:
    """A figure against `x[n]`, with a row of `samples[seeds, n]` for each seed."""

    x: FloatArray
    samples: FloatArray

    @property
    def mean(self) -> FloatArray:
        """The mean over seeds, `[n]`."""
        return self.samples.mean(axis=0)

    def at(self, index: int) -> SeedEstimate:
        """Return the mean at `x[index]`, with an interval that is positive if every sample is."""
        samples = self.samples[:, index]
        return of_positive(float, samples) if (samples > 0).all() else of_means(float, samples)

    def tail(self, points: int) -> "Curve":
        """Return the curve at its last `points` values of x."""
        return Curve(self.x[-points:], self.samples[:, -points:])

    def exponent(self) -> SeedEstimate:
        """Return p in the least-squares fit of log mean = p log x + c."""
        centred = np.log(self.x) - np.log(self.x).mean()
        return of_means(lambda mean: centred @ np.log(mean) / (centred @ centred), self.samples)

    def ratio(self, other: "Curve", index: int = -1) -> SeedEstimate:
        """Return this mean over the other's at `x[index]`. The seeds must be the same, in order."""
        return of_positive(np.divide, self.samples[:, index], other.samples[:, index])


def of_means(statistic: Callable[..., Any], *samples: FloatArray) -> SeedEstimate:
    """Return `statistic` of the means over axis 0, with a jackknife standard error and Student's t.

    Whole seeds are left out in turn, so the interval allows for correlation within a seed.
    """
    n = len(samples[0])
    with np.errstate(all="ignore"):
        totals = [sample.sum(axis=0) for sample in samples]
        value = float(statistic(*(total / n for total in totals)))
        if n < 2:
            return SeedEstimate(value, -np.inf, np.inf)
        pairs = list(zip(totals, samples, strict=True))
        without = [statistic(*((t - s[i]) / (n - 1) for t, s in pairs)) for i in range(n)]
        margin = float(stdtrit(n - 1, 0.975) * np.sqrt((n - 1) * np.var(without)))
    return SeedEstimate(value, value - margin, value + margin)


def of_positive(statistic: Callable[..., Any], *samples: FloatArray) -> SeedEstimate:
    """Return `of_means`, on a logarithmic scale where possible: gaps and ratios are skewed."""
    logged = of_means(lambda *means: np.log(statistic(*means)), *samples)
    if not -700 < logged.low <= logged.high < 700:
        return of_means(statistic, *samples)
    return SeedEstimate(*np.exp([logged.value, logged.low, logged.high]).tolist())
