"""`slapline convert`."""

from pathlib import Path
from typing import Annotated

import typer

from slapline.cli.annotated import FolderArgument, Format, FormatOption, ManifestOption
from slapline.cli.guard import fail, plain_errors

app = typer.Typer()


@app.command()
def convert(
    dir: FolderArgument,
    to: Annotated[Format, typer.Option(help="The format to write.")],
    out: Annotated[Path, typer.Option(file_okay=False, help="A new or empty folder.")],
    format: FormatOption = None,
    manifest: ManifestOption = None,
) -> None:
    """Copy annotated slaps into another annotation format."""
    from slapline.annotations.exchange import export, read_folder

    if out.exists() and any(out.iterdir()):
        fail(f"{out} is not empty.", 2)
    with plain_errors():
        folder = read_folder(dir, format, manifest)
        export(folder, out, to)
    typer.echo(f"Wrote {len(folder)} slaps as {to} to {out}.")
