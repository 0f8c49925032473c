"""Learn a game online, and print the exact gap and regret.

For a finite game, pass --agent ActiveMinimax: it usually has far less regret than the default.

The folder given by --out gets policies.npz, learning.png and checkpoint.npz. The work is saved
every few seconds, and after Ctrl-C, SIGTERM or SIGHUP. With --resume, a run carries on from that
checkpoint. NashDQN's checkpoint is a Stable-Baselines3 model, checkpoint.zip.
"""

import argparse
import itertools
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mg_agents.algorithms.online.interrupts import deferred_signals
from mg_agents.cli.arguments import add_game, chosen_environment, chosen_game

if TYPE_CHECKING:
    from mg_agents import EpisodeReport, KernelCCEVTR
    from mg_agents.algorithms.online.checked_env import TwoPlayerEnv
    from mg_agents.experiments.regret import LearningCurve
    from mg_envs import Game

_AGENTS = ("KernelCCEVTR", "KernelCCEVTRPlus", "NeuralCCEVTR", "NashDQN", "ActiveMinimax")
_POLICIES, _PLOT, _CHECKPOINT = "policies.npz", "learning.png", "checkpoint.npz"
_SECONDS_BETWEEN_SAVES, _CONTINUOUS = 2.0, "ContinuousMixture-v0"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_game(parser)
    parser.add_argument(
        "--agent",
        choices=_AGENTS,
        help=f"ActiveMinimax is recommended; default: {_AGENTS[0]}, or the checkpoint's",
    )
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument("--episodes", type=int, default=2000, help="default: %(default)s")
    budget.add_argument("--steps", type=int, help="NashDQN's budget, in place of --episodes")
    parser.add_argument("--device", help="where NashDQN trains, such as cuda; default: cpu")
    parser.add_argument(
        "--target-gap", type=float, metavar="GAP", help="stop once upper - lower is this small"
    )
    parser.add_argument(
        "--hide-rewards", action="store_true", help="do not tell the agent the table of rewards"
    )
    parser.add_argument("--seed", type=int, default=0, help="fixes the play; default: %(default)s")
    parser.add_argument(
        "--out", type=Path, metavar="FOLDER", help="default: a new folder named after the game"
    )
    parser.add_argument(
        "--resume", action="store_true", help="play more episodes from the checkpoint in --out"
    )


def run(arguments: argparse.Namespace) -> int:
    import mg_agents
    from mg_agents.experiments.regret import RegretMeter
    from mg_envs import tabulate
    from mg_envs._support.checks import nonnegative, whole_number
    from mg_envs._support.storage import claiming, write_figure

    episodes = whole_number("--episodes", arguments.episodes)
    if arguments.agent == "NashDQN":
        return _run_deep(arguments)
    if arguments.steps is not None or arguments.device:
        raise ValueError("--steps and --device are for --agent NashDQN.")
    if arguments.target_gap is not None:
        nonnegative("--target-gap", arguments.target_gap)
    (env, game), name = _environment(arguments), _agent_name(arguments)
    kind = getattr(mg_agents, name)
    if not arguments.resume:
        agent = kind(env, seed=whole_number("--seed", arguments.seed, 0))
    folder, meter, due = _folder(arguments), RegretMeter(game), 0.0

    def save() -> None:
        nonlocal due
        start = time.monotonic()
        agent.save(folder / _CHECKPOINT)
        # A policy file holds tables, so policies that read points are tabulated on the grid.
        pair = tabulate(game, agent.policies) if arguments.game == _CONTINUOUS else agent.policies
        pair.save(folder / _POLICIES)
        # However large the checkpoint, saving takes at most a twentieth of the time.
        due = start + max(_SECONDS_BETWEEN_SAVES, 20 * (time.monotonic() - start))

    def after_episode(report: "EpisodeReport") -> None:
        meter(report)
        # Save before unwinding: after a hang-up, even closing the progress bar can fail.
        if stops or time.monotonic() >= due:
            save()
        if stops:
            raise KeyboardInterrupt

    with claiming(folder), deferred_signals("SIGTERM", "SIGHUP") as stops:
        if arguments.resume:
            agent = kind.load(folder / _CHECKPOINT, env)
        else:
            _check_unused(folder, (_POLICIES, _PLOT))
        try:
            agent.learn(episodes, after_episode, target_gap=arguments.target_gap)
        except KeyboardInterrupt:
            if not agent.episodes:
                raise
            stops.append(signal.SIGINT)
        save()
        curve = meter.curve()
        if played := len(curve.gaps):
            after = f", after {agent.episodes - played:,} episodes" * (agent.episodes > played)
            write_figure(folder / _PLOT, curve.plot(f"{name} on {game.name}{after}"))
    print(f"{name} on {game}{', interrupted' if stops else ''}")
    _print_results(agent, game, curve)
    if not (arguments.agent or arguments.resume or arguments.game == _CONTINUOUS):
        print("For a finite game like this one, --agent ActiveMinimax usually has far less regret.")
    print(f"Saved {', '.join([_POLICIES, _CHECKPOINT] + [_PLOT] * (played > 0))} in {folder}")
    return 128 + stops[0] if stops else 0


