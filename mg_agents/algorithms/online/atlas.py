"""Another library's environment as a finite game, whose states are numbered as they are met."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from mg_agents.algorithms.online.checked_env import Move
from mg_envs.data.combining import relabelled
from mg_envs.data.compatibility import check_is_dataset
from mg_envs.data.dataset import Dataset
from mg_envs.data.seen import as_table
from mg_envs.foreign.sights import Labelled
from mg_envs.foreign.simulator import Simulator, TwoPlayerEnv
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.labels import Labels
from mg_envs.spec.point_layout import with_idling
from mg_envs.spec.sides import END, Sides, sight_masks, sights


class Atlas(Labelled):
    """An `IndexedEnv` in which each distinct pair of observations is a state. State 0 is the end.

    Args:
        time: the horizon and the discount, as far as the user stated them.
    """

    mismatch: str | None = None

    def __init__(self, env: TwoPlayerEnv, score: Hashable | None, time: dict[str, Any]) -> None:
        simulator = Simulator(env, score=score)
        super().__init__(simulator, Sides.of(env, score=simulator.score))
        self.possible_agents, self.index[END] = simulator.agents, 0
        self.time, self._told = time, Knowledge.of_sides(self.sides).stating(**time)

    def reset(self, seed: int) -> int:
        # Some environments pass their seed to NumPy's old generator, which takes only 32 bits.
        self.simulator.reset(seed % 2**32)
        return self.number()

    def step(self, step: int, state: int, a: int, b: int) -> tuple[Move, bool]:
        simulator = self.simulator
        reward = simulator.step(a, b)
        return Move(step, state, a, b, simulator.terminated, self.number(), reward), simulator.over

    def listing(self, count: int | None = None) -> Knowledge:
        """Return the game with the first `count` states, by default all that have been met."""
        labels = tuple(self.index)[:count]
        masks = map(with_idling, map(sight_masks, self.sides.views, sights(labels)))
        return self._told.guessing(
            **dict(zip(("max_mask", "min_mask"), masks, strict=True)),
            n_states=len(labels),
            terminal=np.arange(len(labels)) == 0,
            start=None,
            labels=Labels(labels),
        )

    def guess(self, log: Dataset) -> Knowledge:
        """Return the game that `log` suggests: its states, its start and its range of rewards."""
        count = 1 + int(max(log.states.max(initial=1), log.next_states.max(initial=1)))
        firsts = log.states[log.steps == 0]
        starts = np.bincount(firsts if len(firsts) else [1], minlength=count)
        reach = float(np.abs(log.rewards).max(initial=0.0)) or 1.0
        return self.listing(count).guessing(
            start=starts / starts.sum(), reward_range=(-reach, reach)
        )

    def numbered(self, log: Dataset) -> Dataset:
        """Return a recording of this environment in the atlas's numbers, and list its states."""
        check_is_dataset(log)
        if log.provenance.get("sides") != self.sides.header():
            raise ValueError(
                f"The data is not a recording of {self.sides.name} with the same spaces and score. "
                "Record it with `collect(env, episodes)`."
            )
        log = as_table(log, self.sides)
        for label in log.labels.states:
            self.index.setdefault(label, len(self.index))
        return relabelled(log, Labels(tuple(self.index)))
