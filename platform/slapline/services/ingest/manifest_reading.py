"""A worker's part in a new manifest: store its rows, and apply them to the files that came before it.

The files are gone through twice, a page at a time. First all of them claim their rows, and then each gets the verdict,
so that no slap has a subject that a later page would put in doubt. Each page commits with its place.
"""

from collections.abc import Sequence
from itertools import islice

from sqlalchemy import delete, exists, func, select, update
from sqlalchemy.orm import Session

from slapline.formats.manifest import BAD_MANIFEST, read_manifest
from slapline.formats.paths import folder_of
from slapline.results import InputError, Reason
from slapline.services.ingest import describing, intake, manifest_rows
from slapline.services.work.leases import Lease
from slapline.store import objects
from slapline.store.staging import discard
from slapline.store.tables.batches import NAME_KEY, Batch, File, FileOutcome, below
from slapline.store.tables.manifests import ManifestStep, StoredManifest
from slapline.store.tables.slaps import StoredSlap

ROWS_AT_ONCE = 5000
FILES_AT_ONCE = 1000


def store_rows(lease: Lease, manifest: StoredManifest, file: File | None) -> None:
    """Read a manifest into rows, from where an earlier attempt stopped. Raises `InputError` for a bad one."""
    if file is None or file.key is None:
        raise InputError(BAD_MANIFEST, "The manifest was deleted before it was read.")
    read = read_manifest(objects.get(file.key))
    rows = islice(read.rows, manifest.rows, None)
    this = update(StoredManifest).where(StoredManifest.id == manifest.id)
    while page := list(islice(rows, ROWS_AT_ONCE)):
        lease.check()
        with lease.transaction() as session:
            manifest_rows.add(session, manifest, page)
            session.execute(this.values(rows=StoredManifest.rows + len(page)))
            lease.reset_failures(session)
    with lease.transaction() as session:
        last_file_id = select(func.max(File.id)).scalar_subquery()
        session.execute(this.values(unused_columns=read.unused_columns, code_page=read.code_page))
        session.execute(this.values(step=ManifestStep.CLAIM, last_file_id=last_file_id))
        earlier = update(StoredManifest).where(
            StoredManifest.batch_id == manifest.batch_id,
            StoredManifest.folder_key == manifest.folder_key,
            StoredManifest.name == manifest.name,
            StoredManifest.id < manifest.id,
        )
        session.execute(earlier.values(replaced=True))


def refuse(session: Session, manifest_id: int, reason: Reason) -> None:
    """Fail a manifest. What was stored of it goes."""
    file_id = session.scalar(
        delete(StoredManifest).where(StoredManifest.id == manifest_id).returning(StoredManifest.file_id)
    )
    file = session.get(File, file_id) if file_id else None
    if file and file.outcome == FileOutcome.QUEUED:
        intake.fail(session, file, reason)


def advance(session: Session, manifest_id: int) -> None:
    """Take a manifest whose rows are stored through its next page of files."""
    manifest = session.get_one(StoredManifest, manifest_id)
    files, is_last = _next_page(session, manifest)
    choices = manifest_rows.choices(session, manifest.batch_id, [file.name for file in files])
    choices = {name: choice for name, choice in choices.items() if choice.rows[0].manifest == manifest.id}
    if manifest.step == ManifestStep.CLAIM:
        for name in dict.fromkeys(file.name for file in files if file.name in choices):
            describing.claim(choices[name])
        manifest_rows.save_claims(session, [row for choice in choices.values() for row in choice.rows])
    else:
        described = [file for file in files if file.name in choices]
        manifest.changed_subjects += describing.describe_again(session, manifest.batch_id, described, choices)
    if is_last:
        _end_step(session, manifest)


def _next_page(session: Session, manifest: StoredManifest) -> tuple[Sequence[File], bool]:
    """The next files below the manifest, and whether they are the last. Files of one name share a page."""
    later = (below(manifest.batch_id, folder_of(manifest.name)), manifest.done_until < NAME_KEY)
    last_name = session.scalar(select(NAME_KEY).where(*later).order_by(NAME_KEY).offset(FILES_AT_ONCE - 1).limit(1))
    has_results = select(StoredSlap.id).where(StoredSlap.file_id == File.id).limit(1).scalar_subquery().is_not(None)
    page = select(File).where(*later, has_results)
    if last_name is not None:
        page = page.where(last_name >= NAME_KEY)
        manifest.done_until = last_name
    files = [file for file in session.scalars(page) if file.id <= manifest.last_file_id]
    return sorted(files, key=lambda file: file.id), last_name is None


def _end_step(session: Session, manifest: StoredManifest) -> None:
    manifest.done_until = ""
    if manifest.step == ManifestStep.CLAIM:
        manifest.step = ManifestStep.APPLY
        return
    manifest.step = ManifestStep.DONE
    # No counter moves with a subject, and open pages go by this time.
    session.get_one(Batch, manifest.batch_id).changed_at = func.now()
    file = session.get(File, manifest.file_id) if manifest.file_id else None
    sent_again = exists().where(StoredManifest.file_id == manifest.file_id, StoredManifest.step != ManifestStep.DONE)
    if file and not session.scalar(select(sent_again)):
        discard(session, [file.key])
        file.outcome, file.key = FileOutcome.ACCEPTED, None
