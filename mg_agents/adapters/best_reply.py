"""Bound a policy's exploitability from below, by training a reply with Stable-Baselines3."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from mg_agents import tuning
from mg_agents.adapters.sb3 import SB3Policy, is_one_sided
from mg_envs._support.arrays import Seed
from mg_envs._support.checks import behind, whole_number
from mg_envs._support.limits import MAX_HORIZON
from mg_envs._support.progress import progress
from mg_envs.envs.actors import Network, actors, is_function
from mg_envs.envs.match import Match, check_level, play, sides
from mg_envs.envs.parallel import GameEnv
from mg_envs.envs.sb3_training import training_side
from mg_envs.envs.single_agent import Opponent
from mg_envs.envs.sources import Source, discount_of, made
from mg_envs.envs.unwrapping import side_of
from mg_envs.exact.values import solve
from mg_envs.foreign.simulator import Simulator
from mg_envs.models.game import GameLike
from mg_envs.policies import Player, other
from mg_envs.policies.pool import Pool
from mg_envs.spec.players import PLAYERS, sign_of
from mg_envs.spec.time import Time

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm


@dataclass(frozen=True, eq=False)
class ReplyGain:
    """The result of `estimate_exploitability`: what trained replies gained on new episodes.

    Attributes:
        gain: the mean gain.
        low, high: an approximate confidence interval for the expected gain, at the level `level`. A
            better reply may gain more, so `high` does not bound the exploitability.
        replies, matches: the trained model and the `Match` of each player who replied.
    """

    gain: float
    low: float
    high: float
    level: float
    replies: Mapping[Player, "BaseAlgorithm"] = field(repr=False)
    matches: Mapping[Player, Match] = field(repr=False)

    @property
    def lower_bound(self) -> float:
        """A lower confidence bound on the exploitability, or on a pair's duality gap."""
        return max(self.low, 0.0)

    def __str__(self) -> str:
        return (
            f"Exploitable by at least {self.lower_bound:.4g}. Trained replies gained "
            f"{self.gain:.4g} ({100 * self.level:g}% interval {self.low:.4g} to {self.high:.4g}), "
            "and better ones may gain more."
        )


