"""Backup and restore. A backup is a folder that holds the platform as it was at one instant, while work went on."""

import csv
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from sqlalchemy import exists, or_, select
from sqlalchemy.orm import Session

from slapline.results import InputError
from slapline.services.operations import encryption
from slapline.services.operations.backup_files import BackupFolder, damaged
from slapline.services.operations.backup_journal import Journal
from slapline.store import collection, dump, encrypted, objects, revisions, schema
from slapline.store.database import allow_idling, open_session, owner_transaction, transaction
from slapline.store.paging import pages
from slapline.store.tables.accounts import Token, User
from slapline.store.tables.batches import Batch

FORMAT = 1
_THREADS = 8
_PAGE = 256
"""A thread pool's `map` would otherwise queue millions of objects at once."""

OnObject = Callable[[], None]


@dataclass(slots=True)
class Copied:
    objects: int = 0
    missing: list[str] = field(default_factory=list)
    """The keys that rows name, but that the bucket did not hold."""
    unreadable_secrets: int = 0
    """The secrets in the database whose key the backup lacks."""


@dataclass(frozen=True, slots=True)
class Header:
    tables: dump.Dump
    objects: int
    public_keys: list[str]


def back_up(path: Path, on_object: OnObject = lambda: None, public_keys: Sequence[str] = ()) -> Copied:
    """Make a backup, or finish an interrupted one. That takes a new snapshot, but keeps the objects that it has."""
    folder = BackupFolder(path, public_keys=encryption.parse_public_keys(public_keys))
    encrypted_for = [str(key) for key in folder.public_keys]
    _require_usable(folder)
    revisions.require_current()
    path.mkdir(parents=True, exist_ok=True)
    path.chmod(0o700)
    with closing(Journal(folder.journal)) as journal:
        journal.begin(encrypted_for)
        for name in ("tables", "objects"):
            (path / name).mkdir(exist_ok=True)
        with _snapshot() as session:
            tables = dump.write(session.connection(), folder.create_table)
            folder.write_database_keys(encrypted.keys())
            keys = select(schema.named_keys().subquery()).distinct().execution_options(yield_per=5000)
            copied = _save_objects(folder, journal, session.scalars(keys), on_object)
            copied.unreadable_secrets = encrypted.count_unreadable(session.connection())
        _write_index(folder, journal)
        _write_header(folder, Header(tables, copied.objects, encrypted_for))
        folder.journal.unlink()
    return copied


def _require_usable(folder: BackupFolder) -> None:
    if not folder.path.exists() or folder.journal.is_file():
        return
    if not folder.path.is_dir() or any(folder.path.iterdir()):
        raise InputError("not_empty", f"{folder.path} exists. Name a new or an empty folder.")


@contextmanager
def _snapshot() -> Iterator[Session]:
    """A session that sees one instant. No object is deleted while it is open."""
    with transaction(may_idle=True) as guard, open_session() as session:
        # Before the snapshot, or an object that the snapshot names could already be on its way out.
        collection.pause(guard)
        session.connection(execution_options={"isolation_level": "REPEATABLE READ"})
        allow_idling(session)
        yield session


def _save_objects(folder: BackupFolder, journal: Journal, keys: Iterable[str], on_object: OnObject) -> Copied:
    copied = Copied()
    with ThreadPoolExecutor(_THREADS) as pool:
        for page in pages(keys, _PAGE):
            earlier = [journal.digest_of(key) for key in page]
            saved = []
            try:
                for key, digest in zip(page, pool.map(partial(_save, folder), page, earlier), strict=True):
                    if digest:
                        saved.append((key, digest))
                    else:
                        copied.missing.append(key)
                    on_object()
            finally:
                journal.record(saved)
            copied.objects += len(saved)
    return copied


def _save(folder: BackupFolder, key: str, earlier_digest: str | None) -> str | None:
    """Save an object, and return its file's digest, or None if the bucket lacks the object."""
    # No key is ever written twice, so what an interrupted run saved is still right, unless a crash spoiled it.
    with suppress(FileNotFoundError):
        if earlier_digest and folder.is_intact(earlier_digest):
            return earlier_digest
    try:
        return folder.add_object(objects.chunks(key))
    except objects.MissingObject:
        return None


