"""Confidence sets for the outcomes of single cells, valid at every sample size at once.

Each set rejects a distribution once a nonnegative supermartingale under that distribution exceeds
exp(budget). By Ville's inequality, the true distribution is ever rejected with probability at most
exp(-budget), however the number of samples was chosen. docs/theory/certificates.md has the proofs.

Every function handles many cells at once. The outcomes of all cells lie in one array, in which
cell i owns the entries from `starts[i]` up to `starts[i + 1]`.
"""

from math import exp, inf, log, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, xlogy

from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs._support.compiled import compiled
from mg_envs._support.threads import run_in_chunks

# The concentrations 4⁻², ..., 4⁹ share half of the prior. The other half is on "one outcome only".
_CONCENTRATIONS = 4.0 ** np.arange(-2, 10)[:, None]
_CELLS_PER_THREAD = 5_000


class KLBalls(NamedTuple):
    """For each cell, the distributions p with KL(q ‖ p) ≤ radius, where q ∝ the cell's weights."""

    starts: IntArray
    weights: FloatArray
    radii: FloatArray

    def upper(self, values: FloatArray, tops: FloatArray, cells: IntArray) -> FloatArray:
        """Return an upper bound on the mean of `values` over the ball of each of `cells`, [k].

        `values` has one number for each entry. A distribution may also put mass on an outcome that
        was never seen. `tops` [k] is the most that any outcome of each cell can be worth.
        """
        bounds = np.array(tops, np.float64)

        def work(begin: int, end: int) -> None:
            _subtract_least_losses(*self, values, cells[begin:end], bounds[begin:end])

        run_in_chunks(work, len(cells), _CELLS_PER_THREAD)
        return bounds


def starts_of(cells: IntArray) -> IntArray:
    """Return where each run of equal numbers begins, followed by the length of `cells`."""
    is_edge = np.ones(len(cells) + 1, np.bool_)
    is_edge[1:-1] = cells[1:] != cells[:-1]
    return is_edge.nonzero()[0]


def outcome_radii(starts: IntArray, repeats: FloatArray, budget: FloatArray | float) -> FloatArray:
    """Return each cell's ρ such that KL(repeats / Σ repeats ‖ p) ≤ ρ for its true distribution p.

    `repeats` holds each seen outcome's count less one. The supermartingale bets on repeats as a
    Chinese restaurant process with concentration α does. After n samples with k distinct outcomes,
    it equals

        α^k Γ(α) / Γ(α + n) · Π repeats! / Π p^repeats.

    The number of possible outcomes does not appear, so the radius is small for a sparse
    distribution and allows for outcomes that were never seen. It is infinite if nothing repeats.
    """
    kinds, totals = starts[1:] - starts[:-1], np.add.reduceat(repeats, starts[:-1])
    regrets, mixed = np.full(len(kinds), log(2)), (kinds > 1) & (totals > 0)
    own, k, total = repeats[mixed.repeat(kinds)], kinds[mixed], totals[mixed]
    likelihoods = np.add.reduceat(xlogy(own, own) - gammaln(own + 1), k.cumsum() - k)
    priors = k * np.log(_CONCENTRATIONS) + gammaln(_CONCENTRATIONS)
    priors -= gammaln(_CONCENTRATIONS + (total + k))
    likelihoods -= total * np.log(total)
    regrets[mixed] += log(len(_CONCENTRATIONS)) + likelihoods - priors.max(axis=0)
    return np.divide(budget + regrets, totals, out=np.full(len(kinds), inf), where=totals > 0)


def listed_radii(
    starts: IntArray, counts: FloatArray, kinds: IntArray, budget: float
) -> FloatArray:
    """Return each cell's ρ such that KL(counts / Σ counts ‖ p) ≤ ρ, if p has `kinds` outcomes.

    The martingale is the likelihood ratio of Krichevsky and Trofimov's mixture to p.
    """
    totals = np.add.reduceat(counts, starts[:-1])
    terms = xlogy(counts, counts) - gammaln(counts + 0.5) + gammaln(0.5)
    regrets = np.add.reduceat(terms, starts[:-1]) - xlogy(totals, totals)
    return np.asarray(budget + regrets + gammaln(totals + kinds / 2) - gammaln(kinds / 2)) / totals


