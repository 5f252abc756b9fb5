"""Writing a table for people to fill in, as CSV or as an Excel workbook."""

import csv
import io
from collections.abc import Iterable, Sequence

from glhg_jax.base.files import PathLike, write_bytes
from glhg_jax.base.workbooks import is_workbook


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
    if is_workbook(path):
        write_bytes(path, _workbook(rows, widths), private=True)
        return
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter="\t" if str(path).lower().endswith(".tsv") else ",", quoting=csv.QUOTE_ALL)
    writer.writerows(["'" * text.lstrip().startswith(("=", "+", "-", "@")) + text for text in row] for row in rows)
    write_bytes(path, buffer.getvalue().encode("utf-8-sig"), private=True)  # Excel needs the byte-order mark.
