"""The online agent that plays to close the duality gap, with bounds that hold however it plays."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from math import prod, sqrt
from typing import Self

import numpy as np

from mg_agents import tuning
from mg_agents.algorithms.online import active_checkpoints
from mg_agents.algorithms.online.audit import Audit
from mg_agents.algorithms.online.checked_env import Move
from mg_agents.algorithms.online.discovery import DiscoveringAgent
from mg_agents.algorithms.online.report import EpisodeReport
from mg_agents.algorithms.online.review import Review, bare
from mg_agents.algorithms.online.running_certificate import as_cause
from mg_agents.confidence.facts import NoCertificate
from mg_agents.confidence.mixture_sets import Refuted
from mg_agents.estimators.declared_model import structure_of
from mg_envs._support.arrays import FloatArray, Seed
from mg_envs._support.checks import failure_chance
from mg_envs._support.limits import check_memory
from mg_envs._support.storage import PathLike
from mg_envs.data.dataset import Dataset
from mg_envs.foreign.simulator import TwoPlayerEnv
from mg_envs.policies import PolicyPair, as_tabular
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.reward_bounds import Range

_BYTES_PER_CELL = 256
"""The memory for one cell at one step: its estimates, play, audit and working copies."""


class ActiveMinimax(DiscoveringAgent):
    """An agent that fits a model to whole transitions, and plays to close the duality gap.

    The model has the structure that the game declares: a mixture's basis or kernel, linear
    features, or else a table. Rewards that are not told are learned. See
    docs/reference/active-minimax.md.

    Args:
        env: a PettingZoo parallel environment, which may be wrapped.
        seed: fixes the agent's play and the environment's draws.
        delta: the chance that any bound that the agent ever reports is false.
        steer: if true, both players head for the cells where data would most improve the final
            policies, whatever the regret. If false, they play near the equilibrium. By default
            they steer in games whose outcomes are mostly certain, such as board games.
        knowledge: describes an environment that is not from this library. It may be left out for
            any `ParallelEnv` or `AECEnv` whose observations recur, but there are then no bounds.
        horizon, discount: for such an environment, what to plan for.
        score: for such an environment, how to make its rewards zero-sum, as in `collect`.
    """

    def __init__(
        self,
        env: TwoPlayerEnv,
        seed: Seed = None,
        *,
        delta: float = 0.05,
        steer: bool | None = None,
        knowledge: Knowledge | None = None,
        horizon: int | None = None,
        discount: float | None = None,
        score: Hashable | None = None,
    ) -> None:
        super().__init__(
            env, seed, knowledge=knowledge, horizon=horizon, discount=discount, score=score
        )
        if not isinstance(steer, bool | np.bool_ | None):
            raise TypeError(f"steer is {steer!r}, expected True, False or None.")
        self.delta = float(failure_chance(delta))
        self.steer, known = steer if steer is None else bool(steer), self.knowledge
        shape = _checked_shape(known)
        if "reward_range" in known.guesses:
            known = known.stating(reward_range=None, reward_noise=0.0)
        # Once this is set, or if nothing was described, there is no description left to test.
        self._refuted = self._atlas is not None
        self._told, self._structure = known, structure_of(known)
        rewards = np.where(known.playable(), 0.0 if known.rewards is None else known.rewards, 0.0)
        # The audit needs a range for its tolerance, even where there is none to test.
        sized = known.rewards is not None or known.reward_range
        ranged = known if sized else bare(known).guessing(reward_range=(0.0, 1.0))
        self._audit = Audit(ranged, np.broadcast_to(rewards, shape), 0.0)
        self._draws = int(self._rng.integers(2**63))
        self._visits = np.zeros((1 if known.stationary else known.stages, *known.shape))
        self._steered_from, self._rows, self._answered = self._visits.copy(), 0, 0
        self._playing: EpisodeReport | None = None
        self._steer_at, self._learning, self._watching = 0, False, False
        self._fit()
        self._audited(lambda: self._review.limits)

    def plan(self) -> EpisodeReport:
        if self._stale:
            self._fit()
        review = self._review
        steers = review.rewards_steering if self.steer is None else self.steer
        if steers and self._steer_at <= self.episodes:
            self._steered_from, self._playing = self._visits.copy(), None
            self._steer_at = self.episodes + 1 + int(tuning.STEERING_PERIOD * sqrt(self.episodes))
        if self._playing is None:
            self._joint = review.outlook.steer(self._steered_from) if steers else review.play()
            rows, columns = (np.einsum(f"hsab->hs{own}", self._joint) for own in "ab")
            known = self.knowledge
            pair = PolicyPair(as_tabular(known, "max", rows), as_tabular(known, "min", columns))
            self._playing = self._report_on(pair, None if steers else review)
        return replace(self._playing, episode=self.episodes)

    def joint(self, step: int, state: int) -> FloatArray:
        return self._joint[step % len(self._joint), state]

    def update(self, moves: list[Move]) -> None:
        visits, audit = self._visits, self._audit
        for step, state, a, b, _, _, _ in filter(self._is_listed, moves):
            visits[step % len(visits), state, a, b] += 1
        self._rows += len(moves)
        if not self._refuted:
            self._distrust(audit.rewards(moves) or self._review.contradiction(audit, moves))
        fitted = self._review.rows
        due = tuning.REFIT_GROWTH * (fitted + tuning.REFIT_CELL_ROWS * visits.size)
        if self._stale or (self._rows >= fitted + due and self._states_recur()):
            self._fit()

    def absorb(self, log: Dataset) -> None:
        steps = np.asarray(log.steps) % len(self._visits)
        np.add.at(self._visits, (steps, log.states, log.max_actions, log.min_actions), 1)
        self._rows, self._stale = self._rows + len(log), True
        # The next fit tests the log's outcomes, so only its rewards are audited here.
        table, none = np.zeros((1, 1, 1)), np.zeros(0, np.int64)
        self._distrust(self._audit.log(log, table, table, none, none, none))

    def learn(
        self,
        episodes: int,
        callback: Callable[[EpisodeReport], object] | None = None,
        *,
        target_gap: float | None = None,
        show_progress: bool = True,
    ) -> Self:
        """Play `episodes` more episodes, or until the bounds of `chosen` are within `target_gap`.

        The target is checked whenever the model is fitted. `callback` gets each episode's
        `EpisodeReport`, which holds the policies that were played.
        """
        if target_gap is not None:
            self._answer()
        self._learning, self._watching = True, target_gap is not None
        try:
            return super().learn(
                episodes, callback, target_gap=target_gap, show_progress=show_progress
            )
        finally:
            self._learning = self._watching = False

    @property
    def chosen(self) -> EpisodeReport:
        """The best pair and its bounds. It uses all the data, or in a callback the last fit."""
        self._answer()
        return super().chosen

    @property
    def guaranteed(self) -> bool:
        """Whether the reported bounds hold with probability 1 - δ. If not, `caveat` says why."""
        return self.caveat is None

    def save(self, path: PathLike) -> None:
        """Write a checkpoint to one `.npz` file, atomically. `load` carries on from it exactly."""
        active_checkpoints.save(self, path)

    @classmethod
    def load(cls, path: PathLike, env: TwoPlayerEnv, *, knowledge: Knowledge | None = None) -> Self:
        """Return the agent that `save` wrote, ready to play on in `env`."""
        return active_checkpoints.load(cls, path, env, knowledge)

    def _take_log(self, log: Dataset) -> None:
        if self._atlas is None:
            return super()._take_log(log)
        self._rows, self._stale = self._rows + len(log), True

    def _fit(self, rows: int | None = None) -> None:
        self._review, self._stale = self._reviewed(self._rows if rows is None else rows), False
        if self._atlas is not None:
            self.knowledge, self._visits = self._review.known, self._review.visits()
            self._steered_from = self._visits.copy()
        self._playing, self._steer_at = None, self.episodes
        if self._watching:
            self._answer()

    def _reviewed(self, rows: int) -> Review:
        """Return a fit to the first `rows` rows."""
        if self._atlas is not None:
            guess, log = self._guess(rows)
            _checked_shape(guess)
            return Review(bare(guess), None, [(log, False)][:rows], self.delta, self._draws)
        parts = self._experience.playable(rows)
        review = Review(self._told, self._structure, parts, self.delta, self._draws)
        self._distrust(cause := review.misfit())
        return self._reviewed(rows) if cause else review

    def _answer(self) -> None:
        """Bring `chosen` up to date."""
        rows = (self._learning and self._review.rows) or self._rows
        if self._answered < rows:
            review = self._review if rows == self._review.rows else self._reviewed(rows)
            report = self._report_on(review.policies, review)
            self._chosen, self._answered = self._consider(report), rows

    def _report_on(self, pair: PolicyPair, review: Review | None) -> EpisodeReport:
        """Bound `pair` from the data of `review`. Without one, use only the stated ranges."""
        lower, upper = self._audited(lambda: review.bounds(pair) if review else self._review.limits)
        # The audit lets bounds cross only by rounding.
        last = max(self.episodes - 1, 0)
        return EpisodeReport(last, pair, lower, max(upper, lower), guaranteed=True)

    def _audited(self, bounds: Callable[[], Range]) -> Range:
        """Return what `bounds` finds. If it fails, give up the guarantee and return infinities."""
        try:
            if not self._audit.bounds(*(found := bounds())):
                return found
            self._distrust("the bounds cross, so the game is not as it was described")
        except NoCertificate as error:
            self.doubt(as_cause(error))
        except Refuted as error:
            self._distrust(str(error))
        return -np.inf, np.inf

    def _consider(self, report: EpisodeReport) -> EpisodeReport:
        """Add any caveat to `report`. It is never chosen, since the best pair is fitted apart."""
        if self.caveat is None:
            return report
        return replace(report, guaranteed=False, caveat=self.caveat)

    def _distrust(self, cause: str | None) -> None:
        """If there is a `cause`, give up the guarantee and go on with a plain table of the data."""
        if cause and not self._refuted:
            self.doubt(cause)
            self._told, self._structure, self._answered = bare(self.knowledge), None, 0
            self._refuted = self._stale = True


def _checked_shape(known: Knowledge) -> tuple[int, ...]:
    """Return (H, S, A, B), or refuse a game in which planning would not fit in memory."""
    shape = (known.stages, *known.shape)
    check_memory(f"Planning in {prod(shape):,} cells", _BYTES_PER_CELL * prod(shape))
    return shape
