"""Whether a large upload leaves the page responsive and the web servers' memory flat. Prints a Markdown table.

    python -m benchmarks.browser_upload [--files 20000] [--gigabytes 10]

The files hold no slaps, so that the time is the upload's alone. The archive needs its size in free disk.
"""

import argparse
import tarfile
import tempfile
import time
from pathlib import Path

from benchmarks.engine import row, table
from benchmarks.whole_platform import children, megabytes
from playwright.sync_api import Page, sync_playwright

from tests.instances import Instance
from tests.web.browsing import drop, launch, sign_in

# The browser reports each task that holds the page for 50 ms or more.
WATCH = """new PerformanceObserver((list) => {
    const durations = list.getEntries().map((task) => task.duration);
    sessionStorage.longest = Math.max(sessionStorage.longest, ...durations);
}).observe({entryTypes: ["longtask"]}); sessionStorage.longest = 0"""


def many_files(folder: Path, count: int) -> Path:
    folder.mkdir()
    for number in range(count):
        (folder / f"{number}.wsq").write_bytes(number.to_bytes(4) * 250)
    return folder


def large_archive(path: Path, size: int) -> Path:
    """One entry of zeros, which takes no room here."""
    entry = tarfile.TarInfo("Thumbs.db")
    entry.size = size
    with path.open("wb") as file:
        file.truncate(file.write(entry.tobuf()) + size + tarfile.RECORDSIZE)
    return path


def measure(page: Page, instance: Instance, label: str, path: Path) -> None:
    page.goto(f"{instance.url}/upload")
    page.evaluate(WATCH)
    started = time.perf_counter()
    drop(page, path)
    page.wait_for_url("**/batches/*", timeout=0)
    seconds, longest = time.perf_counter() - started, float(page.evaluate("sessionStorage.longest"))
    peak = megabytes(children(instance.children()["web"]), "VmHWM")
    row(label, f"{seconds:.0f}", f"{longest:.0f}" if longest else "under 50", peak)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--files", type=int, default=20_000)
    parser.add_argument("--gigabytes", type=float, default=10)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Instance(scratch) as instance, sync_playwright() as playwright:
        page = launch(playwright).new_page()
        sign_in(page, instance)
        table("Dropped on the page", "seconds", "the page's longest task, ms", "largest web process's peak, MB")
        for count in (options.files // 10, options.files):
            measure(page, instance, f"{count:,} files of 1 kB", many_files(Path(scratch, f"{count}"), count))
        for size in (options.gigabytes / 10, options.gigabytes):
            measure(page, instance, f"{size:g} GB archive", large_archive(Path(scratch, "large.tar"), int(size * 1e9)))


if __name__ == "__main__":
    main()
