"""Curves with confidence bands."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from mg_agents.experiments.estimates import Curve
from mg_agents.experiments.regret import NO_DATA, UNIFORM
from mg_envs._support.text import printable

if TYPE_CHECKING:
    from mg_agents.experiments.results import Results

# Okabe and Ito's colours stay apart under colour blindness; markers keep lines apart in print.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MARKERS = "os^Dv<>P"
_ROW_INCHES = 3.1
_WIDTH_INCHES = {1: 6.0, 2: 9.0, 3: 11.1}

# A mean below this share of the largest is rounding error, which a logarithmic axis would magnify.
_ZERO = 1e-9


class Chart:
    """A row or grid of panels with one legend, in which a label keeps its colour throughout."""

    def __init__(self, panels: int, share_y: bool = False) -> None:
        self._share_y = share_y
        self._columns = 2 if panels == 4 else min(panels, 3)
        self._rows = math.ceil(panels / self._columns)
        self._figure = Figure(layout=ConstrainedLayoutEngine(w_pad=0.1, h_pad=0.08), dpi=150)
        self._curves: dict[Axes, list[Curve]] = {}
        self._log_y: dict[Axes, bool] = {}
        self._colours: list[str] = []
        self._legend: dict[str, Line2D] = {}

    def panel(self, title: str, x: str, y: str, *, log_x: bool = True, log_y: bool = True) -> None:
        """Start the next panel."""
        first = next(iter(self._curves), None) if self._share_y else None
        place = self._rows, self._columns, len(self._curves) + 1
        axes = self._figure.add_subplot(*place, sharey=first)
        self._axes, self._curves[axes] = axes, []
        axes.set_title(_as_text(title), fontsize=10, wrap=True)
        axes.set(xlabel=_as_text(x), ylabel=_as_text(y))
        axes.set_xscale("log" if log_x else "linear")
        self._log_y[axes] = log_y
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#e8e8e8", linewidth=0.7)
        axes.set_axisbelow(True)
        axes.tick_params(labelsize=9)

    def line(self, label: str, curve: Curve) -> None:
        """Draw the mean over seeds, with its 95% band."""
        if label not in self._colours:
            self._colours.append(label)
        style = self._colours.index(label)
        colour, marker = _COLOURS[style % len(_COLOURS)], _MARKERS[style % len(_MARKERS)]
        # Hollow markers, the first ones larger, still show where two lines coincide.
        size = max(7.0 - 2 * style, 4.0)
        self._draw(label, curve, color=colour, marker=marker, markersize=size, fillstyle="none")
        estimates = [curve.at(i) for i in range(len(curve.x))]
        band = np.array([[e.low, e.high] for e in estimates]).T
        if len(curve.x) > 1:
            self._axes.fill_between(curve.x, *band, color=colour, alpha=0.17, linewidth=0)
        elif np.isfinite(band).all():
            self._axes.vlines(curve.x, *band, color=colour, alpha=0.5)

    def guide(self, label: str, x: Iterable[float], y: Iterable[float], style: str = "--") -> None:
        """Draw a grey line to compare with."""
        curve = Curve(np.array(list(x)), np.array([list(y)]))
        marker = "_" if len(curve.x) == 1 else ""
        self._draw(label, curve, color="#666666", linestyle=style, linewidth=1.1, marker=marker)

    def uniform(self, curve: Curve) -> None:
        """Draw the line of uniform play."""
        self.guide(UNIFORM, curve.x, curve.mean)

    def no_data(self, curve: Curve) -> None:
        """Draw the line of `NoDataMinimax`."""
        self.guide(NO_DATA, curve.x, curve.mean, "-.")

    def references(self, rows: "Results", y: str = "gap", x: str = "episodes") -> None:
        """Draw both of those lines, for the games of one online agent's rows."""
        self.uniform(rows.uniform(y, x))
        self.no_data(rows.no_data(y, x))

    def figure(self) -> Figure:
        """Scale the axes, add the legend, and return the figure."""
        every = [curve for curves in self._curves.values() for curve in curves]
        for axes, curves in self._curves.items():
            _scale(axes, every if self._share_y else curves, self._log_y[axes])
        width = _WIDTH_INCHES[self._columns]
        labels = [_as_text(label) for label in self._legend]
        columns = max(int(width / (0.7 + 0.075 * max(map(len, labels), default=0))), 1)
        height = _ROW_INCHES * self._rows + 0.22 * math.ceil(len(labels) / columns)
        self._figure.set_size_inches(width, height)
        self._figure.legend(
            self._legend.values(),
            labels,
            loc="outside lower center",
            ncols=columns,
            frameon=False,
            fontsize=9,
        )
        return self._figure

    def _draw(self, label: str, curve: Curve, **style: Any) -> None:
        (self._legend[label],) = self._axes.plot(curve.x, curve.mean, **style)
        self._curves[self._axes].append(curve)


def _scale(axes: Axes, curves: list[Curve], log_y: bool) -> None:
    """Fit the axes to the means, since a band can be very wide. A zero needs a linear axis."""
    means = np.concatenate([curve.mean for curve in curves] or [np.ones(1)])
    means = means[np.isfinite(means)]
    if log_y and means.size and means.min() > _ZERO * means.max():
        axes.set(ylim=(means.min() / 1.8, means.max() * 1.8))
        axes.set_yscale("log")
    elif means.min(initial=0.0) >= 0:
        top = min(axes.get_ylim()[1], 1.8 * means.max(initial=0.0)) or 1.0
        axes.set_ylim(-0.03 * top, top)
    for axis, widest in ((axes.xaxis, 50), (axes.yaxis, 300)):
        if axis.get_scale() == "log":
            low, high = axis.get_view_interval()
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < widest * low else (1,)))
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
            axis.set_minor_formatter(NullFormatter())
    points = np.unique(np.concatenate([curve.x for curve in curves] or [np.ones(1)]))
    if axes.get_xscale() == "log" and points[-1] < 50 * points[0] and len(points) <= 6:
        axes.set_xticks(points)


def _as_text(label: str) -> str:
    """Keep matplotlib from reading a label as mathematics."""
    return printable(label).replace("$", r"\$")
