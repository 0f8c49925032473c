"""What filtered, skipped, counted or grouped rows mean for a certificate."""

import numpy as np
from scipy.special import chdtrc

from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs.data.provenance import Provenance

AVERAGES = (
    "The rewards look like averages over the counted plays, which hides how much the plays vary. "
    "Give each outcome a row of its own. Or, if every play paid exactly its row's reward, pass "
    "exact_rewards=True."
)
_REASONS = {
    "filtered": "that the filter excludes",
    "incomplete": "without a needed value",
    "before a gap": "whose next row is missing",
}


def rows_left_out(provenance: Provenance) -> list[str]:
    """Return a phrase for each reason for leaving rows out, such as "3 rows without a value"."""
    left_out = provenance.get("left_out", {}).items()
    return [f"{rows:,} row{'s' * (rows != 1)} {_REASONS[why]}" for why, rows in left_out]


def objection_to_selection(provenance: Provenance) -> str | None:
    """Return why the rows that were read may be a biased sample of their game, or None."""
    if provenance.get("averages"):
        return AVERAGES
    if provenance.get("groups_differ"):
        return (
            "The groups' rewards clearly differ for the same states and actions, so they are not "
            "all playing one game. Add what tells the groups apart to the state, or keep one "
            "group with where=."
        )
    if columns := provenance.get("chosen_by_outcome"):
        return (
            f"The filter looks at {columns[0]!r:.60}, which holds how a move turned out, so the "
            "rows that it keeps are not typical. Filter by what was known before the move."
        )
    if provenance.get("left_out") and not provenance.get("representative"):
        return (
            f"The reader left out {' and '.join(rows_left_out(provenance))}, which could bias the "
            "result. If that has nothing to do with how the moves turned out, as with a filter by "
            "season, say so with assume_representative=True."
        )
    return None


def groups_differ(groups: IntArray, rewards: FloatArray, *cell: IntArray) -> bool:
    """Return whether an analysis of variance clearly shows that groups differ in their rewards."""
    keys = np.ravel_multi_index(cell, [int(column.max()) + 1 for column in cell])
    _, cells, rows = np.unique(keys, return_inverse=True, return_counts=True)
    offsets = rewards - rewards[0]
    residuals = offsets - (np.bincount(cells, offsets) / rows)[cells]
    # Cells differ in variance, so each group is scaled by the variance of its own cells.
    variances = np.bincount(groups, (np.bincount(cells, residuals**2) / rows)[cells])
    noisy = variances > 1e-18 * (offsets @ offsets)
    scores = np.bincount(groups, residuals)[noisy] ** 2 / variances[noisy]
    # The sums of small groups have heavy tails, so the scores are capped and divided by 1.5.
    statistic = np.minimum(scores, 50.0).sum() / 1.5
    return bool(noisy.any() and chdtrc(noisy.sum(), statistic) < 1e-6)


def selection_conditions(provenance: Provenance) -> list[str]:
    """Return the sentences that a certificate lists as its assumptions about the rows."""
    sentences = {
        f"The bounds cover only play where {' and '.join(provenance.get('where', ()))}.": "where",
        "Whether a row was left out has nothing to do with how its move turned out.": "left_out",
        "Within one of its ranges, a covariate's value does not matter.": "covariates",
    }
    exact = ["Every play that a row stands for paid exactly that row's reward."]
    exact *= "count" in provenance.get("columns", ())
    alike = ["The groups are alike: a row says nothing about the others in its group."]
    alike *= "group" in provenance.get("columns", ())
    return [text for text, note in sentences.items() if provenance.get(note)] + exact + alike
