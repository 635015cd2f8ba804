"""Import and export of annotated slaps, in every format."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from types import ModuleType

from slapline.annotations import coco, native, slapseg, voc, yolo
from slapline.annotations.annotation import Annotation
from slapline.annotations.direction import misdirected
from slapline.annotations.folder import AnnotatedFolder
from slapline.annotations.tree import Entry, Fault, Tree, attempt, described_folder, read_bytes
from slapline.formats.images import encode_image
from slapline.formats.manifest import Row, is_manifest, write_manifest
from slapline.formats.paths import folder_of
from slapline.inputs.assignment import Assignment
from slapline.output.folder import write_file
from slapline.output.paths import Stems
from slapline.results import InputError, Reason
from slapline.segmentation.resolution import resolution_of
from slapline.slaps import Declaration

FORMATS = {"slapline": native, "coco": coco, "yolo": yolo, "voc": voc, "slapseg": slapseg}
"""In each module, `sources` lists a tree's annotation files, `read` gives the entries of one of them, and `write` turns
annotations, each with its image's width and height, into text by file name."""

_MANIFEST = "manifest.csv"
_FAULTS_SHOWN = 10


def read_annotations(
    root: Path | Tree, format: str | None = None, manifest: Path | None = None
) -> tuple[list[Annotation], list[Fault]]:
    """The usable annotations under `root`, and a reason for each that is not.

    The format is told from the files unless it is given. A `manifest` describes the whole folder, and each
    manifest.csv or manifest.xlsx in it describes its own folder.
    """
    tree = root if isinstance(root, Tree) else Tree.of(root)
    assignment = _read_manifests(tree, manifest)
    format = format or _format_of(tree)
    entries = _nearest_entries(tree, format) if format else []
    if not entries and not assignment.manifests:
        known = "labels.json, COCO, YOLO OBB with its data.yaml, VOC, SlapSeg CSV or manifest.csv"
        raise InputError("no_annotations", f"The folder holds no annotations ({format or known}).")
    rows = assignment.settle()
    # An image whose annotation is bad must not come back as one that has labels only.
    if all(isinstance(entry, Annotation) for entry in entries):
        annotated = {entry.file for entry in entries if isinstance(entry, Annotation)}
        entries += [Annotation(file) for file in tree.images if file not in annotated and _may_label(rows.get(file))]
    uses = Counter(entry.file for entry in entries if isinstance(entry, Annotation))
    annotations, faults = [], []
    for entry in entries:
        if isinstance(entry, Annotation):
            entry = _check(entry, rows.get(entry.file), uses[entry.file], is_foreign=format != "slapline")
        if isinstance(entry, Annotation):
            annotations.append(entry)
        else:
            faults.append(entry)
    return annotations, list(dict.fromkeys(faults))


def read_folder(root: Path, format: str | None = None, manifest: Path | None = None) -> AnnotatedFolder:
    """The annotated slaps under `root`. Any fault is raised, since a score on the readable ones would mislead."""
    annotations, faults = read_annotations(root, format, manifest)
    if faults:
        lines = [fault.message for fault in faults[:_FAULTS_SHOWN]]
        if len(faults) > _FAULTS_SHOWN:
            lines.append(f"... and {len(faults) - _FAULTS_SHOWN} more.")
        raise InputError(faults[0].code, "\n".join(lines))
    return AnnotatedFolder(root, annotations)


def read_entries(tree: Tree, format: str, source: str) -> Iterator[Entry]:
    try:
        yield from _module(format).read(tree, source)
    except KeyError as error:
        yield Fault("bad_annotation", f"{source}: {error} is missing.")
    except (AttributeError, RecursionError, TypeError, ValueError) as error:
        yield Fault("bad_annotation", f"{source} cannot be read as {format}: {error}")


def export(folder: AnnotatedFolder, out: Path, format: str) -> None:
    for name, content in exported(folder, format):
        write_file(out, name, content)


