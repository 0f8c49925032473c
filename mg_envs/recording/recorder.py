"""Record the episodes that run beneath a wrapper, and give a recording its provenance."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from mg_envs.data.dataset import Dataset
from mg_envs.data.provenance import recording_name
from mg_envs.envs.batch import Episodes
from mg_envs.envs.buffer import Buffer, read_buffers
from mg_envs.envs.episode import Episode
from mg_envs.envs.unwrapping import beneath
from mg_envs.models.game import Game


class Recorder:
    """A mixin for a wrapper, which keeps one buffer for each running episode beneath it."""

    def __init__(self, env: object) -> None:
        super().__init__(env)  # type: ignore[call-arg]
        self._sources = [(running, Buffer()) for running in running_in(env)]
        self._randomness: object = None
        self._names: list[str] = []

    def dataset(self) -> Dataset:
        """Return every transition so far, sorted by episode. Unfinished episodes are included."""
        game, columns = self._sources[0][0].game, read_buffers([rows for _, rows in self._sources])
        return game_dataset(game, columns, **recorded(self._names))

    def _recorded(self, step: Callable[..., Any], *arguments: Any) -> Any:
        """Call `step` with the buffers attached. Steps that bypass the wrapper are not recorded."""
        first, rows = self._sources[0]
        if first.randomness is not self._randomness or not rows:
            self._randomness = first.randomness
            name = recording_name([running.random_state() for running, _ in self._sources])
            self._names[len(self._names) if rows else 0 :] = [name]
        try:
            for running, buffer in self._sources:
                running.buffers.append(buffer)
            return step(*arguments)
        finally:
            for running, _ in self._sources:
                del running.buffers[-1:]


def running_in(env: object) -> list[Episode | Episodes]:
    """Return the running episodes beneath `env`, or none if it is not one of this library's."""
    found: list[Any] = [getattr(copy, "running", None) for copy in beneath(env)]
    return found if all(isinstance(running, Episode | Episodes) for running in found) else []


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
