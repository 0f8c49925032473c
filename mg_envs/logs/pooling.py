"""Tests of whether all the steps of a log follow the same rules, so that they may be pooled."""

import numpy as np
from scipy.special import betaln, chdtrc, fdtrc, pdtr

from mg_envs.data.transitions import Transitions

_FALSE_ALARM = 1e-6
_TESTABLE = 10
"""A cell's rewards at a step are compared with other steps only if it has this many rows."""


def objection_to_pooling(log: Transitions) -> str | None:
    """Return a reason not to pool the steps by default, or None. Too little evidence is one."""
    if not log.steps.any():
        return None
    if log.cut_at_last_step():
        return "every episode stops at the last step, with no next state that has rows"
    if reason := refutation_of_pooling(log):
        return reason
    if _played_throughout(log) < _FALSE_ALARM:
        return "some actions are played only at some steps, so the log cannot compare the steps"
    return None


def refutation_of_pooling(log: Transitions) -> str | None:
    """Return the evidence that the steps follow different rules, or None."""
    if not log.steps.any():
        return None
    if min(_rewards_alike(log), _rewards_overlap(log)) < _FALSE_ALARM:
        return "the rewards differ from step to step"
    # Pooling leaves out the rows that a time limit ended, unless a known game recorded them.
    pooled = log if "fingerprint" in log.provenance else log.without_the_clock(impute=False)
    if _successors_alike(pooled) < _FALSE_ALARM:
        return "the next states differ from step to step"
    return None


def _rewards_alike(log: Transitions) -> float:
    """Return the p-value of an analysis of variance between the steps of well-visited cells.

    Cells differ in variance, so the variation that chance gives is worked out cell by cell, with
    Satterthwaite's degrees of freedom. A rare reward is far from normal, so each step's term is
    damped as in Bernstein's inequality.
    """
    groups, begins = log.cell_steps, np.flatnonzero(np.diff(log.cell_steps, prepend=-1))
    low, high = log.extreme_rewards
    unit, rows = max(high - low, 1e-9 * abs(high)) or 1.0, np.bincount(groups, log.counts)
    if not (kept := rows >= _TESTABLE).any():
        return 1.0
    offsets = (log.means - low) / unit  # A common offset would swamp the differences.
    means = np.bincount(groups, log.counts * offsets) / rows
    squares = log.scatter / unit / unit + log.counts * (offsets - means[groups]) ** 2
    rows, means, scatter = rows[kept], means[kept], np.bincount(groups, squares)[kept]
    _, firsts, cells = np.unique(log.cells[begins[kept]], True, True)
    least, most = (
        extreme.reduceat(extreme.reduceat(rewards, begins)[kept], firsts)
        for extreme, rewards in ((np.minimum, log.least), (np.maximum, log.most))
    )
    sizes, steps = np.bincount(cells, rows), np.bincount(cells)
    shifts = np.abs(means - (np.bincount(cells, rows * means) / sizes)[cells])
    between, within = rows * shifts**2, np.bincount(cells, scatter)
    variances = ((np.bincount(cells, between) + within) / sizes)[cells]
    spans = (most - least)[cells] / unit
    found = between @ (variances / (variances + spans * shifts / 6).clip(1e-300))
    if found <= 1e-14 * rows.sum():  # The rewards differ only by rounding.
        return 1.0
    by_chance = ((steps - 1) * (within / (sizes - steps)).clip(1e-24))[steps > 1]
    freedoms = (steps - 1)[steps > 1], (sizes - steps)[steps > 1]
    freedom = [by_chance.sum() ** 2 / (by_chance**2 @ (1 / own)) for own in freedoms]
    # The approximation is rough so far out in the tail, so the ratio is lowered for safety.
    return float(fdtrc(*freedom, found / by_chance.sum() / 1.2))


def _rewards_overlap(log: Transitions) -> float:
    """Return a p-value for a step whose rewards in a cell are all above or below the others.

    Among n exchangeable rows, k given ones are the k largest with chance 1 / C(n, k). So this test
    works even for a step with very few rows.
    """
    begins = np.flatnonzero(np.diff(log.cell_steps, prepend=-1))
    cells, k = log.cells[begins], np.bincount(log.cell_steps, log.counts)
    n, least = np.bincount(cells, k)[cells], 1.0
    for lows, highs in ((log.least, log.most), (-log.most, -log.least)):
        low, high = np.minimum.reduceat(lows, begins), np.maximum.reduceat(highs, begins)
        order = np.lexsort((high, cells))
        last = np.flatnonzero(np.diff(cells[order], append=-1))
        top, second = order[last], order[last - 1]
        top = top[(cells[top] == cells[second]) & (low[top] > high[second] + 1e-6 * abs(low[top]))]
        chances = (n[top] + 1) * np.exp(betaln(k[top] + 1, n[top] - k[top] + 1))
        least = chances.min(initial=least)
    return float(2 * len(k) * least)


def _successors_alike(log: Transitions) -> float:
    """Return a p-value of Pearson's test that the step says nothing of a cell's successor."""
    successors = np.where(log.terminal, 0, log.next_states + 1)
    keys = log.cells * (int(successors.max()) + 1) + successors
    outcomes = np.unique(keys, return_inverse=True)[1]
    by_outcome, by_visit, by_cell = (
        np.bincount(groups, log.counts)[groups] for groups in (outcomes, log.cell_steps, log.cells)
    )
    expected = by_outcome * by_visit / by_cell
    # Each term has a mean below 1, so counting them all as degrees of freedom is cautious.
    usable = (expected >= 5) & (by_outcome < by_cell) & (by_visit < by_cell)
    statistic = ((log.counts - expected) ** 2 / expected)[usable].sum()
    return float(chdtrc(usable.sum(), statistic)) if usable.any() else 1.0


def _played_throughout(log: Transitions) -> float:
    """Return a p-value for a cell that is all but absent at a step where its state is common.

    The other tests cannot compare such a step with the rest, so pooling it would be unfounded.
    """
    by_cell = np.bincount(log.cells, log.counts)
    states = log.states[np.flatnonzero(np.diff(log.cells, prepend=-1))]
    shares = by_cell / np.bincount(log.states, log.counts)[states]
    order = np.argsort(log.steps)
    least, tests = 1.0, 0
    for rows in np.split(order, np.flatnonzero(np.diff(log.steps[order])) + 1):
        found = np.bincount(log.cells[rows], log.counts[rows], len(by_cell))
        expected = shares * np.bincount(states, found)[states]
        common = expected >= _TESTABLE
        lacking = common & (found < _TESTABLE)
        least = pdtr(found[lacking], expected[lacking]).min(initial=least)
        tests += int(common.sum())
    return float(least * max(tests, 1))
