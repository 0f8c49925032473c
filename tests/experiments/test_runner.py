import importlib
import json
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import mg_agents
import mg_envs
from mg_agents.cli import main
from mg_agents.experiments import sweep as sweep_module
from mg_agents.experiments.results import Results
from mg_agents.experiments.runner import run_sweep
from mg_agents.experiments.sweep import Sweep

FIXTURES = Path(__file__).parents[1] / "fixtures"
GAME = {"name": "RandomTabular-v0", "arguments": {"n_states": 3, "horizon": 2}}


def sweep_of(*agents, **settings):
    return Sweep(**{"games": GAME, "agents": agents, "episodes": 10, "seeds": 3, **settings})


def numbers(results):
    return results.table.drop_columns(["seconds", "versions"]).to_pylist()


def wait_until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_serial_parallel_and_dask_runs_agree(own, tmp_path):
    from distributed import LocalCluster

    agents = ["PMVI", "OptimisticMinimaxVI", own.agent()]
    measure = f"{own.module}:context"
    sweep = sweep_of(*agents, games=[GAME, "RandomLinear-v0"], episodes=[5, 20], measures=measure)
    with threadpool_limits(2):
        serial = run_sweep(sweep, tmp_path / "serial.parquet", workers=1)
        assert max(pool["num_threads"] for pool in threadpool_info()) == 2
    parallel = run_sweep(sweep, tmp_path / "parallel.parquet", workers=2)
    with LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=str(tmp_path),
    ) as cluster:
        dask = run_sweep(sweep, tmp_path / "dask.parquet", scheduler=cluster.scheduler_address)
    assert (len(serial), len(serial.failures)) == (2 * 3 * 2 * 3, 0)
    assert numbers(serial) == numbers(parallel) == numbers(dask)
    assert set(serial["threads"]) == {1}


def test_a_killed_sweep_resumes_without_losing_or_repeating_runs(own, tmp_path):
    file, out = tmp_path / "sweep.toml", tmp_path / "out.parquet"
    file.write_text(
        f'games = "RandomTabular-v0"\nepisodes = 10\nseeds = 12\n'
        f'agents = [{{name = "{own.module}:Guesser", arguments = {{trouble = "hang"}}}}]'
    )
    own.trouble.touch()
    command = [sys.executable, "-m", "mg_agents.cli", "run", file, "--out", out, "--workers", "2"]
    with subprocess.Popen(command) as process:
        try:
            wait_until(lambda: len(list(tmp_path.glob("hanging-*"))) == 2 or process.poll())
            assert process.poll() is None
            time.sleep(1)
            workers = [psutil.Process(int(p.name[8:])) for p in tmp_path.glob("hanging-*")]
            with pytest.raises(ValueError, match="Another run is writing"):
                run_sweep(Sweep.load(file), out)
        finally:
            process.send_signal(signal.SIGKILL)
    wait_until(lambda: all(not w.is_running() or w.status() == "zombie" for w in workers))
    assert 4 <= len(own.fits) < 12
    own.trouble.unlink()

    resumed = run_sweep(Sweep.load(file), out, workers=1)
    assert len(own.fits) == len(set(own.fits)) == 12
    whole = run_sweep(Sweep.load(file), tmp_path / "whole.parquet", workers=1)
    assert numbers(resumed) == numbers(whole) == numbers(Results.load(out))
    assert not list(tmp_path.glob("*unfinished*"))


def test_ctrl_c_writes_the_finished_runs(own, tmp_path):
    sweep, out = sweep_of(own.agent("interrupt"), seeds=5), tmp_path / "out.parquet"
    own.trouble.touch()
    with pytest.raises(KeyboardInterrupt):
        run_sweep(sweep, out, workers=1)
    assert list(Results.load(out)["seed"]) == [0, 1]
    own.trouble.unlink()
    assert len(run_sweep(sweep, out, workers=1)) == len(own.fits) == 5


