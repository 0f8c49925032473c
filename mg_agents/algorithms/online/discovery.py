"""Online agents in anyone's environment, whose states they list as they meet them."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from mg_agents import tuning
from mg_agents.algorithms.offline.observed import HiddenInformationWarning
from mg_agents.algorithms.online.agent import OnlineAgent
from mg_agents.algorithms.online.checked_env import Move
from mg_agents.algorithms.online.report import EpisodeReport
from mg_envs._support.arrays import Seed
from mg_envs.data.dataset import Dataset
from mg_envs.data.seen import first_steps
from mg_envs.data.statistics import Rows
from mg_envs.foreign.sights import Labelled
from mg_envs.foreign.simulator import Simulator, TwoPlayerEnv
from mg_envs.policies import PolicyPair, TabularPolicy
from mg_envs.policies.observing import ObservingTable
from mg_envs.policies.sampling import sample_one
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.labels import Labels
from mg_envs.spec.players import PLAYERS
from mg_envs.spec.point_layout import with_idling
from mg_envs.spec.sides import END, Sides, sight_masks, sights


class Atlas(Labelled):
    """Numbers each distinct pair of sights, in the order met. State 0 is the end."""

    def __init__(self, env: TwoPlayerEnv, score: Hashable | None, time: dict[str, Any]) -> None:
        simulator = Simulator(env, score=score)
        super().__init__(simulator, Sides.of(env, score=simulator.score))
        self.possible_agents, self.index[END] = simulator.agents, 0
        self.told = Knowledge.of_sides(self.sides).stating(**time)

    def knowledge(self, firsts: ArrayLike, rewards: ArrayLike) -> Knowledge:
        """Return the game as guessed from the first states and the rewards seen so far."""
        labels, n = tuple(self.index), len(self.index)
        masks = map(with_idling, map(sight_masks, self.sides.views, sights(labels)))
        starts = np.bincount(np.asarray(firsts), minlength=n)
        reach = float(np.abs(rewards).max(initial=0.0)) or 1.0
        return replace(self.told, start=cast(Any, None)).guessing(
            **dict(zip(("max_mask", "min_mask"), masks, strict=True)),
            n_states=n,
            terminal=np.arange(n) == 0,
            start=starts / starts.sum(),
            reward_range=(-reach, reach),
            labels=Labels(labels),
        )


class DiscoveringAgent(OnlineAgent):
    """An agent that needs no basis, and so also takes an environment that nobody has described.

    In a state that its tables lack, both sides play uniformly. The tables are made anew, and all
    play so far is replayed into them, whenever that play has grown by a fixed share, and at the end
    of `learn`. So replaying costs a fixed multiple of learning.

    A subclass makes its tables for `self.knowledge` in `prepare`, which its constructor calls.
    """

    def __init__(
        self,
        env: TwoPlayerEnv,
        seed: Seed = None,
        *,
        knowledge: Knowledge | None = None,
        horizon: int | None = None,
        discount: float | None = None,
        score: Hashable | None = None,
    ) -> None:
        time = {k: v for k, v in (("horizon", horizon), ("discount", discount)) if v is not None}
        self._atlas, self._stale, self._prepared_at = None, False, 0
        if (
            knowledge is not None
            or not hasattr(env, "possible_agents")
            or not Knowledge.of(env).sides
        ):
            if time or score is not None:
                raise ValueError(
                    "horizon=, discount= and score= are for an environment that nobody has "
                    "described. Give this one's to `make`, or to its `Knowledge`."
                )
            super().__init__(env, seed, knowledge=knowledge)
            return
        self._atlas, rng = Atlas(env, score, time), np.random.default_rng(seed)
        self._atlas.simulator.reset(int(rng.integers(2**32)))
        super().__init__(
            cast(Any, self._atlas), rng, knowledge=self._atlas.knowledge([self._atlas.number()], [])
        )
        self.env, self._firsts = cast(Any, env), np.zeros(self.n_states, np.int64)
        self._hides = False

    @abstractmethod
    def prepare(self) -> None:
        """Make tables for `self.knowledge` that have learned nothing."""

    @property
    def policies(self) -> PolicyPair:
        """The policies of the chosen episode."""
        return self.observing(super().policies)

    def observing(self, policies: PolicyPair) -> PolicyPair:
        """Return tables over the listed states as policies that read each player's own view."""
        if self._atlas is None:
            return policies
        firsts = self._firsts.clip(max=self.knowledge.stages - 1)
        each = zip(
            cast(tuple[TabularPolicy], policies), self._atlas.sides.views, PLAYERS, strict=True
        )
        whole = self._atlas.sides.whole
        return PolicyPair(*(ObservingTable.of(*side, firsts, whole) for side in each))

    def learn(
        self,
        episodes: int,
        callback: Callable[[EpisodeReport], object] | None = None,
        *,
        target_gap: float | None = None,
        show_progress: bool = True,
    ) -> Self:
        super().learn(episodes, callback, target_gap=target_gap, show_progress=show_progress)
        if self._stale:
            self._start_over()
            self._consider(self._report())
        return self

    def dataset(self) -> Dataset:
        if self._atlas is None:
            return super().dataset()
        atlas = self._atlas
        origin: dict[str, Any] = {"game": atlas.sides.name, "sides": atlas.sides.header()}
        origin |= {"hidden": True} if self._hides else {}
        return self._experience.played(
            Labels(tuple(atlas.index)), np.arange(len(atlas.index)) == 0, origin
        )

    def warm_start(self, data: Rows) -> Self:
        if self._atlas is not None:
            raise ValueError(
                f"{type(self).__name__} lists the states of {self._atlas.sides.name} as it plays, "
                "and cannot start from data. Fit an offline learner, such as PMVI, to it instead."
            )
        return super().warm_start(data)

    def _report(self) -> EpisodeReport:
        if self._stale and self.steps >= tuning.RELISTING_GROWTH * self._prepared_at:
            self._start_over()
        return super()._report()

    def _start_over(self) -> None:
        atlas = cast(Atlas, self._atlas)
        if len(atlas.index) > max(tuning.STATES_ON_TRIAL, self.steps / 2):
            raise ValueError(
                f"{self.steps:,} steps of {atlas.sides.name} have shown {len(atlas.index):,} "
                "states. They seldom recur, so a table cannot learn them. Use NashDQN, or collect "
                "data and fit PMVI."
            )
        if not self._hides and atlas.hidden.found():
            self._hides = True
            warnings.warn(
                f"{atlas.sides.name} seems to hide information from a player, which is outside the "
                "theory. The policies may be easy to exploit.",
                HiddenInformationWarning,
                stacklevel=4,
            )
        log = self.dataset()
        self.knowledge = atlas.knowledge(log.states[log.steps == 0], log.rewards)
        self.n_states = len(atlas.index)
        self._firsts, self._chosen, self._acting = first_steps(log)[0], None, None
        self.prepare()
        self.absorb(log)
        self._stale, self._prepared_at = False, self.steps

    def _play(self) -> list[Move]:
        if self._atlas is None:
            return super()._play()
        atlas, known, rng = self._atlas, self.knowledge, self._rng
        simulator, limit, moves = atlas.simulator, known.step_limit(), []
        simulator.reset(int(rng.integers(2**32)))
        state, reach = atlas.number(), cast(tuple[float, float], known.reward_range)[1]
        while not simulator.over and (step := simulator.steps) < limit:
            listed = state < self.n_states
            joint: Any = (
                self.joint(step, state) if listed else np.outer(*map(simulator.mask, PLAYERS)) * 1.0
            )
            a, b = divmod(sample_one(joint, rng.random()), known.n_min_actions)
            reward = simulator.step(a, b)
            moves.append(
                move := Move(step, state, a, b, simulator.terminated, atlas.number(), reward)
            )
            state = move.next_state
            self._stale |= not self._is_listed(move) or abs(reward) > reach
            if self._is_listed(move):
                self.observe(move)
        if not simulator.terminated and known.horizon is None and known.discount == 1:
            raise ValueError(
                f"An episode of {simulator.name} was cut off after {len(moves):,} steps, so play "
                f"may never end. Give {type(self).__name__} discount=, such as 0.95, or horizon=."
            )
        self.steps += len(moves)
        return moves

    def _is_listed(self, move: Move) -> bool:
        return max(move.state, move.next_state) < self.n_states
