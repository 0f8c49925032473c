"""NashDQN against exact solutions, and against games that are solved by hand."""

import subprocess
import sys
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import BaseParallelWrapper
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

import mg_agents
import mg_envs
from mg_agents import NashDQN
from mg_agents.cli import main
from mg_agents.estimators.q_network import DivergenceError, QNetwork
from mg_agents.experiments.sweep import Sweep
from mg_agents.experiments.trial import execute

SMALL = {"batch_size": 64, "policy_kwargs": {"net_arch": [32]}, "tau": 0.2}


def small(env, seed=0, **options):
    rate = {"learning_rate": lambda remaining: 0.02 * remaining}
    return NashDQN("MlpPolicy", env, seed, **SMALL | rate | options)


def weights(model):
    return model.policy.parameters_to_vector()


def goofspiel():
    return mg_envs.make("Goofspiel-v0", n_cards=3, order="descending")


@pytest.fixture(scope="module")
def trained():
    scores = mg_agents.ExploitabilityCallback(every=10**6)
    return small(goofspiel(), gradient_steps=5).learn(8192, scores), scores


class Duel(ParallelEnv):
    """One move each. In round 1 the second player's last action is illegal, which changes the mix.

    The first player's actions count from 5, the masks are in the infos, and each sees its own way.
    """

    metadata, possible_agents = {"name": "duel"}, ("red", "blue")
    payoffs = np.array([[3.0, 0.0, 1.0], [0.0, 1.0, -2.0]])
    mixes = ((3 / 4, 1 / 4), (1 / 4, 3 / 4))

    def __init__(self, kind=np.int64):
        self.kind, self.steps = kind, 0

    def observation_space(self, agent):
        return spaces.Discrete(2) if agent == "red" else spaces.Box(-1, 1, (3,), self.kind)

    def action_space(self, agent):
        return spaces.Discrete(2, start=5) if agent == "red" else spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        if seed is not None or not self.steps:
            self.rng = np.random.default_rng(seed)
        self.agents, self.round = list(self.possible_agents), int(self.rng.integers(2))
        return self.seen(), {"red": {}, "blue": {"action_mask": [1, 1, 1 - self.round]}}

    def seen(self):
        return {"red": self.round, "blue": np.full(3, -self.round, self.kind)}

    def step(self, actions):
        won, both = self.payoffs[actions["red"] - 5, actions["blue"]], self.possible_agents
        self.agents, self.steps = [], self.steps + 1
        ends = dict.fromkeys(both, True), dict.fromkeys(both, False)
        return self.seen(), {"red": won, "blue": -won}, *ends, {}


class Nim(AECEnv):
    """Take one or two from a heap, and win with the last. The winner leaves a multiple of three."""

    metadata, possible_agents = {"name": "nim"}, ("first", "second")

    def observation_space(self, agent):
        return spaces.Dict(observation=spaces.Discrete(8), action_mask=spaces.MultiBinary(2))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.heap = list(self.possible_agents), "first", 7
        self.terminations = self.truncations = dict.fromkeys(self.agents, False)
        self.rewards, self.infos = dict.fromkeys(self.agents, 0), {a: {} for a in self.agents}

    def observe(self, agent):
        return {"observation": self.heap, "action_mask": np.int8([1, self.heap > 1])}

    def step(self, action):
        mover, self.heap = self.agent_selection, self.heap - 1 - action
        self.agent_selection = "second" if mover == "first" else "first"
        if self.heap == 0:
            self.rewards = {mover: 1, self.agent_selection: -1}
            self.terminations = dict.fromkeys(self.agents, True)


class Recoded(BaseParallelWrapper):
    """Shows the observations of one of our games as something else."""

    def __init__(self, env, space, change):
        super().__init__(env)
        self.space, self.change = space, change

    def observation_space(self, agent):
        return self.space

    def reset(self, seed=None, options=None):
        seen, infos = self.env.reset(seed=seed)
        return {agent: self.change(own) for agent, own in seen.items()}, infos

    def step(self, actions):
        seen, *rest = self.env.step(actions)
        return {agent: self.change(own) for agent, own in seen.items()}, *rest


def test_it_nears_the_equilibrium_of_a_game_with_masks(trained):
    model, scores = trained
    env, gap = goofspiel(), mg_envs.duality_gap(goofspiel(), model)
    uniform = mg_envs.duality_gap(env, mg_envs.uniform_policies(env.game))
    assert gap < 0.05 * uniform
    assert [s.exploitability for s in scores.history] == pytest.approx([uniform, gap])
    assert sum(mg_agents.exploitability(env, model, p) for p in ("max", "min")) == pytest.approx(
        gap
    )
    assert mg_envs.play(env, (model, "uniform"), 300, seed=0).low > 0


