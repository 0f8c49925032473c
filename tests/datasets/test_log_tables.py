"""Tables as analysts have them: several columns, counts, orders, filters, gaps and workbooks."""

import io
import random

import numpy as np
import openpyxl
import pandas as pd
import pytest

from mg_agents import NoCertificate, certify, estimate
from mg_envs import Dataset, log_knowledge, merge, read_log, split, uniform_policies


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "log.csv").write_text(text)
        return read_log(tmp_path / "log.csv", max_action="a", min_action="b", reward="r", **options)

    return read


def moves(log):
    name = log.labels.state
    found = zip(log.states, log.rewards, log.next_states, strict=True)
    return [(name(s), r, name(n)) for s, r, n in found]


def test_several_columns_make_a_state_and_an_episode(read):
    text = "g,d,x,y,a,b,r\n1,11,0,0,u,l,1\n1,11,0,1,u,l,2\n11,1,1,0,u,l,3\n"
    assert moves(read(text, state=["x", "y"], episode=["g", "d"])) == [
        ("x=0, y=0", 1, "x=0, y=1"),
        ("x=0, y=1", 2, ""),
        ("x=1, y=0", 3, ""),
    ]


def test_a_next_state_in_several_columns(read):
    text = "x,y,a,b,r,nx,ny\n0,p,u,l,1,1.0,q\n1,q,u,l,2,,\n"
    columns = {"state": ["x", "y"], "next_state": ["nx", "ny"]}
    assert moves(read(text, **columns)) == [("x=0, y=p", 1, "x=1, y=q"), ("x=1, y=q", 2, "")]
    with pytest.raises(ValueError, match="line 2: column 'ny' is empty"):
        read(text.replace("1.0,q", "1.0,"), **columns)
    with pytest.raises(ValueError, match="2 columns and the next state in 1"):
        read(text, state=["x", "y"], next_state="nx")


def test_a_slip_in_one_of_a_states_columns_is_named(read):
    text = "x,y,a,b,r\n" + "1,left,u,l,0\n2,right,u,l,0\n" * 20 + "1,Left,u,l,0\n"
    with pytest.raises(ValueError, match="line 42: column 'y' holds 'Left'"):
        read(text, state=["x", "y"])


TOTALS = "a,b,r,count\nu,l,1,30\nu,l,0,10\nu,h,1,5\nu,h,0,45\nd,l,0,20\nd,h,1,7\nd,h,0,0\nx,h,0,0\n"


def test_a_count_column_repeats_its_rows(read):
    log = read(TOTALS)
    assert (len(log), log.rewards.sum(), log.labels.max_actions) == (117, 42, ("d", "u"))
    assert len(read(TOTALS, count=None)) == 8
    with pytest.raises(ValueError, match=r"line 3.*whole number"):
        read(TOTALS.replace(",10", ",-10"), count="count")
    with pytest.raises(ValueError, match="memory"):
        read(TOTALS + "".join(f"u,l,{r},2000000000\n" for r in range(2, 999)))


@pytest.mark.parametrize("header", ["n", "Freq", "kicks", "n_plays"])
def test_a_likely_count_column_is_asked_about(read, header):
    text = TOTALS.replace("count", header).replace("x,h,0,0\n", "")
    with pytest.raises(ValueError, match=f"count='{header}'"):
        read(text)
    assert len(read(text, count=header)) == 117


def test_counts_are_noticed_beside_other_columns_and_as_fractions(read):
    _, *lines = TOTALS.splitlines()[:-1]
    seasons = "".join(f"{line},{year}\n" for line in lines for year in (2023, 2024))
    assert len(read("a,b,r,count,season\n" + seasons)) == 2 * 117
    for text in ("a,b,r,kicks,season\n" + seasons, "a,b,r,weight\nu,l,1,0.7\nu,l,1,0.3\n"):
        with pytest.raises(ValueError, match="how many plays"):
            read(text)


def test_a_column_headed_count_that_is_none_is_not_used(read):
    assert len(read("a,b,r,count\nu,l,1,3-2\nu,l,0,0-1\n")) == 2
    assert len(read("a,b,r,n_runners\n" + "u,l,1,3\nu,l,0,2\n" * 5)) == 10
    assert len(read("a,b,r,id\nu,l,1,1\nu,h,0,2\nd,l,0,3\nd,h,1,4\n")) == 4
    with pytest.raises(ValueError, match="count=None"):
        read("a,b,r,count\n" + "u,l,1,3\nu,l,0,2\n" * 5)


def test_counts_weigh_in_the_check_of_spelling(read):
    with pytest.raises(ValueError, match="typo for 'L'"):
        read("a,b,r,count\nL,u,1,90\nR,u,0,90\nl,u,0,1\n")


