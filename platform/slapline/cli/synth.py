"""`slapline synth`."""

from pathlib import Path
from typing import Annotated

import typer

from slapline.cli.guard import fail, plain_errors
from slapline.cli.progress import progress_bar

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
    cards: Annotated[bool, typer.Option("--cards", help="Scans of whole ten-print cards, and cards.jsonl.")] = False,
    ppi: Annotated[int | None, typer.Option(min=250, max=1000, show_default="500; for cards, 300 to 1000")] = None,
    tenprints: Annotated[bool, typer.Option("--tenprints", help="Whole tenprints, as transactions.")] = False,
    faults: Annotated[float, typer.Option(min=0, max=1, help="The share of tenprints with a planted fault.")] = 0.25,
    jobs: Annotated[int | None, typer.Option(min=1, max=1024, help="Processes. By default, one for each core.")] = None,
) -> None:
    """Draw synthetic slaps or cards with exact boxes, or tenprints with known faults."""
    from slapline.slaps import STANDARD_PPI
    from slapline.synthesis.folder import write_cards, write_slaps, write_tenprints
    from slapline.synthesis.prints import read_prints

    if cards and prints:
        fail("A card shows each finger twice, so its ridges are grown. Leave out --prints.", 2)
    if tenprints and (cards or prints or ppi not in (None, STANDARD_PPI)):
        fail("Tenprints are transactions at 500 ppi, with grown ridges. Leave out --cards, --prints and --ppi.", 2)
    with plain_errors(), progress_bar("Drawing") as show:
        if tenprints:
            drawn = "tenprints"
            write_tenprints(out, count, seed, faulty_share=faults, plain=plain, jobs=jobs, on_progress=show)
        elif cards:
            drawn = "cards"
            write_cards(out, count, seed, plain=plain, ppi=ppi, jobs=jobs, on_progress=show)
        else:
            drawn = "slaps"
            textures = read_prints(prints) if prints else []
            ppi = ppi or STANDARD_PPI
            write_slaps(out, count, seed, prints=textures, plain=plain, ppi=ppi, jobs=jobs, on_progress=show)
    typer.echo(f"Wrote {count} {drawn} to {out}.")
