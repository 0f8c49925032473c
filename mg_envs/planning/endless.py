"""The cells from which play can go on for ever."""

import numpy as np
from scipy import sparse

from mg_envs._support.arrays import BoolArray, FloatArray, IntArray
from mg_envs.data.counts import StepCounts


def endless_cells(transitions: sparse.csr_array, states: IntArray) -> BoolArray:
    """Return a mask [n] of the cells from which the two players together can play for ever.

    Row i of `transitions[n, S]` is a cell of `states[i]`, and play ends in a state without cells.
    If the mask is all false, play ends with probability 1 whatever both players do.
    """
    arrivals, endless = sparse.csr_array(transitions.T), np.ones(len(states), np.bool_)
    ways_to_stay = np.bincount(states, minlength=transitions.shape[1])
    exits, n_arrivals = np.flatnonzero(ways_to_stay == 0), np.diff(arrivals.indptr)
    while len(exits):
        # This is `arrivals[exits].indices`, which takes several times as long in a long chain.
        ends, sizes = arrivals.indptr[exits + 1], n_arrivals[exits]
        entries = np.arange(sizes.sum()) + (ends - sizes.cumsum()).repeat(sizes)
        cells = np.unique(arrivals.indices[entries])
        cells = cells[endless[cells]]
        endless[cells] = False
        touched, lost = np.unique(states[cells], return_counts=True)
        ways_to_stay[touched] -= lost
        exits = touched[ways_to_stay[touched] == 0]
    return endless


def with_an_exit(entries: StepCounts, least_rows: int = 1) -> FloatArray:
    """Return the probability [S, A, B] that play follows the data, in a game that must end.

    It is 1, except in a closed loop of cells that have at least `least_rows` rows. Each cell of
    such a loop is treated as if it had one more row, in which play ends.
    """
    seen, going_on = np.flatnonzero(entries.visits >= least_rows), np.ones(entries.shape)
    loop = seen[endless_cells(entries.frequencies[seen], seen // going_on[0].size)]
    going_on.put(loop, 1 - 1 / (entries.visits.take(loop) + 1))
    return going_on
