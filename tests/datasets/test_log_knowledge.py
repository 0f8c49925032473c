from dataclasses import replace

import numpy as np
import pytest

from mg_agents import PlugInMinimax, certify
from mg_envs import Dataset, TabularGame, collect, duality_gap, make_game, read_log, solve
from mg_envs.data.counts import Counts
from mg_envs.data.export import LOG_COLUMNS, write_log
from mg_envs.logs.log_knowledge import log_knowledge
from mg_envs.models.empirical import empirical_game


def log(*rows, columns=LOG_COLUMNS[2:]):
    table = dict(zip(columns, map(list, zip(*rows, strict=True)), strict=True))
    return read_log(table, **{name: name for name in columns})


def through_csv(tmp_path, dataset, columns=LOG_COLUMNS):
    write_log(tmp_path / "log.csv", dataset)
    return read_log(tmp_path / "log.csv", **{name: name for name in columns})


CHAIN = [("x", "a", "c", 0, "y"), ("x", "b", "c", 1, "y"), ("y", "a", "d", 2, "")]


def test_masks_are_the_actions_seen():
    known = log_knowledge(log(*CHAIN), 2)
    assert known.max_mask[:2].tolist() == [[True, True], [True, False]]
    assert known.min_mask[:2].tolist() == [[True, False], [False, True]]
    assert known.terminal.tolist() == [False, False, True]
    assert known.start.tolist() == [1, 0, 0]
    assert (known.masks_known, known.stationary, known.reward_range) == (False, True, None)


def test_what_cannot_be_inferred_is_asked_for():
    with pytest.raises(ValueError, match="horizon="):
        log_knowledge(log(*CHAIN[:2], ("y", "a", "d", 0, "x")), start="x")
    loop = log(*CHAIN, *[("y", "a", "d", 0, "x")] * 2)
    with pytest.raises(ValueError, match="start="):
        log_knowledge(log(*CHAIN, ("x", "a", "c", 0, "x"), *[CHAIN[2]] * 2), 5)
    with pytest.raises(ValueError, match="Did you mean 'y'"):
        log_knowledge(loop, 5, "Y")
    assert log_knowledge(loop, 5, {"x": 0.25, "y": 0.75}).start.tolist() == [0.25, 0.75, 0]
    with pytest.raises(ValueError, match="from 0 to 2, outside"):
        log_knowledge(loop, 5, "x", (0, 1))
    with pytest.raises(ValueError, match="step column"):
        log_knowledge(loop, 5, "x", stationary=False)


def test_steps_give_the_horizon_and_the_start(tmp_path):
    game = make_game("Soccer-v0", horizon=4)
    known = log_knowledge(through_csv(tmp_path, collect(game, 2000, seed=0)))
    assert known.horizon == 4
    starts = [int(known.labels.state(s)) for s in np.flatnonzero(known.start)]
    assert starts == np.flatnonzero(game.start).tolist()
    assert known.start.max() == pytest.approx(0.5, abs=0.04)


def test_episodes_without_steps_give_them_too():
    rows = [(1, *CHAIN[0]), (1, "y", "a", "d", 0, "x"), (1, "x", "a", "c", 0, ""), (2, *CHAIN[0])]
    known = log_knowledge(log(*rows, columns=("episode", *LOG_COLUMNS[2:])))
    assert (known.horizon, known.start.tolist()) == (3, [1, 0, 0])


def test_one_shot_logs():
    known = log_knowledge(log(("a", "c", 1), ("b", "c", 0), columns=LOG_COLUMNS[3:6]))
    assert (known.horizon, known.n_states) == (1, 1)
    contexts = log(*[row[:4] for row in CHAIN], columns=LOG_COLUMNS[2:6])
    np.testing.assert_allclose(log_knowledge(contexts).start, [2 / 3, 1 / 3, 0])
    with pytest.raises(ValueError, match="next_state="):
        log_knowledge(contexts, 5)


def test_a_next_state_without_rows():
    data = log(*[("x", "a", "c", 1, "END")] * 30, ("x", "b", "c", 1, "rare"))

    def ends(**options):
        known = log_knowledge(data, 3, **options)
        return [known.labels.state(s) for s in np.flatnonzero(known.terminal)]

    assert ends() == ["END"]
    assert ends(terminal=["END", "rare"]) == ["END", "rare"]
    assert ends(terminal=[]) == []
    with pytest.raises(ValueError, match="shows play in it"):
        ends(terminal="x")
    # "rare" may be an end, so the guarantee cannot count on a reward of 1 there.
    assert log_knowledge(data, 3, reward_range=(1, 2)).reward_range == (0, 2)


@pytest.mark.parametrize("first", [1, 2])
def test_a_state_whose_rows_are_missing_is_not_taken_for_an_end(first):
    path = ["x", "y", "z", "END"]
    rows = [(h, path[h], "a", "c", 1, path[h + 1])[first - 1 :] for h in range(3)]
    columns, short = LOG_COLUMNS[first:], (0, "x", "b", "c", 1, "END")[first - 1 :]
    assert log_knowledge(log(*[*rows, short] * 50, columns=columns), 4, "x").terminal.sum() == 1
    holed = log(*[*rows[::2], short] * 50, columns=columns)
    with pytest.raises(ValueError, match=r"'y'.*no row leading there.*terminal="):
        log_knowledge(holed, 4, "x")
    assert log_knowledge(holed, 4, "x", terminal="END").terminal.sum() == 1