@pytest.mark.parametrize(
    "order",
    [
        (37, 73, 120, 145, 301),
        (1, 37, 73, 1, 55),
        (1, 2, 3, 4, 5),
        (101, 102, 103, 7, 8),
        (-2.5, 0.25, 9, 0.1, 0.2),
        tuple(1700000000000000000 + 7 * i for i in range(5)),
        ("2023-12-31", "2024-01-02", "2024-01-02 10:00", "2020-05-05", "2020-06-01"),
        ("9:58", "10:01", "1:00:00", "0:05", "0:45"),
    ],
)
def test_any_rising_column_orders_the_rows(read, order):
    lines = [f"{e},{t},{s},u,l,0\n" for e, t, s in zip("11122", order, "vwxyz", strict=True)]
    random.Random(0).shuffle(lines)
    log = read("e,t,s,a,b,r\n" + "".join(lines), episode="e", step="t", state="s")
    assert [f"{s}{n}" for s, _, n in moves(log)] == ["vw", "wx", "x", "yz", "z"]
    assert log.steps.tolist() == [0, 1, 2, 0, 1]


def test_an_ambiguous_date_is_refused(read):
    with pytest.raises(ValueError, match=r"line 2.*2024-03-31"):
        read("e,t,a,b,r\n1,01/02/2024,u,l,0\n1,02/01/2024,u,l,0\n", episode="e", step="t")


ROUNDS = "episode,step,state,a,b,r\n" + "".join(f"1,{t},s{t},u,l,{t}\n" for t in range(1, 7))


def test_no_transition_crosses_a_missing_round(read):
    text = ROUNDS.replace("1,3,s3,u,l,3\n", "")
    log = read(text)
    assert moves(log) == [("s1", 1, "s2"), ("s4", 4, "s5"), ("s5", 5, "s6"), ("s6", 6, "")]
    assert log.steps.tolist() == [0, 3, 4, 5]
    assert log.provenance["left_out"] == {"before a gap": 1}
    assert ("s2", 2, "s4") in moves(read(text, order="step"))
    assert len(read(text, state=None)) == 5  # With one state, the next is known.


@pytest.mark.parametrize("kept", [0.35, 0.15])
def test_a_counter_that_lost_most_of_its_rows_is_not_taken_for_an_order(read, kept):
    rng = random.Random(0)
    rows = [(e, t) for e in range(40) for t in range(100) if rng.random() < kept]
    text = "episode,step,state,a,b,r\n" + "".join(f"{e},{t},s{t % 3},u,l,0\n" for e, t in rows)
    with pytest.raises(ValueError, match="order="):
        read(text)


@pytest.mark.parametrize("step", ["step", None])
@pytest.mark.parametrize(
    ("row", "lost"),
    [
        ("1,3,s3,,l,3", {3}),
        ("1,3,s3,NA,l,3", {3}),
        ("1,3,s3,u,l,n/a", {3}),
        ("1,3,,u,l,3", {2, 3}),
        (",3,s3,u,l,3", {2, 3}),
        ("1,3,s3", {2, 3}),
    ],
)
def test_no_transition_crosses_a_skipped_row(read, row, lost, step):
    log = read(ROUNDS.replace("1,3,s3,u,l,3", row), step=step, skip_incomplete=True)
    assert moves(log) == [move for move in moves(read(ROUNDS)) if move[1] not in lost]
    assert log.provenance["left_out"]["incomplete"] == 1


def test_leaving_out_the_last_row_invents_no_ending(read):
    assert moves(read(ROUNDS, where="step<6"))[-1] == ("s5", 5, "s6")
    assert not read(ROUNDS, where="step<6", state=None).terminal.any()
    assert not read(ROUNDS.replace("1,6,", "1,,"), skip_incomplete=True).terminal.any()


SEASONS = "y,day,a,b,r\n2022,2022-05-01,u,l,1\n2023,2023-05-01,d,l,2\n2024,,u,l,3\n,,u,l,4\n"


