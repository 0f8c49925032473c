"""Any two-player environment as a single-agent Gymnasium environment, alone or in copies."""

import copy
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from pettingzoo import AECEnv, ParallelEnv

from mg_envs._support.arrays import BoolArray
from mg_envs._support.checks import whole_number
from mg_envs._support.limits import MAX_HORIZON
from mg_envs.envs.actors import Actor, Uniform, actors, shown, shown_space
from mg_envs.envs.single_agent import (
    NO_OPPONENT,
    UNCHOSEN,
    Opponent,
    Side,
    checked_action,
    count_actions,
)
from mg_envs.envs.sources import Source, made
from mg_envs.foreign.simulator import NOT_RUNNING, Simulator
from mg_envs.policies import Player, other
from mg_envs.policies.pool import Pool, is_pool
from mg_envs.policies.sampling import sample
from mg_envs.spec.observations import Observation
from mg_envs.spec.players import PLAYERS, sign_of


class SimulatedEnv(gym.Env[Observation, Any]):
    """What `GymEnv` returns for another library's environment, or if the opponent is a function.

    Actions count from 0. A step plays the agent's move and then the opponent's moves, until it is
    the agent's turn again. The reward is the sum of what the agent won during those moves. `score`
    and `max_agent` are as in `Simulator`. `max_episode_steps` counts the agent's moves.

    Attributes:
        max_turns: a further step limit, which counts the moves of both players as `play` does.
    """

    max_turns: int | None = None
    _spec: EnvSpec | None = None

    def __init__(
        self,
        game: Source,
        *,
        player: Side = "max",
        opponent: "Opponent | None" = None,
        max_episode_steps: int | None = None,
        score: Hashable | None = None,
        max_agent: Hashable | None = None,
        **arguments: Any,
    ) -> None:
        env = made(game, max_episode_steps, **arguments)
        self.simulator = simulator = Simulator(env, score=score, max_agent=max_agent)
        self.player, self._n_actions = player, count_actions(*simulator.n_actions, player)
        if player == "both" and simulator.turn_based:
            raise ValueError('The players take turns here. Pass player="max" or player="min".')
        self._player: Player = "min" if player == "min" else "max"
        actions: Any = spaces.Discrete(self._n_actions)
        actions.player = player
        self.observation_space, self.action_space = shown_space(simulator, self._player), actions
        self.metadata = {"render_modes": []} | dict(getattr(env, "metadata", {}))
        self.render_mode = getattr(env, "render_mode", None)
        unlimited = max_episode_steps in (None, -1)
        self._limit = None if unlimited else whole_number("max_episode_steps", max_episode_steps)
        self._pool: Pool[Actor] = Pool([Uniform()])
        self._pooled, self._over, self._member = False, True, UNCHOSEN
        if opponent is not None:
            self.set_opponent(opponent)

    @property
    def opponent(self) -> Actor | Pool[Actor] | None:
        """What the other player plays, in a form that `set_opponent` and `play` take."""
        if self.player == "both":
            return None
        return self._pool if self._pooled else self._pool.members[0]

    def set_opponent(self, opponent: Opponent) -> None:
        """Face `opponent` from the next move on. A model is copied, so it stays as it is now."""
        if self.player == "both":
            raise ValueError(NO_OPPONENT)
        self._pool = actors(opponent, self.simulator, other(self._player))
        self._pooled, self._member, self.spec = is_pool(opponent), UNCHOSEN, self._spec

    @property
    def spec(self) -> EnvSpec | None:
        """How Gymnasium made the environment, with its current opponent."""
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        self._spec = spec and replace(spec, kwargs=spec.kwargs | {"opponent": self.opponent})

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        # Copies of an environment start with the same generator state, so each is seeded once.
        first = seed is None and self.simulator.episode < 0
        self.simulator.reset(int(self.np_random.integers(2**31)) if first else seed, options)
        self._over, self._steps, self._member, self._owed = False, 0, UNCHOSEN, 0.0
        self._played = dict.fromkeys(PLAYERS, UNCHOSEN)
        self._wait()
        return self._observe()

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        simulator = self.simulator
        if self._over:
            raise gym.error.ResetNeeded(NOT_RUNNING)
        action = checked_action(action, self._n_actions)
        chosen: dict[Player, int] = {self._player: action}
        if self.player == "both":
            chosen = dict(zip(PLAYERS, divmod(action, simulator.n_actions[1]), strict=True))
        self._played = dict.fromkeys(PLAYERS, UNCHOSEN)
        # If the opponent's opening moves ended the episode, this step only reports their reward.
        if not self._stopped():
            self._move(chosen)
            self._wait()
        reward, self._owed, self._steps = self._owed, 0.0, self._steps + 1
        cut = simulator.truncated or self._steps == self._limit or simulator.steps == self.max_turns
        self._over = simulator.over or cut
        observation, info = self._observe()
        return observation, reward, simulator.terminated, cut, info

    def action_masks(self) -> BoolArray:
        """Return the legal actions, as MaskablePPO asks for them."""
        if self.simulator.episode < 0:
            return np.ones(self._n_actions, np.bool_)
        if self.player == "both":
            return np.outer(*map(self.simulator.mask, PLAYERS)).ravel()
        return self.simulator.mask(self._player).copy()

    def render(self) -> Any:
        return self.simulator.env.render() if self.render_mode else None

    def close(self) -> None:
        self.simulator.env.close()

    def _move(self, chosen: dict[Player, int]) -> None:
        simulator, rng, pair = self.simulator, self.np_random, dict.fromkeys(PLAYERS, 0)
        for player in filter(simulator.acts, PLAYERS):
            if player not in chosen:
                if self._member == UNCHOSEN:
                    self._member = int(sample(self._pool.weights, rng.random()))
                pair[player] = self._pool.members[self._member].act(simulator, player, rng)
            elif simulator.mask(player)[chosen[player]]:
                pair[player] = chosen[player]
            else:
                pair[player] = Uniform().act(simulator, player, rng)
            self._played[player] = pair[player]
        self._owed += sign_of(self._player) * simulator.step(*pair.values())

    def _stopped(self) -> bool:
        return self.simulator.over or self.simulator.steps == self.max_turns

    def _wait(self) -> None:
        """Let the opponent move until it is the agent's turn."""
        simulator, begun = self.simulator, self.simulator.steps
        while not (self._stopped() or simulator.acts(self._player) or self.player == "both"):
            if simulator.steps - begun == MAX_HORIZON:
                raise simulator.fault(f"the opponent has moved {MAX_HORIZON:,} times in a row")
            self._move({})

    def _observe(self) -> tuple[Observation, dict[str, Any]]:
        info = self.simulator.info(self._player) | {
            "action_mask": self.action_masks().view(np.int8),
            "step": self._steps,
            "max_action": self._played["max"],
            "min_action": self._played["min"],
        }
        if self._pooled:
            info["opponent"] = self._member
        return shown(self.simulator, self._player), info


