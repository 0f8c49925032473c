"""Turn whatever `NashDQN` accepts as its environment into copies that it can play."""

import copy
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

from pettingzoo import AECEnv, ParallelEnv
from stable_baselines3.common.vec_env import VecEnv, VecMonitor

from mg_agents.adapters.nash_dqn.self_play import CompiledCopies, SelfPlay, SimulatedCopies
from mg_agents.adapters.sb3_vec_env import SB3VecEnv
from mg_envs._support.checks import behind, whole_number
from mg_envs.envs.parallel import GameEnv, make
from mg_envs.envs.vector import GymVectorEnv
from mg_envs.foreign.simulator import Simulator, TwoPlayerEnv
from mg_envs.models.game import Game
from mg_envs.spec.time import Time

Source: TypeAlias = TwoPlayerEnv | Callable[[], TwoPlayerEnv] | Game | str | VecEnv | GymVectorEnv

COMPILED_COPIES, MADE_COPIES = 128, 16


def self_play(
    source: Source,
    n_envs: int | None = None,
    score: Hashable | None = None,
    max_agent: Hashable | None = None,
    horizon: int | None = None,
) -> VecEnv:
    """Return `source` as a `SelfPlay` inside a `VecMonitor`.

    Another library's environment may hold a file or a connection, so it is copied only if `n_envs`
    asks for that.
    """
    if isinstance(source, VecEnv) and isinstance(source.unwrapped, SelfPlay):
        return source
    n = None if n_envs is None else whole_number("n_envs", n_envs)
    if isinstance(source, SB3VecEnv | GymVectorEnv) and source.player == "both":
        source, n = GameEnv(source.game, max_cycles=source.running.limit), n or source.num_envs
    maker: Any = (lambda: make(source)) if isinstance(source, str) else source
    env = maker() if callable(maker) else GameEnv(source) if isinstance(source, Game) else source
    if not isinstance(env, ParallelEnv | AECEnv):
        raise TypeError(
            f"NashDQN plays both sides, but env is a {type(env).__name__}. Pass a two-player "
            'PettingZoo environment, such as `mg_envs.make("Soccer-v0")`, or a function that '
            "makes one."
        )
    if horizon is not None:
        horizon = Time(horizon=horizon).horizon
        if isinstance(behind(env, "game"), Game):
            raise ValueError(f"{env} sets its own horizon. Pass horizon= to `make` instead.")
    if type(env) is GameEnv and score is None and max_agent in (None, "player_0"):
        return VecMonitor(CompiledCopies(env.game, n or COMPILED_COPIES, env.running.limit))
    n = n or (MADE_COPIES if callable(maker) else 1)
    envs = [env, *(maker() if callable(maker) else copy.deepcopy(env) for _ in range(n - 1))]
    if len({id(each.unwrapped) for each in envs}) < n:
        raise ValueError("The function returned one environment twice. Make a new one each time.")
    simulators = [Simulator(each, score=score, max_agent=max_agent) for each in envs]
    return VecMonitor(SimulatedCopies(simulators, horizon))
