"""Collect many episodes under one behaviour, as a dataset."""

import copy
from collections.abc import Hashable, Iterator
from itertools import zip_longest

import numpy as np

from mg_envs._support.arrays import FloatArray, IntArray, Seed
from mg_envs._support.checks import whole_number
from mg_envs._support.limits import check_memory
from mg_envs._support.progress import progress
from mg_envs._support.threads import run_in_chunks
from mg_envs.data.dataset import BYTES_PER_ROW, COLUMNS, Dataset
from mg_envs.data.provenance import recording_name
from mg_envs.envs.sources import is_foreign
from mg_envs.foreign.simulator import Simulator, TwoPlayerEnv
from mg_envs.models.dynamics import cumulated
from mg_envs.models.game import Game, GameLike, as_game
from mg_envs.models.tables import is_stationary, policy_table
from mg_envs.policies import Player
from mg_envs.recording.behaviours import Behaviour, Played, as_behaviour
from mg_envs.recording.recorder import game_dataset
from mg_envs.recording.rollouts import Columns, PlayTables, Seeds, roll_out
from mg_envs.recording.simulated import simulate

_BLOCK_STEPS = 2**23
"""Compiled code returns this often, so that the progress bar moves and Ctrl-C is heard."""

_THREAD_STEPS = 2**17
_FEWEST_MEASURED = 2**12


_Block = tuple[IntArray, IntArray, Seeds]
"""Some episodes' numbers, which pair of policies plays each, and their seeds."""


