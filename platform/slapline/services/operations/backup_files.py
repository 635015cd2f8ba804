"""The files of a backup's folder, which may be encrypted.

backup.json         the format, the schema's revision, the columns and any public keys; written last
tables/NAME.csv.gz  the rows
database.keys       the keys of the secrets in those rows
objects.csv         each object's key, and the SHA-256 of its file
objects/AB/AB...    each object, named by that SHA-256
unfinished.db       which objects are saved, until the backup is complete
"""

import hashlib
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from pyrage import x25519

from slapline.results import InputError
from slapline.services.operations import encryption

# Plain bytes beyond this wait in a nameless file in $TMPDIR, and never in the backup's folder.
_MEMORY_BYTES = 32 << 20


def damaged(path: Path) -> InputError:
    return InputError("damaged_backup", f"{path} is damaged. No row was restored.")


@dataclass(frozen=True, slots=True)
class BackupFolder:
    path: Path
    public_keys: Sequence[x25519.Recipient] = ()
    """With these, tables and objects are encrypted as they are written."""
    secret_keys: Sequence[x25519.Identity] = ()
    """With these, they are decrypted as they are read."""

    @property
    def header(self) -> Path:
        return self.path / "backup.json"

    @property
    def index(self) -> Path:
        return self.path / "objects.csv"

    @property
    def journal(self) -> Path:
        return self.path / "unfinished.db"

    def table_path(self, table: str) -> Path:
        return self._sealed_path(f"tables/{table}.csv.gz")

    def _sealed_path(self, name: str) -> Path:
        """The path of a file that is encrypted if the backup is."""
        return self.path / (f"{name}.age" if self.public_keys or self.secret_keys else name)

    def object_path(self, digest: str) -> Path:
        return self.path / "objects" / digest[:2] / digest

    def object_files(self) -> Iterator[Path]:
        """Every file under objects/, with the drafts that a killed backup left."""
        return (path for path in (self.path / "objects").rglob("*") if path.is_file())

    def is_intact(self, digest: str) -> bool:
        return _digest_of(self.object_path(digest)) == digest

    def create_table(self, table: str) -> AbstractContextManager[IO[bytes]]:
        return self._create(self.table_path(table))

    def open_table(self, table: str) -> AbstractContextManager[IO[bytes]]:
        return self._open(self.table_path(table))

    def write_database_keys(self, keys: Sequence[bytes]) -> None:
        """Save the keys of the database's secrets, so that the backup can be restored with nothing else at hand."""
        with self._create(self._sealed_path("database.keys")) as file:
            file.write(b"\n".join(keys))

    def read_database_keys(self) -> list[bytes]:
        """The backups of earlier releases have none."""
        path = self._sealed_path("database.keys")
        if not path.exists():
            return []
        with self._open(path) as file:
            keys = file.read().split()
        if not all(re.fullmatch(rb"[\w-]{43}=", key) for key in keys):
            raise damaged(path)
        return keys

    def add_object(self, chunks: Iterable[bytes]) -> str:
        """Save an object, and return the digest that names its file."""
        with tempfile.NamedTemporaryFile(dir=self.path / "objects", delete=False) as reserved:
            draft = Path(reserved.name)
        try:
            with self._create(draft) as file:
                for chunk in chunks:
                    file.write(chunk)
            digest = _digest_of(draft)
            self.object_path(digest).parent.mkdir(exist_ok=True)
            draft.replace(self.object_path(digest))
        finally:
            draft.unlink(missing_ok=True)
        return digest

    def open_object(self, digest: str) -> AbstractContextManager[IO[bytes]]:
        if not self.is_intact(digest):
            raise damaged(self.object_path(digest))
        return self._open(self.object_path(digest))

    @contextmanager
    def _create(self, path: Path) -> Iterator[IO[bytes]]:
        with path.open("wb") as file:
            if not self.public_keys:
                yield file
                return
            with tempfile.SpooledTemporaryFile(_MEMORY_BYTES) as plain:
                yield plain
                plain.seek(0)
                encryption.encrypt(plain, file, self.public_keys)

    @contextmanager
    def _open(self, path: Path) -> Iterator[IO[bytes]]:
        with path.open("rb") as file:
            if not self.secret_keys:
                yield file
                return
            with tempfile.SpooledTemporaryFile(_MEMORY_BYTES) as plain:
                try:
                    encryption.decrypt(file, plain, self.secret_keys)
                except encryption.Undecryptable as error:
                    raise damaged(path) from error
                plain.seek(0)
                yield plain


def _digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
