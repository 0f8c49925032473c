"""Games whose transitions are an unknown combination of known tables."""

from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from mg_envs._support.arrays import FloatArray
from mg_envs._support.checks import (
    PROBABILITY_TOLERANCE,
    as_floats,
    check_finite,
    check_shape,
    frozen,
)
from mg_envs._support.limits import check_memory
from mg_envs.models.options import GameOptions, check_reward_axes, common_horizon, n_steps
from mg_envs.models.tabular import TabularGame
from mg_envs.spec.mixtures import LinearMixture, Mixture


class MixtureGame(TabularGame):
    """A tabular game that tells learners the family to which its transitions belong."""

    mixture: Mixture

    def _known_structure(self) -> dict[str, Any]:
        return {**super()._known_structure(), "mixture": self.mixture}


class LinearMixtureGame(MixtureGame):
    """A game with the transitions P_h(s' | s, a, b) = Σ_i weights[h, i] · basis[i, s, a, b, s'].

    Learners are told the basis, the rewards and a bound B on the norm of the weights, but not the
    weights. If the basis's rows sum to 1 and no weight is negative, they are also told that.

    Args:
        basis: [d, S, A, B, S]. Entries may be negative, as long as the sum is a distribution.
        weights: [H, d], or [d] at every step.
        rewards: the max player's mean rewards, [H, S, A, B], or [S, A, B] at every step.
        horizon: as in `TabularGame`.
        norm_bound: B, at least the norm of each step's weights. By default it is 1 for probability
            vectors, and otherwise the largest norm rounded up to a power of two.
        deviation: a table [H, S, A, B, S] or [S, A, B, S] whose rows sum to zero. It is added to
            the transitions, and hidden from learners.
        misspecification: a bound ι on the L1 norm of each row of `deviation`. Learners are told it.
        options: see `GameOptions`.
    """

    def __init__(
        self,
        basis: ArrayLike,
        weights: ArrayLike,
        rewards: ArrayLike,
        *,
        horizon: int | None = None,
        norm_bound: float | None = None,
        deviation: ArrayLike | None = None,
        misspecification: float = 0.0,
        **options: Unpack[GameOptions],
    ) -> None:
        basis = as_floats("basis", basis, "dsabs")
        weights = as_floats("weights", weights, "hd", "d")
        rewards = as_floats("rewards", rewards, "hsab", "sab")
        remedy = "For rewards by step, give the weights by step too. Otherwise pass mean rewards."
        check_reward_axes(rewards, weights.ndim == 2, remedy)
        rows = (*rewards.shape[-3:], rewards.shape[-3])
        check_shape("basis", basis.shape, (weights.shape[-1], *rows), "a table for each weight")
        check_finite("weights", weights, "hi")
        horizon = common_horizon(horizon, weights=n_steps(weights, 2), rewards=n_steps(rewards, 4))
        check_memory("The transitions", 64 * weights[..., 0].size * basis[0].size)
        transitions = np.tensordot(weights, basis, axes=1)
        if deviation is not None:
            deviation = as_floats("deviation", deviation, "hsabs", "sabs")
            expected = (horizon or 1, *rows)[-deviation.ndim :]
            check_shape("deviation", deviation.shape, expected, "it is added to the transitions")
            transitions = transitions + deviation
        super().__init__(rewards, transitions, horizon=horizon, **options)

        playable = self.spaces.playable()
        basis[:, ~playable] = 0.0
        errors = np.zeros(1) if deviation is None else deviation[..., playable, :]
        _check_deviation(errors, misspecification)
        sums = basis[:, playable].sum(axis=-1)
        convex = bool(weights.min() >= 0 and np.abs(sums - 1).max() <= PROBABILITY_TOLERANCE)
        norm = float(np.linalg.norm(weights, axis=-1).max())
        bound = stated_norm_bound(norm, 1.0 if convex and norm_bound is None else norm_bound)
        self.weights: FloatArray = frozen(weights)
        self.mixture = LinearMixture(
            basis=basis, convex=convex, norm_bound=bound, misspecification=float(misspecification)
        )


def stated_norm_bound(norm: float, given: float | None) -> float:
    """Return the B that learners are told. Rounding up keeps the default from revealing ‖θ‖."""
    if given is None:
        return float(2.0 ** np.ceil(np.log2(norm)))
    if not norm * (1 - 2 * PROBABILITY_TOLERANCE) <= given < np.inf:
        raise ValueError(
            f"norm_bound is {given}, but the parameter has norm {norm:.6g}. Guarantees rest on it: "
            "pass a finite bound that holds, or leave it out."
        )
    return float(given)


def _check_deviation(rows: FloatArray, misspecification: float) -> None:
    if (worst := np.abs(rows.sum(axis=-1)).max()) > PROBABILITY_TOLERANCE:
        raise ValueError(f"A row of deviation sums to ±{worst:.6g}, expected 0. Subtract its mean.")
    distance = np.abs(rows).sum(axis=-1).max()
    if not distance * (1 - 1e-12) <= misspecification < np.inf:
        raise ValueError(
            f"misspecification is {misspecification}, but the transitions lie {distance:.6g} from "
            "the mixture in L1 norm. Guarantees rest on it: pass a finite bound that holds."
        )
