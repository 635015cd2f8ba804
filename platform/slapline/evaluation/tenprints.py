"""Scoring with no annotation: the share of a model's fingers that a tenprint's rolled prints confirm or contradict.

A finger counts if a slap's record says that it is there and the tenprint has a print of it alone. That does not depend
on the model, so all models are scored on the same fingers, and one that finds nothing cannot look good.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from slapline.engine import ProcessedSlap, process_tenprint, single_template
from slapline.evaluation.intervals import Estimate, mean, percentage
from slapline.evaluation.report import FORMAT, Report
from slapline.impressions import Impression, Tenprint
from slapline.matching.check import check_sequence
from slapline.matching.extraction import bundled_extractor
from slapline.matching.outcome import Check
from slapline.matching.prints import Print, Prints
from slapline.matching.template import Template
from slapline.models.detector import Detector
from slapline.positions import FINGERS
from slapline.results import InputError

KIND = "tenprints"
MISSED = "missed"
FIGURES = {
    Check.CONFIRMED.value: "Confirmed, %",
    Check.CONTRADICTED.value: "Contradicted, %",
    Check.UNVERIFIED.value: "Unverified, %",
    MISSED: "Not found, %",
}
_COMPARED = (Check.CONFIRMED.value, Check.CONTRADICTED.value)
_SLAP_KEY = 0
"""In the check, each rolled print has its position as its key."""


@dataclass(frozen=True, slots=True)
class ScoredFinger:
    position: int
    verdicts: Mapping[str, str]
    """By model, one of `FIGURES`."""


def score(title: str, tenprints: Iterable[Tenprint], models: Mapping[str, Detector]) -> Report:
    """The report of the models on these tenprints. Those with nothing to compare are passed over."""
    by_person: dict[str | int, list[ScoredFinger]] = defaultdict(list)
    counts = {"tenprints": 0, "slaps": 0, "passed_over": 0}
    for number, tenprint in enumerate(tenprints):
        slaps = _score_tenprint(tenprint, models)
        counts["tenprints" if slaps else "passed_over"] += 1
        counts["slaps"] += len(slaps)
        for fingers in slaps:
            by_person[tenprint.subject or number] += fingers
    if not by_person:
        raise InputError("no_tenprints", "No tenprint has both a slap and rolled prints of that slap's fingers.")
    people = list(by_person.values())
    return {
        "format": FORMAT,
        "kind": KIND,
        "title": title,
        "matcher": bundled_extractor().name,
        **counts,
        "subjects": len(people),
        "fingers": sum(map(len, people)),
        "models": {name: _scores(people, name, models) for name in models},
    }


def headline(scores: Mapping[str, Any]) -> float:
    """The percentage of fingers that are confirmed."""
    return float(scores["overall"][Check.CONFIRMED]["value"])


def _score_tenprint(tenprint: Tenprint, models: Mapping[str, Detector]) -> list[list[ScoredFinger]]:
    """The fingers of each slap that has any that count."""
    rolled = {each.code: each for each in tenprint.impressions if each.code in FINGERS and each.image}

    @cache
    def references(negative: bool) -> dict[int, Template]:
        return _templates_of(rolled.values(), negative)

    scored = []
    for slap in tenprint.slaps:
        declared = slap.declared
        expected = sorted(set(declared.fingers).intersection(rolled) - declared.absent - declared.partial)
        if expected and (fingers := _score_slap(replace(tenprint, impressions=(slap,)), expected, models, references)):
            scored.append(fingers)
    return scored


def _score_slap(
    alone: Tenprint,
    expected: Sequence[int],
    models: Mapping[str, Detector],
    references: Callable[[bool], Mapping[int, Template]],
) -> list[ScoredFinger]:
    """Each slap is checked by itself, so that a good crop of a thumb in one slap cannot vouch for a bad one."""
    checks = {}
    for name, detector in models.items():
        [processed] = process_tenprint(alone, detector, check=False).slaps
        if processed.slap is None:  # A damaged image is no model's fault.
            return []
        checks[name] = _check(processed, references(processed.result.negative))
    return [
        ScoredFinger(position, {name: found.get(position, MISSED) for name, found in checks.items()})
        for position in expected
    ]


def _check(slap: ProcessedSlap, references: Mapping[int, Template]) -> dict[int, str]:
    """What the rolled prints say of each finger that the model found."""
    # The labels count as sure, or the check would put them right and hide the model's mistake.
    prints = [replace(Prints.of_slap(_SLAP_KEY, slap.result, slap.impression.declared), unsure=False)]
    prints += [Prints.of_single(position, position) for position in references]
    templates = {Print(position, position): template for position, template in references.items()}
    for shown, pixels, ppi in slap.print_images(_SLAP_KEY):
        templates[shown] = bundled_extractor().template(pixels, ppi)
    checks = check_sequence(prints, templates).fingers
    return {position: checks[position].value for position in slap.crops}


def _templates_of(impressions: Iterable[Impression], negative: bool) -> dict[int, Template]:
    templates = {}
    for impression in impressions:
        with suppress(InputError):  # A damaged rolled print leaves its finger unverified.
            templates[impression.code or 0] = single_template(impression, negative)
    return templates


def _scores(people: Sequence[Sequence[ScoredFinger]], name: str, models: Mapping[str, Detector]) -> dict[str, Any]:
    by_position = {}
    for position in FINGERS:
        fingers = [[finger for finger in own if finger.position == position] for own in people]
        if any(fingers):
            by_position[str(position)] = _shares(fingers, name)
    return {
        "model": models[name].name,
        "overall": _shares(people, name),
        "by": {"position": by_position},
        "differences": {
            other: {verdict: _difference(people, verdict, name, other) for verdict in _COMPARED}
            for other in models
            if other != name
        },
    }


def _shares(people: Sequence[Sequence[ScoredFinger]], name: str) -> dict[str, Estimate | None]:
    return {
        verdict: percentage([finger.verdicts[name] == verdict for finger in own] for own in people)
        for verdict in FIGURES
    }


def _difference(people: Sequence[Sequence[ScoredFinger]], verdict: str, name: str, other: str) -> Estimate | None:
    """In percentage points. Taken finger by finger, its interval is far narrower than those of the two shares."""

    def gain(finger: ScoredFinger) -> float:
        return 100 * ((finger.verdicts[name] == verdict) - (finger.verdicts[other] == verdict))

    return mean([gain(finger) for finger in own] for own in people)
