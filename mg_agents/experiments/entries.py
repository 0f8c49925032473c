"""A game or an agent of a sweep, with its arguments."""

import inspect
import itertools
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np

import mg_agents
from mg_agents.experiments.deep import SweptNashDQN
from mg_envs._support.checks import unknown_name
from mg_envs.envs.parallel import make
from mg_envs.games.registry import check_arguments, game_factory, game_ids, make_game

AGENTS = (
    "PMVI", "PosteriorMinimax", "PlugInMinimax", "BehaviourCloning", "KernelCCEVTR",
    "KernelCCEVTRPlus", "NeuralCCEVTR", "OptimisticMinimaxVI", "MinimaxQ", "NoDataMinimax",
    "ActiveMinimax", "NeuralPMVI",
)  # fmt: skip
MAX_RUNS = 1_000_000

Factory: TypeAlias = Callable[..., Any]
Given: TypeAlias = str | Factory | Mapping[str, Any]
"""A name, an import path, a class or function, or a table with one of those under "name"."""

_KEYS = ("name", "label", "arguments", "grid")


@dataclass(frozen=True)
class Entry:
    """One point of a grid: `factory(**arguments)`, which results and plots call `label`."""

    name: str
    label: str
    factory: Factory
    arguments: dict[str, Any]

    @property
    def offline(self) -> bool:
        """Whether this is an agent that is fitted to a dataset."""
        return hasattr(self.factory, "fit")

    def build(self, *positional: Any, seed: int) -> Any:
        """Call the factory, with `seed` if it takes one and the arguments do not fix it."""
        seeded = {"seed": seed} if "seed" in _parameters(self.factory) else {}
        call = self.factory
        if self.name in game_ids():
            call = partial(make if "reveal_rewards" in self.arguments else make_game, self.name)
        # The arguments are copied, so that a run that changes them cannot affect the next.
        return call(*positional, **{**seeded, **json.loads(as_json(self.arguments))})


def expand(kind: str, given: Given) -> list[Entry]:
    """Check a "game" or an "agent", and return an entry for each point of its grid."""
    table = given if isinstance(given, Mapping) else {"name": given}
    for key in table:
        if key not in _KEYS:
            error = unknown_name("key", key, _KEYS)
            raise ValueError(f"{error} The {kind}'s own settings go in `arguments` or `grid`.")
    name, factory = resolve(kind, table.get("name"), _built_in(kind))
    fixed, grid = _settings(table, "arguments"), _settings(table, "grid")
    for key, values in grid.items():
        if not isinstance(values, list) or not values:
            raise ValueError(f"grid.{key} is {values!r}, expected a nonempty list of values.")
        if key in fixed:
            raise ValueError(f"{key!r} is in both `arguments` and `grid`. Keep one.")
    check_count(math.prod(map(len, grid.values())))
    _check_call(kind, name, factory, {**fixed, **grid})
    if not isinstance(label := table.get("label", ""), str):
        raise ValueError(f"label is {label!r}, expected text.")
    entries = []
    for values in itertools.product(*grid.values()):
        point = dict(zip(grid, values, strict=True))
        arguments = _with_none({**fixed, **point})
        shown = ", ".join(f"{k}={v!r}" for k, v in (point if label else arguments).items())
        title = label or name.rpartition(":")[2]
        if shown:
            title += f" ({shown})" if label else f"({shown})"
        entries.append(Entry(name, title, factory, arguments))
    return entries


def resolve(kind: str, given: Any, built_in: Mapping[str, Factory]) -> tuple[str, Factory]:
    """Return the name that results record, and the class or function."""
    if getattr(given, "__module__", None) == "mg_agents.adapters.nash_dqn.model":
        given = "NashDQN"  # The class takes Stable-Baselines3's arguments, so it needs a wrapper.
    factory = _find(kind, given, built_in) if isinstance(given, str) else given
    if not callable(factory):
        raise ValueError(
            f"The {kind}'s name is {given!r}, expected a name such as {next(iter(built_in))!r}, "
            f"an import path 'module:Name', or the class or function that makes the {kind}."
        )
    if names := [name for name in built_in if built_in[name] is factory]:
        return names[0], factory
    # Two closures of one name can behave differently.
    if "<" in getattr(factory, "__qualname__", "<") or inspect.ismethod(factory):
        raise ValueError(
            f"{factory!r} has no import path, so a resumed sweep could not recognise it. Define it "
            "at the top level of a module or script, and pass its settings in `arguments`."
        )
    return f"{factory.__module__}:{factory.__qualname__}", factory


