"""The engine's speed beside NIST's nfseg, which is taken from PATH. Prints Markdown tables.

    python benchmarks/engine.py [--slaps 1000] [--repeats 1] [--annotated DIR] [--only peer,jpeg2000,...]

Every run is a whole process, from files to crops. nfseg is told the hand, searches for the angle and writes upright
crops without compression. The two take turns, and the best of the repeats counts.
"""

import argparse
import os
import platform
import resource
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import cv2
import numpy as np
from PIL import Image

from slapline.annotations.exchange import read_folder
from slapline.fingers import Hand
from slapline.formats.images import decode_image, encode_image
from slapline.geometry import Grey
from slapline.models.loading import load_detector
from slapline.output.folder import write_file
from slapline.segmentation.crop import crop_fingers
from slapline.segmentation.pipeline import segment_slaps
from slapline.slaps import Slap
from slapline.synthesis.slap import draw_slap

WIDTH, HEIGHT = 1600, 1500
DISTINCT = 30
FIRST_SEED = 2**40
"""Far from the seeds of training and tuning."""
SLAPLINE = [sys.executable, "-m", "slapline"]

Sample = tuple[Grey, Hand]


def samples(annotated: Path | None) -> Iterator[Sample]:
    """Four-finger slaps, in the middle of a platen of the usual size."""
    drawn = (draw_slap(seed, angle=seed % 31 - 15, capture="livescan", plain=True) for seed in count(FIRST_SEED))
    for each in read_folder(annotated) if annotated else drawn:
        pixels = each.slap.pixels
        spare = np.array([HEIGHT, WIDTH]) - pixels.shape
        if len(each.fingers) == 4 and spare.min() >= 0:
            margins = [(room // 2, room - room // 2) for room in spare]
            paper = np.percentile(pixels, 75)
            yield np.pad(pixels, margins, constant_values=paper), Hand.of(each.fingers[0].position)


def transaction(pixels: Grey, hand: Hand) -> bytes:
    def record(kind: int, fields: dict[int, object], image: bytes = b"") -> bytes:
        rest = "".join(f"\x1d{kind}.{tag:03}:{value}" for tag, value in fields.items()).encode() + image + b"\x1c"
        return b"%d.001:%08d" % (kind, len(f"{kind}.001:") + 8 + len(rest)) + rest

    fields = {2: 1, 6: WIDTH, 7: HEIGHT, 8: 1, 9: 500, 10: 500, 11: "WSQ20", 12: 8, 13: hand.code, 999: ""}
    return record(1, {2: "0500", 3: "1\x1f1\x1e14\x1f1"}) + record(14, fields, encode_image(pixels, 500, "wsq"))


def save(path: Path, pixels: Grey, hand: Hand) -> None:
    if path.suffix == ".png":
        Image.fromarray(pixels).save(path, dpi=(500, 500))
    elif path.suffix == ".jp2":
        doubled = Image.fromarray(pixels).resize((2 * WIDTH, 2 * HEIGHT), Image.Resampling.BICUBIC)
        doubled.save(path, quality_layers=[10], irreversible=True)
    else:
        path.write_bytes(transaction(pixels, hand) if path.suffix == ".an2" else encode_image(pixels, 500, "wsq"))


class Bench:
    def __init__(self, scratch: Path, slaps: Sequence[Sample], repeats: int, clock: Callable[[], float]) -> None:
        self.scratch, self.slaps, self.repeats, self.clock = scratch, slaps, repeats, clock
        self.out = scratch / "out"

    def folder(self, extension: str, size: int) -> Path:
        """Files whose names end in their slap's position code."""
        folder = self.scratch / f"{size}-{extension}"
        if not folder.exists():
            folder.mkdir()
            for index, (pixels, hand) in enumerate(islice(cycle(self.slaps), size)):
                path, original = (folder / f"{n:05}_{hand.code}.{extension}" for n in (index, index % len(self.slaps)))
                save(path, pixels, hand) if path == original else shutil.copy(original, path)
        return folder

    def archive(self, extension: str, size: int) -> Path:
        folder, path = self.folder("wsq", size), self.scratch / f"{size}.{extension}"
        with zipfile.ZipFile(path, "w") if extension == "zip" else tarfile.open(path, "w:gz") as archive:
            for file in sorted(folder.iterdir()):
                (archive.write if isinstance(archive, zipfile.ZipFile) else archive.add)(file, file.name)
        return path

    def slapline(self, *arguments: object) -> None:
        subprocess.run([*SLAPLINE, *map(str, arguments)], check=True, capture_output=True)

    def segment(self, path: Path, *options: str, jobs: int = 1) -> None:
        self.slapline("segment", path, "--out", self.out, "--device", "cpu", "--jobs", jobs, *options)

    def nfseg(self, folder: Path) -> None:
        for file in sorted(folder.iterdir()):
            command = ["nfseg", file.stem[-2:], "0", "1", "3", "1", str(file)]
            subprocess.run(command, cwd=self.out, check=True, capture_output=True)

    def best(self, *runs: Callable[[], object]) -> list[float]:
        """The least seconds that each took."""

        def timed(run: Callable[[], object]) -> float:
            shutil.rmtree(self.out, ignore_errors=True)
            self.out.mkdir()
            started = self.clock()
            run()
            return self.clock() - started

        return [min(times) for times in zip(*([timed(run) for run in runs] for _ in range(self.repeats)), strict=True)]


def processor_time() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def table(*headings: str) -> None:
    print()
    row(*headings)
    row(*["---"] * len(headings))


def peer(bench: Bench, size: int) -> None:
    table(f"{size} slaps", "nfseg, ms a slap", "--jobs 1", "times nfseg's rate", "--jobs 2", "times one job")
    for extension in ("png", "wsq"):
        folder = bench.folder(extension, size)
        runs = [partial(bench.segment, folder, jobs=jobs) for jobs in (1, 2)]
        if shutil.which("nfseg"):
            runs.append(partial(bench.nfseg, folder))
        one, two, *nfseg = (1000 * seconds / size for seconds in bench.best(*runs))
        theirs, ratio = (f"{nfseg[0]:.1f}", f"{nfseg[0] / one:.2f}") if nfseg else ("not on PATH", "")
        row(extension.upper(), theirs, f"{one:.1f}", ratio, f"{two:.1f}", f"{one / two:.2f}")


def jpeg2000(bench: Bench, size: int) -> None:
    """A tenth as many slaps, at 1000 ppi and 10:1, against the libraries' bare decoding."""
    cv2.setNumThreads(1)
    size = max(1, size // 10)
    folder = bench.folder("jp2", size)

    def decode_all(decode: Callable[[Path], object]) -> None:
        for file in folder.iterdir():
            decode(file)

    runs = {
        "Slapline, to crops": partial(bench.segment, folder),
        f"Pillow {Image.__version__}, decoding alone": partial(decode_all, lambda file: Image.open(file).load()),
        "OpenCV, decoding alone": partial(decode_all, lambda file: cv2.imread(file, cv2.IMREAD_GRAYSCALE)),
    }
    table(f"{size} JPEG 2000 slaps", "ms a slap")
    for name, seconds in zip(runs, bench.best(*runs.values()), strict=True):
        row(name, f"{1000 * seconds / size:.0f}")


def start(bench: Bench, size: int) -> None:
    table("One process", "seconds")
    runs = {
        "slapline --help": partial(bench.slapline, "--help"),
        "slapline segment, one PNG": partial(bench.segment, bench.folder("png", 1)),
        "slapline segment, one WSQ": partial(bench.segment, bench.folder("wsq", 1)),
    }
    for name, seconds in zip(runs, bench.best(*runs.values()), strict=True):
        row(f"`{name}`", f"{seconds:.2f}")


def steps(bench: Bench, size: int) -> None:
    cv2.setNumThreads(1)
    detector = load_detector(device="cpu")
    files = {kind: [f.read_bytes() for f in bench.folder(kind, len(bench.slaps)).iterdir()] for kind in ("png", "wsq")}
    slaps = [Slap(pixels, 500) for pixels, _ in bench.slaps]
    found = [(slap.pixels, segment_slaps([slap], detector)[0].fingers) for slap in slaps]
    crops = [crop for pair in found for crop in crop_fingers(*pair)]
    encoded = [encode_image(crop, 500) for crop in crops]

    def each(function: Callable[..., object], items: Sequence[object]) -> float:
        def run() -> None:
            for item in items:
                function(item)

        run()
        return 1000 * bench.best(run)[0] / len(slaps)

    model = each(lambda slap: detector.detect([slap]), slaps)
    times = {
        "Decode PNG": each(decode_image, files["png"]),
        "or decode WSQ": each(decode_image, files["wsq"]),
        "Model": model,
        "Labels and checks": each(lambda slap: segment_slaps([slap], detector), slaps) - model,
        "Cut the crops": each(lambda pair: crop_fingers(*pair), found),
        "Encode them as PNG": each(partial(encode_image, ppi=500), crops),
        "or as WSQ": each(partial(encode_image, ppi=500, image_format="wsq"), crops),
        "Write them": each(lambda pair: write_file(bench.out, f"{pair[0]}.png", pair[1]), list(enumerate(encoded))),
    }
    table("Step", "ms a slap")
    for name, milliseconds in times.items():
        row(name, f"{milliseconds:.1f}")


def growth(bench: Bench, size: int) -> None:
    def segment(path: Path, *options: str) -> Callable[[], None]:
        return partial(bench.segment, path, *options)

    works: dict[str, Callable[[int], Callable[[], None]]] = {
        "Transactions of one WSQ slap, written back": lambda n: segment(bench.folder("an2", n), "--transactions"),
        "A zip of WSQ files": lambda n: segment(bench.archive("zip", n)),
        "A tar.gz of WSQ files": lambda n: segment(bench.archive("tar.gz", n)),
        "PNG files to WSQ crops": lambda n: segment(bench.folder("png", n), "--crops", "wsq"),
        "`slapline synth`": lambda n: partial(bench.slapline, "synth", "--count", n, "--out", bench.out, "--jobs", 1),
    }
    small = max(1, size // 100)
    table("One job", f"{small} slaps, s", f"{10 * small} slaps, s", "ms for each further slap")
    for name, work in works.items():
        few, many = bench.best(work(small), work(10 * small))
        row(name, f"{few:.2f}", f"{many:.2f}", f"{1000 * (many - few) / (9 * small):.1f}")


def run_parts(parser: argparse.ArgumentParser, *parts: Callable[[Bench, argparse.Namespace], None]) -> None:
    """For the platform's benchmarks: run those parts that `--only` names, once each, on synthetic slaps."""
    by_name = {part.__name__: part for part in parts}
    parser.add_argument("--only", default=",".join(by_name))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), list(islice(samples(None), DISTINCT)), 1, time.perf_counter)
        for name in options.only.split(","):
            by_name[name](bench, options)


def main() -> None:
    parts = {part.__name__: part for part in (peer, jpeg2000, start, steps, growth)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--slaps", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--annotated", type=Path, help="a folder of annotated slaps, in place of synthetic ones")
    parser.add_argument("--only", default=",".join(parts))
    parser.add_argument("--processor-time", action="store_true", help="for a busy machine; hides the gain of --jobs 2")
    arguments = parser.parse_args()
    slaps = list(islice(samples(arguments.annotated), DISTINCT))
    print(
        f"{len(slaps)} different slaps of {WIDTH}x{HEIGHT}; {os.cpu_count()} cores; Python {platform.python_version()}"
    )
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(
            Path(scratch), slaps, arguments.repeats, processor_time if arguments.processor_time else time.perf_counter
        )
        for extension in ("png", "wsq"):  # Numba compiles the decoders once for an installation.
            bench.segment(bench.folder(extension, DISTINCT))
        for name in arguments.only.split(","):
            parts[name](bench, arguments.slaps)


if __name__ == "__main__":
    main()
