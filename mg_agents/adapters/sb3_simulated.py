"""Many copies of any two-player environment as one Stable-Baselines3 `VecEnv`."""

from typing import Any

from mg_envs._support.extras import needs_extra
from mg_envs.envs.simulated import Copies, copy_makers
from mg_envs.envs.sources import Source

with needs_extra("sb3"):
    from stable_baselines3.common.vec_env import DummyVecEnv


class SimulatedVecEnv(Copies, DummyVecEnv):
    """What `SB3VecEnv` returns where `GymEnv` would return a `SimulatedEnv`."""

    def __init__(self, game: Source, num_envs: int = 1, **options: Any) -> None:
        super().__init__(copy_makers(game, num_envs, options))

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        if attr_name == "opponent":
            self.env_method("set_opponent", value, indices=indices)
        else:
            super().set_attr(attr_name, value, indices)
