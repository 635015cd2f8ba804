"""Checking and setting passwords."""

import unicodedata
from functools import cache
from threading import Semaphore

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from slapline.results import InputError
from slapline.services.accounts import attempts, sign_ins, users
from slapline.services.accounts.callers import Caller, digest, new_secret
from slapline.services.errors import ConflictError
from slapline.store.tables.accounts import User

SHORTEST = 12
LEAST_SCORE = 3
"""On zxcvbn's scale of 0 to 4. A score of 3 stands for an estimate of 10^8 guesses or more."""
_SCORED_CHARACTERS = 72  # zxcvbn refuses more
_CONTEXT_WORDS = ("slapline", "fingerprint")

_hasher = PasswordHasher()
# Each hash takes 64 MB, so a crowd of sign-ins waits in line.
_hashing = Semaphore(2)


def check(session: Session, name: str, password: str, address: str) -> User:
    """The user with this name and password."""
    user = users.find(session, name)
    if _try(users.sign_in_name(name), user, password, address) and user:
        return user
    raise InputError("wrong_password", "The name or the password is wrong.")


def confirm(session: Session, caller: Caller, password: str) -> User:
    """The caller's user, if this is their password. A wrong one counts as a failed sign-in."""
    user = users.own(session, caller)
    if user.provider_subject:
        raise ConflictError("single_sign_on", "You sign in through your agency's provider, which has your password.")
    if not _try(user.name, user, password, caller.address or ""):
        raise InputError("wrong_password", "The current password is wrong.")
    return user


def change(session: Session, caller: Caller, current: str, password: str) -> User:
    """Change the password of the caller or, for a token, of the user who issued it."""
    user = confirm(session, caller, current)
    replace(session, user, password, caller.address)
    return user


def redeem(session: Session, code: str, password: str, address: str) -> User:
    """Set the password of the user whose reset link holds `code`."""
    query = select(User).where(User.reset_digest == digest(code), User.reset_expires_at > func.now(), ~User.disabled)
    user = session.scalar(query.with_for_update())
    if user is None:
        raise InputError("dead_link", "This link has expired or has been used. Ask an admin for a new one.")
    replace(session, user, password, address)
    attempts.clear(session, user.name)
    return user


def replace(session: Session, user: User, password: str, address: str | None = None) -> None:
    """Set a user's password, and end all of their sessions."""
    password = unicodedata.normalize("NFKC", password)
    _refuse_weak(user, password)
    with _hashing:
        user.password_hash = _hasher.hash(password)
    user.reset_digest = None
    user.reset_expires_at = None
    sign_ins.end_all(session, user)
    users.record(session, Caller.of(user, address), user, "set password")


def _refuse_weak(user: User, password: str) -> None:
    from zxcvbn import zxcvbn  # Only a process that sets a password needs its word lists in memory.

    if len(password) < SHORTEST:
        raise InputError("weak_password", f"A password takes at least {SHORTEST} characters.")
    context = [user.name, user.name.partition("@")[0], user.agency.name, *user.agency.name.split(), *_CONTEXT_WORDS]
    if zxcvbn(password[:_SCORED_CHARACTERS], user_inputs=context)["score"] < LEAST_SCORE:
        raise InputError("weak_password", "This password is common or easy to guess. Try a few unrelated words.")


def _try(name: str, user: User | None, password: str, address: str) -> bool:
    stored = user.password_hash if user and not user.disabled else None
    # Hashing for an unknown name too keeps the time taken from telling which names exist.
    return attempts.attempt(name, user, address, "password", lambda: _matches(stored or _decoy(), password))


def _matches(stored: str, password: str) -> bool:
    try:
        with _hashing:
            return _hasher.verify(stored, unicodedata.normalize("NFKC", password))
    except VerificationError:
        return False


@cache
def _decoy() -> str:
    return _hasher.hash(new_secret())
