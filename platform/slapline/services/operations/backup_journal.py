"""What an unfinished backup has saved, so that it can be resumed. It is SQLite, as there may be millions of objects."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from slapline.results import InputError

_SCHEMA = """
    CREATE TABLE IF NOT EXISTS encrypted_for (public_keys TEXT);
    CREATE TABLE IF NOT EXISTS saved (key TEXT PRIMARY KEY, digest TEXT, wanted BOOLEAN);
    CREATE INDEX IF NOT EXISTS saved_digest ON saved (digest);
"""


class Journal:
    """The objects saved so far. Those that this run's snapshot names are `wanted`, and the others have been deleted."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._database = sqlite3.connect(path, timeout=0)

    def begin(self, public_keys: Sequence[str]) -> None:
        """Lock the journal for this run. Refuses keys that differ from those of an interrupted run."""
        try:
            # The lock then lasts until `close`, which keeps a second backup out of the folder.
            self._database.executescript(f"PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; {_SCHEMA} COMMIT;")
        except sqlite3.OperationalError as error:
            raise InputError("in_use", f"Cannot use {self._path} ({error}). Is another backup running?") from error
        keys = " ".join(sorted(public_keys))
        with self._database:
            earlier = self._database.execute("SELECT public_keys FROM encrypted_for").fetchone()
            if earlier is None:
                self._database.execute("INSERT INTO encrypted_for VALUES (?)", [keys])
            elif earlier[0] != keys:
                how = f"was encrypted to {earlier[0]}" if earlier[0] else "was not encrypted"
                raise InputError("other_keys", f"The unfinished backup here {how}. Go on so, or name another folder.")
            self._database.execute("UPDATE saved SET wanted = FALSE")

    def close(self) -> None:
        self._database.close()

    def digest_of(self, key: str) -> str | None:
        row = self._database.execute("SELECT digest FROM saved WHERE key = ?", [key]).fetchone()
        return row[0] if row else None

    def record(self, keys_and_digests: Iterable[tuple[str, str]]) -> None:
        with self._database:
            self._database.executemany("REPLACE INTO saved VALUES (?, ?, TRUE)", keys_and_digests)

    def wanted(self) -> Iterator[tuple[str, str]]:
        return self._database.execute("SELECT key, digest FROM saved WHERE wanted")

    def is_wanted(self, digest: str) -> bool:
        return bool(self._database.execute("SELECT 1 FROM saved WHERE digest = ? AND wanted", [digest]).fetchone())
