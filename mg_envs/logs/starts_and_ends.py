"""Where a log's episodes start and end."""

from collections.abc import Iterable, Mapping

import numpy as np

from mg_envs._support.arrays import BoolArray, FloatArray
from mg_envs._support.checks import first, unknown_name
from mg_envs.data.names import clean
from mg_envs.data.transitions import Transitions

_SURE_END = 20
"""A state without rows is taken to end episodes if play enters it this many times."""

_SURE_SURPLUS = 4.0
"""A surplus of this many standard deviations is more than random sampling explains."""


def _state_index(log: Transitions, role: str, label: object) -> int:
    names = log.labels.states or [*map(str, range(log.shape[0]))]
    if clean(label) not in names:
        raise unknown_name(role, label, filter(None, names))
    return names.index(clean(label))


def end_states(log: Transitions, given: Iterable[object] | None) -> BoolArray:
    """Return a mask [S] of the states that end an episode, whether given or inferred."""
    played, n_states = log.played, log.shape[0]
    ends = (np.bincount(log.next_states[log.terminal], minlength=n_states) > 0) & ~played
    if log.terminal.any() and not ends.any() and not log.labels.states:
        ends[-1] = True
    if given is None:
        # No row follows the last step in any case, so arriving then says nothing.
        early = log.steps < log.steps.max() if log.has_steps else True
        arrivals = np.bincount(log.next_states, log.counts * early, n_states)
        if _whole_episodes(log, played):
            return ends | (~played & (arrivals > 0))
        if (named := ~played & ~ends & (arrivals >= _SURE_END)).any():
            _check_nothing_follows(log, named)
        return ends | named
    for label in [given] if isinstance(given, str) else given:
        state = _state_index(log, "terminal state", label)
        if played[state]:
            raise ValueError(f"{label!r} is given as terminal, but the log shows play in it.")
        ends[state] = True
    return ends


def _check_nothing_follows(log: Transitions, ends: BoolArray) -> None:
    """Refuse to infer `ends` if some state is left far more often than it is entered."""
    # With steps, starts are not counted. Without them, they explain one state's surplus.
    left, entered = _flows(log, log.steps > 0 if log.has_steps else True)
    scores = (left - entered) / np.sqrt(np.maximum(left + entered, 1))
    if not log.has_steps:
        scores[(left - entered).argmax()] = 0
    if scores.max() > _SURE_SURPLUS:
        names = ", ".join(f"{log.labels.state(s)!r:.60}" for s in np.flatnonzero(ends)[:8])
        raise ValueError(
            f"Play enters {names}, which have no rows, and it also turns up in "
            f"{log.labels.state(int(scores.argmax()))!r:.60} with no row leading there, so rows "
            "may be missing or misspelt. Name the states that end an episode with terminal=, or "
            "give it no names if none does."
        )


def _flows(log: Transitions, leaving: BoolArray | bool = True) -> FloatArray:
    """Return how often each state is left, counting the `leaving` entries, and entered, [2, S]."""
    n_states = log.shape[0]
    goes_on = ~log.terminal & (log.steps < log.steps.max() if log.has_steps else True)
    left = np.bincount(log.states, log.counts * leaving, n_states)
    return np.array([left, np.bincount(log.next_states, log.counts * goes_on, n_states)], float)


def _whole_episodes(log: Transitions, played: BoolArray) -> bool:
    """Return whether each step's rows are just those that the step before leads to."""
    goes_on = (log.steps < log.steps.max()) & ~log.terminal & played[log.next_states]
    entered = (log.steps + 1) * len(played) + log.next_states
    left = log.steps * len(played) + log.states
    _, visits = np.unique(np.concatenate([entered, left]), return_inverse=True)
    balance = np.concatenate([log.counts * goes_on, -log.counts * (log.steps > 0)])
    return bool(log.steps.any() and not np.bincount(visits, balance).any())


def start_distribution(log: Transitions, given: object) -> FloatArray:
    """Return the start [S] from a label, from labels and probabilities, or else from the log."""
    if given is None:
        return _inferred_start(log)
    start = np.zeros(log.shape[0])
    for label, probability in (given if isinstance(given, Mapping) else {given: 1.0}).items():
        start[_state_index(log, "start state", label)] += probability
    return start


def _inferred_start(log: Transitions) -> FloatArray:
    n_states = log.shape[0]
    if log.has_steps or log.terminal.all() or not np.ptp(log.states):
        firsts = np.bincount(log.states, log.counts * (log.steps == 0), n_states)
        if firsts.any():
            return firsts / firsts.sum()
    # A state is left more often than entered by the number of episodes that start in it.
    left, entered = _flows(log)
    surplus = np.maximum(left - entered, 0)
    (likeliest,) = first(surplus == surplus.max())
    only_source = not entered[likeliest] and surplus[likeliest] >= 0.95 * surplus.sum()
    episodes = log.episodes or log.counts @ log.ended
    if not (only_source or 0 < episodes == surplus[likeliest] == surplus.sum()):
        raise ValueError(
            "The log does not say where episodes start. Name the state with start=: "
            f"perhaps {log.labels.state(likeliest)!r:.80}. Or name a column with step=."
        )
    return (np.arange(n_states) == likeliest).astype(np.float64)
