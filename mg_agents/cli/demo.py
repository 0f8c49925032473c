"""Record soccer, learn it offline with PMVI, and plot the exact duality gap.

Both players move at random while the data is recorded. The duality gap is what best replies to the
two learned policies gain in the true game; it is 0 only at an equilibrium.
"""

import argparse

from mg_agents.cli.outputs import Output

_EPISODES = (3_000, 10_000, 30_000, 100_000, 1_000_000)
_SHARD_EPISODES = 50_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--episodes",
        type=int,
        nargs="+",
        default=_EPISODES,
        metavar="K",
        help="the dataset sizes (default: 3,000 to 1,000,000)",
    )
    parser.add_argument("--seed", type=int, default=0, help="seeds the recording (default: 0)")
    parser.add_argument(
        "--out", default="soccer_demo.png", help="where to save the plot (default: %(default)s)"
    )


def outputs(arguments: argparse.Namespace) -> list[Output]:
    from mg_envs._support.storage import IMAGES

    return [Output(arguments.out, IMAGES)]


def run(arguments: argparse.Namespace) -> None:
    import numpy as np

    from mg_agents import PMVI
    from mg_agents.experiments.estimates import Curve
    from mg_agents.experiments.plots import Chart
    from mg_envs import collect, duality_gap, make_game, uniform_policies
    from mg_envs._support.checks import whole_number
    from mg_envs._support.progress import progress
    from mg_envs._support.storage import write_figure
    from mg_envs._support.text import print_table

    sizes = sorted({whole_number("--episodes", size) for size in arguments.episodes})
    rng = np.random.default_rng(whole_number("--seed", arguments.seed, least=0))
    print("Recording random play in Littman's soccer, and learning from it with PMVI.", flush=True)
    game = make_game("Soccer-v0")
    uniform, gaps = duality_gap(game, uniform_policies(game)), []
    for size in progress(sizes, "Learning (the first run also compiles)", unit=" datasets"):
        shards = (
            collect(game, min(_SHARD_EPISODES, size - begin), seed=rng)
            for begin in range(0, size, _SHARD_EPISODES)
        )
        gaps.append(duality_gap(game, PMVI(game).fit(shards).policies))
    print_table(
        ("episodes", "PMVI's gap", "uniform play's gap", "ratio"),
        [(size, gap, uniform, gap / uniform) for size, gap in zip(sizes, gaps, strict=True)],
    )
    chart = Chart(1)
    chart.panel("Soccer, learned offline", "recorded episodes of random play", "exact duality gap")
    chart.line("PMVI", Curve(np.array(sizes), np.array([gaps])))
    chart.guide("uniform play", sizes, [uniform] * len(sizes))
    write_figure(arguments.out, chart.figure())
    print(f"Saved the plot as {arguments.out}")
