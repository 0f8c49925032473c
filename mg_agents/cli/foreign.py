"""`fit` on a recording of a third party's environment, whose policies read its observations."""

import argparse
from pathlib import Path
from typing import Any

from mg_agents.cli.arguments import chosen_environment
from mg_agents.cli.flags import flag
from mg_agents.cli.outputs import Output
from mg_agents.cli.summaries import say

_TAKEN = ("data", "out", "overwrite", "agent", "game", "set", "horizon", "discount", "stationary")
_EPISODES = 1000


def applies(arguments: argparse.Namespace) -> bool:
    """Return whether the data is such a recording."""
    from mg_envs.data.shards import Shards, is_stored

    path = arguments.data
    return Path(path).exists() and is_stored(path) and "sides" in Shards(path).provenance


def outputs(arguments: argparse.Namespace) -> list[Output]:
    from mg_envs._support.storage import ARRAYS

    return [Output(arguments.out, ARRAYS)]


def fit(arguments: argparse.Namespace, learner: str, options: dict[str, int]) -> None:
    """Learn, save the policies, and play them if the command line names their environment."""
    import mg_agents
    from mg_envs import Knowledge, Shards, play
    from mg_envs.spec.sides import Sides

    for name, value in vars(arguments).items():
        is_option = name not in (*_TAKEN, "command") and not callable(value)
        if is_option and value != arguments.command.get_default(name):
            raise ValueError(f"{flag(name)} does not apply to a third party's environment.")
    if arguments.set and not arguments.game:
        raise ValueError("--set changes an environment's arguments. Name it with --game.")
    shards = Shards(arguments.data)
    sides = Sides.restored(shards.provenance["sides"])
    env = chosen_environment(arguments) if arguments.game else None
    time = {"horizon": arguments.horizon, "discount": arguments.discount}
    kind = getattr(mg_agents, learner)
    agent = kind(env or Knowledge.of_sides(sides), pool=arguments.stationary, **time, **options)
    policies = agent.fit(shards).policies
    say(f"{learner} learned {sides.name}, planning for: {agent.knowledge.describe_time()}.")
    say("No certificate: the environment may have states that the recording does not show.")
    if arguments.out:
        policies.save(arguments.out)
        say(f"Saved the policies as {arguments.out}")
    else:
        say("Save them with --out policies.npz")
    if env is None:
        say("Play them against random moves with --game package.module:function")
        return
    agents = {str(agent): agent for agent in env.possible_agents}
    rules: dict[str, Any] = {"score": sides.score, "max_agent": agents[sides.agents[0]]}
    limit = agent.knowledge.step_limit() if any(time.values()) else None
    for player, pair in (("max", (policies, "uniform")), ("min", ("uniform", policies))):
        match = play(env, pair, _EPISODES, seed=0, max_steps=limit, **rules)
        say(f"As {player}, against random moves: {match}", gap=True)
