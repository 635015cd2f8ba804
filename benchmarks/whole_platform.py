"""The speed of the whole platform, as `slapline up` runs it. Prints Markdown tables.

    python -m benchmarks.whole_platform [--only throughput,latency,uploads,memory] [--slaps 2000] [--formats png,wsq]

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

from benchmarks.engine import DISTINCT, Bench, processor_time, row, run_parts, table

from slapline.client.connection import Connection
from slapline.client.sending import PIECE_BYTES
from tests.instances import Instance

WARM_UP_SLAPS = 100
UPLOADERS = 32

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


def cpu_cells(spent: Counter[str], slaps: int) -> tuple[str, str]:
    """The CPU ms a slap of all roles together, and of each."""
    costs = {role: 1000 * seconds / slaps for role, seconds in spent.most_common()}
    shares = ", ".join(f"{role} {cost:.1f}" for role, cost in costs.items() if cost >= 0.05)
    return f"{sum(costs.values()):.1f}", shares


def time_nfseg(bench: Bench, extension: str) -> tuple[float, float]:
    """nfseg's slaps a second on all cores, and its CPU ms a slap."""
    folder, cores = bench.folder(extension, 3 * DISTINCT), len(os.sched_getaffinity(0))
    slaps, before = cores * 3 * DISTINCT, processor_time()
    with ThreadPoolExecutor(cores) as pool:
        (seconds,) = bench.best(lambda: list(pool.map(bench.nfseg, [folder] * cores)))
    return slaps / seconds, 1000 * (processor_time() - before) / slaps


def submit(bench: Bench, instance: Instance, extension: str, slaps: int) -> tuple[float, Counter[str]]:
    """The seconds that `slapline submit` takes for so many files, and the CPU seconds of each role meanwhile."""
    with tempfile.TemporaryDirectory(dir=bench.scratch) as folder:
        for name, data in distinct_files(bench, extension, slaps):
            Path(folder, name).write_bytes(data)
        os.sync()
        before, started = cpu_seconds(instance), time.perf_counter()
        instance.run("submit", folder, "--out", Path(folder, "out"), "--crops", "none")
        return time.perf_counter() - started, cpu_seconds(instance) - before


def throughput(bench: Bench, options: argparse.Namespace) -> None:
    """The platform has seen some slaps before, so that no process is still loading its code."""
    rates = ("slaps/s", "nfseg's", "times nfseg's rate")
    table(f"{options.slaps:,} slaps", *rates, "nfseg's CPU ms a slap", "ours", "of which")
    for extension in options.formats.split(","):
        with running(bench) as instance:
            submit(bench, instance, extension, WARM_UP_SLAPS)
            seconds, spent = submit(bench, instance, extension, options.slaps)
        rate = options.slaps / seconds
        peer = ["not on PATH", "", ""]
        if shutil.which("nfseg"):
            their_rate, their_cost = time_nfseg(bench, extension)
            peer = [f"{their_rate:.1f}", f"{rate / their_rate:.2f}", f"{their_cost:.1f}"]
        row(extension.upper(), f"{rate:.1f}", *peer, *cpu_cells(spent, options.slaps))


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


def uploads(bench: Bench, options: argparse.Namespace) -> None:
    """Many clients send at once to a platform whose batch is paused. Each line adds to the load of those before it."""
    table("Uploads at once", "The largest web process's peak, MB")
    with running(bench) as instance:
        api = Connection(instance.url, instance.env["SLAPLINE_TOKEN"], UPLOADERS, lambda _: None)
        batch = f"batches/{api.json('POST', 'batches', json={'name': 'Uploads'})['id']}"
        api.request("POST", f"{batch}/pause")

        def send_files(size: int, _: int) -> None:
            parts = [("files", file) for file in distinct_files(bench, "png", size)]
            api.request("POST", f"{batch}/files", fields=parts)

        def send_piece(_: int) -> None:
            tus = {"Tus-Resumable": "1.0.0"}
            announced = tus | {"Upload-Length": str(2 * PIECE_BYTES), "Upload-Metadata": "filename YS56aXA="}
            address = api.request("POST", f"{batch}/uploads", announced).headers["Location"]
            piece = tus | {"Upload-Offset": "0", "Content-Type": "application/offset+octet-stream"}
            api.request("PATCH", address, piece, body=bytes(PIECE_BYTES))

        bench.folder("png", DISTINCT)
        loads = [
            ("None", 0, send_piece),
            (f"{UPLOADERS} requests of 20 PNG files, 7 MB each", UPLOADERS, partial(send_files, 20)),
            (f"{UPLOADERS} pieces of 8 MiB", UPLOADERS, send_piece),
            ("4 requests of 160 PNG files, 58 MB each", 4, partial(send_files, 160)),
        ]
        with ThreadPoolExecutor(UPLOADERS) as pool:
            for name, clients, send in loads:
                list(pool.map(send, range(clients)))
                row(name, megabytes(children(instance.children()["web"]), "VmHWM"))


def memory(bench: Bench, options: argparse.Namespace) -> None:
    """WSQ and PNG files, one in ten a PNG, in archives."""
    table("Slaps done", "largest segment worker, MB", "its peak", "ingest worker's peak")
    with running(bench) as instance:
        step, archive = options.slaps, bench.scratch / "slaps.zip"
        for done in (step, 2 * step, 3 * step):
            with zipfile.ZipFile(archive, "w") as writer:
                for extension, size in (("png", step // 10), ("wsq", step - step // 10)):
                    for name, data in distinct_files(bench, extension, size):
                        writer.writestr(name, data)
            instance.run("submit", archive, "--out", bench.out, "--crops", "none")
            pids = instance.children()
            segment = [pid for name, pid in pids.items() if name.startswith("segment")]
            peaks = (megabytes(some, "VmHWM") for some in (segment, [pids["ingest"]]))
            row(f"{done:,}", megabytes(segment, "VmRSS"), *peaks)


def megabytes(pids: list[int], field: str) -> int:
    statuses = [Path(f"/proc/{pid}/status").read_text() for pid in pids]
    return max(int(re.findall(rf"{field}:\s+(\d+)", status)[0]) for status in statuses) * 1024 // 10**6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--slaps", type=int, default=2000)
    parser.add_argument("--formats", default="png,wsq")
    run_parts(parser, throughput, latency, uploads, memory)


if __name__ == "__main__":
    main()
