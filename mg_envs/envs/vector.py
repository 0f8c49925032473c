"""Many copies of a game as one Gymnasium vector environment."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from mg_envs._support.arrays import BoolArray, FloatArray, IntArray
from mg_envs._support.checks import check_shape, whole_number
from mg_envs._support.limits import check_memory
from mg_envs.envs.batch import Episodes
from mg_envs.envs.episode import step_limit
from mg_envs.envs.rendering import render, render_metadata
from mg_envs.envs.simulated import SimulatedVectorEnv
from mg_envs.envs.single_agent import UNCHOSEN, Opponent, Side, SingleAgentView, legal_actions
from mg_envs.envs.sources import is_simulated
from mg_envs.foreign.simulator import NOT_RUNNING
from mg_envs.models.game import GameLike
from mg_envs.policies.sampling import sample
from mg_envs.spec.observations import Observation

Infos = dict[str, Any]


class GymVectorEnv(SingleAgentView, VectorEnv[Observation, Any, Any]):
    """A Gymnasium vector environment whose copies of `GymEnv` step together in compiled code.

    The copies share one generator and one opponent. `reset(options={"reset_mask": mask})` restarts
    only some of them. Another library's environment is copied, and its copies step one by one.

    Args:
        game, player, opponent, render_mode, max_episode_steps: as in `GymEnv`.
        num_envs: the number of copies.
        autoreset_mode: any of Gymnasium's three modes.
        **arguments: the game's own arguments, if `game` is an id.
    """

    def __new__(cls, game: Any = None, *arguments: Any, **options: Any) -> Any:
        if is_simulated(game, options.get("opponent")):
            return SimulatedVectorEnv(game, *arguments, **options)
        return super().__new__(cls)

    def __init__(
        self,
        game: GameLike | str,
        num_envs: int = 1,
        *,
        player: Side = "max",
        opponent: "Opponent | None" = None,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        **arguments: Any,
    ) -> None:
        self.num_envs = n = whole_number("num_envs", num_envs)
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        super().__init__(game, player, opponent, arguments)
        per_copy = 24 * self.game.observer.low.size + 2 * self._n_actions + 160
        check_memory(f"Running {n:,} copies", n * per_copy, "Use fewer.")
        self.metadata, self.render_mode = render_metadata(self.game, render_mode), render_mode
        self.metadata["autoreset_mode"] = self.autoreset_mode
        self.single_observation_space, self.single_action_space = self._spaces()
        self.observation_space = batch_space(self.single_observation_space, n)
        self.action_space = batch_space(self.single_action_space, n)
        self.running = Episodes(
            self.game, n, step_limit(self.game, "max_episode_steps", max_episode_steps)
        )
        self._all, self._unmasked = np.ones(n, np.bool_), np.ones((n, self._n_actions), np.bool_)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Observation, Infos]:
        if isinstance(seed, Sequence | np.ndarray):
            check_shape("seed", (len(seed),), (self.num_envs,), "one seed or None for each copy")
            if given := [entry for entry in seed if entry is not None]:
                self.np_random = np.random.default_rng(given)
        else:
            super().reset(seed=seed)
        chosen = np.asarray((options or {}).get("reset_mask", self._all), np.bool_)
        check_shape("reset_mask", chosen.shape, (self.num_envs,), "one entry for each copy")
        self.running.restart(chosen.nonzero()[0], self.np_random)
        return self.observe(), self._infos(chosen, np.full((2, self.num_envs), UNCHOSEN))

    def step(
        self, actions: ArrayLike
    ) -> tuple[Observation, FloatArray, BoolArray, BoolArray, Infos]:
        running, last = self.running, {}
        restarted = running.over.nonzero()[0]
        if len(restarted) and self.autoreset_mode is AutoresetMode.DISABLED:
            raise gym.error.ResetNeeded(f"Copy {restarted[0]}: {NOT_RUNNING}")
        pairs, rewards = self.play(actions)
        if self.autoreset_mode is AutoresetMode.SAME_STEP:
            restarted = running.over.nonzero()[0]
            last = self._last_look(running.over, pairs.copy()) if len(restarted) else {}
        if len(restarted):
            running.restart(restarted, self.np_random)
            pairs[0][restarted] = pairs[1][restarted] = UNCHOSEN
        infos = self._infos(self._all, pairs) | last
        return self.observe(), rewards, running.terminated, running.truncated, infos

    def play(self, actions: ArrayLike) -> tuple[IntArray, FloatArray]:
        """Step without any reset. Return both players' actions [2, n] and the agent's rewards."""
        running = self.running
        if not running.begun:
            raise gym.error.ResetNeeded(NOT_RUNNING)
        pairs = np.empty((2, self.num_envs), np.int64)
        pairs[0], pairs[1] = self._split(self._checked(actions))
        if self._weights is not None:
            fresh = np.flatnonzero((running.steps == 0) | (not self._drawn))
            running.members[fresh] = sample(self._weights, self.np_random.random(len(fresh)))
            self._drawn = True
        rewards = running.advance(pairs, self.max_play, self.min_play, self.np_random)
        return pairs, self._own(rewards)

    def members(self) -> IntArray | None:
        """Return which member of the pool each copy faces, or -1 before its first step."""
        if self._weights is None:
            return None
        return np.where(self.running.steps > 0, self.running.members, UNCHOSEN)

    def action_masks(self) -> BoolArray:
        """Return the legal actions, [n, actions]."""
        if not self.running.masked:
            return self._unmasked.copy()
        return legal_actions(self.game, self.player, self.running.states)

    def render(self) -> Any:
        now = self.running
        copies = zip(now.steps.tolist(), now.states.tolist(), now.previous.tolist(), strict=True)
        frames = tuple(render(self.game, self.render_mode, *copy) for copy in copies)
        return None if self.render_mode in (None, "human") else frames

    def observe(self) -> Observation:
        """Return a new array of every copy's observation. In "human" mode, also render them."""
        if self.render_mode == "human":
            self.render()
        return self.running.observations()

    def _infos(self, copies: BoolArray, pairs: IntArray) -> Infos:
        steps, states = self.running.steps.copy(), self.running.states.copy()
        masks = self.action_masks().view(np.int8)
        played = {"max_action": pairs[0], "min_action": pairs[1]}
        if (members := self.members()) is not None:
            played["opponent"] = members
        return _where(copies, {"action_mask": masks, "step": steps, "state": states, **played})

    def _last_look(self, ended: BoolArray, pairs: IntArray) -> Infos:
        """Return the observations and infos that a reset in the same step would hide."""
        running, copies = self.running, np.flatnonzero(ended)
        observations = np.full(self.num_envs, None, dtype=object)
        last = self.game.observer.batch(running.steps[copies], running.states[copies])
        observations[copies] = np.fromiter(last, dtype=object, count=len(copies))
        infos = self._infos(ended, pairs)
        return _where(ended, {"final_obs": observations, "final_info": infos})

    def _checked(self, actions: ArrayLike) -> NDArray[np.int64]:
        actions = np.asarray(actions)
        if actions.shape != (self.num_envs,):
            check_shape("actions", actions.shape, (self.num_envs,), "one action for each copy")
        if actions.dtype.kind not in "iu":
            raise ValueError(f"actions holds {actions.dtype} values, expected integers.")
        actions = actions.astype(np.int64, copy=False)
        # Read as unsigned, a negative number is huge, so only the largest needs checking.
        i = actions.view(np.uint64).argmax()
        if not 0 <= actions[i] < self._n_actions:
            raise ValueError(f"actions[{i}] is {actions[i]}, expected 0 to {self._n_actions - 1}.")
        return actions


def _where(copies: BoolArray, infos: Infos) -> Infos:
    """Add Gymnasium's "_key" entries, which say for which copies each key holds."""
    for key in list(infos):
        infos["_" + key] = copies.copy()
    return infos
