"""The record structure of ANSI/NIST-ITL transactions in the traditional encoding (.an2, .eft, .nist).

A transaction is a row of records, and field 1.003 of the first lists the types of the others. Types 3 to 8 are
binary and begin with their length. All others are tagged: `14.001:LENGTH<GS>14.002:...<GS>14.999:IMAGE<FS>`.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from slapline.formats import limits
from slapline.results import InputError

FS, GS, RS, US = b"\x1c", b"\x1d", b"\x1e", b"\x1f"
"""The separators of records, fields, subfields and items."""
IMAGE = 999
_BINARY_TYPES = range(3, 9)
_LENGTH = re.compile(rb"(\d{1,2})\.0{0,8}1:(\d{1,12})[\x1c\x1d]")
_TAG = re.compile(rb"\d{1,2}\.(\d{1,9}):")


@dataclass(frozen=True, slots=True)
class Record:
    type: int
    data: memoryview

    def fields(self) -> "Fields":
        """Of a tagged record."""
        fields: list[tuple[int, bytes, bytes]] = []
        data, start, last = bytes(self.data), 0, len(self.data) - 1
        while start < last:
            if len(fields) == limits.FIELDS:
                raise InputError("too_large", f"A record holds more than the limit of {limits.FIELDS:,} fields.")
            if not (tag := _TAG.match(data, start)):
                raise damaged(f"a field of a Type-{self.type} record has no tag")
            number = int(tag[1])
            end = -1 if number == IMAGE else data.find(GS, start)
            end = last if end < 0 else end
            fields.append((number, tag[0], data[tag.end() : end]))
            start = end + 1
        return Fields(self.type, fields)


@dataclass(frozen=True, slots=True)
class Fields:
    type: int
    fields: Sequence[tuple[int, bytes, bytes]]
    """The number, the tag as it was written and the value of each, in the file's order."""

    def get(self, number: int) -> bytes:
        return next((value for found, _, value in self.fields if found == number), b"")

    def subfields(self, number: int) -> list[list[bytes]]:
        """The items of each subfield. No field that Slapline reads may have more subfields than a file has records."""
        return [subfield.split(US, 8) for subfield in self.get(number).split(RS, limits.PARTS) if subfield]

    def number(self, number: int) -> float:
        """0 where the field is absent or holds no number."""
        return to_number(self.get(number))

    def changed(self, values: Mapping[int, bytes]) -> Record:
        """The record with these fields set. Of the others only the length changes."""
        fields = [field for field in self.fields[1:] if field[0] not in values]
        for number, value in values.items():
            place = next((place for place, field in enumerate(fields) if field[0] > number), len(fields))
            fields.insert(place, (number, b"%d.%03d:" % (self.type, number), value))
        rest = b"".join(GS + tag + value for _, tag, value in fields) + FS
        _, tag, old_length = self.fields[0]
        width = len(old_length) if old_length.startswith(b"0") else 1
        while len(str(len(tag) + width + len(rest))) > width:  # The length counts its own digits.
            width += 1
        return Record(self.type, memoryview(tag + b"%0*d" % (width, len(tag) + width + len(rest)) + rest))


def to_number(text: bytes) -> float:
    return float(text) if re.fullmatch(rb" ?\d{1,9}(\.\d{0,9})? ?", text) else 0


def damaged(detail: str) -> InputError:
    return InputError("damaged", f"The ANSI/NIST transaction is cut short or damaged: {detail}.")


def is_transaction(data: bytes) -> bool:
    return data.startswith(b"1.") and _LENGTH.match(data) is not None


def split_records(data: bytes) -> list[Record]:
    """Joined again they give `data`, less any padding after the last."""
    records = [_record_at(data, 0, 1)]
    contents = records[0].fields().subfields(3)
    limits.check_parts(len(contents), "records")
    if not contents:
        raise damaged("field 1.003, the list of records, is missing")
    start = len(records[0].data)
    for record_type, *_ in contents[1:]:
        records.append(_record_at(data, start, int(to_number(record_type))))
        start += len(records[-1].data)
    if data[start:].strip(b"\0\r\n\x1a\x1c "):
        raise damaged("there is more in the file than field 1.003 lists")
    return records


def _record_at(data: bytes, start: int, record_type: int) -> Record:
    if record_type in _BINARY_TYPES:
        length, shortest = int.from_bytes(data[start : start + 4]), 5
    elif (found := _LENGTH.match(data, start)) and int(found[1]) == record_type:
        length, shortest = int(found[2]), len(found[0])
    else:
        raise damaged(f"no Type-{record_type} record begins at byte {start}")
    if not shortest <= length <= len(data) - start:
        raise damaged(f"the Type-{record_type} record at byte {start} claims {length} bytes of {len(data) - start}")
    if record_type not in _BINARY_TYPES and data[start + length - 1] != FS[0]:
        raise damaged(f"the Type-{record_type} record at byte {start} does not end where its length says")
    return Record(record_type, memoryview(data)[start : start + length])
