"""Agencies and their settings."""

from collections.abc import Sequence
from datetime import timedelta
from typing import TypedDict, Unpack

from sqlalchemy import case, func, select
from sqlalchemy.orm import Session

from slapline.readers.table import parse_subject_field
from slapline.services.accounts import audit
from slapline.services.accounts.callers import Caller, manages, require, tidy_name
from slapline.services.errors import ConflictError, NotFoundError
from slapline.services.subjects import rereading
from slapline.store.tables.accounts import Agency, Role
from slapline.store.tables.batches import Batch, File
from slapline.store.tables.slaps import StoredSlap

RANGES = {"review_threshold": (0, 1), "retention_days": (1, 36500), "least_nfiq2": (1, 100), "quota_bytes": (1, 2**62)}


class Changes(TypedDict, total=False):
    name: str
    review_threshold: float | None
    share_for_training: bool
    subject_field: str | None
    transaction_type: str | None
    destination: str | None
    origin: str | None
    vendor: str | None
    least_nfiq2: int | None
    retention_days: int | None
    quota_bytes: int | None


def create(session: Session, caller: Caller | None, name: str) -> Agency:
    agency = Agency(name=_free_name(session, name))
    session.add(agency)
    session.flush()
    audit.record_account(session, caller, agency.id, f"agency:{agency.id}", "create")
    return agency


def get(session: Session, caller: Caller | None, agency_id: int) -> Agency:
    if manages(caller, agency_id) and (agency := session.get(Agency, agency_id)):
        return agency
    raise NotFoundError("There is no such agency.")


def named(session: Session, name: str) -> Agency:
    if agency := _find(session, name):
        return agency
    raise NotFoundError(f"There is no agency named {name!r}. `slapline agency list` shows those that exist.")


def page(session: Session, after: int | None = None, limit: int | None = None) -> Sequence[Agency]:
    return session.scalars(select(Agency).where(Agency.id > (after or 0)).order_by(Agency.id).limit(limit)).all()


def change(session: Session, caller: Caller | None, agency: Agency, **changes: Unpack[Changes]) -> None:
    if "name" in changes:
        changes["name"] = _free_name(session, changes["name"], owner=agency)
    if "subject_field" in changes:
        field = (changes["subject_field"] or "").strip()
        changes["subject_field"] = parse_subject_field(field) if field else None
    changed = {setting: value for setting, value in changes.items() if getattr(agency, setting) != value}
    if "quota_bytes" in changed:
        require(caller, Role.PLATFORM_ADMIN, "change a storage limit")
    before = {setting: getattr(agency, setting) for setting in changed}
    for setting, value in changed.items():
        setattr(agency, setting, value)
    if changed.get("subject_field"):
        rereading.queue(session, agency.id)
    if changed:
        audit.record_account(session, caller, agency.id, f"agency:{agency.id}", "change", to=changed, was=before)


def shortens_retention(agency: Agency, days: int | None) -> bool:
    """Whether a retention period of `days` deletes data that the agency's present setting keeps."""
    return days is not None and (agency.retention_days is None or days < agency.retention_days)


def slaps_older_than(session: Session, agency: Agency, days: int) -> int:
    """How many slaps a retention period of `days` would delete now."""
    cutoff = func.now() - timedelta(days=days)
    old_slaps = select(func.count()).select_from(StoredSlap).join(File, File.id == StoredSlap.file_id)
    old_slaps = old_slaps.where(File.batch_id == Batch.id, File.created_at < cutoff)
    # Only a batch that was still getting files at the cutoff has to be counted.
    is_all_old = func.least(Batch.changed_at, Batch.finished_at) < cutoff
    of_batch = case((is_all_old, Batch.slaps), else_=old_slaps.scalar_subquery())
    total = select(func.sum(of_batch)).where(Batch.agency_id == agency.id, Batch.created_at < cutoff)
    return int(session.scalar(total) or 0)


def _find(session: Session, name: str) -> Agency | None:
    return session.scalar(select(Agency).where(func.lower(Agency.name) == func.lower(tidy_name(name))))


def _free_name(session: Session, name: str, owner: Agency | None = None) -> str:
    if _find(session, name) not in (None, owner):
        raise ConflictError("name_taken", f"There is already an agency named {name!r}.")
    return tidy_name(name)
