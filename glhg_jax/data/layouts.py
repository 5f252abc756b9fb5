"""What published corpora, and users, call the fields and the speakers of a dialogue."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from glhg_jax.base.errors import UserError, require
from glhg_jax.base.files import fold_keys, fold_name
from glhg_jax.config import DataConfig

Record = dict[str, Any]

SEEKERS = ("usr", "seeker", "speaker", "user", "client", "patient", "human")
SUPPORTERS = ("sys", "supporter", "listener", "assistant", "therapist", "counselor", "counsellor", "gpt", "ai")
_FIELDS = (
    *("dialog", "dialogue_id", "turn", "speaker", "text"),
    *("strategy", "intention", "situation", "problem_type", "split"),
)
# The columns that every table needs, as any corpus spells them.
COLUMNS = {
    "dialogue_id": (
        *("dialogue_id", "dialog_id", "conversation_id", "conv_id", "dialogue", "dialog", "conversation"),
        "transcript_id",
    ),
    "speaker": ("speaker", "role", "interlocutor", "speaker_idx"),
    "text": ("text", "content", "utterance", "message", "utterance_text"),
}
_MISC_TURN = re.compile(r"\d+(?:\.\d+)? ([01]) \d+(?: |$)(.*)")
_MISC_BREAK = re.compile(r" EOS (?=\d+(?:\.\d+)? \d+ \d+(?: |$))")
_MISC_STRATEGY = re.compile(r"(?:\[([^\]]*)\])?(.*)")


@dataclass(frozen=True)
class Naming:
    """A user's own names. `fields` has theirs under ours. If `strict`, a file must have every one of them."""

    fields: Mapping[str, str] = field(default_factory=dict)
    seekers: tuple[str, ...] = ()
    supporters: tuple[str, ...] = ()
    strict: bool = True

    @classmethod
    def of(cls, data: DataConfig, *, strict: bool = True) -> "Naming":
        fields: dict[str, str] = {}
        for pair in _listed(data.columns):
            ours, _, theirs = map(fold_name, pair.partition("="))
            require(theirs, 'data.columns must be pairs with commas between them, as in "text=Said,speaker=Who"')
            require(ours in _FIELDS, f'data.columns: "{ours}" is not a field; choose from {", ".join(_FIELDS)}')
            require(ours not in fields and theirs not in fields.values(), f'data.columns repeats a side of "{pair}"')
            fields[ours] = theirs
        seekers, supporters = _listed(data.seekers), _listed(data.supporters)
        require(not {*seekers} & {*supporters}, "data.seekers and data.supporters name the same speaker")
        return cls(fields, seekers, supporters, strict)

    def is_seeker(self, speaker: str) -> bool | None:
        """None for an unknown speaker. The user's names outweigh the usual ones."""
        sides = ((self.seekers, True), (self.supporters, False), (SEEKERS, True), (SUPPORTERS, False))
        return next((seeker for names, seeker in sides if speaker in names), None)

    def require_found(self, names: Iterable[str], where: str) -> None:
        missing = set(self.fields.values()).difference(names) if self.strict else set()
        require(not missing, f'{where} has no "{min(missing, default="")}", which data.columns names')


USUAL = Naming()


def _listed(text: str) -> tuple[str, ...]:
    return tuple(filter(None, (" ".join(part.split()) for part in text.lower().split(","))))


def renamed(record: Mapping[str, Any], fields: Mapping[str, str]) -> Record:
    """With our names in place of theirs."""
    kept = {name: value for name, value in record.items() if name not in fields.values()}
    return kept | {ours: record[theirs] for ours, theirs in fields.items() if theirs in record}


# Turns, each with the place to name in an error.
Turns = list[tuple[str, Record]]


def _under_speakers(turns: Turns) -> Turns:
    """ExTES keeps a text under its speaker's name. An item may hold a whole exchange, or only the next strategy."""
    found, strategy = [], None
    for place, turn in turns:
        require(turn.keys() & {"user", "ai", "strategy"}, f'{place}: missing field "User" or "AI"')
        strategy = turn.get("strategy") or strategy
        if "user" in turn:
            found.append((place, {"speaker": "user", "text": turn["user"]}))
        if "ai" in turn:
            found.append((place, {"speaker": "ai", "text": turn["ai"], "strategy": strategy}))
            strategy = None
    return found


