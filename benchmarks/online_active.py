"""Regret, gaps, bounds and speed of `ActiveMinimax` with default settings.

python -m benchmarks.online_active [PART ...]

Run i plays the game drawn with seed i. Regrets are shares of that of uniform play.
"""

import sys
import time

import numpy as np

from benchmarks.harness import Row, report
from benchmarks.online_regret import curves, regret, summary
from mg_agents import ActiveMinimax, KernelCCEVTRPlus, OptimisticMinimaxVI, measure_regret
from mg_envs import collect, duality_gap, make


def ratio(job, ours, theirs, at_most):
    detail = f"{np.mean(ours):.4g} against {np.mean(theirs):.4g}, {len(ours)} games"
    return Row(job, float(np.mean(ours) / np.mean(theirs)), "", at_most=at_most, detail=detail)


def mixture() -> list[Row]:
    # One game's regret varies by a third of the mean, so it takes many to settle the mean.
    ours = curves(ActiveMinimax, "LinearMixture-v0", 200, 20_000)
    plus = curves(KernelCCEVTRPlus, "LinearMixture-v0", 10, 20_000)
    rows = [regret("Mixture", ours, 2000, 0.03), regret("Mixture", ours, 20_000, 0.01)]
    for episodes in (2000, 20_000):
        widths = [curve.bounds[episodes - 1] for curve in ours[: len(plus)]]
        least = [curve.bounds[:episodes].min() for curve in plus]
        rows.append(ratio(f"Mixture: bound / KernelCCEVTRPlus's, T={episodes:,}", widths, least, 1))
    return rows


def baseline() -> list[Row]:
    rows, kinds = [], (ActiveMinimax, OptimisticMinimaxVI)
    for id, at_most in (
        ("RandomTabular-v0", 1),
        ("LinearMixture-v0", 0.5),
        ("KernelMixture-v0", 0.5),
    ):
        shares = ([c.relative_regret for c in curves(kind, id, 30, 2000)] for kind in kinds)
        rows.append(ratio(f"{id}: regret / OptimisticMinimaxVI's, T=2,000", *shares, at_most))
    return rows


def soccer() -> list[Row]:
    env, found = make("Soccer-v0", reveal_rewards=False), []
    for seed in range(2):
        start = time.process_time()
        agent = ActiveMinimax(env, seed)
        early = agent.learn(10_000).policies
        seconds, late = time.process_time() - start, agent.learn(20_000).policies
        found.append((duality_gap(env, early), duality_gap(env, late), seconds))
    jobs = {"gap, T=10,000": 0.15, "gap, T=30,000": 0.06, "CPU seconds, T=10,000": 60}
    return [
        summary(f"Soccer, rewards hidden: {job}", column, at_most)
        for (job, at_most), column in zip(jobs.items(), np.transpose(found), strict=True)
    ]


def warm_start() -> list[Row]:
    rows = []
    for id in ("LinearMixture-v0", "RandomTabular-v0"):
        warm, cold = [], []
        for seed in range(3):
            env = make(id, seed=seed)
            agent = ActiveMinimax(env, seed).warm_start(collect(env, 10_000, seed=seed))
            warm.append(measure_regret(agent, env, 500).relative_regret)
            cold.append(measure_regret(ActiveMinimax(env, seed), env, 500).relative_regret)
        rows.append(ratio(f"{id}: regret, warm / cold, T=500", warm, cold, 1))
    return rows


PARTS = {part.__name__: part for part in (mixture, baseline, soccer, warm_start)}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        report(PARTS[name]())
