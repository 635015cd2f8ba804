"""`slapline evaluate`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from slapline.cli.annotated import FormatOption, ManifestOption
from slapline.cli.guard import fail, plain_errors
from slapline.cli.progress import progress_bar

if TYPE_CHECKING:
    from slapline.annotations.folder import AnnotatedFolder
    from slapline.evaluation.report import Report
    from slapline.evaluation.scoring import Boxes
    from slapline.impressions import Tenprint
    from slapline.models.detector import Detector

app = typer.Typer()

_BUILT_IN = ("crfseg-lite", "nfseg")


class Subjects(StrEnum):
    UNSEEN = "unseen"
    ALL = "all"
    VALIDATION = "validation"
    TEST = "test"


@app.command()
def evaluate(
    dir: Annotated[
        Path, typer.Argument(exists=True, file_okay=False, help="A folder of annotated slaps, or of transactions.")
    ],
    out: Annotated[Path, typer.Option(file_okay=False, help="The folder for report.json and report.html.")],
    model: Annotated[
        list[str] | None,
        typer.Option(help="crfseg-lite, nfseg, a model file, or a tool's boxes (.jsonl, .json, .csv). May repeat."),
    ] = None,
    subjects: Annotated[Subjects, typer.Option(help="Unseen: those that no given model trained on.")] = Subjects.UNSEEN,
    combined: Annotated[bool, typer.Option("--combined", help="Add ten turned copies of each slap.")] = False,
    matching: Annotated[bool, typer.Option(help="Match the crops where subjects have several slaps.")] = True,
    tenprints: Annotated[
        bool, typer.Option("--tenprints", help="Score by the rolled prints, even if the folder has annotations.")
    ] = False,
    device: Annotated[str, typer.Option(help="auto, cpu or cuda.")] = "auto",
    format: FormatOption = None,
    manifest: ManifestOption = None,
) -> None:
    """Score models side by side on annotated slaps, or on transactions by their rolled prints."""
    from slapline.annotations.exchange import read_folder
    from slapline.output.folder import write_file

    sources = list(dict.fromkeys(model or ["crfseg-lite"]))
    with plain_errors():
        out.mkdir(parents=True, exist_ok=True)
        if tenprints or (format is None and _starts_with_record(dir, out)):
            if combined or subjects in (Subjects.VALIDATION, Subjects.TEST):
                fail("--combined and --subjects need annotated slaps, and this folder is scored as tenprints.", 2)
            files = _score_tenprints(dir, out, sources, device)
        else:
            whole = read_folder(dir, format, manifest)
            files = _score_annotated(whole, sources, subjects, device, combined=combined, matching=matching)
        for name, content in files.items():
            write_file(out, name, content)
    typer.echo(f"Wrote {out / 'report.html'}.")


def _score_annotated(
    whole: "AnnotatedFolder", sources: list[str], subjects: Subjects, device: str, *, combined: bool, matching: bool
) -> dict[str, bytes]:
    """Print the figures, and give the report's files."""
    from slapline.evaluation import page, paper_tables, report, scoring
    from slapline.evaluation.combined import COPIES, with_turned_copies
    from slapline.evaluation.matching import Trials

    if combined:
        _refuse_files_of_boxes(sources, "turned copies")
    models = {source: _model(source, whole, device) for source in sources}
    folder = _chosen(whole, subjects, [each for each in sources if each not in _BUILT_IN and not _holds_boxes(each)])
    if not folder:
        fail(f"None of the folder's slaps is of a subject that is {subjects}. Try --subjects all.", 2)
    typer.echo(f"Scoring {len(folder)} of the folder's {len(whole)} slaps (--subjects {subjects}).")
    pairs: bool | Trials = matching
    if combined:
        folder, trials = with_turned_copies(folder)
        pairs = matching and trials
        typer.echo(f"With {COPIES} turned copies of each, they are {len(folder)}.")
    scores = {}
    for source, loaded in models.items():
        with progress_bar(source) as show:
            scores[source] = scoring.score(folder, loaded, pairs, show)
    result = report.build(whole.root.resolve().name, scores, scoring.score_ground_truth(folder, pairs))
    _print_figures(result, {key: report.FIGURES[key] for key in ("fingers_right", "slaps_right", "within_slapseg")})
    for table in paper_tables.tables(result):
        _print_table(table.title, table.heading, table.rows)
    return page.render(result, folder)


