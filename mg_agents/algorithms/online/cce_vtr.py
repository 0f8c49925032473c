"""The CCE-VTR episode that Algorithms 1, 2 and 3 share."""

from array import array
from dataclasses import dataclass, replace
from math import log, prod, sqrt
from typing import Any, Self

import numpy as np

from mg_agents import tuning
from mg_agents.algorithms.online import checkpoints
from mg_agents.algorithms.online.agent import OnlineAgent
from mg_agents.algorithms.online.audit import Audit
from mg_agents.algorithms.online.checked_env import Move, TwoPlayerEnv
from mg_agents.algorithms.online.open_ended_cce import plan_open_ended
from mg_agents.algorithms.online.report import EpisodeReport
from mg_agents.confidence.budget import Budget
from mg_agents.confidence.learnt_rewards import LearntRewards, noise_limit, told_rewards
from mg_agents.estimators.value_targeted.estimator import Estimator
from mg_agents.estimators.value_targeted.model import ValueTargetedModel
from mg_envs._support.arrays import FloatArray, IntArray, Seed
from mg_envs._support.checks import as_floats, check_finite
from mg_envs._support.limits import check_memory
from mg_envs._support.storage import PathLike
from mg_envs.data.dataset import Dataset
from mg_envs.planning.backward import backward_induction
from mg_envs.planning.correlated import CCE
from mg_envs.policies import PolicyPair
from mg_envs.spec.knowledge import Knowledge

_ASSUMED = "horizon discount n_states terminal max_mask min_mask rewards mixture"
"""The fields of `Knowledge` that must be stated, and not guessed, for a guarantee."""

_BYTES_PER_CELL = 256
"""A cell's memory at each step: the rewards, the bounds, the plan, the audit and copies."""


@dataclass(frozen=True, eq=False)
class History:
    """Each episode's bounds and information gain, `[episodes]`, and whether the bounds hold."""

    lower: FloatArray
    upper: FloatArray
    information_gain: FloatArray
    guaranteed: bool