def test_predict_gives_legal_pairs_to_stable_baselines(trained):
    env = gym.make("mg_envs/Goofspiel-v0", n_cards=3, order="descending", player="both")
    seen, info = env.reset(seed=0)
    seen, *_, info = env.step(5)
    assert info["action_mask"][trained[0].predict(np.tile(seen, (50, 1)))[0]].all()
    assert abs(evaluate_policy(trained[0], Monitor(env), 20)[0]) < 1


@pytest.mark.parametrize("size", [1e-4, 1e4])
def test_mixing_survives_any_size_of_reward_and_deterministic(size):
    game = mg_envs.TabularGame(size * Duel.payoffs[None, :, :2], np.ones((1, 2, 2, 1)), horizon=1)
    model = small(game, gradient_steps=40)
    untrained = model.policies.max
    model.learn(640)
    assert untrained.probabilities(0, [0]).tolist() == [[0.5, 0.5]]
    assert model.policies.max.probabilities(0, [0])[0] == pytest.approx(Duel.mixes[1], abs=0.02)
    seen = np.tile(mg_envs.GameEnv(game).reset()[0]["player_0"], (2000, 1))
    played, _ = model.predict(seen, deterministic=True, player="max")
    assert played.mean() == pytest.approx(0.75, abs=0.05)


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize(("horizon", "value"), [(None, 2.0), (2, 1.5)])
def test_the_discount_counts_and_a_cut_is_no_end(horizon, value, wrapped):
    game = mg_envs.TabularGame(
        np.ones((1, 1, 1)), np.ones((1, 1, 1, 1)), horizon=horizon, discount=0.5
    )
    env = mg_envs.GameEnv(game, max_cycles=2)
    env = Recoded(env, spaces.Box(0, 9, (1,)), lambda seen: 9 * seen[2:3]) if wrapped else env
    model = small(env, n_envs=2, gradient_steps=25).learn(20)
    critic, sight = model.policy.q_net_target, model.policy.sight
    q = critic.matrices(sight.shown(model.get_env().reset(), 0))
    assert q == pytest.approx(value, abs=0.03)


def check_duel(model):
    red, blue = model.policies
    assert red.probabilities(0, np.eye(2)) == pytest.approx(np.array(Duel.mixes), abs=0.03)
    expected = np.array([[0, 3 / 4, 1 / 4], [1 / 4, 3 / 4, 0]])
    assert blue.probabilities(0, [[0, 0, 0], [-1, -1, -1]]) == pytest.approx(expected, abs=0.03)


def test_each_player_mixes_from_its_own_view_without_the_others_mask():
    env = Duel()
    model = small(env).learn(500)
    assert env.steps == 500  # The given environment is the one that is played.
    check_duel(model)
    assert set(model.policies.max.predict(np.ones(99, int))[0]) == {5, 6}
    assert model.predict([0, 0, 0], player="min", action_masks=[0, 1, 0])[0] == 1
    with pytest.raises(ValueError, match='pass player="max"'):
        model.predict(0)


@pytest.mark.parametrize("kind", [np.int64, np.float32])
def test_it_starts_from_a_dataset_of_anyones_environment(kind):
    model = small(Duel(kind)).warm_start(mg_envs.collect(Duel(kind), 200, seed=0), 300)
    check_duel(model)
    with pytest.raises(ValueError, match="observations of duel"):
        model.warm_start(mg_envs.collect(Nim(), 2, seed=0))


@pytest.mark.parametrize("offline", [False, True])
def test_it_finds_the_winning_moves_of_a_game_of_turns(offline):
    model = small(Nim)
    model.warm_start(mg_envs.collect(Nim(), 100, seed=0)) if offline else model.learn(600)
    for player, heap in ("max", 7), ("min", 5), ("max", 4), ("min", 2), ("max", 2), ("max", 1):
        seen = {"observation": heap, "action_mask": np.int8([1, heap > 1])}
        assert 1 + model.policies[player].predict(seen)[0] == heap % 3
    assert mg_envs.play(Nim(), (model, "uniform"), 20, seed=0).mean == 1


