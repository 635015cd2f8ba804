"""`slapline segment`: files to boxes and crops, with no server."""

import gc
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from slapline.cli.guard import fail
from slapline.cli.runs import RunOptions, finish, takes_run_options
from slapline.output.options import Sender

if TYPE_CHECKING:
    from slapline.cards.layout import Layout
    from slapline.inputs.folders import Found
    from slapline.inputs.survey import Survey
    from slapline.output.tables import Summary
    from slapline.runner.pool import Model
    from slapline.runner.tasks import Options

app = typer.Typer()

_SENDER = Sender()


@app.command()
@takes_run_options
def segment(
    run: RunOptions,
    subject_field: Annotated[
        str | None, typer.Option(metavar="TAG", help="The Type-2 field that names the subject, such as 2.009.")
    ] = None,
    transaction_type: Annotated[str, typer.Option(help="Field 1.004 of new transactions.")] = _SENDER.transaction_type,
    destination: Annotated[str, typer.Option(help="Field 1.007 of new transactions.")] = _SENDER.destination,
    origin: Annotated[str, typer.Option(help="Fields 1.008 and 14.004 of new transactions.")] = _SENDER.origin,
    vendor: Annotated[str, typer.Option(help="The vendor's number beside the scores in records.")] = _SENDER.vendor,
    layout: Annotated[
        list[Path] | None,
        typer.Option(exists=True, dir_okay=False, help="The layout file of a form other than FD-258. Can be repeated."),
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(min=0, max=1, help="Slaps of a lower confidence go to review.")
    ] = None,
    least_nfiq2: Annotated[
        int | None, typer.Option(min=1, max=100, help="Slaps with a finger of a lower NFIQ 2 score go to review.")
    ] = None,
    check: Annotated[bool, typer.Option(help="Match each tenprint's impressions against each other.")] = True,
    model: Annotated[str | None, typer.Option(help="A model bundle, or nfseg.", show_default="crfseg-lite")] = None,
    device: Annotated[str, typer.Option(metavar="auto|cpu|cuda", help="Where the model runs.")] = "auto",
    jobs: Annotated[int | None, typer.Option(min=1, help="How many cores to use.", show_default="all")] = None,
) -> None:
    """Find, label and crop the fingers in slaps, on this machine.

    After an interruption, the same command goes on where it stopped.
    """
    started = time.monotonic()
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):  # A job is one core.
        os.environ.setdefault(variable, "1")
    declared = run.declared()
    found, survey = run.inputs()

    from slapline.quality import nfiq2_available
    from slapline.readers.table import parse_subject_field
    from slapline.results import InputError
    from slapline.runner.pool import opened_model
    from slapline.runner.tasks import Options
    from slapline.segmentation.pipeline import DEFAULT_THRESHOLD

    scores_quality = run.nfiq2 or least_nfiq2 is not None
    if scores_quality and not nfiq2_available():
        fail("NFIQ 2 needs the package nbis-py: install slapline[nbis].", 2)
    try:
        subject_field = parse_subject_field(subject_field) if subject_field else None
        sender = Sender(transaction_type, destination, origin, vendor, subject_field)
    except ValueError as error:
        fail(str(error), 2)
    try:
        options = Options(
            out=run.out,
            output=run.output(sender),
            threshold=DEFAULT_THRESHOLD if threshold is None else threshold,
            declared=declared,
            ppi=run.ppi,
            layouts=tuple(map(_read_layout, layout or ())),
            nfiq2=scores_quality,
            least_nfiq2=least_nfiq2,
            check=check,
        )
        with opened_model(model, device) as opened:
            summary = _segment_all(found, survey, run.manifest, options, opened, jobs or _cores())
    except InputError as error:
        fail(str(error), 2)
    except ConnectionError as error:
        fail(f"{error} The same command will go on where this one stopped.")
    except OSError as error:
        fail(f"The output cannot be written: {error}")
    finish(run.out, summary, survey, time.monotonic() - started)


def _read_layout(path: Path) -> "Layout":
    from slapline.cards.layout import parse_layout
    from slapline.results import InputError

    try:
        return parse_layout(path.read_bytes())
    except InputError as error:
        fail(f"{path}: {error}", 2)


def _segment_all(
    found: "Found",
    survey: "Survey",
    manifest: Path | None,
    options: "Options",
    model: "Model",
    jobs: int,
) -> "Summary":
    """Runs the tasks that no earlier run of this command finished, and then writes the tables."""
    from slapline.inputs.folders import size_of
    from slapline.inputs.signature import signature
    from slapline.output.folder import locked, remove_tables
    from slapline.output.tables import write_tables
    from slapline.runner.journal import open_journal
    from slapline.runner.plan import Task, plan
    from slapline.runner.pool import cached_detector, run_tasks

    detector = cached_detector(model)
    gc.freeze()  # A forked job's collector would otherwise visit the libraries' objects, and so copy them.
    signed = signature((options, detector.name), found, manifest)
    progress = _progress_bar(lambda: sum(size_of(path) for _, path in found))
    with locked(options.out), open_journal(options.out, signed) as journal, progress as advance:
        if len(journal):
            typer.echo(f"Going on after {len(journal):,} files that an earlier run finished.", err=True)
        remove_tables(options.out)

        def unfinished() -> Iterator[Task]:
            for task in plan(found, survey):
                if journal.has(task):
                    advance(sum(planned.size for planned in task), len(journal))
                else:
                    yield task

        for task, results in run_tasks(unfinished(), options, model, jobs):
            journal.add(results)
            advance(sum(planned.size for planned in task), len(journal))
        return write_tables(options.out, journal.records(), journal.tenprints(), journal.passed_over())


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@contextmanager
def _progress_bar(total_bytes: Callable[[], int]) -> Iterator[Callable[[int, int], None]]:
    """A bar, on a terminal alone. It moves by bytes, since the number of files in an archive is not known at first."""
    if not sys.stderr.isatty():
        yield lambda size, files: None
        return
    from rich import progress
    from rich.console import Console

    columns = progress.BarColumn(), progress.TaskProgressColumn(), "{task.description}", progress.TimeRemainingColumn()
    # No thread redraws it, because worker processes are forked while it shows.
    with progress.Progress(*columns, console=Console(stderr=True), auto_refresh=False, transient=True) as bar:
        task = bar.add_task("", total=total_bytes())
        drawn = 0.0

        def advance(size: int, files: int) -> None:
            nonlocal drawn
            bar.update(task, advance=size, description=f"{files:,} files")
            if time.monotonic() > drawn + 0.2:
                bar.refresh()
                drawn = time.monotonic()

        yield advance
