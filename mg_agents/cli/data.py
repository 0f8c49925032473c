"""The arguments that say what data a command reads, and what is known of its game."""

import argparse
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from mg_agents.cli.arguments import add_list, add_settings, add_switch, chosen_game
from mg_agents.cli.flags import flag, with_flags

if TYPE_CHECKING:
    from mg_envs import Dataset, Game, Knowledge, Shards
    from mg_envs.data.counts import Counts
    from mg_envs.data.transitions import Transitions

_COLUMNS = {
    "state": "the situation; without it, the game has one state",
    "max_action": "the action of the player who wants high rewards",
    "min_action": "the opponent's action",
    "reward": "the max player's reward",
    "next_state": "the state that follows; empty where the episode ends",
    "episode": "any label that an episode's rows share",
    "step": "the move's number in its episode, or any id or time that rises in it",
    "count": "how many plays the row stands for",
    "done": "true where the game ended, whatever the next state is",
    "min_reward": "the opponent's reward, to check that the two sum to a constant",
}
_SEVERAL = ("state", "next_state", "episode")
_READING = ("order", "group", "covariates", "where", "skip_incomplete", "assume_representative")
_RULES = ("horizon", "discount", "start", "terminal", "complete")
_NEEDED = ("max_action", "min_action", "reward")


def add_data(parser: argparse.ArgumentParser, *, optional: bool = False) -> None:
    """Add the data's path, a log's columns, and the game if it is known."""
    text = "a log (CSV, TSV, .xlsx, Parquet or Feather), a stored dataset, or a folder of shards"
    parser.add_argument("data", metavar="DATA", nargs="?" if optional else None, help=text)
    columns = parser.add_argument_group(
        "the columns of a log",
        "A column whose header is the option's own name, such as next_state, needs no option.\n"
        "Several columns may make up a state or an episode: --state balls strikes",
    )
    several: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "COLUMN"}
    for name, text in _COLUMNS.items():
        either = columns.add_mutually_exclusive_group()
        options = (several if name in _SEVERAL else {"metavar": "COLUMN"}) | {"help": text}
        either.add_argument(flag(name), default=argparse.SUPPRESS, **options)
        if name not in _NEEDED:
            either.add_argument(
                flag(f"no_{name}"),
                dest=name,
                action="store_const",
                const=None,
                default=argparse.SUPPRESS,
                help=f"do not use a column named {name}",
            )
    columns.add_argument(
        "--order", metavar="COLUMN", help="like --step, where a gap never means a missing row"
    )
    add_list(columns, "--group", "rows that may depend on each other, such as one kicker's")
    text = "numeric columns to add to the state: yards (cut into four ranges), or yards=3,7"
    add_list(columns, "--covariates", text, type=_covariate)
    _add_rows(parser)
    columns.add_argument("--sheet", metavar="NAME", help="the sheet to read in a workbook")
    add_switch(columns, "--exact-labels", "accept a likely typo or a rare NA as a label")
    add_switch(columns, "--exact-rewards", "with --count: rewards are not averages")
    columns.add_argument(
        "--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: '.' or ','"
    )
    columns.add_argument(
        "--encoding", default="utf-8", help="the text's encoding, such as cp1252 (default: utf-8)"
    )
    known = parser.add_argument_group("a known game (not needed for a dataset from `record`)")
    known.add_argument(
        "--game", metavar="ID", help="a game from `markov-games list`, or package.module:function"
    )
    add_settings(known)
    unset = dict.fromkeys((*_RULES, "stationary", "reward_range", "return_range"))
    parser.set_defaults(**unset, with_flags=partial(with_flags, command=parser))


def _add_rows(parser: argparse.ArgumentParser) -> None:
    rows = parser.add_argument_group("the rows of a log")
    text = "keep the rows that meet them all: season=2023,2024 'play!=punt' 'yards<=10'"
    add_list(rows, "--where", text, "CONDITION")
    add_switch(rows, "--skip-incomplete", "skip and count the rows that lack a value")
    text = "state that whether a row was left out has nothing to do with how it turned out"
    add_switch(rows, "--assume-representative", text)


def _covariate(text: str) -> tuple[str, list[float] | None]:
    column, equals, cuts = text.partition("=")
    try:
        return column, [float(cut) for cut in cuts.split(",")] if equals else None
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not COLUMN or COLUMN=CUT,CUT") from None


