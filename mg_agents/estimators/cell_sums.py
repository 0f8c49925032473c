"""The sums of a regression on a table of features, gathered cell by cell in one pass."""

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
    """

    def __init__(self, table: FloatArray, n_layers: int, rows: int) -> None:
        self._shape, self._n_layers = table.shape, n_layers
        self._features = frozen(np.ascontiguousarray(table.reshape(-1, table.shape[-1])))
        size = n_layers * len(self._features) * (len(table) + 1)
        self._tallies = np.zeros(size * (size <= min(_TALLIES_PER_ROW * rows, _MOST_TALLIES)), "u1")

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
        sums = by_cell.reshape(-1, 3), arrivals.reshape(-1, dimension + 1), self._tallies
        played = layers, rows.states, rows.max_actions, rows.min_actions
        results = rows.rewards, rows.next_states, rows.terminal
        scratch, sizes = np.empty((4, _BATCH), np.uint32), (n_states, n_max, n_min)
        _add_rows(*sums, scratch, features, *sizes, origin, *played, *results)
        ones = np.ones(len(features))
        for own, cells in zip(products, by_cell, strict=True):
            count, total, squares = (ones @ cells).tolist()
            own[-2:, -2:] += (count, total), (total, squares)
            own[-2:, :-2] += cells[:, :2].T @ features
            own[:-2, :-2] += weighted_gram(features, cells[:, 0])
        return arrivals[:, :-1]

    def tallied(self, layer: int, values: FloatArray) -> FloatArray | float:
        """Return Σ φ · values[s'] over the tallied rows of a layer that did not end the game."""
        if not len(self._tallies):
            return 0.0
        by_cell = np.empty(len(self._features))
        _multiply(self._tallies.reshape(self._n_layers, len(by_cell), -1)[layer], values, by_cell)
        return by_cell @ self._features


@compiled(fastmath={"reassoc", "contract"})
def _multiply(tallies: NDArray[np.uint8], values: FloatArray, products: FloatArray) -> None:
    for cell in range(len(products)):
        total = 0.0
        for state in range(len(values)):
            total += tallies[cell, state] * values[state]
        products[cell] = total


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
            cell = np.int32((states[row] * n_max + max_actions[row]) * n_min + min_actions[row])
            successor, place = next_states[row], np.int32(layers[row] * n_cells + cell)
            outcome = np.int32(successor + terminal[row] * (n_states - successor))
            scratch[0, i], scratch[1, i] = place, layers[row] * (n_states + 1) + outcome
            scratch[2, i], scratch[3, i] = place * (n_states + 1) + outcome, cell
        for i in batch:
            own, arrival, tally = scratch[0, i], scratch[1, i], scratch[2, i]
            reward = rewards[np.uint64(begin + i)] - origin
            by_cell[own, 0] += 1.0
            by_cell[own, 1] += reward
            by_cell[own, 2] += reward * reward
            arrivals[arrival, dimension] += 1.0
            if tallying:
                tallies[tally] = count = (tallies[tally] + 1) & 255
                if count:
                    continue
            played = scratch[3, i]
            for j in range(dimension):
                arrivals[arrival, j] += weight * features[played, j]
