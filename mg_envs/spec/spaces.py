"""A game's states and actions."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mg_envs._support.arrays import BoolArray, FloatArray, IntArray
from mg_envs._support.checks import as_floats, check_shape, first, frozen, normalised, settle
from mg_envs._support.limits import check_size
from mg_envs.spec.labels import Labels
from mg_envs.spec.players import Player, other

_DEFAULT: Any = None


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Spaces:
    """The states, the legal actions in each, and the states in which play starts and ends.

    Attributes:
        n_states: None if states are continuous. The arrays over states then have one row.
        max_mask, min_mask: the legal actions, [S, A] and [S, B]. By default all are legal.
        masks_known: false if the states and masks are only those that appear in a log.
        terminal: the states that end the episode, [S]. Give a mask or a list of indices.
        start: the distribution of the first state, over the S states or over `start_points`. Give
            a distribution or one index. By default it is uniform over the nonterminal states.
        start_points: the points [m, k] at which a continuous game can start, if they are known.
    """

    n_max_actions: int
    n_min_actions: int
    n_states: int | None = None
    max_mask: BoolArray = _DEFAULT
    min_mask: BoolArray = _DEFAULT
    masks_known: bool = True
    terminal: BoolArray = _DEFAULT
    start: FloatArray = _DEFAULT
    start_points: FloatArray | None = None
    labels: Labels = field(default_factory=Labels)

    def __post_init__(self) -> None:
        rows = 1 if self.n_states is None else self.n_states
        check_size(1, rows, self.n_max_actions, self.n_min_actions)
        terminal, points = _terminal(self.terminal, rows), self.start_points
        if points is not None:
            points = frozen(as_floats("start_points", points, "mk"))
        settle(
            self,
            terminal=terminal,
            max_mask=_mask("max_mask", self.max_mask, terminal, self.n_max_actions),
            min_mask=_mask("min_mask", self.min_mask, terminal, self.n_min_actions),
            start=_start(self.start, terminal if points is None else np.zeros(len(points), bool)),
            start_points=points,
        )
        sizes = (self.n_states, self.n_max_actions, self.n_min_actions)
        for kind, size in zip(("states", "max_actions", "min_actions"), sizes, strict=True):
            if (names := getattr(self.labels, kind)) and size is not None:
                check_shape(f"labels.{kind}", (len(names),), (size,), "one name for each")

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickling and copying make arrays writeable, and compiled code trusts these.
        settle(self, **{k: frozen(v) if isinstance(v, np.ndarray) else v for k, v in state.items()})

    @property
    def shape(self) -> tuple[int, int, int]:
        """(S, A, B), where S is 1 if the states are continuous."""
        return len(self.terminal), self.n_max_actions, self.n_min_actions

    def mask(self, player: Player) -> BoolArray:
        """Return the legal actions of "max" or "min", [S, actions]."""
        return self.max_mask if other(player) == "min" else self.min_mask

    def view(self, states: IntArray) -> IntArray:
        """Return what a policy is shown of finite states: their indices."""
        return states

    def playable(self) -> BoolArray:
        """Return the cells that can be played, [S, A, B]."""
        live_rows = self.max_mask & ~self.terminal[:, None]
        return live_rows[:, :, None] & self.min_mask[:, None, :]


def _terminal(given: ArrayLike | None, n_states: int) -> BoolArray:
    states = np.array([] if given is None else given, ndmin=1)
    states = np.array(states.tolist()) if states.dtype == object else states
    if states.dtype == np.bool_:
        check_shape("terminal", states.shape, (n_states,), "one entry for each state")
        return frozen(states)
    terminal = np.zeros(n_states, np.bool_)
    if states.dtype.kind in "iuf":
        valid = (states >= 0) & (states < n_states) & (states.round() == states)
        terminal[states[valid].astype(np.int64)] = True
    if np.count_nonzero(terminal) < states.size:
        raise ValueError(
            f"terminal is {given!r}, expected distinct states from 0 to {n_states - 1}, "
            "or a boolean mask."
        )
    return frozen(terminal)


def _mask(name: str, given: ArrayLike | None, terminal: BoolArray, n_actions: int) -> BoolArray:
    shape = (len(terminal), n_actions)
    mask = np.ones(shape, np.bool_) if given is None else np.array(given, np.bool_, order="C")
    check_shape(name, mask.shape, shape, "one row for each state, one column for each action")
    mask[terminal] = True
    # A product finds the nonempty rows several times faster than `any` along a short axis.
    if not (playable := mask @ np.ones(n_actions, np.bool_)).all():
        raise ValueError(
            f"{name}[s={np.argmin(playable)}] allows no action. Allow one, or list the state "
            "in `terminal`."
        )
    return frozen(mask)


def _start(given: ArrayLike | None, terminal: BoolArray) -> FloatArray:
    n_states = len(terminal)
    if given is None:
        if terminal.all():
            raise ValueError("Every state is terminal, so play cannot start. Check `terminal`.")
        start = ~terminal / np.count_nonzero(~terminal)
    elif np.ndim(given) == 0:
        start = (np.arange(n_states) == given).astype(np.float64)
        if not start.any():
            raise ValueError(
                f"start is {given!r}, expected a state from 0 to {n_states - 1} or a distribution."
            )
    else:
        start = normalised("start", as_floats("start", given, "s"), "s")
        check_shape("start", start.shape, (n_states,), "one probability for each state")
    if start[terminal].any():
        state = first(terminal & (start > 0))[0]
        raise ValueError(f"The game starts in state {state}, which is terminal. Start elsewhere.")
    return frozen(start)
