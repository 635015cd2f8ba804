"""`slapline train`, `slapline cross-validate` and `slapline recipe`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from slapline.cli.annotated import FolderArgument, FormatOption, ManifestOption
from slapline.cli.guard import fail, plain_errors
from slapline.cli.progress import progress_bar

if TYPE_CHECKING:
    from slapline.annotations.folder import AnnotatedFolder
    from slapline.models.bundle import Bundle

app = typer.Typer()

RecipeOption = Annotated[str, typer.Option(help="crfseg-lite, crfseg, crfseg-lean, cfseg, or a TOML file.")]
MinutesOption = Annotated[float | None, typer.Option(min=0.01, max=1e6, help="By default the recipe sets the length.")]
StartOption = Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="A model to fine-tune.")]
SeedOption = Annotated[int, typer.Option(min=0, max=2**31)]


@app.command()
def train(
    dir: FolderArgument,
    out: Annotated[Path, typer.Option(dir_okay=False, help="The model file to write.")],
    recipe: RecipeOption = "crfseg-lite",
    minutes: MinutesOption = None,
    start: StartOption = None,
    prints: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="Single prints as texture for synthetic slaps.")
    ] = None,
    hold_out: Annotated[bool, typer.Option(help="Keep a fifth of the subjects back to evaluate on.")] = True,
    seed: SeedOption = 0,
    format: FormatOption = None,
    manifest: ManifestOption = None,
) -> None:
    """Train a model. Run it again to resume after an interruption."""
    from slapline.annotations.exchange import read_folder
    from slapline.annotations.folder import AnnotatedFolder
    from slapline.training.splits import Part, part

    with plain_errors():
        folder = read_folder(dir, format, manifest) if any(dir.iterdir()) else AnnotatedFolder(dir, [])
        chosen = folder.where(lambda slap: not slap.unboxed and not (hold_out and part(slap.person) is not Part.TRAIN))
        if folder and not chosen:
            fail("No slap is left to train on: each lacks boxes or is held out. --no-hold-out uses all subjects.", 2)
        typer.echo(f"Training on {len(chosen)} of the folder's {len(folder)} slaps.")
        bundle = _train(chosen, recipe, out, minutes, start, seed, prints)
    typer.echo(f"Wrote {bundle.name} to {out}.")


@app.command()
def cross_validate(
    dir: FolderArgument,
    out: Annotated[Path, typer.Option(file_okay=False, help="The folder for each fold's model and folds.json.")],
    folds: Annotated[int, typer.Option(min=2, max=100)] = 10,
    recipe: RecipeOption = "crfseg-lite",
    minutes: MinutesOption = None,
    start: StartOption = None,
    seed: SeedOption = 0,
    format: FormatOption = None,
    manifest: ManifestOption = None,
) -> None:
    """Train once for each fold of subjects, score on that fold, and give the mean and deviation."""
    from slapline.annotations.exchange import read_folder
    from slapline.evaluation.folds import summarise
    from slapline.evaluation.report import FIGURES, FORMAT
    from slapline.evaluation.scoring import score
    from slapline.models.bundle import Bundle
    from slapline.models.loading import load_detector
    from slapline.training.folders import unseen
    from slapline.training.splits import k_folds

    scores = []
    with plain_errors():
        folder = read_folder(dir, format, manifest)
        new_to_start = unseen(folder, [Bundle.read(start)] if start else [])
        for number, (training, test) in enumerate(k_folds(folder, folds, new_to_start), 1):
            model = out / f"fold-{number}.zip"
            _train(training, recipe, model, minutes, start, seed)
            with progress_bar(f"Scoring fold {number}") as show:
                scores.append(score(test, load_detector(model), on_progress=show))
        summary = summarise(scores)
        (out / "folds.json").write_text(json.dumps({"format": FORMAT, "summary": summary, "folds": scores}))
    for key, label in FIGURES.items():
        if key in summary:
            deviation = summary[key]["deviation"]
            typer.echo(f"{label:<30}{summary[key]['mean']:7.1f}" + ("" if deviation is None else f" ± {deviation:.1f}"))


@app.command(name="recipe")
def print_recipe(name: Annotated[str, typer.Argument(help="crfseg-lite, crfseg, crfseg-lean or cfseg.")]) -> None:
    """Print a built-in recipe, to save and change."""
    from slapline.training.recipe import recipe_text

    with plain_errors():
        typer.echo(recipe_text(name), nl=False)


def _train(
    folder: "AnnotatedFolder",
    recipe: str,
    out: Path,
    minutes: float | None,
    start: Path | None,
    seed: int,
    prints: Path | None = None,
) -> "Bundle":
    from slapline.models.bundle import Bundle
    from slapline.training.folders import train_on_folder
    from slapline.training.recipe import load_recipe

    settings, first = load_recipe(recipe), Bundle.read(start) if start else None
    if prints:
        if "prints" not in settings:
            fail("--prints is for crfseg-lite. For other models, train on slaps from `slapline synth --prints`.", 2)
        settings["prints"] = str(prints)
    with progress_bar(f"Training {out.name}") as show:
        return train_on_folder(
            folder,
            settings,
            out,
            minutes=minutes,
            start=first,
            seed=seed,
            on_progress=lambda now: show(now.done, f"step {now.step}, loss {sum(now.losses.values()):.3f}"),
        )
