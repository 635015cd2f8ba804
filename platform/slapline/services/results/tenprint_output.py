"""Stored tenprints as an export writes them: as transactions, and with no two slaps at one position."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace

from slapline.cards.card import Card
from slapline.formats.ansi_nist import is_transaction
from slapline.formats.ansi_nist_removal import remove_records
from slapline.formats.records import Record
from slapline.impressions import Impression, Tenprint
from slapline.output.options import SENDER_RULES, Sender
from slapline.output.writer import Writer
from slapline.readers.table import read_file
from slapline.services.results import images, slaps
from slapline.services.results.tenprints import WholeTenprint
from slapline.store.tables.accounts import Agency


def sender_of(agency: Agency) -> Sender:
    """What the agency's transactions say of it. A setting that it has left empty takes its default."""
    chosen = {name: getattr(agency, name) for name in SENDER_RULES if getattr(agency, name)}
    return Sender(**chosen, subject_field=agency.subject_field)


def slap_records(tenprint: WholeTenprint) -> dict[int, Record]:
    """The records of the tenprint's slaps, by id. A second right hand is in doubt even before its check has run."""
    results = tenprint.without_repeated_positions({row.id: slaps.result_of(row) for row in tenprint.slaps})
    records = {}
    for row in tenprint.slaps:
        result = results[row.id]
        reasons = [asdict(reason) for reason in result.reasons]
        records[row.id] = slaps.record_of(row) | {"status": result.status.value, "reasons": reasons}
    return records


def write_transaction(
    writer: Writer, stem: str, tenprint: WholeTenprint, records: Mapping[int, Record], ppi: float | None
) -> str | None:
    """Write the tenprint with its slaps' `records`, and give the path. None if it gives no transaction.

    `ppi` is the batch's, which outranks the files'. Raises `MissingObject` if the store has lost one of those.
    """
    if tenprint.row.loose and not writer.options.type_14:
        return None
    contents = images.fetch(tenprint.impressions)
    impressions = engine_impressions(tenprint, contents, ppi)
    first = tenprint.impressions[0].file
    stored = contents.get(first.key or "", b"")
    excluded = [impressions.pop(impression_id) for impression_id in tenprint.excluded_ids]
    if excluded and is_transaction(stored):
        stored, impressions = _without_records(stored, impressions, [each.part for each in excluded if each.part])
    kept_slaps = [row for row in tenprint.slaps if row.impression.id in impressions]
    by_impression = {impressions[row.impression.id]: records[row.id] for row in kept_slaps}
    if not impressions:
        return None
    written = Tenprint(
        tuple(impressions.values()),
        subject=tenprint.row.subject.name if tenprint.row.subject else None,
        transaction=first.transaction_number,
        loose=tenprint.row.loose,
    )
    is_record = not tenprint.row.loose and tenprint.impressions[0].region is None
    if stored and is_record:
        [as_stored] = read_file(stored)
        written = replace(written, original=as_stored.original, amputated=as_stored.amputated)
    elif card := (tenprint.impressions[0].finding or {}).get("card"):
        written = replace(written, amputated=Card.from_record(card).amputated_fingers)
    return writer.write_transaction(stem, written, by_impression)


def _without_records(
    stored: bytes, impressions: Mapping[int, Impression], parts: Sequence[int]
) -> tuple[bytes, dict[int, Impression]]:
    """A transaction without the records at `parts`, and its other impressions with their new numbers."""
    rest, removed = remove_records(stored, parts)
    renumbered = {}
    for impression_id, impression in impressions.items():
        part = impression.part or 0
        renumbered[impression_id] = replace(impression, part=part - sum(gone < part for gone in removed))
    return rest, renumbered


def engine_impressions(tenprint: WholeTenprint, contents: images.Contents, ppi: float | None) -> dict[int, Impression]:
    """The engine's impressions, by the ids of their rows, with what manifests and examiners have declared."""
    read = images.read(tenprint.impressions, contents)
    slap_rows = {row.id: row for row in tenprint.slaps}
    impressions = {}
    for row in tenprint.impressions:
        if row.slap_id in slap_rows:
            impressions[row.id] = slaps.described(slap_rows[row.slap_id], read[row.id], ppi)
        else:
            impressions[row.id] = replace(
                read[row.id], source=row.file.name, code=row.position, ppi=ppi or read[row.id].ppi
            )
    return impressions
