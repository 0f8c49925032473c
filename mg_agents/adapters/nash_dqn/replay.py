"""The replay buffer, and the conversion of a dataset into its rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from stable_baselines3.common.buffers import DictReplayBuffer

from mg_agents.adapters.nash_dqn.sights import GameSight, Positions, Sight, ViewSight
from mg_envs._support.arrays import BoolArray, FloatArray, IntArray
from mg_envs.data.compatibility import check_dataset
from mg_envs.data.dataset import Dataset
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.sides import Sides, sight_masks, sight_numbers, sights

_MOST_ROWS, _MOST_BYTES = 2_000_000, 10**9


class Rows(NamedTuple):
    """Transitions: the position, the pair `a * B + b`, max's reward, and the next position.

    `ended` marks the transitions that terminate an episode. A truncation does not count.
    """

    now: Positions
    cells: IntArray
    rewards: FloatArray
    later: Positions
    ended: BoolArray


class PositionBuffer(DictReplayBuffer):
    """A replay buffer that samples with a given generator, and saves only its filled rows."""

    def __getstate__(self) -> dict[str, Any]:
        return _resized(vars(self), lambda array: array[: self.size()])

    def __setstate__(self, state: dict[str, Any]) -> None:
        def padded(array: Any) -> Any:
            whole = np.zeros((state["buffer_size"], *array.shape[1:]), array.dtype)
            whole[: len(array)] = array
            return whole

        vars(self).update(_resized(state, padded))

    def draw(self, n: int, rng: np.random.Generator) -> Rows:
        """Return `n` random rows, with replacement."""
        return self.rows(rng.integers(self.size() * self.n_envs, size=n))

    def rows(self, chosen: IntArray) -> Rows:
        """Return the rows with these numbers."""

        def taken(array: Any) -> Any:
            return array.reshape(-1, *array.shape[2:]).take(chosen, axis=0)

        now, later = (
            {key: taken(array) for key, array in held.items()}
            for held in (self.observations, self.next_observations)
        )
        ended = taken(self.dones) > taken(self.timeouts)
        return Rows(now, taken(self.actions)[:, 0], taken(self.rewards), later, ended)

    def fill(self, rows: Callable[[IntArray], Rows], n: int, rng: np.random.Generator) -> None:
        """Add `n` rows in random order. A few are repeated, to reach a multiple of `n_envs`."""
        order = np.resize(rng.permutation(n), (-(-n // self.n_envs), self.n_envs))
        for chosen in filter(len, np.array_split(order, order.size // 4096 + 1)):
            now, cells, rewards, later, ended = rows(chosen.ravel())
            stores = [(self.actions, cells), (self.rewards, rewards), (self.dones, ended)]
            stores += [(self.observations[key], now[key]) for key in now]
            stores += [(self.next_observations[key], later[key]) for key in now]
            slots = np.arange(self.pos, end := self.pos + len(chosen)) % self.buffer_size
            for store, values in stores:
                store[slots] = values.reshape(len(chosen), *store.shape[1:])
            self.timeouts[slots] = 0
            self.pos, self.full = end % self.buffer_size, self.full or end >= self.buffer_size


def _resized(held: Any, change: Callable[[Any], Any]) -> Any:
    """Apply `change` to every array in nested dicts."""
    if isinstance(held, dict):
        return {key: _resized(inner, change) for key, inner in held.items()}
    return change(held) if isinstance(held, np.ndarray) else held


def default_size(sight: Sight) -> int:
    """Return the rows that a buffer holds by default."""
    return min(_MOST_ROWS, _MOST_BYTES // row_bytes(sight))


def row_bytes(sight: Sight) -> int:
    """Return the size of a row: two positions, a cell, a reward and two flags."""
    return 2 * (sight.seen.low.nbytes + sum(sight.shape) + 2) + 20


def game_rows(
    dataset: Dataset, known: Knowledge, sight: GameSight, rng: np.random.Generator
) -> Callable[[IntArray], Rows]:
    """Check a dataset of a finite game, and return a function from row numbers to its rows."""
    check_dataset(known, dataset)
    horizon, states, successors = known.stages, dataset.states, dataset.next_states
    if dataset.continuous:
        states, successors = sight.observer.locate(states), sight.observer.locate(successors)
    if dataset.steps is None and not known.stationary and horizon > 1:
        raise ValueError(
            "The dataset has no steps, and this game's rules change with the step. Record or "
            "read it with its steps."
        )
    # In a stationary game a row is valid at any step, so one without a usable step gets one drawn.
    steps = rng.integers(horizon, size=len(dataset))
    if dataset.steps is not None:
        steps = np.where(dataset.steps < horizon, dataset.steps, steps)
    ended = dataset.terminal | known.terminal[successors] | (steps + 1 == (known.horizon or -1))
    cells = _cells(dataset, sight)
    return lambda i: Rows(
        sight.at(steps[i], states[i]),
        cells[i],
        dataset.rewards[i],
        sight.at(steps[i] + 1, successors[i]),
        ended[i],
    )


def view_rows(dataset: Dataset, sides: Sides, sight: ViewSight) -> Callable[[IntArray], Rows]:
    """Do what `game_rows` does, for a dataset from `collect` in another library's environment."""
    header = dataset.provenance.get("sides")
    if header is None or Sides.restored(header) != sides:
        raise ValueError(
            f"The dataset does not hold the observations of {sides.name}'s players. Record it with "
            "`collect` in this environment, with the same score and max_agent, and without "
            "`state=` or `shared_state=`."
        )

    steps = np.zeros(len(dataset), np.int64)
    if sight.horizon:
        if dataset.steps is None or dataset.steps.max() >= sight.horizon:
            raise ValueError(
                f"The model has horizon={sight.horizon}, so each row needs a step below that. "
                f"Record the dataset with max_steps={sight.horizon}."
            )
        steps += dataset.steps

    def positions(prefix: str, i: IntArray) -> Positions:
        states = getattr(dataset, f"{prefix}states")[i]
        if dataset.continuous:
            vectors = [states, getattr(dataset, f"{prefix}min_states")[i]]
            masks = np.hsplit(getattr(dataset, f"{prefix}masks")[i], [sight.views[0].n_actions])
        else:
            labels = [dataset.labels.states[state] for state in states]
            texts = list(zip(sight.views, sights(labels), strict=True))
            vectors = [view.expand(sight_numbers(view, own)) for view, own in texts]
            masks = [sight_masks(view, own) for view, own in texts]
        found = sight.blank(steps[i] + bool(prefix))
        for side, (seen, legal) in enumerate(zip(vectors, masks, strict=True)):
            acts = legal.any(axis=1)
            sight.write(found, acts, side, seen[acts], legal[acts])
        return sight.settled(found)

    cells, ended = _cells(dataset, sight), dataset.terminal | (steps + 1 == (sight.horizon or -1))
    return lambda i: Rows(
        positions("", i), cells[i], dataset.rewards[i], positions("next_", i), ended[i]
    )


def _cells(dataset: Dataset, sight: Sight) -> IntArray:
    # In a turn-based game this is the mover's action, since the waiting player plays 0.
    return dataset.max_actions.astype(np.int64) * sight.shape[1] + dataset.min_actions