@pytest.mark.parametrize(
    ("trouble", "workers", "message"),
    [("raise", 1, "RuntimeError: <b>no luck</b>\n\nTraceback"), ("crash", 2, "The worker process")],
)
def test_a_failed_run_is_recorded_and_retried(own, tmp_path, trouble, workers, message):
    sweep, out = sweep_of(own.agent(trouble), own.agent(), seeds=1), tmp_path / "out.parquet"
    own.trouble.touch()
    results = run_sweep(sweep, out, workers=workers)
    assert list(results.failures["agent"]) == [trouble]
    assert results.failures["error"][0].startswith(message)
    assert results.where(agent="fine")["gap"][0] > 0
    own.trouble.unlink()
    before = len(own.fits)
    assert len(run_sweep(sweep, out, workers=1).failures) == 0
    assert [fit.split()[0] for fit in own.fits[before:]] == [trouble]


def test_a_larger_sweep_reuses_runs_and_matches_a_fresh_one(own, tmp_path):
    out = tmp_path / "out.parquet"
    run_sweep(sweep_of(own.agent(), "MinimaxQ", seeds=[2]), out, workers=1)
    larger = sweep_of("PMVI", "MinimaxQ", {**own.agent(), "label": "renamed"})
    grown = run_sweep(larger, out, workers=1)
    assert len(own.fits) == 3
    assert numbers(grown) == numbers(run_sweep(larger, tmp_path / "fresh.parquet", workers=1))


def test_another_sweep_neither_overwrites_results_nor_takes_them_over(own, tmp_path):
    out = tmp_path / "out.parquet"
    first = run_sweep(sweep_of(own.agent()), out, workers=1)
    saved = out.read_bytes()
    other = sweep_of(own.agent(), games={**GAME, "arguments": {"n_states": 4}})
    with pytest.raises(ValueError, match="3 finished runs that have settings"):
        run_sweep(other, out, workers=1)
    assert out.read_bytes() == saved
    replaced = run_sweep(other, out, workers=1, replace=True)
    assert len(Results.load(out)) == 3
    assert not set(replaced["gap"]) & set(first["gap"])


def test_an_edited_agent_is_run_again_and_the_others_are_not(own, tmp_path):
    out = tmp_path / "out.parquet"
    first = run_sweep(sweep_of(own.agent(), "PMVI"), out, workers=1)
    own.path.write_text(own.path.read_text().replace("TILT = 1.0", "TILT = 0.25"))
    importlib.reload(sys.modules[own.module])
    with pytest.raises(ValueError, match="before a change to your code"):
        run_sweep(sweep_of(own.agent(), "PMVI"), out, workers=1)
    second = run_sweep(sweep_of(own.agent(), "PMVI"), out, workers=1, replace=True)
    assert not set(first.where(agent="fine")["gap"]) & set(second["gap"])
    assert first.where(agent="PMVI").table.equals(second.where(agent="PMVI").table)


def test_a_file_of_another_kind_is_never_overwritten(tmp_path):
    out = tmp_path / "data.parquet"
    mg_envs.collect(mg_envs.make_game("RandomTabular-v0"), 3).save(out)
    with pytest.raises(ValueError, match="holds a dataset"):
        run_sweep(sweep_of("PMVI"), out, workers=1, replace=True)
    assert len(mg_envs.Dataset.load(out)) == 15
    assert [path.name for path in tmp_path.iterdir()] == ["data.parquet"]


def test_comments_and_layout_rerun_nothing_and_another_release_is_refused(own, monkeypatch):
    out = own.folder / "out.parquet"
    first = run_sweep(sweep_of(own.agent()), out, workers=1)
    edited = own.path.read_text().replace("TILT = 1.0", "TILT = (\n  1.0  # a note\n)")
    own.path.write_text(edited.replace("Plays at random", "Guesses"))
    importlib.reload(sys.modules[own.module])
    assert run_sweep(sweep_of(own.agent()), out, workers=1).table.equals(first.table)
    assert len(own.fits) == 3
    monkeypatch.setattr(sweep_module, "RELEASE", "99.0")
    with pytest.raises(ValueError, match="another release"):
        run_sweep(sweep_of(own.agent()), out, workers=1)


