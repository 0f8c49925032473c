"""What a model and a stage rule are, and one stage of planning with them."""

from collections.abc import Mapping
from typing import Generic, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs.policies import HasMasks, Player
from mg_envs.spec.knowledge import Knowledge

BLOCK_FLOATS = 2**20
"""States are solved a block at a time, so that memory does not grow with S A B."""

Q = TypeVar("Q")
Q_out = TypeVar("Q_out", covariant=True)
Q_in = TypeVar("Q_in", contravariant=True)

Tables: TypeAlias = Mapping[Player, FloatArray]
"""The strategies of some of the players, each [H, S, actions]."""


class QFunction(Protocol):
    """The payoffs r + discount · E v(s') of one step."""

    def __call__(self, states: IntArray, /) -> FloatArray:
        """Return the matrices of `states`, [n] -> [n, A, B]."""


class Model(Protocol[Q_out]):
    """The true game, or an estimate of it, or a bound on it."""

    @property
    def spaces(self) -> HasMasks:
        """The horizon, the legal actions and their labels."""

    @property
    def n_states(self) -> int:
        """The length of a vector of values."""

    @property
    def floats_per_state(self) -> int:
        """Roughly how many floats one state needs, which sets the size of a block of states."""

    def states_at(self, step: int) -> IntArray:
        """Return the sorted states to solve at `step`. Others are worth 0, with uniform play."""

    def q_function(self, step: int, v_next: FloatArray) -> Q_out:
        """Return the payoffs of `step`, given the values that follow it.

        They are a `QFunction`, or whatever richer thing the stage rule needs, such as an estimate
        with its error.
        """


class NextValues(Generic[Q]):
    """A model whose `q_function` returns the next values, for a rule that forms the payoffs."""

    def __init__(self, model: Model[Q]) -> None:
        self.spaces, self.n_states, self.states_at = model.spaces, model.n_states, model.states_at
        self.floats_per_state = model.floats_per_state

    def q_function(self, step: int, v_next: FloatArray) -> FloatArray:
        return v_next


class WholeModel:
    """The base of a model whose `q_function` forms the payoffs of all live states at once."""

    floats_per_state = 1

    def __init__(self, known: Knowledge) -> None:
        self.spaces, self.n_states = known, len(known.terminal)
        self.live = np.flatnonzero(~known.terminal)

    def states_at(self, step: int) -> IntArray:
        return self.live


class Stage(NamedTuple):
    """The values [n, ...] of some states, and the strategies [n, actions] that earn them."""

    value: FloatArray
    max_strategy: FloatArray | None = None
    min_strategy: FloatArray | None = None


class StageRule(Protocol[Q_in]):
    """A rule that turns the payoffs of some states into their values and strategies."""

    def __call__(self, step: int, q: Q_in, states: IntArray, /) -> Stage: ...


def back_up(
    model: Model[Q],
    rule: StageRule[Q],
    step: int,
    v_next: FloatArray,
    values: FloatArray,
    tables: Tables,
) -> None:
    """Solve one step. Write its `values` [S, ...], and its strategies into `tables`."""
    q, every_state = model.q_function(step, v_next), model.states_at(step)
    block = BLOCK_FLOATS // model.floats_per_state or 1
    for begin in range(0, len(every_state), block):
        states = every_state[begin : begin + block]
        stage = rule(step, q, states)
        values[slice(None) if len(states) == len(values) else states] = stage.value
        for player, table in tables.items():
            table[step, states] = stage.max_strategy if player == "max" else stage.min_strategy
