"""The two games of Proposition 4.2 in the PMVI paper, which its dataset cannot tell apart."""

from mg_envs.games.matrix import matrix
from mg_envs.models.sealed import finished
from mg_envs.models.tabular import TabularGame

PAYOFFS = {
    1: ((0.5, -1.0, 0.0), (1.0, 0.0, 1.0), (0.0, -1.0, 0.0)),
    2: ((0.0, 0.0, -1.0), (1.0, 0.0, -1.0), (1.0, 1.0, 0.0)),
}
"""Equation 4.3. The equilibrium is the cell (1, 1) in the first game and (2, 2) in the second."""

EQUILIBRIUM_CELLS = ((1, 1), (2, 2))
"""The proposition's dataset: it covers both equilibria, and both cells pay 0 in both games."""


def coverage_pair(which: int = 1, reward_noise: float = 0.0) -> TabularGame:
    """Game 1 or 2 of Proposition 4.2: covering the equilibrium alone is not enough to learn it."""
    if which not in PAYOFFS:
        raise ValueError(f"which is {which!r}, expected 1 or 2.")
    game = matrix(PAYOFFS[which], reward_noise=reward_noise)
    return finished(game, design=EQUILIBRIUM_CELLS)
