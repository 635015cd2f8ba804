"""Checks a call, completes it with its agency's settings, and puts it in the audit log."""

from collections.abc import Sequence

from sqlalchemy.orm import Session

from slapline.fingers import Hand
from slapline.formats.archives import InputFile
from slapline.formats.manifest import parse_positions, tidy_text
from slapline.output.options import CropFormat
from slapline.quality import nfiq2_available
from slapline.results import InputError
from slapline.segmentation.pipeline import DEFAULT_THRESHOLD
from slapline.services.accounts import audit
from slapline.services.accounts.callers import Caller
from slapline.services.errors import UnavailableError
from slapline.services.ingest import card_forms
from slapline.services.one_call.messages import MAX_SLAPS, Call
from slapline.services.results.tenprint_output import sender_of
from slapline.services.work import serving
from slapline.slaps import Declaration
from slapline.store.tables.accounts import Agency


def prepare(
    session: Session,
    caller: Caller,
    files: list[InputFile],
    *,
    crops: CropFormat,
    check: bool,
    subject: str = "",
    hand: Hand | None = None,
    absent: Sequence[str] = (),
    ppi: float | None = None,
) -> tuple[Call, str]:
    """The call, and the name of the model that is to answer it."""
    if not files:
        raise InputError("no_files", "Send the files as multipart/form-data, each part with a well-formed filename.")
    if len(files) > MAX_SLAPS:
        raise InputError("too_many_slaps", f"One call takes up to {MAX_SLAPS} files. Send more as a batch.")
    try:
        declared = Declaration(hand, parse_positions(" ".join(absent)))
    except ValueError as error:
        raise InputError("invalid_request", f"absent: {error}") from error
    agency = session.get_one(Agency, caller.agency_id)
    if agency.least_nfiq2 and not nfiq2_available():
        message = "Your agency has a least NFIQ 2 score, but this web server lacks the nbis extra."
        raise UnavailableError("nfiq2_unavailable", message)
    call = Call(
        files=files,
        declared=declared,
        ppi=ppi,
        subject=tidy_text(subject) or None,
        crops=crops,
        check=check,
        threshold=DEFAULT_THRESHOLD if agency.review_threshold is None else agency.review_threshold,
        least_nfiq2=agency.least_nfiq2,
        sender=sender_of(agency),
        layouts=card_forms.layouts(session, agency.id),
    )
    return call, serving.in_service(session)


def record(session: Session, caller: Caller, call: Call, model: str) -> None:
    size = sum(len(file.data) for file in call.files)
    audit.record(session, audit.Action.SEGMENT, caller, files=len(call.files), bytes=size, model=model)
