"""The hosts that a platform admin has allowed. Webhooks and agencies' buckets reach no others."""

import re
from collections.abc import Sequence

from sqlalchemy import delete, exists, select
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.orm import Session

from slapline.results import InputError
from slapline.services.accounts import audit
from slapline.services.accounts.callers import Caller
from slapline.services.errors import NotFoundError
from slapline.store.tables.webhooks import AllowedHost

LONGEST_URL = 2000
_DEFAULT_PORTS = {"https": 443, "http": 80}
# Stricter than any URL parser, so that no client can read another host out of an address than this does.
_URL = re.compile(
    r"(?P<scheme>https?)://(?P<host>[a-z0-9_-]+(\.[a-z0-9_-]+)*|\[[0-9a-f:]+\])(:(?P<port>[0-9]{1,5}))?(/[!-~]*)?",
    re.IGNORECASE | re.ASCII,
)


def origin_of(url: str) -> str:
    """An address's scheme, host and port, in one spelling."""
    parts = _URL.fullmatch(url) if len(url) <= LONGEST_URL else None
    if parts is None or not 0 < int(parts["port"] or 1) < 65536:
        raise InputError("bad_url", "Write the address as https://host/path, with no user name, password or space.")
    scheme = parts["scheme"].lower()
    return f"{scheme}://{parts['host'].lower()}:{int(parts['port'] or _DEFAULT_PORTS[scheme])}"


def require_allowed(session: Session, url: str) -> None:
    """Raise `InputError` unless the host is allowed. Call it before each use, since the list can change."""
    origin = origin_of(url)
    if not session.scalar(select(exists().where(AllowedHost.origin == origin))):
        raise InputError("host_not_allowed", f"{origin} is not an allowed host. A platform admin can allow it.")


def allowed(session: Session) -> Sequence[AllowedHost]:
    return session.scalars(select(AllowedHost).order_by(AllowedHost.origin)).all()


def allow(session: Session, caller: Caller, url: str) -> AllowedHost:
    origin = origin_of(url.strip())
    if session.scalar(insert(AllowedHost).values(origin=origin).on_conflict_do_nothing().returning(AllowedHost.id)):
        audit.record(session, audit.Action.ACCOUNT, caller, target="allowed hosts", did="allow", host=origin)
    return session.scalars(select(AllowedHost).where(AllowedHost.origin == origin)).one()


def remove(session: Session, caller: Caller, host_id: int) -> None:
    origin = session.scalar(delete(AllowedHost).where(AllowedHost.id == host_id).returning(AllowedHost.origin))
    if origin is None:
        raise NotFoundError("There is no such allowed host.")
    audit.record(session, audit.Action.ACCOUNT, caller, target="allowed hosts", did="remove", host=origin)
