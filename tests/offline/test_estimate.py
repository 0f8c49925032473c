import dataclasses
import gc

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mg_agents import Interval, PlugInMinimax, estimate, exploit, gain
from mg_agents.analysis.reweighted import Reweighted
from mg_envs import (
    Counts,
    Dataset,
    Knowledge,
    PolicyPair,
    TabularGame,
    TabularPolicy,
    best_response,
    collect,
    log_knowledge,
    make_game,
    merge,
    policy_value,
    read_log,
    solve,
    uniform_policies,
)
from mg_envs.spec.labels import Labels

KICKS = np.array([[0.6, 0.9], [0.9, 0.6]])


def one_shot(chances, rows, seed, max_play=None, min_play=None):
    """Return a game of one step with `chances[S, A, B]` of paying 1, and a log of it."""
    rng, (n, a, b) = np.random.default_rng(seed), chances.shape
    cells = (
        rng.integers(n, size=rows),
        rng.choice(a, rows, p=max_play),
        rng.choice(b, rows, p=min_play),
    )
    known = Knowledge(horizon=1, n_states=n, n_max_actions=a, n_min_actions=b)
    return known, rows_of(*cells, 1.0 * (rng.random(rows) < chances[cells]))


def rows_of(states, max_actions, min_actions, rewards, **more):
    return Dataset(
        states=states,
        max_actions=max_actions,
        min_actions=min_actions,
        rewards=rewards,
        next_states=states,
        terminal=np.ones(len(rewards), bool),
        **more,
    )


def no_choice(rewards, states=None):
    zeros = np.zeros(len(rewards), int)
    states = zeros if states is None else states
    known = Knowledge(horizon=1, n_states=states.max() + 1, n_max_actions=1, n_min_actions=1)
    return known, rows_of(states, zeros, zeros, rewards), uniform_policies(known)


def width(interval):
    return interval.high - interval.low


def open_ended(discount):
    rng = np.random.default_rng(0)
    moves, rewards = rng.dirichlet(np.full(4, 3.0), (4, 2, 2)), rng.random((4, 2, 2))
    moves[3], rewards[3] = np.eye(4)[3], 0.0
    return TabularGame(rewards, moves, discount=discount, terminal=np.arange(4) == 3)


@pytest.mark.parametrize("level", [0.8, 0.95, 0.999])
def test_a_plain_mean_gets_students_interval(level):
    rewards = np.random.default_rng(0).normal(size=400)
    found = estimate(*no_choice(rewards), level=level, seed=0).value
    low, high = stats.ttest_1samp(rewards, 0).confidence_interval(level)
    assert found.point == pytest.approx(rewards.mean(), abs=0.01)
    assert width(found) == pytest.approx(high - low, rel=0.15)


def test_an_estimated_start_has_its_own_error():
    states = np.arange(400) % 2
    known, data, pair = no_choice(1.0 * states, states)
    guessed = estimate(known, data, pair, seed=0).value
    stated = estimate(known.stating(start=np.array([0.2, 0.8])), data, pair, seed=0).value
    assert width(guessed) == pytest.approx(2 * 1.96 * 0.5 / 20, rel=0.15)
    assert 0.8 in stated
    assert width(stated) < 0.01


def test_rows_of_one_group_or_episode_are_resampled_together():
    effects = np.random.default_rng(0).normal(size=40)
    groups = np.arange(40).repeat(25)
    known, data, pair = no_choice(effects[groups])
    low, high = stats.ttest_1samp(effects, 0).confidence_interval()
    named = estimate(known, data, pair, seed=0, groups=[f"match {g}" for g in groups])
    episodes = estimate(known, data.changed(episodes=groups), pair, seed=0)
    assert "40 groups" in named.method
    assert "40 episodes" in episodes.method
    for found in (named, episodes):
        assert width(found.value) == pytest.approx(high - low, rel=0.2)
    assert width(estimate(known, data, pair, seed=0).value) < (high - low) / 4


def test_an_exact_equilibrium_is_not_wronged_by_the_plug_in_best_reply():
    held, points = [], []
    for seed in range(10):
        known, data = one_shot(np.tile(KICKS, (40, 1, 1)), 2_000, seed)
        found = estimate(known, data, uniform_policies(known), seed=seed)
        fresh = estimate(known, data, uniform_policies(known), seed=seed, fitted=False)
        held += [0.75 in found.secures, 0.75 in found.concedes, 0 in found.gap]
        points.append((found.secures.point, fresh.secures.point))
        assert width(found.secures) < 0.2
    plug_in, corrected = np.mean(points, axis=0)
    assert np.mean(held) >= 0.9
    assert plug_in < 0.72
    assert abs(corrected - 0.75) < 0.02