def copy_makers(game: Source, num_envs: int, options: dict[str, Any]) -> list[Callable[[], Any]]:
    """Return one function for each copy, which makes it. The copies share one prepared opponent."""

    def one(**changes: Any) -> SimulatedEnv:
        built = isinstance(game, ParallelEnv | AECEnv)
        try:
            source = copy.deepcopy(game) if built else game
        except (TypeError, RecursionError) as error:
            raise TypeError(
                f"{game} cannot be copied ({error}). Pass a function that makes it instead."
            ) from error
        return SimulatedEnv(source, **options | changes)

    n, first = whole_number("num_envs", num_envs), one()
    return [lambda: first, *[partial(one, opponent=first.opponent)] * (n - 1)]


class Copies:
    """The methods that Gymnasium's and SB3's vector forms of `SimulatedEnv` have in common."""

    envs: Any

    @property
    def player(self) -> Side:
        """The side that the agent plays."""
        return self.envs[0].player

    @property
    def opponent(self) -> Actor | Pool[Actor] | None:
        """What the other player plays."""
        return self.envs[0].opponent

    def set_opponent(self, opponent: Opponent) -> None:
        """Face `opponent` in every copy, from the next move on."""
        for env in self.envs:
            env.set_opponent(opponent)
            opponent = env.opponent

    def action_masks(self) -> BoolArray:
        """Return the legal actions, [n, actions]."""
        return np.stack([env.action_masks() for env in self.envs])


class SimulatedVectorEnv(Copies, SyncVectorEnv):
    """What `GymVectorEnv` returns where `GymEnv` would return a `SimulatedEnv`."""

    def __init__(
        self,
        game: Source,
        num_envs: int = 1,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **options: Any,
    ) -> None:
        super().__init__(copy_makers(game, num_envs, options), autoreset_mode=autoreset_mode)
