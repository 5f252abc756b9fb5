"""Writing a table for people to fill in, as CSV or as an Excel workbook."""

import csv
import io
import math
import textwrap
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from glhg_jax.base.files import PathLike, write_bytes
from glhg_jax.base.workbooks import is_workbook

Rows = Sequence[Sequence[str]]
# What may be entered in a column, by its place from 0.
Choices = Mapping[int, Sequence[str]]
_LINE_POINTS, _MOST_POINTS = 15, 409
MOST_LINES = _MOST_POINTS // _LINE_POINTS  # Excel shows no more of a row.


def lines_needed(text: str, width: int) -> int:
    """About how many lines a text takes in a column, with room for a font that is wider than the one asked for."""
    doubled = "".join("xx" if unicodedata.east_asian_width(character) in "WF" else character for character in text)
    return sum(len(textwrap.wrap(line, math.ceil(0.9 * width))) or 1 for line in doubled.splitlines())


def _add_drop_downs(sheet: Any, choices: Choices, header: int) -> None:
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    for column, options in choices.items():
        rule = DataValidation(type="list", formula1=f'"{",".join(options)}"', allow_blank=True, showErrorMessage=True)
        rule.error = f"Choose one of: {', '.join(options)}"
        letter = get_column_letter(column + 1)
        rule.add(f"{letter}{header + 1}:{letter}{sheet.max_row}")
        sheet.add_data_validation(rule)


def _workbook(rows: Rows, widths: Sequence[int], header: int, choices: Choices) -> bytes:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.styles import Alignment, Border, Font, PatternFill, Side

    book, buffer = openpyxl.Workbook(), io.BytesIO()
    sheet, line = book.worksheets[0], Side("thin", color="BBBBBB")
    for number, row in enumerate(rows, 1):
        # LibreOffice may leave a row without a height one line tall.
        sheet.row_dimensions[number].height = min(
            _MOST_POINTS, _LINE_POINTS * max(map(lines_needed, row, widths, strict=True)) + 4
        )
        for column, (text, width) in enumerate(zip(row, widths, strict=True)):
            cell = sheet.cell(number, column + 1)
            if text:  # It stays text even if it starts with "=", and after editing too. XML has no U+FFFE or U+FFFF.
                cell.value = ILLEGAL_CHARACTERS_RE.sub(" ", text).replace("\ufffe", " ").replace("\uffff", " ")
                cell.data_type, cell.quotePrefix = "s", True
            cell.alignment, cell.border = Alignment(wrap_text=True, vertical="top"), Border(line, line, line, line)
            cell.font = Font("Calibri", 11, bold=number == header)
            if number <= header or column in choices:
                cell.fill = PatternFill("solid", "E8EDF4" if number <= header else "FFF9E0")
            sheet.column_dimensions[cell.column_letter].width = width
    _add_drop_downs(sheet, choices, header)
    sheet.freeze_panes, sheet.print_title_rows = f"A{header + 1}", f"1:{header}"
    sheet.page_setup.orientation, sheet.page_setup.fitToHeight = "landscape", 0
    sheet.sheet_properties.pageSetUpPr.fitToPage = True
    book.save(buffer)
    return buffer.getvalue()


def write_sheet(
    path: PathLike, rows: Rows, widths: Sequence[int], *, header: int = 1, choices: Choices | None = None
) -> None:
    """Every cell is text to a spreadsheet, never a formula. In a workbook, the first `header` rows stay in view."""
    if is_workbook(path):
        write_bytes(path, _workbook(rows, widths, header, choices or {}), private=True)
        return
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter="\t" if str(path).lower().endswith(".tsv") else ",", quoting=csv.QUOTE_ALL)
    writer.writerows(["'" * text.lstrip().startswith(("=", "+", "-", "@")) + text for text in row] for row in rows)
    write_bytes(path, buffer.getvalue().encode("utf-8-sig"), private=True)  # Excel needs the byte-order mark.
