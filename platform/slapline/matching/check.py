"""The sequence check: matching a tenprint's impressions against each other, to prove each finger's label.

`evidence` compares the prints, `assignment` finds the finger that each shows, and `contradictions` words the faults.
"""

from collections.abc import Mapping, Sequence

from slapline.matching.assignment import Places, assign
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
    settled = _settled_labels(prints, evidence, places)
    labels = {each: settled.get(each.impression, {}).get(each.position, each.position) for each in every_print}
    for slap in prints:
        # The segmenter's doubt is no fault of the operator's. Unless it is settled, the slap is in review already.
        if _is_within_doubt(slap, places):
            places |= {each: labels[each] for each in slap.prints}

    mates = {each: _mates(each, evidence, places) for each in every_print}
    findings = Findings({impression.key: impression for impression in prints}, labels, places, mates)
    reasons = findings.contradictions()
    return SequenceCheck(findings.checks(reasons), reasons, findings.moves(), settled)


def _mates(each: Print, evidence: Evidence, places: Places) -> list[Print]:
    """The prints at a print's place that it matches."""
    return [other for other in evidence.matches(each, LIKELY_MATCH) if places[other] == places[each]]


def _settled_labels(prints: Sequence[Prints], evidence: Evidence, places: Places) -> dict[int, dict[int, int]]:
    """The true labels of each unsure slap whose matches with sure impressions leave just one way to label it."""
    sure = {impression.key for impression in prints if not impression.unsure}

    def is_proven(each: Print) -> bool:
        return any(mate.impression in sure for mate in _mates(each, evidence, places))

    settled = {}
    for slap in prints:
        if not _is_within_doubt(slap, places):
            continue
        proven = {each.position: places[each] for each in slap.prints if is_proven(each)}
        fitting = [labels for labels in slap.labellings(slap.expected_layouts) if proven.items() <= labels.items()]
        if proven and len(fitting) == 1:
            settled[slap.key] = fitting[0]
    return settled


def _is_within_doubt(slap: Prints, places: Places) -> bool:
    """Whether a slap is unsure, and has turned out to show fingers that it was expected to."""
    found = {each.position: places[each] for each in slap.prints}
    return slap.unsure and found in slap.labellings(slap.expected_layouts)
