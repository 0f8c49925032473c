"""A dataset that is stored as a folder of files, and need not fit in memory."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from mg_envs._support.checks import whole_number
from mg_envs._support.storage import PathLike, is_parquet, open_table
from mg_envs.data.combining import common_labels, relabelled
from mg_envs.data.dataset import FORMAT_VERSION, Dataset
from mg_envs.data.names import in_order
from mg_envs.data.provenance import RepeatFinder, common_provenance
from mg_envs.spec.labels import Labels


class Shards:
    """The `.parquet` datasets in a folder, or one such file, as an iterable of datasets.

    It holds `batch_rows` transitions at a time, however large the files are, and can be iterated
    again. All batches share `labels`, and episodes of different files get different numbers. An
    episode may span two batches.

    Attributes:
        paths: the files, in the order of their names.
        rows: the number of transitions in all.
        provenance: what all the files agree on. Files of different games are refused.
    """

    numbers_episodes = True

    def __init__(self, folder: PathLike, batch_rows: int = 2**20) -> None:
        self.batch_rows = whole_number("batch_rows", batch_rows)
        self.paths = _files(Path(folder))
        self.rows, labels, provenances = 0, set(), {}
        for path in self.paths:
            with open_table(path, "dataset", FORMAT_VERSION) as (file, header):
                self.rows += file.metadata.num_rows
                labels.add(Labels(**header["labels"]))
                provenances[repr(path.name)] = header["provenance"]
        self.provenance = common_provenance(provenances)
        self.labels = common_labels(list(labels))

    def __iter__(self) -> Iterator[Dataset]:
        unused, repeats = 0, RepeatFinder()
        for path in self.paths:
            offset = unused
            for batch in self._batches(path):
                repeats.note(batch)
                episodes = batch.episodes
                if episodes is not None and len(batch):
                    episodes = episodes + offset
                    unused = max(unused, int(episodes.max()) + 1)
                provenance = self.provenance | ({"repeats": True} if repeats.found else {})
                yield relabelled(
                    batch.changed(episodes=episodes, provenance=provenance), self.labels
                )

    def _batches(self, path: Path) -> Iterator[Dataset]:
        with open_table(path, "dataset", FORMAT_VERSION) as (file, header):
            # One row group at a time: Arrow would otherwise keep all that it has read of a file.
            for group in range(file.num_row_groups):
                for batch in file.iter_batches(self.batch_rows, [group]):
                    yield Dataset.from_arrow(batch, header)

    def __repr__(self) -> str:
        return f"Shards({len(self.paths):,} files, {self.rows:,} transitions)"


def is_stored(path: PathLike) -> bool:
    """Return whether `Shards` should read `path`: a folder, or one of this library's files."""
    if Path(path).is_dir():
        return True
    if not is_parquet(path):
        return False
    try:
        return b"markov_games" in (pq.read_metadata(pa.OSFile(str(path))).metadata or {})
    except (pa.ArrowException, OSError):
        return True  # `Shards` will then explain the damage.


def _files(folder: Path) -> list[Path]:
    if folder.is_file():
        return [folder]
    # Hidden files are saves in progress, or a file manager's notes.
    names = [path.name for path in folder.iterdir() if not path.name.startswith(".")]
    paths = [folder / name for name in in_order(names) if name.lower().endswith(".parquet")]
    if not paths:
        raise ValueError(f"{folder} holds no .parquet file. Write shards with `Dataset.save`.")
    return paths
