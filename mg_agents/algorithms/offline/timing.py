"""Guessing the horizon and the discount of a third party's environment from its data."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mg_agents import tuning
from mg_envs.data.dataset import Dataset
from mg_envs.spec.knowledge import Knowledge

_TAIL = 3
"""Episodes have no evident limit if the longest lasts this many times as long as the median."""


def timed(known: Knowledge, data: Dataset) -> Knowledge:
    """Guess that the longest episode gives the horizon, if no horizon or discount is stated.

    A policy that is not told the step always seems to have time left, so it could put off a win for
    ever. Where play can both stall and end early, a slight discount is therefore guessed too.
    """
    if "discount" not in known.guesses:
        return known
    if "horizon" not in known.guesses:
        # A regression cannot tell nearly equal values apart, so it needs a discount. A table can.
        early = known.horizon and data.continuous and _ends_early(data)
        return _urgent(known) if early else known
    if data.steps is None or data.episodes is None or data.provenance.get("cut_short"):
        raise _may_never_end("The recording does not show how its episodes end")
    lasts = np.append(data.episodes[1:] != data.episodes[:-1], True)
    lengths, horizon = data.steps[lasts] + 1, int(data.steps.max()) + 1
    at_limit = lengths == horizon
    limited = not data.terminal[lasts][at_limit].all() or at_limit.mean() > 0.1
    loops = data.continuous or _has_a_loop(data)
    if loops and not limited and (not data.continuous or horizon > _TAIL * np.median(lengths)):
        raise _may_never_end("The data shows no time limit")
    known = known.guessing(horizon=horizon)
    return _urgent(known) if loops and _ends_early(data) else known


def _urgent(known: Knowledge) -> Knowledge:
    discount = tuning.URGENCY ** (1 / known.stages)
    return known.guessing(discount=max(discount, tuning.LEAST_GUESSED_DISCOUNT))


def _ends_early(data: Dataset) -> bool:
    before_the_last = True if data.steps is None else data.steps < data.steps.max()
    return bool((data.terminal & before_the_last).any())


def _has_a_loop(data: Dataset) -> bool:
    here, there = data.states[~data.terminal], data.next_states[~data.terminal]
    n = len(data.labels.states)
    graph = sparse.coo_array((np.ones(len(here)), (here, there)), (n, n))
    return bool((here == there).any() or connected_components(graph, connection="strong")[0] < n)


def _may_never_end(why: str) -> ValueError:
    return ValueError(
        f"{why}, so play may never end. Give the learner discount=, such as 0.95, or the most "
        "steps to plan for as horizon=."
    )