def _write_index(folder: BackupFolder, journal: Journal) -> None:
    """List the objects, and remove those that were deleted between an interruption and this run."""
    with folder.index.open("w", newline="") as index:
        csv.writer(index).writerows(journal.wanted())
    for path in folder.object_files():
        if not journal.is_wanted(path.name):
            path.unlink()


def _write_header(folder: BackupFolder, header: Header) -> None:
    content = {
        "format": FORMAT,
        "made_at": datetime.now(UTC).isoformat(),
        "objects": header.objects,
        "public_keys": header.public_keys,
        "database": asdict(header.tables),
    }
    # Only a backup that is whole on the disk may look complete.
    os.sync()
    folder.header.write_text(json.dumps(content))
    os.sync()


def restore(path: Path, on_object: OnObject = lambda: None, key_file: Path | None = None) -> Copied:
    """Fill a new instance. The rows come last and in one transaction, so a restore that fails can be run again."""
    header = _read_header(BackupFolder(path))
    folder = _with_secret_keys(path, header, key_file)
    with owner_transaction() as session:
        if revisions.stored(session.connection()):
            _require_empty(session)
    schema.migrate()
    objects.create_bucket()
    copied = _upload_objects(folder, on_object)
    if copied.objects != header.objects:
        raise damaged(folder.index)
    with owner_transaction() as session:
        dump.lock_all(session.connection())
        _require_empty(session)
        try:
            dump.load(session.connection(), folder.open_table, header.tables)
        except dump.DamagedTable as error:
            raise damaged(folder.table_path(str(error))) from error
        encrypted.encrypt_all(session.connection(), folder.read_database_keys())
        copied.unreadable_secrets = encrypted.count_unreadable(session.connection())
    return copied


def _read_header(folder: BackupFolder) -> Header:
    if not folder.header.is_file():
        raise InputError("no_backup", f"{folder.path} is not a finished backup: it has no backup.json.")
    try:
        content = json.loads(folder.header.read_bytes())
        if content["format"] == FORMAT and content["database"]["revision"] in revisions.KNOWN:
            return Header(dump.Dump(**content["database"]), content["objects"], content.get("public_keys", []))
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(folder.header) from error
    raise InputError("later_release", f"A later release made {folder.path}. Upgrade Slapline first.")


def _with_secret_keys(path: Path, header: Header, key_file: Path | None) -> BackupFolder:
    if not header.public_keys:
        return BackupFolder(path)
    wanted = " or ".join(header.public_keys)
    if key_file is None:
        raise InputError("no_key", f"The backup is encrypted. Give --key the file with the secret key of {wanted}.")
    keys = [key for key in encryption.read_secret_keys(key_file) if str(key.to_public()) in header.public_keys]
    if not keys:
        raise InputError("wrong_key", f"{key_file} does not hold the secret key of {wanted}.")
    return BackupFolder(path, secret_keys=keys)


def _require_empty(session: Session) -> None:
    """Refuse an instance that is in use. A user without a password does not count, since `up` makes one."""
    used = or_(exists(select(Batch.id)), exists(select(Token.id)), exists().where(User.password_hash.is_not(None)))
    if session.scalar(select(used)):
        raise InputError("not_empty", "This instance has batches, tokens or users. Restore into a new one.")


def _upload_objects(folder: BackupFolder, on_object: OnObject) -> Copied:
    def upload(row: list[str]) -> None:
        with folder.open_object(row[-1]) as file:
            objects.put(row[0], file)

    copied = Copied()
    with folder.index.open(newline="", errors="replace") as index, ThreadPoolExecutor(_THREADS) as pool:
        for page in pages(filter(None, csv.reader(index)), _PAGE):
            for _ in pool.map(upload, page):
                copied.objects += 1
                on_object()
    return copied
