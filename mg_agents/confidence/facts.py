"""Removing the guesses from a game's `Knowledge`, so that a certificate rests on stated facts."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mg_envs._support.arrays import BoolArray
from mg_envs.data.counts import Counts, Data
from mg_envs.data.transitions import Transitions
from mg_envs.logs.doubts import selection_conditions
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.reward_bounds import Range

_CLAIMING_NOTHING = {
    "reward_range": None,
    "return_range": None,
    "reward_noise": 0.0,
    "expected_steps": None,
    "ends_early": True,
    "masks_known": False,
    "linear": False,
}
_RETURNS = "the least and the most that the rest of an episode can pay, from any of its steps on"


class NoCertificate(ValueError):
    """A certificate needs a fact that nobody has stated. The message names the argument."""


@dataclass(frozen=True, eq=False)
class Facts:
    """The data, counted for a finite game in which nothing is guessed but perhaps the start.

    Attributes:
        told: the knowledge as it was given, with its guesses.
        known: the game without them. Its horizon may be only the data's length: see `lasting`.
    """

    told: Knowledge
    known: Knowledge
    counts: Counts
    _value_ranges: dict[int, Range] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, told: Knowledge, data: Data) -> "Facts":
        """Count the data. Drop any guess that steps are alike or that a state is terminal."""
        known = told
        if not told.masks_known:
            known = known.stating(max_mask=None, min_mask=None)
        if told.guesses.keys() & {"stationary", "terminal"}:
            data = Counts.of(data)
            if "terminal" in told.guesses:
                known = known.stating(terminal=told.terminal & _sure_ends(told, data.transitions))
            if "stationary" in told.guesses:
                steps = _steps_apart(told, data.transitions)
                known = known.stating(stationary=False, horizon=steps, rewards=None)
        counts = Counts.of(data, known)
        if "fingerprint" in told.guesses and "fingerprint" not in counts.provenance:
            raise NoCertificate(
                "This game was estimated from data, so its ranges, start and steps are guesses. "
                "Say what you know with `log_knowledge(dataset, reward_range=)`, and pass that."
            )
        if counts.provenance.get("hidden"):
            raise NoCertificate(
                "The recording shows that a player does not see the whole state. Hidden "
                "information is outside the theory, so nothing can be guaranteed."
            )
        if counts.pooled and not known.stationary and known.stages > 1:
            raise _steps_unknown()
        if not counts.pooled and any(len(layer.cells) for layer in counts.layers):
            _check_the_clock(told, counts)
        return cls(told, known, counts)

    @cached_property
    def lasting(self) -> Knowledge:
        """The given knowledge without any guessed horizon, since the game may last longer."""
        return _lasting(self.told)

    def most(self, step: int, sign: int) -> float:
        """Return the most that sign · (the rewards from `step` on) can be worth, with no data."""
        if step not in self._value_ranges:
            self._value_ranges[step] = self.lasting.value_range(step)
        return sign * self._value_ranges[step][sign > 0]

    def without_rows(self, step: int) -> BoolArray:
        """Return the states [S] in which the data shows no move that informs `step`."""
        n_states, n_max, n_min = self.known.shape
        return np.bincount(self.counts.at(step).cells // (n_max * n_min), minlength=n_states) == 0

    def conditions(self) -> list[str]:
        """Return what the claim is about and what was stated, in sentences."""
        told, known = self.told, self.known
        length = f"at most {told.horizon} steps" if self.lasting.horizon else "whole episodes"
        if told.discount < 1:
            length += f", discounted by {told.discount:.10g} a step"
        unsure = np.flatnonzero(told.terminal & ~known.terminal)[:5].tolist()
        sentences = {
            f"The bounds cover {'one step' if self.lasting.horizon == 1 else length}.": True,
            f"Every reward lies in {_span(known.reward_range)}.": True,
            f"{known.reward_noise:g} at each end of that range is only noise.": known.reward_noise,
            f"The rewards from any step to the end sum to within {_span(known.return_range)}.": (
                known.return_range
            ),
            f"From any state, play lasts at most {known.expected_steps or 0:.4g} steps on "
            "average.": known.expected_steps,
            f"Play may go on past step {known.horizon}. If it cannot, horizon= would tighten it.": (
                known.horizon and "horizon" in told.guesses
            ),
            "No episode lacks its last rows, or others unnoticed.": _implied_ends(self.counts),
            **dict.fromkeys(selection_conditions(self.counts.provenance), True),
            "Every step follows the same rules.": known.stationary and told.horizon != 1,
            "Each step is bounded from its own rows. If all follow the same rules, "
            "stationary=True would tighten it.": "stationary" in told.guesses and known.stages > 1,
            f"Nothing is assumed of what follows {', '.join(map(known.labels.state, unsure)):.200}"
            ". If play ends there, terminal= would tighten it.": unsure,
            "The game has no other states or legal actions than those known.": known.masks_known,
            "The players have only the known actions, but may use any of them in any state.": (
                not known.masks_known
            ),
            "The game is linear in its features.": known.linear,
            "Each row is a fresh draw, and the players see nothing but the state.": True,
        }
        return [sentence for sentence, applies in sentences.items() if applies]


def with_ranges(known: Knowledge, rewards: Range | None, returns: Range | None) -> Knowledge:
    """Return `known` with these ranges and no guessed bound, if that bounds the game's values."""
    if known.sides is not None:
        raise NoCertificate(
            f"Nothing states that the observations of {known.sides.name} are its whole state, nor "
            "which states and moves it has. If they are, and they are whole numbers, say what you "
            "know with `log_knowledge(dataset, horizon=, reward_range=, complete=)`, and pass that."
        )
    facts = {name: value for name, value in _CLAIMING_NOTHING.items() if name in known.guesses}
    given = {"reward_range": rewards, "return_range": returns}
    if stated := {**facts, **{name: ends for name, ends in given.items() if ends is not None}}:
        known = known.stating(**stated)
    if known.reward_range is None:
        raise NoCertificate(
            "Nothing states the least and the most that one step can pay. Pass "
            "reward_range= with the two. The data's own extremes will not do: a rarer, larger "
            "reward may be missing from it."
        )
    if not np.isfinite(_lasting(known).value_range()).all():
        raise NoCertificate(
            "Nothing says how long play can last, so nothing bounds its total. Give horizon= or "
            f"discount=, or with return_range= {_RETURNS}."
        )
    return known


