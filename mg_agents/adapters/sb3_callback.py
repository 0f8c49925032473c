"""A Stable-Baselines3 callback that logs exact scores during training."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mg_agents.adapters.sb3 import SB3Policy, exploitability
from mg_envs._support.checks import whole_number
from mg_envs._support.extras import needs_extra
from mg_envs.envs.unwrapping import attribute_of, game_of, side_of
from mg_envs.exact.values import duality_gap, policy_value, solve
from mg_envs.models.game import GameLike
from mg_envs.policies import Player

with needs_extra("sb3"):
    from stable_baselines3.common.callbacks import BaseCallback

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Score:
    """The exact scores of a model after `timesteps` steps of training.

    `expected_return` is the model's own return against the environment's opponent, or None if the
    environment has no opponent.
    """

    timesteps: int
    exploitability: float
    expected_return: float | None


class ExploitabilityCallback(BaseCallback):
    """Scores a model exactly before, during and after training.

    It logs "exact/exploitability" and "exact/expected_return", and appends a `Score` to `history`.

    Args:
        env: the game or an environment of it. The default is the training environment, but the game
            cannot be found beneath SuperSuit's.
        player: the side to score. The default is the side that the model trains as. For `NashDQN`
            the default score is the duality gap.
        every: the least number of steps between two scores, which are taken between rollouts.
        **options: arguments for `SB3Policy`, such as `transform`.
    """

    def __init__(
        self,
        env: GameLike | None = None,
        player: Player | None = None,
        every: int = 10_000,
        **options: Any,
    ) -> None:
        super().__init__()
        self.every = whole_number("every", every)
        self.history: list[Score] = []
        self._env, self._player, self._options = env, player, options
        self._game: Any = None
        self._nash_value = 0.0

    def plot(self, figure: "Figure | None" = None, label: str | None = None) -> "Figure":
        """Draw the exploitability against the training steps, on a new figure or an earlier one."""
        from matplotlib.figure import Figure

        figure = figure or Figure(figsize=(6, 4), layout="constrained")
        axes = figure.gca()
        steps = [score.timesteps for score in self.history]
        axes.plot(steps, [score.exploitability for score in self.history], marker=".", label=label)
        axes.set(xlabel="training steps", ylabel="exact exploitability")
        axes.axhline(0, color="grey", linewidth=0.8)
        if label:
            axes.legend()
        return figure

    def _on_training_start(self) -> None:
        self._scored_in = self.training_env if self._env is None else self._env
        try:
            game = game_of(self._scored_in)
        except TypeError as error:
            raise TypeError(
                "ExploitabilityCallback found no game whose states can be listed. If a wrapper "
                "hides one, pass it as `ExploitabilityCallback(game)`. In any other environment, "
                "train without the callback and then call `mg_agents.estimate_exploitability`."
            ) from error
        if game is not self._game:
            self._game, self._nash_value = game, solve(game).value

    def _on_step(self) -> bool:
        return True

    def _on_rollout_start(self) -> None:
        # By default a second `learn` counts from 0 again, which makes the difference negative.
        if not self.history or not 0 <= self._steps_since_last() < self.every:
            self._score()

    def _on_training_end(self) -> None:
        self._score()

    def _steps_since_last(self) -> int:
        return self.model.num_timesteps - self.history[-1].timesteps

    def _score(self) -> None:
        env, game = self._scored_in, self._game
        player = self._player or side_of(self.training_env)
        policy: Any = getattr(self.model, "policies", None)
        if policy and not player:
            exploited = duality_gap(game, policy)
        else:
            policy = policy or SB3Policy(self.model, game, player, **self._options)
            exploited = exploitability(game, policy, player, nash_value=self._nash_value)
        self.logger.record("exact/exploitability", exploited)
        earned = None
        if isinstance(policy, SB3Policy) and side_of(env) == policy.player:
            opponent = attribute_of(env, "opponent")
            if policy.player == "max":
                earned = policy_value(game, (policy, opponent))
            else:
                earned = -policy_value(game, (opponent, policy))
            self.logger.record("exact/expected_return", earned)
        self.logger.record("time/total_timesteps", self.model.num_timesteps, exclude="tensorboard")
        self.logger.dump(self.model.num_timesteps)
        self.history.append(Score(self.model.num_timesteps, exploited, earned))
