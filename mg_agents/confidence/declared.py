"""Declared outcomes, laid out as the data's counts are and checked against them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from mg_envs._support.arrays import BoolArray, FloatArray, IntArray
from mg_envs.data.counts import Counts, StepCounts
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.labels import Labels
from mg_envs.spec.possible import ANY, Entries, PossibleOutcomes

Declaration: TypeAlias = PossibleOutcomes | Literal["seen"] | None
"""With "seen", the data shows every possible outcome of each cell that has rows."""

# outcomes="seen" is refused if the rare outcomes suggest more unseen ones than this.
_MOST_UNSEEN = 5


@dataclass(frozen=True, eq=False)
class Declared:
    """One layer's distinct outcomes [n], sorted. A cell has its successors, or else one `ANY`."""

    cells: IntArray
    next_states: IntArray
    least: FloatArray
    most: FloatArray

    @classmethod
    def of(cls, known: Knowledge, entries: Entries, relaxed: bool = False) -> "Declared":
        """Merge some outcomes. If `relaxed`, keep their rewards but allow any successor."""
        (cells, targets, least, most), n_states = entries, known.shape[0]
        rest = np.flatnonzero(np.bincount(cells, minlength=np.prod(known.shape)) == 0)
        cells, targets = np.append(cells, rest), np.append(targets, np.full(len(rest), ANY))
        least = np.append(least, np.full(len(rest), -np.inf))
        most = np.append(most, np.full(len(rest), np.inf))
        anywhere = (np.bincount(cells, targets == ANY) > 0)[cells] | relaxed
        targets = np.where(np.append(known.terminal, True)[targets], n_states, targets)
        keys = cells * (n_states + 2) + np.where(anywhere, ANY, targets) + 1
        order = keys.argsort(kind="stable")
        begins = np.flatnonzero(np.diff(keys[order], prepend=-1))
        cells, targets = np.divmod(keys[order][begins], n_states + 2)
        low, high = known.reward_range or (-np.inf, np.inf)
        least = np.minimum.reduceat(least[order], begins).clip(min=low)
        return cls(
            cells, targets - 1, least, np.maximum.reduceat(most[order], begins).clip(max=high)
        )

    def only(self, known: Knowledge, cells: BoolArray) -> "Declared":
        """Return the declaration for only these cells [S A B]."""
        return self.of(known, _chosen(_entries(self), cells[self.cells]))

    @cached_property
    def starts(self) -> IntArray:
        """Each cell's first outcome, [S A B]."""
        return np.flatnonzero(np.diff(self.cells, prepend=-1))

    @cached_property
    def kinds(self) -> IntArray:
        """Each cell's number of successors if they determine its reward, or else 0, [S A B]."""
        vague = (self.next_states == ANY) | (self.least < self.most)
        return np.bincount(self.cells) * ~np.logical_or.reduceat(vague, self.starts)

    def best(self, sign: int, v_next: FloatArray, ceiling: float) -> FloatArray:
        """Return the most that sign · r + v_next can be in each cell. With sign 0, leave r out."""
        worth = np.append(v_next, ceiling)[self.next_states].clip(max=ceiling)
        return np.maximum.reduceat(
            worth + sign * (self.most if sign > 0 else self.least), self.starts
        )

    def check(self, known: Knowledge, layer: StepCounts, when: str) -> None:
        """Refuse a declaration that the rows or the reward range contradict."""
        rounding, width = 1e-9 * max(map(abs, known.reward_range or ())), known.shape[0] + 2
        if (outside := self.least > self.most + rounding).any():
            raise ValueError(
                f"outcomes= declares rewards outside the range {known.reward_range} for "
                f"{_cell(known, self.cells[outside.argmax()])}{when}. Correct one or the other."
            )
        listed: BoolArray = self.next_states[self.starts[layer.cells]] != ANY
        keys, wanted = (
            self.cells * width + self.next_states,
            np.where(listed, layer.next_states, ANY),
        )
        own = np.searchsorted(keys, layer.cells * width + wanted).clip(max=len(keys) - 1)
        strays = keys[own] != layer.cells * width + wanted
        # The reward range itself is checked elsewhere, as coarsely as rewards are often stored.
        low, high = known.reward_range or (0.0, 0.0)
        slack = min(1e3 * rounding, 1e-3 * (high - low)) + 1e-4 * rounding
        below = layer.least.clip(low) < self.least[own] - slack
        if (wrong := strays | below | (layer.most.clip(max=high) > self.most[own] + slack)).any():
            i, ended = int(wrong.argmax()), layer.next_states == known.shape[0]
            what = f"pays {(layer.least if below[i] else layer.most)[i]:.10g}"
            if strays[i] and ended[i]:
                what = "ends play"
            elif strays[i]:
                what = f"leads to {known.labels.state(layer.next_states[i])!r:.60}"
            raise ValueError(
                f"The data refutes outcomes=: a row of {_cell(known, layer.cells[i])}{when} "
                f"{what}, which was not declared. Declare it too, or leave that cell out."
            )


