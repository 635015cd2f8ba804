"""`slapline check`, `backup`, `backup-key` and `restore`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from slapline.cli.guard import SECRET_KEY_ADVICE, fail, needing_servers, plain_errors

app = typer.Typer()

PANEL = "Looking after the data"


@app.command(rich_help_panel=PANEL)
def check() -> None:
    """Compare the database with the bucket. Prints each problem, and exits with 1 if there is any."""
    from slapline.services.operations.consistency import problems
    from slapline.store import revisions

    count = 0
    with needing_servers():
        revisions.require_current()
        for problem in problems():
            typer.echo(f"{problem.kind}: {problem.subject}")
            count += 1
    if count:
        fail(f"Problems found: {count:,}.")
    typer.echo("The database and the bucket agree.")


@app.command(rich_help_panel=PANEL)
def backup(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder, or that of an interrupted backup.")],
    encrypt_to: Annotated[
        list[str] | None,
        typer.Option(metavar="PUBLIC_KEY", help="Encrypt for this key, which `backup-key` prints. May be repeated."),
    ] = None,
) -> None:
    """Copy the database and the bucket into a folder, while the platform runs."""
    from slapline.services.operations.backups import back_up

    with _copying() as on_object:
        copied = back_up(folder, on_object, encrypt_to or [])
    typer.echo(f"Backed up the database and {copied.objects:,} objects into {folder}.")
    if copied.missing:
        fail("\n".join(["The backup lacks these objects, because the bucket does:", *copied.missing]))
    if copied.unreadable_secrets:
        fail(f"The backup lacks the key of {copied.unreadable_secrets:,} stored secrets. {SECRET_KEY_ADVICE}")


@app.command(rich_help_panel=PANEL)
def backup_key(file: Annotated[Path, typer.Argument(help="A new file for the secret key.")]) -> None:
    """Make a key pair for encrypted backups. Prints the public key."""
    from slapline.services.operations.encryption import make_key

    try:
        typer.echo(make_key(file))
    except OSError as error:
        fail(f"Cannot create {file}: {error.strerror}.")


@app.command(rich_help_panel=PANEL)
def restore(
    folder: Annotated[Path, typer.Argument(help="A folder that `slapline backup` wrote.")],
    key: Annotated[Path | None, typer.Option(help="The secret key's file, if the backup is encrypted.")] = None,
) -> None:
    """Restore a backup into a new instance, and check it."""
    from slapline.services.operations import backups

    with _copying() as on_object:
        copied = backups.restore(folder, on_object, key)
    typer.echo(f"Restored the database and {copied.objects:,} objects.")
    if copied.unreadable_secrets:
        typer.echo(f"{copied.unreadable_secrets:,} stored secrets cannot be decrypted. {SECRET_KEY_ADVICE}", err=True)
    check()


@contextmanager
def _copying() -> Iterator[Callable[[], None]]:
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn

    progress = Progress(SpinnerColumn(), "{task.completed:,} objects", console=Console(stderr=True), transient=True)
    task = progress.add_task("", total=None)
    with plain_errors(), needing_servers(), progress:
        yield lambda: progress.advance(task)
