"""The time of every page and list with a million tenprints in the database. Prints a Markdown table.

    python -m benchmarks.million FOLDER [--tenprints 1000000] [--times 5] [--only TEXT]

The first run fills a database in FOLDER, which takes some minutes and 10 GB. Later runs migrate and reuse it. Requests
go to the web application in this process, and Postgres has the settings of `slapline up`.
"""

import argparse
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks import many_rows
from benchmarks.engine import row, table
from flask.testing import FlaskClient
from sqlalchemy import func, select

from slapline.local import process
from slapline.local.servers import minio_server, postgres_server, redis_server
from slapline.store import objects, schema
from slapline.store.database import transaction
from slapline.store.tables.accounts import Agency
from slapline.store.tables.batches import Batch
from slapline.store.tables.tenprints import StoredTenprint
from slapline_web.app import create_app
from tests.instances import configured
from tests.web import site

TARGET_MS = 200
_SECRET = "the-database-holds-only-made-up-rows"


@contextmanager
def database(folder: Path) -> Iterator[None]:
    """Run the servers on the data in `folder`, and point this process at them."""
    folder.mkdir(parents=True, exist_ok=True)
    postgres, redis, minio = (make(folder, _SECRET) for make in (postgres_server, redis_server, minio_server))
    # These two speed up the filling alone.
    postgres.process.command = [*postgres.process.command, "--fsync=off", "--full-page-writes=off"]
    processes = [postgres.process, redis.process, minio.process]
    try:
        process.start(processes)
        with configured(database_url=postgres.url, redis_url=redis.url, s3_url=minio.url, secret_key=_SECRET):
            schema.migrate()
            objects.create_bucket()
            yield
    finally:
        process.stop(processes)


def bureau_paths(large: int, count: int) -> list[str]:
    """The large agency's pages and lists, with the filters that find much, little and nothing."""
    late = int(count * 0.79) // 100 * 100 + 42
    slap, day = 4 * late, late // 1000
    last_year = datetime.now(UTC).date() - timedelta(days=300)
    slap_filters = (
        *("", f"after={slap}", "status=review", "status=pending", "reason=cut_off", "reason=too_dark", "hand=thumbs"),
        *(f"subject=S{late}", f"subject=S{many_rows.FREQUENT_SUBJECT}", f"search=S{late}", "search=S79"),
        *(f"search=day-{day}/", f"search=region-3/day-{day}/", "search=day-2", "search=y-2", "search=nowhere"),
        *("search=z", "search=a-", "search=ab", "search=wsq&hand=thumbs", "search=day-2&status=failed"),
        *("search=day-2&reason=cut_off", "search=region-1&status=pending"),
    )
    file_filters = ("", f"after={slap}", "outcome=failed", "duplicates=true", "without_row=true", "in_doubt=true")
    queue_filters = (
        *("", "after=0.9_1", f"batch={large}", f"batch={large - 1}", f"batch={large}&after=0.9_1"),
        *("reason=cut_off", "reason=cut_off&after=0.9_1", "reason=too_dark", "reason=out_of_sequence"),
        *("reason=no_match", "reason=new_capture"),
    )
    audit_filters = (
        *("", "action=deletion", "action=promotion", "actor=examiner7", "actor=examiner7&action=deletion"),
        *("address=127.0.0.2", f"target=slap:{slap}", f"until={last_year}", f"since={last_year}&until={last_year}"),
    )
    subject_searches = ("", f"search={late}", "search=S12", "search=123", "search=7", "search=z", "search=nowhere")
    deletion_scopes = (
        *(f"slap={slap}", f"tenprint={late}", f"subject=S{late}", f"subject=S{many_rows.FREQUENT_SUBJECT}"),
        *(f"subject=S{late + 1}", f"batch={large - 1}", f"batch={large}"),
    )
    on_both = (
        *("batches", f"batches/{large}", f"batches/{large - 1}", f"slaps/{slap}", f"tenprints/{late}"),
        *(f"batches/{large}/{tab}" for tab in ("files", "manifests", "missing")),
        *(f"subjects/{late}", f"subjects/{many_rows.FREQUENT_SUBJECT}"),
        *(f"subjects?{query}" for query in subject_searches),
        *(f"audit?{query}" for query in audit_filters),
        *("dashboard", "exports", "deletions", "datasets", "models", "models/tuned-2", "runs", "evaluations"),
        *("schedules", "agencies", "tokens", "webhooks", "webhooks/1", "forms"),
    )
    pages = (
        *("upload", "storage", "agency", "metrics", "runs/new", "evaluations/new", "evaluations/tenprints"),
        *(f"batches/{large}?{query}" for query in ("status=failed", "search=day-2")),
        *(f"batches/{large}/export", f"slaps/{slap}/edit", f"tenprints/{late}/review"),
        *(f"review?{query}" for query in queue_filters),
        *(f"deletions/new?{query}" for query in deletion_scopes),
    )
    lists = (
        *(f"batches/{large}/slaps?{query}" for query in slap_filters),
        *(f"batches/{large}/files?{query}" for query in file_filters),
        *(f"batches/{large}/tenprints?{query}" for query in ("", f"after={late}")),
        *(f"batches/{large}/passed-over", "webhooks/1/messages", "sources"),
        *(f"review/queue?{query}" for query in queue_filters),
    )
    in_api = [path for path in on_both if path != "webhooks/1"]
    return [*(f"/{path}" for path in (*on_both, *pages)), *(f"/api/v1/{path}" for path in (*in_api, *lists))]


