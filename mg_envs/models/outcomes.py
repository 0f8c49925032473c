"""Transition tables as lists of outcomes, and the checks that they hold distributions."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from mg_envs._support.arrays import BoolArray, FloatArray, IntArray
from mg_envs._support.checks import (
    PROBABILITY_TOLERANCE,
    as_floats,
    check_finite,
    check_shape,
    first,
    place,
)
from mg_envs._support.limits import check_memory


class Outcomes(NamedTuple):
    """The outcomes of all cells. Cell (s, a, b) at step h is number `((h S + s) A + a) B + b`."""

    cells: IntArray  # in rising order
    next_states: IntArray
    probabilities: FloatArray
    rewards: FloatArray | None = None


def list_outcomes(transitions: Any, shape: tuple[int, ...]) -> tuple[Outcomes, int | None]:
    """Return a transition table's outcomes, and its number of steps (None if stationary)."""
    n_states, n_cells = shape[0], math.prod(shape)
    why = f"rewards have {n_states} states and {shape[1]} x {shape[2]} actions"
    why += ' (for rewards [S, A, B, S], pass reward_axes="sabs")'
    by_step = isinstance(transitions, Sequence) and any(map(sparse.issparse, transitions))
    if by_step or sparse.issparse(transitions):
        layers = transitions if by_step else [transitions]
        for layer in layers:
            check_shape("transitions", layer.shape, (n_cells, n_states), why)
        matrix = sparse.csr_array(sparse.vstack(layers), dtype=np.float64, copy=True)
        matrix.sum_duplicates()
        cells = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
        return Outcomes(cells, matrix.indices, matrix.data), len(layers) if by_step else None
    check_memory("The dense transitions", 56 * np.size(transitions), "Pass a sparse matrix.")
    table = as_floats("transitions", transitions, "hsabs", "sabs")
    check_shape("transitions", table.shape, (*table.shape[:-4], *shape, n_states), why)
    possible = np.flatnonzero(table)
    outcomes = Outcomes(*np.divmod(possible, n_states), table.ravel()[possible])
    return outcomes, len(table) if table.ndim == 5 else None


def sorted_outcomes(shape: tuple[int, ...], *given: ArrayLike) -> Outcomes:
    """Check the four columns of `Outcomes` against a shape (S, A, B), and sort them by cell."""
    types = (np.int64, np.int32, np.float64, np.float64)
    columns: list[NDArray[Any]] = list(map(np.asarray, given, types))
    for name, column in zip(Outcomes._fields, columns, strict=True):
        check_shape(name, column.shape, (columns[0].size,), "one entry for each outcome")
    sizes = math.prod(shape), shape[0]
    for name, column, size in zip(Outcomes._fields, columns, sizes, strict=False):
        if column.min(initial=0) < 0 or column.max(initial=0) >= size:
            raise ValueError(f"{name} must lie between 0 and {size - 1}.")
    if (columns[0][1:] < columns[0][:-1]).any():
        order = np.argsort(columns[0], kind="stable")
        columns = [column[order] for column in columns]
    return Outcomes(*columns)


def checked_outcomes(outcomes: Outcomes, playable: BoolArray) -> Outcomes:
    """Return the outcomes that can occur in the playable cells [layers, S, A, B].

    Each such cell's probabilities must sum to about 1. They are rescaled, in a new array.
    """
    keep = playable.ravel()[outcomes.cells] & (outcomes.probabilities != 0)
    if not keep.all():
        outcomes = Outcomes._make(None if c is None else c[keep] for c in outcomes)
    cells, next_states, probabilities, rewards = outcomes

    def where(cell: int) -> str:
        index = np.unravel_index(cell, playable.shape)
        return place("transitions", "hsab", index[len(playable) == 1 :])

    if not (valid := probabilities >= -1e-12).all():
        (i,) = first(~valid)
        raise ValueError(
            f"{where(cells[i])} gives state {next_states[i]} the probability "
            f"{probabilities[i]:g}, expected a number from 0 to 1."
        )
    sums: NDArray[Any] = np.bincount(cells, probabilities, playable.size)
    off = (sums < 1 - PROBABILITY_TOLERANCE) | (sums > 1 + PROBABILITY_TOLERANCE)
    if (wrong := playable.ravel() & off).any():
        (cell,) = first(wrong)
        remedy = "Send the missing probability to a terminal state."
        raise ValueError(
            f"{where(cell)} sums to {sums[cell]:.8g}, expected 1. "
            + (remedy if sums[cell] < 1 else "Divide the probabilities by their sum.")
        )
    if rewards is not None:
        check_finite("rewards", rewards, "i")
    # In place, since these arrays decide the peak memory of a large game.
    exact = sums[cells]
    np.divide(probabilities, exact, out=exact).clip(min=0, out=exact)
    return outcomes._replace(probabilities=exact)
