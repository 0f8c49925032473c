"""Record episodes to a file, and find the game in which a dataset was recorded."""

import ast
import itertools
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from mg_envs._support.checks import whole_number
from mg_envs._support.progress import progress
from mg_envs._support.storage import PARQUET, TEXT, PathLike, chosen_format, claiming
from mg_envs.data.dataset import Dataset
from mg_envs.data.export import write_log
from mg_envs.data.names import descriptions
from mg_envs.data.provenance import recording_name
from mg_envs.data.shards import Shards
from mg_envs.envs.parallel import MAX, GameEnv
from mg_envs.envs.sources import is_foreign
from mg_envs.foreign.simulator import TwoPlayerEnv
from mg_envs.games.registry import make_game
from mg_envs.models.game import Game, GameLike, as_game
from mg_envs.models.tables import tabulate
from mg_envs.policies.sampling import sample
from mg_envs.recording.behaviours import Behaviour, Played, as_behaviour
from mg_envs.recording.bulk import collect
from mg_envs.recording.wrappers import RecordEpisodes


def record(
    game: GameLike | TwoPlayerEnv,
    path: PathLike,
    episodes: int,
    *,
    policies: Played = None,
    seed: int | None = None,
    shard_episodes: int | None = None,
    stepwise: bool = False,
    max_steps: int | None = None,
    score: Hashable | None = None,
    max_agent: Hashable | None = None,
) -> int:
    """Play episodes as `collect` does, save them, and return the number of transitions.

    If another library's environment fails, the finished episodes are saved beside `path`, and the
    error names that file.

    Args:
        game, episodes, policies, seed, max_steps, score, max_agent: as in `collect`.
        path: a CSV or TSV log, a Parquet dataset, or a folder if `shard_episodes` is given.
        shard_episodes: the number of episodes in each file. An interruption keeps finished files.
        stepwise: whether to step the environment through `RecordEpisodes`, which is slower.
    """
    path, episodes = Path(path), whole_number("episodes", episodes)
    rng = np.random.default_rng(None if seed is None else whole_number("seed", seed, least=0))
    recordings, source = [recording_name(rng.bit_generator.state)], cast(Any, game)
    rules: dict[str, Any] = {"score": score, "max_agent": max_agent}
    if foreign := is_foreign(game):
        if path.name.lower().endswith(TEXT):
            raise ValueError(f"A log cannot hold what each player saw. End {path} with .parquet.")
    elif (score, max_agent) != (None, None):
        raise ValueError("score= and max_agent= apply only to another library's environment.")
    else:
        game = as_game(game)
        limit, behaviour = game.spaces.step_limit(max_steps), as_behaviour(game, policies, rng)

    def play(count: int) -> Dataset:
        if foreign:
            with _keeping_episodes(path):
                dataset = collect(
                    source, count, policies=policies, seed=rng, max_steps=max_steps, **rules
                )
            return dataset.changed(provenance={**dataset.provenance, "seed": seed})
        if stepwise:
            dataset = _through_the_wrapper(GameEnv(game, max_cycles=limit), count, behaviour, rng)
        else:
            dataset = collect(game, count, policies=behaviour, seed=rng, max_steps=limit)
        origin = {"behaviour": behaviour.name, "seed": seed, "recording": recordings[-1]}
        recordings.append(recording_name(rng.bit_generator.state))
        return dataset.changed(provenance={**dataset.provenance, **origin})

    if shard_episodes is None:
        as_text, dataset = chosen_format(path, PARQUET + TEXT) in TEXT, play(episodes)
        if as_text:
            game = as_game(game)
            names = descriptions(game) or game.labels.states
            write_log(path, dataset.changed(labels=replace(game.labels, states=names)))
        else:
            dataset.save(path)
        return len(dataset)
    size, rows = whole_number("shard_episodes", shard_episodes), 0
    if path.name.lower().endswith(PARQUET + TEXT) or path.is_file():
        raise ValueError(f"Shards need a folder that holds no other dataset, and {path} is a file.")
    path.mkdir(parents=True, exist_ok=True)
    with claiming(path):
        if any(file.suffix.lower() == ".parquet" for file in path.iterdir()):
            raise ValueError(f"Shards need a folder that holds no other dataset. {path} holds one.")
        for begin in progress(range(0, episodes, size), "Recording", unit=" shards"):
            dataset = play(min(size, episodes - begin))
            dataset.save(path / f"shard-{begin // size:05}.parquet")
            rows += len(dataset)
    return rows


@contextmanager
def _keeping_episodes(path: Path) -> Iterator[None]:
    """If `collect` fails, save the episodes that its error holds to a new file beside `path`."""
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        if len(kept := getattr(error, "dataset", ())):
            names = (path.with_name(f"{path.stem}-partial-{n}.parquet") for n in itertools.count(1))
            cast(Dataset, kept).save(name := next(name for name in names if not name.exists()))
            error.args = (f"{error} The episodes before that are saved as {name}.".lstrip(),)
        raise


def _through_the_wrapper(
    bare: GameEnv, episodes: int, behaviour: Behaviour, rng: np.random.Generator
) -> Dataset:
    env: Any = RecordEpisodes(bare)
    pairs = [tabulate(bare, pair) for pair in behaviour.pairs]
    for episode in progress(range(episodes), "Playing", unit=" episodes"):
        pair = pairs[episode % len(pairs) if behaviour.in_turn else rng.integers(len(pairs))]
        _, infos = env.reset(seed=int(rng.integers(2**63)) if episode == 0 else None)
        while env.agents:
            step, state = infos[MAX]["step"], np.array(infos[MAX]["state"])
            actions = (sample(policy.probabilities(step, state), rng.random()) for policy in pair)
            infos = env.step(dict(zip(env.agents, actions, strict=True)))[-1]
    return env.dataset()


def recorded_game(dataset: Dataset | Shards) -> Game | None:
    """Return the game of the catalogue in which a dataset was recorded, or None.

    The game's name in the provenance is parsed and never run. Its fingerprint must match too.
    """
    id, bracket, settings = str(dataset.provenance.get("game")).partition("(")
    try:
        call: Any = ast.parse(f"make({settings if bracket else ')'}", mode="eval").body
        arguments = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
        game = make_game(id, **arguments)
    except (SyntaxError, ValueError, TypeError, AttributeError):
        return None
    return (
        game if game.fingerprint.startswith(dataset.provenance.get("fingerprint") or "?") else None
    )
