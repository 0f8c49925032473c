"""What the single-agent environments share: the agent's side, its actions and its opponent."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from operator import index
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, cast
from weakref import WeakValueDictionary

import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from mg_envs._support.arrays import BoolArray, FloatArray
from mg_envs._support.checks import unknown_name
from mg_envs._support.limits import check_memory
from mg_envs.envs.sb3_policy import SB3Policy, is_sb3_model
from mg_envs.exact.values import solve
from mg_envs.games.registry import make_game
from mg_envs.models.dynamics import cumulated
from mg_envs.models.game import Game, GameLike, as_game
from mg_envs.models.tables import is_stationary, policy_table
from mg_envs.policies import (
    HasPolicies,
    Player,
    Policy,
    PolicyPair,
    TabularPolicy,
    other,
    uniform_policies,
)
from mg_envs.policies.pool import Pool, is_pool
from mg_envs.policies.sampling import Randomness
from mg_envs.spec.knowledge import Knowledge

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm

Side: TypeAlias = Literal["max", "min", "both"]
Single: TypeAlias = "str | Policy | PolicyPair | HasPolicies | BaseAlgorithm | Callable[..., Any]"
Opponent: TypeAlias = "Single | Pool[Any] | list[Any] | Mapping[Any, float]"

NO_OPPONENT = 'With player="both" there is no opponent. Leave out opponent= or player=.'

UNCHOSEN = -1
"""Stands for an action that has not been played: the opponent's, or any after a reset."""

# Gymnasium and Stable-Baselines3 call `gym.make` once for each copy. These caches let the copies
# share one game and one solution of it, for as long as any copy exists.
_GAMES: WeakValueDictionary[str, Game] = WeakValueDictionary()
_NAMED_PLAYS: WeakValueDictionary[tuple[Game, str, Player], FloatArray] = WeakValueDictionary()


def count_actions(n_max: int, n_min: int, player: Side) -> int:
    """Return the number of actions of one player, or of pairs `a * B + b` for "both"."""
    counts = {"max": n_max, "min": n_min, "both": n_max * n_min}
    if player not in counts:
        raise unknown_name("player", player, counts)
    return counts[player]


def checked_action(action: Any, n_actions: int) -> int:
    """Return a single agent's action as a whole number, refusing one outside its space."""
    try:
        if 0 <= (number := index(action)) < n_actions:
            return number
    except TypeError:
        pass
    raise ValueError(
        f"The action is {action!r}, expected a whole number from 0 to {n_actions - 1}."
    )


def has_masks(game: Game | Knowledge) -> bool:
    """Return whether any action is illegal anywhere."""
    return not (game.max_mask.all() and game.min_mask.all())


def legal_actions(game: Game | Knowledge, player: Side, states: Any) -> BoolArray:
    """Return a new mask of the agent's legal actions, for one state or an array of states."""
    if player != "both":
        return (game.max_mask if player == "max" else game.min_mask).take(states, axis=0)
    pairs = game.max_mask[states][..., :, None] & game.min_mask[states][..., None, :]
    return pairs.reshape(*pairs.shape[:-2], -1)


