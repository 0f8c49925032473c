"""Knowledge checks its parts, tells facts from guesses, and tells one game from another."""

import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from mg_envs import (
    Counts,
    Dataset,
    Knowledge,
    Labels,
    Shards,
    TabularGame,
    collect,
    make_game,
    merge,
    record,
    split,
)

RELEASED = Path(__file__).parent.parent / "datasets" / "soccer.parquet"
SIZES = {"horizon": 2, "n_states": 3, "n_max_actions": 2, "n_min_actions": 2}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"reward_noise": -5}, "reward_noise is -5"),
        ({"reward_noise": 0.6, "reward_range": (0, 1)}, "more than half"),
        ({"linear": True}, "no features"),
        ({"features": np.ones((4, 2, 2, 1))}, "features has shape"),
        ({"rewards": np.ones((3, 3, 2, 2))}, "rewards has shape"),
        ({"labels": Labels(["a", "b"])}, "labels.states has shape"),
        ({"discount": 2}, "discount is 2"),
        ({"horizon": None, "ends_early": False}, "never ends"),
        ({"expected_steps": 0.5}, "at least 1"),
    ],
)
def test_what_cannot_be_true_is_refused(fields, message):
    with pytest.raises(ValueError, match=message):
        Knowledge(**SIZES | fields)


def test_a_guess_stays_one_until_it_is_stated():
    known = Knowledge(**SIZES).guessing(stationary=True)
    assert set(replace(known, masks_known=False).guesses) == {"start", "stationary"}
    assert set(replace(known, start=1).guesses) == {"stationary"}
    assert set(known.stating(stationary=True).guesses) == {"start"}
    assert not Knowledge(**SIZES, terminal=[0, 1]).guesses


def test_a_stationary_games_knowledge_takes_another_horizon():
    known = make_game("Inspection-v0").knowledge
    for horizon in (2, 9, None):
        rewards = replace(known, horizon=horizon).rewards
        np.testing.assert_array_equal(rewards, [known.rewards[0]] * (horizon or 1))


def test_the_range_of_values_follows_the_discount():
    known = Knowledge(**SIZES, reward_range=(-1, 2), discount=0.5)
    assert known.value_range(0) == (-1.5, 3)
    assert replace(known, horizon=None).value_range(7) == (-2, 4)
    endless = replace(known, horizon=None, discount=1, reward_range=(0, 2))
    assert endless.value_range(0) == (0, np.inf)
    assert replace(endless, expected_steps=8).value_range(0) == (0, 16)


def game(seed=0, offset=0.0, **options):
    rewards = offset + np.random.default_rng(seed).random((3, 2, 2))
    return TabularGame(rewards, np.full((3, 2, 2, 3), 1 / 3), **{"horizon": 2} | options)


@pytest.mark.parametrize(
    ("one", "another"),
    [
        ({}, {"start": 1}),
        ({"offset": 1e9}, {"offset": 1e9, "seed": 1}),
        ({"offset": 1e9}, {"offset": 1e9 + 1}),
    ],
)
def test_data_of_a_slightly_different_game_is_refused(one, another):
    with pytest.raises(ValueError, match="another game"):
        Counts(game(**another)).update(collect(game(**one), 5, seed=0))


def test_data_serves_at_any_horizon_and_discount():
    assert Counts(game(horizon=None, discount=0.5)).update(collect(game(), 5, seed=0)).rows == 10


def test_a_released_recording_joins_a_new_one():
    soccer, old = make_game("Soccer-v0"), Dataset.load(RELEASED)
    both = merge([old, new := collect(soccer, 10, seed=5)])
    assert Counts(soccer).update(both).rows == len(old) + len(new)


def repeats(*data):
    found = {"repeats" in Counts().update(d).provenance for d in (data, merge(data))}
    assert len(found) == 1
    return found.pop()


def test_copies_of_a_recording_are_noticed():
    soccer = make_game("Soccer-v0")
    first, second, unseeded = (collect(soccer, 100, seed=seed) for seed in (0, 1, None))
    assert repeats(first, second, collect(soccer, 100, seed=0))
    assert repeats(first, collect(soccer, 150, seed=0))
    assert repeats(first, collect(soccer, 100, policies="nash", seed=0))
    assert repeats(merge([first, second]), second)
    assert repeats(unseeded, unseeded[:50])
    assert repeats(*[Dataset.load(RELEASED)] * 2)


def test_a_recording_that_names_only_its_seed_is_compared_by_its_rows():
    def unnamed(data):
        return data.changed(provenance={"seed": data.provenance["seed"]})

    game = make_game("RandomTabular-v0")
    short, long, other = (collect(game, n, seed=seed) for n, seed in ((20, 0), (300, 0), (300, 1)))
    assert repeats(unnamed(long), long)
    assert repeats(long, unnamed(long))
    assert repeats(unnamed(short), unnamed(long))
    assert not repeats(unnamed(long), other)
    assert not repeats(unnamed(long[:700]), long[700:])


def test_a_guess_stays_a_guess_through_pickling():
    known = Knowledge(horizon=1, n_states=1, n_max_actions=1, n_min_actions=1)
    sent = pickle.loads(pickle.dumps(known.guessing(horizon=300, discount=0.9)))
    assert sent.stating(reward_range=(0, 1)).guesses.keys() == {"horizon", "discount"}


def test_a_changed_dataset_is_checked_and_has_its_own_arrays():
    data = collect(make_game("Inspection-v0"), 20, seed=0)
    buffer = np.array(data.states)
    changed = data.changed(states=buffer)
    buffer[:] = -1
    assert (changed.states == data.states).all()
    with pytest.raises(ValueError, match="one entry for each reward"):
        data.changed(rewards=np.zeros(3))
    with pytest.raises(TypeError, match="no reward"):
        data.changed(reward=-data.rewards)


def test_parts_of_a_recording_are_no_copies(tmp_path):
    soccer = make_game("Soccer-v0")
    data, other = (collect(soccer, 100, seed=seed) for seed in (0, 1))
    assert not repeats(data, other)
    assert not repeats(data[:301], data[301:])
    assert not repeats(*split(data, seed=0))
    assert not repeats(*split(merge([data, other]), seed=0))
    record(soccer, tmp_path, 300, seed=0, shard_episodes=100)
    assert not repeats(*Shards(tmp_path, batch_rows=500))
    (tmp_path / "copy.parquet").write_bytes((tmp_path / "shard-00001.parquet").read_bytes())
    assert repeats(*Shards(tmp_path))


def test_a_learner_is_told_what_observations_show_of_each_state():
    game = make_game("Pursuit-v0", size=3)
    assert np.array_equal(game.knowledge.state_features, game.state_features)
    sizes = {"horizon": 1, "n_states": 2, "n_max_actions": 1, "n_min_actions": 1}
    with pytest.raises(ValueError, match="one row for each state"):
        Knowledge(**sizes, state_features=np.zeros((3, 1)))
    with pytest.raises(ValueError, match="state_features"):
        Knowledge(**sizes, state_features=[[0.0], [np.nan]])


def test_terminal_states_may_be_an_array_of_objects():
    known = Knowledge(n_states=3, n_max_actions=1, n_min_actions=1, terminal=np.array([2], object))
    assert known.terminal.tolist() == [False, False, True]
