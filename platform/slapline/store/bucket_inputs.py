"""The objects under an `s3://bucket/prefix` address, as input files of `slapline segment` and `slapline submit`.

The store and its credentials are found through the environment variables that AWS's own tools read.
"""

import errno
import io
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from typing import IO, Any

from minio import Minio
from minio.error import MinioException, S3Error
from pydantic import SecretStr
from urllib3.exceptions import HTTPError

from slapline.formats.names import clean_name, is_system_file
from slapline.results import InputError
from slapline.store import s3
from slapline.store.ranges import RangeReader

_AWS = "https://s3.amazonaws.com"
_READ_SECONDS = 60
_BUFFER_BYTES = 8 << 20
"""What one request fetches of an archive, and so all of a usual image."""
_FAULTS_OF_ONE_OBJECT = ("NoSuchKey", "AccessDenied", "InvalidObjectState", "PreconditionFailed")


@dataclass(frozen=True, slots=True)
class _Environment:
    """An `s3.Access` from the environment."""

    s3_url: SecretStr
    s3_region: str | None
    s3_ca_file: Path | None
    s3_instance_role: bool
    s3_session_token: SecretStr | None = None
    s3_role_url: str | None = None


@dataclass(frozen=True, slots=True)
class BucketFile:
    """One object, as it was when it was listed."""

    bucket: str
    key: str
    size: int
    etag: str

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}"

    @property
    def name(self) -> str:
        return PurePosixPath(self.key).name

    def open(self) -> IO[bytes]:
        return io.BufferedReader(RangeReader(self.size, self._fetch), _BUFFER_BYTES)

    def _fetch(self, start: int, length: int) -> bytes:
        """A range of it, in one request, which fails if the object has changed."""
        unchanged: dict[str, Any] = {"If-Match": f'"{self.etag}"'}
        with _as_os_errors():
            response = _client(os.getpid()).get_object(self.bucket, self.key, start, length, unchanged)
            try:
                return bytes(response.read(decode_content=False))
            finally:
                response.release_conn()


def list_files(addresses: Sequence[str]) -> list[tuple[str, BucketFile]]:
    """Each object once, with its name: its key from the deepest folder that holds all of `addresses`.

    An address names one object, or a folder with all below it. Raises `InputError` if one cannot be listed.
    """
    files: dict[BucketFile, None] = {}
    folders = []
    for address in addresses:
        bucket, _, prefix = address.removeprefix("s3://").partition("/")
        try:
            with _as_os_errors():
                found = _list(bucket, prefix)
        except (OSError, ValueError) as error:
            raise InputError("unreadable", f"{address} cannot be listed: {error}") from error
        if not found:
            raise InputError("empty", f"There are no objects at {address}.")
        path = PurePosixPath(f"{bucket}/{prefix}")
        folders.append(path.parent if found[0].key == prefix else path)
        files |= dict.fromkeys(found)
    depth = len(PurePosixPath(os.path.commonpath(folders)).parts)
    named = ((clean_name("/".join(PurePosixPath(f"{each.bucket}/{each.key}").parts[depth:])), each) for each in files)
    return [(name, file) for name, file in named if not is_system_file(name)]


def _list(bucket: str, prefix: str) -> list[BucketFile]:
    """The object with this key, or else those in the folder of this name, in the order of a folder on disk."""
    client = _client(os.getpid())
    listed = []
    if prefix and not prefix.endswith("/"):
        first = next(iter(client.list_objects(bucket, prefix)), None)
        listed = [first] if first and first.object_name == prefix else []
        prefix += "/"
    listed = listed or list(client.list_objects(bucket, prefix, recursive=True))
    files = [BucketFile(bucket, each.object_name or "", each.size or 0, each.etag or "") for each in listed]
    return sorted((file for file in files if not file.key.endswith("/")), key=lambda file: file.key.split("/"))


@cache
def _client(process_id: int) -> Minio:
    """Each process has its own, since a forked one must not share its parent's connections."""
    variables = os.environ
    authority = variables.get("AWS_CA_BUNDLE")
    access = _Environment(
        SecretStr(variables.get("AWS_ENDPOINT_URL_S3") or variables.get("AWS_ENDPOINT_URL") or _AWS),
        variables.get("AWS_REGION") or variables.get("AWS_DEFAULT_REGION") or None,
        Path(authority) if authority else None,
        s3_instance_role=variables.get("SLAPLINE_S3_INSTANCE_ROLE", "").casefold() in ("1", "true"),
    )
    return s3.connect(access, _READ_SECONDS)


@contextmanager
def _as_os_errors() -> Iterator[None]:
    """One object's fault becomes an OSError, which fails that file. An outage's ConnectionError ends the run."""
    try:
        yield
    except S3Error as error:
        if error.code in _FAULTS_OF_ONE_OBJECT:
            raise OSError(errno.EIO, f"the store answered {error.code}") from error
        raise ConnectionError(f"The store answered {error.code}.") from error
    except (MinioException, HTTPError, s3.StoreDown) as error:
        raise ConnectionError(f"The store does not answer properly ({error}).") from error