def collect(
    game: GameLike | TwoPlayerEnv,
    episodes: int,
    *,
    policies: Played = None,
    seed: Seed = None,
    max_steps: int | None = None,
    score: Hashable | None = None,
    max_agent: Hashable | None = None,
    shared_state: bool = False,
) -> Dataset:
    """Play episodes of a game, and return them as a dataset.

    Args:
        game: a finite game or its environment, or any two-player `ParallelEnv` or `AECEnv` with
            `Discrete` actions.
        episodes: the number of episodes.
        policies: who plays. The default is "uniform". A finite game also takes a `PolicyPair`, a
            `Behaviour`, "nash", "epsilon", "unilateral", "skewed" or "paper". Another library's
            environment takes what `play` does.
        seed: the same seed gives the same dataset, with any number of threads.
        max_steps: cuts off each episode there. The default is `knowledge.step_limit()`.
        score: how to score an environment that is not zero-sum. An agent's name, "max" or "min"
            uses that player's reward. "difference" uses the max player's minus the min player's.
        max_agent: the agent who maximises. The default is the first of `possible_agents`.
        shared_state: whether to record `env.state()` in place of the players' observations.

    Raises:
        ValueError: if another library's environment is not zero-sum or breaks its own spaces. Any
            error in such an environment holds the finished episodes as its `dataset` attribute.
    """
    episodes = whole_number("episodes", episodes, least=0)
    if is_foreign(game) or shared_state or (score, max_agent) != (None, None):
        simulator = Simulator(game, score=score, max_agent=max_agent)
        return simulate(simulator, episodes, policies, seed, max_steps, shared_state)
    game = as_game(game)
    limit = game.spaces.step_limit(max_steps)
    # An open-ended game's episodes may be far shorter than the limit. To allocate only the rows
    # that are needed, a first pass then plays them and keeps just their lengths.
    measured = game.horizon is None and game.terminal.any()
    room, block = 0 if measured else episodes * limit, max(_BLOCK_STEPS // limit, 1)
    block = max(block, _FEWEST_MEASURED) if measured else block

    def check_room(rows: int) -> None:
        remedy = "Collect fewer at a time, and save each batch as a shard."
        check_memory(f"Collecting {episodes:,} episodes", BYTES_PER_ROW * rows, remedy)

    def blocks(rng: np.random.Generator, task: str) -> Iterator[_Block]:
        with progress(None, task, total=episodes, unit=" episodes") as bar:
            for begin in range(0, episodes, block):
                numbers, n = np.arange(begin, min(begin + block, episodes)), len(behaviour.pairs)
                pairs = numbers % n if behaviour.in_turn else rng.integers(n, size=len(numbers))
                yield numbers, pairs, rng.integers(2**64, size=len(numbers), dtype=np.uint64)
                bar.update(len(numbers))

    check_room(max(room, episodes))
    rng = np.random.default_rng(seed)
    recording = recording_name(rng.bit_generator.state)
    behaviour = as_behaviour(game, policies, rng)
    tables, lengths = _tabulated(game, behaviour, limit), []
    for some in blocks(copy.deepcopy(rng), "Measuring") if measured else ():
        lengths.append(_play(game, tables, some, None, _empty_columns(0)))
        room += int(lengths[-1].sum())
        check_room(room * episodes // (int(some[0][-1]) + 1))
    columns, rows = _empty_columns(room), 0
    for some, known in zip_longest(blocks(rng, "Collecting"), lengths):
        rest = tuple(column[rows:] for column in columns)
        rows += int(_play(game, tables, some, known, rest).sum())
    return game_dataset(
        game,
        {name: column[:rows] for name, column in zip(COLUMNS, columns, strict=True)},
        behaviour=behaviour.name,
        recording=recording,
        seed=int(seed) if isinstance(seed, int | np.integer) else None,
    )


def _empty_columns(rows: int) -> Columns:
    """Return columns that share one allocation, which is faster to fill than several."""
    rows += -rows % 8  # keeps every column aligned
    ends = rows * np.cumsum([np.dtype(dtype).itemsize for dtype in COLUMNS.values()])
    parts = np.split(np.empty(ends[-1], np.uint8), ends[:-1])
    return tuple(part.view(dtype) for part, dtype in zip(parts, COLUMNS.values(), strict=True))


def _tabulated(game: Game, behaviour: Behaviour, limit: int) -> PlayTables:
    stationary = all(is_stationary(policy) for pair in behaviour.pairs for policy in pair)
    layers = 1 if stationary else game.spaces.stages

    def actions(player: Player) -> FloatArray:
        entries = len(behaviour.pairs) * layers * game.mask(player).size
        check_memory("The behaviour's tables", 24 * entries)
        tables = [policy_table(game, pair[player], player, stationary) for pair in behaviour.pairs]
        table = np.stack(tables)
        return np.empty(0) if table.min() == table.max() else cumulated(table).ravel()

    return PlayTables(cumulated(game.start), (actions("max"), actions("min")), layers, limit)


def _play(
    game: Game, tables: PlayTables, block: _Block, known: IntArray | None, columns: Columns
) -> IntArray:
    """Play a block's episodes into the front of `columns`, and return their lengths.

    Each thread writes from the first row that earlier episodes cannot need, given `known` lengths.
    """
    (numbers, pairs, seeds), dynamics = block, game.dynamics
    lengths, written = np.empty_like(numbers), {}

    def work(begin: int, end: int) -> None:
        own = slice(begin, end)
        first_row = begin * tables.limit if known is None else int(known[:begin].sum())
        room = tuple(column[first_row:] for column in columns)
        lengths[own] = roll_out(dynamics, tables, numbers[own], pairs[own], seeds[own], room)
        written[first_row] = int(lengths[own].sum())

    run_in_chunks(work, len(seeds), _THREAD_STEPS // tables.limit)

    def close_gaps(begin: int, end: int) -> None:
        """Move each thread's rows forward, over the room that short episodes left unused."""
        for column in columns[begin:end]:
            rows = 0
            for first_row, count in sorted(written.items()):
                if first_row > rows:
                    column[rows : rows + count] = column[first_row : first_row + count]
                rows += count

    if len(written) > 1 and len(columns[0]):
        run_in_chunks(close_gaps, len(columns), 1)
    return lengths