def _holds_boxes(source: str) -> bool:
    from slapline.evaluation.baseline import SUFFIXES

    return source.lower().endswith(SUFFIXES)


def _refuse_files_of_boxes(sources: Sequence[str], what: str) -> None:
    for source in filter(_holds_boxes, sources):
        fail(f"{source} has no boxes for {what}. Only a model can be scored on those.", 2)


def _model(source: str, folder: "AnnotatedFolder", device: str) -> "Detector | Boxes":
    from slapline.evaluation.baseline import read_boxes
    from slapline.models.loading import load_detector

    return read_boxes(Path(source), folder) if _holds_boxes(source) else load_detector(source, device)


def _chosen(folder: "AnnotatedFolder", subjects: Subjects, bundles: list[str]) -> "AnnotatedFolder":
    from slapline.models.bundle import Bundle
    from slapline.training.folders import unseen
    from slapline.training.splits import part

    if subjects is Subjects.ALL:
        return folder
    folder = unseen(folder, (Bundle.read(Path(path)) for path in bundles))
    return folder if subjects is Subjects.UNSEEN else folder.where(lambda slap: part(slap.person) == subjects.value)


def _starts_with_record(folder: Path, out: Path) -> bool:
    """Whether the folder's first readable file is a transaction or a card, and not a bare image."""
    from slapline.inputs.folders import each_input, find_files
    from slapline.readers.table import read_file
    from slapline.results import InputError

    for file, _ in each_input(find_files([folder], skip=[out])):
        try:
            return not all(tenprint.loose for tenprint in read_file(file.read().data))
        except InputError:
            continue
    return False


def _score_tenprints(folder: Path, out: Path, sources: list[str], device: str) -> dict[str, bytes]:
    """Print the figures, and give the report's files."""
    from slapline.evaluation import page, tenprints
    from slapline.models.loading import load_detector

    _refuse_files_of_boxes(sources, "tenprints")
    models = {source: load_detector(source, device) for source in sources}
    with progress_bar("Scoring by the rolled prints") as show:
        result = tenprints.score(folder.resolve().name, _read_tenprints(folder, out, show), models)
    passed_over = f" Another {result['passed_over']} had nothing to compare." if result["passed_over"] else ""
    typer.echo(f"Scored {result['fingers']} fingers of {result['tenprints']} tenprints.{passed_over}")
    _print_figures(result, tenprints.FIGURES)
    return page.files(result, {})


def _read_tenprints(folder: Path, out: Path, on_progress: Callable[[float], None]) -> Iterator["Tenprint"]:
    """A file that cannot be read is named and left out."""
    from slapline.inputs.folders import each_input, find_files, size_of
    from slapline.readers.table import read_tenprints
    from slapline.results import InputError

    found = find_files([folder], skip=[out])
    total = sum(size_of(path) for _, path in found)
    done = 0
    for unread, size in each_input(found):
        file = unread.read()
        try:
            yield from read_tenprints(file.data, file.name)
        except InputError as error:
            typer.echo(f"Left out {file.name}. {file.error.message if file.error else error}", err=True)
        done += size
        on_progress(done / max(1, total))


def _print_figures(result: "Report", labels: Mapping[str, str]) -> None:
    models = result["models"]
    rows = [[label, *(_estimate(each["overall"][key]) for each in models.values())] for key, label in labels.items()]
    if rows := [row for row in rows if any(row[1:])]:
        _print_table("Overall (95% interval)", ["", *models], rows)


def _estimate(figure: Mapping[str, Any] | None) -> str:
    return f"{figure['value']:.1f} ({figure['low']:.1f} to {figure['high']:.1f})" if figure else ""


def _print_table(title: str, heading: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(*(Column(name, overflow="fold") for name in heading), box=None)
    for row in rows:
        table.add_row(*row)
    typer.echo(f"\n{title}")
    Console(markup=False).print(table)
