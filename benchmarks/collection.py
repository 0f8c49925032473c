"""The speed of `collect`: against OpenSpiel's soccer, in other games, and in other libraries."""

import numpy as np
import pyspiel
from mpe2 import simple_push_v3
from pettingzoo import AECEnv
from pettingzoo.classic import connect_four_v3, rps_v2, tictactoe_v3

import mg_envs
from benchmarks.environments import PEER_GAME, STEPS, check_value, pyspiel_steps
from benchmarks.harness import Row, duration, growth, report, seconds, side_by_side, speedup

EPISODES = 100_000

OTHER_GAMES = (
    ("RandomTabular-v0", {"horizon": 100}),
    ("RandomLinear-v0", {}),
    ("RandomLinear-v0", {"dimension": 500}),
    ("Goofspiel-v0", {"n_cards": 6}),
    ("Pursuit-v0", {"size": 18}),
)


def run() -> list[Row]:
    game, peer = mg_envs.make_game("Soccer-v0"), pyspiel.load_game(PEER_GAME)
    data = mg_envs.collect(game, EPISODES, seed=0)
    check_value(game, data)
    # `collect` uses every core, so these are wall times. The two jobs take turns.
    works = lambda: mg_envs.collect(game, EPISODES, seed=0), lambda: pyspiel_steps(peer)
    times = [[seconds(work, 1, warm_up=False) for work in works] for _ in range(16)]
    ours, theirs = np.min(times, axis=0)
    large = seconds(lambda: mg_envs.collect(game, 10 * EPISODES, seed=0), 3)
    return [
        speedup("collect soccer v pyspiel", ours / len(data), theirs / STEPS, at_least=50),
        growth("collect, 10x the episodes", ours, large),
        *(_rate(mg_envs.make_game(id, **arguments)) for id, arguments in OTHER_GAMES),
        *third_parties(),
    ]


def third_parties() -> list[Row]:
    return [
        _beside_a_bare_loop(tictactoe_v3.env(), 1000),
        _beside_a_bare_loop(connect_four_v3.env(), 200),
        _beside_a_bare_loop(rps_v2.parallel_env(), 200),
        _beside_a_bare_loop(simple_push_v3.parallel_env(), 100, score="difference"),
        _beside_a_bare_loop(mg_envs.make("ContinuousPursuit-v0"), 1000),
    ]


def _beside_a_bare_loop(env, episodes, **options) -> Row:
    """Compare the CPU time of a step. Both start from the same seed at each repeat."""
    works = (
        lambda: len(mg_envs.collect(env, episodes, seed=0, **options)),
        lambda: _bare_loop(env, episodes),
    )
    ours, bare = np.divide(side_by_side(*works, repeats=5), [work() for work in works])
    job = f"collect {env.metadata['name']} / bare loop"
    return Row(job, ours / bare, "x", at_most=1.5, detail=f"{duration(ours)} v {duration(bare)}")


def _bare_loop(env, episodes) -> int:
    """Play random legal moves as PettingZoo's manual does, and return the steps."""
    steps = 0
    for number, agent in enumerate(env.possible_agents):
        env.action_space(agent).seed(number)
    for episode in range(episodes):
        env.reset(seed=episode)
        if isinstance(env, AECEnv):
            for agent in env.agent_iter():
                seen, _, ended, cut, _ = env.last()
                steps += not (ended or cut)
                env.step(
                    None if ended or cut else env.action_space(agent).sample(seen["action_mask"])
                )
        else:
            while env.agents:
                env.step({agent: env.action_space(agent).sample() for agent in env.agents})
                steps += 1
    return steps


def _rate(game: mg_envs.Game) -> Row:
    episodes = 2_000_000 // game.horizon
    check_value(game, data := mg_envs.collect(game, episodes, seed=0))
    taken = seconds(lambda: mg_envs.collect(game, episodes, seed=0), 3)
    return Row(f"collect {game.name}", len(data) / taken / 1e6, "M steps/s")


if __name__ == "__main__":
    report(run())
