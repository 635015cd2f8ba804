"""Putting a model in service, the gate that it must pass, and rolling back."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from slapline.services.accounts import audit
from slapline.services.accounts.callers import Caller
from slapline.services.errors import ConflictError
from slapline.services.learning import registry
from slapline.services.learning.registry import Version
from slapline.services.work import fleet, serving
from slapline.store.tables.jobs import Queue
from slapline.store.tables.models import Promotion
from slapline.store.tables.runs import Evaluation


def obstacle(session: Session, version: Version) -> str | None:
    """Why a model may be unable to run, as a sentence. It would stop every batch, so no override gets past this."""
    if version.origin == "uploaded" and not version.evaluations:
        return "No worker has run it yet. Score it on any dataset or on tenprints first."
    workers = fleet.live_workers(session)
    if fleet.why_no_worker(workers, Queue.SEGMENT):  # With no worker at all, what workers have is unknown.
        return None
    return fleet.why_no_worker(workers, Queue.SEGMENT, serving.needs(session, version.name))


def objection(session: Session, version: Version) -> str | None:
    """Why a model should not replace the one in service, as a sentence."""
    current = serving.in_service(session)
    if version.name == current:
        return None
    comparisons = [evaluation for evaluation in version.evaluations if current in evaluation.headlines]
    if not comparisons:
        return f"It has not been scored beside {current}, the model in service, on held-out slaps or on tenprints."
    for evaluation in comparisons:
        if how := _how_worse(evaluation, version.name, current):
            return f"It is worse than {current}, the model in service: {how}."
    return None


def _how_worse(evaluation: Evaluation, name: str, current: str) -> str | None:
    """The figures by which a report shows one model to be worse than another, if it does."""
    ours, theirs = evaluation.headlines[name], evaluation.headlines[current]
    if evaluation.agency is None:
        where = f"on {evaluation.slaps} held-out slaps of {evaluation.title}"
        return f"{ours:.2f}% against {theirs:.2f}% {where}" if ours < theirs else None
    where = f"on the tenprints of {evaluation.agency.name}"
    if ours < theirs:
        return f"{ours:.2f}% of its fingers are confirmed against {theirs:.2f}% {where}"
    # A model that finds more fingers also shows up more mistakes at capture, so only a sure rise counts against it.
    rise = (evaluation.report or {})["models"][name]["differences"][current]["contradicted"]
    if rise["low"] is not None and rise["low"] > 0:
        return f"the share of its fingers that are contradicted is {rise['value']:.2f} points higher {where}"
    return None


def promote(session: Session, caller: Caller, name: str, *, override: bool = False) -> None:
    """Put a model in service. Segment workers take it up with their next slaps."""
    registry.lock(session)
    version = registry.get(session, name)
    replaced = serving.in_service(session)
    if version.in_service:
        return
    if blocked := obstacle(session, version):
        raise ConflictError("cannot_serve", f"{name} was not promoted. {blocked}")
    if (why_not := objection(session, version)) and not override:
        raise ConflictError("promotion_refused", f"{name} was not promoted. {why_not}")
    session.add(Promotion(model=None if version.origin == "bundled" else name, overridden=bool(why_not)))
    audit.record(
        session, audit.Action.PROMOTION, caller, target=f"model:{name}", replaced=replaced, overridden=bool(why_not)
    )


def previous(session: Session) -> str | None:
    """The model that a rollback would bring back, or None if nothing has been promoted."""
    standing = session.scalars(serving.STANDING.with_only_columns(Promotion.model).limit(2)).all()
    if not standing:
        return None
    earlier = standing[1] if len(standing) > 1 else None
    return earlier or serving.bundled_name(session)


def roll_back(session: Session, caller: Caller, name: str) -> None:
    """Undo the promotion of `name`. Naming it keeps a repeated request from undoing the promotion before."""
    registry.lock(session)
    latest = session.scalar(serving.STANDING.limit(1))
    if not registry.get(session, name).in_service:
        raise ConflictError("not_in_service", f"{name} is not in service, so there is nothing to roll back.")
    if latest is None:
        raise ConflictError("nothing_to_undo", "No model was in service before this one.")
    audit.record(session, audit.Action.ROLLBACK, caller, target=f"model:{name}", restored=previous(session))
    latest.rolled_back_at = session.scalar(select(func.now()))
