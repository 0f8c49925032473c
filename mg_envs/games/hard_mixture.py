"""The hard linear mixture of Zhou, Gu and Szepesvári (2021), with an idle opponent."""

import numpy as np

from mg_envs._support.arrays import Seed
from mg_envs._support.checks import whole_number
from mg_envs._support.limits import MAX_ACTIONS, check_memory, check_size
from mg_envs.models.mixture import LinearMixtureGame


def hard_mixture(
    horizon: int = 5, dimension: int = 4, episodes: int = 100, seed: Seed = 0
) -> LinearMixtureGame:
    """A chain whose best actions are too nearly equal to find within `episodes` episodes.

    Max picks a ∈ {-1, 1}^(d-1). From state i < H it jumps to the paying state H + 1 with
    probability q + Δ⟨μ_h, a⟩, and otherwise goes on to i + 1. Here q = 1/H,
    Δ = √(q / (32 · episodes)), and μ_h holds hidden signs. Min's two actions change nothing.
    """
    horizon = whole_number("horizon", horizon, 2)
    dimension = whole_number("dimension", dimension, 2)
    if dimension > MAX_ACTIONS.bit_length():
        raise ValueError(
            f"dimension is {dimension}, and 2^{dimension - 1} actions are past the limit of "
            f"{MAX_ACTIONS:,}. Use at most {MAX_ACTIONS.bit_length()}."
        )
    episodes = whole_number("episodes", episodes, -(-((dimension - 1) ** 2) * horizon // 2))
    states, actions, paying = horizon + 2, 2 ** (dimension - 1), horizon + 1
    check_size(horizon, states, actions, 2)
    check_memory("The mixture", (48 * dimension + 128 * horizon) * states**2 * actions)

    signs = 2.0 * ((np.arange(actions) >> np.arange(dimension - 1)[:, None]) & 1) - 1
    jump = np.vstack([np.full(actions, 1 / horizon), signs / np.sqrt(32 * horizon * episodes)])
    basis = np.zeros((dimension, states, actions, 2, states))
    for state in range(horizon):
        basis[:, state, :, :, paying] = jump[..., None]
        basis[:, state, :, :, state + 1] = -jump[..., None]
        basis[0, state, :, :, state + 1] += 1
    basis[0, horizon, ..., horizon] = basis[0, paying, ..., paying] = 1
    hidden = np.random.default_rng(seed).choice([-1.0, 1.0], (horizon, dimension - 1))
    rewards = np.zeros((states, actions, 2))
    rewards[paying] = 1
    weights = np.column_stack([np.ones(horizon), hidden])
    return LinearMixtureGame(basis, weights, rewards, norm_bound=np.sqrt(dimension))