def test_a_large_offset_hides_no_difference_between_steps():
    rows = [(h, "x", "a", "c", 1e9 + h + noise, "x") for h in (0, 1) for noise in (0, 0.5)]
    assert not log_knowledge(log(*rows * 100, columns=LOG_COLUMNS[1:])).stationary


def test_an_action_is_not_vouched_for_at_a_step_where_it_is_never_played():
    # Rushing pays 1 at step 0. For all that the log shows, it pays 0 at step 1.
    rows = [(0, "x", "rush", "c", 1, "x"), *[(h, "x", "hold", "c", 0, "x") for h in (0, 1, 1)]]
    data = log(*rows * 2000, columns=LOG_COLUMNS[1:])
    known = log_knowledge(data, 2, reward_range=(0, 1))
    assert certify(known, data, PlugInMinimax(known).fit(data).policies).lower <= 1


def test_a_return_range_must_hold_a_last_reward():
    data = log(("a", "c", 1), ("a", "c", 0), columns=LOG_COLUMNS[3:6])
    known = log_knowledge(data, reward_range=(0, 1), return_range=(0.4, 1))
    with pytest.raises(ValueError, match="outside return_range"):
        certify(known, data, PlugInMinimax(known).fit(data).policies)


def test_only_whole_episodes_prove_a_rare_end():
    rows = [(0, "x", "a", "c", 0, "won"), (0, "x", "a", "c", 0, "y"), (1, "y", "a", "c", 0, "z")]
    assert log_knowledge(log(*rows, columns=LOG_COLUMNS[1:])).terminal.tolist() == [1, 0, 0, 0]
    assert not log_knowledge(log(*rows[::2], columns=LOG_COLUMNS[1:])).terminal.any()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("changing", [None, "rewards", "transitions"])
def test_steps_are_pooled_unless_the_log_refutes_it(tmp_path, seed, changing):
    rng = np.random.default_rng(seed)
    rewards = rng.random((4,) * (changing == "rewards") + (3, 2, 2))
    transitions = rng.dirichlet([1] * 3, (4,) * (changing == "transitions") + (3, 2, 2))
    game = TabularGame(rewards, transitions, horizon=4, reward_noise=0.5 * (seed > 0))
    data = through_csv(tmp_path, collect(game, 1500, seed=seed))
    assert log_knowledge(data).stationary == (changing is None)


def test_the_horizon_is_not_taken_for_a_rule(tmp_path):
    game = make_game("BigMatch-v0", horizon=4)
    data = through_csv(tmp_path, collect(game, 500, seed=0), LOG_COLUMNS[:-1])
    assert solve(empirical_game(log_knowledge(data), data)).value == pytest.approx(2)


def test_the_empirical_game_by_hand():
    data = log(
        ("x", "a", "c", 1, "y"),
        ("x", "a", "c", 3, ""),
        ("x", "b", "d", 5, "z"),
        ("y", "a", "c", 7, ""),
    )
    game = empirical_game(log_knowledge(data, 2, "x"), data)
    # The two cells without rows are the average of x's three rows, and z pays nothing.
    np.testing.assert_allclose(game.rewards[0, 0], [[2, 3], [3, 5]])
    expected = [[0, 0.5, 0, 0.5], [0, 1 / 3, 1 / 3, 1 / 3], [0, 1 / 3, 1 / 3, 1 / 3], [0, 0, 1, 0]]
    np.testing.assert_allclose(game.transition_matrix(0).toarray()[:4], expected)
    np.testing.assert_allclose(solve(game).values[1], [3, 7, 0, 0])


@pytest.mark.parametrize("id", ["Inspection-v0", "RandomTabular-v0"])
def test_the_empirical_game_approaches_the_truth(id):
    game = make_game(id)
    data = collect(game, 30_000, seed=0)
    known = log_knowledge(data, reward_range=game.reward_range)
    model, policies = empirical_game(known, data), PlugInMinimax(known).fit(data).policies
    assert solve(model).value == pytest.approx(solve(game).value, abs=0.03)
    assert duality_gap(model, policies) < 0.01
    certificate = certify(known, data, policies)
    assert certificate.lower <= solve(game).value <= certificate.upper


def test_terminal_rows_get_an_end_state():
    data = Dataset.from_episodes([[0, 0], [0, 0]], [[0], [0]], [[0], [0]], [[1.0], [1.0]])
    data = replace(data, terminal=[True, False], steps=None)
    assert solve(empirical_game(log_knowledge(data, 3), data)).value == 1.75


def test_a_tally_of_shards_is_that_of_the_whole():
    data = collect(make_game("Inspection-v0", reward_noise=0.1), 500, seed=0)
    whole, parts = (
        Counts.of(data).transitions,
        Counts.of(data[i : i + 37] for i in range(0, len(data), 37)).transitions,
    )
    np.testing.assert_array_equal(whole.counts, parts.counts)
    np.testing.assert_allclose(whole.sums, parts.sums)
    assert (parts.rows, parts.sums.sum()) == (len(data), pytest.approx(data.rewards.sum()))
    assert parts.extreme_rewards == (data.rewards.min(), data.rewards.max())
