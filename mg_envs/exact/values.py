"""Nash values, policy values, best responses and the duality gap of a known game."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias, overload

import numpy as np

from mg_envs._support.arrays import FloatArray
from mg_envs.exact.beliefs import TooManyHistories, best_reply_value
from mg_envs.models.game import Game, GameLike, as_game
from mg_envs.models.tables import policy_table
from mg_envs.planning.backward import Plan, backward_induction
from mg_envs.planning.fixed_point import fixed_point
from mg_envs.planning.rules import BestReply, Evaluation, Nash
from mg_envs.planning.stage import QFunction, StageRule
from mg_envs.policies import Player, Policies, Policy, PolicyPair, TabularPolicy, as_tabular, other
from mg_envs.policies.pool import Pool, is_pool
from mg_envs.spec.players import PLAYERS

ACCURACY = 1e-7
"""The relative error to which an open-ended game's values must be verified."""

_FEWEST_ROUNDS, _TURNS = 5_000, 8

Pooled: TypeAlias = (
    Pool[Policy] | list[Policy] | list[tuple[Policy, float]] | Mapping[Policy, float]
)


@dataclass(frozen=True, eq=False)
class Solution:
    """An equilibrium's `value` at the start, its `policies`, and the `values` of all states.

    `values` has the shape [H + 1, S], or [S] in an open-ended game.
    """

    value: float
    policies: PolicyPair
    values: FloatArray = field(repr=False)


@dataclass(frozen=True, eq=False)
class BestResponse:
    """A pure best response. Its `value` and `values`, as in `Solution`, are the max player's."""

    value: float
    policy: TabularPolicy
    values: FloatArray = field(repr=False)


@dataclass(frozen=True)
class PoolResponse:
    """The max player's `value` under the best response to a pool, which depends on history."""

    value: float


def solve(game: GameLike) -> Solution:
    """Return the value of a game or environment, and policies that are optimal in every state.

    An open-ended game raises a ValueError if its values cannot be verified to 1e-7 of their size.
    """
    game = as_game(game)
    plan = _plan(game, Nash(game), PLAYERS)
    policies = PolicyPair(*(as_tabular(game, player, plan.tables[player]) for player in PLAYERS))
    return Solution(float(game.start @ plan.values[0]), policies, _by_step(game, plan))


def policy_value(game: GameLike, policies: Policies | Sequence[Policy | Pooled]) -> float:
    """Return the max player's expected, discounted return V^{π,ν} when both policies are played.

    `policies` is a `PolicyPair`, an object with `.policies`, or a tuple `(max, min)` whose entries
    may be pools. A policy that does not fit the game or plays illegally raises a ValueError.
    """
    game, (rows, columns) = as_game(game), _pools(policies)
    maxes = [_asked_once(game, policy, "max") for policy in rows.members]
    mins = [_asked_once(game, policy, "min") for policy in columns.members]
    rules = (Evaluation(game, PolicyPair(a, b)) for a in maxes for b in mins)
    values = [game.start @ _plan(game, rule).values[0] for rule in rules]
    return float(np.outer(rows.weights, columns.weights).ravel() @ values)


@overload
def best_response(game: GameLike, opponent: Policy, player: Player) -> BestResponse: ...
@overload
def best_response(game: GameLike, opponent: Pooled, player: Player) -> PoolResponse: ...
def best_response(
    game: GameLike, opponent: Policy | Pooled, player: Player
) -> BestResponse | PoolResponse:
    """Return the best response of `player`, "max" or "min", to the other player's policy.

    The best response to a `Pool` infers the member from the moves so far, so only its value is
    returned. It raises a ValueError if the game has too many histories.
    """
    game, pool = as_game(game), _checked_pool(opponent, other(player))
    if is_pool(opponent):
        return PoolResponse(_reply_value(game, pool, player))
    plan = _respond(game, pool.members[0], player, [player])
    policy = as_tabular(game, player, plan.tables[player])
    return BestResponse(float(game.start @ plan.values[0]), policy, _by_step(game, plan))


def duality_gap(game: GameLike, policies: Policies | Sequence[Policy | Pooled]) -> float:
    """Return what the min policy concedes less what the max policy secures, against best replies.

    This is V^{*,ν} - V^{π,*} at the start (PMVI, equation 2.6), and is 0 only at an equilibrium.
    `policies` is as in `policy_value`.
    """
    game, (rows, columns) = as_game(game), _pools(policies)
    # Weak duality makes it nonnegative; only rounding could say otherwise.
    return max(_reply_value(game, columns, "max") - _reply_value(game, rows, "min"), 0.0)


