"""One input file, from its bytes to its records and the files that are written for it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from slapline.formats import names
from slapline.formats.archives import InputFile
from slapline.formats.folders import UnreadFile, each_input, each_manifest
from slapline.formats.images import ImageFormat, encode_image
from slapline.formats.manifest import Manifest, Row, read_manifest
from slapline.formats.output import write_file
from slapline.formats.overlays import draw_overlay
from slapline.formats.quality import nfiq2
from slapline.formats.reading import Part, combine, list_parts, read_slap
from slapline.formats.records import Origin, to_record
from slapline.formats.transactions import is_transaction, write_boxes
from slapline.models.detector import Detector
from slapline.results import InputError, Reason, Result
from slapline.segmentation.crop import crop_fingers
from slapline.segmentation.pipeline import segment_slaps
from slapline.slaps import STANDARD_PPI, Declaration, Slap

Record = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Options:
    out: Path
    threshold: float
    declared: Declaration
    ppi: float | None
    crops: ImageFormat | None
    overlays: bool
    transactions: bool
    nfiq2: bool


@dataclass(frozen=True, slots=True)
class Task:
    file: InputFile | UnreadFile
    stem: str
    row: Row
    """What the manifest says of the file."""
    size: int = 0
    """Its share of the input's bytes on disk, by which progress is measured."""

    def origin(self, part: Part | None = None) -> Origin:
        origin = Origin(self.file.name, subject=self.row.subject, age_group=self.row.age_group)
        return replace(origin, part=part.index, code=part.code, transaction=part.transaction) if part else origin

    def failed(self, reason: Reason) -> list[Record]:
        return [to_record(Result.failed(reason), self.origin())]


def gather_manifests(
    found: Iterable[tuple[str, Path]], given: Iterable[Row]
) -> tuple[Manifest, dict[str, Reason | None]]:
    """The rows of the manifests among the inputs, and each one's fault. Later rows outrank earlier, and `given` all."""
    rows: list[Row] = []
    faults: dict[str, Reason | None] = {}
    for file in each_manifest(found):
        faults[file.name] = file.error
        try:
            rows += [] if file.error else read_manifest(file.data).rows
        except InputError as error:
            faults[file.name] = error.reason
    return Manifest({row.file: row for row in (*rows, *given)}.values()), faults


def plan(found: Sequence[tuple[str, Path]], manifest: Manifest, faults: Mapping[str, Reason | None]) -> Iterator[Task]:
    """A task for each of the files that `find_files` found and for each file in their archives, but sound manifests."""
    stems, inputs = names.Stems(), {name for name, _ in found}
    for file, size in each_input(found):
        if file.name in faults:
            if faults[file.name] is None:
                continue
            file = InputFile(file.name, error=faults[file.name])
        try:
            row = manifest.claim(file.name, inputs)
        except InputError as error:
            file, row = InputFile(file.name, error=error.reason), None
        yield Task(file, stems.claim(file.name), row or Row(file.name), size)


def segment_file(task: Task, options: Options, detector: Detector) -> list[Record]:
    """A record for each slap, or one for a file that cannot be read. Raises OSError if the output cannot be written."""
    file = task.file.read() if isinstance(task.file, UnreadFile) else task.file
    if file.error:
        return task.failed(file.error)
    try:
        parts = list_parts(file.data)
    except InputError as error:
        return task.failed(error.reason)

    declared = combine(task.row.declared, options.declared)
    records, results = [], {}
    for part in parts:
        try:
            slap = read_slap(file.data, part.index, declared=declared, ppi=options.ppi)
            [result] = segment_slaps([slap], detector, options.threshold)
        except InputError as error:
            records.append(to_record(Result.failed(error.reason), task.origin(part)))
            continue
        records.append(_write_slap(task, part, slap, result, options))
        results[part.index or 0] = result
    if options.transactions and is_transaction(file.data):
        write_file(options.out, names.transaction_path(task.stem, file.name), write_boxes(file.data, results))
    return records


def _write_slap(task: Task, part: Part, slap: Slap, result: Result, options: Options) -> Record:
    ppi = result.ppi or STANDARD_PPI
    paths, qualities = {}, {}
    if options.crops or options.nfiq2:
        for finger, crop in zip(result.fingers, crop_fingers(slap.pixels, result.fingers), strict=True):
            if options.crops:
                path = paths[finger.position] = names.crop_path(task.stem, part.index, finger.position, options.crops)
                write_file(options.out, path, encode_image(crop, ppi, options.crops))
            if options.nfiq2:
                qualities[finger.position] = nfiq2(crop, ppi)
    record = to_record(result, task.origin(part), paths)
    if options.nfiq2:
        for entry in record["fingers"]:
            entry["nfiq2"] = qualities[entry["position"]]
    if options.overlays:
        record["overlay"] = names.overlay_path(task.stem, part.index)
        write_file(options.out, record["overlay"], draw_overlay(slap.pixels, result.fingers))
    return record
