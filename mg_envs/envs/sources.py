"""Tell apart the ways in which a user can give an environment, and build one from any of them."""

from collections.abc import Callable
from typing import Any, TypeAlias

from pettingzoo import AECEnv, ParallelEnv

from mg_envs._support.checks import behind
from mg_envs.envs.actors import is_function
from mg_envs.envs.episode import step_limit
from mg_envs.envs.parallel import GameEnv, make
from mg_envs.envs.unwrapping import game_of
from mg_envs.foreign.simulator import TwoPlayerEnv
from mg_envs.games.continuous_pursuit import ContinuousPursuit
from mg_envs.games.registry import is_simulator
from mg_envs.models.game import Game, GameLike
from mg_envs.policies.pool import Pool

Source: TypeAlias = TwoPlayerEnv | Callable[..., TwoPlayerEnv] | str
"""An environment, a function that makes one, or an id."""


def is_foreign(env: object) -> bool:
    """Return whether `env` is a PettingZoo environment that has no finite `Game` beneath it."""
    return isinstance(env, ParallelEnv | AECEnv) and not isinstance(behind(env, "game"), Game)


def is_simulated(source: object, opponent: object = None) -> bool:
    """Return whether a single-agent view of `source` has to step a two-player environment.

    Only a finite game can be stepped from its tables, and only if no opponent is a function.
    """
    asked = any(map(is_function, Pool.of(opponent).members))
    return asked or is_foreign(source) or callable(source) or is_simulator(source)


def made(source: Source | GameLike, limit: int | None = None, /, **arguments: Any) -> TwoPlayerEnv:
    """Return the two-player environment of `source`, built with `arguments` if need be.

    A finite game that is given as a game or an id gets `limit` in place of its default step limit.
    """
    built = isinstance(source, ParallelEnv | AECEnv)
    if arguments.get("render_mode") in (None, built and getattr(source, "render_mode", None)):
        arguments.pop("render_mode", None)
    if isinstance(source, ParallelEnv | AECEnv):
        if arguments:
            raise TypeError(f"Unexpected arguments {list(arguments)}: {source} is already built.")
        return source
    if callable(source):
        return source(**arguments)
    env = (
        make(source, **arguments)
        if isinstance(source, str)
        else GameEnv(game_of(source), **arguments)
    )
    if limit and isinstance(env, GameEnv):
        env.running.limit = step_limit(env.game, "the step limit", limit)
    return env


def discount_of(env: TwoPlayerEnv, default: float = 1.0) -> float:
    """Return the discount of one of this library's games, and `default` for any other."""
    game = behind(env, "game")
    game = game if isinstance(game, Game) else env.unwrapped
    return game.discount if isinstance(game, Game | ContinuousPursuit) else default
