"""Finding labels that are probably typos. Each would otherwise become an action or a state."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from difflib import get_close_matches

from mg_envs._support.arrays import IntArray

_RARE = 10
"""A label is rare if a similar one has this many times as many rows."""
_MOST_WORDINGS = 2000
"""A column with more wordings than this was written by a program, and has no typos."""

MARKER = "That rare label seems to mark a missing value. Fill it in, or pass skip_incomplete=True."
_MISSING = re.compile(
    r"[#<(]?(n[./]?a|nan|nat|null|none|nil|missing|unknown|undefined)[>)]?"
    r"|not[ _-]?(recorded|available|applicable|known)|no[ _-]?data|unk|tbd|-9{3,}"
    r"|[-–—?.]{0,2}|\\n|#[\w/]+[!?]"
)
_DIGITS = re.compile(r"\d+")
_WORD = re.compile(r"[A-Z]{2,}(?![a-z])|[^\W\d_][^\W\d_A-Z]*")


def suspects(names: Sequence[str], rows: Callable[[], IntArray]) -> Iterator[tuple[int, str]]:
    """Yield the index of each likely typo, and the reason. `rows()` counts each label's rows."""
    # A rare marker has under half of an even share of the rows, kept between 2% and 10%.
    share = min(max(0.5 / len(names), 0.02), 1 / _RARE)
    earlier: dict[str, int] = {}
    wordings: dict[str, list[int]] = defaultdict(list)
    for i, name in enumerate(names):
        plain = _plain(name)
        # In a short code, such as b and B, the case may mean something.
        if len(plain) > 2 and (twin := earlier.setdefault(plain, i)) != i:
            rarer, commoner = sorted((i, twin), key=lambda j: (rows()[j], names[j] == plain))
            yield rarer, f"Other rows have {names[commoner]!r:.80}. Use one spelling for both."
        if _MISSING.fullmatch(plain) and rows()[i] < share * rows().sum():
            yield i, MARKER
        wordings[_DIGITS.sub("0", name)].append(i)
    for rare, common in _rare_variants(wordings, rows) if len(wordings) <= _MOST_WORDINGS else ():
        for i in rare:
            (meant,) = get_close_matches(names[i], [names[j] for j in common], n=1, cutoff=0)
            yield i, f"That rare label seems to be a typo for {meant!r:.80}. Correct it."


def _rare_variants(
    wordings: dict[str, list[int]], rows: Callable[[], IntArray]
) -> Iterator[tuple[list[int], list[int]]]:
    """Yield the labels of a rare wording, and those of a common wording that is one typo away.

    A wording is a label without its numbers, so s10 is never a typo for s11.
    """
    # Strings of a few letters, such as LLRL and LLRR, are histories or boards rather than words.
    spelt = len({letter for letter in "".join(wordings).casefold() if letter.isalpha()}) > 4
    boards = not spelt and len(set(map(len, wordings))) == 1 and "0" not in "".join(wordings)
    alike: dict[tuple[str, str], set[str]] = defaultdict(set)
    for wording in wordings:
        bare = re.sub(r"""[\s_.,;:'"`]|(?<=[a-z])(-(?=[a-z])|\?+$)""", "", _plain(wording))
        alike["form", _plain(wording) if boards else bare.replace("o", "0")].add(wording)
        for pattern in _edits(wording) if spelt else ():
            alike["edit", pattern].add(wording)
    near: dict[tuple[str, str], set[str]] = defaultdict(set)
    for (kind, _), group in alike.items():
        for wording in group if len(group) > 1 else ():
            near[kind, wording] |= group - {wording}
    counts = {wording: rows()[wordings[wording]].sum() for _, wording in near}
    for (_, common), others in sorted(near.items()):
        # Where a neighbour is common too, such small differences carry meaning.
        if all(_RARE * (counts[other] - 0.5) <= counts[common] for other in others):
            yield from ((wordings[other], wordings[common]) for other in sorted(others))


def _edits(wording: str) -> Iterator[str]:
    """Yield patterns that two wordings share if a letter is added, changed or swapped in a word."""
    for word in _WORD.finditer(wording[:100]):
        length = len(word[0])
        for i in range(word.start(), word.end() + 1) if length >= 2 else ():
            head, tail = wording[:i], wording[i:]
            yield f"{head}\0{tail}"
            # Short words that start differently, as bunt and punt do, are different words.
            if length >= (5 if i == word.start() else 3) and i < word.end():
                yield f"{head}\0{tail[1:]}"
            if length >= 3 and i + 1 < word.end():
                yield f"{head}{sorted(tail[:2])}{tail[2:]}"


def _plain(label: str) -> str:
    """Return a label without case, width, unseen characters or a final stop."""
    visible = label if label.isprintable() else "".join(filter(str.isprintable, label))
    return unicodedata.normalize("NFKC", visible).casefold().removesuffix(".")
