"""Optimistic least-squares minimax value iteration, a baseline with no guarantee."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from mg_agents import tuning
from mg_agents.algorithms.online.checked_env import Move
from mg_agents.algorithms.online.discovery import ReplayingAgent
from mg_agents.algorithms.online.report import EpisodeReport
from mg_agents.estimators.ridge import Design, Targets
from mg_envs._support.arrays import FloatArray, IntArray, Seed
from mg_envs._support.checks import check_shape
from mg_envs._support.compiled import compiled
from mg_envs._support.limits import check_memory
from mg_envs.data.counts import Counts
from mg_envs.data.dataset import Dataset
from mg_envs.foreign.simulator import TwoPlayerEnv
from mg_envs.planning.backward import backward_induction
from mg_envs.planning.correlated import CCE
from mg_envs.planning.stage import WholeModel
from mg_envs.spec.knowledge import Knowledge

# An open-ended game is backed up until no value moves by more than this share of a reward's range.
_TOLERANCE, _MOST_SWEEPS = 0.01, 100


def split_rewards(known: Knowledge) -> tuple[FloatArray, float]:
    """Return the known part of the rewards, [H, S, A, B], and a bound on the size of the rest."""
    if known.rewards is not None:
        return np.where(known.playable(), known.rewards, 0.0), 0.0
    if known.reward_range is None:
        raise ValueError(
            "This agent needs the rewards or their range. Pass "
            "`knowledge=Knowledge(reward_range=(low, high), ...)`."
        )
    low, high = known.reward_range
    return np.broadcast_to((low + high) / 2, (known.stages, *known.shape)), (high - low) / 2


class OptimisticRidge(WholeModel):
    """Upper and lower estimates of Q, by ridge regression with a bonus.

    For targets y = r + discount · V(s') that lie within m ± w, they are

        m + φᵀ Λ⁻¹ Σ φ (y - m) ± β w sqrt(φᵀ Λ⁻¹ φ),  Λ = β² I + Σ φ φᵀ,

    clipped to m ± w. The ridge β² leaves an unseen cell fully optimistic at any β.
    """

    def __init__(self, known: Knowledge, beta: float) -> None:
        super().__init__(known)
        self.rewards, self.unknown = split_rewards(known)
        self.counts, self.beta, self._features = Counts(known), beta, None
        self._limits = known.value_range()
        if (given := known.features) is not None:
            features = np.asarray(given(np.arange(self.n_states)) if callable(given) else given)
            check_shape("features", features.shape[:-1], known.shape, "[S, A, B, d]")
            # With the features divided by beta, the ridge is 1.
            d, layers = features.shape[-1], self.counts.n_layers
            self._features = np.array(features.reshape(-1, d), np.float64, order="C") / beta
            check_memory("The regressions", 8 * layers * d * (d + self.n_states + 1))
            # The moments are Σ φ over the rows that led to each state, followed by Σ φ r.
            self._grams = np.zeros((layers, d, d))
            self._moments = np.zeros((layers, self.n_states + 1, d))

    def q_function(self, step: int, v_next: FloatArray) -> FloatArray:
        centred, middle, half = _centred(v_next, self.spaces.discount, self.unknown)
        q = _clipped(*self.regress(step, centred), middle, half, self.beta)
        q = q.reshape(2, *self.spaces.shape) + self.rewards[step]
        return q if self.spaces.horizon else q.clip(*self._limits)

    def regress(self, step: int, v_next: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the fits of r + v(s') for `v_next[k, S]`, `[k, Z]`, and sqrt(φᵀ Λ⁻¹ φ), `[Z]`."""
        if self._features is not None:
            layer, features = self.counts.layer(step), self._features
            moments = self._moments[layer]
            # A plain ridge has no intercept, so it needs neither the number of rows nor Σ φ.
            design, sums = Design(0, 0 * moments[0], self._grams[layer]), v_next @ moments[:-1]
            fits = [design.ridge([Targets(own + moments[-1], 0.0, 0.0)]) for own in sums]
            return np.array([fit.weights for fit in fits]) @ features.T, fits[0].width(features)
        visits, sums = _sums(*self.counts.entries(step), v_next, self.rewards[0].size)
        visits += self.beta**2
        return sums / visits, visits**-0.5

    def add(self, steps: Sequence[int] | IntArray, *rows: Any) -> None:
        """Take in some moves, as one column for each field of `Move`, less the told rewards."""
        layers = np.multiply(steps, not self.counts.pooled)
        if self._features is None:
            return self.counts.add(layers, *rows)
        cells, following = np.ravel_multi_index(rows[:3], self.spaces.shape), np.array(rows[4], int)
        sums = self._features, self._grams, self._moments
        _add(*sums, layers.astype(np.int64), cells, following, np.array(rows[5], float))


@compiled()
def _add(
    features: FloatArray,
    grams: FloatArray,
    moments: FloatArray,
    layers: IntArray,
    cells: IntArray,
    next_states: IntArray,
    rewards: FloatArray,
) -> None:
    for i, cell in enumerate(cells):
        layer = layers[i]
        for j, own in enumerate(features[cell]):
            moments[layer, next_states[i], j] += own
            moments[layer, -1, j] += rewards[i] * own
            for k in range(features.shape[1]):
                grams[layer, j, k] += own * features[cell, k]


@compiled()
def _centred(
    v_next: FloatArray, discount: float, unknown: float
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the discounted values `[2, S]` less m, and each side's m and w."""
    centred, middle, half = np.empty((2, len(v_next))), np.empty(2), np.empty(2)
    for side in range(2):
        low, high = np.inf, -np.inf
        for s in range(len(v_next)):
            low, high = min(low, discount * v_next[s, side]), max(high, discount * v_next[s, side])
        middle[side], half[side] = (low + high) / 2, (high - low) / 2 + unknown
        for s in range(len(v_next)):
            centred[side, s] = discount * v_next[s, side] - middle[side]
    return centred, middle, half


@compiled()
def _sums(
    cells: IntArray,
    next_states: IntArray,
    counts: FloatArray,
    rewards: FloatArray,
    v_next: FloatArray,
    size: int,
) -> tuple[FloatArray, FloatArray]:
    """Return each cell's visits `[Z]`, and its sums of r + v(s'), `[k, Z]`."""
    visits, sums = np.zeros(size), np.zeros((len(v_next), size))
    for i, cell in enumerate(cells):
        visits[cell] += counts[i]
        for k in range(len(v_next)):
            sums[k, cell] += counts[i] * (rewards[i] + v_next[k, next_states[i]])
    return visits, sums


@compiled()
def _clipped(
    mean: FloatArray, width: FloatArray, middle: FloatArray, half: FloatArray, beta: float
) -> FloatArray:
    q = np.empty(mean.shape)
    for side in range(2):
        reach, bonus = half[side], (1 - 2 * side) * beta * half[side]
        for z in range(len(width)):
            q[side, z] = min(max(mean[side, z] + bonus * width[z], -reach), reach) + middle[side]
    return q


class OptimisticMinimaxVI(ReplayingAgent):
    """The optimistic value iteration of Xie, Chen, Wang and Yang (2020), for linear games.

    It plays a coarse correlated equilibrium of an upper and a lower estimate of Q. A game without
    features gets one-hot ones, and a stationary game's steps share one regression. Its `lower` and
    `upper` are estimates, and not a guarantee.

    Args:
        env: a PettingZoo parallel environment, which may be wrapped.
        seed: fixes the agent's play and the environment's draws.
        beta: the size of the bonus. One as large as the theory asks for learns nothing.
        knowledge: describes an environment that is not from this library. It may be left out for
            any `ParallelEnv` or `AECEnv` whose observations recur.
        horizon, discount: for such an environment, what to plan for.
        score: for such an environment, how to make its rewards zero-sum, as in `collect`.
    """

    def __init__(
        self,
        env: TwoPlayerEnv,
        seed: Seed = None,
        *,
        beta: float = tuning.OPTIMISM,
        knowledge: Knowledge | None = None,
        horizon: int | None = None,
        discount: float | None = None,
        score: Hashable | None = None,
    ) -> None:
        super().__init__(
            env, seed, knowledge=knowledge, horizon=horizon, discount=discount, score=score
        )
        if not 1e-3 <= beta <= 1e9:
            raise ValueError(f"beta is {beta!r}, expected a number from 0.001 to 1e9.")
        if not np.isfinite(self.knowledge.steps_left()):
            raise ValueError(
                "OptimisticMinimaxVI needs a bound on the length of play. Give it or the game "
                "horizon= or discount=. ActiveMinimax and MinimaxQ learn without one."
            )
        self.beta = beta
        self.prepare()

    def prepare(self) -> None:
        self._cce, self.model = CCE(self.knowledge), OptimisticRidge(self.knowledge, self.beta)
        self._values = np.zeros((self.n_states, 2))

    def plan(self) -> EpisodeReport:
        known, values = self.knowledge, self._values
        if known.horizon:
            values = backward_induction(self.model, self._cce, final=values).values[0]
        else:
            # Each episode goes on from the last one's values, so one backup is usually enough.
            spread = np.ptp(self.model.rewards) + 2 * self.model.unknown
            for _ in range(min(known.step_limit(), _MOST_SWEEPS)):
                plan = backward_induction(self.model, self._cce, final=values)
                self._values = values = plan.values[0]
                if plan.residual <= _TOLERANCE * spread:
                    break
        upper, lower = (known.start @ values).tolist()
        return EpisodeReport(self.episodes, self._cce.policies(), lower, upper)

    def joint(self, step: int, state: int) -> FloatArray:
        return self._cce.joint[step % len(self._cce.joint), state]

    def absorb(self, log: Dataset) -> None:
        self._add(
            np.asarray(log.steps),
            log.states,
            log.max_actions,
            log.min_actions,
            log.terminal,
            log.next_states,
            log.rewards,
        )

    def update(self, moves: list[Move]) -> None:
        if moves := list(filter(self._is_listed, moves)):
            self._add(*zip(*moves, strict=True))

    def _add(self, *columns: Any) -> None:
        """Take in one column for each field of `Move`. Told rewards leave nothing to regress."""
        model = self.model
        # Rewards that are not told have the same known part in every cell.
        surprises = np.subtract(columns[-1], model.rewards.item(0)) * bool(model.unknown)
        model.add(*columns[:-1], surprises)