class CCEVTR(OnlineAgent):
    """Plan optimistically for max and pessimistically for min, play the CCE, and regress.

    The line numbers are those of Algorithm 1. Algorithms 2 and 3 differ only in the estimator,
    which a subclass passes to `_begin`.
    """

    _next_plan: int

    def plan(self) -> EpisodeReport:
        if self.episodes < self._next_plan:
            return replace(self._latest, episode=self.episodes)
        self._values = self._solve()
        upper, lower = self._at_start(self._values[0])
        self._note_plan(lower, upper, self.estimator.information_gain())
        if self._keeps_plans:
            self._next_plan = self.episodes + int(tuning.PLAN_GROWTH * self.episodes) + 1
        return self._latest

    def _solve(self) -> FloatArray:
        model, cce = self._model, self._cce
        if self.knowledge.horizon is None:
            return plan_open_ended(model, cce, self._values[1])
        # For h = H, ..., 1 (line 3): Q̄ and Q̲ from the model (4), their CCE (5), V̄ and V̲ (6).
        return backward_induction(model, cce, final=self._final, stages=self._stages).values

    def joint(self, step: int, state: int) -> FloatArray:
        return self._cce.joint[step % len(self._rewards), state]  # line 10

    def update(self, moves: list[Move]) -> None:
        known, (_, _, rows, columns) = self.knowledge, self._rewards.shape
        cells = np.array([(m[1] * rows + m[2]) * columns + m[3] for m in moves], np.int64)
        outcomes = np.array([move.next_state for move in moves[: self._followed]], np.int64)
        steps = self._steps[: len(moves)]
        if self._learnt is not None:
            self._doubt_if(self._learnt.update(steps, cells, np.array([m.reward for m in moves])))
        if "start" in known.guesses:
            self._first_states[moves[0].state] += 1
        plan = self._latest
        self._history.extend((plan.lower, plan.upper, plan.information_gain))
        cells = cells[: self._followed]
        if self.caveat is None:
            self._doubt_if(self._contradiction(moves, steps, cells, outcomes))
        # Equation 4.1, or 6.1 with the variances of B.2, or 6.3.
        values = self._values.mT.copy()
        if known.horizon or self.estimator.pooled:
            return self.estimator.update(self.episodes, values, cells, outcomes)
        # An open-ended game has one regression, which takes the moves one at a time.
        for i in range(len(cells)):
            count = 1 if i else self.episodes
            self.estimator.update(count, values, cells[i : i + 1], outcomes[i : i + 1])

    def absorb(self, log: Dataset) -> None:
        self.plan()
        known, steps = self.knowledge, np.array(log.steps, np.int64) % len(self._rewards)
        cells = np.ravel_multi_index((log.states, log.max_actions, log.min_actions), known.shape)
        outcomes, seed = log.next_states.astype(np.int64), int(self._rng.integers(2**63))
        if self._learnt is not None:
            self._doubt_if(self._learnt.update(steps, cells, log.rewards.copy()))
        # Every row of a stationary game informs every step's regression.
        alike = known.stationary and "stationary" not in known.guesses
        regressed = known.horizon - 1 if known.horizon else 1
        for step in range(min(regressed, 1) if self.estimator.pooled else regressed):
            if len(own := np.flatnonzero((steps == step) | alike)):
                v_next = self._values[step + 1].T.copy()
                self.estimator.absorb(step, v_next, cells[own], outcomes[own], seed + step)
        # The log is audited as play is, against the bounds that held before it.
        own, self._next_plan = np.flatnonzero(steps < regressed), 0
        if self.estimator.ruled_out(cells[own], outcomes[own]) >= 0:
            self.doubt("the mixture rules out an outcome in the logged data")
        if self.caveat is None:
            followed = steps[own], cells[own], outcomes[own]
            self._doubt_if(self._audit.log(log, self._values, self._model.bounds, *followed))

    def __init__(self, env: TwoPlayerEnv, seed: Seed, knowledge: Knowledge | None) -> None:
        super().__init__(env, seed, knowledge=knowledge)
        known, name, assumed = self.knowledge, type(self).__name__, set(_ASSUMED.split())
        if known.reward_range is None and (known.rewards is None or known.horizon is None):
            raise ValueError(
                f"{name} needs the range of the rewards, or their table and a horizon. Pass "
                "`knowledge=Knowledge(reward_range=(low, high), ...)`."
            )
        if not np.isfinite(known.steps_left()):
            raise ValueError(
                f"{name} needs to know how long play can last. Give the game a horizon, a "
                "discount or expected_steps."
            )
        shape = (known.stages, *known.shape)
        check_memory("Planning in every cell at every step", _BYTES_PER_CELL * prod(shape))
        self._rewards, self._reward_error = np.zeros(shape), 0.0
        if known.rewards is None:
            assumed |= {"reward_range"}
        else:
            self._rewards = as_floats("rewards", known.rewards, "hsab")
            self._rewards[:, ~known.playable()] = 0.0
            check_finite("rewards", self._rewards, "hsab")
        assumed |= set() if known.horizon else {"expected_steps"}
        if guessed := sorted(assumed & set(known.guesses)) or ["masks"] * (not known.masks_known):
            self.doubt(f"nobody stated the game's {' and '.join(guessed)}")

    def _split_delta(self, delta: float) -> float:
        """Give half of δ to an estimated start, and half of the rest to estimated rewards."""
        known = self.knowledge
        delta /= 2 if "start" in known.guesses else 1
        self._start_budget = Budget.of(delta)
        delta /= 2 if known.rewards is None and noise_limit(known) > 0 else 1
        self._reward_budget = Budget.of(delta)
        return delta

    def _begin(self, estimator: Estimator, settings: dict[str, Any], sparse: bool = False) -> None:
        """Finish making the agent. `settings` are the arguments that `load` must pass again.

        With `sparse`, which goes with counts, a plan is kept for several episodes.
        """
        known, horizon = self.knowledge, self.knowledge.horizon
        self.estimator, self._settings = estimator, settings
        self._learnt = LearntRewards(known, self._reward_budget) if known.rewards is None else None
        told = self._rewards, self._reward_error
        rewards = self._learnt.bounds if self._learnt else told_rewards(*told)
        self._model = ValueTargetedModel(known, rewards, estimator, sparse or bool(self._learnt))
        self._audit = Audit(known, *told)
        self._cce, self._history = CCE(known, spread=sparse), array("d")
        self._keeps_plans, self._next_plan = sparse or not horizon, 0
        # The number of moves in an episode that have a next value. None stands for all of them.
        self._followed = horizon and horizon - 1
        self._steps = np.arange(horizon or known.step_limit()) % known.stages
        self._first_states, self._values = np.zeros(self.n_states), np.zeros((2, self.n_states, 2))
        self._final, self._stages = np.zeros((self.n_states, 2)), known.stages
        if horizon and not self._learnt:
            # Nothing follows the last step, so its play is the same in every episode.
            self._stages, live = horizon - 1, self._model.live
            last = self._model.q_function(self._stages, self._final)
            self._final[live] = self._cce(self._stages, last, live).value

    @property
    def guaranteed(self) -> bool:
        """Whether the reported bounds hold with probability 1 - δ. If not, `caveat` says why."""
        return self.caveat is None

    @property
    def history(self) -> History:
        """The bounds and information gain of every episode so far."""
        lower, upper, gain = np.array(self._history).reshape(-1, 3).T
        return History(lower, upper, gain, self.guaranteed)

    def save(self, path: PathLike) -> None:
        """Write a checkpoint to one `.npz` file, atomically. `load` continues from it exactly."""
        checkpoints.save(self, path)

    @classmethod
    def load(cls, path: PathLike, env: TwoPlayerEnv, **options: Any) -> Self:
        """Return the agent that `save` wrote to `path`, ready to continue in `env`.

        The file holds its settings, except `knowledge` and `device`, which go in `options`.
        Raises `ValueError` if the file is of another kind of agent, or of another game.
        """
        return checkpoints.load(cls, path, env, options)

    def _further_arrays(self) -> dict[str, FloatArray]:
        """Return what a subclass adds to a checkpoint."""
        return {}

    def _prepare_for(self, arrays: dict[str, Any]) -> None:
        """Restore what a subclass added to a checkpoint, before the rest of it is read."""

    def _shown(self, tables: PolicyPair) -> PolicyPair:
        """Return the planned tables as policies that take the environment's own states."""
        return tables

    def _note_plan(self, lower: float, upper: float, gain: float) -> None:
        pair = self._shown(self._cce.policies())
        self._latest = EpisodeReport(self.episodes, pair, lower, upper, gain, self.guaranteed)

    def _doubt_if(self, cause: str | None) -> None:
        if cause is not None:
            self.doubt(cause)

    def _at_start(self, values: FloatArray) -> tuple[float, float]:
        """Return the means of V̄ and V̲ over the start, which is estimated if it was not stated."""
        if "start" not in self.knowledge.guesses:
            upper, lower = self.knowledge.start.dot(values).tolist()
        else:
            live, seen = values[self._model.live], int(self._first_states.sum())
            upper, lower = live[:, 0].max(), live[:, 1].min()
            if seen:
                # Hoeffding's bound on the total variation, over all sets of states and all counts.
                nats = self._start_budget.split(seen * (seen + 1)).nats
                moved = sqrt((len(live) * log(2) + nats) / (2 * seen)) * np.ptp(live, axis=0)
                mean = self._first_states @ values / seen
                upper, lower = min(upper, mean[0] + moved[0]), max(lower, mean[1] - moved[1])
        if self.caveat is None and (cause := self._audit.bounds(lower, upper)):
            self.doubt(cause)
        # Bounds that are still guaranteed can have crossed only by rounding.
        return float(upper if self.caveat else max(upper, lower)), float(lower)

    def _contradiction(
        self, moves: list[Move], steps: IntArray, cells: IntArray, outcomes: IntArray
    ) -> str | None:
        """Describe how an episode contradicts the description of the game, if it does."""
        audit, values, plan = self._audit, self._values, self._latest
        if (step := self.estimator.ruled_out(cells, outcomes)) >= 0:
            return f"the mixture rules out the outcome of {moves[step]}"
        stated = "start" not in self.knowledge.guesses
        return (
            audit.rewards(moves)
            or (audit.start(moves[0].state, values[0], plan.lower, plan.upper) if stated else None)
            or audit.outcomes(values, self._model.bounds, steps, cells, outcomes)
        )
