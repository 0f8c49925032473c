"""Open-ended and discounted games, from the catalogue to a dataset."""

import multiprocessing
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest

import mg_agents
import mg_envs
from mg_envs import Knowledge, RecordEpisodes, collect, make, make_game, solve

OPEN = {"horizon": None, "discount": 0.9}
IDS = [id for id in mg_envs.game_ids() if not id.startswith("Hard")]


def play(env, seed=None):
    """Play one episode with the first legal actions, and return the last step's results."""
    infos = env.reset(seed=seed)[1]
    while env.agents:
        *last, infos = env.step(
            {name: info["action_mask"].argmax() for name, info in infos.items()}
        )
    return *last, infos


@pytest.mark.parametrize("id", IDS)
def test_sampled_returns_match_the_exact_value(id):
    game = make_game(id, **OPEN)
    assert (game.horizon, game.knowledge.discount, game.knowledge.stationary) == (None, 0.9, True)
    data = collect(game, 4000, seed=0, max_steps=150)
    returns = np.bincount(data.episodes, data.rewards * 0.9**data.steps)
    exact = mg_envs.policy_value(game, mg_envs.uniform_policies(game))
    assert abs(returns.mean() - exact) <= 4.5 * returns.std() / 4000**0.5 + 1e-5
    assert OPEN.items() <= data.provenance.items()


@pytest.mark.parametrize("id", ["HardOffline-v0", "HardMixture-v0"])
def test_a_game_built_on_its_horizon_takes_only_a_discount(id):
    with pytest.raises(ValueError, match="differ from step to step"):
        make_game(id, **OPEN)
    assert 0 < solve(make_game(id, discount=0.5)).value < solve(make_game(id)).value / 2


def test_no_horizon_and_no_discount():
    assert make_game("Pursuit-v0", horizon=None).horizon == 15
    assert make_game("Pursuit-v0", discount=0.9).horizon == 15
    with pytest.raises(ValueError, match="may never end"):
        make_game("Soccer-v0", horizon=None)
    endless, usual = make_game("OshiZumo-v0", horizon=None), make_game("OshiZumo-v0")
    np.testing.assert_allclose(
        solve(endless).values[:20],
        [solve(usual).values[min(s, 1), s] for s in range(20)],
        atol=1e-7,
    )


@pytest.mark.parametrize(
    ("time", "limit"),
    [
        ({"horizon": 7, "discount": 0.1}, 7),
        ({"discount": 0.9}, 66),
        ({"discount": 0}, 1),
        ({"discount": 0.99999}, 30_000),
        ({"expected_steps": 4}, 80),
    ],
)
def test_the_default_step_limit(time, limit):
    assert Knowledge(n_states=1, n_max_actions=1, n_min_actions=1, **time).step_limit() == limit


def test_the_limit_truncates_and_the_real_successor_is_recorded():
    env = RecordEpisodes(make("Ring-v0"))
    seen, rewards, terminated, truncated, infos = (part["player_0"] for part in play(env, 0))
    data, game = env.dataset(), env.unwrapped.game
    assert (terminated, truncated, infos["step"], len(data)) == (False, True, 66, 66)
    assert not data.terminal.any()
    assert data.next_states[-1] == infos["state"]
    assert rewards == game.rewards[0, data.states[-1], 0, 0]
    np.testing.assert_array_equal(seen, game.observer.one(0, infos["state"]))
    assert solve(game).policies.max.predict(seen)[0] in range(3)


@pytest.mark.parametrize(("given", "steps"), [(None, 66), (5, 5), (200, 200)])
def test_gymnasium_plays_as_many_steps_as_were_asked_for(given, steps):
    single = gym.make("mg_envs/Ring-v0", opponent="nash", max_episode_steps=given)
    copies = gym.make_vec("mg_envs/Ring-v0", 2, opponent="nash", max_episode_steps=given)
    for env, action in ((single, 0), (single.spec.make(), 0), (copies, [0, 1])):
        env.reset(seed=0)
        ends = [np.any(env.step(action)[2:4]) for _ in range(steps)]
        assert ends == [False] * (steps - 1) + [True]


