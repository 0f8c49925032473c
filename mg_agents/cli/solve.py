"""Solve a game exactly, and show its value and opening strategies.

markov-games solve ONeill-v0
markov-games solve Goofspiel-v0 --set n_cards=5 --out policies.npz
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from mg_agents.cli.arguments import add_game, chosen_game
from mg_agents.cli.outputs import Output

if TYPE_CHECKING:
    from mg_envs import Game, Solution

_OPENINGS_SHOWN = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_game(parser)
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="save both policies: as a .csv table, or as .npz"
    )


def outputs(arguments: argparse.Namespace) -> list[Output]:
    from mg_envs._support.storage import ARRAYS, TEXT

    return [Output(arguments.out, ARRAYS + TEXT)]


def run(arguments: argparse.Namespace) -> None:
    from mg_envs import duality_gap, solve, write_strategy
    from mg_envs._support.storage import TEXT

    game = chosen_game(arguments)
    solution = solve(game)
    if arguments.out and arguments.out.name.lower().endswith(TEXT):
        write_strategy(arguments.out, game, solution.policies)
    elif arguments.out:
        solution.policies.save(arguments.out)
    print(game)
    print(f"value for max: {_rounded(solution.value)}")
    print(f"duality gap of the policies: {duality_gap(game, solution.policies):.1e}")
    openings = game.start.nonzero()[0]
    for state in openings[:_OPENINGS_SHOWN]:
        _print_opening(game, solution, int(state))
    if len(openings) > _OPENINGS_SHOWN:
        print(f"\n... and {len(openings) - _OPENINGS_SHOWN:,} more opening states")
    if arguments.out:
        print(f"\nSaved the policies to {arguments.out}")


def _print_opening(game: "Game", solution: "Solution", state: int) -> None:
    """Print a first state, and the actions that each player uses there."""
    import numpy as np

    from mg_envs._support.text import print_table, printable
    from mg_envs.policies.rows import policy_rows

    value = _rounded(np.atleast_2d(solution.values)[0, state])
    print(f"\nOpening with probability {game.start[state]:.4g}, value {value}:")
    print(*map(printable, game.describe(state).split("\n")), sep="\n")
    rows = []
    for player in ("max", "min"):
        (strategy,) = policy_rows(game, solution.policies[player], player, 0, np.array([state]))
        used = np.flatnonzero(strategy > 1e-9)
        rows += [(player, game.labels.action(player, int(a)), strategy[a]) for a in used]
    print_table(("player", "action", "probability"), rows)


def _rounded(value: float) -> str:
    return f"{round(value, 12):z.6g}"
