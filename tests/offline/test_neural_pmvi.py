"""NeuralPMVI generalises where states are alike, and falls back on the table where they are not."""

from dataclasses import replace

import numpy as np
import pytest
from pettingzoo.classic import tictactoe_v3

from mg_agents import NeuralPMVI, PosteriorMinimax
from mg_envs import (
    Counts,
    Dataset,
    Knowledge,
    PolicyPair,
    TabularGame,
    collect,
    duality_gap,
    make,
    make_game,
    play,
    solve,
    uniform_policies,
)

torch = pytest.importorskip("torch")

from mg_agents.estimators.ensemble import Ensemble, Training  # noqa: E402
from mg_agents.estimators.q_network import DivergenceError  # noqa: E402

SMALL = {"members": 2, "widths": (32, 32), "updates": 15}


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def smooth_game(scale=1.0, offset=0.0, n=300, **options):
    """Payoffs vary smoothly along a line of states, and the next state is uniform."""
    x = np.linspace(0, 1, n)
    phases = np.random.default_rng(0).uniform(0, 2 * np.pi, (3, 3))
    rewards = offset + scale * np.sin(4 * x[:, None, None] + phases)
    options = {"horizon": 2, "state_features": x[:, None], "start": np.full(n, 1 / n)} | options
    return TabularGame(rewards, np.full((n, 3, 3, n), 1 / n), **options)


def gaps(game, episodes, **options):
    data = collect(game, episodes, seed=0)
    learners = NeuralPMVI(game, 0, **SMALL, **options), PosteriorMinimax(game, 0)
    return [duality_gap(game, learner.fit(data).policies) for learner in learners]


def tables(agent):
    return np.array([agent.policies.max.table, agent.policies.min.table])


@pytest.mark.parametrize("hedge", [True, False])
def test_it_fills_in_cells_that_the_table_cannot(hedge):
    network, table = gaps(smooth_game(), 400, hedge=hedge)
    assert network < 0.3 * table


def test_it_learns_an_open_ended_game():
    network, table = gaps(smooth_game(horizon=None, discount=0.7), 40)
    assert network < 0.3 * table


def test_it_never_plays_what_a_mask_forbids():
    masks = np.random.default_rng(1).random((2, 300, 3)) < 0.7
    masks[:, :, 1] = True
    game = smooth_game(max_mask=masks[0], min_mask=masks[1], discount=0.9)
    agent = NeuralPMVI(game, 0, **SMALL).fit(collect(game, 400, seed=0))
    assert not (tables(agent) * ~masks[:, None]).any()
    assert duality_gap(game, agent.policies) < 0.2


@pytest.mark.parametrize("episodes", [300, 10_000])
def test_misleading_coordinates_do_not_make_it_lose_to_the_table(episodes):
    game = make_game("RandomTabular-v0")
    noise = np.random.default_rng(0).random((game.n_states, 2))
    network, table = gaps(game, episodes, features=noise)
    assert network < 1.25 * table


def test_without_coordinates_it_is_the_table():
    game = make_game("RandomTabular-v0")
    data = collect(game, 300, seed=0)
    agent = NeuralPMVI(game, 0, beta=0).fit(data)
    assert agent.ensemble is None
    assert np.array_equal(tables(agent), tables(PosteriorMinimax(game, 0).fit(data)))


@pytest.mark.parametrize("hedge", [True, False])
def test_a_larger_bonus_widens_the_values_about_the_truth(hedge):
    game = smooth_game()
    data = collect(game, 400, seed=0)
    mild, harsh = (NeuralPMVI(game, 0, beta=b, hedge=hedge, **SMALL).fit(data) for b in (0, 3))
    assert harsh.lower_value < min(mild.lower_value, solve(game).value)
    assert harsh.upper_value > max(mild.upper_value, solve(game).value)


def test_a_seed_repeats_exactly_and_leaves_the_global_generator_alone():
    game = smooth_game()
    data, before = collect(game, 200, seed=0), torch.get_rng_state()
    agent = NeuralPMVI(game, 1, **SMALL)
    first = tables(agent.fit(data))
    assert torch.equal(before, torch.get_rng_state())
    with torch.no_grad():
        assert np.array_equal(first, tables(agent.fit(Counts.of(data, game))))
    assert not np.array_equal(first, tables(NeuralPMVI(game, 2, **SMALL).fit(data)))


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0.0), (1e9, 0.0), (1.0, 1e6)])
def test_the_units_of_the_rewards_do_not_matter(scale, offset):
    network, table = gaps(smooth_game(scale, offset), 400)
    assert network < 0.3 * table


def test_divergence_stops_it_and_keeps_the_last_good_fit():
    game = smooth_game()
    data = collect(game, 400, seed=0)
    agent = NeuralPMVI(game, 0, **SMALL).fit(data)
    good, value = agent.policies, agent.lower_value
    agent.training = replace(agent.training, learning_rate=1e6)
    with pytest.raises(DivergenceError, match="learning_rate"):
        agent.fit(data)
    assert agent.policies is good
    assert agent.lower_value == value

    agent = NeuralPMVI(game, 0, learning_rate=1e6, **SMALL)
    with pytest.raises(DivergenceError, match="last good weights"):
        agent.fit(data)
    assert all(weights.abs().max() < 10 for weights in agent.ensemble.networks.parameters())
    table = PosteriorMinimax(game, 0).fit(data).policies
    assert duality_gap(game, agent.policies) < 1.25 * duality_gap(game, table)


