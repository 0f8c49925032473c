"""Making, stepping and recording environments, beside OpenSpiel, Stable-Baselines3 and Minari.

OpenSpiel's soccer has other rules on the same 4 x 5 pitch, so only its speed is compared.
Our environments must give the exact value of uniform play, and the recorders every step.
"""

import os
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import gymnasium as gym
import minari
import numpy as np
import pettingzoo
import pyspiel
from open_spiel.python import rl_environment
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

import mg_agents
import mg_envs
from benchmarks.harness import Row, duration, report, seconds, side_by_side, speedup

STEPS = 20_000
COPIES = 4096
PEER_GAME = "markov_soccer(horizon=20)"
MOVES = np.random.default_rng(0).integers(5, size=(STEPS, 2)).tolist()
GAMES = {
    "soccer, H=100": ("Soccer-v0", {"horizon": 100}),
    "pursuit, 104,976 states": ("Pursuit-v0", {"size": 18}),
    "linear, d=500, H=100": ("RandomLinear-v0", {"dimension": 500, "horizon": 100}),
}


def parallel_steps(env):
    env.reset(seed=0)
    for a, b in MOVES:
        if env.step({"player_0": a, "player_1": b})[2]["player_0"]:
            env.reset()


def single_steps(env, steps=STEPS):
    env.reset(seed=0)
    for a, _ in MOVES[:steps]:
        if env.step(a % 4)[2]:  # the linear game has four actions
            env.reset()


def aec_steps(env):
    env.reset(seed=0)
    for pair in MOVES:
        if env.last()[2]:
            env.reset()
        for action in pair:
            env.step(action)


def vector_steps(envs, batches):
    """Step through the batches of actions, and return how many steps were not autoresets."""
    envs.reset(seed=0)
    return sum(np.count_nonzero(envs.step(actions)[4]["max_action"] >= 0) for actions in batches)


def rl_environment_steps(env):
    env.reset()
    for pair in MOVES:
        if env.step(pair).last():
            env.reset()


def pyspiel_steps(game):
    """Step the bare C++ state, with no observation or reward read."""
    state = game.new_initial_state()
    for pair in MOVES:
        while not state.is_simultaneous_node():
            if state.is_terminal():
                state = game.new_initial_state()
            else:
                state.apply_action(pair[0] & 1)
        state.apply_actions(pair)


def check_value(game, data):
    """Refuse a recording of uniform play whose rewards are not those of the exact values."""
    returns = np.bincount(data.episodes, data.rewards)
    error = returns.mean() - mg_envs.policy_value(game, mg_envs.uniform_policies(game))
    if abs(error) > 5 * returns.std() / np.sqrt(len(returns)):
        raise AssertionError(f"The mean return is off by {error:.3g}.")


def overhead(job, recorded, bare, at_most=None):
    return Row(
        job, recorded / bare, at_most=at_most, detail=f"{duration(recorded)} v {duration(bare)}"
    )


def parallel_rows(folder):
    env, peer = mg_envs.make("Soccer-v0"), rl_environment.Environment(pyspiel.load_game(PEER_GAME))
    aec = pettingzoo.make("aec", "mg_envs/Soccer-v0")
    by_turns, ours, recorded, theirs = side_by_side(
        lambda: aec_steps(aec),
        lambda: parallel_steps(env),
        lambda: parallel_steps(mg_envs.RecordEpisodes(env)),
        lambda: rl_environment_steps(peer),
    )
    recorder = mg_envs.RecordEpisodes(env)
    parallel_steps(recorder)
    data = recorder.dataset()
    np.testing.assert_array_equal(np.column_stack([data.max_actions, data.min_actions]), MOVES)
    check_value(env.game, data)
    data.save(folder / "play.parquet")
    size = (folder / "play.parquet").stat().st_size / len(data)
    return [
        speedup("ParallelEnv.step v rl_environment", ours / STEPS, theirs / STEPS, at_least=5),
        speedup("AEC env, both turns v rl_environment", by_turns / STEPS, theirs / STEPS),
        overhead("RecordEpisodes over the parallel env", recorded / STEPS, ours / STEPS, 1.5),
        Row("stored size", size, "bytes a step", at_most=10),
    ]


