"""What a learner may know of a mixture game: everything but the parameter θ.

In a mixture game P_h(s' | z) = ⟨φ(s' | z), θ_h⟩, where z = (s, a, b) is a *cell*. Cells are
numbered as in `rewards[h].ravel()`. Nothing here refers to the true transitions.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs._support.checks import as_floats, check_finite, check_shape, frozen, settle
from mg_envs.spec.kernels import Kernel, checked_gram


@dataclass(frozen=True, eq=False, kw_only=True)
class Mixture(ABC):
    """A family of transitions. Pass it as `Knowledge.mixture`, with `Knowledge.rewards`."""

    norm_bound: float
    """B, with ‖θ_h‖ ≤ B at every step."""
    misspecification: float = 0.0
    """ι, with ‖P_h(· | z) - ⟨φ(· | z), θ_h⟩‖₁ ≤ ι in every cell, for a mixture that sums to 1."""

    def __post_init__(self) -> None:
        if not (0 < self.norm_bound < np.inf and 0 <= self.misspecification < np.inf):
            raise ValueError(
                f"norm_bound is {self.norm_bound} and misspecification is {self.misspecification}. "
                "Expected finite numbers, the first positive and the second at least 0."
            )

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The numbers of states and of each player's actions, (S, A, B)."""

    @abstractmethod
    def weighted_kernel(
        self, values: FloatArray, cells: IntArray, other_values: FloatArray, other_cells: IntArray
    ) -> FloatArray:
        """Return k_{V,V'}(z, z') = ⟨φ_V(z), φ_V'(z')⟩, [n, m]: KernelCCE-VTR's Definition 1.

        Row i pairs `values[i]` with `cells[i]`; the shapes are `[n, S]`, `[n]`, `[m, S]`, `[m]`.
        """


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearMixture(Mixture):
    """The transitions P_h = Σ_i θ_{h,i} basis_i, for a known basis and unknown weights θ_h."""

    basis: FloatArray
    """The d known tables, `[d, S, A, B, S]`. Their entries may be negative."""
    convex: bool = False
    """Whether each θ_h is known to be a probability vector, over tables whose rows sum to 1."""

    def __post_init__(self) -> None:
        super().__post_init__()
        basis = frozen(as_floats("basis", self.basis, "dsabs"))
        expected = (*basis.shape[:4], basis.shape[1])
        check_shape("basis", basis.shape, expected, "it is [d, S, A, B, S]")
        settle(self, basis=basis)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.basis.shape[1:4]

    def weighted_kernel(
        self, values: FloatArray, cells: IntArray, other_values: FloatArray, other_cells: IntArray
    ) -> FloatArray:
        basis = self.basis.reshape(len(self.basis), -1, self.basis.shape[-1])
        left = np.einsum("ins,ns->ni", basis[:, cells], values)
        right = np.einsum("ins,ns->ni", basis[:, other_cells], other_values)
        return left @ right.T


@dataclass(frozen=True, eq=False, kw_only=True)
class KernelMixture(Mixture):
    """A mixture in which ⟨φ(s | z), φ(s' | z')⟩ = state_gram[s, s'] (1 + kernel(z, z')).

    The constant lets probabilities sum to 1, since a Gaussian kernel's space holds no constant.
    """

    kernel: Kernel
    points: FloatArray
    """Where each cell lies in the kernel's space, `[S, A, B, k]`."""
    state_gram: FloatArray
    """A positive definite kernel on next states, `[S, S]`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        points = as_floats("points", self.points, "sabk")
        check_finite("points", points, "sabk")
        gram = checked_state_gram(self.state_gram, len(points))
        settle(self, points=frozen(points), state_gram=gram)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.points.shape[:3]

    def cell_gram(self, cells: IntArray, other_cells: IntArray) -> FloatArray:
        """Return 1 + kernel(z, z'), `[n, m]`: the factor of the weighted kernel that has no V."""
        points = self.points.reshape(-1, self.points.shape[-1])
        return 1.0 + checked_gram(self.kernel, points[cells], points[other_cells])

    def weighted_kernel(
        self, values: FloatArray, cells: IntArray, other_values: FloatArray, other_cells: IntArray
    ) -> FloatArray:
        return (values @ self.state_gram @ other_values.T) * self.cell_gram(cells, other_cells)


@dataclass(frozen=True, eq=False, kw_only=True)
class DeltaMixture(Mixture):
    """Any tabular game: φ(s' | z) is one-hot and θ_h is the transition table itself."""

    sizes: tuple[int, ...]

    @classmethod
    def of_shape(cls, shape: tuple[int, ...]) -> "DeltaMixture":
        """Use B = √(S·A·B), since each row of a transition table has norm at most 1."""
        return cls(sizes=shape, norm_bound=float(np.sqrt(np.prod(shape))))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.sizes

    def weighted_kernel(
        self, values: FloatArray, cells: IntArray, other_values: FloatArray, other_cells: IntArray
    ) -> FloatArray:
        return (values @ other_values.T) * np.equal.outer(cells, other_cells)


def checked_state_gram(given: ArrayLike, n_states: int) -> FloatArray:
    """Return a read-only kernel on next states, refusing one that is not positive definite."""
    gram = as_floats("state_gram", given, "ss")
    check_shape("state_gram", gram.shape, (n_states, n_states), "a row for each next state")
    if not np.allclose(gram, gram.T) or np.linalg.eigvalsh(gram)[0] <= 1e-10 * gram.max():
        raise ValueError(
            "state_gram must be symmetric and positive definite. If it is nearly singular, "
            "add a small multiple of the identity."
        )
    return frozen(gram)
