"""Warnings that a reader should see before trusting any figure from a log."""

from mg_envs.data.transitions import Transitions
from mg_envs.logs.independence import dependence_of_moves
from mg_envs.logs.survey import one_player


def cautions(log: Transitions) -> list[str]:
    """Return a warning for each way in which the log does not fit a game of simultaneous moves."""
    if _recorded(log):
        return []
    found = [*filter(None, [one_player(log)])]
    if evidence := dependence_of_moves(log):
        found.append(
            f"The two moves do not look simultaneous: {evidence}. These figures assume that "
            "neither side sees the other's move, so they may not apply to real play."
        )
    if columns := log.provenance.get("chosen_by_outcome"):
        found.append(f"The filter uses the outcome {columns[0]!r:.60}, so the figures are biased.")
    return found


def reacts(log: Transitions) -> bool:
    """Return whether the two moves clearly depend on each other, as if one side saw the other's."""
    return not _recorded(log) and dependence_of_moves(log) is not None


def _recorded(log: Transitions) -> bool:
    return bool(log.provenance.keys() & {"behaviour", "fingerprint"})
