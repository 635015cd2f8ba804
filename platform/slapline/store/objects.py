"""The bucket, through the plain S3 API. New objects are written through `store.staging`."""

import io
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import IO, BinaryIO, cast
from urllib.parse import urlsplit

import urllib3
from minio import Minio
from minio.deleteobjects import DeleteObject
from minio.error import MinioException, S3Error

from slapline.settings import Settings, is_aws, settings
from slapline.store import packs, s3
from slapline.store.s3 import StoreDown as StoreDown

READ_SECONDS = 20.0
PING_SECONDS = 3.0
_PART_BYTES = 16 << 20
_CHUNK_BYTES = 4 << 20
# A store that hangs can tie up only so many threads. The others wait this long for their turn, and then give up.
_TURN_SECONDS = 3
_turns = threading.BoundedSemaphore(s3.MAX_REQUESTS)


class MissingObject(LookupError):
    pass


@dataclass(frozen=True, slots=True)
class Entry:
    key: str
    size: int
    modified: datetime


@lru_cache(maxsize=2)
def _client(config: Settings, read_seconds: float, pid: int) -> Minio:
    return s3.connect(config, read_seconds)


@contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except S3Error as error:
        if error.code == "NoSuchKey":
            raise MissingObject(error.object_name) from error
        raise StoreDown(f"The object store answered {error.code}.") from error
    except (MinioException, urllib3.exceptions.HTTPError) as error:
        raise StoreDown("The object store does not answer.") from error


@contextmanager
def _bucket(read_seconds: float = READ_SECONDS) -> Iterator[tuple[Minio, str]]:
    """The client and the bucket's name, for as long as it is this thread's turn."""
    config = settings()
    name = urlsplit(config.s3_url.get_secret_value()).path.strip("/") or "slapline"
    if not _turns.acquire(timeout=_TURN_SECONDS):
        raise StoreDown("The object store does not keep up with its requests.")
    try:
        with _translated_errors():
            yield _client(config, read_seconds, os.getpid()), name
    finally:
        _turns.release()


def create_bucket() -> None:
    """Create the bucket unless it exists, and make sure that we can tell whether it keeps versions."""
    config = settings()
    with _bucket() as (client, bucket):
        if not client.bucket_exists(bucket):
            if config.s3_region is None and is_aws(urlsplit(config.s3_url.get_secret_value()).hostname or ""):
                raise StoreDown("The bucket does not exist. Set SLAPLINE_S3_REGION to say where it may be created.")
            client.make_bucket(bucket)
        _keeps_versions(client, bucket)


def ping() -> None:
    with _bucket(PING_SECONDS) as (client, bucket):
        if not client.bucket_exists(bucket):
            raise StoreDown("The object store has no such bucket.")


def put(key: str, content: bytes | IO[bytes]) -> None:
    """Write an object. Bytes go in one request, and a stream goes in parts."""
    with _bucket() as (client, bucket):
        if isinstance(content, bytes):
            client.put_object(bucket, key, io.BytesIO(content), len(content), part_size=max(len(content), _PART_BYTES))
        else:
            stream = cast(BinaryIO, content)
            client.put_object(bucket, key, stream, -1, part_size=_PART_BYTES, num_parallel_uploads=1)


def chunks(key: str, start: int = 0, length: int | None = None) -> Iterator[bytes]:
    """An object or a member of a pack, or a range of it, without holding it in memory."""
    if member := packs.member_of(key):
        rest = member.size - start
        with suppress(MissingObject):  # The pack has been split.
            yield from _chunks(member.pack, member.start + start, rest if length is None else min(length, rest))
            return
    yield from _chunks(key, start, length)


def _chunks(key: str, start: int, length: int | None) -> Iterator[bytes]:
    if length == 0:
        return
    with _bucket() as (client, bucket):
        response = client.get_object(bucket, key, start, length or 0)
    # The turn is over, since the caller may pass the chunks on to a slow client.
    try:
        with _translated_errors():
            yield from response.stream(_CHUNK_BYTES)
    finally:
        response.close()
        response.release_conn()


def get(key: str, start: int = 0, length: int | None = None) -> bytes:
    return b"".join(chunks(key, start, length))


def get_many(keys: Iterable[str]) -> dict[str, bytes]:
    """Objects by their keys. Members that lie end to end in a pack take one request together."""
    wanted = set(keys)
    found: dict[str, bytes] = {}
    for run in packs.adjacent(filter(None, map(packs.member_of, wanted))):
        pack, start, _ = run[0]
        with suppress(MissingObject):  # The pack has been split.
            content = get(pack, start, run[-1].end - start)
            found |= {member.key: content[member.start - start : member.end - start] for member in run}
    return found | {key: get(key) for key in wanted - found.keys()}


def download(key: str, path: Path) -> None:
    with path.open("wb") as file:
        file.writelines(chunks(key))


def listing(prefix: str = "") -> Iterator[Entry]:
    with _bucket() as (client, bucket):
        for found in client.list_objects(bucket, prefix, recursive=True):
            if found.object_name and found.last_modified:
                yield Entry(found.object_name, found.size or 0, found.last_modified)


def hidden_by_versioning(prefix: str = "") -> Iterator[str]:
    """The keys of objects that look deleted, although the bucket keeps earlier versions of them."""
    with _bucket() as (client, bucket):
        if _keeps_versions(client, bucket):
            for found in client.list_objects(bucket, prefix, recursive=True, include_version=True):
                if found.object_name and found.is_delete_marker:
                    yield found.object_name


def delete(keys: Iterable[str]) -> None:
    """Delete objects with all their versions. A key that is not there is no error."""
    with _bucket() as (client, bucket):
        if _keeps_versions(client, bucket):
            doomed = [version for key in keys for version in _versions_of(client, bucket, key)]
        else:
            doomed = [DeleteObject(key) for key in keys]
        for error in client.remove_objects(bucket, doomed):
            if error.code != "NoSuchKey":
                raise StoreDown(f"The object store answered {error.code} to a deletion.")


def _keeps_versions(client: Minio, bucket: str) -> bool:
    """Whether versioning is on or has ever been. It is asked each time, since it can be switched on at any time."""
    try:
        return client.get_bucket_versioning(bucket).status in ("Enabled", "Suspended")
    except S3Error as error:
        if error.code == "AccessDenied":
            raise StoreDown("The object store must allow s3:GetBucketVersioning, which deletions need.") from error
        if error.code == "NotImplemented":
            return False
        raise


def _versions_of(client: Minio, bucket: str, key: str) -> list[DeleteObject]:
    found = client.list_objects(bucket, key, recursive=True, include_version=True)
    return [DeleteObject(key, version.version_id) for version in found if version.object_name == key]
