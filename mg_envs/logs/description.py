"""Sentences that describe a log and what was inferred about its game."""

from collections.abc import Mapping
from typing import Any

from mg_envs._support.arrays import BoolArray
from mg_envs._support.text import counted, listed
from mg_envs.data.transitions import Transitions
from mg_envs.logs.doubts import rows_left_out
from mg_envs.logs.pooling import objection_to_pooling
from mg_envs.spec.knowledge import Knowledge


def column_lines(provenance: Mapping[str, Any]) -> dict[str, str]:
    """Return text, by topic, on the columns and rows of a log that were used and left out."""
    used = provenance.get("columns", {}).items()
    lines = {
        "columns": [role if own == role else f"{_quoted(own)} as {role}" for role, own in used],
        "not used": list(map(repr, provenance.get("unused_columns", ()))),
    }
    lines["rows kept"] = provenance.get("where", [])
    lines["left out"] = rows_left_out(provenance)
    lines["cut at"] = [
        f"{name}={','.join(f'{cut:.15g}' for cut in found['cuts'])}"
        for name, found in provenance.get("covariates", {}).items()
    ]
    return {name: ", ".join(items) for name, items in lines.items() if items}


def _quoted(headers: str | list[str]) -> str:
    return " + ".join(map(repr, [headers] if isinstance(headers, str) else headers))


def describe_log(
    known: Knowledge, log: Transitions, pool: bool | None = None, game: str | None = None
) -> list[str]:
    """Return sentences on the log's size, columns and rules. `pool` and `game` are the user's."""
    lines = [
        f"{counted(log.rows, 'transition')}, {counted(int((~known.terminal).sum()), 'state')}, "
        f"{known.n_max_actions} x {known.n_min_actions} actions.",
        *(f"{name.capitalize()}: {text}." for name, text in column_lines(log.provenance).items()),
    ]
    steps = "the steps are pooled" if known.stationary else "the steps are kept apart"
    if game := game or (known.fingerprint and log.provenance.get("game", "known")):
        return [*lines, f"The game is {game}, {known.describe_time()}; {steps}."]

    def names(states: BoolArray) -> list[str]:
        return [known.labels.state(state) for state in states.nonzero()[0].tolist()]

    starts = names(known.start > 0)
    weights = " (as often as in the data)" * (len(starts) > 1)
    if known.horizon == 1 and (log.terminal.all() or known.n_states == 1):
        where = f", in the states {listed(starts)}" * (len(starts) > 1)
        lines += [f"Each row is a whole game{where}. If it is not, name next_state= or episode=."]
    else:
        opening = f"Episodes start in {listed(starts)}{weights}. " * int(log.played.sum() > 1)
        time = f"The horizon is {known.horizon}" if known.horizon else "There is no horizon"
        time += f", and the discount is {known.discount:.10g}" * (known.discount < 1)
        lines += [f"{opening}{time}; {steps}."]
    inferred_apart = not known.stationary and pool is None
    if inferred_apart and (reason := objection_to_pooling(log.without_the_clock(impute=True))):
        lines += [f"That is because {reason}."]
    if known.labels.states and (ends := [name for name in names(known.terminal) if name]):
        lines += [f"Episodes end in {listed(ends)}. Change that with terminal=."]
    if unplayed := names(~log.played & ~known.terminal):
        lines += [f"No rows for {listed(unplayed)}. If play ends there, say so with terminal=."]
    return lines
