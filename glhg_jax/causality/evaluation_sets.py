"""Readers for the public evaluation sets: hard similarity, transitive sentence similarity and COPA."""

from typing import NamedTuple
from xml.etree import ElementTree

from glhg_jax.base import files
from glhg_jax.base.errors import UserError, require
from glhg_jax.base.tables import parse_number, parse_table

Triple = tuple[str, str, str]
_COLUMN_NAMES = ("subj", "verb", "pred", "obj")


class Choice(NamedTuple):
    premise: str
    asks_for_cause: bool
    right: str
    wrong: str


def _rows(path: files.PathLike, columns: int) -> list[tuple[str, list[str]]]:
    table = parse_table(files.read_text(path), str(path))
    rows = [(table.where(line), [cell.lower() for cell in cells]) for line, cells in table.cells.items()]
    if all(any(name in cell for name in _COLUMN_NAMES) for cell in rows[0][1][:3]):
        del rows[0]
    require(rows, f"{path} has no rows")
    for where, cells in rows:
        require(
            len(cells) == columns and all(cells), f"{where}: expected {columns} columns, found {sum(map(bool, cells))}"
        )
    return rows


def _triples(cells: list[str]) -> list[Triple]:
    return list(zip(cells[0::3], cells[1::3], cells[2::3], strict=True))


def read_hard(path: files.PathLike) -> list[list[Triple]]:
    """Four (subject, verb, object) triples per row: two that mean the same, then two that only look alike."""
    return [_triples(cells) for _, cells in _rows(path, 12)]


def read_transitive(path: files.PathLike) -> tuple[list[list[Triple]], list[float]]:
    """Two (subject, verb, object) triples per row, and people's rating of their similarity."""
    rows, ratings = _rows(path, 7), []
    for where, cells in rows:
        if (rating := parse_number(cells[6])) is None:
            raise UserError(f"{where}: the last column must be a rating such as 3.5")
        ratings.append(rating)
    require(len(set(ratings)) > 1, f"{path}: a correlation needs at least two different ratings")
    return [_triples(cells[:6]) for _, cells in rows], ratings


def _choice(item: ElementTree.Element, where: str) -> Choice:
    attributes = {name.lower(): value.strip().lower() for name, value in item.items()}
    asks_for, answer = attributes.get("asks-for"), attributes.get("most-plausible-alternative")
    require(asks_for in ("cause", "effect"), f'{where}: asks-for must be "cause" or "effect"')
    require(answer in ("1", "2"), f"{where}: most-plausible-alternative must be 1 or 2")
    premise, *alternatives = ((item.findtext(f"{{*}}{tag}") or "").strip() for tag in ("p", "a1", "a2"))
    require(premise and all(alternatives), f"{where}: needs <p>, <a1> and <a2>")
    right, wrong = alternatives if answer == "1" else reversed(alternatives)
    return Choice(premise, asks_for == "cause", right, wrong)


def read_copa(path: files.PathLike) -> list[Choice]:
    text = files.read_text(path).lstrip()
    require("<!ENTITY" not in text, f"{path} defines XML entities, which COPA does not")
    try:
        items = ElementTree.fromstring(text).findall(".//{*}item")
    except ElementTree.ParseError as error:
        raise UserError(f"{path} is not XML ({error})") from None
    require(items, f"{path} has no <item>")
    return [_choice(item, f"{path}, item {place}") for place, item in enumerate(items, 1)]