def least_expectations(
    counts: FloatArray, means: FloatArray, variances: FloatArray, budget: float
) -> FloatArray:
    """Return lower bounds on the expectations of nonnegative variables, from their sample moments.

    The result has the shape of `means`, against which the other arrays broadcast.

    A universal portfolio that bets against the expectation trails the best fixed stake by a factor
    of at most 2 sqrt(n + 1). Of all samples with a given mean and variance, the one on the two
    points {0, mean + variance / mean} pays every stake least, so its KL bound holds for them all.
    One portfolio serves both ends of a bounded variable, so the two bounds share one budget.
    """
    weights, values = np.zeros((2, *means.shape, 2))
    np.divide(variances, means, out=weights[..., 0], where=means > 0)
    weights[..., 1], values[..., 1] = means, -(means + weights[..., 0])
    radii, nothing = np.empty(means.shape), np.zeros(means.size)
    radii[...] = (budget + np.log(2 * np.sqrt(counts + 1))) / counts
    balls = KLBalls(np.arange(0, weights.size + 1, 2), weights.ravel(), radii.ravel())
    return 0.0 - balls.upper(values.ravel(), nothing, np.arange(means.size)).reshape(means.shape)


@compiled(error_model="numpy")
def _subtract_least_losses(
    starts: IntArray,
    weights: FloatArray,
    radii: FloatArray,
    values: FloatArray,
    cells: IntArray,
    tops: FloatArray,
) -> None:
    """Lower each top by a lower bound on min {Σ p · loss : KL(q ‖ p) ≤ radius}.

    An outcome's loss is how far its value falls short of the top. The dual of that problem is

        max over t ≥ 0 of  exp(Σ q log(loss + t) - radius) - t.

    Every t gives a valid bound, so stopping the search early can only loosen the result.
    """
    for k in range(len(cells)):
        cell, top = cells[k], tops[k]
        entries, radius = range(starts[cell], starts[cell + 1]), radii[cell]
        total, mean, square, least, most = 0.0, 0.0, 0.0, inf, 0.0
        for i in entries:
            weight, loss = weights[i], max(top - values[i], 0.0)
            if weight > 0:
                total, mean = total + weight, mean + weight * loss
                square += weight * loss * loss
                least, most = min(least, loss), max(most, loss)
        if total == 0:
            continue
        mean, best, floor = mean / total, least * exp(-radius), 1e-12 * most
        # For a small radius the optimum is near this t, and the bound near mean - sqrt(2 var ρ).
        t = sqrt(max(square / total - mean * mean, 0.0) / (2 * radius)) - mean
        t = max(max(t, 0.1 * mean - least), floor)
        for _ in range(12 * (most - least > floor)):
            logs, first, second = 0.0, 0.0, 0.0
            for i in entries:
                if weights[i] > 0:
                    share, inverse = weights[i] / total, 1 / (max(top - values[i], 0.0) + t)
                    logs -= share * log(inverse)
                    first, second = first + share * inverse, second + share * inverse * inverse
            best = max(best, exp(logs - radius) - t)
            # At the optimum this divergence equals the radius, or falls short of it with t = 0.
            divergence, slope = logs + log(first), second / first - first
            if (abs(divergence - radius) < 0.02 * radius) | (t == floor) & (divergence < radius):
                break
            if (divergence <= 1e-6 * radius) | (slope <= 0):  # The losses are almost equal.
                t = floor
                continue
            # Newton's step is taken on logarithmic axes, where the divergence is nearly linear.
            step = log(divergence / radius) * divergence / (slope * (t + least))
            t = max((t + least) * exp(min(max(step, -3.0), 3.0)) - least, floor)
        tops[k] = top - best
