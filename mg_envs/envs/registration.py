"""Register every id with PettingZoo and Gymnasium, without loading any game."""

import gymnasium as gym
import pettingzoo

from mg_envs.games.registry import NAMESPACE, game_ids


def register_all() -> None:
    """Register the catalogue."""
    for id in game_ids(simulators=True):
        name = f"{NAMESPACE}/{id}"
        pettingzoo.register("parallel", name, "mg_envs.envs.parallel:make", kwargs={"id": id})
        pettingzoo.register("aec", name, "mg_envs.envs.aec:make_aec", kwargs={"id": id})
        # The environment checks the order of calls and the actions itself, and does so faster.
        gym.register(
            name,
            entry_point="mg_envs.envs.single:GymEnv",
            vector_entry_point="mg_envs.envs.vector:GymVectorEnv",
            kwargs={"game": id},
            order_enforce=False,
            disable_env_checker=True,
        )
