"""Reading tables as spreadsheets and people save them: delimited text and Excel workbooks."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

from glhg_jax.base.errors import UserError, require
from glhg_jax.base.files import PathLike, fold_name, read_lines, read_text
from glhg_jax.base.workbooks import is_workbook, workbook_rows

SHEET_SUFFIXES = (".csv", ".tsv", ".xlsx")
_SEPARATORS = "\t|;,"  # A comma comes last because phrases contain commas.
_SAMPLE_LINES, _MOST_CELL_LINES = 200, 10
_WELL_QUOTED = re.compile(r'(?:(?:"(?:[^"]|"")*+"|[^",]*+)(?:,|$))*+')
_COMMENTS = ("#", "sep=", "```")
# The names that each required column may have. It is returned under its key.
Columns = Mapping[str, Sequence[str]]


class Row(NamedTuple):
    where: str
    cells: dict[str, str]


def match_header(cells: Sequence[str], columns: Columns) -> list[str] | None:
    """The column names in lower_snake_case, if `cells` are a header that has all of `columns`."""
    names = [fold_name(cell.strip().strip('"')) for cell in cells]
    for column, spellings in columns.items():
        if not (present := [spelling for spelling in spellings if spelling in names]):
            return None
        # A column that has the name already, and is not the one meant, makes way.
        names = [column if name == present[0] else f"other_{name}" if name == column else name for name in names]
    return names


@dataclass(frozen=True)
class Table:
    """`cells` holds the rows that are not blank, under the number that `unit`, "line" or "row", has in an error."""

    name: str
    unit: str
    cells: dict[int, list[str]]

    def where(self, number: int) -> str:
        return f"{self.name}, {self.unit} {number}"

    def header(self, columns: Columns, within: int | None = None) -> tuple[int, list[str]] | None:
        """The number and the column names of the first header that has `columns`, among the first `within` rows."""
        for number, cells in islice(self.cells.items(), within):
            if names := match_header(cells, columns):
                return number, names
        return None

    def row(self, number: int, names: Sequence[str]) -> Row:
        """Missing cells are empty, and cells beyond `names` are left out."""
        return Row(self.where(number), dict(zip(names, self.cells[number] + [""] * len(names), strict=False)))


def _numbered(rows: Iterable[list[str]]) -> dict[int, list[str]]:
    """Without the empty cells that spreadsheets pad rows with, and without blank rows."""
    kept = {}
    for number, cells in enumerate(rows, 1):
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            kept[number] = cells
    return kept


def _spans_rows(cells: Sequence[str], separator: str) -> bool:
    """Whether these cells took in lines that each have as many cells as a row, as they do after a stray quote."""
    lines = separator.join(cells).splitlines()
    return len(cells) > 2 and len(lines) > 1 and {line.count(separator) for line in lines} == {len(cells) - 1}


def _split(lines: Iterable[str], separator: str, name: str, strict: bool) -> Iterator[list[str]]:
    """If `strict`, a quoted cell may span lines and must be closed. If not, a stray quote ends with its line."""
    rest = iter(lines)
    for number, line in enumerate(rest, 1):
        if '"' not in line:
            yield line.split(separator)
            continue
        source = chain([line], rest if strict else ())
        try:
            cells = next(csv.reader(source, delimiter=separator, skipinitialspace=True, strict=strict))
        except csv.Error as error:
            raise UserError(f"{name}, row {number}: a quote is out of place ({error})") from None
        require(not _spans_rows(cells, separator), f"{name}, row {number}: a stray quote takes in the rows after it")
        yield cells


def _rejoined(lines: list[str], separator: str) -> list[str]:
    """With a quoted cell that runs over lines on its first, and the others blank so that lines keep their numbers.

    A cell that would hold a separator is left alone: its quote is more likely a stray one.
    """
    mark, lines = re.escape(separator), list(lines)
    inside = rf'(?:[^"{mark}]|"")*+'
    opens, closes = re.compile(rf'(?:^|{mark})"{inside}$'), re.compile(rf'{inside}"(?:{mark}|\s*$)')
    for start, line in enumerate(lines):
        if '"' in line and opens.search(line):
            following = range(start + 1, min(start + _MOST_CELL_LINES, len(lines)))
            end = next((index for index in following if not re.fullmatch(inside, lines[index])), start)
            parts = [part.rstrip("\r\n") for part in lines[start : end + 1]]
            two_rows = parts[0].count(separator) == parts[-1].count(separator) > 1
            if end > start and closes.match(lines[end]) and not two_rows:
                lines[start : end + 1] = [" ".join(parts), *[""] * (end - start)]
    return lines


def _separator(lines: Iterable[str], name: str, columns: Columns | None) -> str:
    """The one that reveals a header with `columns`, or else the first that is common."""
    sample = list(islice(filter(str.strip, lines), _SAMPLE_LINES))
    require(sample, f"{name} is empty")
    for mark in _SEPARATORS:
        if columns and any(match_header(cells, columns) for cells in _split(sample, mark, name, strict=False)):
            return mark
    counts = {mark: sum(mark in line for line in sample) for mark in _SEPARATORS}
    return next(mark for mark, count in counts.items() if 2 * count >= max(counts.values()))


def _text_rows(text: str, name: str, columns: Columns | None = None) -> Iterator[list[str]]:
    """A table whose header is required is strict CSV, in which "#" may start a cell. Any other has a row per line."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    lines = io.StringIO(text, newline="").readlines()
    if columns:
        return _split(lines, _separator(lines, name, columns), name, strict=True)
    lines = ["" if line.startswith(_COMMENTS) else line for line in lines]
    separator = _separator(lines, name, None)
    return _split(_rejoined(lines, separator), separator, name, strict=False)