@pytest.mark.parametrize("player", ["max", "min"])
def test_a_strategy_gets_no_credit_for_the_luck_it_was_fitted_to(player):
    shape = (40, 4, 1) if player == "max" else (40, 1, 4)
    known, data = one_shot(np.full(shape, 0.5), 2_000, 0)
    agent = PlugInMinimax(known).fit(data)
    found = estimate(known, data, agent, seed=0)
    assert abs(agent.lower_value - 0.5) > 0.1
    assert all(0.5 in figure for figure in (found.value, found.secures, found.concedes))


@pytest.mark.parametrize(
    "make",
    [
        lambda: make_game("RandomTabular-v0", seed=1),
        lambda: TabularGame(KICKS[None], np.ones((1, 2, 2, 1)), horizon=4, discount=0.5),
        lambda: open_ended(0.9),
        lambda: open_ended(1.0),
    ],
    ids=["by step", "pooled", "discounted", "open-ended"],
)
def test_ample_data_gives_narrow_intervals_about_the_exact_figures(make):
    game = make()
    data, pair, truth = collect(game, 10_000, seed=0), uniform_policies(game), solve(game)
    found, gains = estimate(game, data, pair, 0.999, seed=0), gain(game, data, level=0.999, seed=0)
    secures = best_response(game, pair.max, "min").value
    concedes, now = best_response(game, pair.min, "max").value, policy_value(game, pair)
    advised = gains.policies
    expected = [
        (found.value, truth.value),
        (found.secures, secures),
        (found.concedes, concedes),
        (found.gap, concedes - secures),
        (gains.max.earns_now, now),
        (gains.min.earns_now, -now),
        (gains.min.secures_now, -concedes),
        (gains.max.against_current, policy_value(game, (advised.max, pair.min)) - now),
        (gains.min.against_current, now - policy_value(game, (pair.max, advised.min))),
        (gains.max.against_best_reply, best_response(game, advised.max, "min").value - secures),
        (gains.min.against_best_reply, concedes - best_response(game, advised.min, "max").value),
    ]
    for interval, exact in expected:
        assert interval.low - 1e-9 <= exact <= interval.high + 1e-9
        assert width(interval) < 0.15 * truth.value


def test_what_is_earned_now_is_the_logs_mean_even_on_thin_or_dependent_play():
    game = open_ended(1.0)
    data = collect(game, 12, seed=0)
    assert gain(game, data, seed=0).max.earns_now.point == pytest.approx(data.rewards.sum() / 12)
    kicks = np.arange(400) % 2
    dives = np.where(np.arange(400) < 360, kicks, 1 - kicks)
    data = rows_of(0 * kicks, kicks, dives, KICKS[kicks, dives])
    assert gain(log_knowledge(data), data, seed=0).max.earns_now.point == pytest.approx(0.63)


def test_rows_that_the_clock_ended_do_not_end_the_pooled_game():
    steps, zeros = np.tile(np.arange(5), 60), np.zeros(300, int)
    data = rows_of(zeros, zeros, zeros, np.ones(300), steps=steps, episodes=np.arange(60).repeat(5))
    data = data.changed(terminal=steps == 4)
    known = log_knowledge(data)
    assert estimate(known, data, uniform_policies(known), seed=0).value.point == pytest.approx(5)


def test_counts_and_shards_agree_with_their_rows():
    known, data = one_shot(KICKS[None], 1_000, 0)
    data = data.changed(rewards=data.rewards * np.random.default_rng(0).exponential(size=1_000))
    pair = uniform_policies(known)
    expected = estimate(known, data, pair, seed=0).secures
    for source in (Counts.of(data), iter([data[:400], data[400:]])):
        found = estimate(known, source, pair, seed=0).secures
        assert found.point == pytest.approx(expected.point, abs=0.01)
        assert width(found) == pytest.approx(width(expected), rel=0.25)
    now = gain(known, Counts.of(data), seed=0).max.earns_now
    assert now.point == pytest.approx(data.rewards.mean(), abs=1e-3)


