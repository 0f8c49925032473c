"""Make states from the max player's observation alone, as `RecordEpisodes` does by default."""

from array import array
from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from mg_envs._support.limits import MAX_STATES
from mg_envs.foreign.sights import MAX_POINT_WIDTH
from mg_envs.foreign.simulator import Simulator


class MaxStates:
    """Numbers states by a user's function of the observation, or else by the observation itself.

    If all parts of the observation are `Discrete` or `MultiDiscrete`, they are the digits of an
    index, most significant first. x
    """

    def __init__(self, simulator: Simulator, state: Callable[[Any], Any] | None) -> None:
        self._simulator, self._function = simulator, state
        if state is None:
            view = simulator.views["max"]
            levels = [int(n) for n in view.levels]
            self._places = None
            if 0 < prod(levels) <= MAX_STATES:
                self._places = np.array([prod(levels[i + 1 :]) for i in range(len(levels))])
        # Where states are points, each is kept once here, and its number is its row.
        self._points, self._last = array("d"), 0
        self._shape: tuple[int, ...] | None = None

    def number(self) -> int:
        """Return the number of the present state. Without an observation, repeat the last one."""
        if self._simulator.observation("max") is not None or self._shape is None:
            self._last = self._keep(self._read())
        return self._last

    def fields(self, states: Any, next_states: Any) -> dict[str, Any]:
        """Return a dataset's fields for the states with these numbers."""
        if self._shape:
            points = np.array(self._points).reshape(-1, *self._shape)
            states, next_states = points[states], points[next_states]
        return {"states": states, "next_states": next_states}

    def provenance(self) -> dict[str, Any]:
        """Return nothing, since these states need no explanation."""
        return {}

    def _read(self) -> Any:
        simulator = self._simulator
        if self._function is not None:
            return self._function(simulator.observation("max"))
        if self._places is None:
            return simulator.vector("max")
        return int((simulator.numbers("max") - simulator.views["max"].bounds[0]) @ self._places)

    def _keep(self, given: Any) -> int:
        state, step = np.asarray(given), self._simulator.steps
        is_index = state.ndim == 0 and state.dtype.kind in "biu"
        if is_index:
            valid = 0 <= int(state) < MAX_STATES
        else:
            numeric = state.dtype.kind in "biuf" and 0 < state.size <= MAX_POINT_WIDTH
            valid = numeric and bool(np.isfinite(state).all())
        if not valid:
            raise ValueError(
                f"The state at step {step} is {given!r:.80} (shape {state.shape}), expected "
                f"an index below {MAX_STATES:,} or at most {MAX_POINT_WIDTH:,} finite numbers. "
                "Pass `state=`, a function from an observation to one of those."
            )
        shape = () if is_index else (state.size,)
        if self._shape not in (None, shape):
            raise ValueError(
                f"The state at step {step} has shape {shape}, and earlier ones had "
                f"{self._shape}. Make `state=` return one kind of state throughout."
            )
        self._shape = shape
        if is_index:
            return int(state)
        self._points.frombytes(state.astype(np.float64).tobytes())
        return len(self._points) // state.size - 1
