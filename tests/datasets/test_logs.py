import gzip
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from mg_envs import collect, make_game, read_log
from mg_envs.data.compatibility import check_dataset
from mg_envs.data.counts import Counts
from mg_envs.data.export import LOG_COLUMNS, write_log
from mg_envs.logs.reading.episodes import sort_by_contents

COLUMNS = dict(state="s", max_action="a", min_action="b", reward="r", next_state="n")  # noqa: C408
CLEAN = "s,a,b,r,n\nx,café,left,0.5,y\ny,tea,right,-1250.25,\nx,tea,left,2,x\n"
ROWS = [
    ("x", "café", "left", 0.5, "y"),
    ("x", "tea", "left", 2.0, "x"),
    ("y", "tea", "right", -1250.25, ""),
]


@pytest.fixture
def read(tmp_path):
    def read(text, name="log.csv", **changes):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_log(path, **(COLUMNS | changes))

    return read


def rows(data):
    name = data.labels
    columns = (data.states, data.max_actions, data.min_actions, data.rewards, data.next_states)
    return [
        (name.state(s), name.action("max", a), name.action("min", b), r, name.state(n))
        for s, a, b, r, n in zip(*columns, strict=True)
    ]


def test_a_clean_log(read):
    data = read(CLEAN)
    assert rows(data) == ROWS
    assert data.terminal.tolist() == [False, False, True]
    assert data.steps is None
    assert data.episodes is None


SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
AS_SAVED = {
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": SEMICOLONS,
    "grouped with points": SEMICOLONS.replace("1250", "1.250"),
    "grouped with commas": CLEAN.replace("-1250.25", '"-1,250.25"'),
    "grouped with spaces": SEMICOLONS.replace("-1250", "\u22121\u202f250"),
    "brackets": CLEAN.replace("-1250.25", "(1250.25)"),
    "separator hint": "sep=;\n" + SEMICOLONS,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "title": "Season 3, all games\n\n" + CLEAN,
    "padded title": "Season 3,,,,\n,,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n  \n,,\n"),
    "spaces": CLEAN.replace(",", " , "),
    "capitals": CLEAN.replace("s,a,b,r,n", "S,A,B,R,N"),
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
    "quotes": "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.split()),
    "spaces before quotes": CLEAN.replace(",tea", ', "tea"').replace(",-1250.25", ', "-1,250.25"'),
    "more columns": "note," + CLEAN.replace("\n", '\n"one,\ntwo",', 3),
}


@pytest.mark.parametrize("kind", AS_SAVED)
def test_logs_as_people_save_them(read, kind):
    assert rows(read(AS_SAVED[kind])) == ROWS


def test_encodings_and_compression(read):
    assert rows(read(gzip.compress(CLEAN.encode()), "log.csv.gz")) == ROWS
    for encoding in ("cp1252", "utf-16"):
        assert rows(read(CLEAN.encode(encoding), encoding=encoding)) == ROWS
        with pytest.raises(ValueError, match="encoding="):
            read(CLEAN.encode(encoding))


def test_frames_and_parquet(tmp_path):
    columns = dict(zip("sabrn", map(list, zip(*ROWS, strict=True)), strict=True))
    columns["n"][2] = None
    frame = pd.DataFrame(columns)
    frame.to_parquet(tmp_path / "log.parquet")
    sources = [columns, frame, pl.DataFrame(columns), pa.table(columns), tmp_path / "log.parquet"]
    for source in [*sources, frame.astype({"a": "category"}), frame.reindex([2, 7, 0, 1])]:
        assert rows(read_log(source, **COLUMNS)) == ROWS


