"""What the ridges say of each two prints of a tenprint."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cached_property

import numpy as np

from slapline.matching.comparison import compare, compare_thoroughly
from slapline.matching.prints import Print
from slapline.matching.template import Template

POOR_QUALITY = 15.0
"""A print of this quality or less often fails to match its own finger."""
LIKELY_MATCH = 4.5
"""The score from which two prints are one finger, if they were expected to be."""
SURE_MATCH = 10.0
"""The score from which two prints are one finger, whatever their labels say."""

_STRONG_MATCH = 20.0
"""A usual score between good prints of one finger."""
_REFERENCES_PER_POSITION = 4
"""Every print is compared with so many of each position's best, so that work grows only as the prints do."""
_WEAK_QUALITY = 80.0
"""Below this, a thorough comparison is worth its time whatever the labels."""

# The model behind `log_odds`, as tables over the smaller clear area of two prints. It follows the scores of synthetic
# tenprints and of worn real prints.
_CLEAR_AREAS = (0, 4, 20, 45, 80, 130, 220)
_LOG_FAILURES = (-0.5, -1.3, -1.7, -2.5, -3.5, -4.6, -7.0)
"""The logarithm of the share of one finger's pairs that score no higher than strangers do."""
_EVEN_SCORES = (2.2, 2.4, 2.4, 2.6, 3.6, 5.3, 6.8)
"""The score that the other pairs of one finger give as often as strangers do."""
_SCORE_PER_LOG_ODDS = 1.15


def log_odds(score: float, clear_area: float) -> float:
    """The logarithm of how much likelier a score is for one finger than for two. `clear_area` is the poorer print's.

    A low score between poor prints says next to nothing, and between good ones much.
    """
    failed = np.interp(clear_area, _CLEAR_AREAS, _LOG_FAILURES)
    matched = (score - np.interp(clear_area, _CLEAR_AREAS, _EVEN_SCORES)) / _SCORE_PER_LOG_ODDS
    return float(np.logaddexp(failed, matched))


class Evidence:
    """The comparisons of a tenprint's prints. Nothing in it depends on the order in which they are given."""

    def __init__(self, templates: Mapping[Print, Template]) -> None:
        ranked = sorted(templates, key=lambda each: (-templates[each].quality, each))
        self.ranks = {each: rank for rank, each in enumerate(ranked)}
        """0 for the best print, which comes first."""
        self.scores: dict[Print, dict[Print, float]] = {each: {} for each in ranked}
        """Each print's score with the prints that it was compared with."""
        self._templates = templates
        self._odds_with_better: dict[Print, dict[Print, float]] = {each: {} for each in ranked}
        self._compare_all()

    def support(self, prints: Collection[Print]) -> float:
        """The log odds that these prints are one finger. Each counts once, by its best match among the better ones."""
        total = 0.0
        for each in sorted(prints):
            odds = self._odds_with_better.get(each, {})
            total += max((odds[other] for other in prints if other in odds), default=0)
        return total

    def matches(self, each: Print, least_score: float) -> list[Print]:
        return [other for other, score in self.scores.get(each, {}).items() if score >= least_score]

    @cached_property
    def mostly_matches_well(self) -> bool:
        """Whether most prints have a strong match. Where they have not, one that matches nothing is no surprise."""
        matched = [each for each in self.scores if self.matches(each, _STRONG_MATCH)]
        return 2 * len(matched) > len(self.scores)

    def _compare_all(self) -> None:
        references: dict[int, list[Print]] = defaultdict(list)
        stand_ins: dict[int, list[Print]] = defaultdict(list)
        for each in self.ranks:
            for reference in references[each.position]:
                self._compare(each, reference)
            if len(references[each.position]) < _REFERENCES_PER_POSITION:
                references[each.position].append(each)
            if self.matches(each, _STRONG_MATCH):
                continue  # The better print stands in for this one in the comparisons with other labels.
            for position, others in stand_ins.items():
                if position != each.position:
                    for other in others:
                        self._compare(each, other)
            if len(stand_ins[each.position]) < _REFERENCES_PER_POSITION:
                stand_ins[each.position].append(each)

    def _compare(self, poorer: Print, better: Print) -> None:
        if poorer.impression == better.impression:
            return
        one, other = self._templates[poorer], self._templates[better]
        score = compare(one, other)
        if score < SURE_MATCH and (poorer.position == better.position or one.quality < _WEAK_QUALITY):
            score = max(score, compare_thoroughly(one, other))
        self.scores[poorer][better] = self.scores[better][poorer] = score
        self._odds_with_better[poorer][better] = log_odds(score, min(one.clear_area, other.clear_area))
