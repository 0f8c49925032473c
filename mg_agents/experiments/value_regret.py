"""The regret of an agent that plays one side, measured against the value of the game."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from mg_agents.algorithms.online.one_sided import OneSidedMinimax
from mg_agents.experiments.regret import REFERENCE_STYLES, reference_policies
from mg_envs._support.arrays import FloatArray
from mg_envs.exact.values import best_response, solve
from mg_envs.models.game import GameLike, as_game
from mg_envs.spec.players import other, sign_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class ValueRegret:
    """What `measure_value_regret` returns. All figures are from the agent's own side.

    Attributes:
        returns: what the agent earned in each episode, `[episodes]`.
        value: the value of the game.
        worst_losses: how far below the value a best reply holds each baseline, in one episode.
    """

    returns: FloatArray = field(repr=False)
    value: float
    worst_losses: dict[str, float]

    @property
    def regret(self) -> FloatArray:
        """The value less the return, summed up to each episode. It is negative if it earns more."""
        return np.cumsum(self.value - self.returns)

    def plot(self, title: str = "") -> "Figure":
        """Plot the regret against episodes, beside that of each baseline against a best reply."""
        from matplotlib.figure import Figure

        figure = Figure(figsize=(6, 4), layout="constrained")
        figure.suptitle(title, parse_math=False)
        axes, episodes = figure.subplots(), np.arange(1, len(self.returns) + 1)
        axes.axhline(0, color="black", linewidth=0.5)
        axes.plot(episodes, self.regret, label="agent")
        for name, loss in self.worst_losses.items():
            style = REFERENCE_STYLES[name]
            axes.plot(episodes, loss * episodes, label=f"{name}, at worst", **style)
        axes.set(xlabel="episode", ylabel="regret against the value")
        axes.legend()
        return figure


def measure_value_regret(
    agent: OneSidedMinimax, game: GameLike, episodes: int, **options: Any
) -> ValueRegret:
    """Train `agent` for `episodes` more episodes, and compare their returns with the game's value.

    `game` is the true game, or one of its environments. `options` go to the agent's `learn`.
    """
    game, before, sign = as_game(game), agent.episodes, sign_of(agent.player)
    value = solve(game).value
    losses = {
        name: sign * (value - best_response(game, pair[agent.player], other(agent.player)).value)
        for name, pair in reference_policies(game).items()
    }
    return ValueRegret(agent.learn(episodes, **options).returns[before:], sign * value, losses)
