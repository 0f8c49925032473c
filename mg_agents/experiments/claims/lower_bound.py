"""PMVI's Theorem 5.1."""

import numpy as np

from mg_agents.experiments.claims.settings import OFFLINE_AGENTS, PMVI_DEFAULT, PRINTED_PMVI
from mg_agents.experiments.claims.verdicts import EXPONENT_MARGIN, Claim, Section, at_least
from mg_agents.experiments.estimates import Curve
from mg_agents.experiments.plots import Chart
from mg_agents.experiments.results import Results
from mg_agents.experiments.sweep import Sweep
from mg_envs.games.hard_offline import hardest_pair
from mg_envs.models.game import Game

TITLE = "Relative uncertainty limits every offline learner"

_ACTIONS, _HORIZON = 3, 3
_CONSTANT = (_HORIZON - 1) / (32 * np.sqrt(_ACTIONS)) / (4 * np.sqrt(2) * _HORIZON)
"""C' of Appendix F. Every cell is played equally often, so its c̄ is 1."""
_RADII = {"PMVI": PMVI_DEFAULT, PRINTED_PMVI["label"]: "β = 1"}


def hard_game(episodes: int, which: int) -> Game:
    """Return one of Lemma F.1's two games for this many episodes."""
    return hardest_pair(episodes, _ACTIONS, _HORIZON)[which]


def sweeps(quick: bool) -> list[Sweep]:
    return [
        Sweep(
            games={"name": hard_game, "grid": {"episodes": [size], "which": [0, 1]}},
            agents=[*OFFLINE_AGENTS, PRINTED_PMVI],
            behaviours="paper",
            episodes=size,
            seeds=4 if quick else 40,
            measures="relative_uncertainty",
        )
        for size in ([90, 900, 9000] if quick else [90, 900, 9000, 45_000])
    ]


def section(results: Results) -> Section:
    chart, claims = Chart(2), []
    chart.panel("the gap", "episodes K", "duality gap")
    ratios = {}
    for (agent,), rows in results.groups("agent").items():
        games = rows.groups("game.which").values()
        gaps = np.array([own.curve().samples for own in games])
        uncertainties = np.array([own.curve("relative_uncertainty").samples for own in games])
        sizes = np.unique(rows["episodes"]).astype(np.float64)
        chart.line(agent, Curve(sizes, gaps.mean(axis=0)))
        ratios[agent] = Curve(sizes, (gaps / uncertainties).mean(axis=0))
    chart.panel("the gap over relative uncertainty", "episodes K", "gap / RU")
    for agent, curve in ratios.items():
        chart.line(agent, curve)
        checks = [
            at_least("least mean gap / RU", curve.at(int(curve.mean.argmin())), _CONSTANT),
            at_least("its exponent in K", curve.exponent(), -EXPONENT_MARGIN),
        ]
        radius = _RADII.get(agent, "none")
        claims.append(Claim(f"gap / RU stays above a constant: {agent}", radius, checks))
    chart.guide("the theorem's constant", sizes, np.full(len(sizes), _CONSTANT))
    method = (
        "Theorem 5.1, on the two games of Lemma F.1 with 3 actions and H = 3, made afresh for "
        "each K. The figure is the mean over both games, which the worse game's can only exceed. "
        "A ratio that fell slowly would still clear the theorem's small constant at these sizes, "
        "so its exponent must also be near zero."
    )
    return Section(method, claims, chart.figure())
