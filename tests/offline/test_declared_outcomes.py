import itertools

import numpy as np
import pytest
from scipy.special import rel_entr, xlogy

import mg_agents
import mg_envs
from mg_agents.cli import main
from mg_agents.confidence.cell_sets import listed_radii
from mg_envs import PossibleOutcomes, possible_outcomes


def chain(**options):
    """State 0 leads to 1, which pays 0.5 or ends play. State 2 would pay 10, and is never met."""
    moves = np.eye(4)[[1, 1, 2, 3]].reshape(4, 1, 1, 4)
    moves[1] = [0, 0.5, 0, 0.5]
    rewards = np.array([0, 0.5, 10, 0]).reshape(4, 1, 1)
    return mg_envs.TabularGame(rewards, moves, terminal=[3], **options)


def certified(game, data, **options):
    return mg_agents.certify(game, data, mg_envs.uniform_policies(game), **options)


@pytest.mark.parametrize("law", [[0.5, 0.5], [0.9, 0.09, 0.01]])
def test_the_wealth_behind_the_radius_has_expectation_one(law):
    law, expectation = np.array(law), 0.0
    for sample in itertools.product(range(len(law)), repeat=5):
        counts = np.bincount(sample, minlength=len(law)) * 1.0
        seen = counts[counts > 0]
        (radius,) = listed_radii(np.array([0, len(seen)]), seen, np.array([len(law)]), 0.0)
        excess = rel_entr(counts / 5, law).sum() - radius
        expectation += np.exp(xlogy(counts, law).sum() + 5 * excess)
    assert expectation == pytest.approx(1)


@pytest.mark.parametrize("time", [{"horizon": 4}, {"discount": 0.5}])
def test_each_declaration_tightens_a_certificate_that_stays_true(time):
    game = chain(**time)
    data, value = mg_envs.collect(game, 300, seed=0), mg_envs.solve(game).value
    successors, rewards = {(0, 0, 0): [1], (1, 0, 0): [1, None]}, {(0, 0, 0): 0, (1, 0, 0): [0.5]}
    mask = game.transition_matrix(0).toarray().reshape(4, 1, 1, 4) > 0
    none, *halves, both, by_arrays, from_game, seen = found = [
        certified(game, data, outcomes=outcomes)
        for outcomes in (
            None,
            PossibleOutcomes.of(game, successors),
            PossibleOutcomes.of(game, rewards=rewards),
            PossibleOutcomes.of(game, successors, rewards),
            PossibleOutcomes.of(game, mask, game.rewards[0, ..., None]),
            possible_outcomes(game),
            "seen",
        )
    ]
    assert all(each.lower <= value <= each.upper for each in found)
    assert all(both.gap < half.gap < none.gap for half in halves)
    assert [by_arrays.gap, from_game.gap] == pytest.approx([both.gap] * 2, rel=0.1)
    assert seen.gap < 1.2 * both.gap < 0.4 * none.gap
    assert "declared" in both.conditions[-1]
    report = mg_agents.coverage(game, data, mg_envs.uniform_policies(game), outcomes="seen")
    assert report.widening.sum() == pytest.approx(seen.gap - report.estimated_gap, rel=1e-3)


def test_a_game_without_chance_is_certified_exactly_from_one_episode():
    rng = np.random.default_rng(0)
    moves = np.eye(5)[rng.integers(5, size=(3, 5, 2, 2))]
    game = mg_envs.TabularGame(rng.random((3, 5, 2, 2)), moves)
    found = certified(game, mg_envs.collect(game, 1, seed=0), outcomes=possible_outcomes(game))
    assert found.gap == pytest.approx(mg_envs.duality_gap(game, mg_envs.uniform_policies(game)))


@pytest.mark.parametrize("id", ["Soccer-v0", "Inspection-v0", "RandomLinear-v0", "Goofspiel-v0"])
def test_a_games_own_outcomes_are_never_refuted(id):
    game = mg_envs.make_game(id)
    data, policies = mg_envs.collect(game, 500, seed=0), mg_envs.uniform_policies(game)
    found = certified(game, data, outcomes=possible_outcomes(game))
    assert found.upper >= mg_envs.best_response(game, policies.min, "max").value - 1e-9
    assert found.lower <= mg_envs.best_response(game, policies.max, "min").value + 1e-9
    assert found.gap <= certified(game, data).gap


@pytest.mark.parametrize(
    ("successors", "rewards", "message"),
    [
        ({(1, 0, 0): [1]}, None, r"refutes outcomes=: a row of \('1', '0', '0'\) ends play"),
        ({(0, 0, 0): [2, None]}, None, "leads to '1'"),
        (None, {(1, 0, 0): [0, 0.4]}, "pays 0.5"),
        ({(1, 0, 0): [1, None]}, {(1, 0, 0, None): 0.6}, "pays 0.5"),
        (None, {(2, 0, 0): 11}, "outside the range"),
        ({(0, 0, 0): []}, None, "at least one"),
        ({(0, 0): [1]}, None, "expected .state, max action, min action"),
        ({(9, 0, 0): [1]}, None, "state"),
        (None, {(0, 0, 0, 1): 0}, "does not list"),
        (np.zeros((4, 1, 1, 4), bool), None, "allows no state"),
        (np.ones((4, 1, 1, 3)), None, "shape"),
        (None, np.full((4, 1, 1, 2), np.nan), "NaN"),
    ],
)
def test_a_wrong_declaration_is_refused(successors, rewards, message):
    game = chain(horizon=4)
    data = mg_envs.collect(game, 50, seed=0)
    with pytest.raises(ValueError, match=message):
        certified(game, data, outcomes=PossibleOutcomes.of(game, successors, rewards))


def test_outcomes_of_another_game_and_a_plainly_incomplete_log_are_refused():
    game = mg_envs.make_game("RandomLinear-v0", n_states=30, horizon=2)
    data = mg_envs.collect(game, 500, seed=0)
    with pytest.raises(ValueError, match="only once"):
        certified(game, data, outcomes="seen")
    with pytest.raises(ValueError, match="for this game"):
        certified(game, data, outcomes=possible_outcomes(chain(horizon=2)))
    with pytest.raises(TypeError, match="PossibleOutcomes"):
        certified(game, data, outcomes=True)


def test_the_command_line_takes_the_statement_that_all_outcomes_were_seen(tmp_path, capsys):
    log = tmp_path / "log.csv"
    log.write_text("max_action,min_action,reward\n" + "L,L,0\nL,R,1\nR,L,1\nR,R,0\n" * 5)
    main(["fit", str(log), "--reward-range", "0", "1", "--complete", "--outcomes", "seen"])
    printed = " ".join(capsys.readouterr().out.split())
    assert "secures at least 0.49" in printed or "secures at least 0.5" in printed


def test_what_was_seen_at_one_step_says_nothing_of_a_step_without_rows():
    """The second action pays only at the deadline, where the data never tries it."""
    rewards = np.array([0.0, 0, 0, 1]).reshape(2, 1, 2, 1)
    game = mg_envs.TabularGame(rewards, np.ones((2, 1, 2, 1, 1)), horizon=2)
    shy = mg_envs.TabularPolicy([[[0.5, 0.5]], [[1.0, 0.0]]])
    pair = mg_envs.PolicyPair(shy, mg_envs.uniform_policies(game).min)
    data = mg_envs.collect(game, 500, policies=pair, seed=0)
    assert mg_agents.certify(game, data, pair, outcomes="seen").upper >= 1
