"""Games written as `Rules`: what they become, and how faulty rules are refused."""

from fractions import Fraction

import numpy as np
import pytest

from mg_envs import GameEnv, Rules, TabularGame, collect, solve


def rules(**members):
    """Return rules for a counter that goes up on matching coins, with some members replaced."""
    counter = {
        "max_actions": ("heads", "tails"),
        "min_actions": ("heads", "tails"),
        "start": lambda self: 0,
        "outcomes": lambda self, state, a, b: [(1.0, state + (a == b), float(state))],
    }
    return type("Counter", (Rules,), counter | members)()


def giving(*outcomes):
    return {"outcomes": lambda self, state, a, b: outcomes}


@pytest.mark.parametrize("seed", range(3))
def test_rules_give_the_same_game_as_tables(seed):
    rng = np.random.default_rng(seed)
    transitions, rewards = rng.dirichlet(np.ones(6), (6, 2, 3)), rng.normal(size=(6, 2, 3, 6))
    min_mask, start = rng.random((6, 3)) < [1, 0.5, 0.5], [0, 0.25, 0, 0.75, 0, 0]
    game = rules(
        max_actions=range(2),
        min_actions=range(3),
        start=lambda self: dict(enumerate(start)),
        legal=lambda self, s: (range(2), set(np.flatnonzero(min_mask[s]))),
        over=lambda self, s: s == 5,
        outcomes=lambda self, s, a, b: zip(
            transitions[s, a, b], range(6), rewards[s, a, b], strict=True
        ),
    ).game(4)
    means = (transitions * rewards).sum(axis=-1)
    table = TabularGame(means, transitions, horizon=4, min_mask=min_mask, start=start, terminal=[5])
    np.testing.assert_allclose(solve(game).values, solve(table).values[:, game.states], atol=1e-9)
    assert solve(game).value == pytest.approx(solve(table).value)


def test_each_outcome_pays_its_own_reward():
    game = rules(**giving((Fraction(1, 4), None, 3), (Fraction(3, 4), None, -1), (0, 9, 50))).game(
        2
    )
    assert game.states == (0, None)
    assert game.reward_range == (-1, 3)
    assert set(collect(game, episodes=100, seed=0).rewards) == {-1, 3}


def test_growing_states_are_explored_to_the_horizon_and_no_further():
    prices = [1.0, 2.0, 4.0]
    game = rules(outcomes=lambda self, t, a, b: [(1.0, t + 1, prices[t])]).game(3)
    assert solve(game).value == 7
    env = GameEnv(rules().game(6), render_mode="ansi")
    env.reset(seed=0)
    while env.agents:
        env.step({"player_0": 0, "player_1": 0})
    assert env.render() == "6"
    assert solve(env).value == pytest.approx(sum(step / 2 for step in range(6)))


def test_every_state_is_solved_at_every_step_unless_pruned():
    capped = rules(outcomes=lambda self, s, a, b: [(1.0, min(s + 1, 2), float(s))])
    assert solve(capped.game(5)).values[0].tolist() == [7, 9, 10]
    assert solve(capped.game(5, prune=True)).values[0].tolist() == [7, 0, 0]
    assert solve(capped.game(1, prune=False)).values[0].tolist() == [0, 1, 2]


def test_a_long_chain_needs_no_recursion():
    game = rules(outcomes=lambda self, t, a, b: [(1.0, t + 1, 1.0)]).game(1500)
    assert solve(game).value == pytest.approx(1500)


def test_the_limit_on_states_is_exact():
    assert rules().game(9, max_states=10).n_states == 10
    with pytest.raises(ValueError, match=r"the limit is 9\b.*max_states"):
        rules().game(9, max_states=9)
    with pytest.raises(ValueError, match="the limit is 100,000"):
        rules().game(9, prune=False)


