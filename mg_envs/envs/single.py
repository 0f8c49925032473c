"""A game as a single-agent Gymnasium environment."""

import inspect
from types import FrameType
from typing import Any

import gymnasium as gym
import numpy as np

from mg_envs._support.arrays import BoolArray
from mg_envs.envs.episode import Episode, step_limit
from mg_envs.envs.rendering import METADATA, render, render_metadata
from mg_envs.envs.simulated import SimulatedEnv
from mg_envs.envs.single_agent import (
    UNCHOSEN,
    Opponent,
    Side,
    SingleAgentView,
    checked_action,
    legal_actions,
)
from mg_envs.envs.sources import is_simulated
from mg_envs.foreign.simulator import NOT_RUNNING
from mg_envs.models.game import GameLike
from mg_envs.policies.sampling import sample
from mg_envs.spec.observations import Observation


class GymEnv(SingleAgentView, gym.Env[Observation, Any]):
    """A Gymnasium environment in which one agent plays against a fixed opponent.

    An illegal action is replaced by a random legal one. Each info holds "action_mask", "step" and
    "state". It also holds the actions that were played as "max_action" and "min_action", and
    against a pool the member's number as "opponent". Those three are -1 after a reset.

    Args:
        game: a game or an id. It may also be any two-player PettingZoo environment, or a function
            that makes one. The result is then a slower `SimulatedEnv`, which also takes the `score`
            and `max_agent` of `collect`.
        player: "max" or "min", who gets its own reward. With "both" the agent chooses the pair of
            actions as `a * B + b`, and gets the max player's reward.
        opponent: a function of the observation, or anything that `set_opponent` accepts. The
            default plays uniformly.
        render_mode: "ansi", "human", or "rgb_array" in a game with a board.
        max_episode_steps: the number of steps after which an episode is truncated. An open-ended
            game always has such a limit, which by default is `knowledge.step_limit()`.
        **arguments: the game's own arguments, if `game` is an id.
    """

    metadata = METADATA
    _member = UNCHOSEN

    def __new__(cls, game: Any = None, *arguments: Any, **options: Any) -> Any:
        if is_simulated(game, options.get("opponent")):
            options.setdefault("max_episode_steps", _limit_around(inspect.currentframe()))
            return SimulatedEnv(game, *arguments, **options)
        return super().__new__(cls)

    def __init__(
        self,
        game: GameLike | str,
        *,
        player: Side = "max",
        opponent: "Opponent | None" = None,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        **arguments: Any,
    ) -> None:
        super().__init__(game, player, opponent, arguments)
        self.metadata, self.render_mode = render_metadata(self.game, render_mode), render_mode
        self.observation_space, self.action_space = self._spaces()
        if max_episode_steps is None and self.game.horizon is None:
            max_episode_steps = _limit_around(inspect.currentframe())
        self.running = Episode(
            self.game, step_limit(self.game, "max_episode_steps", max_episode_steps)
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self.running.restart(None if self.running.seed is self._np_random else self._np_random)
        return self._observe(UNCHOSEN, UNCHOSEN)

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        game, episode = self.game, self.running
        if episode.over:
            raise gym.error.ResetNeeded(NOT_RUNNING)
        a, b = self._split(checked_action(action, self._n_actions))
        max_play, min_play = self.max_play, self.min_play
        if self._weights is not None:
            if not (self._drawn and episode.step):
                self._member, self._drawn = int(sample(self._weights, episode.draw())), True
            max_play = max_play[self._member] if a == UNCHOSEN else max_play
            min_play = min_play[self._member] if b == UNCHOSEN else min_play
        if a == UNCHOSEN or not game.max_mask.item(episode.state, a):
            a = episode.choose(max_play, episode.draw())
        if b == UNCHOSEN or not game.min_mask.item(episode.state, b):
            b = episode.choose(min_play, episode.draw())
        reward = episode.advance(a, b)
        observation, info = self._observe(a, b)
        return observation, self._own(reward), episode.terminated, episode.truncated, info

    def action_masks(self) -> BoolArray:
        """Return the legal actions, as MaskablePPO asks for them."""
        return legal_actions(self.game, self.player, self.running.state)

    def render(self) -> Any:
        now = self.running
        return render(self.game, self.render_mode, now.step, now.state, now.previous)

    def _observe(self, a: int, b: int) -> tuple[Observation, dict[str, Any]]:
        if self.render_mode == "human":
            self.render()
        step, state = self.running.step, self.running.state
        info = {"action_mask": self.action_masks().view(np.int8), "step": step, "state": state}
        info["max_action"], info["min_action"] = a, b
        if self._weights is not None:
            info["opponent"] = self._member if step else UNCHOSEN
        return self.game.observer.one(step, state), info


def _limit_around(constructor: FrameType | None) -> int | None:
    """Return the `max_episode_steps` that was given to `gym.make`, if that is the caller.

    Gymnasium gives that argument only to its `TimeLimit` wrapper, and has no way to pass it on. An
    open-ended game's default limit would then cut short the longer episodes that were asked for.
    """
    caller = constructor and constructor.f_back
    if caller is None or caller.f_code is not gym.make.__code__:
        return None
    given = caller.f_locals
    return given.get("max_episode_steps") or getattr(given.get("id"), "max_episode_steps", None)
