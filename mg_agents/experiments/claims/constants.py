"""The papers' constants against this library's defaults."""

from mg_agents.algorithms.offline.pmvi import PMVI, theorem_beta
from mg_agents.experiments.claims.settings import (
    GUARANTEED,
    LEARNS,
    LINEAR,
    MIXTURE,
    PMVI_DEFAULT,
    beats_no_data,
)
from mg_agents.experiments.claims.verdicts import Claim, Section, below
from mg_agents.experiments.measures import Trial
from mg_agents.experiments.plots import Chart
from mg_agents.experiments.results import Results
from mg_agents.experiments.sweep import Sweep
from mg_envs.exact.values import duality_gap

TITLE = "The papers' constants against the defaults"

_ONLINE = {"KernelCCEVTR": "Lemma 3, corrected", "KernelCCEVTRPlus": "Theorem 15, corrected"}


def sweeps(quick: bool) -> list[Sweep]:
    offline = Sweep(
        games=LINEAR,
        agents="PMVI",
        episodes=[100, 1000, 10_000] if quick else [100, 1000, 10_000, 100_000],
        seeds=3 if quick else 10,
        measures=at_theorem_beta,
    )
    online = Sweep(
        games=MIXTURE,
        agents=[{"name": name, "grid": {"radius": ["adaptive", "paper"]}} for name in _ONLINE],
        episodes=[30, 100, 500] if quick else [30, 100, 300, 1000, 4000],
        seeds=3 if quick else 8,
    )
    return [offline, online]


def at_theorem_beta(trial: Trial) -> dict[str, float]:
    """Run Algorithm 1 on the same data, at Theorem 3.3's β with c = 1."""
    if trial.dataset is None:
        return {}
    beta = theorem_beta(trial.game, len(trial.dataset) // trial.game.knowledge.stages)
    policies = PMVI(trial.game, beta).fit(trial.dataset).policies
    return {"paper_beta": beta, "paper_gap": duality_gap(trial.game, policies)}


def section(results: Results) -> Section:
    chart, offline = Chart(3), results.where(agent="PMVI")
    uniform, claims = offline.uniform(), []
    chart.panel("PMVI, linear game", "episodes K", "duality gap")
    paper = f"Theorem 3.3 with c = 1: β = {offline['paper_beta'].max():.0f}"
    for column, line, radius in (("gap", "default", PMVI_DEFAULT), ("paper_gap", "paper", paper)):
        chart.line(f"{line} radius", offline.curve(column))
        name = f"gap / uniform play's, K = {uniform.x[-1]:,.0f}"
        check = below(name, offline.curve(column).ratio(uniform), LEARNS)
        claims.append(Claim(f"PMVI learns with the {line} radius", radius, [check]))
    chart.uniform(uniform)
    for agent, source in _ONLINE.items():
        chart.panel(f"{agent}, linear mixture", "episodes T", "regret")
        both = results.where(agent_name=agent).groups("agent.radius").values()
        radii = {"default": GUARANTEED, "paper": source}
        for rows, (line, radius) in zip(both, radii.items(), strict=True):
            chart.line(f"{line} radius", rows.curve("regret"))
            name = f"regret / uniform play's, T = {rows['episodes'].max():,}"
            checks = [below(name, rows.relative_regret(), LEARNS), beats_no_data(rows)]
            claims.append(Claim(f"{agent} learns with the {line} radius", radius, checks))
        chart.references(rows, "regret")
    method = (
        "Each algorithm runs with its paper's radius and with its default here, on the same games "
        "and data. The online radii have corrected constants, which restore a union over steps and "
        "players, a factor of 2 in the information gain, and the variance estimate. An agent "
        "learns if it does at least twice as well as uniform play, and online also better than a "
        "plan on the told rewards with no data. The papers promise nothing at these sizes, so a "
        "failure does not contradict them. The online defaults keep the guarantee. PMVI's default "
        "does not, and leaves that to a separate certificate."
    )
    return Section(method, claims, chart.figure())
