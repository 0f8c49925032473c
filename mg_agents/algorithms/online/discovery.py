"""Online agents that also learn in environments that nobody has described."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Hashable
from typing import Any, Self, cast

import numpy as np

from mg_agents import tuning
from mg_agents.algorithms.offline.observed import HiddenInformationWarning
from mg_agents.algorithms.online.agent import OnlineAgent
from mg_agents.algorithms.online.atlas import Atlas
from mg_agents.algorithms.online.checked_env import Move
from mg_agents.algorithms.online.experience import as_one, playable_rows
from mg_agents.algorithms.online.report import EpisodeReport
from mg_envs._support.arrays import FloatArray, Seed
from mg_envs.data.dataset import Dataset
from mg_envs.data.seen import first_steps
from mg_envs.data.statistics import Rows
from mg_envs.foreign.simulator import TwoPlayerEnv
from mg_envs.policies import PolicyPair, TabularPolicy
from mg_envs.policies.observing import ObservingTable
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.players import PLAYERS


class DiscoveringAgent(OnlineAgent):
    """An agent that also takes any two-player `ParallelEnv` or `AECEnv` whose observations recur.

    In such an environment, `knowledge` is a guess that the subclass renews from time to time with
    `_guess`. Both sides play uniformly in any state that it does not list yet.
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
        self._atlas, self._hides = None, False
        if knowledge is None and hasattr(env, "possible_agents") and Knowledge.of(env).sides:
            self._atlas = atlas = Atlas(env, score, time)
            rng = np.random.default_rng(seed)
            atlas.reset(int(rng.integers(2**32)))
            super().__init__(cast(Any, atlas), rng, knowledge=atlas.listing())
            self.env, self._checked = cast(Any, env), atlas
            self.knowledge = self._guess()[0]
        elif time or score is not None:
            raise ValueError(
                "horizon=, discount= and score= are only for an environment that nobody has "
                "described. Give this one's to `make`, or to its `Knowledge`."
            )
        else:
            super().__init__(env, seed, knowledge=knowledge)

    @property
    def policies(self) -> PolicyPair:
        """The policies of `chosen`. They read the environment's own observations."""
        return self._observing(super().policies)

    def dataset(self) -> Dataset:
        if self._atlas is not None:
            self._experience.relist(self._atlas.listing())
        seen = super().dataset()
        return seen.changed(provenance={**seen.provenance, "hidden": True}) if self._hides else seen

    def warm_start(self, data: Rows) -> Self:
        if self._atlas is not None:
            data = self._atlas.numbered(as_one(data))
            self._experience.relist(self._atlas.listing())
        return super().warm_start(data)

    def _observing(self, policies: PolicyPair) -> PolicyPair:
        """Return tables over the listed states as policies that read each player's observation."""
        if self._atlas is None:
            return policies
        tables, sides = cast(list[TabularPolicy], list(policies)), self._atlas.sides
        firsts = first_steps(self.dataset())[0][: len(tables[0].state_labels)]
        firsts = firsts.clip(max=self.knowledge.stages - 1)
        each = zip(tables, sides.views, PLAYERS, strict=True)
        return PolicyPair(*(ObservingTable.of(*side, firsts, sides.whole) for side in each))

    def _guess(self, rows: int | None = None) -> tuple[Knowledge, Dataset]:
        """Return the game that the first `rows` of the data suggest, and those rows."""
        atlas = cast(Atlas, self._atlas)
        if not self._hides and atlas.hidden.found():
            self._hides = True
            warnings.warn(
                f"{atlas.sides.name} seems to hide information from a player, which is outside the "
                "theory. The policies may be easy to exploit.",
                HiddenInformationWarning,
                stacklevel=5,
            )
        log = self.dataset()
        log = playable_rows(self._experience.known, log)[:rows] if len(log) else log
        known = atlas.guess(log)
        return known, log.changed(labels=known.labels)

    def _states_recur(self) -> bool:
        """Return whether at most half of the rows so far found a state that was not listed."""
        return self._atlas is None or len(self._atlas.index) <= self._experience.rows / 2

    def _is_listed(self, move: Move) -> bool:
        return max(move.state, move.next_state) < self.n_states

    def _play(
        self, joint: Callable[[int, int], FloatArray], observe: Callable[[Move], object]
    ) -> list[Move]:
        if self._atlas is None:
            return super()._play(joint, observe)
        known, simulator, count = self.knowledge, self._atlas.simulator, len(self._atlas.index)
        if count > tuning.STATES_ON_TRIAL and not self._states_recur():
            raise ValueError(
                f"{self._experience.rows:,} steps of {simulator.name} have shown {count:,} states. "
                "They seldom recur, so a table cannot learn them. Use NashDQN, or collect data and "
                "fit PMVI."
            )

        def anywhere(step: int, state: int) -> Any:
            listed = state < self.n_states
            return joint(step, state) if listed else 1.0 * np.outer(*map(simulator.mask, PLAYERS))

        moves = super()._play(anywhere, lambda move: self._is_listed(move) and observe(move))
        if not simulator.terminated and known.horizon is None and known.discount == 1:
            raise ValueError(
                f"An episode of {simulator.name} was cut off after {len(moves):,} steps, so play "
                f"may never end. Give {type(self).__name__} discount=, such as 0.95, or horizon=."
            )
        return moves


class ReplayingAgent(DiscoveringAgent):
    """A `DiscoveringAgent` that takes in new states by making new tables and replaying its data.

    It does so whenever the data has grown by a fixed share, and at the end of `learn`. So replaying
    costs a fixed multiple of learning. A subclass defines `prepare`, and its constructor calls it.
    """

    _stale, _prepared_rows = False, 0

    @abstractmethod
    def prepare(self) -> None:
        """Make tables for `self.knowledge` that have learned nothing."""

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

    def _report(self) -> EpisodeReport:
        if self._stale and self._experience.rows >= tuning.RELISTING_GROWTH * self._prepared_rows:
            self._start_over()
        return super()._report()

    def _start_over(self) -> None:
        self.knowledge, log = self._guess()
        self._chosen = self._acting = None
        self.prepare()
        self.absorb(log)
        self._stale, self._prepared_rows = False, len(log)

    def _take_log(self, log: Dataset) -> None:
        if self._atlas is None:
            return super()._take_log(log)
        self._stale, self._prepared_rows = True, 0

    def _play(
        self, joint: Callable[[int, int], FloatArray], observe: Callable[[Move], object]
    ) -> list[Move]:
        moves = super()._play(joint, observe)
        if self._atlas is not None:
            reach = max(self.knowledge.reward_range or ())
            self._stale |= any(not self._is_listed(m) or abs(m.reward) > reach for m in moves)
        return moves
