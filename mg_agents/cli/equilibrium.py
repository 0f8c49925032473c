"""Test whether the players of a log are at an equilibrium already.

The three tests are of equal payoffs across the actions played, of serial independence, and of the
independence of the two moves. Their p-values are corrected for all the states and actions.
"""

import argparse

from mg_agents.cli import summaries
from mg_agents.cli.data import add_assumptions, add_data, chosen_source
from mg_agents.cli.outputs import Output
from mg_agents.cli.summaries import save_plot, say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data(parser)
    parser.add_argument(
        "--level", type=float, default=0.05, help="each test's false-alarm rate (default: 0.05)"
    )
    parser.add_argument("--plot", metavar="FILE", help="save the departures: PNG, SVG or PDF")
    add_assumptions(parser)


def outputs(arguments: argparse.Namespace) -> list[Output]:
    from mg_envs._support.storage import IMAGES

    return [Output(arguments.plot, IMAGES)]


def run(arguments: argparse.Namespace) -> None:
    from mg_agents import equilibrium_tests

    source = chosen_source(arguments)
    summaries.print_setting(source)
    data = source.counts if source.data is None else source.data
    tests = equilibrium_tests(source.knowledge, data, arguments.level, pool=arguments.stationary)
    for number, line in enumerate(str(tests).splitlines()):
        say(arguments.with_flags(line), gap=not number)
    if arguments.plot:
        save_plot(arguments.plot, tests.plot(), "plot")
