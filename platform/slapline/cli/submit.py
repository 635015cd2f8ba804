"""`slapline submit`: files to boxes and crops, by way of a server."""

import os
import time
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from slapline.cli.guard import fail
from slapline.cli.runs import RunOptions, finish, takes_run_options

if TYPE_CHECKING:
    from rich.progress import Progress

    from slapline.client.connection import Connection

app = typer.Typer()

_LONGEST_NAME = 200


@app.command()
@takes_run_options
def submit(
    run: RunOptions,
    model: Annotated[str | None, typer.Option(help="A model on the server.", show_default="the one in service")] = None,
    name: Annotated[str | None, typer.Option(help="The batch's name.", show_default="the first path's")] = None,
    jobs: Annotated[int, typer.Option(min=1, max=16, help="How many requests to make at once.")] = 2,
    url: Annotated[str, typer.Option(envvar="SLAPLINE_URL", help="The server's address.")] = "",
) -> None:
    """Send slaps to a server, wait, and write what `segment` writes.

    The token is read from SLAPLINE_TOKEN. After an interruption, the same command goes on where it stopped.
    """
    started = time.monotonic()
    from slapline.client.connection import ApiError
    from slapline.client.journal import Journal
    from slapline.client.submission import Submission, agency_sender
    from slapline.formats.names import clean_name
    from slapline.inputs.signature import signature
    from slapline.output.folder import locked
    from slapline.results import InputError

    bar = _progress_bar()
    connection = _connect(url, jobs, bar)
    declared, out = run.declared(), run.out
    options = {
        "hand": declared.hand,
        "absent": sorted(declared.absent),
        "ppi": run.ppi,
        "quality": run.nfiq2,
        "model": model,
        "name": name or clean_name(Path(run.paths[0]).resolve().name)[:_LONGEST_NAME],
    }
    found, survey = run.inputs()
    signed = signature((url, options), found, run.manifest)
    submission = None
    try:
        with closing(connection), locked(out), bar:
            output = run.output(agency_sender(connection))
            journal = Journal(out, signed)
            submission = Submission(connection, bar, journal, found, survey, options)
            bar.console.print(f"Batch {connection.url}/batches/{submission.batch_id}")
            submission.send()
            summary = submission.collect(out, output, declared, run.ppi)
            journal.remove()
    except InputError as error:
        fail(str(error), 2)
    except ApiError as error:
        if submission is None:
            fail(str(error), 2)
        fail(f"{error} The same command will go on where this one stopped.")
    except ConnectionError as error:
        fail(f"{error} The same command will go on where this one stopped.")
    except OSError as error:
        fail(f"The output cannot be written: {error}")
    finish(out, summary, survey, time.monotonic() - started)


def _progress_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    return Progress(console=console, disable=not console.is_terminal, transient=True, refresh_per_second=4)


def _connect(url: str, parallel_requests: int, bar: "Progress") -> "Connection":
    from slapline.client.connection import Connection

    # Not an option, since other users can read a command line.
    token = os.environ.get("SLAPLINE_TOKEN", "").strip()
    if not url.strip().startswith(("http://", "https://")):
        fail("Set SLAPLINE_URL to the server's address, such as http://127.0.0.1:8000.", 2)
    if not (token and token.isascii() and token.isprintable()):
        fail("Set SLAPLINE_TOKEN to a token from the API tokens page, or from `slapline token create`.", 2)
    return Connection(url.strip(), token, parallel_requests, on_retry=lru_cache(maxsize=1)(bar.console.print))
