"""The interface that every offline learner shares."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mg_agents.algorithms.offline.observed import observed_games
from mg_agents.estimators.feature_maps import Transformer, basis_for, default_basis, needs_a_sample
from mg_envs._support.checks import as_floats, check_shape
from mg_envs.data.combining import merge
from mg_envs.data.compatibility import check_dataset
from mg_envs.data.counts import Data
from mg_envs.data.dataset import Dataset
from mg_envs.data.statistics import are_shards
from mg_envs.policies import Player, Policy, PolicyPair
from mg_envs.spec.knowledge import Described, Knowledge
from mg_envs.spec.players import PLAYERS
from mg_envs.spec.structure import FeatureFunction

FeatureArgument: TypeAlias = ArrayLike | FeatureFunction | Transformer | tuple[Any, Any] | None


class OfflineLearner(ABC):
    """The base of the agents that learn a pair of policies from recorded play.

    Args:
        env: an environment, a game, or a `Knowledge`. Only its knowledge is kept. For a third
            party's environment, `fit` guesses the rest from the data and stores it in `knowledge`.
        features: features to use in place of the game's own. They are an array [S, A, B, d], or a
            function from a batch of states to [n, A, B, d]. They can also describe the state
            alone, as an array [S, d], a function to [n, d] or a scikit-learn transformer. Each
            pair of actions then gets its own weights. Continuous states default to `automatic`.
        pool: whether to estimate all steps together. Data without a step column is always pooled.
        horizon, discount: the horizon and discount to plan for in a third party's environment.

    Attributes:
        players: the players whose policies `learn_policies` must learn. It may skip the other.
    """

    players: tuple[Player, ...] = PLAYERS

    def __init__(
        self,
        env: Described,
        *,
        features: FeatureArgument = None,
        pool: bool | None = None,
        horizon: int | None = None,
        discount: float | None = None,
    ) -> None:
        known, self.pool = Knowledge.of(env), pool
        time = {"horizon": horizon, "discount": discount}
        if stated := {name: value for name, value in time.items() if value is not None}:
            if known.fingerprint:
                raise ValueError("This game has its own horizon and discount. Give them to `make`.")
            known = known.stating(**stated)
        given: Any = features
        if not (
            given is None or callable(given) or isinstance(given, Transformer) or _is_pair(given)
        ):
            given = as_floats("features", given, "sabd", "sd")
        self._features = known.features if known.sides and given is None else given
        if not (given is None or known.sides or isinstance(given, Transformer)):
            if not callable(given) and np.ndim(given) == 2:
                check_shape("features", given.shape[:1], known.shape[:1], "one row a state")
                given = given.__getitem__
            known = replace(known, features=given, linear=False)
        self.knowledge = known
        self._told: Knowledge | None = None
        self._policies: PolicyPair | None = None

    def fit(self, dataset: Data) -> Self:
        """Learn from scratch, and return the agent.

        `dataset` is a `Dataset`, an iterable of them that is read once, or their `Counts`. Data
        that cannot have come from this game raises a `ValueError`.
        """
        if self.knowledge.sides is not None:
            self._policies = self._learn_observed(dataset)
        else:
            dataset = self._with_features(dataset)
            self._policies = self.learn_policies(dataset)
        return self

    @property
    def policies(self) -> PolicyPair:
        """The learned pair: tables for finite states, or policies that solve points on demand."""
        if self._policies is None:
            raise ValueError(f"This {type(self).__name__} has learned nothing. Call `fit` first.")
        return self._policies

    @abstractmethod
    def learn_policies(self, data: Data) -> PolicyPair:
        """Learn and return a pair of policies. This is all that a subclass must define."""

    def _learn_observed(self, data: Data) -> PolicyPair:
        self._told, pool = self._told or self.knowledge, self.pool
        found: dict[Player, Policy] = {}
        try:
            for game in observed_games(self._told, data, self._features, pool):
                self.knowledge, self.pool, self.players = game.knowledge, game.pool, game.players
                learned = self.learn_policies(game.data)
                found |= {player: game.adapt(learned[player], player) for player in game.players}
        finally:
            self.pool, self.players = pool, PLAYERS
        return PolicyPair(found["max"], found["min"])

    def _with_features(self, data: Any) -> Any:
        """Fit features that depend on the data to its first shard, and return all of the data."""
        known, given = self.knowledge, self._features
        lacking = known.n_states is None and (known.features is None or "features" in known.guesses)
        if not (lacking or (given is not None and needs_a_sample(given))):
            return data
        if known.n_states is not None:
            self.knowledge = known.stating(
                features=basis_for(given, np.arange(known.n_states)), linear=False
            )
            return data
        first, data = first_rows(known, data, 1)
        if given is None:
            self.knowledge = known.guessing(features=default_basis(first))
        else:
            self.knowledge = known.stating(features=basis_for(given, first.states), linear=False)
        return data


def first_rows(known: Knowledge, data: Any, rows: int) -> tuple[Dataset, Iterator[Dataset]]:
    """Return the first shards as one dataset of at least `rows` rows, and then all the shards."""
    shards, firsts = iter(data if are_shards(data) else [data]), []
    for shard in shards:
        check_dataset(known, shard)
        firsts += [shard] * bool(len(shard))
        if (rows := rows - len(shard)) <= 0:
            break
    if not firsts:
        raise ValueError("The data is empty. A game with continuous states needs some.")
    return firsts[0] if len(firsts) == 1 else merge(firsts), chain(firsts, shards)


def _is_pair(given: object) -> bool:
    """Return whether these are features for each of the two players."""
    return isinstance(given, tuple) and all(
        callable(f) or isinstance(f, Transformer) for f in given
    )
