"""One side of a game, as a Gymnasium environment that reports the other side's move."""

from collections.abc import Callable
from operator import index
from typing import Any

import gymnasium as gym

from mg_agents.algorithms.online.checked_env import CheckedEnv, Move
from mg_envs._support.checks import behind
from mg_envs.envs.single import GymEnv
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.players import PLAYERS, Player, other, sign_of


class Side:
    """Presents a Gymnasium environment as a parallel one that ignores the opponent's action.

    Attributes:
        info: the info of the latest step.
    """

    possible_agents = PLAYERS

    def __init__(self, env: gym.Env[Any, Any], player: Player | None) -> None:
        if not isinstance(env, gym.Env):
            raise TypeError(
                f"Expected a Gymnasium environment, got a {type(env).__name__}. Use "
                "`mg_envs.GymEnv(game, opponent=...)`, or an agent that plays both sides."
            )
        side = behind(env, "player")
        side = side if side in (*PLAYERS, "both") else None
        if side == "both" or (player and side and player != side):
            raise ValueError(
                f"The environment's player is {side!r}, expected {player or 'max or min'}."
            )
        self.player: Player = player or side or "max"
        self.gym, self._sign, self.info = env, sign_of(self.player), dict[str, Any]()
        self.first_action = int(getattr(env.action_space, "start", 0))

    def observation_space(self, agent: Player) -> gym.Space[Any]:
        return self.gym.observation_space

    def action_space(self, agent: Player) -> gym.Space[Any] | None:
        return self.gym.action_space if agent == self.player else None

    def reset(self, seed: int) -> tuple[dict[str, Any], dict[str, Any]]:
        return self._shown(*self.gym.reset(seed=seed))

    def step(self, actions: dict[str, int]) -> tuple[dict[str, Any], ...]:
        observation, reward, ended, cut, self.info = self.gym.step(actions[self.player])
        observations, infos = self._shown(observation, self.info)
        rewards = {"max": self._sign * float(reward)}
        return observations, rewards, {"max": ended}, {"max": cut}, infos

    def _shown(
        self, observation: Any, info: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        # The action mask is the side's own.
        state = {"state": info["state"]} if "state" in info else {}
        return {"max": observation}, {"max": state} | {self.player: info}


class CheckedSide(CheckedEnv):
    """A `CheckedEnv` whose moves hold the opponent's action as `info[key]` reports it."""

    def __init__(
        self, side: Side, known: Knowledge, doubt: Callable[[str], None], key: str
    ) -> None:
        super().__init__(side, known, doubt)
        self._side, self._key, self._legal = side, key, known.mask(other(side.player))
        base = side.gym.unwrapped
        self._episode = base.running if isinstance(base, GymEnv) else None
        self._check_masks &= not (isinstance(base, GymEnv) and base.knowledge is known)

    def step(self, step: int, state: int, a: int, b: int) -> tuple[Move, bool]:
        move, over = super().step(step, state, a, b)
        side, reported = self._side, self._side.info.get(self._key)
        try:
            theirs = index(reported)  # type: ignore[arg-type]
        except TypeError:
            theirs = -1
        if not (0 <= theirs < self._legal.shape[1] and self._legal[state, theirs]):
            self._refuse(
                f"In state {state} the info's {self._key!r} is {reported!r}. Expected the index of "
                "the legal action that the opponent played. Name its key with opponent_key=."
            )
        own, played = (a, (a, theirs)) if side.player == "max" else (b, (theirs, b))
        echoed = side.info.get(f"{side.player}_action", own)
        overridden = echoed not in (own, own + side.first_action)
        if (episode := self._episode) is not None:
            truth = episode.step - 1, episode.previous, episode.actions, episode.state
            overridden |= truth != (step, state, played, move.next_state)
        if overridden:
            self._doubt(f"a move was overridden at step {step} in state {state}")
        return move._replace(max_action=played[0], min_action=played[1]), over
