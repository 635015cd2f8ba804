"""Stored manifest rows, and the search for those that fit a batch's files."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass

from sqlalchemy import column, select, text
from sqlalchemy.orm import Session

from slapline.formats import paths
from slapline.formats.manifest import Row
from slapline.formats.row_choice import Choice, Claims, PlacedRow
from slapline.slaps import Declaration
from slapline.store.tables.batches import KEY_LENGTH
from slapline.store.tables.manifests import ManifestRow, ManifestStep, StoredManifest

_INSERT = text("""
    INSERT INTO manifest_rows (manifest_id, batch_id, key, line, path, subject, age_group, capture, hand, absent)
    SELECT :manifest, :batch, key, line, path, subject, age_group, capture, hand, absent
    FROM jsonb_populate_recordset(NULL::manifest_rows, CAST(:rows AS jsonb))
""")
# OFFSET keeps Postgres to one look into the index for each range, whatever it believes of a table that has just grown.
_IN_RANGES = text("""
    SELECT wanted.number - 1 AS range, found.*
    FROM unnest(CAST(:firsts AS text[]), CAST(:lasts AS text[])) WITH ORDINALITY AS wanted (first, last, number),
    LATERAL (
        SELECT * FROM manifest_rows WHERE batch_id = :batch AND key BETWEEN wanted.first AND wanted.last OFFSET 0
    ) AS found
    ORDER BY found.id
""")
_SAVE_CLAIMS = text("""
    UPDATE manifest_rows SET owner = new.owner, strength = new.strength, rival = new.rival, used = new.used
    FROM jsonb_populate_recordset(NULL::manifest_rows, CAST(:rows AS jsonb)) AS new
    WHERE manifest_rows.id = new.id AND manifest_rows.id = ANY(:ids)
""")


@dataclass(slots=True, eq=False)
class FoundRow(PlacedRow):
    """A stored row that fits a file, with its claims as they are being worked out."""

    id: int = 0
    used: bool = False


def folder_key(folder: str) -> str:
    return hashlib.sha256(folder.encode()).hexdigest()[:16]


def add(session: Session, manifest: StoredManifest, rows: Sequence[Row]) -> None:
    values = [
        {
            "key": manifest.folder_key + paths.path_key(row.file)[:KEY_LENGTH],
            "line": row.line,
            "path": row.file,
            "subject": row.subject,
            "age_group": row.age_group,
            "capture": row.capture,
            "hand": row.declared.hand,
            "absent": sorted(row.declared.absent),
        }
        for row in rows
    ]
    session.execute(_INSERT, {"manifest": manifest.id, "batch": manifest.batch_id, "rows": json.dumps(values)})


def as_row(stored: ManifestRow) -> Row:
    declared = Declaration(stored.hand, frozenset(stored.absent))
    return Row(stored.path, stored.subject, stored.age_group, stored.capture, declared, stored.line)


def fitting(session: Session, batch_id: int, names: Iterable[str]) -> dict[str, list[tuple[FoundRow, paths.Fit]]]:
    """For each name, the rows of the batch's manifests that fit it, oldest first."""
    wanted = _ranges(session, batch_id, set(names))
    if not wanted:
        return {}
    ranges = list(wanted)
    bounds = {"firsts": [first for first, _ in ranges], "lasts": [last for _, last in ranges]}
    query = select(ManifestRow, column("range")).from_statement(_IN_RANGES)
    hits = session.execute(query.execution_options(populate_existing=True), {"batch": batch_id, **bounds}).all()
    unread = select(StoredManifest.id).where(
        StoredManifest.id.in_({stored.manifest_id for stored, _ in hits}), StoredManifest.step == ManifestStep.READ
    )
    unread_ids = set(session.scalars(unread))
    rows: dict[int, FoundRow] = {}
    fits: dict[str, dict[FoundRow, paths.Fit]] = defaultdict(dict)
    for stored, number in hits:
        if stored.manifest_id in unread_ids:
            continue
        for folder, name in wanted[ranges[number]]:
            if fit := paths.fit(stored.path, folder, name):
                if stored.id not in rows:
                    rows[stored.id] = _found(stored, folder)
                fits[name][rows[stored.id]] = fit
    return {name: list(of_name.items()) for name, of_name in fits.items()}


def _found(stored: ManifestRow, folder: str) -> FoundRow:
    claims = Claims(stored.owner, stored.strength, stored.rival)
    return FoundRow(as_row(stored), folder, stored.manifest_id, claims, stored.id, stored.used)


def _ranges(session: Session, batch_id: int, names: set[str]) -> dict[tuple[str, str], list[tuple[str, str]]]:
    """The ranges of row keys to look into, each with the folders and the names for which it is wanted."""
    keys = {folder: folder_key(folder) for folder in {above for name in names for above in paths.folders_above(name)}}
    in_batch = select(StoredManifest.folder_key).where(StoredManifest.batch_id == batch_id)
    with_manifest = set(session.scalars(in_batch.where(StoredManifest.folder_key.in_(keys.values())).distinct()))
    wanted = defaultdict(list)
    for name in names:
        for folder in paths.folders_above(name):
            if keys[folder] not in with_manifest:
                continue
            for file_key in paths.file_keys(folder, name):
                for first, last in paths.key_ranges(file_key):
                    wanted[keys[folder] + first[:KEY_LENGTH], keys[folder] + last[:KEY_LENGTH]].append((folder, name))
    return wanted


def choices(session: Session, batch_id: int, names: Iterable[str]) -> dict[str, Choice[FoundRow]]:
    """The best rows for each name that some row fits."""
    chosen = {}
    for name, rows in fitting(session, batch_id, names).items():
        choice = chosen[name] = Choice[FoundRow](name)
        for row, fit in rows:
            choice.offer(row, fit)
    return chosen


def choices_by_manifest(
    session: Session, batch_id: int, name: str, held_ids: Collection[int | None]
) -> dict[int, Choice[FoundRow]]:
    """Each manifest's choice for one name, by the id of its row.

    A row is left out if it is in doubt or another fits more closely, unless it is among `held_ids`.
    """
    found = fitting(session, batch_id, [name])[name]
    closest = max((len(row.folder), fit) for row, fit in found)
    by_manifest: dict[int, Choice[FoundRow]] = defaultdict(lambda: Choice(name))
    for row, fit in found:
        if (len(row.folder), fit) == closest or row.id in held_ids:
            by_manifest[row.manifest].offer(row, fit)
    return {
        choice.rows[0].id: choice
        for choice in by_manifest.values()
        if isinstance(choice.verdict(), Row) or choice.rows[0].id in held_ids
    }


def save_claims(session: Session, rows: Iterable[FoundRow]) -> None:
    values = {row.id: {"id": row.id, "used": row.used, **asdict(row.claims)} for row in rows}
    if values:
        session.execute(_SAVE_CLAIMS, {"rows": json.dumps(list(values.values())), "ids": list(values)})
