"""The regressions of `ridge` for one-hot features: a mean for each cell, and no d × d matrix."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mg_agents import tuning
from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs._support.compiled import compiled

_BACKFITTING_SWEEPS = 4


@dataclass(frozen=True)
class CellFit:
    """An estimate for each cell and the variance of its error, both `[n, A, B]`."""

    mean: FloatArray
    variance: FloatArray


@dataclass(frozen=True, eq=False)
class CellDesign:
    """The cells that have rows, as flat indices `[k]` into `shape` = (n, A, B), and their counts.

    Most cells of a large game are empty, so targets are given for these alone: by their `means`,
    and by their `scatter` Σ (y - mean)².
    """

    shape: tuple[int, int, int]
    cells: IntArray
    counts: FloatArray

    def ridge(self, means: FloatArray) -> CellFit:
        """Return PMVI's equation 3.1 for a diagonal Λ: Σ y / (n + 1), of width 1 / sqrt(n + 1)."""
        variances = 1 / (self.counts + 1)
        return CellFit(self.fill(0.0, means * self.counts * variances), self.fill(1.0, variances))

    def least_squares(self, means: FloatArray) -> CellFit:
        """Return each cell's mean, or the mean of all rows where a cell has none; no width."""
        overall = float(self.counts @ means) / max(self.counts.sum(), 1)
        return CellFit(self.fill(overall, means), np.zeros(self.shape))

    def posterior(self, means: FloatArray, scatter: FloatArray, spread: float) -> CellFit:
        """Return the posterior of each cell's mean under a prior that is fitted to all cells.

        A priori, the mean of cell (s, a, b) is

            m = overall + state(s) + row(s, a) + column(s, b) + pair(a, b),

        plus a term of its own with variance τ². A row's target has variance σ² about its cell's
        mean. With α = σ²/τ², a cell with n rows gets

            mean     = (Σ y + α m) / (n + α)
            variance = (Σ (y - mean)² + α (σ² + τ² + (m - mean)²)) / ((n + α) (n + α + 1))

        which are the moments under a Dirichlet process of concentration α. So a cell whose rows
        agree is trusted sooner than one whose rows differ. The variance of m is added. `spread`
        is a guess at the variance between cells, which counts as one observation.
        """
        n, k = self.counts, max(len(self.cells), 1)
        centre = means.sum() / k
        total = (((means - centre) ** 2).sum() + spread) / k
        if len(self.cells) == 0 or total == 0:
            return CellFit(np.full(self.shape, centre), np.full(self.shape, total))
        noise = (scatter.sum() + tuning.NOISE_PRIOR_ROWS * total / 2) / (
            n.sum() - k + tuning.NOISE_PRIOR_ROWS
        )

        errors = noise / n
        weights = total / (total + errors)
        centre = weights @ means / weights.sum()
        deviations = means - centre
        shared = self._effect_variances(deviations, weights)
        between = weights**2 @ (deviations**2 - errors) / (weights @ weights) + spread / k
        between = max(between - sum(shared), tuning.LEAST_CELL_SHARE * total)
        priors, precisions = np.array(shared).repeat(self._sizes), 1 / (between + errors)
        totals, (effects, changes) = self._group_sums(precisions), np.zeros((2, len(priors)))
        variances = priors / (1 + priors * totals)
        _backfit(
            self._groups, self._edges, precisions, totals, variances, changes, effects, deviations
        )

        mean, variance = self._add_up(centre, effects), self._add_up(between, variances)
        # Backfitting has left in `deviations` what the effects do not explain.
        alpha, prior_error = noise / between, variance.take(self.cells) - between
        mass = n + alpha
        scatter = scatter + alpha * (noise + between + n / mass * deviations**2)
        mean.put(self.cells, means - alpha / mass * deviations)
        variance.put(self.cells, scatter / (mass * (mass + 1)) + (alpha / mass) ** 2 * prior_error)
        return CellFit(mean, variance)

    def missing_rows(self) -> FloatArray:
        """Return how many rows each empty cell would have if it were not avoided, `[n, A, B]`.

        Independent choices give (s, a, b) about n(s, a) n(s, b) / n(s) rows. That is 0 for an
        action that is never played, so all of a state's empty cells get the largest such figure,
        plus a share of the state's smallest positive count. If a cell is never played, this grows
        in proportion to the data. If play is only lopsided, it stays small. Played cells get 0.
        """
        counts = self.fill(0.0, self.counts)
        rows, columns = np.einsum("sab->sa", counts), np.einsum("sab->sb", counts)
        totals, empty = rows.sum(axis=1), counts == 0
        least = totals.copy()
        np.minimum.at(least, self._groups[0], self.counts)
        products = np.einsum("sa,sb->sab", rows, columns) * empty
        missing = (
            products.max(axis=(1, 2)) / np.maximum(totals, 1) + least / tuning.EMPTY_CELL_RARITY
        )
        return missing[:, None, None] * empty

    def _effect_variances(self, deviations: FloatArray, weights: FloatArray) -> list[float]:
        """Estimate the variance of each kind of effect by the method of moments.

        The covariance of two cells is the sum of the variances of the effects that they share.
        """

        def over_pairs(terms: FloatArray) -> list[float]:
            # A group's squared sum runs over its ordered pairs, and over each cell with itself.
            squares = np.add.reduceat(self._group_sums(terms) ** 2, self._edges[:-1])
            state, row, column, pair = (squares - terms @ terms).tolist()
            return [state - row - column, row, column, pair]

        terms = weights * deviations
        products, pairs = over_pairs(terms), over_pairs(weights)
        # Most games have no effect of a pair of actions, so it must stand out from chance.
        weight = float(weights @ weights)
        error = float(terms @ terms) / weight * math.sqrt(2 * abs(pairs[-1]))
        products[-1] -= tuning.PAIR_ERRORS * error
        state, row, column, pair = (
            max(total / count, 0.0) if count > 1e-9 * weight else 0.0
            for total, count in zip(products, pairs, strict=True)
        )
        return [state, max(row - state, 0.0), max(column - state, 0.0), pair]

    def _add_up(self, level: float, effects: FloatArray) -> FloatArray:
        """Return `level` plus the effects of each cell's groups, `[n, A, B]`."""
        (n, n_max, n_min), (_, rows, columns, pairs, _) = self.shape, self._edges.tolist()
        by_row = (level + effects[:rows, None]) + effects[rows:columns].reshape(n, n_max)
        total = by_row[:, :, None] + effects[columns:pairs].reshape(n, 1, n_min)
        total += effects[pairs:].reshape(n_max, n_min)
        return total

    def _group_sums(self, terms: FloatArray) -> FloatArray:
        """Return, for each effect, the sum of `terms` over the cells that share it."""
        sums = np.zeros(self._edges[-1])
        _add_by_group(self._groups, terms, sums)
        return sums

    def fill(self, elsewhere: float, values: FloatArray) -> FloatArray:
        """Return a number for each cell with rows as a table `[n, A, B]`."""
        table = np.full(self.shape, elsewhere)
        table.put(self.cells, values)
        return table

    @cached_property
    def _sizes(self) -> IntArray:
        """How many effects there are of states, rows, columns and pairs of actions."""
        n, n_max, n_min = self.shape
        return np.array([n, n * n_max, n * n_min, n_max * n_min])

    @cached_property
    def _edges(self) -> IntArray:
        """Where the effects of each kind begin and end, in one vector of them all."""
        return np.concatenate([[0], self._sizes.cumsum()])

    @cached_property
    def _groups(self) -> IntArray:
        """The places in that vector of each cell's four effects, `[4, k]`."""
        (_, n_max, n_min), (s, a, b) = self.shape, np.unravel_index(self.cells, self.shape)
        groups = np.array([s, s * n_max + a, s * n_min + b, a * n_min + b]) + self._edges[:-1, None]
        return groups.astype(np.uint32)


@compiled()
def _add_by_group(groups: IntArray, terms: FloatArray, sums: FloatArray) -> None:
    for i in range(len(terms)):
        for kind in range(4):
            sums[groups[kind, i]] += terms[i]


@compiled()
def _backfit(
    groups: IntArray,
    edges: IntArray,
    precisions: FloatArray,
    totals: FloatArray,
    variances: FloatArray,
    changes: FloatArray,
    effects: FloatArray,
    residuals: FloatArray,
) -> None:
    """Fit `effects` by a joint ridge regression, one kind at a time, and update `residuals`.

    Each effect has its sum of `precisions` in `totals`. `changes` is scratch memory.
    """
    for turn in range(4 * _BACKFITTING_SWEEPS):
        kind = turn & 3
        own, cells = range(edges[kind], edges[kind + 1]), range(len(residuals))
        if variances[edges[kind]] == 0:
            continue
        for j in own:
            changes[j] = 0.0
        for i in cells:
            changes[groups[kind, i]] += precisions[i] * residuals[i]
        for j in own:
            changes[j] = change = variances[j] * (changes[j] + totals[j] * effects[j]) - effects[j]
            effects[j] += change
        for i in cells:
            residuals[i] -= changes[groups[kind, i]]
