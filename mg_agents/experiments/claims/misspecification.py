"""The kernel paper's Theorem 10."""

from mg_agents.experiments.claims.settings import bounds_hold, labelled
from mg_agents.experiments.claims.verdicts import (
    Claim,
    Section,
    at_least,
    at_most,
    exponent_at_most,
)
from mg_agents.experiments.estimates import Curve
from mg_agents.experiments.plots import Chart
from mg_agents.experiments.results import Results
from mg_agents.experiments.sweep import Sweep

TITLE = "Regret when the model is wrong"

_WIDENED, _UNAWARE = "widened for ι", "ignoring ι"
_RANDOM, _MISLEADING = "MisspecifiedMixture-v0", "MisleadingMixture-v0"
_HORIZON, _IOTA = 5, "game.misspecification"
_LINEAR = {"log_x": False, "log_y": False}


def sweeps(quick: bool) -> list[Sweep]:
    grid = {"misspecification": [0, 0.05, 0.2] if quick else [0, 0.025, 0.05, 0.1, 0.2, 0.4]}
    agents = [
        labelled("KernelCCEVTR", _WIDENED),
        labelled("KernelCCEVTR", _UNAWARE, misspecification=0),
    ]
    return [
        Sweep(
            games={"name": name, "arguments": {"horizon": _HORIZON}, "grid": grid},
            agents=agents,
            episodes=300 if quick else 2000,
            seeds=3 if quick else 8,
            measures="own_bound",
        )
        for name in (_RANDOM, _MISLEADING)
    ]


def section(both: Results) -> Section:
    results, misled = both.where(game_name=_RANDOM), both.where(game_name=_MISLEADING)
    episodes, chart = results["episodes"][0], Chart(3)
    for column, title, name in (
        ("regret", "the cost of misspecification", f"regret at T = {episodes:,}"),
        ("own_bound", "the agent's own bound", "least upper − lower"),
    ):
        chart.panel(title, "misspecification ι", name, **_LINEAR)
        for (agent,), rows in results.groups("agent").items():
            chart.line(agent, rows.curve(column, _IOTA))
        if column == "regret":
            chart.references(rows, "regret", _IOTA)
    chart.panel("a misleading basis", "misspecification ι", "own bound − exact gap", **_LINEAR)
    for (agent,), rows in misled.groups("agent").items():
        bound, gap = rows.curve("own_bound", _IOTA), rows.curve("gap", _IOTA)
        chart.line(agent, Curve(gap.x, bound.samples - gap.samples))
    chart.guide("below 0 the bound is false", gap.x, 0 * gap.x, ":")
    widened = results.where(agent=_WIDENED)
    regret = widened.curve("regret", _IOTA)
    excess = Curve(regret.x[1:], regret.samples[:, 1:] - regret.samples[:, :1])
    share = Curve(excess.x, excess.samples / (_HORIZON**2 * episodes * excess.x))
    ratio = Curve(regret.x, regret.samples / regret.samples[:, :1])
    rises = at_least(f"regret at ι = {ratio.x[-1]:g} / at ι = 0", ratio.at(-1), 1)
    linear = [
        exponent_at_most("exponent of the excess in ι", excess, 1),
        at_most("largest excess / (H² T ι)", share.at(int(share.mean.argmax())), 1),
    ]
    broken, control = (bounds_hold(both.where(agent=agent)) for agent in (_WIDENED, _UNAWARE))
    claims = [
        Claim("Misspecification costs regret", _WIDENED, [rises]),
        Claim("The cost is at most linear in ι (Theorem 10)", _WIDENED, linear),
        Claim("upper − lower still bounds the gap in every episode", _WIDENED, [broken]),
        Claim("It does so if ι is ignored (a control, which should fail)", _UNAWARE, [control]),
    ]
    method = (
        "A linear mixture whose transitions lie within ι of the model in L1 norm. Excess regret is "
        "measured from the same game at ι = 0, and the theorem's unstated constant is taken as 1. "
        "Random errors mostly cancel, so the bounds are also checked in a game whose basis prefers "
        "the wrong actions. There an agent that ignores ι is sure of a policy that is bad."
    )
    return Section(method, claims, chart.figure())
