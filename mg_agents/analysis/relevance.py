"""Testing whether a column matters, by whether it helps to predict held-out rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.special import stdtrit

from mg_agents.analysis.interval import Interval, checked_level
from mg_envs._support.arrays import BoolArray, FloatArray, IntArray, Seed
from mg_envs._support.progress import progress
from mg_envs._support.text import format_table, printable
from mg_envs.data.dataset import Dataset
from mg_envs.logs.reading.reader import Extra, read_with_columns

if TYPE_CHECKING:
    import pandas as pd

_FOLDS, _FEWEST_UNITS, _MOST_ACTIONS = 5, 10, 8
_LOOK_AHEAD = 0.9
"""Later rewards get this discount, so that a long match's total does not swamp a move's effect."""


class Relevance(NamedTuple):
    """What a column adds to the state in predicting the payoff, or one player's choice.

    Attributes:
        improvement: the share of the squared error on held-out rows that the column removes.
    """

    column: str
    predicts: str
    improvement: Interval

    @property
    def matters(self) -> bool:
        """Whether the whole interval is above 0."""
        return self.improvement.low > 1e-9


@dataclass(frozen=True, eq=False)
class Comparison:
    """The result of `compare_columns`. A column's three intervals hold jointly at `level`."""

    findings: tuple[Relevance, ...]
    level: float
    method: str

    def matters(self, column: str) -> bool:
        """Return whether a column helps to predict the payoff or a choice."""
        if not (own := [found for found in self.findings if found.column == column]):
            raise ValueError(f"Column {column!r:.60} was not compared.")
        return any(found.matters for found in own)

    @property
    def verdicts(self) -> list[str]:
        """A sentence for each column."""
        sentences = []
        for column in dict.fromkeys(found.column for found in self.findings):
            helped = [f.predicts for f in self.findings if f.column == column and f.matters]
            sentences.append(
                f"{column!r:.60} matters: it helps to predict {' and '.join(helped)}."
                if helped
                else f"The data does not show that {column!r:.60} matters."
            )
        return sentences

    def cells(self) -> list[tuple[str, ...]]:
        """Return a header, and then each finding as text."""
        shown = "{0.point:z.1%} ({0.low:z.1%} to {0.high:z.1%})".format
        rows = [(f.column, f.predicts, shown(f.improvement)) for f in self.findings]
        return [("column", "predicts", "held-out error removed"), *rows]

    def to_frame(self) -> "pd.DataFrame":
        """Return a row for each column and what it predicts."""
        import pandas as pd

        rows = [(*f[:2], *vars(f.improvement).values(), f.matters) for f in self.findings]
        return pd.DataFrame(rows, columns=["column", "predicts", "low", "point", "high", "matters"])

    def __str__(self) -> str:
        header, *rows = self.cells()
        table = format_table(header, rows)
        return "\n".join([*map(printable, self.verdicts), f"Estimates ({self.method}):", table])


def compare_columns(
    path: Any, columns: str | Sequence[str], level: float = 0.95, seed: Seed = None, **options: Any
) -> Comparison:
    """Return a `Comparison` that says whether each of `columns` adds anything to the state.

    The payoff and each player's choice are predicted with and without the column, and scored by
    five-fold cross-validation. A payoff is the reward plus the value of the next state under the
    log's own play. Groups, or else episodes, are held out whole. Numbers are cut into ranges.

    Args:
        path, options: as for `read_log`. Leave `columns` out of the state.
        level, seed: the confidence of the intervals, and the seed of the folds.
    """
    level, names = checked_level(level), [columns] if isinstance(columns, str) else list(columns)
    log, extras = read_with_columns(path, names, **options)
    unit, units = _units(log)
    count = int(units.max()) + 1
    folds = (np.random.default_rng(seed).permutation(count) % _FOLDS)[units]
    errors, findings = float(stdtrit(count - 1, 1 - (1 - level) / 6)), []
    questions = list(_questions(log))
    for name, extra in progress(list(zip(names, extras, strict=True)), "Comparing columns"):
        for predicts, targets, keys in questions:
            levels = _levels(extra)
            added = [*levels, *(_crossed(levels[0], key) for key in keys[1:])]
            without, within = _held_out_errors(targets, keys, added, folds)
            plain, saved = np.bincount(units, without), np.bincount(units, without - within)
            total = plain.sum() if plain.sum() > 1e-18 * np.square(targets).sum() else np.inf
            share = saved.sum() / total
            margin = errors * np.std(saved - share * plain, ddof=1) * np.sqrt(count) / total
            found = Interval(share - margin, share, share + margin).within(high=1.0)
            findings.append(Relevance(name, predicts, found))
    method = f"{100 * level:.10g}% intervals, from {count:,} {unit} held out in turn"
    return Comparison(tuple(findings), level, method)


