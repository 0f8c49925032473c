import numpy as np
import pytest

import mg_agents
import mg_envs
from mg_envs import Dataset, Knowledge, PolicyPair, TabularPolicy

PENNIES = np.array([[1.0, 0.0], [0.0, 1.0]])


def two_steps(bonus=0.0):
    """Only the next state tells the first moves apart, and its value is hard to estimate."""
    rewards, transitions = np.zeros((3, 2, 2)), np.zeros((3, 2, 2, 3))
    rewards[1], rewards[2] = PENNIES, PENNIES + bonus
    transitions[:, 0, :, 1] = transitions[:, 1, :, 2] = 1.0
    return mg_envs.TabularGame(rewards, transitions, horizon=2)


def random_game(**time):
    rng = np.random.default_rng(3)
    rewards = np.eye(3) + rng.random((6, 3, 3)) / 2
    return mg_envs.TabularGame(rewards, rng.dirichlet(np.full(6, 0.3), (6, 3, 3)), **time)


def matches(first, second):
    """Repeated matching pennies, from both players' moves [K, H]."""
    states = np.zeros((len(first), first.shape[1] + 1), int)
    known = Knowledge(
        horizon=first.shape[1], n_states=1, n_max_actions=2, n_min_actions=2, stationary=True
    )
    return known, Dataset.from_episodes(states, first, second, PENNIES[first, second])


@pytest.mark.parametrize("name", ["two steps", "horizon", "discounted"])
def test_equilibrium_play_is_seldom_rejected(name):
    time = {"horizon": 4} if name == "horizon" else {"discount": 0.7}
    game = two_steps() if name == "two steps" else random_game(**time)
    policies = (
        mg_envs.uniform_policies(game) if name == "two steps" else mg_envs.solve(game).policies
    )
    results = [
        mg_agents.equilibrium_tests(
            game, mg_envs.collect(game, 200, policies=policies, seed=i), 0.2
        )
        for i in range(30)
    ]
    assert np.sum([[test.rejected for test in tests] for tests in results], axis=0).max() <= 9
    assert all(test.findings for test in results[0])


def test_unequal_payoffs_are_found_through_the_next_state():
    game = two_steps(bonus=0.2)
    tests = mg_agents.equilibrium_tests(game, mg_envs.collect(game, 4_000, seed=0))
    found = tests.equal_payoffs.findings[0]
    assert [test.rejected for test in tests] == [True, False, False]
    assert (found.player, found.state, found.what[:9]) == ("max", "0", "max's '1'")
    assert found.effect == pytest.approx(0.2, abs=0.04)
    assert found.error == pytest.approx(0.5 * np.sqrt(2 / 2_000), rel=0.25)


def test_switching_too_often_is_found_in_one_long_match_and_in_shuffled_shards():
    rng = np.random.default_rng(0)
    first = np.cumsum(rng.random((1, 2_000)) < 0.6, axis=1) % 2
    known, data = matches(first, rng.integers(2, size=first.shape))
    for rows in data, data[rng.permutation(2_000)], iter([data[:900], data[900:]]):
        tests = mg_agents.equilibrium_tests(known, rows)
        assert [test.rejected for test in tests] == [False, True, False]
        assert tests.serial_independence.effect == pytest.approx(0.1, abs=0.03)
        assert tests.serial_independence.findings[0].player == "max"


def test_a_player_who_sees_the_other_move_is_found():
    rng = np.random.default_rng(0)
    first, guesses = rng.integers(2, size=(2, 2_000, 1))
    tests = mg_agents.equilibrium_tests(
        *matches(first, np.where(rng.random(first.shape) < 0.2, 1 - first, guesses))
    )
    assert tests.rejected
    assert tests.independent_moves.effect == pytest.approx(0.1, abs=0.03)
    assert tests.serial_independence.p_value is None
    assert "order of the moves" in str(tests)
    assert set(tests.to_frame().test) == {"equal payoffs", "independent moves"}
    titles = [axes.get_title() for axes in tests.plot().axes]
    assert titles == ["Equal payoffs", "Independent moves"]


def test_a_log_without_choices_allows_no_test():
    game = two_steps()
    always = PolicyPair(*[TabularPolicy([[1.0, 0.0]] * 3)] * 2)
    tests = mg_agents.equilibrium_tests(game, mg_envs.collect(game, 50, policies=always, seed=0))
    assert "allows no test" in str(tests)
    assert tests.to_frame().empty
    with pytest.raises(ValueError, match="level"):
        mg_agents.equilibrium_tests(game, mg_envs.collect(game, 50), level=5)


def test_a_prize_that_no_row_happens_to_show_is_allowed_for():
    game = mg_envs.TabularGame(np.diag([1.0, 19.0])[None], np.ones((1, 2, 2, 1)), horizon=1)
    data = mg_envs.collect(game, 300, policies=mg_envs.solve(game).policies, seed=0)
    assert not mg_agents.equilibrium_tests(game, data[data.rewards < 19]).rejected


def test_a_confidence_level_is_not_taken_for_the_chance_of_a_false_alarm():
    game = mg_envs.make_game("RockPaperScissors-v0")
    with pytest.raises(ValueError, match="false alarm"):
        mg_agents.equilibrium_tests(game, mg_envs.collect(game, 50, seed=0), level=0.95)
