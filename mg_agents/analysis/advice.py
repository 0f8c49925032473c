"""A strategy as a table, with each probability beside its interval and the current play."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

import numpy as np

from mg_agents import tuning
from mg_agents.analysis.bootstrap import Bootstrap
from mg_envs._support.arrays import FloatArray
from mg_envs._support.checks import frozen
from mg_envs._support.text import format_table
from mg_envs.policies import uniform_rows
from mg_envs.spec.labels import Labels
from mg_envs.spec.players import PLAYERS

if TYPE_CHECKING:
    import pandas as pd

_NOTES = np.array(
    ["", "no rows", "uniform for lack of data", "rests on few rows", "not settled by the data"],
    dtype=object,
)
_SHOWN, _PLAYED, _NEARLY = 20, 0.05, 0.02


@dataclass(frozen=True, eq=False)
class Advice:
    """A strategy as a table, with a row for each step, state, player and legal action.

    It covers the states that the data shows or leads to. The columns of `to_frame()` are:

    - `step` (only if the game has several), `state`, `player`, `action`: labels.
    - `probability`: the probability with which the strategy plays the action.
    - `low`, `high`: an estimated interval for the equilibrium's probability. It is widened if
      necessary to include `probability`.
    - `current`: the action's share of the state's rows, or NaN if the state has none.
    - `rows`, `state_rows`: the number of rows with this action in this state, and with this state.
    - `note`: the first that applies of "no rows", "uniform for lack of data", "rests on few rows"
      and "not settled by the data", or else empty.
    """

    columns: Mapping[str, np.ndarray] = field(repr=False)
    labels: Labels = field(repr=False)

    @classmethod
    def of(
        cls, bootstrap: Bootstrap, tables: Sequence[FloatArray], equilibria: Sequence[FloatArray]
    ) -> Self:
        """Tabulate both players' `tables` [stages, S, actions] beside the resampled equilibria."""
        known = bootstrap.sample.known
        layers = [bootstrap.sample.at(step) for step in range(known.stages)]
        states = np.concatenate([layer.states for layer in layers])
        steps = np.repeat(np.arange(known.stages), [len(layer.states) for layer in layers])
        visits = np.concatenate([layer.visits.sum(axis=1) for layer in layers])
        visits = visits.astype(np.int64).reshape(-1, *known.shape[1:])
        parts = []
        for side, player in enumerate(PLAYERS):
            own, legal = visits.swapaxes(1, 1 + side), known.mask(player)[states]
            play, rows = tables[side][steps, states], own.sum(axis=2)
            low, high = bootstrap.calibration.quantiles(equilibria[side])
            total = rows.sum(axis=1, keepdims=True)
            low, high = np.minimum(low, play), np.maximum(high, play)
            replies = known.mask(PLAYERS[1 - side])[states, None]
            thinnest = np.where(replies, own, np.inf).min(axis=2)
            columns = {
                "step": steps[:, None],
                "state": states[:, None],
                "player": side,
                "action": np.arange(legal.shape[1]),
                "probability": play,
                "low": low,
                "high": high,
                "current": rows / np.where(total > 0, total, np.nan),
                "rows": rows,
                "state_rows": total,
                "note": _notes(play, high - low, legal, rows, thinnest),
            }
            parts.append({k: np.broadcast_to(v, legal.shape)[legal] for k, v in columns.items()})
        joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        order = np.lexsort([joined[name] for name in ("player", "state", "step")])
        if known.stages == 1:
            del joined["step"]
        return cls({name: frozen(column[order]) for name, column in joined.items()}, known.labels)

    def __len__(self) -> int:
        return len(self.columns["state"])

    def to_frame(self) -> "pd.DataFrame":
        """Return the whole table, under the game's labels."""
        import pandas as pd

        return pd.DataFrame(self._labelled(slice(None)))

    def __str__(self) -> str:
        shown = self._labelled(slice(_SHOWN))
        table = format_table(list(shown), zip(*shown.values(), strict=True))
        return table + f"\n… and {len(self) - _SHOWN:,} more rows." * (len(self) > _SHOWN)

    def _labelled(self, rows: slice) -> dict[str, np.ndarray | list[str]]:
        found = {name: column[rows] for name, column in self.columns.items()}
        players = [PLAYERS[side] for side in found["player"].tolist()]
        return found | {
            "state": list(map(self.labels.state, found["state"].tolist())),
            "player": list(map(str, players)),
            "action": list(map(self.labels.action, players, found["action"].tolist())),
            "note": _NOTES[found["note"]],
        }


def _notes(
    play: FloatArray, width: FloatArray, legal: np.ndarray, rows: np.ndarray, thinnest: FloatArray
) -> np.ndarray:
    """Return the index of each action's note. `thinnest` is its fewest rows against any reply."""
    uniform = (np.abs(play - uniform_rows(legal)) <= _NEARLY).all(axis=1, keepdims=True)
    open_question = (width > tuning.UNSETTLED_WIDTH).any(axis=1, keepdims=True)
    few = (rows < tuning.FEW_ROWS) | (thinnest < tuning.FEW_ROWS / 2) & open_question
    cases = [~rows.any(axis=1, keepdims=True), uniform & open_question, few & (play >= _PLAYED)]
    return np.select([*cases, width > tuning.UNSETTLED_WIDTH], range(1, len(_NOTES)), 0)
