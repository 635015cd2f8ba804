"""The speed of the whole platform, as `slapline up` runs it. Prints Markdown tables.

    python -m benchmarks.whole_platform [--slaps 5000] [--memory-slaps 50000]
                                        [--only throughput,latency,memory] [--formats png,wsq]

Throughput runs from the start of `slapline submit --crops none` to its end, beside nfseg (from PATH) on all cores.
Every file has other bytes, so that none takes over a duplicate's result.
"""

import argparse
import os
import re
import shutil
import statistics
import tempfile
import time
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path

from benchmarks.engine import DISTINCT, Bench, row, run_parts, table

from slapline.client.connection import Connection
from tests.instances import Instance

_numbers = count()


@contextmanager
def running(bench: Bench) -> Iterator[Instance]:
    with tempfile.TemporaryDirectory(dir=bench.scratch) as folder, Instance(folder) as instance:
        instance.run("agency", "create", "Bureau")
        instance.env["SLAPLINE_TOKEN"] = instance.run("token", "create", "--agency", "Bureau")
        yield instance


def connect(instance: Instance) -> Connection:
    return Connection(instance.url, instance.env["SLAPLINE_TOKEN"], 1, print)


def distinct_files(bench: Bench, extension: str, size: int) -> Iterator[tuple[str, bytes]]:
    """Readers pass over the number that follows each image's end."""
    originals = [(path.name, path.read_bytes()) for path in sorted(bench.folder(extension, DISTINCT).iterdir())]
    for name, data in islice(cycle(originals), size):
        number = next(_numbers)
        yield f"{number:06}_{name}", data + number.to_bytes(4)


def children(pid: int) -> list[int]:
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def cpu_seconds(instance: Instance) -> Counter[str]:
    """By role, with the children of each, living or not."""
    seconds: Counter[str] = Counter()
    for name, pid in instance.children().items():
        for member in (pid, *children(pid)):
            with suppress(OSError):
                ticks = Path(f"/proc/{member}/stat").read_text().rpartition(")")[2].split()[11:15]
                seconds[re.sub(r"-\d+", "", name)] += sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    seconds["client"] = sum(os.times()[2:4])
    return seconds


def nfseg_rate(bench: Bench, extension: str) -> float | None:
    if not shutil.which("nfseg"):
        return None
    folder, cores = bench.folder(extension, 5 * DISTINCT), len(os.sched_getaffinity(0))
    with ThreadPoolExecutor(cores) as pool:
        (seconds,) = bench.best(lambda: list(pool.map(bench.nfseg, [folder] * cores)))
    return cores * 5 * DISTINCT / seconds


def throughput(bench: Bench, options: argparse.Namespace) -> None:
    table(f"{options.slaps:,} slaps", "slaps/s", "nfseg's", "times nfseg's rate", "CPU ms a slap", "of which")
    for extension in options.formats.split(","):
        with running(bench) as instance, tempfile.TemporaryDirectory(dir=bench.scratch) as folder:
            for name, data in distinct_files(bench, extension, options.slaps):
                Path(folder, name).write_bytes(data)
            os.sync()
            before, started = cpu_seconds(instance), time.perf_counter()
            instance.run("submit", folder, "--out", bench.out, "--crops", "none")
            rate = options.slaps / (time.perf_counter() - started)
            costs = [
                (name, 1000 * spent / options.slaps) for name, spent in (cpu_seconds(instance) - before).most_common()
            ]
        theirs = nfseg_rate(bench, extension)
        peer = (f"{theirs:.1f}", f"{rate / theirs:.2f}") if theirs else ("not on PATH", "")
        shares = ", ".join(f"{name} {cost:.1f}" for name, cost in costs if cost >= 0.05)
        row(extension.upper(), f"{rate:.1f}", *peer, f"{sum(cost for _, cost in costs):.1f}", shares)


def percentiles(run: Callable[[], object], times: int, rest: float = 0) -> tuple[str, str]:
    """The median and the 95th percentile, in ms."""
    spent = []
    for _ in range(times):
        time.sleep(rest)
        started = time.perf_counter()
        run()
        spent.append(1000 * (time.perf_counter() - started))
    return f"{statistics.median(spent):.0f}", f"{statistics.quantiles(spent, n=20, method='inclusive')[-1]:.0f}"


def latency(bench: Bench, options: argparse.Namespace) -> None:
    """Make a batch, send one file, and ask every 10 ms until its result is there."""

    def one_slap(api: Connection, files: Iterator[tuple[str, bytes]]) -> None:
        batch = api.json("POST", "batches", json={"name": "One slap"})["id"]
        api.request("POST", f"batches/{batch}/files", fields={"files": next(files)})
        while api.json("GET", f"batches/{batch}/slaps")["items"][0]["status"] == "pending":
            time.sleep(0.01)

    table("One slap, from a new batch to its result", "median, ms", "95th percentile")
    with running(bench) as instance:
        for extension in options.formats.split(","):
            files = iter(list(distinct_files(bench, extension, 100)))
            row(extension.upper(), *percentiles(partial(one_slap, connect(instance), files), 100, rest=0.2))


def memory(bench: Bench, options: argparse.Namespace) -> None:
    """WSQ and PNG files, one in ten a PNG, in archives."""
    table("Slaps done", "largest segment worker, MB", "its peak", "largest web process's peak", "ingest worker's peak")
    with running(bench) as instance:
        step, archive = options.memory_slaps // 10, bench.scratch / "slaps.zip"
        for done in range(step, 10 * step + 1, step):
            with zipfile.ZipFile(archive, "w") as writer:
                for extension, size in (("png", step // 10), ("wsq", step - step // 10)):
                    for name, data in distinct_files(bench, extension, size):
                        writer.writestr(name, data)
            instance.run("submit", archive, "--out", bench.out, "--crops", "none")
            pids = instance.children()
            segment = [pid for name, pid in pids.items() if name.startswith("segment")]
            web = children(pids["web"])
            peaks = (megabytes(some, "VmHWM") for some in (segment, web, [pids["ingest"]]))
            row(f"{done:,}", megabytes(segment, "VmRSS"), *peaks)


def megabytes(pids: list[int], field: str) -> int:
    statuses = [Path(f"/proc/{pid}/status").read_text() for pid in pids]
    return max(int(re.findall(rf"{field}:\s+(\d+)", status)[0]) for status in statuses) * 1024 // 10**6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--slaps", type=int, default=5000)
    parser.add_argument("--memory-slaps", type=int, default=50_000)
    parser.add_argument("--formats", default="png,wsq")
    run_parts(parser, throughput, latency, memory)


if __name__ == "__main__":
    main()
