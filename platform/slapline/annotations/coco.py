"""COCO with rotated boxes.

A `bbox` of five numbers is Detectron2's: centre, size and degrees counter-clockwise. One of four is the usual corner
and size, which CVAT turns clockwise about its centre by `attributes.rotation`. Other tools leave that box upright
and give the finger's outline as a polygon, from which the turned box is worked out.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, replace
from functools import partial
from typing import Any

import cv2
import numpy as np

from slapline.annotations.annotation import Annotation
from slapline.annotations.direction import towards_tip
from slapline.annotations.tree import Entry, Tree, attempt, position_of
from slapline.fingers import Finger
from slapline.geometry import Box, wrap
from slapline.positions import FINGERS, position_name

_XYWHA_ABS = 4
"""Detectron2's `BoxMode` of a rotated box."""


def is_coco(data: bytes) -> bool:
    return b'"categories"' in data


def sources(tree: Tree) -> list[str]:
    return [file for file in tree.ending(".json") if is_coco(tree.read(file))]


def read(tree: Tree, source: str) -> Iterator[Entry]:
    document = json.loads(tree.read(source))
    labels = {category["id"]: category["name"] for category in document["categories"]}
    objects = defaultdict(list)
    for each in document["annotations"]:
        objects[each["image_id"]].append(each)
    for image in document["images"]:
        find_image = partial(_image, tree, source, image)
        yield attempt(f"{source}, image {image['id']}", find_image, partial(_annotation, objects[image["id"]], labels))


def _image(tree: Tree, source: str, image: Any) -> str:
    return tree.image(image["file_name"], source)


def _annotation(objects: Sequence[Any], labels: Mapping[Any, str], image: str) -> Annotation:
    fingers = [Finger(position_of(labels[each["category_id"]]), _box(each)) for each in objects]
    directed = (
        replace(finger, box=towards_tip(finger.box, fingers)) if _has_only_outline(each) else finger
        for finger, each in zip(fingers, objects, strict=True)
    )
    return Annotation(image, tuple(directed))


def _has_only_outline(each: Any) -> bool:
    """Whether the object gives no angle but in its `segmentation`."""
    has_angle = len(each.get("bbox") or ()) > 4 or float(each.get("attributes", {}).get("rotation", 0)) != 0
    return bool(each.get("segmentation")) and not has_angle


def _box_around(polygons: Any) -> Box:
    """The smallest box around an outline. Which of its sides is the tip's remains to be found."""
    if isinstance(polygons, dict):
        raise ValueError("a finger is given as a mask, which has no angle. Export polygons or rotated boxes")
    points = np.concatenate([np.reshape(np.asarray(polygon, np.float32), (-1, 2)) for polygon in polygons])
    if len(points) < 3 or not np.isfinite(points).all():
        raise ValueError("a polygon needs three corners or more, each of two numbers")
    centre, size, clockwise = cv2.minAreaRect(points)
    return Box.at(centre, size, -clockwise)


def _box(each: Any) -> Box:
    if _has_only_outline(each):
        return _box_around(each["segmentation"])
    x, y, width, height, *angle = map(float, each["bbox"])
    if angle:
        return Box(x, y, width, height, wrap(angle[0]))
    clockwise = float(each.get("attributes", {}).get("rotation", 0))
    return Box(x + width / 2, y + height / 2, width, height, wrap(-clockwise))


def write(slaps: Sequence[tuple[Annotation, int, int]]) -> dict[str, str]:
    fingers = [(number, finger) for number, (slap, _, _) in enumerate(slaps, 1) for finger in slap.fingers]
    document = {
        "categories": [{"id": position, "name": position_name(position)} for position in FINGERS],
        "images": [
            {"id": number, "file_name": slap.file, "width": width, "height": height}
            for number, (slap, width, height) in enumerate(slaps, 1)
        ],
        "annotations": [
            {
                "id": number,
                "image_id": image,
                "category_id": finger.position,
                "bbox": [round(float(value), 2) for value in astuple(finger.box)],
                "bbox_mode": _XYWHA_ABS,
                "segmentation": [finger.box.corners().round(2).flatten().tolist()],
                "area": round(float(finger.box.width * finger.box.height), 2),
                "iscrowd": 0,
            }
            for number, (image, finger) in enumerate(fingers, 1)
        ],
    }
    return {"annotations.json": json.dumps(document)}
