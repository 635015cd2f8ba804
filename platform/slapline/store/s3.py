"""A client for an S3 store, with the region, credentials and retries that the settings call for."""

import os
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import unquote, urlsplit

import urllib3
from minio import Minio
from minio.credentials.credentials import Credentials
from minio.credentials.providers import AWSConfigProvider, EnvAWSProvider, IamAwsProvider, Provider, StaticProvider
from pydantic import SecretStr

from slapline.settings import is_aws

MAX_REQUESTS = 32
"""How many requests one process may have open at a time."""

TEMPORARY_STATUSES = (429, 500, 502, 503, 504)
"""S3 asks clients to repeat a request that it answers with one of these. Every request of ours is safe to repeat."""

_RETRIES = urllib3.Retry(
    connect=1,
    read=1,
    other=1,
    status=5,
    status_forcelist=TEMPORARY_STATUSES,
    allowed_methods=None,
    backoff_factor=0.2,
    respect_retry_after_header=False,  # MinIO asks for a minute, which is longer than a web request should wait.
    raise_on_status=False,
)
_COMPLETION_TRIES = 3
# Kubernetes and ECS set one of these when they give a container a role.
_ROLE_VARIABLES = (
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
)


class StoreDown(Exception):
    """The store cannot be reached, is full, or refuses our credentials. The object itself is not at fault."""


class Access(Protocol):
    """Where a store is and how to sign in to it. The platform's `Settings` are one, and explain each value."""

    @property
    def s3_url(self) -> SecretStr: ...
    @property
    def s3_region(self) -> str | None: ...
    @property
    def s3_ca_file(self) -> Path | None: ...
    @property
    def s3_session_token(self) -> SecretStr | None: ...
    @property
    def s3_instance_role(self) -> bool: ...
    @property
    def s3_role_url(self) -> str | None: ...


def connect(config: Access, read_seconds: float) -> Minio:
    url = urlsplit(config.s3_url.get_secret_value())
    connections = _Connections(
        timeout=urllib3.Timeout(connect=3, read=read_seconds),
        retries=_RETRIES,
        maxsize=MAX_REQUESTS,
        ca_certs=config.s3_ca_file and str(config.s3_ca_file),
    )
    region = config.s3_region
    # AWS is asked for the bucket's region. Other stores need one only for the signature, and all accept this one.
    if region is None and not is_aws(url.hostname or ""):
        region = "us-east-1"
    provider = _provider(config)
    return Minio(
        url.netloc.rpartition("@")[2],
        secure=url.scheme == "https",
        region=region,
        http_client=connections,
        credentials=provider and _Guarded(provider),
    )


def connect_with_keys(endpoint: str, access_key: str, secret_key: str, region: str | None) -> Minio:
    """A client for an agency's own store. It follows no redirect, which could lead to a host that is not allowed."""
    url = urlsplit(endpoint)
    connections = _Connections(timeout=urllib3.Timeout(connect=5, read=30), retries=_RETRIES.new(redirect=False))
    if region is None and not is_aws(url.hostname or ""):
        region = "us-east-1"
    return Minio(
        url.netloc, access_key, secret_key, secure=url.scheme == "https", region=region, http_client=connections
    )


def _provider(config: Access) -> Provider | None:
    """The first source of credentials that is configured. A metadata service is never asked on the off chance."""
    url = urlsplit(config.s3_url.get_secret_value())
    if url.username:
        token = config.s3_session_token.get_secret_value() if config.s3_session_token else None
        return StaticProvider(unquote(url.username), unquote(url.password or ""), token)
    if os.environ.get("AWS_ACCESS_KEY_ID"):
        return EnvAWSProvider()
    if config.s3_instance_role or any(os.environ.get(name) for name in _ROLE_VARIABLES):
        connections = urllib3.PoolManager(timeout=5, retries=1, ca_certs=_role_authority(config))
        return IamAwsProvider(custom_endpoint=config.s3_role_url, http_client=connections, region=config.s3_region)
    file = Path(os.environ.get("AWS_SHARED_CREDENTIALS_FILE") or "~/.aws/credentials").expanduser()
    if file.is_file():
        return AWSConfigProvider(str(file))
    return None


def _role_authority(config: Access) -> str | None:
    """A store that hands out roles itself does so under its own certificate."""
    if config.s3_role_url and config.s3_ca_file:
        return str(config.s3_ca_file)
    return None


class _Guarded(Provider):
    """Turns a provider's failure into an outage, so that jobs wait for it and do not fail."""

    def __init__(self, provider: Provider) -> None:
        self._provider = provider

    def retrieve(self) -> Credentials:
        try:
            return self._provider.retrieve()
        except Exception as error:
            # The cause is left out, because a provider's message may quote its token.
            source = type(self._provider).__name__
            raise StoreDown(f"{source} gave no credentials for the object store ({type(error).__name__}).") from None


class _Connections(urllib3.PoolManager):
    """Notices when a multipart upload was not completed.

    S3 sends the status 200 before it joins the parts, and reports a failure only in the body. The client library
    would take that for success. When this raises, the library aborts the upload, so no parts stay behind.
    """

    def urlopen(self, method: str, url: str, redirect: bool = True, **options: Any) -> urllib3.BaseHTTPResponse:  # type: ignore[override]
        completing = method == "POST" and "uploadId=" in urlsplit(url).query
        for _ in range(_COMPLETION_TRIES):
            response = super().urlopen(method, url, redirect, **options)
            if not completing or response.status != 200 or b"</CompleteMultipartUploadResult>" in response.data:
                return response
        raise StoreDown("The object store failed to join the parts of an upload.")
