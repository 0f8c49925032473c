"""Look beneath other libraries' wrappers and vector environments."""

from typing import Any

from mg_envs.models.game import Game, GameLike, as_game


def beneath(env: object) -> list[Any]:
    """Return the unwrapped environment, or each unwrapped copy if it holds a list of `envs`."""
    base = getattr(env, "unwrapped", env)
    return [getattr(copy, "unwrapped", copy) for copy in getattr(base, "envs", [base])]


def attribute_of(env: object, name: str) -> Any:
    """Return an attribute of the first copy, even from another process, or None if it has none."""
    copy = beneath(env)[0]
    if hasattr(copy, "remotes"):  # Stable-Baselines3's SubprocVecEnv
        return copy.get_attr(name, 0)[0] if copy.has_attr(name) else None
    return getattr(copy, name, None)


def game_of(env: GameLike) -> Game:
    """Return the game beneath an environment. Unlike `as_game`, this looks into its copies too."""
    simulated = getattr(attribute_of(env, "simulator"), "env", None)
    return as_game(attribute_of(env, "game") or simulated or env)


def side_of(holder: object) -> Any:
    """Return the side that a single-agent environment or a model plays, or None if it has none."""
    actions = getattr(holder, "single_action_space", None) or getattr(holder, "action_space", None)
    return getattr(actions, "player", None)
