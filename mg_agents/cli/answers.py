"""Printing the advice, its error bars and its gain, for `fit`, `evaluate` and `inspect`."""

import argparse
from typing import TYPE_CHECKING

from mg_agents.cli.arguments import Options, add_list
from mg_agents.cli.data import Source, reading_options
from mg_agents.cli.summaries import say, show_table

if TYPE_CHECKING:
    from mg_agents import Comparison
    from mg_agents.algorithms.offline.learner import OfflineLearner
    from mg_agents.analysis.briefing import Briefing
    from mg_envs import PolicyPair

_MOST_LINES = 12
_MOST_CELLS = 100_000
"""With more cells over all steps, resampling takes minutes and is done only on request."""


def add_estimates(parser: argparse.ArgumentParser) -> None:
    """Add the options of the error bars."""
    group = parser.add_argument_group("the error bars")
    group.add_argument("--level", type=_level, default=0.95, help="confidence (default: 0.95)")
    add_seed(group)
    group.add_argument(
        "--estimates",
        action=argparse.BooleanOptionalAction,
        help="whether to give error bars (default: yes, unless the game is known or large)",
    )


def add_seed(options: Options) -> None:
    """Add `--seed`."""

    def seed(text: str) -> int:
        if int(text) < 0:
            raise ValueError(text)
        return int(text)

    options.add_argument("--seed", type=seed, default=0, help="seeds the resampling (default: 0)")


def add_player(options: Options) -> None:
    """Add `--player`."""
    options.add_argument(
        "--player", choices=("max", "min"), default="max", help="your side (default: max)"
    )


def add_comparison(parser: argparse.ArgumentParser) -> None:
    """Add `--compare`."""
    add_list(parser, "--compare", "test whether these columns matter, given the rest of the state")


def _level(text: str) -> float:
    if not 0 < float(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not a number between 0 and 1, such as 0.95")
    return float(text)


def briefing_of(
    source: Source,
    policies: "PolicyPair",
    learner: "OfflineLearner | None" = None,
    fitted: bool | None = None,
) -> "Briefing":
    """Return the briefing that the arguments describe."""
    from mg_agents.analysis.briefing import Briefing

    given, data = source.arguments, source.counts if source.data is None else source.data
    options = given.level, given.seed, given.stationary
    return Briefing(source.knowledge, data, source.counts, policies, learner, fitted, *options)


def with_error_bars(source: Source, briefing: "Briefing") -> bool:
    """Return whether to print error bars. If they are wanted but unavailable, say why."""
    known, asked = source.knowledge, source.arguments.estimates
    if asked is False or (asked is None and source.game is not None):
        return False
    if not asked and known.stages * known.max_mask.size * known.n_min_actions > _MOST_CELLS:
        say("The game is large, so error bars would take a while. Ask for them with --estimates.")
        return False
    if isinstance(briefing.estimate, str):
        say(f"No error bars. {source.arguments.with_flags(briefing.estimate)}")
    return not isinstance(briefing.estimate, str)


def print_advice(briefing: "Briefing", name: str, error_bars: bool) -> None:
    """Print the strategy in the main states, with the number of rows behind each action."""
    from mg_agents.analysis.briefing import ADVICE_HEADER, advice_cells
    from mg_envs.spec.players import PLAYERS

    title = f"{name} plays" if briefing.places[0].step else f"{name} opens with"
    if not error_bars:
        rows = [
            (state, player, *rest)
            for player in PLAYERS
            for state, *rest in briefing.play(briefing.policies[player], player, _MOST_LINES // 2)
        ]
        show_table(title, ("state", "player", "action", "play", "rows"), rows)
        return
    advice = briefing.advice(_MOST_LINES)
    shown, states = advice["state"].nunique(), len(briefing.places)
    title += f" (in {shown} of {states:,} states)" * (shown < states)
    columns = slice(int(states == 1), len(ADVICE_HEADER) - (not advice["note"].any()))
    show_table(title, ADVICE_HEADER[columns], [row[columns] for row in advice_cells(advice)])
    say('"Play" is the advised probability, and "now" is how often the data shows that action.')


def print_certainty(briefing: "Briefing") -> None:
    """Print the intervals for the value, and for what the strategy secures and concedes."""

    if not isinstance(found := briefing.estimate, str):
        header = "the game's value", "max secures", "min concedes", "their gap"
        figures = found.value, found.secures, found.concedes, found.gap
        show_table(f"Estimates, not guarantees ({found.method})", header, [figures])
        say('"Secures" and "concedes" assume an opponent who knows the strategy (a best reply).')


def print_gain(briefing: "Briefing") -> None:
    """Print what each side earns now, and what it would gain by switching."""

    if isinstance(gain := briefing.gain, str):
        say(f"No estimate of the gain. {gain}", gap=True)
        return
    title = "What each side would gain by switching alone (in its own rewards, on held-out rows)"
    rows = [
        (briefing.names[side.player], side.earns_now, side.against_current, side.against_best_reply)
        for side in (gain.max, gain.min)
    ]
    show_table(title, ("", "earns now", "against today's play", "against a best reply"), rows)
    say(gain.verdict)
    if any(side.against_current.high < 0 for side in (gain.max, gain.min)):
        say("This strategy aims at safety. To beat today's opponent, use `markov-games exploit`.")


def comparison_of(source: Source) -> "Comparison | str | None":
    """Test whether the columns in --compare, or else the covariates, add to the state."""
    from mg_agents.analysis.briefing import answer
    from mg_agents.analysis.relevance import compare_columns
    from mg_envs import Shards

    given, options = source.arguments, reading_options(source.arguments)
    if not (columns := given.compare or list(options["covariates"])):
        return None
    if isinstance(source.data, Shards):
        raise ValueError(f"{given.data} is a stored dataset, with no columns for --compare.")
    used = source.log.provenance["columns"]
    states, later = (
        [own] if isinstance(own := used.get(role, []), str) else own
        for role in ("state", "next_state")
    )
    kept = [name not in columns for name in [*states, *options["covariates"]]]
    options["state"] = [name for name in states if name not in columns] or None
    options["covariates"] = {k: v for k, v in options["covariates"].items() if k not in columns}
    options["next_state"] = [name for name, keep in zip(later, kept, strict=False) if keep] or None
    if "count" not in used:
        options["count"] = None

    def compare() -> "Comparison":
        return compare_columns(given.data, columns, given.level, given.seed, **options)

    return compare() if given.compare else answer(compare)


def print_comparison(comparison: "Comparison | str | None") -> None:
    """Print whether each column matters, if any was compared."""
    if isinstance(comparison, str):
        say(f"No comparison of the covariates. {comparison}", gap=True)
    elif comparison is not None:
        print(f"\n{comparison}")
