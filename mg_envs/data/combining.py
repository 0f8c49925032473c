"""Merging and splitting datasets."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from mg_envs._support.arrays import Seed
from mg_envs._support.limits import check_memory
from mg_envs.data.dataset import BYTES_PER_ROW, Dataset
from mg_envs.data.names import in_order
from mg_envs.data.provenance import RepeatFinder, common_provenance
from mg_envs.spec.labels import Labels

_COLUMNS_OF = {
    "states": ("states", "next_states"),
    "max_actions": ("max_actions",),
    "min_actions": ("min_actions",),
}


def merge(datasets: Iterable[Dataset]) -> Dataset:
    """Return datasets of one game as a single one, in order.

    Labels are matched by name, and episodes are numbered afresh so that they stay apart. The step
    and episode columns are kept only if all the datasets have them. If one repeats another, as two
    recordings with one seed do, the provenance says so, and the result cannot be certified.
    """
    # Batches of one file share its episodes, and `Shards` has numbered them already.
    numbered = getattr(datasets, "numbers_episodes", False)
    parts = list(datasets)
    if not parts or not all(isinstance(part, Dataset) for part in parts):
        raise ValueError("Expected one or more datasets, as in `merge([first, second])`.")
    if len({part.states.shape[1:] for part in parts}) > 1:
        raise ValueError("The datasets' states differ in shape. Are they of different games?")
    check_memory("Merging", 2 * BYTES_PER_ROW * sum(map(len, parts)), "Use `Shards` instead.")
    provenance = common_provenance({f"dataset {i}": p.provenance for i, p in enumerate(parts)})
    labels = common_labels([part.labels for part in parts])
    pieces, unused, repeats = [], 0, RepeatFinder()
    for part in parts:
        repeats.note(part)
        pieces.append(columns := relabelled(part, labels).columns())
        if "episodes" in columns and len(part) and not numbered:
            columns["episodes"] = columns["episodes"] - columns["episodes"].min() + unused
            unused = int(columns["episodes"].max()) + 1
    shared = [name for name in pieces[0] if all(name in piece for piece in pieces)]
    joined: dict[str, Any] = {name: np.concatenate([p[name] for p in pieces]) for name in shared}
    provenance |= {"repeats": True} if repeats.found else {}
    return Dataset.adopting(**joined, labels=labels, provenance=provenance)


def split(dataset: Dataset, share: float = 0.5, seed: Seed = None) -> tuple[Dataset, Dataset]:
    """Return a random `share` of a dataset, and the rest. Both parts keep all the labels.

    It divides whole groups if the dataset has any, or else whole episodes, or else rows.
    """
    if not 0 < share < 1:
        raise ValueError(f"share is {share!r}, expected a number between 0 and 1, such as 0.8.")
    units = np.arange(len(dataset)) if dataset.episodes is None else dataset.episodes
    units = units if dataset.groups is None else dataset.groups
    distinct, unit_of_row = np.unique(units, return_inverse=True)
    if len(distinct) < 2:
        raise ValueError(f"The data has {len(distinct)} episodes or groups. A split needs two.")
    count = min(max(round(share * len(distinct)), 1), len(distinct) - 1)
    chosen = (np.random.default_rng(seed).permutation(len(distinct)) < count)[unit_of_row]
    return dataset[chosen], dataset[~chosen]


def common_labels(labels: Sequence[Labels]) -> Labels:
    """Return labels that cover all of `labels`, in canonical order wherever those differ."""
    united = {}
    for kind in _COLUMNS_OF:
        lists = {getattr(own, kind) for own in labels}
        if len(lists) > 1 and () in lists:
            raise ValueError(
                f"Some of the datasets name their {kind} and others only number them, so they "
                "cannot be matched. Read the logs with `read_log(..., game=game)`."
            )
        united[kind] = lists.pop() if len(lists) == 1 else in_order(set().union(*lists))
    return Labels(**united)


def relabelled(dataset: Dataset, labels: Labels) -> Dataset:
    """Return `dataset` with its indices changed to those of `labels`, which include its own."""
    if dataset.labels == labels:
        return dataset
    changed: dict[str, Any] = {}
    for kind, own in asdict(dataset.labels).items():
        if own != (wanted := getattr(labels, kind)):
            place = {name: i for i, name in enumerate(wanted)}
            new_index = np.array([place[name] for name in own], np.int32)
            changed |= {name: new_index[getattr(dataset, name)] for name in _COLUMNS_OF[kind]}
    return dataset.changed(**changed, labels=labels)
