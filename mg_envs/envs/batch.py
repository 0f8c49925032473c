"""Many running episodes of one game, stepped in compiled code."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mg_envs._support.arrays import BoolArray, FloatArray, IntArray
from mg_envs._support.compiled import borrowed, compiled
from mg_envs.envs.buffer import ROW, Buffer
from mg_envs.envs.single_agent import cumulative_play, has_masks
from mg_envs.models.dynamics import Dynamics, borrowed_dynamics, cumulated, pick, transition
from mg_envs.models.game import Game
from mg_envs.spec.observations import Observation

_BELOW_ONE = 1 - 2.0**-53
_kernel = compiled(error_model="numpy")


class Episodes:
    """What `Episode` holds, as arrays [n] with one entry for each copy.

    `terminated` and `truncated` are fresh after each step, and mark the copies that it ended.
    """

    def __init__(self, game: Game, n: int, limit: int) -> None:
        self.game, self.limit = game, limit
        self._starts = np.flatnonzero(game.start)
        self._start_cumulative = cumulated(game.start[self._starts])
        self.numbers, self.steps = np.zeros(n, np.int64), np.zeros(n, np.int64)
        self.states, self.previous = np.full(n, self._starts[0]), np.full(n, self._starts[0])
        self.over = np.ones(n, np.bool_)
        self.terminated, self.truncated = ~self.over, ~self.over
        self.begun, self.members = 0, np.zeros(n, np.int64)
        self.randomness: np.random.Generator | None = None
        self.masked = has_masks(game)
        self._uniform = [cumulative_play(game, "uniform", player) for player in ("max", "min")]
        self.buffers: list[Buffer] = []

    def restart(self, copies: IntArray, rng: np.random.Generator) -> None:
        """Begin a new episode in each of the given copies."""
        draws, now = rng.random(len(copies)), (self.numbers, self.steps, self.states, self.over)
        _restart(self._starts, self._start_cumulative, copies, draws, self.begun, *now)
        self.begun, self.randomness = self.begun + len(copies), rng

    def random_state(self) -> object:
        """Return what determines all later draws."""
        return self.randomness and self.randomness.bit_generator.state

    def advance(
        self,
        actions: IntArray,
        max_play: FloatArray,
        min_play: FloatArray,
        rng: np.random.Generator,
    ) -> FloatArray:
        """Step every copy that is not over, and return the max player's rewards [n].

        An entry of `actions` [2, n] that is negative or illegal is overwritten by a draw from that
        player's cumulative probabilities [H or 1, S, actions]. A row is negative throughout or
        nowhere. Probabilities with a further first axis are a pool's, which `members` indexes.
        """
        game, n = self.game, len(self.over)
        steps, states, over = self.steps, self.states, self.over
        draws, rewards = rng.random((2 if game.reward_noise else 1, n)), np.empty(n)
        for k, mask, play in ((0, game.max_mask, max_play), (1, game.min_mask, min_play)):
            if self.masked or (actions[k, 0] < 0 and play is not self._uniform[k]):
                member = play.size // len(play) if play.ndim == 4 else 0
                layer, table = mask.size if play.shape[-3] > 1 else 0, play.ravel()
                _complete(
                    actions[k],
                    mask,
                    table,
                    member,
                    layer,
                    self.members,
                    steps,
                    states,
                    over,
                    draws[0],
                )
            elif actions[k, 0] < 0:
                _choose_evenly(actions[k], mask.shape[1], draws[0])
        reached = np.empty(n, np.int64)
        a, b = actions
        _move(game.dynamics, steps, states, a, b, over, draws[0], draws[-1], reached, rewards)
        if self.buffers:
            rows, now = np.empty(n, ROW), (self.numbers, steps, states, actions, over)
            written = _write(*now, rewards, reached, game.terminal, rows)
            for buffer in self.buffers:
                buffer.extend(rows[:written].view(np.uint8).data)
        self.previous, self.states = states, reached
        self.terminated, self.truncated = ends = np.empty(n, np.bool_), np.empty(n, np.bool_)
        _tick(game.terminal, game.horizon or -1, self.limit, reached, steps, over, *ends)
        return rewards

    def observations(self) -> Observation:
        """Return `observer.batch(steps, states)`, with the steps written by compiled code."""
        observer = self.game.observer
        observations = observer.table.take(self.states, axis=0)
        if observer.horizon:
            _stamp(observations, observer.clock, observer.hot, self.steps)
        return observations


# Short loops keep their arrays in registers, and together are quicker than one long loop. The
# kernels index with unsigned numbers, which spares a test for negative ones at each access.


@_kernel
def _restart(
    starts: IntArray,
    cumulative: FloatArray,
    copies: IntArray,
    draws: FloatArray,
    begun: int,
    numbers: IntArray,
    steps: IntArray,
    states: IntArray,
    over: BoolArray,
) -> None:
    cumulative = borrowed(cumulative)
    for k, i in enumerate(copies):
        states[i] = starts[pick(cumulative, 0, len(starts), draws[k])]
        numbers[i], steps[i], over[i] = begun + k, 0, False


@_kernel
def _complete(
    actions: IntArray,
    mask: BoolArray,
    play: FloatArray,
    member_size: int,
    layer_size: int,
    members: IntArray,
    steps: IntArray,
    states: IntArray,
    over: BoolArray,
    draws: FloatArray,
) -> None:
    """Leave in `draws` where each fell within its action's share, which is uniform again."""
    play = borrowed(play)
    n_actions = mask.shape[1]
    for i in range(len(actions)):
        if actions[i] < 0 or not mask[np.uint64(states[i]), np.uint64(actions[i])]:
            begin = (0 if over[i] else steps[i]) * layer_size + states[i] * n_actions
            begin += members[np.uint64(i)] * member_size
            chosen = pick(play, begin, begin + n_actions, draws[i])
            low = play[np.uint64(max(chosen - 1, 0))] * (chosen > begin)
            actions[i] = chosen - begin
            draws[i] = min((draws[i] - low) / (play[np.uint64(chosen)] - low), _BELOW_ONE)


