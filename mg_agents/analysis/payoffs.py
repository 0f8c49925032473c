"""Each state's payoff matrix as the data shows it, with the rows behind every entry."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mg_agents.analysis.places import Place, places, player_names
from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs._support.checks import whole_number
from mg_envs._support.text import format_table
from mg_envs.data.counts import Counts, Data
from mg_envs.exact.values import solve
from mg_envs.models.empirical import empirical_game
from mg_envs.spec.knowledge import Described, Knowledge

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_MOST_STATES, _MOST_ACTIONS, _MOST_DRAWN = 12, 12, 300


class Matrix(NamedTuple):
    """One state's legal actions, and arrays [A, B] that are NaN where there are no `rows`.

    Attributes:
        rewards: the mean reward of the move itself.
        payoffs: the same, plus the value of what follows if both sides then play their best.
    """

    place: Place
    max_actions: list[str]
    min_actions: list[str]
    payoffs: FloatArray
    rewards: FloatArray
    rows: IntArray

    def commonest(self) -> "Matrix":
        """Return the matrix with only its commonest actions, so that it fits in a table."""
        a, b = (
            np.sort(np.argsort(-self.rows.sum(axis=axis), kind="stable")[:_MOST_ACTIONS])
            for axis in (1, 0)
        )
        names = [self.max_actions[i] for i in a], [self.min_actions[j] for j in b]
        kept = np.ix_(a, b)
        return Matrix(self.place, *names, self.payoffs[kept], self.rewards[kept], self.rows[kept])

    def cells(self, form: str = "{} ({})") -> list[list[str]]:
        """Return each cell's payoff and rows as text, with digits enough to tell them apart."""
        seen = self.payoffs[self.rows > 0]
        size = float(np.ptp(seen) or np.abs(seen).max() or 1.0) if len(seen) else 1.0
        digits = int(np.clip(1 - np.floor(np.log10(size / 5)), 0, 8))
        return [
            [
                form.format(f"{payoff:z,.{digits}f}", f"n={n:,}") if n else "no rows"
                for payoff, n in zip(*row, strict=True)
            ]
            for row in zip(self.payoffs, self.rows, strict=True)
        ]

    def table(self) -> list[tuple[str, ...]]:
        """Return a header, and then a row of text for each of max's actions."""
        rows = [(a, *row) for a, row in zip(self.max_actions, self.cells(), strict=True)]
        return [(self.place.name, *self.min_actions), *rows]


@dataclass(frozen=True, eq=False)
class Payoffs:
    """The max player's estimated payoffs: a `Matrix` for each state, the main ones first."""

    matrices: Sequence[Matrix] = field(repr=False)
    meaning: str
    players: tuple[str, ...] = field(repr=False)

    def main(self, states: int = _MOST_STATES) -> list[Matrix]:
        """Return the main states' matrices in their labels' order, cut down to be shown."""
        chosen = self.matrices[: whole_number("states", states)]
        return [matrix.commonest() for matrix in sorted(chosen, key=lambda each: each.place)]

    def to_frame(self) -> "pd.DataFrame":
        """Return every cell as a row, under its labels."""
        import pandas as pd

        columns = ["step", "state", "max_action", "min_action", "payoff", "reward", "rows"]
        rows = [
            (place.step, place.label, max_actions[a], min_actions[b], *(x[a, b] for x in arrays))
            for place, max_actions, min_actions, *arrays in self.matrices
            for a, b in np.ndindex(arrays[0].shape)
        ]
        return pd.DataFrame(rows, columns=columns)

    def plot(self, states: int = _MOST_STATES) -> "Figure":
        """Return a panel for each of the main states."""
        from mg_agents.analysis.panels import Panel, draw_panels

        largest = max(matrix.rows.size for matrix in self.main(states))
        states = min(states, max(_MOST_DRAWN // largest, 1))
        panels = [
            Panel(m.place.name, m.max_actions, m.min_actions, m.payoffs, m.cells("{}\n{}"))
            for m in self.main(states)
        ]
        title = "Estimated payoffs to max, and their numbers of rows"
        if states < len(self.matrices):
            title += f" ({len(panels)} of {len(self.matrices):,} states)"
        return draw_panels(panels, title, "payoff", "Blues", self.players)

    def __str__(self) -> str:
        parts = [f"{self.meaning}\nThe rows are max's actions, and the columns are min's."]
        parts += [format_table(head, rows) for head, *rows in map(Matrix.table, self.main())]
        more = len(self.matrices) - _MOST_STATES
        return "\n\n".join(parts + [f"… and {more:,} more states with fewer rows."] * (more > 0))


def payoffs(env: Described, dataset: Data) -> Payoffs:
    """Return the `Payoffs` of each state that has rows, at the first step that the data shows it.

    An entry is the mean of reward + discount · V(next state) over a cell's rows, where V is the
    value in the data's `empirical_game`. If the steps are pooled, the rows of all steps count.
    """
    known = Knowledge.of(env)
    counts, lasts = Counts.of(dataset, known, imputes=True), known.horizon != 1
    values = np.zeros((2, known.shape[0]))
    if lasts:
        values = solve(empirical_game(known, counts)).values
    by_step, matrices = {}, []
    for place in places(known, counts.transitions):
        if place.step not in by_step:
            layer = counts.at(place.step)
            v_next = np.append(values[place.step + 1] if known.horizon else values, 0.0)
            later = known.discount * layer.counts * v_next[layer.next_states]
            rows = np.where(layer.visits > 0, layer.visits, np.nan)
            rewards = layer.by_cell(layer.reward_sums) / rows
            whole = layer.visits.round().astype(np.int64)
            by_step[place.step] = rewards + layer.by_cell(later) / rows, rewards, whole
        a, b = (np.flatnonzero(mask[place.state]) for mask in (known.max_mask, known.min_mask))
        names = [
            [known.labels.action(p, int(i)) for i in own] for p, own in (("max", a), ("min", b))
        ]
        arrays = (array[place.state][np.ix_(a, b)] for array in by_step[place.step])
        matrices.append(Matrix(place, names[0], names[1], *arrays))
    meaning = "A payoff is max's mean reward"
    meaning += ", plus the value of what follows if both play their best." if lasts else "."
    return Payoffs(matrices, meaning, tuple(player_names(counts.provenance).values()))
