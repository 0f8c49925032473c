"""Learn one side of a game against an opponent that the agent does not control."""

from array import array
from math import sqrt
from typing import Any, cast

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from mg_agents import tuning
from mg_agents.algorithms.online.checked_env import Move, TwoPlayerEnv
from mg_agents.algorithms.online.kernel_cce_vtr import KernelCCEVTRPlus
from mg_agents.algorithms.online.one_sided_env import CheckedSide, Side
from mg_agents.algorithms.online.open_ended_cce import plan_open_ended
from mg_envs._support.arrays import FloatArray, IntArray, Seed
from mg_envs.data.dataset import Dataset
from mg_envs.planning.backward import backward_induction
from mg_envs.planning.correlated import CCE
from mg_envs.planning.fixed_point import value_iteration
from mg_envs.planning.rules import BestReply, Nash
from mg_envs.planning.stage import Stage
from mg_envs.policies import Player, Policy, TabularPolicy, as_tabular, other, uniform_rows
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.players import PLAYERS, sign_of

_SAFE, _REPLY = range(2)
# In an open-ended game, a best reply looks at most this many steps ahead.
_MOST_SWEEPS = 100


class _Equilibria(CCE):
    """A stage rule that solves the upper and the lower Q as two separate zero-sum games.

    `joint` gets the secure strategies: max's in the lower game, and min's in the upper one. The
    safe one of `tables` [2, H, S, actions] gets `player`'s strategy in the game that favours it.
    """

    def __init__(self, known: Knowledge, player: Player, tables: FloatArray) -> None:
        super().__init__(known)
        self._nash, self._player, self._tables = Nash(known), player, tables

    def __call__(self, step: int, q: FloatArray, states: IntArray) -> Stage:
        upper, lower = (self._nash.solve(own[states], states) for own in q)
        own = upper.max_strategy if self._player == "max" else lower.min_strategy
        self._tables[_SAFE, step, states] = own
        self.joint[step, states] = np.einsum("na,nb->nab", lower[1], upper[2])  # type: ignore[arg-type]
        return Stage(np.column_stack([upper.value, lower.value]))


