"""The kernel paper's Theorem 12."""

from importlib.util import find_spec

from mg_agents.experiments.claims.settings import LEARNS, beats_no_data, labelled
from mg_agents.experiments.claims.verdicts import Claim, Section, below
from mg_agents.experiments.plots import Chart
from mg_agents.experiments.results import Results
from mg_agents.experiments.sweep import Sweep

TITLE = "The neural agent against its width"

_RADIUS = "default, set by hand with no guarantee"
_SMALL = {"n_states": 4, "n_max_actions": 2, "n_min_actions": 2, "horizon": 3}


def sweeps(quick: bool) -> list[Sweep]:
    if find_spec("torch") is None:
        return []
    sweep = Sweep(
        games=labelled("LinearMixture-v0", "small mixture", **_SMALL),
        agents={"name": "NeuralCCEVTR", "grid": {"width": [4, 32] if quick else [4, 16, 64]}},
        episodes=[10, 20, 40] if quick else [10, 30, 100, 300],
        seeds=3 if quick else 12,
    )
    return [sweep]


def section(results: Results) -> Section:
    if not len(results):
        return Section(
            "Left out: NeuralCCE-VTR needs torch. In your clone of markov-games, run "
            'pip install ".[torch]", and then this command again.'
        )
    chart, episodes = Chart(2), int(results["episodes"].max())
    chart.panel("regret against episodes", "episodes T", "regret")
    for (width,), rows in results.groups("agent.width").items():
        chart.line(f"width {width}", rows.curve("regret"))
    chart.references(rows, "regret")
    regret = results.where(episodes=episodes).curve("regret", "agent.width")
    chart.panel("regret against width", "width m", f"regret at T = {episodes}")
    chart.line("all widths", regret)
    chart.references(results.where(episodes=episodes), "regret", "agent.width")
    learns = below(f"regret / uniform play's, m = {width}", rows.relative_regret(), LEARNS)
    beats, wider = beats_no_data(rows), below("exponent in m", regret.exponent(), 0)
    claims = [
        Claim("NeuralCCE-VTR learns with no basis or kernel", _RADIUS, [learns, beats]),
        Claim("A wider network has less regret (Theorem 12)", _RADIUS, [wider]),
    ]
    method = (
        "Linear mixtures with 4 states, 2 × 2 actions and H = 3, learnt by two-layer ReLU "
        "networks that are not told the basis. Only one term of the theorem's bound depends on "
        "the width, and it falls as slowly as the sixth root of 1/m."
    )
    return Section(method, claims, chart.figure())
