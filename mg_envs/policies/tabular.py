"""A policy as a table, under the names of its states and actions."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from mg_envs._support.arrays import FloatArray, IntArray, States
from mg_envs._support.checks import as_floats, check_shape, frozen, normalised, unknown_name
from mg_envs.data.names import clean, in_order
from mg_envs.policies.files import Record
from mg_envs.policies.policy import Policy


class TabularPolicy(Policy):
    """A table of probabilities: [H, S, A], or [S, A] for the same play at every step.

    If it has `state_labels` or `action_labels`, the library matches it to a game or a log by name,
    however that one is numbered. Rows that are not distributions raise a ValueError.
    """

    def __init__(
        self, table: ArrayLike, state_labels: Sequence[str] = (), action_labels: Sequence[str] = ()
    ) -> None:
        table = as_floats("table", table, "hsa", "sa")
        self.table: FloatArray = frozen(normalised("table", table, "hsa"))
        self.state_labels = tuple(map(str, state_labels))
        self.action_labels = tuple(map(str, action_labels))
        for name, size in zip(("state_labels", "action_labels"), table.shape[-2:], strict=True):
            if names := getattr(self, name):
                check_shape(name, (len(names),), (size,), "one name for each")

    @classmethod
    def unchecked(
        cls, table: FloatArray, state_labels: Sequence[str] = (), action_labels: Sequence[str] = ()
    ) -> Self:
        """Wrap a table that is known to hold distributions, without a copy or a check."""
        policy = cls.__new__(cls)
        policy.table = frozen(table)
        policy.state_labels, policy.action_labels = tuple(state_labels), tuple(action_labels)
        return policy

    def probabilities(self, step: int, states: States | Sequence[int | str]) -> FloatArray:
        """Return the rows of `states`, [n, A]. Text is a label, and a whole number an index."""
        by_step = self.table.ndim == 3
        if by_step and not 0 <= step < len(self.table):
            raise ValueError(f"step is {step}, and the policy covers 0 to {len(self.table) - 1}.")
        return (self.table[step] if by_step else self.table).take(self._indices(states), axis=0)

    def strategy(self, state: object, step: int = 0) -> dict[str, float]:
        """Return each action's probability, by label, in the state whose label is `state`.

        A number is a label too: `strategy(3)` is about the state called "3", whatever its index.
        """
        (row,) = self.probabilities(step, [str(state)])
        names = self.action_labels or map(str, range(len(row)))
        return dict(zip(names, row.tolist(), strict=True))

    def record(self) -> Record:
        """Return the arrays and values that are stored in a file."""
        labels = {"states": self.state_labels, "actions": self.action_labels}
        return {"form": "table", "table": self.table, **labels}

    @classmethod
    def from_record(cls, record: Record, features: object = None) -> Self:
        """Check a stored table, and keep it exactly. Normalising it could change its last bits."""
        labels = record.get("states", ()), record.get("actions", ())
        cls(record["table"], *labels)
        return cls.unchecked(record["table"], *labels)

    def __repr__(self) -> str:
        return f"TabularPolicy(shape={self.table.shape})"

    @cached_property
    def numbered_by_log(self) -> bool:
        """Whether it was learned from a log. After loading, an unnamed end state is the sign."""
        return self.state_labels[-1:] == ("",)

    def _check_numbering(self) -> None:
        if self.numbered_by_log and self._sorted_by_name:
            raise ValueError(
                "This policy was learned from a log, whose states and actions are numbered in "
                "the order of their names. An observation holds only the environment's own "
                "numbers. Match the two first, with `policies = mg_envs.tabulate(env, policies)`."
            )

    @cached_property
    def _sorted_by_name(self) -> bool:
        """Whether the labels are in a log's order, and some label is not its own index."""
        both = [[*filter(None, names)] for names in (self.state_labels, self.action_labels)]
        indices = (n.removeprefix("state ") == str(i) for each in both for i, n in enumerate(each))
        return not all(indices) and all(names == in_order(names) for names in both)

    def _indices(self, states: States | Sequence[int | str]) -> IntArray:
        given, n_states = np.asarray(states), self.table.shape[-2]
        if given.dtype.kind in "UO":
            # An array of text would turn the indices in a mixed list into labels.
            items = np.asarray(states, dtype=object)
            found = [self._place(item) if isinstance(item, str) else item for item in items.flat]
            given = np.array(found).reshape(items.shape)
        if given.size and (given.min() < 0 or given.max() >= n_states):
            raise ValueError(
                f"states run from {given.min()} to {given.max()}, and the policy covers "
                f"0 to {n_states - 1}. Is it a policy for another game? Give labels as text."
            )
        return given if given.size else given.astype(np.intp)

    def _place(self, label: str) -> int:
        if clean(label) not in self._places:
            raise unknown_name("state", label, filter(None, self._places))
        return self._places[clean(label)]

    @cached_property
    def _places(self) -> dict[str, int]:
        names = self.state_labels or map(str, range(self.table.shape[-2]))
        return {clean(name): place for place, name in enumerate(names)}
