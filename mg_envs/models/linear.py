"""Linear Markov games: Assumption 2.1 of the PMVI paper."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs._support.checks import (
    PROBABILITY_TOLERANCE,
    as_floats,
    check_finite,
    check_shape,
    first,
    frozen,
    place,
)
from mg_envs._support.limits import check_memory
from mg_envs.models.dynamics import Dynamics
from mg_envs.models.game import Game
from mg_envs.models.options import GameOptions, common_horizon, n_steps

_BLOCK_ENTRIES = 2**22


class LinearGame(Game):
    """A game whose rewards φᵀθ_h and transitions φᵀμ_h(s') are linear in a cell's features φ.

    No table of size S × S is stored. Features and measures may have negative entries, as long as
    every φᵀμ_h is a distribution. The PMVI paper's bounds on their norms are not enforced.

    Args:
        features: the features φ of each cell, [S, A, B, d].
        theta: the weights of the rewards, [H, d], or [d] if they are the same at every step.
        mu: d measures over the next states, [H, d, S], or [d, S] if the same at every step.
        horizon: as in `TabularGame`.
        options: see `GameOptions`.
    """

    def __init__(
        self,
        features: ArrayLike,
        theta: ArrayLike,
        mu: ArrayLike,
        *,
        horizon: int | None = None,
        **options: Unpack[GameOptions],
    ) -> None:
        features = as_floats("features", features, "sabd")
        theta, mu = as_floats("theta", theta, "hd", "d"), as_floats("mu", mu, "hds", "ds")
        n_states, dimension = len(features), features.shape[-1]
        why = f"features have {n_states} states and dimension {dimension}"
        check_shape("theta", theta.shape, (*theta.shape[:-1], dimension), why)
        check_shape("mu", mu.shape, (*mu.shape[:-2], dimension, n_states), why)
        horizon = common_horizon(horizon, theta=n_steps(theta, 2), mu=n_steps(mu, 3))
        super().__init__(horizon, features.shape[:3], theta.ndim == 1 and mu.ndim == 2, options)
        features[~self.spaces.playable()] = 0.0
        check_finite("features", features, "sabd")
        check_finite("theta", theta, "hd")
        check_finite("mu", mu, "hds")
        self.features = frozen(features)
        self.theta = np.broadcast_to(theta, (self.spaces.stages, dimension))
        self.mu = np.broadcast_to(mu, (self.spaces.stages, dimension, n_states))
        self._mu_layers = frozen(mu.reshape(-1, dimension, n_states))
        self._flat_features = self.features.reshape(-1, dimension)
        self._check_distributions()
        layers = theta.reshape(-1, dimension)
        check_memory("The table of rewards", 16 * len(layers) * len(self._flat_features))
        self._set_rewards((layers @ self._flat_features.T).reshape(-1, *features.shape[:3]))

    def expected_next(self, step: int, v_next: FloatArray, states: IntArray) -> FloatArray:
        # One product over the span of the states is quicker than copying out their features.
        begin = np.min(states, initial=self.n_states)
        span = self.features[begin : np.max(states, initial=0) + 1]
        expected = span.reshape(-1, span.shape[-1]) @ (self._measures(step) @ v_next)
        return expected.reshape(span.shape[:3]).take(states - begin, axis=0)

    def transition_matrix(self, step: int) -> sparse.csr_array:
        check_memory("The transitions", 32 * len(self._flat_features) * self.n_states)
        matrix = self._flat_features @ self._measures(step)
        # Signed features cancel only up to rounding.
        return sparse.csr_array(matrix * (matrix > 1e-14))

    def chain(self, joint: FloatArray) -> LinearOperator:
        played = self.discount * np.einsum("sab,sabd->sd", joint, self.features)
        return aslinearoperator(played) @ aslinearoperator(self.mu[0])

    @cached_property
    def dynamics(self) -> Dynamics:
        cumulative = np.cumsum(self._mu_layers, axis=2).transpose(0, 2, 1)
        return Dynamics(
            rewards=self._reward_layers,
            offsets=frozen(np.empty(0, np.int64)),
            next_states=frozen(np.empty(0, np.int32)),
            cumulative=frozen(cumulative.flatten()),
            outcome_rewards=frozen(np.empty(0)),
            features=self._flat_features,
            terminal=self.terminal,
            transition_layers=len(self._mu_layers),
            noise=self.reward_noise,
        )

    def _measures(self, step: int) -> FloatArray:
        return self.mu[step if self.horizon else 0]

    def _known_structure(self) -> dict[str, Any]:
        return {"features": self.features, "linear": True}

    def _transition_arrays(self) -> Iterable[NDArray[Any]]:
        return self.features, self._mu_layers

    def _check_distributions(self) -> None:
        """Refuse a φᵀμ_h that is not a distribution, a block of cells at a time."""
        cells = np.flatnonzero(self.spaces.playable())
        signed = self.features.min() < 0 or self._mu_layers.min() < 0
        block_size = max(_BLOCK_ENTRIES // self.n_states, 1)

        def refusal(step: int, cell: int, fault: str) -> ValueError:
            index = (step, *np.unravel_index(cell, self.features.shape[:3]))
            return ValueError(
                f"{place('(features @ mu)', 'hsab', index)} {fault}. It is a valid distribution "
                "if, for example, each feature vector and each mu[h, i] is one."
            )

        for step, mu in enumerate(self._mu_layers):
            sums = (self._flat_features @ mu.sum(axis=1))[cells]
            if (wrong := np.abs(sums - 1) > PROBABILITY_TOLERANCE).any():
                (i,) = first(wrong)
                raise refusal(step, cells[i], f"sums to {sums[i]:.8g}, expected 1")
            for begin in range(0, len(cells) if signed else 0, block_size):
                block = cells[begin : begin + block_size]
                rows = self._flat_features[block] @ mu
                if rows.min() < -1e-9:
                    i, state = first(rows < -1e-9)
                    fault = f"gives state {state} the probability {rows[i, state]:g}"
                    raise refusal(step, block[i], fault)