def test_an_empty_cell_and_a_single_row_leave_much_doubt():
    known, data = one_shot(np.full((1, 2, 2), 0.5), 2_000, 0)
    rare = np.flatnonzero((data.max_actions == 1) & (data.min_actions == 1))
    pair = PolicyPair(*[TabularPolicy([[0.0, 1.0]])] * 2)
    assert width(estimate(known, data, pair, seed=0).secures) < 0.2
    for kept in (0, 1):
        thin = data[np.delete(np.arange(2_000), rare[kept:])]
        assert width(estimate(known, thin, pair, seed=0).secures) > 0.45


def test_a_run_of_one_reward_and_a_missed_rare_event_leave_doubt():
    found = estimate(*no_choice(np.ones(10)), seed=0).value
    assert 0.6 < found.low < 0.85
    assert found.high == 1
    states = np.arange(400) % 4
    known, data, pair = no_choice(1.0 * np.isin(np.arange(400), [1, 2, 3]), states)
    assert 0.015 in estimate(known.stating(start=np.eye(4)[0]), data, pair, seed=0).value


def test_steps_that_no_episode_reaches_do_no_harm():
    known, data = one_shot(KICKS[None], 400, 0)
    known, data = dataclasses.replace(known, horizon=3), data.changed(steps=np.zeros(400, int))
    found = gain(known, data, seed=0)
    assert found.max.earns_now.point == pytest.approx(data.rewards.mean())
    assert set(found.advice.to_frame().step) == {0}


def test_a_strategy_may_play_an_action_that_the_log_lacks_in_a_state():
    _, data = one_shot(np.tile(KICKS, (2, 1, 1)), 400, 0)
    data = data[(data.states == 0) | (data.max_actions == 0)]
    pair = PolicyPair(*[TabularPolicy(np.full((3, 2), 0.5))] * 2)
    found = estimate(log_knowledge(data), data, pair, seed=0)
    assert found.advice.to_frame().query("state == '1' and player == 'max'").rows.tolist()[1] == 0


def test_the_units_of_the_rewards_and_the_seed_decide_everything():
    known, data = one_shot(KICKS[None], 300, 0)
    pair, scaled = uniform_policies(known), data.changed(rewards=1e-6 * data.rewards + 1e-4)
    frames = [estimate(known, rows, pair, seed=3).to_frame() for rows in (data, scaled)]
    np.testing.assert_allclose(1e6 * frames[1][:3] - 100, frames[0][:3], atol=1e-6)


def test_no_gain_is_claimed_where_rewards_ignore_the_actions():
    found = [gain(*one_shot(np.full((10, 3, 1), 0.5), 600, seed), seed=seed) for seed in range(20)]
    assert sum(g.shows_gain for g in found) <= 2
    assert abs(np.mean([g.max.against_current.point for g in found])) < 0.02
    assert "The data shows no gain over current play, for either side." in {
        g.verdict for g in found
    }


def test_noise_in_current_plays_score_is_no_gain():
    known, data = one_shot(np.tile(KICKS, (40, 1, 1)), 2_000, 0)

    class Uniform:
        policies = uniform_policies(known)

        def fit(self, data):
            return self

    found = gain(known, data, Uniform(), seed=0)
    assert not found.shows_gain
    assert abs(found.max.against_best_reply.point) < 0.04


def test_a_real_gain_is_found_and_a_loss_is_named():
    known, data = one_shot(KICKS[None], 20_000, 0, [0.9, 0.1], [0.2, 0.8])
    found = gain(known, data, seed=0)
    # Max earns 0.822 and secures 0.63. Its equilibrium earns 0.75 against anything.
    assert 0.12 in found.max.against_best_reply
    assert -0.072 in found.max.against_current
    assert found.shows_gain
    assert "loses" in found.max.verdict
    assert "gains" in found["max"].verdict
    assert found.verdict in str(found)
    assert "not guarantees" in str(found)
    assert found.to_frame().loc[("min", "earns_now"), "point"] == pytest.approx(
        -data.rewards.mean()
    )


def test_the_interval_of_a_probability_is_that_of_the_delta_method():
    known, data = one_shot(KICKS[None], 8_000, 0)
    row = estimate(known, data, uniform_policies(known), seed=0).advice.to_frame().iloc[0]
    # p = (d - c) / (a - b - c + d), and each derivative has size 0.5 / 0.6.
    error = 0.5 / 0.6 * np.sqrt((KICKS * (1 - KICKS)).sum() / 2_000)
    assert row.high - row.low == pytest.approx(2 * 1.96 * error, rel=0.2)
    assert row.note == ""
    assert row.rows == (data.max_actions == 0).sum()
    assert row.current == row.rows / 8_000
    assert row.state_rows == 8_000


