"""Reading stored tenprints: their impressions, and the prints that they have of each finger."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import select, tuple_
from sqlalchemy.orm import Session, joinedload

from slapline.formats.records import Record
from slapline.matching.outcome import Check, SequenceCheck
from slapline.matching.prints import PLAIN_IMPRESSION_TYPES, Print
from slapline.output.codes import without_repeated_positions
from slapline.positions import FINGERS, position_name
from slapline.results import Reason, Result, Status
from slapline.services.errors import NotFoundError
from slapline.services.results.slaps import PENDING
from slapline.store.paging import newest_first
from slapline.store.tables.batches import Batch
from slapline.store.tables.slaps import StoredSlap
from slapline.store.tables.tenprints import StoredImpression, StoredTenprint

EXCLUDED = Reason("excluded", "An examiner took this slap out of its tenprint.")
NEW_CAPTURE = "new_capture"
"""The code of the reason for which a tenprint that an examiner has decided is not yet `ok`."""


def is_rolled(impression: StoredImpression) -> bool:
    return impression.slap_id is None and impression.impression_type not in PLAIN_IMPRESSION_TYPES


@dataclass(frozen=True, slots=True)
class StoredPrint:
    """One picture of one finger: a crop of a slap, or a whole impression."""

    position: int
    impression: StoredImpression
    slap: StoredSlap | None = None
    nfiq2: int | None = None
    confidence: float | None = None
    """Of a crop's label and box."""

    @property
    def is_rolled(self) -> bool:
        return is_rolled(self.impression)

    @property
    def key(self) -> Print:
        """As the sequence check knows it."""
        return Print(self.impression.id, self.position)


@dataclass(frozen=True, slots=True)
class WholeTenprint:
    """A stored tenprint, with its impressions and the results of its slaps."""

    row: StoredTenprint
    impressions: Sequence[StoredImpression]
    slaps: Sequence[StoredSlap]

    @property
    def id(self) -> int:
        return self.row.id

    @property
    def sources(self) -> list[str]:
        """The names of its files."""
        return list(dict.fromkeys(impression.file.name for impression in self.impressions))

    @property
    def finger_records(self) -> list[StoredImpression]:
        """The impressions that are meant to show one finger each, and are no slaps."""
        return [each for each in self.impressions if each.slap_id is None and each.code in FINGERS]

    @property
    def singles(self) -> list[StoredImpression]:
        """Its single fingers: the finger records, but for those that a worker has found to hold no image."""
        return [each for each in self.finger_records if each.width != 0]

    @property
    def prints(self) -> list[StoredPrint]:
        """The crops of its slaps, and then its single fingers, but for those that an examiner has excluded."""
        crops = [
            StoredPrint(finger.position, slap.impression, slap, finger.quality, finger.confidence)
            for slap in self.slaps
            for finger in slap.fingers
        ]
        return crops + self._single_prints(excluded=False)

    @property
    def excluded_prints(self) -> list[StoredPrint]:
        return self._single_prints(excluded=True)

    @property
    def excluded_ids(self) -> set[int]:
        """The impressions that an examiner has taken out of it, which no transaction is written with."""
        slaps = (slap for slap in self.slaps if any(reason["code"] == EXCLUDED.code for reason in slap.reasons))
        return {slap.impression.id for slap in slaps} | {each.id for each in self.singles if each.excluded}

    def without_repeated_positions(self, results: Mapping[int, Result]) -> dict[int, Result]:
        """Its slaps' `results`, by the slap's id, with a doubt on any that was moved to the position of another.

        An examiner sees one slap at a time, and so may confirm a second right hand.
        """
        excluded = self.excluded_ids
        written = [slap for slap in self.slaps if slap.impression.id not in excluded]
        doubted = without_repeated_positions([(slap.impression.code, results[slap.id]) for slap in written])
        return {**results, **{slap.id: result for slap, result in zip(written, doubted, strict=True)}}

    def _single_prints(self, *, excluded: bool) -> list[StoredPrint]:
        chosen = (each for each in self.singles if each.excluded == excluded)
        return [StoredPrint(each.position or 0, each, nfiq2=each.quality) for each in chosen]

    @property
    def absent(self) -> set[int]:
        """The fingers that are declared absent and of which there is no print."""
        declared = {position for slap in self.slaps for position in (*slap.absent, *slap.partial)}
        return declared.union(self.row.absent) - {each.position for each in self.prints} - set(self.row.recapture)

    @property
    def check(self) -> Record:
        """Its last sequence check, as `SequenceCheck.to_record` gives it. Without one, every finger is unverified."""
        positions = sorted({each.position for each in self.prints})
        return self.row.check or SequenceCheck(dict.fromkeys(positions, Check.UNVERIFIED)).to_record()

    @property
    def checks(self) -> dict[int, str]:
        """What the check says of each position that has a print."""
        return {finger["position"]: finger["check"] for finger in self.check["fingers"]}

    @property
    def reasons(self) -> list[Record]:
        """The contradictions that no examiner has decided, and any request for a new capture."""
        reasons = list(self.check["reasons"])
        if positions := self.row.recapture:
            message = f"An examiner asked for a new capture of the {', the '.join(map(position_name, positions))}."
            reasons.append({"code": NEW_CAPTURE, "positions": positions, "impressions": [], "message": message})
        return reasons

    @property
    def status(self) -> str:
        """`ok` or `review`, as the check and the examiners have it, or `pending` while a check is due."""
        if self.reasons:
            return Status.REVIEW.value
        is_waiting = self.row.check_due or any(slap.status is None for slap in self.slaps)
        return PENDING if is_waiting else Status.OK.value

    def prints_of(self, position: int) -> list[StoredPrint]:
        return [each for each in self.prints if each.position == position]


