"""The episodes on which policies are fitted, and the later rows that are held out from them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtrc

from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs.data.counts import Counts, StepCounts
from mg_envs.data.dataset import Dataset
from mg_envs.spec.knowledge import Knowledge

_FITTED_SHARE = 0.4
# A cell's quota is this many standard deviations under the rows that it is expected to get.
_QUOTA_MARGIN = 1.2
_FALSE_ALARM, _COMPARABLE = 1e-6, 5


def objection_to_holding_out(
    told: Knowledge, rows: Dataset | None, independent: bool
) -> str | None:
    """Return why the held-out bound does not apply to data of this form, or None if it does."""
    guessed = sorted(told.guesses.keys() & {"horizon", "terminal"})
    if told.n_states is None or told.horizon is None:
        return "it needs a horizon and finitely many states"
    if guessed:
        return f"it needs {' and '.join(f'{name}=' for name in guessed)} to be stated"
    if not told.masks_known:
        return "it needs every state and legal action to be known, as complete=True states"
    if rows is None:
        return "it needs the rows themselves, and not their counts"
    if told.horizon > 1 and (rows.episodes is None or rows.steps is None):
        return "it needs each row's episode and step"
    if rows.episodes is None and not independent:
        return "the order of the rows is unknown. If they are independent, pass independent=True"
    if rows.episodes is not None and _has_ties(rows.episodes, rows.steps):
        return "some rows share their episode and step, so their order is unknown"
    return None


def _has_ties(episodes: IntArray, steps: IntArray | None) -> bool:
    places = np.unique(episodes, return_inverse=True)[1]
    keys = places if steps is None else places * (int(steps.max(initial=0)) + 1) + steps
    return bool((np.diff(np.sort(keys, kind="stable")) == 0).any())


@dataclass(frozen=True, eq=False)
class Halves:
    """A split into the first episodes and, from the later ones, each cell's first rows.

    Attributes:
        fitted, counts: the first episodes, and their counts.
        held_out, surplus: the counts of the later rows, within the quotas and beyond them.
        quotas: the most rows of each cell to hold out, [layers, S A B]. They depend on `counts`.
        episodes: the number of first episodes, and the number of later ones.
    """

    known: Knowledge
    fitted: Dataset
    counts: Counts
    held_out: Counts
    surplus: Counts
    quotas: FloatArray
    episodes: tuple[int, int]

    @classmethod
    def of(
        cls, known: Knowledge, rows: Dataset, pooled: bool, rng: np.random.Generator | None
    ) -> "Halves":
        """Split the rows. Episodes are ordered by their numbers, or at random if `rng` is given."""
        rows = rows[~known.terminal[rows.states]] if known.terminal.any() else rows
        numbers = np.arange(len(rows)) if rows.episodes is None else rows.episodes
        distinct, places = np.unique(numbers, return_inverse=True)
        places = places if rng is None else rng.permutation(len(distinct))[places]
        steps = np.zeros(len(rows), np.int64) if rows.steps is None else rows.steps.astype(np.int64)
        first = int(_FITTED_SHARE * len(distinct))
        later = np.flatnonzero(places >= first)
        later = later[
            np.argsort(places[later] * (steps.max(initial=0) + 1) + steps[later], kind="stable")
        ]

        def counted(part: Dataset) -> Counts:
            return Counts.of(part.changed(steps=None) if pooled else part, known, pooled)

        counts = counted(fitted := rows[places < first])
        ratio = (len(distinct) - first) / max(first, 1)
        expected = ratio * np.array([layer.visits.ravel() for layer in counts.layers])
        quotas = np.floor(expected - _QUOTA_MARGIN * np.sqrt(expected * (1 + ratio))).clip(0)
        moves = rows.states[later], rows.max_actions[later], rows.min_actions[later]
        keys = np.ravel_multi_index(
            (steps[later] * (not pooled), *moves), (len(quotas), *known.shape)
        )
        kept = _ranks(keys) < quotas.take(keys)
        held_out, surplus = counted(rows[later[kept]]), counted(rows[later[~kept]])
        return cls(known, fitted, counts, held_out, surplus, quotas, (first, len(distinct) - first))

    @cached_property
    def firsts(self) -> FloatArray:
        """How many of the fitted episodes began in each state, [S]."""
        rows = self.fitted
        states = rows.states if rows.steps is None else rows.states[rows.steps == 0]
        return np.bincount(states, minlength=self.known.shape[0]).astype(np.float64)

    def differ(self, values: FloatArray) -> bool:
        """Return whether the held-out rows differ significantly from those before or after them.

        It compares each cell's mean of r + `values` [H + 1, S]. That differs if the episodes were
        sorted by their outcomes, or if the game changed.
        """
        return any(self._differs(others, values) for others in (self.counts, self.surplus))

    def _differs(self, others: Counts, values: FloatArray) -> bool:
        shift = scale = squares = cells = 0.0
        for step in range(self.counts.n_layers):
            later = np.append(values[step + 1], 0.0)
            (n, early, u), (m, late, v) = (
                moments(half.at(step), 1, later) for half in (others, self.held_out)
            )
            weights, gaps = n * m / (n + m).clip(1), late - early
            variances = (n * u + m * v + weights * gaps**2) / (n + m - 1).clip(1)
            own = variances > (1e-9 * (np.abs(early) + np.abs(late))) ** 2
            shift, scale = shift + weights[own] @ gaps[own], scale + weights[own] @ variances[own]
            own &= np.minimum(n, m) >= _COMPARABLE
            squares, cells = (
                squares + weights[own] @ (gaps[own] ** 2 / variances[own]),
                cells + own.sum(),
            )
        chances = chdtrc(1, shift**2 / (scale or 1.0)), chdtrc(cells or 1, squares)
        return bool(min(chances) < _FALSE_ALARM)


def moments(layer: StepCounts, sign: int, v_next: FloatArray) -> tuple[FloatArray, ...]:
    """Return each cell's rows, and the mean and variance of sign · r + v_next, each [S A B]."""
    rows, worth = layer.visits.ravel(), sign * layer.rewards + v_next[layer.next_states]
    means = layer.by_cell(layer.counts * worth).ravel() / rows.clip(1)
    scatter = layer.scatter + layer.counts * (worth - means[layer.cells]) ** 2
    return rows, means, layer.by_cell(scatter).ravel() / rows.clip(1)


def _ranks(keys: IntArray) -> IntArray:
    """Return how many equal keys come before each."""
    order, sizes = keys.argsort(kind="stable"), np.bincount(keys)
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(keys)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return ranks
