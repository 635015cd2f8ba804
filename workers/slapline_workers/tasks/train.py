"""Train a model and have it scored beside the one in service, or cross-validate a recipe."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy.orm import Session

from slapline.annotations.folder import AnnotatedFolder
from slapline.evaluation import scoring
from slapline.models.bundle import Bundle
from slapline.models.loading import detector_of
from slapline.results import InputError, Reason
from slapline.services.learning import dataset_slaps, datasets, registry, training
from slapline.services.webhooks import events
from slapline.services.webhooks.events import EventType
from slapline.services.work import serving
from slapline.services.work.leases import Lease
from slapline.store import keys, objects
from slapline.store.database import transaction
from slapline.store.tables.jobs import Job, JobState
from slapline.store.tables.runs import TrainingRun
from slapline.training import dispatch
from slapline.training.folders import unseen, with_training_record
from slapline.training.recipe import with_defaults
from slapline.training.run import Progress, Run
from slapline.training.splits import Part, k_folds


def run(lease: Lease) -> None:
    with transaction(may_idle=True) as session:
        row = training.of_job(session, lease.job)
        datasets.await_frozen(row.dataset)
    if row.folds:
        _cross_validate(lease, row, row.folds)
    else:
        _train_and_register(lease, row)


def give_up(session: Session, job: Job, reason: Reason) -> None:
    training.replace_checkpoint(session, training.of_job(session, job), None)
    _announce(session, job, JobState.FAILED)


def _announce(session: Session, job: Job, state: JobState) -> None:
    events.publish(session, None, EventType.TRAINING_FINISHED, run_id=training.of_job(session, job).id, state=state)


def _train_and_register(lease: Lease, row: TrainingRun) -> None:
    with transaction(may_idle=True) as session:
        folder = dataset_slaps.folder(session, row.dataset_id, Part.TRAIN)
    bundle = _train(lease, row, folder)
    with lease.staging() as staged:
        columns = registry.stage(staged, bundle)
        with lease.finish() as session:
            training.finish(session, training.of_job(session, lease.job), staged, columns)
            _announce(session, lease.job, JobState.DONE)


def _cross_validate(lease: Lease, row: TrainingRun, folds: int) -> None:
    starts = [row.start] if row.start else []
    with transaction(may_idle=True) as session:
        folder = dataset_slaps.folder(session, row.dataset_id)
        new_to_start = dataset_slaps.folder(session, row.dataset_id, unseen_by=starts)
    # Of a model that was trained elsewhere, only its bundle can tell what it has seen.
    new_to_start = unseen(new_to_start, map(serving.bundle, starts))
    for rest, held_out in k_folds(folder, folds, new_to_start)[len(row.fold_figures) :]:
        detector = detector_of(_train(lease, row, rest), lease.worker.device)
        scores = scoring.score(held_out, detector, on_progress=lambda share: lease.check())
        with lease.transaction() as session:
            row = training.of_job(session, lease.job)
            training.record_fold(session, row, scores)
            lease.reset_failures(session)
    with lease.finish() as session:
        _announce(session, lease.job, JobState.DONE)


def _train(lease: Lease, row: TrainingRun, folder: AnnotatedFolder) -> Bundle:
    # A finger without a box would be learned as background.
    boxed = folder.where(lambda annotation: not annotation.unboxed)
    if not boxed:
        with transaction() as session:
            cause = datasets.sharing_note(session, row.dataset_id)
        raise InputError("no_slaps", f"The dataset has no slap with boxes left to train on.{cause}")
    start = serving.bundle(row.start) if row.start else None
    with TemporaryDirectory() as scratch:
        checkpoint = Path(scratch, "checkpoint")
        if row.checkpoint_key:
            objects.download(row.checkpoint_key, checkpoint)
        on_progress = partial(_report_progress, lease)
        on_checkpoint = partial(_store_checkpoint, lease)
        given = Run(boxed, row.minutes, checkpoint, start, row.id, on_progress, on_checkpoint)
        # A run that an earlier release queued lacks the settings that have been added since.
        trained = dispatch.train(with_defaults(row.recipe), given)
    return with_training_record(trained, boxed, start)


def _report_progress(lease: Lease, progress: Progress) -> None:
    """Raises unless this worker still holds the run, which is what keeps a run from going on twice."""
    lease.check()
    with lease.transaction() as session:
        training.record_progress(session, training.of_job(session, lease.job), progress)


def _store_checkpoint(lease: Lease, checkpoint: Path) -> None:
    key = keys.checkpoint(lease.job.id)
    with lease.staging() as staged, checkpoint.open("rb") as file:
        staged.put({key: file})
        with lease.transaction() as session:
            staged.keep(session)
            training.replace_checkpoint(session, training.of_job(session, lease.job), key)
            lease.reset_failures(session)
