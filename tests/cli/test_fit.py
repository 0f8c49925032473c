import csv
import random
import re
import shlex
from pathlib import Path

import pytest

from mg_agents.cli import main
from mg_envs import collect, duality_gap, make_game
from mg_envs.logs.strategy_table import read_strategy

LOG = Path(__file__).parents[2] / "datasets" / "inspection.csv"
ONE_SHOT = "--max-action a --min-action b --reward r"


@pytest.fixture
def fit(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def fit(data, options="", status=0):
        assert main(["fit", str(data), *shlex.split(options)]) == status
        printed = capsys.readouterr()
        return " ".join((printed.err if status else printed.out).split())

    return fit


def table(path="s.csv"):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("agent", ["posterior", "pmvi", "neural", "plug-in"])
def test_a_log_gives_a_strategy_that_is_good_in_the_true_game(fit, agent):
    columns = "--state state --max-action max_action --min-action min_action --reward reward"
    game = "--next-state next_state --start 'inspections left: 2' --horizon 5"
    printed = fit(LOG, f"{columns} {game} --agent {agent} --out s.csv")
    assert list(table()[0]) == ["step", "state", "player", "action", "probability"]
    game = make_game("Inspection-v0")
    assert duality_gap(game, read_strategy("s.csv", game).policies) < 0.1
    assert "No certificate" in printed
    assert "--reward-range" in printed
    assert "thinnest" in printed


def test_pooling_reaches_the_learner(fit):
    # Cloning keeps the steps apart unless it is told, and the log has five.
    assert "BehaviourCloning opens" in fit(LOG, "--agent cloning --horizon 2 --pool")


def test_the_same_rows_give_the_same_file(fit):
    header, *lines = LOG.read_text().splitlines()
    random.Random(0).shuffle(lines)
    Path("shuffled.csv").write_text("\n".join([header, *lines]))
    fit(LOG, "--out one.csv")
    fit("shuffled.csv", "--out two.csv")
    assert Path("one.csv").read_bytes() == Path("two.csv").read_bytes()


def test_a_one_shot_game(fit):
    Path("log.csv").write_text("a,b,r\n" + "u,l,2\nu,r,-1\nd,l,-1\nd,r,1\n" * 500)
    fit("log.csv", f"{ONE_SHOT} --out s.csv")
    play = {row["action"]: float(row["probability"]) for row in table()}
    assert play == pytest.approx({"u": 0.4, "d": 0.6, "l": 0.4, "r": 0.6}, abs=0.01)


def test_a_range_gives_a_certificate_and_a_plot(fit):
    printed = fit(LOG, "--reward-range -1 1 --return-range -1 1 --delta 0.1 --plot thin.png")
    assert "With probability at least 90%" in printed
    assert Path("thin.png").read_bytes().startswith(b"\x89PNG")
    assert "--reward-range" in fit(LOG, "--plot thin.png", status=1)
    assert "outside the reward range" in fit(LOG, "--reward-range 0 1", status=1)


def test_a_complete_log_closes_the_gap_that_a_forbidden_action_leaves(fit):
    def bounds(printed):
        return [
            float(x) for x in re.search(r"secures at least (\S+) .*? most (\S+):", printed).groups()
        ]

    ranges = "--reward-range -1 1 --return-range -1 1 --pool --horizon 5"
    cautious, told = fit(LOG, ranges), fit(LOG, f"{ranges} --complete")
    assert "--complete" in cautious
    assert "--complete" not in told
    assert bounds(cautious)[1] > 0.9
    assert -0.5 < bounds(told)[0] <= -0.375 <= bounds(told)[1] < -0.2


def test_a_certificate_prints_its_conditions_or_says_what_it_waits_for(fit, tmp_path):
    assert "--pool would tighten it" in fit(LOG, "--reward-range -1 1 --horizon 5")
    assert "No certificate: nothing says how long" in fit(LOG, "--reward-range -1 1")
    kicks = tmp_path / "kicks.csv"
    kicks.write_text("max_action,min_action,reward\n" + "L,L,1\nR,R,0\n" * 200)
    waiting = fit(kicks, "--reward-range 0 1")
    assert "No certificate: the two moves are not independent" in waiting
    assert "Certificate." in fit(kicks, "--reward-range 0 1 --assume-simultaneous")


def test_only_actions_that_the_log_shows_are_recommended(fit):
    Path("log.csv").write_text("s,a,b,r,n\nx,u,l,0,y\ny,d,r,1,z\n")
    printed = fit("log.csv", f"{ONE_SHOT} --state s --next-state n --horizon 3 --out s.csv")
    pairs = {(row["state"], row["action"]) for row in table()}
    assert pairs == {("x", "u"), ("x", "l"), ("y", "d"), ("y", "r")}
    assert "No rows for z" in printed


def test_a_recording_finds_its_game(fit):
    game = make_game("Inspection-v0", horizon=4)
    for seed in range(2):
        collect(game, 300, seed=seed).save(f"shards/{seed}.parquet")
    for data in ("shards", "shards/0.parquet"):
        printed = fit(data, "--out s.csv")
        gap = duality_gap(game, read_strategy("s.csv", game).policies)
        assert "Inspection-v0(horizon=4) (exact)" in printed
        assert f"{gap:.4f}" in printed
        assert "Certificate." in printed
    collect(game, 1, seed=0).save("thin.parquet")
    assert "the data does not show" in fit("thin.parquet")
    assert "another game" in fit("shards", "--game BigMatch-v0", status=1)
    assert "Leave out --state" in fit("shards", "--state s", status=1)
    assert "would destroy" in fit("shards", "--out shards/0.parquet --overwrite", status=1)


def test_the_input_is_never_overwritten(fit):
    Path("log.csv").write_text(text := "a,b,r\nu,l,2\n")
    Path("link.csv").symlink_to("log.csv")
    for out in ("./log.csv", "link.csv"):
        assert "would destroy" in fit("log.csv", f"{ONE_SHOT} --out {out}", status=1)
    assert Path("log.csv").read_text() == text


def test_labels_stay_text_in_the_terminal(fit):
    Path("log.csv").write_text("s,a,b,r\n\x1b[2Jx,\x1b[31mu,$l^$,1\n")
    printed = fit("log.csv", f"{ONE_SHOT} --state s --reward-range 0 1 --plot p.png")
    assert "\x1b" not in printed
    assert r"\x1b[31mu" in printed


def test_standard_headers_need_no_option(fit):
    Path("log.csv").write_text("State,Max Action,min_action,pay,next_state\nx,u,l,0,y\ny,d,r,1,\n")
    assert "2 states" in fit("log.csv", "--reward pay --horizon 2")


def test_a_log_without_successors_says_that_rows_are_whole_games(fit):
    Path("log.csv").write_text("s,a,b,r\nx,u,l,-2e6\ny,u,l,0\n")
    printed = fit("log.csv", f"{ONE_SHOT} --state s --reward-range -3e6 0")
    assert "Each row is a whole game, in the states x, y" in printed
    assert "Certificate." in printed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--reward-range -1 1 --return-range 0 1", "outside return_range"),
        ("--game Inspection-v0 --return-range 0 1", "outside return_range"),
        ("--reward-range -1 1 --plot thin.jpg", ".png, .svg, .pdf"),
        ("--delta 5", "--delta"),
        ("--start nowhere", "nowhere"),
        ("--out s.npz", "what its name says"),
    ],
)
def test_a_refusal_leaves_the_old_strategy(fit, options, message):
    Path("s.csv").write_text("old")
    assert message in fit(LOG, f"--out s.csv --overwrite {options}", status=1)
    assert Path("s.csv").read_text() == "old"


def test_columns_are_asked_for(fit):
    Path("log.csv").write_text("a,b,r\nu,l,2\n")
    assert "Choose from: 'a', 'b', 'r'." in fit("log.csv", status=1)
    assert "columns: --reward" in fit("log.csv", "--max-action a --min-action b", status=1)
