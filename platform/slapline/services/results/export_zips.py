"""Writes one part of an export: a zip of crops and transactions, with their tables of results.

A zip's index stays in memory until the zip is closed. Parts are limited in size, so that memory stays flat.
"""

import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from slapline.formats.records import Record
from slapline.output.codes import true_code
from slapline.output.options import CropFormat, OutputOptions
from slapline.output.paths import Stems
from slapline.output.tables import write_tables
from slapline.output.writer import Crop, Writer, require_encoders
from slapline.results import InputError, Status
from slapline.services.ingest import scans
from slapline.services.results import export_chunks, slaps, tenprint_output, tenprints
from slapline.services.results.export_chunks import SharedCrops
from slapline.services.results.tenprints import WholeTenprint
from slapline.store import objects
from slapline.store.database import transaction
from slapline.store.paging import pages, rows_after
from slapline.store.tables.accounts import Agency
from slapline.store.tables.exports import Export
from slapline.store.tables.slaps import StoredSlap

PART_SLAPS = 5_000
PART_BYTES = 2 << 30
UNREVIEWED = "unreviewed/"
"""The folder for the crops of slaps in review, so that a program that reads `crops/` gets none of them."""
_PAGE = 64
_READERS = 4

_Cropped = tuple[StoredSlap, Mapping[int, Crop]]


@dataclass(frozen=True, slots=True)
class Written:
    counts: Counter[Status]
    resume_after: int | None
    """The id of the part's last slap, or None if no slap follows it."""


def options_of(session: Session, export: Export) -> OutputOptions:
    sender = tenprint_output.sender_of(session.get_one(Agency, export.agency_id))
    crops = CropFormat(export.crops)
    return OutputOptions(crops, transactions=export.transactions, type_14=export.type_14, sender=sender)


def share_out(session: Session, export: Export) -> None:
    """Have other workers help with the crops of the export's next part, if their format is slow to encode."""
    if export_chunks.is_worth_sharing(CropFormat(export.crops)):
        following = select(StoredSlap.id).where(_following(session, export)).order_by(StoredSlap.id)
        export_chunks.share_out(session, export, session.scalars(following.limit(PART_SLAPS)).all())


def write(export: Export, file: BinaryIO, check: Callable[[], None]) -> Written:
    """Write the export's next part, which ends between two files. `check` is called often, and may raise."""
    with transaction() as session:
        options = options_of(session, export)
    require_encoders(options)
    resume_after = None
    with zipfile.ZipFile(file, "w") as archive:
        part = _Part(Writer(archive.writestr, options, UNREVIEWED), export.batch.ppi)
        for _, of_one_file in groupby(_slaps(export, check), key=lambda found: found[0].file_id):
            check()
            if len(part.records) >= PART_SLAPS or file.tell() >= PART_BYTES:
                resume_after = part.records[-1]["id"]
                break
            part.add_file(list(of_one_file))
        with TemporaryDirectory() as folder:
            summary = write_tables(Path(folder), part.records, part.tenprint_records(), _passed_over(export))
            for table in sorted(Path(folder).iterdir()):
                archive.write(table, table.name, zipfile.ZIP_DEFLATED)
    return Written(summary.counts, resume_after)


class _Part:
    """What one zip holds so far. A tenprint is in it, whole, if any of its slaps is."""

    def __init__(self, writer: Writer, ppi: float | None) -> None:
        self.records: list[Record] = []
        self._writer, self._ppi = writer, ppi
        self._stems = Stems()
        self._transactions: dict[int, str | None] = {}
        """The path of each tenprint's transaction, by the tenprint's id, or None if it has none."""

    def add_file(self, found: Sequence[_Cropped]) -> None:
        """Write the chosen slaps of one file, and the transactions of their tenprints."""
        stem = self._stems.claim(found[0][0].source)
        for tenprint_id, of_one_tenprint in groupby(found, key=lambda each: each[0].impression.tenprint_id):
            self._add_slaps(stem, tenprint_id, list(of_one_tenprint))

    def tenprint_records(self) -> Iterator[Record]:
        """The lines of tenprints.jsonl. A loose image without a subject has none."""
        for ids in pages(self._transactions, _PAGE):
            for tenprint in _tenprints(ids):
                if tenprint.row.subject_id or not tenprint.row.loose:
                    yield tenprints.record_of(tenprint)

    def _add_slaps(self, stem: str, tenprint_id: int, found: Sequence[_Cropped]) -> None:
        rows = [row for row, _ in found]
        records = {row.id: slaps.record_of(row) for row in rows}
        options = self._writer.options
        may_give_transaction = options.type_14 or (options.transactions and rows[0].impression.code is not None)
        wants_transaction = may_give_transaction and tenprint_id not in self._transactions
        self._transactions.setdefault(tenprint_id, None)
        if wants_transaction or any(map(_is_relabelled, rows)):
            for tenprint in _tenprints([tenprint_id]):
                # The rows whose crops were fetched stand, even if they have been corrected since.
                chosen = {row.id: row for row in rows}
                tenprint = replace(tenprint, slaps=[chosen.get(row.id, row) for row in tenprint.slaps])
                records |= tenprint_output.slap_records(tenprint)
                if wants_transaction:
                    self._transactions[tenprint_id] = self._write_transaction(stem, tenprint, records, rows[0])
        for row, crops in found:
            record = records[row.id]
            self._writer.write_crops(stem, record, crops)
            if may_give_transaction:
                record["transaction_file"] = self._transactions[tenprint_id]
            self.records.append(record)

    def _write_transaction(
        self, stem: str, tenprint: WholeTenprint, records: Mapping[int, Record], row: StoredSlap
    ) -> str | None:
        try:
            return tenprint_output.write_transaction(self._writer, stem, tenprint, records, self._ppi)
        except objects.MissingObject:
            raise _lost(row) from None


