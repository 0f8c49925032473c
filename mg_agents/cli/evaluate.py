"""Measure how exploitable a strategy is: exactly in a known game, or from data.

  markov-games evaluate strategy.csv --game Soccer-v0
  markov-games evaluate strategy.csv log.csv --state count --max-action batter ...

From a log it prints error bars, and a certificate if the range of the rewards is known.
"""

import argparse
from dataclasses import replace

from mg_agents.cli import answers, certificate, summaries
from mg_agents.cli.data import add_assumptions, add_data, chosen_source
from mg_agents.cli.outputs import Output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "strategy", metavar="STRATEGY", help="a table from `fit`, or a PolicyPair's .npz file"
    )
    add_data(parser, optional=True)
    add_assumptions(parser)
    answers.add_estimates(parser)
    certificate.add_certificate(parser)


def outputs(arguments: argparse.Namespace) -> list[Output]:
    from mg_envs._support.storage import IMAGES

    return [Output(arguments.plot, IMAGES)]


def run(arguments: argparse.Namespace) -> None:
    from mg_envs import PolicyPair
    from mg_envs.logs.reading.joining import cuts_in
    from mg_envs.logs.standings import steps_of
    from mg_envs.logs.strategy_table import read_strategy, strategy_horizon, strategy_states

    if arguments.data is None and arguments.game is None:
        raise ValueError("Say what to evaluate the strategy in: DATA, --game ID, or both.")
    path = arguments.strategy
    policies = PolicyPair.load(path) if path.lower().endswith(".npz") else None
    if arguments.covariates:  # The log must be cut into the strategy's own ranges.
        states = vars(policies.max)["state_labels"] if policies else strategy_states(path)
        arguments.covariates = [
            (name, cuts or cuts_in(states, name)) for name, cuts in arguments.covariates
        ]
    source = chosen_source(arguments)
    if source.game is None:
        source = replace(source, steps=steps_of(policies) if policies else strategy_horizon(path))
        labels, tables = source.log.labels, [vars(policy) for policy in policies or ()]
        if any(
            (len(labels.states) > 1 and not table["state_labels"])
            or (labels.max_actions and not table["action_labels"])
            for table in tables
        ):
            raise ValueError(
                f"{path} only numbers its states and actions, and the data names them. "
                "Name the game with --game, or use a table from `fit` or `write_strategy`."
            )
    certificate.check_certificate_arguments(source)
    if source.data is not None:
        summaries.print_setting(source)
    if policies is None:
        strategy = read_strategy(path, source.game or source.knowledge)
        summaries.print_mismatches(strategy)
        policies = strategy.policies
    if source.data is not None:
        briefing = answers.briefing_of(source, policies)
        if answers.with_error_bars(source, briefing):
            answers.print_certainty(briefing)
    summaries.print_standings(source, policies)
    if source.data is not None:
        certificate.print_certificate(source, policies)
