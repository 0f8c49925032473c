"""The two players."""

from typing import Literal, TypeAlias

from mg_envs._support.checks import unknown_name

Player: TypeAlias = Literal["max", "min"]

PLAYERS: tuple[Player, Player] = ("max", "min")


def other(player: Player) -> Player:
    """Return the opponent of `player`."""
    if player not in PLAYERS:
        raise unknown_name("player", player, PLAYERS)
    return "min" if player == "max" else "max"


def sign_of(player: Player) -> int:
    """Return the factor, 1 or -1, that turns the max player's reward into `player`'s own."""
    return 1 if other(player) == "min" else -1
