"""A match between any two players, in any two-player environment."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
from scipy import special

from mg_envs._support.arrays import FloatArray, Seed
from mg_envs._support.checks import behind, frozen, whole_number
from mg_envs._support.limits import MAX_HORIZON, check_memory
from mg_envs._support.progress import progress
from mg_envs._support.storage import PathLike
from mg_envs.envs.actors import actors
from mg_envs.envs.film import Film
from mg_envs.envs.parallel import GameEnv
from mg_envs.envs.simulated import Source, made
from mg_envs.envs.single_agent import Opponent
from mg_envs.foreign.simulator import Simulator, TwoPlayerEnv
from mg_envs.games.continuous_pursuit import ContinuousPursuit
from mg_envs.models.game import Game, GameLike
from mg_envs.policies import Player, PolicyPair
from mg_envs.policies.sampling import sample
from mg_envs.spec.players import PLAYERS
from mg_envs.spec.time import Time


@dataclass(frozen=True, eq=False)
class Match:
    """The max player's results. The min player's are their negatives.

    Attributes:
        returns: each episode's discounted return.
        low, high: an interval for the expected return, at the confidence `level`.
        truncated: how many episodes were cut off before the rules ended them.
    """

    returns: FloatArray = field(repr=False)
    mean: float
    low: float
    high: float
    level: float
    truncated: int

    @property
    def interval(self) -> tuple[float, float]:
        """`(low, high)`."""
        return self.low, self.high

    def __str__(self) -> str:
        won, lost, n = (self.returns > 0).sum(), (self.returns < 0).sum(), len(self.returns)
        return (
            f"Mean return {self.mean:.4g} for max ({100 * self.level:g}% interval {self.low:.4g} "
            f"to {self.high:.4g}). Of {n:,} returns, {won:,} are positive and {lost:,} negative."
        ) + f" {self.truncated:,} of the episodes were cut off." * bool(self.truncated)


def play(
    env: Source | GameLike,
    policies: "Opponent | Sequence[Opponent] | Mapping[Hashable, Opponent]",
    episodes: int,
    seed: Seed = None,
    *,
    level: float = 0.95,
    discount: float | None = None,
    max_steps: int | None = None,
    score: Hashable | None = None,
    max_agent: Hashable | None = None,
    frames: PathLike | None = None,
    filmed: int = 1,
) -> Match:
    """Play `episodes` episodes, and return the max player's returns, their mean and an interval.

    Args:
        env: a game, an id, or anyone's two-player `ParallelEnv` or `AECEnv`.
        policies: `(max, min)`, a dict by player or by agent, or a pair, an agent or a name that
            plays both. A side is "uniform", "nash", a policy, a Stable-Baselines3 model, a `Pool`,
            or a function of the observation, or of the observation and the mask.
        discount: by default that of a game of this library, and otherwise 1.
        max_steps: cuts off each episode there.
        score, max_agent: how a game that is not zero-sum is scored, and who maximises.
        frames: a `.gif` file, or a folder for PNG files, that shows the first `filmed` episodes.
    """
    episodes, rng = whole_number("episodes", episodes), np.random.default_rng(seed)
    check_level(level)
    check_memory(f"Playing {episodes:,} episodes", 24 * episodes)
    # A finite game is drawn from its state, in any mode.
    drawing = frames is not None and (isinstance(env, str) or callable(env))
    env = made(env, render_mode="rgb_array" if drawing else None)
    simulator, own = Simulator(env, score=score, max_agent=max_agent), discount_of(env)
    discount = own if discount is None else Time(discount=discount).discount
    limit = MAX_HORIZON if max_steps is None else whole_number("max_steps", max_steps)
    pairs = moves(simulator, policies, rng)
    film = None if frames is None else Film(env, frames)
    filmed = 0 if film is None else min(whole_number("filmed", filmed), episodes)
    returns, truncated = np.zeros(episodes), 0
    for episode in progress(range(episodes), "Playing", unit=" episodes"):
        simulator.reset(None if episode else int(rng.integers(2**31)))
        total, weight = 0.0, 1.0
        while True:
            if film and episode < filmed:
                film.shoot()
            if simulator.over or simulator.steps == limit:
                break
            total, weight = total + weight * simulator.step(*next(pairs)), weight * discount
        if not simulator.over and max_steps is None:
            raise simulator.fault("play has not ended. To cut episodes off, pass max_steps=")
        returns[episode], truncated = total, truncated + (not simulator.terminated)
        if film and episode + 1 == filmed:
            film.save()
    # Wrappers, another score, another discount or a cut can all take a return out of its range.
    plain = isinstance(env, GameEnv) and (score, max_agent, discount) == (None, None, own)
    known = behind(env, "knowledge")
    bounds = known.value_range() if plain and not (truncated or known.reward_noise) else None
    low, high = mean_interval(returns, level, bounds)
    return Match(frozen(returns), float(returns.mean()), low, high, level, truncated)


def mean_interval(
    values: FloatArray, level: float, bounds: tuple[float, float] | None = None
) -> tuple[float, float]:
    """Return Student's interval, after adding z²/2 imagined values at each end of their range.

    For wins and losses that is Agresti and Coull's interval. Without the additions a match with no
    loss would claim certainty. The range is `bounds`, or else the one that was seen.
    """
    n, mean, tail = len(values), float(values.mean()), (1 + level) / 2
    least, most = bounds or (-np.inf, np.inf)
    if n == 1:
        return least, most
    ends = np.array(bounds if np.isfinite(most - least) else (values.min(), values.max()))
    if ends[0] == ends[1]:
        ends = np.array([-1, 1]) * (abs(mean) or 1.0)
    added = special.ndtri(tail) ** 2 / 2
    total = n + 2 * added
    centre = (n * mean + added * ends.sum()) / total
    squares = ((values - centre) ** 2).sum() + added * ((ends - centre) ** 2).sum()
    half = special.stdtrit(n - 1, tail) * np.sqrt(squares) / total
    return float(min(max(centre - half, least), mean)), float(max(min(centre + half, most), mean))


def check_level(level: float) -> None:
    """Refuse a confidence level that is not strictly between 0 and 1."""
    if not 0 < level < 1:
        raise ValueError(f"level is {level!r}, expected a number between 0 and 1, such as 0.95.")


def discount_of(env: TwoPlayerEnv) -> float:
    """Return the discount of one of this library's games, and 1 for any other."""
    game = behind(env, "game")
    game = game if isinstance(game, Game) else env.unwrapped
    return game.discount if isinstance(game, Game | ContinuousPursuit) else 1.0


