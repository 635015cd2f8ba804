"""NFIQ 2 scores for the crops of slaps, and for the single fingers of their tenprints."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from slapline.formats.images import decode_image
from slapline.formats.limits import Watchdog
from slapline.quality import nfiq2, with_quality_checked
from slapline.results import InputError, Result
from slapline.services.results import images, outcomes, slaps, tenprints
from slapline.slaps import STANDARD_PPI
from slapline.store import bulk
from slapline.store.tables.accounts import Agency
from slapline.store.tables.slaps import StoredFinger, StoredSlap
from slapline.store.tables.tenprints import StoredImpression


@dataclass(frozen=True, slots=True)
class Scores:
    crops: dict[tuple[int, int], int | None]
    """By the slap's id and the start of the crop in its object, which a new label does not change."""
    singles: dict[int, int | None]
    """By the impression's id."""


def singles_of(session: Session, rows: Sequence[StoredSlap]) -> list[list[StoredImpression]]:
    """The unscored single fingers of each tenprint whose first slap with crops is in `rows`, so each has one job."""
    ids = {row.id for row in rows}
    found = []
    for tenprint in tenprints.load(session, {row.impression.tenprint_id for row in rows if row.impression.code}):
        first = next((slap for slap in tenprint.slaps if slap.fingers), None)
        if first and first.id in ids:
            found.append([each for each in tenprint.singles if each.quality is None])
    return found


def score(rows: Sequence[StoredSlap], singles: Sequence[Sequence[StoredImpression]], watched: Watchdog) -> Scores:
    scores = Scores({}, {})
    crops = slaps.crops_of(rows)
    for row in rows:
        for finger in row.fingers:
            with watched():
                pixels, ppi = decode_image(crops[row.id][finger.position])
                scores.crops[row.id, finger.crop_start] = nfiq2(pixels, ppi or STANDARD_PPI)
    for of_one_tenprint in singles:
        scores.singles.update(_score_singles(of_one_tenprint, watched))
    return scores


def _score_singles(rows: Sequence[StoredImpression], watched: Watchdog) -> Iterator[tuple[int, int | None]]:
    contents = images.fetch(rows)
    with watched():
        impressions = images.read(rows, contents)
    for impression_id, impression in impressions.items():
        with suppress(InputError), watched():
            image = impression.decode()
            yield impression_id, nfiq2(image.pixels, image.ppi or STANDARD_PPI)


def save(session: Session, scores: Scores, job_id: int) -> None:
    """Store the scores of the slaps that still wait for the job, and of all the single fingers."""
    finished = update(StoredSlap).where(StoredSlap.job_id == job_id).values(job_id=None)
    waiting = set(session.scalars(finished.returning(StoredSlap.id)))
    for (slap_id, crop_start), quality in scores.crops.items():
        if slap_id in waiting:
            finger = update(StoredFinger).where(StoredFinger.slap_id == slap_id, StoredFinger.crop_start == crop_start)
            session.execute(finger.values(quality=quality))
    singles = [{"id": impression_id, "quality": quality} for impression_id, quality in scores.singles.items()]
    bulk.update(session, StoredImpression, singles)
    _review_poor_prints(session, waiting)


def _review_poor_prints(session: Session, slap_ids: Collection[int]) -> None:
    """Send to review the slaps with a finger under their agency's least score. One that a person has seen stays."""
    found = select(StoredSlap, Agency.least_nfiq2).join(Agency, Agency.id == StoredSlap.agency_id)
    unseen = found.where(StoredSlap.id.in_(slap_ids), StoredSlap.reviewed_at.is_(None), Agency.least_nfiq2.is_not(None))
    changed = []
    for row, least in session.execute(unseen.execution_options(populate_existing=True)).all():
        outcome = outcomes.stored(row)
        result = _with_quality_checked(outcome.result, outcome, least)
        if result != outcome.result:
            # The next sequence check starts again from the slap's own result, so that gets the reason too.
            own = outcome.own_result and _with_quality_checked(outcome.own_result, outcome, least)
            changed.append(replace(outcome, result=result, own_result=own))
    outcomes.relabel(session, changed)


def _with_quality_checked(result: Result, outcome: outcomes.Outcome, least: int | None) -> Result:
    crops = outcome.pictures.crops if outcome.pictures else {}
    scores = {finger.position: crops[finger.box].quality for finger in result.fingers}
    return with_quality_checked(result, scores, least or 0)
