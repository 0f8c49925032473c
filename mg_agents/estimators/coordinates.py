"""The vectors that describe a finite game's states to a network."""

import numpy as np

from mg_envs._support.arrays import FloatArray
from mg_envs._support.checks import check_finite, check_shape
from mg_envs._support.limits import check_memory
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.players import PLAYERS, Player
from mg_envs.spec.sides import sight_numbers, sights


def coordinates_of(
    known: Knowledge, players: tuple[Player, ...], prefer_features: bool
) -> FloatArray | None:
    """Return a vector for each state [S, k], or None if states have only their indices.

    It is the first of these that exists: `state_features` (unless `prefer_features`), the state's
    `features` for all pairs of actions, and the observations of `players`.
    """
    n_states, features = len(known.terminal), known.features
    if known.state_features is not None and not prefer_features:
        return np.asarray(known.state_features, np.float64)
    if features is not None:
        table = np.asarray(features(np.arange(n_states)) if callable(features) else features)
        check_shape("features", table.shape[:1], (n_states,), "one row a state")
        table = table.astype(np.float64, copy=False).reshape(n_states, -1)
        check_finite("features", table, "sk")
        return table
    if known.sides is None:
        return None
    views = known.sides.views
    check_memory("The states' vectors", 32 * n_states * sum(view.width for view in views))
    shown = [
        view.expand(sight_numbers(view, texts))
        for player, view, texts in zip(PLAYERS, views, sights(known.labels.states), strict=True)
        if player in players
    ]
    return shown[0] if np.array_equal(shown[0], shown[-1]) else np.hstack(shown)
