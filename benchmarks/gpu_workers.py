"""Segment workers on CUDA beside workers on the CPUs, through a fresh `slapline up`. Prints a Markdown table.

    python -m benchmarks.gpu_workers cpu:1:200 cuda:1:400 cpu:16:2000 cuda:16:2000
    python -m benchmarks.gpu_workers cuda:1:200 cpu:4:4 --recipe benchmarks/crfseg-short.toml --minutes 1

A case is DEVICE:WORKERS:SLAPS, timed from the upload of a zip of WSQ files to the last stored crop. The gap is between
its boxes and the first case's. With `--recipe`, a train worker first makes the model that the workers then serve.
"""

import argparse
import json
import subprocess
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from benchmarks import retraining
from benchmarks.engine import Bench, row, run_parts, table
from benchmarks.whole_platform import distinct_files, megabytes

from slapline.formats.records import from_record
from slapline.geometry import Floats
from slapline.local.up import segment_commands
from slapline.services.work import fleet
from slapline.store.database import transaction
from tests.instances import SLAPLINE, Instance, configured, descendants, variables, wait_for


@contextmanager
def workers(instance: Instance, device: str, count: int) -> Iterator[list[int]]:
    def ready() -> bool:
        with transaction() as session:
            return sum(bool(each.model) and each.device == device for each in fleet.live_workers(session)) == count

    env = instance.env | variables(device=device) | {"OMP_NUM_THREADS": "1"}
    commands = segment_commands(count, device)
    started = [subprocess.Popen([*SLAPLINE, *command], env=env, stderr=subprocess.DEVNULL) for command in commands]
    try:
        wait_for(ready, what="the workers")
        yield [pid for process in started for pid in (process.pid, *descendants(process.pid))]
    finally:
        for process in started:
            process.terminate()
        for process in started:
            process.wait()


def segmented(bench: Bench, instance: Instance, slaps: int) -> tuple[float, dict[tuple[str, int], Floats]]:
    """Slaps a second, and the corners of each finger of each distinct image."""
    with zipfile.ZipFile(archive := bench.scratch / "slaps.zip", "w") as writer:
        for name, data in distinct_files(bench, "wsq", slaps):
            writer.writestr(name, data)
    began = time.perf_counter()
    instance.run("submit", archive, "--out", bench.out, "--crops", "none")
    rate, corners = slaps / (time.perf_counter() - began), {}
    for record in map(json.loads, (bench.out / "results.jsonl").read_text().splitlines()):
        for finger in from_record(record).fingers:
            corners[record["source"].partition("_")[2], finger.position] = finger.box.corners()
    return rate, corners


def cases(bench: Bench, options: argparse.Namespace) -> None:
    with Instance(bench.scratch, "--workers", "0") as instance, configured(data=instance.data):
        api = retraining.as_admin(instance)
        if options.recipe:
            stored = retraining.dataset(api, "Stored", range(100), faulty=False)
            model = retraining.trained(api, stored, options.recipe.read_text(), options.minutes)
            api.json("POST", f"models/{model}/promote", json={"override": True})
        table("Device", "workers", "slaps", "slaps/s", "largest worker, MB", "largest gap, px", "over fingers")
        first = None
        for device, count, slaps in (case.split(":") for case in options.cases):
            with workers(instance, device, int(count)) as pids:
                rate, corners = segmented(bench, instance, int(slaps))
                memory = megabytes(pids, "VmRSS")
            first = first or corners
            gaps = [np.abs(first.get(finger, np.inf) - found).max() for finger, found in corners.items()]
            row(device, count, slaps, f"{rate:.1f}", memory, f"{max(gaps):.2f}", len(gaps))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="+", metavar="DEVICE:WORKERS:SLAPS")
    parser.add_argument("--recipe", type=Path)
    parser.add_argument("--minutes", type=float, default=1)
    run_parts(parser, cases)


if __name__ == "__main__":
    main()
