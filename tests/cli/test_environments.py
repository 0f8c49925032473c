import sys

import pytest
from third_party import Nim

import mg_envs
from mg_agents.cli import main

MODULE = """
import mg_envs
from third_party import Duel, Nim

def soccer():
    return mg_envs.make_game("Soccer-v0", horizon=2)

def generous():
    env = Duel()
    env.bonus = 1
    return env

class Breaking(Nim):
    episodes = 0

    def reset(self, seed=None, options=None):
        super().reset()
        self.episodes += 1

    def observe(self, agent):
        return 99 if self.episodes > 5 else self.left
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "my_games.py").write_text(MODULE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    yield
    sys.modules.pop("my_games", None)


def run(line):
    return main(line.split())


def test_a_function_in_the_current_folder_is_recorded_and_fitted(capsys):
    assert run("record my_games:Nim --set stones=7 --episodes 600 --seed 0 --out nim.parquet") == 0
    assert run("fit nim.parquet --game my_games:Nim --set stones=7 --out nim.npz") == 0
    assert "As max, against random moves: Mean return 1 " in capsys.readouterr().out
    policies = mg_envs.PolicyPair.load("nim.npz")
    assert mg_envs.play(Nim(7), (policies, "uniform"), 50, seed=0).mean == 1
    assert run("record my_games:Nim --set stones=7 --episodes 9 --strategy nim.npz --out b") == 0
    assert mg_envs.Dataset.load("b").rewards.sum() == 9


def test_a_module_that_a_file_names_is_never_imported():
    data = mg_envs.collect(Nim(5), 50, seed=0)
    for name, stored in (("sides", data), ("own", mg_envs.collect(mg_envs.make("Matrix-v0"), 50))):
        stored.changed(provenance={**stored.provenance, "game": "my_games:Nim"}).save(name)
        assert run(f"fit {name} --agent plug-in") == 0
    assert "my_games" not in sys.modules


def test_simulators_finite_games_shards_and_scores_are_recorded():
    assert run("record ContinuousPursuit-v0 --episodes 4 --shard-episodes 2 --out chase") == 0
    first, second = mg_envs.Shards("chase")
    assert (first.states[0] != second.states[0]).any()
    assert run("record my_games:soccer --episodes 5 --behaviour nash --out soccer.csv") == 0
    assert run("record my_games:generous --episodes 5 --score min --out duel.parquet") == 0


def test_an_environment_that_breaks_keeps_its_episodes(capsys):
    assert run("record my_games:Breaking --out nim.parquet") == 1
    assert "nim-partial-1.parquet" in capsys.readouterr().err
    assert mg_envs.Dataset.load("nim-partial-1.parquet").terminal.sum() == 5


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("record no_such_module:env --out a", "cannot be imported"),
        ("record my_games:nim --out a", "cannot be imported"),
        ("record builtins:dict --out a", "returned a dict"),
        ("record my_games:Nim --set stone=3 --out a", "stone"),
        ("record my_games:generous --out a", "--score"),
        ("record my_games:Nim --out a.csv", ".parquet"),
        ("solve my_games:Nim", "is a simulator"),
        ("fit nim --game my_games:Duel", "another game"),
        ("fit nim --out a.csv", ".npz"),
        ("fit nim --delta 0.2", "--delta does not apply"),
    ],
)
def test_bad_input_gets_one_message(line, message, capsys):
    mg_envs.collect(Nim(), 5).save("nim")
    assert run(line) == 1
    assert message in capsys.readouterr().err
