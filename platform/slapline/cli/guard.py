"""What every command that needs the platform's servers does when it cannot have them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import typer


def fail(message: str, code: int = 1) -> NoReturn:
    typer.echo(message, err=True)
    raise typer.Exit(code)


@contextmanager
def needing_servers() -> Iterator[None]:
    """Turns wrong settings and silent servers into a line that names the cause."""
    from pydantic import ValidationError
    from sqlalchemy.exc import OperationalError

    from slapline.settings import data_dir
    from slapline.store.objects import StoreDown

    try:
        yield
    except ValidationError as error:
        if error.title != "Settings":
            raise
        problems = {f"SLAPLINE_{str(each['loc'][0]).upper()}": each for each in error.errors()}
        lines = [f"{name}: {each['msg']}." for name, each in problems.items() if each["type"] != "missing"]
        if missing := [name for name, each in problems.items() if each["type"] == "missing"]:
            lines.append(
                f"No instance runs in {data_dir()}. Start one with `slapline up`, or set {', '.join(missing)}."
            )
        fail("\n".join(lines), 2)
    except OperationalError as error:
        fail(f"Postgres does not answer: {str(error.orig).strip()}")
    except StoreDown as error:
        fail(str(error))
