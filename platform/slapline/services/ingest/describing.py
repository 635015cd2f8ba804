"""Gives files their manifest rows, and their slaps what those rows say. Callers hold the batch's lock.

`slapline.formats.row_choice` has the rule, and `namesakes` the rule for several files of one name.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session, defer

from slapline.cards.card import Card, declaration_of
from slapline.formats.manifest import BAD_MANIFEST, Row
from slapline.formats.row_choice import Choice, shared_row
from slapline.readers.table import read_file
from slapline.results import Reason
from slapline.services.ingest import backlog, manifest_rows, namesakes
from slapline.services.ingest.manifest_rows import FoundRow
from slapline.services.ingest.namesakes import SentRow
from slapline.services.subjects import grouping
from slapline.slaps import Declaration, combine
from slapline.store import objects
from slapline.store.tables.batches import Batch, File, named
from slapline.store.tables.manifests import ManifestRow, StoredManifest
from slapline.store.tables.slaps import StoredSlap

Verdict = Row | Reason | None
"""A file's row, or why it is in doubt, or None if no row describes it."""
Choices = Mapping[str, Choice[FoundRow]]
"""The best rows for each name."""


def slap_columns(batch: Batch, row: Row | None, own: Declaration) -> dict[str, Any]:
    """A slap's categories and declaration, from its manifest row, its `own` record and its batch's options."""
    row = row or Row("")
    declared = combine(own, combine(row.declared, Declaration(batch.hand, frozenset(batch.absent))))
    return {
        "age_group": row.age_group,
        "capture": row.capture,
        "declared_hand": declared.hand,
        "absent": sorted(declared.absent),
        "partial": sorted(declared.partial),
    }


def claim(choice: Choice[FoundRow]) -> None:
    """Claim the rows that fit a name best. Several files of one name make one claim."""
    if choice.rows[0].claims.owner != choice.name:
        choice.claim()


def describe_newcomers(session: Session, batch_id: int, files: Sequence[File]) -> dict[File, Verdict]:
    """The row of each file that has just arrived, or why it is in doubt."""
    choices = manifest_rows.choices(session, batch_id, [file.name for file in files])
    doubts = {name: _claim_as_newcomer(choices[name]) for name in (file.name for file in files) if name in choices}
    sound = {name: choice for name, choice in choices.items() if doubts[name] is None}
    verdicts: dict[File, Verdict] = {}
    same_named = _namesakes(session, batch_id, sound)
    for file in files:
        if file.name in choices and file.name not in same_named:
            verdicts[file] = doubts[file.name] or choices[file.name].verdict()
            _note_verdict(file, choices[file.name], verdicts[file])
    manifest_rows.save_claims(session, [row for choice in choices.values() for row in choice.rows])
    for name, group in same_named.items():
        held = _held_rows(session, group)
        changed = _settle_namesakes(session, batch_id, group)
        verdicts |= {file: changed.get(file, held.get(file)) or _doubt_of(file) for file in group if file in files}
        earlier = {file: row for file, row in changed.items() if file not in files}
        if undone := _update_slaps(session, batch_id, earlier, held):
            # The manifest's row was taken for a correction, which it has turned out not to be.
            manifest = session.get_one(StoredManifest, choices[name].rows[0].manifest)
            manifest.changed_subjects = max(0, manifest.changed_subjects - undone)
    return verdicts


def _claim_as_newcomer(choice: Choice[FoundRow]) -> Reason | None:
    """A subject that an earlier file has stays that file's, and a newcomer with a claim on it is in doubt."""
    best = choice.rows[0]
    if best.used and best.row.subject and best.claims.owner != choice.name:
        trial = replace(best.claims, rival=None)
        trial.add(choice.name, choice.strength)
        if trial.rival or trial.strength > best.claims.strength:
            return shared_row(best.row, choice.name, str(best.claims.owner))
    claim(choice)
    return None


def _doubt_of(file: File) -> Reason | None:
    return Reason(BAD_MANIFEST, file.row_doubt) if file.row_doubt else None


def describe_again(session: Session, batch_id: int, files: Sequence[File], choices: Choices) -> int:
    """Give files that the batch had the rows of a new manifest. Gives the number of slaps that had another subject.

    A doubt falls on the manifest, and leaves the file's slaps as they are.
    """
    same_named = _namesakes(session, batch_id, choices)
    held = _held_rows(session, [*files, *chain.from_iterable(same_named.values())])
    rows: dict[File, Row | None] = {}
    for file in files:
        if file.name in same_named:
            continue
        choice = choices[file.name]
        subject, verdict = choice.rows[0].row.subject, choice.verdict()
        has_its_subject = subject is not None and file in held and held[file].subject == subject
        _note_verdict(file, choice, verdict)
        if isinstance(verdict, Row):
            rows[file] = verdict
        elif verdict is None and (has_its_subject or file.row_id is None):
            # The row has turned out to be another file's.
            rows[file], file.row_id = None, None
    manifest_rows.save_claims(session, [row for choice in choices.values() for row in choice.rows])
    for group in same_named.values():
        rows |= _settle_namesakes(session, batch_id, group)
    return _update_slaps(session, batch_id, rows, held)


def _note_verdict(file: File, choice: Choice[FoundRow], verdict: Verdict) -> None:
    """Tie a file to its row, or keep the reason why it did not get one. The caller saves the rows' claims."""
    file.row_doubt = verdict.message if isinstance(verdict, Reason) else None
    if isinstance(verdict, Row):
        file.row_id = choice.rows[0].id
        for row in choice.rows:
            row.used = True


