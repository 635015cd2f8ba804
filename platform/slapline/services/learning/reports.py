"""Stored reports.

A worst case shows one slap, so it is a row of its own that is deleted with the slap. Its picture is drawn on request.
"""

from collections.abc import Mapping, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from slapline.evaluation import page, tenprints
from slapline.evaluation.report import Report
from slapline.services.accounts import audit
from slapline.services.accounts.callers import Caller
from slapline.services.errors import ConflictError, NotFoundError
from slapline.services.learning import dataset_slaps, evaluations
from slapline.services.learning.annotated_slaps import SHARED
from slapline.store.tables.runs import Chart, Evaluation, WorstCase
from slapline.store.tables.slaps import StoredSlap


def save(session: Session, evaluation: Evaluation, report: Report, charts: Mapping[str, bytes]) -> None:
    """Store a report on a dataset."""
    cases = [
        WorstCase(evaluation_id=evaluation.id, slap_id=dataset_slaps.slap_of(case["file"]), model=name, case=case)
        for name, scores in report["models"].items()
        for case in scores["worst"]
    ]
    left = set(session.scalars(select(StoredSlap.id).where(StoredSlap.id.in_([case.slap_id for case in cases]))))
    session.add_all(case for case in cases if case.slap_id in left)
    session.add_all(Chart(evaluation_id=evaluation.id, name=name, png=png) for name, png in charts.items())
    evaluation.report = report | {"models": {name: each | {"worst": []} for name, each in report["models"].items()}}
    evaluation.slaps = next(iter(report["models"].values()))["overall"]["slaps"]
    evaluation.done = 1


def save_for_tenprints(evaluation: Evaluation, report: Report) -> None:
    """Store a report on tenprints, which has only counts and shares."""
    evaluation.report = report
    evaluation.headlines = {name: tenprints.headline(scores) for name, scores in report["models"].items()}
    evaluation.slaps = report["slaps"]
    evaluation.done = 1


def read(session: Session, evaluation: Evaluation) -> Report:
    if evaluation.report is None:
        raise ConflictError("no_report", f"The evaluation is {evaluation.job.state}, and has no report.")
    if evaluation.agency:
        return evaluation.report
    cases = _worst_cases(session, evaluation)
    models = {
        name: scores | {"worst": [row.case for row in cases if row.model == name]}
        for name, scores in evaluation.report["models"].items()
    }
    return evaluation.report | {"models": models}


def picture_names(session: Session, evaluation: Evaluation) -> list[str]:
    charts = session.scalars(select(Chart.name).where(Chart.evaluation_id == evaluation.id))
    return [*charts, *(row.case["picture"] for row in _worst_cases(session, evaluation))]


def picture(session: Session, caller: Caller, evaluation: Evaluation, name: str) -> bytes:
    """A chart or a worst case. A look at a worst case goes in the audit log of the agency whose slap it shows."""
    if chart := session.get(Chart, (evaluation.id, name)):
        return chart.png
    for row in _worst_cases(session, evaluation):
        if row.case["picture"] == name:
            annotated = dataset_slaps.one_slap(session, evaluations.dataset_of(evaluation).id, row.slap_id)
            owner = session.scalar(select(StoredSlap.agency_id).where(StoredSlap.id == row.slap_id))
            audit.record_view(session, caller, f"slap:{row.slap_id}", agency_id=owner)
            return page.picture(annotated, row.case)
    raise NotFoundError("The report has no such picture.")


def _worst_cases(session: Session, evaluation: Evaluation) -> Sequence[WorstCase]:
    own = select(WorstCase).join(StoredSlap).where(WorstCase.evaluation_id == evaluation.id, SHARED)
    return session.scalars(own.order_by(WorstCase.id)).all()
