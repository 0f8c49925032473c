"""The PettingZoo plumbing of the games whose states are real numbers and cannot be listed."""

from abc import ABC, abstractmethod
from operator import index
from typing import Any

from gymnasium import spaces
from pettingzoo import ParallelEnv

from mg_envs._support.checks import unknown_name, whole_number
from mg_envs.policies.sampling import Randomness
from mg_envs.spec.observations import Observation
from mg_envs.spec.time import Time

_AGENTS = "player_0", "player_1"

_Seen = tuple[dict[str, Observation], dict[str, dict[str, Any]]]


class SimulatedGame(ParallelEnv[str, Observation, int], ABC):
    """A game in which both players observe `state()`, which a subclass must also define."""

    @abstractmethod
    def _start(self) -> None:
        """Set the first state of an episode."""

    @abstractmethod
    def _move(self, a: int, b: int) -> tuple[float, bool]:
        """Play a pair of actions. Return max's reward, and whether the rules end the episode."""

    def __init__(
        self,
        box: spaces.Box,
        n_actions: tuple[int, int],
        horizon: int,
        discount: float,
        render_mode: str | None,
        max_cycles: int | None,
    ) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise unknown_name("render_mode", render_mode, self.metadata["render_modes"])
        self.horizon = whole_number("horizon", horizon)
        self._time = time = Time(horizon=self.horizon, discount=discount)
        self.discount, self.max_cycles = time.discount, time.step_limit(max_cycles, "max_cycles")
        self.possible_agents, self.agents = list(_AGENTS), list[str]()
        self.state_space, self.render_mode, self._n_actions = box, render_mode, n_actions
        self.observation_spaces = {agent: spaces.Box(box.low, box.high) for agent in _AGENTS}
        self.action_spaces = dict(zip(_AGENTS, map(spaces.Discrete, n_actions), strict=True))
        self._randomness, self._step = Randomness(), 0

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> _Seen:
        if seed is not None:
            self._randomness = Randomness(seed)
        self._step, self.agents = 0, list(_AGENTS)
        self._start()
        return self._observe()

    def step(self, actions: dict[str, int]) -> Any:
        if not self.agents:
            raise RuntimeError("No episode is running. Call `reset` first.")
        reward, ended = self._move(self._checked(actions, 0), self._checked(actions, 1))
        self._step += 1
        ended |= self._step == self.horizon
        cut = self._step == self.max_cycles < self.horizon
        self.agents = [] if ended or cut else self.agents
        observations, infos = self._observe()
        flags = dict.fromkeys(_AGENTS, ended), dict.fromkeys(_AGENTS, cut)
        return observations, {"player_0": reward, "player_1": -reward}, *flags, infos

    def __repr__(self) -> str:
        (rows, columns), time = self._n_actions, self._time.describe_time()
        return f"<{self}: real states, {rows} x {columns} actions, {time}>"

    def _info(self) -> dict[str, Any]:
        return {}

    def _observe(self) -> _Seen:
        if self.render_mode == "human":
            self.render()
        seen, infos = self.state(), {"player_0": self._info(), "player_1": self._info()}
        return {"player_0": seen, "player_1": seen.copy()}, infos

    def _checked(self, actions: dict[str, int], side: int) -> int:
        try:
            if 0 <= (action := index(actions[_AGENTS[side]])) < self._n_actions[side]:
                return action
        except (KeyError, TypeError):
            pass
        raise ValueError(
            f"{_AGENTS[side]} has a missing or illegal action in {actions!r}. It may play 0 to "
            f"{self._n_actions[side] - 1}."
        )
