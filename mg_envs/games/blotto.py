"""Colonel Blotto, with whole soldiers."""

import itertools
import math

import numpy as np

from mg_envs._support.arrays import IntArray
from mg_envs._support.checks import whole_number
from mg_envs._support.limits import MAX_ACTIONS, check_memory
from mg_envs.games.matrix import matrix
from mg_envs.models.tabular import TabularGame
from mg_envs.spec.labels import Labels


def blotto(
    soldiers: int = 5,
    fields: int = 3,
    opposing: int | None = None,
    horizon: int = 1,
    reward_noise: float = 0.0,
) -> TabularGame:
    """Colonel Blotto: both split an army over the fields, and whoever takes more fields wins 1.

    Max has `soldiers`, and min has `opposing`, by default as many.
    """
    fields, soldiers = whole_number("fields", fields, 2), whole_number("soldiers", soldiers)
    armies = soldiers, soldiers if opposing is None else whole_number("opposing", opposing)
    for army in armies:
        # The first test keeps the second from computing a huge binomial coefficient.
        if max(army, fields) > MAX_ACTIONS or _count(army, fields) > MAX_ACTIONS:
            raise ValueError(
                f"{army:,} soldiers split over {fields:,} fields in more than {MAX_ACTIONS:,} "
                "ways, the limit on actions. Use fewer of either."
            )
    check_memory("The game", 100 * math.prod(_count(army, fields) for army in armies))
    rows, columns = (_splits(army, fields) for army in armies)
    lead = sum(np.sign(rows[:, None, field] - columns[:, field]) for field in range(fields))
    names = (["-".join(map(str, split)) for split in splits] for splits in (rows, columns))
    labels = Labels((f"before {armies[0]} soldiers meet {armies[1]} on {fields} fields",), *names)
    return matrix(np.sign(lead), horizon, labels=labels, reward_noise=reward_noise)


def _count(army: int, fields: int) -> int:
    return math.comb(army + fields - 1, army)


def _splits(army: int, fields: int) -> IntArray:
    """Return every way to split an army, [n, fields], in lexicographic order."""
    cuts = np.array(list(itertools.combinations_with_replacement(range(army + 1), fields - 1)))
    return np.diff(cuts, prepend=0, append=army)
