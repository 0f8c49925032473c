"""Matrices drawn side by side as heat maps, on one scale of colours."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from mg_envs._support.arrays import FloatArray
from mg_envs._support.text import printable

AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
_LONGEST_LABEL, _PAGE_INCHES = 28, 11.0


class Panel(NamedTuple):
    """One labelled matrix. Each cell shows its text, and is blank where its value is NaN."""

    title: str
    rows: Sequence[str]
    columns: Sequence[str]
    values: FloatArray
    texts: Sequence[Sequence[str]]


def clipped(label: str, longest: int = _LONGEST_LABEL) -> str:
    """Return a label that fits a plot."""
    return printable(label, longest)


def draw_panels(
    panels: Sequence[Panel],
    title: str,
    scale: str,
    colours: str,
    axis_titles: Sequence[str],
    least: float | None = None,
) -> Figure:
    """Draw the panels on one scale of colours, which starts at `least` if that is given."""
    n_rows, n_columns = np.max([panel.values.shape for panel in panels], axis=0)
    left = 0.07 * max(len(clipped(name)) for panel in panels for name in panel.rows)
    below = 0.07 * max(len(clipped(name, 60)) for panel in panels for name in panel.columns)
    two_lines = any("\n" in text for panel in panels for row in panel.texts for text in row)
    wide, tall = (0.85, 0.5) if two_lines or max(n_rows, n_columns) <= 6 else (0.5, 0.3)
    heading = 0.075 * max(len(clipped(panel.title, 44)) for panel in panels)
    width, slanted = max(wide * n_columns + left + 0.3, heading), below > wide
    across = min(len(panels), max(int(_PAGE_INCHES / width), 1))
    down = math.ceil(len(panels) / across)
    across = math.ceil(len(panels) / down)
    height = tall * n_rows + 0.65 + 0.6 * below * slanted
    size = max(across * width + 1.3, 6.8), max(down * height + 1.0, 3.6)
    figure = Figure(figsize=size, layout="constrained")
    values = np.concatenate([panel.values.ravel() for panel in panels])
    norm = Normalize(np.nanmin(values) if least is None else least, np.nanmax(values))
    all_axes = [figure.add_subplot(down, across, i + 1) for i in range(len(panels))]
    tilt: dict[str, Any] = {"rotation": 35, "ha": "right"} if slanted else {}
    for axes, panel in zip(all_axes, panels, strict=True):
        image = axes.imshow(panel.values, colours, norm, aspect="auto", interpolation="none")
        for (a, b), value in np.ndenumerate(panel.values):
            colour = "white" if norm(value) > 0.6 else "black"
            axes.text(b, a, panel.texts[a][b], ha="center", va="center", fontsize=8, color=colour)
        rows, columns = [*map(clipped, panel.rows)], [clipped(name, 60) for name in panel.columns]
        axes.set_yticks(range(len(rows)), rows, fontsize=8, **AS_TEXT)
        axes.set_xticks(range(len(columns)), columns, fontsize=8, **tilt, **AS_TEXT)
        axes.set_title(clipped(panel.title, 44), fontsize=9, y=1, **AS_TEXT)
    figure.colorbar(image, ax=all_axes, aspect=15 + 5 * down).set_label(scale, **AS_TEXT)
    figure.suptitle(title, fontsize=11, **AS_TEXT)
    figure.supylabel(clipped(axis_titles[0], 40), fontsize=10, **AS_TEXT)
    figure.supxlabel(clipped(axis_titles[1], 40), fontsize=10, **AS_TEXT)
    return figure
