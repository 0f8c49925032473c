"""Behaviours: the policies that play while a dataset is collected."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from mg_envs._support.arrays import Seed
from mg_envs._support.checks import positive, unknown_name
from mg_envs.exact.values import solve
from mg_envs.models.game import Game, GameLike, as_game
from mg_envs.models.tables import policy_table
from mg_envs.policies import (
    Player,
    Policies,
    PolicyPair,
    TabularPolicy,
    as_tabular,
    uniform_policies,
    uniform_table,
)


@dataclass(frozen=True)
class Behaviour:
    """Several pairs of policies, of which one plays each episode in `collect`.

    Attributes:
        pairs: the pairs of policies.
        name: what the dataset's provenance calls the behaviour.
        in_turn: whether the pairs take turns. By default one is drawn at random for each episode.
    """

    pairs: Sequence[PolicyPair]
    name: str = "own policies"
    in_turn: bool = False

    def __post_init__(self) -> None:
        if not self.pairs:
            raise ValueError("A behaviour needs at least one pair of policies.")


Played: TypeAlias = str | Policies | Behaviour | None
"""A behaviour's name, a pair of policies or a `Behaviour`. None is uniform play."""


def epsilon_equilibrium(game: GameLike, epsilon: float = 0.1) -> Behaviour:
    """Return equilibrium play in which each move is uniformly random with chance `epsilon`."""
    if not 0 <= epsilon <= 1:
        raise ValueError(f"epsilon is {epsilon!r}, expected a number from 0 to 1.")
    game = as_game(game)
    nash = solve(game).policies

    def blended(player: Player) -> TabularPolicy:
        table = (1 - epsilon) * policy_table(game, nash[player], player)
        return as_tabular(game, player, table + epsilon * uniform_table(game, player))

    return Behaviour([PolicyPair(blended("max"), blended("min"))], f"epsilon={epsilon:g}")


def unilateral(game: GameLike) -> Behaviour:
    """Return the behaviour in which one player plays the equilibrium and the other uniformly.

    Which player does which is drawn at random for each episode.
    """
    nash, uniform = solve(game).policies, uniform_policies(as_game(game))
    pairs = [PolicyPair(nash.max, uniform.min), PolicyPair(uniform.max, nash.min)]
    return Behaviour(pairs, "unilateral")


def skewed(game: GameLike, concentration: float = 0.3, seed: Seed = None) -> Behaviour:
    """Return random policies, with each state's strategy drawn from a symmetric Dirichlet.

    A smaller `concentration` makes the strategies more uneven.
    """
    positive("concentration", concentration)
    game, rng = as_game(game), np.random.default_rng(seed)

    def drawn(player: Player) -> TabularPolicy:
        table = uniform_table(game, player)
        # The floor keeps a row from underflowing to all zeros at a tiny concentration.
        table *= np.maximum(rng.gamma(concentration, size=table.shape), 1e-300)
        return as_tabular(game, player, table / table.sum(axis=2, keepdims=True))

    return Behaviour([PolicyPair(drawn("max"), drawn("min"))], f"skewed({concentration:g})")


def predetermined(game: GameLike, cells: Iterable[tuple[int, int]] | None = None) -> Behaviour:
    """Return the behaviour that opens with each of `cells` in turn, and then plays uniformly.

    `cells` holds pairs of actions. The default is the design with which the game's paper collects
    data, which only the lower-bound games have. The game must have a horizon.
    """
    game = as_game(game)
    if game.horizon is None:
        raise ValueError(f"{game} is open-ended, and fixed opening moves need a horizon.")
    cells = list(game.design if cells is None else cells)
    if not cells:
        raise ValueError(f"{game} has no design from a paper. Pass the opening action pairs.")

    def opening(player: Player, action: int) -> TabularPolicy:
        table = uniform_table(game, player)
        if action not in range(table.shape[2]):
            raise ValueError(f"The {player} player has no action {action!r} in {game}.")
        table[0, game.start > 0] = np.arange(table.shape[2]) == action
        return as_tabular(game, player, table)

    pairs = [PolicyPair(opening("max", a), opening("min", b)) for a, b in cells]
    return Behaviour(pairs, "predetermined", in_turn=True)


NAMED: dict[str, Callable[[Game, np.random.Generator], Behaviour]] = {
    "uniform": lambda game, rng: Behaviour([uniform_policies(game)], "uniform"),
    "nash": lambda game, rng: Behaviour([solve(game).policies], "nash"),
    "epsilon": lambda game, rng: epsilon_equilibrium(game),
    "unilateral": lambda game, rng: unilateral(game),
    "skewed": lambda game, rng: skewed(game, seed=rng),
    "paper": lambda game, rng: predetermined(game),
}


def as_behaviour(game: Game, policies: Played, rng: np.random.Generator) -> Behaviour:
    """Return whatever `collect` accepts as a behaviour."""
    if policies is None or isinstance(policies, str):
        name = "uniform" if policies is None else policies
        if name not in NAMED:
            raise unknown_name("behaviour", name, NAMED)
        return NAMED[name](game, rng)
    return policies if isinstance(policies, Behaviour) else Behaviour([PolicyPair.of(policies)])
