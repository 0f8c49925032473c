"""Check a caller's arrays, and flatten their batch axes for the compiled loops."""

import functools
from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mg_envs._support.arrays import BoolArray, FloatArray, IntArray
from mg_envs._support.checks import first
from mg_envs._support.limits import check_memory
from mg_envs.solvers.workspace import Shape

_FLOAT = np.dtype(np.float64)


def as_payoffs(name: str, payoffs: ArrayLike) -> FloatArray:
    """Return contiguous float64 payoffs `[..., A, B]`, without a copy where they are so already."""
    try:
        array = np.asarray(payoffs, order="C")
        if array.dtype is not _FLOAT:
            if array.dtype.kind not in "biufO":
                raise TypeError(f"its dtype is {array.dtype}")
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be a rectangular array of real numbers: {error}") from None
    if array.ndim < 2 or (not array.size and 0 in array.shape[-2:]):
        raise ValueError(
            f"{name} has shape {array.shape}, expected [..., A, B]: a row for each action of the "
            "maximiser and a column for each action of the minimiser, at least one of each."
        )
    return array


def as_mask(name: str, mask: ArrayLike | None, batch: tuple[int, ...], actions: int) -> BoolArray:
    """Return the legal actions of each game, `[n, actions]`, or of all at once, `[1, actions]`."""
    if mask is None:
        return _everything(actions)
    array = np.asarray(mask, order="C")
    if array.dtype.kind != "b":
        if array.dtype.kind not in "iuf" or not ((array == 0) | (array == 1)).all():
            raise ValueError(
                f"{name} holds values other than True and False, or 1 and 0. "
                "Pass a flag for each action, not a list of actions."
            )
        array = array != 0
    if array.shape == (actions,):
        return read_only(array[None])
    full = (*batch, actions)
    if array.shape != full:
        sizes = zip(array.shape[::-1], full[::-1], strict=False)
        fits = array.shape[-1:] == (actions,) and all(got in (1, wanted) for got, wanted in sizes)
        if array.ndim > len(full) or not fits:
            raise ValueError(
                f"{name} has shape {array.shape}. Expected {full}, a flag for each action of each "
                f"game, or a shape that ends in {actions} and broadcasts to it."
            )
        array = np.broadcast_to(array, full).copy()
    return read_only(array.reshape(-1, actions))


@functools.lru_cache(maxsize=64)
def _everything(actions: int) -> BoolArray:
    return read_only(np.ones((1, actions), dtype=np.bool_))


def legal_part(
    name: str, payoffs: FloatArray, rows: BoolArray, columns: BoolArray, game: int
) -> tuple[IntArray, IntArray, FloatArray]:
    """Return one game's legal rows, columns and payoffs, or say what is wrong with them.

    `game` counts along the flattened batch axes of `payoffs`, as the masks do.
    """
    index = [int(k) for k in np.unravel_index(game, payoffs.shape[:-2])]
    i, j = np.flatnonzero(rows[game % len(rows)]), np.flatnonzero(columns[game % len(columns)])
    if not len(i) or not len(j):
        where = f" in the game at {index}" if index else ""
        raise ValueError(
            f"{'min_mask' if len(i) else 'max_mask'} allows no action{where}. "
            "Give each player at least one legal action, even in a terminal state."
        )
    part = payoffs[*index, i[:, None], j]
    if not np.isfinite(part).all():
        a, b = first(~np.isfinite(part))
        raise ValueError(
            f"{name}{[*index, int(i[a]), int(j[b])]} is {part[a, b]}, expected a finite number. "
            "To forbid an action, use max_mask or min_mask."
        )
    return i, j, part


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Return a view that cannot be written, so that a loop is compiled for that kind alone."""
    view = array.view()
    view.setflags(False)  # type: ignore[call-arg]  # by keyword it takes twice as long
    return view


@functools.lru_cache(maxsize=64)
def plan(a: int, b: int, workspace_shape: Callable[[int, int], Shape]) -> tuple[Shape, int]:
    """Return the workspace's shape for games of `a` by `b`, and how many are worth a thread."""
    shape = workspace_shape(a, b)
    check_memory(f"Solving a game of {a:,} x {b:,}", 8 * prod(shape))
    # Roughly: a pivot for each action of the player with fewer, each a sweep of the tableau.
    nanoseconds = 50 + min(a, b) * prod(shape) // 24
    # Twice what a thread needs to pay off, since games with saddle points take far less.
    return shape, 1 + 1_000_000 // nanoseconds
