"""The sequence check: matching a tenprint's impressions against each other, to prove each finger's label.

`evidence` compares the prints, `assignment` finds the finger that each shows, and `contradictions` words the faults.
"""

from collections.abc import Mapping, Sequence

from slapline.matching.assignment import assign
from slapline.matching.contradictions import Findings
from slapline.matching.evidence import LIKELY_MATCH, Evidence
from slapline.matching.outcome import Check, SequenceCheck
from slapline.matching.prints import Print, Prints
from slapline.matching.template import Template


def check_sequence(prints: Sequence[Prints], templates: Mapping[Print, Template]) -> SequenceCheck:
    """Judges a tenprint's labels by its templates. A print that has no template is unverified."""
    every_print = [each for impression in prints for each in impression.prints]
    known = {each: templates[each] for each in every_print if each in templates}
    if not known:
        return SequenceCheck(dict.fromkeys(sorted({each.position for each in every_print}), Check.UNVERIFIED))
    evidence = Evidence(known)
    places = dict(assign(prints, evidence))
    mates = {
        each: [other for other in evidence.matches(each, LIKELY_MATCH) if places[other] == places[each]]
        for each in every_print
    }

    labels = {each: each.position for each in every_print}
    settled = {}
    sure = {impression.key for impression in prints if not impression.unsure}
    for slap in prints:
        if not _is_within_doubt(slap, places):
            continue
        if labelling := _proven_labelling(slap, places, mates, sure):
            settled[slap.key] = labelling
        # The segmenter's doubt is no fault of the operator's. Unless it is settled, the slap is in review already.
        for each in slap.prints:
            labels[each] = labelling[each.position] if labelling else each.position
            if places[each] != labels[each]:
                places[each], mates[each] = labels[each], []

    findings = Findings({impression.key: impression for impression in prints}, labels, places, mates)
    reasons = findings.contradictions()
    fingers = dict.fromkeys(sorted({*labels.values(), *map(abs, places.values())}), Check.UNVERIFIED)
    fingers |= {places[each]: Check.CONFIRMED for each in every_print if mates[each] and places[each] > 0}
    for reason in reasons:
        fingers |= {position: Check.CONTRADICTED for position in reason.positions if position in fingers}
    return SequenceCheck(fingers, reasons, findings.moves(), settled)


def _is_within_doubt(slap: Prints, places: Mapping[Print, int]) -> bool:
    """Whether a slap is unsure, and has turned out to show fingers that it was expected to."""
    found = {each.position: places[each] for each in slap.prints}
    return slap.unsure and found in slap.labellings(slap.expected_layouts)


def _proven_labelling(
    slap: Prints, places: Mapping[Print, int], mates: Mapping[Print, Sequence[Print]], sure: set[int]
) -> dict[int, int] | None:
    """A slap's true labels, if its matches with the `sure` impressions leave just one way to label it."""
    proven = {each.position: places[each] for each in slap.prints if any(o.impression in sure for o in mates[each])}
    fitting = [labelling for labelling in slap.labellings(slap.expected_layouts) if proven.items() <= labelling.items()]
    return fitting[0] if proven and len(fitting) == 1 else None
