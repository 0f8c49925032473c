"""A column of flags that says where episodes end, as logs from reinforcement learning have."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from mg_envs.logs.reading import cells
from mg_envs.logs.reading.columns import Table, by_row, decoded, encoded
from mg_envs.logs.reading.joining import with_joined_ids
from mg_envs.logs.reading.selection import lacking

_FLAG = re.compile(r"(is[ _]?)?(dones?|terminals?|terminated|game[ _]?over)", re.IGNORECASE)


def with_endings(table: Table, named: object, skip_incomplete: bool) -> Table:
    """Return the table with an empty next state in each row that is flagged as done."""
    header = next(filter(_FLAG.fullmatch, table.spare), None)
    if header and named is ... and table.columns.keys() & {"next_state", "episode"}:
        spare = dict(table.spare)
        table = table.having("done", spare.pop(header)(), header)
        schema = replace(table.schema, optional=table.schema.optional | {"done"})
        unused = [other for other in table.unused if other != header]
        table = replace(table, schema=schema, unused=unused, spare=spare)
    if "done" not in table.columns:
        return table
    if not table.columns.keys() & {"next_state", "episode"}:
        raise ValueError("done= marks where episodes end. Name next_state= or episode= too.")
    flags = by_row(table.columns["done"], cells.parse_numbers(table, "done"))
    skipped = lacking(table, "done") & skip_incomplete
    if (wrong := (flags != 0) & (flags != 1) & ~skipped).any():
        raise table.fault(wrong.argmax(), "done", "Expected true or false, or 1 or 0.")
    if "next_state" not in table.columns:
        episodes = cells.read_ids(with_joined_ids(table, "episode"), "episode", may_be_empty=True)
        if (unfinished := np.bincount(episodes, flags != 0)[episodes] == 0).any():
            problem = (
                "No row of its episode is flagged as done, so the last row's next state is "
                "unknown. Name a column with next_state=."
            )
            raise table.fault(unfinished.argmax(), "done", problem)
    rows = pa.array(np.arange(len(table)), mask=flags == 1)
    emptied = {r: encoded(decoded(table.columns[r]).take(rows)) for r in table.parts("next_state")}
    return replace(table, columns={**table.columns, **emptied})
