"""Carrying out one run, and measuring it."""

import platform
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from itertools import pairwise
from typing import Any

import numpy as np

from mg_agents import EpisodeReport
from mg_agents.algorithms.online.checked_env import TwoPlayerEnv
from mg_agents.algorithms.online.told_rewards import plan_without_data
from mg_agents.experiments.deep import SweptNashDQN
from mg_agents.experiments.entries import as_json
from mg_agents.experiments.isolation import isolated, thread_pools
from mg_agents.experiments.measures import Trial
from mg_agents.experiments.regret import LearningCurve, RegretMeter
from mg_agents.experiments.results import is_reserved
from mg_agents.experiments.sweep import Run
from mg_envs import GameEnv, Knowledge, collect, duality_gap, uniform_policies
from mg_envs.games.continuous_mixture import ContinuousMixture
from mg_envs.models.game import Game, as_game

# Kept outside the environment, so that an agent's copies of it count too.
_played = {"env_steps": 0, "env_episodes": 0}


@dataclass(frozen=True)
class RunRecord:
    """The figures at each of a run's sizes, or the error that stopped it."""

    figures: Sequence[dict[str, float]] = ()
    error: str | None = None
    versions: str | None = None


def execute(run: Run) -> RunRecord:
    """Carry out `run`. An exception in it becomes the record's `error`, with the traceback."""
    # Separate streams: a game drawn from the same numbers as its data would not be independent.
    *seeds, global_seed = map(int, np.random.SeedSequence([run.seed, 1]).generate_state(3))
    try:
        with isolated(global_seed):
            figures = list(_figures(run, *seeds))
        return RunRecord(figures, versions=_versions(bool(sys.modules.get("torch"))))
    except (Exception, SystemExit) as error:
        return failure(error)


def failure(error: BaseException) -> RunRecord:
    """Return the record of a failed run. The first line of its `error` says what happened."""
    summary = f"{type(error).__name__}: {error}".partition("\n")[0]
    text = f"{summary}\n\n{''.join(traceback.format_exception(error))}"
    return RunRecord(error=text.encode(errors="backslashreplace").decode())


def _figures(run: Run, data_seed: int, agent_seed: int) -> Iterator[dict[str, float]]:
    env, game = _environment(run)
    references = {"uniform_gap": duality_gap(game, uniform_policies(game))}
    if not run.agent.offline and game.knowledge.rewards is not None:
        references["no_data_gap"] = duality_gap(game, plan_without_data(game.knowledge))
    dataset, meter = None, _Meter(game)
    env.reset(seed=data_seed)
    _played.update(env_steps=0, env_episodes=0)
    if run.agent.offline:
        dataset = collect(game, run.episodes[0], policies=run.behaviour, seed=data_seed)
        _played.update(env_steps=len(dataset), env_episodes=run.episodes[0])
    start = time.process_time()
    agent = run.agent.build(env, seed=agent_seed)
    seconds = time.process_time() - start
    for asked, episodes in pairwise((0, *run.episodes)):
        # Limit the threads again, in case the agent's constructor loaded another library.
        with thread_pools(len(sys.modules)).limit(limits=1):
            start = time.process_time()
            if dataset is None:
                agent.learn(episodes - asked, callback=meter)
            else:
                agent.fit(dataset)
            seconds += time.process_time() - start
        if isinstance(agent, SweptNashDQN):
            _played.update(agent.played)
        figures = {"gap": duality_gap(game, agent.policies), **references}
        figures |= {"seconds": seconds - meter.seconds, **_played}
        if (curve := meter.by_episode(episodes)) is not None:
            figures["regret"] = float(curve.gaps.sum())
        counted = dict(_played)
        for name, measure in run.measures.items():
            for column, value in measure(Trial(game, agent, dataset, curve)).items():
                if not isinstance(column, str) or column in figures or is_reserved(column):
                    raise ValueError(f"{name} cannot name a column {column!r}. Choose another.")
                figures[column] = float(value)
        _played.update(counted)  # Episodes that a measure plays do not count as the agent's.
        yield figures


def _environment(run: Run) -> tuple[TwoPlayerEnv, Game]:
    """Return the environment that the agent gets, and the true game in which it is measured."""
    if run.game.factory is ContinuousMixture:
        if run.agent.offline:
            raise ValueError(f"{run.game.name} is for the kernel agents, and not for offline ones.")
        env = _CountedMixture(**{"seed": run.seed, **run.game.arguments})
        return env, env.reference()
    built = run.game.build(seed=run.seed)
    game, told = as_game(built), Knowledge.of(built).rewards is not None
    return _CountedGame(game, reveal_rewards=told), game


class _Counted(TwoPlayerEnv):
    """Counts steps and episodes. A wrapper would cost an agent its guarantee, so this is a base."""

    _unplayed = False

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._unplayed = True
        return super().reset(seed, options)

    def step(self, actions: dict[str, int]) -> Any:
        result = super().step(actions)
        _played["env_steps"] += 1
        _played["env_episodes"] += self._unplayed
        self._unplayed = False
        return result


class _CountedGame(_Counted, GameEnv):
    pass


class _CountedMixture(_Counted, ContinuousMixture):
    pass


class _Meter(RegretMeter):
    """Also notes the episodes played before each report, and the time that measuring takes."""

    def __init__(self, game: Game) -> None:
        super().__init__(game)
        self.seconds = 0.0
        self._marks: list[int] = []

    def __call__(self, report: EpisodeReport) -> None:
        start = time.process_time()
        super().__call__(report)
        self._marks.append(_played["env_episodes"])
        self.seconds += time.process_time() - start

    def by_episode(self, asked: int) -> LearningCurve | None:
        """Return the curve with each report repeated for the episodes that it covers, or None."""
        marks, played = self._marks, _played["env_episodes"]
        if not (marks and played):
            return self.curve() if len(marks) == asked else None
        reports_first = marks[0] == 0 and marks[-1] < played
        covered = np.diff([0, *(marks[1:] if reports_first else marks[:-1]), played])
        curve = self.curve()
        return replace(curve, gaps=curve.gaps.repeat(covered), bounds=curve.bounds.repeat(covered))


@cache
def _versions(with_torch: bool) -> str:
    packages = ["markov-games", "numba", "numpy", "scipy", *["torch"] * with_torch]
    return as_json({"python": platform.python_version(), **{p: version(p) for p in packages}})
