"""Any matrix game."""

from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from mg_envs._support.checks import as_floats
from mg_envs.models.options import GameOptions
from mg_envs.models.tabular import TabularGame


def matrix(
    payoffs: ArrayLike = ((2.0, -1.0), (-1.0, 1.0)),
    horizon: int | None = 1,
    **options: Unpack[GameOptions],
) -> TabularGame:
    """The matrix game `payoffs` [A, B], which the row player maximises, played `horizon` times."""
    rewards = as_floats("payoffs", payoffs, "ab")[None]
    return TabularGame(rewards, np.ones((*rewards.shape, 1)), horizon=horizon, **options)
