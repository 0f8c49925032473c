"""A two-player environment as a `VecEnv` of positions, in which one learner plays both sides."""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from mg_agents.adapters.nash_dqn.replay import Rows, game_rows, view_rows
from mg_agents.adapters.nash_dqn.sights import GameSight, Positions, Sight, ViewSight
from mg_agents.adapters.sb3_vec_env import BatchedVecEnv
from mg_envs._support.arrays import BoolArray, FloatArray, IntArray
from mg_envs._support.checks import behind
from mg_envs._support.limits import MAX_HORIZON
from mg_envs.data.dataset import Dataset
from mg_envs.envs.sources import discount_of
from mg_envs.envs.vector import GymVectorEnv
from mg_envs.foreign.hidden import HiddenInformation
from mg_envs.foreign.simulator import Simulator
from mg_envs.models.game import Game
from mg_envs.spec.observations import decode
from mg_envs.spec.players import PLAYERS
from mg_envs.spec.sides import Sides


class SelfPlay(BatchedVecEnv):
    """Copies in which an action is the pair `a * B + b`, and a reward is the max player's.

    Attributes:
        game: the finite game, if the copies show its observations unchanged, and otherwise None.
        discount: the default for the model's `gamma`.
    """

    game: Game | None = None
    discount = 0.99
    render_mode = None

    def __init__(self, n: int, sight: Sight) -> None:
        self.sight = sight
        super().__init__(n, sight.positions, spaces.Discrete(sight.shape[0] * sight.shape[1]))

    def limits(self, gamma: float) -> tuple[float, float]:
        """Return bounds on the discounted length of an episode, and on the size of its return."""
        return min(1 / (1 - gamma) if gamma < 1 else math.inf, MAX_HORIZON), math.inf

    def rows(self, dataset: Dataset, rng: np.random.Generator) -> Callable[[IntArray], Rows]:
        """Check that a dataset is of this game, and return a function that gives its rows."""
        game, sight = cast(Game, self.game), cast(GameSight, self.sight)
        return game_rows(dataset, game.knowledge, sight, rng)

    def hides_information(self) -> bool:
        """Return whether play has shown that a mover does not see the whole state."""
        return False

    def close(self) -> None:
        pass

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._chosen(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        setattr(self, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **named: Any) -> Any:
        return [method(*args, **named) for method in self.get_attr(method_name, indices)]

    def _infos(self, cut: BoolArray, last: Positions) -> list[dict[str, Any]]:
        """Return the infos. Only a truncated episode needs its last position, to be valued."""
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for i in cut.nonzero()[0].tolist():
            kept = {key: rows[i].copy() for key, rows in last.items()}
            infos[i] = {"TimeLimit.truncated": True, "terminal_observation": kept}
        return infos


class CompiledCopies(SelfPlay):
    """Copies of a finite game, which step together in compiled code."""

    sight: GameSight

    def __init__(self, game: Game, n: int, limit: int | None = None) -> None:
        self.game, self.discount, self._known = game, game.discount, game.knowledge
        self._copies = GymVectorEnv(
            game, n, player="both", autoreset_mode=AutoresetMode.DISABLED, max_episode_steps=limit
        )
        super().__init__(n, _sight_of(game))

    def reset(self) -> Positions:
        seed, self._next_seed = self._next_seed, None
        self._copies.reset(seed=seed)
        return self._now()

    def step_wait(self) -> Any:
        running, (_, rewards) = self._copies.running, self._copies.play(self._actions)
        ended, cut = running.over.copy(), running.truncated & ~running.terminated
        infos = self._infos(cut, self._now() if cut.any() else {})
        running.restart(ended.nonzero()[0], self._copies.np_random)
        return self._now(), rewards, ended, infos

    def limits(self, gamma: float) -> tuple[float, float]:
        steps, largest = super().limits(gamma)
        if gamma == self.discount:
            largest = max(map(abs, self._known.value_range()))
        return min(steps, self._known.horizon or steps), largest

    def _now(self) -> Positions:
        return self.sight.at(self._copies.running.steps, self._copies.running.states)


class SimulatedCopies(SelfPlay):
    """Copies of any other two-player environment, or of a wrapped game, stepped one by one."""

    def __init__(self, simulators: list[Simulator], horizon: int | None) -> None:
        self._simulators, first = simulators, simulators[0]
        game = behind(first.env, "game")
        self.discount = discount_of(first.env, 1.0 if horizon else self.discount)
        if isinstance(game, Game) and _shows(first, game):
            self.game = game
        self._hidden = HiddenInformation(first, watching=self.game is None)
        sides = ViewSight(tuple(first.views.values()), first.turn_based, horizon)
        super().__init__(len(simulators), _sight_of(game) if self.game else sides)
        self.seed()  # Copies start with the same generator state, and would play the same episodes.

    def reset(self) -> Positions:
        seed, self._next_seed = self._next_seed, None
        seeds = np.random.SeedSequence(seed).generate_state(self.num_envs).tolist()
        for simulator, own in zip(self._simulators, seeds, strict=True):
            simulator.reset(None if seed is None else own)
        return self._now()

    def step_wait(self) -> Any:
        rewards: FloatArray = np.empty(self.num_envs)
        for i, simulator in enumerate(self._simulators):
            a, b = divmod(int(self._actions[i]), self.sight.shape[1])
            swapped = self.sight.turns and simulator.acts("min")
            rewards[i] = simulator.step(b, a) if swapped else simulator.step(a, b)
        last = self._steps() == (self.sight.horizon or -1)
        ended = np.array([simulator.over for simulator in self._simulators]) | last
        cut = np.array([simulator.truncated for simulator in self._simulators]) & ~last
        infos = self._infos(cut, self._now() if cut.any() else {})
        for i in ended.nonzero()[0]:
            self._simulators[i].reset()
        self._hidden.watch()
        return self._now(), rewards, ended, infos

    def rows(self, dataset: Dataset, rng: np.random.Generator) -> Callable[[IntArray], Rows]:
        if not isinstance(self.sight, ViewSight):
            return super().rows(dataset, rng)
        first = self._simulators[0]
        return view_rows(
            dataset, Sides.of(first.env, first.agents[0], score=first.score), self.sight
        )

    def hides_information(self) -> bool:
        return self._hidden.found()

    def close(self) -> None:
        for simulator in self._simulators:
            simulator.env.close()

    def _steps(self) -> IntArray:
        return np.array([simulator.steps for simulator in self._simulators])

    def _now(self) -> Positions:
        sight: Any = self.sight
        if isinstance(sight, GameSight):
            seen = np.array([simulator.observation("max") for simulator in self._simulators])
            if not sight.observer.recognises(seen):
                raise ValueError(
                    f"A wrapper left the first observations of {self.game} as they were, and has "
                    "changed a later one. Give the wrapper an observation space of its own."
                )
            return sight.at(*decode(seen)[:2])
        positions = sight.blank(self._steps())
        for i, simulator in enumerate(self._simulators):
            for side, player in enumerate(PLAYERS):
                if simulator.acts(player):
                    sight.write(
                        positions, i, side, simulator.vector(player), simulator.mask(player)
                    )
        return sight.settled(positions)


def _sight_of(game: Game) -> GameSight:
    return GameSight(game.knowledge, game.observer, game.points is not None)


def _shows(simulator: Simulator, game: Game) -> bool:
    """Return whether the wrappers around a game leave its spaces and observations alone."""
    own = spaces.Box(game.observer.low, game.observer.high)
    same = all(simulator.env.observation_space(agent) == own for agent in simulator.agents)
    same &= simulator.agents[0] == "player_0" and not simulator.turn_based
    if not same or simulator.n_actions != game.knowledge.shape[1:]:
        return False
    simulator.reset()
    return game.observer.recognises(np.array([simulator.observation(p) for p in PLAYERS]))
