"""The kernel paper's Theorem 4 and Corollary 6, as the number of episodes grows."""

import numpy as np

from mg_agents.experiments.claims.settings import GUARANTEED, KERNEL, MIXTURE, bounds_hold
from mg_agents.experiments.claims.verdicts import Claim, Section, exponent_at_most
from mg_agents.experiments.estimates import Curve
from mg_agents.experiments.measures import Trial
from mg_agents.experiments.plots import Chart
from mg_agents.experiments.results import Results
from mg_agents.experiments.sweep import Sweep

TITLE = "KernelCCE-VTR's regret against episodes"

_FITTED_POINTS = 3


def sweeps(quick: bool) -> list[Sweep]:
    sweep = Sweep(
        games=[MIXTURE, KERNEL],
        agents="KernelCCEVTR",
        episodes=[30, 100, 500, 1000, 2000] if quick else [30, 100, 300, 1000, 4000, 8000, 16_000],
        seeds=3 if quick else 8,
        measures=["own_bound", information_gain],
    )
    return [sweep]


def information_gain(trial: Trial) -> dict[str, float]:
    """Return the largest ½ log det(I + K/λ) among the agent's regressions."""
    return {"gain": trial.agent.history.information_gain[-1]}


def section(results: Results) -> Section:
    sizes, games = np.unique(results["episodes"]), results.groups("game")
    chart = Chart(4)
    for (game,), rows in games.items():
        regret = rows.curve("regret")
        chart.panel(f"{game}: regret", "episodes T", "regret")
        chart.line("KernelCCEVTR", regret)
        chart.references(rows, "regret")
        chart.guide("slope ±1/2", sizes, regret.mean[-1] * np.sqrt(sizes / sizes[-1]), ":")
    for (game,), rows in games.items():
        gap = rows.curve("gap")
        chart.panel(f"{game}: the chosen policies", "episodes T", "duality gap")
        chart.line("KernelCCEVTR", gap)
        chart.line("its own bound", rows.curve("own_bound"))
        chart.references(rows)
        chart.guide("slope ±1/2", sizes, gap.mean[-1] * np.sqrt(sizes[-1] / sizes), ":")

    claims = []
    for (game,), rows in games.items():
        regret, gain, gap = (
            rows.curve(column).tail(_FITTED_POINTS) for column in ("regret", "gain", "gap")
        )
        scaled = Curve(regret.x, regret.samples / gain.samples)
        for claim, name, curve, power in (
            ("regret grows no faster than √T", "regret", regret, 0.5),
            ("regret grows no faster than Γ√T (Theorem 4)", "regret / Γ", scaled, 0.5),
            ("the chosen pair's gap falls as fast as 1/√T (Corollary 6)", "the gap", gap, -0.5),
        ):
            check = exponent_at_most(f"exponent of {name}", curve, power)
            claims.append(Claim(f"In the {game}, {claim}", GUARANTEED, [check]))
    broken = bounds_hold(results.where(episodes=int(sizes[-1])))
    claims.append(Claim("upper − lower bounds the gap in every episode", GUARANTEED, [broken]))
    method = (
        "Each seed draws a linear mixture (10 states, d = 5, H = 5) and a kernel mixture (5 "
        "states, a Gaussian kernel, H = 4). Regret is the sum of every episode's exact duality "
        "gap. The theorem's Γ is the largest possible information gain, and the agent's own stands "
        "in for it; a kernel's keeps growing for longer than a linear model's. Exponents are "
        f"fitted from T = {sizes[-_FITTED_POINTS]:,} to {sizes[-1]:,}."
    )
    return Section(method, claims, chart.figure())
