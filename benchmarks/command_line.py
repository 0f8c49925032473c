"""Every command, in a first run that compiles and in a later run, by the clock.

python -m benchmarks.command_line
"""

import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, duration, report
from mg_envs._support.progress import progress

ROOT = Path(__file__).parents[1]
PITCHES = 20_000

_INSPECTIONS = "inspection.csv --horizon 5 --reward-range -1 1"
FITS = {
    "fit a log with a horizon, with its certificate": f"fit {_INSPECTIONS} --out strategy.csv",
    "fit an open-ended log, with its certificate": (
        "fit pitches.csv --reward-range 0 2 --return-range 0 2 --pool"
    ),
}
COMMANDS = {
    "--help": "--help",
    "list": "list",
    "solve soccer": "solve Soccer-v0",
    "demo": "demo",
    "record soccer": "record Soccer-v0 --seed 0 --out soccer.parquet",
    "inspect a log": "inspect pitches.csv",
    **FITS,
    "fit, with the report": "fit pitches.csv --report report.html",
    "evaluate on a log": f"evaluate strategy.csv {_INSPECTIONS}",
    "exploit": "exploit pitches.csv --risk 0.02",
    "equilibrium": "equilibrium pitches.csv",
    "learn, 2,000 episodes": "learn LinearMixture-v0 --episodes 2000",
    "run a sweep": "run sweep.toml --workers 1 --out {run}.parquet",
    "reproduce --quick": "reproduce --quick --workers 1 --out {run}",
}
"""They run in this order in one folder. Those that would resume write to a new name each `run`."""

IMPORTS = "import numba, scipy.optimize, pyarrow.csv"


def run() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(ROOT / "datasets" / "inspection.csv", folder)
        shutil.copy(ROOT / "examples" / "sweep.toml", folder)
        Path(folder, "pitches.csv").write_text("\n".join(_pitches(np.random.default_rng(0))))
        return [row for name in progress(COMMANDS, "Commands") for row in _rows(name, folder)]


def _rows(name: str, folder: str) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as cache:
        lines = (f"-m mg_agents.cli {COMMANDS[name]}".format(run=run) for run in ("first", "later"))
        first, later = (_seconds(shlex.split(line), folder, cache) for line in lines)
        yield Row(f"markov-games {name}", later, "s", detail=f"first run {duration(first)}")
        if name in FITS:
            times = (_seconds(["-c", IMPORTS], folder, cache) for _ in range(3))
            imports = statistics.median(times)
            detail = f"{duration(first)} v {duration(imports)}"
            yield Row(
                f"its first run, over `{IMPORTS}`", first / imports, at_most=10, detail=detail
            )


def _pitches(rng: np.random.Generator) -> Iterator[str]:
    """Yield the lines of a log of simulated at-bats, which has neither steps nor episodes."""
    yield "state,max_action,min_action,reward,next_state"
    # The chances of a ball, a strike, a foul and a ball in play.
    chances = {
        ("swing", "in zone"): (0.0, 0.17, 0.41, 0.42),
        ("swing", "outside"): (0.0, 0.44, 0.33, 0.23),
        ("take", "in zone"): (0.09, 0.91, 0.0, 0.0),
        ("take", "outside"): (0.94, 0.06, 0.0, 0.0),
    }
    rows = 0
    while rows < PITCHES:
        balls, strikes, over = 0, 0, False
        while not over:
            state = f"B{balls}S{strikes}"
            batter = "swing" if rng.random() < 0.3 + 0.17 * strikes else "take"
            pitcher = "in zone" if rng.random() < 0.48 + 0.06 * (balls - strikes) else "outside"
            ball, strike, foul, in_play = rng.multinomial(1, chances[batter, pitcher])
            balls, strikes = balls + ball, strikes + strike + foul * (strikes < 2)
            hit = rng.choice((0, 0.9, 1.25, 2), p=(0.67, 0.21, 0.07, 0.05))
            reward = hit if in_play else 0.7 * (balls == 4)
            over, rows = in_play or balls == 4 or strikes == 3, rows + 1
            yield f"{state},{batter},{pitcher},{reward:g},{'' if over else f'B{balls}S{strikes}'}"


def _seconds(arguments: list[str], folder: str, cache: str) -> float:
    # CPU time would flatter the first fit, since BLAS's idle threads add a third to the imports'.
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | {"NUMBA_CACHE_DIR": cache, "XDG_STATE_HOME": folder},
        capture_output=True,
        check=True,
    )
    return time.perf_counter() - start


if __name__ == "__main__":
    report(run())
