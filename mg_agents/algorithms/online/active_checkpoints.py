"""The checkpoint of `ActiveMinimax`. This module is part of that class, and reads all its state.

A checkpoint holds the data and no model. Loading it repeats the last fit on the same rows.
"""

from typing import TYPE_CHECKING, TypeVar

import numpy as np

from mg_agents.algorithms.online.checkpoints import (
    FORMAT_VERSION,
    check_told,
    opened,
    progress_of,
    restore_progress,
)
from mg_envs._support.arrays import FloatArray
from mg_envs._support.storage import PathLike, write_arrays
from mg_envs.foreign.simulator import TwoPlayerEnv
from mg_envs.spec.fingerprints import digest
from mg_envs.spec.knowledge import Knowledge

if TYPE_CHECKING:
    from mg_agents.algorithms.online.active_minimax import ActiveMinimax

Agent = TypeVar("Agent", bound="ActiveMinimax")


def save(agent: "ActiveMinimax", path: PathLike) -> None:
    """See `ActiveMinimax.save`."""
    arrays, header = progress_of(agent)
    header |= {
        "settings": {"delta": agent.delta, "steer": agent.steer},
        "told": _told(agent.knowledge),
        "episodes": agent.episodes,
        "rows": agent._rows,
        "fitted": agent._rows if agent._stale else agent._review.rows,
        "steer_at": agent.episodes if agent._stale else agent._steer_at,
        "draws": agent._draws,
        "refuted": agent._refuted,
    }
    if (atlas := agent._atlas) is not None:
        header["settings"] |= atlas.time | {"score": atlas.sides.score}
        header |= {"states": list(atlas.index), "hides": agent._hides}
    write_arrays(path, "checkpoint", FORMAT_VERSION, arrays | _tallies(agent), header)


def load(
    kind: type[Agent], path: PathLike, env: TwoPlayerEnv, knowledge: Knowledge | None
) -> Agent:
    """See `ActiveMinimax.load`."""
    arrays, header = opened(kind, path, knowledge or env)
    agent = kind(env, **header["settings"], knowledge=knowledge)
    check_told(path, header["told"], _told(agent.knowledge))
    if (atlas := agent._atlas) is not None:
        atlas.index = {label: i for i, label in enumerate(header["states"])}
        agent.knowledge, agent._hides = atlas.listing(), header["hides"]
    restore_progress(agent, arrays, header)
    agent.episodes, agent._rows, agent._draws = (header[k] for k in ("episodes", "rows", "draws"))
    agent._distrust(agent.caveat if header["refuted"] else None)
    agent._fit(header["fitted"])
    for name, tally in _tallies(agent).items():
        tally[:] = arrays[name]
    agent._steer_at = header["steer_at"]
    return agent


def _tallies(agent: "ActiveMinimax") -> dict[str, FloatArray]:
    audit, visits = agent._audit, {"visits": agent._visits, "steered_from": agent._steered_from}
    return {"sums": audit.sums, "extremes": audit.extremes, **visits}


def _told(known: Knowledge) -> dict[str, object]:
    """Return the facts that must be unchanged on loading, which a fingerprint may not cover."""
    if known.sides is not None:
        return {"name or spaces": known.sides.header()}
    playable, rewards = known.playable(), known.rewards
    return {
        "horizon": known.horizon,
        "discount": known.discount,
        "start": None if "start" in known.guesses else digest([known.start]),
        "setting of reveal_rewards": rewards is not None,
        "table of rewards": None if rewards is None else digest([np.array(rewards[:, playable])]),
        "range of rewards": repr((known.reward_range, known.reward_noise, known.return_range)),
        "set of legal moves": digest([playable]),
        "pooling of steps": known.stationary,
    }