def test_frames_of_any_types():
    frame = pd.DataFrame({"a": pd.cut([1, 4], [0, 2, 4]), "b": [1, "x"], "r": [True, False]})
    frame["s"] = [(0, 1), (2, 3)]
    frame["unused"] = pd.period_range("2024-01", periods=2, freq="M")
    frame.index = pd.to_datetime([1, 2], utc=True).rename("e")
    data = read_log(frame, **(COLUMNS | {"next_state": None, "episode": "e"}))
    assert rows(data) == [("(0, 1)", "(0, 2]", "1", 1, ""), ("(2, 3)", "(2, 4]", "x", 0, "")]
    assert data.episodes.tolist() == [0, 1]
    frame = pl.DataFrame({"a": ["u", "d"], "b": [True, False], "r": np.float32([0.1, 2])})
    frame = frame.with_columns(pl.col("a").cast(pl.Enum(["u", "d", "never"])))
    data = read_log(frame, max_action="a", min_action="b", reward="r")
    assert [row[1:4] for row in rows(data)] == [("d", "false", 2), ("u", "true", 0.1)]


def test_a_workbook_is_named(read):
    with pytest.raises(ValueError, match="CSV UTF-8"):
        read(b"PK\x03\x04\xff", "log.xls")


def test_an_open_quote_swallows_no_rows(read):
    text = 's,a,b,r,n,note\nx,a,b,1,,"wet\nx,a,b,2,,dry\n'
    for rest in ("", 'x,a,b,3,,"cold"\n'):
        with pytest.raises(ValueError, match=r"line 2.*quote"):
            read(text + rest)


@pytest.mark.parametrize("block", range(30, 60))
def test_a_quoted_note_is_never_read_as_rows(read, monkeypatch, block):
    monkeypatch.setattr("mg_envs.logs.reading.text._BLOCK_BYTES", block)
    line = 'x,a,b,1,,"\nx,a,b,9,,n\n"\n'
    assert read("s,a,b,r,n,note\n" + line * 9).rewards.tolist() == [1] * 9


def test_escaped_labels_are_restored(read, tmp_path):
    data = read("s,a,b,r,n\n+2 up,=A1,@home,0,\n")
    write_log(tmp_path / "again.csv", data)
    again = read_log(tmp_path / "again.csv", **{name: name for name in LOG_COLUMNS[2:]})
    assert rows(again) == rows(data) == [("+2 up", "=A1", "@home", 0, "")]


def test_a_path_is_a_name_and_never_a_pattern(read):
    read(CLEAN.replace("tea", "other"), "a=1/log1.csv")
    assert rows(read(CLEAN, "a=1/log[1].csv")) == ROWS
    with pytest.raises(FileNotFoundError, match="local file"):
        read_log("nothing*.csv", **COLUMNS)


def test_labels_are_text_as_typed(read):
    labels = ["007", "7", "1.0", "1", "NA", "None", "nan", "#x", "'q", "true"]
    data = read("s,a,b,r,n\n" + "".join(f"{x},{x},b,0,{x}\n" for x in labels))
    assert sorted(data.labels.states) == sorted(data.labels.max_actions) == sorted(labels)
    assert (data.states == data.next_states).all()


def test_a_frames_gaps_do_not_split_a_state(tmp_path):
    frame = pd.DataFrame({"s": [3, 10], "a": 0, "b": 1, "r": 1, "n": [10, None]})
    frame.to_csv(tmp_path / "log.csv", index=False)
    for source in (frame, tmp_path / "log.csv", {c: frame[c].to_numpy() for c in frame}):
        assert rows(read_log(source, **COLUMNS)) == [
            ("3", "0", "1", 1, "10"),
            ("10", "0", "1", 1, ""),
        ]


def test_gaps_that_are_spelt_out_do_not_split_a_state(read):
    assert read("s,a,b,r,n\n3,a,b,0,10.0\n10,a,b,0,NA\n").labels.states == ("3", "10", "NA")


