"""The checkpoint of a CCE-VTR agent. It belongs to `CCEVTR`, and uses its private state."""

from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from mg_agents.algorithms.online.agent import OnlineAgent
from mg_agents.algorithms.online.checked_env import TwoPlayerEnv
from mg_agents.algorithms.online.experience import Experience
from mg_agents.algorithms.online.report import EpisodeReport
from mg_agents.estimators.value_targeted.estimator import RidgeEstimator
from mg_envs._support.arrays import FloatArray
from mg_envs._support.checks import check_shape
from mg_envs._support.storage import PathLike, read_arrays, write_arrays
from mg_envs.policies import PolicyPair, TabularPolicy, as_tabular
from mg_envs.spec.fingerprints import digest, same_game
from mg_envs.spec.knowledge import Described, Knowledge
from mg_envs.spec.players import PLAYERS

if TYPE_CHECKING:
    from mg_agents.algorithms.online.cce_vtr import CCEVTR

Agent = TypeVar("Agent", bound="CCEVTR")

FORMAT_VERSION = 2
"""Version 1 has no audit, keeps no moves, and does not say what its horizon and start were."""


def save(agent: "CCEVTR", path: PathLike) -> None:
    """See `CCEVTR.save`."""
    seen, header = progress_of(agent)
    arrays = agent.estimator.arrays() | _tallies(agent) | seen | agent._further_arrays()
    arrays["history"] = np.array(agent._history)
    if (chosen := agent._chosen) is not None:
        arrays["chosen"] = _figures(chosen)
        arrays["max"], arrays["min"] = (vars(policy)["table"] for policy in chosen.policies)
    if agent._next_plan:
        arrays |= {"plan": _figures(agent._latest), "values": agent._values}
    header |= {
        "settings": agent._settings,
        "told": _told(agent),
        "chosen": None if chosen is None else chosen.episode,
        "next_plan": agent._next_plan,
    }
    # The matrices of a regression hardly compress, and trying takes ten times as long as writing.
    compress = not isinstance(agent.estimator, RidgeEstimator)
    write_arrays(path, "checkpoint", FORMAT_VERSION, arrays, header, compress)


def load(kind: type[Agent], path: PathLike, env: TwoPlayerEnv, options: dict[str, Any]) -> Agent:
    """See `CCEVTR.load`."""
    arrays, header = opened(kind, path, options.get("knowledge") or env)
    agent = kind(env, **header["settings"], **options)
    if (hidden := "reward_totals" in arrays) != (agent.knowledge.rewards is None):
        raise ValueError(
            f"{path} was trained with the rewards {'hidden' if hidden else 'told'}. Make the "
            f"environment with reveal_rewards={not hidden}."
        )
    agent._prepare_for(arrays)
    check_told(path, header.get("told") or _told_in_version_1(agent, arrays), _told(agent))
    tallies = _tallies(agent)
    for name, fresh in (agent.estimator.arrays() | tallies).items():
        # An array that is empty in a new agent grows with the data, so it has no fixed shape.
        if np.size(fresh) and (name in arrays or name not in tallies):
            why = "it was trained with another horizon, basis or kernel"
            check_shape(f"{name} in {path}", np.shape(arrays.get(name, ())), np.shape(fresh), why)
    agent.estimator.restore(arrays)
    for name, tally in tallies.items():
        tally[:] = arrays.get(name, tally)
    _restore_history(agent, arrays, header)
    return agent


def progress_of(agent: OnlineAgent) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the arrays and the header that every online agent's checkpoint has."""
    seen, experience = agent._experience.stored()
    return seen, {
        "agent": type(agent).__name__,
        "fingerprint": agent.knowledge.fingerprint,
        "generator": agent._rng.bit_generator.state,
        "caveat": agent.caveat,
        "steps": agent.steps,
        "experience": experience,
        "mismatch": agent._checked.mismatch,
    }


def restore_progress(agent: OnlineAgent, arrays: dict[str, Any], header: dict[str, Any]) -> None:
    """Restore in a new agent what `progress_of` returned."""
    agent.steps = header.get("steps", 0)
    agent._rng.bit_generator.state = header["generator"]
    agent._experience = Experience(agent.knowledge, agent._rng)
    if "experience" in header:
        agent._experience.restore(arrays, header["experience"])
    agent._checked.mismatch = header.get("mismatch")
    agent.caveat = header.get("caveat") or agent.caveat


