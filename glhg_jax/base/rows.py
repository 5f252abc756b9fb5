"""Delimited text as spreadsheets and people save it."""

import csv
import math
import re
from typing import NamedTuple

from glhg_jax.base.errors import UserError, require

_SEPARATORS = "\t|;,"  # A comma comes last because phrases contain commas.
_SAMPLE_LINES = 200


class Row(NamedTuple):
    line: int
    cells: list[str]


def _cells(line: str, separator: str) -> list[str]:
    # One line at a time, so that a stray quote cannot swallow the rows after it.
    cells = (
        next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if '"' in line else line.split(separator)
    )
    cells = [" ".join(cell.split()) for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def split_rows(text: str, name: str) -> list[Row]:
    """The rows of a table, without blank rows, # comments, or the title above it."""
    lines = enumerate(re.split(r"\r\n|\r|\n", text), 1)
    numbered = [(number, line) for number, line in lines if line.strip() and not line.startswith(("#", "sep=", "```"))]
    require(numbered, f"{name} is empty")
    sample = [line for _, line in numbered[:_SAMPLE_LINES]]
    counts = {separator: sum(separator in line for line in sample) for separator in _SEPARATORS}
    separator = next(separator for separator, count in counts.items() if 2 * count >= max(counts.values()))
    try:
        rows = [Row(number, cells) for number, line in numbered if (cells := _cells(line, separator))]
    except csv.Error as error:
        raise UserError(f"{name} is not a table ({error})") from None
    start = next((index for index, row in enumerate(rows) if len(row.cells) > 1), None)
    require(start is not None, f"{name} has one column; separate its columns with tabs")
    return rows[start:]


def number(cell: str) -> float | None:
    """A cell's finite value. "3,5" is 3.5, but "1,000" could be either of two numbers, so it is none."""
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
        return None
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) else None
