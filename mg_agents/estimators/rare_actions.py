"""A penalty on actions that people rarely choose, so that a few lucky rows cannot sway advice."""

from functools import cached_property

import numpy as np

from mg_agents import tuning
from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs.data.counts import Counts


class RareActions:
    """Assumes that a rare action in a log is worse for its player than its few rows suggest."""

    def __init__(self, counts: Counts) -> None:
        self._counts = counts

    def harm(
        self, states: IntArray, visits: FloatArray, variance: FloatArray, noise: float
    ) -> FloatArray:
        """Return what to add to the estimates [n, A, B] of one step, which have these `visits`.

        An action that is rare in the whole log need not be as free of noise as the usual ones, so
        its rows are taken to have at least the variance `noise`.
        """
        harm = np.zeros(visits.shape)
        for sign, axis, played in zip((-1, 1), (2, 1), self._played, strict=True):
            novel = np.expand_dims(_doubt(played.sum(axis=0, keepdims=True)) > 0, axis)
            doubt = np.expand_dims(_doubt(visits.sum(axis=axis)) * (played[states] > 0), axis)
            # An action that is common elsewhere gets no penalty at a step where it has no rows.
            doubt = doubt * (novel | (visits.sum(axis=axis, keepdims=True) > 0))
            harm += sign * doubt * np.sqrt(np.maximum(variance, novel * noise / (visits + 1)))
        return harm

    @cached_property
    def _played(self) -> list[FloatArray]:
        """Each player's rows of each action in each state, over all steps: [S, actions]."""
        shape = self._counts.at(0).shape
        played = [np.zeros((shape[0], size)) for size in shape[1:]]
        for layer in self._counts.layers:
            states, *actions = np.unravel_index(layer.cells, shape)
            for table, own in zip(played, actions, strict=True):
                np.add.at(table, (states, own), layer.counts)
        return played


def _doubt(rows: FloatArray) -> FloatArray:
    """Return each action's penalty in standard deviations, [n, actions].

    If an action would need k times as many rows not to be rare, the penalty is sqrt(2 log k). The
    luckiest of k such samples would gain about that much by chance.
    """
    usual = rows.max(axis=1, keepdims=True) / tuning.RARE_ACTION_RATIO
    return np.sqrt(2 * np.log((usual / rows.clip(1)).clip(1)))
