"""How well the default learners play other libraries' environments, for three seeds."""

import time

import numpy as np
from pettingzoo.classic import tictactoe_v3

import mg_envs
from benchmarks.harness import Row, report
from mg_agents import PMVI, PosteriorMinimax

SEEDS = range(3)


def tic_tac_toe(seed: int) -> list[Row]:
    """Count the games lost to random play. `play` would raise an error on an illegal move."""
    env, rows = tictactoe_v3.env(), []
    data = mg_envs.collect(env, 50_000, seed=seed)
    for agent, detail in _fitted(env, data):
        first = mg_envs.play(env, (agent.policies.max, "uniform"), 500, seed=seed).returns
        second = mg_envs.play(env, ("uniform", agent.policies.min), 500, seed=seed).returns
        lost = np.count_nonzero(first < 0) + np.count_nonzero(second > 0)
        job = f"tic-tac-toe, {type(agent).__name__}, seed {seed}"
        rows.append(Row(job, lost, "lost of 1,000", at_most=5, detail=detail))
    return rows


def pursuit(seed: int) -> list[Row]:
    env, rows = mg_envs.make("ContinuousPursuit-v0"), []
    for agent, detail in _fitted(env, mg_envs.collect(env, 2000, seed=seed)):
        returns = mg_envs.play(env, (agent.policies.max, env.flee), 200, seed=seed).returns
        job = f"pursuit, {type(agent).__name__}, seed {seed}"
        rows.append(Row(job, 100 * np.mean(returns > 0), "% caught", at_least=90, detail=detail))
    return rows


def _fitted(env, data):
    for agent in (PMVI(env), PosteriorMinimax(env, seed=0)):
        start = time.process_time()
        agent.fit(data)
        yield agent, f"fitted in {time.process_time() - start:.1f} CPU s"


def run() -> list[Row]:
    return [row for job in (tic_tac_toe, pursuit) for seed in SEEDS for row in job(seed)]


if __name__ == "__main__":
    report(run())