def _lasting(known: Knowledge) -> Knowledge:
    guessed = "horizon" in known.guesses
    return known.stating(horizon=None, ends_early=True, rewards=None) if guessed else known


def _sure_ends(told: Knowledge, log: Transitions) -> BoolArray:
    """Return the states that are entered by rows that are flagged terminal, and by no others."""
    states = np.arange(len(told.terminal))
    others = np.append(log.next_states[~log.terminal], log.states)
    return np.isin(states, log.next_states[log.terminal]) & ~np.isin(states, others)


def _steps_apart(told: Knowledge, log: Transitions) -> int:
    shown = int(log.steps.max()) + 1
    if not (log.has_steps or told.horizon or log.terminal.all()):
        raise _steps_unknown()
    if shown > (told.horizon or shown):
        raise NoCertificate(
            f"The data has {shown} steps and the horizon is {told.horizon}. If all steps follow "
            "the same rules, say so with stationary=True. Otherwise raise the horizon."
        )
    return told.horizon or shown


def _check_the_clock(told: Knowledge, counts: Counts) -> None:
    """Refuse to take the end of a recording for the end of a game that may last longer."""
    if "fingerprint" in counts.provenance or (told.horizon and not _implied_ends(counts)):
        return
    log = counts.transitions
    if log.steps.max() + 1 < (_lasting(told).horizon or np.inf) and log.cut_at_last_step():
        raise NoCertificate(
            f"The clock ends the data's episodes after {log.steps.max() + 1} steps, and the game "
            "may last longer. If it cannot, give that number with horizon=. Or say with "
            "stationary=True that all steps follow the same rules."
        )


def _implied_ends(counts: Counts) -> bool:
    """Return whether a log's episodes just stop, with no next state to say that play ended."""
    columns = counts.provenance.get("columns", ())
    return "episode" in columns and "next_state" not in columns


def _steps_unknown() -> NoCertificate:
    return NoCertificate(
        "The data has no step column, and the game is not known to be the same at every step. "
        "Record the steps, or say that it is with stationary=True."
    )


def _span(ends: Range | None) -> str:
    return "" if ends is None else f"[{ends[0]:.10g}, {ends[1]:.10g}]"
