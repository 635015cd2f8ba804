"""A tenprint as an ANSI/NIST-ITL transaction: written back with its boxes, converted to Type-14, or made anew."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime

from slapline.formats.ansi_nist import (
    BINARY_FINGER_HEADER,
    IDC,
    IMAGE,
    Fields,
    LogicalRecord,
    Type1,
    Type14,
    join_subfields,
    split_records,
)
from slapline.formats.records import Record, from_record
from slapline.impressions import Impression, Tenprint
from slapline.output import finger_fields, type_14
from slapline.output.codes import true_code, without_repeated_positions
from slapline.output.options import OutputOptions, Sender
from slapline.results import InputError, Result, Status
from slapline.slaps import Declaration

_UNKNOWN_POSITION = 0
_VERSION_2007, _VERSION_2011 = b"0400", b"0500"
"""Field 1.002. The edition of 2007 is the first that has fields for boxes."""
_LAST_POSITION_OF_2007 = 19
_TYPES_WITH_HEADER_RESOLUTION = range(3, 8)
_NO_RESOLUTION: dict[int, bytes] = {Type1.SCANNING_RESOLUTION: b"00.00", Type1.TRANSMITTING_RESOLUTION: b"00.00"}
_UTF_8 = join_subfields([[3, b"UTF-8"]])
_CONTROL_NUMBER_DIGITS = 20


@dataclass(frozen=True, slots=True)
class _Finding:
    """What is written about one impression."""

    impression: Impression
    code: int
    declared: Declaration
    """Its `partial` fingers are the amputated ones."""
    result: Result | None
    """None for an impression that is no slap."""
    nfiq2: Mapping[int, int | None]


def write_transaction(
    tenprint: Tenprint, records: Mapping[Impression, Record], options: OutputOptions, dated: date | None = None
) -> bytes | None:
    """The transaction, or None for a tenprint that gives none. `records` has the result of each slap that has one.

    A new transaction is `dated` today unless a day is given.
    """
    if tenprint.original is not None:
        return _written_back(tenprint.original, _findings(tenprint, records), options)
    if options.type_14:
        return _new_transaction(tenprint, _findings(tenprint, records), options.sender, dated or datetime.now(UTC))
    return None


def _findings(tenprint: Tenprint, records: Mapping[Impression, Record]) -> list[_Finding]:
    coded = [(slap.code, from_record(records.get(slap, {"status": Status.FAILED}))) for slap in tenprint.slaps]
    results = dict(zip(tenprint.slaps, without_repeated_positions(coded), strict=True))
    findings = []
    for impression in tenprint.impressions:
        result, declared = results.get(impression), impression.declared
        code = true_code(impression.code, result) if result else impression.code
        if code is None:
            code = declared.hand.code if declared.hand else _UNKNOWN_POSITION
        entries = records[impression]["fingers"] if impression in records else ()
        nfiq2 = {entry["position"]: entry["nfiq2"] for entry in entries if "nfiq2" in entry}
        amputated = (declared.partial | declared.absent) & tenprint.amputated
        declared = replace(declared, absent=declared.absent - amputated, partial=amputated)
        findings.append(_Finding(impression, code, declared, result, nfiq2))
    return findings


def _written_back(original: bytes, findings: Sequence[_Finding], options: OutputOptions) -> bytes:
    """The transaction with only those records changed of which something new is known."""
    before = split_records(original)
    records = list(before)
    header = records[0].fields()
    for finding in findings:
        part = finding.impression.part or 0
        if records[part].type == 14:
            fields = records[part].fields()
            changed = _with_boxes(finger_fields.with_position(fields, finding.code), finding, options.sender)
            if changed is not fields:
                records[part] = changed.record()
            continue
        records[part] = _binary_record_at(records[part], finding.code)
        if options.type_14:
            converted = _new_record(finding, records[part].idc(), header, options.sender)
            records[part] = converted.record() if converted else records[part]
    if any(old.type != new.type for old, new in zip(before, records, strict=True)):
        records[0] = _header_after_conversion(header, records).record()
    padding = original[sum(len(record.data) for record in before) :]
    return b"".join(record.data for record in records) + padding


def _with_boxes(fields: Fields, finding: _Finding, sender: Sender, scale: float = 1) -> Fields:
    """The record with the boxes of an `ok` result. It gets no others, since it cannot say that they are in doubt."""
    result = finding.result
    if result is None or result.status is not Status.OK or not result.fingers:
        return fields
    fingers = [replace(finger, box=finger.box.scaled(scale)) for finger in result.fingers]
    return finger_fields.with_fingers(fields, finding.code, finding.declared, fingers, finding.nfiq2, sender)


def _binary_record_at(record: LogicalRecord, code: int) -> LogicalRecord:
    """A record of Types 3 to 6 at this position. They have no fields for boxes."""
    length, idc, impression_type, positions, *rest = BINARY_FINGER_HEADER.unpack_from(record.data)
    if positions[0] == code:
        return record
    only_position = bytes([code]).ljust(len(positions), b"\xff")
    header = BINARY_FINGER_HEADER.pack(length, idc, impression_type, only_position, *rest)
    return LogicalRecord(record.type, memoryview(header + record.data[len(header) :]))


def _new_record(finding: _Finding, idc: int, header: Fields, sender: Sender) -> Fields | None:
    """A Type-14 record for the impression, or None if its image cannot be decoded."""
    try:
        image = type_14.record_image(finding.impression, finding.result)
    except InputError:
        return None
    fields = type_14.new_record(finding.impression, image, finding.code, idc, header)
    fields = finger_fields.with_declared_absences(fields, finding.code, finding.declared)
    return _with_boxes(fields, finding, sender, image.scale if image else 1)


def _header_after_conversion(header: Fields, records: Sequence[LogicalRecord]) -> Fields:
    count, *listed = header.subfields(Type1.CONTENTS)
    contents = [[b"%d" % record.type, *items[1:]] for record, items in zip(records[1:], listed, strict=True)]
    values: dict[int, bytes] = {Type1.CONTENTS: join_subfields([count, *contents])}
    version = _least_version([record.fields() for record in records if record.type == 14])
    if header.number(Type1.VERSION) < int(version):
        values[Type1.VERSION] = version
    if not any(record.type in _TYPES_WITH_HEADER_RESOLUTION for record in records):
        values |= _NO_RESOLUTION
    return header.changed(values)


def _least_version(records: Sequence[Fields]) -> bytes:
    """The oldest edition that allows these Type-14 records, since systems refuse an edition later than their own."""
    for record in records:
        if not record.get(IMAGE) or record.number(Type14.POSITION) > _LAST_POSITION_OF_2007:
            return _VERSION_2011
    return _VERSION_2007


def _new_transaction(tenprint: Tenprint, findings: Sequence[_Finding], sender: Sender, dated: date) -> bytes | None:
    """A header, a Type-2 record with the subject, and a Type-14 record for each impression. None if there is none."""
    subject = (tenprint.subject or "").encode()
    header = Fields.empty(1).changed(
        {
            Type1.TRANSACTION_TYPE: sender.transaction_type.encode(),
            Type1.DATE: dated.strftime("%Y%m%d").encode(),
            Type1.DESTINATION: sender.destination.encode(),
            Type1.ORIGIN: sender.origin.encode(),
            Type1.CHARACTER_SETS: b"" if subject.isascii() else _UTF_8,
        }
    )
    records = [Fields.empty(2).changed({IDC: b"00", sender.subject_field_number: subject})]
    for finding in findings:
        # A loose image in which no finger was found may be a picture of anything.
        if tenprint.loose and (finding.result is None or finding.result.status is Status.FAILED):
            continue
        if fields := _new_record(finding, len(records), header, sender):
            records.append(fields)
    if len(records) == 1:
        return None
    listed = [(each.type, each.get(IDC)) for each in records]
    contents = join_subfields([(1, len(records)), *listed])
    number = _control_number(tenprint, records)
    header = header.changed(
        {
            Type1.VERSION: _least_version(records[1:]),
            Type1.CONTENTS: contents,
            Type1.CONTROL_NUMBER: number,
            **_NO_RESOLUTION,
        }
    )
    return b"".join(fields.record().data for fields in (header, *records))


def _control_number(tenprint: Tenprint, records: Sequence[Fields]) -> bytes:
    """The tenprint's own, or else a hash of its subject and images, so that writing it again gives the same number."""
    if tenprint.transaction and tenprint.transaction.isascii():
        return tenprint.transaction.encode()
    digest = hashlib.sha256((tenprint.subject or "").encode())
    for record in records:
        digest.update(record.get(IMAGE))
    return digest.hexdigest()[:_CONTROL_NUMBER_DIGITS].upper().encode()
