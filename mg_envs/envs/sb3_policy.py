"""A Stable-Baselines3 model as a Markov policy. Importing this does not import torch."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeGuard, cast

import numpy as np
from gymnasium import spaces

from mg_envs._support.arrays import BoolArray, FloatArray, States
from mg_envs.envs.sb3_training import check_observations, training_side
from mg_envs.envs.unwrapping import game_of, side_of
from mg_envs.models.game import GameLike
from mg_envs.policies import Player, Policy
from mg_envs.spec.observations import Observation

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm

_BATCH = 2048
"""Observations for each pass through the network, so that memory does not grow with S."""


class SB3Policy(Policy):
    """A trained PPO, A2C, MaskablePPO or DQN model as a policy of a finite game.

    An actor-critic model plays its action distribution, and a DQN plays its greedy action.
    MaskablePPO is given the masks. The probability that any other model puts on illegal actions is
    spread evenly over the legal ones, as it is in the Gymnasium environments. The policy changes as
    the model trains, so use `tabulate` to keep a snapshot.

    Args:
        model: the Stable-Baselines3 model.
        env: the game, or any environment of it.
        player: the side that the model plays. The default is the side that it was trained as, or
            else the side that `env` plays.
        deterministic: whether to play the likeliest action.
        transform: a function that does to a batch of observations [n, k] what wrappers did during
            training. It is not needed for a `VecNormalize` that the model or `env` holds.

    Raises:
        ValueError: if the model's spaces or observations do not fit that player of the game.
        TypeError: if the model is recurrent.
    """

    def __init__(
        self,
        model: "BaseAlgorithm",
        env: GameLike,
        player: Player | None = None,
        deterministic: bool = False,
        transform: Callable[[Observation], Any] | None = None,
    ) -> None:
        check_model(model)
        from stable_baselines3.common.vec_env import unwrap_vec_normalize

        game = game_of(env)
        self.model: Any = model
        self.deterministic = deterministic
        self.player = player or training_side(model) or side_of(env)
        if self.player not in ("max", "min"):
            raise ValueError(
                f'The model\'s side is {self.player!r}. Pass player="max" or player="min".'
            )
        self._mask, self._observer = game.mask(self.player), game.observer
        self.reads_points = game.points is not None
        self._transform = transform or np.asarray
        self._normaliser: Any = model.get_vec_normalize_env() or unwrap_vec_normalize(
            cast(Any, env)
        )
        shape = np.shape(self._transform(game.observer.batch(0, np.zeros(1, np.int64))))[1:]
        actions = spaces.Discrete(self._mask.shape[1])
        if model.observation_space.shape != shape or model.action_space != actions:
            raise ValueError(
                f"The model maps observations of shape {model.observation_space.shape} to "
                f"{model.action_space}, but the {self.player} player of {game} needs {shape} to "
                f"{actions}. Train it as that player, with the same arguments for the game. If a "
                "wrapper changed the observations, pass `transform=` to `SB3Policy`."
            )
        if transform is None:
            check_observations(model, game, self._normaliser)

    def probabilities(self, step: int, states: States) -> FloatArray:
        states = np.asarray(states)
        if self.reads_points:
            states = self._observer.locate(states)
        rows = np.empty((len(states), self._mask.shape[1]))
        for begin in range(0, len(states), _BATCH):
            batch = states[begin : begin + _BATCH]
            seen = self._transform(self._observer.batch(step, batch))
            if self._normaliser is not None:
                seen = self._normaliser.normalize_obs(seen)
            asked = self.model.policy, seen, self._mask[batch], self.deterministic
            rows[begin : begin + _BATCH] = network_rows(*asked)
        return rows

    def __repr__(self) -> str:
        return f"SB3Policy({type(self.model).__name__}, player={self.player!r})"


def is_sb3_model(model: object) -> TypeGuard["BaseAlgorithm"]:
    """Return whether `model` is a Stable-Baselines3 algorithm, such as `PPO(...)`."""
    return hasattr(model, "get_vec_normalize_env")


def check_model(model: object) -> None:
    """Refuse anything that is not a Stable-Baselines3 model, and refuse a recurrent one."""
    if not is_sb3_model(model):
        raise TypeError(f"Expected a Stable-Baselines3 model, got a {type(model).__name__}.")
    if hasattr(model.policy, "lstm_actor"):
        raise TypeError("A recurrent model is not a Markov policy. Use one without memory.")


def network_rows(
    network: Any, observations: Any, legal: BoolArray, deterministic: bool
) -> FloatArray:
    """Return a network's action probabilities [n, actions], with none left on illegal actions."""
    import torch

    masks = {"action_masks": legal} if _takes_masks(network) else {}
    if deterministic or not hasattr(network, "get_distribution"):
        actions, _ = network.predict(observations, deterministic=True, **masks)
        wanted = (actions.reshape(-1, 1) == np.arange(legal.shape[1])).astype(np.float64)
    else:
        if network.training:
            network.set_training_mode(False)
        with torch.no_grad():
            chances = network.get_distribution(network.obs_to_tensor(observations)[0], **masks)
            wanted = chances.distribution.probs.cpu().numpy().astype(np.float64)
    stray = wanted.sum(axis=1, where=~legal) / legal.sum(axis=1)
    rows: FloatArray = (wanted + stray[:, None]) * legal
    return rows / rows.sum(axis=1, keepdims=True)


def _takes_masks(network: Any) -> bool:
    return hasattr(getattr(network, "action_dist", None), "apply_masking")
