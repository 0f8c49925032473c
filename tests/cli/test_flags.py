import argparse

import pytest

from mg_agents.cli import main
from mg_agents.cli.flags import with_flags


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Name the log's step with step=.", "Name the log's step with --step."),
        ("Its column (next_state=), or step=None.", "Its column (--next-state), or --no-step."),
        ("Pass decimal='.' or decimal=','.", "Pass --decimal '.' or --decimal ','."),
        ("Try horizon=5, or exact_labels=True.", "Try --horizon 5, or --exact-labels."),
        ("Pool with stationary=True.", "Pool with --pool."),
        ("No such flag: seed=3.", None),
        ("The cell holds 'a step=3 b', or \"it's step= 2\".", None),
        ("step=1/log.csv is of Soccer-v0(size=3, horizon=5).", None),
        ("Use `collect(game, horizon=5)` or --set horizon=5.", None),
    ],
)
def test_only_the_commands_own_arguments_become_flags(message, expected):
    command = argparse.ArgumentParser()
    for name in ("step", "no-step", "next-state", "decimal", "horizon", "exact-labels", "pool"):
        command.add_argument(f"--{name}")
    assert with_flags(message, command) == (expected or message)


def test_a_command_names_flags_and_no_python_arguments(tmp_path, capsys):
    (tmp_path / "log.csv").write_text("max_action;min_action;reward\na;b;1.234\n")
    assert main(["inspect", str(tmp_path / "log.csv")]) == 1
    assert "Pass --decimal '.' or --decimal ','." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("typo", "ending"), [("--horizen=5", "Did you mean --horizon?"), ("--zzz", ": --zzz")]
)
def test_a_mistyped_flag_is_refused_with_the_nearest_one(typo, ending, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["fit", "log.csv", typo])
    assert capsys.readouterr().err.strip().endswith(ending)
