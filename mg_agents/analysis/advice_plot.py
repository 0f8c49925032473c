"""A strategy beside current play, with its error bars."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mg_agents.analysis.panels import AS_TEXT, clipped


def advice_plot(advice: pd.DataFrame, names: Mapping[str, str], level: float) -> Figure:
    """Draw rows of `Advice.to_frame()`, in a panel for each player."""
    sides = {player: advice[advice["player"] == player] for player in names}
    lines = max(map(len, sides.values()))
    figure = Figure(figsize=(11, 1.7 + 0.25 * max(lines, 3)), layout="constrained")
    for axes, (player, own) in zip(figure.subplots(1, 2), sides.items(), strict=True):
        places, play = np.arange(len(own)), own["probability"].to_numpy()
        errors = np.array([play - own["low"], own["high"] - play]).clip(0)
        advised = f"advised, with a {100 * level:.10g}% interval for the best probability"
        axes.errorbar(play, places, xerr=errors, fmt="o", capsize=3, label=advised)
        axes.plot(own["current"], places, "D", color="C1", fillstyle="none", label="played now")
        several = advice["state"].nunique() > 1
        labels = [
            f"{clipped(row.state, 32)}: " * several + f"{clipped(row.action, 20)} (n={row.rows:,})"
            for row in own.itertuples()
        ]
        axes.set_yticks(places, labels, fontsize=8, **AS_TEXT)
        for place in places[pd.factorize(own["state"])[0] % 2 == 1]:
            axes.axhspan(place - 0.5, place + 0.5, color="0.94", linewidth=0, zorder=0)
        axes.set(xlim=(-0.03, 1.03), ylim=(max(len(own), 1) - 0.5, -0.5), xlabel="probability")
        axes.set_title(clipped(names[player], 50), fontsize=11, **AS_TEXT)
        axes.grid(axis="x", alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure
