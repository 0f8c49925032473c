"""What `fit`, `evaluate` and `inspect` print about data and strategies."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from mg_agents.cli.data import Source

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from mg_envs import PolicyPair
    from mg_envs.logs.strategy_table import Strategy
    from mg_envs.logs.survey import Survey


def say(text: str, *, gap: bool = False) -> None:
    """Print a paragraph, after an empty line if `gap`. Labels in it stay text."""
    from mg_envs._support.text import printable

    print("\n" * gap + textwrap.fill(printable(text), 100, break_on_hyphens=False), flush=True)


def show_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table under its title, after an empty line."""
    from mg_envs._support.text import print_table

    say(f"{title}:", gap=True)
    print_table(header, rows)


def save_plot(path: str, figure: "Figure", name: str) -> None:
    """Write a plot, and say where it is."""
    from mg_envs._support.storage import write_figure

    write_figure(path, figure)
    say(f"Saved the {name} as {path}", gap=True)


def print_setting(source: Source) -> None:
    """Print the game that the figures refer to, all that was inferred about it, and cautions."""
    from mg_agents.analysis.cautions import cautions
    from mg_envs.logs.description import describe_log

    given, game = source.arguments, None if source.game is None else source.game.name
    size, *lines = describe_log(source.knowledge, source.log, given.stationary, game)
    say(f"{given.data}: {size}")
    for line in lines:
        say(line if line.startswith(("Rows kept", "Cut at")) else given.with_flags(line))
    for caution in cautions(source.log):
        say(caution)


def print_mismatches(strategy: "Strategy") -> None:
    """Print the states that a strategy table and its game do not share."""
    from mg_envs._support.text import listed

    if strategy.missing:
        say(f"The strategy lacks rows for {listed(strategy.missing)}: play is uniform there.")
    if strategy.unused:
        say(f"The data lacks {listed(strategy.unused)}, so those rows are not used.")


def print_standings(source: Source, policies: "PolicyPair") -> None:
    """Print how exploitable the policies are: exactly, or else in the data's empirical game."""
    from mg_envs._support.text import counted, print_table
    from mg_envs.logs.standings import standings
    from mg_envs.logs.survey import survey, untried

    log = None if source.data is None else source.counts
    where = ", taking the data's averages as true (an estimate, not a bound)"
    where = where if source.game is None else f" in {source.game.name} (exact)"
    say(f"Against best replies{where}:", gap=log is not None)
    rows = standings(source.game or source.knowledge, policies, log)
    print_table(("", "max secures", "min concedes", "duality gap"), rows)
    if log is None:
        return
    if source.game is None and (empty := survey(log).empty_cells):
        say(f"The state's average is used for {counted(empty, 'cell')} without rows.")
    novel = untried(source.knowledge, log, policies) & (True if source.game else source.log.played)
    if count := int(novel.sum()):
        say(f"In {counted(count, 'state')} the strategy plays an action the data does not show.")


def print_thinnest(facts: "Survey") -> None:
    """Print the cells with the fewest rows."""
    from mg_envs._support.text import counted

    cells = f"{counted(facts.cells, 'cell')} ({facts.empty_cells:,} without rows)"
    header = "state", "max action", "min action", "rows"
    show_table(f"The thinnest of {cells}", header, facts.thinnest)
