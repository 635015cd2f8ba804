"""Counts wrong passwords and codes, and locks a name or an address that has had too many.

Names that no user has are counted and locked alike, so that a lock does not tell which names exist.
"""

from collections.abc import Callable
from datetime import timedelta

from sqlalchemy import ColumnElement, delete, exists, func, select
from sqlalchemy.orm import Session, aliased

from slapline.results import InputError
from slapline.services.accounts import audit
from slapline.services.accounts.callers import digest
from slapline.settings import settings
from slapline.store.database import Lock, transaction
from slapline.store.tables.accounts import PasswordAttempt, User

TRIES_PER_NAME = 5
TRIES_PER_ADDRESS = 100
ADDRESS_WINDOW = timedelta(minutes=15)


class TooManyTriesError(InputError):
    pass


def attempt(name: str, user: User | None, address: str, factor: str, is_right: Callable[[], bool]) -> bool:
    """Make one counted try at a `factor`, such as "password". Raises if the name or the address is locked.

    The count and the audit entry have transactions of their own, because they must outlast the request's refusal.
    """
    # A try is stored before it is checked, so that guesses sent all at once count each other.
    with transaction() as session:
        attempt_id, number = _add(session, name, address)
    if is_right():
        with transaction() as session:
            session.execute(delete(PasswordAttempt).where(PasswordAttempt.id == attempt_id))
        return True
    with transaction() as session:
        locks = {"locked": True} if number == TRIES_PER_NAME else {}
        audit.record_failed_sign_in(session, user, address, wrong=factor, **locks)
    return False


def is_locked(session: Session, name: str) -> bool:
    return _count(session, _of_name(name), ~_lapsed()) >= TRIES_PER_NAME


def clear(session: Session, name: str) -> None:
    """Forget a name's wrong tries, which also ends its lock."""
    session.execute(delete(PasswordAttempt).where(_of_name(name)))


def _add(session: Session, name: str, address: str) -> tuple[int, int]:
    """Store a try, and give its id and its number among the name's tries."""
    session.execute(select(func.pg_advisory_xact_lock(Lock.SIGN_IN.value)))
    session.execute(delete(PasswordAttempt).where(_lapsed()))
    earlier = _count(session, _of_name(name))
    if earlier >= TRIES_PER_NAME:
        raise TooManyTriesError(
            "too_many_tries",
            f"Too many wrong tries. Wait {settings().lock_minutes:g} minutes, or ask an admin to unlock the account.",
        )
    recent = PasswordAttempt.made_at > func.now() - ADDRESS_WINDOW
    if _count(session, PasswordAttempt.address == address, recent) >= TRIES_PER_ADDRESS:
        raise TooManyTriesError("too_many_tries", "Too many wrong tries came from your address. Try again later.")
    row = PasswordAttempt(name_digest=digest(name), address=address)
    session.add(row)
    session.flush()
    return row.id, earlier + 1


def _lapsed() -> ColumnElement[bool]:
    """A name's tries lapse together, once the latest is as old as a lock lasts."""
    latest = aliased(PasswordAttempt)
    since = func.now() - timedelta(minutes=settings().lock_minutes)
    return ~exists().where(latest.name_digest == PasswordAttempt.name_digest, latest.made_at > since)


def _of_name(name: str) -> ColumnElement[bool]:
    return PasswordAttempt.name_digest == digest(name)


def _count(session: Session, *which: ColumnElement[bool]) -> int:
    return session.scalars(select(func.count(PasswordAttempt.id)).where(*which)).one()
