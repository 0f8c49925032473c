"""List the games, or show one game's arguments.

markov-games list
markov-games list Goofspiel-v0
"""

import argparse
import inspect


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("game", metavar="ID", nargs="?", help="a game to show in full")


def run(arguments: argparse.Namespace) -> None:
    from mg_envs import make
    from mg_envs._support.text import print_table
    from mg_envs.games.registry import game_arguments, game_factory, game_ids

    def about(id: str) -> str:
        return inspect.getdoc(game_factory(id)) or ""

    if arguments.game is None:
        ids = game_ids(simulators=True)
        print_table(("id", "game"), ((id, about(id).partition("\n")[0]) for id in ids))
        return
    env = make(arguments.game)
    print(f"{getattr(env, 'game', env)!r}\n\n{about(arguments.game)}\n")
    defaults = game_arguments(arguments.game)
    defaults.setdefault("discount", 1.0)
    print_table(("argument", "default"), ((name, repr(value)) for name, value in defaults.items()))
    print("\nChange one with --set NAME=VALUE, as in `markov-games solve ID --set NAME=VALUE`.")
