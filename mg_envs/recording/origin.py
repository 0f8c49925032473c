"""The provenance of a dataset that was recorded in a finite game."""

from typing import Any

from numpy.typing import NDArray

from mg_envs.data.dataset import Dataset
from mg_envs.models.game import Game


def recorded(names: list[str]) -> dict[str, object]:
    """Return a recorder's provenance. `names` identifies its generator after each seeding."""
    repeats = {"repeats": True} if len(set(names)) < len(names) else {}
    return {"behaviour": "recorded", "recording": names[0] if names else None, **repeats}


def game_dataset(game: Game, columns: dict[str, NDArray[Any]], **provenance: object) -> Dataset:
    """Return columns of play, whose states are indices, as a dataset that names its game."""
    fields: dict[str, Any] = {
        **columns,
        "states": game.view(columns["states"]),
        "next_states": game.view(columns["next_states"]),
    }
    origin: dict[str, object] = {
        "game": game.name,
        "fingerprint": game.fingerprint,
        "horizon": game.horizon,
    }
    if game.horizon is None or game.discount < 1:
        origin["discount"] = game.discount
    if not game.stationary:
        origin["stationary"] = False
    return Dataset.adopting(**fields, labels=game.labels, provenance=origin | provenance)
