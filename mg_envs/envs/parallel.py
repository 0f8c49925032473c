"""A game as a PettingZoo parallel environment."""

from dataclasses import replace
from functools import cached_property
from operator import index
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

from mg_envs._support.arrays import FloatArray
from mg_envs.envs.episode import Episode, step_limit
from mg_envs.envs.rendering import Frame, render, render_metadata
from mg_envs.envs.single_agent import cumulative_play, has_masks
from mg_envs.foreign.simulator import NOT_RUNNING
from mg_envs.games.registry import check_arguments, game_factory, is_simulator, make_game
from mg_envs.models.game import GameLike, as_game
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.observations import Observation

MAX, MIN = "player_0", "player_1"

Infos = dict[str, dict[str, Any]]

_NO_ACTION = (KeyError, TypeError, IndexError, OverflowError)
"""What looking up a missing or malformed action in a mask can raise."""


class LegalActions(spaces.Discrete):
    """A `Discrete` space whose `sample()` without a mask is legal in the present state."""

    legal: NDArray[np.int8] | None = None

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        unguided = mask is None and probability is None
        return super().sample(self.legal if unguided else mask, probability)


class GameEnv(ParallelEnv[str, Observation, int]):
    """A finite game as a PettingZoo parallel environment.

    The agent `player_0` maximises and `player_1` minimises. Both observe the step and the state,
    and each info holds "action_mask", "step" and "state". Rewards are not discounted. Reaching the
    horizon sets `terminated`.

    Args:
        game: the game, or another environment of it.
        render_mode: "ansi", "human", or "rgb_array" in a game with a board.
        replace_illegal: whether to replace an illegal action by a random legal one. By default
            `step` raises a `ValueError`, and leaves the episode as it was.
        max_cycles: the number of steps after which `truncated` is set. An open-ended game always
            has such a limit, which by default is `knowledge.step_limit()`.
        reveal_rewards: if false, `knowledge` has no table of rewards, so an agent must learn them.
    """

    def __init__(
        self,
        game: GameLike,
        render_mode: str | None = None,
        *,
        replace_illegal: bool = False,
        max_cycles: int | None = None,
        reveal_rewards: bool = True,
    ) -> None:
        if not isinstance(reveal_rewards, bool | np.bool_):
            raise TypeError(f"reveal_rewards is {reveal_rewards!r}, expected True or False.")
        self.game = game = as_game(game)
        self.reveal_rewards = bool(reveal_rewards)
        self.metadata = {"name": game.name, **render_metadata(game, render_mode)}
        self.render_mode, self.replace_illegal = render_mode, replace_illegal
        self.possible_agents = [MAX, MIN]
        self.agents: list[str] = []
        low, high = game.observer.low, game.observer.high
        self.state_space = spaces.Box(low, high)
        self.observation_spaces = {MAX: spaces.Box(low, high), MIN: spaces.Box(low, high)}
        self._masks = {MAX: game.max_mask.view(np.int8), MIN: game.min_mask.view(np.int8)}
        self._masked = masked = has_masks(game)
        self._max_legal, self._min_legal = self._masks[MAX][0], self._masks[MIN][0]
        # SuperSuit wants both players' spaces to be of one class.
        space: Any = LegalActions if masked else spaces.Discrete
        self.action_spaces = {MAX: space(game.n_max_actions), MIN: space(game.n_min_actions)}
        self.running = Episode(game, step_limit(game, "max_cycles", max_cycles))

    @cached_property
    def knowledge(self) -> Knowledge:
        """What a learner may know of the game."""
        known = self.game.knowledge
        return known if self.reveal_rewards else replace(known, rewards=None)

    def last_move(self) -> tuple[int, int, tuple[int, int], int]:
        """Return the last step's number, state, actions and next state, unchanged by wrappers."""
        now = self.running
        return now.step - 1, now.previous, now.actions, now.state

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Observation], Infos]:
        self.running.restart(seed)
        self.agents = [MAX, MIN]
        return self._observe()

    def step(
        self, actions: dict[str, int]
    ) -> tuple[dict[str, Observation], dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        episode = self.running
        if episode.over:
            raise RuntimeError(NOT_RUNNING)
        try:
            a, b = index(actions[MAX]), index(actions[MIN])
            legal = a >= 0 and b >= 0 and self._max_legal.item(a) and self._min_legal.item(b)
        except _NO_ACTION:
            legal = False
        if not legal:
            a, b = self.legal_action(MAX, actions), self.legal_action(MIN, actions)
        reward = episode.advance(a, b)
        ended, cut = episode.terminated, episode.truncated
        if episode.over:
            self.agents = []
        observations, infos = self._observe()
        rewards = {MAX: reward, MIN: 0.0 - reward}
        return observations, rewards, {MAX: ended, MIN: ended}, {MAX: cut, MIN: cut}, infos

    def legal_action(self, agent: str, actions: dict[str, int]) -> int:
        """Return `actions[agent]` if it is legal, or else its replacement, or raise an error."""
        mask, episode = self._masks[agent], self.running
        try:
            if (action := index(actions[agent])) >= 0:
                if mask.item(episode.state, action):
                    return action
                if self.replace_illegal:
                    return episode.choose(self._uniform[agent], episode.draw())
        except _NO_ACTION:
            pass
        raise ValueError(
            f"{agent} has a missing or illegal action in {actions!r}. At step {episode.step} in "
            f"state {episode.state} it may play {np.flatnonzero(mask[episode.state]).tolist()}: "
            f'see infos["{agent}"]["action_mask"]. For a trainer that ignores masks, make the '
            "environment with `replace_illegal=True`."
        )

    def state(self) -> Observation:
        return self.game.observer.one(self.running.step, self.running.state)

    def render(self) -> Frame:
        now = self.running
        return render(self.game, self.render_mode, now.step, now.state, now.previous)

    @cached_property
    def _uniform(self) -> dict[str, FloatArray]:
        return {
            MAX: cumulative_play(self.game, "uniform", "max"),
            MIN: cumulative_play(self.game, "uniform", "min"),
        }

    def _observe(self) -> tuple[dict[str, Observation], Infos]:
        if self.render_mode == "human":
            self.render()
        step, state = self.running.step, self.running.state
        if self._masked:
            self._look_up_legal(state)
        observation = self.game.observer.one(step, state)
        return {MAX: observation, MIN: observation.copy()}, {
            MAX: {"action_mask": self._max_legal.copy(), "step": step, "state": state},
            MIN: {"action_mask": self._min_legal.copy(), "step": step, "state": state},
        }

    def _look_up_legal(self, state: int) -> None:
        """Look up the legal actions of a new state, and pass them to the action spaces."""
        told: Any = self.action_spaces
        told[MAX].legal = self._max_legal = self._masks[MAX][state]
        told[MIN].legal = self._min_legal = self._masks[MIN][state]


def make(
    id: str,
    render_mode: str | None = None,
    *,
    replace_illegal: bool = False,
    max_cycles: int | None = None,
    reveal_rewards: bool = True,
    **arguments: Any,
) -> GameEnv:
    """Return a game of the catalogue as a PettingZoo parallel environment.

    Args:
        id: a name from `game_ids()`, such as "Soccer-v0".
        render_mode, replace_illegal, max_cycles, reveal_rewards: as in `GameEnv`.
        **arguments: the game's own arguments, such as `horizon=50`.

    Returns:
        A `GameEnv`. For a simulator of the catalogue it is another `ParallelEnv`, without `.game`.
    """
    if is_simulator(id):
        check_arguments(id, arguments)
        env = game_factory(id)(**arguments, render_mode=render_mode, max_cycles=max_cycles)
        if not reveal_rewards and hasattr(env, "knowledge"):
            raise ValueError(f"{id} cannot hide its rewards. Leave out reveal_rewards=.")
        return env
    options: Any = {"replace_illegal": replace_illegal, "reveal_rewards": reveal_rewards}
    return GameEnv(make_game(id, **arguments), render_mode, max_cycles=max_cycles, **options)
