import pytest

import mg_envs
from mg_agents import KernelCCEVTR
from mg_agents.cli import main
from mg_agents.experiments.regret import RegretMeter, measure_regret

LEARN = ["learn", "LinearMixture-v0", "--episodes", "50"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_it_prints_the_exact_gap_and_regret_and_saves_the_policies(tmp_path, capsys):
    assert main(LEARN) == 0
    env, folder = mg_envs.make("LinearMixture-v0"), tmp_path / "learn-LinearMixture-v0"
    gap = mg_envs.duality_gap(env, mg_envs.PolicyPair.load(folder / "policies.npz"))
    regret = measure_regret(KernelCCEVTR(env, seed=0), env, 50).regret[-1]
    printed = capsys.readouterr().out
    assert f"{gap:.4f}" in printed
    assert f"{regret:.4f}" in printed
    assert "--agent ActiveMinimax" in printed
    assert (folder / "learning.png").read_bytes().startswith(b"\x89PNG")


def test_an_earlier_run_is_never_replaced(tmp_path, capsys):
    earlier = tmp_path / "learn-LinearMixture-v0"
    earlier.mkdir()
    (earlier / "policies.npz").write_text("mine")
    assert main([*LEARN, "--out", str(earlier)]) == 1
    assert "--resume" in capsys.readouterr().err
    assert main(LEARN) == 0
    assert (tmp_path / "learn-LinearMixture-v0-2" / "policies.npz").exists()
    assert (earlier / "policies.npz").read_text() == "mine"


def test_an_interrupted_run_is_saved_and_resumes(monkeypatch):
    def interrupt(meter, report):
        if report.episode == 19:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(RegretMeter, "__call__", interrupt)
        assert main([*LEARN, "--out", "run"]) == 130
    assert main([*LEARN, "--out", "run", "--resume"]) == 0
    env = mg_envs.make("LinearMixture-v0")
    resumed, unbroken = KernelCCEVTR.load("run/checkpoint.npz", env), KernelCCEVTR(env, seed=0)
    assert resumed.history.upper.tolist() == unbroken.learn(70).history.upper.tolist()


def test_an_unsuitable_game_leaves_nothing_behind(tmp_path, capsys):
    assert main(["learn", "ContinuousLinear-v0"]) == 1
    assert "states are continuous" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_continuous_mixture_is_measured_on_its_reference_grid(capsys):
    command = ["learn", "ContinuousMixture-v0", "--set", "horizon=2", "--episodes", "5"]
    assert main([*command, "--out", "run"]) == main([*command, "--out", "run", "--resume"]) == 0
    truth = mg_envs.make("ContinuousMixture-v0", horizon=2).reference()
    gap = mg_envs.duality_gap(truth, mg_envs.PolicyPair.load("run/policies.npz"))
    assert f"{gap:.4f}" in capsys.readouterr().out


def test_hidden_rewards_reach_the_agent_and_its_checkpoint(capsys):
    command = ["learn", "Inspection-v0", "--episodes", "40", "--out", "run"]
    assert main([*command, "--hide-rewards"]) == 0
    assert "told rewards, no data" in capsys.readouterr().out
    assert main([*command, "--resume"]) == 1
    assert "rewards hidden" in capsys.readouterr().err
    assert main([*command, "--resume", "--hide-rewards"]) == 0