def declared_layers(
    outcomes: Declaration, known: Knowledge, counts: Counts
) -> list[Declared] | None:
    """Return what was declared for each layer of `counts`, unless the data refutes it."""
    if outcomes is None:
        return None
    layers, size = counts.n_layers, int(np.prod(known.shape))
    if isinstance(outcomes, str) and outcomes == "seen":
        parts = [_seen(known, counts)]
    elif not isinstance(outcomes, PossibleOutcomes):
        raise TypeError(
            f'outcomes is {outcomes!r:.60}, expected "seen" or a PossibleOutcomes. Make one with '
            "`PossibleOutcomes.of(env, successors, rewards)` or `possible_outcomes(game)`."
        )
    else:
        _check_game(outcomes, known)
        entries = outcomes.cells % size, outcomes.next_states, outcomes.least, outcomes.most
        parts = [_chosen(entries, outcomes.cells // size == h) for h in range(outcomes.shape[0])]
    found = [Declared.of(known, part) for part in parts]
    if layers == 1 < len(found):  # Pooled rows may come from any step.
        cells, targets, least, most = map(np.concatenate, zip(*map(_entries, found), strict=True))
        found = [Declared.of(known, (cells, targets, least, most))]
    found = found * layers if len(found) == 1 else found
    if isinstance(outcomes, str) and layers > 1:
        found = where_played(found, known, counts)
    if not (counts.pooled and known.horizon != 1) and "fingerprint" not in counts.provenance:
        # At a log's last step, a row may end because time is up, which hides its successor.
        found[-1] = Declared.of(known, _entries(found[-1]), relaxed=True)
    for step, (declared, layer) in enumerate(zip(found, counts.layers, strict=True)):
        declared.check(known, layer, f" at step {step}" * (layers > 1))
    return found


def where_played(declared: list[Declared], known: Knowledge, counts: Counts) -> list[Declared]:
    """Keep the declaration only for the cells that have rows in each layer."""
    pairs = zip(declared, counts.layers, strict=True)
    return [own.only(known, layer.visits.ravel() > 0) for own, layer in pairs]


def _entries(declared: Declared) -> Entries:
    return declared.cells, declared.next_states, declared.least, declared.most


def _chosen(entries: Entries, own: BoolArray) -> Entries:
    return entries[0][own], entries[1][own], entries[2][own], entries[3][own]


def _check_game(outcomes: PossibleOutcomes, known: Knowledge) -> None:
    if outcomes.shape[1:] != known.shape or outcomes.shape[0] not in (1, known.stages):
        raise ValueError(
            f"outcomes= was declared for the steps, states and actions {outcomes.shape}, and this "
            f"game has {(known.stages, *known.shape)}. Declare them for this game."
        )
    if Labels() != known.labels != outcomes.labels:
        raise ValueError(
            "outcomes= names its states and actions differently from this game. Declare them for "
            "this game, or read the log with `read_log(..., game=game)`."
        )


def _seen(known: Knowledge, counts: Counts) -> Entries:
    """Return the outcomes that each cell shows at any step. A reward that varies is unbounded."""
    cells, targets, rows, least, most = (
        np.concatenate([getattr(layer, name) for layer in counts.layers])
        for name in ("cells", "next_states", "counts", "least", "most")
    )
    _, firsts, owners = np.unique(cells * (known.shape[0] + 1) + targets, True, True)
    times = np.bincount(owners, rows)[np.bincount(cells, rows)[cells[firsts]] > 2]
    once, twice = (int(np.count_nonzero(times == k)) for k in (1, 2))
    if (unseen := once * (once - 1) / (2 * twice + 2)) > _MOST_UNSEEN:  # Chao's estimate.
        raise ValueError(
            f'The data contradicts outcomes="seen": {once:,} outcomes occur only once, which '
            f"suggests that about {unseen:,.0f} more do not occur at all. Leave that statement out."
        )
    varies = (np.bincount(cells, least < most) > 0)[cells]
    return cells, targets, np.where(varies, -np.inf, least), np.where(varies, np.inf, most)


def _cell(known: Knowledge, cell: int) -> str:
    (state, a, b), labels = map(int, np.unravel_index(cell, known.shape)), known.labels
    return f"{(labels.state(state), labels.action('max', a), labels.action('min', b))!r:.150}"
