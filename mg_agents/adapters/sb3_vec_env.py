"""Many copies of a game as one Stable-Baselines3 `VecEnv`."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from mg_envs._support.arrays import IntArray
from mg_envs._support.extras import needs_extra
from mg_envs.envs.simulated import Copies, copy_makers
from mg_envs.envs.single_agent import UNCHOSEN
from mg_envs.envs.sources import Source, is_simulated
from mg_envs.envs.vector import GymVectorEnv
from mg_envs.models.game import GameLike
from mg_envs.spec.observations import Observation

with needs_extra("sb3"):
    from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

_SHARED = ("game", "knowledge", "player", "opponent", "running", "set_opponent", "action_masks")
_ATTRIBUTE_METHODS = ("get_wrapper_attr", "has_wrapper_attr", "set_wrapper_attr")


class BatchedVecEnv(VecEnv):
    """A `VecEnv` whose copies have no wrappers, and take one seed for all at the next reset."""

    _next_seed: int | None = None

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        seeds = super().seed(seed)
        self._next_seed = seeds[0]
        return seeds

    def step_async(self, actions: Any) -> None:
        self._actions = actions

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False for _ in self._chosen(indices)]

    def _chosen(self, indices: Any) -> list[int]:
        copies = range(self.num_envs)
        if indices is None:
            return list(copies)
        return [copies[i] for i in (indices if isinstance(indices, Iterable) else [indices])]


class SimulatedVecEnv(Copies, DummyVecEnv):
    """What `SB3VecEnv` returns where `GymEnv` would return a `SimulatedEnv`."""

    def __init__(self, game: Source, num_envs: int = 1, **options: Any) -> None:
        super().__init__(copy_makers(game, num_envs, options))

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        if attr_name == "opponent":
            self.env_method("set_opponent", value, indices=indices)
        else:
            super().set_attr(attr_name, value, indices)


class SB3VecEnv(BatchedVecEnv):
    """A Stable-Baselines3 `VecEnv` whose copies of a game step together in compiled code.

    The copies share one opponent or pool. Another library's environment is copied, and its copies
    step one by one.

    Args:
        game: a game, an id, a two-player PettingZoo environment, or a function that makes one.
        num_envs: the number of copies.
        **options: the arguments of `GymEnv`, such as `player` and `opponent`.
    """

    def __new__(cls, game: Any = None, *arguments: Any, **options: Any) -> Any:
        if is_simulated(game, options.get("opponent")):
            return SimulatedVecEnv(game, *arguments, **options)
        return super().__new__(cls)

    def __init__(self, game: GameLike | str, num_envs: int = 1, **options: Any) -> None:
        self._copies = copies = GymVectorEnv(
            game, num_envs, autoreset_mode=AutoresetMode.DISABLED, **options
        )
        super().__init__(num_envs, copies.single_observation_space, copies.single_action_space)

    def __getattr__(self, name: str) -> Any:
        if name not in _SHARED:
            raise AttributeError(f"SB3VecEnv has no attribute {name!r}.")
        return getattr(self._copies, name)

    def reset(self) -> Observation:
        seed, self._next_seed = self._next_seed, None
        observations, _ = self._copies.reset(seed=seed)
        self._note_restarts(np.arange(self.num_envs))
        return observations

    def step_wait(self) -> Any:
        copies, running = self._copies, self._copies.running
        pairs, rewards = copies.play(self._actions)
        observations, ended = copies.observe(), running.over.copy()
        masks, steps = copies.action_masks().view(np.int8), running.steps.tolist()
        rows = zip(masks, steps, running.states.tolist(), *pairs.tolist(), strict=True)
        infos: list[dict[str, Any]] = [
            {
                "action_mask": mask,
                "step": step,
                "state": state,
                "max_action": a,
                "min_action": b,
                "TimeLimit.truncated": False,
            }
            for mask, step, state, a, b in rows
        ]
        if (members := copies.members()) is not None:
            for info, member in zip(infos, members.tolist(), strict=True):
                info["opponent"] = member
        if len(finished := ended.nonzero()[0]):
            for copy, last in zip(finished.tolist(), observations[finished], strict=True):
                infos[copy]["terminal_observation"] = last
                infos[copy]["TimeLimit.truncated"] = not running.terminated[copy]
            running.restart(finished, copies.np_random)
            observations = copies.observe()
            self._note_restarts(finished)
        return observations, rewards.astype(np.float32), ended, infos

    def get_images(self) -> Sequence[Any]:
        return self._copies.render()

    def close(self) -> None:
        self._copies.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        owner = self._copies
        value = getattr(owner, f"single_{attr_name}" if attr_name.endswith("_space") else attr_name)
        return [value for _ in self._chosen(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        self._check_all(attr_name, indices)
        if attr_name == "opponent":
            self._copies.set_opponent(value)
        else:
            setattr(self._copies, attr_name, value)

    def env_method(
        self, method_name: str, *method_args: Any, indices: Any = None, **method_kwargs: Any
    ) -> list[Any]:
        if method_name in _ATTRIBUTE_METHODS:
            return self._attribute_method(method_name, indices, *method_args, **method_kwargs)
        by_copy = method_name in ("action_masks", "render")
        if not by_copy:
            self._check_all(method_name, indices)
        result = getattr(self._copies, method_name)(*method_args, **method_kwargs)
        by_copy &= result is not None
        return [result[i] if by_copy else result for i in self._chosen(indices)]

    def _attribute_method(
        self, method: str, indices: Any, name: str, value: Any = None, *, force: bool = True
    ) -> list[Any]:
        """Do what one of Gymnasium's three `*_wrapper_attr` methods does."""
        if method == "get_wrapper_attr":
            return self.get_attr(name, indices)
        found = hasattr(self._copies, name)
        if method == "set_wrapper_attr" and (found := found or force):
            self.set_attr(name, value, indices)
        return [found for _ in self._chosen(indices)]

    def _check_all(self, name: str, indices: Any) -> None:
        if set(self._chosen(indices)) != set(range(self.num_envs)):
            raise ValueError(f"All the copies share {name!r}. Leave out `indices`.")

    def _note_restarts(self, restarted: IntArray) -> None:
        masks = self._copies.action_masks()[restarted].view(np.int8)
        states = self._copies.running.states[restarted].tolist()
        for copy, mask, state in zip(restarted.tolist(), masks, states, strict=True):
            self.reset_infos[copy] = {
                "action_mask": mask,
                "step": 0,
                "state": state,
                "max_action": UNCHOSEN,
                "min_action": UNCHOSEN,
            }
