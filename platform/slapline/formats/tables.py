"""Tables as spreadsheets save them: CSV in any of its encodings and separators, and .xlsx workbooks."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import chardet

from slapline.formats import limits
from slapline.formats.workbooks import BAD_TABLE, Lines, is_workbook, visible_sheets
from slapline.results import InputError

_TITLE_ROWS = 30
"""The header is looked for in this many rows."""
_SEPARATORS = ",;\t|"
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp1251", "gb18030", "cp932")
_FORMULA_GUARD = re.compile(r"""(^|;)'(?=[ "]*[-=+@])""")


@dataclass(frozen=True, slots=True)
class Table:
    rows: Iterator[tuple[int, dict[str, str]]]
    """The line number and the cells, by column, of each row below the header. They are parsed as they are read."""
    unused_columns: list[str]
    """The headings that name no wanted column."""
    code_page: str | None
    """The encoding in which the text was read, unless that is ASCII or Unicode."""


def bad_table(message: str) -> InputError:
    return InputError(BAD_TABLE, message)


def read_table(data: bytes, columns: Sequence[str], optional: Mapping[str, Sequence[str]] | None = None) -> Table:
    """The table below the first row that has all `columns` as headings.

    `optional` gives further columns, of which the header must have one, each with the other headings that it goes by.
    Case, spaces and punctuation in a heading do not count.
    """
    limits.check_file_size(len(data))
    headings = _Headings(columns, optional or {})
    if is_workbook(data):
        return _read_workbook(data, headings)
    return _read_csv(data, headings)


class _Headings:
    """Recognises the header of a table with these columns."""

    def __init__(self, required: Sequence[str], optional: Mapping[str, Sequence[str]]) -> None:
        self._required = list(required)
        self._optional = [column for column in optional if column not in required]
        self._columns = {_plain(column): column for column in (*required, *optional)}
        self._columns |= {_plain(heading): column for column, others in optional.items() for heading in others}

    def find_table(self, lines: Lines, code_page: str | None = None) -> Table | None:
        for _, cells in islice(lines, _TITLE_ROWS):
            header = [self._columns.get(_plain(cell)) for cell in cells]
            if self._is_complete(header):
                _refuse_repeats(header)
                unused = [cell.strip() for cell, column in zip(cells, header, strict=True) if not column]
                return Table(_rows(lines, cells, header), [cell[:100] for cell in unused if cell], code_page)
        return None

    def _is_complete(self, header: list[str | None]) -> bool:
        has_optional = not self._optional or any(column in header for column in self._optional)
        return has_optional and all(column in header for column in self._required)

    def not_found(self) -> InputError:
        wanted = ", ".join(self._required)
        if self._optional:
            wanted += f" and one of {', '.join(self._optional)}"
        return bad_table(f"It has no header with {wanted}.")


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def _refuse_repeats(header: list[str | None]) -> None:
    for column in filter(None, header):
        if header.count(column) > 1:
            raise bad_table(f"Two of its columns could be {column}. Rename one.")


def _read_csv(data: bytes, headings: _Headings) -> Table:
    encoding = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise bad_table("It is not a text file. Save it as CSV UTF-8 or as .xlsx.")
    code_page = None if data.isascii() or encoding.lower().startswith("utf") else encoding
    for separator in _SEPARATORS:
        if table := headings.find_table(_csv_lines(data, encoding, separator), code_page):
            return table
    raise headings.not_found()


def _csv_lines(data: bytes, encoding: str, separator: str) -> Lines:
    text = io.TextIOWrapper(io.BytesIO(data), encoding, newline="")
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, cells
    except csv.Error as error:
        raise bad_table(f"Line {reader.line_num} cannot be read: {error}.") from error
    except UnicodeError as error:
        raise bad_table(f"Its text is not all in one encoding ({encoding}). Save it as CSV UTF-8.") from error


def _read_workbook(data: bytes, headings: _Headings) -> Table:
    tables = {}
    for name, lines in visible_sheets(data):
        if table := headings.find_table(lines):
            tables[name] = table
    if not tables:
        raise headings.not_found()
    if len(tables) > 1:
        raise bad_table(f"The sheets {' and '.join(list(tables)[:2])} both have such a table. Put the rows on one.")
    return tables.popitem()[1]


def _rows(lines: Lines, heading_cells: list[str], header: list[str | None]) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows that hold something. A repeated header, as in files that were joined, is passed over."""
    places = [(place, column) for place, column in enumerate(header) if column]
    for line, cells in lines:
        if cells == heading_cells:
            continue
        if len(cells) > len(header) and "".join(cells[len(header) :]).strip():
            raise bad_table(f"Line {line} has more cells than the header. Put quotes around a cell with the separator.")
        cells += [""] * (len(header) - len(cells))
        row = {column: _cell(line, column, cells[place]) for place, column in places}
        if any(row.values()):
            yield line, row


def _cell(line: int, column: str, cell: str) -> str:
    """The cell's text, without the apostrophes that `records.csv_cell` puts before what looks like a formula."""
    text = cell.strip()
    if "\n" in text or "\r" in text:
        raise bad_table(f"The {column} that ends on line {line} holds a line break. Look for a stray quote above it.")
    if "\0" in text:
        raise bad_table(f"Line {line} is not text. Save the file as CSV UTF-8 or as .xlsx.")
    if "'" in text:
        text = _FORMULA_GUARD.sub(r"\1", text)
    return unicodedata.normalize("NFC", text)
