"""A log's numeric covariates as features of its states."""

import numpy as np

from mg_envs._support.arrays import FloatArray
from mg_envs._support.limits import check_memory
from mg_envs.data.dataset import Dataset
from mg_envs.data.transitions import Transitions
from mg_envs.logs.reading.joining import SEPARATOR


def covariate_features(log: Dataset | Transitions) -> FloatArray:
    """Return features [S, d] of a log's states, to pass to a learner as `features=`.

    With them, a range of a covariate that has few rows follows the trend of the other ranges. There
    is an indicator for each value of the state's other columns, and then one feature for each
    covariate. That is its mean within the state's range, scaled to span [-1, 1].

    Raises:
        ValueError: if the log was read without `covariates=`.
    """
    if not (covariates := log.provenance.get("covariates")):
        raise ValueError("The log has no covariates. Name its numeric columns with covariates=.")
    rests, columns = list(log.labels.states), list[FloatArray]()
    for found in reversed(covariates.values()):
        means, column = found["means"], np.zeros(len(rests))
        low, high = min(means.values()), max(means.values())
        for state, label in enumerate(rests):
            if name := max((name for name in means if label.endswith(name)), key=len, default=""):
                rests[state] = label.removesuffix(name).removesuffix(SEPARATOR)
                column[state] = (2 * means[name] - low - high) / (high - low or 1.0)
        columns.insert(0, column)
    kinds = np.unique(rests, return_inverse=True)[1]
    check_memory("The features", 16 * len(kinds) * (kinds.max() + 1), "Use fewer states.")
    indicators = kinds[:, None] == np.unique(kinds[np.array(log.labels.states) != ""])
    return np.column_stack([indicators, *columns])