@pytest.mark.parametrize("used", [LOG_COLUMNS, LOG_COLUMNS[1:], LOG_COLUMNS[2:], LOG_COLUMNS[:-1]])
def test_row_order_changes_nothing(tmp_path, used):
    path = tmp_path / "log.csv"
    write_log(path, collect(make_game("Inspection-v0", reward_noise=0.3), 200, seed=0))
    before = read_log(path, **{name: None for name in LOG_COLUMNS if name not in used})
    header, *lines = path.read_text().splitlines()
    random.Random(0).shuffle(lines)
    path.write_text("\n".join([header, *lines]))
    after = read_log(path, **{name: None for name in LOG_COLUMNS if name not in used})
    assert before.labels == after.labels
    np.testing.assert_equal(before.columns(), after.columns())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (",2,", ",two,", r"line 4: column 'r' holds 'two'"),
        (",2,", ",,", r"line 4: column 'r' is empty"),
        (",2,", ",1e308,", r"line 4: column 'r' holds '1e308'"),
        (",2,", ",inf,", r"line 4: column 'r' holds 'inf'"),
        ("\nx,tea", "\n\n,,,,\n\nx,", r"line 7: column 'a' is empty"),
        ("y,tea,right,-1250.25,", "y,tea,right", r"line 3: .* does not fit the header's 5"),
        ("-1250.25,", "-1250,25,x", r"line 3: .* does not fit"),
        ("x,café", 'x,"café', r"line 2"),
        ("café,left,0.5,y\ny,tea", '"café,left,0.5,y\ny,tea"', "several rows inside one pair"),
        ("s,a", "a,a", "Unknown column 's'"),
        (",n\n", ",n,r\n", "2 columns named 'r'"),
        ("x,tea", "x,tea\u200b", "Other rows have 'tea'"),
        ("x,tea", "x,TEA", r"line 4: .*'TEA'.* Other rows have 'tea'"),
        ("s,a", "y,tea,left,1,x\ns,a", "line 1 looks like a row"),
        (CLEAN[10:], "", "no rows"),
        (CLEAN, "\n", "is empty"),
    ],
)
def test_faults_are_named(read, old, new, message):
    with pytest.raises(ValueError, match=message):
        read(CLEAN.replace(old, new))


def test_a_row_with_only_other_cells_is_not_dropped(read):
    with pytest.raises(ValueError, match="line 3"):
        read("s,a,b,r,n,note\nx,a,b,1,,\n,,,,,rain\n")


@pytest.mark.parametrize(
    ("text", "point", "comma"),
    [('s,a,b,r,n\nx,a,b,"1,234",\n', 1234, 1.234), ("s;a;b;r;n\nx;a;b;1.234;\n", 1.234, 1234)],
)
def test_an_ambiguous_number_needs_the_decimal_mark(read, text, point, comma):
    with pytest.raises(ValueError, match=r"line 2.*decimal"):
        read(text)
    assert read(text, decimal=".").rewards == point
    assert read(text, decimal=",").rewards == comma


def test_thousands_of_actions_are_refused():
    table = {"a": np.linspace(0, 1, 3000), "b": [0] * 3000, "r": [0] * 3000}
    with pytest.raises(ValueError, match="'a' holds 3,000 distinct actions"):
        read_log(table, max_action="a", min_action="b", reward="r")


def test_the_second_reward_must_make_a_constant_sum(read):
    text = "s,a,b,r,n,o\nx,a,b,1,,0\nx,a,b,0.3,,0.7\nx,a,b,0,,1\n"
    assert len(read(text, min_reward="o")) == 3
    with pytest.raises(ValueError, match=r"line 3.*sum to 0.9 here and to 1 elsewhere"):
        read(text.replace("0.7", "0.6"), min_reward="o")


EPISODES = "e,t,s,a,b,r\ng1,1,x,a,b,0\ng1,2,y,a,b,1\ng1,3,x,a,b,2\ng2,1,x,a,b,3\n"


