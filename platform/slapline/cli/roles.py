"""`slapline up`, and a command for each role that it starts, for platforms that span machines."""

from typing import Annotated

import typer

from slapline.cli.guard import SECRET_KEY_ADVICE, fail, needing_servers

app = typer.Typer()

PANEL = "Running the platform"
Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=1, max=65535)]


@app.command(rich_help_panel=PANEL)
def up(
    port: Port = 8000,
    host: Host = "127.0.0.1",
    workers: Annotated[int | None, typer.Option(min=0, help="Segment workers.", show_default="one per core")] = None,
) -> None:
    """Run the whole platform on this machine, with its state in $SLAPLINE_DATA."""
    from slapline.local import StartError
    from slapline.local.up import run

    with needing_servers():
        try:
            run(host, port, workers, typer.echo)
        except StartError as error:
            fail(str(error))


@app.command(rich_help_panel=PANEL)
def migrate() -> None:
    """Create or upgrade the database's tables, and create the bucket."""
    from slapline.store import encrypted, objects, schema
    from slapline.store.database import transaction

    with needing_servers():
        schema.migrate()
        objects.create_bucket()
        with transaction() as session:
            unreadable = encrypted.count_unreadable(session.connection())
    if unreadable:
        typer.echo(f"{unreadable:,} stored secrets cannot be decrypted. {SECRET_KEY_ADVICE}", err=True)


@app.command(rich_help_panel=PANEL)
def web(
    port: Port = 8000,
    host: Host = "127.0.0.1",
    processes: Annotated[int, typer.Option(min=1, help="Each serves 128 requests at a time.")] = 2,
) -> None:
    """Serve the pages and the API."""
    from slapline.settings import settings
    from slapline_web.server import serve

    _check_database()
    if settings().secret_key is None:
        fail("Set SLAPLINE_SECRET_KEY to a long random text, the same for every role.", 2)
    serve(host, port, processes)


@app.command(rich_help_panel=PANEL)
def worker(
    queues: Annotated[list[str], typer.Argument(help="Any of ingest, segment, chores, train and evaluate.")],
    processes: Annotated[int, typer.Option(min=1, help="Segment workers that share this machine's GPU.")] = 1,
) -> None:
    """Take jobs from the given queues, one at a time in each process."""
    from slapline.store.tables.jobs import Queue

    if unknown := set(queues) - set(Queue):
        raise typer.BadParameter(f"{', '.join(sorted(unknown))}: the queues are {', '.join(Queue)}.")
    if processes > 1 and set(queues) != {Queue.SEGMENT}:
        raise typer.BadParameter("--processes is for the segment queue alone.")
    _check_database()
    if processes > 1:
        from slapline_workers import team

        ended_well = team.serve(queues, processes)
    else:
        from slapline_workers.worker import serve

        ended_well = serve(queues)
    if not ended_well:
        fail("The worker stopped, because its model no longer runs. A new process may succeed.")


@app.command(rich_help_panel=PANEL)
def scheduler() -> None:
    """Requeue abandoned jobs, fire schedules and clean up. Several may run at once."""
    from slapline_workers.scheduler import serve

    _check_database()
    serve()


def _check_database() -> None:
    """Refuse a database of another release. One that is down is no reason not to start, since roles wait for it."""
    from sqlalchemy.exc import OperationalError

    from slapline.store import revisions

    with needing_servers():
        try:
            revisions.require_current()
        except OperationalError as error:
            typer.echo(f"Starting without Postgres: {str(error.orig).strip()}", err=True)