@pytest.mark.parametrize(
    ("where", "rewards"),
    [
        ("y=2022,2024", [1, 3]),
        ("y >= 2023", [2, 3]),
        (["y!=2023", "a=u"], [1, 3, 4]),
        ({"y": [2023, 2024], "a": "u"}, [3]),
        ("day<2023-01-01", [1]),
    ],
)
def test_a_filter_keeps_the_rows_that_meet_it(read, where, rewards):
    log = read(SEASONS, where=where)
    assert sorted(log.rewards) == rewards
    assert log.provenance["left_out"] == {"filtered": 4 - len(rewards)}
    frame = pd.read_csv(io.StringIO(SEASONS))
    assert len(read_log(frame, max_action="a", min_action="b", reward="r", where=where)) == len(log)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("y", "a sign and a value"),
        ("a!=up", "No row of column 'a'"),
        ("year=1", "Unknown column"),
        ("y>soon", "wrong kind of number or date"),
        ("day>5", "wrong kind of number or date"),
        ("y>3000", "No row of the log is left"),
    ],
)
def test_a_bad_filter_is_named(read, where, message):
    with pytest.raises(ValueError, match=message):
        read(SEASONS, where=where)


def certified(log):
    known = log_knowledge(log, reward_range=(0, 1))
    return certify(known, log, uniform_policies(known))


def test_lost_rows_are_certified_only_on_the_users_word(read, tmp_path):
    # Every miss went unrecorded, so the rows that are left would certify a value near 1.
    text = "a,b,r,y\n" + "u,l,1,1\nu,l,,1\nu,l,0,2\n" * 100
    with pytest.raises(ValueError, match=r"line 3.*skip_incomplete=True"):
        read(text)
    log = read(text, skip_incomplete=True)
    log.save(tmp_path / "log.parquet")
    whole = read("a,b,r\nu,l,1\n")
    for data in (log, Dataset.load(tmp_path / "log.parquet"), merge([whole, log]), split(log)[0]):
        with pytest.raises(NoCertificate, match="100 rows without a needed value"):
            certified(data)
    stated = certified(read(text, where="y=2", assume_representative=True))
    assert "The bounds cover only play where y=2." in stated.conditions
    assert "The bounds cover one step." in stated.conditions
    with pytest.raises(NoCertificate, match="how a move turned out"):
        certified(read(text, where="r=1", assume_representative=True))


def test_averages_with_counts_are_not_certified(read):
    log = read("a,b,r,count\nu,l,0.58,100\nu,h,0.95,80\nd,l,0.93,90\nd,h,0.7,99\n")
    with pytest.raises(NoCertificate, match="average"):
        certified(log)


def test_groups_are_resampled_together(read):
    # Ten kickers always score and ten never do: twenty observations, and not a thousand.
    text = "k,a,b,r\n" + "".join(f"{k},u,l,{k % 2}\n" for k in range(20)) * 50
    widths = []
    for log in (read(text), read(text, group="k")):
        known = log_knowledge(log)
        value = estimate(known, log, uniform_policies(known), seed=0).value
        widths.append(value.high - value.low)
    assert widths == pytest.approx([4 * 0.5 / 1000**0.5, 4 * 0.5 / 20**0.5], rel=0.3)
    with pytest.raises(NoCertificate, match="groups' rewards clearly differ"):
        certified(log)
    assert not set.intersection(*(set(half.groups) for half in split(log)))
    with pytest.raises(ValueError, match=r"line 3.*another group"):
        read("episode,k,a,b,r\n1,x,u,l,0\n1,y,u,l,0\n", group="k")


def test_covariates_join_the_state_as_ranges(read):
    text = "s,yards,a,b,r\n" + "".join(f"p,{y},u,l,{y}\n" for y in range(1, 13))
    log = read(text, state="s", covariates={"yards": [3, 7]})
    assert {s: r for s, r, _ in moves(log)} == {
        "s=p, yards <3": 2,
        "s=p, yards 3 to <7": 6,
        "s=p, yards 7+": 12,
    }
    assert np.bincount(read(text, covariates="yards").states).tolist() == [3, 3, 3, 3]
    with pytest.raises(ValueError, match=r"line 5.*must be a number"):
        read(text.replace("p,4", "p,long"), covariates="yards")


def test_a_workbook(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "log.xlsx"
    header = ["max_action", "min_action", "reward"]
    for row in (["Season 3"], [], header, ["007", 1, 1.234], ["a,\nb", 2, True], ["x", 2]):
        book.active.append(row)
    book.save(path)
    with pytest.raises(ValueError, match="line 6: column 'reward' is empty"):
        read_log(path)
    log = read_log(path, skip_incomplete=True)
    assert (log.labels.max_actions, log.rewards.tolist()) == (("007", "a, b"), [1.234, 1])
    book.create_sheet("notes").append(["=1+1"])
    book.save(path)
    for sheet, message in ((None, "several sheets"), ("notes", "A1 holds a formula"), ("x", "'x'")):
        with pytest.raises(ValueError, match=message):
            read_log(path, sheet=sheet)
    assert len(read_log(path, sheet="Sheet", skip_incomplete=True)) == 2
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(ValueError, match="cannot be read"):
        read_log(path)
