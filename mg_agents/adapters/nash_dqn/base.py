"""The parts of `NashDQN` that do not train: playing, seeding, saving and loading."""

import copy
from collections.abc import Hashable
from typing import Any, Self

import numpy as np
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from mg_agents.adapters.nash_dqn.policy import MlpPolicy
from mg_agents.adapters.nash_dqn.replay import PositionBuffer
from mg_agents.adapters.nash_dqn.self_play import SelfPlay
from mg_agents.adapters.nash_dqn.sights import GameSight
from mg_agents.adapters.nash_dqn.sources import Source, self_play
from mg_agents.adapters.nash_dqn.strategies import strategies
from mg_envs._support.arrays import IntArray
from mg_envs.policies import Player, PolicyPair


class SelfPlayModel(OffPolicyAlgorithm):
    """A Stable-Baselines3 model that holds the strategies of both players."""

    policy: MlpPolicy
    replay_buffer: PositionBuffer
    score: Hashable | None
    max_agent: Hashable | None
    _policies: PolicyPair | None = None

    @property
    def policies(self) -> PolicyPair:
        """A snapshot of both players' mixed strategies, which further training does not change."""
        if self._policies is None:
            self._policies = strategies(self.policy.q_net_target, self.policy.sight)
        return self._policies

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
        player: Player | None = None,
        **clock: Any,
    ) -> tuple[IntArray, None]:
        """Sample an action for an observation of the environment, or for each of a batch.

        Args:
            state, episode_start, deterministic: ignored. The action is always sampled, since always
                playing the likeliest one would make a mixed strategy exploitable.
            action_masks: the legal actions, if the environment gives them in the info.
            player: whose observation it is. In a game of this library it can be left out, and the
                result is then both actions as `a * B + b`.
            **clock: `step=`, which a model that was given a `horizon` needs.
        """
        if player is not None:
            policy = copy.copy(self.policies[player]).seed(self._predicting)
            return policy.predict(observation, action_masks=action_masks, **clock)
        if not isinstance(self.policy.sight, GameSight):
            raise ValueError('Say whose observation this is: pass player="max" or player="min".')
        a, b = (self.predict(observation, player=side)[0] for side in ("max", "min"))
        return a * self.policy.sight.shape[1] + b, None

    @property
    def episodes(self) -> int:
        """The number of episodes that ended during the `num_timesteps` steps so far."""
        return self._episode_num

    def set_env(self, env: Any, force_reset: bool = True) -> None:
        """Continue in another environment, which must have the same observations and actions."""
        super().set_env(self._matching(env, self.n_envs), force_reset)

    def set_random_seed(self, seed: int | None = None) -> None:
        """Seed the environment, the training and the sampling in `predict`."""
        super().set_random_seed(seed)
        if seed is not None:
            # Counting the updates keeps a loaded model from repeating its first draws.
            self._rng, self._predicting = np.random.default_rng([seed, self._n_updates]).spawn(2)

    def set_parameters(self, *arguments: Any, **options: Any) -> None:
        super().set_parameters(*arguments, **options)
        self._policies = None

    @classmethod
    def load(
        cls, path: Any, env: Any = None, *arguments: Any, n_envs: int | None = None, **options: Any
    ) -> Self:
        """Load a model that `save` wrote. Loading can run code, so use only files that you trust.

        Args:
            env: the environment, which is needed only for further training.
            n_envs: the number of copies that play, as in the constructor.
        """
        model = super().load(path, None, *arguments, **options)
        if env is not None:
            copies = model._matching(env, n_envs)
            if (n := copies.num_envs) != model.n_envs:
                spaces: tuple[Any, Any] = model.observation_space, model.action_space
                saved, model.n_envs = model.replay_buffer, n
                model.replay_buffer = PositionBuffer(model.buffer_size, *spaces, model.device, n)
                model.replay_buffer.fill(saved.rows, saved.size() * saved.n_envs, model._rng)
            model.set_env(copies)
            # Using the first seed again would repeat episodes that the model has learned from.
            copies.seed(int(model._rng.integers(2**31)))
        return model

    @property
    def _copies(self) -> SelfPlay:
        if self.env is None:
            raise ValueError("The model has no environment. Pass env= to `load`.")
        return self.env.unwrapped  # type: ignore[return-value]

    def _matching(self, env: Source, n_envs: int | None) -> Any:
        copies: Any = self_play(env, n_envs, self.score, self.max_agent, self.policy.sight.horizon)
        if not self.policy.sight.fits(copies.unwrapped.sight):
            raise ValueError(
                "The model learned in an environment with other observations, actions or horizon. "
                "Make this one with the same arguments and wrappers."
            )
        return copies

    def _excluded_save_params(self) -> list[str]:
        unsaved = ["_policies", "_rng", "_predicting", "_update", "_last_obs", "_last_original_obs"]
        return [*super()._excluded_save_params(), *unsaved]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "policy.optimizer"], []
