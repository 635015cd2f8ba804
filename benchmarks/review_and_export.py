"""The speed of exports, deletion, the editor and claims, small and ten times larger. Prints Markdown tables.

    python -m benchmarks.review_and_export [--slaps 200] [--rows 100000] [--only exports,editor,claims]

The slaps are synthetic, 1600x1500, four fingers each, and sent as WSQ.
"""

import argparse
import itertools
import statistics
import time
import zipfile
from functools import partial
from typing import Any

from benchmarks import many_rows
from benchmarks.engine import Bench, row, run_parts, table
from benchmarks.whole_platform import connect, cpu_cells, cpu_seconds, distinct_files, megabytes, percentiles, running
from playwright.sync_api import sync_playwright
from sqlalchemy import text

from slapline.client.connection import Connection
from slapline.services.work import leases
from slapline.store.database import transaction
from slapline.store.tables.jobs import Queue, Worker
from tests.batches.filling import blanks, new_batch, send
from tests.conftest import configured, running_servers
from tests.instances import Instance, wait_for
from tests.web.browsing import launch

REVIEWED = 40
_LOOKING_SECONDS = 0.5

# From the key to the frame after the one that shows the next slap.
_ACCEPT = """async () => {
    const [source, frame] = [document.getElementById("source"), () => new Promise(requestAnimationFrame)];
    const [before, started] = [source.textContent, performance.now()];
    document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", bubbles: true }));
    do await frame(); while (source.textContent === before);
    await frame();
    return performance.now() - started;
}"""


def as_admin(instance: Instance) -> Connection:
    instance.env["SLAPLINE_TOKEN"] = instance.run("token", "create", "--agency", "Bureau", "--role", "agency_admin")
    return connect(instance)


def submit(bench: Bench, instance: Instance, size: int) -> int:
    """Gives the batch's id."""
    with zipfile.ZipFile(archive := bench.scratch / "slaps.zip", "w") as writer:
        for name, data in distinct_files(bench, "wsq", size):
            writer.writestr(name, data)
    instance.run("submit", archive, "--out", bench.out, "--crops", "none")
    return int(connect(instance).json("GET", "batches")["items"][0]["id"])


def timed(api: Connection, ask: str, listing: str, body: dict[str, Any]) -> tuple[float, dict[str, Any]]:
    started, path = time.perf_counter(), f"{listing}/{api.json('POST', ask, json=body)['id']}"
    wait_for(lambda: api.json("GET", path)["finished_at"], 7200)
    return time.perf_counter() - started, api.json("GET", path)


def exports(bench: Bench, options: argparse.Namespace) -> None:
    table("Work", "Slaps", "seconds", "slaps/s", "zip, MB", "the worker's peak so far, MB", "CPU ms a slap", "of which")
    for size in (options.slaps, 10 * options.slaps):
        with running(bench) as instance:
            api, batch = as_admin(instance), submit(bench, instance, size)
            for crops in ("none", "png", "wsq", "jp2"):
                before = cpu_seconds(instance)
                seconds, export = timed(api, f"batches/{batch}/exports", "exports", {"crops": crops})
                costs = cpu_cells(cpu_seconds(instance) - before, size)
                zipped = sum(part["size"] for part in export["parts"]) / 1e6
                peak = megabytes([instance.children()["chores"]], "VmHWM")
                row(f"export, {crops}", size, f"{seconds:.1f}", f"{size / seconds:.0f}", f"{zipped:.1f}", peak, *costs)
            seconds, _ = timed(api, "deletions", "deletions", {"batch": batch})
            peak = megabytes([instance.children()["ingest"]], "VmHWM")
            row("deletion of the batch", size, f"{seconds:.1f}", f"{size / seconds:.0f}", "", peak, "", "")


def accepting(instance: Instance, batch: int) -> list[float]:
    with sync_playwright() as playwright, launch(playwright) as browser:
        token = {"Authorization": f"Bearer {instance.env['SLAPLINE_TOKEN']}"}
        page = browser.new_page(viewport={"width": 1366, "height": 768}, extra_http_headers=token)
        page.goto(f"{instance.url}/review/next?batch={batch}")
        page.wait_for_selector("#stage .outline")
        spent = []
        for _ in range(REVIEWED):
            time.sleep(_LOOKING_SECONDS)
            spent.append(page.evaluate(_ACCEPT))
        return spent


def editor(bench: Bench, options: argparse.Namespace) -> None:
    table("Step", "Slaps in the database", "median, ms", "95th percentile")
    for rows in (options.rows, 10 * options.rows):
        with running(bench) as instance, configured(data=instance.data):
            api = as_admin(instance)
            agency = api.json("GET", "me")["agency_id"]
            many_rows.fill_slaps(agency, rows)
            for name, request in {
                "claim the next slap": partial(api.request, "POST", "review/claims", json={}),
                "the same, by reason": partial(api.request, "POST", "review/claims", json={"reason": "cut_off"}),
                "the queue's page": partial(api.request, "GET", "/review"),
                "the dashboard's page": partial(api.request, "GET", "/dashboard"),
            }.items():
                row(name, f"{rows:,}", *percentiles(request, 40))
            api.request("PATCH", f"agencies/{agency}", json={"review_threshold": 1})
            spent = accepting(instance, submit(bench, instance, 2 * REVIEWED))
            slowest = statistics.quantiles(spent, n=20, method="inclusive")[-1]
            row(
                "from Enter to the next slap on screen",
                f"{rows:,}",
                f"{statistics.median(spent):.0f}",
                f"{slowest:.0f}",
            )


def claims(bench: Bench, options: argparse.Namespace) -> None:
    """No worker runs, since the waiting slaps have no images."""
    table("Another agency's waiting slaps", "Claims until a new batch's, at most", "ms a claim", "95th percentile")
    worker = Worker(name="benchmark", abilities=[])
    with running_servers(bench.scratch) as servers:
        for rows in (options.rows, 10 * options.rows):
            with servers.clean_store():
                many_rows.fill_slaps(new_batch("Large").agency_id, rows, waiting=1)
                with transaction() as session:
                    session.execute(text("UPDATE batches SET state = 'active'; UPDATE jobs SET state = 'queued'"))
                claim, counts = partial(leases.claim, Queue.SEGMENT, worker), []
                for number in range(20):
                    send(batch := new_batch("Small"), blanks(10, 10 * number))
                    counts.append(next(n for n in itertools.count(1) if claim().batch_id == batch.id))
                row(f"{rows:,}", max(counts), *percentiles(claim, 40))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--slaps", type=int, default=200)
    parser.add_argument("--rows", type=int, default=100_000)
    run_parts(parser, exports, editor, claims)


if __name__ == "__main__":
    main()
