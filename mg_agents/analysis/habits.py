"""An estimate of the strategy that a player of a log has been following."""

from itertools import product

import numpy as np
from scipy.special import gammaln

from mg_envs._support.arrays import FloatArray
from mg_envs.data.counts import sum_by
from mg_envs.data.transitions import Transitions
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.players import Player

_PRIOR_ROWS = 4.0 ** np.arange(-1, 10)
_SLIPS = 0.01


def habits(
    known: Knowledge, log: Transitions, player: Player, equilibrium: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the posterior mean of a player's strategy [H, S, actions], and each state's rows [S].

    A best reply to raw frequencies would count their noise as gain. So they are shrunk towards
    `equilibrium`, or towards the state's other steps, by the amount that makes the log likeliest.
    """
    stages, n_states, n_actions = shape = equilibrium.shape
    own = log.steps < stages if stages > 1 else slice(None)
    keys = (log.steps * (stages > 1) * n_states + log.states) * n_actions + log.actions(player)
    counts, legal = sum_by(keys[own], log.counts[own], equilibrium.size), known.mask(player)
    counts = counts.reshape(shape) * legal
    total = log.action_counts(player, shape[1:]) * legal
    if not log.has_steps:
        counts = np.broadcast_to(total, shape)
    steady = (1 - _SLIPS) * equilibrium + _SLIPS * legal / legal.sum(axis=1, keepdims=True)
    elsewhere = total - counts + steady
    priors = steady, elsewhere / elsewhere.sum(axis=2, keepdims=True)
    seen, rows = counts > 0, counts.sum(axis=2, keepdims=True)
    found, sizes, expected = counts[seen], rows[rows > 0], [prior[seen] for prior in priors]

    def evidence(choice: tuple[int, float]) -> float:
        """The Dirichlet-multinomial log-likelihood."""
        weight, pseudo = choice[1], choice[1] * expected[choice[0]]
        spread = gammaln(sizes + weight) - gammaln(weight)
        return float((gammaln(found + pseudo) - gammaln(pseudo)).sum() - spread.sum())

    which, weight = max(product(range(2), _PRIOR_ROWS), key=evidence)
    return (counts + weight * priors[which]) / (rows + weight), total.sum(axis=1)