class SingleAgentView:
    """What `GymEnv` and `GymVectorEnv` have in common.

    Attributes:
        max_play, min_play: cumulative probabilities, [H or 1, S, actions]. The opponent's actions
            are drawn from its table. The agent's table is uniform, and replaces an illegal action.
            The table of a pool has a further first axis for its members.
    """

    _spec: EnvSpec | None = None
    _np_random: np.random.Generator | None
    _np_random_seed: int | None
    _opponent_name: str | None = None  # None until one is set, and empty if it has no name
    _weights: FloatArray | None = None  # of the pool, if the opponent is one
    _drawn = False  # whether a member of that pool has been drawn for the running episodes

    def __init__(
        self,
        game: GameLike | str,
        player: Side,
        opponent: "Opponent | None",
        arguments: dict[str, Any],
    ) -> None:
        self.reveal_rewards = arguments.pop("reveal_rewards", True)
        if arguments and not isinstance(game, str):
            raise TypeError(f"Unexpected arguments {list(arguments)}: the game is already built.")
        self.game = game = _shared(game, arguments) if isinstance(game, str) else as_game(game)
        self._unseeded = Randomness()
        self.player = player
        self._n_actions = count_actions(game.n_max_actions, game.n_min_actions, player)
        self.max_play = cumulative_play(game, "uniform", "max")
        self.min_play = cumulative_play(game, "uniform", "min")
        if opponent is not None:
            self.set_opponent(opponent)

    @property
    def knowledge(self) -> Knowledge:
        """What a learner may know of the game."""
        known = self.game.knowledge
        return known if self.reveal_rewards else replace(known, rewards=None)

    @property
    def np_random(self) -> np.random.Generator:
        """The seeded generator, or else one that draws afresh in each fork and each copy."""
        return self._np_random or self._unseeded.generator

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self._np_random, self._np_random_seed = generator, -1

    @property
    def opponent(self) -> TabularPolicy | Pool[TabularPolicy] | None:
        """What the other player plays, or None if the agent plays both."""
        if self.player == "both":
            return None
        table = np.diff(self.min_play if self.player == "max" else self.max_play, prepend=0.0)
        weights = self._weights
        return _as_table(table) if weights is None else Pool(map(_as_table, table), weights)

    @property
    def spec(self) -> EnvSpec | None:
        """How Gymnasium made the environment, with its current opponent as a name or a table."""
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        # Every wrapper deep-copies the spec, which fails if it holds a trained torch model.
        if spec is not None and self._opponent_name is not None:
            opponent = self._opponent_name or self.opponent
            spec = replace(spec, kwargs=spec.kwargs | {"opponent": opponent})
        self._spec = spec

    def set_opponent(self, opponent: Opponent) -> None:
        """Face `opponent` from the next step on. It is copied to a table, so it stays as it is now.

        Args:
            opponent: "uniform", "nash", a policy, a `PolicyPair`, a solution, an agent or a
                Stable-Baselines3 model. It may also be a `Pool` or a list of those, from which each
                episode draws one member.
        """
        if self.player == "both":
            raise ValueError(NO_OPPONENT)
        pool, rival = Pool.of(opponent), other(self.player)
        plays = [cumulative_play(self.game, member, rival) for member in pool.members]
        play = plays[0]
        if is_pool(opponent):
            check_memory("The pool's tables", len(pool) * max(play.nbytes for play in plays))
            play = np.stack(np.broadcast_arrays(*plays))
        setattr(self, f"{rival}_play", play)
        self._weights, self._drawn = pool.weights if is_pool(opponent) else None, False
        self._opponent_name = opponent if isinstance(opponent, str) else ""
        self.spec = self._spec

    def _spaces(self) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
        observer = self.game.observer
        actions: Any = spaces.Discrete(self._n_actions)
        # A saved model keeps its action space, and so remembers its side: see `side_of`.
        actions.player = self.player
        return spaces.Box(observer.low, observer.high), actions

    def _split(self, action: Any) -> tuple[Any, Any]:
        """Return both players' actions from the agent's, for one action or an array of them."""
        if self.player == "both":
            return divmod(action, self.game.n_min_actions)
        return (action, UNCHOSEN) if self.player == "max" else (UNCHOSEN, action)

    def _own(self, reward: Any) -> Any:
        """Return the agent's reward from the max player's."""
        return 0.0 - reward if self.player == "min" else reward


def as_policy(game: Game, opponent: Single, player: Player) -> Policy:
    """Return one opponent, in any form that `set_opponent` accepts, as a policy for `player`."""
    if isinstance(opponent, str):
        if opponent not in ("uniform", "nash"):
            raise unknown_name("opponent", opponent, ("uniform", "nash"))
        opponent = solve(game).policies if opponent == "nash" else uniform_policies(game)
    opponent = getattr(opponent, "policies", opponent)
    if isinstance(opponent, PolicyPair):
        return opponent[player]
    if is_sb3_model(opponent):
        return SB3Policy(opponent, game, player)
    if not hasattr(opponent, "probabilities"):
        hint = " A function can play in `play`, or as opponent= when an environment is made."
        raise TypeError(
            f'Got a {type(opponent).__name__} as a policy. Expected "uniform", "nash", a policy '
            "with `probabilities(step, states)`, a `PolicyPair`, a Stable-Baselines3 model, or a "
            f"list of those.{hint * callable(opponent)}"
        )
    return cast(Policy, opponent)


def cumulative_play(game: Game, given: Single, player: Player) -> FloatArray:
    """Return one opponent's play as cumulative probabilities, [H or 1, S, actions]."""
    if isinstance(given, str) and (play := _NAMED_PLAYS.get((game, given, player))) is not None:
        return play
    policy = as_policy(game, given, player)
    play = cumulated(policy_table(game, policy, player, once=is_stationary(policy)))
    if isinstance(given, str):
        _NAMED_PLAYS[game, given, player] = play
    return play


def _as_table(table: FloatArray) -> TabularPolicy:
    return TabularPolicy.unchecked(table[0] if len(table) == 1 else table)


def _shared(id: str, arguments: dict[str, Any]) -> Game:
    """Return `make_game(id, **arguments)`, or the same game if an environment already has it."""
    # Other arguments, such as an array or `seed=None`, may give a different game each time.
    values = (value for name, value in arguments.items() if name not in ("horizon", "size"))
    if not all(type(value) in (bool, int, float, str) for value in values):
        return make_game(id, **arguments)
    key = repr((id, arguments))
    game = _GAMES[key] = _GAMES.get(key) or make_game(id, **arguments)
    return game