def test_a_killed_sweep_of_the_first_release_resumes_whole(tmp_path, monkeypatch):
    """Its table holds seed 0, and its journal seed 1."""
    monkeypatch.chdir(shutil.copytree(FIXTURES / "sweep-v1", tmp_path / "sweep"))
    monkeypatch.syspath_prepend(Path.cwd())
    Path("first_agent.txt").rename("first_agent.py")
    old = Results.load("sweep.parquet")
    new = run_sweep(Sweep.load("sweep.toml"), "sweep.parquet", workers=1)
    sys.modules.pop("first_agent")
    assert new.where(seed=0)["seconds"].tolist() == old["seconds"].tolist()
    assert set(new.having("gap")["seed"]) == {0, 1, 2}
    assert set(new.having("env_steps")["seed"]) == {2}


def test_torch_is_seeded_in_the_run_that_first_imports_it(own, tmp_path):
    sweep = sweep_of(f"{own.module}:LateTorch", measures=f"{own.module}:drawn", seeds=2)
    fresh = run_sweep(sweep, tmp_path / "fresh.parquet", workers=2)
    importlib.import_module("torch")
    assert numbers(fresh) == numbers(run_sweep(sweep, tmp_path / "here.parquet", workers=1))
    assert (len(set(fresh["draw"])), set(fresh["threads"])) == (2, {1})


def test_an_agent_that_reports_in_batches_is_charged_for_each_episode(own, tmp_path):
    # The first action loses 1 in each of 3 steps, and only the first batch of 4 plays it.
    agent = {"name": f"{own.module}:Batcher", "grid": {"first": [False, True]}}
    sweep = sweep_of(agent, games=three_steps, episodes=[8, 20], seeds=1)
    results = run_sweep(sweep, tmp_path / "out.parquet", workers=1)
    assert results["regret"] == pytest.approx([12] * 4)
    assert list(results["env_steps"]) == list(3 * results["env_episodes"]) == [24, 60] * 2


def three_steps():
    return mg_envs.TabularGame(np.array([[[0.0], [1.0]]]), np.ones((1, 2, 1, 1)), horizon=3)


def test_agents_share_games_and_data_and_seeds_vary_them(own, tmp_path):
    fixed = {**GAME, "label": "fixed", "arguments": {"seed": 7}}
    games = [{**GAME, "label": "drawn"}, fixed]
    sweep = sweep_of("PMVI", own.agent(), games=games, measures=f"{own.module}:context")
    results = run_sweep(sweep, tmp_path / "out.parquet", workers=1)
    for column in ("rules", "data"):
        assert list(results.where(agent="PMVI")[column]) == list(
            results.where(agent="fine")[column]
        )
    drawn, kept = (results.where(game=game, agent="PMVI") for game in ("drawn", "fixed"))
    assert [len(set(rows[c])) for rows in (drawn, kept) for c in ("rules", "data")] == [3, 3, 1, 3]
    game = mg_envs.make_game(GAME["name"], **GAME["arguments"], seed=2)
    assert drawn["rules"][2] == game.rewards.sum()


