"""Tables with a header, as CSV or as Excel workbooks."""

import csv
import io
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import PurePath
from typing import NamedTuple

from glhg_jax.base.errors import UserError, first_line, require
from glhg_jax.base.files import PathLike, fold_name, locate, read_text, write_bytes

SHEET_SUFFIXES = (".csv", ".tsv", ".xlsx")
_SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER = 20
# The names that each required column may have. It is returned under its key.
Columns = Mapping[str, Sequence[str]]


class Row(NamedTuple):
    where: str
    cells: dict[str, str]


def _is_workbook(path: PathLike) -> bool:
    return PurePath(path).suffix.lower() == ".xlsx"


def _workbook_rows(path: PathLike) -> Iterator[list[str]]:
    import openpyxl

    require(locate(path).exists(), f"{path}: no such file")
    try:
        book = openpyxl.load_workbook(io.BytesIO(locate(path).read_bytes()), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError) as error:
        raise UserError(f"{path} is not an Excel workbook ({first_line(error)})") from None
    for row in book.worksheets[0].iter_rows(values_only=True):
        yield ["" if cell is None else str(cell) for cell in row]


def _readings(path: PathLike, columns: Columns) -> Iterator[list[str]]:
    """The rows, under the separator that reveals the header."""
    if _is_workbook(path):
        return _workbook_rows(path)
    text = read_text(path)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    top = list(islice(io.StringIO(text, newline=""), _ROWS_ABOVE_HEADER))
    found = (
        mark for mark in _SEPARATORS for line in top if _header(next(csv.reader([line], delimiter=mark), []), columns)
    )
    # Strict, or an unclosed quote would swallow the rows after it.
    return csv.reader(io.StringIO(text, newline=""), delimiter=next(found, ","), strict=True, skipinitialspace=True)


def _header(cells: Sequence[str], columns: Columns) -> list[str] | None:
    names = [fold_name(cell.strip().strip('"')) for cell in cells]
    for column, spellings in columns.items():
        if not (present := [spelling for spelling in spellings if spelling in names]):
            return None
        names = [column if name == present[0] else name for name in names]
    while not names[-1]:
        names.pop()
    return names


def read_sheet(path: PathLike, columns: Columns) -> list[Row]:
    """The rows under the header that has `columns`, without blank rows and repeats of the header."""
    names, rows, number = None, [], 0
    try:
        for number, raw in enumerate(_readings(path, columns), 1):
            cells, where = [cell.strip() for cell in raw], f"{path}, row {number}"
            if names is None:
                names = _header(cells, columns)
            elif any(cells) and _header(cells, columns) != names:
                require(not any(cells[len(names) :]), f"{where}: more cells than the header; is a separator unquoted?")
                rows.append(Row(where, dict(zip(names, cells + [""] * len(names), strict=False))))
    except csv.Error as error:
        raise UserError(f"{path}, row {number + 1}: a quote is out of place ({error})") from None
    if names is None:
        raise UserError(f"{path} has no header row with the columns {', '.join(columns)}")
    repeated = sorted({name for name in names if name and names.count(name) > 1})
    require(not repeated, f"{path} has more than one column named {', '.join(repeated)}")
    require(rows, f"{path} has no rows under its header")
    return rows


def _workbook(rows: Iterable[Sequence[str]], widths: Sequence[int]) -> bytes:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.styles import Alignment

    book, buffer = openpyxl.Workbook(), io.BytesIO()
    sheet = book.worksheets[0]
    sheet.freeze_panes = "A2"
    for number, row in enumerate(rows, 1):
        for column, (text, width) in enumerate(zip(row, widths, strict=True), 1):
            cell = sheet.cell(number, column, ILLEGAL_CHARACTERS_RE.sub(" ", text))
            cell.data_type, cell.quotePrefix = "s", True  # Text, even if it starts with "=", and after editing too.
            cell.alignment = Alignment(wrap_text=True, vertical="top")
            sheet.column_dimensions[cell.column_letter].width = width
    book.save(buffer)
    return buffer.getvalue()


def write_sheet(path: PathLike, rows: Iterable[Sequence[str]], widths: Sequence[int]) -> None:
    """Every cell is text to a spreadsheet, never a formula."""
    if _is_workbook(path):
        write_bytes(path, _workbook(rows, widths))
        return
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter="\t" if str(path).lower().endswith(".tsv") else ",", quoting=csv.QUOTE_ALL)
    writer.writerows(["'" * text.lstrip().startswith(("=", "+", "-", "@")) + text for text in row] for row in rows)
    write_bytes(path, buffer.getvalue().encode("utf-8-sig"))  # Without the mark Excel assumes a legacy encoding.
