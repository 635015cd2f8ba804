"""`slapline synth`."""

from pathlib import Path
from typing import Annotated

import typer

from slapline.cli.annotated import plain_errors, progress_bar

app = typer.Typer()


@app.command()
def synth(
    out: Annotated[Path, typer.Option(file_okay=False, help="The folder for the images and labels.json.")],
    count: Annotated[int, typer.Option(min=1, max=1_000_000)] = 100,
    seed: Annotated[int, typer.Option(min=0, max=1_000_000, help="Two seeds share no slap.")] = 0,
    prints: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="Upright single prints to use as texture.")
    ] = None,
    plain: Annotated[bool, typer.Option("--plain", help="Only hands with all fingers whole and well printed.")] = False,
    ppi: Annotated[int, typer.Option(min=250, max=1000)] = 500,
    jobs: Annotated[int | None, typer.Option(min=1, max=1024, help="Processes. By default, one for each core.")] = None,
) -> None:
    """Draw synthetic slaps with exact boxes."""
    from slapline.synthesis.folder import write_slaps
    from slapline.synthesis.prints import read_prints

    with plain_errors(), progress_bar("Drawing") as show:
        textures = read_prints(prints) if prints else []
        write_slaps(out, count, seed, prints=textures, plain=plain, ppi=ppi, jobs=jobs, on_progress=show)
    typer.echo(f"Wrote {count} slaps to {out}.")