@_kernel
def _choose_evenly(actions: IntArray, n_actions: int, draws: FloatArray) -> None:
    """Do what `_complete` does for the default opponent in a game without masks, with no table."""
    for i in range(len(actions)):
        # A draw is below 1 by at least 2**-53, so the product never rounds up to `n_actions`.
        scaled = draws[i] * n_actions
        actions[i] = np.int32(scaled)
        draws[i] = scaled - actions[i]


@_kernel
def _move(
    dynamics: Dynamics,
    steps: IntArray,
    states: IntArray,
    a: IntArray,
    b: IntArray,
    over: BoolArray,
    draws: FloatArray,
    noise_draws: FloatArray,
    reached: IntArray,
    rewards: FloatArray,
) -> None:
    dynamics = borrowed_dynamics(dynamics)
    for i in range(len(states)):
        if over[i]:
            reached[i], rewards[i] = states[i], 0.0
        else:
            reached[i], rewards[i] = transition(
                dynamics, steps[i], states[i], a[i], b[i], draws[i], noise_draws[i]
            )


@_kernel
def _tick(
    terminal: BoolArray,
    horizon: int,
    limit: int,
    reached: IntArray,
    steps: IntArray,
    over: BoolArray,
    terminated: BoolArray,
    truncated: BoolArray,
) -> None:
    for i in range(len(steps)):
        moved = not over[i]
        step = steps[i] + moved
        ended, cut = terminal[np.uint64(reached[i])] | (step == horizon), step == limit
        steps[i], terminated[i], truncated[i] = step, moved & ended, moved & cut
        over[i] |= ended | cut


@_kernel
def _write(
    numbers: IntArray,
    steps: IntArray,
    states: IntArray,
    actions: IntArray,
    over: BoolArray,
    rewards: FloatArray,
    reached: IntArray,
    terminal: BoolArray,
    rows: NDArray[Any],
) -> int:
    """Put the transitions of the copies that are not over first in `rows`, and count them."""
    written = 0
    for i in range(len(states)):
        row = rows[np.uint64(written)]
        row["episodes"], row["steps"], row["states"] = numbers[i], steps[i], states[i]
        row["max_actions"], row["min_actions"] = actions[0, i], actions[1, i]
        row["rewards"], row["next_states"] = rewards[i], reached[i]
        row["terminal"] = terminal[np.uint64(reached[i])]
        written += not over[i]
    return written


@_kernel
def _stamp(observations: Observation, clock: Observation, hot: int, steps: IntArray) -> None:
    for i in range(len(steps)):
        step = np.uint64(steps[i])
        observations[i, 0], observations[i, 2] = clock[step, 0], clock[step, 2]
        if hot:
            observations[i, hot + steps[i]] = 1
