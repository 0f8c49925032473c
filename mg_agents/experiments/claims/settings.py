"""Games, agents and wording that several groups of claims share."""

from collections.abc import Mapping
from typing import Any

from mg_agents.experiments.claims.verdicts import Check, below, never
from mg_agents.experiments.results import Results
from mg_agents.experiments.sweep import Sweep
from mg_agents.tuning import PESSIMISM

LINEAR = {"name": "RandomLinear-v0", "label": "linear"}
TABULAR = {"name": "RandomTabular-v0", "label": "tabular"}
MIXTURE = {"name": "LinearMixture-v0", "label": "linear mixture"}
KERNEL = {"name": "KernelMixture-v0", "label": "kernel mixture"}

OFFLINE_AGENTS = ["PMVI", "PosteriorMinimax", "PlugInMinimax", "BehaviourCloning"]
PRINTED_PMVI = {"name": "PMVI", "label": "Algorithm 1, β = 1", "arguments": {"beta": 1}}

GUARANTEED = "default, valid with probability 0.95"
PMVI_DEFAULT = f"default, {PESSIMISM:g} posterior standard deviations"

LEARNS = 0.5
"""An agent learns if it ends with less than this share of uniform play's gap or regret."""


def beats_no_data(rows: Results) -> Check:
    """Check that one online agent's final regret is below that of a plan on the told rewards."""
    ratio = rows.curve("regret").ratio(rows.no_data("regret"))
    return below("regret / that of the told rewards with no data", ratio, 1)


def bounds_hold(rows: Results) -> Check:
    """Check that no episode's exact gap is above the agent's own bound."""
    return never("episodes above it", rows["violations"].sum(), rows["episodes"].sum())


def labelled(name: str, label: str, **arguments: Any) -> dict[str, Any]:
    """Return a sweep's entry for a game or an agent."""
    return {"name": name, "label": label, "arguments": arguments}


def over_horizons(game: Mapping[str, Any], agents: list[str], quick: bool) -> Sweep:
    """Return a sweep over H. Runs that two groups of claims both ask for are made only once."""
    return Sweep(
        games={**game, "grid": {"horizon": [3, 5, 8] if quick else [3, 7, 16]}},
        agents=agents,
        episodes=300 if quick else 2000,
        seeds=3 if quick else 8,
        measures="own_bound",
    )
