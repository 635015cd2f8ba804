"""What limits the platform as workers are added. Prints Markdown tables.

    python -m benchmarks.many_workers [--workers 200] [--slaps 40000] [--batches 1] [--loose] [--real-sizes]

Stand-in workers claim and commit real jobs through the real services. Only the engine is left out: each slap gets a
canned result. The slaps come in transactions of 14 images with a subject each, or as `--loose` images. Files and crops
are tiny, which shows Postgres's limit, unless `--real-sizes` is given, which shows the store's.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from unittest.mock import patch

import numpy as np
from benchmarks.engine import row, table
from benchmarks.whole_platform import cpu_seconds
from sqlalchemy import func, select, text

from slapline.fingers import Finger, Hand
from slapline.formats.archives import InputFile
from slapline.formats.images import encode_image
from slapline.geometry import Box
from slapline.matching.outcome import Check, SequenceCheck
from slapline.results import Result, Status
from slapline.services.ingest import batches, intake
from slapline.services.results import segmenting
from slapline.services.results.alignment import Picture
from slapline.services.results.checks import Checked
from slapline.services.results.outcomes import Outcome, Pictures, StoredCrop
from slapline.services.work.leases import Lease
from slapline.store import database, keys
from slapline.store.database import transaction
from slapline.store.paging import pages
from slapline.store.tables.accounts import Agency
from slapline.store.tables.batches import Batch
from slapline_workers import models
from slapline_workers.worker import WorkLoop
from tests.formats import samples
from tests.instances import Instance, configured

THREADS = 10
"""Workers in one process."""
CONNECTIONS = 9
"""For one process. `slapline up`'s Postgres takes about 200."""
FILES_A_REQUEST = 32
REAL_IMAGE_BYTES = 50_000
"""Of an image in WSQ, over the slaps and rolled prints of a tenprint."""
REAL_CROP_BYTES = 67_000
PIXELS = np.full((32, 32), 255, np.uint8)
FINGERS = tuple(Finger(position, Box(200 * position, 400, 180, 300, 0), 0.99) for position in (2, 3, 4, 5))
CHECK = SequenceCheck(dict.fromkeys(range(1, 11), Check.CONFIRMED))

_locked_seconds: list[float] = []


def file_of(number: int, options: argparse.Namespace) -> InputFile:
    """Every file has other bytes, so that none takes over a duplicate's result."""
    image = encode_image(PIXELS, 500) + number.to_bytes(4) + bytes(REAL_IMAGE_BYTES * options.real_sizes)
    if options.loose:
        return InputFile(f"{number:08}.png", image)
    records = [samples.type_14(code, PIXELS, image, f11="PNG") for code in (*range(1, 12), 13, 14, 15)]
    return InputFile(f"{number:08}.eft", samples.transaction(samples.type_2(f9=f"S-{number:08}"), *records))


def canned(crop_bytes: int) -> Callable[..., segmenting.Segmented]:
    """A stand-in for `segmenting.process`."""
    crops = {finger.box: StoredCrop(index * crop_bytes, crop_bytes) for index, finger in enumerate(FINGERS)}
    content = os.urandom(len(crops) * crop_bytes)

    def process(fetched: segmenting.Fetched, method: segmenting.Method, *_: object) -> segmenting.Segmented:
        result = Result(Status.OK, hand=Hand.RIGHT, fingers=FINGERS, confidence=0.99, ppi=500, model=method.model)
        done = []
        for slap in fetched.group.rows:
            pictures = Pictures(keys.crops(slap), len(content), 0, crops, content)
            done.append(Outcome(slap, result, 1600, 1500, pictures, method.basis(slap)))
        if tenprint := fetched.group.tenprint:
            sizes = {each.id: Picture(800, 750, 500) for each in tenprint.finger_records}
            return segmenting.Segmented(done, Checked(tenprint, CHECK, done, singles=sizes))
        return segmenting.Segmented(done, None)

    return process


