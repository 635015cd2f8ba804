"""The data folder of `slapline up`: its lock, its secrets, and the file by which other commands find it."""

import fcntl
import json
import os
import secrets
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from dotenv import set_key

from slapline.local import StartError
from slapline.settings import instance_file, settings

# The names in secrets.json. Each "..._url" holds the password in that URL; the database's is that of its owner.
_SECRETS = ("database_url", "database_application", "redis_url", "s3_url", "secret_key")


@contextmanager
def lock_folder(data: Path) -> Iterator[None]:
    """Make the data folder, and keep a second `slapline up` out of it."""
    try:
        for folder in (data, data / "logs"):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (data / "lock").open("w")
    except OSError as error:
        raise StartError(f"Cannot keep data in {data}: {error.strerror}. Set SLAPLINE_DATA to another.") from error
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StartError(f"Slapline already runs in {data}. Give a second one its own SLAPLINE_DATA.") from None
        instance_file().unlink(missing_ok=True)
        try:
            yield
        finally:
            instance_file().unlink(missing_ok=True)


def load_secrets(data: Path) -> dict[str, str]:
    """The instance's passwords and its secret key. Each is made by the first start that needs it."""
    path = data / "secrets.json"
    if not path.exists() and (data / "postgres").exists():
        raise StartError(f"{path} is missing, and the database beside it opens only with the password in it.")
    found: dict[str, str] = json.loads(path.read_text()) if path.exists() else {}
    if missing := [name for name in _SECRETS if name not in found]:
        found |= {name: secrets.token_hex(24) for name in missing}
        with tempfile.NamedTemporaryFile("w", dir=data, delete=False) as draft:
            json.dump(found, draft, indent=2)
            draft.flush()
            os.fsync(draft.fileno())
        Path(draft.name).replace(path)
    return found


def publish(variables: Mapping[str, str]) -> None:
    """Gives these settings to this process, its children, and any command that has the same SLAPLINE_DATA."""
    instance_file().touch(mode=0o600)
    for name, value in variables.items():
        set_key(instance_file(), name, value)
    settings.cache_clear()
