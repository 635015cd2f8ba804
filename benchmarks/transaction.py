"""A transaction of 14 images, segmented and checked, beside NIST's nfseg, MINDTCT and Bozorth3 from PATH.

    python benchmarks/transaction.py [FILE.an2 ...] [--people 20]

Without files it draws synthetic adults, half of them inked, as transactions of WSQ images. Times are CPU time on one
core. Slapline reads the transaction's bytes, and its first call is not timed. NIST's programs get each image as a WSQ
file, and what they take to start is taken off. Bozorth3 compares each plain finger with each rolled one; Slapline
compares the rolled prints with each other too.
"""

import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import typer
from matcher import timed

from slapline.engine import process_tenprint
from slapline.formats.images import encode_image
from slapline.memory import keep_freed_memory
from slapline.models.detector import Detector
from slapline.models.loading import load_detector
from slapline.readers.table import read_tenprints
from slapline.slaps import STANDARD_PPI
from slapline.synthesis.tenprint import as_transaction, draw_tenprint

FIRST_SEED = 2**40
"""Far from the seeds of training and tuning."""
REPEATS = 3


def ours(transaction: bytes, detector: Detector) -> float:
    """Milliseconds from the bytes to the slaps' crops and the check."""
    started = time.process_time()
    (tenprint,) = read_tenprints(transaction)
    processed = process_tenprint(tenprint, detector)
    assert all(slap.crops for slap in processed.slaps) and processed.check
    return 1000 * (time.process_time() - started)


def nist(transaction: bytes, work: Path) -> Iterator[tuple[str, float]]:
    """The name and the milliseconds of each call."""
    (tenprint,) = read_tenprints(transaction)
    start_up = min(timed("nfseg", "-version")[1] for _ in range(REPEATS))
    for impression in tenprint.impressions:
        path = work / f"{'slap' if impression.is_slap else 'rolled'}{impression.code}.wsq"
        path.write_bytes(encode_image(impression.decode().pixels, STANDARD_PPI, "wsq"))
        if impression.is_slap:
            # It searches for the angle and writes upright crops as lossless JPEG, the quickest that MINDTCT reads.
            yield "nfseg", timed("nfseg", impression.code, 1, 1, 0, 1, path.name, folder=work)[1] - start_up
    for path in [*work.glob("rolled*.wsq"), *work.glob("slap*_*")]:
        yield "MINDTCT", timed("mindtct", path, path.with_suffix(""))[1] - start_up
    for plain in work.glob("slap*.xyt"):
        yield "Bozorth3", timed("bozorth3", "-p", plain, *work.glob("rolled*.xyt"))[1] - start_up


def main(files: Annotated[list[Path] | None, typer.Argument()] = None, people: int = 20) -> None:
    cv2.setNumThreads(1)
    keep_freed_memory()
    drawn = (as_transaction(draw_tenprint(FIRST_SEED + person, plain=True)) for person in range(people))
    transactions = [path.read_bytes() for path in files] if files else list(drawn)
    detector = load_detector(None, "cpu")
    ours(transactions[0], detector)
    theirs: Counter[str] = Counter()
    own = []
    for transaction in transactions:
        with tempfile.TemporaryDirectory() as work:
            for program, milliseconds in nist(transaction, Path(work)):
                theirs[program] += milliseconds / len(transactions)
        own.append(ours(transaction, detector))
    print(f"| {len(transactions)} transactions, ms each | {' | '.join(theirs)} | Together | Slapline | Times quicker |")
    cells = " | ".join(f"{milliseconds:.0f}" for milliseconds in (*theirs.values(), theirs.total(), np.mean(own)))
    print(f"| | {cells} | {theirs.total() / np.mean(own):.1f} |")


if __name__ == "__main__":
    typer.run(main)
