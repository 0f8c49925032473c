"""Which column plays which role, and the record of that in a dataset's provenance."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from mg_envs.logs.reading.columns import Table
from mg_envs.logs.reading.schema import Schema
from mg_envs.logs.reading.selection import Condition

_SEVERAL = ("episode", "group", "state", "covariates", "next_state", "where", "compare")
_ROLES = (
    "episode", "step", "order", "state", "covariates", "max_action", "min_action", "reward",
    "min_reward", "count", "group", "next_state", "done",
)  # fmt: skip
_OUTCOMES = ("reward", "min_reward", "next_state", "done")


def schema_of(options: SimpleNamespace, others: Mapping[str, list[str]]) -> Schema:
    """Return the schema for `read_log`'s options. `others` gives further headers by role."""
    given = {role: getattr(options, role) for role in _ROLES} | dict(others)
    if options.state is None and options.next_state is ...:
        given["next_state"] = None
    if options.done is ...:
        given["done"] = None
    if options.order is not None:
        if options.step not in (..., None):
            raise ValueError("Give step= or order=, and not both.")
        given["step"] = None
    headers = {}
    for role, named in given.items():
        names = list(named) if isinstance(named, list | tuple) else [named]
        if len(names) > 1 and role not in _SEVERAL:
            raise ValueError(f"{role}= takes one column, and got {len(names)}.")
        for i, name in enumerate(name for name in names if name not in (None, "")):
            headers[f"{role} {i}" if i else role] = role if name is ... else str(name)
    optional = frozenset(role for role in given if given[role] is ...)
    shared = frozenset(role for role in headers if role.startswith(("where", "group", "compare")))
    how = options.encoding, options.decimal, shared, options.sheet, options.skip_incomplete
    return Schema(headers, optional, *how)


def origin(path: Any, table: Table) -> dict[str, Any]:
    """Return the table's name, and the columns that are used and not used."""
    used = {kind: [table.schema.columns[role] for role in table.parts(kind)] for kind in _ROLES}
    return {
        "log": Path(path).name if isinstance(path, str | os.PathLike) else "a table",
        "columns": {kind: own if own[1:] else own[0] for kind, own in used.items() if own},
        "unused_columns": table.unused,
    }


def check_roles(table: Table, known: Any) -> None:
    """Raise an error that lists the columns which are needed and were not named."""
    needed = ["max_action", "min_action", "reward"]
    if known is not None and known.n_states is None:
        raise ValueError("The game must have finitely many states, and a column must name them.")
    has_states = "next_state" in table.columns or (known is not None and known.n_states > 1)
    if has_states and "covariates" not in table.columns:
        needed.append("state")
    if missing := [f"{role}=" for role in needed if role not in table.columns]:
        guessed = table.schema.optional & {"count"} & table.columns.keys()
        unused = [*(table.schema.columns[role] for role in guessed), *table.unused]
        free = ", ".join(f"{header!r:.60}" for header in unused[:30]) or "no other column"
        raise ValueError(f"Name the log's columns: {', '.join(missing)}. Choose from: {free}.")


def filtering(table: Table, filters: Sequence[Condition]) -> dict[str, Any]:
    """Return provenance that records the filters, and any filtered column that is an outcome."""
    headers = table.schema.columns
    outcomes = {headers[role] for kind in _OUTCOMES for role in table.parts(kind)}
    chosen_by = sorted(outcomes & {headers[role] for role in table.parts("where")})
    notes = {"where": list(map(str, filters)), "chosen_by_outcome": chosen_by}
    return {name: note for name, note in notes.items() if note}
