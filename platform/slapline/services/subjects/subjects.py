"""An agency's subjects. One exists for as long as it has a tenprint."""

from collections.abc import Collection, Iterable, Sequence

from sqlalchemy import ColumnElement, Select, func, select
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.orm import Session

from slapline.formats.manifest import tidy_text
from slapline.services.errors import NotFoundError
from slapline.store.paging import newest_first
from slapline.store.tables.tenprints import StoredImpression, StoredTenprint, Subject

_NEAR = 5000
"""How many subjects a search reads in order, before it turns to the index of names."""


def get(session: Session, agency_id: int, subject_id: int) -> Subject:
    if subject := session.scalar(select(Subject).where(Subject.id == subject_id, Subject.agency_id == agency_id)):
        return subject
    raise NotFoundError("There is no such subject.")


def find(session: Session, agency_id: int, spelling: str) -> Subject | None:
    return session.scalar(select(Subject).where(Subject.agency_id == agency_id, is_named(spelling)))


def is_named(spelling: str) -> ColumnElement[bool]:
    """The condition that a subject's name is what `spelling` tidies to."""
    return Subject.name == tidy_text(spelling)


def name_contains(text: str) -> ColumnElement[bool]:
    """The condition that a subject's name holds `text`, in capitals or not."""
    return Subject.name.icontains(tidy_text(text), autoescape=True)


def page(session: Session, agency_id: int, search: str | None, after: int | None, limit: int) -> Sequence[Subject]:
    """The subjects whose names hold `search`, or all of them, newest first."""
    found = select(Subject).where(Subject.agency_id == agency_id)
    if after is not None:
        found = found.where(Subject.id < after)
    if not search:
        return newest_first(session, found, None, limit)

    # Similar names come in runs. Postgres expects an even spread, and would read on until it meets the run. So only the
    # newest subjects are read in order, and then `+ 0` makes it use the index of names.
    oldest = session.scalar(found.with_only_columns(Subject.id).order_by(Subject.id.desc()).offset(_NEAR).limit(1))
    matches = found.where(name_contains(search))
    near = newest_first(session, matches.where(Subject.id > (oldest or 0)), None, limit)
    if oldest is None or len(near) == limit:
        return near
    return session.scalars(matches.order_by((Subject.id + 0).desc()).limit(limit)).all()


def count_tenprints(session: Session, subject_ids: Collection[int]) -> dict[int | None, int]:
    counts = select(StoredTenprint.subject_id, func.count()).where(StoredTenprint.subject_id.in_(subject_ids))
    return dict(session.execute(counts.group_by(StoredTenprint.subject_id)).all())


def slap_ids(which: ColumnElement[bool]) -> Select[int | None]:
    """A query for the slaps of the subjects that meet a condition."""
    return (
        select(StoredImpression.slap_id)
        .join(StoredTenprint, StoredTenprint.id == StoredImpression.tenprint_id)
        .join(Subject, Subject.id == StoredTenprint.subject_id)
        .where(which, StoredImpression.slap_id.is_not(None))
        .correlate(None)
    )


def resolve(session: Session, agency_id: int, names: Iterable[str | None]) -> dict[str | None, int | None]:
    """The id of each tidy name's subject, which is made if it is new. None stands for no subject.

    The subjects stay locked, so that none is dropped before the caller has given it a tenprint.
    """
    ids: dict[str | None, int | None] = {None: None}
    wanted = set(names)
    # A subject that was there for the insert may be dropped before the select, and is then made anew.
    while missing := sorted(name for name in wanted if name is not None and name not in ids):
        rows = [{"agency_id": agency_id, "name": name} for name in missing]
        session.execute(insert(Subject).on_conflict_do_nothing(), rows)
        found = select(Subject.name, Subject.id).where(Subject.agency_id == agency_id, Subject.name.in_(missing))
        ids.update(session.execute(found.order_by(Subject.id).with_for_update(read=True, key_share=True)).all())
    return ids
