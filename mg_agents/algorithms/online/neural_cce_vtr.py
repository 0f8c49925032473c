"""NeuralCCE-VTR. torch is imported only when an agent is made."""

from typing import Any

from mg_agents.algorithms.online.cce_vtr import CCEVTR
from mg_agents.algorithms.online.checked_env import TwoPlayerEnv
from mg_envs._support.arrays import Seed
from mg_envs._support.checks import nonnegative, whole_number
from mg_envs._support.extras import needs_extra
from mg_envs.spec.knowledge import Knowledge


class NeuralCCEVTR(CCEVTR):
    """Algorithm 2 of Li et al. (2022): a ReLU network is the model, and its gradients the bonus.

    It needs a horizon and the `torch` extra, but no basis or kernel. With a radius that Theorem 12
    accepts it learns nothing, so the radius is set by hand, and its bounds are never `guaranteed`.

    Args:
        env: a PettingZoo parallel environment, which may be wrapped.
        seed: fixes the initial weights, the agent's play and the environment's draws.
        width: m, the units in each hidden layer; an even number.
        depth: L, the number of weight matrices.
        radius: β, the size of the bonus, in units of half the range of the next values.
        ridge: λ, the weight of the penalty on moving from the initial weights.
        iterations: the number of L-BFGS steps after each episode.
        initial_gradients: take the bonus's features at the initial weights, as Theorem 12 does,
            rather than at the current ones, as Algorithm 2 does.
        device: where torch trains, such as "cuda".
        knowledge: describes an environment that is not from this library.
    """

    def __init__(
        self,
        env: TwoPlayerEnv,
        seed: Seed = None,
        *,
        width: int = 32,
        depth: int = 2,
        radius: float = 1.0,
        ridge: float = 0.25,
        iterations: int = 5,
        initial_gradients: bool = False,
        device: str = "cpu",
        knowledge: Knowledge | None = None,
    ) -> None:
        super().__init__(env, seed, knowledge)
        if self.knowledge.horizon is None:
            raise ValueError("NeuralCCEVTR needs a horizon. KernelCCEVTR learns without one.")
        self._split_delta(0.05)
        if whole_number("width", width, 2) % 2:
            raise ValueError(f"width is {width}, expected an even number such as 32.")
        if nonnegative("ridge", ridge) == 0:
            raise ValueError("ridge is 0, expected a positive number.")
        settings: dict[str, Any] = {
            "width": int(width),
            "depth": whole_number("depth", depth, 2),
            "radius": nonnegative("radius", radius),
            "ridge": float(ridge),
            "iterations": whole_number("iterations", iterations),
            "initial_gradients": bool(initial_gradients),
        }
        with needs_extra("torch"):
            from mg_agents.estimators.value_targeted.network import NeuralEstimator
        self.doubt("the radius of the network is set by hand")
        shape = self._rewards.shape
        self._begin(NeuralEstimator(shape, self._rng, device=device, **settings), settings)
