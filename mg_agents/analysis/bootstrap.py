"""The Bayesian bootstrap of a game, with added error for the cells that have few rows or none."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mg_agents import tuning
from mg_agents.analysis.interval import Calibration, checked_level
from mg_agents.analysis.reweighted import Reweighted
from mg_agents.analysis.sample import BlockTotals, Sample
from mg_envs._support.arrays import BoolArray, FloatArray, Seed
from mg_envs._support.limits import check_memory
from mg_envs._support.progress import progress
from mg_envs._support.text import counted
from mg_envs.data.counts import Data, sum_by
from mg_envs.planning.rules import Nash
from mg_envs.policies import Player, Policy, uniform_table
from mg_envs.policies.matching import matched
from mg_envs.policies.rows import policy_rows
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.players import PLAYERS

_MOST_DRAWS, _FEWEST_DRAWS, _WORK_FLOATS, _BATCH_FLOATS = 400, 100, 2**25, 2**21

Measure: TypeAlias = Callable[[Reweighted], Sequence[FloatArray]]


class Bootstrap:
    """Draws games that are plausible given the data, by giving each block an exponential weight.

    Those weights give the mean of n rows a variance that is too small by 2σ² / (n (n + 1)), and
    give a single row none. So each cell also gets a normal error with that variance, where σ² is
    the variance within cells. If rewards are rare events, the error is at least that of missing one
    event. An empty cell differs from its state's average as much as the cells with rows do.

    Attributes:
        is_thin: whether some legal cell has few rows, or all the rewards are the same.
        draws, batch: the number of resampled games, and how many are solved at once.
    """

    def __init__(
        self,
        known: Knowledge,
        data: Data,
        level: float,
        seed: Seed,
        groups: ArrayLike | None,
        pool: bool | None,
    ) -> None:
        self.level, self.rng = checked_level(level), np.random.default_rng(seed)
        self.sample = sample = Sample(known, data, groups, pool, self.rng)
        self.calibration = Calibration(self.level, sample.effective)
        n_states, n_max, n_min = known.shape
        work = sum(
            layer.visits.shape[0] + len(layer.cells)
            for layer in map(sample.at, range(known.stages))
        )
        self.draws = int(np.clip(_WORK_FLOATS // work, _FEWEST_DRAWS, _MOST_DRAWS))
        self.batch = max(_BATCH_FLOATS // (work + known.stages * n_states * (n_max + n_min)), 1)
        legal = known.mask("max")[:, :, None] & known.mask("min")[:, None, :]
        self.is_thin = np.ptp(sample.counts.observed_range) == 0 or any(
            (legal[layer.states].ravel() & (layer.visits.sum(axis=1) < tuning.FEW_ROWS)).any()
            for layer in sample.layers
        )
        plain = Reweighted(sample, np.ones((sample.n_blocks, 1)))
        values = plain.plan(Nash(plain)).values
        self._deviations = [
            self._deviation(layer, values[h + 1]) for h, layer in enumerate(sample.layers)
        ]

    def figures(self, measure: Measure, cell_errors: bool = True) -> list[FloatArray]:
        """Apply `measure` to the data's own game and then to the draws, giving arrays [games, ...].

        Without `cell_errors`, the draws are only reweighted. Those draws serve to correct a point
        estimate, which the added errors would make too pessimistic.
        """
        found = []
        for begin in progress(range(0, self.draws + 1, self.batch), "Resampling", unit=" batches"):
            drawn = np.arange(begin, min(begin + self.batch, self.draws + 1)) > 0
            weights = self.rng.standard_exponential((self.sample.n_blocks, len(drawn)))
            weights[:, ~drawn] = 1.0
            errors = [self._errors(drawn, *own) for own in self._deviations if cell_errors] or None
            found.append(measure(Reweighted(self.sample, weights, errors)))
        return [np.concatenate(parts) for parts in zip(*found, strict=True)]

    def equilibria(self, games: Reweighted) -> list[FloatArray]:
        """Return the games' values, and each player's equilibrium [games, states, actions].

        The states are those that the data shows or leads to, listed step after step.
        """
        plan, steps = games.plan(Nash(games), PLAYERS), range(self.sample.known.stages)
        found = [games.at_start(plan)]
        for table in plan.tables.values():
            parts = [
                table[h, games.states_at(h)].reshape(games.games, -1, table.shape[2]) for h in steps
            ]
            size = sum(part[0].size for part in parts)
            check_memory("The resampled strategies", 24 * self.draws * size, "Use fewer states.")
            found.append(np.concatenate(parts, axis=1, dtype=np.float32))
        return found

    def table(self, policy: Policy, player: Player) -> FloatArray:
        """Return a policy as a table [stages, S, actions], uniform in the states not solved."""
        known = self.sample.known
        table, policy = uniform_table(known, player), matched(known, policy, player)
        for step, rows in enumerate(table):
            if len(states := self.sample.at(step).states):
                rows[states] = policy_rows(known, policy, player, step, states)
        return table

    def describe(self) -> str:
        """Return a phrase such as "95% intervals, from resampling 300 episodes"."""
        units = counted(self.sample.groups, self.sample.unit)
        return f"{100 * self.level:.10g}% intervals, from resampling {units}"

    def _errors(self, drawn: BoolArray, by_cell: FloatArray, by_state: FloatArray) -> FloatArray:
        errors = by_cell * self.rng.standard_normal((len(drawn), *by_cell.shape))
        errors += by_state * self.rng.standard_normal((len(drawn), len(by_state), 1))
        errors[~drawn] = 0.0
        return errors

    def _deviation(self, layer: BlockTotals, v_next: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the standard deviations [n, A B] of each cell's own and its state's error."""
        entries, model, size = layer.entries, self.sample.model, layer.visits.shape[0]
        later = self.sample.known.discount * np.append(v_next, 0.0)[entries.next_states]
        targets, rows = entries.rewards + later, sum_by(layer.cells, entries.counts, size)
        means = sum_by(layer.cells, entries.counts * targets, size) / np.where(rows, rows, 1)
        scatter = entries.scatter.sum() + entries.counts @ (targets - means[layer.cells]) ** 2
        rows, means = (a.reshape(len(layer.states), model.floats_per_state) for a in (rows, means))
        # Each variance takes the coarser one as one more observation, so that it is never 0.
        seen = rows > 0
        in_layer = _variance(means.reshape(1, -1), seen.reshape(1, -1), self.sample.reward_spread)
        in_state = _variance(means, seen, in_layer)
        in_cell = (scatter + in_layer) / (max(rows.sum() - seen.sum(), 0) + 1)
        unseen = max(2 * in_cell, layer.rare_event) / (rows * (rows + 1)).clip(2)
        own = np.where(seen, unseen, max(in_state, in_cell))
        # Empty cells share the error of their state's average, which a few cells may dominate.
        total = rows.sum(axis=1, keepdims=True)
        lopsided = np.square(rows / np.where(total, total, 1)).sum(axis=1, keepdims=True)
        return np.sqrt(own), np.sqrt(np.where(total, in_state * lopsided, in_layer)) * ~seen


def _variance(values: FloatArray, seen: BoolArray, guess: float) -> float:
    """Return the pooled variance of the `seen` values within the rows of a table."""
    counts = seen.sum(axis=1, keepdims=True).clip(1)
    deviations = (values - values.sum(axis=1, keepdims=True) / counts) * seen
    return float((np.square(deviations).sum() + guess) / ((counts - 1).sum() + 1))
