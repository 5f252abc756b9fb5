"""The rows of an Excel workbook's first sheet."""

import io
import zipfile
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from glhg_jax.base.errors import UserError, require
from glhg_jax.base.files import PathLike, locate

MAX_UNPACKED_BYTES, MAX_COLUMNS = 64 * 2**20, 256
# A small file may unpack to far more than any table does.
_MOST_PACKING, _ALWAYS_ALLOWED = 100, 2**20


def is_workbook(path: PathLike) -> bool:
    return PurePath(path).suffix.lower() == ".xlsx"


def _rows(data: bytes, *, formulas: bool) -> Iterator[tuple[Any, ...]]:
    import openpyxl

    sheet = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=not formulas).worksheets[0]
    sheet.reset_dimensions()  # The size that a file declares may be stale.
    return sheet.iter_rows(values_only=True)


def workbook_rows(path: PathLike) -> Iterator[list[str]]:
    """A formula gives the value that was saved with it."""
    require(locate(path).exists(), f"{path}: no such file")
    data = locate(path).read_bytes()
    try:
        size = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist())
        limit = min(MAX_UNPACKED_BYTES, _ALWAYS_ALLOWED + _MOST_PACKING * len(data))
        require(size <= limit, f"{path} unpacks to {size >> 20} MB, over its limit of {limit >> 20}; save it as CSV")
        both, characters = zip(_rows(data, formulas=False), _rows(data, formulas=True), strict=True), 0
        for number, (values, written) in enumerate(both, 1):
            require(len(values) <= MAX_COLUMNS, f"{path}, row {number}: has cells beyond column {MAX_COLUMNS}")
            for column, (value, source) in enumerate(zip(values, written, strict=True), 1):
                if value is None and source is not None and '""' not in str(source):  # It may give empty text.
                    raise UserError(
                        f"{path}, row {number}, column {column}: a formula with no saved value;"
                        ' if it is text that starts with "=", save the table as CSV'
                    )
            cells = ["" if value is None else str(value) for value in values]
            characters += sum(map(len, cells))  # Many cells can share one stored text.
            require(characters <= limit, f"{path} holds more text than its limit of {limit >> 20} MB; save it as CSV")
            yield cells
    except UserError:
        raise
    except Exception as error:  # The zip reader, the XML parser and openpyxl each have their own errors.
        raise UserError(f"{path} is not an Excel workbook, or is damaged ({type(error).__name__})") from error