@pytest.mark.parametrize("offline", [False, True])
def test_a_stated_horizon_ends_play_and_shows_the_step(offline):
    class Saving(Duel):
        """Red takes 1, or invests to be paid 3 a step later, which is too late at the last step."""

        def seen(self):
            return {"red": self.round, "blue": np.full(3, self.round)}

        def reset(self, seed=None, options=None):
            self.agents, self.round = list(self.possible_agents), 0
            return self.seen(), {}

        def step(self, actions):
            won, self.round = 3 * self.round + (actions["red"] == 5), int(actions["red"] == 6)
            going = dict.fromkeys(self.agents, False)
            return self.seen(), {"red": won, "blue": -won}, going, going, {}

    model = small(Saving, horizon=3)
    data = mg_envs.collect(Saving(), 100, seed=0, max_steps=3)
    model.warm_start(data) if offline else model.learn(400)
    assert [model.predict(0, player="max", step=step)[0] for step in range(3)] == [6, 6, 5]
    assert mg_envs.play(Saving(), model, 2, max_steps=3).mean == 7
    with pytest.raises(ValueError, match="Pass step="):
        model.predict(0, player="max")


def test_it_starts_from_a_dataset_of_ours():
    env = goofspiel()
    model = small(env).warm_start(mg_envs.collect(env, 500, seed=0), 400)
    assert mg_envs.duality_gap(env, model) < 0.15
    with pytest.raises(ValueError, match="another game"):
        model.warm_start(mg_envs.collect(mg_envs.make("Matrix-v0"), 5, seed=0))
    changing = mg_envs.make("RandomTabular-v0")
    with pytest.raises(ValueError, match="no steps"):
        small(changing).warm_start(replace(mg_envs.collect(changing, 5, seed=0), steps=None))


@pytest.mark.parametrize("make", [goofspiel, Duel])
def test_a_seed_repeats_whatever_else_draws(make):
    models = [small(make, seed, gradient_steps=2) for seed in (1, 1, 2)]
    first, same, other = (weights(model.learn(320)) for model in models)
    assert np.array_equal(first, same)
    assert not np.array_equal(first, other)


def test_a_saved_model_plays_the_same_and_goes_on(trained, tmp_path):
    model, env = trained[0], goofspiel()
    model.save(tmp_path / "model", include=["replay_buffer"])
    assert (tmp_path / "model.zip").stat().st_size < 2e6
    alone, again = NashDQN.load(tmp_path / "model"), NashDQN.load(tmp_path / "model", env)
    assert np.array_equal(weights(alone), weights(model))
    assert mg_envs.duality_gap(env, alone) == mg_envs.duality_gap(env, model)
    again.learn(128, reset_num_timesteps=False)
    assert (again.num_timesteps, again.replay_buffer.size()) == (8320, 65)
    assert not np.array_equal(weights(again), weights(model))
    NashDQN.load(tmp_path / "model", env, n_envs=3).learn(3)
    with pytest.raises(ValueError, match="no environment"):
        alone.learn(1)
    with pytest.raises(ValueError, match="other observations"):
        NashDQN.load(tmp_path / "model", mg_envs.make("Goofspiel-v0", n_cards=3))


@pytest.mark.parametrize("rate", [1e3, 1e38])
def test_divergence_stops_it_with_the_last_good_weights(trained, tmp_path, rate):
    trained[0].save(tmp_path / "model")
    model = NashDQN.load(tmp_path / "model", goofspiel(), learning_rate=rate)
    with pytest.raises(DivergenceError, match="lower learning_rate"):
        model.learn(640)
    assert np.array_equal(weights(model), weights(trained[0]))


def test_a_larger_reward_changes_no_value():
    network, inputs = QNetwork(3, (2, 2), [8]), torch.rand(5, 3)
    network.cover(0.5)
    torch.nn.init.normal_(network.head.weight)
    before = network(inputs)
    network.cover(-40.0)
    assert network.unit == 40
    torch.testing.assert_close(network(inputs), before)


def test_it_goes_on_in_step_after_a_callback_stops_it():
    class Stop(BaseCallback):
        def _on_step(self):
            return self.n_calls < 3

    model = small(Nim(), gradient_steps=0).learn(100, Stop())
    assert model.num_timesteps == 3
    model.learn(1, reset_num_timesteps=False)
    assert model.replay_buffer.observations["seen"][2].argmax() == 7


def test_wrappers_are_played_and_scored_only_if_they_keep_the_observations():
    plain = small(BaseParallelWrapper(goofspiel()), gradient_steps=1).learn(20)
    assert mg_envs.duality_gap(goofspiel(), plain) > 0
    env = goofspiel()
    flipped = Recoded(env, env.observation_space("player_0"), lambda seen: 1 - seen)
    model = small(flipped, gradient_steps=1).learn(20)
    assert len(mg_envs.play(flipped, model, 3, seed=0).returns) == 3
    with pytest.raises(ValueError, match="If a wrapper changed them"):
        mg_envs.duality_gap(env, model)