def _pools(policies: Policies | Sequence[Policy | Pooled]) -> list[Pool[Policy]]:
    pooled = isinstance(policies, tuple | list) and len(policies) == 2
    sides = policies if pooled and any(map(is_pool, policies)) else PolicyPair.of(policies)  # type: ignore[arg-type]
    return [_checked_pool(side, player) for side, player in zip(sides, PLAYERS, strict=True)]  # type: ignore[arg-type]


def _checked_pool(given: Policy | Pooled, player: Player) -> Pool[Policy]:
    """Return `given` as a pool of policies, without the members of weight 0."""
    pool = Pool.of(given)
    for member in pool.members:
        if not hasattr(member, "probabilities"):
            raise TypeError(
                f"Got a {type(member).__name__} as a {player} policy, which needs `probabilities"
                "(step, states)`. `mg_agents.exploitability` also takes names and models."
            )
    if len(drawn := pool.weights.nonzero()[0]) == len(pool):
        return pool
    return Pool([pool.members[i] for i in drawn], pool.weights[drawn])


def _reply_value(game: Game, pool: Pool[Policy], player: Player) -> float:
    if len(pool) == 1:
        return float(game.start @ _respond(game, pool.members[0], player).values[0])
    try:
        return best_reply_value(game, pool, player)
    except TooManyHistories as error:
        raise TooManyHistories(
            f"The best reply to a pool infers its member from the history. {error} Score each "
            "member: the pool is at most as exploitable as their weighted mean. "
            "`mg_agents.estimate_exploitability` gives a lower bound."
        ) from None


def _respond(game: Game, opponent: Policy, player: Player, keep: Iterable[Player] = ()) -> Plan:
    return _plan(game, BestReply(game, _asked_once(game, opponent, other(player)), player), keep)


def _asked_once(game: Game, policy: Policy, player: Player) -> Policy:
    """Tabulate a policy for an open-ended game, since every round would query it again."""
    return policy if game.horizon else as_tabular(game, player, policy_table(game, policy, player))


def _plan(game: Game, rule: StageRule[QFunction], keep: Iterable[Player] = ()) -> Plan:
    if game.horizon is not None:
        return backward_induction(game, rule, keep)
    solver = _planner(game)
    plan = _hoffman_karp(game, rule) if isinstance(rule, Nash) else solver(rule, guarded=False)
    if not _is_accurate(game, plan):
        raise ValueError(
            f"The values of {game} cannot be proved to {ACCURACY:g} of their size. Play lasts too "
            "long for double precision. Pass a smaller discount=."
        )
    return plan


def _hoffman_karp(game: Game, nash: Nash) -> Plan:
    """Alternate guarded policy iteration with Hoffman and Karp's method, in ever longer turns.

    Their step moves to the values that max's strategy secures. These never fall, and rise at least
    as fast as in Shapley's iteration. Each method is fast in some games where the other is slow.
    """
    secured, solver = None, _planner(game)
    for turn in range(_TURNS):
        plan = solver(nash, patience=16 << turn, start=secured)
        for _ in range(4 << turn):
            if _is_accurate(game, plan):
                return plan
            strategy = as_tabular(game, "max", plan.tables["max"])
            values = solver(BestReply(game, strategy, "min"), guarded=False).values[0]
            secured = values if secured is None else np.maximum(secured, values)
            plan = backward_induction(game, nash, PLAYERS, secured)
    return plan


def _planner(game: Game) -> partial[Plan]:
    unit = max(map(abs, game.reward_range))
    return partial(fixed_point, game, rounds=_FEWEST_ROUNDS + game.n_states, unit=unit)


def _is_accurate(game: Game, plan: Plan) -> bool:
    """Check the error, which is at most the residual times the expected number of steps."""
    size = float(np.abs(plan.values[0]).max())
    error = max(plan.residual, np.finfo(float).eps * size) * game.spaces.steps_left()
    return bool(error <= ACCURACY * max(size, *map(abs, game.reward_range)))


def _by_step(game: Game, plan: Plan) -> FloatArray:
    return plan.values if game.horizon else plan.values[0]
