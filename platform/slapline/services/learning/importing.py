"""The steps by which a worker turns an annotated batch's files into slaps with their true boxes."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from sqlalchemy import exists, func, select, update
from sqlalchemy.orm import Session

from slapline.annotations.annotation import Annotation
from slapline.annotations.exchange import read_annotations
from slapline.annotations.folder import decode_file
from slapline.annotations.tree import Tree
from slapline.formats.archives import InputFile
from slapline.formats.images import encode_image
from slapline.formats.limits import Watchdog
from slapline.formats.manifest import LONGEST_TEXT, tidy_subject
from slapline.impressions import DecodedImage, Impression
from slapline.results import InputError, Reason, Result, Status
from slapline.services.ingest import backlog, intake, progress
from slapline.services.ingest.progress import Phase
from slapline.services.results import corrections, outcomes
from slapline.services.results.outcomes import Outcome
from slapline.services.subjects import grouping
from slapline.services.work.leases import Lease, Postponed
from slapline.slaps import STANDARD_PPI
from slapline.store import keys, objects
from slapline.store.database import transaction
from slapline.store.staging import discard
from slapline.store.tables.batches import Batch, File, FileOutcome
from slapline.store.tables.datasets import ImportedAnnotation
from slapline.store.tables.jobs import UNFINISHED, Job
from slapline.store.tables.slaps import StoredSlap

_UNNAMED = Reason("not_annotated", "No usable annotation names this file.")


@dataclass(frozen=True, slots=True)
class Plan:
    """What is left to import of a batch."""

    batch: Batch
    images: list[tuple[File, Annotation | Reason]]
    """Each image with its annotation, or with the reason why it has none."""
    faults: list[InputFile]
    """Bad annotations that belong to no image. Each is listed as a failed file."""
    documents: list[File]
    """The annotation files and manifests."""


@dataclass(frozen=True, slots=True)
class NewSlap:
    row: StoredSlap
    new_file: grouping.NewFile
    annotation: Annotation
    outcome: Outcome | None
    """None where boxes are missing. A model then segments the slap."""
    objects: dict[str, bytes]


@dataclass(frozen=True, slots=True)
class Prepared:
    """A few images, decoded and cropped, and ready to be saved."""

    slaps: list[NewSlap] = field(default_factory=list)
    refused: dict[int, Reason] = field(default_factory=dict)
    """By the id of the file."""

    @property
    def objects(self) -> dict[str, bytes]:
        return {key: content for slap in self.slaps for key, content in slap.objects.items()}


def plan(lease: Lease) -> Plan:
    """Read the batch's annotations, and pair them with the images that are not yet imported."""
    batch, files = _contents(lease.job)
    by_name = {file.name: file for file in files}
    tree = Tree(list(by_name), lambda name: _read(lease, by_name[name]))
    annotations, faults = read_annotations(tree, lease.job.payload["format"])
    if not annotations:
        causes = [fault.message for fault in faults[:3]]
        raise InputError("no_annotations", " ".join(["No annotation can be used.", *causes]))

    of_image: dict[str, Annotation | Reason] = {annotation.file: annotation for annotation in annotations}
    other_faults = []
    for number, fault in enumerate(faults, 1):
        reason = Reason(fault.code, fault.message)
        if fault.image and fault.image not in of_image:
            of_image[fault.image] = reason
        else:
            other_faults.append(InputFile(f"annotation fault {lease.job.id}.{number}", error=reason))

    held = [file for file in files if file.outcome == FileOutcome.HELD]
    image_names = set(tree.images)
    # Of two files with one name, the annotation is the later one's.
    of_file = {by_name[name].id: annotation for name, annotation in of_image.items()}
    images = [(file, of_file.get(file.id, _UNNAMED)) for file in held if file.name in image_names]
    return Plan(batch, images, other_faults, [file for file in held if file.name not in image_names])


def _contents(job: Job) -> tuple[Batch, Sequence[File]]:
    """The job's batch and its files. The job is postponed until all of them are there."""
    with transaction(may_idle=True) as session:
        batch = session.get_one(Batch, job.batch_id)
        if progress.of(session, [batch])[batch.id].phase == Phase.UPLOADING:
            raise Postponed("Its files are still being uploaded.", 1)
        unpacking = exists().where(Job.batch_id == job.batch_id, Job.kind == "ingest", Job.state.in_(UNFINISHED))
        if session.scalar(select(unpacking)):
            raise Postponed("Its archives are still being unpacked.", 1)
        # An image that an earlier attempt refused must not now pass for one that was never sent.
        sent = File.key.is_not(None) | ((File.outcome == FileOutcome.FAILED) & File.sha256.is_not(None))
        files = session.scalars(select(File).where(File.batch_id == job.batch_id, sent).order_by(File.id)).all()
        return batch, files


