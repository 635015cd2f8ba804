"""What `slapline segment` and `slapline submit` share: their options and their summary."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from slapline.cli.guard import fail

if TYPE_CHECKING:
    from slapline.formats.output import OutputFolder
    from slapline.slaps import Declaration


class Crops(StrEnum):
    PNG = "png"
    WSQ = "wsq"
    JP2 = "jp2"
    NONE = "none"


PathsArgument = Annotated[
    list[Path], typer.Argument(exists=True, readable=False, help="Images, transactions, archives and folders.")
]
OutOption = Annotated[Path, typer.Option(file_okay=False, help="The folder for the results and the crops.")]
CropsOption = Annotated[Crops, typer.Option(case_sensitive=False, help="The crops' format. WSQ is lossy.")]
HandOption = Annotated[
    str, typer.Option(metavar="right|left|thumbs", show_default=False, help="The hand of every slap, if it is known.")
]
AbsentOption = Annotated[
    list[str] | None, typer.Option(metavar="POSITIONS", help="Fingers that are known to be absent, such as 4,5.")
]
# The range repeats `limits.PPI_RANGE`, whose import would slow `--help` down.
PpiOption = Annotated[int | None, typer.Option(min=250, max=4000, help="The resolution, whatever the files say.")]
ManifestOption = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, help="A CSV file: file, subject, age_group, hand, absent."),
]
OverlaysOption = Annotated[bool, typer.Option("--overlays", help="Also draw each slap with its boxes.")]
TransactionsOption = Annotated[
    bool, typer.Option("--transactions", help="Also write ANSI/NIST files back, with their boxes.")
]
Nfiq2Option = Annotated[bool, typer.Option("--nfiq2", help="Also score each finger's quality with NFIQ 2.")]


def declaration(hand: str, absent: list[str] | None) -> "Declaration":
    """Of `--hand` and `--absent`."""
    from slapline.formats.manifest import parse_hand, parse_positions
    from slapline.results import InputError
    from slapline.slaps import Declaration

    try:
        return Declaration(parse_hand(hand), parse_positions(" ".join(absent or ())))
    except InputError as error:
        fail(f"{error}.", 2)


def print_summary(output: "OutputFolder", seconds: float) -> None:
    from slapline.results import Status

    total = output.counts.total()
    counts = ", ".join(f"{output.counts[status]:,} {status}" for status in Status)
    typer.echo(f"{total:,} result{'s' * (total != 1)} in {seconds:.1f} s: {counts}")
    for (status, code), count in sorted(output.reasons.items(), key=lambda item: (item[0][0], -item[1])):
        typer.echo(f"  {count:>7,} {status}: {code} (first: {output.first_sources[status, code]})")
    typer.echo(f"Written to {output.folder / 'results.jsonl'}")
