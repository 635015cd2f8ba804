"""An agency's own S3 bucket. It is reached with the agency's keys, and never with the platform's."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import IO, Any, BinaryIO, cast

from minio import Minio
from minio.error import MinioException, S3Error
from sqlalchemy.orm import Session
from urllib3.exceptions import HTTPError

from slapline.results import InputError
from slapline.services.transfers.places import Entry, EntryUnreadable, PlaceDown, PlaceUnavailable
from slapline.services.webhooks import hosts
from slapline.store import encrypted, s3

_ADDRESS = re.compile(r"(?P<endpoint>https?://[^/]+)/(?P<name>[a-z0-9][a-z0-9.-]{1,61}[a-z0-9])(/(?P<prefix>.*))?")
_FAULTS_OF_ONE_OBJECT = ("NoSuchKey", "AccessDenied", "PreconditionFailed", "InvalidObjectState")
_PART_BYTES = 16 << 20


@dataclass(frozen=True, slots=True)
class Bucket:
    endpoint: str
    name: str
    prefix: str
    """Empty, or a folder's path that ends in `/`."""
    access_key: str = field(repr=False)
    secret_key: str = field(repr=False)
    region: str | None = None

    @property
    def address(self) -> str:
        return f"{self.endpoint}/{self.name}/{self.prefix}"


def parse(address: str, access_key: str, secret_key: str, region: str | None = None) -> Bucket:
    """The bucket that an admin has typed. Raises `InputError` on a malformed value."""
    parts = _ADDRESS.fullmatch(address.strip())
    if parts is None or len(address) > hosts.LONGEST_URL or not address.isprintable():
        raise InputError("bad_bucket", "Write the address as https://host/bucket or https://host/bucket/prefix.")
    keys = access_key.strip(), secret_key.strip()
    if not all(re.fullmatch(r"[!-~]{1,500}", key) for key in keys):
        raise InputError("bad_bucket", "A bucket needs an access key and a secret key, without spaces.")
    if region and not re.fullmatch(r"[a-z0-9-]{1,63}", region):
        raise InputError("bad_bucket", "Write the region as, for example, eu-west-1.")
    prefix = (parts["prefix"] or "").strip("/")
    return Bucket(parts["endpoint"], parts["name"], f"{prefix}/" if prefix else "", *keys, region or None)


def to_stored(bucket: Bucket) -> dict[str, Any]:
    """The bucket's fields, with its keys encrypted."""
    return asdict(bucket) | {name: encrypted.encrypt(getattr(bucket, name)) for name in encrypted.BUCKET_KEYS}


def from_stored(stored: dict[str, Any]) -> Bucket:
    return Bucket(**stored | {name: encrypted.decrypt(stored[name]) for name in encrypted.BUCKET_KEYS})


def connect(session: Session, bucket: Bucket) -> "OpenBucket":
    """Open a bucket, with no request yet. Raises `InputError` unless the bucket's host is allowed."""
    hosts.require_allowed(session, bucket.endpoint)
    try:
        client = s3.connect_with_keys(bucket.endpoint, bucket.access_key, bucket.secret_key, bucket.region)
    except ValueError as error:
        raise InputError("bad_bucket", f"The bucket's address cannot be used: {error}.") from error
    return OpenBucket(bucket, client)


@dataclass(frozen=True, slots=True)
class OpenBucket:
    """A bucket as a `Place`, which can also be written to."""

    bucket: Bucket
    client: Minio

    def entries(self, after: str = "") -> Iterator[Entry]:
        prefix = self.bucket.prefix
        with _translated_errors():
            start = prefix + after if after else None
            for found in self.client.list_objects(self.bucket.name, prefix, recursive=True, start_after=start):
                name = str(found.object_name).removeprefix(prefix)
                # Consoles make an empty object for each folder.
                if name and not name.endswith("/"):
                    yield Entry(name, name, found.size or 0, str(found.etag), found.last_modified or datetime.now(UTC))

    def read(self, entry: Entry, start: int, length: int) -> bytes:
        if length == 0:
            return b""
        key = self.bucket.prefix + entry.key
        unchanged = f'"{entry.version}"'
        with _translated_errors():
            try:
                response = self.client.get_object(self.bucket.name, key, start, length, {"If-Match": unchanged})
            except S3Error as error:
                if error.code in _FAULTS_OF_ONE_OBJECT:
                    raise EntryUnreadable(f"the bucket answered {error.code}") from error
                raise
            try:
                data = response.read(length)
            finally:
                response.close()
                response.release_conn()
        if len(data) != length:
            raise PlaceDown("The bucket's answer broke off.")
        return data

    def write(self, name: str, file: IO[bytes], size: int) -> None:
        with _translated_errors():
            key = self.bucket.prefix + name
            self.client.put_object(self.bucket.name, key, cast(BinaryIO, file), size, part_size=_PART_BYTES)


@contextmanager
def _translated_errors() -> Iterator[None]:
    """Turn the client's errors into `PlaceUnavailable`. The words are our own, since a server's may quote a key."""
    try:
        yield
    except InputError:
        raise
    except S3Error as error:
        code = re.sub(r"\W", "", error.code or "")[:50]
        if error.response.status in s3.TEMPORARY_STATUSES:
            raise PlaceDown(f"The bucket answered {code}.") from None
        raise PlaceUnavailable(f"The bucket answered {code}. Check its name, its region and its keys.") from None
    except (MinioException, HTTPError, s3.StoreDown, SyntaxError, ValueError) as error:
        raise PlaceDown(f"The bucket cannot be reached ({type(error).__name__}).") from None
