"""The certificate that `fit` and `evaluate` print, and its flags."""

import argparse
from typing import TYPE_CHECKING, Any

from mg_agents.cli.arguments import add_switch
from mg_agents.cli.data import Source
from mg_agents.cli.summaries import print_thinnest, save_plot, say, show_table

if TYPE_CHECKING:
    from mg_agents import Certificate
    from mg_envs import PolicyPair

_MOST_CELLS = 5


def add_certificate(parser: argparse.ArgumentParser) -> None:
    """Add the options of the certificate."""
    group = parser.add_argument_group("the certificate")
    bounds: dict[str, Any] = {"type": float, "nargs": 2, "metavar": ("LOW", "HIGH")}
    group.add_argument("--reward-range", **bounds, help="the least and most that a step can pay")
    text = "the same for the sum from ANY step to the end, which can exceed every episode's total"
    group.add_argument("--return-range", **bounds, help=text)
    group.add_argument("--delta", type=float, default=0.05, help="chance of error (default: 0.05)")
    add_switch(group, "--assume-simultaneous", "certify even if the moves depend on each other")
    text = "state that the log shows every possible outcome of each cell that has rows"
    group.add_argument("--outcomes", choices=["seen"], help=text)
    group.add_argument(
        "--plot", metavar="FILE", help="save a heat map of where the data is thin: PNG, SVG or PDF"
    )


def certifying(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the options of `certify` that the command line gives."""
    return {name: getattr(arguments, name) for name in ("delta", "assume_simultaneous", "outcomes")}


def check_certificate_arguments(source: Source) -> None:
    """Refuse, before any long work, a certificate or plot that cannot be made."""
    if not 0 < source.arguments.delta < 1:
        raise ValueError(f"--delta is {source.arguments.delta}, expected a number from 0 to 1.")
    if source.arguments.plot and (source.data is None or source.knowledge.reward_range is None):
        raise ValueError("--plot shows what widens the certificate: give DATA and --reward-range.")


def print_claim(certificate: "Certificate", arguments: argparse.Namespace) -> None:
    """Print a certificate's bounds and conditions."""
    say(f"Certificate. {certificate.claim} Its conditions:", gap=True)
    for condition in certificate.conditions:
        say(f"- {arguments.with_flags(condition)}")


def print_certificate(source: Source, policies: "PolicyPair") -> None:
    """Print the certificate and the cells that widen it most, or else the thinnest cells."""
    from mg_agents.analysis.coverage import coverage
    from mg_agents.confidence.facts import NoCertificate
    from mg_envs.logs.survey import survey

    known, given, plot = source.knowledge, source.arguments, source.arguments.plot
    try:
        report = coverage(known, source.counts, policies, **certifying(given))
    except NoCertificate as reason:
        text = given.with_flags(str(reason))
        no_plot = " So there is no plot." * bool(plot)
        say(f"No certificate: {text[0].lower()}{text[1:]}{no_plot}", gap=True)
        print_thinnest(survey(source.counts))
        return
    print_claim(report.certificate, given)
    if known.return_range is None and known.horizon != 1 and source.game is None:
        say("To tighten it, bound the rewards from any step to the end: --return-range LOW HIGH.")
    if cells := report.table(_MOST_CELLS):
        title = "More data would narrow it most in these thin cells (widening = part of the gap)"
        show_table(title, ("step", "state", "max action", "min action", "rows", "widening"), cells)
    allowed = known.max_mask[report.states, report.max_actions]
    if not (allowed & known.min_mask[report.states, report.min_actions]).all():
        say(
            "The certificate allows for actions that the log never shows in their state. If the "
            "log shows every state and every legal action, say so with --complete."
        )
    if plot:
        save_plot(plot, report.plot(), "coverage plot")
