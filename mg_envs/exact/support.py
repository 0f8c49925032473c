"""The outcomes that a known game allows, without their chances."""

import numpy as np

from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs._support.limits import check_memory
from mg_envs.models.game import Game, GameLike, as_game
from mg_envs.spec.possible import PossibleOutcomes


def possible_outcomes(game: GameLike) -> PossibleOutcomes:
    """Return each cell's possible next states and their rewards, without their probabilities.

    Pass the result as `outcomes=` to `certify`, `coverage` or `fit_certified`. It is not part of
    the game's `Knowledge`. A game with continuous states raises a ValueError.
    """
    game = as_game(game)
    if game.points is not None:
        raise ValueError("Outcomes cannot be declared for states that are continuous.")
    layers = 1 if game.stationary else game.spaces.stages
    steps = [_outcomes(game, 0)]
    check_memory("The list of outcomes", 56 * layers * len(steps[0][0]))
    steps += (_outcomes(game, step) for step in range(1, layers))
    cells, next_states, paid = map(np.concatenate, zip(*steps, strict=True))
    entries = cells, next_states, paid - game.reward_noise, paid + game.reward_noise
    return PossibleOutcomes.listing(game.spaces, layers, entries)


def _outcomes(game: Game, step: int) -> tuple[IntArray, IntArray, FloatArray]:
    size, stored = game.rewards[step].size, game.dynamics
    if stored.outcome_rewards.size:
        offsets = stored.offsets[step * size * (stored.transition_layers > 1) :][: size + 1]
        cells, own = np.arange(size).repeat(np.diff(offsets)), slice(offsets[0], offsets[-1])
        return cells + step * size, stored.next_states[own], stored.outcome_rewards[own]
    cells, next_states = game.transition_matrix(step).nonzero()
    return cells.astype(np.int64) + step * size, next_states, game.rewards[step].take(cells)
