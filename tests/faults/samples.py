"""A few dozen synthetic captures, of which the fault run sends marked copies, and their results with no platform."""

import json
import struct
import subprocess
import zlib
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import count

import cv2
import numpy as np

from slapline.fingers import Hand
from slapline.formats.images import encode_image
from slapline.synthesis.card import Scanner, draw_card
from slapline.synthesis.card_prints import draw_card_prints
from slapline.synthesis.person import Person
from slapline.synthesis.slap import draw_sitting, draw_slap
from slapline.synthesis.tenprint import PlantedFault, as_transaction, draw_tenprint
from tests.instances import SLAPLINE

_BLANK_MARK = "0" * 40
_SMALL_PPI = 250
_SMALL_HAND = (0.82, 0.88)
_MARGIN = 24


@dataclass(frozen=True)
class Capture:
    """The files of one subject, by name, with what `slapline segment` makes of them."""

    files: dict
    records: dict
    """The lines of results.jsonl, by file name and part."""
    tenprint: dict
    """The line of tenprints.jsonl."""


def draw_captures(folder, counts):
    """For each kind in `counts`, so many different captures. Their crops stay in `folder`/results."""
    inputs, drawn = folder / "inputs", {}
    inputs.mkdir(parents=True)
    for kind, wanted in counts.items():
        for seed in range(wanted):
            drawn[kind, seed] = {f"{kind}{seed}{ending}": content for ending, content in _DRAW[kind](seed).items()}
    rows = ["file,subject"]
    for (kind, seed), files in drawn.items():
        for name, content in files.items():
            (inputs / name).write_bytes(content)
            rows.append(f"{name},{kind}{seed}")
    (inputs / "manifest.csv").write_text("\n".join(rows))
    subprocess.run([*SLAPLINE, "segment", inputs, "--out", folder / "results"], check=True, capture_output=True)

    records = _lines(folder / "results/results.jsonl")
    assert all(record["fingers"] for record in records), "the run's own slaps must be good ones"
    tenprints = {line["subject"]: line for line in _lines(folder / "results/tenprints.jsonl")}
    captures = defaultdict(list)
    for (kind, seed), files in drawn.items():
        own = {(record["source"], record["part"]): record for record in records if record["source"] in files}
        captures[kind].append(Capture(files, own, tenprints[f"{kind}{seed}"]))
    return captures


def marked(name, content, mark):
    """A copy with other bytes and the same pixels. The platform would spare itself the work on a duplicate."""
    text = mark.encode()
    if name.endswith(".png"):
        chunk = b"tEXtComment\0" + text
        comment = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        return content[:-12] + comment + content[-12:]
    if name.endswith(".jpg"):
        return content[:-2] + b"\xff\xfe" + struct.pack(">H", len(text) + 2) + text + content[-2:]
    return content.replace(_BLANK_MARK.encode(), text.ljust(len(_BLANK_MARK), b"-"))


def _lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def _loose_slap(seed):
    """It is small, coarse, bitonal and mostly of thumbs, so that the time goes to the platform and not to pixels."""
    hand = {0: Hand.RIGHT, 5: Hand.LEFT}.get(seed % 12, Hand.THUMBS)
    small_hands = (each for each in count(1000 * seed) if _SMALL_HAND[0] < draw_sitting(each).size < _SMALL_HAND[1])
    drawn = draw_slap(next(small_hands), ppi=_SMALL_PPI, hand=hand, angle=0, capture="livescan", plain=True)
    corners = np.concatenate([finger.box.corners() for finger in drawn.fingers])
    left, top = np.maximum(corners.min(axis=0) - _MARGIN, 0).astype(int)
    right, bottom = (corners.max(axis=0) + _MARGIN).astype(int)
    _, pixels = cv2.threshold(drawn.slap.pixels[top:bottom, left:right], 0, 255, cv2.THRESH_OTSU)
    return {".png": encode_image(pixels, _SMALL_PPI, "png")}


def _pair_of_slaps(seed):
    """Two captures of one hand, which only their subject ties together."""
    person = Person(seed, plain=True)
    return {f"-{take}.png": encode_image(person.impression(Hand.RIGHT.code, take), 500, "png") for take in range(2)}


def _transaction(seed):
    """Every other one has two prints swapped, so that a lost sequence check would change its result."""
    tenprint = draw_tenprint(seed, None if seed % 2 else PlantedFault.ROLLS_SWAPPED, plain=True)
    return {".an2": as_transaction(replace(tenprint, subject=_BLANK_MARK))}


def _card(seed):
    return {".jpg": draw_card(seed, draw_card_prints(seed, plain=True), scanner=Scanner(ppi=300), plain=True).jpeg}


_DRAW = {"loose": _loose_slap, "pair": _pair_of_slaps, "transaction": _transaction, "card": _card}
