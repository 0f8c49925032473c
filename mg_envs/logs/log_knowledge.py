"""`log_knowledge`, which describes the game behind a log from the log and the user's facts."""

from collections.abc import Iterable
from dataclasses import replace

from mg_envs._support.arrays import BoolArray
from mg_envs._support.checks import as_range, whole_number
from mg_envs._support.limits import check_size
from mg_envs.data.counts import Counts, Data
from mg_envs.data.transitions import Transitions
from mg_envs.logs.pooling import objection_to_pooling
from mg_envs.logs.starts_and_ends import end_states, start_distribution
from mg_envs.planning.endless import with_an_exit
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.reward_bounds import Range

_SURE_LOOP = 20
"""A loop with no exit is taken to be real if each of its cells has this many rows."""


def log_knowledge(
    dataset: Data,
    horizon: int | None = None,
    start: object = None,
    reward_range: Range | None = None,
    *,
    discount: float | None = None,
    return_range: Range | None = None,
    terminal: Iterable[object] | None = None,
    stationary: bool | None = None,
    complete: bool = False,
) -> Knowledge:
    """Return a `Knowledge` of the game behind a log, for the offline agents and the analysis.

    Each state allows the actions that the log shows in it, or all actions if it has no rows.
    Whatever is inferred from the log is listed in the result's `guesses`. Learners use guesses, and
    certificates do not.

    Args:
        dataset: a dataset from `read_log`, or any dataset or `Shards` with finitely many states.
        horizon: the most steps in an episode. By default there is none if the game's rules end the
            episodes and the steps are pooled. Otherwise it is the log's longest episode.
        start: a state's label, or a dictionary of labels and probabilities. By default, episodes
            start in the log's first states, as often as they do there.
        reward_range: the least and the most that a step can ever pay. A certificate needs it, since
            the log may lack the most extreme rewards.
        discount: what a reward one step later counts for. Without a horizon, giving a discount
            makes the game open-ended.
        return_range: bounds on the sum of the rewards from any step to the end of an episode.
        terminal: the labels of the next states that end an episode, besides the empty label. By
            default they are the states in which the log shows that play stops.
        stationary: whether all steps follow the same rules, so that their rows can be pooled. By
            default they are pooled, unless the log shows that the steps differ.
        complete: whether the log shows every state, and every action that is allowed in each.
            Otherwise a certificate must allow for any of the log's actions in any state.

    Raises:
        ValueError: if the log contradicts an argument, or leaves the start or the horizon unclear.
    """
    counts = Counts.of(dataset)
    log, (n_states, n_max, n_min) = counts.transitions, counts.transitions.shape
    horizon = None if horizon is None else whole_number("horizon", horizon)
    played, ends = log.played, end_states(log, terminal)
    columns = log.provenance.get("columns", ["state"])
    guessed = {
        "start": start is None and ("state" in columns or "covariates" in columns),
        "terminal": terminal is None and _has_named_end(log, ends),
        "horizon": horizon is None and discount is None,
        "stationary": stationary is None,
    }
    if "fingerprint" in log.provenance and "horizon" in log.provenance:
        discount = log.provenance.get("discount") if discount is None else discount
        horizon, guessed["horizon"] = horizon or log.provenance["horizon"], False
        if stationary is None and (log.has_steps or horizon is None):
            # A recording's game may well change by step, and keeping steps apart is always valid.
            stationary, guessed["stationary"] = horizon is None, False
    elif _whole_games(log, horizon, discount):
        horizon, guessed["horizon"], guessed["stationary"] = 1, False, False
    if stationary is None:
        stationary = not objection_to_pooling(log.without_the_clock(impute=True))
    if not stationary:
        guessed["horizon"], horizon = horizon is None, horizon or int(log.steps.max()) + 1
        _check_steps_apart(log, horizon)
    check_size(horizon, *log.shape)
    check_rewards(log, reward_range)
    if (~played & ~ends).any() or guessed["terminal"]:  # After an end, nothing is paid.
        reward_range, return_range = _with_zero(reward_range), _with_zero(return_range)
    known = Knowledge(
        horizon=horizon,
        discount=1.0 if discount is None else discount,
        n_states=n_states,
        n_max_actions=n_max,
        n_min_actions=n_min,
        max_mask=log.seen("max") | ~played[:, None],
        min_mask=log.seen("min") | ~played[:, None],
        masks_known=complete,
        terminal=ends,
        start=start_distribution(log, start),
        reward_range=reward_range,
        return_range=return_range,
        stationary=stationary,
        labels=log.labels,
        numbered_by_log="columns" in log.provenance or "" in log.labels.states,
    )
    if horizon is None and guessed["horizon"] and not _ends_by_its_rules(counts, known):
        known = replace(known, horizon=_longest_episode(log))
    return known.guessing(**{name: getattr(known, name) for name in guessed if guessed[name]})


def _whole_games(log: Transitions, horizon: int | None, discount: float | None) -> bool:
    """Return whether each row is a whole game, given the horizon and discount that were stated."""
    first_steps = log.has_steps and not log.steps.any()
    if horizon is not None:
        if first_steps and log.terminal.all() and log.states.any() and horizon > 1:
            raise ValueError(
                f"The horizon is {horizon}, but every row of the log is a whole episode. Name its "
                "next states (next_state=) or its episodes (episode=), or leave the horizon out."
            )
        return horizon == 1 and first_steps
    if log.terminal.all():
        return not log.steps.any()
    return first_steps and discount is None and log.shape[0] == 1


def _has_named_end(log: Transitions, ends: BoolArray) -> bool:
    return bool((ends[log.next_states] & ~log.terminal).any())


def _ends_by_its_rules(counts: Counts, known: Knowledge) -> bool:
    """Return whether the game's rules end the episodes, however the two players play."""
    log = counts.transitions
    ended = log.terminal | known.terminal[log.next_states]
    last = log.steps == log.steps.max()
    if log.has_steps and (log.cut_at_last_step() or not ended[last].all() or last[ended].all()):
        return False
    if not ended.any() or log.counts @ ended < log.episodes:
        return False
    return bool((with_an_exit(Counts.of(counts, known).at(0), _SURE_LOOP) == 1).all())


def _longest_episode(log: Transitions) -> int:
    if not (log.has_steps or log.longest_episode):
        raise ValueError(
            "The log shows that play may go on for ever, and has no step or episode column to say "
            "how long it lasts. Give the most steps to plan for with horizon=, or pass discount=."
        )
    return log.longest_episode or int(log.steps.max()) + 1


def _check_steps_apart(log: Transitions, horizon: int) -> None:
    if not log.has_steps:
        raise ValueError("Keeping the steps apart needs the log's step column (step=).")
    if log.steps.max() >= horizon:
        raise ValueError(
            f"The horizon is {horizon}, but the log has {log.steps.max() + 1} steps, which are "
            "kept apart. Leave the horizon out, or pool the steps with stationary=True."
        )


def check_rewards(log: Transitions, reward_range: Range | None) -> None:
    """Refuse a range that the data contradicts."""
    least, most = log.extreme_rewards
    low, high = (least, most) if reward_range is None else as_range("reward_range", reward_range)
    if max(low - least, most - high) > 1e-6 * max(abs(low), abs(high)):
        raise ValueError(
            f"The log's rewards run from {least:g} to {most:g}, outside the reward range "
            f"({low:g}, {high:g}). Give the least and the most that a step can pay."
        )


def _with_zero(bounds: Range | None) -> Range | None:
    if bounds is None:
        return None
    low, high = as_range("The range", bounds)
    return min(low, 0.0), max(high, 0.0)