def _alternating(turns: Turns) -> Turns:
    """EmpatheticDialogues numbers its workers. Odd turns are the seeker's, and every row repeats the situation."""
    found = []
    for place, turn in turns:
        turn = {name: cell.replace("_comma_", ",") for name, cell in turn.items()}
        number = turn["turn"].removesuffix(".0")
        if number.isdecimal() and turn["speaker"].removesuffix(".0").isdecimal():
            turn["speaker"] = "seeker" if int(number[-1]) % 2 else "supporter"
        found.append((place, turn))
    require(any(turn["text"] for _, turn in found), f"{found[0][0]}: no turn of its dialogue has text")
    situation = next((turn["situation"] for _, turn in found if turn["situation"]), "")
    return [(place, turn | {"situation": situation}) for place, turn in found]


def _first_annotator(turns: Turns) -> Turns:
    """The full AnnoMI repeats a turn for each of its annotators."""
    annotators: dict[str, str | None] = {}
    return [
        (place, turn)
        for place, turn in turns
        if annotators.setdefault(turn["utterance_id"], turn.get("annotator_id")) == turn.get("annotator_id")
    ]


class Layout(NamedTuple):
    """Known by the fields in `marks`. `fields` has its names under ours, and `tidy` then mends a dialogue's turns."""

    marks: tuple[str, ...] = ()
    fields: Mapping[str, str] = {}
    tidy: Callable[[Turns], Turns] = list


RECORD_LAYOUTS = {
    "ShareGPT": Layout(("conversations",), {"dialog": "conversations", "role": "from", "text": "value"}),
    "ExTES": Layout(
        ("scene", "content"),
        {"dialog": "content", "situation": "description", "problem_type": "scene", "strategy": "ai_strategy"},
        _under_speakers,
    ),
}
TABLE_LAYOUTS = {
    "EmpatheticDialogues": Layout(
        ("utterance_idx", "context", "prompt"),
        {"turn": "utterance_idx", "situation": "prompt", "problem_type": "context"},
        _alternating,
    ),
    "AnnoMI": Layout(
        ("utterance_id", "main_therapist_behaviour"),
        {"strategy": "main_therapist_behaviour", "problem_type": "topic"},
        _first_annotator,
    ),
}


def layout_of(record: Mapping[str, Any], layouts: Mapping[str, Layout]) -> Layout:
    """Without the names that would replace a field which the record has already."""
    layout = next((layout for layout in layouts.values() if all(mark in record for mark in layout.marks)), Layout())
    return layout._replace(fields={ours: theirs for ours, theirs in layout.fields.items() if ours not in record})


def placed(items: list[Any], where: str) -> Turns:
    places = [f"{where}, turn {number}" for number in range(1, len(items) + 1)]
    return [(place, fold_keys(item, place)) for place, item in zip(places, items, strict=True)]


def is_unquoted(text: str) -> bool:
    """EmpatheticDialogues as published: a quote is plain text, and a row may have candidates after its columns."""
    return text.startswith("conv_id,utterance_idx,context,prompt,") and "_comma_" in text


def is_misc(text: str) -> bool:
    return bool(_MISC_TURN.match(text.lstrip()))


def misc_turns(line: str, where: str) -> list[Record]:
    """A line of MISC's files: turns parted by EOS, each after a number, its speaker and its position."""
    turns = []
    for part in _MISC_BREAK.split(" ".join(line.split())):
        if not (match := _MISC_TURN.fullmatch(part)):
            raise UserError(f"{where}: each turn must start with a number, the speaker (0 or 1) and its position")
        labelled = _MISC_STRATEGY.fullmatch(match[2]) if match[1] == "1" else None
        strategy, text = labelled.groups() if labelled else (None, match[2])
        turns.append({"speaker": "supporter" if labelled else "seeker", "text": text, "strategy": strategy})
    return turns
