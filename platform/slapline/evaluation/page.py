"""A report as files for a browser. They hold no script and no inline style, so a strict CSP lets them through."""

import json
from collections.abc import Callable, Iterator
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader

from slapline.evaluation.charts import charts
from slapline.evaluation.figures import ROTATIONS, SPLITS, UNKNOWN
from slapline.evaluation.report import FIGURES, Report, columns
from slapline.formats.annotations.folder import AnnotatedFolder
from slapline.formats.overlays import draw_overlay
from slapline.formats.records import from_record

_CASE_SIDE = 640


def render(
    report: Report, folder: AnnotatedFolder | None = None, url: Callable[[str], str] = lambda name: name
) -> dict[str, bytes]:
    """By name: report.json, report.html, its body alone as fragment.html, report.css and the pictures.

    Without the folder there are no pictures of slaps. `url` gives the address of each file that the HTML refers to.
    """
    pictures = charts(report) | (dict(_case_pictures(report, folder)) if folder else {})
    templates = Environment(loader=PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True)
    context = {
        "report": report,
        "first": next(iter(report["models"].values())),
        "labels": FIGURES,
        "overall": {name: scores["overall"] for name, scores in columns(report).items()},
        "splits": {split.replace("_", " "): groups for split in SPLITS if (groups := _groups(report, split))},
        "pictures": pictures,
        "url": url,
    }
    pages = {name: templates.get_template(name).render(context).encode() for name in ("report.html", "fragment.html")}
    style = (files(__package__) / "templates" / "report.css").read_bytes()
    return {"report.json": json.dumps(report).encode(), "report.css": style, **pages, **pictures}


def _groups(report: Report, split: str) -> dict[str, tuple[Any, dict[str, Any]]]:
    """For each value of a split, its counts and each column's figures. Nothing, if no slap has a value."""
    counts = next(iter(report["models"].values()))["by"][split]
    values = sorted(counts, key=lambda value: (value == UNKNOWN, value))
    if split == "rotation":
        values.sort(key=[*ROTATIONS.values(), UNKNOWN].index)
    return {
        value: (counts[value], {name: scores["by"][split].get(value, {}) for name, scores in columns(report).items()})
        for value in (values if values != [UNKNOWN] else ())
    }


def _case_pictures(report: Report, folder: AnnotatedFolder) -> Iterator[tuple[str, bytes]]:
    indices = {annotation.file: index for index, annotation in enumerate(folder.annotations)}
    for case in (case for scores in report["models"].values() for case in scores["worst"] if case["file"] in indices):
        annotated = folder[indices[case["file"]]]
        found = from_record({"status": "ok", "fingers": case["found"]}).fingers
        yield case["picture"], draw_overlay(annotated.slap.pixels, found, _CASE_SIDE, truth=annotated.fingers)