def test_advice_says_where_the_data_is_wanting():
    known, data = one_shot(np.tile(KICKS, (3, 1, 1)), 3_000, 0)
    rare = (data.states == 1) & (data.max_actions == 1)
    data = data[(data.states < 2) & (~rare | (rare.cumsum() == 1))]
    labels = Labels(("sure", "thin", "new"), ("pass", "run"), ("zone", "man"))
    known = dataclasses.replace(known, labels=labels).stating(start=np.full(3, 1 / 3))

    def notes(play):
        pair = PolicyPair(*[TabularPolicy(np.tile(play, (3, 1)))] * 2)
        frame = estimate(known, data, pair, seed=0).advice.to_frame()
        return frame.query("player == 'max' and action == 'run'").set_index("state").note.to_dict()

    assert notes([0.5, 0.5]) == {"sure": "", "thin": "uniform for lack of data", "new": "no rows"}
    assert notes([0.2, 0.8])["thin"] == "rests on few rows"


def test_results_are_frozen_and_read_well():
    known, data = one_shot(KICKS[None], 300, 0)
    found = estimate(known, data, uniform_policies(known), seed=0)
    with pytest.raises(dataclasses.FrozenInstanceError):
        found.value.low = 0.0
    assert str(found).startswith("Estimates, not guarantees (95% intervals")
    assert "probability" in str(found.advice)
    assert len(found.advice) == 4
    assert str(Interval(0.3612, 0.5368, 0.6901)) == "0.54 (0.36 to 0.69)"
    assert str(Interval(-1e-9, 0.0, 1250.0)) == "0 (0 to 1,250)"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"level": 95}, "level is 95"),
        ({"groups": [1, 2]}, "one key for each row"),
        ({"groups": ["a"] * 50}, "all rows in one group"),
        ({"groups": ["a", "b"] * 24 + ["a", None]}, "no key for row 49"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    known, data = one_shot(KICKS[None], 50, 0)
    with pytest.raises(ValueError, match=message):
        estimate(known, data, uniform_policies(known), **arguments)


def test_data_that_cannot_give_an_interval_is_refused():
    known, data = one_shot(KICKS[None], 500, 0)
    pair = uniform_policies(known)
    with pytest.raises(ValueError, match="no transitions"):
        estimate(known, data[:0], pair)
    with pytest.raises(ValueError, match="copy of the rest"):
        estimate(known, merge([data, data]), pair)
    with pytest.raises(TypeError, match="one whole Dataset"):
        estimate(known, Counts.of(data), pair, groups=np.arange(500))
    going_on = data.changed(terminal=np.zeros(500, bool), steps=np.zeros(500, int))
    with pytest.raises(ValueError, match="reaches step 1"):
        gain(dataclasses.replace(known, horizon=2), going_on)
    with pytest.raises(ValueError, match="No episode in the data ends"):
        gain(dataclasses.replace(known, horizon=None), going_on)
    with pytest.raises(ValueError, match="one row"):
        gain(known, data[:1])
    with pytest.raises(TypeError, match="expected an offline learner"):
        gain(known, data, PlugInMinimax)


def test_no_gain_is_claimed_where_one_side_sees_the_others_move():
    rng = np.random.default_rng(0)
    kicks = rng.random(3_000) < 0.8
    blind = rng.random(3_000) < 0.3
    for dives, claimed in ((blind, True), (np.where(rng.random(3_000) < 0.3, kicks, blind), False)):
        rows = {"max_action": 1 * kicks, "min_action": 1 * dives, "reward": 1.0 * (kicks != dives)}
        log = read_log(pd.DataFrame(rows))
        found = gain(log_knowledge(log), log, seed=0)
        assert found.shows_gain == (found.max.against_best_reply.low > 0) == claimed
        assert ("seems to react" in found.max.verdict) != claimed
        assert ("seems to react" in str(found)) != claimed
        bolder = exploit(log_knowledge(log), log, "max", 0.1, seed=0)
        assert ("seems to react" in str(bolder)) != claimed


def test_resampled_games_are_freed_without_the_garbage_collector():
    game = make_game("RockPaperScissors-v0")
    data = collect(game, 100, seed=0)
    gc.collect()
    gc.disable()
    try:
        estimate(game, data, uniform_policies(game), seed=0)
        assert not any(type(each) is Reweighted for each in gc.get_objects())
    finally:
        gc.enable()
