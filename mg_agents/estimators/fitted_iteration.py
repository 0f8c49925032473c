"""Training one network on the minimax targets of a game with continuous states."""

import math

import numpy as np

from mg_agents import tuning
from mg_agents.estimators.ensemble import Ensemble, Training
from mg_agents.estimators.feature_maps import ViewFeatures
from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs._support.progress import progress
from mg_envs.data.dataset import Dataset
from mg_envs.planning.rules import Nash
from mg_envs.solvers.matrix import solve_matrix_game
from mg_envs.spec.knowledge import Knowledge

_MOST_FLOATS, _MOST_HEADS = 2**22, 32


def train_on_points(
    known: Knowledge, data: Dataset, pooled: bool, training: Training, rng: np.random.Generator
) -> Ensemble:
    """Return one network after fitted minimax Q-iteration, whose `basis` then suits the values.

    Each sweep solves the next states of a fresh sample of rows, and trains on r + discount · V(s').
    Each step has an output head. If there are many steps, neighbouring ones share a head.
    """
    n_max, n_min = known.shape[1:]
    endless = looks_ahead(known, pooled)
    heads = 1 if endless else min(known.stages, _MOST_HEADS)
    points, next_points = (x.reshape(len(data), -1) for x in (data.states, data.next_states))
    width = known.features.layout.width if isinstance(known.features, ViewFeatures) else None
    states, next_states = points[:, :width], next_points[:, :width]
    network = Ensemble(states, (heads * n_max, n_min), training, rng, members=1, waves=False)
    sweeps = math.ceil(min(known.horizon or math.inf, 3 * known.steps_left(), tuning.MOST_SWEEPS))
    passes = tuning.FEATURE_EPOCHS / tuning.UPDATES_A_STEP * len(data) / tuning.MEMBER_BATCH
    updates = math.ceil(training.updates * min(tuning.FEATURE_UPDATES, passes) / sweeps)
    size = min(len(data), updates * tuning.MEMBER_BATCH, _MOST_FLOATS // (heads * n_max * n_min))

    for sweep in progress(range(sweeps), "Learning features", unit=" sweeps"):
        rows = rng.choice(len(data), max(size, 1), replace=False)
        targets = data.rewards[rows].astype(np.float64)
        any_step = rng.integers(known.stages, size=len(rows))  # A pooled row informs every step.
        steps = any_step if pooled or data.steps is None else data.steps[rows]
        goes_on = ~data.terminal[rows] & (endless or steps + 1 < known.stages)
        if sweep and len(going := rows[goes_on]):
            payoffs = network.predict(next_states[going]).reshape(-1, heads, n_max, n_min)
            payoffs = payoffs[np.arange(len(going)), head_of(known, heads, steps[goes_on] + 1)]
            targets[goes_on] += known.discount * values_at(known, payoffs, next_points[going])
        table, weights = np.zeros((2, len(rows), heads * n_max, n_min))
        lines = head_of(known, heads, steps) * n_max + data.max_actions[rows]
        cells = np.arange(len(rows)), lines, data.min_actions[rows]
        table[cells], weights[cells] = targets, 1.0
        network.fit(states[rows], table, weights[None], updates)
    return network


def looks_ahead(known: Knowledge, pooled: bool) -> bool:
    """Return whether one Q serves every step, as it must for a policy that is not told the step."""
    return known.horizon is None or (pooled and known.sides is not None)


def head_of(known: Knowledge, heads: int, steps: IntArray | int) -> IntArray:
    """Return which of the network's payoff matrices belongs to each step."""
    return np.minimum(np.asarray(steps, np.int64) * heads // known.stages, heads - 1)


def values_at(known: Knowledge, payoffs: FloatArray, points: FloatArray) -> FloatArray:
    """Return the values of the legal submatrices at some points, clipped to the values' range."""
    if isinstance(known.features, ViewFeatures):
        masks = known.features.layout.legal(points)
    else:
        masks = Nash(known).masks(np.zeros(len(points), np.int64))
    return np.clip(solve_matrix_game(payoffs, *masks).value, *known.value_range())
