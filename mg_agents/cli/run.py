"""Run a sweep over games, agents, sizes and seeds from a TOML file.

Run the same command again to resume, or to add what you have added to the file.

  games = ["RandomLinear-v0"]
  agents = ["PMVI", "my_module:MyAgent"]
  episodes = [100, 1000, 10000]
  seeds = 10
"""

import argparse
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mg_agents.cli.arguments import add_switch
from mg_agents.cli.outputs import Output

if TYPE_CHECKING:
    from mg_agents.experiments.results import Results

_LEFT_OUT = ("uniform_gap", "no_data_gap", "seconds", "env_steps", "env_episodes")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sweep", type=Path, metavar="SWEEP.toml", help="what to run")
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="the table of results (default: SWEEP.parquet)"
    )
    parser.add_argument("--plot", type=Path, metavar="FILE", help="also plot, as PNG, SVG or PDF")
    add_running(parser)


def add_running(parser: argparse.ArgumentParser) -> None:
    """Add the options of `run_sweep`."""
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--workers", type=int, metavar="N", help="processes (default: one a core)")
    where.add_argument("--scheduler", metavar="ADDRESS", help="use this Dask cluster instead")
    add_switch(parser, "--replace", "discard stored runs whose settings or code have since changed")


def running(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return what `add_running` added, as keyword arguments."""
    return {name: getattr(arguments, name) for name in ("workers", "scheduler", "replace")}


def outputs(arguments: argparse.Namespace) -> list[Output]:
    from mg_envs._support.storage import IMAGES

    return [Output(arguments.plot, IMAGES)]


def run(arguments: argparse.Namespace) -> int:
    from mg_agents.experiments.runner import run_sweep
    from mg_agents.experiments.sweep import Sweep
    from mg_envs._support.storage import write_figure

    out = arguments.out or Path(f"{arguments.sweep.stem}.parquet")
    results = run_sweep(Sweep.load(arguments.sweep), out, **running(arguments))
    print(f"Wrote {out}")
    if len(results.having("gap")):
        _print_summary(results)
        if arguments.plot:
            write_figure(arguments.plot, results.plot())
            print(f"Wrote {arguments.plot}")
    return print_failures(results)


def print_failures(results: "Results") -> int:
    """Say which runs failed and why, and return the exit status."""
    from mg_envs._support.text import printable

    runs = results.failures.indices("key", "agent", "game", "error")
    causes = Counter((agent, game, error.partition("\n")[0]) for _, agent, game, error in runs)
    for (agent, game, cause), count in causes.items():
        print(printable(f"{count:,} failed: {agent} on {game}: {cause}"), file=sys.stderr)
    if causes:
        print("Tracebacks are in the column `error`. Run again to retry.", file=sys.stderr)
    return int(bool(causes))


def _print_summary(results: "Results") -> None:
    from mg_envs._support.text import print_table

    shown = [name for name in results.figure_names if name not in _LEFT_OUT]
    shown = [name for name in shown if len(results.having(name))]
    groups = results.having("gap").groups("game", "behaviour", "agent")
    lines = []
    for (game, behaviour, agent), rows in sorted(groups.items(), key=lambda item: str(item[0][:2])):
        last = rows.where(episodes=int(rows["episodes"].max()))
        figures = [last.curve(name).at(0) if len(last.having(name)) else "" for name in shown]
        lines.append([game, behaviour or "online", agent, last["episodes"][0], len(last), *figures])
    print_table(["game", "data", "agent", "episodes", "seeds", *shown], lines)
    print("Means over seeds at the largest size, with 95% intervals.")