def _environment(arguments: argparse.Namespace) -> tuple["TwoPlayerEnv", "Game"]:
    """Return the environment that the agent plays, and the game in which its gaps are measured."""
    from mg_envs import GameEnv

    if arguments.game != _CONTINUOUS:
        game = chosen_game(arguments)
        return GameEnv(game, reveal_rewards=not arguments.hide_rewards), game
    if arguments.hide_rewards:
        raise ValueError(f"{_CONTINUOUS} always tells its rewards. Leave out --hide-rewards.")
    env: Any = chosen_environment(arguments)
    return env, env.reference()


def _agent_name(arguments: argparse.Namespace) -> str:
    """Return --agent, or else the agent whose run is resumed, or else the default."""
    from mg_agents.algorithms.online.checkpoints import FORMAT_VERSION
    from mg_envs._support.storage import read_arrays

    if arguments.resume and not (arguments.out and (arguments.out / _CHECKPOINT).exists()):
        raise ValueError(f"--resume needs --out, a folder that holds a {_CHECKPOINT}.")
    name = arguments.agent
    if arguments.resume and not name:
        name = read_arrays(arguments.out / _CHECKPOINT, "checkpoint", FORMAT_VERSION)[1]["agent"]
    return str(name) if name in _AGENTS else _AGENTS[0]


def _run_deep(arguments: argparse.Namespace) -> int:
    from mg_agents.cli import learn_deep
    from mg_envs._support.storage import claiming

    game = chosen_game(arguments)
    model, folder = learn_deep.prepared(arguments, game), _folder(arguments)
    with claiming(folder), deferred_signals("SIGTERM", "SIGHUP") as stops:
        if not arguments.resume:
            _check_unused(folder, learn_deep.FILES)
        learn_deep.train(model, arguments, game, folder, stops)
    return 128 + stops[0] if stops else 0


def _check_unused(folder: Path, names: tuple[str, ...]) -> None:
    if taken := [name for name in (_CHECKPOINT, *names) if (folder / name).exists()]:
        raise ValueError(f"{folder} already holds {taken[0]}. Pass --resume, or another --out.")


def _folder(arguments: argparse.Namespace) -> Path:
    """Make --out, or else a folder that no other run has made, and return it."""
    if arguments.out:
        arguments.out.mkdir(parents=True, exist_ok=True)
        return arguments.out
    for number in itertools.count(1):
        folder = Path(f"learn-{Path(arguments.game).name}" + f"-{number}" * (number > 1))
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def _references(curve: "LearningCurve", episodes: int, style: str) -> str:
    """Return, as text, the summed gaps over `episodes` of the kinds of play that learn nothing."""
    gaps = {"uniform play": curve.uniform_gap, "told rewards, no data": curve.no_data_gap}
    return "; ".join(f"{k}: {episodes * gap:{style}}" for k, gap in gaps.items() if gap >= 0)


def _print_results(agent: "KernelCCEVTR", game: "Game", curve: "LearningCurve") -> None:
    from mg_agents import ActiveMinimax, KernelCCEVTR
    from mg_envs import duality_gap
    from mg_envs._support.text import print_table

    chosen, played = agent.chosen, len(curve.gaps)
    bound = f"an estimate, not a guarantee: {agent.caveat}"
    if agent.guaranteed and isinstance(agent, KernelCCEVTR | ActiveMinimax):
        bound = f"with probability {1 - agent.delta:g}"
    source = f"those of episode {chosen.episode + 1:,}"
    source = "fitted to all of them" if isinstance(agent, ActiveMinimax) else source
    rows = [
        ("episodes", agent.episodes, f"the policies are {source}"),
        ("exact gap", duality_gap(game, chosen.policies), _references(curve, 1, ".4f")),
        ("gap bound", chosen.upper - chosen.lower, bound),
    ]
    if played:
        note = _references(curve, played, ".1f")
        if played < agent.episodes:
            note += f", over the last {played:,} episodes"
        rows.append(("regret", curve.regret[-1], note))
    print_table(("measure", "value", ""), rows)