def estimate_exploitability(
    env: Source | GameLike,
    policy: "Opponent | tuple[Opponent, Opponent]",
    player: Player | None = None,
    *,
    nash_value: float | None = None,
    timesteps: int = 200_000,
    episodes: int = 2_000,
    level: float = 0.95,
    seed: Seed = None,
    discount: float | None = None,
    max_steps: int | None = None,
    score: Hashable | None = None,
    max_agent: Hashable | None = None,
    algorithm: "type[BaseAlgorithm] | None" = None,
    **options: Any,
) -> ReplyGain:
    """Train a reply to a policy, and measure what it gains on new episodes.

    Args:
        env: a game, an id, a two-player PettingZoo environment, or a function that makes one.
        policy: one side or both, in the forms that `play` accepts. For both, a reply is trained
            against each, and the result bounds their duality gap.
        player: whose side `policy` is, if it is one. The result then bounds its exploitability.
        nash_value: the game's value for the max player. One side needs it, unless the game can be
            solved.
        timesteps, episodes: the training steps of each reply, and the episodes that measure it.
        level, seed, discount, max_steps, score, max_agent: as in `play`.
        algorithm: the class of the reply, by default PPO. `MaskablePPO` learns faster where many
            actions are illegal.
        **options: further arguments for `algorithm`.
    """
    from mg_agents.adapters.sb3_vec_env import SB3VecEnv, SimulatedVecEnv

    timesteps, episodes = whole_number("timesteps", timesteps), whole_number("episodes", episodes)
    check_level(level)
    limit = None if max_steps is None else whole_number("max_steps", max_steps)
    source, env, rng = env, made(env, limit), np.random.default_rng(seed)
    gamma = discount_of(env) if discount is None else Time(discount=discount).discount
    scoring: dict[str, Any] = {"score": score, "max_agent": max_agent}
    rules: dict[str, Any] = scoring | {"discount": discount, "max_steps": limit}
    if exact := set(rules.values()) == {None} and _plays_whole_game(env):
        # The game's value counts the steps past the default limit, so play until they vanish.
        game = behind(env, "game")
        env = GameEnv(game, max_cycles=min(2 * game.spaces.step_limit(), MAX_HORIZON))
    simulator = Simulator(env, **scoring)
    player = player or _side(source, policy, simulator)
    targets = [(player, policy)] if player else zip(PLAYERS, sides(policy, simulator), strict=True)
    attacked: dict[Player, Any] = dict(targets)
    if player and nash_value is None:
        if not exact:
            raise ValueError(
                f"One player's exploitability is measured from the value of {simulator.name}, "
                "which is not known. Pass nash_value=, which is 0 in a symmetric game, or pass "
                "both sides as `(max, min)` to bound their duality gap."
            )
        nash_value = solve(game).value
    if not math.isfinite(nash_value or 0):
        raise ValueError(f"nash_value is {nash_value!r}, expected a finite number.")
    fixed = {side: actors(given, simulator, side) for side, given in attacked.items()}
    replies, matches = {}, {}
    for side, given in attacked.items():
        replier, n = other(side), tuning.REPLY_COPIES
        if exact and not any(map(is_function, Pool.of(given).members)):
            copies: Any = SB3VecEnv(game, n, player=replier, opponent=given)
        else:
            maker = source if callable(source) else env
            copies = SimulatedVecEnv(maker, n, player=replier, opponent=fixed[side], **scoring)
            copies.set_attr("max_turns", limit)
        model = replies[replier] = _trained(algorithm, copies, timesteps, gamma, rng, options)

        # A best reply is deterministic, but a half-trained model may do better if it samples.
        form: Any = partial(SB3Policy, model, game) if exact else partial(Network, model, simulator)
        forms = [form(replier, deterministic) for deterministic in (True, False)]
        ways: Any = [{side: fixed[side], replier: each} for each in forms]
        trials = [play(env, way, episodes // 4 + 1, rng, **rules).mean for way in ways]
        best = ways[int(np.argmax(sign_of(replier) * np.array(trials)))]
        matches[replier] = play(env, best, episodes, rng, level=level, **rules)
    return ReplyGain(*_gain(matches, nash_value if player else 0.0), level, replies, matches)


def _plays_whole_game(env: object) -> bool:
    """Return whether `env` is a finite game that no wrapper or step limit has changed."""
    return type(env) is GameEnv and env.running.limit >= env.game.spaces.step_limit()


def _side(env: object, policy: Any, simulator: Simulator) -> Player | None:
    """Return the one player that `policy` is for, or None if it holds both sides."""
    if isinstance(policy, tuple | str) or hasattr(policy, "policies") or hasattr(policy, "max"):
        return None
    if isinstance(policy, Mapping) and set(policy) in (set(PLAYERS), set(simulator.agents)):
        return None
    members = Pool.of(policy).members
    found = {training_side(m) if is_one_sided(m) else getattr(m, "player", None) for m in members}
    side = found.pop() if len(found) == 1 else None
    if (side := side or side_of(env)) not in PLAYERS:
        raise ValueError('Pass player="max" or player="min", or both sides as `(max, min)`.')
    return side


def _trained(
    algorithm: Any,
    copies: Any,
    timesteps: int,
    gamma: float,
    rng: np.random.Generator,
    options: dict[str, Any],
) -> "BaseAlgorithm":
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import VecNormalize

    algorithm = algorithm or PPO
    settings: dict[str, Any] = {"gamma": gamma, "seed": int(rng.integers(2**31)), "device": "cpu"}
    settings["policy_kwargs"] = {"net_arch": [*tuning.REPLY_LAYERS], "activation_fn": torch.nn.ReLU}
    if algorithm.__name__ in ("PPO", "MaskablePPO"):
        settings |= tuning.REPLY_PPO | {"learning_rate": lambda left: tuning.REPLY_RATE * left}
    # With normalised rewards, the same settings suit rewards of any size.
    scaled = VecNormalize(copies, norm_obs=False, clip_reward=np.inf, gamma=gamma)
    model: BaseAlgorithm = algorithm("MlpPolicy", scaled, **settings | options)
    with progress(None, "Training a reply", total=timesteps, unit=" steps") as bar:
        model.learn(timesteps, lambda *_: bar.update(copies.num_envs) or True)
    copies.close()
    return model


def _gain(matches: dict[Player, Match], value: Any) -> tuple[float, float, float]:
    """Return the sum of the replies' gains over `value`, and its interval.

    The matches are independent, so their margins of error add in squares.
    """
    gain = sum(sign_of(player) * (match.mean - value) for player, match in matches.items())
    margins = [(m.mean - m.low, m.high - m.mean)[:: sign_of(p)] for p, m in matches.items()]
    below, above = (math.hypot(*side) for side in zip(*margins, strict=True))
    return gain, gain - below, gain + above
