"""The steps of a segment job, which takes its slaps through the engine one tenprint at a time."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from slapline.engine import process_tenprint
from slapline.formats.limits import Watchdog
from slapline.impressions import Impression, Tenprint
from slapline.models.detector import Detector
from slapline.models.runtime import Runtime
from slapline.results import InputError, Result
from slapline.segmentation.pipeline import DEFAULT_THRESHOLD
from slapline.services.results import checks, images, outcomes, slaps, tenprints
from slapline.services.results.checks import Checked
from slapline.services.results.outcomes import Outcome
from slapline.services.results.tenprints import WholeTenprint
from slapline.services.work import serving
from slapline.store.objects import MissingObject
from slapline.store.staging import Staging
from slapline.store.tables.accounts import Agency
from slapline.store.tables.batches import Batch
from slapline.store.tables.slaps import StoredSlap
from slapline.store.tables.tenprints import StoredImpression

_PORTION_BYTES = 8 << 20


@dataclass(frozen=True, slots=True)
class Method:
    """How a batch's slaps are segmented."""

    model: str
    threshold: float
    ppi: float | None
    checks: bool
    """Whether its tenprints get the sequence check."""

    def basis(self, row: StoredSlap) -> str:
        """A digest of all but the file that leads to a slap's result."""
        declared = f"{row.declared_hand} {row.absent} {row.partial}"
        inputs = f"{self.model} {self.threshold} {self.ppi} {row.impression.part} {declared}"
        if row.impression.finding:  # Two copies of a card may be cut differently.
            inputs += f" {row.impression.finding}"
        return hashlib.blake2b(inputs.encode(), digest_size=8).hexdigest()


@dataclass(frozen=True, slots=True)
class Group:
    """The slaps that a job has of one tenprint."""

    rows: Sequence[StoredSlap]
    duplicates: dict[int, StoredSlap]
    """For some of them, by id, a slap that was segmented from the same bytes in the same way."""
    tenprint: WholeTenprint | None
    """The tenprint, if it has several impressions and no other slap of it waits, so that it can be checked at once."""


@dataclass(frozen=True, slots=True)
class Fetched:
    """A group, with all that it needs from the object store."""

    group: Group
    copies: dict[int, Outcome]
    contents: images.Contents


@dataclass(frozen=True, slots=True)
class Segmented:
    """A group's outcomes without the sequence check, and the check if it has run."""

    outcomes: Sequence[Outcome]
    checked: Checked | None


def method_of(session: Session, batch_id: int | None) -> Method:
    batch = session.get_one(Batch, batch_id)
    threshold = session.scalar(select(Agency.review_threshold).where(Agency.id == batch.agency_id))
    model = batch.model or serving.in_service(session)
    return Method(model, DEFAULT_THRESHOLD if threshold is None else threshold, batch.ppi, checks=not batch.annotated)


def groups(session: Session, method: Method, rows: Sequence[StoredSlap]) -> list[Group]:
    duplicates = _duplicates(session, method, rows)
    by_tenprint: dict[int, list[StoredSlap]] = {}
    for row in rows:
        by_tenprint.setdefault(row.impression.tenprint_id, []).append(row)
    ready = _ready_to_check(session, rows) if method.checks else {}
    return [Group(its_rows, duplicates, ready.get(key)) for key, its_rows in by_tenprint.items()]


def _ready_to_check(session: Session, rows: Sequence[StoredSlap]) -> dict[int, WholeTenprint]:
    """The slaps' tenprints, by id, that have several impressions and no other slap that waits for a job."""
    of_slaps = StoredImpression.tenprint_id.in_({row.impression.tenprint_id for row in rows})
    several = select(StoredImpression.tenprint_id).where(of_slaps).group_by(StoredImpression.tenprint_id)
    own = {row.id for row in rows}
    return {
        tenprint.id: tenprint
        for tenprint in tenprints.load(session, session.scalars(several.having(func.count() > 1)).all())
        if all(slap.id in own or slap.job_id is None for slap in tenprint.slaps)
    }


def _duplicates(session: Session, method: Method, rows: Sequence[StoredSlap]) -> dict[int, StoredSlap]:
    wanted = {row.id: (row.file.duplicate_of_id, method.basis(row)) for row in rows if row.file.duplicate_of_id}
    if not wanted:
        return {}
    found = session.scalars(select(StoredSlap).where(StoredSlap.file_id.in_([file for file, _ in wanted.values()])))
    candidates = {(other.file_id, other.basis): other for other in found}
    return {slap_id: candidates[key] for slap_id, key in wanted.items() if key in candidates}


