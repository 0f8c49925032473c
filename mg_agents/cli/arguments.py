"""Arguments that several commands share."""

import argparse
import ast
import os
import pkgutil
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

from mg_agents.cli.flags import unrecognised

if TYPE_CHECKING:
    from mg_envs import Game
    from mg_envs.foreign.simulator import TwoPlayerEnv


_NEGATIVE = re.compile(r"-\.?\d|-inf$")
_LISTS = ("--state", "--next-state", "--episode", "--group", "--covariates", "--where", "--compare")


class Options(Protocol):
    """A parser, or one of its groups."""

    def add_argument(self, *flags: str, **options: Any) -> argparse.Action: ...


def parse(parser: argparse.ArgumentParser, words: Sequence[str]) -> argparse.Namespace:
    """Parse a command line on which -1e6, or the score -1:0, is a value and not an option."""
    words = list(_before_files(words))
    # argparse takes any word that starts with a space for a value, and numbers ignore the space.
    originals = {f" {word}": word for word in words if _NEGATIVE.match(word)}

    def restored(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(restored, value))
        return type(value)(originals[str(value)]) if str(value) in originals else value

    spaced = [f" {word}" if f" {word}" in originals else word for word in words]
    parsed, unknown = parser.parse_known_args(spaced)
    if unknown:
        parser.error(unrecognised(unknown, parsed.command))
    return argparse.Namespace(**{name: restored(value) for name, value in vars(parsed).items()})


def _before_files(words: Sequence[str]) -> Iterator[str]:
    """Rewrite `--state a b` as `--state=a --state=b`, so that it cannot take a file name too."""
    option, taken = None, 0
    for word, following in zip(words, [*words[1:], "--"], strict=False):
        if word.startswith("--") or word == "-h" or (taken and os.path.isfile(word)):
            option, taken = word if word in _LISTS and following[:2] != "--" else None, 0
            yield from [word] * (option is None)
        else:
            yield f"{option}={word}" if option else word
            taken += bool(option)


def add_switch(options: Options, flag: str, help: str, **more: Any) -> None:
    """Add an option that takes no value."""
    options.add_argument(flag, action="store_true", help=help, **more)


def add_list(options: Options, flag: str, help: str, metavar: str = "COLUMN", **more: Any) -> None:
    """Add an option that takes several values, and may be repeated. List it in `_LISTS` too."""
    options.add_argument(flag, nargs="+", action="extend", metavar=metavar, help=help, **more)


def add_game(parser: argparse.ArgumentParser) -> None:
    """Add the game's id, and `--set` for its arguments."""
    parser.add_argument(
        "game", metavar="ID", help="a game from `markov-games list`, or package.module:function"
    )
    add_settings(parser)


def add_settings(options: Options) -> None:
    """Add `--set`, for the arguments of a game."""
    options.add_argument(
        "--set",
        type=_setting,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="an argument of the game, such as horizon=10; repeat it for more",
    )


def chosen_game(arguments: argparse.Namespace) -> "Game":
    """Return the finite game that `add_game`'s arguments name."""
    from mg_envs import make_game
    from mg_envs.models.game import as_game

    if ":" not in arguments.game:
        return _called(partial(make_game, arguments.game), arguments)
    try:
        return as_game(chosen_environment(arguments))
    except TypeError as error:
        raise ValueError(str(error)) from error


def chosen_environment(arguments: argparse.Namespace) -> "TwoPlayerEnv":
    """Return the environment of an id, or the one that `package.module:function` returns.

    For safety, only a name on the command line is imported, and never one that a file holds.
    """
    from pettingzoo import AECEnv, ParallelEnv

    from mg_envs import Game, GameEnv, make

    name = arguments.game
    if ":" not in name:
        return _called(partial(make, name), arguments)
    # A console script, unlike `python`, does not look in the current folder.
    sys.path += [os.getcwd()] * (os.getcwd() not in sys.path)
    try:
        function = pkgutil.resolve_name(name)
    except Exception as error:
        raise ValueError(
            f"{name} cannot be imported ({type(error).__name__}: {error}). Expected "
            "package.module:function, whose module is installed or lies in the current folder."
        ) from error
    if not callable(function):
        raise ValueError(f"{name} is a {type(function).__name__}. Name a function that makes it.")
    env = _called(function, arguments)
    if not isinstance(env, Game | ParallelEnv | AECEnv):
        raise ValueError(
            f"{name} returned a {type(env).__name__}, expected a two-player PettingZoo environment "
            "or a game."
        )
    return GameEnv(env) if isinstance(env, Game) else env


def _called(function: Callable[..., Any], arguments: argparse.Namespace) -> Any:
    try:
        return function(**dict(arguments.set))
    except TypeError as error:
        raise ValueError(
            f"A value in --set {dict(arguments.set)} has the wrong type, or does not suit "
            f"{arguments.game}: {error}"
        ) from error


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    try:
        word = value.capitalize() if value in ("true", "false", "none") else value
        return name, ast.literal_eval(word)
    except (ValueError, SyntaxError):
        return name, value
