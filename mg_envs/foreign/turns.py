"""Step a turn-based `AECEnv` as a parallel environment in which one agent acts at a time."""

from collections.abc import Hashable
from typing import Any

from pettingzoo import AECEnv

from mg_envs.spec.sides import takes_turns


class LazyObservations(dict[Any, Any]):
    """The agents' observations. Each is computed on first use, since `observe` can be slow."""

    def __init__(self, env: AECEnv[Any, Any, Any], agents: list[Any]) -> None:
        self._env, self._agents = env, agents

    def get(self, agent: Hashable, default: Any = None) -> Any:
        if agent not in self and agent in self._agents:
            self[agent] = self._env.observe(agent)
        return super().get(agent, default)


class Turns:
    """Plays one turn at each `step`. Only the action of the agent named by `mover` is used."""

    mover: Hashable

    def __init__(self, env: AECEnv[Any, Any, Any]) -> None:
        self.env = env
        self.agents: list[Any] = []

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.env.reset(seed=seed, options=options)
        self.agents, self.mover = self.env.agents, self.env.agent_selection
        return LazyObservations(self.env, self.agents), self.env.infos

    def step(self, actions: dict[Any, Any]) -> Any:
        env = self.env
        env.step(actions[self.mover])
        rewards, ended, cut, agents = env.rewards, env.terminations, env.truncations, env.agents
        self.mover = env.agent_selection
        done = [ended[agent] or cut[agent] for agent in agents]
        if any(done) and not all(done):
            # One agent leaves first. PettingZoo erases its entries when it takes its last turn.
            rewards, ended, cut = dict(rewards), dict(ended), dict(cut)
            if ended.get(self.mover) or cut.get(self.mover):
                env.step(None)
                agents, self.mover = env.agents, env.agent_selection
        self.agents = agents
        return LazyObservations(env, agents), rewards, ended, cut, env.infos


class Watched(Turns):
    """Follows turns that a user takes through `turn`. Its `step` plays nothing and reports them."""

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._actions: dict[Any, Any] = {}
        return super().reset(seed, options)

    def turn(self, action: Any) -> dict[Any, Any] | None:
        """Play one turn. If that completes a step, return the agents' actions in that step."""
        if not self.agents:
            raise RuntimeError("No episode is being recorded. Call `reset` first.")
        env, agent = self.env, self.env.agent_selection
        acts = self._playing(agent)
        if acts and not (space := env.action_space(agent)).contains(action):
            raise ValueError(f"{agent} plays {action!r:.60}, expected an action in {space}.")
        env.step(action)
        if acts:
            paid = self._rewards if self._actions else {}
            self._rewards: dict[Any, Any] = {a: paid.get(a, 0) + r for a, r in env.rewards.items()}
            self._ends = dict(env.terminations), dict(env.truncations)
            self._actions[agent] = action
        self.agents, self.mover = env.agents, env.agent_selection
        to_move = not takes_turns(env) and self.mover not in self._actions
        if any(map(self._playing, env.agents)) and (to_move or not self._playing(self.mover)):
            return None
        actions, self._actions = self._actions, {}
        return actions or None

    def step(self, actions: dict[Any, Any]) -> Any:
        return LazyObservations(self.env, self.agents), self._rewards, *self._ends, self.env.infos

    def _playing(self, agent: Hashable) -> bool:
        return not (self.env.terminations.get(agent, True) or self.env.truncations[agent])
