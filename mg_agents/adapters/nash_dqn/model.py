"""NashDQN: minimax Q-learning with a network, in self-play."""

import math
import warnings
from collections.abc import Hashable
from typing import Any, ClassVar, Self

import numpy as np

from mg_agents import tuning
from mg_envs._support.arrays import IntArray
from mg_envs._support.checks import nonnegative, unknown_name, whole_number
from mg_envs._support.extras import needs_extra
from mg_envs._support.limits import check_memory
from mg_envs._support.progress import progress
from mg_envs.data.compatibility import check_is_dataset
from mg_envs.data.dataset import Dataset

with needs_extra("sb3"):
    import torch
    from stable_baselines3.common.policies import BasePolicy
    from stable_baselines3.common.type_aliases import MaybeCallback, Schedule
    from stable_baselines3.common.utils import LinearSchedule, update_learning_rate

    from mg_agents.adapters.nash_dqn.base import SelfPlayModel
    from mg_agents.adapters.nash_dqn.pace import Pace, default_batch, default_updates
    from mg_agents.adapters.nash_dqn.policy import CnnPolicy, MlpPolicy
    from mg_agents.adapters.nash_dqn.replay import PositionBuffer, default_size, row_bytes
    from mg_agents.adapters.nash_dqn.sources import Source, self_play
    from mg_agents.adapters.nash_dqn.update import Update
    from mg_agents.estimators.q_network import usable_device

_FALLING_RATE = LinearSchedule(tuning.LEARNING_RATE, 0.0, 1.0)


