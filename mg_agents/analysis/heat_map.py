"""The heat map of a coverage report."""

import numpy as np
from matplotlib.figure import Figure

from mg_agents.analysis.panels import AS_TEXT, Panel, clipped, draw_panels
from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs.spec.labels import Labels

_MOST_PANELS = 6
_LEGEND = "Numbers are rows of data. Blank cells do not widen the gap."


def heat_map(
    cells: tuple[IntArray, IntArray, IntArray],
    widths: FloatArray,
    counts: IntArray,
    labels: Labels,
    gap: float,
    most: tuple[int, int],
) -> Figure:
    """Draw the worst states against the worst pairs of actions, coloured by their widening.

    `most` limits the numbers of states and pairs. A few states are each drawn as a matrix instead.
    """
    n_states, shape = len(np.unique(cells[0])), _shape(cells, labels)
    fits = max(shape) <= most[1] if n_states == 1 else shape[0] * shape[1] <= most[1]
    if fits and 0 < n_states <= min(most[0], _MOST_PANELS):
        panels = [_panel(s, cells, widths, counts, labels) for s in np.unique(cells[0]).tolist()]
        title = f"{_title(widths.sum(), gap)}\n{_LEGEND}"
        return draw_panels(panels, title, "widening of the gap", "YlOrRd", least=0.0)
    n_min = cells[2].max(initial=0) + 1
    states, rows = _worst(cells[0], widths, most[0])
    pairs, columns = _worst(cells[1] * n_min + cells[2], widths * (rows >= 0), most[1])
    shown = (rows >= 0) & (columns >= 0)
    # Pairs read best in their own order; states stay ranked.
    order = np.argsort(pairs)
    widening, visits = np.zeros((2, len(states), len(pairs)))
    np.add.at(widening, (rows[shown], columns[shown]), widths[shown])
    np.add.at(visits, (rows[shown], columns[shown]), counts[shown])
    pairs, widening, visits = pairs[order], widening[:, order], visits[:, order]

    pair_names = [
        f"{clipped(labels.action('max', a))} / {clipped(labels.action('min', b))}"
        for a, b in zip(*np.divmod(pairs, n_min), strict=True)
    ]
    state_names = [clipped(labels.state(state)) for state in states]
    slant = 0.06 * max(map(len, pair_names), default=0)  # inches that the tilted names take
    size = (max(3 + slant + 0.5 * len(pairs), 7.5), 2.1 + slant + 0.3 * len(states))
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(_title(widening.sum(), gap))
    axes = figure.subplots()
    if not shown.any():
        axes.set_axis_off()
        return figure
    image = axes.imshow(np.ma.masked_equal(widening, 0), cmap="YlOrRd", vmin=0, aspect="auto")
    figure.colorbar(image, label="widening of the gap")
    for row, column in zip(*widening.nonzero(), strict=True):
        colour = "white" if widening[row, column] > 0.6 * widening.max() else "black"
        text = _short(visits[row, column])
        axes.text(column, row, text, ha="center", va="center", fontsize=8, color=colour)
    axes.set_xticks(range(len(pairs)), pair_names, rotation=45, ha="right", **AS_TEXT)
    axes.set_yticks(range(len(states)), state_names, **AS_TEXT)
    axes.set(xlabel="max action / min action", ylabel="state")
    axes.set_title(_LEGEND, fontsize=9)
    return figure


def _title(shown: float, gap: float) -> str:
    return f"Thin data in these cells makes up {shown:.3g} of the certified gap of {gap:.3g}"


def _shape(cells: tuple[IntArray, IntArray, IntArray], labels: Labels) -> tuple[int, int]:
    return (
        len(labels.max_actions) or int(cells[1].max(initial=0)) + 1,
        len(labels.min_actions) or int(cells[2].max(initial=0)) + 1,
    )


def _panel(
    state: int,
    cells: tuple[IntArray, IntArray, IntArray],
    widths: FloatArray,
    counts: IntArray,
    labels: Labels,
) -> Panel:
    own, (n_max, n_min) = cells[0] == state, _shape(cells, labels)
    widening, visits = np.zeros((2, n_max, n_min))
    np.add.at(widening, (cells[1][own], cells[2][own]), widths[own])
    np.add.at(visits, (cells[1][own], cells[2][own]), counts[own])
    return Panel(
        labels.state(state),
        [labels.action("max", a) for a in range(n_max)],
        [labels.action("min", b) for b in range(n_min)],
        np.where(widening > 0, widening, np.nan),
        np.where(widening > 0, np.vectorize(_short)(visits), "").tolist(),
    )


def _worst(keys: IntArray, widening: FloatArray, most: int) -> tuple[IntArray, IntArray]:
    """Return the keys of most widening, worst first, and each cell's place among them or -1."""
    totals = np.bincount(keys, widening)
    chosen = np.argsort(-totals, kind="stable")[: min(most, np.count_nonzero(totals))]
    places = np.full(len(totals), -1)
    places[chosen] = np.arange(len(chosen))
    return chosen, places[keys]


def _short(count: float) -> str:
    for suffix, size in (("M", 1e6), ("k", 1e3)):
        if count >= 10 * size:
            return f"{count / size:.0f}{suffix}"
    return f"{count:.0f}"