def exported(folder: AnnotatedFolder, format: str) -> Iterator[tuple[str, bytes]]:
    """Each file by its name. Images become PNG files, as displayed, since few tools read WSQ or honour EXIF."""
    module = _module(format)
    stems, written = Stems(), []
    for annotation, annotated in zip(folder.annotations, folder, strict=True):
        file, slap = f"images/{stems.claim(annotation.file.removeprefix('images/'))}.png", annotated.slap
        yield file, encode_image(slap.pixels, resolution_of(slap))
        written.append((replace(annotation, file=file, ppi=slap.ppi), slap.pixels.shape[1], slap.pixels.shape[0]))
    yield from ((name, text.encode()) for name, text in module.write(written).items())
    if module is not native:
        yield _MANIFEST, write_manifest(_row(annotation) for annotation, _, _ in written)


def _module(format: str) -> ModuleType:
    if format not in FORMATS:
        raise InputError("bad_format", f"There is no format {format}. Choose from {', '.join(FORMATS)}.")
    return FORMATS[format]


def _format_of(tree: Tree) -> str | None:
    if native.sources(tree):
        return "slapline"
    found = [name for name, module in FORMATS.items() if module.sources(tree)]
    if len(found) > 1:
        raise InputError("bad_format", f"The folder holds files of {' and '.join(found)}. Say which format to read.")
    # Passing over a failed export would silently turn a set with a manifest into one without boxes.
    broken = tree.ending(".json", ".yaml", ".yml") + [file for file in tree.ending(".csv") if not tree.read(file)]
    if broken and not found:
        raise InputError("bad_format", f"{broken[0]} is empty, cut short, or in no annotation format that is known.")
    return found[0] if found else None


def _read_manifests(tree: Tree, given: Path | None) -> Assignment:
    assignment = Assignment(tree.images)
    for file in tree.files:
        if is_manifest(file) and PurePosixPath(file).stem.casefold() == "manifest":
            assignment.add(file, folder_of(file), tree.read(file))
    if given:
        assignment.add(given.name, "", read_bytes(given))
    return assignment


def _nearest_entries(tree: Tree, format: str) -> list[Entry]:
    """The entries of all the annotation files. Where several annotate an image, those in the nearest folder count."""
    found = [
        (len(described_folder(source)), entry)
        for source in _module(format).sources(tree)
        for entry in read_entries(tree, format, source)
    ]
    nearest: dict[str, int] = {}
    for nearness, entry in found:
        if isinstance(entry, Annotation):
            nearest[entry.file] = max(nearness, nearest.get(entry.file, 0))
    return [entry for nearness, entry in found if isinstance(entry, Fault) or nearness == nearest[entry.file]]


def _may_label(row: Row | Reason | None) -> bool:
    """Whether a row gives the hand of an image that has no annotation, or is in doubt and so has to be reported."""
    return isinstance(row, Reason) or bool(row and row.declared.hand)


def _check(annotation: Annotation, row: Row | Reason | None, uses: int, *, is_foreign: bool) -> Entry:
    """The annotation with what its manifest row adds, or its fault."""
    return attempt(annotation.file, lambda: annotation.file, lambda _: _checked(annotation, row, uses, is_foreign))


def _checked(annotation: Annotation, row: Row | Reason | None, uses: int, foreign: bool) -> Annotation:
    if uses > 1:
        raise ValueError("it is annotated more than once")
    if foreign and misdirected(annotation.fingers):
        raise ValueError("its boxes do not point the way that its labels imply. A box's top side must be at the tip")
    if isinstance(row, Reason):
        raise InputError(row.code, row.message)
    if row is None:
        return annotation
    hand, absent = row.declared.hand, row.declared.absent
    if annotation.positions & absent or (hand and annotation.hand not in (None, hand)):
        raise ValueError(f"the manifest's hand or absent fingers contradict its labels {sorted(annotation.positions)}")
    return replace(
        annotation,
        unboxed=frozenset(hand.positions) - absent if hand and not annotation.positions else annotation.unboxed,
        subject=row.subject or annotation.subject,
        age_group=row.age_group or annotation.age_group,
        capture=row.capture or annotation.capture,
    )


def _row(slap: Annotation) -> Row:
    absent = frozenset(slap.hand.positions if slap.hand else ()) - slap.positions
    return Row(slap.file, slap.subject, slap.age_group, slap.capture, Declaration(slap.hand, absent))