def _passed_over(export: Export) -> Iterator[Record]:
    """The lines of passed_over.jsonl. They belong to no slap, so only the first part of a whole batch has them."""
    if export.filter or export.last_slap_id:
        return
    after = None
    while True:
        with transaction() as session:
            lines = scans.passed_over_pages(session, export.batch_id, after, PART_SLAPS)
        if not lines:
            return
        after = lines[-1]["id"]
        yield from ({name: value for name, value in line.items() if name != "id"} for line in lines)


def _is_relabelled(row: StoredSlap) -> bool:
    """Whether the slap shows other fingers than its record's position code says."""
    code = row.impression.code
    return code is not None and true_code(code, slaps.result_of(row)) != code


def _tenprints(ids: Sequence[int]) -> list[WholeTenprint]:
    with transaction() as session:
        return tenprints.load(session, ids)


def _following(session: Session, export: Export) -> ColumnElement[bool]:
    """The condition that a slap belongs in the export, after its parts so far."""
    rest = rows_after(session, StoredSlap, export.batch_id, export.last_slap_id)
    return rest & StoredSlap.status.is_not(None) & slaps.Filter(**export.filter).clause()


def _read(*which: ColumnElement[bool]) -> Sequence[StoredSlap]:
    with transaction() as session:
        return session.scalars(select(StoredSlap).where(*which).order_by(StoredSlap.id).limit(_PAGE)).all()


def _slaps(export: Export, check: Callable[[], None]) -> Iterator[_Cropped]:
    """The slaps that are still to be written, with their crops."""
    with transaction() as session:
        following = _following(session, export)
    shared = SharedCrops(export, check)
    after = export.last_slap_id
    while rows := _read(following, StoredSlap.id > after):
        crops = _crops(export, rows, shared)
        for row in rows:
            if row.id in crops:
                yield row, crops[row.id]
            elif current := _with_crops(row, following):
                yield current
        after = rows[-1].id


def _crops(export: Export, rows: Sequence[StoredSlap], shared: SharedCrops) -> dict[int, Mapping[int, Crop]]:
    """The slaps' crops by id, encoded where another worker has done that. Some are left out if an object has gone."""
    if export.crops == CropFormat.NONE:
        return {row.id: {} for row in rows}
    crops: dict[int, Mapping[int, Crop]] = {row.id: encoded for row in rows if (encoded := shared.get(row))}
    others = [row for row in rows if row.id not in crops]
    with suppress(objects.MissingObject), ThreadPoolExecutor(_READERS) as pool:
        for fetched in pool.map(slaps.crops_of, pages(others, _PAGE // _READERS)):
            crops |= fetched
    return crops


def _with_crops(row: StoredSlap, following: ColumnElement[bool]) -> _Cropped | None:
    """The slap as it is now, with its crops. None if it no longer belongs in the export."""
    try:
        return row, slaps.crops(row)
    except objects.MissingObject:
        # It was corrected or deleted a moment ago, or else the store has lost its crops.
        fresh = _read(StoredSlap.id == row.id, following)
        if fresh and fresh[0].crops_key == row.crops_key:
            raise _lost(row) from None
        return _with_crops(fresh[0], following) if fresh else None


def _lost(row: StoredSlap) -> InputError:
    return InputError("lost_object", f"The store has lost a file of slap {row.id}. An admin can run `slapline check`.")
