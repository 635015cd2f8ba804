"""`slapline train-matcher`."""

from pathlib import Path
from typing import Annotated

import typer

from slapline.cli.guard import fail, plain_errors
from slapline.cli.progress import progress_bar

app = typer.Typer()


@app.command()
def train_matcher(
    prints: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="A folder of single prints.")],
    out: Annotated[Path, typer.Option(dir_okay=False, help="The matcher file to write.")],
    steps: Annotated[int, typer.Option(min=1, max=10_000_000)] = 8000,
    seed: Annotated[int, typer.Option(min=0, max=2**31)] = 0,
    start: Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="A matcher to train further.")] = None,
) -> None:
    """Train the matcher of the sequence check. Run it again to resume after an interruption."""
    from slapline.models.bundle import Bundle
    from slapline.training.dispatch import missing

    with plain_errors(), progress_bar(f"Training {out.name}") as show:
        if package := missing("matcher"):
            fail(f"Training the matcher needs {package}: install slapline[train].", 2)
        from slapline.training.matcher import loop

        bundle = loop.train_matcher(
            prints,
            out,
            steps,
            seed,
            lambda now: show(now.done, f"step {now.step}, loss {sum(now.losses.values()):.3f}"),
            Bundle.read(start) if start else None,
        )
    typer.echo(f"Wrote {bundle.name} to {out}.")
