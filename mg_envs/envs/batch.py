"""Many running episodes of one game, stepped together in compiled code."""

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
    """The vector form of `Episode`, whose attributes are arrays with one entry for each copy.

    `terminated` and `truncated` are new arrays after each step. They mark the copies whose episode
    ended at that step. `members` holds which member of a pool of opponents each copy faces.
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
        """Return the state of the generator, which determines all later draws."""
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
        player's cumulative probabilities, [H or 1, S, actions]. A pool's have a further first axis
        for its members. Each row of `actions` must be negative either everywhere or nowhere.
        """
        game, n = self.game, len(self.over)
        now = steps, states, over = self.steps, self.states, self.over
        draws = rng.random((2 if game.reward_noise else 1, n))
        for k, mask, play in ((0, game.max_mask, max_play), (1, game.min_mask, min_play)):
            if self.masked or (actions[k, 0] < 0 and play is not self._uniform[k]):
                member = play.size // len(play) if play.ndim == 4 else 0
                layer = mask.size if play.shape[-3] > 1 else 0
                _complete(actions, k, mask, play.ravel(), member, layer, self.members, *now, draws)
            elif actions[k, 0] < 0:
                _choose_evenly(actions, k, mask.shape[1], draws)
        before = (steps.copy(), states, over.copy()) if self.buffers else now
        results = reached, rewards = np.empty(n, np.int64), np.empty(n)
        self.terminated, self.truncated = ends = np.empty(n, np.bool_), np.empty(n, np.bool_)
        _move(game.dynamics, game.horizon or -1, self.limit, *now, actions, draws, *results, *ends)
        self.previous, self.states = states, reached
        if self.buffers:
            rows = np.empty(n, ROW)
            written = _write(self.numbers, *before, actions, *results, game.terminal, rows)
            for buffer in self.buffers:
                buffer.extend(rows[:written].view(np.uint8).data)
        return rewards

    def observations(self) -> Observation:
        """Return what `observer.batch(steps, states)` does, in a fraction of the time."""
        observer = self.game.observer
        observations = observer.table.take(self.states, axis=0)
        if observer.horizon:
            _stamp(observations, observer.clock, observer.hot, self.steps)
        return observations


# Several short loops are faster than one long one, since each keeps its arrays in registers. The
# kernels index with unsigned numbers, so that Numba omits its test for a negative index.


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
    pairs: IntArray,
    player: int,
    mask: BoolArray,
    play: FloatArray,
    member_size: int,
    layer_size: int,
    members: IntArray,
    steps: IntArray,
    states: IntArray,
    over: BoolArray,
    all_draws: FloatArray,
) -> None:
    """Draw each action of `player` that is missing or illegal.

    A draw that was used is replaced by its relative position within the chosen action's interval.
    That is again uniform, and is independent of the action, so one draw serves the whole step.
    """
    play, actions, draws, n_actions = borrowed(play), pairs[player], all_draws[0], mask.shape[1]
    for i in range(len(actions)):
        if actions[i] < 0 or not mask[np.uint64(states[i]), np.uint64(actions[i])]:
            begin = (0 if over[i] else steps[i]) * layer_size + states[i] * n_actions
            begin += members[np.uint64(i)] * member_size
            chosen = pick(play, begin, begin + n_actions, draws[i])
            low = play[np.uint64(max(chosen - 1, 0))] * (chosen > begin)
            actions[i] = chosen - begin
            draws[i] = min((draws[i] - low) / (play[np.uint64(chosen)] - low), _BELOW_ONE)


@_kernel
def _choose_evenly(pairs: IntArray, player: int, n_actions: int, draws: FloatArray) -> None:
    """Do what `_complete` does, without a table, for a uniform opponent in a game without masks."""
    for i in range(pairs.shape[1]):
        # A draw is below 1 by at least 2**-53, so the product never rounds up to `n_actions`.
        scaled = draws[0, i] * n_actions
        pairs[player, i] = action = np.int32(scaled)
        draws[0, i] = scaled - action


@_kernel
def _move(
    dynamics: Dynamics,
    horizon: int,
    limit: int,
    steps: IntArray,
    states: IntArray,
    over: BoolArray,
    pairs: IntArray,
    draws: FloatArray,
    reached: IntArray,
    rewards: FloatArray,
    terminated: BoolArray,
    truncated: BoolArray,
) -> None:
    """Fill the last four arrays with the result of a step, and update `steps` and `over`."""
    dynamics, a, b, noise_draws = borrowed_dynamics(dynamics), pairs[0], pairs[1], draws[-1]
    for i in range(len(states)):
        if over[i]:
            reached[i], rewards[i] = states[i], 0.0
        else:
            reached[i], rewards[i] = transition(
                dynamics, steps[i], states[i], a[i], b[i], draws[0, i], noise_draws[i]
            )
    for i in range(len(steps)):
        moved = not over[i]
        step = steps[i] + moved
        ended, cut = dynamics.terminal[np.uint64(reached[i])] | (step == horizon), step == limit
        steps[i], terminated[i], truncated[i] = step, moved & ended, moved & cut
        over[i] |= ended | cut


@_kernel
def _write(
    numbers: IntArray,
    steps: IntArray,
    states: IntArray,
    over: BoolArray,
    actions: IntArray,
    reached: IntArray,
    rewards: FloatArray,
    terminal: BoolArray,
    rows: NDArray[Any],
) -> int:
    """Write a row for each copy that was not over to the front of `rows`, and return how many."""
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