def timed(locking: Callable[..., object]) -> Callable[..., object]:
    """A transaction that locks a batch, and now notes how long it held the lock."""

    @contextmanager
    def holding(*arguments: object) -> Iterator[object]:
        with locking(*arguments) as session:
            started = time.perf_counter()
            yield session
        _locked_seconds.append(time.perf_counter() - started)

    return holding


def take_in(requests: Sequence[tuple[Batch, Sequence[InputFile]]]) -> float:
    for batch, files in requests:
        intake.admit(batch, files)
    return sum(_locked_seconds)


def work(threads: int) -> float:
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(WorkLoop.work, [WorkLoop(["segment"]) for _ in range(threads)]))
    return sum(_locked_seconds)


def measure(instance: Instance, label: str, slaps: int, step: Callable[..., float], shares: Sequence[object]) -> None:
    """Run a process for each share of the work, and print a row."""
    before, started = cpu_seconds(instance), time.perf_counter()
    with ProcessPoolExecutor(len(shares), multiprocessing.get_context("fork")) as pool:
        locked = sum(pool.map(step, shares))
    rate = slaps / (time.perf_counter() - started)
    spent = cpu_seconds(instance) - before
    costs = (spent["postgres"], spent["minio"], spent["client"], locked)
    row(label, f"{rate:,.0f}", *(f"{1000 * seconds / slaps:.2f}" for seconds in costs))


def run(instance: Instance, options: argparse.Namespace) -> None:
    with transaction() as session:
        agency = Agency(name="Bureau", subject_field="2.009")
        session.add(agency)
        session.flush()
        its_batches = [batches.create(session, agency.id, f"Batch {number}") for number in range(options.batches)]
    slaps_a_file = 1 if options.loose else 4
    files = [file_of(number, options) for number in range(options.slaps // slaps_a_file)]
    groups = enumerate(pages(files, FILES_A_REQUEST))
    requests = [(its_batches[number % options.batches], group) for number, group in groups]
    slaps = slaps_a_file * len(files)
    empty_size = database_size()

    table(f"{slaps:,} slaps", "slaps/s", "CPU ms a slap: Postgres", "MinIO", "our processes", "ms with a batch locked")
    senders = min(options.workers, 4)
    measure(instance, f"Taken in by {senders}", slaps, take_in, [requests[first::senders] for first in range(senders)])
    threads = [len(some) for some in pages(range(options.workers), THREADS)]
    measure(instance, f"Claimed and committed by {options.workers}", slaps, work, threads)

    with transaction() as session:
        assert session.execute(select(func.sum(Batch.ok), func.sum(Batch.pending))).one() == (slaps, 0)
    print(f"\nThe database has grown by {(database_size() - empty_size) / slaps / 1000:.1f} kB a slap.")


def database_size() -> int:
    with transaction() as session:
        return session.scalar(text("SELECT pg_database_size(current_database())"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--workers", type=int, default=200)
    parser.add_argument("--slaps", type=int, default=40_000, help="a job takes 64, and each worker needs several")
    parser.add_argument("--batches", type=int, default=1)
    parser.add_argument("--loose", action="store_true")
    parser.add_argument("--real-sizes", action="store_true")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        instance = stack.enter_context(Instance(folder, "--workers", "0"))
        # The stand-ins send no heartbeats, so their leases must outlast the run.
        stack.enter_context(configured(data=instance.data, lease_seconds=600, device="cpu"))
        stack.enter_context(patch.multiple(database, _POOL_SIZE=CONNECTIONS, _POOL_OVERFLOW=0))
        stack.enter_context(patch.object(segmenting, "process", canned(REAL_CROP_BYTES if options.real_sizes else 10)))
        stack.enter_context(patch.object(models, "using", lambda *_: nullcontext()))
        stack.enter_context(patch.object(Lease, "finish", timed(Lease.finish)))
        stack.enter_context(patch.object(Lease, "transaction", timed(Lease.transaction)))
        stack.enter_context(patch.object(batches, "locked", timed(batches.locked)))
        run(instance, options)


if __name__ == "__main__":
    main()
