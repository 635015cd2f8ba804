"""One task of `slapline segment`, from its files' bytes to their records and to what is written for them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from slapline.cards.layout import Layout
from slapline.engine import ProcessedSlap, process_tenprint, tenprint_record
from slapline.formats.records import Origin, Record, to_record
from slapline.impressions import Impression, Tenprint, join_loose
from slapline.models.detector import Detector
from slapline.models.runtime import Runtime
from slapline.output.folder import write_file
from slapline.output.options import CropFormat, OutputOptions
from slapline.output.writer import Writer
from slapline.quality import scored_record
from slapline.readers.cards import LastPage, PassedOver
from slapline.readers.table import read_tenprints
from slapline.results import InputError, Reason, Result
from slapline.runner.plan import PlannedFile, Task
from slapline.slaps import Declaration, combine


@dataclass(frozen=True, slots=True)
class Options:
    """The options of `slapline segment` that bear on its output."""

    out: Path
    output: OutputOptions
    threshold: float
    declared: Declaration
    ppi: float | None
    layouts: tuple[Layout, ...]
    nfiq2: bool
    least_nfiq2: int | None
    check: bool = True


@dataclass(slots=True)
class FileResults:
    """One file's lines of results.jsonl, and those of tenprints.jsonl for the tenprints that begin in it."""

    index: int
    records: list[Record] = field(default_factory=list)
    tenprints: list[Record] = field(default_factory=list)
    passed_over: list[Record] = field(default_factory=list)
    """Its lines of passed_over.jsonl."""


def failed(planned: PlannedFile, reason: Reason) -> FileResults:
    """The one result of a file that gave no slap."""
    origin = Origin(planned.file.name, subject=planned.row.subject, age_group=planned.row.age_group)
    return FileResults(planned.index, [to_record(Result.failed(reason), origin)])


def run_task(task: Task, options: Options, detector: Detector, matcher_runtime: Runtime) -> list[FileResults]:
    """The results of each of the task's files. Raises OSError if the output cannot be written."""
    results = {planned.index: FileResults(planned.index) for planned in task}
    files: dict[Impression, PlannedFile] = {}
    tenprints = []
    last = LastPage()
    for planned in task:
        passed_over: list[PassedOver] = []
        try:
            of_this_file = _read(planned, options, passed_over.append, last)
        except InputError as error:
            results[planned.index] = failed(planned, error.reason)
            continue
        results[planned.index].passed_over = [page.to_record(planned.file.name) for page in passed_over]
        if planned.doubt:
            results[planned.index].records = [
                to_record(Result.failed(planned.doubt), _origin(planned, tenprint, slap))
                for tenprint in of_this_file
                for slap in tenprint.slaps
            ]
            continue
        tenprints += of_this_file
        files |= {impression: planned for tenprint in of_this_file for impression in tenprint.impressions}

    writer = Writer(partial(write_file, options.out), options.output)
    for tenprint in join_loose(tenprints):
        processed = process_tenprint(tenprint, detector, options.threshold, options.check, matcher_runtime)
        records = {}
        for slap in processed.slaps:
            planned = files[slap.impression]
            records[slap.impression] = _write_slap(writer, planned, tenprint, slap, options)
            results[planned.index].records.append(records[slap.impression])
        first = files[tenprint.impressions[0]]
        if options.output.transactions:
            writer.write_transaction(first.stem, tenprint, records)
        if tenprint.subject or not tenprint.loose:
            results[first.index].tenprints.append(tenprint_record(processed))
    return list(results.values())


def _read(
    planned: PlannedFile, options: Options, on_passed_over: Callable[[PassedOver], None], last: LastPage
) -> list[Tenprint]:
    file = planned.file.read()
    if file.error:
        raise InputError(file.error.code, file.error.message)
    return read_tenprints(
        file.data,
        file.name,
        declared=combine(planned.row.declared, options.declared),
        ppi=options.ppi,
        subject=planned.row.subject,
        subject_field=options.output.sender.subject_field,
        layouts=options.layouts,
        on_passed_over=on_passed_over,
        last=last,
    )


def _origin(planned: PlannedFile, tenprint: Tenprint, slap: Impression) -> Origin:
    return Origin(
        slap.source,
        slap.part,
        slap.code,
        tenprint.transaction,
        tenprint.subject,
        planned.row.age_group,
        slap.page,
        slap.region,
    )


def _write_slap(
    writer: Writer, planned: PlannedFile, tenprint: Tenprint, processed: ProcessedSlap, options: Options
) -> Record:
    origin = _origin(planned, tenprint, processed.impression)
    if options.nfiq2:
        record = scored_record(processed.result, origin, processed.crops, options.least_nfiq2)
    else:
        record = to_record(processed.result, origin)
    if options.output.crops is not CropFormat.NONE:
        writer.write_crops(planned.stem, record, processed.crops)
    if options.output.overlays and processed.slap:
        writer.write_overlay(planned.stem, record, processed.slap.pixels)
    return record
