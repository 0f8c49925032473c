"""Bounds on r + P V in a linear game whose states are points.

A policy may behave in any way at points that the data never shows, so those get the trivial value.
The certificate therefore says something only if next states recur.
"""

from dataclasses import replace
from typing import cast

import numpy as np

from mg_agents.confidence.budget import Budget
from mg_agents.confidence.ellipsoids import hoeffding_axes
from mg_agents.confidence.facts import NoCertificate
from mg_agents.confidence.regression import (
    RegressionBounds,
    Term,
    integer_length,
    level_set_length,
)
from mg_envs._support.arrays import FloatArray
from mg_envs.data.compatibility import check_dataset
from mg_envs.data.counts import Counts, Data, sum_by
from mg_envs.data.dataset import Dataset
from mg_envs.data.statistics import are_shards
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.labels import Labels

# Each layer bounds its rewards, the sets of next states, and the chance of a new next state.
_FAMILIES = 3
# The stake of the Chernoff bound on that chance.
_STAKE = 0.25


def number_points(known: Knowledge, data: Data) -> tuple[Knowledge, list[Dataset], FloatArray]:
    """Number the start points and the data's points. Return that finite game, its data and points.

    The game's `masks_known` is false, which tells the bounds that there may be other states.
    """
    import pyarrow as pa

    if isinstance(data, Counts):
        raise TypeError("Counts are of finitely many states, and this game's are continuous.")
    shards = list(data) if are_shards(data) else [cast(Dataset, data)]
    for shard in shards:
        check_dataset(known, shard)
    shards = [shard for shard in shards if len(shard)]
    parts = [part for shard in shards for part in (shard.states, shard.next_states)]
    if known.start_points is None and not parts:
        raise NoCertificate("The data shows no first states. Give the Knowledge start_points=.")
    parts.insert(0, parts[0][:1] if known.start_points is None else known.start_points)
    width = parts[0].shape[1]
    if wrong := {part.shape[1] for part in parts} - {width}:
        raise ValueError(f"The data's states have {wrong.pop()} coordinates, expected {width}.")
    flat = np.concatenate(parts) + 0.0  # The sum merges the two zeros.
    keys = pa.Array.from_buffers(pa.binary(8 * width), len(flat), [None, pa.py_buffer(flat)])
    numbers = np.asarray(keys.dictionary_encode().indices)
    points = np.empty((numbers.max() + 1, width))
    points[numbers] = flat
    starts, *columns = np.split(numbers, np.cumsum([len(part) for part in parts[:-1]]))
    names = [f"({', '.join(f'{x:.4g}' for x in point)})" for point in points.tolist()]
    labels = replace(known.labels, states=names)
    finite = replace(
        known,
        n_states=len(points),
        max_mask=known.max_mask.repeat(len(points), axis=0),
        min_mask=known.min_mask.repeat(len(points), axis=0),
        masks_known=False,
        terminal=np.zeros(len(points), np.bool_),
        start=sum_by(starts, known.start, len(points)),
        start_points=None,
        labels=labels,
    )
    if "start" in known.guesses:
        finite = finite.guessing(start=finite.start)
    numbered = [
        shard.changed(states=states, next_states=next_states, labels=Labels())
        for shard, states, next_states in zip(shards, columns[::2], columns[1::2], strict=True)
    ]
    return finite, numbered or [Dataset.from_episodes([[0]], [[]], [[]], [[]])], points


class PointBounds(RegressionBounds):
    """Bounds in which a set of next states is coded by their order of first appearance."""

    def __init__(
        self, knowledge: Knowledge, features: FloatArray, counts: Counts, budget: Budget
    ) -> None:
        super().__init__(knowledge, features, counts)
        share = budget.split(_FAMILIES * len(self._layers)).nats
        # The whitening depends on the data here. So the ridge is fixed in the given basis, and
        # replacing it by a larger one that is round in the whitened basis costs this much.
        exponent = np.floor(np.log2(self._sizes.min()))
        self._budget = share + integer_length(exponent) + np.log(self._sizes / 2**exponent).sum()
        bounds = knowledge.reward_range or (0.0, 0.0)
        self._rewards, self._seen, self._drifts = [], [], []
        for layer in self._layers:
            axes = hoeffding_axes(layer.eigenvalues, self._budget)
            self._rewards.append(layer.term(layer.rewards, bounds, axes))
            self._seen.append(seen := np.unique(layer.counts.next_states))
            # This bounds the sum, over the rows, of the chance that the next state was new.
            novelty = (_STAKE * len(seen) + share) / -np.expm1(-_STAKE)
            played = self._features[np.unique(layer.counts.cells)] @ layer.basis
            leverage = (played**2 @ (1 / (layer.eigenvalues + 1))).max(initial=0)
            self._drifts.append(min(novelty, novelty**2 * leverage) * (layer.eigenvalues + 1))

    def _next_value(
        self, step: int, sign: int, v_next: FloatArray, ceiling: float
    ) -> list[list[Term]]:
        index = self._counts.layer(step)
        layer, values, drift = self._layers[index], v_next[self._seen[index]], self._drifts[index]
        if not len(values):
            return []
        length = level_set_length(values) + integer_length(len(values))
        noise = hoeffding_axes(layer.eigenvalues, self._budget + length)
        # One ellipsoid around the sum of two, which holds for any positive ratio.
        ratio = np.sqrt(drift.sum() / noise.sum(axis=1, keepdims=True))
        axes = (1 + ratio) * noise + (1 + 1 / ratio) * drift
        seen = layer.term(v_next[layer.counts.next_states], (values.min(), values.max()), axes)
        never = np.zeros(len(layer.rewards))
        return [[seen, layer.term(never, (0.0, ceiling - values.min()), drift[None])]]
