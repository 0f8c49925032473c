"""The planner for an open-ended game: guarded policy iteration.

Each round backs up the values, which gives a pair of strategies, and then moves to the values of
that pair. This is Newton's method on v = T v (Pollatschek and Avi-Itzhak, 1969). It usually needs
few rounds at any discount, but with two players it can cycle (van der Wal, 1978).

So a round is kept only if it shrinks the residual T v - v. Otherwise it is repeated with a smaller
*foresight*, the number of steps for which the pair is followed. A foresight of 1 gives Shapley's
iteration, which always converges but is slow. Each round that is kept doubles the foresight.
"""

import math
from typing import Protocol, TypeAlias

import numpy as np
from scipy import sparse
from scipy.linalg import lstsq, norm
from scipy.sparse.linalg import LinearOperator, bicgstab, gmres, spsolve

from mg_envs._support.arrays import FloatArray
from mg_envs._support.progress import progress
from mg_envs.planning.backward import Plan, backward_induction
from mg_envs.planning.stage import Model, Q, Q_out, StageRule
from mg_envs.spec.players import PLAYERS

Chain: TypeAlias = sparse.csr_array | LinearOperator
"""The discount times the chance of moving from each state to each, [S, S]."""

# A residual below _ROUNDING times the values' size is rounding error. One below _NOISE times that
# size is taken for rounding error once it has stopped falling.
_ROUNDING, _NOISE = 1e-14, 1e-11
_MOST_DENSE_STATES = 200
_KRYLOV_STEPS, _ROUGH, _FINE = 200, 1e-3, 1e-8


class OpenEndedModel(Model[Q_out], Protocol):
    """A model that can also give the Markov chain of a pair of strategies."""

    def chain(self, joint: FloatArray) -> Chain:
        """Return the chain under joint play `[S, A, B]`. An approximate one only costs rounds."""


def fixed_point(
    model: OpenEndedModel[Q],
    rule: StageRule[Q],
    *,
    rounds: int,
    guarded: bool = True,
    patience: float = math.inf,
    tolerance: float = 0.0,
    unit: float = 0.0,
    start: FloatArray | None = None,
) -> Plan:
    """Return the plan with the least `residual`. The caller decides whether that is small enough.

    Args:
        rule: a stage rule that gives both players' strategies.
        guarded: may be false if at most one player chooses, since the method then cannot cycle.
        rounds, patience, tolerance: it stops after `rounds` rounds, after `patience` rounds without
            progress, at a residual of `tolerance`, or when only rounding error is left.
        unit: the size of the rewards, which sets the rounding error where values are near 0.
    """
    best = current = backward_induction(model, rule, PLAYERS, start)
    foresight, idle = math.inf, 0
    for _ in progress(range(rounds), "Policy iteration", unit=" rounds", total=math.inf):
        size = np.abs(best.values[0]).max(initial=0.0)
        enough = max(tolerance, _ROUNDING * size, (idle > 2) * _NOISE * (size + unit))
        # Without a discount, a residual as large as the values stays so until they cross the game.
        if best.residual <= enough or (idle >= patience and best.residual < size / 2):
            break
        # Far from the fixed point a rough step gains as much as an exact one, and near it nothing
        # below the rounding error counts.
        rough = min(current.residual / size, _ROUGH) if guarded and size and not idle else 0.0
        accuracy = max(rough, _FINE, 0.1 * _ROUNDING * size / current.residual)
        change = _newton_step(model, current, foresight, accuracy)
        trial = backward_induction(model, rule, PLAYERS, current.values[1] + change)
        if not guarded or _distance(trial) < _distance(current):
            current, foresight = trial, 2 * foresight
        elif foresight == 1:
            current = trial
        else:
            foresight = max(min(foresight, np.abs(change).max() / current.residual) / 4, 1)
        idle = 0 if trial.residual < 0.99 * best.residual else idle + 1
        best = trial if trial.residual < best.residual else best
    return best


def value_iteration(
    model: Model[Q], rule: StageRule[Q], values: FloatArray, sweeps: int
) -> FloatArray:
    """Return `values` after `sweeps` backups. This is Shapley's iteration."""
    for _ in range(sweeps):
        values = backward_induction(model, rule, final=values).values[0]
    return values


def average_rows(transitions: sparse.csr_array, joint: FloatArray) -> sparse.csr_array:
    """Return the transitions of each state, given those of each cell: [S A B, n] -> [S, n]."""
    cells = np.flatnonzero(joint)
    offsets = np.searchsorted(cells, np.arange(len(joint) + 1) * joint[0].size)
    weights = sparse.csr_array((joint.take(cells), cells, offsets), (len(joint), joint.size))
    return weights @ transitions


def _distance(plan: Plan) -> float:
    """Return ‖T v - v‖₂. A few changed strategies disturb it less than the maximum norm."""
    return float(norm(plan.values[0] - plan.values[1]))


def _newton_step(
    model: OpenEndedModel[Q], plan: Plan, foresight: float, accuracy: float
) -> FloatArray:
    """Return (I - λ chain)⁻¹ (T v - v), where λ = 1 - 1 / foresight."""
    residuals = plan.values[0] - plan.values[1]
    if foresight == 1:
        return residuals
    chain = model.chain(plan.tables["max"][0, :, :, None] * plan.tables["min"][0, :, None, :])
    # Krylov methods test for breakdown against absolute thresholds.
    scale = plan.residual
    change = scale * _solve(chain, 1 - 1 / foresight, residuals / scale, accuracy)
    return change if np.isfinite(change).all() else residuals


def _solve(chain: Chain, damping: float, rewards: FloatArray, accuracy: float) -> FloatArray:
    """Return the x for which x = rewards + damping · chain x."""
    n = len(rewards)
    if n <= _MOST_DENSE_STATES:
        dense = chain @ np.eye(n) if isinstance(chain, LinearOperator) else chain.toarray()
        # Without a discount the system can be singular. This driver allows that, and needs no SVD.
        options = {"cond": n * np.finfo(float).eps, "check_finite": False, "lapack_driver": "gelsy"}
        return lstsq(np.eye(n) - damping * dense, rewards, **options)[0]
    system = LinearOperator((n, n), lambda x: x - damping * (chain @ x), dtype=np.float64)
    if isinstance(chain, LinearOperator):  # Its rank is low, and bounds the steps of GMRES.
        return gmres(system, rewards, rtol=accuracy, restart=_KRYLOV_STEPS, maxiter=5)[0]
    # Iteration is quick if the chain mixes fast. If not, its LU factors tend to stay sparse.
    with np.errstate(all="ignore"):
        solution, failed = bicgstab(system, rewards, rtol=accuracy, maxiter=_KRYLOV_STEPS)
        failed = failed or not np.linalg.norm(system @ solution - rewards) < 100 * accuracy * n**0.5
    if failed:
        return spsolve(sparse.csr_array(sparse.eye_array(n) - damping * chain), rewards)
    return solution
