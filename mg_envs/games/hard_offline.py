"""The family M(p1, p2, p3) from Appendix F of the PMVI paper, behind its lower bound."""

import itertools

import numpy as np

from mg_envs._support.checks import whole_number
from mg_envs._support.limits import check_memory, check_size
from mg_envs.models.linear import LinearGame
from mg_envs.models.sealed import finished
from mg_envs.spec.labels import Labels


def hard_offline(
    p1: float = 0.6,
    p2: float = 0.4,
    p3: float | None = None,
    n_actions: int = 3,
    horizon: int = 3,
) -> LinearGame:
    """PMVI's lower bound: opening with action i pays max 1 at each later step with chance p_i.

    Actions past the second share p3, by default min(p1, p2). The min player has no influence.
    Features are the paper's: one for each opening pair of actions, and one for each outcome.
    """
    n_actions = whole_number("n_actions", n_actions, 3)
    horizon = whole_number("horizon", horizon, 2)
    check_size(horizon, 3, n_actions, n_actions)
    openings = n_actions**2
    check_memory("The features", 48 * openings**2)
    p3 = min(p1, p2) if p3 is None else p3
    if not all(0 <= p <= 1 for p in (p1, p2, p3)):
        raise ValueError(f"(p1, p2, p3) is {(p1, p2, p3)}, expected probabilities.")
    features = np.zeros((3, openings, openings + 2))
    features[0, :, :openings] = np.eye(openings)
    features[1, :, -2] = features[2, :, -1] = 1.0
    wins = np.append(np.repeat([p1, p2, *[p3] * (n_actions - 2)], n_actions), [1.0, 0.0])
    theta = np.zeros((horizon, openings + 2))
    theta[1:, -2] = 1.0
    game = LinearGame(
        features.reshape(3, n_actions, n_actions, -1),
        theta,
        np.column_stack([np.zeros_like(wins), wins, 1 - wins]),
        labels=Labels(states=("x0", "x1", "x2")),
    )
    return finished(game, design=tuple(itertools.product(range(n_actions), range(n_actions))))


def hardest_pair(episodes: int, n_actions: int = 3, horizon: int = 3) -> tuple[LinearGame, ...]:
    """Return Lemma F.1's two games, which `episodes` of the paper's design cannot tell apart."""
    first_two_rows = 2 * whole_number("episodes", episodes) / n_actions
    offset = np.sqrt(2 / first_two_rows) / 16
    high, low = 0.5 + offset, 0.5 - offset
    return tuple(hard_offline(*p, low, n_actions, horizon) for p in ((high, low), (low, high)))
