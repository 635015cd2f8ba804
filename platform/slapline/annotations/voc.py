"""labelImg's Pascal VOC files, with roLabelImg's `robndbox`: centre, size and radians clockwise.

roLabelImg saves that angle modulo a half turn, which loses the tip. Our files add a `tip` element, and in others the
tip is worked out from the order of the fingers.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath
from xml.etree.ElementTree import Element, SubElement, fromstring, indent, tostring

from slapline.annotations.annotation import Annotation
from slapline.annotations.direction import slant
from slapline.annotations.tree import Entry, Tree, attempt, position_of
from slapline.fingers import Finger
from slapline.geometry import Box, wrap
from slapline.positions import position_name


def sources(tree: Tree) -> list[str]:
    return tree.ending(".xml")


def read(tree: Tree, source: str) -> Iterator[Entry]:
    yield attempt(source, partial(_image, tree, source), partial(_annotation, tree, source))


def _image(tree: Tree, source: str) -> str:
    """labelImg pairs files by their names, and leaves `filename` stale when they are renamed."""
    try:
        return tree.image(PurePosixPath(source).stem, source)
    except ValueError:
        return tree.image(fromstring(tree.read(source)).findtext("filename") or source, source)


def _annotation(tree: Tree, source: str, image: str) -> Annotation:
    document = fromstring(tree.read(source))
    if document.tag != "annotation":
        raise ValueError("it is not a Pascal VOC file")
    objects = document.findall("object")
    fingers = [Finger(position_of(each.findtext("name")), _box(each)) for each in objects]
    directed = []
    for finger, each in zip(fingers, objects, strict=True):
        box = finger.box
        lacks_tip = each.find("robndbox") is not None and each.find("robndbox/tip") is None
        if lacks_tip and abs(slant(box, fingers) or box.angle) > 90:
            box = replace(box, angle=wrap(box.angle + 180))
        directed.append(Finger(finger.position, box))
    return Annotation(image, tuple(directed))


def _box(each: Element) -> Box:
    if each.find("robndbox") is not None:
        cx, cy, width, height, radians = _numbers(each, "robndbox", "cx", "cy", "w", "h", "angle")
        half_turn = 180 if each.findtext("robndbox/tip") == "bottom" else 0
        return Box(cx, cy, width, height, wrap(half_turn - math.degrees(radians)))
    left, top, right, bottom = _numbers(each, "bndbox", "xmin", "ymin", "xmax", "ymax")
    clockwise = float(each.findtext("attributes/attribute[name='rotation']/value") or 0)  # as CVAT writes it
    return Box((left + right) / 2, (top + bottom) / 2, right - left, bottom - top, wrap(-clockwise))


def _numbers(each: Element, parent: str, *tags: str) -> list[float]:
    values = {child.tag: child.text for child in each.findall(f"{parent}/*")}
    return [float(values[tag] or "") for tag in tags]


def write(slaps: Sequence[tuple[Annotation, int, int]]) -> dict[str, str]:
    files = {}
    for slap, width, height in slaps:
        path = PurePosixPath(slap.file)
        document = Element("annotation")
        _fill(document, {"folder": path.parent.name, "filename": path.name})
        _fill(SubElement(document, "size"), {"width": width, "height": height, "depth": 1})
        for finger in slap.fingers:
            each, box = SubElement(document, "object"), finger.box
            _fill(each, {"type": "robndbox", "name": position_name(finger.position), "truncated": 0, "difficult": 0})
            half_turns, degrees = divmod(-box.angle, 180)
            sizes = {"cx": box.cx, "cy": box.cy, "w": box.width, "h": box.height, "angle": math.radians(degrees)}
            tip = {"tip": "bottom" if half_turns % 2 else "top"}
            _fill(SubElement(each, "robndbox"), {tag: round(float(value), 6) for tag, value in sizes.items()} | tip)
        indent(document)
        files[str(path.with_suffix(".xml"))] = tostring(document, "unicode") + "\n"
    return files


def _fill(parent: Element, children: Mapping[str, object]) -> None:
    for tag, value in children.items():
        SubElement(parent, tag).text = str(value)
