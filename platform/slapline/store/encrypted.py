"""The secrets that Slapline has to use, and so cannot store as hashes. They are encrypted in the database.

The key is derived from SLAPLINE_SECRET_KEY. A value without the prefix is one that an earlier release stored readable.
"""

import base64
import hmac
from collections.abc import Iterator, Sequence
from typing import Any

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from sqlalchemy import Connection, Row, text

from slapline.results import InputError
from slapline.settings import settings

BUCKET_KEYS = ("access_key", "secret_key")
"""The secret members of a stored bucket."""

_PREFIX = "slapline-encrypted:"
# Each secret's table, that table's primary key, the SQL that reads the secret, and the SQL that sets it.
_PLACES = (
    ("users", "id", "totp_key", "totp_key = :new"),
    ("identity_providers", "agency_id", "client_secret", "client_secret = :new"),
    ("webhooks", "id", "secret", "secret = :new"),
    *(
        (table, key, f"bucket ->> '{name}'", f"bucket = bucket || jsonb_build_object('{name}', :new)")
        for table, key in (("sources", "id"), ("export_buckets", "agency_id"))
        for name in BUCKET_KEYS
    ),
)


class UnreadableSecretError(InputError):
    def __init__(self) -> None:
        super().__init__(
            "unreadable_secret",
            "A stored secret cannot be decrypted, because SLAPLINE_SECRET_KEY is missing here or has changed. "
            "Tell the operator.",
        )


def keys() -> list[bytes]:
    """The keys that this process has: the present one and the one before it, as far as they are set."""
    secrets = (settings().secret_key, settings().old_secret_key)
    return [_derive(secret.get_secret_value()) for secret in secrets if secret]


def _derive(secret: str) -> bytes:
    return base64.urlsafe_b64encode(hmac.digest(secret.encode(), b"stored secrets", "sha256"))


def encrypt(secret: str) -> str:
    """The text to store. Without a key, as in a restore that lacks one, it is the secret as it is."""
    if settings().secret_key is None:
        return secret
    return _PREFIX + Fernet(keys()[0]).encrypt(secret.encode()).decode()


def decrypt(stored: str) -> str:
    secret = _open(stored, keys())
    if secret is None:
        raise UnreadableSecretError
    return secret


def _open(stored: str, known_keys: Sequence[bytes]) -> str | None:
    if not stored.startswith(_PREFIX):
        return stored
    if not known_keys:
        return None
    try:
        return MultiFernet(map(Fernet, known_keys)).decrypt(stored.removeprefix(_PREFIX)).decode()
    except InvalidToken:
        return None


def encrypt_all(connection: Connection, other_keys: Sequence[bytes] = ()) -> None:
    """Put every stored secret under the present key. One that no key opens stays, since its key may yet be found."""
    for statement, row in _stored(connection):
        is_current = row.stored.startswith(_PREFIX) and _open(row.stored, keys()[:1]) is not None
        secret = _open(row.stored, [*keys(), *other_keys])
        if secret is not None and not is_current:
            connection.execute(text(statement), {"id": row.id, "old": row.stored, "new": encrypt(secret)})


def count_unreadable(connection: Connection) -> int:
    """How many stored secrets this process has no key for."""
    return sum(_open(row.stored, keys()) is None for _, row in _stored(connection))


def _stored(connection: Connection) -> Iterator[tuple[str, Row[*tuple[Any, ...]]]]:
    """Each stored secret with its row's id, and the statement that replaces it unless it has changed meanwhile."""
    for table, key, secret, assignment in _PLACES:
        replacing = f"UPDATE {table} SET {assignment} WHERE {key} = :id AND {secret} = :old"
        found = f"SELECT {key} AS id, {secret} AS stored FROM {table} WHERE {secret} IS NOT NULL"
        for row in connection.execute(text(found)).all():
            yield replacing, row
