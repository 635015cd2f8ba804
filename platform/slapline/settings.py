"""The platform's settings: `SLAPLINE_*` variables, over the file that `slapline up` writes."""

import os
import re
from functools import cache
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, ValidationInfo, field_validator
from pydantic_core import PydanticCustomError
from pydantic_settings import BaseSettings, SettingsConfigDict

# SQLAlchemy ends a password at the first @. The other clients end it at the last @ before any / ? or #.
_LOGIN = r"[^/?#\[\]]*"
_QUERY = r"(\?(\w+=.*)?)?"
_HOST = r"(\[[\da-fA-F:.]+\]|[\w.-]+)(:\d{1,5})?"
_POSTGRES_URL = (
    rf"postgres(ql)?(\+\w+)?://([^:/]*(:[^@]*)?@)?({_HOST})?(/[^@?]*)?{_QUERY}",
    "postgresql://user:password@host:port/name",
)
_URLS = {
    "database_url": _POSTGRES_URL,
    "database_owner_url": _POSTGRES_URL,
    "redis_url": (rf"rediss?://({_LOGIN}@)?{_HOST}(/\d*)?{_QUERY}", "redis://:password@host:port/0"),
    "s3_url": (
        rf"https?://({_LOGIN}:{_LOGIN}@)?{_HOST}(/[\w.-]{{3,63}})?/?",
        "https://access-key:secret-key@host:port/bucket",
    ),
}
_AWS_REGION = re.compile(r"[.-]([a-z]{2}(?:-gov)?-[a-z]+-\d+)\.(?:vpce\.)?amazonaws\.com")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="SLAPLINE_", env_ignore_empty=True, extra="ignore", hide_input_in_errors=True, frozen=True
    )

    database_url: SecretStr
    """postgresql://user:password@host:5432/name, with libpq's options such as ?sslmode=verify-full."""
    database_owner_url: SecretStr | None = None
    """The same database as the role that owns its tables. Only `migrate` and `restore` use it."""
    redis_url: SecretStr
    """redis://:password@host:6379/0, or rediss:// with ?ssl_ca_certs=FILE where the authority is private."""
    s3_url: SecretStr
    """https://access-key:secret-key@host:9000/bucket, with both keys percent-encoded, or without them."""
    s3_region: str | None = Field(default=None, validate_default=True, pattern=r"^[\w-]+$")
    """Taken from the URL where that names a region of AWS."""
    s3_session_token: SecretStr | None = None
    """Goes with temporary keys in the URL."""
    s3_instance_role: bool = False
    """Whether to ask the machine's metadata service for credentials."""
    s3_role_url: str | None = None
    """Where a role's credentials are fetched, in place of AWS's address."""
    s3_purge_seconds: float = Field(default=0, ge=0)
    """How long the store may keep a deleted object's bytes on its disks. A deletion is not done before then."""
    s3_ca_file: Path | None = None
    secret_key: SecretStr | None = None
    """Signs session cookies, and encrypts the secrets in the database. Every role must have the same."""
    old_secret_key: SecretStr | None = None
    """The `secret_key` from before a change, until `slapline migrate` has encrypted the secrets anew."""
    behind_tls: bool = False
    """Whether a proxy in front of the web servers speaks HTTPS."""
    silence_seconds: int = Field(default=60, ge=1)
    """How long a client may fall silent in the middle of a request or an answer."""
    idle_minutes: float = Field(default=30, ge=1)
    """How long an unused browser stays signed in."""
    session_hours: float = Field(default=12, gt=0)
    """How long any browser stays signed in."""
    lock_minutes: float = Field(default=15, ge=1, le=1_000_000)
    """How long too many wrong tries lock an account."""
    require_second_factor: bool | None = None
    """Whether local accounts need one. None requires it when the site is served beyond loopback."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    engine_processes: int = Field(default=1, ge=1)
    """How many calls to /api/v1/segment each web process works on at a time."""
    lease_seconds: float = Field(default=20, gt=0)
    """How long a silent worker keeps its job."""
    sweep_seconds: float = Field(default=2, gt=0)
    stall_seconds: float = Field(default=120, gt=0)
    """How long one file may take before its worker counts as hung."""
    quota_bytes: int = Field(default=10 << 40, gt=0)
    """The storage of an agency that has no quota of its own."""
    import_folders: str = Field(default="", pattern=r"^(\d+=/[^,]*(,\d+=/[^,]*)*)?$")
    """The folders that agencies may import, each after its agency's id: "3=/srv/scans,4=/mnt/old"."""
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = "INFO"

    @field_validator(*_URLS)
    @classmethod
    def _well_formed(cls, value: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        """A client would take part of a mistyped URL's password for a host, a port or a bucket, and quote it."""
        if value is None:
            return None
        url = value.get_secret_value().strip()
        pattern, form = _URLS[str(info.field_name)]
        if not re.fullmatch(pattern, url):
            raise PydanticCustomError("url", f"Write it as {form}, with any @ / ? # [ ] in a secret percent-encoded")
        return SecretStr(url)

    @field_validator("s3_region")
    @classmethod
    def _region_of_the_url(cls, region: str | None, info: ValidationInfo) -> str | None:
        """The S3 client rewrites an AWS address to fit the region, so a wrong one sends data to another country."""
        host = urlsplit(info.data["s3_url"].get_secret_value()).hostname if "s3_url" in info.data else None
        named = _AWS_REGION.search(host or "")
        if named is None:
            return region
        if region not in (None, named[1]):
            raise PydanticCustomError("region", f"SLAPLINE_S3_URL names another region, {named[1]}")
        return named[1]


def is_aws(host: str) -> bool:
    return host.startswith("s3") and host.endswith((".amazonaws.com", ".amazonaws.com.cn"))


def data_dir() -> Path:
    """Where `slapline up` keeps its state."""
    return Path(os.environ.get("SLAPLINE_DATA") or "~/.local/share/slapline").expanduser().absolute()


def instance_file() -> Path:
    return data_dir() / "instance.env"


@cache
def settings() -> Settings:
    """Read once per process. The clients of all three services follow a `settings.cache_clear()`."""
    return Settings(_env_file=instance_file())  # type: ignore[call-arg]