def test_collect_takes_memory_for_the_rows_played():
    game = make_game("Inspection-v0", horizon=None, discount=0.99999)
    collect(game, 1)
    tracemalloc.start()
    data = collect(game, 100_000, seed=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6
    assert data.terminal.sum() == (data.steps == 0).sum() == 100_000
    np.testing.assert_array_equal(data.terminal[:-1], data.steps[1:] == 0)


@pytest.mark.parametrize("policies", ["nash", "epsilon", "unilateral", "skewed"])
@pytest.mark.parametrize("stepwise", [False, True])
def test_recording_under_each_behaviour(tmp_path, policies, stepwise):
    path, game = tmp_path / "ring.parquet", make_game("Ring-v0")
    assert mg_envs.record(game, path, 3, policies=policies, stepwise=stepwise, max_steps=9) == 27


def _steps_in_a_child(env, action, queue):
    queue.put(repr([env.step(action)[1] for _ in range(40)]))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("seed", [None, 0])
@pytest.mark.parametrize("kind", ["parallel", "single", "vector"])
def test_forks_play_the_same_only_if_seeded(kind, seed):
    env, action = {
        "parallel": (make("Ring-v0"), {"player_0": 0, "player_1": 0}),
        "single": (gym.make("mg_envs/Ring-v0"), 0),
        "vector": (gym.make_vec("mg_envs/Ring-v0", 2), [0, 0]),
    }[kind]
    env.reset(seed=seed)
    env.step(action)
    context = multiprocessing.get_context("fork")
    queue, played = context.Queue(), set()
    for _ in range(2):
        child = context.Process(target=_steps_in_a_child, args=(env, action, queue))
        child.start()
        played.add(queue.get(timeout=30))
        child.join()
    assert len(played) == (2 if seed is None else 1)


@pytest.mark.parametrize("state", [None, lambda observation: 0])
def test_merging_a_recording_with_its_copy_is_noticed(state):
    from mg_envs.data.provenance import RepeatFinder

    def repeats(*parts):
        finder = RepeatFinder()
        for part in parts:
            finder.note(part)
        return finder.found

    envs = [RecordEpisodes(make("Ring-v0", max_cycles=3), state) for _ in range(5)]
    for env, seed in zip(envs, (0, 0, 1, None, None), strict=True):
        play(env, seed)
    first, same, *others = (env.dataset() for env in envs)
    play(envs[-1])
    assert repeats(first, same)
    assert repeats(others[-1], envs[-1].dataset())
    assert not repeats(first, *others)
    assert "repeats" not in envs[2].dataset().provenance
    play(envs[2], 1)
    assert envs[2].dataset().provenance["repeats"]


def test_exports_mark_the_step_limit_as_truncation(tmp_path, monkeypatch):
    game = make_game("Ring-v0")
    data = collect(game, 2, seed=0, max_steps=4)
    arrays = mg_envs.to_d3rlpy(game, data)
    assert arrays["timeouts"].tolist() == [0, 0, 0, 0, 1] * 2
    assert not arrays["terminals"].any()
    np.testing.assert_array_equal(
        arrays["observations"][4], game.observer.one(0, data.next_states[3])
    )
    pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    with pytest.warns(UserWarning, match="None"):
        stored = mg_envs.to_minari(game, data, "ring/uniform-v0")
    assert stored[0].truncations.tolist() == [False, False, False, True]
    assert stored.recover_environment().unwrapped.game.discount == 0.9


@pytest.mark.parametrize("loaded", [False, True])
def test_a_model_trains_and_is_scored_exactly(tmp_path, loaded):
    sb3 = pytest.importorskip("stable_baselines3")
    env = mg_agents.SB3VecEnv("Ring-v0", 2, opponent="nash", max_episode_steps=3)
    scores = mg_agents.ExploitabilityCallback()
    model = sb3.A2C("MlpPolicy", env, gamma=0.9, seed=0, device="cpu").learn(40, callback=scores)
    if loaded:
        model.save(tmp_path / "model")
        model = sb3.A2C.load(tmp_path / "model", env=env, device="cpu")
    last, value = scores.history[-1], solve(env.game).value
    assert mg_agents.exploitability(env, model) == pytest.approx(last.exploitability)
    assert value - last.exploitability <= last.expected_return < value
    gym.make("mg_envs/Ring-v0", player="min").unwrapped.set_opponent(model)
    env.reset()
    infos = [env.step(np.zeros(2, int))[3][0] for _ in range(3)]
    assert [info["TimeLimit.truncated"] for info in infos] == [False, False, True]


def test_openspiel_imports_lose_their_limit_on_moves():
    pytest.importorskip("pyspiel")
    repeated = "repeated_game(stage_game=matrix_rps(),num_repetitions=3)"
    game = mg_envs.from_openspiel(repeated, **OPEN)
    rock, paper = (mg_envs.TabularPolicy(np.tile(row, (game.n_states, 1))) for row in np.eye(3)[:2])
    assert mg_envs.policy_value(game, (paper, rock)) == pytest.approx(10)
    game = mg_envs.from_openspiel(repeated, discount=0.5)
    assert mg_envs.policy_value(game, (paper, rock)) == pytest.approx(1.75)
    endless = mg_envs.from_openspiel("markov_soccer", horizon=None, discount=0.5)
    long = mg_envs.from_openspiel("markov_soccer(horizon=40)", discount=0.5)
    np.testing.assert_allclose(solve(endless).values[:2], solve(long).values[0, :2], atol=1e-7)
    assert solve(mg_envs.from_openspiel("nim(pile_sizes=1;2)", horizon=None)).value > 0.999
    for short in ("markov_soccer(horizon=4)", "oshi_zumo(coins=4,size=2,horizon=2)"):
        with pytest.raises(ValueError, match=r"longer horizon|cannot be open-ended"):
            mg_envs.from_openspiel(short, **OPEN)


def test_a_sweep_file_can_ask_for_an_open_ended_game(tmp_path):
    from mg_agents.experiments.sweep import Sweep
    from mg_agents.experiments.trial import execute

    (tmp_path / "sweep.toml").write_text(
        'agents = "PlugInMinimax"\nepisodes = 300\nseeds = 1\n[[games]]\n'
        'name = "RandomTabular-v0"\narguments = { horizon = "none", discount = 0.9 }'
    )
    (run,) = Sweep.load(tmp_path / "sweep.toml").runs()
    record = execute(run)
    assert record.error is None, record.error
    assert record.figures[0]["env_steps"] == 300 * 66
    assert record.figures[0]["gap"] < 0.1 * record.figures[0]["uniform_gap"]


def test_a_longer_step_limit_holds_in_a_match_and_against_a_function():
    game = mg_envs.TabularGame(np.ones((1, 1, 1)), np.ones((1, 1, 1, 1)), discount=0.5)
    assert mg_envs.play(game, "uniform", 1, max_steps=200, discount=1).mean == 200
    env = gym.make("mg_envs/Ring-v0", opponent=lambda _: 0, max_episode_steps=200)
    env.reset(seed=0)
    assert [env.step(0)[3] for _ in range(200)] == [False] * 199 + [True]