class NashDQN(SelfPlayModel):
    """A Stable-Baselines3 algorithm that learns mixed strategies for both sides of a game.

    A network gives each state's matrix of Q values. The target of a transition is its reward plus
    the discounted value of the next state's matrix game. Each player must see the whole state.

    Args:
        policy: "MlpPolicy", or "CnnPolicy" for images.
        env: a game, an id, any two-player PettingZoo environment, or a function that makes one.
        learning_rate: a constant, or a function of the share of the run that remains. By default it
            falls from 0.002 to 0.
        buffer_size: the rows kept. The default is two million, or as many as fit in 1 GB.
        batch_size: the default is a thousandth of the rows in the buffer, from 256 to 2,048.
        tau: how far the target network, which also plays, moves at each update.
        gamma: the discount. The default is the game's own. In another library's environment it is
            0.99, or 1 if `horizon` is given.
        gradient_steps: the number of updates after every `train_freq` steps of all copies. By
            default a run of t steps has max(10 √t, t / 200) updates, evenly spread.
        exploration: the share of each player's moves that are uniformly random.
        n_envs: the number of copies that play. The default is 128 for a game of this library, 16
            for a function, and 1 for any other environment.
        horizon: for another library's environment, ends each episode after this many steps and
            shows the network the step. The policies then need `step=`, which `play` passes.
        score, max_agent: as in `collect`.

    The other arguments are those of Stable-Baselines3's `DQN`.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": MlpPolicy,
        "CnnPolicy": CnnPolicy,
        "MultiInputPolicy": MlpPolicy,
    }

    def __init__(
        self,
        policy: str | type[MlpPolicy],
        env: Source | None,
        seed: int | None = None,
        *,
        learning_rate: float | Schedule = _FALLING_RATE,
        buffer_size: int | None = None,
        learning_starts: int = 0,
        batch_size: int | None = None,
        tau: float = 0.03,
        gamma: float | None = None,
        train_freq: int = 1,
        gradient_steps: int | None = None,
        exploration: float = 0.1,
        n_envs: int | None = None,
        horizon: int | None = None,
        score: Hashable | None = None,
        max_agent: Hashable | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        verbose: int = 0,
        device: torch.device | str = "auto",
        _init_setup_model: bool = True,
    ) -> None:
        if isinstance(policy, str) and policy not in self.policy_aliases:
            raise unknown_name("policy", policy, self.policy_aliases)
        if not isinstance(policy, str | type):
            raise TypeError('The policy comes first: write NashDQN("MlpPolicy", env).')
        for name, share in ("tau", tau), ("gamma", gamma), ("exploration", exploration):
            if share is not None and not 0 <= share <= 1:
                raise ValueError(f"{name} is {share!r}, expected a number from 0 to 1.")
        if not callable(learning_rate):
            nonnegative("learning_rate", learning_rate)
        self.exploration, self.score, self.max_agent = exploration, score, max_agent
        batch: Any = None if batch_size is None else whole_number("batch_size", batch_size)
        updates: Any = gradient_steps and whole_number("gradient_steps", gradient_steps, 0)
        loading = env is None and not _init_setup_model
        copies: Any = None if loading else self_play(env, n_envs, score, max_agent, horizon)
        super().__init__(
            self.policy_aliases[policy] if isinstance(policy, str) else policy,
            copies,
            learning_rate,
            learning_starts=whole_number("learning_starts", learning_starts, 0),
            batch_size=batch,
            tau=tau,
            train_freq=whole_number("train_freq", train_freq),
            gradient_steps=updates,
            replay_buffer_class=PositionBuffer,
            policy_kwargs=dict(policy_kwargs or {}),
            stats_window_size=stats_window_size,
            tensorboard_log=tensorboard_log,
            verbose=verbose,
            device=device if device == "auto" else usable_device(device),
            support_multi_env=True,
            seed=None if seed is None else whole_number("seed", seed, 0),
            sde_support=False,
        )
        self._rng, self._predicting = np.random.default_rng().spawn(2)
        if _init_setup_model:
            sight = self.policy_kwargs["sight"] = self._copies.sight
            self.gamma = self._copies.discount if gamma is None else gamma
            size = default_size(sight) if buffer_size is None else buffer_size
            self.buffer_size = whole_number("buffer_size", size)
            check_memory("The buffer", size * row_bytes(sight), "Use a smaller buffer_size.")
            self._setup_model()

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 1000,
        tb_log_name: str = "NashDQN",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
        *,
        count_episodes: bool = False,
    ) -> Self:
        """Play and train for `total_timesteps` steps, and return the model.

        Args:
            log_interval: the number of episodes between two writes of the log.
            progress_bar: whether to show Stable-Baselines3's bar in place of this library's.
            count_episodes: whether `total_timesteps` counts episodes in place of steps.

        Raises:
            FloatingPointError: if training diverges. The model then holds its last good weights.
        """
        budget, copies = whole_number("total_timesteps", total_timesteps, 0), self._copies
        _, callback = self._setup_learn(
            budget, callback, reset_num_timesteps, tb_log_name, progress_bar and not count_episodes
        )
        self._update = self._updater()
        callback.on_training_start(locals(), globals())
        unit, shown = "episode" if count_episodes else "step", not (progress_bar or self.verbose)
        pace = Pace(budget, count_episodes, self.num_timesteps, self.episodes)
        play: Any = self.env, callback, self.train_freq, self.replay_buffer
        try:
            with progress(None, "NashDQN", show=shown, total=budget, unit=unit) as bar:
                while pace.done < budget:
                    rollout = self.collect_rollouts(*play, None, self.learning_starts, log_interval)  # type: ignore[call-arg]
                    if not rollout.continue_training:
                        break
                    bar.update(pace.advance(self.num_timesteps, self.episodes))
                    if self.num_timesteps > self.learning_starts:
                        self._train(pace.due(self.gradient_steps))
        finally:
            if pace.done < budget:  # After an interruption `_last_obs` may be a step out of date.
                self._last_obs = None
        callback.on_training_end()
        if copies.hides_information():
            warnings.warn(
                "A player here does not see the whole state. NashDQN assumes that it does, so its "
                "strategies may be easy to exploit: check them with `estimate_exploitability`.",
                stacklevel=2,
            )
        return self

    def warm_start(self, dataset: Dataset, gradient_steps: int | None = None) -> Self:
        """Add a dataset to the replay buffer, train on it, and return the model.

        By default it makes as many updates as `learn` would in `len(dataset)` steps. It is not
        pessimistic about moves that the data lacks, so follow it with `learn`, which tries them.
        """
        check_is_dataset(dataset)
        copies, buffer, n = self._copies, self.replay_buffer, len(dataset)
        count = math.ceil(default_updates(n)) if gradient_steps is None else gradient_steps
        count = whole_number("gradient_steps", count, 0)
        if not 0 < n <= (room := buffer.buffer_size * buffer.n_envs):
            raise ValueError(
                f"The dataset has {n:,} rows, expected at least 1 and at most buffer_size={room}."
            )
        buffer.fill(copies.rows(dataset, self._rng), n, self._rng)
        self._update = self._updater()
        for remaining in progress(
            np.linspace(1, 0, count, endpoint=False), "NashDQN", unit="update"
        ):
            self._step(remaining, self.batch_size)
        return self

    def train(self, gradient_steps: int, batch_size: int) -> None:
        """Make `gradient_steps` updates from the buffer, at the present learning rate."""
        self._update = self._updater()
        for _ in range(gradient_steps):
            self._step(self._current_progress_remaining, batch_size)

    def _updater(self) -> Update:
        return Update(self.policy, self.gamma, self.tau, *self._copies.limits(self.gamma))

    def _train(self, remaining: list[float]) -> None:
        for share in remaining:
            self.logger.record_mean("train/loss", self._step(share, self.batch_size))
        self.logger.record("train/learning_rate", self.policy.optimizer.param_groups[0]["lr"])
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")

    def _step(self, remaining: float, batch_size: int) -> float:
        """Make one update, at the learning rate for the share `remaining` of the run."""
        self._policies, self._n_updates = None, self._n_updates + 1
        warmth = min(self._n_updates / tuning.WARM_UP_UPDATES, 1.0)
        update_learning_rate(self.policy.optimizer, warmth * self.lr_schedule(remaining))
        self.policy.set_training_mode(True)
        rows = batch_size or default_batch(self.replay_buffer.size() * self.n_envs)
        return self._update(self.replay_buffer.draw(rows, self._rng), self._rng)

    def _sample_action(
        self, learning_starts: int, action_noise: Any = None, n_envs: int = 1
    ) -> tuple[IntArray, IntArray]:
        positions: Any = self._last_obs
        uniform = 1.0 if self.num_timesteps < learning_starts else self.exploration
        cells = self.policy.act(positions, self._rng, uniform, tuning.NEAR_BEST_SHARE)
        return cells, cells