def _unquoted_rows(path: PathLike) -> Iterator[list[str]]:
    """A line that a spreadsheet has saved again, with quotes around whole cells, is still read as it meant."""
    lines = read_lines(path)
    csv.field_size_limit(max(csv.field_size_limit(), *map(len, lines)))
    width = lines[0].count(",") + 1
    for line in lines:
        cells = line.split(",")
        if '"' in line and _WELL_QUOTED.fullmatch(line) and (len(cells) > width or '""' in line):
            cells = parsed if len(parsed := next(csv.reader([line]))) >= width else cells
        yield cells[:width]


def parse_table(text: str, name: str) -> Table:
    """A table of phrases that needs no header, without # comments or the title above it."""
    rows = _numbered([" ".join(cell.split()) for cell in cells] for cells in _text_rows(text, name))
    start = next((number for number, cells in rows.items() if len(cells) > 1), 0)
    require(start, f"{name} has one column; separate its columns with tabs")
    for title in range(start):
        rows.pop(title, None)
    return Table(name, "line", rows)


def read_sheet(path: PathLike, columns: Columns, *, quoted: bool = True) -> list[Row]:
    """The rows under the header that has `columns`, without repeats of the header.

    Unless `quoted`, every comma parts two cells, and cells beyond the first row's are left out.
    """
    raw: Iterable[list[str]]
    if is_workbook(path):
        raw = workbook_rows(path)
    else:
        raw = _text_rows(read_text(path), str(path), columns) if quoted else _unquoted_rows(path)
    table = Table(str(path), "row", _numbered([cell.strip() for cell in cells] for cells in raw))
    if not (header := table.header(columns)):
        wanted = ", ".join(spellings[0] for spellings in columns.values())
        raise UserError(f"{path} has no header row with the columns {wanted}")
    (start, names), rows = header, []
    repeated = sorted({name for name in names if name and names.count(name) > 1})
    require(not repeated, f"{path} has more than one column named {', '.join(repeated)}")
    for number, cells in table.cells.items():
        if number > start and match_header(cells, columns) != names:
            row = table.row(number, names)
            require(len(cells) <= len(names), f"{row.where}: more cells than the header; is a separator unquoted?")
            rows.append(row)
    require(rows, f"{path} has no rows under its header")
    return rows


def parse_number(cell: str) -> float | None:
    """A cell's finite value. "3,5" is 3.5, but "1,000" could be either of two numbers, so it is none."""
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
        return None
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) else None