def _read(lease: Lease, file: File) -> bytes:
    lease.check()
    if file.key is None:
        raise InputError(str(file.reason_code), str(file.reason))
    return objects.get(file.key)


def prepare(
    lease: Lease, batch: Batch, images: Sequence[tuple[File, Annotation | Reason]], watched: Watchdog
) -> Prepared:
    """Decode and crop some of a plan's images. One that cannot be imported is refused, and the others go on."""
    prepared = Prepared()
    for slap_id, (file, annotation) in zip(_reserve_slap_ids(len(images)), images, strict=True):
        if isinstance(annotation, Reason):
            prepared.refused[file.id] = annotation
            continue
        data = _read(lease, file)
        try:
            with watched():
                prepared.slaps.append(_new_slap(batch, slap_id, file, data, annotation))
        except InputError as error:
            prepared.refused[file.id] = error.reason
    return prepared


def _reserve_slap_ids(count: int) -> Sequence[int]:
    """A slap's objects lie under its id, and are written before its row."""
    next_id = func.nextval(func.pg_get_serial_sequence(StoredSlap.__tablename__, "id"))
    with transaction() as session:
        return session.scalars(select(next_id).select_from(func.generate_series(1, count))).all()


def _new_slap(batch: Batch, slap_id: int, file: File, data: bytes, annotation: Annotation) -> NewSlap:
    if annotation.hand is None:
        raise InputError("not_annotated", "Its annotation has no finger.")
    pixels, tagged_ppi = decode_file(file.name, data)
    ppi = annotation.ppi or batch.ppi or tagged_ppi
    height, width = pixels.shape
    fingers = [corrections.checked_finger(finger, width, height) for finger in annotation.fingers]
    row = StoredSlap(
        id=slap_id,
        agency_id=batch.agency_id,
        batch_id=batch.id,
        file_id=file.id,
        source=file.name,
        age_group=_storable(annotation.age_group),
        capture=_storable(annotation.capture),
        declared_hand=annotation.hand,
        absent=sorted(set(annotation.hand.positions) - annotation.positions),
    )
    subject = tidy_subject(_storable(annotation.subject) or "")
    pictures = {}
    outcome = None
    image_key = None
    if file.name.endswith(".gray"):  # Bare pixels can be read only with the help of their name.
        image_key = keys.image(batch)
        pictures[image_key] = encode_image(pixels, ppi or STANDARD_PPI)
    if not annotation.unboxed:
        truth = Result(Status.OK, (), annotation.hand, tuple(sorted(fingers, key=lambda f: f.position)), 1.0, ppi)
        outcome = outcomes.cut(row, Impression(DecodedImage(pixels, ppi)), truth)
        pictures |= outcome.objects
    new_file = grouping.NewFile(file, grouping.ONE_IMAGE, [slap_id], subject, image_key)
    return NewSlap(row, new_file, replace(annotation, ppi=ppi), outcome, pictures)


def _storable(text: str | None) -> str | None:
    if text and (len(text) > LONGEST_TEXT or any(unicodedata.category(each) in ("Cc", "Cs") for each in text)):
        problem = f"is longer than {LONGEST_TEXT} characters, or is not text"
        raise InputError("bad_annotation", f"Its subject, age group or capture {problem}.")
    return text


def save(session: Session, batch: Batch, prepared: Prepared) -> None:
    """Add the prepared slaps to the batch, and list the refused files as failed."""
    for file in session.scalars(select(File).where(File.id.in_(prepared.refused))).all():
        intake.fail(session, file, prepared.refused[file.id])
    imported = prepared.slaps
    _accept(session, [each.new_file.file for each in imported])
    session.add_all(each.row for each in imported)
    session.flush()
    grouping.add(session, batch, [each.new_file for each in imported])
    session.add_all(ImportedAnnotation(slap_id=each.row.id, entry=each.annotation.to_json()) for each in imported)
    backlog.add(session, batch, [each.row.id for each in imported if each.outcome is None])
    outcomes.save(session, [each.outcome for each in imported if each.outcome], reviewed=True)


def drop_documents(session: Session, documents: Sequence[File]) -> None:
    """Delete the annotation files. Each describes many slaps, so it would outlive the deletion of one."""
    discard(session, [file.key for file in documents])
    _accept(session, documents, key=None)


def _accept(session: Session, files: Sequence[File], **columns: object) -> None:
    chosen = update(File).where(File.id.in_([file.id for file in files]))
    session.execute(chosen.values(outcome=FileOutcome.ACCEPTED, **columns).execution_options(synchronize_session=False))
