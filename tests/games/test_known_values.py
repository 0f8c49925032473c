"""Each classic game against a published value or a plain transcription of its rules."""

import functools
import itertools
import math

import numpy as np
import pytest

from mg_envs import Rules, duality_gap, make_game, solve, uniform_policies
from mg_envs.games.goofspiel import ORDERS, count_states
from mg_envs.games.soccer import Pitch, Soccer


def uniform_gap(game):
    return duality_gap(game, uniform_policies(game))


@pytest.mark.parametrize(
    ("id", "value", "strategy"),
    [
        ("ONeill-v0", -1 / 5, [0.4, 0.2, 0.2, 0.2]),
        ("RockPaperScissors-v0", 0, [1 / 3] * 3),
        ("MatchingPennies-v0", 0, [1 / 2] * 2),
    ],
)
def test_named_matrix_games(id, value, strategy):
    solution = solve(make_game(id, horizon=3))
    assert solution.value == pytest.approx(3 * value)
    for policy in solution.policies:
        assert policy.table[0, 0] == pytest.approx(strategy)


def test_paper_beats_rock():
    game = make_game("RockPaperScissors-v0")
    names = game.labels.max_actions
    assert game.rewards[0, 0, names.index("paper"), names.index("rock")] == 1


def test_blotto_pays_whoever_takes_more_fields():
    game = make_game("Blotto-v0", soldiers=4, fields=3, opposing=3)
    rows, columns = game.labels.max_actions, game.labels.min_actions
    assert (len(set(rows)), len(set(columns))) == (15, 10)
    for a, b, reward in [("2-2-0", "1-1-1", 1), ("4-0-0", "1-1-1", -1), ("4-0-0", "0-3-0", 0)]:
        assert game.rewards[0, 0, rows.index(a), columns.index(b)] == reward
    assert solve(make_game("Blotto-v0")).value == pytest.approx(0)
    # With 2-2, twice the opposing army takes one field and at least ties the other.
    assert solve(make_game("Blotto-v0", soldiers=4, fields=2, opposing=2)).value == 1


@pytest.mark.parametrize(("n", "m", "value"), [(5, 2, -3 / 8), (10, 3, -21 / 44)])
def test_inspection_values(n, m, value):
    assert solve(make_game("Inspection-v0", horizon=n, inspections=m)).value == pytest.approx(value)


def test_dreshers_formula_holds_at_every_step_and_state():
    game = make_game("Inspection-v0", horizon=9, inspections=11)
    values = solve(game).values
    for n, m in itertools.product(range(1, 10), range(12)):
        expected = -math.comb(n - 1, m) / sum(math.comb(n, i) for i in range(m + 1))
        assert values[9 - n, game.states.index(m)] == pytest.approx(expected)


@pytest.mark.parametrize("n", [1, 2, 7, 100])
def test_the_big_match_is_worth_half_its_length(n):
    solution = solve(make_game("BigMatch-v0", horizon=n))
    assert solution.value == pytest.approx(n / 2)
    assert solution.policies.max.table[0, 0, 1] == pytest.approx(1 / (n + 1))


def test_goofspiels_first_bid_with_five_cards():
    game = make_game("Goofspiel-v0", n_cards=5)
    solution = solve(game)
    assert game.describe(0).startswith("prize 1; to come: 2 3 4 5;")
    assert solution.value == pytest.approx(0)
    assert solution.policies.max.table[0, 0] == pytest.approx(
        [0.047, 0.8327, 0.1203, 0, 0], abs=5e-5
    )


@pytest.mark.parametrize("order", ORDERS)
def test_goofspiel_counts_its_states_before_building_them(order):
    game = make_game("Goofspiel-v0", n_cards=5, order=order)
    assert [len(game.states_at(step)) for step in range(5)][::-1] == count_states(5, order)


