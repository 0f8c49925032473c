"""The description of a sweep: its games, agents, behaviours, sizes and seeds."""

import hashlib
import inspect
import itertools
import sys
import tomllib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np

from mg_agents.experiments.entries import Entry, Given, as_json, check_count, expand, resolve
from mg_agents.experiments.measures import MEASURES, Measure
from mg_agents.experiments.sources import RELEASE, source_digest
from mg_envs._support.checks import unknown_name, whole_number
from mg_envs._support.storage import PathLike
from mg_envs._support.text import printable
from mg_envs.recording.behaviours import NAMED

T = TypeVar("T")
OneOrMore: TypeAlias = T | Sequence[T]

_LARGEST = 2**63 - 1


@dataclass(frozen=True)
class Run:
    """The unit of work: one fit to one dataset, or one online agent measured at each size."""

    sweep: str
    game: Entry
    agent: Entry
    behaviour: str | None
    episodes: tuple[int, ...]
    seed: int
    measures: dict[str, Measure]

    @property
    def key(self) -> str:
        """A digest of the settings that decide the numbers. Labels are not among them."""
        game, agent = ((entry.name, entry.arguments) for entry in (self.game, self.agent))
        settings = game, agent, self.behaviour, self.episodes, self.seed, sorted(self.measures)
        return hashlib.sha256(as_json(settings).encode()).hexdigest()[:20]

    @property
    def targets(self) -> list[Callable[..., Any]]:
        """The classes and functions that the run calls."""
        return [self.game.factory, self.agent.factory, *self.measures.values()]

    @property
    def code(self) -> str:
        """The library's release, and digests of the user's games, agents and measures."""
        return "+".join([RELEASE, *self._digests(verbatim=False)])

    def made_by(self, code: str) -> bool:
        """Return whether a stored `code` is this run's. 0.1.0 stored digests of whole files."""
        library, *own = code.split("+")
        in_first_format = len(library) == 16 and "." not in library
        return own == self._digests(verbatim=True) if in_first_format else code == self.code

    def _digests(self, verbatim: bool) -> list[str]:
        return sorted({source_digest(target, verbatim) for target in self.targets} - {""})


class Sweep:
    """Every combination of a game, an agent, a behaviour, a number of episodes and a seed.

    Args:
        games, agents: each a built-in name, an import path "module:Name", a class or function, or
            a dictionary with one of those under "name" and, optionally, "label", "arguments" and
            "grid" (a list of values for each argument).
        episodes: the sizes of the datasets, or the points at which an online agent is measured.
        seeds: a count, or a list. A seed draws the game (unless its arguments fix `seed`), the
            data and the agent's choices, so agents meet the same games and the same data.
        behaviours: how offline data is collected, by the names that `collect` takes.
        measures: further figures to record, by name or as functions of a `Trial`.
        name: fills the column `sweep`, to distinguish sweeps that are run together.

    Raises:
        ValueError: for an unknown name or argument, a repeated entry, or over 1,000,000 runs.
    """

    def __init__(
        self,
        *,
        games: OneOrMore[Given],
        agents: OneOrMore[Given],
        episodes: OneOrMore[int],
        seeds: OneOrMore[int] = 5,
        behaviours: OneOrMore[str] = "uniform",
        measures: OneOrMore[str | Measure] = (),
        name: str = "",
    ) -> None:
        if not isinstance(name, str):
            raise ValueError(f"name is {name!r}, expected text.")
        self.name = name
        self.games, self.agents = _entries("game", games), _entries("agent", agents)
        self.episodes = sorted(_numbers("episodes", episodes, least=1))
        if not isinstance(seeds, Iterable) or isinstance(seeds, str):
            check_count(count := whole_number("seeds", seeds))
            seeds = range(count)
        self.seeds = _numbers("seeds", seeds, least=0)
        self.behaviours = _listed("behaviours", behaviours)
        for behaviour in self.behaviours:
            if not isinstance(behaviour, str) or behaviour not in NAMED:
                raise unknown_name("behaviour", behaviour, NAMED)
        _check_distinct("behaviours", self.behaviours)
        given = _listed("measures", measures, least=0)
        self.measures = dict(resolve("measure", measure, MEASURES) for measure in given)
        check_count(len(self))

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a TOML file whose keys are the arguments above.

        Modules beside the file become importable. Those that it names are imported, so run only
        sweep files that you trust.
        """
        try:
            settings = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{path} is not valid TOML in UTF-8: {error}") from None
        if (folder := str(Path(path).resolve().parent)) not in sys.path:
            sys.path.append(folder)
        try:
            parameters = inspect.signature(cls).parameters
            for key in settings:
                if key not in parameters:
                    raise unknown_name("key", key, parameters)
            for key, parameter in parameters.items():
                if key not in settings and parameter.default is parameter.empty:
                    raise ValueError(f"{key} is missing. Put `{key} = [...]` above any [[table]].")
            return cls(**settings)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{path}: {printable(str(error))}") from error

    def __len__(self) -> int:
        """Return the number of runs."""
        datasets = len(self.behaviours) * len(self.episodes)
        per_game = sum(datasets if agent.offline else 1 for agent in self.agents)
        return len(self.games) * per_game * len(self.seeds)

    def runs(self) -> Iterator[Run]:
        """Yield the runs seed by seed, so that an interrupted sweep has some of everything."""
        for seed, game, agent in itertools.product(self.seeds, self.games, self.agents):
            if agent.offline:
                for behaviour, size in itertools.product(self.behaviours, self.episodes):
                    yield Run(self.name, game, agent, behaviour, (size,), seed, self.measures)
            else:
                yield Run(self.name, game, agent, None, tuple(self.episodes), seed, self.measures)


def _listed(name: str, given: Any, least: int = 1) -> list[Any]:
    if isinstance(given, str | Mapping) or not isinstance(given, Sequence | np.ndarray):
        return [given]
    check_count(len(given))
    if len(given) < least:
        raise ValueError(f"{name} is empty, expected at least one entry.")
    return list(given)


def _numbers(name: str, given: Any, least: int) -> list[int]:
    numbers = [whole_number(f"{name}[{i}]", n, least) for i, n in enumerate(_listed(name, given))]
    if max(numbers) > _LARGEST:
        raise ValueError(f"{name} holds a number past the limit of {_LARGEST:,}.")
    _check_distinct(name, numbers)
    return numbers


def _entries(kind: str, given: Any) -> list[Entry]:
    entries: list[Entry] = []
    for i, item in enumerate(_listed(f"{kind}s", given)):
        try:
            entries += expand(kind, item)
        except ValueError as error:
            raise ValueError(f"{kind}s[{i}]: {error}") from error
        check_count(len(entries))
    _check_distinct(f"{kind}s", [entry.label for entry in entries])
    return entries


def _check_distinct(name: str, values: list[Any]) -> None:
    value, count = Counter(values).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{name} lists {value!r} {count} times. Each must differ from the others.")
