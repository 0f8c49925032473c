"""Play whole episodes in compiled code.

A few hundred episodes, called *lanes*, advance side by side, with one short loop for each part of
a step. Each step depends on the previous step of its own episode only, so the processor can
overlap the work of different lanes.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs._support.compiled import borrowed, compiled
from mg_envs.models.dynamics import Dynamics, borrowed_dynamics, pick, transition

Columns = tuple[NDArray[Any], ...]
"""A dataset's arrays, in the order of `COLUMNS`."""

Seeds = NDArray[np.uint64]

_MOST_LANES = 392
_SCRATCH_STEPS = 2**14


class PlayTables(NamedTuple):
    """The cumulative probabilities from which the first state and the actions are drawn."""

    start: FloatArray  # [S]
    actions: tuple[FloatArray, FloatArray]  # [pairs * layers * S * actions], or empty if uniform
    layers: int  # 1 if the policies ignore the step, and otherwise the horizon
    limit: int  # the most steps in an episode


def roll_out(
    dynamics: Dynamics,
    tables: PlayTables,
    numbers: IntArray,
    pairs: IntArray,
    seeds: Seeds,
    columns: Columns,
) -> IntArray:
    """Play episode `numbers[i]` with the policies `pairs[i]` and the seed `seeds[i]`.

    Return the episodes' lengths. Their rows go to the front of `columns`, unless those are empty.
    """
    width = min(_MOST_LANES, max(_SCRATCH_STEPS // tables.limit, 8))
    lanes = np.zeros((3, tables.limit + 1, width), np.int32)
    rewards, draws = np.empty((tables.limit, width)), np.zeros((4, width))
    lengths = np.full(len(numbers), tables.limit)
    _roll_out(
        dynamics, tables, numbers, pairs, seeds.copy(), columns, lengths, lanes, rewards, draws
    )
    return lengths


@compiled(error_model="numpy")
def _roll_out(
    dynamics: Dynamics,
    tables: PlayTables,
    numbers: IntArray,
    pairs: IntArray,
    seeds: Seeds,
    columns: Columns,
    lengths: IntArray,
    lanes: IntArray,
    rewards: FloatArray,
    draws: FloatArray,
) -> None:
    """Do the work of `roll_out`, with scratch arrays whose last axis is the lane.

    `lanes` holds the max actions, the min actions and the states at each step. Everything is one
    function because Numba compiles the same loops more slowly as separate kernels.
    """
    dynamics, start = borrowed_dynamics(dynamics), borrowed(tables.start)
    shape, (limit, width), layers, rows = dynamics.rewards.shape, rewards.shape, tables.layers, 0
    one: Any = np.int64(1)  # Passing a literal would compile the callee a second time.
    for begin in range(0, len(numbers), width):
        end = begin + width
        own_seeds, own_pairs, own_lengths = seeds[begin:end], pairs[begin:end], lengths[begin:end]
        count = live = len(own_seeds)
        _draw(own_seeds, draws, one)
        for i in range(count):
            lanes[2, 0, i] = pick(start, one - 1, shape[1], draws[0, i])
        for step in range(limit):
            _draw(own_seeds, draws, 4 if dynamics.noise else 3)
            now, later, layer = lanes[2, step], lanes[2, step + 1], step if layers > 1 else 0
            for player in range(2):
                table, n = borrowed(tables.actions[player]), shape[2 + player]
                chosen, own_draws = lanes[player, step], draws[player]
                if len(table):
                    for i in range(count):
                        first = ((own_pairs[i] * layers + layer) * shape[1] + now[i]) * n
                        chosen[i] = pick(table, first, first + n, own_draws[i]) - first
                else:
                    for i in range(count):
                        chosen[i] = np.int32(own_draws[i] * n)
            a, b, earned = lanes[0, step], lanes[1, step], rewards[step]
            for i in range(count):
                if step < own_lengths[i]:
                    later[i], earned[i] = transition(
                        dynamics, step, now[i], a[i], b[i], draws[2, i], draws[3, i]
                    )
                    if dynamics.terminal[np.uint32(later[i])]:
                        own_lengths[i] = step + 1
                        live -= 1
            if live == 0:
                break
        episodes, steps, states, max_actions, min_actions, paid, next_states, terminal = columns
        for i in range(count if len(episodes) else 0):
            number = numbers[begin + i]
            for h in range(own_lengths[i]):
                row = np.uint64(rows + h)
                episodes[row], steps[row], paid[row] = number, h, rewards[h, i]
                max_actions[row], min_actions[row] = lanes[0, h, i], lanes[1, h, i]
                states[row], next_states[row] = lanes[2, h, i], lanes[2, h + 1, i]
                terminal[row] = False
            rows += own_lengths[i]
            terminal[rows - 1] = dynamics.terminal[next_states[rows - 1]]


@compiled()
def _draw(seeds: Seeds, draws: FloatArray, count: int) -> None:
    """Fill the first `count` rows of `draws` by advancing each lane's SplitMix64 generator.

    A NumPy generator would cost as much as all the rest of a step.
    """
    for k in range(count):
        for i in range(len(seeds)):
            bits = seeds[i] = seeds[i] + np.uint64(0x9E3779B97F4A7C15)
            bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            draws[k, i] = np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53
