"""Games given by tables. Dense or sparse, they are stored as a list of outcomes for each cell."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Literal, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from mg_envs._support.arrays import BoolArray, FloatArray, IntArray
from mg_envs._support.checks import as_floats, check_shape, frozen, unknown_name
from mg_envs._support.compiled import compiled
from mg_envs._support.limits import check_memory, check_size
from mg_envs.models.dynamics import Dynamics
from mg_envs.models.game import Game
from mg_envs.models.options import GameOptions, check_reward_axes, common_horizon
from mg_envs.models.outcomes import Outcomes, checked_outcomes, list_outcomes, sorted_outcomes
from mg_envs.planning.fixed_point import average_rows


class TabularGame(Game):
    """A game given by its reward and transition tables.

    Args:
        rewards: the max player's mean rewards, [H, S, A, B], or [S, A, B] at every step.
        transitions: [H, S, A, B, S], or [S, A, B, S] at every step. It may also be a SciPy sparse
            matrix [S * A * B, S], or a list of H such matrices.
        horizon: the most steps in an episode. A table with a step axis implies it. If there is no
            horizon and no such table, the game is open-ended.
        reward_axes: pass "sabs" if the rewards are [S, A, B, S], and so depend on the next state.
            If H, S, A and B are all equal, pass "hsab" for rewards that depend on the step.
        prune: whether to solve a state only at the steps at which play can reach it. At other steps
            the exact tools give uniform play and the value 0.
        options: see `GameOptions`.
    """

    def __init__(
        self,
        rewards: ArrayLike,
        transitions: "ArrayLike | sparse.sparray | Sequence[sparse.sparray]",
        *,
        horizon: int | None = None,
        reward_axes: Literal["hsab", "sabs"] | None = None,
        prune: bool = False,
        **options: Unpack[GameOptions],
    ) -> None:
        if reward_axes not in (None, "hsab", "sabs"):
            raise unknown_name("reward_axes", reward_axes, ("hsab", "sabs"))
        table = as_floats("rewards", rewards, *([reward_axes] if reward_axes else ["hsab", "sab"]))
        by_outcome = reward_axes == "sabs"
        shape = table.shape[:3] if by_outcome else table.shape[-3:]
        outcomes, transition_steps = list_outcomes(transitions, shape)
        if reward_axes is None:
            remedy = 'Say which, with reward_axes="hsab" or reward_axes="sabs".'
            check_reward_axes(table, transition_steps is not None, remedy)
        reward_steps = len(table) if table.ndim == 4 and not by_outcome else None
        horizon = common_horizon(horizon, rewards=reward_steps, transitions=transition_steps)
        stationary = reward_steps is None and transition_steps is None
        super().__init__(horizon, shape, stationary, options)
        if by_outcome:
            check_shape("rewards", table.shape, (*shape, shape[0]), "one for each next state")
            by_cell = table.reshape(-1, shape[0])
            paid = by_cell[outcomes.cells % len(by_cell), outcomes.next_states]
            outcomes = outcomes._replace(rewards=paid)
        self._set_outcomes(outcomes, transition_steps or 1, prune)
        if not by_outcome:
            self._set_rewards(table.reshape(-1, *shape))

    @classmethod
    def from_outcomes(
        cls,
        shape: tuple[int, int, int],
        cells: ArrayLike,
        next_states: ArrayLike,
        probabilities: ArrayLike,
        rewards: ArrayLike,
        *,
        horizon: int | None = None,
        prune: bool = False,
        **options: Unpack[GameOptions],
    ) -> Self:
        """Build a stationary game of shape (S, A, B) in which each outcome has its own reward.

        The four arrays hold one entry for each outcome. A cell is `(s * A + a) * B + b`.
        """
        check_size(horizon, *shape)
        check_memory("The game", 40 * np.prod(shape, dtype=float) + 48 * np.size(cells))
        outcomes = sorted_outcomes(shape, cells, next_states, probabilities, rewards)
        game = cls.__new__(cls)
        Game.__init__(game, horizon, shape, True, options)
        game._set_outcomes(outcomes, 1, prune)
        return game._seal()

    def expected_next(self, step: int, v_next: FloatArray, states: IntArray) -> FloatArray:
        # Fixed types and flags keep the kernel to one specialisation.
        states = np.array(states, np.int64)
        values = frozen(np.ascontiguousarray(v_next, np.float64).reshape(self.n_states))
        result = np.empty((len(states), self.n_max_actions * self.n_min_actions))
        offsets = self._offsets_at(step)
        if not _expect(offsets, self._next_states, self._probabilities, values, states, result):
            raise ValueError(f"states must lie between 0 and {self.n_states - 1}.")
        return result.reshape(-1, self.n_max_actions, self.n_min_actions)

    def transition_matrix(self, step: int) -> sparse.csr_array:
        offsets = self._offsets_at(step)
        own = slice(offsets[0], offsets[-1])
        parts = (self._probabilities[own], self._next_states[own], offsets - offsets[0])
        matrix = sparse.csr_array(parts, shape=(len(offsets) - 1, self.n_states), copy=True)
        matrix.sum_duplicates()
        return matrix

    def chain(self, joint: FloatArray) -> sparse.csr_array:
        return self.discount * average_rows(self._stationary_matrix, joint)

    def states_at(self, step: int) -> IntArray:
        return self._reachable[step] if self._prune and self.horizon else super().states_at(step)

    @cached_property
    def dynamics(self) -> Dynamics:
        cumulative = self._probabilities.copy()
        _cumulate(self._offsets, cumulative)
        return Dynamics(
            rewards=self._reward_layers,
            offsets=self._offsets,
            next_states=self._next_states,
            cumulative=frozen(cumulative),
            outcome_rewards=self._outcome_rewards,
            features=frozen(np.empty((0, 0))),
            terminal=self.terminal,
            transition_layers=self._layers,
            noise=self.reward_noise,
        )

    def _known_structure(self) -> dict[str, Any]:
        return {"rewards": self.rewards}

    def _transition_arrays(self) -> Iterable[NDArray[Any]]:
        return self._offsets, self._next_states, self._probabilities

    def _offsets_at(self, step: int) -> IntArray:
        layer = range(self._layers)[step] if self._layers > 1 else 0
        n_cells = self.n_states * self.n_max_actions * self.n_min_actions
        return self._offsets[layer * n_cells : (layer + 1) * n_cells + 1]

    @cached_property
    def _stationary_matrix(self) -> sparse.csr_array:
        return self.transition_matrix(0)

    @cached_property
    def _reachable(self) -> list[IntArray]:
        layers = [np.flatnonzero(self.start)]
        per_state = self.n_max_actions * self.n_min_actions
        for step in range(self.spaces.stages - 1):
            reached = np.zeros(self.n_states, dtype=np.bool_)
            _mark(self._offsets_at(step), self._next_states, layers[-1], per_state, reached)
            states = np.flatnonzero(reached & ~self.terminal)
            layers.append(layers[-1] if np.array_equal(states, layers[-1]) else states)
        return [frozen(layer) for layer in layers]

    def _set_outcomes(self, outcomes: Outcomes, layers: int, prune: bool) -> None:
        """Check and keep the outcomes. If they have rewards, their means become the game's."""
        playable = np.ascontiguousarray([self.spaces.playable()] * layers)
        cells, next_states, probabilities, rewards = checked_outcomes(outcomes, playable)
        if rewards is not None:
            means: NDArray[Any] = np.bincount(cells, probabilities * rewards, playable.size)
            self._set_rewards(means.reshape(playable.shape), rewards)
        offsets = np.zeros(playable.size + 1, np.int64)
        np.bincount(cells, minlength=playable.size).cumsum(out=offsets[1:])
        self._layers, self._prune, self._offsets = layers, prune, frozen(offsets)
        self._next_states = frozen(np.array(next_states, np.int32))
        self._probabilities = frozen(probabilities)


