"""Optimistic least-squares minimax value iteration, a baseline with no guarantee."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from mg_agents import tuning
from mg_agents.algorithms.online.checked_env import Move
from mg_agents.algorithms.online.discovery import DiscoveringAgent
from mg_agents.algorithms.online.report import EpisodeReport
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


def split_rewards(known: Knowledge) -> tuple[FloatArray, float]:
    """Return the known part of the rewards, [H, S, A, B], and how far the rest can be from 0."""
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
    """For targets y = r + discount · V(s') that lie within m ± w, Q̄ and Q̲ are

        m + φᵀ Λ⁻¹ Σ φ (y - m) ± β w sqrt(φᵀ Λ⁻¹ φ),  Λ = β² I + Σ φ φᵀ,

    clipped to m ± w. The ridge β² leaves an unseen cell fully optimistic at any β.
    """

    def __init__(self, known: Knowledge, beta: float) -> None:
        super().__init__(known)
        self.rewards, self.unknown = split_rewards(known)
        self.counts, self.beta, self._features = Counts(known), beta, None
        if (given := known.features) is not None:
            features = np.asarray(given(np.arange(self.n_states)) if callable(given) else given)
            check_shape("features", features.shape[:-1], known.shape, "[S, A, B, d]")
            # In these units the ridge is 1.
            d, layers = features.shape[-1], self.counts.n_layers
            self._features = np.array(features.reshape(-1, d).T, np.float64, order="C") / beta
            check_memory("The regressions", 8 * layers * d * (d + self.n_states + 1))
            # Λ, and Σ φ over the rows that led to each state, followed by Σ φ r.
            self._grams = np.tile(np.eye(d), (layers, 1, 1))
            self._moments = np.zeros((layers, self.n_states + 1, d))

    def q_function(self, step: int, v_next: FloatArray) -> FloatArray:
        centred, middle, half = _centred(v_next, self.spaces.discount, self.unknown)
        q = _clipped(*self.regress(step, centred), middle, half, self.beta)
        return q.reshape(2, *self.spaces.shape) + self.rewards[step]

    def regress(self, step: int, v_next: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the fits of r + v(s') for `v_next[k, S]`, `[k, Z]`, and sqrt(φᵀ Λ⁻¹ φ), `[Z]`."""
        if self._features is not None:
            layer = self.counts.layer(step)
            return _ridge(self._features, self._grams[layer], self._moments[layer], v_next)
        visits, sums = _sums(*self.counts.entries(step), v_next, self.rewards[0].size)
        visits += self.beta**2
        return sums / visits, visits**-0.5

    def add(self, steps: Sequence[int] | IntArray, *rows: Any) -> None:
        """Take in the further columns of some `Move`s. Their rewards are the parts not told."""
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
        own, layer = features[:, cell].copy(), layers[i]
        grams[layer] += np.outer(own, own)
        moments[layer, next_states[i]] += own
        moments[layer, -1] += rewards[i] * own


@compiled(fastmath={"reassoc", "contract"})
def _ridge(
    features: FloatArray, gram: FloatArray, moments: FloatArray, v_next: FloatArray
) -> tuple[FloatArray, FloatArray]:
    root = np.ascontiguousarray(np.linalg.inv(np.linalg.cholesky(gram)))
    whitened, squares = root @ features, np.zeros(features.shape[1])
    for row in whitened:
        for z in range(len(squares)):
            squares[z] += row[z] * row[z]
    return (v_next @ moments[:-1] + moments[-1]) @ root.T @ whitened, np.sqrt(squares)


@compiled()
def _centred(
    v_next: FloatArray, discount: float, unknown: float
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the discounted values `[2, S]` less m, and each side's m and w."""
    centred, middle, half = discount * v_next.T.copy(), np.empty(2), np.empty(2)
    for side in range(2):
        low, high = centred[side].min(), centred[side].max()
        middle[side], half[side] = (low + high) / 2, (high - low) / 2 + unknown
        centred[side] -= middle[side]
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


class OptimisticMinimaxVI(DiscoveringAgent):
    """The algorithm of Xie, Chen, Wang and Yang (2020): `OptimisticRidge`, played through its CCE.

    A game with no features gets one-hot ones, and a stationary game's steps share one regression.

    Args:
        env: a PettingZoo parallel environment, which may be wrapped.
        seed: fixes the agent's play and the environment's draws.
        beta: the radius, set by hand: one that the theory accepts learns nothing.
        knowledge: describes an environment that is not from this library. Without it, anyone's
            `ParallelEnv` or `AECEnv` serves if its observations recur: see `DiscoveringAgent`.
        horizon, discount, score: for such an environment, what to plan for, and how to score it.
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
        if self.knowledge.horizon is None:
            raise ValueError(
                "OptimisticMinimaxVI needs a horizon. Pass horizon= to it or to the game. MinimaxQ "
                "learns without one."
            )
        self.beta = beta
        self.prepare()

    def prepare(self) -> None:
        self._cce, self.model = CCE(self.knowledge), OptimisticRidge(self.knowledge, self.beta)

    def plan(self) -> EpisodeReport:
        values = backward_induction(
            self.model, self._cce, final=np.zeros((self.n_states, 2))
        ).values
        upper, lower = (self.knowledge.start @ values[0]).tolist()
        return EpisodeReport(self.episodes, self._cce.policies(), lower, upper)

    def joint(self, step: int, state: int) -> FloatArray:
        return self._cce.joint[step, state]

    def absorb(self, log: Dataset) -> None:
        model = self.model
        played = log.steps, log.states, log.max_actions, log.min_actions
        surprises = (log.rewards - model.rewards[played]) * bool(model.unknown)
        model.add(np.asarray(log.steps), *played[1:], log.terminal, log.next_states, surprises)

    def update(self, moves: list[Move]) -> None:
        model, moves = self.model, list(filter(self._is_listed, moves))
        if not moves:
            return
        surprises = [m.reward - model.rewards.item(m[:4]) if model.unknown else 0.0 for m in moves]
        steps, *played, _ = zip(*moves, strict=True)
        model.add(steps, *played, surprises)
