"""One policy for each player."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, Self, TypeAlias

from mg_envs._support.storage import PathLike
from mg_envs.policies.files import read_policies, write_policies
from mg_envs.policies.policy import Policy
from mg_envs.spec.players import PLAYERS, Player, other


@dataclass(frozen=True)
class PolicyPair:
    """One policy for each player. It can be indexed, as in `pair["max"]`, and unpacked."""

    max: Policy
    min: Policy

    def __post_init__(self) -> None:
        for policy, player in ((self.max, "max"), (self.min, "min")):
            if not hasattr(policy, "probabilities"):
                raise TypeError(
                    f"The {player} policy is a {type(policy).__name__}, which has no "
                    "`probabilities(step, states)`. Wrap a table in `TabularPolicy`, and a "
                    "Stable-Baselines3 model in `mg_agents.SB3Policy`."
                )

    @classmethod
    def of(cls, source: "Policies") -> "PolicyPair":
        """Return a pair, a (max, min) tuple, or a solution's or agent's policies as a pair."""
        pair = getattr(source, "policies", source)
        if isinstance(pair, PolicyPair):
            return pair
        if isinstance(pair, tuple | list) and len(pair) == 2:
            return cls(*pair)
        raise TypeError(
            f"Expected a PolicyPair(max, min), got a {type(source).__name__}. To score one "
            "player's policy or model alone, use `mg_agents.exploitability`."
        )

    def __getitem__(self, player: Player) -> Policy:
        return self.max if other(player) == "min" else self.min

    def __iter__(self) -> Iterator[Policy]:
        return iter((self.max, self.min))

    def save(self, path: PathLike) -> None:
        """Write both policies to one `.npz` file, atomically. It holds no code."""
        write_policies(path, "policy pair", dict(zip(PLAYERS, self, strict=True)))

    @classmethod
    def load(cls, path: PathLike, features: object = None) -> Self:
        """Read a file that `save` wrote.

        If the policies use your own feature function or transformer, pass it as `features`, or pass
        a tuple with one for each player. If they use their game's features, pass the game.
        """
        each = features if isinstance(features, tuple) else (features, features)
        return cls(*read_policies(path, "policy pair", dict(zip(PLAYERS, each, strict=True))))


class HasPolicies(Protocol):
    """A solution, or an agent."""

    @property
    def policies(self) -> PolicyPair: ...


Policies: TypeAlias = PolicyPair | HasPolicies | Sequence[Policy]
"""Whatever `PolicyPair.of` takes."""
