"""Rewriting the Python arguments in the library's messages as command-line flags."""

import argparse
import re
from difflib import get_close_matches

_ALIASES = {"stationary=True": "--pool", "stationary=False": "--by-step", "pool=False": "--by-step"}
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_ARGUMENT = re.compile(
    # Users' text, code and a game's settings match first, and so stay as they are.
    rf"{_QUOTED}|`[^`]*`|\w\([^)]*\)|--set \S+"
    rf"|(?<![^\s(])(?P<name>[a-z_]+)=(?P<value>{_QUOTED}|[\w.-]*\w|)(?=[.,;:)]*(?:\s|$))"
)


def flag(name: str) -> str:
    """Return the flag for a Python argument."""
    return "--" + name.replace("_", "-")


def with_flags(message: str, command: argparse.ArgumentParser) -> str:
    """Rewrite the arguments in `message` for which `command` has a flag.

    `step=` and `complete=True` become `--step` and `--complete`, `step=None` becomes `--no-step`,
    and `horizon=5` becomes `--horizon 5`.
    """
    flags = _flags_of(command)

    def rewritten(match: re.Match[str]) -> str:
        name, value = match["name"] or "", match["value"]
        own = _ALIASES.get(match[0]) or flag(f"no_{name}" if value in ("None", "False") else name)
        if own not in flags:
            return match[0]
        return own if value in ("", "True", "False", "None") else f"{own} {value}"

    return _ARGUMENT.sub(rewritten, message)


def unrecognised(words: list[str], command: argparse.ArgumentParser) -> str:
    """Return the error for words that `command` does not take, with the nearest flag to a typo."""
    nearest = [
        match
        for word in words
        if word.startswith("--")
        for match in get_close_matches(word.partition("=")[0], _flags_of(command), 1, 0.75)
    ]
    hint = f". Did you mean {' and '.join(nearest)}?" if nearest else ""
    return f"unrecognized arguments: {' '.join(map(str.strip, words))}{hint}"


def _flags_of(command: argparse.ArgumentParser) -> set[str]:
    return set(re.findall(r"--[\w-]+", command.format_usage()))
