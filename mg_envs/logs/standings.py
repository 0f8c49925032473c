"""Comparing a strategy with the data's own play and with uniform play, against best replies."""

from dataclasses import replace
from typing import NamedTuple

from mg_envs.data.counts import Counts, Data
from mg_envs.exact.values import best_response
from mg_envs.logs.survey import played
from mg_envs.models.empirical import empirical_game
from mg_envs.models.game import Game, GameLike, as_game
from mg_envs.policies import PolicyPair, TabularPolicy, shares, uniform_policies
from mg_envs.policies.matching import matched
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.players import PLAYERS


class Standing(NamedTuple):
    """What a pair of policies, named by `play`, secures and concedes, and its duality gap."""

    play: str
    secures: float
    concedes: float
    gap: float


def standings(
    env: GameLike | Knowledge, policies: PolicyPair, dataset: Data | None = None
) -> list[Standing]:
    """Return a `Standing` for `policies`, for the play in `dataset`, and for uniform play.

    Args:
        env: a game, in which the figures are exact. If it is only a `Knowledge`, they come from the
            data's `empirical_game`, which allows the actions and steps that `policies` use.
        policies: the pair to measure.
        dataset: the data, which is optional if `env` is a game.
    """
    known = env if isinstance(env, Knowledge) else as_game(env).knowledge
    counts, pairs = None if dataset is None else Counts.of(dataset), {"the strategy": policies}
    if isinstance(env, Knowledge):
        if counts is None:
            raise ValueError("Knowledge holds no transitions. Pass a dataset too, or a game.")
        known = with_steps_of(known, policies)
        pairs["the strategy"] = PolicyPair(*(matched(known, policies[p], p) for p in PLAYERS))
        env = empirical_game(with_actions_of(known, policies), counts)
    if counts is not None:
        seen = {p: counts.transitions.action_counts(p, known.mask(p).shape) for p in PLAYERS}
        tables = (shares(seen[p], known.mask(p)) for p in PLAYERS)
        pairs["the data's play"] = PolicyPair(*map(TabularPolicy, tables))
    pairs["uniform play"] = uniform_policies(known)
    return [_standing(as_game(env), name, pair) for name, pair in pairs.items()]


def with_steps_of(known: Knowledge, policies: PolicyPair) -> Knowledge:
    """Replace a horizon that is only a guess by the number of steps that `policies` cover."""
    steps = steps_of(policies)
    return known.guessing(horizon=steps) if steps and "horizon" in known.guesses else known


def with_actions_of(known: Knowledge, policies: PolicyPair) -> Knowledge:
    """Make every action that `policies` play legal. What was a guess remains one."""
    max_mask, min_mask = (known.mask(p) | played(known, policies, p) for p in PLAYERS)
    wider = replace(known, max_mask=max_mask, min_mask=min_mask)
    return wider.guessing(**{name: getattr(wider, name) for name in known.guesses})


def steps_of(policies: PolicyPair) -> int | None:
    """Return how many steps a pair of tables covers, or None if play is the same at every step."""
    tables = [policy.table for policy in policies if isinstance(policy, TabularPolicy)]
    return next((len(table) for table in tables if table.ndim == 3), None)


def _standing(game: Game, name: str, policies: PolicyPair) -> Standing:
    secures = best_response(game, policies.max, "min").value
    concedes = best_response(game, policies.min, "max").value
    return Standing(name, secures, concedes, max(concedes - secures, 0.0))