class OneSidedMinimax(KernelCCEVTRPlus):
    """An agent that plays one side of a finite game, and learns as `KernelCCEVTRPlus` does.

    Safe play is the equilibrium of the optimistic Q. With `exploit`, the agent plays a best reply
    to the opponent's recent moves instead, for as long as that earns no less than safe play.
    Against any opponent, `policies` secure `lower` and concede `upper` with probability 1 - δ.

    Args:
        env: a Gymnasium environment that pays the agent's own reward, such as a `GymEnv`.
        seed: fixes the agent's play and the environment's draws.
        exploit: whether to exploit what is seen of the opponent.
        delta: the chance that any bound ever fails.
        player: the side, "max" or "min". By default the environment's `player`, or else "max".
        opponent_key: where a step's info holds the opponent's action. By default "min_action"
            or "max_action".
        knowledge: describes an environment that is not from this library.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        seed: Seed = None,
        *,
        exploit: bool = False,
        delta: float = 0.05,
        player: Player | None = None,
        opponent_key: str | None = None,
        knowledge: Knowledge | None = None,
    ) -> None:
        side = Side(env, player)
        known = Knowledge.of(knowledge or env)
        self.player, self.exploit = side.player, bool(exploit)
        if known.n_states is None:
            raise ValueError(
                "OneSidedMinimax needs a game with finitely many states, and this one's are "
                "continuous. Use a Stable-Baselines3 model, such as PPO."
            )
        super().__init__(cast(TwoPlayerEnv, side), seed, delta=delta, knowledge=known)
        key, self._side = opponent_key or f"{other(self.player)}_action", PLAYERS.index(self.player)
        self._checked = CheckedSide(side, known, self.doubt, key)
        self._settings = {"exploit": self.exploit, "delta": self.delta}
        self._settings |= {"player": self.player, "opponent_key": key}
        self._keeps_plans, self._returns, self._mode = True, array("d"), _SAFE
        own, theirs = (uniform_rows(known.mask(p)) for p in (self.player, other(self.player)))
        self._tables = np.tile(own, (2, known.stages, 1, 1))
        self._cce = _Equilibria(known, self.player, self._tables)
        self._seen, self._uniform = np.zeros((known.stages, *theirs.shape)), theirs
        # For safe play and for replies: the episodes, and the sum and scatter of their returns.
        self._earned = np.zeros((2, 3))

    def _solve(self) -> FloatArray:
        model, known, final = self._model, self.knowledge, np.zeros((self.n_states, 2))
        side = self._side

        def replies(step: int, q: FloatArray, states: IntArray) -> Stage:
            stage = reply(step, q[side].__getitem__, states)
            self._tables[_REPLY, step, states] = stage[1 + side]
            return Stage(np.column_stack([stage.value] * 2))

        if self.exploit:
            reply = BestReply(known, self.opponent_model, self.player)
            sweeps = 1 if known.horizon else min(known.step_limit(), _MOST_SWEEPS)
            value_iteration(model, replies, final, sweeps)
            self._seen *= tuning.OPPONENT_MEMORY
        if known.horizon is None:
            return plan_open_ended(model, self._cce, self._values[1])
        return backward_induction(model, self._cce, final=final).values

    def _replying_pays(self) -> bool:
        """Return whether the replies have earned as much as safe play, allowing for chance."""
        (safe, safe_total, _), (replies, total, _) = self._earned.tolist()
        if not (self.exploit and safe):
            return False
        most = (self._latest.upper, -self._latest.lower)[self._side]
        # Two standard deviations of the sum of all returns, and a margin for the first replies.
        spread = self._latest.upper - self._latest.lower
        luck = 2 * sqrt(self._earned[:, 2].sum()) + spread * sqrt(self.episodes) / 2
        return bool(total >= replies * min(safe_total / safe, most) - luck)

    def joint(self, step: int, state: int) -> FloatArray:
        if step == 0:
            # Safe play goes on now and then, so that what it earns stays known.
            measured = self._earned[_SAFE, 0] >= self.episodes ** (2 / 3)
            self._mode = _REPLY if measured and self._replying_pays() else _SAFE
        # The opponent's half of the pair is ignored.
        own, theirs = self._tables[self._mode, step % len(self._seen), state], self._uniform[state]
        return np.outer(own, theirs) if self._side == 0 else np.outer(theirs, own)

    def update(self, moves: list[Move]) -> None:
        super().update(moves)
        earned, discount = 0.0, self.knowledge.discount
        for move in moves:
            self._seen[move.step % len(self._seen), move.state, int(move[3 - self._side])] += 1
            earned += sign_of(self.player) * discount**move.step * move.reward
        self._returns.append(earned)
        count, total, _ = self._earned[self._mode].tolist()
        scatter = (earned - total / count) ** 2 * count / (count + 1) if count else 0.0
        self._earned[self._mode] += 1, earned, scatter

    def absorb(self, log: Dataset) -> None:
        super().absorb(log)
        theirs = (log.min_actions, log.max_actions)[self._side]
        np.add.at(self._seen, (np.asarray(log.steps) % len(self._seen), log.states, theirs), 1.0)

    @property
    def returns(self) -> FloatArray:
        """The discounted return that the agent earned in each episode."""
        return np.array(self._returns)

    @property
    def opponent_model(self) -> TabularPolicy:
        """The frequencies of the opponent's recent moves, smoothed towards those of all steps."""
        pooled = self._seen.sum(axis=0) + self._uniform
        table = self._seen + pooled / pooled.sum(axis=-1, keepdims=True)
        table /= table.sum(axis=-1, keepdims=True)
        return as_tabular(self.knowledge, other(self.player), table)

    @property
    def playing(self) -> TabularPolicy:
        """The policy of the episode that is running, or else of the last one."""
        return as_tabular(self.knowledge, self.player, self._tables[self._mode].copy())

    @property
    def policy(self) -> Policy:
        """What to play from now on: the best reply while that pays, or else the secure policy."""
        secure = self.policies[self.player]
        if not self._replying_pays():
            return secure
        return as_tabular(self.knowledge, self.player, self._tables[_REPLY].copy())

    def predict(
        self, observation: ArrayLike, *arguments: Any, player: Player | None = None, **options: Any
    ) -> tuple[IntArray, None]:
        """Sample an action from `policy`, or from that `player`'s part of `policies`."""
        if player is not None:
            return super().predict(observation, *arguments, player=player, **options)
        return self.policy.seed(self._acting_rng).predict(observation, *arguments, **options)

    def _further_arrays(self) -> dict[str, FloatArray]:
        kept = {"strategies": self._tables, "opponent": self._seen, "earned": self._earned}
        return kept | {"returns": self.returns}

    def _prepare_for(self, arrays: dict[str, Any]) -> None:
        kept = self._further_arrays()
        # A checkpoint of another shape is refused afterwards, with the reason.
        for name in ("strategies", "opponent", "earned"):
            if kept[name].shape == arrays[name].shape:
                kept[name][:] = arrays[name]
        self._returns.extend(arrays["returns"].tolist())
