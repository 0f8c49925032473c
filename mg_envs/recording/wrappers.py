"""Record whatever is played in an environment of any kind."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import VectorEnv, VectorWrapper
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import BaseParallelWrapper, BaseWrapper

from mg_envs.data.dataset import Dataset
from mg_envs.envs.parallel import MAX
from mg_envs.foreign.scoring import scored
from mg_envs.foreign.sights import sights_of
from mg_envs.foreign.simulator import Simulator
from mg_envs.foreign.turns import Watched
from mg_envs.recording.foreign import ForeignLog
from mg_envs.recording.recorder import Recorder, running_in
from mg_envs.recording.states import MaxStates
from mg_envs.spec.knowledge import Wrapper


class RecordEpisodes(Recorder):
    """A wrapper that records every step. `dataset()` returns what has been played so far.

    The wrapper is of the same kind as `env`: parallel, AEC, Gymnasium, vector or Stable-Baselines3.
    In a finite game it records the game's own transitions, whatever other wrappers show: the
    actions that were played and the max player's reward. Automatic resets are left out.

    Args:
        env: any environment of a finite game, or any two-player `ParallelEnv` or `AECEnv`.
        state: a function from the max player's observation to an index or a point. By default
            another library's discrete observations become indices, and any others become points.
        max_agent, score: as in `collect`.
        both_players: whether to keep both players' observations and masks, as `collect` does. That
            is the default for another library's `AECEnv`.

    Raises:
        TypeError: if `env` runs in other processes, or is a single-agent environment and any other
            argument is given.
    """

    def __new__(cls, env: Any = None, state: Any = None, max_agent: Any = None, **rest: Any) -> Any:
        if cls is not RecordEpisodes:
            return super().__new__(cls)
        scored_as_given = rest.get("score") is not None or max_agent not in (None, MAX)
        kind = _wrapper_for(env, scored_as_given or state is not None or rest.get("both_players"))
        return super().__new__(kind) if issubclass(kind, cls) else kind(env)

    def __init__(
        self,
        env: Wrapper,
        state: Callable[[Any], Any] | None = None,
        max_agent: Hashable | None = None,
        *,
        score: Hashable | None = None,
        both_players: bool = False,
    ) -> None:
        super().__init__(env)


class _Parallel(RecordEpisodes, BaseParallelWrapper[str, Any, Any]):
    def step(self, actions: dict[str, Any]) -> Any:
        # This is `_recorded` for one buffer. Its loops would add a tenth to the time of a step.
        ((running, buffer),) = self._sources
        if running.randomness is not self._randomness or not buffer:
            return self._recorded(self.env.step, actions)
        try:
            running.buffers.append(buffer)
            return self.env.step(actions)
        finally:
            del running.buffers[-1:]


class _WrappedParallel(_Parallel):
    """Also checks that the wrappers in between have left the rewards zero-sum."""

    def step(self, actions: dict[str, Any]) -> Any:
        buffer = self._sources[0][1]
        kept, result = len(buffer), super().step(actions)
        try:
            scored(result[1], self.env.possible_agents)
        except ValueError as error:
            del buffer[kept:]
            raise ValueError(f"In the wrapped environment {error}.") from None
        return result


class _Foreign(RecordEpisodes):
    _turns: Watched | None = None

    def __init__(
        self,
        env: Any,
        state: Callable[[Any], Any] | None = None,
        max_agent: Hashable | None = None,
        *,
        score: Hashable | None = None,
        both_players: bool = False,
    ) -> None:
        super().__init__(env)
        if both_players and state is not None:
            raise ValueError("state= reads only the max player. Leave it or both_players= out.")
        if isinstance(env, AECEnv):
            self._turns, both_players = Watched(env), state is None
        simulator = Simulator(
            env, score=score, max_agent=max_agent, strict=both_players, turns=self._turns
        )
        book = sights_of(simulator) if both_players else MaxStates(simulator, state)
        self._log = ForeignLog(simulator, book)

    def dataset(self) -> Dataset:
        return self._log.dataset()


class _ForeignParallel(_Foreign, BaseParallelWrapper[Any, Any, Any]):
    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        return self._log.reset(seed, options)

    def step(self, actions: dict[Any, Any]) -> Any:
        return self._log.send(actions)


class _ForeignAec(_Foreign, BaseWrapper[Any, Any, Any]):
    _turns: Watched

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self._log.reset(seed, options)

    def step(self, action: Any) -> None:
        if actions := self._turns.turn(action):
            self._log.send(actions)


class _Aec(RecordEpisodes, BaseWrapper[str, Any, Any]):
    def step(self, action: Any) -> None:
        self._recorded(self.env.step, action)


class _Single(RecordEpisodes, gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """The Gymnasium wrapper. `env.spec.make()` can rebuild it, as Minari needs."""

    def __init__(self, env: Any, state: None = None, max_agent: Hashable | None = None) -> None:
        RecordConstructorArgs.__init__(self)
        super().__init__(env)

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        # Gymnasium's wrappers cache the first spec that they see, whose opponent may be outdated.
        spec, current = super().spec, self.unwrapped.spec
        return replace(spec, kwargs=current.kwargs) if spec and current else None

    def step(self, action: Any) -> Any:
        return self._recorded(self.env.step, action)


class _Vector(RecordEpisodes, VectorWrapper):
    def step(self, actions: Any) -> Any:
        return self._recorded(self.env.step, actions)


def _wrapper_for(env: Any, as_given: object) -> type[Recorder]:
    running = running_in(env)
    if isinstance(env, ParallelEnv):
        if as_given or not running:
            return _ForeignParallel
        return _Parallel if env is env.unwrapped else _WrappedParallel
    if isinstance(env, AECEnv) and not running:
        return _ForeignAec
    if as_given or not running:
        raise TypeError(
            f"Cannot record a {type(env).__name__}"
            + (" with `state` or the other options. " if running else ". ")
            + "Pass a two-player ParallelEnv or AECEnv, or any environment of a finite "
            "game that runs in this process, such as `gym.make_vec(id, n)`."
        )
    if any(r.game.fingerprint != running[0].game.fingerprint for r in running[1:]):
        raise ValueError("The copies play different games. Wrap each in its own `RecordEpisodes`.")
    for kind, wrapper in ((AECEnv, _Aec), (gym.Env, _Single), (VectorEnv, _Vector)):
        if isinstance(env, kind):
            return wrapper
    from mg_envs.recording.sb3_wrapper import RecordVecEnv

    return RecordVecEnv