def get(session: Session, agency_id: int, tenprint_id: int) -> StoredTenprint:
    own = select(StoredTenprint).where(StoredTenprint.id == tenprint_id, StoredTenprint.agency_id == agency_id)
    if row := session.scalar(own):
        return row
    raise NotFoundError("There is no such tenprint.")


def get_whole(session: Session, agency_id: int, tenprint_id: int) -> WholeTenprint:
    for tenprint in fill(session, [get(session, agency_id, tenprint_id)]):
        return tenprint
    raise NotFoundError("There is no such tenprint.")


def get_impression(session: Session, agency_id: int, impression_id: int) -> StoredImpression:
    own = select(StoredImpression).join(StoredTenprint).where(StoredTenprint.agency_id == agency_id)
    if row := session.scalar(own.where(StoredImpression.id == impression_id)):
        return row
    raise NotFoundError("There is no such impression.")


def of_subject(session: Session, subject_id: int, after: int | None, limit: int) -> list[WholeTenprint]:
    """A subject's tenprints in all batches, newest first."""
    found = select(StoredTenprint).where(StoredTenprint.subject_id == subject_id)
    return fill(session, newest_first(session, found, after, limit))


def of_batch(session: Session, batch_id: int, after: int | None, limit: int) -> list[WholeTenprint]:
    """A batch's tenprints that follow the id `after`, in order of arrival. A loose image without a subject is none."""
    # Inequalities, or Postgres would walk through all other batches in the order of ids: see `store.paging`.
    order = (StoredTenprint.batch_id, StoredTenprint.id)
    found = select(StoredTenprint).where(tuple_(*order) > (batch_id, after or 0), StoredTenprint.batch_id <= batch_id)
    found = found.where(StoredTenprint.subject_id.is_not(None) | ~StoredTenprint.loose)
    return fill(session, session.scalars(found.order_by(*order).limit(limit)).all())


def load(session: Session, tenprint_ids: Collection[int]) -> list[WholeTenprint]:
    """Those of these tenprints that still exist."""
    found = select(StoredTenprint).where(StoredTenprint.id.in_(tenprint_ids)).order_by(StoredTenprint.id)
    return fill(session, session.scalars(found).all())


def fill(session: Session, rows: Sequence[StoredTenprint]) -> list[WholeTenprint]:
    """The tenprints with their impressions and slaps, at the cost of two statements."""
    if not rows:
        return []
    impressions: dict[int, list[StoredImpression]] = {row.id: [] for row in rows}
    found = select(StoredImpression).where(StoredImpression.tenprint_id.in_(impressions))
    for impression in session.scalars(found.order_by(StoredImpression.id).options(joinedload(StoredImpression.file))):
        impressions[impression.tenprint_id].append(impression)
    slap_ids = [each.slap_id for its in impressions.values() for each in its if each.slap_id]
    slaps = {slap.id: slap for slap in session.scalars(select(StoredSlap).where(StoredSlap.id.in_(slap_ids)))}
    return [
        WholeTenprint(row, its, [slaps[each.slap_id] for each in its if each.slap_id in slaps])
        for row in rows
        if (its := impressions[row.id])
    ]


def batch_names(session: Session, tenprints: Sequence[WholeTenprint]) -> dict[int, str]:
    found = select(Batch.id, Batch.name).where(Batch.id.in_({each.row.batch_id for each in tenprints}))
    return dict(session.execute(found).all())


def record_of(tenprint: WholeTenprint) -> Record:
    """The tenprint's line of tenprints.jsonl, with what only the platform knows."""
    row, check = tenprint.row, tenprint.check
    # The line names an impression by its index in `impressions`. One that is deleted may be in a check that is due.
    indexes = {impression.id: index for index, impression in enumerate(tenprint.impressions)}

    def indexes_of(ids: Iterable[int]) -> list[int]:
        return [indexes[each] for each in ids if each in indexes]

    excluded = tenprint.excluded_ids
    moves = [move for move in check["moves"] if move["impression"] in indexes]
    return {
        "sources": tenprint.sources,
        "subject": row.subject.name if row.subject else None,
        "transaction": tenprint.impressions[0].file.transaction_number,
        "impressions": [_impression_record(impression, excluded) for impression in tenprint.impressions],
        "status": tenprint.status,
        "reasons": [reason | {"impressions": indexes_of(reason["impressions"])} for reason in tenprint.reasons],
        "fingers": check["fingers"],
        "moves": [move | {"impression": indexes[move["impression"]]} for move in moves],
        "settled": indexes_of(check["settled"]),
        "id": row.id,
        "reviewed": row.reviewed_at is not None,
    }


def _impression_record(impression: StoredImpression, excluded: Collection[int]) -> Record:
    record: Record = {"source": impression.file.name, "part": impression.part, "code": impression.code}
    if impression.position != impression.code:
        record["moved_to"] = impression.position
    if impression.id in excluded:
        record["excluded"] = True
    return record
