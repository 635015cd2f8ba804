"""Users, and the one-time links with which they set a password. Nobody else ever knows it."""

import itertools
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import TypedDict, Unpack

from sqlalchemy import select
from sqlalchemy.orm import Session

from slapline.services.accounts import agencies, attempts, audit, sign_ins
from slapline.services.accounts.callers import Caller, digest, manages, new_secret, require, tidy_name
from slapline.services.errors import ConflictError, NotFoundError
from slapline.store.tables.accounts import Agency, Role, User

RESET_LIFETIME = timedelta(days=3)
FIRST_ADMIN = "admin"
FIRST_AGENCY = "My agency"


def create(session: Session, caller: Caller | None, agency: Agency, name: str, role: Role) -> User:
    """The user cannot sign in before following a `reset_link`."""
    require(caller, role, "give that role")
    if find(session, name):
        raise ConflictError("name_taken", f"There is already a user named {name!r}.")
    user = User(agency=agency, name=sign_in_name(name), role=role)
    session.add(user)
    session.flush()
    record(session, caller, user, "create", role=role)
    return user


def sign_in_name(name: str) -> str:
    return tidy_name(name).lower()


def find(session: Session, name: str) -> User | None:
    return session.scalar(select(User).where(User.name == sign_in_name(name)))


def named(session: Session, name: str) -> User:
    if user := find(session, name):
        return user
    raise NotFoundError(f"There is no user named {name!r}.")


def get(session: Session, caller: Caller | None, user_id: int) -> User:
    if (user := session.get(User, user_id)) and manages(caller, user.agency_id):
        return user
    raise NotFoundError("There is no such user.")


def page(session: Session, agency: Agency, after: int | None = None, limit: int | None = None) -> Sequence[User]:
    query = select(User).where(User.agency_id == agency.id, User.id > (after or 0))
    return session.scalars(query.order_by(User.id).limit(limit)).all()


def own(session: Session, caller: Caller) -> User:
    """The user who is signed in, or who issued the caller's token."""
    if caller.acting_user_id is None:
        raise ConflictError("no_user", "This token was issued at the command line, so it has no user.")
    return session.get_one(User, caller.acting_user_id)


class Changes(TypedDict, total=False):
    role: Role
    disabled: bool
    single_session: bool


def change(session: Session, caller: Caller | None, user: User, **changes: Unpack[Changes]) -> None:
    """Change a user's access. What is left out stays as it is."""
    require(caller, user.role, "change this user")
    refuse_self(caller, user, "Only another admin can change your role or disable you.")
    changed = {name: value for name, value in changes.items() if getattr(user, name) != value}
    if "role" in changed:
        require(caller, changes["role"], "give that role")
        _require_local(user, "role")
    if "role" in changed or changed.get("disabled"):
        _refuse_last_platform_admin(session, user)
    before = {name: getattr(user, name) for name in changed}
    for name, value in changed.items():
        setattr(user, name, value)
    if user.disabled:
        sign_ins.end_all(session, user)
    if user.single_session:
        sign_ins.end_all_but_newest(session, user)
    if changed:
        record(session, caller, user, "change", to=changed, was=before)


def unlock(session: Session, caller: Caller | None, user: User) -> None:
    """Let a user who has had too many wrong tries sign in again now."""
    require(caller, user.role, "unlock this user")
    refuse_self(caller, user, "Only another admin can unlock you.")
    attempts.clear(session, user.name)
    record(session, caller, user, "unlock")


def refuse_self(caller: Caller | None, user: User, message: str) -> None:
    """Refuse what an admin may do only to others."""
    if caller is not None and caller.acting_user_id == user.id:
        raise ConflictError("own_account", message)


def _require_local(user: User, what: str) -> None:
    if user.provider_subject:
        raise ConflictError("single_sign_on", f"{user.name} uses single sign-on. Change their {what} at the provider.")


def _refuse_last_platform_admin(session: Session, user: User) -> None:
    # The lock keeps two admins from demoting each other at the same moment.
    admins = select(User.id).where(User.role == Role.PLATFORM_ADMIN, ~User.disabled).order_by(User.id)
    if list(session.scalars(admins.with_for_update(key_share=True))) == [user.id]:
        raise ConflictError("last_admin", f"{user.name} is the only platform admin. Add another one first.")


def reset_link(session: Session, caller: Caller | None, user: User) -> str:
    """Ends the user's password and sessions, and gives the path at which to set a new password, once."""
    require(caller, user.role, "reset this user's password")
    refuse_self(caller, user, "Change your own password on your account's page.")
    _require_local(user, "password")
    code = new_secret()
    user.password_hash = None
    user.reset_digest, user.reset_expires_at = digest(code), datetime.now(UTC) + RESET_LIFETIME
    sign_ins.end_all(session, user)
    record(session, caller, user, "reset password")
    # Browsers do not send a fragment, so the code reaches no proxy's log.
    return f"/password#{code}"


def first_admin_link(session: Session) -> str | None:
    """A `reset_link` for the first platform admin, who is made if need be. None once one has ever signed in."""
    admins = session.scalars(select(User).where(User.role == Role.PLATFORM_ADMIN).order_by(User.id)).all()
    if any(admin.signed_in_at for admin in admins):
        return None
    if enabled := [admin for admin in admins if not admin.disabled]:
        return reset_link(session, None, enabled[0])
    agency = next(iter(agencies.page(session, limit=1)), None) or agencies.create(session, None, FIRST_AGENCY)
    names = itertools.chain([FIRST_ADMIN], (f"{FIRST_ADMIN}{number}" for number in itertools.count(2)))
    name = next(name for name in names if find(session, name) is None)
    return reset_link(session, None, create(session, None, agency, name, Role.PLATFORM_ADMIN))


def record(session: Session, caller: Caller | None, user: User, did: str, **detail: object) -> None:
    audit.record_account(session, caller, user.agency_id, f"user:{user.id}", did, **detail)
