"""The sums of a regression on a table of features, gathered cell by cell in one pass."""

from math import prod

import numpy as np
from numpy.typing import NDArray

from mg_agents.estimators.ridge import weighted_gram
from mg_envs._support.arrays import BoolArray, FloatArray, IntArray
from mg_envs._support.checks import frozen
from mg_envs._support.compiled import compiled
from mg_envs.data.dataset import Dataset

_BATCH = 256
# Transitions are tallied if there are at most this many possible ones for each row, and in all.
_TALLIES_PER_ROW, _MOST_TALLIES = 4, 2**22


class CellSums:
    """Sums many rows by cell first, so that φ φᵀ is formed once for each cell.

    Adding each row's φ to the sum for its next state would take most of the time. So if the game is
    small beside the data, a row only adds 1 to a byte that tallies its cell and next state. A byte
    that overflows adds 256 φ to that sum, and `tallied` accounts for what the bytes still hold.
    The rows of each cell and of each next state are then counted from the bytes too.
    """

    def __init__(self, table: FloatArray, n_layers: int, rows: int) -> None:
        self._shape, self._n_layers = table.shape, n_layers
        self._features = frozen(np.ascontiguousarray(table.reshape(-1, table.shape[-1])))
        shape = n_layers, len(table) + 1, len(self._features)
        fits = prod(shape) <= min(_TALLIES_PER_ROW * rows, _MOST_TALLIES)
        self._tallies = np.zeros(shape if fits else (0, 0, 0), np.uint8)
        self._totals: tuple[IntArray | int, IntArray | int] = 0, 0

    @staticmethod
    def pays(table: FloatArray, n_layers: int, rows: int) -> bool:
        """Return whether so many rows are better summed by cell than one at a time."""
        cells = table[..., 0].size
        return cells < 16 * rows and n_layers * cells < 2**30

    def add(
        self, rows: Dataset, layers: IntArray, origin: float, products: FloatArray
    ) -> FloatArray:
        """Add Σ x xᵀ for x = [φ, 1, r - origin] to each layer's `products`, below the diagonal.

        Returns [Σ φ, Σ 1] by layer and next state, [layers, S, d + 1], less the φ that is tallied.
        """
        (n_states, n_max, n_min, dimension), features = self._shape, self._features
        by_cell = np.zeros((self._n_layers, len(features), 3))
        arrivals = np.zeros((self._n_layers, n_states + 1, dimension + 1))
        sums = by_cell.reshape(-1, 3), arrivals.reshape(-1, dimension + 1), self._tallies.ravel()
        played = layers, rows.states, rows.max_actions, rows.min_actions
        results = rows.rewards, rows.next_states, rows.terminal
        scratch, sizes = np.empty((3, _BATCH), np.uint32), (n_states, n_max, n_min)
        _add_rows(*sums, scratch, features, *sizes, origin, *played, *results)
        if self._tallies.size:
            self._count_tallied(by_cell[..., 0], arrivals[..., -1])
        ones = np.ones(len(features))
        for own, cells in zip(products, by_cell, strict=True):
            count, total, squares = (ones @ cells).tolist()
            own[-2:, -2:] += (count, total), (total, squares)
            own[-2:, :-2] += cells[:, :2].T @ features
            own[:-2, :-2] += weighted_gram(features, cells[:, 0])
        return arrivals[:, :-1]

    def tallied(self, layer: int, values: FloatArray) -> FloatArray | float:
        """Return Σ φ · values[s'] over the tallied rows of a layer that did not end the game."""
        if not self._tallies.size:
            return 0.0
        by_cell = np.zeros(len(self._features))
        _multiply(self._tallies[layer], values, by_cell)
        return by_cell @ self._features

    def _count_tallied(self, by_cell: FloatArray, by_outcome: FloatArray) -> None:
        """Add the change in the bytes' totals since the last call to these counts of rows."""
        cells, outcomes = np.zeros(by_cell.shape, np.int32), np.empty(by_outcome.shape, np.int32)
        _add_up(self._tallies, cells, outcomes)
        by_cell += cells - self._totals[0]
        by_outcome += outcomes - self._totals[1]
        self._totals = cells, outcomes


@compiled()
def _add_up(tallies: NDArray[np.uint8], by_cell: IntArray, by_outcome: IntArray) -> None:
    n_layers, n_outcomes, n_cells = tallies.shape
    for layer in range(n_layers):
        for outcome in range(n_outcomes):
            total = np.int32(0)
            for cell in range(n_cells):
                total = np.int32(total + tallies[layer, outcome, cell])
                by_cell[layer, cell] += tallies[layer, outcome, cell]
            by_outcome[layer, outcome] = total


@compiled(fastmath={"contract"})
def _multiply(tallies: NDArray[np.uint8], values: FloatArray, products: FloatArray) -> None:
    for state in range(len(values)):
        value = values[state]
        for cell in range(len(products)):
            products[cell] += tallies[state, cell] * value


@compiled()
def _add_rows(
    by_cell: FloatArray,
    arrivals: FloatArray,
    tallies: NDArray[np.uint8],
    scratch: NDArray[np.uint32],
    features: FloatArray,
    n_states: int,
    n_max: int,
    n_min: int,
    origin: float,
    layers: IntArray,
    states: IntArray,
    max_actions: IntArray,
    min_actions: IntArray,
    rewards: FloatArray,
    next_states: IntArray,
    terminal: BoolArray,
) -> None:
    (n_cells, dimension), tallying = features.shape, len(tallies) > 0
    weight = 256.0 if tallying else 1.0
    for begin in range(0, len(rewards), _BATCH):
        batch = range(min(_BATCH, len(rewards) - begin))
        # The indices have a loop of their own, which vectorises in 32 bits.
        for i in batch:
            row = np.uint64(begin + i)
            cell = (states[row] * n_max + max_actions[row]) * n_min + min_actions[row]
            successor = next_states[row]
            outcome = n_states if terminal[row] else successor
            scratch[0, i] = layers[row] * n_cells + cell
            scratch[1, i] = (layers[row] * (n_states + 1) + outcome) * n_cells + cell
        for i in batch:
            own, reward = scratch[0, i], rewards[np.uint64(begin + i)] - origin
            by_cell[own, 1] += reward
            by_cell[own, 2] += reward * reward
        # Overflows are listed first, so that the loop over all rows stays short.
        overflows = 0
        for i in range(len(batch) * tallying):
            tally = scratch[1, i]
            tallies[tally] = count = (tallies[tally] + 1) & 255
            if count == 0:
                scratch[2, overflows] = i
                overflows += 1
        for k in range(overflows) if tallying else batch:
            place = np.intp(scratch[2, k]) if tallying else k
            row, own = np.uint64(begin + place), scratch[0, place]
            outcome = n_states if terminal[row] else next_states[row]
            arrival, played = layers[row] * (n_states + 1) + outcome, own - layers[row] * n_cells
            by_cell[own, 0] += weight
            arrivals[arrival, dimension] += weight
            for j in range(dimension):
                arrivals[arrival, j] += weight * features[played, j]
