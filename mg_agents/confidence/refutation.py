"""Checks of the facts that were stated for a certificate against the data."""

from functools import partial

import numpy as np

from mg_agents.confidence.facts import Facts, NoCertificate
from mg_agents.confidence.regression import RegressionBounds
from mg_agents.confidence.tables import TableModel
from mg_agents.confidence.tabular import TabularBounds
from mg_envs._support.arrays import BoolArray, FloatArray
from mg_envs._support.checks import place
from mg_envs.logs.doubts import objection_to_selection
from mg_envs.logs.independence import dependence_of_moves
from mg_envs.logs.pooling import refutation_of_pooling
from mg_envs.planning.rules import Cooperation

# Linearity is checked in this many cells of each layer: those whose rewards are best known.
_CELLS_CHECKED = 4096
_MOST_SWEEPS = 1000


def check_rows(facts: Facts, assume_simultaneous: bool) -> None:
    """Refuse rows that are not fresh draws from the game as it was stated."""
    known, counts = facts.known, facts.counts
    if counts.provenance.get("repeats"):
        raise ValueError(
            "Some of the data is a copy of the rest, as recordings with one seed are, and a "
            "certificate needs fresh draws. Leave out the copies, or give each recording a seed "
            "of its own."
        )
    if reason := objection_to_selection(counts.provenance):
        raise NoCertificate(reason)
    if counts.plays_on:
        raise ValueError(
            "The data shows play in a state that is stated to be terminal: a row from it pays or "
            "leads on. Correct terminal=, or leave out those rows."
        )
    if not any(len(layer.cells) for layer in counts.layers):
        return
    early = counts.layers[: None if known.horizon is None else known.horizon - 1]
    if not known.ends_early and any((each.next_states == known.n_states).any() for each in early):
        raise ValueError(
            "The data has terminal rows that may come before the last step, and the game's "
            "Knowledge says `ends_early=False`. Correct one or the other."
        )
    if counts.pooled and counts.has_steps and (reason := refutation_of_pooling(counts.transitions)):
        raise ValueError(
            f"The data refutes that all steps follow the same rules: {reason}. Keep the steps "
            "apart with stationary=False."
        )
    if known.return_range is not None:
        _check_returns(facts)
    # A recording's players may share their random numbers, but neither sees the other's move.
    sound = assume_simultaneous or counts.provenance.keys() & {"behaviour", "fingerprint"}
    if not sound and (found := dependence_of_moves(counts.transitions)):
        raise NoCertificate(
            f"The two moves are not independent: {found}. A player may see the other's move, or "
            "both may see something that the state leaves out, and the data then describes "
            "another game. If neither is so, say it with assume_simultaneous=True."
        )


def check_bounds(facts: Facts, tabular: TabularBounds, linear: RegressionBounds | None) -> None:
    """Refuse a stated noise, linearity or length of play that the cells' own bounds rule out."""
    known = facts.known
    rounding = 1e-6 * max(map(abs, known.reward_range or ()))
    for step in range(facts.counts.n_layers):
        cells, own = tabular.reward_bounds(step)
        if known.reward_noise and (own.sum(axis=0) < -rounding).any():
            cell = np.unravel_index(cells[own.sum(axis=0).argmin()], known.shape)
            raise ValueError(
                f"The data refutes reward_noise={known.reward_noise:g}: the mean of "
                f"{place('rewards', 'sab', cell)} is nearer than that to an end of the reward "
                "range. Lower the noise, or widen the range."
            )
        if linear is None:
            continue
        best = np.argsort(own.sum(axis=0))[:_CELLS_CHECKED]
        overlap = (own[::-1, best] + linear.reward_bounds(step, cells[best])).min(axis=0)
        if (overlap < -rounding).any():
            cell = np.unravel_index(cells[best[overlap.argmin()]], known.shape)
            raise ValueError(
                f"The data refutes that the game is linear in its features: no weights explain "
                f"{place('rewards', 'sab', cell)} along with the rest. Set `linear=False` in its "
                "Knowledge, and the certificate will not use the features."
            )
    if (stated := known.expected_steps) is not None:
        model, sweeps = TableModel(known, tabular.fewest_steps), min(4 * stated, _MOST_SWEEPS)
        steps = model.plan(Cooperation(known), None, int(sweeps), 1e-3).values.max()
        if steps > stated * (1 + 1e-6):
            raise ValueError(
                f"The data refutes expected_steps={stated:g}: the players can make play last at "
                f"least {steps:.4g} steps on average. Raise it, or leave it out."
            )


def _check_returns(facts: Facts) -> None:
    """Refuse a return range that some path through the observed transitions leaves."""
    known, shown = facts.known, _reachable(facts)
    low, high = known.return_range or (0.0, 0.0)
    size = max(abs(low), abs(high))
    rounding = min(1e-6 * size, 1e-3 * (high - low) or size) + 1e-12 * size

    def best_outcome(sign: int, step: int, v_next: FloatArray) -> FloatArray:
        layer, floor = facts.counts.at(step), -max(facts.most(step + 1, -sign), 0.0)
        # Where the data stops, the rest pays at least the floor, or nothing if play ends there.
        later = np.where(shown[step + 1], v_next, floor * ~facts.told.terminal)
        gains = (layer.most if sign > 0 else -layer.least) - known.reward_noise
        gains += known.discount * np.append(later, 0.0)[layer.next_states]
        q = np.full(np.prod(known.shape), -facts.most(step, -sign))
        np.maximum.at(q, layer.cells, gains)
        return q

    states = [np.flatnonzero(row) for row in shown[:-1]]
    for sign, end in ((1, high), (-1, low)):
        model = TableModel(known, partial(best_outcome, sign), states)
        least = np.full(model.n_states, -facts.most(0, -sign))
        values = model.plan(Cooperation(known), least, _MOST_SWEEPS, rounding).values
        values = np.where(shown[:-1], values[:-1], -np.inf)
        if values.max() > sign * end + rounding:
            step, state = np.unravel_index(values.argmax(), values.shape)
            when = f" at step {step}" * (known.stages > 1) + " (steps pooled)" * facts.counts.pooled
            raise ValueError(
                f"From state {known.labels.state(int(state))!r:.60}{when}, moves that the data "
                f"shows earn {sign * values.max():.6g}, outside return_range={known.return_range}. "
                "That range must hold the rewards summed from any step to the end, which after a "
                "bad start can exceed every episode's total. Widen it, or leave it out."
            )


def _reachable(facts: Facts) -> BoolArray:
    """Return the states that have rows and that observed moves reach from the start, [H + 1, S].

    The last row is empty, or in an open-ended game the same as the first.
    """
    known, (n_states, n_max, n_min) = facts.known, facts.known.shape
    firsts = facts.counts.first_states() if "start" in known.guesses else None
    reached = np.zeros((known.stages + 1, n_states + 1), np.bool_)
    reached[0, :-1] = (known.start if firsts is None else firsts) > 0

    def successors(step: int) -> BoolArray:
        layer, found = facts.counts.at(step), np.zeros(n_states + 1, np.bool_)
        found[layer.next_states[reached[step, layer.cells // (n_max * n_min)]]] = True
        return found

    while known.horizon is None and (successors(0) & ~reached[0]).any():
        reached[0] |= successors(0)
    for step in range(known.stages):
        reached[step, :-1] &= ~facts.without_rows(step)
        reached[step + 1] = successors(step)
    reached[-1] = reached[0] if known.horizon is None else False
    return reached[:, :-1]
