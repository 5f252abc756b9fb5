"""Dialogues from files: both ESConv layouts, chat `messages`, and tables with one turn per row."""

from collections.abc import Container, Mapping, Sequence
from operator import itemgetter
from pathlib import PurePath
from typing import Any

from glhg_jax.base.errors import UserError, require
from glhg_jax.base.files import PathLike, fold_keys, read_records, read_text, text_field
from glhg_jax.base.tables import SHEET_SUFFIXES, Row, read_sheet
from glhg_jax.data.dialogue import Dialogue, Turn

SPLIT_NAMES = {"train": ("train", "training"), "validation": ("valid", "validation", "val", "dev"), "test": ("test",)}
SEEKERS = ("usr", "seeker", "speaker", "user")
SUPPORTERS = ("sys", "supporter", "listener", "assistant")
SYSTEM_ROLES = ("system", "developer")
_TURN_LISTS = ("dialog", "dialogue", "messages")
_COLUMNS = {
    "dialogue_id": ("dialogue_id", "dialog_id", "conversation_id", "conv_id", "dialogue", "dialog", "conversation"),
    "speaker": ("speaker", "role"),
    "text": ("text", "content", "utterance", "message"),
}
_TURN_NUMBERS = ("turn", "turn_id", "turn_idx", "turn_index", "turn_number", "utterance_id", "utterance_idx")
# Any other field is kept in `extras`.
_DIALOGUE_FIELDS = {*_TURN_LISTS, "situation", "problem_type", "split"}
_TURN_FIELDS = {"speaker", "role", "text", "content", "annotation", "strategy", "intention"}
# ESConv spells one of its twelve problem types in two ways.
_SAME_PROBLEM = {"conflict with parents": "issues with parents"}


def _text(record: Mapping[str, Any], where: str, *names: str, required: bool = False) -> str:
    return " ".join(text_field(record, where, *names, required=required).split())


def _with_plain_content(fields: dict[str, Any], place: str) -> dict[str, Any]:
    """A chat message's content may be a list of parts."""
    if not isinstance(parts := fields.get("content"), list):
        return fields
    return fields | {"content": " ".join(text_field(fold_keys(part, place), place, "text") for part in parts)}


def _extras(record: Mapping[str, Any], known: Container[str]) -> dict[str, Any]:
    return {name: value for name, value in record.items() if name not in known and value not in (None, "")}


def _split(record: Mapping[str, Any], where: str) -> str:
    name = _text(record, where, "split").lower()
    split = next((split for split, names in SPLIT_NAMES.items() if name in names), "")
    require(split or not name, f'{where}: "split" must be train, validation or test')
    return split


def parse_dialogue(record: Mapping[str, Any], where: str, places: Sequence[str] = ()) -> Dialogue:
    """`where` names the record in an error, and `places` its turns."""
    items = next((record[name] for name in _TURN_LISTS if name in record), None)
    if not isinstance(items, list):
        raise UserError(f'{where}: needs a list of turns under "dialog" or "messages"')
    situations = [_text(record, where, "situation")]
    turns: list[Turn] = []
    for number, item in enumerate(items, 1):
        place = places[number - 1] if places else f"{where}, turn {number}"
        fields = _with_plain_content(fold_keys(item, place), place)
        speaker = _text(fields, place, "speaker", "role", required=True).lower()
        text = _text(fields, place, "text", "content", required=True)
        if speaker in SYSTEM_ROLES and "role" in fields:
            # A later one would leak into the examples before it.
            require(not turns, f"{place}: a system message is the situation, and must come before the turns")
            situations.append(text)
            continue
        require(
            speaker in SEEKERS + SUPPORTERS,
            f"{place}: the speaker must be one of {', '.join(SEEKERS)} or {', '.join(SUPPORTERS)}",
        )
        fields = fold_keys(fields.get("annotation") or {}, f'{place}, "annotation"') | fields
        strategy, intention = _text(fields, place, "strategy").lower(), _text(fields, place, "intention")
        turns.append(Turn(text, speaker in SEEKERS, strategy, intention, _extras(fields, _TURN_FIELDS)))
    require(turns, f"{where}: the dialogue has no turns")
    problem, situation = _text(record, where, "problem_type").lower(), " ".join(filter(None, situations))
    problem, extras = _SAME_PROBLEM.get(problem, problem), _extras(record, _DIALOGUE_FIELDS)
    return Dialogue(tuple(turns), situation, problem, _split(record, where), extras)


def _in_order(rows: list[Row]) -> list[Row]:
    """By their turn numbers, if they have any. A number may stand for an exchange, with a row for each speaker."""
    column = next((name for name in _TURN_NUMBERS if name in rows[0].cells), None)
    numbered: dict[tuple[int, str], Row] = {}
    for row in rows if column else ():
        number = row.cells[str(column)].removesuffix(".0")  # As pandas writes a column that once had a gap.
        if not number.isdecimal() and column != "turn":
            return rows  # Such ids name the turns, and give no order.
        require(number.isdecimal() and len(number) < 20, f'{row.where}: "{column}" must be a whole number')
        place = int(number), row.cells["speaker"].lower()
        require(place not in numbered, f'{row.where}: its "{column}" repeats within the dialogue; do two share an id?')
        numbered[place] = row
    return [numbered[place] for place in sorted(numbered, key=itemgetter(0))] or rows


def _from_rows(rows: list[Row]) -> Dialogue:
    """What belongs to the whole dialogue may stand in any of its rows. A "turn" column gives their order.

    Another column is an extra field of the turns, and of the dialogue too where its rows do not disagree on it.
    """
    record: dict[str, Any] = {}
    for where, cells in rows:
        for name in ("situation", "problem_type", "split"):
            if value := cells.get(name):
                same = record.setdefault(name, value).lower() == value.lower()
                require(same, f'{where}: "{name}" differs from that of an earlier row of its dialogue')
    rows = _in_order(rows)
    structure = {*_DIALOGUE_FIELDS, "dialogue_id", "turn", ""}
    messages = [
        {name: cell for name, cell in cells.items() if name not in structure} | {"role": cells["speaker"]}
        for _, cells in rows
    ]
    for name in messages[0].keys() - _TURN_FIELDS:
        if len(values := {message[name] for message in messages} - {""}) == 1:
            record[name] = values.pop()
    return parse_dialogue(record | {"messages": messages}, rows[0].where, [row.where for row in rows])


def _read_table(path: PathLike) -> list[Dialogue]:
    dialogues: dict[str, list[Row]] = {}
    for row in read_sheet(path, _COLUMNS):
        require(row.cells["dialogue_id"], f'{row.where}: "dialogue_id" is empty')
        dialogues.setdefault(row.cells["dialogue_id"], []).append(row)
    require(any(row.cells["text"] for rows in dialogues.values() for row in rows), f"{path}: no turn has text")
    return [_from_rows(rows) for rows in dialogues.values()]


def read_dialogues(path: PathLike) -> list[Dialogue]:
    """A .txt file is JSON as ESConv's are, or a table as Excel saves one."""
    suffix = PurePath(path).suffix.lower()
    if suffix in SHEET_SUFFIXES or (suffix == ".txt" and read_text(path).lstrip()[:1] not in "{["):
        return _read_table(path)
    return [parse_dialogue(record, where) for where, record in read_records(path)]
