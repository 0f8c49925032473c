"""Play that secures the most on average over the games that the data leaves plausible."""

import numpy as np

from mg_agents.algorithms.offline.hedging import hedge
from mg_agents.algorithms.offline.learner import FeatureArgument
from mg_agents.algorithms.offline.minimax import MinimaxLearner
from mg_agents.estimators.model import QEstimate
from mg_envs._support.arrays import FloatArray, IntArray, Seed
from mg_envs._support.checks import whole_number
from mg_envs._support.limits import check_memory
from mg_envs.planning.rules import Nash
from mg_envs.planning.stage import Stage, StageRule
from mg_envs.policies import PolicyPair
from mg_envs.policies.files import Record
from mg_envs.spec.knowledge import Described, Knowledge
from mg_envs.spec.players import PLAYERS, Player, sign_of

_BLOCK_FLOATS = 2**20


class PosteriorMinimax(MinimaxLearner):
    """Each player maximises the posterior mean of what it secures against a best reply.

    At each step and state, the max player solves max_p mean_m min_b Σ_a p_a Q_m(a, b). The Q_m are
    `draws` draws from the posterior of r + V(s'), and the optimum is the state's value. On thin
    data, pessimism relies on the few actions that are covered, whereas this spreads the risk. Like
    `PMVI`, it penalises a cell that the data keeps avoiding. `draws` must be even. The same data
    and the same integer `seed` give the same policies.

    See `OfflineLearner` for the other arguments.
    """

    method = "posterior"

    def __init__(
        self,
        env: Described,
        seed: Seed = None,
        *,
        draws: int = 32,
        features: FeatureArgument = None,
        pool: bool | None = None,
        horizon: int | None = None,
        discount: float | None = None,
    ) -> None:
        super().__init__(env, features=features, pool=pool, horizon=horizon, discount=discount)
        self.seed, self.draws = seed, whole_number("draws", draws, least=2)
        if self.draws % 2:
            raise ValueError(f"draws is {draws}, expected an even number: they come in pairs.")
        cells = self.knowledge.n_max_actions * self.knowledge.n_min_actions
        check_memory("The draws for one state", 32 * cells * self.draws, "Use fewer draws.")

    def plan(self) -> PolicyPair:
        self._normals = _Normals(np.random.default_rng(self.seed), self.draws)
        return super().plan()

    def stage_rule(self, player: Player) -> StageRule[QEstimate]:
        return Hedging(self.knowledge, player, self._normals)


def balanced_normals(rng: np.random.Generator, dimension: int, draws: int) -> FloatArray:
    """Return normal vectors `[dimension, draws]` whose sample mean is 0 and sample variance 1.

    They come in opposite pairs, and their coordinates are as near uncorrelated as their number
    allows, so that few draws add little noise of their own.
    """
    left, _, right = np.linalg.svd(rng.standard_normal((dimension, draws // 2)), False)
    half = left @ right
    half /= np.sqrt(np.mean(half**2, axis=1, keepdims=True))
    return np.hstack([half, -half])


class _Normals:
    """Fixed normal draws for each step and player, so that a policy depends on the state alone."""

    def __init__(self, rng: np.random.Generator, draws: int) -> None:
        self._rng, self.draws = rng, draws
        self.drawn: dict[int, dict[Player, FloatArray]] = {}

    def at(self, step: int, player: Player, dimension: int) -> FloatArray:
        if step not in self.drawn:
            self.drawn[step] = {
                p: balanced_normals(self._rng, dimension, self.draws) for p in PLAYERS
            }
        return self.drawn[step][player]


class Hedging:
    """The stage rule of `PosteriorMinimax`, for one player.

    With `beta`, every draw is first moved against the player by that many standard deviations.
    """

    def __init__(
        self, knowledge: Knowledge, player: Player, normals: _Normals, beta: float = 0.0
    ) -> None:
        self._beta = beta
        self._masks, self._player, self._sign = Nash(knowledge).masks, player, sign_of(player)
        self._normals, self._open_ended = normals, knowledge.horizon is None
        cells = knowledge.n_max_actions * knowledge.n_min_actions
        self._block = max(_BLOCK_FLOATS // (normals.draws * cells), 1)

    @classmethod
    def drawn(cls, knowledge: Knowledge, player: Player, by_step: list[FloatArray]) -> "Hedging":
        """Return the rule that uses the normal draws which `record` saved."""
        normals = _Normals(np.random.default_rng(), by_step[0].shape[1])
        normals.drawn = {step: {player: own} for step, own in enumerate(by_step)}
        return cls(knowledge, player, normals)

    def record(self, steps: int) -> Record:
        """Return what a policy's file keeps of this rule, for its first `steps` steps."""
        return {"normals": [self._normals.drawn[step][self._player] for step in range(steps)]}

    def __call__(self, step: int, q: QEstimate, states: IntArray) -> Stage:
        normals = self._normals.at(step, self._player, q.dimension)
        blocks = np.split(states, range(self._block, len(states), self._block))
        parts = (self._solve(q, block, normals) for block in blocks)
        values, *strategies = map(np.concatenate, zip(*parts, strict=True))
        return Stage(self._sign * values, *strategies[:: self._sign])

    def _solve(self, q: QEstimate, states: IntArray, normals: FloatArray) -> tuple[FloatArray, ...]:
        """Return the player's own values and strategies, and the replies that they meet."""
        draws = q.draws(states, normals)
        if self._beta:
            draws -= self._sign * self._beta * q.interval(states)[1][..., None]
        draws = q.confined(draws, states, self._sign)
        if self._sign < 0:
            draws = np.negative(draws.swapaxes(1, 2), order="C")
        own_mask, other_mask = (q.legal(states) or self._masks(states))[:: self._sign]
        values, strategies = hedge(draws, own_mask, other_mask)
        replies = np.zeros(other_mask.shape)
        if self._open_ended:  # Only policy iteration asks where play goes.
            paid = np.where(
                other_mask[..., None], np.einsum("na,nabm->nbm", strategies, draws), np.inf
            )
            replies = (paid.argmin(axis=1)[:, None] == np.arange(paid.shape[1])[:, None]).mean(
                axis=2
            )
        return values, strategies, replies