COUNTY_PATHS = ("/batches", "/subjects", "/subjects?search=S12", "/review", "/audit", "/dashboard", "/deletions")
"""A small agency's, whose rows are the oldest."""


def requests(tenprints: int) -> list[tuple[str, FlaskClient, str]]:
    """A label, a signed-in client and a path for each request. The database is filled if it is empty."""
    with transaction() as session:
        is_empty = session.scalar(select(Batch.id).limit(1)) is None
    if is_empty:
        many_rows.add_models(many_rows.fill(site.new_agency("Bureau"), tenprints))
    with transaction() as session:
        agencies = dict(session.execute(select(Agency.name, Agency.id)).all())
        large = session.scalars(select(func.max(Batch.id))).one()
        count = session.scalars(select(func.max(StoredTenprint.id))).one()
    app = create_app()
    bureau = site.bearer(app, site.new_token(agencies["Bureau"], "platform_admin"))
    county = site.bearer(app, site.new_token(agencies["County"], "agency_admin"))
    found = [(f"`{path.removesuffix('?')}`", bureau, path) for path in bureau_paths(large, count)]
    return found + [(f"`{path}` of a small agency", county, path) for path in COUNTY_PATHS]


def milliseconds(client: FlaskClient, path: str) -> float:
    started = time.perf_counter()
    answer = client.get(path, follow_redirects=True)
    spent = time.perf_counter() - started
    if answer.status_code != 200:
        raise RuntimeError(f"{path} answered {answer.status_code}: {answer.text[:300]}")
    return 1000 * spent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tenprints", type=int, default=1_000_000)
    parser.add_argument("--times", type=int, default=5, help="requests of each path, after the first")
    parser.add_argument("--only", default="", help="time only the paths that hold this text")
    options = parser.parse_args()
    medians = {}
    with database(options.folder):
        chosen = [request for request in requests(options.tenprints) if options.only in request[0]]
        table("Request", "first, ms", "median of the next", "their slowest")
        for label, client, path in chosen:
            first, *others = (milliseconds(client, path) for _ in range(1 + options.times))
            medians[label] = statistics.median(others)
            row(label, f"{first:.0f}", f"{medians[label]:.0f}", f"{max(others):.0f}")
    slow = [label for label, median in medians.items() if median > TARGET_MS]
    print(f"\n{len(medians)} requests, with a median of {statistics.median(medians.values()):.0f} ms", end=" ")
    print(f"and at most {max(medians.values()):.0f} ms. Over {TARGET_MS} ms: {', '.join(slow) or 'none'}.")


if __name__ == "__main__":
    main()
