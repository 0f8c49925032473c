"""The `markov-games` command. Each subcommand is a module with `add_arguments` and `run`.

One that writes files lists them in `outputs`, so that they are protected.
The modules import the library inside `run`, so that `--help` loads neither Numba nor torch.
"""

import argparse
import atexit
import gc
import io
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version

from mg_agents.cli.arguments import add_switch, parse
from mg_agents.cli.flags import with_flags
from mg_agents.cli.outputs import protecting

COMMANDS = (
    "demo", "list", "solve", "record", "inspect", "fit", "evaluate", "exploit", "equilibrium",
    "learn", "run", "reproduce",
)  # fmt: skip


def build_parser() -> argparse.ArgumentParser:
    """Return the parser. A module's docstring is its command's help."""
    parser = argparse.ArgumentParser(
        prog="markov-games", description="Solve, record and learn two-player zero-sum Markov games."
    )
    parser.add_argument("--version", action="version", version=version("markov-games"))
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = import_module(f"{__name__}.{name}")
        text = module.__doc__ or ""
        command = commands.add_parser(
            name,
            help=text.partition("\n")[0],
            description=text,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run, command=command, outputs=lambda _: [])
        if hasattr(module, "outputs"):
            command.set_defaults(outputs=module.outputs)
            add_switch(command, "--overwrite", "replace an output file of your own")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. Bad input gets one message and no traceback."""
    arguments = parse(build_parser(), sys.argv[1:] if argv is None else argv)
    # Imports and compilation leave many objects that live to the end, and searching them for
    # garbage would take a tenth of a short command. The long commands must still free theirs.
    is_long = arguments.command.prog.endswith(("learn", "run", "reproduce"))
    gc.set_threshold(100_000 if is_long else 1_000_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A label that the console cannot show must not end the run.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with protecting(arguments.outputs(arguments), arguments):
            return arguments.run(arguments) or 0
    except (ValueError, OSError, ModuleNotFoundError) as error:
        print(f"markov-games: error: {with_flags(str(error), arguments.command)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("markov-games: interrupted", file=sys.stderr)
        return 130
