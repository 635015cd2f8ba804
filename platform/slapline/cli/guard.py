"""How a command fails, and what one that needs the platform's servers does when it cannot have them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import typer

SECRET_KEY_ADVICE = (
    "Set SLAPLINE_SECRET_KEY as on the web servers. If it has changed, set SLAPLINE_OLD_SECRET_KEY to the earlier one."
)


def fail(message: str, code: int = 1) -> NoReturn:
    typer.echo(message, err=True)
    raise typer.Exit(code)


@contextmanager
def needing_servers() -> Iterator[None]:
    """Turns wrong settings, and servers that are silent or refuse us, into a line that names the cause."""
    import psycopg2
    from pydantic import ValidationError
    from redis import RedisError
    from sqlalchemy.exc import DBAPIError

    from slapline.settings import data_dir
    from slapline.store.objects import StoreDown
    from slapline.store.revisions import WrongRevision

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
    except (DBAPIError, psycopg2.Error) as error:  # COPY goes past SQLAlchemy
        fail(f"Postgres: {str(getattr(error, 'orig', error)).strip()}")
    except RedisError as error:
        fail(f"Redis: {error}")
    except StoreDown as error:
        # urllib3's reason tells a closed port from a certificate that is not trusted.
        fail(f"{error} {getattr(error.__cause__, 'reason', '')}".strip())
    except WrongRevision as error:
        fail(str(error))


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn bad input, and a file that cannot be read or written, into a line that names the cause."""
    from slapline.results import InputError

    try:
        yield
    except InputError as error:
        fail(str(error), 2)
    except OSError as error:
        fail(str(error))