def vector_rows():
    envs, peer = gym.make_vec("mg_envs/Soccer-v0", COPIES), pyspiel.load_game(PEER_GAME)
    batches = np.random.default_rng(0).integers(5, size=(100, COPIES))
    recorder = mg_envs.RecordEpisodes(envs)
    steps, data = vector_steps(recorder, batches), recorder.dataset()
    np.testing.assert_equal(len(data), steps)
    check_value(envs.game, data[data.episodes < COPIES])
    facing = gym.make_vec("mg_envs/Soccer-v0", COPIES, opponent="nash")
    facing_steps = vector_steps(facing, batches)
    against_nash, ours, recorded, theirs = side_by_side(
        lambda: vector_steps(facing, batches),
        lambda: vector_steps(envs, batches),
        lambda: vector_steps(mg_envs.RecordEpisodes(envs), batches),
        lambda: pyspiel_steps(peer),
    )
    return [
        speedup(f"vector env of {COPIES:,} v pyspiel", ours / steps, theirs / STEPS, at_least=20),
        speedup("the same against the Nash policy", against_nash / facing_steps, theirs / STEPS),
        overhead("RecordEpisodes over the vector env", recorded / steps, ours / steps, 1.5),
    ]


def single_rows(folder, steps=2000):
    env = gym.make("mg_envs/Soccer-v0")
    with mock.patch.dict(os.environ, MINARI_DATASETS_PATH=str(folder)), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about the author's name and address
        collector = minari.DataCollector(env)
        single_steps(collector, steps)
        stored = collector.create_dataset("soccer-v0")
        size = sum(file.stat().st_size for file in (folder / "soccer-v0").rglob("*.hdf5"))
        bare, recorded, theirs = side_by_side(
            lambda: single_steps(env, steps),
            lambda: single_steps(mg_envs.RecordEpisodes(env), steps),
            lambda: single_steps(collector, steps),
            repeats=3,
        )
        collector.close()
    return [
        overhead("RecordEpisodes over the Gymnasium env", recorded / steps, bare / steps, 1.5),
        overhead("Minari's DataCollector over the same", theirs / steps, bare / steps),
        Row("Minari's stored size", size / stored.total_steps, "bytes a step"),
    ]


def sb3_row(n):
    game, batches = mg_envs.make_game("Soccer-v0"), np.array(MOVES).reshape(-1, n)[:200]

    def play(envs):
        envs.reset()
        for actions in batches:
            envs.step(actions)

    native, dummy = mg_agents.SB3VecEnv(game, n), DummyVecEnv([lambda: mg_envs.GymEnv(game)] * n)
    ours, theirs = side_by_side(lambda: play(native), lambda: play(dummy), repeats=3)
    return speedup(f"SB3VecEnv of {n} v DummyVecEnv", ours / batches.size, theirs / batches.size)


def game_rows(name, id, arguments):
    """Time what a user of one game waits for. OpenSpiel's soccer is the yardstick for a step."""
    making = seconds(lambda: mg_envs.make(id, **arguments), repeats=2)
    env = gym.make(f"mg_envs/{id}", **arguments)
    again = seconds(lambda: gym.make(f"mg_envs/{id}", **arguments))
    peer = rl_environment.Environment(pyspiel.load_game(PEER_GAME))
    step, peer_step = side_by_side(
        lambda: single_steps(env), lambda: rl_environment_steps(peer), repeats=3
    )
    model, states = PPO("MlpPolicy", env, device="cpu"), env.game.states_at(1)
    policy, seen = mg_agents.SB3Policy(model, env), env.game.observer.batch(1, states)
    likeliest = model.predict(seen, deterministic=True)[0]
    rows = policy.probabilities(1, states)
    np.testing.assert_allclose(rows[np.arange(len(rows)), likeliest], rows.max(axis=1), atol=1e-6)
    asked, predicted = side_by_side(
        lambda: policy.probabilities(1, states), lambda: model.predict(seen), repeats=3
    )
    return [
        Row(f"{name}: make", 1e3 * making, "ms", detail=f"a further copy {duration(again)}"),
        speedup(f"{name}: gym step v rl_environment", step / STEPS, peer_step / STEPS),
        speedup(f"{name}: SB3Policy v predict", asked / len(states), predicted / len(states)),
    ]


def run() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        rows = [*parallel_rows(Path(folder)), *vector_rows(), *single_rows(Path(folder))]
    rows += map(sb3_row, (1, 8, 1000))
    return rows + [row for name, game in GAMES.items() for row in game_rows(name, *game)]


if __name__ == "__main__":
    report(run())
