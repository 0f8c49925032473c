"""Turn anything that can play one side into an `Actor`, which picks an action in a simulator."""

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from operator import index
from typing import Any

import cloudpickle
import numpy as np
from gymnasium import spaces

from mg_envs._support.arrays import FloatArray
from mg_envs._support.checks import behind, check_shape
from mg_envs.envs.sb3_policy import check_model, is_sb3_model, network_rows
from mg_envs.envs.single_agent import Opponent, Single, cumulative_play
from mg_envs.foreign.simulator import Simulator
from mg_envs.models.game import Game
from mg_envs.policies import Player, Policy, PolicyPair, TabularPolicy, shares
from mg_envs.policies.observing import Observing
from mg_envs.policies.pool import Pool
from mg_envs.policies.sampling import sample
from mg_envs.spec.observations import Observation
from mg_envs.spec.views import View


class Actor(ABC):
    """Plays one side. It keeps no episode and no generator, so environments can share one."""

    @abstractmethod
    def act(self, simulator: Simulator, player: Player, rng: np.random.Generator) -> int:
        """Return the index of the action that `player`, whose turn it is, plays now."""


class Uniform(Actor):
    """Plays a random legal action."""

    def act(self, simulator: Simulator, player: Player, rng: np.random.Generator) -> int:
        legal = simulator.mask(player).nonzero()[0]
        return int(legal[int(rng.random() * len(legal))])


class _Table(Actor):
    """A policy of a finite game. It reads the true step and state, beneath any wrapper."""

    def __init__(self, game: Game, given: Single, player: Player) -> None:
        self._play = cumulative_play(game, given, player)

    def act(self, simulator: Simulator, player: Player, rng: np.random.Generator) -> int:
        return behind(simulator.env, "running").choose(self._play, rng.random())


class _Function(Actor):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        try:
            inspect.signature(function).bind(None)
            self._takes_mask = False
        except TypeError:
            self._takes_mask = True
        except ValueError:  # A built-in function may have no signature.
            self._takes_mask = False

    def act(self, simulator: Simulator, player: Player, rng: np.random.Generator) -> int:
        masks = [simulator.mask(player).astype(np.int8)] if self._takes_mask else []
        return _index(simulator, player, self._function(simulator.observation(player), *masks))


class _Predictor(Actor):
    """An object with `predict(observation, action_masks=mask)`, such as a fitted policy."""

    def __init__(self, policy: Any) -> None:
        # Seeding a copy leaves the caller's own as it was.
        self._policy = copy.copy(policy) if isinstance(policy, Policy) else policy

    def act(self, simulator: Simulator, player: Player, rng: np.random.Generator) -> int:
        policy: Any = self._policy.seed(rng) if isinstance(self._policy, Policy) else self._policy
        shared = getattr(policy, "shared_state", False)
        seen = simulator.env.state() if shared else simulator.observation(player)
        clock = {"step": simulator.steps} if getattr(policy, "takes_step", False) else {}
        action, _ = policy.predict(seen, action_masks=simulator.mask(player), **clock)
        return _index(simulator, player, action)


