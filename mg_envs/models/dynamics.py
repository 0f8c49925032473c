"""The compiled sampler of transitions, which the environments and `collect` all use."""

from typing import NamedTuple

import numpy as np

from mg_envs._support.arrays import BoolArray, FloatArray, IntArray
from mg_envs._support.compiled import borrowed, compiled

_SHORT = 12
"""Up to this many entries, a linear scan is faster than a binary search."""


class Dynamics(NamedTuple):
    """The arrays that `transition` samples from.

    A *layer* is the table of one step. There are H layers, or one if the game is stationary.
    A tabular game lists each cell's outcomes. A linear game leaves `offsets` empty, since its
    cumulative distribution function is `features[s, a, b] · cumulative[layer, s']`.
    """

    rewards: FloatArray  # means, [layers, S, A, B]
    offsets: IntArray  # where each cell's outcomes begin, [layers * S * A * B + 1]
    next_states: IntArray  # [outcomes]
    cumulative: FloatArray  # within each cell, [outcomes]; if linear, [layers * S * d]
    outcome_rewards: FloatArray  # [outcomes], or empty where the cell alone decides the reward
    features: FloatArray  # [S * A * B, d], or empty
    terminal: BoolArray  # [S]
    transition_layers: int
    noise: float


@compiled(inline="always")
def borrowed_dynamics(dynamics: Dynamics) -> Dynamics:
    """Return `dynamics` with `borrowed` arrays, for a kernel that calls `transition` in a loop."""
    return Dynamics(
        borrowed(dynamics.rewards),
        borrowed(dynamics.offsets),
        borrowed(dynamics.next_states),
        borrowed(dynamics.cumulative),
        borrowed(dynamics.outcome_rewards),
        borrowed(dynamics.features),
        borrowed(dynamics.terminal),
        dynamics.transition_layers,
        dynamics.noise,
    )


@compiled(forceinline=True)
def pick(cumulative: FloatArray, begin: int, end: int, draw: float) -> int:
    """Return the first index in [begin, end) whose running sum exceeds `draw`, or the last."""
    last = end - 1
    while last - begin > _SHORT:
        middle = (begin + last) >> 1
        if cumulative[np.uint64(middle)] <= draw:
            begin = middle + 1
        else:
            last = middle
    # Counting avoids a branch on the random draw, which the processor could not predict.
    passed = 0
    for i in range(_SHORT):
        if begin + i >= last:
            break
        passed += cumulative[np.uint64(begin + i)] <= draw
    return begin + passed


def cumulated(probabilities: FloatArray) -> FloatArray:
    """Return running sums along the last axis that reach exactly 1 at the last possible entry."""
    sums = np.cumsum(probabilities, axis=-1)
    return sums / sums[..., -1:]


@compiled(inline="always")
def transition(
    dynamics: Dynamics, step: int, state: int, a: int, b: int, draw: float, noise_draw: float
) -> tuple[int, float]:
    """Return the next state and the reward, from two uniform draws. Actions must be legal."""
    reward_layers, n_states, n_max, n_min = dynamics.rewards.shape
    layer = step if dynamics.transition_layers > 1 else 0
    cell = (state * n_max + a) * n_min + b
    outcome = 0
    if dynamics.offsets.size:
        row = np.uint64(layer * n_states * n_max * n_min + cell)
        begin, end = dynamics.offsets[row], dynamics.offsets[row + np.uint64(1)]
        outcome = pick(dynamics.cumulative, begin, end, draw)
        next_state = np.int64(dynamics.next_states[np.uint64(outcome)])
    else:
        dimension = dynamics.features.shape[1]
        next_state, size = np.int64(0), n_states
        while size > 1:
            half = size >> 1
            begin = (layer * n_states + next_state + half - 1) * dimension
            below = _dot(dynamics.features, cell, dynamics.cumulative, begin)
            next_state += half * (below <= draw)
            size -= half
    if dynamics.outcome_rewards.size:
        reward = dynamics.outcome_rewards[np.uint64(outcome)]
    else:
        reward = dynamics.rewards[step if reward_layers > 1 else 0, state, a, b]
    return int(next_state), reward + dynamics.noise * (2 * noise_draw - 1)


@compiled(forceinline=True, fastmath={"reassoc", "contract"})
def _dot(features: FloatArray, cell: int, cumulative: FloatArray, begin: int) -> float:
    total = 0.0
    for i in range(features.shape[1]):
        total += features[np.uint64(cell), i] * cumulative[np.uint64(begin + i)]
    return total
