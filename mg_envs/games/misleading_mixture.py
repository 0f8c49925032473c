"""A misspecified mixture whose model prefers the wrong actions."""

import numpy as np

from mg_envs._support.arrays import Seed
from mg_envs._support.limits import check_size
from mg_envs.models.mixture import LinearMixtureGame


def misleading_mixture(
    horizon: int = 5, misspecification: float = 0.2, seed: Seed = 0
) -> LinearMixtureGame:
    """A two-state mixture whose known tables all prefer the wrong actions.

    State 1 pays 1, and comes next with a probability near one half. Every table of the basis adds
    ι (a - b) / 4 to that probability, and the true game subtracts as much. So any fit of the basis
    plays a = b = 1, whose duality gap is ι (H - 1) / 2.
    """
    if not 0 <= misspecification <= 1:
        raise ValueError(f"misspecification is {misspecification}, expected a number from 0 to 1.")
    check_size(horizon, 2, 2, 2)
    tilt = misspecification / 4 * np.broadcast_to([[0.0, -1.0], [1.0, 0.0]], (2, 2, 2))
    chances = np.array([0.475, 0.525])[:, None, None, None] + tilt
    return LinearMixtureGame(
        np.stack([1 - chances, chances], axis=-1),
        np.random.default_rng(seed).dirichlet(np.ones(2), horizon),
        np.broadcast_to([[[0.0]], [[1.0]]], (2, 2, 2)),
        deviation=np.stack([2 * tilt, -2 * tilt], axis=-1),
        misspecification=misspecification,
    )
