"""One interface to any two-player PettingZoo environment with discrete actions."""

from collections.abc import Hashable
from typing import Any, TypeAlias

import numpy as np
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.conversions import aec_to_parallel_wrapper

from mg_envs._support.arrays import BoolArray, FloatArray
from mg_envs._support.checks import frozen
from mg_envs.foreign.scoring import score_name, scored
from mg_envs.foreign.turns import Turns
from mg_envs.spec.players import PLAYERS, Player
from mg_envs.spec.sides import Sides, choices, name_of, ordered_agents, takes_turns
from mg_envs.spec.views import MASK, View

TwoPlayerEnv: TypeAlias = ParallelEnv[Any, Any, Any] | AECEnv[Any, Any, Any]

NOT_RUNNING = "No episode is running. Call `reset` first."

_INDEX = {"max": 0, "min": 1}


class StepError(ValueError):
    """An environment broke its own spaces, or was not zero-sum. The message names the step."""


class Simulator:
    """Plays pairs of action indices, which count from 0, in a `ParallelEnv` or an `AECEnv`.

    A player who is waiting for its turn, or has left the game, has the one legal action 0, which
    does nothing. An `AECEnv` is simultaneous if its metadata says "is_parallelizable", and is
    otherwise turn-based. Masks and observations describe the present step. After a truncation they
    describe the step that would have come next, so that a learner can value it.

    Args:
        score: None for a zero-sum game. "max", "min" or an agent's name uses that player's reward
            alone, and "difference" uses the max player's reward minus the min player's.
        max_agent: the agent who maximises. The default is the first of `possible_agents`.
        strict: if false, masks are not read, and real numbers may be outside their bounds.
        turns: an object that steps an `AECEnv` in place of the default one.

    Attributes:
        agents, n_actions, acting, masks: each holds the max player's entry, then the min player's.
        episode, steps: the number of earlier episodes, and of steps so far in this one.
        terminated, truncated: whether the rules ended the episode, or a limit cut it off.
        free: whether the episode goes on and both players may play any action. Most checks are
            skipped at such a step.
    """

    def __init__(
        self,
        env: TwoPlayerEnv,
        *,
        score: Hashable | None = None,
        max_agent: Hashable | None = None,
        strict: bool = True,
        turns: Turns | None = None,
    ) -> None:
        if not isinstance(env, ParallelEnv | AECEnv):
            raise TypeError(f"Expected a ParallelEnv or an AECEnv, got a {type(env).__name__}.")
        self.env, self.agents, self._strict = env, ordered_agents(env, max_agent), strict
        self._swapped = self.agents != ordered_agents(env)
        self.score = score_name(score, self.agents)
        self._choices = [tuple(choices(env, agent)) for agent in self.agents]
        self.n_actions = len(self._choices[0]), len(self._choices[1])
        self.name, self.turn_based = name_of(env), takes_turns(env)
        self._stepped: Any = turns or env
        if isinstance(env, AECEnv) and not turns:
            self._stepped = Turns(env) if self.turn_based else aec_to_parallel_wrapper(env)
        self._actions = [View((), len(c), c[0]) for c in self._choices]
        self._idle = [frozen(np.arange(n) == 0) for n in self.n_actions]
        self._views: dict[Player, View] = {}
        self.episode, self.steps = -1, 0
        self.terminated, self.truncated, self.over, self.free = False, False, True, False

    @property
    def views(self) -> dict[Player, View]:
        """How each player's observation becomes a vector and a mask."""
        # In Python 3.11 a `cached_property` would slow down every later use of this object.
        if not self._views:
            self._views = dict(zip(PLAYERS, Sides.of(self.env, self.agents[0]).views, strict=True))
        return self._views

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        """Begin an episode, and return the observations and infos."""
        self.episode, self.steps, self.over, self.free = self.episode + 1, 0, True, False
        self.terminated, self.truncated, self._present = False, False, [True, True]
        result = self.observations, self._infos = self._stepped.reset(seed=seed, options=options)
        self._look()
        return result

    def step(self, max_action: int, min_action: int) -> float:
        """Play a legal pair of action indices, and return the max player's reward."""
        (first, second), (n_max, n_min), (a, b) = self.agents, self.n_actions, self._choices
        if self.free and 0 <= max_action < n_max and 0 <= min_action < n_min:
            actions = {first: a[max_action], second: b[min_action]}
        else:
            actions = self._legal(max_action, min_action)
        if self._swapped:  # An environment may read the actions in the order of its agents.
            actions = dict(reversed(actions.items()))
        return self.score_of(self.send(actions)[1])

    def _legal(self, *pair: int) -> dict[Any, int]:
        self._check_running()
        actions = {}
        for side, action in enumerate(pair):
            if not (0 <= action < self.n_actions[side] and self.masks[side][action]):
                legal = np.flatnonzero(self.masks[side]).tolist()
                raise ValueError(
                    f"At step {self.steps}, {self.agents[side]} plays action {action}, and may "
                    f"play only {legal}."
                )
            if self._present[side]:
                actions[self.agents[side]] = self._choices[side][action]
        return actions

    def send(self, actions: dict[Any, Any]) -> Any:
        """Play the agents' own actions unchecked, and return what a parallel environment does."""
        if not (was_free := self.free):
            self._check_running()
        self.over, self.free, self.steps, self._paid = True, False, self.steps + 1, self._present
        result = seen, _, ended, cut, infos = self._stepped.step(actions)
        first, second = agents = self.agents
        self.observations, self._infos = seen, infos
        listed = getattr(self._stepped, "agents", agents)
        if was_free and len(listed) == 2 and not (
            ended.get(first) or ended.get(second) or cut.get(first) or cut.get(second)
            or (isinstance(shown := seen.get(first), dict) and MASK in shown)
            or (isinstance(shown := seen.get(second), dict) and MASK in shown)
            or MASK in (infos.get(first) or ()) or MASK in (infos.get(second) or ())
        ):  # fmt: skip
            self.over, self.free = False, True
            return result
        self._present = [
            self._paid[0] and first in listed and not (ended.get(first) or cut.get(first)),
            self._paid[1] and second in listed and not (ended.get(second) or cut.get(second)),
        ]
        if not any(self._present):
            # A truncation needs a last observation. Without one there is no next state to value.
            for agent, paid in zip(agents, self._paid, strict=True):
                if paid and (ended.get(agent) or not cut.get(agent) or seen.get(agent) is None):
                    self.terminated = True
                    break
            self.truncated = not self.terminated
        self._look()
        return result

    def score_of(self, rewards: dict[Any, Any]) -> float:
        """Return the max player's reward, from the rewards that `send` has just returned."""
        try:
            return scored(rewards, self.agents, self.score, self._paid)
        except ValueError as error:
            raise self.fault(error, self.steps - 1) from None

    def indices(self, actions: dict[Any, Any]) -> list[int]:
        """Return the pair of indices that the agents' own actions stand for."""
        self._check_running()
        found = [0, 0]
        for side, (agent, own) in enumerate(zip(self.agents, self._choices, strict=True)):
            try:
                if self.acting[side]:
                    found[side] = own.index(np.asarray(actions[agent]).item())
            except (KeyError, ValueError):
                raise ValueError(
                    f"{agent} has no valid action in {actions!r}. Expected a whole number from "
                    f"{own[0]} to {own[-1]}, from both agents at every step."
                ) from None
        return found

    def acts(self, player: Player) -> bool:
        """Return whether `player` has a move to make."""
        return self.acting[_INDEX[player]]

    def mask(self, player: Player) -> BoolArray:
        """Return the legal action indices of `player`, [actions]. There is always one."""
        return self.masks[_INDEX[player]]

    def observation(self, player: Player) -> Any:
        """Return the observation as the environment gave it, or None if it gave none."""
        return self.observations.get(self.agents[_INDEX[player]])

    def info(self, player: Player) -> dict[str, Any]:
        """Return the info as the environment gave it."""
        return self._infos.get(self.agents[_INDEX[player]]) or {}

    def numbers(self, player: Player) -> FloatArray:
        """Return the observation's numbers. A player who has left and sees nothing gets zeros."""
        side, view = _INDEX[player], self.views[player]
        observation = self.observations.get(self.agents[side])
        if observation is None and not self._present[side]:
            return view.blank.copy()
        try:
            return view.numbers(observation, self._strict)
        except ValueError as error:
            why = f"{self.agents[side]}'s {error}. Correct the environment or its observation space"
            raise self.fault(why) from None

    def vector(self, player: Player) -> FloatArray:
        """Return the observation as a flat vector without the mask, [`views[player].width`]."""
        return self.views[player].expand(self.numbers(player))

    def fault(self, cause: object, step: int | None = None) -> StepError:
        """Return an error that names the episode and `step`, by default the present one."""
        at = self.steps if step is None else step
        return StepError(f"At step {at} of episode {self.episode} in {self.name}, {cause}.")

    def _check_running(self) -> None:
        if self.over:
            raise RuntimeError(NOT_RUNNING)

    def _look(self) -> None:
        """Find which players act at the present step, and their legal actions."""
        self.masks, self.acting = self._idle.copy(), [False, False]
        playing, self.over = self._paid if self.truncated else self._present, True
        if not any(playing):
            return
        for side, agent in enumerate(self.agents):
            if playing[side] and not (self.turn_based and agent != self._stepped.mover):
                actions, given = self._actions[side], (self._infos.get(agent) or {}).get(MASK)
                try:
                    shown = (self.observations.get(agent), given) if self._strict else (None, None)
                    mask = actions.mask(*shown)
                except ValueError as error:
                    raise self.fault(f"for {agent} {error}") from None
                if mask is actions.everything or b"\1" in mask.tobytes():
                    self.masks[side], self.acting[side] = mask, True
        if not any(self.acting):
            if not self.truncated:
                raise self.fault("the episode goes on, but neither player has a legal action")
            self.terminated, self.truncated = True, False  # No step could have followed.
        self.over = not any(self._present)
        (max_mask, min_mask), (maxs, mins) = self.masks, self._actions
        self.free = not self.over and max_mask is maxs.everything and min_mask is mins.everything