def test_figures_are_those_of_the_agents_used_directly(tmp_path):
    game = mg_envs.make_game(GAME["name"], **GAME["arguments"], seed=4)
    data_seed, agent_seed = map(int, np.random.SeedSequence([4, 1]).generate_state(2))
    data = mg_envs.collect(game, 30, policies="skewed", seed=data_seed)
    policies, gaps = mg_agents.PMVI(game).fit(data).policies, []
    online = mg_agents.KernelCCEVTR(mg_envs.GameEnv(game), agent_seed)
    online.learn(30, lambda report: gaps.append(mg_envs.duality_gap(game, report.policies)))

    settings = {"episodes": [30, 10], "seeds": [4], "behaviours": "skewed"}
    measures = ["certified_gap", "relative_uncertainty", "own_bound"]
    sweep = sweep_of("PMVI", mg_agents.KernelCCEVTR, measures=measures, **settings)
    results = run_sweep(sweep, tmp_path / "out.parquet", workers=1)
    (row,) = results.where(agent="PMVI", episodes=30).table.to_pylist()
    assert row["gap"] == pytest.approx(mg_envs.duality_gap(game, policies))
    assert row["certified_gap"] == pytest.approx(mg_agents.certify(game, data, policies).gap)
    assert row["relative_uncertainty"] == pytest.approx(mg_envs.relative_uncertainty(game, data))
    assert json.loads(row["versions"])["numpy"] == np.__version__
    assert (row["game.n_states"], row["regret"], row["own_bound"]) == (3, None, None)
    rows = results.where(agent="KernelCCEVTR")
    assert (row["env_steps"], *rows["env_steps"]) == (60, 20, 60)
    assert rows["regret"] == pytest.approx([sum(gaps[:10]), sum(gaps)])
    assert rows["own_bound"][1] == pytest.approx(online.chosen.upper - online.chosen.lower)


def test_an_agent_that_reports_no_episodes_does_not_score_zero_regret(own, tmp_path):
    results = run_sweep(sweep_of(f"{own.module}:Silent", seeds=1), tmp_path / "out", workers=1)
    assert (len(results.having("gap")), len(results.having("regret"))) == (1, 0)


def test_regret_is_that_of_a_changing_policy_at_the_time_of_its_report(own, tmp_path):
    game = {"name": "Matrix-v0", "arguments": {"payoffs": [[0], [1]]}}
    sweep = sweep_of(f"{own.module}:Improver", games=game, seeds=1)
    assert run_sweep(sweep, tmp_path / "out", workers=1)["regret"] == pytest.approx([1])


def test_the_command_prints_plots_and_reports_failures(own, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.toml").write_text(
        'games = "RandomTabular-v0"\nepisodes = [10, 20]\nseeds = 2\n'
        f'agents = [{{name = "PMVI", label = "red\\u001b[31m"}}, {{name = "{own.module}:Guesser", '
        'arguments = {trouble = "raise"}}]'
    )
    own.trouble.touch()
    assert main(["run", "mine.toml", "--workers", "1", "--plot", "mine.png"]) == 1
    printed = capsys.readouterr()
    mean = Results.load("mine.parquet").having("gap").where(episodes=20)["gap"].mean()
    assert float(re.search(r" ([\d.]+) \[", printed.out)[1]) == pytest.approx(mean, rel=0.05)
    assert "red\\x1b[31m" in printed.out
    assert "4 failed: Guesser(trouble='raise') on RandomTabular-v0: RuntimeError" in printed.err
    assert (tmp_path / "mine.png").read_bytes().startswith(b"\x89PNG")
    own.trouble.unlink()
    assert main(["run", "mine.toml", "--workers", "1"]) == 0


def test_a_continuous_mixture_is_measured_on_its_reference_grid(tmp_path):
    game = {"name": "ContinuousMixture-v0", "arguments": {"horizon": 2}}
    sweep = sweep_of("KernelCCEVTR", "PMVI", games=game, seeds=[4], measures="own_bound")
    online, offline = run_sweep(sweep, tmp_path / "r.parquet", workers=1).table.to_pylist()
    truth = mg_envs.make("ContinuousMixture-v0", horizon=2, seed=4).reference()
    assert online["uniform_gap"] == mg_envs.duality_gap(truth, mg_envs.uniform_policies(truth))
    assert (online["env_episodes"], online["env_steps"], online["violations"]) == (10, 20, 0)
    assert "is for the kernel agents" in offline["error"]
