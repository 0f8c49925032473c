"""An analyst's questions on the command line, each put to a made-up log with a known answer."""

import base64
import itertools
import random
import re
import shlex
from html.parser import HTMLParser
from pathlib import Path

import pandas as pd
import pytest

from mg_agents.cli import main

HEADER = "max_action,min_action,reward"
# The value is 0.6 · 0.9 + 0.4 · 0.3 = 0.66, and both play L with probability 0.6.
KICKS = {"L,L": (50, 100), "L,R": (90, 100), "R,L": (90, 100), "R,R": (30, 100)}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        assert main(shlex.split(command)) == status
        printed = capsys.readouterr()
        return " ".join((printed.err if status else printed.out).split())

    return run


def write(cells, scale=1):
    lines = [f"{c},1,{scale * won}\n{c},0,{scale * (n - won)}\n" for c, (won, n) in cells.items()]
    Path("log.csv").write_text(f"{HEADER},count\n{''.join(lines)}")


def intervals(printed, after):
    found = re.findall(r"(\S+) \((\S+) to (\S+)\)", printed.partition(after)[2])
    return [tuple(map(float, each)) for each in found]


def test_the_first_screen_has_the_advice_its_certainty_and_the_gain(run, capsys):
    write(KICKS, 10)
    main(["fit", "log.csv"])
    screen = " ".join(" ".join(capsys.readouterr().out.splitlines()[:24]).split())
    play, low, high = map(
        float, re.search(r"max L (\S+) (\S+) to (\S+) 0.50 2,000", screen).groups()
    )
    assert 0.5 < low < 0.6 < high < 0.7
    assert play == pytest.approx(0.6, abs=0.02)
    assert intervals(screen, "their gap")[0][0] == pytest.approx(0.66, abs=0.005)
    now, _, against_best_reply = intervals(screen, "against a best reply")[:3]
    assert now[0] == 0.65
    assert 0 < against_best_reply[1] < 0.66 - 0.6 < against_best_reply[2]


def test_noise_is_no_gain_and_one_row_is_no_advice(run):
    write({"L,L": (52, 100), "L,R": (49, 100), "R,L": (47, 100), "R,R": (46, 100)})
    assert "The data shows no gain over current play" in run("fit log.csv")
    write({"pass,light": (7, 18), "pass,heavy": (1, 1), "run,seven": (1, 1)})
    assert re.search(r"run \S+ 0.00 to 1.00 0.05 1 (uniform for lack|rests on)", run("fit log.csv"))


def test_evaluate_gives_an_equilibrium_error_bars_that_hold_its_value(run):
    # Half of the kicks that are read score, with a binomial's spread about 6 in 12.
    lines = []
    for s, goals in enumerate(itertools.product((4, 5, 6, 7, 8), (4, 5, 7, 8))):
        for a in (0, 1):
            lines += [f"{s},{a},{1 - a},1,12", f"{s},{a},{a},1,{goals[a]}"]
            lines += [f"{s},{a},{a},0,{12 - goals[a]}"]
    Path("log.csv").write_text("\n".join([f"state,{HEADER},count", *lines]))
    rows = [f"{s},{p},{a},0.5\n" for s in range(20) for p in ("max", "min") for a in (0, 1)]
    Path("s.csv").write_text("state,player,action,probability\n" + "".join(rows))
    *figures, gap = intervals(run("evaluate s.csv log.csv"), "their gap")
    assert all(0.55 < low < 0.75 < high < 0.95 for _, low, high in figures)
    assert gap[1] == 0


def test_a_keeper_who_sees_the_kick_is_named_without_any_range(run):
    write({"L,L": (250, 450), "L,R": (45, 50), "R,L": (45, 50), "R,R": (250, 450)})
    assert "do not look simultaneous: 'L' meets 'L' in 450 rows" in run("fit log.csv")
    assert "Independent moves: rejected" in run("equilibrium log.csv --plot tests.png")


def test_no_gain_is_claimed_for_giving_up_the_sight_of_the_other_move(run):
    # The kicker sees the dive and scores 0.86. Blind, no strategy scores over 0.8.
    write({"L,L": (50, 100), "L,R": (180, 200), "R,L": (630, 700), "R,R": (1, 2)}, 10)
    printed = run("fit log.csv")
    assert "no gain over current play" in printed
    assert "the strategy gains" not in printed


def test_a_deadline_is_not_pooled_away(run):
    # Waiting pays 1 at the last of four steps, and stopping pays a half at once.
    lines = []
    for episode, length in enumerate([1] * 400 + [2] * 200 + [3] * 100 + [4] * 40):
        lines += [f"{episode},{step},s,wait,x,0,s" for step in range(length - 1)]
        last = "wait,x,1" if length == 4 and episode % 2 else "stop,x,0.5"
        lines += [f"{episode},{length - 1},s,{last},"]
    Path("log.csv").write_text("\n".join([f"episode,step,state,{HEADER},next_state", *lines]))
    printed = run("fit log.csv --reward-range 0 1 --return-range 0 1 --no-estimates")
    assert "min concedes at most 1:" in printed


