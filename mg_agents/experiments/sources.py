"""Digests of the user's code, which show whether it has changed since a run was made."""

import ast
import builtins
import hashlib
import inspect
import sys
import uuid
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any

RELEASE = version("markov-games")


@cache
def source_digest(target: Callable[..., Any], verbatim: bool = False) -> str:
    """Return a digest of the package or file that defines `target`, and the files it uses nearby.

    Comments, docstrings and layout count only if `verbatim`. It is empty for the library's own
    code. Code without a file, as in a notebook, gets a new digest for each definition.
    """
    package = _package(target)
    if package.__name__ in ("mg_envs", "mg_agents"):
        return ""
    if not (files := _files(package)):
        return uuid.uuid4().hex[:16]
    pending = [] if hasattr(package, "__path__") else [package]
    while pending:
        for value in list(vars(pending.pop()).values()):
            defined = inspect.isclass(value) or inspect.isfunction(value)
            module = sys.modules.get(value.__module__) if defined else value
            if inspect.ismodule(module) and not hasattr(module, "__path__"):
                for path in _files(module):
                    if path.parent == files[0].parent and path not in files:
                        files.append(path)
                        pending.append(module)
    texts = [path.read_bytes().replace(b"\r\n", b"\n") for path in files[:1] + sorted(files[1:])]
    return hashlib.sha256(b"\0".join(texts if verbatim else map(_bare, texts))).hexdigest()[:16]


def is_imported(target: Callable[..., Any]) -> bool:
    """Return whether a worker imports `target`, rather than being sent a script's own code."""
    return target.__module__ != "__main__" and _package(target) is not builtins


def _package(target: Callable[..., Any]) -> ModuleType:
    return sys.modules.get(target.__module__.partition(".")[0], builtins)


def _files(module: ModuleType) -> list[Path]:
    if folders := vars(module).get("__path__"):
        return sorted(path for folder in folders for path in Path(folder).rglob("*.py"))
    path = Path(vars(module).get("__file__") or "")
    return [path.resolve()] if path.is_file() else []


def _bare(source: bytes) -> bytes:
    """Return the source without its comments, docstrings and layout."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # A package may hold a file that is never imported.
        return source
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [
                s for s in body if not (type(s) is ast.Expr and type(s.value) is ast.Constant)
            ]
    return ast.unparse(tree).encode(errors="backslashreplace")
