"""Tables in which a row stands for several plays."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa

from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs.logs.reading import cells
from mg_envs.logs.reading.columns import Table, by_row

MOST_PLAYS = 2**31 - 1

_COUNT = re.compile(r"(?i)n|counts?|cnt|freq|frequency|weights?|occurrences")
_LIKE_A_COUNT = re.compile(
    r"(?i)^(#|num|number|total|times|cases|rows|plays|obs|observations)$"
    r"|^(n|num|no|number)[\W_]|[\W_](counts?|cnt|freq|frequency|weights?)$"
)
_MOST_TOTALS, _MOST_FACTORS = 10**5, 3
"""A table with more rows or more unused columns than these is taken to list single plays."""


def settle_count(table: Table, declined: bool) -> Table:
    """Decide whether the table has a column of counts.

    A column headed "count" is kept if the table lists each outcome once. Any other column that
    looks like counts raises an error that asks the user, unless the user has `declined` counts.
    """
    guessed = "count" in table.columns and "count" in table.schema.optional
    if "count" in table.columns and not guessed:
        if "episode" in table.columns:
            raise ValueError(
                "A row that stands for several plays belongs to no one episode. Pass count=None, "
                "or episode=None. To resample by that column, name it with group=."
            )
        return replace(table, spare={})
    header = table.schema.columns.get("count", "")
    spare = {header: lambda: table.columns["count"]} if guessed else {}
    plain = table.only(*(role for role in table.columns if role != "count"))
    plain = replace(plain, spare={}, unused=table.unused + [header] * guessed)
    spare |= table.spare
    may_be_totals = "episode" not in table.columns and len(table) <= _MOST_TOTALS
    once = cache(lambda: may_be_totals and _outcomes(plain) == len(plain))
    grid = cache(lambda: may_be_totals and _fills_the_grid(plain))
    for name, column in () if declined else spare.items():
        others = [spare[other] for other in spare if other != name]
        sure, like = _COUNT.fullmatch(name), _LIKE_A_COUNT.search(name)
        if not (sure or ((like or grid()) and (once() or _crossed(plain, others, may_be_totals)))):
            continue
        numbers = _amounts(plain.having("count", column(), name))
        if not len(numbers) or not (sure or like or _unlike_a_label(numbers)):
            continue
        if guessed and name == header and (once() or _crossed(plain, others, may_be_totals)):
            return replace(table, spare={})
        raise ValueError(
            f"Column {name!r:.60} may say how many plays each row stands for. If it does, pass "
            f"count={name!r:.60}. If each row is one play, pass count=None."
        )
    return plain


def _amounts(table: Table) -> FloatArray:
    """Return the numbers in the column "count" if they could be counts, or else an empty array."""
    try:
        numbers = cells.parse_numbers(table, "count")
    except ValueError:  # 1,234 is a number with either decimal mark.
        with_point = replace(table, schema=replace(table.schema, decimal="."))
        numbers = cells.parse_numbers(with_point, "count")
    numbers = by_row(table.columns["count"], numbers)
    amounts = numbers[(numbers >= 0) & np.isfinite(numbers)]
    return amounts if 2 * len(amounts) > len(numbers) and (amounts != 1).any() else amounts[:0]


def _unlike_a_label(numbers: FloatArray) -> bool:
    """Return whether the numbers are whole, and too spread out to be row numbers or years."""
    varied = len(set(numbers)) > 2 and np.ptp(numbers) > max(len(numbers), numbers.max() / 10)
    return bool(varied) and not (numbers % 1).any()


def _distinct(table: Table, *kinds: str) -> int:
    keys = np.zeros(len(table), np.int64)
    for role in (role for kind in kinds for role in table.parts(kind)):
        ids = cells.read_ids(table, role, may_be_empty=True)
        keys = np.unique(keys * len(table) + ids, return_inverse=True)[1]
    return int(keys.max()) + 1


def _outcomes(table: Table) -> int:
    return _distinct(table, *{role.partition(" ")[0] for role in table.columns} - {"compare"})


def _crossed(table: Table, others: Sequence[Callable[[], pa.ChunkedArray]], short: bool) -> bool:
    """Return whether nearly every outcome comes once with each value of the other columns."""
    if not (short and 0 < len(others) <= _MOST_FACTORS):
        return False
    wider = table
    for i, column in enumerate(others):
        wider = wider.having(f"factor {i}", column(), "")
    full = _outcomes(table) * _distinct(wider, "factor")
    return len(table) >= 0.7 * full and _outcomes(wider) == len(table)


def _fills_the_grid(table: Table) -> bool:
    """Return whether the rows look like a cross-tabulation, and not like measurements."""
    cells_shown = _distinct(table, "state", "covariates", "max_action", "min_action")
    pairs = _distinct(table, "max_action") * _distinct(table, "min_action")
    few_rewards = len(table) == cells_shown or 2 * _distinct(table, "reward") <= len(table)
    return pairs > 1 and 2 * _distinct(table, "max_action", "min_action") > pairs and few_rewards


def like_averages(rewards: FloatArray, *cell: IntArray) -> bool:
    """Return whether the rewards of counted rows look like the means of their cells."""
    values, fractions = len(np.unique(rewards)), bool((rewards % 1).any())
    if len(rewards) == len(np.unique(np.column_stack(cell), axis=0)):
        return fractions or values > 3
    return fractions and values > max(len(rewards) / 2, 5)  # True outcomes recur from cell to cell.
