"""Policies as files of arrays and JSON, which run no code when they are read.

A plain table is stored as one array. Any other policy is stored as its `record()`: nested dicts and
lists of arrays and plain values, in which the key "form" names one of the classes below.
"""

from pkgutil import resolve_name
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mg_envs._support.storage import Header, PathLike, read_arrays, write_arrays

FORMAT_VERSION = 3
"""Version 2 added labels, and version 3 records. A file of plain tables is written as version 2."""

Record: TypeAlias = dict[str, Any]

_READERS = {
    "table": "mg_envs.policies.tabular:TabularPolicy",
    "observing table": "mg_envs.policies.observing:ObservingTable",
    "observing points": "mg_envs.policies.observing:ObservingPoints",
    "regressed": "mg_agents.algorithms.offline.stored:Reader",
}


def write_policies(path: PathLike, kind: str, policies: dict[str, Any]) -> None:
    """Write policies under their names, atomically. A lone policy is named "table"."""
    arrays: dict[str, NDArray[Any]] = {}
    header: Header = {}
    for name, policy in policies.items():
        record = record_of(policy)
        if record["form"] == "table":
            arrays[name] = record["table"]
            labels = {"states": record["states"], "actions": record["actions"]}
            header |= labels if name == "table" else {name: labels}
        else:
            header.setdefault("records", {})[name] = _without_arrays(record, arrays)
    write_arrays(path, kind, FORMAT_VERSION if "records" in header else 2, arrays, header)


def read_policies(path: PathLike, kind: str, features: dict[str, Any]) -> list[Any]:
    """Read the policies named by the keys of `features`. Its values are as in `Policy.load`."""
    arrays, header = read_arrays(path, kind, FORMAT_VERSION)
    policies = []
    for name, given in features.items():
        try:
            if name in header.get("records", {}):
                record = _with_arrays(header["records"][name], arrays)
            else:
                labels = header if name == "table" else header.get(name, {})
                record = {**labels, "form": "table", "table": arrays[name]}
            policies.append(restored(record, given))
        except KeyError as error:
            raise ValueError(f"{path} is not a whole {kind} file: it lacks {error}.") from None
    return policies


def record_of(policy: object) -> Record:
    """Return a policy's record, if it has one."""
    if not hasattr(policy, "record"):
        raise TypeError(
            f"A {type(policy).__name__} is code, which a policy file cannot hold. Save "
            "`tabulate(game, policies)` instead."
        )
    return dict(policy.record())


def restored(record: Record, features: object) -> Any:
    """Return the policy that a record describes."""
    return resolve_name(_READERS[record["form"]]).from_record(record, features)


def _without_arrays(tree: Any, arrays: dict[str, NDArray[Any]]) -> Any:
    if isinstance(tree, np.ndarray):
        arrays[name := f"array{len(arrays)}"] = tree
        return {"array": name}
    if isinstance(tree, dict):
        return {key: _without_arrays(inner, arrays) for key, inner in tree.items()}
    return [_without_arrays(inner, arrays) for inner in tree] if isinstance(tree, list) else tree


def _with_arrays(tree: Any, arrays: dict[str, NDArray[Any]]) -> Any:
    if isinstance(tree, dict):
        if tree.keys() == {"array"}:
            return arrays[tree["array"]]
        return {key: _with_arrays(inner, arrays) for key, inner in tree.items()}
    return [_with_arrays(inner, arrays) for inner in tree] if isinstance(tree, list) else tree
