"""Inferring what a schema leaves open: the separator, the header's line and the columns."""

import csv
import re
import unicodedata
from collections.abc import Sequence

from mg_envs._support.checks import unknown_name
from mg_envs.logs.reading.schema import Layout, Schema


def suggest_layout(title: str, top_lines: Sequence[str], schema: Schema) -> Layout:
    """Take as the header the first line that holds the most of the schema's headers."""
    layouts = [
        Layout(number, separator, cells)
        for number, line in enumerate(top_lines, start=1)
        for separator in ",;\t|"
        for cells in csv.reader([line.lstrip("\ufeff")], delimiter=separator, skipinitialspace=True)
        if "".join(cells).strip()
    ]
    if not layouts:
        raise ValueError(f"{title} is empty. Expected a header, and then one row a line.")
    wanted = set(map(_folded, schema.columns.values()))
    best = max(layouts, key=lambda x: (len(wanted & set(map(_folded, x.headers))), len(x.headers)))
    used = len(suggest_columns(title, best.headers, schema))
    for above in layouts[: layouts.index(best)]:
        filled = [cell.strip() for cell in above.headers if cell.strip()]
        alike = (above.separator, len(above.headers)) == (best.separator, len(best.headers))
        if alike and len(filled) >= used - 1 and any(re.fullmatch(r"-?[\d.,]+", c) for c in filled):
            raise ValueError(
                f"{title}, line {above.header_line} looks like a row, and the header is below it "
                f"on line {best.header_line}. Move the header to the top."
            )
    return best


def suggest_columns(title: str, headers: Sequence[str], schema: Schema) -> dict[str, int]:
    """Return each role's index in `headers`. An exact match is preferred to a near one."""
    places: dict[str, int] = {}
    for role, name in sorted(schema.columns.items(), key=lambda item: item[0] in schema.optional):
        taken = {place for other, place in places.items() if other not in schema.shared}
        found = [i for i, header in enumerate(headers) if header.strip() == name]
        found = found or [i for i, header in enumerate(headers) if _folded(header) == _folded(name)]
        if role in schema.optional and set(found) <= taken:
            continue
        if not found:
            known = (header.strip()[:60] for header in headers)
            raise ValueError(f"{title}: {unknown_name('column', name, known)}")
        if len(found) > 1:
            raise ValueError(f"{title} has {len(found)} columns named {name!r}. Rename the others.")
        if found[0] in taken and role not in schema.shared:
            raise ValueError(
                f"Column {name!r} is given for two roles, and each role needs its own column. "
                "If it does serve both, copy it under another header."
            )
        places[role] = found[0]
    return places


def _folded(header: str) -> str:
    """Return a header without what people vary freely: case, spaces, hyphens and underscores."""
    return " ".join(re.findall(r"[^\s_-]+", unicodedata.normalize("NFKC", header).casefold()))
