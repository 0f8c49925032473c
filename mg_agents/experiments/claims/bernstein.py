"""The kernel paper's Theorem 7."""

from mg_agents.experiments.claims.settings import GUARANTEED, MIXTURE, over_horizons
from mg_agents.experiments.claims.verdicts import Claim, Section, below, exponent_at_most
from mg_agents.experiments.estimates import Curve
from mg_agents.experiments.plots import Chart
from mg_agents.experiments.results import Results
from mg_agents.experiments.sweep import Sweep
from mg_envs.games.hard_mixture import hard_mixture
from mg_envs.models.game import Game

TITLE = "Bernstein against Hoeffding as the horizon grows"

_AGENTS = ["KernelCCEVTRPlus", "KernelCCEVTR"]
_FIGURES = {"regret": "regret", "own_bound": "least upper − lower"}


def hard_chain(horizon: int, seed: int) -> Game:
    """Return the lower bound's game, with actions that differ enough to be learnt quickly."""
    return hard_mixture(horizon, dimension=3, episodes=2 * horizon, seed=seed)


def sweeps(quick: bool) -> list[Sweep]:
    games = MIXTURE, {"name": hard_chain, "label": "hard chain"}
    return [over_horizons(game, _AGENTS, quick) for game in games]


def section(results: Results) -> Section:
    chart, claims = Chart(2), []
    families = "random mixtures", "hard chains"
    for family, rows in zip(families, results.groups("sweep").values(), strict=True):
        chart.panel(family, "horizon H", "Bernstein / Hoeffding", log_y=False)
        for column, name in _FIGURES.items():
            plus, plain = (rows.where(agent=a).curve(column, "game.horizon") for a in _AGENTS)
            ratio = Curve(plain.x, plus.samples / plain.samples)
            chart.line(name, ratio)
            claim = f"In {family}, Bernstein's bonus lowers the {name}"
            check = below(f"ratio at H = {ratio.x[-1]:.0f}", ratio.at(-1), 1)
            claims.append(Claim(claim, GUARANTEED, [check]))
            if column == "regret":
                claim = f"In {family}, that gain grows as √H (Theorem 7, Remark 8)"
                check = exponent_at_most("exponent of the ratio in H", ratio, -0.5)
                claims.append(Claim(claim, GUARANTEED, [check]))
        chart.guide("no gain", ratio.x, [1.0] * len(ratio.x))
        chart.guide("a gain of √H", ratio.x, (ratio.x[0] / ratio.x) ** 0.5, ":")
    method = (
        f"Each ratio is KernelCCEVTRPlus over KernelCCEVTR, after {results['episodes'][0]:,} "
        "episodes. Hoeffding's default bonus already scales with the range of the next values and "
        "not with H, which leaves less to gain than in the paper. The hard chain is the game "
        "behind the lower bound: its values span about H, and a step's noise is only about √H."
    )
    return Section(method, claims, chart.figure())
