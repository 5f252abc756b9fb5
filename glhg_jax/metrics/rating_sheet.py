"""The blind A/B sheet that raters fill in, and the key that says which side is which system."""

import hashlib
import logging
import random
import re
import secrets
from collections.abc import Sequence
from typing import Any

from glhg_jax.base.errors import require
from glhg_jax.base.files import PathLike, locate, read_versioned, write_json
from glhg_jax.base.tables import SHEET_SUFFIXES
from glhg_jax.base.tables_writer import MOST_LINES, lines_needed, write_sheet
from glhg_jax.metrics.cases import CUT_MARK, Case, cases_of, shown_in_report
from glhg_jax.metrics.systems import System

log = logging.getLogger(__name__)
CRITERIA = {
    "support": {
        "fluency": "Which reply is more fluent?",
        "identification": "Which goes further in finding the problem?",
        "comforting": "Which is more comforting?",
        "suggestion": "Which has more helpful suggestions?",
        "overall": "Which do you prefer overall?",
    },
    "coherency": {
        "word_coherency": "Whose words relate more to the conversation?",
        "continuity": "Which is easier to respond to?",
    },
}
ITEM_NAME = re.compile(r"i\d+x[0-9a-f]{4}")
_FORMAT, _VERSION = "glhg rating key", 1
_CONVERSATION_WIDTH = 56
# Each column's width, and what raters read above it.
_COLUMNS = {
    "item": (11, "Do not change."),
    "situation": (24, "What the person came to talk about."),
    "conversation": (
        _CONVERSATION_WIDTH,
        "Read the conversation, then the two replies that could come next. Answer each question with A, B or tie, "
        "or leave it empty if you cannot judge. The sides are shuffled in every row. Please work alone.",
    ),
    "reply_a": (28, "Reply A. Both replies are in lower case: do not count that against them."),
    "reply_b": (28, "Reply B."),
}


def check_new(sheet: PathLike, key: PathLike) -> None:
    require(str(sheet).lower().endswith(SHEET_SUFFIXES), f"the sheet's name must end in {', '.join(SHEET_SUFFIXES)}")
    for path in (sheet, key):
        require(not locate(path).exists(), f"{path} exists, and may hold or explain ratings: choose another name")


def _conversation(case: Case) -> str:
    """The newest turns that a row can show, under a mark if there were more."""
    turns = case.history.splitlines()
    heights = [lines_needed(turn, _CONVERSATION_WIDTH) or 1 for turn in turns]
    start = next((start for start in range(len(turns)) if sum(heights[start:]) < MOST_LINES), len(turns) - 1)
    return "\n".join([CUT_MARK] * (case.history_cut or start > 0) + turns[start:])


def _choose(cases: Sequence[Case], items: int, chance: random.Random) -> list[int]:
    """A report's samples name their systems, so they are taken only when no other example is left."""
    shown, usable = set(shown_in_report(cases)), [place for place, case in enumerate(cases) if case.history.strip()]
    require(usable, 'neither system has a "history" for the raters to read')
    if len(usable) < len(cases):
        log.warning("Left out %d example(s) that have no history to read", len(cases) - len(usable))
    chosen = sorted(chance.sample(usable, len(usable)), key=shown.__contains__)[:items]
    if revealed := len(shown.intersection(chosen)):
        log.warning("%d of the items are also among the samples of `compare --html`: keep it from raters", revealed)
    return chance.sample(chosen, len(chosen))


def export_sheet(
    systems: Sequence[System], sheet: PathLike, key: PathLike, criteria: str, items: int, seed: int | None
) -> int:
    """Writes a random sample of examples, in random order and with the sides evenly shuffled. Returns its size."""
    cases, questions = cases_of(systems), CRITERIA[criteria]
    seed = secrets.randbelow(2**31) if seed is None else seed
    # With one seed for A against B and A against C, a rater would know A as the reply that comes twice.
    chance = random.Random(repr((seed, [[output.reply for output in case.outputs] for case in cases])))
    chosen, odd = _choose(cases, items, chance), chance.randrange(2)
    sides = chance.sample([(index + odd) % 2 for index in range(len(chosen))], len(chosen))
    rows, entries = [], {}
    for number, (place, side) in enumerate(zip(chosen, sides, strict=True), 1):
        case = cases[place]
        # Lower case for both, or a system that never writes capitals would give itself away.
        first, second = (case.outputs[index].reply.lower() for index in (side, 1 - side))
        texts = {"situation": case.situation, "conversation": _conversation(case), "reply_a": first, "reply_b": second}
        # The name shows a sheet that meets the wrong key, and no spreadsheet takes it for a number or a date.
        name = f"i{number}x{hashlib.sha256(repr(texts).encode()).hexdigest()[:4]}"
        rows.append({"item": name} | texts)
        entries[name] = {"example": place, "first_system_is": "ab"[side]}
    about = {"systems": [system.name for system in systems], "criteria": list(questions), "seed": seed}
    write_json(key, {"format": _FORMAT, "version": _VERSION, **about, "items": entries}, private=True)
    _write(sheet, rows, questions)
    return len(chosen)


def _write(sheet: PathLike, rows: Sequence[dict[str, str]], questions: dict[str, str]) -> None:
    columns = {name: column for name, column in _COLUMNS.items() if name != "situation" or any(r[name] for r in rows)}
    columns |= {name: (max(13, len(name) + 3), question) for name, question in questions.items()}
    columns["comments"] = (20, "Anything you wish to add.")
    widths, instructions = zip(*columns.values(), strict=True)
    table = [instructions, list(columns), *([row.get(name, "") for name in columns] for row in rows)]
    choices = {place: ("A", "B", "tie") for place, name in enumerate(columns) if name in questions}
    write_sheet(sheet, table, widths, header=2, choices=choices)


def read_key(path: PathLike) -> dict[str, Any]:
    key = read_versioned(path, _FORMAT, _VERSION)
    try:
        whole = len(key["systems"]) == 2 and all(isinstance(name, str) for name in key["criteria"])
        whole = whole and all(entry["first_system_is"] in ("a", "b") for entry in key["items"].values())
    except KeyError, TypeError, AttributeError:
        whole = False
    require(whole, f"{path} is damaged: it does not say which side is which system")
    return key
