"""Describe a log, a stored dataset or a folder of shards: its origin, play and thinnest cells."""

import argparse
from typing import cast

from mg_agents.cli import answers
from mg_agents.cli.arguments import add_switch
from mg_agents.cli.data import Source, add_assumptions, add_data, chosen_source
from mg_agents.cli.outputs import Output
from mg_agents.cli.summaries import print_thinnest, save_plot, say

_IN_COLUMN_LINES = ("unused_columns", "where", "left_out", "covariates")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data(parser)
    add_switch(parser, "--payoffs", "print the payoff matrices, with their counts")
    parser.add_argument("--plot", metavar="FILE", help="save those matrices as PNG, SVG or PDF")
    answers.add_comparison(parser)
    add_assumptions(parser)
    parser.set_defaults(level=0.95, seed=0)


def outputs(arguments: argparse.Namespace) -> list[Output]:
    from mg_envs._support.storage import IMAGES

    return [Output(arguments.plot, IMAGES)]


def run(arguments: argparse.Namespace) -> None:
    from mg_agents.analysis.cautions import cautions
    from mg_envs import Dataset, Shards
    from mg_envs._support.text import listed, printable
    from mg_envs.logs.description import column_lines
    from mg_envs.logs.survey import outline, survey

    source = chosen_source(arguments)
    data = cast("Dataset | Shards", source.data)
    size, origin = outline(data), data.provenance
    lines = {str(k): v for k, v in origin.items() if v is not None and k not in _IN_COLUMN_LINES}
    lines |= column_lines(origin)
    lines["transitions"] = f"{size.rows:,}"
    if size.episodes is not None:
        lines["episodes"] = f"{size.episodes:,}"
    if size.steps is not None:
        lines["steps"] = f"up to {size.steps:,}"
    if size.rows:
        lines["rewards"] = "least {:g}, mean {:.4g}, most {:g}".format(*size.rewards)
    facts = None
    if size.coordinates:
        lines["states"] = f"points with {size.coordinates} coordinates"
    elif size.rows:
        facts = survey(source.counts, source.game)
        lines["states"] = f"{facts.states:,} with rows"
        for player, shares in facts.shares.items():
            lines[f"{player} actions"] = listed(f"{a:.50} {p:.1%}" for a, p in shares.items())
    for name, value in lines.items():
        print(printable(f"{name:<12} {value}"))
    if facts is not None:
        print_thinnest(facts)
        for caution in cautions(source.log):
            say(caution, gap=True)
    if arguments.payoffs or arguments.plot:
        _show_payoffs(source)
    answers.print_comparison(answers.comparison_of(source))


def _show_payoffs(source: Source) -> None:
    from mg_agents import payoffs

    found = payoffs(source.knowledge, source.counts)
    if source.arguments.payoffs:
        print(f"\n{found}")
    if plot := source.arguments.plot:
        save_plot(plot, found.plot(), "payoffs' plot")