def moves(simulator: Simulator, policies: Any, rng: np.random.Generator) -> Iterator[list[int]]:
    """Return an iterator that always gives the actions for the simulator's present step."""
    given = zip(PLAYERS, sides(policies, simulator), strict=True)
    pools, playing = {player: actors(side, simulator, player) for player, side in given}, {}

    def move(player: Player) -> int:
        if not simulator.steps:
            pool = pools[player]
            member = sample(pool.weights, rng.random()) if len(pool) > 1 else 0
            playing[player] = pool.members[member]
        return playing[player].act(simulator, player, rng) if simulator.acts(player) else 0

    return ([move("max"), move("min")] for _ in count())


def sides(policies: Any, simulator: Simulator) -> Sequence[Opponent]:
    """Return the max player's side and the min player's."""
    policies = getattr(policies, "policies", policies)
    if isinstance(policies, str | PolicyPair):
        return policies, policies
    if isinstance(policies, tuple | list) and len(policies) == 2:
        return policies
    for names in (PLAYERS, simulator.agents):
        if isinstance(policies, Mapping) and set(policies) == set(names):
            return [policies[name] for name in names]
    raise TypeError(
        f"policies is {policies!r:.80}, expected both sides: `(max, min)`, or a dict with the keys "
        f'{list(simulator.agents)}. To face random play, pass `(policy, "uniform")`.'
    )
