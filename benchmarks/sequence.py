"""How many planted faults the sequence check catches, and how many sound tenprints it sends to review.

    python benchmarks/sequence.py synthetic --people 250
    python benchmarks/sequence.py real PRINTS/matching

Each synthetic person is drawn twice, and the slaps are segmented. Either set of rolled prints with either set of plain
ones gives four sound tenprints, and each is checked again with a fault. The real prints are named
<impression a|b><person>_<position>. One impression stands for the rolled prints and the other for the slaps' fingers.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import typer

from slapline.engine import process_tenprint
from slapline.fingers import Hand
from slapline.formats.images import decode_image
from slapline.geometry import Grey
from slapline.impressions import Tenprint
from slapline.matching.evidence import POOR_QUALITY
from slapline.matching.extraction import BUNDLED, Extractor
from slapline.matching.outcome import Check, Fault, SequenceCheck
from slapline.matching.prints import Print, Prints
from slapline.matching.template import Template
from slapline.matching.tenprints import PrintImage, check_images
from slapline.models.bundle import Bundle
from slapline.models.loading import load_detector
from slapline.positions import FINGERS, position_of
from slapline.slaps import STANDARD_PPI
from slapline.synthesis.person import Person
from slapline.synthesis.tenprint import PlantedFault, draw_sources, impression_at

app = typer.Typer()
EXPECTED = {PlantedFault.ROLLED_TWICE: Fault.DUPLICATE_FINGER, PlantedFault.STRANGERS_SLAP: Fault.NO_MATCH}
"""The other faults are out of sequence."""
REMEMBERED = 400
"""Templates."""
ROWS = (*PlantedFault, "all faults", "all faults, no impression poor", "sound", "sound, no impression poor")


class Taken(NamedTuple):
    """An impression as the check takes it."""

    prints: Prints
    images: list[PrintImage]


def taken(prints: Prints, images: dict[int, Grey]) -> Taken:
    return Taken(prints, [PrintImage(Print(prints.key, at), pixels, STANDARD_PPI) for at, pixels in images.items()])


Case = tuple[PlantedFault | None, list[Taken]]


class RememberingExtractor(Extractor):
    """Makes each template once, since an image is part of several tenprints."""

    def __init__(self) -> None:
        super().__init__(Bundle.read(BUNDLED))
        self._made: dict[tuple[int, float, float | None], tuple[Grey, Template]] = {}

    def template(self, pixels: Grey, ppi: float = STANDARD_PPI, enlargement: float | None = None) -> Template:
        key = id(pixels), ppi, enlargement
        if key not in self._made:
            if len(self._made) > REMEMBERED:
                del self._made[next(iter(self._made))]
            # Holding the pixels keeps their id from reuse.
            self._made[key] = pixels, super().template(pixels, ppi, enlargement)
        return self._made[key][1]


extractor = cache(RememberingExtractor)


def checked(impressions: list[Taken]) -> tuple[SequenceCheck, bool]:
    """The check, and whether no impression is poor."""
    images = {each.prints: each.images for each in impressions}
    check, templates = check_images(list(images), images.__getitem__, extractor)
    qualities = ([templates[each].quality for each in prints.prints if each in templates] for prints in images)
    return check, all(own and np.median(own) > POOR_QUALITY for own in qualities)


class Subject:
    """A synthetic person, whose impressions are drawn and segmented once."""

    def __init__(self, seed: int) -> None:
        self.pixels = cache(Person(seed).impression)
        self.slap = cache(self._slap)

    def taken(self, code: int, take: int, recorded_as: int) -> Taken:
        if code in FINGERS:
            return taken(Prints.of_single(recorded_as, recorded_as), {recorded_as: self.pixels(code, take)})
        return self.slap(code, take, recorded_as)

    def _slap(self, code: int, take: int, recorded_as: int) -> Taken:
        impression = impression_at(recorded_as, self.pixels(code, take))
        (slap,) = process_tenprint(Tenprint((impression,)), detector(), check=False).slaps
        return Taken(Prints.of_slap(recorded_as, slap.result, impression.declared), slap.print_images(recorded_as))


detector = cache(lambda: load_detector(None, "cpu"))


def synthetic_cases(seeds: range) -> Iterator[Case]:
    rng, faults = np.random.default_rng(seeds.start), itertools.cycle(PlantedFault)
    for stranger, own in itertools.pairwise(map(Subject, range(seeds.start - 1, seeds.stop))):
        for (rolled_take, plain_take), faulty in itertools.product(itertools.product((0, 1), repeat=2), (False, True)):
            fault, impressions = next(faults) if faulty else None, []
            for code, source in draw_sources(rng, fault).items():
                take = (source.take + (rolled_take if code in FINGERS else plain_take)) % 2
                impressions.append((stranger if source.stranger else own).taken(source.code, take, code))
            yield fault, impressions


def real_cases(folder: Path, repeats: int) -> Iterator[Case]:
    """The prints have no thumbs. A finger that is rolled twice is left out of its slap, which has no third print."""
    sets: dict[tuple[str, str], dict[int, Grey]] = defaultdict(dict)
    for path in sorted(folder.iterdir()):
        name, position = path.stem.split("_")
        sets[name[1:], name[0]][int(position)] = decode_image(path.read_bytes())[0]
    people, rng = sorted({person for person, _ in sets}), np.random.default_rng(0)
    faults = [fault for fault in PlantedFault if fault is not PlantedFault.THUMBS_SWAPPED]
    for person, (first, second), fault in itertools.product(people, ("ab", "ba"), [None, *faults * repeats]):
        rolled, plain = sets[person, first], dict(sets[person, second])
        sources, impressions = draw_sources(rng, fault, sorted(rolled)), []
        for code in rolled:
            source = sources[code]
            pixels = plain.pop(source.code, None) if source.take else rolled.get(source.code)
            if pixels is not None:
                impressions.append(taken(Prints.of_single(code, code), {code: pixels}))
        stranger = sets[str(rng.choice([other for other in people if other != person])), second]
        for code in (Hand.RIGHT.code, Hand.LEFT.code):
            fingers, shown = position_of(code).fingers, stranger if sources[code].stranger else plain
            crops = {finger: shown[finger] for finger in fingers if finger in shown}
            impressions.append(taken(Prints(code, tuple(crops), declared=fingers), crops))
        yield fault, impressions


def report(cases: Iterable[Case]) -> None:
    cv2.setNumThreads(1)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    fingers: Counter[Check] = Counter()
    for fault, impressions in cases:
        check, is_legible = checked(impressions)
        named = fault and EXPECTED.get(fault, Fault.OUT_OF_SEQUENCE) in [reason.code for reason in check.reasons]
        rows = [fault, "all faults"] if fault else ["sound"]
        if is_legible:
            rows.append(f"{rows[-1]}, no impression poor")
        for row in rows:
            counts[row].update(tenprints=1, review=int(bool(check.reasons)), named=int(bool(named)))
        if fault is None:
            fingers.update(check.fingers.values())
    print("| Tenprints | Number | Sent to review | With the planted fault's code |")
    for row in (row for row in ROWS if row in counts):
        total, review, named = (counts[row][column] for column in ("tenprints", "review", "named"))
        print(f"| {row} | {total} | {review} ({100 * review / total:.1f}%) | {100 * named / total:.1f}% |")
    shares = ", ".join(f"{100 * fingers[check] / fingers.total():.1f}% {check}" for check in Check)
    print(f"Fingers of sound tenprints: {shares}")


@app.command()
def synthetic(people: int = 250, first_seed: int = 60_000) -> None:
    report(synthetic_cases(range(first_seed, first_seed + people)))


@app.command()
def real(folder: Path, repeats: int = 5) -> None:
    report(real_cases(folder, repeats))


if __name__ == "__main__":
    app()
