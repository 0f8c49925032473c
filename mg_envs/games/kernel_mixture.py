"""A random kernel mixture game."""

import numpy as np

from mg_envs._support.arrays import Seed
from mg_envs._support.checks import unknown_name, whole_number
from mg_envs._support.limits import check_memory, check_size
from mg_envs.games.linear_mixture import draw_rewards
from mg_envs.models.kernel import KernelMixtureGame
from mg_envs.spec.kernels import RBF, Kernel, Matern

_KERNELS: dict[str, type[RBF | Matern]] = {"rbf": RBF, "matern": Matern}


def kernel_mixture(
    n_states: int = 5,
    n_max_actions: int = 3,
    n_min_actions: int = 3,
    horizon: int = 4,
    kernel: str = "rbf",
    length_scale: float = 1.5,
    n_centres: int = 6,
    seed: Seed = 0,
) -> KernelMixtureGame:
    """Transitions that vary smoothly with (s, a, b), laid on a grid in the unit cube.

    Each next state's probability is a weighted sum of "rbf" or "matern" kernels at hidden centres,
    shifted and scaled so that its least value on the grid is zero.
    """
    shape = (horizon, n_states, n_max_actions, n_min_actions)
    check_size(*shape)
    n_states = whole_number("n_states", n_states, 2)
    n_centres = whole_number("n_centres", n_centres, 2)
    if kernel not in _KERNELS:
        raise unknown_name("kernel", kernel, _KERNELS)
    cells = n_states * n_max_actions * n_min_actions
    check_memory("The transitions", 72 * (cells + n_centres) * (horizon * n_states + n_centres))
    similarity: Kernel = _KERNELS[kernel](length_scale)
    rng = np.random.default_rng(seed)
    axes = [np.linspace(0, 1, size) for size in shape[1:]]
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    centres = rng.random((n_centres, 3))
    coefficients = rng.normal(size=(horizon, n_centres, n_states))
    # Zero sums over next states keep the total probability at 1. Over centres, they keep B small.
    coefficients -= coefficients.mean(axis=2, keepdims=True)
    coefficients -= coefficients.mean(axis=1, keepdims=True)
    offsets = -(similarity(points.reshape(-1, 3), centres) @ coefficients).min(axis=1)
    totals = offsets.sum(axis=1, keepdims=True)
    if totals.min() < 1e-6:
        raise ValueError(
            f"With length_scale={length_scale} the kernel hardly varies over the grid. Use one "
            "between about 0.1 and 10."
        )
    return KernelMixtureGame(
        similarity,
        points,
        centres,
        coefficients / totals[..., None],
        offsets / totals,
        draw_rewards(rng, shape),
        reward_range=(-1.0, 1.0),
    )
