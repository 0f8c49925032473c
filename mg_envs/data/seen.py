"""Converting a third party's recording to a table or to points, as one or both players saw it."""

from typing import Any

import numpy as np

from mg_envs._support.arrays import BoolArray, FloatArray, IntArray
from mg_envs._support.limits import check_memory
from mg_envs.data.dataset import VIEW_COLUMNS, Dataset
from mg_envs.spec.labels import Labels
from mg_envs.spec.players import PLAYERS, Player
from mg_envs.spec.point_layout import PointLayout, with_idling
from mg_envs.spec.sides import (
    BETWEEN,
    END,
    WAITING,
    Sides,
    sight_masks,
    sight_numbers,
    sight_text,
    sights,
)

_UNSEEN, _VECTORS = "?", ("states", "min_states")
_NO_VIEW_COLUMNS: dict[str, Any] = dict.fromkeys(VIEW_COLUMNS)
_MOST_COMPARED = 2**17


def recurs(data: Dataset) -> bool:
    """Return whether a state occurs four times on average, so that a table can learn from it."""
    if not data.continuous:
        return 4 * len(data.labels.states) <= len(data)
    some = data[:_MOST_COMPARED]
    return 4 * len(_distinct(some.states, some.min_states)[0]) <= len(some)


def as_table(data: Dataset, sides: Sides) -> Dataset:
    """Return the dataset with a labelled state for each distinct pair of observations."""
    if not data.continuous:
        return data
    columns = data.columns()
    first, second, masks = (
        np.concatenate([columns[name], columns[f"next_{name}"]]) for name in (*_VECTORS, "masks")
    )
    kept, states = _distinct(first, second, masks)
    texts = [
        [
            sight_text(view, *sight) if sight[1].any() else WAITING
            for sight in zip(*own, strict=True)
        ]
        for view, *own in zip(
            sides.views,
            (first[kept], second[kept]),
            np.hsplit(masks[kept], [sides.views[0].n_actions]),
            strict=True,
        )
    ]
    names = [
        END if pair == (WAITING,) * 2 else BETWEEN.join(pair) for pair in zip(*texts, strict=True)
    ]
    here, there = np.split(states, 2)
    return data.changed(states=here, next_states=there, labels=Labels(names), **_NO_VIEW_COLUMNS)


def as_points(data: Dataset, sides: Sides) -> Dataset:
    """Return the dataset with each player's vector and mask in each row."""
    if data.continuous:
        return data
    check_memory("The states as points", 40 * len(data) * sum(v.width for v in sides.views))
    each = list(zip(sides.views, sights(data.labels.states), strict=True))
    first, second = (view.expand(sight_numbers(view, texts)) for view, texts in each)
    masks = np.hstack([sight_masks(*own) for own in each])
    fields: dict[str, Any] = {}
    for name, table in (("states", first), ("min_states", second), ("masks", masks)):
        fields |= {name: table[data.states], f"next_{name}": table[data.next_states]}
    return data.changed(**fields, labels=Labels())


def own_table(data: Dataset, sides: Sides, player: Player) -> tuple[Dataset, list[BoolArray]]:
    """Join the states that `player` cannot tell apart at its move. Also return both masks.

    If no states are joined, the same dataset is returned.
    """
    texts, side = sights(data.labels.states), PLAYERS.index(player)
    masks = [with_idling(sight_masks(*own)) for own in zip(sides.views, texts, strict=True)]
    names = [
        label if own == WAITING else BETWEEN.join((own, _UNSEEN)[:: 1 - 2 * side])
        for label, own in zip(data.labels.states, texts[side], strict=True)
    ]
    index: dict[str, int] = {}
    joined = np.array([index.setdefault(name, len(index)) for name in names])
    if len(index) == len(names):
        return data, masks
    united = [np.zeros((len(index), mask.shape[1]), np.bool_) for mask in masks]
    for whole, mask in zip(united, masks, strict=True):
        np.logical_or.at(whole, joined, mask)
    states = {"states": joined[data.states], "next_states": joined[data.next_states]}
    return data.changed(**states, labels=Labels(list(index))), united


def own_points(data: Dataset, sides: Sides, player: Player) -> tuple[Dataset, PointLayout]:
    """Return the dataset with the points that `player` learns from as its states."""
    columns, side = data.columns(), PLAYERS.index(player)
    n_max, n_min = (view.n_actions for view in sides.views)
    masks = np.hsplit(np.vstack([columns["masks"], columns["next_masks"][~data.terminal]]), [n_max])
    alternates = not all(mask.any(axis=1).all() for mask in masks)
    masked = [p for p, m in zip(PLAYERS, masks, strict=True) if not m[m.any(axis=1)].all()]
    width = max(view.width for view in sides.views) if alternates else sides.views[side].width
    layout = PointLayout(width, n_max, n_min, alternates, masked)

    def points(prefix: str) -> FloatArray:
        both, vectors = columns[f"{prefix}masks"], [columns[prefix + name] for name in _VECTORS]
        own = layout.points(vectors[side], side == 1, both)
        if alternates:
            waits = ~np.hsplit(both, [n_max])[side].any(axis=1)
            own[waits] = layout.points(vectors[1 - side][waits], side == 0, both[waits])
        return own

    return data.changed(states=points(""), next_states=points("next_"), **_NO_VIEW_COLUMNS), layout


def first_steps(data: Dataset) -> tuple[IntArray, bool]:
    """Return the earliest step of each labelled state, and whether each has only that step."""
    firsts = np.full(len(data.labels.states), np.iinfo(np.int16).max)
    if data.steps is None:
        return np.zeros_like(firsts), False
    np.minimum.at(firsts, data.states, data.steps)
    firsts[firsts == np.iinfo(np.int16).max] = 0
    return firsts, bool((firsts[data.states] == data.steps).all())


def _distinct(*columns: Any) -> tuple[IntArray, IntArray]:
    """Return one row for each distinct value of the columns, and the place of each row's value."""
    rows = np.hstack(columns) + 0.0  # Adding 0 turns -0.0, whose bytes differ, into 0.0.
    keys = rows.view(f"V{8 * rows.shape[1]}").ravel()
    return np.unique(keys, return_index=True, return_inverse=True)[1:]
