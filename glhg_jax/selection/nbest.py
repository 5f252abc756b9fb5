"""N-best lists from any system: reading them, and writing them back with the choice."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from glhg_jax.base import files
from glhg_jax.base.errors import require
from glhg_jax.data.candidates import Candidate
from glhg_jax.data.dialogue import Dialogue, Turn
from glhg_jax.data.layouts import USUAL
from glhg_jax.data.readers import SYSTEM_ROLES
from glhg_jax.metrics.text import words
from glhg_jax.selection.selector import MAX_CANDIDATES, Selection, Selector

MAX_CHARACTERS = 2000
# A list without log-probabilities is scored by rank, in nats per token that are typical of a beam search.
_FIRST_RANK, _NEXT_RANK = -1.0, -0.05


@dataclass(frozen=True)
class NBest:
    """`record` and `entries` are the row and its candidates as they were read, so that other fields pass through."""

    dialogue: Dialogue
    candidates: list[Candidate]
    record: dict[str, Any]
    entries: list[dict[str, Any]]

    def as_row(self, selection: Selection) -> dict[str, Any]:
        scored = selection.attached_to(self.entries)
        chosen = {"reply": self.candidates[selection.index].text, "selected": selection.index}
        return self.record | chosen | {"link": scored[selection.index]["link"], "candidates": scored}


def _entries(value: Any, where: str, name: str) -> list[tuple[str, dict[str, Any]]]:
    """A list of texts or of objects, as objects, each with the place to name in an error."""
    require(isinstance(value, list), f'{where}: "{name}" must be a list')
    places = [f'{where}, "{name}" item {number}' for number in range(1, len(value) + 1)]
    return [
        (place, {"text": item} if isinstance(item, str) else files.fold_keys(item, place))
        for place, item in zip(places, value, strict=True)
    ]


def _candidate(entry: Mapping[str, Any], where: str, rank: int) -> Candidate:
    text = files.text_field(entry, where, "text", "content")
    require(len(text) <= MAX_CHARACTERS, f"{where}: longer than the limit of {MAX_CHARACTERS} characters")
    log_prob, length = (files.number_field(entry, where, name) for name in ("log_prob", "length"))
    if log_prob is None:
        return Candidate(text, _FIRST_RANK + _NEXT_RANK * rank, 1)
    require(log_prob <= 0, f'{where}: "log_prob" must be a log-probability, at most 0')
    if length is None:
        return Candidate(text, log_prob, len(words(text)) + 1)  # The words and an end token.
    require(0 <= length < math.inf and length.is_integer(), f'{where}: "length" must be a whole number of tokens')
    return Candidate(text, log_prob, int(length))


def _dialogue(record: dict[str, Any], where: str) -> Dialogue:
    """Where neither a turn nor "speakers" says who spoke, turns alternate and end with the seeker's."""
    history = _entries(
        [record["history"]] if isinstance(record["history"], str) else record["history"], where, "history"
    )
    speakers = record.get("speakers") or [""] * len(history)
    require(
        isinstance(speakers, list) and len(speakers) == len(history),
        f'{where}: "speakers" must be as long as "history"',
    )
    named = [
        str(entry.get("speaker") or entry.get("role") or listed or "").strip().lower()
        for (_, entry), listed in zip(history, speakers, strict=True)
    ]
    turns, any_known = [], any(USUAL.is_seeker(speaker) is not None for speaker in named)
    for index, ((place, entry), speaker) in enumerate(zip(history, named, strict=True)):
        if (seeker := USUAL.is_seeker(speaker)) is None:
            misspelt = any_known and speaker not in ("", *SYSTEM_ROLES)
            require(not misspelt, f"{place}: its speaker is unknown; use seeker or supporter")
            seeker = (len(history) - index) % 2 == 1
        turns.append(Turn(files.text_field(entry, place, "text", "content"), seeker, extras=entry))
    return Dialogue(tuple(turns), files.text_field(record, where, "situation", required=False), extras=record)


def _parse(where: str, record: dict[str, Any]) -> NBest:
    for name in ("history", "candidates"):
        require(name in record, f'{where}: missing field "{name}"')
    entries = _entries(record["candidates"], where, "candidates")
    require(1 <= len(entries) <= MAX_CANDIDATES, f"{where}: needs 1 to {MAX_CANDIDATES} candidates, not {len(entries)}")
    scored = {entry.get("log_prob") is not None for _, entry in entries}
    require(len(scored) == 1, f'{where}: give "log_prob" for every candidate or for none')
    candidates = [_candidate(entry, place, rank) for rank, (place, entry) in enumerate(entries)]
    return NBest(_dialogue(record, where), candidates, record, [entry for _, entry in entries])


def read_nbest(path: files.PathLike) -> list[NBest]:
    return [_parse(where, record) for where, record in files.read_records(path)]


def rerank(lists: list[NBest], selector: Selector) -> list[dict[str, Any]]:
    selections = selector.select([item.dialogue for item in lists], [item.candidates for item in lists])
    return list(map(NBest.as_row, lists, selections, strict=True))