def test_too_many_states_are_found_without_expanding_them_all():
    calls = []

    def outcomes(self, state, a, b):
        calls.append(None)
        return [(1.0, (state[0] + 1, state[1] + a - b), 0.0)]

    walk = rules(
        max_actions=range(10), min_actions=range(10), start=lambda self: (0, 0), outcomes=outcomes
    )
    with pytest.raises(ValueError, match="too many states"):
        walk.game(1000, max_states=20_000)
    assert len(calls) < 100_000  # expanding would take 2,000,000
    # The same search must not count states beyond the horizon.
    assert walk.game(10, max_states=1001).n_states == 1001


def test_endings_show_what_the_rules_say():
    game = rules(
        outcomes=lambda self, s, a, b: [(0.5, 1, 0), (0.5, None, 0)],
        over=lambda self, s: s == 1,
        describe=lambda self, s: ["playing", "won"][s],
        features=lambda self, s: [s + 1],
        picture=lambda self, s: np.full((2, 2, 3), s, np.uint8),
    ).game(3)
    assert game.terminal.tolist() == [False, True, True]
    assert [game.describe(s) for s in range(3)] == ["playing", "won", "game over"]
    assert game.state_features.tolist() == [[1], [2], [0]]
    assert game.picture(1).all()
    assert game.picture(2) is None


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"legal": lambda self, s: (["edge"], ["heads"])}, r"legal\(0\) lets max play 'edge'"),
        ({"legal": lambda self, s: (["heads"], [[1]])}, r"lets min play \[1\]"),
        ({"legal": lambda self, s: (["heads"], ["heads"][s:])}, r"legal\(1\) leaves min no action"),
        ({"legal": lambda self, s: ["heads", "tails", "edge"]}, r"legal\(0\) gives .*expected two"),
        ({"start": lambda self: [0, 0]}, r"start\(\) gives \[0, 0\], which is not hashable"),
        ({"start": lambda self: {0: 0.5, 1: 0.4}}, "sum to 1"),
        ({"start": lambda self: {0: 1.5, 1: -0.5}}, "sum to 1"),
        ({"start": lambda self: {"row": [0], "column": 1}}, "sum to 1"),
        ({"start": lambda self: None}, "already over"),
        (giving((1.0, ([1], 2), 0)), r"outcomes\(0, 'heads', 'heads'\) gives \(\[1\], 2\), which"),
        (giving((0.5, 0, 0), (0.4, None, 0)), r"outcomes\(0, 'heads', 'heads'\) sum to 0.9,"),
        (giving(), "sum to 0,"),
        (giving((1.5, 0, 0), (-0.5, 1, 0)), r"gives \(-0.5, 1, 0\)"),
        (giving((float("nan"), 0, 0)), r"gives \(nan, 0, 0\)"),
        (giving((1.0, 0, float("inf"))), "finite reward"),
        (giving((1.0, 0)), "yield triples"),
        (giving(1.0, 0, 0.0), "yield triples"),
        ({"outcomes": lambda self, s, a, b: None}, "gives None"),
        ({"max_actions": ()}, r"Counter.max_actions is \(\)"),
        ({"min_actions": ("heads", "heads")}, "without repeats"),
        ({"min_actions": {"heads", "tails"}}, "a list"),
        ({"min_actions": ([0], [1])}, "not hashable"),
        ({"features": lambda self, s: [1.0] * (s + 1)}, r"features\(1\) gives \[1.0, 1.0\]"),
        ({"features": lambda self, s: None if s else [1.0]}, r"features\(1\) gives None"),
    ],
)
def test_faulty_rules_are_named_in_their_own_terms(members, message):
    with pytest.raises(ValueError, match=message):
        rules(**members).game(3)


def test_an_error_inside_the_rules_reaches_their_author():
    def outcomes(self, state, a, b):
        yield 1.0, state + a, 0.0

    with pytest.raises(TypeError, match="unsupported operand"):
        rules(outcomes=outcomes).game(3)
