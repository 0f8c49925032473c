"""Policies carry their labels, and unseeded ones draw afresh in every process."""

import copy
import multiprocessing

import numpy as np
import pytest

import mg_envs
from mg_agents import PlugInMinimax
from mg_agents.cli import main
from mg_envs import Labels, PolicyPair, TabularGame, TabularPolicy, duality_gap, solve


def labelled(states, actions):
    """The same game under any order of its labels: each state is matching pennies with a twist."""
    payoffs = {"1": [[3, 0], [0, 1]], "2": [[1, 0], [0, 4]], "3": [[0, 2], [5, 0]]}
    order = ["LR".index(action) for action in actions]
    rewards = np.array([payoffs[state] for state in states])[:, order][:, :, order]
    n = len(states)
    options = {"start": np.full(n, 1 / n), "labels": Labels(states, actions, actions)}
    return TabularGame(rewards, np.full((n, 2, 2, n), 1 / n), horizon=1, **options)


def test_a_policy_is_matched_to_another_numbering_by_name(tmp_path):
    solve(labelled("123", "LR")).policies.save(tmp_path / "pair.npz")
    policies = PolicyPair.load(tmp_path / "pair.npz")
    for game in (labelled("312", "RL"), labelled("32", "LR")):
        assert duality_gap(game, policies) == pytest.approx(0, abs=1e-9)


def test_a_state_that_the_policy_lacks_is_played_uniformly():
    table = mg_envs.tabulate(labelled("21", "LR"), solve(labelled("13", "LR"))).max.table
    np.testing.assert_allclose(table[0], [[0.5, 0.5], [0.25, 0.75]])


def test_a_policy_for_other_names_is_refused():
    game, row = labelled("1", "LR"), [[0.5, 0.5]]
    with pytest.raises(ValueError, match="are none of those"):
        mg_envs.best_response(game, TabularPolicy(row, ["deuce"], "LR"), "min")
    with pytest.raises(ValueError, match="plays 'C', which is not one"):
        mg_envs.best_response(game, TabularPolicy(row, "1", "LC"), "min")


def test_a_label_is_never_an_index():
    policy = solve(labelled("123", "LR")).policies.max
    assert policy.strategy(1) == policy.strategy("1") == pytest.approx({"L": 0.25, "R": 0.75})
    np.testing.assert_allclose(policy.probabilities(0, ["1", 1])[:, 0], [0.25, 0.8])
    with pytest.raises(ValueError, match="Unknown state '0'"):
        policy.strategy(0)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_an_unseeded_policy_draws_afresh_in_each_child_and_copy():
    game = mg_envs.make_game("RockPaperScissors-v0")
    policy, observations = solve(game).policies.max, game.observer.batch(0, np.zeros(40, int))
    policy.predict(observations)
    context = multiprocessing.get_context("fork")
    queue = context.SimpleQueue()
    for _ in range(2):
        child = context.Process(target=lambda: queue.put(tuple(policy.predict(observations)[0])))
        child.start()
        child.join()
    copies = [tuple(copy.deepcopy(policy).predict(observations)[0]) for _ in range(2)]
    assert len({queue.get(), queue.get(), *copies}) == 4
    policy.seed(0)
    assert len({tuple(copy.deepcopy(policy).predict(observations)[0]) for _ in range(2)}) == 1


@pytest.mark.parametrize("id", ["Inspection-v0", "BigMatch-v0"])
def test_a_policy_from_a_log_predicts_only_once_it_is_matched(id, tmp_path):
    """A log numbers states and actions alphabetically, and these games do not."""
    env = mg_envs.make(id)
    main(["record", id, "--episodes", "300", "--out", str(tmp_path / "log.csv")])
    log = mg_envs.read_log(
        tmp_path / "log.csv", **{role: role for role in ("max_action", "min_action", "reward")}
    )
    policies = PlugInMinimax(mg_envs.log_knowledge(log)).fit(log).policies
    opening = np.tile(env.reset(seed=0)[0]["player_0"], (4000, 1))
    with pytest.raises(ValueError, match="tabulate"):
        policies.max.predict(opening)
    actions, _ = mg_envs.tabulate(env, policies).max.seed(0).predict(opening)
    wanted = policies.max.strategy(env.game.describe(0))[env.game.labels.max_actions[0]]
    assert np.mean(actions == 0) == pytest.approx(wanted, abs=0.04)


def test_a_stored_policy_with_a_logs_end_state_does_not_predict(tmp_path):
    game = labelled("213", "RL")
    TabularPolicy(np.full((3, 2), 0.5), ["1", "2", ""], "LR").save(tmp_path / "log.npz")
    with pytest.raises(ValueError, match="learned from a log"):
        TabularPolicy.load(tmp_path / "log.npz").predict(game.observer.one(0, 0))


def test_a_policy_predicts_if_its_alphabetical_labels_did_not_come_from_a_log():
    labels = Labels(["calm", "storm"], ["left", "right"], ["left", "right"])
    rewards = np.array([[[1.0, 1.0], [0.0, 0.0]], [[0.0, 0.0], [1.0, 1.0]]])
    game = TabularGame(rewards, np.full((2, 2, 2, 2), 0.5), horizon=2, labels=labels)
    data = mg_envs.collect(game, 200, seed=0)
    own = mg_envs.Knowledge(horizon=2, n_states=2, n_max_actions=2, n_min_actions=2, labels=labels)
    for known in (own, mg_envs.log_knowledge(data)):
        policy = PlugInMinimax(known).fit(data).policies.max
        assert [policy.predict(game.observer.one(1, state))[0] for state in (0, 1)] == [0, 1]
