"""How often the bounds of `ActiveMinimax` are false, in the tightest games that can be built.

python -m benchmarks.online_bounds [KIND ...]

In each game one coin decides the return, so the bounds are an interval for the coin's chance, and
no slack in the planning hides a false one. With delta = 0.9 they may be false in 90% of the runs.
"""

import sys
from dataclasses import replace

import numpy as np

from benchmarks.harness import Row, report
from benchmarks.online_regret import curves
from mg_agents import ActiveMinimax
from mg_envs import (
    RBF,
    GameEnv,
    KernelMixtureGame,
    LinearGame,
    LinearMixtureGame,
    TabularGame,
    collect,
    solve,
)
from mg_envs._support.progress import progress

RUNS, EPISODES, DELTA = 200, 40, 0.9
PRIZE, RANGE = np.array([0.0, 1.0]), {"reward_range": (0, 1)}
# Under a structure, max has this many identical actions. Each cell then has few rows of its own,
# so it is the structure's confidence set that gives the upper bound.
COPIES = 16


def cells(row, copies=1):
    """Return `row` for both states and all of max's actions, [2, copies, 1, ...]."""
    return np.tile(row, (2, copies, 1, *[1] * np.ndim(row)))


def prizes(copies=1):
    """State 1 pays 1, and state 0, where play starts, pays nothing."""
    return PRIZE[:, None, None].repeat(copies, axis=1)


def table(coin, **time):
    return TabularGame(prizes(), cells(coin), **(time or {"horizon": 2}), **RANGE)


def mixture(coin, error=0.0, **time):
    basis, deviation = [cells(face) for face in np.eye(2)], cells([-error / 2, error / 2])
    options = {"deviation": deviation, "misspecification": error, **RANGE}
    return LinearMixtureGame(basis, coin if time else [coin] * 2, prizes(), **time, **options)


def signed(coin):
    basis = [cells(row, COPIES) for row in ([0.5, 0.5], [-0.5, 0.5])]
    weights = [[1, coin[1] - coin[0]]] * 2
    return LinearMixtureGame(basis, weights, prizes(COPIES), norm_bound=2**0.5, **RANGE)


def kernel(coin):
    constant = RBF(1.0), cells([0.0], COPIES), np.zeros((1, 1)), np.zeros((2, 1, 2)), [coin] * 2
    return KernelMixtureGame(*constant, prizes(COPIES), norm_bound=1.0, **RANGE)


def linear(coin):
    features = np.eye(2)[:, None, None].repeat(COPIES, axis=1)
    return LinearGame(features, [PRIZE] * 2, [[coin] * 2] * 2, **RANGE)


def paid_by_the_coin(coin):
    return TabularGame(cells(PRIZE), cells(coin), horizon=1, reward_axes="sabs", **RANGE)


def begun_by_the_coin(coin):
    return TabularGame(prizes(), cells(coin), horizon=1, start=coin, **RANGE)


GAMES = {
    "table": table,
    "mixture": mixture,
    "misspecified": lambda coin: mixture(coin, 0.02),
    "signed": signed,
    "kernel": kernel,
    "linear": linear,
    "hidden-rewards": paid_by_the_coin,
    "discounted-table": lambda coin: table(coin, discount=0.3),
    "discounted-mixture": lambda coin: mixture(coin, discount=0.3),
    "unstated-start": begun_by_the_coin,
    "warm-start": mixture,
}


def run_once(kind: str, seed: int) -> tuple[bool, bool, float]:
    """Return whether a bound was false, whether the guarantee was given up, and the last width."""
    game = GAMES[kind](np.array([[0.5, 0.5], [0.9, 0.1]][seed % 2]))
    env, reports = GameEnv(game, reveal_rewards=kind != "hidden-rewards"), []
    known = replace(env.knowledge, start=None) if kind == "unstated-start" else None
    agent, value = ActiveMinimax(env, seed, delta=DELTA, knowledge=known), solve(game).value
    if kind == "warm-start":
        reports.append(agent.warm_start(collect(env, EPISODES, seed=seed)).chosen)
    reports.append(agent.learn(EPISODES, reports.append, show_progress=False).chosen)
    false = not all(r.lower - 1e-12 <= value <= r.upper + 1e-12 for r in reports)
    width = (agent.chosen.upper - agent.chosen.lower) / (reports[0].upper - reports[0].lower)
    return false, not agent.guaranteed, width


def one_coin(kind: str) -> Row:
    runs = [run_once(kind, seed) for seed in progress(range(RUNS), kind, unit=" runs")]
    false, lost, widths = map(np.array, zip(*runs, strict=True))
    detail = f"{false.sum()} false, {lost.sum()} without a guarantee; "
    detail += f"the last bounds are {np.median(widths):.2f} as wide as the first"
    job = f"One coin, {kind}, delta={DELTA}: share of runs that fail"
    return Row(job, float(np.mean(false | lost)), "", at_most=DELTA, detail=detail)


def random_mixtures() -> Row:
    small = {"n_states": 3, "horizon": 2, "dimension": 2}
    found = curves(ActiveMinimax, "LinearMixture-v0", RUNS, EPISODES, small)
    share = np.mean([curve.violations > 0 or not curve.guaranteed for curve in found])
    return Row(
        "Small mixtures, delta=0.05: share of runs that fail", float(share), "", at_most=0.05
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or [*GAMES, "random-mixtures"]:
        report([random_mixtures() if name == "random-mixtures" else one_coin(name)])
