"""Littman's minimax-Q (1994), a baseline with no guarantee."""

from collections.abc import Hashable
from typing import Literal

import numpy as np

from mg_agents import tuning
from mg_agents.algorithms.online.checked_env import Move
from mg_agents.algorithms.online.discovery import ReplayingAgent
from mg_agents.algorithms.online.optimistic_vi import split_rewards
from mg_envs._support.arrays import FloatArray, Seed
from mg_envs._support.checks import nonnegative
from mg_envs._support.limits import check_memory
from mg_envs.foreign.simulator import TwoPlayerEnv
from mg_envs.planning.backward import backward_induction
from mg_envs.planning.rules import Nash
from mg_envs.planning.stage import QFunction, WholeModel
from mg_envs.policies import Policy, PolicyPair, as_tabular, uniform_policies, uniform_rows
from mg_envs.policies.matching import matched
from mg_envs.policies.rows import policy_rows
from mg_envs.solvers.matrix import matrix_kernel, matrix_workspace, solve_matrix_game
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.players import PLAYERS


class _Table(WholeModel):
    """The first table of Q, in which every cell leads to an average state, to favour no player."""

    def __init__(self, known: Knowledge) -> None:
        super().__init__(known)
        check_memory("The table of Q", 40 * known.stages * known.playable().size)
        self.q = split_rewards(known)[0].copy()

    def q_function(self, step: int, v_next: FloatArray) -> QFunction:
        self.q[step] += self.spaces.discount * v_next[self.live].mean()
        return self.q[step].__getitem__


class MinimaxQ(ReplayingAgent):
    """Littman's minimax-Q, in which V(s) is the value of the matrix game Q(s).

    After each move, that cell's Q goes part of the way to r + discount · V(s'). There is a table
    for each step, or a single one if the game is open-ended. Reports hold the policies with their
    exploration, so regret counts it, while `policies` leaves it out. The agent has no bounds.

    Args:
        env: a PettingZoo parallel environment, which may be wrapped.
        seed: fixes the agent's play and the environment's draws.
        exploration, exploration_decay: in a state visited n times, a player acts uniformly with
            probability exploration · (n + 1)^-exploration_decay, capped at 1.
        decay: a cell's n-th visit has the step size n^-decay. Above 0.5 and at most 1.
        step_decay: if given, the run's t-th move has the step size step_decay^t, as in the paper.
        opponent: a policy or "uniform", to play min in training. By default the agent plays itself.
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
        exploration: float = tuning.EXPLORATION,
        exploration_decay: float = tuning.EXPLORATION_DECAY,
        decay: float = tuning.STEP_SIZE_DECAY,
        step_decay: float | None = None,
        opponent: Policy | Literal["uniform"] | None = None,
        knowledge: Knowledge | None = None,
        horizon: int | None = None,
        discount: float | None = None,
        score: Hashable | None = None,
    ) -> None:
        super().__init__(
            env, seed, knowledge=knowledge, horizon=horizon, discount=discount, score=score
        )
        if not 0.5 < decay <= 1:
            raise ValueError(f"decay is {decay!r}, expected a number above 0.5 and at most 1.")
        if step_decay is not None and not 0 < step_decay <= 1:
            raise ValueError(f"step_decay is {step_decay!r}, expected above 0 and at most 1.")
        self.exploration, self.decay = nonnegative("exploration", exploration), decay
        self.exploration_decay = nonnegative("exploration_decay", exploration_decay)
        if self._atlas is not None and isinstance(opponent, Policy):
            raise ValueError(
                'In an environment that nobody has described, opponent is "uniform" or None.'
            )
        self.step_decay, self._opponent = step_decay, opponent
        self.prepare()

    def prepare(self) -> None:
        known, table, opponent = self.knowledge, _Table(self.knowledge), self._opponent
        self._values, greedy = backward_induction(table, Nash(known), PLAYERS)
        self._q, self._visits = table.q, np.zeros(table.q.shape, np.int64)
        self._arrivals = np.zeros(table.q.shape[:2], np.int64)
        self._told, self._seen = known.rewards, 0
        self._greedy = [greedy[player] for player in PLAYERS]
        self._masks = [np.array(known.mask(player)) for player in PLAYERS]
        self._uniform = [uniform_rows(mask) for mask in self._masks]
        chance, self._workspace = min(self.exploration, 1.0), matrix_workspace(*known.shape[1:])
        self._played = [
            g + chance * (u - g) for g, u in zip(self._greedy, self._uniform, strict=True)
        ]
        self._learners = 2 if opponent is None else 1
        if opponent == "uniform":
            opponent = uniform_policies(known).min
        if isinstance(opponent, Policy):
            opponent = matched(known, opponent, "min")
            for step, rows in enumerate(self._played[1]):
                rows[table.live] = policy_rows(known, opponent, "min", step, table.live)
        elif opponent is not None:
            raise ValueError(f'opponent is {opponent!r}, expected a Policy, "uniform" or None.')

    @property
    def policies(self) -> PolicyPair:
        """The equilibrium of the present Q, without exploration."""
        return self._observing(self._copied(self._greedy))

    def plan(self) -> PolicyPair:
        return self._copied(self._played)

    def joint(self, step: int, state: int) -> FloatArray:
        at = step % len(self._q), state
        return self._played[0][at][:, None] * self._played[1][at]

    def observe(self, move: Move) -> None:
        step, state, a, b, _, next_state, reward = move
        layer, known = step % len(self._q), self.knowledge
        cell, at = (layer, state, a, b), (layer, state)
        self._visits[cell] = visits = self._visits.item(cell) + 1
        size = visits**-self.decay if self.step_decay is None else self.step_decay**self._seen
        self._seen += 1
        reward = reward if self._told is None else self._told.item(cell)
        v_next = self._values.item(layer + 1 if known.horizon else 0, next_state)
        self._q[cell] += size * (reward + known.discount * v_next - self._q.item(cell))

        game = self._q[at], self._masks[0][state], self._masks[1][state]
        greedy = self._greedy[0][at], self._greedy[1][at]
        failed, self._values[at] = matrix_kernel(*game, *greedy, self._workspace)
        if failed:
            self._values[at], greedy[0][:], greedy[1][:] = solve_matrix_game(*game)
        self._arrivals[at] = arrivals = self._arrivals.item(at) + 1
        chance = min(self.exploration / (arrivals + 1) ** self.exploration_decay, 1.0)
        for i in range(self._learners):
            self._played[i][at] = (1 - chance) * greedy[i] + chance * self._uniform[i][state]

    def _copied(self, tables: list[FloatArray]) -> PolicyPair:
        pairs = zip(PLAYERS, tables, strict=True)
        return PolicyPair(*(as_tabular(self.knowledge, p, table.copy()) for p, table in pairs))
