"""A dataset as a local Minari dataset."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from mg_envs._support.extras import needs_extra
from mg_envs._support.progress import progress
from mg_envs.adapters.trajectories import Trajectories, trajectories
from mg_envs.data.dataset import Dataset
from mg_envs.envs.single_agent import Side, has_masks, legal_actions
from mg_envs.games.registry import CATALOGUE, NAMESPACE, make_game
from mg_envs.models.game import as_game
from mg_envs.spec.knowledge import Described, Knowledge


def to_minari(
    env: Described, dataset: Dataset, dataset_id: str, player: Side = "both", **metadata: Any
) -> Any:
    """Store a dataset in Minari's local folder, and return the `MinariDataset`.

    Observations, actions and rewards are those of `gym.make(id, player=player)`. In a game with
    masks the infos hold "action_mask". A failed export leaves nothing behind.

    Args:
        env: the game, any environment of it, or a `Knowledge`.
        dataset_id: Minari's name for the dataset, such as "soccer/uniform-v0".
        player: "max" or "min" for that player's actions and rewards, or "both" for the joint action
            `a * B + b` and the max player's reward.
        **metadata: arguments for `minari.create_dataset_from_buffers`, such as `author`.

    Raises:
        FileExistsError: if a dataset with this id exists.
    """
    with needs_extra("minari"):
        import minari
        from minari.dataset.minari_dataset import parse_dataset_id
        from minari.storage import get_dataset_path

    parse_dataset_id(dataset_id)
    runs, path = trajectories(env, dataset, player), get_dataset_path(dataset_id)
    if path.exists():
        raise FileExistsError(f"{dataset_id} exists already, in {path}. Choose another version.")
    origin = dataset.provenance
    stated: dict[str, Any] = {
        "env": _spec(env) if player == "both" else None,
        "data_format": "hdf5",
        "algorithm_name": origin.get("behaviour"),
        "description": f"Play in {origin.get('game', 'a zero-sum game')}, as player={player!r}.",
    }
    buffers: Any = _buffers(runs, Knowledge.of(env), player)
    try:
        return minari.create_dataset_from_buffers(
            dataset_id,
            buffers,
            observation_space=runs.observation_space,
            action_space=runs.action_space,
            **stated | metadata,
        )
    except BaseException:
        # Half a dataset would block its id.
        shutil.rmtree(path, ignore_errors=True)
        raise


def _spec(env: Any) -> EnvSpec | None:
    """Return what lets Minari rebuild the environment, if the id alone determines the game."""
    # Knowledge does not hold the game's features, so its observations are not the environment's.
    if isinstance(env, Knowledge) or (game := as_game(env)).name not in CATALOGUE:
        return None
    rebuilt = make_game(game.name)
    if (rebuilt.fingerprint, repr(rebuilt)) != (game.fingerprint, repr(game)):
        return None
    spec = gym.spec(f"{NAMESPACE}/{game.name}")
    return replace(spec, kwargs=spec.kwargs | {"player": "both"})


def _buffers(runs: Trajectories, known: Knowledge, player: Side) -> Iterator[Any]:
    from minari.data_collector import EpisodeBuffer

    masked = has_masks(known)
    begin = 0
    for i, end in enumerate(progress(runs.ends.tolist(), "Exporting", unit=" episodes")):
        seen, is_last = slice(begin + i, end + i + 1), np.arange(begin + 1, end + 1) == end
        fields: dict[str, Any] = {
            "observations": runs.observations[seen],
            "actions": runs.actions[begin:end],
            "rewards": runs.rewards[begin:end],
            "terminations": is_last & runs.terminated[i],
            "truncations": is_last & ~runs.terminated[i],
            "infos": {},
        }
        if masked:
            legal = legal_actions(known, player, runs.states[seen])
            fields["infos"]["action_mask"] = legal.view(np.int8)
        yield EpisodeBuffer(id=i, **fields)
        begin = end