@pytest.mark.parametrize("step", ["t", None])
def test_next_states_come_from_the_episodes(read, step):
    data = read(EPISODES, next_state=None, episode="e", step=step)
    assert [row[-1] for row in rows(data)] == ["y", "x", "", ""]
    assert data.steps.tolist() == [0, 1, 2, 0]
    assert data.episodes.tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("text", "changes", "message"),
    [
        (EPISODES.replace("g1,3", "g1,2"), {}, "line 4.*twice"),
        (EPISODES.replace("g1,3", "g1,two"), {}, "line 4.*Expected a number"),
        (EPISODES.replace("g1,2", ",2"), {}, "line 3: column 'e' is empty"),
        (EPISODES.replace(",1,x", ",4,x"), {"episode": None}, "smallest step"),
        (EPISODES + "g1,4,x,a,b,0\n", {"step": None}, "line 6.*scattered"),
        (EPISODES, {"episode": None}, "next states are unknown"),
        (
            EPISODES,
            {"next_state": "b", "min_action": "t", "step": None, "episode": "a"},
            "two roles.*copy it",
        ),
        ("e,t,s,a,b,r,n\n1,0,x,a,b,0,y\n1,1,x,a,b,0,\n", {"next_state": "n"}, "different state"),
    ],
)
def test_broken_episodes_are_refused(read, text, changes, message):
    with pytest.raises(ValueError, match=message):
        read(text, **({"next_state": None, "episode": "e", "step": "t"} | changes))


def test_rewards_in_words_are_not_mistaken_for_gaps(read):
    with pytest.raises(ValueError, match=r"line 2.*'yes'.*No entry of this column is a number"):
        read("s,a,b,r,n\nx,a,b,yes,\nx,a,c,no,\n")
    with pytest.raises(ValueError, match=r"line 3.*'no'.*skip_incomplete"):
        read("s,a,b,r,n\nx,a,b,1,\nx,a,c,no,\n")


def test_a_log_with_the_newest_row_on_top_is_refused(read):
    lines = [f"{e},{s},a,b,0\n" for e in range(12) for s in ("first", "xy"[e % 2])]
    columns = {"next_state": None, "episode": "e"}
    assert len(read("e,s,a,b,r\n" + "".join(lines), **columns)) == 24
    with pytest.raises(ValueError, match="newest rows were on top"):
        read("e,s,a,b,r\n" + "".join(reversed(lines)), **columns)


@pytest.mark.parametrize("end", ["", "END"])
def test_a_time_limit_is_not_taken_for_a_chance_of_ending(read, end):
    lines = [f"{e},x,a,b,1,{n}\n" for e in range(30) for n in ("x", "x", end)]
    assert read("e,s,a,b,r,n\n" + "".join(lines), episode="e").steps.tolist() == [0, 1, 2] * 30
    random.Random(0).shuffle(lines)
    with pytest.raises(ValueError, match="time limit"):
        read("e,s,a,b,r,n\n" + "".join(lines), episode="e")


def test_a_log_against_a_known_game(tmp_path):
    game, path = make_game("Soccer-v0"), tmp_path / "log.csv"
    recorded, columns = collect(game, 300, seed=0), {name: name for name in LOG_COLUMNS}
    write_log(path, recorded)
    data = read_log(path, **columns, game=game)
    check_dataset(game.knowledge, data)
    np.testing.assert_equal(data.terminal, recorded.terminal)
    np.testing.assert_equal(data[~data.terminal].columns(), recorded[~data.terminal].columns())
    # Without the last next states, the horizon must not pass for a rule of the game.
    cut = Counts.of(read_log(path, **(columns | {"next_state": None}), game=game), game).at(0)
    goals = recorded.terminal & (recorded.steps < game.horizon - 1)
    assert cut.counts[cut.next_states == game.n_states].sum() == goals.sum()
    path.write_text(path.read_text().replace("north", "nort", 1))
    with pytest.raises(ValueError, match="Did you mean 'north'"):
        read_log(path, **columns, game=game)


