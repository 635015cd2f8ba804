"""The rows of the sheets in an .xlsx workbook, as text."""

import io
import string
import zipfile
import zlib
from collections.abc import Iterator
from functools import lru_cache
from typing import IO
from xml.parsers import expat

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from slapline.formats import limits
from slapline.results import InputError

BAD_TABLE = "bad_table"
_MAGIC = b"PK\x03\x04"
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    expat.ExpatError,
    CalamineError,
    EOFError,
    LookupError,
    RuntimeError,
    ValueError,
)
"""What the zip, XML and workbook parsers raise on a damaged file."""
_LONGEST_COLUMN_NAME = 8
"""Excel's last column is XFD. A longer name is past the limit anyway, and would only be slow to work out."""
_EXACT_DIGITS = 15
"""A spreadsheet rounds a number that has more."""

Lines = Iterator[tuple[int, list[str]]]
"""Each row's line number and cells."""


def is_workbook(data: bytes) -> bool:
    return data.startswith(_MAGIC)


def visible_sheets(data: bytes) -> Iterator[tuple[str, Lines]]:
    """The name and the rows of each sheet that is not hidden."""
    try:
        _check_size(data)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for sheet in workbook.sheets_metadata:
            if sheet.visible == SheetVisibleEnum.Visible:
                yield sheet.name, _lines(workbook.get_sheet_by_name(sheet.name, load_merged_cells=False))
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(BAD_TABLE, f"It is not an .xlsx workbook that can be read ({error!s:.100}).") from error


def _check_size(data: bytes) -> None:
    """Calamine holds every cell up to a sheet's last row and column, and ends the process if they do not fit."""
    with zipfile.ZipFile(io.BytesIO(data)) as parts:
        if sum(part.file_size for part in parts.infolist()) > limits.FILE_BYTES:
            message = f"It unpacks to more than the limit of {limits.FILE_BYTES >> 20} MiB. Save it as CSV."
            raise InputError(BAD_TABLE, message)
        parts.getinfo("xl/workbook.xml")  # Calamine would also take other kinds of workbook, which are not measured.
        cells = 0
        for part in parts.infolist():
            if part.filename.lower().endswith(".xml"):
                with parts.open(part) as file:
                    extent = _Extent(file)
                cells += extent.rows * extent.columns
                if cells > limits.WORKBOOK_CELLS:
                    span = f"Its sheets span more than the limit of {limits.WORKBOOK_CELLS:,} cells"
                    reach = f"one has entries as far as row {extent.rows:,} and column {extent.columns:,}"
                    raise InputError(BAD_TABLE, f"{span}: {reach}. Delete any stray ones, or save it as CSV.")


class _Extent:
    """The last row and the last column of a sheet's XML that hold a value. Cells that are only formatted hold none."""

    def __init__(self, file: IO[bytes]) -> None:
        self.rows = self.columns = 0
        self._row = self._column = 0
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._start
        parser.ParseFile(file)

    def _start(self, element: str, attributes: dict[str, str]) -> None:
        """A row or a cell that does not name its place follows the one before it."""
        match element.rpartition(":")[2]:
            case "row":
                self._row, self._column = int(attributes.get("r", self._row + 1)), 0
            case "c" if "r" in attributes:
                letters = attributes["r"].rstrip(string.digits)
                self._row, self._column = int(attributes["r"][len(letters) :]), _column_number(letters)
            case "c":
                self._column += 1
            case "v" | "is":
                self.rows, self.columns = max(self.rows, self._row), max(self.columns, self._column)


@lru_cache(maxsize=256)
def _column_number(letters: str) -> int:
    """1 for A, and 27 for AA."""
    number = 0
    for letter in letters[:_LONGEST_COLUMN_NAME]:
        number = 26 * number + string.ascii_uppercase.index(letter.upper()) + 1
    return number


def _lines(sheet: CalamineSheet) -> Lines:
    for line, values in enumerate(sheet.iter_rows() if sheet.height else (), 1):
        yield line, [_cell_text(value) for value in values]


def _cell_text(value: object) -> str:
    """A cell's value as the spreadsheet would write it into a CSV file."""
    if not isinstance(value, float) or not value.is_integer():
        return str(value)
    if abs(value) >= 10**_EXACT_DIGITS:
        return f"{value:.5E}"
    return str(int(value))
