"""The ids of the catalogue. A game's module loads only when the game is made."""

import inspect
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

from mg_envs._support.checks import unknown_name

if TYPE_CHECKING:
    from mg_envs.models.game import Game

NAMESPACE = "mg_envs"

CATALOGUE = {
    "Soccer-v0": "soccer:soccer",
    "Goofspiel-v0": "goofspiel:goofspiel",
    "OshiZumo-v0": "oshi_zumo:oshi_zumo",
    "Pursuit-v0": "pursuit:pursuit",
    "Inspection-v0": "inspection:inspection",
    "BigMatch-v0": "big_match:big_match",
    "RockPaperScissors-v0": "named_matrices:rock_paper_scissors",
    "MatchingPennies-v0": "named_matrices:matching_pennies",
    "ONeill-v0": "named_matrices:oneill",
    "Blotto-v0": "blotto:blotto",
    "Matrix-v0": "matrix:matrix",
    "RandomTabular-v0": "random_tabular:random_tabular",
    "Ring-v0": "ring:ring",
    "RandomLinear-v0": "random_linear:random_linear",
    "CoveragePair-v0": "coverage_pair:coverage_pair",
    "HardOffline-v0": "hard_offline:hard_offline",
    "LinearMixture-v0": "linear_mixture:linear_mixture",
    "KernelMixture-v0": "kernel_mixture:kernel_mixture",
    "MisspecifiedMixture-v0": "misspecified_mixture:misspecified_mixture",
    "MisleadingMixture-v0": "misleading_mixture:misleading_mixture",
    "HardMixture-v0": "hard_mixture:hard_mixture",
    "TurnBasedMixture-v0": "turn_based_mixture:turn_based_mixture",
    "ContinuousLinear-v0": "continuous_linear:continuous_linear",
}
"""Each id's factory, as `module:function` under `mg_envs.games`."""

SIMULATORS = {
    "ContinuousPursuit-v0": "continuous_pursuit:ContinuousPursuit",
    "ContinuousMixture-v0": "continuous_mixture:ContinuousMixture",
}
"""The games that exist only as environments, since their states cannot be listed."""

_BUILT_ON_A_HORIZON = ("hard_offline", "hard_mixture")


def game_ids(simulators: bool = False) -> list[str]:
    """Return the ids of the games that can be solved exactly, or with `simulators` all ids."""
    return [*CATALOGUE, *(SIMULATORS if simulators else ())]


def is_simulator(id: object) -> bool:
    """Return whether this is the id of a game that can only be played, and not solved exactly."""
    return isinstance(id, str) and id.removeprefix(f"{NAMESPACE}/") in SIMULATORS


def game_factory(id: str) -> Callable[..., Any]:
    """Return the function that builds a game. The id may start with "mg_envs/"."""
    entry = (CATALOGUE | SIMULATORS).get(str(id).removeprefix(f"{NAMESPACE}/"))
    if entry is None:
        raise unknown_name("game", id, game_ids(simulators=True))
    module, function = entry.split(":")
    return getattr(import_module(f"mg_envs.games.{module}"), function)


def game_arguments(id: str) -> dict[str, Any]:
    """Return a game's own arguments and their defaults."""
    parameters = inspect.signature(game_factory(id)).parameters.values()
    return {p.name: p.default for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD}


def check_arguments(id: str, arguments: dict[str, Any]) -> None:
    """Refuse an unknown id or argument, with the nearest valid name, without building the game."""
    known = {"discount", *_parameters(id)}
    for name, value in arguments.items():
        if name not in known and not (name == "horizon" and value is None):
            raise unknown_name(f"argument of {id}:", name, sorted(known))


def make_game(id: str, **arguments: Any) -> "Game":
    """Return a game of the catalogue, such as `make_game("Soccer-v0", horizon=50)`.

    `arguments` are the game's own. Each game also takes `discount`, and most become open-ended with
    `horizon=None`. An unknown id or argument raises a ValueError that suggests the nearest one.
    """
    from mg_envs.models.sealed import finished

    check_arguments(id, arguments)
    if is_simulator(id):
        raise ValueError(
            f"{id} has real-valued states, so it has no tables and no exact solution. "
            "`mg_envs.make` gives it as an environment, to play and to learn from."
        )
    settings = ", ".join(f"{name}={value!r:.60}" for name, value in arguments.items())
    name = id.removeprefix(f"{NAMESPACE}/") + (f"({settings})" if settings else "")
    return finished(_build(id, arguments), name=name)


def _parameters(id: str) -> set[str]:
    from mg_envs.models.options import GameOptions

    takes_options = "options" in inspect.signature(game_factory(id)).parameters
    return {*game_arguments(id), *(GameOptions.__optional_keys__ if takes_options else ())}


def _build(id: str, arguments: dict[str, Any]) -> "Game":
    """Call a game's factory. Then apply `discount` and `horizon=None`, if it cannot itself."""
    from mg_envs.models.game import retimed

    factory, defaults = game_factory(id), game_arguments(id)
    open_ended = arguments.get("horizon", 1) is None
    # Without a discount, a factory's own None stands for its default horizon.
    plain = "discount" not in arguments and (not open_ended or defaults.get("horizon", 1) is None)
    if plain or "discount" in _parameters(id):
        return factory(**arguments)
    discount = arguments.pop("discount", 1.0)
    if open_ended and factory.__name__ in _BUILT_ON_A_HORIZON:
        raise ValueError(
            f"{id} cannot be open-ended: it is built for a number of steps, and its rules differ "
            "from step to step. Pass a whole number as horizon=."
        )
    if open_ended:
        # The rules of a game of one step serve at every step.
        del arguments["horizon"]
        arguments |= {"horizon": 1} if "horizon" in defaults else {}
    game = factory(**arguments)
    return retimed(game, None if open_ended else game.horizon, discount)
