"""The cost of a CCE-VTR episode: against plain NumPy, and as the run or the game grows.

python -m benchmarks.online_speed
"""

import subprocess
import sys
import time

import numpy as np
import torch
from scipy.optimize import linprog
from threadpoolctl import threadpool_limits

from benchmarks.harness import Row, duration, report, side_by_side, speedup
from benchmarks.online_regret import SMALL
from mg_agents import KernelCCEVTR, KernelCCEVTRPlus, NeuralCCEVTR
from mg_envs import make

USUAL = {"n_states": 10, "horizon": 5, "dimension": 5}
LARGE = {"n_states": 50, "n_max_actions": 5, "n_min_actions": 5, "horizon": 8, "dimension": 10}

_PEAK_MEMORY = """
import resource, sys, mg_agents, mg_envs
mg_agents.KernelCCEVTR(mg_envs.make("KernelMixture-v0"), seed=0).learn(20_000, show_progress=False)
unit = 1 if sys.platform == "darwin" else 1024
print(unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def linprog_cce(upper, lower):
    """Return the CCE that minimises E[upper - lower], by Appendix H's linear program."""
    rows, columns = upper.shape
    regrets = [(upper[a] - upper).ravel() for a in range(rows)]
    regrets += [(lower - lower[:, [b]]).ravel() for b in range(columns)]
    cost, zeros = (upper - lower).ravel(), np.zeros(len(regrets))
    joint = linprog(cost, regrets, zeros, np.ones((1, upper.size)), [1.0]).x.clip(min=0)
    return joint / joint.sum()


def plain_agent(env, episodes, radius_scale):
    """Run Algorithm 1 in NumPy with one `linprog` a state; return each episode's (lower, upper)."""
    rewards, basis = env.knowledge.rewards, env.knowledge.mixture.basis
    (horizon, states, _, columns), size, unit = rewards.shape, len(basis), np.abs(rewards).max()
    grams, sums = np.tile(np.eye(size), (horizon, 2, 1, 1)), np.zeros((horizon, 2, size))
    rng, bounds = np.random.default_rng(0), []
    for episode in range(episodes):
        values, joints, features = np.zeros((horizon + 1, 2, states)), {}, {}
        for h in reversed(range(horizon)):
            q = []
            for side, sign in enumerate((1, -1)):
                phi = np.moveaxis(basis @ values[h + 1, side], 0, -1) / np.sqrt(size)
                inverse = np.linalg.inv(grams[h, side])
                log_det = np.linalg.slogdet(grams[h, side])[1]
                square = 2 * log_det + 2 + 4 * np.log(2 * horizon / 0.05) + 2 * size / horizon**2
                bonus = (
                    radius_scale * horizon * np.sqrt(square * np.sum(phi @ inverse * phi, axis=-1))
                )
                estimate = rewards[h] / unit + phi @ inverse @ sums[h, side] + sign * bonus
                q.append(estimate.clip(-horizon, horizon))
                features[h, side] = phi
            for s in range(states):
                joints[h, s] = linprog_cce(q[0][s], q[1][s])
                values[h, :, s] = [joints[h, s] @ side[s].ravel() for side in q]
        bounds.append(unit * values[0, ::-1, 0])
        s = env.reset(seed=episode)[1]["player_0"]["state"]
        for h in range(horizon):
            a, b = divmod(rng.choice(len(joints[h, s]), p=joints[h, s]), columns)
            after = env.step({"player_0": a, "player_1": b})[4]["player_0"]["state"]
            for side in range(2):
                phi = features[h, side][s, a, b]
                grams[h, side] += np.outer(phi, phi)
                sums[h, side] += phi * values[h + 1, side, after]
            s = after
    return np.array(bounds)


def learning(kind, env, episodes):
    return lambda: kind(env, seed=0).learn(episodes, show_progress=False)


def cpu_seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def against_numpy(name, sizes, episodes):
    env, count = make("LinearMixture-v0", **sizes), episodes // 100
    # With no bonus the first plan has one value, however ties between CCEs are broken.
    ours = KernelCCEVTR(env, radius="paper", radius_scale=0).learn(1, show_progress=False).chosen
    np.testing.assert_allclose(plain_agent(env, 1, 0.0)[0], (ours.lower, ours.upper), atol=1e-6)
    kinds = KernelCCEVTR, KernelCCEVTRPlus
    works = (learning(kind, env, episodes) for kind in kinds)
    peer, *times = side_by_side(lambda: plain_agent(env, count, 0.05), *works, repeats=3)
    for kind, own in zip(kinds, times, strict=True):
        job = f"{kind.__name__} episode, {name}, v NumPy with linprog"
        yield speedup(job, own / episodes, peer / count, 200)


def longer_run(kind, id, sizes, episodes):
    """Ten short runs stand against one long one, so that a busy spell is as likely in either."""
    env = make(id, **sizes)
    once = learning(kind, env, episodes)
    works = lambda: [once() for _ in range(10)], learning(kind, env, 10 * episodes)
    once()
    short, long = (cpu_seconds(work) for work in works)
    job = f"{kind.__name__}, {id}, time for 10x the episodes"
    return Row(job, 10 * long / short, at_most=12, detail=f"from {episodes:,}")


def larger_games(kind, sizes, episodes):
    """A plan reads H - 1 tables [d, S, A, B, S]. Each bound is their growth, plus a fifth."""
    changes = [{}, *({name: 10 * size} for name, size in sizes.items())]
    works = (learning(kind, make("LinearMixture-v0", **sizes | c), episodes) for c in changes)
    usual, *times = np.array(side_by_side(*works, repeats=2)) / episodes
    for (name, size), larger in zip(sizes.items(), times, strict=True):
        limit = {"n_states": 100, "dimension": 10, "horizon": (10 * size - 1) / (size - 1)}[name]
        job = f"{kind.__name__} episode, time for 10x {name}"
        detail = f"{duration(usual)} to {duration(larger)}"
        yield Row(job, larger / usual, at_most=round(1.2 * limit), detail=detail)


@threadpool_limits.wrap(1)
def run() -> list[Row]:
    torch.set_num_threads(1)  # Idle threads spin, which CPU time would count.
    peak = float(subprocess.check_output([sys.executable, "-c", _PEAK_MEMORY]))
    return [
        *against_numpy("mixture", {}, 2000),
        *against_numpy("S=50, 5x5", LARGE, 300),
        longer_run(KernelCCEVTR, "KernelMixture-v0", {}, 1000),
        longer_run(KernelCCEVTRPlus, "KernelMixture-v0", {}, 500),
        longer_run(KernelCCEVTRPlus, "LinearMixture-v0", {}, 1000),
        longer_run(NeuralCCEVTR, "LinearMixture-v0", SMALL, 200),
        *larger_games(KernelCCEVTRPlus, USUAL, 300),
        *larger_games(NeuralCCEVTR, SMALL, 10),
        Row("KernelCCEVTR, KernelMixture-v0, memory after 20,000", peak / 1e9, "GB", at_most=1),
    ]


if __name__ == "__main__":
    report(run())