def _held_rows(session: Session, files: Sequence[File]) -> dict[File, Row]:
    """The row that has described each file so far."""
    found = select(ManifestRow).where(ManifestRow.id.in_([file.row_id for file in files if file.row_id]))
    rows = {stored.id: manifest_rows.as_row(stored) for stored in session.scalars(found)}
    return {file: rows[file.row_id] for file in files if file.row_id in rows}


def _namesakes(session: Session, batch_id: int, choices: Choices) -> dict[str, list[File]]:
    """By name and oldest first, the files that share a name whose best row would give them one subject."""
    names = [name for name, choice in choices.items() if isinstance(row := choice.verdict(), Row) and row.subject]
    if not names:
        return {}
    shared = select(File.name).where(named(batch_id, names)).group_by(File.name).having(func.count() > 1)
    shared_names = session.scalars(shared).all()
    files = defaultdict(list)
    if shared_names:
        for file in session.scalars(select(File).where(named(batch_id, shared_names)).order_by(File.created_at)):
            files[file.name].append(file)
    return dict(files)


def _settle_namesakes(session: Session, batch_id: int, files: Sequence[File]) -> dict[File, Row | None]:
    """Tie files of one name to their rows, or note their doubt. Gives the files whose row has changed."""
    name = files[0].name
    choices = manifest_rows.choices_by_manifest(session, batch_id, name, {file.row_id for file in files})
    manifest_ids = [choice.rows[0].manifest for choice in choices.values()]
    times = select(StoredManifest.id, StoredManifest.created_at).where(StoredManifest.id.in_(manifest_ids))
    sent_at = dict(session.execute(times).all())
    best_rows = [choice.rows[0] for choice in choices.values()]
    rows = [SentRow(best.id, best.row.subject, sent_at[best.manifest]) for best in best_rows]
    rows.sort(key=lambda row: row.sent_at)
    pairing = namesakes.pair([file.created_at for file in files], rows)
    doubt = shared_row(choices[rows[-1].id].rows[0].row, name, name)

    changed: dict[File, Row | None] = {}
    if pairing.first_is_contested and files[0].row_id:
        changed[files[0]], files[0].row_id = None, None
    for file, row in zip(files, pairing.rows, strict=True):
        if row is None:
            file.row_doubt = None if file.row_id else doubt.message
            continue
        choice = choices[row.id]
        if file.row_id != row.id:
            changed[file] = choice.rows[0].row
        _note_verdict(file, choice, choice.rows[0].row)
    if rows[-1].subject not in {row.subject for row in pairing.rows if row}:
        files[-1].row_doubt = doubt.message
    manifest_rows.save_claims(session, [row for choice in choices.values() for row in choice.rows])
    return changed


def _update_slaps(session: Session, batch_id: int, rows: dict[File, Row | None], held: dict[File, Row]) -> int:
    """Bring the slaps of files up to their rows. Gives the number that had another subject."""
    if not rows:
        return 0
    batch = session.get_one(Batch, batch_id)
    subjects = {file.id: row.subject if row else None for file, row in rows.items()}
    found = select(StoredSlap).where(StoredSlap.file_id.in_(subjects)).order_by(StoredSlap.id)
    changed_subjects, outdated = 0, []
    for slap in session.scalars(found.options(defer(StoredSlap.fingers))).all():
        row, earlier_row = rows[slap.file], held.get(slap.file)
        if slap.subject and (subjects[slap.file_id] or (earlier_row and earlier_row.subject)):
            changed_subjects += slap.subject != subjects[slap.file_id]
        if _describe_slap(slap, slap_columns(batch, row, _own_declaration(slap, earlier_row))):
            outdated.append(slap.id)
    session.flush()
    grouping.set_subjects(session, batch, subjects)
    backlog.add(session, batch, outdated)
    return changed_subjects


def _describe_slap(slap: StoredSlap, columns: dict[str, Any]) -> bool:
    """Set a slap's columns, and say whether it has to be segmented again. An examiner's word on it stands."""
    slap.age_group, slap.capture = columns["age_group"], columns["capture"]
    if slap.reviewed_at:
        return False
    was_in_doubt = any(reason["code"] == BAD_MANIFEST for reason in slap.reasons)
    before = (slap.declared_hand, slap.absent, slap.partial)
    slap.declared_hand, slap.absent, slap.partial = columns["declared_hand"], columns["absent"], columns["partial"]
    is_redeclared = before != (slap.declared_hand, slap.absent, slap.partial)
    return (was_in_doubt or is_redeclared) and slap.impression.key is not None


def _own_declaration(slap: StoredSlap, earlier: Row | None) -> Declaration:
    """What a record or a card declares. Only its file tells its absent fingers from an earlier manifest's."""
    stored = slap.impression
    if not stored.code:
        return Declaration()
    if stored.finding:
        return declaration_of(Card.from_record(stored.finding["card"]), stored.code)
    if slap.file.key and earlier and earlier.declared.absent:
        impressions = [each for tenprint in read_file(objects.get(slap.file.key)) for each in tenprint.impressions]
        return next(each.declared for each in impressions if each.part == stored.stored_part)
    return Declaration(slap.declared_hand, frozenset(slap.absent), frozenset(slap.partial), stored.code)


def free_rows(session: Session, files: Sequence[File]) -> None:
    """Let other files claim the rows of these, which are about to be replaced."""
    for file in files:
        owned = update(ManifestRow).where(ManifestRow.id == file.row_id, ManifestRow.owner == file.name)
        session.execute(owned.values(owner=None, strength=0, rival=None, used=False))
