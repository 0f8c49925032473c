"""Record the transitions of another library's environment."""

from typing import Any, Protocol
from uuid import uuid4

from mg_envs._support.limits import MAX_HORIZON
from mg_envs.data.dataset import Dataset
from mg_envs.data.provenance import recording_name
from mg_envs.envs.buffer import Buffer, pack_row, read_buffers
from mg_envs.foreign.simulator import Simulator
from mg_envs.recording.recorder import recorded


class StateBook(Protocol):
    """Gives a number to each state that a simulator passes through."""

    def number(self) -> int:
        """Keep the present state, and return its number."""

    def fields(self, states: Any, next_states: Any) -> dict[str, Any]:
        """Return a dataset's fields for the states with these numbers."""

    def provenance(self) -> dict[str, Any]:
        """Return the provenance that a reader of the dataset needs to interpret its states."""


class ForeignLog:
    """Steps a simulator, and keeps each transition in `buffer`."""

    def __init__(self, simulator: Simulator, book: StateBook) -> None:
        self._simulator, self._book, self.buffer = simulator, book, Buffer()
        self._state: int | None = None
        self._seed: int | None = None
        self._names: list[str] = []

    def reset(self, seed: int | None, options: dict[str, Any] | None = None) -> Any:
        """Begin an episode."""
        self._state, self._seed = None, self._seed if seed is None else int(seed)
        result = self._simulator.reset(seed, options)
        self._state = self._book.number()
        return result

    def step(self, a: int, b: int) -> None:
        """Play a pair of action indices."""
        simulator, state = self._simulator, self._state
        reward, step = simulator.step(a, b), simulator.steps - 1
        self._state = reached = self._book.number()
        self.buffer += pack_row(
            simulator.episode, step, state, a, b, reward, reached, simulator.terminated
        )

    def send(self, actions: dict[Any, Any]) -> Any:
        """Play the agents' own actions, and return what the environment's `step` returned."""
        simulator, state = self._simulator, self._state
        if state is None:
            raise RuntimeError("No episode is being recorded. Call `reset` first.")
        if (step := simulator.steps) == MAX_HORIZON:
            raise ValueError(f"The episode has reached the limit of {step:,} steps. Call `reset`.")
        a, b = simulator.indices(actions)
        result = simulator.send(actions)
        # The environment has moved on, so whatever fails below, the old state must not be reused.
        self._state = None
        self._state = reached = self._book.number()
        reward = simulator.score_of(result[1])
        if self._seed is not None or not self._names:
            self._names.append(recording_name(uuid4() if self._seed is None else self._seed))
            self._seed = None
        self.buffer += pack_row(
            simulator.episode, step, state, a, b, reward, reached, simulator.terminated
        )
        return result

    def dataset(self, **provenance: object) -> Dataset:
        """Return every transition so far."""
        columns: dict[str, Any] = read_buffers([self.buffer])
        columns |= self._book.fields(columns["states"], columns["next_states"])
        max_agent, min_agent = map(str, self._simulator.agents)
        origin = {"game": self._simulator.name, **recorded(self._names), **self._book.provenance()}
        origin |= {"max_agent": max_agent, "min_agent": min_agent}
        return Dataset.adopting(**columns, provenance=origin | provenance)
