"""The heat map of a coverage report."""

import numpy as np
from matplotlib.figure import Figure

from mg_agents.analysis.panels import Panel, clipped, draw_panels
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
    states, max_actions, min_actions = cells
    if not len(states):
        figure = Figure(figsize=(7.5, 2))
        figure.suptitle("No cell widens the certificate")
        figure.subplots().set_axis_off()
        return figure

    def panel(title: str, names: list[list[str]], rows: IntArray, columns: IntArray) -> Panel:
        """Sum the cells into their `rows` and `columns`. Those with an index of -1 are left out."""
        totals, own = np.zeros((2, *map(len, names))), (rows >= 0) & (columns >= 0)
        for total, terms in zip(totals, (widths, counts), strict=True):
            np.add.at(total, (rows[own], columns[own]), terms[own])
        texts = np.where(totals[0] > 0, np.vectorize(_short)(totals[1]), "").tolist()
        return Panel(title, names[0], names[1], np.where(totals[0] > 0, totals[0], np.nan), texts)

    n_max = len(labels.max_actions) or int(max_actions.max()) + 1
    n_min = len(labels.min_actions) or int(min_actions.max()) + 1
    names = [[labels.action(p, a) for a in range(n)] for p, n in (("max", n_max), ("min", n_min))]
    shown, titles = np.unique(states), ("max action", "min action")
    size = max(n_max, n_min) if len(shown) == 1 else n_max * n_min
    if size <= most[1] and len(shown) <= min(most[0], _MOST_PANELS):
        own = ((labels.state(s), np.where(states == s, max_actions, -1)) for s in shown.tolist())
        panels = [panel(title, names, rows, min_actions) for title, rows in own]
    else:
        shown, keys = _worst(states, widths, most[0]), max_actions * n_min + min_actions
        # The states stay ranked, and the pairs are easier to read in their own order.
        pairs = np.sort(_worst(keys, widths * np.isin(states, shown), most[1]))
        both = [f"{clipped(names[0][p // n_min])} / {clipped(names[1][p % n_min])}" for p in pairs]
        names, titles = [[*map(labels.state, shown)], both], ("state", "max action / min action")
        panels = [panel("", names, _places(states, shown), _places(keys, pairs))]
    total = sum(np.nansum(each.values) for each in panels)
    title = f"Thin data in these cells makes up {total:.3g} of the certified gap of {gap:.3g}"
    return draw_panels(panels, f"{title}\n{_LEGEND}", "widening of the gap", "YlOrRd", titles, 0.0)


def _worst(keys: IntArray, widening: FloatArray, most: int) -> IntArray:
    """Return the keys with the most widening, worst first."""
    totals = np.bincount(keys, widening)
    return np.argsort(-totals, kind="stable")[: min(most, np.count_nonzero(totals))]


def _places(keys: IntArray, chosen: IntArray) -> IntArray:
    """Return the index of each key among those `chosen`, or -1."""
    places = np.full(keys.max() + 1, -1)
    places[chosen] = np.arange(len(chosen))
    return places[keys]


def _short(count: float) -> str:
    for suffix, size in (("M", 1e6), ("k", 1e3)):
        if count >= 10 * size:
            return f"{count / size:.0f}{suffix}"
    return f"{count:.0f}"
