"""Schedule the updates within one call of `learn`."""

import math

from mg_agents import tuning


def default_updates(steps: float) -> float:
    """Return the default number of updates in a run of `steps` steps."""
    fewest = steps / tuning.MOST_STEPS_PER_UPDATE
    return max(tuning.UPDATES_PER_ROOT_STEP * math.sqrt(steps), fewest)


def default_batch(rows: int) -> int:
    """Return the default batch size. Small batches are cheap early on, and large ones refine."""
    least, most = tuning.BATCH_SIZES
    return min(max(rows // tuning.BATCHES_IN_BUFFER, least), most)


class Pace:
    """Spreads updates evenly over a `budget` of further steps or episodes.

    `steps` and `episodes` are the model's counts so far. `done` is how much of the budget is spent.
    """

    def __init__(self, budget: int, count_episodes: bool, steps: int, episodes: int) -> None:
        self._budget, self._count_episodes = budget, count_episodes
        self._first_step, self._first = steps, episodes if count_episodes else steps
        self.done = self._before = self._steps = self._made = 0

    def advance(self, steps: int, episodes: int) -> int:
        """Take the model's new counts, and return how much of the budget was spent meanwhile."""
        spent = (episodes if self._count_episodes else steps) - self._first
        self._before, self.done = self.done, min(spent, self._budget)
        self._steps = steps - self._first_step
        return self.done - self._before

    def due(self, count: int | None = None) -> list[float]:
        """For each update that is now due, return the share of the whole run that remains."""
        if count is None:
            share = self.done / self._budget
            last_step = self._first_step + self._steps / (share or 1)
            planned = default_updates(last_step) - default_updates(self._first_step)
            count = max(math.ceil(planned * share) - self._made, 0)
        self._made += count
        left, stride = self._budget - self._before, (self.done - self._before) / (count or 1)
        return [(left - i * stride) / (self._first + self._budget) for i in range(count)]