def _units(log: Dataset) -> tuple[str, IntArray]:
    for unit, keys in (("groups", log.groups), ("episodes", log.episodes)):
        if keys is not None and len(found := np.unique(keys)) >= _FEWEST_UNITS:
            return unit, found.searchsorted(keys)
    if log.groups is not None or len(log) < _FEWEST_UNITS:
        raise ValueError(f"A comparison needs at least {_FEWEST_UNITS} rows, or groups if any.")
    return "rows", np.arange(len(log))


def _questions(log: Dataset) -> Iterator[tuple[str, FloatArray, list[IntArray]]]:
    """Yield what is predicted, its targets [n, k], and ever finer ways to group the rows."""
    states, everyone = log.states.astype(np.int64), np.zeros(len(log), np.int64)
    pairs, size = _crossed(log.max_actions, log.min_actions), len(log.labels.states) or 1
    size = max(size, int(states.max()) + 1, int(log.next_states.max()) + 1)
    shares, onward = 1 / np.bincount(states)[states], _LOOK_AHEAD * ~log.terminal
    chain = sparse.csc_array((shares * onward, (states, log.next_states)), (size, size))
    paid = np.bincount(states, shares * log.rewards, size)
    worth = spsolve(sparse.eye_array(size, format="csc") - chain, paid)
    targets = log.rewards + onward * worth[log.next_states]
    yield "the payoff", targets[:, None], [everyone, states, pairs, _crossed(states, pairs)]
    for player, actions in (("max", log.max_actions), ("min", log.min_actions)):
        commonest = np.argsort(-np.bincount(actions), kind="stable")[:_MOST_ACTIONS]
        yield f"{player}'s choice", 1.0 * (actions[:, None] == commonest), [everyone, states]


def _levels(extra: Extra) -> list[IntArray]:
    """Return a column's labels, or its numbers in coarse and fine ranges. Blanks get their own."""
    if extra.numbers is None or len(np.unique(extra.codes)) <= 4:
        return [extra.codes]
    numbers = extra.numbers[extra.codes]
    cuts = (np.nanquantile(numbers, np.arange(1, n) / n) for n in (4, 12))
    return [np.where(np.isnan(numbers), 0, 1 + own.searchsorted(numbers)) for own in cuts]


def _crossed(first: IntArray, second: IntArray) -> IntArray:
    keys = first.astype(np.int64) * (int(second.max()) + 1) + second
    return np.unique(keys, return_inverse=True)[1]


def _held_out_errors(
    targets: FloatArray, keys: list[IntArray], added: list[IntArray], folds: IntArray
) -> FloatArray:
    """Return each row's squared error [2, n], by the `keys` alone and with those `added`."""
    errors = np.zeros((2, len(targets)))
    for fold in range(_FOLDS):
        held = folds == fold
        for target in targets.T:
            rest = target - target[~held].mean()
            for error, groupings in zip(errors, (keys[1:], added), strict=True):
                for key in groupings:
                    rest = rest - _shrunken_means(rest, key, ~held)[key]
                error[held] += rest[held] ** 2
    return errors


def _shrunken_means(values: FloatArray, keys: IntArray, fitted: BoolArray) -> FloatArray:
    """Return each key's mean, shrunk to 0 by as much as a one-way analysis of variance suggests."""
    values, size, keys = values[fitted], int(keys.max()) + 1, keys[fitted]
    rows, sums = np.bincount(keys, minlength=size), np.bincount(keys, values, size)
    explained, groups = sums**2 @ (1 / rows.clip(1)), np.count_nonzero(rows)
    if groups == len(values):
        return np.zeros(size)
    noise = max(values @ values - explained, 0.0) / (len(values) - groups)
    signal = max(explained - groups * noise, 0.0) / len(values)
    return np.asarray(sums * signal / (rows * signal + noise).clip(1e-300))