def opened(kind: type, path: PathLike, game: Described) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return a checkpoint's arrays and header, or refuse one of another agent or game."""
    arrays, header = read_arrays(path, "checkpoint", FORMAT_VERSION)
    if header["agent"] != kind.__name__:
        raise ValueError(f"{path} holds a {header['agent']}, expected a {kind.__name__}.")
    stored, own = header["fingerprint"], Knowledge.of(game).fingerprint
    if bool(stored) != bool(own) or not same_game(stored, own):
        raise ValueError(
            f"{path} was trained on the game with fingerprint {stored}, and this one's is "
            f"{own}. Make the game with the same id, arguments and seed, and start."
        )
    return arrays, header


def check_told(path: PathLike, then: dict[str, object], told: dict[str, object]) -> None:
    """Refuse a game that is not described as it was when the checkpoint was written."""
    if changed := [name for name in then if then[name] != told.get(name)]:
        raise ValueError(
            f"{path} was trained on a game with another {' and '.join(changed)}. Make the game "
            "as it was, or start a new agent."
        )


def _restore_history(agent: "CCEVTR", arrays: dict[str, Any], header: dict[str, Any]) -> None:
    agent._history.extend(arrays["history"].tolist())
    agent.episodes = len(agent._history) // 3
    restore_progress(agent, arrays, header)
    if "plan" in arrays:
        agent._next_plan, agent._values = header["next_plan"], np.array(arrays["values"])
        agent._note_plan(*arrays["plan"].tolist())
    if (episode := header["chosen"]) is None:
        return
    past = agent.history
    if agent.guaranteed:
        extremes = max(past.lower, default=-np.inf), min(past.upper, default=np.inf)
        agent._doubt_if(agent._audit.bounds(*extremes))
    tables = (TabularPolicy.from_record({"table": arrays[p]}).table for p in PLAYERS)
    pair = agent._shown(PolicyPair(*map(as_tabular, [agent.knowledge] * 2, PLAYERS, tables)))
    lower, upper, gain = arrays.get("chosen", arrays["history"][3 * episode :][:3]).tolist()
    upper = max(upper, lower) if agent.guaranteed else upper
    agent._chosen = EpisodeReport(episode, pair, lower, upper, gain, agent.guaranteed, agent.caveat)


def _figures(report: EpisodeReport) -> FloatArray:
    return np.array([report.lower, report.upper, report.information_gain])


def _tallies(agent: "CCEVTR") -> dict[str, FloatArray]:
    """Return the agent's running totals, which it changes in place."""
    audit, learnt = agent._audit, agent._learnt
    tallies = {"sums": audit.sums, "extremes": audit.extremes, "starts": agent._first_states}
    if learnt is not None:
        tallies |= {"reward_totals": learnt.totals, "reward_bounds": learnt.bounds}
    if agent._keeps_plans:
        tallies |= {"joint": agent._cce.joint, "bounds": agent._model.bounds}
    return tallies


def _told(agent: "CCEVTR") -> dict[str, object]:
    """Return the facts on which the bounds rest. A game's fingerprint may not cover them all."""
    known = agent.knowledge
    told: dict[str, object] = {
        "horizon": known.horizon,
        "discount": known.discount,
        "start": None if "start" in known.guesses else digest([known.start]),
        "table of rewards": digest([agent._rewards]),
        "set of legal moves": digest([known.playable()]),
    }
    if agent._learnt or agent._keeps_plans:
        told["range of rewards"] = repr(
            (known.reward_range, known.reward_noise, known.return_range)
        )
        told["pooling of steps"] = known.stationary and "stationary" not in known.guesses
    return told


def _told_in_version_1(agent: "CCEVTR", arrays: dict[str, Any]) -> dict[str, object]:
    """Infer those facts for a file of version 1. Its first bounds are all that show its start."""
    if "max" not in arrays:
        return {"discount": 1.0}
    told: dict[str, object] = {"horizon": len(arrays["max"]), "discount": 1.0}
    if "start" in agent.knowledge.guesses:
        agent.doubt("the checkpoint's bounds rest on a start that nobody stated")
    elif agent.guaranteed and told.items() <= _told(agent).items():
        first, rounding = agent.plan(), 1e-6 * np.abs(agent._rewards).max()
        if not np.allclose(arrays["history"][:2], (first.lower, first.upper), 0, rounding):
            told["start"] = "unknown"
    return told
