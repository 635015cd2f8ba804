"""The manifest: a CSV file that gives the subject, age group, hand and absent fingers of each file."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePosixPath

import charset_normalizer

from slapline.fingers import POSITIONS, Hand, position_name
from slapline.formats import limits
from slapline.formats.names import clean_name
from slapline.results import InputError
from slapline.slaps import Declaration

_COLUMNS = {
    **dict.fromkeys(("file", "filename", "filepath", "path", "source", "image"), "file"),
    **dict.fromkeys(("subject", "subjectid"), "subject"),
    "agegroup": "age_group",
    "hand": "hand",
    **dict.fromkeys(("absent", "absentfingers", "missing", "missingfingers"), "absent"),
}
_HANDS = {spelling: hand for hand in Hand for spelling in (hand.value, hand.value[0], str(hand.code))} | {
    "thumb": Hand.THUMBS
}
_NOTHING = ("", "-", "na", "n/a", "#n/a", "none", "null", "nan", "unknown")
_TITLE_ROWS = 30
_CELL_LENGTH = 200


@dataclass(frozen=True, slots=True)
class Row:
    file: str
    subject: str | None = None
    age_group: str | None = None
    declared: Declaration = Declaration()


class Manifest:
    def __init__(self, rows: Iterable[Row] = ()) -> None:
        self.rows = list(rows)
        self._by_path: dict[str, list[Row]] = defaultdict(list)
        self._by_tail: dict[str, list[Row]] = defaultdict(list)
        for row in self.rows:
            path, *tails = _tails(row.file)
            self._by_path[path].append(row)
            for tail in tails:
                self._by_tail[tail].append(row)

    def find(self, source: str) -> Row | None:
        """The row whose file is `source`, or else a longer path to it, or else the longest end of it.

        A row may leave out the extension, and case counts only between rows that differ in nothing else.
        """
        source = clean_name(source)
        for name in (source, source.removesuffix(PurePosixPath(source).suffix)):
            path, *tails = _tails(name)
            for rows in (self._by_path.get(path), self._by_tail.get(path), *map(self._by_path.get, tails)):
                if rows:
                    return _only([row for row in rows if f"/{name}".endswith(f"/{row.file}")] or rows, source)
        return None


def _tails(path: str) -> list[str]:
    parts = path.casefold().split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _only(rows: list[Row], source: str) -> Row:
    first, *others = rows
    for other in others:
        if (other.subject, other.age_group, other.declared) != (first.subject, first.age_group, first.declared):
            raise _bad(f"its rows for {first.file} and {other.file} differ, and both fit {source}")
    return first


def parse_hand(text: str) -> Hand | None:
    word = text.casefold().strip().removesuffix(" hand").removesuffix(".0")
    if word in _NOTHING:
        return None
    if word not in _HANDS:
        raise InputError("bad_manifest", f"{text!r} is not a hand: write right, left or thumbs")
    return _HANDS[word]


def parse_positions(text: str) -> frozenset[int]:
    """From "4 5", "4;5" or "right ring, right little"."""
    words = text.casefold().strip()
    if words in _NOTHING:
        return frozenset()
    for position in POSITIONS:
        words = words.replace(position_name(position), f" {position} ")
    # A spreadsheet may have turned "4" into "4.0", but "4.5" could be either "4,5" or a slip.
    numbers = [re.fullmatch(r"0?([1-9]|10)(\.0+)?", word) for word in re.findall(r"[^\s,;|/+&]+", words)]
    if not all(numbers):
        raise InputError("bad_manifest", f"{text!r} is not a list of fingers: write positions 1 to 10, such as 4 5")
    return frozenset(int(number[1]) for number in numbers if number)


def read_manifest(data: bytes) -> Manifest:
    if len(data) > limits.MANIFEST_BYTES:
        raise InputError("too_large", f"The manifest is larger than the limit of {limits.MANIFEST_BYTES >> 20} MiB.")
    text = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if text is None or "\0" in str(text):
        raise _bad("it is not a text file. Save it as CSV UTF-8")
    rows: dict[str, tuple[int, Row]] = {}
    for line, cells in _table(str(text)):
        try:
            row = _row(cells)
        except InputError as error:
            raise _bad(f"on line {line}, {error}") from error
        first_line, first = rows.setdefault(row.file, (line, row))
        if first != row:
            raise _bad(f"lines {first_line} and {line} say different things of {row.file}")
    return Manifest(row for _, row in rows.values())


def _table(text: str) -> Iterator[tuple[int, dict[str, str]]]:
    """The line number and the cells of each row below the header, which may have a title above it."""
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        try:
            header = next((columns for cells in islice(reader, _TITLE_ROWS) if (columns := _header(cells))), None)
            if header is None:
                continue
            for cells in reader:
                if any(cell.strip() for cell in cells[len(header) :]):
                    raise _bad(f"line {reader.line_num} has more cells than the header. Put lists in quotes")
                row = {column: cell.strip() for column, cell in zip(header, cells, strict=False) if column}
                if any(row.values()) and _header(cells) != header:
                    yield reader.line_num, row
        except csv.Error as error:
            raise _bad(f"on line {reader.line_num}, {error}") from error
        return
    raise _bad("it has no header with the column file and one of subject, age_group, hand and absent")


def _header(cells: list[str]) -> list[str | None] | None:
    columns = [_COLUMNS.get(re.sub(r"[\W_]", "", cell.casefold())) for cell in cells]
    known = [column for column in columns if column]
    if "file" not in known or len(set(known)) < 2:
        return None
    if twice := next((column for column in known if known.count(column) > 1), None):
        raise _bad(f"two of its columns could be {twice}. Rename one")
    return columns


def _row(cells: dict[str, str]) -> Row:
    if not cells.get("file"):
        raise InputError("bad_manifest", "the file is not named")
    for column, cell in cells.items():
        if "\n" in cell and column != "absent":
            raise InputError("bad_manifest", f"the {column} runs over several lines. Look for a stray quote above")
        if len(cell) > (limits.NAME_LENGTH if column == "file" else _CELL_LENGTH):
            raise InputError("bad_manifest", f"the {column} is too long")
    subject, age_group = (
        None if (cell := cells.get(column, "")).casefold() in _NOTHING else cell for column in ("subject", "age_group")
    )
    if subject and re.fullmatch(r"\d[.,]\d+E\+\d+", subject):
        raise InputError(
            "bad_manifest", f"a spreadsheet has rounded the subject to {subject}. Format the column as text"
        )
    declared = Declaration(parse_hand(cells.get("hand", "")), parse_positions(cells.get("absent", "")))
    return Row(clean_name(cells["file"]), subject, age_group and age_group.casefold(), declared)


def _bad(detail: str) -> InputError:
    return InputError("bad_manifest", f"The manifest cannot be used: {detail}.")
