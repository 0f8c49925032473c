"""Play a game and save the episodes: as a dataset, a folder of shards or a CSV log.

markov-games record Soccer-v0 --episodes 100000 --behaviour epsilon --seed 0 --out soccer.parquet
markov-games record pettingzoo.classic.tictactoe_v3:env --out tictactoe.parquet
"""

import argparse
import secrets
from typing import Any

from mg_agents.cli.arguments import add_game, add_switch, chosen_environment
from mg_agents.cli.outputs import Output
from mg_agents.cli.summaries import print_mismatches, say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_game(parser)
    parser.add_argument("--out", required=True, help="a .parquet, .csv or .tsv file, or a folder")
    parser.add_argument("--episodes", type=int, default=10_000, metavar="K", help="default: 10000")
    text = "cut off each episode there (default: the horizon, or the game's step limit)"
    parser.add_argument("--max-steps", type=int, metavar="N", help=text)
    play = parser.add_mutually_exclusive_group()
    play.add_argument(
        "--behaviour", help="uniform (the default), nash, epsilon, unilateral, skewed or paper"
    )
    play.add_argument("--strategy", metavar="FILE", help="play what `fit` saved instead")
    parser.add_argument(
        "--score", help="whose reward counts, if not zero-sum: max, min, difference or an agent"
    )
    parser.add_argument("--max-agent", metavar="AGENT", help="who maximises (default: the first)")
    parser.add_argument(
        "--seed", type=int, help="by default a new one, so that two recordings are independent"
    )
    parser.add_argument(
        "--shard-episodes", type=int, metavar="K", help="write a folder, with K episodes a file"
    )
    add_switch(parser, "--stepwise", "play through the environment, not in bulk")


def outputs(arguments: argparse.Namespace) -> list[Output]:
    # Shards go only into a folder that holds none.
    from mg_envs._support.storage import PARQUET, TEXT

    path = arguments.out if arguments.shard_episodes is None else None
    kind = f"recording of {arguments.game} {arguments.set}".removesuffix(" []")
    return [Output(path, PARQUET + TEXT, kind, repeatable=arguments.seed is not None)]


def run(arguments: argparse.Namespace) -> None:
    from mg_envs._support.text import counted
    from mg_envs.envs.sources import is_foreign
    from mg_envs.logs.strategy_table import read_strategy
    from mg_envs.models.game import as_game
    from mg_envs.policies import PolicyPair
    from mg_envs.recording.files import record
    from mg_envs.spec.sides import name_of

    env, policies = chosen_environment(arguments), arguments.behaviour
    game: Any = env if is_foreign(env) else as_game(env)
    if arguments.strategy and is_foreign(env):
        policies = PolicyPair.load(arguments.strategy)
    elif arguments.strategy:
        print_mismatches(strategy := read_strategy(arguments.strategy, game))
        policies = strategy.policies
    seed = secrets.randbits(32) if arguments.seed is None else arguments.seed
    rows = record(
        game,
        arguments.out,
        arguments.episodes,
        policies=policies,
        seed=seed,
        shard_episodes=arguments.shard_episodes,
        stepwise=arguments.stepwise,
        max_steps=arguments.max_steps,
        score=arguments.score,
        max_agent=arguments.max_agent,
    )
    say(
        f"Saved {counted(arguments.episodes, 'episode')} of {name_of(env)} "
        f"({counted(rows, 'transition')}, seed {seed}) as {arguments.out}"
    )
