"""The bucket, through the plain S3 API. New objects are written through `store.staging`."""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote, urlsplit

import urllib3
from minio import Minio
from minio.deleteobjects import DeleteObject
from minio.error import MinioException, S3Error

from slapline.settings import settings

_PART_BYTES = 16 << 20


class StoreDown(Exception):
    """The store cannot be reached, is full or refuses us: no fault of the object's."""


class MissingObject(LookupError):
    pass


@dataclass(frozen=True, slots=True)
class Entry:
    key: str
    size: int
    modified: datetime


@lru_cache(maxsize=1)
def _connect(url: str, region: str, ca_file: Path | None, pid: int) -> tuple[Minio, str]:
    parts = urlsplit(url)
    http = urllib3.PoolManager(
        timeout=urllib3.Timeout(connect=3, read=20),
        retries=urllib3.Retry(total=1),
        maxsize=32,
        ca_certs=ca_file and str(ca_file),
    )
    client = Minio(
        parts.netloc.rpartition("@")[2],
        access_key=unquote(parts.username or ""),
        secret_key=unquote(parts.password or ""),
        secure=parts.scheme == "https",
        region=region,
        http_client=http,
    )
    return client, parts.path.strip("/") or "slapline"


@contextmanager
def _bucket() -> Iterator[tuple[Minio, str]]:
    config = settings()
    try:
        yield _connect(config.s3_url.get_secret_value(), config.s3_region, config.s3_ca_file, os.getpid())
    except S3Error as error:
        if error.code == "NoSuchKey":
            raise MissingObject(error.object_name) from error
        raise StoreDown(f"The object store answered {error.code}.") from error
    except (MinioException, urllib3.exceptions.HTTPError) as error:
        raise StoreDown("The object store does not answer.") from error


def create_bucket() -> None:
    """Unless it exists."""
    with _bucket() as (client, bucket):
        if not client.bucket_exists(bucket):
            client.make_bucket(bucket)


def ping() -> None:
    with _bucket() as (client, bucket):
        if not client.bucket_exists(bucket):
            raise StoreDown("The object store has no such bucket.")


def put(key: str, content: bytes | BinaryIO) -> None:
    """A stream is read to its end, a part at a time."""
    stream, length = (io.BytesIO(content), len(content)) if isinstance(content, bytes) else (content, -1)
    with _bucket() as (client, bucket):
        client.put_object(bucket, key, stream, length, part_size=_PART_BYTES, num_parallel_uploads=1)


def chunks(key: str, start: int = 0, length: int | None = None) -> Iterator[bytes]:
    """The object, or a range of it, without holding it in memory."""
    if length == 0:
        return
    with _bucket() as (client, bucket):
        response = client.get_object(bucket, key, start, length or 0)
        try:
            yield from response.stream(4 << 20)
        finally:
            response.close()
            response.release_conn()


def get(key: str, start: int = 0, length: int | None = None) -> bytes:
    return b"".join(chunks(key, start, length))


def download(key: str, path: Path) -> None:
    with path.open("wb") as file:
        file.writelines(chunks(key))


def listing(prefix: str = "") -> Iterator[Entry]:
    with _bucket() as (client, bucket):
        for found in client.list_objects(bucket, prefix, recursive=True):
            if found.object_name and found.last_modified:
                yield Entry(found.object_name, found.size or 0, found.last_modified)


def delete(keys: Iterable[str]) -> None:
    """A key that is not there is no error."""
    with _bucket() as (client, bucket):
        for error in client.remove_objects(bucket, map(DeleteObject, keys)):
            if error.code != "NoSuchKey":
                raise StoreDown(f"The object store answered {error.code} to a deletion.")