def add_assumptions(parser: argparse.ArgumentParser) -> None:
    """Add what the user knows about the game behind a log."""
    group = parser.add_argument_group("the game behind a log")
    group.add_argument("--horizon", type=int, metavar="H", help="the most steps in an episode")
    group.add_argument(
        "--discount", type=float, help="what a reward one step later counts for, such as 0.95"
    )
    group.add_argument("--start", metavar="STATE", help="where episodes start")
    group.add_argument(
        "--terminal", nargs="*", metavar="STATE", help="next states that end the episode"
    )
    text = "state that the log shows every state, and every action that is allowed in each"
    add_switch(group, "--complete", text, default=None)
    pooling = group.add_mutually_exclusive_group()
    for option, value, text in (
        ("--by-step", False, "the rules change from step to step: keep the steps apart"),
        ("--pool", True, "pool the steps, even if the log's steps differ"),
    ):
        pooling.add_argument(
            option, dest="stationary", action="store_const", const=value, help=text
        )


@dataclass(frozen=True)
class Source:
    """The data that the arguments name, if any, and its game, if that is known.

    Attributes:
        steps: the number of steps in a strategy to evaluate, used if no horizon is stated.
    """

    arguments: argparse.Namespace
    data: "Dataset | Shards | None"
    game: "Game | None"
    steps: int | None = None

    @cached_property
    def counts(self) -> "Counts":
        """The data's counts, which are made in one pass and then shared."""
        from mg_envs.data.counts import Counts

        return Counts.of(() if self.data is None else self.data)

    @property
    def log(self) -> "Transitions":
        return self.counts.transitions

    @cached_property
    def knowledge(self) -> "Knowledge":
        from mg_envs.logs.log_knowledge import check_rewards, log_knowledge

        given = self.arguments
        facts = {key: getattr(given, key) for key in ("reward_range", "return_range", "stationary")}
        if self.game is not None and self.data is not None:
            check_rewards(self.log, given.reward_range)
        if self.game is not None:
            return replace(self.game.knowledge, **{k: v for k, v in facts.items() if v is not None})
        facts |= {name: getattr(given, name) for name in _RULES}
        facts["complete"] = bool(given.complete)
        whole_games = self.steps == 1 and (self.log.terminal.all() or self.log.shape[0] == 1)
        if given.horizon is not None or self.steps is None or whole_games:
            return log_knowledge(self.counts, **facts)
        facts["horizon"] = self.steps
        return log_knowledge(self.counts, **facts).guessing(horizon=self.steps)


def reading_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the arguments of `read_log` that the command line gives, except `game`."""
    names = (*_COLUMNS, *_READING, "sheet", "decimal", "encoding", "exact_labels", "exact_rewards")
    options = {name: getattr(arguments, name) for name in names if name in arguments}
    return options | {"covariates": dict(arguments.covariates or ())}


def chosen_source(arguments: argparse.Namespace) -> Source:
    """Open the data and the game that `add_data`'s arguments name."""
    from mg_envs.data.shards import Shards, is_stored
    from mg_envs.logs.reading.reader import read_log

    own_rules = any(getattr(arguments, name) is not None for name in _RULES)
    if arguments.game and own_rules:
        raise ValueError("--game fixes the time, start, ends and actions. Change them with --set.")
    if arguments.set and not arguments.game:
        raise ValueError("--set changes a game's arguments. Name the game with --game.")
    game = chosen_game(arguments) if arguments.game else None
    if arguments.data is None:
        return Source(arguments, None, game)
    columns = {name: getattr(arguments, name) for name in _COLUMNS if name in arguments}
    columns |= {name: value for name in (*_READING, "sheet") if (value := getattr(arguments, name))}
    if not is_stored(arguments.data):
        log = read_log(arguments.data, game=game, **reading_options(arguments))
        return Source(arguments, log, game)
    shards = Shards(arguments.data)
    if columns:
        raise ValueError(
            f"{arguments.data} is a stored dataset, so its columns need no options. "
            f"Leave out {', '.join(flag(n if columns[n] else f'no_{n}') for n in columns)}."
        )
    if game is None and not own_rules and "fingerprint" in shards.provenance:
        from mg_envs.recording.files import recorded_game

        game = recorded_game(shards)
    return Source(arguments, shards, game)
