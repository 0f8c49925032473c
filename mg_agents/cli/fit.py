"""Learn a strategy that is hard to exploit from a log, a stored dataset or a folder of shards.

  markov-games fit log.csv --state count --max-action batter --min-action pitcher --reward runs \\
      --next-state next_count --out strategy.csv --report report.html

It prints the advice, how sure that is, and what it gains over current play.
The saved strategy has the columns state, player, action and probability, after a step column if the
game has a horizon. The same data always gives the same strategy.
"""

import argparse
from typing import TYPE_CHECKING

from mg_agents.cli import answers, certificate, foreign, summaries
from mg_agents.cli.arguments import add_switch
from mg_agents.cli.data import Source, add_assumptions, add_data, chosen_source
from mg_agents.cli.outputs import Output
from mg_agents.cli.summaries import save_plot, say

if TYPE_CHECKING:
    from mg_agents import CertifiedFit, Comparison
    from mg_agents.algorithms.offline.learner import OfflineLearner
    from mg_agents.analysis.briefing import Briefing

AGENTS: dict[str, tuple[str, dict[str, int]]] = {
    "posterior": ("PosteriorMinimax", {"seed": 0}),
    "pmvi": ("PMVI", {}),
    "neural": ("NeuralPMVI", {"seed": 0}),
    "plug-in": ("PlugInMinimax", {}),
    "cloning": ("BehaviourCloning", {}),
}
"""Each learner's class, and the arguments with which it gives the same policies every time."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data(parser)
    parser.add_argument("--out", metavar="CSV", help="where to save the strategy")
    learner = parser.add_mutually_exclusive_group()
    learner.add_argument(
        "--agent", choices=AGENTS, default="posterior", help="the learner (default: %(default)s)"
    )
    add_switch(learner, "--certified", "hold out episodes to tighten the certificate")
    add_switch(parser, "--independent", "with --certified: state that nobody adapted")
    add_switch(parser, "--features", "learn a linear trend in each covariate")
    parser.add_argument(
        "--plot-strategy", metavar="FILE", help="plot the strategy as PNG, SVG or PDF"
    )
    answers.add_comparison(parser)
    report = parser.add_argument_group("the report")
    report.add_argument("--report", metavar="HTML", help="save every answer as one page")
    answers.add_player(report)
    report.add_argument("--units", help="a reward's units, such as goals (default: its header)")
    report.add_argument(
        "--risk", type=float, help="as for `exploit` (default: the risk of current play)"
    )
    add_assumptions(parser)
    answers.add_estimates(parser)
    certificate.add_certificate(parser)


def outputs(arguments: argparse.Namespace) -> list[Output]:
    from mg_envs._support.storage import IMAGES, PAGES, TEXT

    if foreign.applies(arguments):
        return foreign.outputs(arguments)
    plots = [Output(path, IMAGES) for path in (arguments.plot, arguments.plot_strategy)]
    return [Output(arguments.out, TEXT), *plots, Output(arguments.report, PAGES)]


def run(arguments: argparse.Namespace) -> None:
    from mg_envs._support.text import counted
    from mg_envs.logs.strategy_table import write_strategy

    if foreign.applies(arguments):
        foreign.fit(arguments, *AGENTS[arguments.agent])
        return
    _check(arguments)
    source = chosen_source(arguments)
    known = source.knowledge
    certificate.check_certificate_arguments(source)
    comparison = answers.comparison_of(source)
    summaries.print_setting(source)
    learner = None if arguments.certified else _learner(source)
    certified = _certified(source) if learner is None else None
    policies = (certified or learner.fit(source.counts)).policies  # type: ignore[union-attr]
    # In a state without rows, a log does not even say which actions exist.
    states = None if source.game else source.log.played
    # The learner relies on a return range, so with one, saving waits for the certificate's check.
    if arguments.out and not arguments.return_range:
        write_strategy(arguments.out, known, policies, states)
    briefing = answers.briefing_of(source, policies, learner, fitted=True if learner else None)
    error_bars = answers.with_error_bars(source, briefing)
    name = type(learner).__name__ if learner else "The certified fit"
    answers.print_advice(briefing, name, error_bars)
    if states is not None and (left_out := int((~states & ~known.terminal).sum())):
        say(f"The strategy leaves out {counted(left_out, 'state')} without rows.")
    if error_bars:
        answers.print_certainty(briefing)
    if error_bars and learner:
        answers.print_gain(briefing)
    if source.game or not error_bars:
        summaries.print_standings(source, policies)
    answers.print_comparison(comparison)
    if certified:
        certificate.print_claim(certified, arguments)
    else:
        certificate.print_certificate(source, policies)
    if arguments.out and arguments.return_range:
        write_strategy(arguments.out, known, policies, states)
    saved = f"Saved the strategy as {arguments.out}"
    say(saved if arguments.out else "Save the whole strategy with --out strategy.csv", gap=True)
    _show(arguments, briefing, comparison, certified)


def _check(arguments: argparse.Namespace) -> None:
    if arguments.risk is not None and not (arguments.report and arguments.risk >= 0):
        raise ValueError("--risk must be 0 or more, and needs --report. See also `exploit`.")
    if arguments.certified and (arguments.plot or arguments.features):
        raise ValueError("--certified cannot be combined with --plot or --features.")
    if arguments.report or arguments.plot_strategy:
        if arguments.estimates is False:
            raise ValueError("--report and --plot-strategy need error bars. Drop --no-estimates.")
        arguments.estimates = True


def _learner(source: Source) -> "OfflineLearner":
    import mg_agents
    from mg_envs import covariate_features

    name, options = AGENTS[source.arguments.agent]
    features = covariate_features(source.log) if source.arguments.features else None
    kind: type[OfflineLearner] = getattr(mg_agents, name)
    return kind(source.knowledge, features=features, pool=source.arguments.stationary, **options)


def _certified(source: Source) -> "CertifiedFit":
    from mg_agents import fit_certified

    data = source.counts if source.data is None else source.data
    given = source.arguments
    options = certificate.certifying(given) | {"independent": given.independent}
    return fit_certified(source.knowledge, data, given.seed, **options)


def _show(
    arguments: argparse.Namespace,
    briefing: "Briefing",
    comparison: "Comparison | str | None",
    certified: "CertifiedFit | None",
) -> None:
    if arguments.plot_strategy:
        save_plot(arguments.plot_strategy, briefing.advice_plot(), "strategy's plot")
    if not arguments.report:
        say("Get every answer on one page with --report report.html")
        return
    from mg_agents.analysis.report import LogReport

    reader = arguments.player, arguments.risk, arguments.units
    certain = certified, certificate.certifying(arguments)
    LogReport(briefing, *reader, comparison, *certain, arguments.with_flags).save(arguments.report)
    say(f"Saved the report as {arguments.report}")
