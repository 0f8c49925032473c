"""Joining several columns into one label, and cutting numeric covariates into ranges."""

import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mg_envs._support.arrays import BoolArray, FloatArray
from mg_envs.logs.reading import cells
from mg_envs.logs.reading.columns import Table, by_row, encoded
from mg_envs.logs.reading.selection import lacking, once_an_episode
from mg_envs.logs.reading.spelling import MARKER, suspects

SEPARATOR = ", "
_RANGES = 4


def joined(table: Table, kind: str, parts: Sequence[pa.Array]) -> Table:
    """Replace the columns of one kind by one that joins `parts`. It is empty where any part is."""
    roles = table.parts(kind) + table.parts("covariates") * (kind == "state")
    separator = pa.scalar(SEPARATOR, pa.large_string())
    column = pc.binary_join_element_wise(*parts, separator).fill_null("")
    header = " + ".join(table.schema.columns[role] for role in roles)
    rest = table.only(*(role for role in table.columns if role not in roles))
    return rest.having(kind, encoded(pa.chunked_array([column])), header)


def with_joined_ids(table: Table, kind: str) -> Table:
    """Join the columns that together name an episode or a group."""
    if len(roles := table.parts(kind)) < 2:
        return table
    parts = [
        pa.array(cells.read_ids(table, role, may_be_empty=True), mask=lacking(table, role))
        for role in roles
    ]
    return joined(table, kind, [part.cast(pa.large_string()) for part in parts])


def with_joined_states(
    table: Table, used: BoolArray, cuts: Sequence[Sequence[float] | None], exact_labels: bool
) -> tuple[Table, dict[str, Any]]:
    """Join the state's columns and covariates into labels such as "down=3, yards <4".

    Also return each covariate's cuts and the mean of each range. Only the rows `used` are checked.
    """
    labels, numeric, later = (table.parts(kind) for kind in ("state", "covariates", "next_state"))
    if later and len(later) != len(labels + numeric):
        raise ValueError(
            f"The state is in {len(labels + numeric)} columns and the next state in {len(later)}. "
            "Give next_state= one column for each of state= and then of covariates=, in the same "
            "order. Or pass next_state=None, and name the episodes."
        )
    if len(labels) < 2 and not numeric:
        return table, {}
    roles, missing, ranges = labels + numeric, {}, {}
    for role in roles + later:
        missing[role] = lacking(table, role, exact_labels or role in labels)
    goes_on = used & ~np.all([missing[role] for role in later], axis=0)
    for role in roles + later:
        if (wrong := missing[role] & (goes_on if role in later else used)).any():
            raise table.fault(wrong.argmax(), role, cells.FILL_IN)
    parts: dict[str, pa.Array] = {}
    for i, role in enumerate(roles):
        header, pair = table.schema.columns[role], [role, *later[i : i + 1]]
        if role in labels:
            parts |= _named(table, pair, header, missing, None if exact_labels else used)
            continue
        numbers = {own: _numbers(table, own, used & ~missing[own]) for own in pair}
        edges = _edges(header, numbers[role][used], cuts[i - len(labels)])
        names, places = _range_names(header, edges), edges.searchsorted(numbers[role], "right")
        for own, values in numbers.items():
            codes = pa.array(edges.searchsorted(values, "right"), mask=np.isnan(values))
            parts[own] = pa.array(names, pa.large_string()).take(codes)
        means = {names[p]: numbers[role][used & (places == p)].mean() for p in set(places[used])}
        ranges[header] = {"cuts": edges.tolist(), "means": {n: float(m) for n, m in means.items()}}
    table = joined(table, "state", [parts[role] for role in roles])
    return (joined(table, "next_state", [parts[r] for r in later]) if later else table), ranges


def _named(
    table: Table, roles: list[str], header: str, missing: dict[str, Any], checked: BoolArray | None
) -> dict[str, pa.Array]:
    """Return "header=value" for a state's column, and for the next state's if there is one."""
    coded = [cells.read_labels(table, role, may_be_empty=True) for role in roles]
    coded = [cells.whole_like(own, other) for own, other in zip(coded, coded[::-1], strict=True)]
    parts = {}
    for role, own in zip(roles, coded, strict=True):
        # A data frame writes 3 as 3.0 wherever the column has a gap, so two logs might differ.
        values = [n.removesuffix(".0") if n[:-2].lstrip("-").isdigit() else n for n in own.names]
        names = [f"{header}={repr(value) if '=' in value else value}" for value in values]
        codes = pa.array(by_row(table.columns[role], own.codes), mask=missing[role])
        parts[role] = pa.array(names, pa.large_string()).take(codes)
    if checked is not None:
        every = by_row(table.columns[roles[0]], coded[0].codes)
        found, rows = np.unique(every[checked], return_counts=True)
        for label, reason in suspects([coded[0].names[code] for code in found], lambda: rows):
            own_rows = every == found[label]
            if not (reason == MARKER and once_an_episode(table, own_rows)):
                reason += " If it is meant, pass exact_labels=True."
                raise table.fault((own_rows & checked).argmax(), roles[0], reason)
    return parts


def _numbers(table: Table, role: str, needed: BoolArray) -> FloatArray:
    numbers = by_row(table.columns[role], cells.parse_numbers(table, role))
    if (wrong := needed & ~np.isfinite(numbers)).any():
        raise table.fault(wrong.argmax(), role, "A covariate must be a number.")
    return numbers


def _edges(header: str, numbers: FloatArray, given: Sequence[float] | None) -> FloatArray:
    """Return the given cuts, or else cuts that put about equally many rows in each range."""
    if given is None:
        if len(distinct := np.unique(numbers)) <= _RANGES:
            return distinct[1:]
        edges = np.quantile(numbers, np.arange(1, _RANGES) / _RANGES, method="higher")
        return np.unique(np.maximum(_rounded(edges, np.ptp(edges) or np.ptp(numbers)), distinct[1]))
    edges = np.asarray(given, np.float64)
    if edges.ndim != 1 or not np.isfinite(edges).all() or (np.diff(edges) <= 0).any():
        raise ValueError(f"The cuts of {header!r} are {given!r:.80}, expected rising numbers.")
    return edges


def _rounded(values: FloatArray, spread: float) -> FloatArray:
    return np.round(values, 1 - int(np.floor(np.log10(spread))))


def _range_names(header: str, edges: FloatArray) -> list[str]:
    if not len(edges):
        return [f"any {header}"]
    shown = [f"{edge:.15g}" for edge in edges]
    between = [f"{header} {low} to <{high}" for low, high in itertools.pairwise(shown)]
    return [f"{header} <{shown[0]}", *between, f"{header} {shown[-1]}+"]


def cuts_in(states: Sequence[str], header: str) -> list[float] | None:
    """Return the cuts of a covariate that these states' labels show, if any."""
    number = r"(-?[\d.]+(?:e[-+]\d+)?)"
    ranges = rf"(?i)(?:^|{SEPARATOR}){re.escape(header)} (?:{number} to )?<?{number}\+?(?=$|,)"
    found = {
        float(cut) for pair in re.findall(ranges, SEPARATOR.join(states)) for cut in pair if cut
    }
    return sorted(found) or None
