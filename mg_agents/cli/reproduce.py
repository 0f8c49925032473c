"""Test the papers' claims, and write a report with plots and verdicts.

The report is one HTML file. Run the same command again to resume.
"""

import argparse
from pathlib import Path

from mg_agents.cli.arguments import add_switch
from mg_agents.cli.run import add_running, print_failures, running


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, default="report", metavar="DIR", help="the folder (default: report)"
    )
    add_switch(parser, "--quick", "fewer seeds and smaller sizes")
    add_running(parser)


def run(arguments: argparse.Namespace) -> int:
    from mg_agents.experiments.report import reproduce
    from mg_envs._support.text import printable

    report = reproduce(arguments.out, quick=arguments.quick, **running(arguments))
    for title, section in report.sections.items():
        print(title)
        for each in section.claims:
            print(f"  {each.verdict.value:<15}{each.claim} [radius: {each.radius}]")
        if not section.claims:
            print(f"  {printable(section.method)}")
    print(f"Wrote {report.path}")
    return print_failures(report.results)
