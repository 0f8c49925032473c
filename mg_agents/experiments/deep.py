"""`NashDQN` as a sweep runs it. Stable-Baselines3 is imported only when one is made."""

from typing import Any

import mg_agents
from mg_envs import GameEnv, PolicyPair


class SweptNashDQN:
    """`NashDQN` with a budget in episodes, as the other agents have. `options` go to `NashDQN`.

    It plays compiled copies of the game rather than `env`, so it counts its own steps in `played`.
    Several episodes can end at once, which may take it a little past its budget.
    """

    def __init__(self, env: GameEnv, seed: int | None = None, **options: Any) -> None:
        policy, self._asked = options.pop("policy", "MlpPolicy"), 0
        # Few copies, so that few episodes are under way when the budget is reached.
        options = {"device": "cpu", "n_envs": 32, **options}
        self.model = mg_agents.NashDQN(policy, env.game, seed, **options)

    def learn(self, episodes: int, callback: object = None) -> None:
        """Play more episodes. `callback` is not called, as the policy changes within an episode."""
        self._asked += episodes
        left = max(self._asked - self.model.episodes, 0)
        self.model.learn(left, reset_num_timesteps=False, count_episodes=True)

    @property
    def policies(self) -> PolicyPair:
        return self.model.policies

    @property
    def played(self) -> dict[str, int]:
        return {"env_steps": self.model.num_timesteps, "env_episodes": self.model.episodes}