def test_feature_extractors_get_one_players_image():
    class Brightness(BaseFeaturesExtractor):
        def forward(self, images):
            assert images.shape[1:] == (3, 36, 36)
            return images.mean(dim=(2, 3))

    image = np.full((36, 36, 3), 255, np.uint8)
    env = Recoded(
        mg_envs.make("Matrix-v0"), spaces.Box(0, 255, image.shape, np.uint8), lambda _: image
    )
    own = {"features_extractor_class": Brightness, "features_extractor_kwargs": {"features_dim": 3}}
    for policy, options in ("CnnPolicy", {}), ("MlpPolicy", own):
        model = NashDQN(policy, env, 0, batch_size=2, gradient_steps=1, policy_kwargs=options)
        assert model.learn(2).predict(image, player="max")[0] in env.action_space("player_0")


def test_hidden_information_is_reported():
    class Blind(Duel):
        def seen(self):
            return super().seen() | {"red": 0}

    with pytest.warns(UserWarning, match="whole state"):
        small(Blind(), gradient_steps=0).learn(30)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policy": "mlp"}, "Did you mean 'MlpPolicy'"),
        ({"policy": "CnnPolicy"}, "needs uint8 images"),
        ({"env": gym.make("CartPole-v1")}, "plays both sides"),
        ({"env": lambda one=Duel(): one}, "one environment twice"),  # noqa: B008
        ({"device": "nowhere"}, "cannot use device"),
        ({"gamma": 1.5}, "from 0 to 1"),
        ({"batch_size": 0}, "batch_size is 0"),
        ({"buffer_size": 10**13}, "smaller buffer_size"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        NashDQN(**{"policy": "MlpPolicy", "env": "Matrix-v0"} | options)


def test_a_missing_extra_gives_its_command():
    script = "import sys, mg_agents; sys.modules['torch'] = None; mg_agents.NashDQN"
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install ".[sb3]"' in ran.stderr


@pytest.mark.parametrize("name", ["NashDQN", NashDQN])
def test_a_sweep_counts_its_episodes(name):
    agent = {"name": name, "arguments": SMALL | {"n_envs": 4, "gradient_steps": 1}}
    (run,) = Sweep(games="Goofspiel-v0", agents=agent, episodes=[8, 20], seeds=1).runs()
    record = execute(run)
    assert record.error is None
    assert [(f["env_episodes"], f["env_steps"]) for f in record.figures] == [(8, 32), (20, 80)]


def test_the_command_saves_and_resumes(tmp_path, capsys):
    command = ["learn", "Matrix-v0", "--agent", "NashDQN", "--out", str(tmp_path)]
    assert main([*command, "--steps", "64"]) == 0
    assert main([*command, "--steps", "64"]) == 1
    assert "already holds" in capsys.readouterr().err
    assert main([*command, "--episodes", "64", "--resume"]) == 0
    model, env = NashDQN.load(tmp_path / "checkpoint.zip"), mg_envs.make("Matrix-v0")
    assert (model.num_timesteps, model.replay_buffer.size()) == (256, 2)
    saved = mg_envs.PolicyPair.load(tmp_path / "policies.npz")
    assert mg_envs.duality_gap(env, saved) == pytest.approx(mg_envs.duality_gap(env, model))


def test_unseeded_copies_of_an_environment_play_different_episodes():
    env = Duel()
    env.steps, env.rng = 1, np.random.default_rng(0)  # It now keeps its generator unless seeded.
    seen = small(env, seed=None, n_envs=40).get_env().reset()["seen"]
    assert len(np.unique(seen, axis=0)) == 2


def test_the_saved_buffer_survives_another_number_of_copies(tmp_path):
    def rows(model):
        buffer = model.replay_buffer
        now, cells, rewards, _, ended = buffer.rows(np.arange(buffer.size() * buffer.n_envs))
        return sorted(np.column_stack([now["seen"][:, 0], cells, rewards, ended]).tolist())

    model = small(goofspiel(), n_envs=4, gradient_steps=0, buffer_size=24).learn(40)
    model.save(tmp_path / "model", include=["replay_buffer"])
    assert rows(NashDQN.load(tmp_path / "model", goofspiel(), n_envs=3)) == rows(model)


def test_set_random_seed_repeats_the_predictions():
    seen, played = np.tile(goofspiel().reset()[0]["player_0"], (200, 1)), []
    model = small(goofspiel())
    for seed in (1, 1, 2):
        model.set_random_seed(seed)
        played.append(model.predict(seen)[0].tolist())
    assert played[0] == played[1] != played[2]


def test_the_callback_says_what_to_use_where_there_is_no_exact_score():
    with pytest.raises(TypeError, match="estimate_exploitability"):
        small(Duel).learn(16, mg_agents.ExploitabilityCallback())
