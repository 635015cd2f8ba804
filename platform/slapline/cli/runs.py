"""What `slapline segment` and `slapline submit` share: their options, their inputs and their summary."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from slapline.cli.guard import fail
from slapline.output.options import CropFormat, OutputOptions, Sender

if TYPE_CHECKING:
    from slapline.inputs.folders import Found
    from slapline.inputs.survey import Survey
    from slapline.output.tables import Summary
    from slapline.slaps import Declaration


@dataclass(frozen=True)
class RunOptions:
    """The arguments and options that both commands take."""

    paths: Annotated[
        list[str], typer.Argument(help="Images, transactions, archives and folders, on disk or at s3://bucket/prefix.")
    ]
    out: Annotated[Path, typer.Option(file_okay=False, help="The folder for the results and the crops.")]
    crops: Annotated[CropFormat, typer.Option(case_sensitive=False, help="The crops' format. WSQ is lossy.")] = (
        CropFormat.PNG
    )
    hand: Annotated[
        str, typer.Option(metavar="right|left|thumbs", show_default=False, help="The hand of every slap, if known.")
    ] = ""
    absent: Annotated[
        list[str] | None, typer.Option(metavar="POSITIONS", help="Fingers that are known to be absent, such as 4,5.")
    ] = None
    ppi: Annotated[int | None, typer.Option(help="The resolution, whatever the files say.")] = None
    manifest: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="CSV or .xlsx: file, subject, age_group, hand, absent."),
    ] = None
    overlays: Annotated[bool, typer.Option("--overlays", help="Also draw each slap with its boxes.")] = False
    transactions: Annotated[
        bool, typer.Option("--transactions", help="Also write ANSI/NIST files back, with their boxes.")
    ] = False
    type_14: Annotated[
        bool, typer.Option("--type-14", help="Write every tenprint, from whatever file, as a Type-14 transaction.")
    ] = False
    nfiq2: Annotated[bool, typer.Option("--nfiq2", help="Also score each finger's quality with NFIQ 2.")] = False

    def output(self, sender: Sender) -> OutputOptions:
        """What is to be written. Raises `InputError` if that needs a package that is not installed."""
        from slapline.output.writer import require_encoders

        options = OutputOptions(self.crops, self.overlays, self.transactions or self.type_14, self.type_14, sender)
        require_encoders(options)
        return options

    def declared(self) -> "Declaration":
        """What the options say of every slap. Exits if one of them, or the resolution, is wrong."""
        from slapline.formats.limits import check_ppi
        from slapline.formats.manifest import parse_hand, parse_positions
        from slapline.results import InputError
        from slapline.slaps import Declaration

        try:
            check_ppi(self.ppi)
            return Declaration(parse_hand(self.hand), parse_positions(" ".join(self.absent or ())))
        except InputError as error:
            fail(f"{error}.", 2)

    def inputs(self) -> "tuple[Found, Survey]":
        """Each file with its name, and what the manifests say of them."""
        from slapline.inputs.survey import Survey
        from slapline.results import InputError

        try:
            found = self._find_files()
            if not found:
                fail("There are no files under these paths.", 2)
            return found, Survey(found, self.manifest)
        except (InputError, ConnectionError) as error:
            fail(str(error), 2)

    def _find_files(self) -> "Found":
        from slapline.inputs.folders import find_files
        from slapline.output.folder import output_paths

        is_remote = [path.startswith("s3://") for path in self.paths]
        if all(is_remote):
            from slapline.store.bucket_inputs import list_files

            return list_files(self.paths)
        if any(is_remote):
            fail("Give either paths on disk or s3:// addresses. Names are counted from a folder that holds all.", 2)
        for path in self.paths:
            if not (path and Path(path).exists()):
                fail(f"{path!r} does not exist.", 2)
        self._keep_output_off_the_inputs()
        return find_files(map(Path, self.paths), skip=[*output_paths(self.out), *filter(None, [self.manifest])])

    def _keep_output_off_the_inputs(self) -> None:
        """Refuses an output folder in which a user's own folder, such as `transactions`, would be taken for output."""
        from slapline.output.folder import is_output

        given = [Path(path).resolve() for path in self.paths]
        is_new = not is_output(self.out)
        written = {
            "crops": self.crops is not CropFormat.NONE,
            "overlays": self.overlays,
            "transactions": self.transactions or self.type_14,
        }
        for name, is_written in written.items():
            folder = (self.out / name).resolve()
            overwritten = is_written and any(path.is_relative_to(folder) for path in given)
            passed_over = is_new and folder.exists() and not set(folder.parents).isdisjoint(given)
            if overwritten or passed_over:
                fail(f"{self.out / name} is among the inputs, and is where output goes. Choose another --out.", 2)


def takes_run_options(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the fields of `RunOptions` in place of the command's first parameter."""
    shared, (_, *own) = inspect.signature(RunOptions).parameters, inspect.signature(command).parameters.values()

    @wraps(command)
    def run(**options: Any) -> None:
        command(RunOptions(**{name: options.pop(name) for name in shared}), **options)

    parameters = [*shared.values(), *own]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def finish(out: Path, summary: "Summary", survey: "Survey", seconds: float) -> NoReturn:
    """Prints the summary, and exits with 1 if any input failed."""
    from slapline.results import Status

    total = summary.counts.total()
    counts = ", ".join(f"{summary.counts[status]:,} {status}" for status in Status)
    noun = "result" if total == 1 else "results"
    typer.echo(f"{total:,} {noun} in {seconds:.1f} s: {counts}")
    for (status, code), count in sorted(summary.reasons.items(), key=lambda item: (item[0][0], -item[1])):
        typer.echo(f"  {count:>7,} {status}: {code} (first: {summary.first_sources[status, code]})")
    if summary.passed_over:
        typer.echo(f"  {summary.passed_over:>7,} passed over: backs and blank pages (see passed_over.jsonl)")
    typer.echo(f"Written to {out / 'results.jsonl'}")
    for note in survey.notes():
        typer.echo(note, err=True)
    raise typer.Exit(1 if summary.counts[Status.FAILED] else 0)
