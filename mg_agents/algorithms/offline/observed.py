"""The games that the two players of a third party's environment see in a dataset."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mg_agents.algorithms.offline.timing import timed
from mg_agents.estimators.feature_maps import ViewFeatures, basis_for, default_basis
from mg_envs.data.combining import merge
from mg_envs.data.counts import Data
from mg_envs.data.dataset import Dataset
from mg_envs.data.seen import as_points, as_table, first_steps, own_points, own_table, recurs
from mg_envs.data.statistics import are_shards
from mg_envs.policies import Player, Policy, TabularPolicy
from mg_envs.policies.observing import ObservingPoints, ObservingTable
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.players import PLAYERS
from mg_envs.spec.sides import END, Sides


class HiddenInformationWarning(UserWarning):
    """A player does not see the whole state, which the theory assumes."""


@dataclass(frozen=True, eq=False)
class ObservedGame:
    """The game and data of some `players`. `adapt` makes a learned policy take observations."""

    players: tuple[Player, ...]
    knowledge: Knowledge
    data: Dataset
    pool: bool
    adapt: Callable[[Any, Player], Policy]


def observed_games(
    told: Knowledge, data: Data, features: Any, pool: bool | None
) -> Iterator[ObservedGame]:
    """Yield one game if both players see the same states, and else one for each."""
    dataset, sides = _whole(told, data)
    if dataset.provenance.get("hidden"):
        warnings.warn(
            f"In {sides.name} a player's observation does not seem to show the whole state. Hidden "
            "information is outside the theory: each side learns from its own view as if that were "
            "the state, and nothing is guaranteed.",
            HiddenInformationWarning,
            stacklevel=4,
        )
    n_max, n_min = (view.n_actions for view in sides.views)
    unset: dict[str, Any] = dict.fromkeys(["max_mask", "min_mask", "features"])
    told = replace(
        told, sides=sides, n_max_actions=n_max, n_min_actions=n_min, linear=False, **unset
    )
    if told.return_range is None and not dataset.rewards[~dataset.terminal].any():
        told = told.guessing(
            return_range=(dataset.rewards.min(initial=0), dataset.rewards.max(initial=0))
        )
    if isinstance(features, np.ndarray) and dataset.continuous:
        raise ValueError("An array of features needs finite states. Pass a function instead.")
    if isinstance(features, np.ndarray) or (features is None and _is_a_table(dataset, sides)):
        yield from _tables(told, sides, as_table(dataset, sides), features, pool)
    else:
        yield from _regressions(
            timed(told, dataset), sides, as_points(dataset, sides), features, pool
        )


def _is_a_table(dataset: Dataset, sides: Sides) -> bool:
    """Return whether to use a table. A board always does, as smooth features fit it badly."""
    return all(view.digits for view in sides.views) or recurs(dataset)


def _tables(
    told: Knowledge, sides: Sides, dataset: Dataset, features: Any, pool: bool | None
) -> Iterator[ObservedGame]:
    owns = [own_table(dataset, sides, player) for player in PLAYERS]
    shared = owns[0][0] is owns[1][0]
    if features is not None and (len(features) != len(dataset.labels.states) or not shared):
        raise ValueError(
            f"features has {len(features)} rows, expected one for each of the "
            f"{len(dataset.labels.states)} in `dataset.labels.states`, which both players must see."
        )
    for players, (own, masks) in zip([PLAYERS] if shared else zip(PLAYERS), owns, strict=False):
        ends, (firsts, fixed) = np.array(own.labels.states) == END, first_steps(own)
        known = told.guessing(
            n_states=len(ends),
            terminal=ends,
            max_mask=masks[0],
            min_mask=masks[1],
            start=None,
            labels=own.labels,
        )
        known = timed(known, own)
        if features is not None:
            known = replace(
                known, features=features.__getitem__ if features.ndim == 2 else features
            )
        # If each state has its own step, pooling gains nothing and costs a factor of the horizon.
        apart = fixed and features is None and firsts.max() < (known.horizon or 0)
        firsts = firsts.clip(max=known.stages - 1)

        def adapt(policy: Any, player: Player, known: Any = known, firsts: Any = firsts) -> Policy:
            if policy.table.ndim == 3 and "horizon" in known.guesses and pool is not False:
                rows = policy.table[firsts, np.arange(len(firsts))]
                policy = TabularPolicy.unchecked(rows, policy.state_labels)
            return ObservingTable.of(
                policy,
                sides.views[player == "min"],
                player,
                firsts,
                sides.whole,
                sides.shared_state,
            )

        yield ObservedGame(players, known, own, not apart if pool is None else pool, adapt)


def _regressions(
    known: Knowledge, sides: Sides, dataset: Dataset, features: Any, pool: bool | None
) -> Iterator[ObservedGame]:
    same = sides.turn_based or np.array_equal(dataset.states, dataset.min_states)  # type: ignore[arg-type]
    for players in [PLAYERS] if same and not isinstance(features, tuple) else zip(PLAYERS):
        own, layout = own_points(dataset, sides, players[0])
        given = features[players[0] == "min"] if isinstance(features, tuple) else features
        if given is None:
            basis = default_basis(own, layout.width)
        else:
            basis = basis_for(given, own.states[:, : layout.width])

        def adapt(policy: Any, player: Player, layout: Any = layout) -> Policy:
            needs_step = pool is False and known.stages > 1
            return ObservingPoints(
                policy, sides.views[player == "min"], player, layout, needs_step, sides.shared_state
            )

        basis = basis if layout.plain else ViewFeatures(basis, layout)
        knowledge = (
            known.guessing(features=basis) if given is None else known.stating(features=basis)
        )
        yield ObservedGame(players, knowledge, own, pool is not False, adapt)


def _whole(told: Knowledge, data: Data) -> tuple[Dataset, Sides]:
    """Return the data as one dataset, with the sides that it was recorded from."""
    if not (isinstance(data, Dataset) or are_shards(data)):
        raise TypeError(f"Expected a Dataset or shards of one, got a {type(data).__name__}.")
    dataset = data if isinstance(data, Dataset) else merge(data)
    if "sides" not in dataset.provenance:
        raise ValueError(
            "The dataset does not say what each player saw. Record it with `collect(env, ...)` or "
            "`RecordEpisodes(env, both_players=True)`, or give the learner a `Knowledge` of it."
        )
    sides, own = Sides.restored(dataset.provenance["sides"]), told.sides or None
    shown = dict(zip(sides.agents, sides.views, strict=True))
    for agent, view in zip(own.agents, own.views, strict=True) if own else ():
        theirs = shown.get(agent)
        if theirs is None or view != (
            replace(theirs, parts=view.parts) if sides.shared_state else theirs
        ):
            raise ValueError(
                f"The dataset was recorded in {sides.name}, whose agents or spaces differ from "
                "this environment's. Is it a dataset of another game?"
            )
    if not len(dataset):
        raise ValueError("The dataset is empty, so it shows no state. Collect some episodes.")
    return dataset, sides
