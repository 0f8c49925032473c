import numpy as np
import pettingzoo
import pytest
from pettingzoo.classic import tictactoe_v3
from PIL import Image
from scipy import stats
from third_party import Duel, Nim

import mg_envs
from mg_envs import TabularPolicy, play
from mg_envs.envs.match import mean_interval

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.mark.parametrize(
    ("id", "arguments"),
    [("Goofspiel-v0", {"n_cards": 3}), ("Inspection-v0", {}), ("Ring-v0", {"discount": 0.5})],
)
def test_the_interval_holds_the_exact_value(id, arguments):
    game = mg_envs.make_game(id, **arguments)
    nash, uniform = mg_envs.solve(game).policies, mg_envs.uniform_policies(game)
    match = play(game, (nash, "uniform"), 1500, seed=0, level=0.999)
    assert match.low < mg_envs.policy_value(game, (nash.max, uniform.min)) < match.high
    assert match.high - match.low < 8 * match.returns.std() / 1500**0.5


def test_random_tic_tac_toe_has_its_known_value():
    # The first player wins 737/1260 of random games, and loses 121/420.
    match = play(tictactoe_v3.env(), "uniform", 500, seed=0, level=0.999)
    assert match.low < 737 / 1260 - 121 / 420 < match.high


def test_every_form_of_a_game_plays_the_same_match_from_a_seed():
    id = "Inspection-v0"
    forms = id, mg_envs.make(id), pettingzoo.make("aec", f"mg_envs/{id}"), mg_envs.GymEnv(id)
    first, *others = (play(form, "nash", 40, seed=1).returns.tolist() for form in forms)
    assert others == [first] * 3
    assert first != play(id, "nash", 40, seed=2).returns.tolist()


def test_functions_use_the_environments_own_actions_and_may_take_the_mask():
    def least(observation, mask):
        return 1 + mask.argmax()

    assert play(Nim(10), (lambda left: left % 4, "uniform"), 30).mean == 1
    assert play(Nim(10), {"bob": least, "ann": least}, 2).mean == -1
    assert play(Nim(10), (least, least), 2, max_agent="bob").mean == 1
    assert play(Duel(), (lambda _: 1, lambda _: 0), 1, discount=0.5).mean == 3.5
    with pytest.raises(ValueError, match=r"step 0 .* max player chose 0.* only \[1, 2, 3\]"):
        play(Nim(), (lambda _: 0, "uniform"), 1)


def test_a_policy_over_states_reads_an_index_or_a_point():
    table = TabularPolicy(np.eye(3)[np.maximum(np.arange(11) % 4, 1) - 1])
    assert play(Nim(10), (table, "uniform"), 20).mean == 1
    env = mg_envs.make("ContinuousPursuit-v0")

    class Chase(mg_envs.Policy):
        def probabilities(self, step, states):
            return np.eye(5)[[env.chase(point) for point in states]]

    assert (play(env, (Chase(), env.flee), 10).returns > 0).all()
    with pytest.raises(ValueError, match="another game"):
        play(env, (table, "uniform"), 1)


def test_collect_takes_the_same_sides_and_repeats_from_a_seed():
    sides = TabularPolicy(np.full((4, 2), 0.5)), [lambda _: 0, lambda _: 2]
    first, second = (mg_envs.collect(Duel(), 30, policies=sides, seed=0) for _ in range(2))
    np.testing.assert_array_equal(first.rewards, second.rewards)
    assert {tuple(row) for row in first.min_actions.reshape(30, 3)} == {(0, 0, 0), (2, 2, 2)}


def test_a_pools_member_plays_a_whole_episode():
    rock, paper, scissors = (TabularPolicy([row]) for row in np.eye(3))
    env = mg_envs.make("RockPaperScissors-v0", horizon=5)
    assert set(play(env, (rock, [paper, scissors]), 40, seed=0).returns) == {-5, 5}


@pytest.mark.parametrize("n", [5, 30, 300])
@pytest.mark.parametrize("chance", [0.5, 0.9, 0.99, 0.999])
def test_the_interval_covers_even_where_losses_are_rare(n, chance):
    wins = np.arange(n + 1)
    low, high = np.transpose([mean_interval(np.where(wins[1:] <= k, 1.0, -1), 0.95) for k in wins])
    covered = (low <= 2 * chance - 1) & (2 * chance - 1 <= high)
    assert stats.binom.pmf(wins, n, chance) @ covered >= 0.93


def test_frames_show_each_state_of_the_filmed_episodes(tmp_path):
    env = mg_envs.make("ContinuousPursuit-v0", render_mode="rgb_array")
    match = play(env, (env.chase, env.flee), 3, seed=0, frames=tmp_path / "chase.gif")
    with Image.open(tmp_path / "chase.gif") as film:
        assert film.n_frames == round((1 - match.returns[0]) * 30) + 2
    match = play("Soccer-v0", "uniform", 3, 0, frames=tmp_path / "stills", filmed=2, max_steps=1)
    assert (len(list((tmp_path / "stills").iterdir())), match.truncated) == (4, 3)
    for path, message in (("stills", "already has frames"), ("film.mp4", ".gif")):
        with pytest.raises(ValueError, match=message):
            play(env, "uniform", 1, frames=tmp_path / path)
    with pytest.raises(ValueError, match="render_mode"):
        play(Nim(), "uniform", 1, frames=tmp_path / "nim.gif")


def test_endless_or_general_sum_play_is_refused_with_the_way_on(monkeypatch):
    monkeypatch.setattr("mg_envs.envs.match.MAX_HORIZON", 50)
    with pytest.raises(ValueError, match="max_steps="):
        play(Duel(rounds=99), "uniform", 5)
    generous = Duel()
    generous.bonus = 1
    with pytest.raises(ValueError, match="score="):
        play(generous, "uniform", 1)
    assert play(generous, (lambda _: 1, lambda _: 0), 1, score="difference").mean == 9
    with pytest.raises(TypeError, match="both sides"):
        play(Duel(), lambda _: 1, 1)
