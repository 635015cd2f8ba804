"""Starting, following and cancelling training runs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from slapline.evaluation.folds import summarise
from slapline.results import InputError
from slapline.services.errors import ConflictError, NotFoundError
from slapline.services.learning import serving
from slapline.services.work import jobs
from slapline.store.paging import newest_first
from slapline.store.staging import discard
from slapline.store.tables.datasets import Dataset
from slapline.store.tables.jobs import Queue
from slapline.store.tables.runs import LossPoint, TrainingRun
from slapline.training import recipe as recipes

MOST_MINUTES = 60 * 24 * 30
FOLDS = range(2, 21)
_CURVE_POINTS = 300


@dataclass(frozen=True, slots=True)
class Options:
    recipe: str = "crfseg-lite"
    """A built-in recipe's name, or the text of one."""
    minutes: float | None = None
    """For each fold. None leaves the length to the recipe."""
    start: str | None = None
    folds: int | None = None


def built_in_recipes() -> dict[str, str]:
    return {name: recipes.recipe_text(name) for name in recipes.names()}


def checked_recipe(session: Session, options: Options) -> recipes.Recipe:
    """The whole recipe, once all the options are found to be sound."""
    recipe = recipes.parse_recipe(options.recipe if "=" in options.recipe else recipes.recipe_text(options.recipe))
    if recipe.get("prints"):
        raise InputError("bad_recipe", "`prints` names a folder, so only `slapline train` takes it.")
    if options.minutes is not None and not 0 < options.minutes <= MOST_MINUTES:
        raise InputError("bad_minutes", f"A run takes more than 0 and up to {MOST_MINUTES} minutes.")
    if options.folds is not None and options.folds not in FOLDS:
        raise InputError("bad_folds", f"A cross-validation takes {FOLDS[0]} to {FOLDS[-1]} folds.")
    if options.start:
        model = serving.choose(session, options.start)
        if (model.kind if model else "crfseg-lite") != recipe["kind"]:
            raise InputError("bad_model", f"A {recipe['kind']} recipe cannot start from {options.start}.")
        if options.folds and model and model.lineage:
            raise InputError(
                "bad_folds", f"{options.start} may know the subjects of every fold. Start from the recipe."
            )
    return recipe


def start(session: Session, dataset: Dataset, options: Options) -> TrainingRun:
    recipe = checked_recipe(session, options)
    if dataset.frozen and not dataset.train and not options.folds:
        raise ConflictError("nothing_to_train_on", f"All subjects of {dataset.name} are held out. It needs more.")
    needs = ["torch"] if recipe["kind"] == "crfseg-lite" else ["torch", "detectron2"]
    run = TrainingRun(
        job=jobs.enqueue(session, "train", Queue.TRAIN, needs=needs),
        dataset=dataset,
        recipe=recipe,
        minutes=options.minutes,
        start=options.start,
        folds=options.folds,
    )
    session.add(run)
    session.flush()
    return run


def get(session: Session, run_id: int) -> TrainingRun:
    if run := session.get(TrainingRun, run_id):
        return run
    raise NotFoundError("There is no such training run.")


def page(session: Session, after: int | None = None, limit: int = 50) -> Sequence[TrainingRun]:
    return newest_first(session, select(TrainingRun), after, limit)


def cancel(session: Session, run: TrainingRun) -> None:
    jobs.cancel(session, run.job_id)
    # Cancelling has waited for any commit of the worker's, which may have named a newer checkpoint.
    session.refresh(run)
    replace_checkpoint(session, run, None)


def take_up(session: Session, run: TrainingRun) -> None:
    """Fit a run to this release, since an earlier one may have queued or begun it."""
    run.recipe = recipes.load_recipe(run.recipe["kind"]) | run.recipe
    run.start = run.start and serving.present(session, run.start)
    bundled = serving.bundled_name()
    by_recipe = run.recipe["kind"] == "crfseg-lite" and not run.recipe["from_scratch"]
    if (run.start == bundled if run.start else by_recipe) and run.bundled != bundled:
        # Fine-tuning ends by averaging with the first weights, which would ruin a checkpoint that grew from others.
        replace_checkpoint(session, run, None)
        session.execute(delete(LossPoint).where(LossPoint.run_id == run.id))
        run.bundled, run.fold_figures, run.done, run.seconds_left = bundled, [], 0, None


def replace_checkpoint(session: Session, run: TrainingRun, key: str | None) -> None:
    discard(session, [run.checkpoint_key])
    run.checkpoint_key = key


def cross_validation(run: TrainingRun) -> dict[str, dict[str, Any]]:
    """Each figure's mean and deviation over the folds that are finished."""
    return summarise(run.fold_figures)


def losses(session: Session, run: TrainingRun) -> Sequence[LossPoint]:
    """Evenly thinned to a few hundred points, the latest among them."""
    own = LossPoint.run_id == run.id
    count = session.scalars(select(func.count()).where(own)).one()
    age = func.row_number().over(order_by=(LossPoint.fold.desc(), LossPoint.step.desc())) - 1
    aged = select(LossPoint.fold, LossPoint.step, age.label("age")).where(own).subquery()
    kept = select(LossPoint).join(aged, (aged.c.fold == LossPoint.fold) & (aged.c.step == LossPoint.step))
    stride = max(1, math.ceil(count / _CURVE_POINTS))
    return session.scalars(kept.where(own, aged.c.age % stride == 0).order_by(aged.c.age.desc())).all()
