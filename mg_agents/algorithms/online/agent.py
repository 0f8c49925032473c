"""The episode loop of every online agent: plan, play through `reset` and `step`, and update."""

import copy
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mg_agents.algorithms.online.checked_env import CheckedEnv, IndexedEnv, Move, TwoPlayerEnv
from mg_agents.algorithms.online.experience import Experience, episodes_of, playable_rows
from mg_agents.algorithms.online.interrupts import deferred_signals
from mg_agents.algorithms.online.report import EpisodeReport, width_of
from mg_agents.confidence.facts import Facts, NoCertificate
from mg_agents.confidence.refutation import check_rows
from mg_envs._support.arrays import FloatArray, IntArray, Seed
from mg_envs._support.checks import check_shape, whole_number
from mg_envs._support.progress import progress
from mg_envs.data.counts import Counts
from mg_envs.data.dataset import Dataset
from mg_envs.data.statistics import Rows
from mg_envs.policies import Player, Policies, PolicyPair
from mg_envs.policies.matching import matched
from mg_envs.policies.sampling import sample_one
from mg_envs.spec.fingerprints import digest
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.players import PLAYERS


class OnlineAgent(ABC):
    """The base of every agent that learns by playing both sides of a game.

    A subclass defines `plan`, and `update` or `observe`. This class samples and plays the moves,
    and keeps them for `dataset`. A subclass may also define `absorb`, for a quicker `warm_start`.

    Args:
        env: a PettingZoo parallel environment with finitely many states, which may be wrapped.
        seed: fixes the agent's play and the environment's draws.
        knowledge: describes an environment that is not from this library.

    Attributes:
        episodes, steps: how many of each have been played.
        caveat: the first reason found why the agent's bounds are not a guarantee, or None.
    """

    def __init__(
        self, env: TwoPlayerEnv, seed: Seed = None, *, knowledge: Knowledge | None = None
    ) -> None:
        if len(getattr(env, "possible_agents", ())) != 2 or hasattr(env, "agent_iter"):
            raise TypeError(
                f"{type(self).__name__} plays both sides of a two-player PettingZoo parallel "
                f"environment, and got a {type(env).__name__}. Use `mg_envs.make(id)` or "
                "`mg_envs.GameEnv(game)`."
            )
        self.env, self.knowledge = env, Knowledge.of(env if knowledge is None else knowledge)
        if self.knowledge.n_states is None:
            why = "continuous. Use NashDQN, or KernelCCEVTR if the game is a mixture of densities."
            if self.knowledge.sides is not None:
                why = "not described. Pass knowledge=, or use ActiveMinimax, which finds them."
            raise ValueError(
                f"{type(self).__name__} needs a list of states, and this game's states are {why}"
            )
        self.episodes = self.steps = 0
        self.caveat: str | None = None
        # The agent makes a generator of its own, of a kind whose state a checkpoint can hold.
        self._rng = np.random.default_rng(np.random.default_rng(seed).integers(2**63))
        self._chosen: EpisodeReport | None = None
        self._checked: IndexedEnv = CheckedEnv(env, self.knowledge, self.doubt)
        self._experience = Experience(self.knowledge, self._rng)
        # `predict` has a separate generator, so that calling it does not change what is learned.
        self._acting_rng = self._rng.spawn(1)[0]
        self._acting: tuple[int, PolicyPair] | None = None

    def __init_subclass__(cls) -> None:
        if old := sorted({"_plan", "_choose", "_learn_from"} & set(vars(cls))):
            raise TypeError(
                f"{cls.__name__} defines {', '.join(old)}, which OnlineAgent does not call. Rename "
                "`_plan` to `plan` and `_learn_from(report, moves)` to `update(moves)`, read each "
                "move's fields by name, and delete `_choose`: the actions are sampled for you."
            )

    @property
    def n_states(self) -> int:
        """The number of states in `knowledge`."""
        return len(self.knowledge.terminal)

    @abstractmethod
    def plan(self) -> Policies | EpisodeReport:
        """Return the next episode's policies, alone or in a report. They must not change later."""

    def joint(self, step: int, state: int) -> FloatArray:
        """Return the chance of each pair of actions, [A, B]. By default they are independent."""
        rows, columns = (
            matched(self.knowledge, self._planned[p], p).probabilities(step, np.array([state]))[0]
            for p in PLAYERS
        )
        joint = np.outer(rows, columns)
        check_shape("The planned play", joint.shape, self.knowledge.shape[1:], "the game's (A, B)")
        return joint

    def observe(self, move: Move) -> None:  # noqa: B027
        """Learn from a move as soon as it is played."""

    def update(self, moves: list[Move]) -> None:  # noqa: B027
        """Learn from the episode just played, which `self.episodes` already counts."""

    def absorb(self, log: Dataset) -> None:
        """Learn from a log that has been checked, and in which every row has a step.

        By default its moves are replayed through `observe` and `update`, with no call of `plan`.
        """
        for moves in episodes_of(log):
            for move in moves:
                self.observe(move)
            self.update(moves)

    def warm_start(self, data: Rows) -> Self:
        """Learn from a dataset or its shards, before or between calls of `learn`.

        The rows do not count as `episodes`. Afterwards `policies` is ready.

        Raises:
            ValueError: if the data is empty, is of another game, or repeats itself or what the
                agent has seen. The agent has then learned nothing from it.
        """
        log = self._experience.admitted(data)
        self._take_log(log)
        # An agent with the seed of the one that played the log must not draw its numbers again.
        mark = int(digest([*log.columns().values()]), 16)
        self._rng = np.random.default_rng([int(self._rng.integers(2**63)), mark])
        self._experience.extend(log, self._rng)
        self._acting = None
        self._consider(self._report())
        return self

    def dataset(self) -> Dataset:
        """Return all the logs and all the play that the agent has seen, as one dataset."""
        if self._checked.mismatch is not None:
            raise ValueError(f"The agent's moves are not this game's: {self._checked.mismatch}.")
        return self._experience.dataset()

    def predict(
        self,
        observation: ArrayLike,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
        *,
        player: Player = "max",
    ) -> tuple[IntArray, None]:
        """Sample an action of `player` from `policies`. The rest is as in `Policy.predict`."""
        if self._acting is None or self._acting[0] != self.steps:
            seeded = (copy.copy(policy).seed(self._acting_rng) for policy in self.policies)
            self._acting = self.steps, PolicyPair(*seeded)
        policy = self._acting[1][player]
        return policy.predict(observation, state, episode_start, deterministic, action_masks)

    def doubt(self, cause: str) -> None:
        """Withdraw the guarantee, for past and future episodes, and keep `cause` as `caveat`."""
        if self.caveat is None:
            self.caveat = cause
            if self._chosen is not None:
                if self._chosen.guaranteed:
                    logging.getLogger(__name__).warning("The bounds are no guarantee: %s.", cause)
                self._chosen = replace(self._chosen, guaranteed=False, caveat=cause)

    @property
    def chosen(self) -> EpisodeReport:
        """The report of the episode whose bounds are closest. Ties go to the latest."""
        if self._chosen is None:
            raise RuntimeError("No episode has been played yet. Call `learn` or `warm_start`.")
        return self._chosen

    @property
    def policies(self) -> PolicyPair:
        """The policies of the chosen episode."""
        return self.chosen.policies

    def learn(
        self,
        episodes: int,
        callback: Callable[[EpisodeReport], object] | None = None,
        *,
        target_gap: float | None = None,
        show_progress: bool = True,
    ) -> Self:
        """Play `episodes` more episodes, or until `upper - lower` is at most `target_gap`.

        `callback` gets each episode's `EpisodeReport`, and may save the agent. After Ctrl-C the
        running episode is finished before `KeyboardInterrupt` is raised, so the agent stays usable.
        """
        episodes = whole_number("episodes", episodes, 0)
        if target_gap is not None and not target_gap >= 0:
            raise ValueError(f"target_gap is {target_gap}, expected a number of at least 0.")
        bar = progress(range(episodes), type(self).__name__, show=show_progress, unit=" episodes")
        with bar, deferred_signals("SIGINT") as interrupted:
            for _ in bar:  # KernelCCE-VTR's Algorithm 1, line 2
                if interrupted or (target_gap is not None and width_of(self._chosen) <= target_gap):
                    break
                report = self._report()  # lines 3 to 7
                self._planned = report.policies
                moves = self._play(self.joint, self.observe)  # lines 8 to 13
                self.episodes += 1
                self._experience.add(moves)
                self.update(moves)
                report = self._consider(report)
                if callback is not None:
                    callback(report)
        if interrupted:
            raise KeyboardInterrupt
        return self

    def _take_log(self, log: Dataset) -> None:
        """Test whether an admitted log can be certified, and learn from it."""
        known = self.knowledge
        counts, rows = Counts.of(log, known), playable_rows(known, log)
        try:
            check_rows(Facts.of(known, counts), False)
        except NoCertificate as error:
            self.doubt(f"the logged data cannot be certified: {str(error).partition('. ')[0]}")
        self.absorb(rows)

    def _report(self) -> EpisodeReport:
        plan = self.plan()
        if isinstance(plan, EpisodeReport):
            return plan
        if plan is None:
            raise TypeError(
                f"{type(self).__name__}.plan returned None. It must return the PolicyPair to play."
            )
        return EpisodeReport(self.episodes, PolicyPair.of(plan))

    def _consider(self, report: EpisodeReport) -> EpisodeReport:
        """Return `report` with any caveat, and choose it if its bounds are the closest."""
        if report.guaranteed and not report.lower <= report.upper:
            self.doubt(f"the bounds cross ({report.lower:g} above {report.upper:g})")
        if self.caveat is not None:
            report = replace(report, guaranteed=False, caveat=self.caveat)
        if width_of(report) <= width_of(self._chosen):
            self._chosen = report
        return report

    def _play(
        self, joint: Callable[[int, int], FloatArray], observe: Callable[[Move], object]
    ) -> list[Move]:
        """Play one episode with the actions drawn from `joint`, and show `observe` each move."""
        known, env = self.knowledge, self._checked
        moves: list[Move] = []
        limit, columns = known.horizon or known.step_limit(), known.n_min_actions
        seed, *draws = self._rng.random((known.horizon or 16) + 1).tolist()
        # Seeding every episode puts all the randomness in the agent, where a checkpoint keeps it.
        state, over = env.reset(int(seed * 2**53)), False  # line 8
        while not over and (step := len(moves)) < limit:
            if step == len(draws):
                draws += self._rng.random(step).tolist()
            pair = sample_one(joint(step, state), draws[step])  # line 10
            move, over = env.step(step, state, *divmod(pair, columns))  # lines 11, 12
            moves.append(move)
            observe(move)
            state, self.steps = move.next_state, self.steps + 1
        return moves
