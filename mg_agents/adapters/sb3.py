"""Exact scores for a Stable-Baselines3 model."""

from typing import Any

from mg_envs.envs.sb3_policy import SB3Policy, is_sb3_model
from mg_envs.envs.single_agent import Opponent, as_policy
from mg_envs.envs.unwrapping import game_of, side_of
from mg_envs.exact.values import best_response, solve
from mg_envs.models.game import GameLike
from mg_envs.policies import Player, other
from mg_envs.policies.pool import Pool

__all__ = ["SB3Policy", "exploitability"]


def exploitability(
    env: GameLike,
    policy: Opponent,
    player: Player | None = None,
    *,
    nash_value: float | None = None,
) -> float:
    """Return exactly how far a policy falls short of the game's value against its best reply.

    The two players' exploitabilities add up to their duality gap.

    Args:
        env: a finite game, or any environment of it.
        policy: a policy or a Stable-Baselines3 model. A `Pool` or a list is scored against a best
            reply that infers the member from the play so far.
        player: whose policy it is. The default is the model's side, or else the side of `env`.
        nash_value: `solve(game).value`. Passing it saves solving the game at each call.
    """
    game = game_of(env)
    pool = Pool.of(policy).map(
        lambda member: SB3Policy(member, env, player) if is_one_sided(member) else member
    )
    made_for = {getattr(member, "player", None) for member in pool.members} - {None}
    side: Any = player or (" and ".join(sorted(map(str, made_for))) or side_of(env))
    if side not in ("max", "min"):
        raise ValueError(f'The policy\'s side is {side!r}. Pass player="max" or player="min".')
    worst = best_response(game, pool.map(lambda one: as_policy(game, one, side)), other(side)).value
    value = solve(game).value if nash_value is None else nash_value
    return max(value - worst if side == "max" else worst - value, 0.0)


def is_one_sided(member: object) -> bool:
    """Return whether this is a Stable-Baselines3 model of one side. `NashDQN` holds both."""
    return is_sb3_model(member) and not hasattr(member, "policies")
