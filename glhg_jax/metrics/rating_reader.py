"""A sheet as a rater hands it back: sorted, commented on, with further tabs, or saved in another format."""

import csv
import io
import logging
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any

from glhg_jax.base.errors import UserError, require
from glhg_jax.base.files import PathLike, locate, read_text
from glhg_jax.base.tables import Columns, Row, Table, match_header
from glhg_jax.base.workbooks import MAX_COLUMNS, MAX_UNPACKED_BYTES, is_workbook
from glhg_jax.metrics.rating_sheet import ITEM_NAME

log = logging.getLogger(__name__)
# 1, -1 or 0 for the first system, by criterion and item.
Votes = dict[tuple[str, str], int]
_RATING = re.compile(r"(?:reply[ _]?)?(?P<side>[ab])|tie|t|same|equal")
_REMARK = re.compile(r"\s*\([^()]*\)$")


def _table(name: str, rows: Iterator[Sequence[Any]]) -> Table:
    cells = (["" if value is None else str(value).strip() for value in row[:MAX_COLUMNS]] for row in rows)
    return Table(name, "row", {number: row for number, row in enumerate(cells, 1) if any(row)})


def _tabs(path: PathLike) -> list[Table]:
    import openpyxl

    require(locate(path).exists(), f"{path}: no such file")
    data = io.BytesIO(locate(path).read_bytes())
    try:
        size = sum(member.file_size for member in zipfile.ZipFile(data).infolist())
        require(size <= MAX_UNPACKED_BYTES, f"{path} unpacks to {size >> 20} MB, too much for a rating sheet")
        with warnings.catch_warnings(action="ignore"):  # They are about formatting that openpyxl would not keep.
            tabs = openpyxl.load_workbook(data, read_only=True, data_only=True).worksheets
            for tab in tabs:
                tab.reset_dimensions()  # The size that a file declares may be stale.
            names = [f"{path}, tab {number}" if len(tabs) > 1 else str(path) for number in range(1, len(tabs) + 1)]
            return [_table(name, tab.iter_rows(values_only=True)) for name, tab in zip(names, tabs, strict=True)]
    except UserError:
        raise
    except Exception as error:  # The zip reader, the XML parser and openpyxl each have their own errors.
        raise UserError(f"{path} is not an Excel workbook, or is damaged ({type(error).__name__})") from error


def _delimited(path: PathLike, columns: Columns) -> list[Table]:
    """The table under whichever separator reveals the header."""
    require(not str(path).lower().endswith((".ods", ".xls", ".numbers")), f"save {path} as .xlsx or .csv")
    lines = io.StringIO(read_text(path), newline="").readlines()
    csv.field_size_limit(max(csv.field_size_limit(), sum(map(len, lines))))
    for mark in ",;\t|":
        if any(match_header(line.split(mark), columns) for line in lines):
            reader = csv.reader(lines, delimiter=mark, skipinitialspace=True, strict=True)
            try:
                return [_table(str(path), reader)]
            except csv.Error as error:
                raise UserError(f"{path}, line {reader.line_num}: a quote is out of place ({error})") from None
    return []


def _rows(table: Table, columns: Columns) -> Iterator[Row]:
    """Each row is read by the last header above it, or by the first: a sort can move the header down among the rows."""
    _, names = table.header(columns) or (0, [])
    for number, cells in table.cells.items():
        if header := match_header(cells, columns):
            names, twice = header, [name for name in columns if header.count(name) > 1]
            require(not twice, f"{table.name} has more than one column named {', '.join(twice)}")
        else:
            yield table.row(number, names)


def _rating(cell: str) -> str | None:
    """One of "a", "b" and "tie", or None. A remark may follow in brackets."""
    match = _RATING.fullmatch(_REMARK.sub("", unicodedata.normalize("NFKC", cell).lower().rstrip(".")))
    return (match["side"] or "tie") if match else None


def _votes(table: Table, columns: Columns, key: dict[str, Any]) -> tuple[Votes, set[str]]:
    """With the items that the table has, rated or not."""
    votes, seen = {}, set()
    for where, cells in _rows(table, columns):
        item, ratings = cells["item"].lower(), {name: _rating(cells[name]) for name in key["criteria"] if cells[name]}
        if item not in key["items"]:
            require(
                not ITEM_NAME.fullmatch(item),
                f'{where}: its "item" is not in the key; is this the key of another sheet?',
            )
            require(not any(ratings.values()), f'{where}: has ratings, but its "item" is missing or was changed')
            continue
        require(item not in seen, f"{where}: the item {item} is there twice; give each rater a sheet of their own")
        seen.add(item)
        for name, rating in ratings.items():
            require(rating, f'{where}: "{name}" must be A, B, tie or empty; a remark goes under "comments"')
            votes[name, item] = 0 if rating == "tie" else 1 if rating == key["items"][item]["first_system_is"] else -1
    return votes, seen


def read_votes(path: PathLike, key: dict[str, Any]) -> Votes:
    columns = {name: (name,) for name in ("item", *key["criteria"])}
    tables = [t for t in (_tabs(path) if is_workbook(path) else _delimited(path, columns)) if t.header(columns)]
    require(tables, f"{path} has no header row with the columns {', '.join(columns)}")
    rated = [found for table in tables if (found := _votes(table, columns, key))[0]]
    require(rated, f"{path} has no ratings")
    votes, seen = rated[0]
    require(all(other == votes for other, _ in rated), f"{path} has different ratings on two tabs; keep one in a file")
    if missing := len(key["items"]) - len(seen):
        log.warning("%s lacks the rows of %d item(s), which count as unrated", path, missing)
    return votes
