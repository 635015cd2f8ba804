"""Taking in a scan, whose pages only a worker can tell apart: cards, slaps, backs and blank pages."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import select, text, tuple_
from sqlalchemy.orm import Session

from slapline.cards.layout import Layout
from slapline.formats.limits import Watchdog
from slapline.impressions import Tenprint
from slapline.readers.cards import LastPage, PassedOver, RefusedPage, finding_of, sort_pages
from slapline.readers.table import read_file
from slapline.results import InputError, Reason
from slapline.services.errors import NotFoundError
from slapline.services.ingest import card_forms, intake
from slapline.services.work.leases import Lease
from slapline.store.database import transaction
from slapline.store.staging import discard
from slapline.store.tables.batches import Batch, File, FileOutcome
from slapline.store.tables.cards import Sheet

Findings = dict[int, dict[str, Any]]
"""By page: see `Sheet.finding`."""

_PASSED_OVER = "passed_over"
_MOST_PAGES_NAMED = 10


def admit(lease: Lease, batch: Batch, file: File, data: bytes, watched: Watchdog) -> None:
    """Look at each page of a file that waits, and give the file its slaps."""
    with transaction() as session:
        layouts = card_forms.layouts(session, batch.agency_id)
    passed_over: list[PassedOver] = []
    failure: Reason | None
    try:
        tenprints = _sorted_pages(lease, data, layouts, passed_over, watched)
    except InputError as error:
        tenprints, failure = [], error.reason
    else:
        refusals = [_refusal(tenprint) for tenprint in tenprints]
        failure = refusals[0] if refusals and all(refusals) else None

    with lease.finish() as session:
        current = session.get(File, file.id)
        if current is None or current.outcome != FileOutcome.QUEUED:
            return
        if not failure:
            findings = _findings(tenprints, passed_over, file.name).items()
            session.add_all(Sheet(batch_id=batch.id, file_id=file.id, page=page, finding=it) for page, it in findings)
            _note(current, passed_over, is_whole_file=not tenprints)
        if tenprints or failure:
            intake.record_scan(session, batch, current, tenprints, failure)
        else:
            discard(session, [current.key])
            current.outcome, current.key = FileOutcome.SKIPPED, None


def passed_over_pages(session: Session, batch_id: int, after: int | None, limit: int) -> list[dict[str, Any]]:
    """The batch's lines of passed_over.jsonl that follow the id `after`, each with its id."""
    order = (Sheet.batch_id, Sheet.id)
    found = select(Sheet).where(tuple_(*order) > (batch_id, after or 0), Sheet.batch_id <= batch_id)
    sheets = session.scalars(found.where(text("finding ? 'passed_over'")).order_by(*order).limit(limit))
    return [sheet.finding[_PASSED_OVER] | {"id": sheet.id} for sheet in sheets]


def sheets_of(session: Session, agency_id: int, file_id: int) -> Sequence[Sheet]:
    """The pages of a file that are no slaps."""
    if not session.scalar(select(File.id).where(File.id == file_id, File.agency_id == agency_id)):
        raise NotFoundError("There is no such file.")
    return session.scalars(select(Sheet).where(Sheet.file_id == file_id).order_by(Sheet.page)).all()


def _sorted_pages(
    lease: Lease, data: bytes, layouts: Sequence[Layout], passed_over: list[PassedOver], watched: Watchdog
) -> list[Tenprint]:
    """One page at a time, so that the watchdog's limit holds for each, and a cancellation is soon noticed."""
    with watched():
        pages = read_file(data)
    last = LastPage()
    tenprints: list[Tenprint] = []
    for page in pages:
        with watched():
            tenprints += sort_pages([page], layouts, passed_over.append, last)
        lease.check()
    return tenprints


def _refusal(tenprint: Tenprint) -> Reason | None:
    image = tenprint.impressions[0].image
    return image.reason if isinstance(image, RefusedPage) else None


def _findings(tenprints: Sequence[Tenprint], passed_over: Sequence[PassedOver], source: str) -> Findings:
    findings: Findings = {each.page or 0: {_PASSED_OVER: each.to_record(source)} for each in passed_over}
    for tenprint in tenprints:
        if finding := finding_of(tenprint):
            findings[tenprint.impressions[0].page or 0] = dict(finding)
    return findings


def _note(file: File, passed_over: Sequence[PassedOver], *, is_whole_file: bool) -> None:
    """Say in the file's account what was passed over."""
    if is_whole_file and len(passed_over) == 1:
        file.reason_code, file.reason = passed_over[0].reason.code, passed_over[0].reason.message
    elif passed_over:
        numbers = ", ".join(str((each.page or 0) + 1) for each in passed_over[:_MOST_PAGES_NAMED])
        more = len(passed_over) - _MOST_PAGES_NAMED
        pages = f"{numbers} and {more} more" if more > 0 else numbers
        file.reason_code, file.reason = _PASSED_OVER, f"These pages are backs or blank, and were passed over: {pages}."
