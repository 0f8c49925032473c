"""The report that tests the papers' claims, as one HTML page that loads and runs nothing."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from mg_agents.analysis.page import render_page
from mg_agents.experiments.claims.verdicts import EXPONENT_MARGIN, Section
from mg_agents.experiments.results import Results
from mg_agents.experiments.runner import run_sweep
from mg_envs._support.storage import PathLike, replacing

GROUPS = {
    name: import_module(f"mg_agents.experiments.claims.{name}")
    for name in (
        "offline_rate", "coverage", "lower_bound", "online_rate", "online_scaling", "bernstein",
        "misspecification", "neural", "constants", "offline_agents", "online_agents",
    )
}  # fmt: skip

_SIGNATURE = "Made by markov-games reproduce"


@dataclass(frozen=True)
class Report:
    """What `reproduce` made: the page's `path`, its `sections` by title, and the `results`."""

    path: Path
    sections: dict[str, Section]
    results: Results


def reproduce(out: PathLike, *, quick: bool = False, **options: Any) -> Report:
    """Run the experiments, or resume them, and write the report into the folder `out`.

    With `quick` the experiments are small, and the files' names end in "-quick". `options` go to
    `run_sweep`. Raises `ValueError` rather than overwrite a page that is not an earlier report.
    """
    path = Path(out, f"report{'-quick' * quick}.html")
    if path.exists() and _SIGNATURE.encode() not in path.read_bytes():
        raise ValueError(f"{path} is not an earlier report. Move it, or choose another folder.")
    sweeps = []
    for name, group in GROUPS.items():
        for number, sweep in enumerate(group.sweeps(quick)):
            sweep.name = f"{name}/{number}"
            sweeps.append(sweep)
    results = run_sweep(sweeps, Path(out, f"results{'-quick' * quick}.parquet"), **options)
    sections = judge(results)
    with replacing(path) as scratch:
        scratch.write_text(render(sections, results, quick), encoding="utf-8")
    return Report(path, sections, results)


def judge(results: Results) -> dict[str, Section]:
    """Return the sections. One with a failed run gives no verdict: the rest may not be typical."""
    sections = {}
    for name, group in GROUPS.items():
        rows = Results(results.table.filter(pc.starts_with(results.table["sweep"], f"{name}/")))
        if len(failed := rows.failures):
            agent, game, error = (failed[column][0] for column in ("agent", "game", "error"))
            sections[group.TITLE] = Section(
                f"Left out, because {len(set(failed['key'])):,} of its runs failed. Run it again "
                f"to retry. The first was {agent} on {game}, with {error.splitlines()[0]}"
            )
        else:
            sections[group.TITLE] = group.section(rows)
    return sections


def render(sections: Mapping[str, Section], results: Results, quick: bool) -> str:
    """Return the page, with its plots embedded."""
    recorded = map(json.loads, set(results.having("versions")["versions"]))
    versions = sorted({" ".join(pair) for each in recorded for pair in each.items()})
    facts = {"runs": len(set(results["key"])), "margin": EXPONENT_MARGIN, "signature": _SIGNATURE}
    return render_page(
        "experiments/report.html", **facts, sections=sections, quick=quick, versions=versions
    )