def test_soccer_follows_littmans_rules():
    def after(max_square, min_square, holder, a, b, **options):
        return list(Soccer(**options).outcomes(Pitch((max_square, min_square), holder), a, b))

    # Running into the other player hands over the ball, and never takes it.
    for holder in (0, 1):
        assert after((1, 2), (1, 1), holder, "west", "stand") == [(1, (((1, 2), (1, 1)), 1), 0)]
    # Whoever reaches a contested square first keeps it, and gets the ball.
    assert after((1, 3), (1, 1), 0, "west", "east") == [
        (0.5, (((1, 2), (1, 1)), 0), 0),
        (0.5, (((1, 3), (1, 2)), 1), 0),
    ]
    assert after((1, 0), (3, 3), 0, "west", "stand") == [(1, ((), 0), 1)]
    assert after((3, 3), (2, 4), 1, "stand", "east") == [(1, ((), 1), -1)]
    for square, holder, move in [((0, 0), 0, "west"), ((1, 0), 1, "west"), ((1, 4), 0, "east")]:
        assert after(square, (3, 3), holder, move, "stand") == [(1, ((square, (3, 3)), holder), 0)]
    assert after((1, 4), (3, 3), 0, "east", "stand", own_goals=True) == [(1, ((), 1), -1)]


def test_soccer_is_fair_and_has_the_same_states_at_every_horizon():
    game = make_game("Soccer-v0")
    assert game.n_states == 20 * 19 * 2 + 2
    assert make_game("Soccer-v0", horizon=1).states == game.states
    assert solve(game).value == pytest.approx(0)
    assert uniform_gap(game) == pytest.approx(1.923, abs=5e-4)
    assert uniform_gap(make_game("Soccer-v0", own_goals=True)) == pytest.approx(1.959, abs=5e-4)


class PlainPursuit(Rules):
    max_actions = min_actions = ((-1, 0), (1, 0), (0, 1), (0, -1), (0, 0))

    def __init__(self, size, slip):
        self.size, self.slip = size, slip

    def start(self):
        return (self.size // 2, self.size // 2), (self.size // 2, self.size - 1)

    def outcomes(self, state, a, b):
        pursuer, evader = state
        for probability, move in ((1 - self.slip, b), (self.slip, (0, 0))):
            after = self.moved(pursuer, a), self.moved(evader, move)
            if after[0] == after[1] or after == (evader, pursuer):
                yield probability, None, 1
            elif after[1] in ((0, 0), (self.size - 1, 0)):
                yield probability, None, -1
            else:
                yield probability, after, 0

    def moved(self, square, move):
        target = square[0] + move[0], square[1] + move[1]
        return target if min(target) >= 0 and max(target) < self.size else square


@pytest.mark.parametrize(("size", "slip"), [(3, 0.0), (4, 0.35), (5, 0.2)])
def test_pursuit_agrees_with_plain_rules_in_every_state(size, slip):
    game = make_game("Pursuit-v0", size=size, slip=slip)
    plain = PlainPursuit(size, slip).game(game.horizon, prune=False)
    ours, theirs = solve(game), solve(plain)
    live = np.flatnonzero(~plain.terminal)
    number = functools.partial(np.ravel_multi_index, dims=(size,) * 4)
    same = [number(sum(plain.states[state], ())) for state in live]
    np.testing.assert_allclose(ours.values[:, same], theirs.values[:, live], atol=1e-8)
    assert ours.value == pytest.approx(theirs.value)
    assert uniform_gap(game) == pytest.approx(uniform_gap(plain))


def test_pursuit_scales_past_a_hundred_thousand_states():
    game = make_game("Pursuit-v0", size=18, horizon=1)
    assert game.n_states > 100_000
    values = solve(game).values[0]
    # The evader is beside the north-western exit, and the pursuer in the far corner.
    assert values[(18**2 - 1) * 18**2 + 1] == pytest.approx(-0.8)


@pytest.mark.parametrize(("horizon", "dimension", "episodes"), [(5, 4, 100), (3, 2, 7)])
def test_the_hard_mixture_is_worth_the_steps_after_its_jump(horizon, dimension, episodes):
    p = 1 / horizon + (dimension - 1) / math.sqrt(32 * horizon * episodes)
    game = make_game("HardMixture-v0", horizon=horizon, dimension=dimension, episodes=episodes)
    assert solve(game).value == pytest.approx(horizon - (1 - (1 - p) ** horizon) / p)