@compiled()
def _expect(
    offsets: IntArray,
    next_states: IntArray,
    probabilities: FloatArray,
    v_next: FloatArray,
    states: IntArray,
    result: FloatArray,
) -> bool:
    """Write E[v_next] for each cell of `states`. Return false if a state does not exist."""
    per_state = result.shape[1]
    for n in range(len(states)):
        if states[n] < 0 or states[n] >= len(v_next):
            return False
        first_cell = states[n] * per_state
        i = np.uint64(offsets[first_cell])
        for j in range(per_state):
            # Where cells have few outcomes, this is a third faster than a `for` loop.
            end, total = np.uint64(offsets[np.uint64(first_cell + j + 1)]), 0.0
            while i < end:
                total += probabilities[i] * v_next[np.uint32(next_states[i])]
                i += np.uint64(1)
            result[n, j] = total
    return True


@compiled()
def _mark(
    offsets: IntArray, next_states: IntArray, states: IntArray, per_state: int, reached: BoolArray
) -> None:
    for state in states:
        for i in range(offsets[state * per_state], offsets[(state + 1) * per_state]):
            reached[next_states[i]] = True


@compiled()
def _cumulate(offsets: IntArray, probabilities: FloatArray) -> None:
    """Replace the probabilities by their running sums within each cell."""
    for cell in range(len(offsets) - 1):
        total = 0.0
        for i in range(offsets[cell], offsets[cell + 1]):
            total += probabilities[i]
            probabilities[i] = total
