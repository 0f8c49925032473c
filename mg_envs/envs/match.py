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
from mg_envs.envs.single_agent import Opponent
from mg_envs.envs.sources import Source, discount_of, made
from mg_envs.foreign.simulator import Simulator
from mg_envs.models.game import GameLike
from mg_envs.policies import Player, PolicyPair
from mg_envs.policies.sampling import sample
from mg_envs.spec.players import PLAYERS
from mg_envs.spec.time import Time


@dataclass(frozen=True, eq=False)
class Match:
    """The result of `play`, from the max player's side. The min player's returns are the negatives.

    Attributes:
        returns: the discounted return of each episode.
        mean: the mean of the returns.
        low, high: an approximate confidence interval for the expected return.
        level: the confidence level of that interval.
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
        """The confidence interval as the pair `(low, high)`."""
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
    """Play a match between two players, and return the max player's results.

    Args:
        env: a game, an id, a two-player `ParallelEnv` or `AECEnv`, or a function that makes one.
        policies: the two players, as `(max, min)` or as a dict by player or by agent. Each is
            "uniform", "nash", a policy, a Stable-Baselines3 model, a `Pool`, or a function
            `f(observation)` or `f(observation, mask)`. A name, a `PolicyPair`, a solution or an
            agent can also be given alone, and then plays both sides.
        episodes: the number of episodes to play.
        seed: seeds the environment and the players, except for a function's own random numbers.
        level: the confidence level of the interval.
        discount: the discount of the returns. The default is the game's own, or else 1.
        max_steps: cuts off each episode after this many steps.
        score, max_agent: as in `collect`.
        frames: a `.gif` file, or a folder for PNG files, that shows the first `filmed` episodes.

    Raises:
        ValueError: if a player makes an illegal move, if the rewards do not sum to 0 and no `score`
            is given, or if an episode lasts 30,000 steps and no `max_steps` is given.
    """
    episodes, rng = whole_number("episodes", episodes), np.random.default_rng(seed)
    check_level(level)
    check_memory(f"Playing {episodes:,} episodes", 24 * episodes)
    limit = MAX_HORIZON if max_steps is None else whole_number("max_steps", max_steps)
    # A finite game is drawn from its state, so only other environments need the render mode.
    drawing = frames is not None and (isinstance(env, str) or callable(env))
    env = made(env, max_steps, render_mode="rgb_array" if drawing else None)
    simulator, own = Simulator(env, score=score, max_agent=max_agent), discount_of(env)
    discount = own if discount is None else Time(discount=discount).discount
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
            raise simulator.fault("the episode has not ended. To cut episodes off, pass max_steps=")
        returns[episode], truncated = total, truncated + (not simulator.terminated)
        if film and episode + 1 == filmed:
            film.save()
    # A wrapper, a score, another discount or a truncation can put a return outside the known range.
    plain = isinstance(env, GameEnv) and (score, max_agent, discount) == (None, None, own)
    known = behind(env, "knowledge")
    bounds = known.value_range() if plain and not (truncated or known.reward_noise) else None
    low, high = mean_interval(returns, level, bounds)
    return Match(frozen(returns), float(returns.mean()), low, high, level, truncated)


def mean_interval(
    values: FloatArray, level: float, bounds: tuple[float, float] | None = None
) -> tuple[float, float]:
    """Return Student's interval for the mean, after adding z²/2 values at each end of the range.

    Here z is the normal quantile of the level. For wins and losses this is the Agresti-Coull
    interval. Without the added values, a match with no loss would get an interval of zero width.
    The range is `bounds` if they are finite, and otherwise that of the values.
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
    """Return the max player and the min player, from any form that `play` accepts."""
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
