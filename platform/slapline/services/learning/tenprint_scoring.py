"""Scoring models on an agency's stored tenprints, by what their rolled prints confirm. It needs no annotation.

The report holds only counts and shares. Templates stay in the worker's memory, one tenprint at a time.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from sqlalchemy import Select, exists, select
from sqlalchemy.dialects.postgresql import distinct_on
from sqlalchemy.orm import Session

from slapline.impressions import Impression, Tenprint
from slapline.output.codes import true_code
from slapline.positions import FINGERS
from slapline.results import InputError
from slapline.services.accounts import agencies, audit
from slapline.services.accounts.callers import Caller
from slapline.services.errors import ConflictError
from slapline.services.learning import dataset_slaps, evaluations
from slapline.services.results import images, slaps, tenprint_output, tenprints
from slapline.services.work import jobs, serving
from slapline.slaps import Declaration
from slapline.store.database import transaction
from slapline.store.objects import MissingObject
from slapline.store.tables.datasets import DatasetItem
from slapline.store.tables.jobs import Queue
from slapline.store.tables.runs import Evaluation
from slapline.store.tables.slaps import StoredSlap
from slapline.store.tables.tenprints import StoredImpression, StoredTenprint

DEFAULT_TENPRINTS = 1000
MOST_TENPRINTS = 20_000


@dataclass(frozen=True, slots=True)
class Options:
    agency: int
    models: Sequence[str] = ()
    """Beside the one in service."""
    tenprints: int = DEFAULT_TENPRINTS
    """How many of the agency's newest to score."""


@dataclass(frozen=True, slots=True)
class Standing:
    """How the model in service last scored on an agency's tenprints."""

    evaluation_id: int
    agency_id: int
    agency: str
    model: str
    scored_at: datetime | None
    tenprints: int
    confirmed: dict[str, Any]
    contradicted: dict[str, Any]


def check(session: Session, options: Options) -> None:
    """Refuse options that could never run."""
    agencies.get(session, None, options.agency)
    evaluations.needs(session, options.models)


def start(session: Session, actor: Caller | str, options: Options) -> Evaluation:
    """Queue an evaluation. The agency's audit log records who asked for it."""
    agency = agencies.get(session, None, options.agency)
    names = evaluations.with_model_in_service(session, options.models)
    needed = evaluations.needs(session, names)
    if not session.scalar(select(_scorable(session, agency.id, names).exists())):
        raise ConflictError(
            "no_tenprints", f"{agency.name} has no tenprint with rolled prints that these models were not trained on."
        )
    job = jobs.enqueue(session, "evaluate_tenprints", Queue.EVALUATE, needs=needed)
    evaluation = Evaluation(job=job, agency=agency, most_tenprints=options.tenprints, models=names)
    session.add(evaluation)
    session.flush()
    target = f"evaluation:{evaluation.id}"
    audit.record(session, audit.Action.VIEW, actor, agency_id=agency.id, target=target, did="score models on tenprints")
    return evaluation


def chosen_ids(session: Session, evaluation: Evaluation) -> Sequence[int]:
    """The tenprints that an evaluation scores, newest first."""
    scorable = _scorable(session, evaluation.agency_id, evaluation.models)
    return session.scalars(scorable.order_by(StoredTenprint.id.desc()).limit(evaluation.most_tenprints)).all()


def anything_new(session: Session, evaluation: Evaluation) -> bool:
    """Whether a tenprint that could be scored has arrived since an evaluation was asked for."""
    scorable = _scorable(session, evaluation.agency_id, evaluation.models)
    return session.scalars(select(scorable.where(StoredTenprint.created_at > evaluation.job.created_at).exists())).one()


def _scorable(session: Session, agency_id: int | None, models: Sequence[str]) -> Select[int]:
    """The agency's tenprints with a slap and a rolled print, less those that any of the models has learned from."""
    has = exists().where(StoredImpression.tenprint_id == StoredTenprint.id)
    learned = dataset_slaps.trained_on(session, models)
    return select(StoredTenprint.id).where(
        StoredTenprint.agency_id == agency_id,
        ~StoredTenprint.loose,
        has.where(StoredImpression.slap_id.is_not(None)),
        has.where(StoredImpression.code.in_(FINGERS)),
        ~has.where(StoredImpression.slap_id == DatasetItem.slap_id, learned),
        ~exists().where(DatasetItem.subject_id == StoredTenprint.subject_id, learned),
    )


def read(tenprint_id: int) -> Tenprint | None:
    """A stored tenprint as examiners have left it. None if it has been deleted meanwhile, or cannot be read."""
    with transaction() as session:
        found = tenprints.load(session, [tenprint_id])
    if not found:
        return None
    [stored] = found
    try:
        by_id = tenprint_output.engine_impressions(stored, images.fetch(stored.impressions), stored.row.batch_ppi)
    except (InputError, MissingObject):
        return None
    for slap in stored.slaps:
        by_id[slap.impression.id] = _at_decided_position(by_id[slap.impression.id], slap)
    kept = tuple(impression for row_id, impression in by_id.items() if row_id not in stored.excluded_ids)
    return Tenprint(kept, subject=stored.row.subject.name if stored.row.subject else None)


def _at_decided_position(impression: Impression, slap: StoredSlap) -> Impression:
    """The slap under the code that an examiner has moved it to, if any, as an exported transaction has it."""
    result = slaps.result_of(slap)
    code = true_code(impression.code, result)
    if slap.reviewed_at is None or code == impression.code:
        return impression
    return replace(impression, code=code, declared=Declaration(result.hand, frozenset(slap.absent), code=code))


def standings(session: Session, agency_id: int | None) -> list[Standing]:
    """For one agency, or with None for each that has been scored."""
    model = serving.in_service(session)
    figures = Evaluation.report["models"][model]["overall"]
    latest = (
        select(Evaluation, Evaluation.report["tenprints"], figures)
        .where(Evaluation.agency_id.is_not(None), Evaluation.headlines.has_key(model))
        .ext(distinct_on(Evaluation.agency_id))
        .order_by(Evaluation.agency_id, Evaluation.id.desc())
    )
    if agency_id is not None:
        latest = latest.where(Evaluation.agency_id == agency_id)
    return [
        Standing(
            evaluation_id=evaluation.id,
            agency_id=evaluation.agency.id,
            agency=evaluation.agency.name,
            model=model,
            scored_at=evaluation.job.finished_at,
            tenprints=count,
            confirmed=overall["confirmed"],
            contradicted=overall["contradicted"],
        )
        for evaluation, count, overall in session.execute(latest)
        if evaluation.agency
    ]
