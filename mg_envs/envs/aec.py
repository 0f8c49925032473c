"""A game as a PettingZoo AEC environment."""

from typing import Any

from pettingzoo import AECEnv
from pettingzoo.utils.conversions import parallel_to_aec, parallel_to_aec_wrapper

from mg_envs.envs.parallel import MAX, MIN, GameEnv, make
from mg_envs.foreign.simulator import NOT_RUNNING
from mg_envs.spec.observations import Observation


class _Turns(parallel_to_aec_wrapper[str, Observation, Any]):
    """Refuses an illegal action on the agent's own turn, so that the agent can choose another.

    The two agents always move and finish together, so most of PettingZoo's bookkeeping is skipped.
    """

    env: GameEnv
    agents: list[str]
    agent_selection: str
    terminations: dict[str, bool]
    truncations: dict[str, bool]

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.agents = []

    def agent_iter(self, max_iter: int = 2**63) -> Any:
        if not hasattr(self, "agent_selection"):
            raise RuntimeError(NOT_RUNNING)
        return super().agent_iter(max_iter)

    def step(self, action: Any) -> None:
        if not self.agents:
            raise RuntimeError(NOT_RUNNING)
        agent = self.agent_selection
        if self.terminations[agent] or self.truncations[agent]:
            self._was_dead_step(action)
        elif agent == MAX:
            self._held = self.env.legal_action(MAX, {MAX: action})
            self.rewards, self.agent_selection = {MAX: 0.0, MIN: 0.0}, MIN
        else:
            result = self.env.step({MAX: self._held, MIN: action})
            self._observations, rewards, self.terminations, self.truncations, self.infos = result
            self.rewards, self._cumulative_rewards = rewards, rewards.copy()
            self.agent_selection = MAX


def make_aec(id: str, **arguments: Any) -> AECEnv[str, Observation, Any]:
    """Return `make(id, ...)` as an AEC environment. The first move is hidden from the second."""
    env = make(id, **arguments)
    return _Turns(env) if isinstance(env, GameEnv) else parallel_to_aec(env)
