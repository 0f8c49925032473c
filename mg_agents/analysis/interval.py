"""An estimate with its interval, and how resampled figures are turned into one."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from mg_agents import tuning
from mg_envs._support.arrays import FloatArray
from mg_envs.spec.reward_bounds import Range

if TYPE_CHECKING:
    import pandas as pd

_TAIL = 0.05
"""The spread is measured at this quantile, which a few hundred draws estimate well."""


@dataclass(frozen=True)
class Interval:
    """An estimate `point` and its interval, from `low` to `high`. It is not a guarantee."""

    low: float
    point: float
    high: float

    def __contains__(self, value: float) -> bool:
        return self.low <= value <= self.high

    def __neg__(self) -> "Interval":
        return Interval(0.0 - self.high, 0.0 - self.point, 0.0 - self.low)

    def within(self, low: float = -math.inf, high: float = math.inf) -> Self:
        """Return it with all three figures kept between `low` and `high`."""
        return type(self)(*(float(min(max(x, low), high)) for x in vars(self).values()))

    def __str__(self) -> str:
        style = precision(self.high - self.low, max(abs(self.low), abs(self.high)))
        return f"{self.point:{style}} ({self.low:{style}} to {self.high:{style}})"


def precision(width: float, size: float) -> str:
    """Return a format for figures up to `size` that shows two digits of a difference `width`."""
    digits = max(1 - math.floor(math.log10(max(width, 1e-5 * size) or 1.0)), 0)
    return f"z,.{digits}f" if digits <= 8 and size < 1e12 else ".3e"


class Calibration:
    """Turns resampled figures into an interval at `level`, for so many independent `units`.

    An array of `figures` holds the figure in the data itself, and then in each resample.
    """

    def __init__(self, level: float, units: float) -> None:
        units = max(units, 2.0)
        # The Bayesian bootstrap's variance of a mean is short by (n - 1) / (n + 1).
        self.errors = float(stdtrit(units - 1, (1 + level) / 2)) * math.sqrt(1 + 2 / (units - 1))

    def margins(self, figures: FloatArray) -> Range:
        """Return how far the interval reaches below and above a known centre."""
        low, middle, high = np.quantile(figures[1:], [_TAIL, 0.5, 1 - _TAIL])
        scale = self.errors / -ndtri(_TAIL)
        return float(scale * (middle - low)), float(scale * (high - middle))

    def interval(self, figures: FloatArray, point: float | None = None) -> Interval:
        """Return the interval that spans the `centres`, with its margins on each side."""
        (least, most), (below, above) = centres(figures), self.margins(figures)
        # If the resamples are skewed one way, the data's own error is skewed the other way.
        wider, drift = max(below, above), shift(figures)
        below, above = (wider, above) if drift > 0 else (below, wider)
        point = figures[0] if point is None else point
        return Interval(least - below, float(min(max(point, least), most)), most + above)

    def quantiles(self, figures: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the central range of the resamples, along the first axis."""
        tail = float(ndtr(-self.errors))
        low, high = np.quantile(figures[1:], [tail, 1 - tail], axis=0, method="weibull")
        return low, high


def shift(figures: FloatArray) -> float:
    """Return how far resampling moves a figure on average, as it does a maximum or minimum."""
    return float(figures[1:].clip(*np.quantile(figures[1:], [0.01, 0.99])).mean() - figures[0])


def bias(figures: FloatArray) -> float:
    """Return the `shift`, or 0 if it is within sampling error, so that the seed moves no point."""
    drift, (low, high) = shift(figures), np.quantile(figures[1:], ndtr([-1, 1]))
    return drift if abs(drift) > 3 * (high - low) / 2 / math.sqrt(len(figures)) else 0.0


def centres(figures: FloatArray) -> Range:
    """Return the range of plausible centres for the true figure, allowing for selection bias.

    One end lies a little past the resamples' mean. It is right if a strategy was fitted to these
    rows. The other end is right if the best choices truly tie. The data's noise then moves the best
    of them by some b, and resampling, which doubles the variance, moves it by a further (√2 - 1) b.
    """
    drift = shift(figures)
    ends = [float(figures[0] + times * drift) for times in (tuning.FIT_BIAS, -tuning.TIE_BIAS)]
    return min(ends), max(ends)


def checked_level(level: object) -> float:
    """Return the level as a float, refusing anything but a number strictly between 0 and 1."""
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise ValueError(f"level is {level!r}, expected a probability between 0 and 1, like 0.95.")
    return float(level)


def interval_frame(
    intervals: dict[str, Interval] | dict[tuple[str, str], Interval],
) -> "pd.DataFrame":
    """Return one row for each interval, with the columns point, low and high."""
    import pandas as pd

    rows = [(found.point, found.low, found.high) for found in intervals.values()]
    return pd.DataFrame(rows, pd.Index(list(intervals)), ["point", "low", "high"])
