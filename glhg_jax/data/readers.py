"""Dialogues from files: JSON records with a list of turns, tables with one turn per row, and folders of either."""

import re
from collections.abc import Container, Mapping, Sequence
from operator import itemgetter
from pathlib import Path, PurePath
from typing import Any

from glhg_jax.base.errors import UserError, require
from glhg_jax.base.files import PathLike, fold_keys, read_lines, read_records, read_text, text_field
from glhg_jax.base.tables import SHEET_SUFFIXES, Row, read_sheet
from glhg_jax.base.workbooks import is_workbook
from glhg_jax.data import layouts
from glhg_jax.data.dialogue import Dialogue, Turn
from glhg_jax.data.layouts import SEEKERS, SUPPORTERS, USUAL, Naming, layout_of, renamed

SUFFIXES = (".txt", ".json", ".jsonl", *SHEET_SUFFIXES)
SPLIT_NAMES = {"train": ("train", "training"), "validation": ("valid", "validation", "val", "dev"), "test": ("test",)}
SYSTEM_ROLES = ("system", "developer")
_TURN_LISTS = ("dialog", "dialogue", "messages")
_TURN_NUMBERS = ("turn", "turn_id", "turn_idx", "turn_index", "turn_number", "utterance_id", "utterance_idx")
# Any other field is kept in `extras`.
_DIALOGUE_FIELDS = {*_TURN_LISTS, "situation", "problem_type", "split"}
_TURN_FIELDS = {"speaker", "role", "text", "content", "annotation", "strategy", "intention"}
# ESConv spells one of its twelve problem types in two ways.
_SAME_PROBLEM = {"conflict with parents": "issues with parents"}
_NO_STRATEGY = ("undefined", "n/a")  # What MESC and AnnoMI give a seeker's turn.
_NOT_DIALOGUES = (".", "~$", "readme", "license", "licence")


def _text(record: Mapping[str, Any], where: str, *names: str, required: bool = False) -> str:
    return " ".join(text_field(record, where, *names, required=required).split())


def _speaker(fields: Mapping[str, Any], place: str) -> str:
    """Some corpora number their speakers."""
    number = fields.get("speaker", fields.get("role"))
    return str(number) if type(number) is int else _text(fields, place, "speaker", "role", required=True).lower()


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


def parse_dialogue(
    record: Mapping[str, Any], where: str, places: Sequence[str] = (), naming: Naming = USUAL
) -> Dialogue:
    """`where` names the record in an error, and `places` its turns."""
    items = next((record[name] for name in _TURN_LISTS if name in record), None)
    if not isinstance(items, list):
        raise UserError(f'{where}: needs a list of turns under "dialog" or "messages"')
    situations = [_text(record, where, "situation")]
    turns: list[Turn] = []
    for number, item in enumerate(items, 1):
        place = places[number - 1] if places else f"{where}, turn {number}"
        fields = _with_plain_content(fold_keys(item, place), place)
        speaker = _speaker(fields, place)
        text = _text(fields, place, "text", "content", required=True)
        seeker = naming.is_seeker(speaker)
        if seeker is None and speaker in SYSTEM_ROLES and "role" in fields:
            # A later one would leak into the examples before it.
            require(not turns, f"{place}: a system message is the situation, and must come before the turns")
            situations.append(text)
            continue
        if seeker is None:
            seekers, supporters = ", ".join(naming.seekers + SEEKERS), ", ".join(naming.supporters + SUPPORTERS)
            raise UserError(
                f"{place}: the speaker must be one of {seekers} (data.seekers) or {supporters} (data.supporters)"
            )
        fields = fold_keys(fields.get("annotation") or {}, f'{place}, "annotation"') | fields
        strategy, intention = _text(fields, place, "strategy").lower(), _text(fields, place, "intention")
        strategy = "" if strategy in _NO_STRATEGY else strategy
        turns.append(Turn(text, seeker, strategy, intention, _extras(fields, _TURN_FIELDS)))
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


def _from_rows(rows: list[Row], naming: Naming) -> Dialogue:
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
    return parse_dialogue(record | {"messages": messages}, rows[0].where, [row.where for row in rows], naming)


