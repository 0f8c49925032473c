"""Where the data is thin: how much each cell widens the certificate."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mg_agents.analysis.certificate import Certificate, responses
from mg_agents.confidence.declared import Declaration
from mg_agents.confidence.facts import with_ranges
from mg_agents.confidence.response import Response
from mg_agents.confidence.sets import ConfidenceSet
from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs._support.checks import frozen, whole_number
from mg_envs._support.progress import progress
from mg_envs._support.text import format_table
from mg_envs.data.counts import Data
from mg_envs.policies import Policies
from mg_envs.spec.knowledge import Described, Knowledge
from mg_envs.spec.labels import Labels
from mg_envs.spec.reward_bounds import Range

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# In an open-ended game, the gap is traced through this many steps.
_STEPS_TRACED = 200


class ThinCell(NamedTuple):
    """One row of the ranked table, under the user's labels. `step` is "any" if steps are pooled."""

    step: int | str
    state: str
    max_action: str
    min_action: str
    visits: int
    widening: float


@dataclass(frozen=True, eq=False)
class Coverage:
    """A certified gap, split into `estimated_gap` and each cell's *widening*.

    Attributes:
        certificate: what `certify` returns for the same arguments.
        estimated_gap: the duality gap in the model that is estimated from the data. This part is
            due to the policies themselves, though on very little data it is mostly noise.
        steps, states, max_actions, min_actions: the indices [n] of the cells that widen the
            certificate, worst first. `steps` is None if the steps are pooled.
        visits: the number of rows in each of those cells, [n].
        widening: the part of the gap that is due to each cell's lack of data, [n]. It sums to
            `certificate.gap - estimated_gap`.
    """

    certificate: Certificate
    estimated_gap: float
    steps: IntArray | None = field(repr=False)
    states: IntArray = field(repr=False)
    max_actions: IntArray = field(repr=False)
    min_actions: IntArray = field(repr=False)
    visits: IntArray = field(repr=False)
    widening: FloatArray = field(repr=False)
    labels: Labels = field(repr=False)

    def table(self, top: int = 10) -> list[ThinCell]:
        """Return the `top` cells that widen the certificate most. A data frame accepts the list."""
        return [
            ThinCell(
                step="any" if self.steps is None else int(self.steps[i]),
                state=self.labels.state(self.states[i]),
                max_action=self.labels.action("max", self.max_actions[i]),
                min_action=self.labels.action("min", self.min_actions[i]),
                visits=int(self.visits[i]),
                widening=float(self.widening[i]),
            )
            for i in range(min(whole_number("top", top, least=0), len(self.widening)))
        ]

    def plot(self, states: int = 24, pairs: int = 25) -> "Figure":
        """Return a heat map of the widening, summed over steps, for the worst states and pairs."""
        from mg_agents.analysis.heat_map import heat_map

        cells = self.states, self.max_actions, self.min_actions
        most = whole_number("states", states), whole_number("pairs", pairs)
        return heat_map(cells, self.widening, self.visits, self.labels, self.certificate.gap, most)

    def __str__(self) -> str:
        summary = (
            f"Of the certified gap of {self.certificate.gap:.4g}, thin data in "
            f"{len(self.widening):,} cells makes up {self.widening.sum():.4g}. The worst:"
        )
        return f"{summary}\n{format_table(ThinCell._fields, self.table())}"


def coverage(
    env: Described,
    dataset: Data,
    policies: Policies,
    delta: float = 0.05,
    *,
    reward_range: Range | None = None,
    return_range: Range | None = None,
    assume_simultaneous: bool = False,
    outcomes: Declaration = None,
) -> Coverage:
    """Certify `policies`, and rank the cells by how much they widen the certificate.

    It takes the arguments of `certify`, raises its errors, and returns a `Coverage`. A cell ranks
    high if its bound is wide and an opponent could gain by steering play there.
    """
    told = with_ranges(Knowledge.of(env), reward_range, return_range)
    game = ConfidenceSet(told, dataset, delta, assume_simultaneous, outcomes)
    sides, counts, shape = responses(game, policies), game.facts.counts, game.known.shape
    certificate, pooled = Certificate.from_responses(*sides), counts.pooled
    by_step = zip(*map(_widening, sides), strict=True)
    layers: Iterator[FloatArray] = (to_min + to_max for to_min, to_max in by_step)
    if pooled:
        layers = iter([sum(layers, np.zeros(np.prod(shape)))])
    found = []
    for step, layer in enumerate(layers):
        cells = np.flatnonzero(layer)
        visits = counts.at(step).visits.take(cells).astype(np.int64)
        found.append((np.full(len(cells), step), cells, visits, layer[cells]))
    columns = [np.concatenate(column) for column in zip(*found, strict=True)]
    order = np.argsort(-columns[-1], kind="stable")
    steps, cells, visits, widening = (frozen(column[order]) for column in columns)
    states, max_actions, min_actions = map(frozen, np.unravel_index(cells, shape))
    return Coverage(
        certificate=certificate,
        estimated_gap=sum(map(_estimated_gain, sides)),
        steps=None if pooled else steps,
        states=states,
        max_actions=max_actions,
        min_actions=min_actions,
        visits=visits,
        widening=widening,
        labels=game.labels,
    )


def _estimated_gain(response: Response) -> float:
    return float(response.plausible.start.weights(response.values[0]) @ response.estimates[0])


def _widening(response: Response) -> Iterator[FloatArray]:
    """Yield each step's part of (bound - estimate) at the start, by cell [S A B].

    That excess is passed down from the start. A state divides its amount among the replies whose
    bound exceeds the state's estimated value, in proportion to how far. A reply keeps the part that
    the width of its own cells explains, and passes the rest to its next states.
    """
    game, values, estimates = response.plausible, response.values, response.estimates
    excess, stages = values - estimates, game.known.stages
    held = game.start.weights(values[0]) * excess[0]
    # The error in the start's frequencies is shared out too: more episodes narrow both.
    held *= _ratio(response.bound - _estimated_gain(response), held.sum())
    for step in progress(range(stages), "Tracing the gap", unit=" steps"):
        weights, bound = response.weights(step), response.upper(step, values[step + 1])
        before = np.minimum(response.estimate(step, estimates[step + 1]), bound)
        after = response.estimate(step, values[step + 1]).clip(before, bound)
        claims = (response.average(weights, bound) - estimates[step, :, None]).clip(0)
        claims *= response.legal
        rates = _ratio(claims, response.average(weights, bound - before))
        rates *= _ratio(np.ones(len(held)), claims.sum(axis=1))[:, None]
        weights *= np.expand_dims(rates, 2 if response.sign > 0 else 1)
        total, kept = held.sum(), np.zeros(weights.size)
        for _ in range(1 if game.horizon else _STEPS_TRACED):
            mass = (weights * held[:, None, None]).ravel()
            kept += mass * (bound - after).ravel()
            passed = mass * (after - before).ravel()
            held = game.bounds[-1].flow(step, mass * (passed > 0))[:-1] * excess[step + 1]
            held *= _ratio(passed.sum(), held.sum())
            if held.sum() <= 1e-4 * total:
                break
        if not game.horizon:  # What has not been assigned yet is shared out in proportion.
            kept = kept if kept.any() else passed
            yield kept * _ratio(total, kept.sum())
        else:
            yield kept if held.any() and step < stages - 1 else kept + passed


def _ratio(numerator: FloatArray | float, denominator: FloatArray) -> FloatArray:
    return np.divide(numerator, denominator, out=np.zeros_like(numerator), where=denominator > 0)
