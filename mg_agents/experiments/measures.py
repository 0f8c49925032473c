"""Figures that a sweep can record beside the duality gap."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import mg_agents
import mg_envs
from mg_agents.experiments.regret import LearningCurve
from mg_envs.data.dataset import Dataset
from mg_envs.models.game import Game


@dataclass(frozen=True)
class Trial:
    """The argument of a measure: one run of a sweep, after its agent has learnt.

    Attributes:
        game: the true game.
        agent: the agent.
        dataset: what an offline agent was fitted to, or None.
        curve: an online agent's episodes so far, or None if it reports none.
    """

    game: Game
    agent: Any
    dataset: Dataset | None
    curve: LearningCurve | None


Measure: TypeAlias = Callable[[Trial], Mapping[str, float]]
"""A function that returns further columns of the results, by name."""


def certified_gap(trial: Trial) -> dict[str, float]:
    """Return the bound on the gap that `certify` gives from an offline agent's data alone."""
    if trial.dataset is None:
        return {}
    return {"certified_gap": mg_agents.certify(trial.game, trial.dataset, trial.agent.policies).gap}


def relative_uncertainty(trial: Trial) -> dict[str, float]:
    """Return equation 4.1 of the PMVI paper for an offline agent's data."""
    if trial.dataset is None:
        return {}
    return {"relative_uncertainty": mg_envs.relative_uncertainty(trial.game, trial.dataset)}


def own_bound(trial: Trial) -> dict[str, float]:
    """Return an online agent's least `upper - lower`, and how often a gap exceeded its bound."""
    if trial.curve is None or trial.curve.bounds.min() == float("inf"):
        return {}
    return {"own_bound": trial.curve.bounds.min(), "violations": trial.curve.violations}


MEASURES = {each.__name__: each for each in (certified_gap, relative_uncertainty, own_bound)}