def test_the_features_in_numpy_are_the_networks_last_hidden_layer():
    rng = np.random.default_rng(0)
    points, targets = rng.normal(size=(50, 3)), rng.normal(size=(50, 2, 2))
    training = Training(2, (8, 6), 5, 0.01, "cpu")
    ensemble = Ensemble(points, (2, 2), training, rng, members=1, waves=False)
    ensemble.fit(points, targets, np.ones((1, 50, 2, 2)), 5)
    basis = ensemble.basis()
    hidden = ensemble.networks[0].body(torch.tensor(basis.scaled(points), dtype=torch.float32))
    assert np.allclose(basis(points), hidden.detach().numpy(), atol=1e-4)
    weights, offsets = ensemble.last_layer()
    payoffs = ensemble.predict(points).reshape(50, 4)
    assert np.allclose(basis(points) @ weights.T + offsets, payoffs, atol=1e-4)


@pytest.mark.parametrize(("horizon", "discount", "value"), [(3, 1.0, 3.0), (None, 0.6, 2.5)])
def test_continuous_values_add_up_over_the_steps(horizon, discount, value):
    """Matching pennies pays 1 on average at every step, wherever the point is."""
    rng, n = np.random.default_rng(0), 4000
    a, b = rng.integers(2, size=(2, n))
    points, next_points = rng.random((2, n, 1))
    data = Dataset(
        states=points,
        max_actions=a,
        min_actions=b,
        rewards=2.0 * (a == b),
        next_states=next_points,
        terminal=np.zeros(n, bool),
    )
    known = Knowledge(horizon=horizon, discount=discount, n_max_actions=2, n_min_actions=2)
    agent = NeuralPMVI(known, 0, widths=(16,), updates=20).fit(data)
    assert agent.lower_value <= agent.upper_value
    assert agent.lower_value == pytest.approx(value, abs=0.15)
    assert np.allclose(agent.policies.max.probabilities(0, points[:20]), 0.5, atol=0.05)


def test_a_constant_reward_is_predicted_without_training():
    rng, points = np.random.default_rng(0), np.eye(3)
    training = Training(2, (4,), 1, 0.01, "cpu")
    ensemble = Ensemble(points, (1, 2), training, rng, members=1, waves=False)
    ensemble.fit(points, np.full((3, 1, 2), 7.0), np.ones((1, 3, 1, 2)), 1)
    assert (ensemble.predict(points) == 7).all()


def test_continuous_pursuit_is_learned_and_saved(tmp_path):
    env = make("ContinuousPursuit-v0", horizon=12)
    data = collect(env, 1500, seed=0)
    policies = NeuralPMVI(env, 0, widths=(32, 32), updates=10).fit(data).policies
    policies.save(tmp_path / "policies.npz")
    loaded, points = PolicyPair.load(tmp_path / "policies.npz"), data.states[:50]
    assert np.array_equal(loaded.max.distribution(points), policies.max.distribution(points))
    learned, uniform = (play(env, (own, "uniform"), 100, seed=0) for own in (loaded, "uniform"))
    assert learned.low > uniform.high + 0.2
    with pytest.raises(ValueError, match="Leave features= out"):
        NeuralPMVI(env, features=lambda points: points).fit(data)


def test_a_continuous_game_whose_steps_differ_is_learned_from_shards():
    game = make_game("ContinuousLinear-v0")
    shards = (collect(game, 1500, seed=seed) for seed in (0, 1))
    agent = NeuralPMVI(game, 0, **SMALL).fit(shards)
    uniform = duality_gap(game, uniform_policies(game))
    assert duality_gap(game, agent.policies) < 0.5 * uniform


def test_a_third_partys_board_gives_the_coordinates():
    env = tictactoe_v3.env()
    agent = NeuralPMVI(env, 0, **SMALL).fit(collect(env, 150, seed=0))
    assert agent.ensemble is not None
    assert play(env, (agent.policies, "uniform"), 20, seed=0).returns.mean() > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"members": 1}, "members"),
        ({"widths": 64}, "widths"),
        ({"widths": (64, 0)}, "widths"),
        ({"updates": 0}, "updates"),
        ({"learning_rate": -1}, "learning_rate"),
        ({"beta": np.nan}, "beta"),
        ({"device": "abacus"}, "abacus"),
    ],
)
def test_bad_settings_are_refused_at_once(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        NeuralPMVI(make_game("Matrix-v0"), **options)


def test_empty_data_gives_uniform_play_or_a_clear_error():
    game = smooth_game()
    agent = NeuralPMVI(game, 0, **SMALL).fit(collect(game, 1, seed=0)[:0])
    assert np.allclose(tables(agent), 1 / 3)
    game = make_game("ContinuousLinear-v0")
    with pytest.raises(ValueError, match="empty"):
        NeuralPMVI(game).fit(collect(game, 1, seed=0)[:0])


def test_weights_that_start_far_from_new_targets_have_not_diverged():
    """One state stands 45 standard deviations out in a fit, and is the only state of the next."""
    from mg_agents.estimators.ensemble import Ensemble, Training

    coordinates, targets = np.zeros((2000, 1)), np.zeros((2000, 1, 2))
    coordinates[0], targets[0] = 1.0, 1.0
    training, rng = Training(2, (16,), 100, 0.05, "cpu"), np.random.default_rng(0)
    network = Ensemble(coordinates, (1, 2), training, rng, members=1, waves=False)
    network.fit(coordinates, targets, np.ones((1, 2000, 1, 2)), 100)
    network.fit(coordinates[:1], np.array([[[0.0, 1.0]]]), np.ones((1, 1, 1, 2)), 100)
    assert network.failure is None