def test_a_repeated_match_is_played_uniformly(run):
    rng, lines = random.Random(0), []
    for episode in range(20):
        state = "first"
        for step in range(60):
            a, b = rng.randrange(3), rng.randrange(3)
            lines.append(f"{episode},{step},{state},{a},{b},{(a - b + 1) % 3 - 1}")
            state = f"after {b}"
    Path("log.csv").write_text("\n".join([f"episode,step,state,{HEADER}", *lines]))
    run("fit log.csv --no-estimates --out s.csv")
    play = pd.read_csv("s.csv").query("state != 'first'")["probability"]
    assert play.tolist() == pytest.approx([1 / 3] * len(play), abs=0.01)


def test_one_opponent_action_is_a_one_player_problem(run):
    write({"L,stay": (60, 100), "R,stay": (90, 100)})
    assert "one-player problem" in run("fit log.csv")
    assert "one-player problem" in run("inspect log.csv")


def test_skipped_rows_are_offered_counted_and_not_certified(run):
    Path("log.csv").write_text(f"{HEADER}\nL,L,0\nL,R,1\n,,\nR,,\nR,L,1\nR,R,0\n")
    assert re.search("line 5.*skip and count.*--skip-incomplete", run("fit log.csv", status=1))
    command = "fit log.csv --skip-incomplete --reward-range 0 1"
    assert re.search("Left out: 1 row.*No certificate.*--assume-representative", run(command))
    assert "Whether a row was left out" in run(f"{command} --assume-representative")


def test_averages_get_no_error_bars(run):
    Path("log.csv").write_text(f"{HEADER},count\nL,L,0.5,9\nL,R,0.9,9\nR,L,0.9,9\nR,R,0.3,9\n")
    assert re.search("No error bars.*averages.*--exact-rewards", run("fit log.csv"))
    assert "their gap" in run("fit log.csv --exact-rewards")


def test_a_list_of_columns_does_not_swallow_the_log(run):
    Path("log.csv").write_text(f"x,y,{HEADER}\n1,2,L,L,0\n1,3,R,L,1\n")
    assert "'x' + 'y' as state" in run("inspect --state x y log.csv")
    assert "1 row that the filter excludes" in run("inspect --where y=2 --state x log.csv")


def test_exploit_spends_its_risk(run):
    # Against a keeper who goes left 4 times in 5, each 0.1 moved to R risks 0.06.
    write({"L,L": (200, 400), "L,R": (90, 100), "R,L": (360, 400), "R,R": (30, 100)}, 100)
    run("exploit log.csv --risk 0.12 --out s.csv --plot risk.svg")
    play = pd.read_csv("s.csv").set_index(["player", "action"])["probability"]
    assert play["max", "R"] == pytest.approx(0.6, abs=0.015)
    assert play["min", "L"] == pytest.approx(0.8)
    assert "risk" in run("exploit log.csv --risk -1", status=1)


def test_the_certified_fit(run):
    write(KICKS, 10)
    assert "--reward-range" in run("fit log.csv --certified", status=1)
    printed = run("fit log.csv --certified --reward-range 0 1")
    low, high = map(float, re.search(r"at least (\S+) and .*? most (\S+):", printed).groups())
    assert 0.55 < low < 0.66 < high < 0.77


def test_a_second_season_is_cut_into_the_first_ones_ranges(run):
    for name, least in (("one", 1), ("two", 3)):
        lines = [
            f"{y},{a},{b},{int(a != b)}\n" for y in range(least, 13) for a in "LR" for b in "LR"
        ]
        Path(f"{name}.csv").write_text(f"yards,{HEADER}\n" + "".join(lines))
    printed = run("fit one.csv --covariates yards --features --out s.csv")
    assert "Cut at: yards=4,7,10." in printed
    assert "does not show that 'yards' matters" in printed
    assert "Cut at: yards=4,7,10." in run("evaluate s.csv two.csv --covariates yards")


def test_the_payoff_matrix_as_text(run):
    write(KICKS)
    printed = run("inspect log.csv --payoffs")
    assert "L R L 0.50 (n=100) 0.90 (n=100) R 0.90 (n=100) 0.30 (n=100)" in printed


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_is_one_page_in_which_labels_stay_text(run):
    left, right = "<script>alert(1)</script>", "$\\frac{$ {{ 7*7 }} 左"
    write({c.replace("L", left).replace("R", right): n for c, n in KICKS.items()}, 10)
    run("fit log.csv --report r.html --units '<i>goals' --reward-range 0 1 --player min")
    page = Page("r.html")
    assert not page.tags & {"script", "i", "link"}
    assert all(address.startswith(("#", "data:image/svg+xml")) for address in page.addresses)
    opening = page.text.partition("What should we play?")[0]
    assert re.search(rf"Min should play “{re.escape(left)}” (59|60|61)% and", opening)
    assert re.search(r"Today min earns -0.650 \(.*?\) <i>goals per play", opening)
    assert re.search(r"95% confidence.*guaranteed at least -0\.(6[6-9]|7)", opening)
    plots = [base64.b64decode(a.partition(",")[2]).decode() for a in page.addresses if a[0] != "#"]
    assert len(plots) == 5
    assert not any("<script" in plot for plot in plots)
    assert f">{right}</text>" in plots[1]
    assert ".html" in run("fit log.csv --report r.pdf", status=1)
