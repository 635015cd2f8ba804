"""CSV files as spreadsheets save them: in any of their encodings and separators, with titles and empty rows."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import charset_normalizer

from slapline.formats import limits
from slapline.results import InputError

_TITLE_ROWS = 30


def bad_table(message: str) -> InputError:
    return InputError("bad_table", message)


def read_table(
    data: bytes, columns: Sequence[str], optional: Mapping[str, Sequence[str]] | None = None
) -> Iterator[tuple[int, dict[str, str]]]:
    """The line number and the cells of each row below the header, which is the first row that has all `columns`.

    `optional` gives further columns, of which the header must have one, each with the other headings that it goes by.
    Case, spaces and punctuation in a heading do not count.
    """
    limits.check_file_size(len(data))
    readings = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=math.inf)
    # The library's `best` goes by how the text looks, and takes some short UTF-8 files for Windows-1252.
    decoded = min(readings, key=lambda reading: reading.encoding == "cp1252", default=None)
    if decoded is None or "\0" in str(decoded):
        raise bad_table("It is not a text file. Save it as CSV UTF-8.")
    spellings = {**dict.fromkeys(columns, ()), **(optional or {})}
    headings = {_plain(heading): column for column, others in spellings.items() for heading in (column, *others)}
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(str(decoded), newline=""), delimiter=delimiter, skipinitialspace=True)
        try:
            for title in islice(reader, _TITLE_ROWS):
                header = [headings.get(_plain(cell)) for cell in title]
                known = {column for column in header if column}
                if known > set(columns) if optional else known == set(columns):
                    _check_header(header)
                    for cells in reader:
                        if cells != title and (row := _row(reader.line_num, header, cells)):
                            yield reader.line_num, row
                    return
        except csv.Error as error:
            raise bad_table(f"Line {reader.line_num} cannot be read: {error}.") from error
    others = [column for column in spellings if column not in columns]
    raise bad_table(f"It has no header with {', '.join(columns)}{' and one of ' if others else ''}{', '.join(others)}.")


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def _text(cell: str) -> str:
    """Without the apostrophes that `records.csv_cell` puts before what looks like a formula."""
    return unicodedata.normalize("NFC", re.sub(r"""(^|;)'(?=[ "]*[-=+@])""", r"\1", cell.strip()))


def _check_header(header: list[str | None]) -> None:
    if twice := next((column for column in header if column and header.count(column) > 1), None):
        raise bad_table(f"Two of its columns could be {twice}. Rename one.")


def _row(line: int, header: list[str | None], cells: list[str]) -> dict[str, str] | None:
    if any(cell.strip() for cell in cells[len(header) :]):
        raise bad_table(f"Line {line} has more cells than the header. Put a cell that holds the separator in quotes.")
    cells += [""] * (len(header) - len(cells))
    row = {column: _text(cell) for column, cell in zip(header, cells, strict=False) if column}
    if column := next((column for column, cell in row.items() if "\n" in cell or "\r" in cell), None):
        raise bad_table(f"The {column} that ends on line {line} holds a line break. Look for a stray quote above it.")
    return row if any(row.values()) else None