def test_an_illegal_action_is_named(read):
    text = "s,a,b,r,n\ninspections left: 0,inspect,violate,1,\n"
    with pytest.raises(ValueError, match=r"line 2.*'inspect'.*forbids"):
        read(text, game=make_game("Inspection-v0"))


@pytest.mark.parametrize("block", [1, 7, 40, 3000])
@pytest.mark.parametrize("odd", ["plain", '"two\nlines"', '"' + "\ns,tea,left,2,s," * 50 + '"'])
def test_where_the_blocks_end_changes_nothing(read, monkeypatch, block, odd):
    lines = [f"s{i % 200},tea,left,{i % 7},s{i % 3}\n" for i in range(300)]
    lines[::50] = [f"\ufeffs,tea,left,1,s0,{odd}\n"] * 6
    text = "s,a,b,r,n,note\n" + "".join(
        line if i % 50 == 0 else line.replace("\n", ",\n") for i, line in enumerate(lines)
    )
    whole = rows(read(text))
    monkeypatch.setattr("mg_envs.logs.reading.text._BLOCK_BYTES", block)
    assert len(whole) == 300
    assert rows(read(text)) == whole


@pytest.mark.parametrize("largest", [3, 2**12, 2**30])
def test_rows_are_sorted_as_tuples_however_wide_they_are(largest):
    rng = np.random.default_rng(0)
    names = ("states", "max_actions", "min_actions", "next_states")
    columns = {name: rng.choice(rng.integers(largest, size=5), 70_000) for name in names}
    columns["rewards"] = rng.normal(size=70_000).round(1) + 0.0
    expected = sorted(zip(*(column.tolist() for column in columns.values()), strict=True))
    sort_by_contents(columns)
    assert list(zip(*columns.values(), strict=True)) == expected


def test_states_that_look_alike_are_refused_unless_they_are_meant_to_differ():
    table = {
        "state": ["deuce", "deuce", "lead"],
        "max_action": ["wide"] * 3,
        "min_action": ["left"] * 3,
        "reward": [0.0, 0.0, 1.0],
        "next_state": ["lead", "Deuce", ""],
    }
    columns = {role: role for role in table}
    with pytest.raises(ValueError, match=r"row 1 .*'next_state' holds 'Deuce'.* have 'deuce'"):
        read_log(table, **columns)
    assert {"deuce", "Deuce"} < set(read_log(table, **columns, exact_labels=True).labels.states)


def test_an_empty_row_in_a_long_log_whose_blocks_each_hold_few_of_its_labels(tmp_path):
    rows = [f"{'state ' * 10}{i // 500},wide,left,{i % 2}" for i in range(100_000)]
    columns = {role: role for role in ("state", "max_action", "min_action", "reward")}
    for name, extra in (("clean.csv", []), ("gap.csv", [",,,"])):
        (tmp_path / name).write_text("\n".join([",".join(columns), *extra, *rows]))
    clean, gap = (read_log(tmp_path / name, **columns) for name in ("clean.csv", "gap.csv"))
    assert (gap.labels, gap.to_arrow()) == (clean.labels, clean.to_arrow())
    assert len(np.unique(gap.states)) == 200


@pytest.mark.parametrize(("encoding", "pack"), [("cp1252", bytes), ("utf-8", gzip.compress)])
def test_python_exits_cleanly_after_refusing_a_long_log(encoding, pack, tmp_path):
    """Arrow is still reading ahead when the short row is found."""
    text = "max_action,min_action,reward\nL,R\n" + "Lé,R,1\n" * 7_000_000
    (path := tmp_path / "log.csv").write_bytes(pack(text.encode(encoding)))
    script = f"""
import os
if hasattr(os, "sched_setaffinity"):  # On one core, that thread is the last to run.
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from mg_envs import read_log
try:
    read_log({str(path)!r}, encoding={encoding!r})
except ValueError as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert done.returncode == 0
    assert b"line 2" in done.stdout
