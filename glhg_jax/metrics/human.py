"""Blind A/B ratings by people: the sheet that they fill in, and what their ratings add up to."""

import hashlib
import random
from collections import Counter
from collections.abc import Sequence
from typing import Any

from scipy.stats import binomtest

from glhg_jax.base.destinations import check_destinations
from glhg_jax.base.errors import require
from glhg_jax.base.files import PathLike, locate, read_versioned, write_json
from glhg_jax.base.tables import SHEET_SUFFIXES, read_sheet
from glhg_jax.base.tables_writer import write_sheet
from glhg_jax.metrics.systems import read_systems

CRITERIA = {
    "support": ("fluency", "identification", "comforting", "suggestion", "overall"),
    "coherency": ("word_coherency", "continuity"),
}
_FORMAT, _VERSION = "glhg rating key", 1
_TIES = ("tie", "t", "same", "equal")


def export_sheet(paths: Sequence[str], sheet: PathLike, key: PathLike, criteria: str, items: int, seed: int) -> int:
    """Writes a random sample of examples, in random order and with the sides evenly shuffled. Returns its size."""
    require(str(sheet).lower().endswith(SHEET_SUFFIXES), f"the sheet's name must end in {', '.join(SHEET_SUFFIXES)}")
    require(items > 0, "--items must be at least 1")
    check_destinations({"--sheet": sheet, "--key": key}, paths)
    for path in (sheet, key):
        require(not locate(path).exists(), f"{path} exists, and may hold or explain ratings: choose another name")
    systems, chance = read_systems(paths), random.Random(seed)
    pairs = list(zip(systems[0].generations, systems[1].generations, strict=True))
    chosen = chance.sample(range(len(pairs)), min(items, len(pairs)))
    sides = chance.sample([index % 2 for index in range(len(chosen))], len(chosen))
    rows, entries = [["item", "conversation", "reply_a", "reply_b", *CRITERIA[criteria]]], {}
    for number, (example, side) in enumerate(zip(chosen, sides, strict=True), 1):
        history = max((generation.history for generation in pairs[example]), key=len)
        require(history, f'record {example + 1} has no "history" for the raters to read')
        # Lower case for both, or a system that never writes capitals would give itself away.
        replies = [pairs[example][index].reply.lower() for index in (side, 1 - side)]
        # The name shows a sheet that meets the wrong key, and no spreadsheet takes it for a number or a date.
        name = f"i{number}x{hashlib.sha256(repr((history, replies)).encode()).hexdigest()[:4]}"
        rows.append([name, history, *replies, *[""] * len(CRITERIA[criteria])])
        entries[name] = {"example": example, "first_system_is": "ab"[side]}
    about = {"systems": [system.name for system in systems], "criteria": CRITERIA[criteria], "items": entries}
    write_json(key, {"format": _FORMAT, "version": _VERSION, **about}, private=True)
    write_sheet(sheet, rows, [10, 70, 40, 40, *[14] * len(CRITERIA[criteria])])
    return len(chosen)


def _votes(sheet: PathLike, key: dict[str, Any]) -> dict[tuple[str, str], int]:
    """1, -1 or 0 for the first system, by criterion and item."""
    votes, seen = {}, set()
    for where, cells in read_sheet(sheet, {name: (name,) for name in ("item", *key["criteria"])}):
        item = cells["item"].lower()
        require(item in key["items"], f'{where}: its "item" is not in the key; is this the key of another sheet?')
        require(item not in seen, f"{where}: the item {item} is there twice; give each rater a sheet of their own")
        seen.add(item)
        for criterion in key["criteria"]:
            if rating := cells[criterion].lower():
                require(rating in ("a", "b", *_TIES), f'{where}: "{criterion}" must be A, B, tie or empty')
                votes[criterion, item] = (
                    0 if rating in _TIES else 1 if rating == key["items"][item]["first_system_is"] else -1
                )
    require(votes, f"{sheet} has no ratings")
    return votes


def read_ratings(sheets: Sequence[PathLike], key_path: PathLike) -> dict[str, Any]:
    """Win, lose and tie as percentages of the ratings, for the first system, and a two-sided sign test.

    The test counts each item once, for the side that more of its raters chose: ratings of one item are not independent.
    """
    key = read_versioned(key_path, _FORMAT, _VERSION)
    require(len({locate(sheet) for sheet in sheets}) == len(sheets), "a sheet is named twice")
    raters, results = [_votes(sheet, key) for sheet in sheets], {}
    for criterion in key["criteria"]:
        by_item = [[votes[criterion, item] for votes in raters if (criterion, item) in votes] for item in key["items"]]
        counts = Counter(vote for votes in by_item for vote in votes)
        won, lost = (sum(sign * sum(votes) > 0 for votes in by_item) for sign in (1, -1))
        shares = {
            name: 100 * counts[vote] / (counts.total() or 1) for name, vote in (("win", 1), ("lose", -1), ("tie", 0))
        }
        p_value = float(binomtest(won, won + lost).pvalue) if won + lost else 1.0
        unrated = len(raters) * len(by_item) - counts.total()
        results[criterion] = shares | {"p_value": p_value, "ratings": counts.total(), "unrated": unrated}
    return {"system": key["systems"][0], "against": key["systems"][1], "raters": len(raters), "criteria": results}