def _read_table(path: PathLike, naming: Naming, *, in_folder: bool, quoted: bool = True) -> list[Dialogue]:
    """A file `in_folder` needs no dialogue id."""
    own = {ours: (theirs,) for ours, theirs in naming.fields.items()}
    usual = {ours: () if naming.strict and ours in own else names for ours, names in layouts.COLUMNS.items()}
    columns = {ours: own.get(ours, ()) + names for ours, names in usual.items()}
    ids = columns.pop("dialogue_id") if in_folder else ()
    rows = read_sheet(path, columns, quoted=quoted)
    naming.require_found([*rows[0].cells, *(name for names in columns.values() for name in names)], str(path))
    fields = {ours: theirs for ours, theirs in naming.fields.items() if ours not in columns}
    if present := [name for name in ids if name in rows[0].cells]:
        fields["dialogue_id"] = present[0]
    layout = layout_of(renamed(rows[0].cells, fields), layouts.TABLE_LAYOUTS)
    dialogues: dict[str, layouts.Turns] = {}
    for where, cells in rows:
        cells = {"dialogue_id": "1"} | renamed(renamed(cells, fields), layout.fields)
        require(cells["dialogue_id"], f'{where}: "dialogue_id" is empty')
        dialogues.setdefault(cells["dialogue_id"], []).append((where, cells))
    require(any(row.cells["text"] for row in rows), f"{path}: no turn has text")
    return [_from_rows([Row(*turn) for turn in layout.tidy(turns)], naming) for turns in dialogues.values()]


def _from_record(record: dict[str, Any], where: str, naming: Naming, seen: set[str]) -> Dialogue:
    """Adds the names of the record's fields, and of its turns', to `seen`."""
    seen.update(record)
    record = renamed(record, naming.fields)
    layout = layouts.Layout() if record.keys() & _TURN_LISTS else layout_of(record, layouts.RECORD_LAYOUTS)
    record = renamed(record, layout.fields)
    items = next((record[name] for name in _TURN_LISTS if name in record), None)
    require(isinstance(items, list), f'{where}: needs a list of turns under "dialog" or "messages" (see data.columns)')
    turns = layouts.placed(items or [], where)
    seen.update(name for _, turn in turns for name in turn)
    turns = layout.tidy([(place, renamed(renamed(turn, naming.fields), layout.fields)) for place, turn in turns])
    return parse_dialogue(record | {"dialog": [t for _, t in turns]}, where, [place for place, _ in turns], naming)


def _read_json(path: PathLike, naming: Naming, *, in_folder: bool) -> list[Dialogue]:
    """A file `in_folder` may be a bare list of turns."""
    records, seen = read_records(path), set[str]()
    first = renamed(records[0][1], naming.fields)
    if in_folder and first.keys() & {"speaker", "role"} and not first.keys() & _TURN_LISTS:
        records = [(str(path), {"dialog": [turn for _, turn in records]})]
    dialogues = [_from_record(record, where, naming, seen) for where, record in records]
    naming.require_found(seen, str(path))
    return dialogues


def _read_file(path: PathLike, naming: Naming, *, in_folder: bool) -> list[Dialogue]:
    """A .txt file is JSON as ESConv's are, or a table as Excel saves one."""
    suffix = PurePath(path).suffix.lower()
    text = read_text(path) if suffix in (".txt", *SHEET_SUFFIXES) and not is_workbook(path) else ""
    if layouts.is_misc(text):
        lines = ((f"{path}, line {number}", line) for number, line in enumerate(read_lines(path), 1) if line.strip())
        return [parse_dialogue({"dialog": layouts.misc_turns(line, where)}, where) for where, line in lines]
    if suffix in SHEET_SUFFIXES or text.lstrip()[:1] not in "{[":
        return _read_table(path, naming, in_folder=in_folder, quoted=not layouts.is_unquoted(text))
    return _read_json(path, naming, in_folder=in_folder)


def dialogue_files(path: PathLike) -> list[Path]:
    """A file itself, or a folder's files by name, with 2 before 10."""
    if not (place := Path(path).expanduser()).is_dir():
        return [place]
    files = (file for file in sorted(place.iterdir()) if file.is_file() and file.suffix.lower() in SUFFIXES)
    kept = [file for file in files if not file.name.lower().startswith(_NOT_DIALOGUES)]
    require(kept, f"{path} holds no file of dialogues: expected {', '.join(SUFFIXES)}")
    return sorted(kept, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.name))


def read_dialogues(path: PathLike, naming: Naming = USUAL) -> list[Dialogue]:
    if not Path(path).expanduser().is_dir():
        return _read_file(path, naming, in_folder=False)
    return [dialogue for file in dialogue_files(path) for dialogue in _read_file(file, naming, in_folder=True)]
