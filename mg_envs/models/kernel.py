"""Games whose transitions lie in a reproducing kernel Hilbert space."""

from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from mg_envs._support.checks import as_floats, check_finite, check_shape
from mg_envs._support.limits import check_memory
from mg_envs.models.mixture import MixtureGame, stated_norm_bound
from mg_envs.models.options import GameOptions
from mg_envs.spec.kernels import Kernel, checked_gram
from mg_envs.spec.mixtures import KernelMixture, checked_state_gram


class KernelMixtureGame(MixtureGame):
    """A mixture game whose transitions are smooth functions of the cell z = (s, a, b).

        P_h(s' | z) = offsets[h, s'] + Σ_j kernel(points[z], centres[j]) · coefficients[h, j, s']

    Learners are told the kernels, the points, the rewards and a bound B on ‖θ_h‖, but not the
    centres, the coefficients or the offsets. With G = state_gram and K the centres' Gram matrix,
    ‖θ_h‖² ≤ offsets_hᵀ G⁻¹ offsets_h + tr(G⁻¹ coefficients_hᵀ K coefficients_h).

    Args:
        kernel: `RBF`, `Matern`, or any function from points [n, k] and [m, k] to a Gram matrix.
        points: the point of each cell in the kernel's space, [S, A, B, k].
        centres, coefficients, offsets: arrays of shape [J, k], [H, J, S] and [H, S].
        rewards: the max player's mean rewards, [H, S, A, B], or [S, A, B] at every step.
        state_gram: a positive definite kernel on next states, [S, S]. By default the identity.
        norm_bound: B. By default it is the largest norm, rounded up to a power of two.
        options: see `GameOptions`.
    """

    def __init__(
        self,
        kernel: Kernel,
        points: ArrayLike,
        centres: ArrayLike,
        coefficients: ArrayLike,
        offsets: ArrayLike,
        rewards: ArrayLike,
        *,
        state_gram: ArrayLike | None = None,
        norm_bound: float | None = None,
        **options: Unpack[GameOptions],
    ) -> None:
        points, centres = as_floats("points", points, "sabk"), as_floats("centres", centres, "jk")
        coefficients = as_floats("coefficients", coefficients, "hjs")
        offsets = as_floats("offsets", offsets, "hs")
        *shape, size = points.shape
        horizon, states = len(offsets), shape[0]
        check_finite("points", points, "sabk")
        check_shape("centres", centres.shape, (len(centres), size), "as wide as `points`")
        check_shape("offsets", offsets.shape, (horizon, states), "one for each next state")
        why = "one for each step, centre and next state"
        check_shape("coefficients", coefficients.shape, (horizon, len(centres), states), why)
        cells = points.reshape(-1, size)
        check_memory("The transitions", len(cells) * (64 * horizon * states + 24 * centres.size))

        transitions = offsets[:, None] + checked_gram(kernel, cells, centres) @ coefficients
        super().__init__(rewards, transitions.reshape(horizon, *shape, states), **options)

        gram = checked_state_gram(np.eye(states) if state_gram is None else state_gram, states)
        inverse, centre_gram = np.linalg.inv(gram), checked_gram(kernel, centres, centres)
        squares = np.sum(offsets @ inverse * offsets, axis=1)
        squares += np.sum(coefficients @ inverse * (centre_gram @ coefficients), axis=(1, 2))
        bound = stated_norm_bound(float(np.sqrt(squares.max())), norm_bound)
        self.mixture = KernelMixture(
            kernel=kernel, points=points, state_gram=gram, norm_bound=bound
        )
