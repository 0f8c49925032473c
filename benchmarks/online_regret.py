"""Regret, final gaps and coverage of the CCE-VTR agents, with default settings.

python -m benchmarks.online_regret

Run i plays the game drawn with seed i. Regrets and gaps are shares of those of uniform play.
"""

import numpy as np

from benchmarks.harness import Row, report
from mg_agents import KernelCCEVTR, KernelCCEVTRPlus, NeuralCCEVTR, measure_regret
from mg_envs import make
from mg_envs._support.progress import progress

LOW_VARIANCE = {"horizon": 10, "concentration": 0.02, "weight_concentration": 0.05}
SMALL = {"n_states": 4, "horizon": 3, "dimension": 3}


def curves(kind, id, runs, episodes, sizes=None, **settings):
    found = []
    for seed in progress(range(runs), f"{kind.__name__} on {id}", unit=" runs"):
        env = make(id, seed=seed, **sizes or {})
        agent = kind(env, seed=seed, **settings)
        found.append(measure_regret(agent, env, episodes, show_progress=False))
    return found


def summary(job, shares, at_most=None):
    detail = f"{len(shares)} games, {min(shares):.3f} to {max(shares):.3f}"
    detail += f", standard error {np.std(shares, ddof=1) / np.sqrt(len(shares)):.2g}"
    return Row(job, float(np.mean(shares)), "", at_most=at_most, detail=detail)


def no_data(job, found):
    shares = [curve.no_data_gap / curve.uniform_gap for curve in found]
    return summary(f"{job}: told rewards, no data", shares)


def regret(job, found, episodes, at_most=None):
    shares = [curve.gaps[:episodes].mean() / curve.uniform_gap for curve in found]
    return summary(f"{job}: regret, T={episodes:,}", shares, at_most)


def final_gap(job, found, at_most=None):
    shares = [curve.gaps[curve.bounds.argmin()] / curve.uniform_gap for curve in found]
    return summary(f"{job}: chosen gap, T={len(found[0].gaps):,}", shares, at_most)


def failures(job, found, at_most=None):
    share = float(np.mean([curve.violations > 0 for curve in found]))
    detail = f"{len(found)} runs of {len(found[0].gaps):,} episodes"
    return Row(f"{job}: runs with a failed bound", share, "", at_most=at_most, detail=detail)


def run() -> list[Row]:
    rows, quiet = [], []
    for kind in (KernelCCEVTR, KernelCCEVTRPlus):
        name = kind.__name__
        long = curves(kind, "LinearMixture-v0", 10, 20_000)
        wrong = curves(kind, "MisspecifiedMixture-v0", 10, 2000)
        quiet.append(curves(kind, "LinearMixture-v0", 5, 5000, LOW_VARIANCE))
        rows += [
            no_data("Linear mixture", long),
            no_data("Low variance", quiet[-1]),
            no_data("Misspecified", wrong),
            regret(name, long, 2000, 0.4),
            regret(name, long, 20_000, 0.1),
            failures(name, curves(kind, "LinearMixture-v0", 200, 1000), 0.05),
            regret(
                f"{name}, paper", curves(kind, "LinearMixture-v0", 5, 2000, radius="paper"), 2000
            ),
            regret(f"{name}, low variance", quiet[-1], 5000),
            regret(f"{name}, misspecified", wrong, 2000),
            failures(f"{name}, misspecified", wrong, 0.05),
        ]
    ratios = [plus.regret[-1] / plain.regret[-1] for plain, plus in zip(*quiet, strict=True)]
    rows.append(summary("Low variance: regret of KernelCCEVTRPlus / KernelCCEVTR", ratios, 0.8))
    for kernel in ("rbf", "matern"):
        found = curves(KernelCCEVTR, "KernelMixture-v0", 5, 5000, {"kernel": kernel})
        rows += [no_data(kernel, found), final_gap(f"KernelCCEVTR, {kernel}", found, 0.25)]
    found = curves(NeuralCCEVTR, "LinearMixture-v0", 5, 1000, SMALL)
    return [
        *dict.fromkeys(rows),
        no_data("Small game", found),
        final_gap("NeuralCCEVTR, small game", found, 0.25),
    ]


if __name__ == "__main__":
    report(run())
