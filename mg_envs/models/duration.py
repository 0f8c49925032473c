"""A bound on how long an open-ended game without a discount can last."""

import math
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs.planning.endless import endless_cells
from mg_envs.planning.fixed_point import OpenEndedModel, fixed_point
from mg_envs.planning.rules import Cooperation
from mg_envs.planning.stage import NextValues, QFunction
from mg_envs.spec.knowledge import Knowledge

_MOST_EXPECTED_STEPS = 2**26


class _Transitions(OpenEndedModel[QFunction], Protocol):
    def expected_next(self, step: int, v_next: FloatArray, states: IntArray) -> FloatArray: ...

    def transition_matrix(self, step: int) -> sparse.csr_array: ...


class _Steps(NextValues[QFunction]):
    """The game's transitions, with a reward of 1 for each step."""

    def __init__(self, game: _Transitions) -> None:
        super().__init__(game)
        self._game, self.chain = game, game.chain

    def q_function(self, step: int, v_next: FloatArray) -> Any:
        return lambda states: 1 + self._game.expected_next(step, v_next, states)


def expected_steps(game: _Transitions, spaces: Knowledge) -> float:
    """Return a bound on the expected length of an episode under any play, if there is one.

    It is rounded up to a power of two, so that it tells a learner little about the transitions.
    """
    cells = np.flatnonzero(spaces.playable())
    states, a, b = np.unravel_index(cells, spaces.shape)
    if (endless := endless_cells(game.transition_matrix(0)[cells], states)).any():
        i, labels = endless.argmax(), spaces.labels
        raise ValueError(
            f"Play may never end: from state {labels.state(states[i]):.80}, where max plays "
            f"{labels.action('max', a[i])!r} and min {labels.action('min', b[i])!r}, the two can "
            "avoid every terminal state for ever. Pass discount= or horizon=."
        )
    rounds = 2_000 + game.n_states
    plan = fixed_point(_Steps(game), Cooperation(spaces), guarded=False, rounds=rounds)
    # If T v ≤ v + residual, then v / (1 - residual) is at least the fixed point.
    steps = plan.values.max() / (1 - plan.residual) if plan.residual < 0.5 else math.inf
    if not steps <= _MOST_EXPECTED_STEPS:
        raise ValueError(
            f"Play can be made to last over {_MOST_EXPECTED_STEPS:,} steps on average, which is "
            "too long to sum its rewards accurately. Pass discount= or horizon=."
        )
    return 2.0 ** math.ceil(math.log2(steps))