class _Plain(Actor):
    """A policy over states. The state is a `Discrete` observation's index, or else its vector."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    def act(self, simulator: Simulator, player: Player, rng: np.random.Generator) -> int:
        space, mask = own_space(simulator, player), simulator.mask(player)
        if isinstance(space, spaces.Discrete):
            states: Any = (simulator.numbers(player) - space.start).astype(np.int64)
        elif isinstance(self._policy, TabularPolicy):
            raise ValueError(
                f"The {player} policy is a table over numbered states, but the observations of "
                f"{simulator.name} are {space!s:.80}. It may be a policy for another game."
            )
        else:
            states = simulator.vector(player)[None]
        rows = np.asarray(self._policy.probabilities(simulator.steps, states))
        check_shape(f"The {player} policy's answer", rows.shape, (1, len(mask)), "one row")
        return int(sample(shares(rows[0] * mask, mask), rng.random()))


class Network(Actor):
    """A snapshot of a Stable-Baselines3 model, which plays as `SB3Policy` describes.

    The model may have been trained on a single-agent view, or on the environment's own
    observations.
    """

    def __init__(
        self, model: Any, simulator: Simulator, player: Player, deterministic: bool = False
    ) -> None:
        check_model(model)
        # `deepcopy` refuses a trained network, since it holds tensors with gradients.
        self._network = cloudpickle.loads(cloudpickle.dumps(model.policy))
        self._normaliser = copy.deepcopy(model.get_vec_normalize_env())
        self._deterministic, wanted = deterministic, model.observation_space
        own, shown = own_space(simulator, player), shown_space(simulator, player)
        inner = own.get("observation") if isinstance(own, spaces.Dict) else None
        forms = {"shown": shown, "own": own, "inner": inner}
        fitting = [form for form, space in forms.items() if _alike(wanted, space)]
        actions = spaces.Discrete(len(simulator.views[player].everything))
        if not fitting or model.action_space != actions:
            raise ValueError(
                f"The model maps {wanted!s:.200} to {model.action_space}, but the {player} player "
                f"of {simulator.name} needs {shown!s:.200} to {actions}. Train it as that player."
            )
        self._form = fitting[0]

    def act(self, simulator: Simulator, player: Player, rng: np.random.Generator) -> int:
        seen: Any = (
            shown(simulator, player) if self._form == "shown" else simulator.observation(player)
        )
        seen = seen["observation"] if self._form == "inner" else seen
        if self._normaliser is not None:
            seen = self._normaliser.normalize_obs(seen)
        legal = simulator.mask(player)[None]
        (row,) = network_rows(self._network, seen, legal, self._deterministic)
        return int(sample(row, rng.random()))


def actors(given: Opponent, simulator: Simulator, player: Player) -> Pool[Actor]:
    """Return a player of any kind, or each member of a pool, as a pool of actors."""
    return Pool.of(given).map(lambda member: _actor(member, simulator, player))


def is_function(given: object) -> bool:
    """Return whether a player is given as a function of the observation."""
    return callable(given) and not hasattr(given, "probabilities")


def own_space(simulator: Simulator, player: Player) -> spaces.Space[Any]:
    """Return the observation space that the environment declares."""
    return simulator.env.observation_space(simulator.agents[player == "min"])


def shown_space(simulator: Simulator, player: Player) -> spaces.Space[Any]:
    """Return a single-agent view's observation space: a `Box` unchanged, or else a flat vector."""
    space, view = own_space(simulator, player), simulator.views[player]
    if isinstance(space, spaces.Box):
        return space
    return spaces.Box(*vector_bounds(view).astype(np.float32))


def vector_bounds(view: View) -> FloatArray:
    """Return the least and the greatest value of each entry of a view's vector, [2, width]."""
    named, low = view.levels > 0, view.bounds[0]
    bits = ~np.isnan(view.expand(np.where(named, low, np.nan)))
    return np.where(bits, [[0], [1]], view.expand(np.where(named, low, view.bounds)))


def shown(simulator: Simulator, player: Player) -> Observation:
    """Return the player's present observation as a new array in `shown_space`."""
    space = own_space(simulator, player)
    if isinstance(space, spaces.Box):
        return simulator.numbers(player).astype(space.dtype).reshape(space.shape)
    return simulator.vector(player).astype(np.float32)


def _actor(given: Any, simulator: Simulator, player: Player) -> Actor:
    given, game = getattr(given, "policies", given), behind(simulator.env, "game")
    if isinstance(given, Actor):
        return given
    if isinstance(given, str) and given == "uniform":
        return Uniform()
    if is_function(given):
        return _Function(given)
    # An `Observing` policy learned from what the wrappers show, so it must not read the true state.
    own: Any = given[player] if isinstance(given, PolicyPair) else given
    if isinstance(game, Game) and not isinstance(own, Observing):
        return _Table(
            game, given, "max" if simulator.agents[player == "min"] == "player_0" else "min"
        )
    if is_sb3_model(given):
        return Network(given, simulator, player)
    predict = getattr(type(own), "predict", None)
    if hasattr(own, "probabilities") and predict in (None, Policy.predict):
        return _Plain(own)
    if hasattr(own, "predict"):
        return _Predictor(own)
    kinds = '"uniform", a function of the observation, a policy or a Stable-Baselines3 model'
    if isinstance(given, str):
        why = "has no exact solution" if given == "nash" else f"has no player named {given!r}"
        raise ValueError(f"{simulator.name} {why}. Give the {player} player as {kinds}.")
    raise TypeError(f"Got a {type(given).__name__} as the {player} player. Expected {kinds}.")


def _index(simulator: Simulator, player: Player, action: Any) -> int:
    """Return the index of an action from the environment's own space. It must be legal."""
    first, mask = simulator.views[player].first_action, simulator.mask(player)
    try:
        if (found := index(action) - first) >= 0 and mask[found]:
            return found
    except (TypeError, IndexError):
        pass
    legal = (np.flatnonzero(mask) + first).tolist()
    raise simulator.fault(f"the {player} player chose {action!r:.60}, but may play only {legal}")


def _alike(first: spaces.Space[Any], second: spaces.Space[Any] | None) -> bool:
    if isinstance(first, spaces.Box) and isinstance(second, spaces.Box):
        # Stable-Baselines3 moves an image's channels to the front, and `predict` does it too.
        moved = (*second.shape[-1:], *second.shape[:-1]) if second.dtype == np.uint8 else None
        return first.shape in (second.shape, moved)
    return bool(first == second)