def _find(kind: str, name: str, built_in: Mapping[str, Factory]) -> Factory:
    if name in built_in:
        return built_in[name]
    module, colon, attribute = name.partition(":")
    if not colon or not all(part.isidentifier() for part in module.split(".")):
        error = unknown_name(kind, name, built_in)
        raise ValueError(f"{error} Name your own by its import path, as 'module:Name'.")
    try:
        found = import_module(module)
    except Exception as error:
        raise ValueError(
            f"The {kind} {name!r} cannot be imported ({type(error).__name__}: {error}). Its module "
            "must be installed, or lie beside the sweep file."
        ) from error
    if not hasattr(found, attribute):
        raise unknown_name(f"{kind} in {module}:", attribute, dir(found))
    return getattr(found, attribute)


@cache
def _built_in(kind: str) -> dict[str, Factory]:
    if kind == "game":
        # Alone among the simulators, this one has a finite game in which gaps can be measured.
        return {id: game_factory(id) for id in (*game_ids(), "ContinuousMixture-v0")}
    return {name: getattr(mg_agents, name) for name in AGENTS} | {"NashDQN": SweptNashDQN}


def check_count(runs: int) -> None:
    """Refuse a sweep that is too large, before it is expanded."""
    if runs > MAX_RUNS:
        raise ValueError(f"That makes {runs:,} runs, past the limit of {MAX_RUNS:,}. Split it up.")


def as_json(value: Any) -> str:
    """Return settings as JSON with sorted keys, so that equal settings give equal text."""
    return json.dumps(value, sort_keys=True, default=_plain)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic | range):
        return np.asarray(value).tolist()
    raise TypeError(f"{value!r:.60} is not a number, text, boolean, list or table")


def _settings(table: Mapping[str, Any], key: str) -> dict[str, Any]:
    settings = table.get(key, {})
    if not isinstance(settings, Mapping):
        raise ValueError(f"{key} is {settings!r}, expected a table such as {{horizon = ...}}.")
    try:
        return json.loads(json.dumps(dict(settings), default=_plain))
    except TypeError as error:
        raise ValueError(f"{key} cannot be stored with the results: {error}.") from None


def _with_none(arguments: dict[str, Any]) -> dict[str, Any]:
    """Turn `horizon = "none"` into None, which TOML cannot express."""
    return arguments | {"horizon": None} if arguments.get("horizon") == "none" else arguments


def _check_call(kind: str, name: str, factory: Factory, given: dict[str, Any]) -> None:
    if kind == "agent" and not (hasattr(factory, "fit") or hasattr(factory, "learn")):
        raise ValueError(
            f"{name} is not a class with a method `fit` (offline) or `learn` (online)."
        )
    known = _parameters(factory)
    if kind == "game" and name in game_ids():
        own = {key: value for key, value in given.items() if key != "reveal_rewards"}
        return check_arguments(name, _with_none(own))
    if "**" not in known:
        for key in given:
            if key not in known:
                raise unknown_name(f"argument of {name}:", key, known[kind == "agent" :])
    try:
        seeded = {"seed": 0} if "seed" in known else {}
        inspect.signature(factory).bind(*["env"] * (kind == "agent"), **{**seeded, **given})
    except TypeError as error:
        raise ValueError(f"{name} cannot be called with these arguments: {error}.") from None


def _parameters(factory: Factory) -> list[str]:
    """Return the names that `factory` takes, and "**" if it takes any.

    A class's `**options` are taken to go to its base class, unless that has no constructor.
    """
    constructors = [b for b in getattr(factory, "__mro__", ())[1:-1] if "__init__" in vars(b)]
    names: list[str] = []
    for target in (factory, *constructors):
        parameters = inspect.signature(target).parameters.values()
        names += [p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
        if all(p.kind is not p.VAR_KEYWORD for p in parameters):
            return names
    return [*names, "**"]