def portions(groups: Sequence[Group]) -> list[list[Group]]:
    """The groups in portions whose files are few enough bytes to be fetched and held together."""
    found: list[list[Group]] = []
    room = 0
    for group in groups:
        size = sum(file.size for file in {row.file for row in group.rows})
        if not found or size > room:
            found.append([])
            room = _PORTION_BYTES
        found[-1].append(group)
        room -= size
    return found


def fetch(portion: Sequence[Group]) -> list[Fetched]:
    """Fetch what a portion needs. Its files mostly lie in one pack, and then take one request."""
    copies = {outcome.row.id: outcome for group in portion for outcome in _copies(group)}
    originals = images.fetch(row.impression for group in portion for row in group.rows if row.id not in copies)
    return [_complete(group, copies, originals) for group in portion]


def _copies(group: Group) -> Iterator[Outcome]:
    """The outcomes that the group's slaps take over from their duplicates."""
    for row in group.rows:
        if row.id in group.duplicates:
            with suppress(MissingObject):  # The duplicate may have been corrected or deleted since.
                yield outcomes.copy(row, group.duplicates[row.id])


def _complete(group: Group, copies: dict[int, Outcome], originals: images.Contents) -> Fetched:
    """Add what the sequence check needs of the tenprint's other impressions."""
    own_copies = {row.id: copies[row.id] for row in group.rows if row.id in copies}
    if group.tenprint is None:
        return Fetched(group, own_copies, originals)
    try:
        return Fetched(group, own_copies, checks.fetch(group.tenprint, {row.id for row in group.rows}, originals))
    except MissingObject:  # Another of its slaps has been corrected or deleted since.
        return Fetched(replace(group, tenprint=None), own_copies, originals)


def process(
    fetched: Fetched, method: Method, detector: Detector, watched: Watchdog, matcher_runtime: Runtime
) -> Segmented:
    """Segment a group's slaps, and check their tenprint if it is ready. It calls no service."""
    done = _segment(fetched, method, detector, watched)
    if fetched.group.tenprint is None:
        return Segmented(done, None)
    fresh = {outcome.row.id: outcome for outcome in done}
    return Segmented(done, checks.run(fetched.group.tenprint, fresh, fetched.contents, watched, matcher_runtime))


def stage(staged: Staging, done: Sequence[Segmented]) -> dict[str, str]:
    """Write the slaps' pictures to the store, and give the keys that `save` needs."""
    return staged.put_packed(
        dict(item for each in done for outcome in each.outcomes for item in outcome.objects.items())
    )


def save(session: Session, done: Sequence[Segmented], stored_as: Mapping[str, str], job_id: int) -> None:
    """Save the slaps together with their checks, so that none is `ok` before its check.

    A check whose tenprint has changed meanwhile is dropped, and a check job takes its place.
    """
    current = checks.still_current(session, [each.checked for each in done if each.checked])
    fresh = {outcome.row.id: outcome for each in done for outcome in each.outcomes}
    checked = {outcome.row.id: outcome for each in current for outcome in each.outcomes}
    final = [checked.get(slap_id, outcome).with_key(stored_as) for slap_id, outcome in fresh.items()]
    outcomes.save(session, final, job_id=job_id, checked=[each.tenprint.id for each in current])
    checks.save(session, current, saved=fresh)


def _segment(fetched: Fetched, method: Method, detector: Detector, watched: Watchdog) -> list[Outcome]:
    done = list(fetched.copies.values())
    rows = [row for row in fetched.group.rows if row.id not in fetched.copies]
    for _, of_one_file in groupby(rows, key=lambda row: row.file_id):
        its_rows = list(of_one_file)
        try:
            with watched():
                impressions = images.read([row.impression for row in its_rows], fetched.contents)
        except InputError as error:
            done += [Outcome(row, Result.failed(error.reason)) for row in its_rows]
            continue
        for row in its_rows:
            with watched():
                done.append(_segment_slap(row, impressions[row.impression.id], method, detector))
    return done


def _segment_slap(row: StoredSlap, impression: Impression, method: Method, detector: Detector) -> Outcome:
    """Segment one slap. It goes through the engine alone, so that the watchdog's limit holds for each slap."""
    tenprint = Tenprint((slaps.described(row, impression, method.ppi),))
    [processed] = process_tenprint(tenprint, detector, method.threshold, check=False).slaps
    outcome = outcomes.prepare(row, processed)
    return replace(outcome, basis=method.basis(row)) if processed.slap else outcome
