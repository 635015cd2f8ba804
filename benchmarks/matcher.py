"""The matcher's accuracy and speed beside NIST's MINDTCT and Bozorth3, which must be on PATH.

    python benchmarks/matcher.py PRINTS/matching PRINTS/livescan/fvc2002-DB1_B PRINTS/livescan/fvc2002-DB3_B

A folder holds 500 ppi prints named <impression a|b><person>_<position>, or <finger>_<impression> as in FVC. Of the
first kind every a is compared with every b, and of the second every print with every other. Times are CPU time on one
core. NIST's programs read files, so what they take to start is measured and taken off.
"""

import itertools
import resource
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Annotated, NamedTuple

import cv2
import numpy as np
import typer
from PIL import Image

import slapline
from slapline.evaluation.matching import threshold
from slapline.formats.images import decode_image
from slapline.geometry import Grey
from slapline.resampling import resized
from slapline.slaps import STANDARD_PPI

Pairs = list[tuple[int, int]]


class Run(NamedTuple):
    scores: list[float]
    template_ms: float
    comparison_ms: float


def trials(names: list[str]) -> tuple[Pairs, list[bool]]:
    """The pairs to compare, and whether each is mated."""
    pairs = list(itertools.combinations(range(len(names)), 2))
    if names[0][0].isdigit():
        return pairs, [names[a].split("_")[0] == names[b].split("_")[0] for a, b in pairs]
    pairs = [(a, b) for a, b in pairs if names[a][0] != names[b][0]]
    fingers = [name[1:].split("-")[0] for name in names]  # A copy's number may follow the dash.
    return pairs, [fingers[a] == fingers[b] for a, b in pairs]


def ours(images: list[Grey], pairs: Pairs) -> Run:
    slapline.compare(*[slapline.template(images[0])] * 2)  # The first call loads the network and the compiled code.
    start = time.process_time()
    templates = [slapline.template(image, STANDARD_PPI) for image in images]
    made = time.process_time()
    scores = [slapline.compare(templates[a], templates[b]) for a, b in pairs]
    return Run(scores, 1000 * (made - start) / len(images), 1000 * (time.process_time() - made) / len(pairs))


def timed(*command: object, folder: Path | None = None) -> tuple[str, float]:
    """A program's output, and its milliseconds of CPU."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    words = [str(part) for part in command]
    output = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=True).stdout
    return output, 1000 * (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)


def nist(images: list[Grey], pairs: Pairs, work: Path) -> Run:
    def mindtct(name: object, image: Grey) -> float:
        # At this quality JPEG loses next to nothing, and it is far quicker to decode than WSQ.
        Image.fromarray(image).save(work / f"{name}.jpg", quality=100, dpi=(STANDARD_PPI, STANDARD_PPI))
        return timed("mindtct", work / f"{name}.jpg", work / str(name))[1]

    start_up = min(mindtct("blank", np.full((48, 48), 255, np.uint8)) for _ in range(5))
    template_ms = np.mean([mindtct(index, image) for index, image in enumerate(images)]) - start_up
    scores, total = [], 0.0
    for probe, own in itertools.groupby(pairs, lambda pair: pair[0]):
        output, spent = timed("bozorth3", "-p", work / f"{probe}.xyt", *(work / f"{b}.xyt" for _, b in own))
        scores += map(float, output.split())
        total += spent - timed("bozorth3", "-p", work / "blank.xyt", work / "blank.xyt")[1]
    return Run(scores, float(template_ms), total / len(pairs))


def tar(scores: list[float], mated: list[bool]) -> float:
    every, is_mated = np.array(scores), np.array(mated)
    return 100 * float((every[is_mated] > threshold(every[~is_mated])).mean())


def main(
    folders: list[Path], child: Annotated[float, typer.Option(help="The size of the prints in the last column.")] = 0.4
) -> None:
    cv2.setNumThreads(1)
    accuracy = [f"| TAR at FAR 0.001, % | Mated | Impostors | NIST | Slapline | Slapline at {child} of the size |"]
    speed = ["| ms on one core | MINDTCT | Template | Ratio | Bozorth3 | Comparison | Ratio |"]
    for folder in folders:
        paths = sorted(folder.iterdir())
        images = [decode_image(path.read_bytes())[0] for path in paths]
        pairs, mated = trials([path.stem for path in paths])
        with tempfile.TemporaryDirectory() as work:
            theirs = nist(images, pairs, Path(work))
        own, small = ours(images, pairs), ours([resized(image, child) for image in images], pairs)
        rates = " | ".join(f"{tar(run.scores, mated):.1f}" for run in (theirs, own, small))
        accuracy.append(f"| {folder.name} | {sum(mated)} | {len(mated) - sum(mated):,} | {rates} |")
        times = (
            f"{slow:.3g} | {quick:.2g} | {slow / quick:.1f}" for slow, quick in zip(theirs[1:], own[1:], strict=True)
        )
        speed.append(f"| {folder.name} | {' | '.join(times)} |")
    print("\n".join([*accuracy, "", *speed]))


if __name__ == "__main__":
    typer.run(main)
