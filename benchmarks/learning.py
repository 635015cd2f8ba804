"""The speed of dataset snapshots, imports, evaluations and annotation exports, small and ten times larger.

    python -m benchmarks.learning [--slaps 50] [--rows 12500] [--only snapshots,slaps]

The slaps are synthetic, each of another subject, so an evaluation of the bundled model has no matching to do.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from benchmarks import many_rows
from benchmarks.engine import row, table
from benchmarks.retraining import as_admin, finished, import_batch, uploaded
from sqlalchemy import text

from slapline.client.connection import Connection
from slapline.store.database import engine, transaction
from tests.conftest import configured
from tests.instances import Instance


@contextmanager
def platform() -> Iterator[tuple[Instance, Connection]]:
    with tempfile.TemporaryDirectory() as folder, Instance(folder, "--workers", "1") as instance:
        yield instance, as_admin(instance)


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def snapshots(options: argparse.Namespace) -> None:
    table("Confirmed slaps", "Snapshot, s", "ms a slap")
    for rows in (options.rows, 10 * options.rows):
        with platform() as (instance, api):
            with configured(data=instance.data):
                many_rows.fill_slaps(api.json("GET", "me")["agency_id"], rows)
                with transaction() as session:
                    session.execute(text("UPDATE slaps SET reviewed_at = now() WHERE status = 'ok'; ANALYZE slaps"))
                engine().dispose()
            seconds, dataset = timed(partial(api.json, "POST", "datasets", json={"name": "All"}))
            row(f"{dataset['slaps']:,}", f"{seconds:.2f}", f"{1000 * seconds / dataset['slaps']:.3f}")


def evaluate(api: Connection, batch: int) -> None:
    dataset = api.json("POST", "datasets", json={"name": "Batch", "batch": batch})["id"]
    finished(api, f"evaluations/{api.json('POST', 'evaluations', json={'dataset': dataset, 'part': None})['id']}")


def export(api: Connection, batch: int) -> None:
    for _ in api.request("GET", f"annotations?format=coco&batch={batch}", preload_content=False).stream():
        pass


def slaps(options: argparse.Namespace) -> None:
    table("Slaps", "Import, s", "Evaluation, s", "COCO export, s")
    with platform() as (_, api):
        # The first round only loads the workers' modules.
        for size in (2, options.slaps, 10 * options.slaps):
            batch = uploaded(api, f"{size} slaps", range(1000 * size, 1001 * size), faulty=False)
            seconds = [timed(partial(step, api, batch))[0] for step in (import_batch, evaluate, export)]
            if size > 2:
                row(size, *(f"{each:.1f}" for each in seconds))


def main() -> None:
    parts = {part.__name__: part for part in (snapshots, slaps)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--slaps", type=int, default=50)
    parser.add_argument("--rows", type=int, default=12_500, help="stored slaps, of which about 3 in 4 are confirmed")
    parser.add_argument("--only", default=",".join(parts))
    options = parser.parse_args()
    for name in options.only.split(","):
        parts[name](options)


if __name__ == "__main__":
    main()
