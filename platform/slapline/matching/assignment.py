"""Which finger each print of a tenprint shows.

The search starts from the labels. It lists the mistakes that could have been made, such as swapping two rolled prints,
and takes the one that makes the scores likeliest, if by more than that mistake is rare. It goes on until none does.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from slapline.fingers import Hand
from slapline.matching.evidence import SURE_MATCH, Evidence
from slapline.matching.prints import Print, Prints
from slapline.positions import FINGERS, mirrored_position

Places = Mapping[Print, int]
"""The finger that each print shows: its position, or minus its position if the finger is someone else's."""

# The log odds that the ridges must give for a mistake: the more, the rarer it is and the more ways it can be made.
_UNSURE_LABELS = 1.0
_THUMBS_CROSSED = 3.5
_HANDS_SWAPPED = 3.5
_STRANGERS_SLAP = 3.7
_STRANGERS_FINGER = 4.2
_DOUBTFUL_STRANGER = 5.7
"""An unsure slap, several impressions together, or one finger of a tenprint whose other matches are weak too."""
_SINGLES_SWAPPED = 5.5
_WRONG_FINGER = 6.5
_SURE_LABELS = 7.5
_SAME_FINGER_THROUGHOUT = 16.0
"""Two positions show one finger in every impression. The labels agree then, so one chance match must not do."""
_PER_PRINT = 0.001
"""The cost of each print that a mistake blames. It is small enough only to break ties."""


class Mistake(NamedTuple):
    """Something that the operator or the segmenter may have got wrong."""

    moves: Places
    """The places that put it right."""
    cost: float
    """The log odds against its having been made."""


def assign(impressions: Sequence[Prints], evidence: Evidence) -> Places:
    """The likeliest place of every print."""
    impressions = sorted(impressions, key=lambda impression: impression.key)
    places = {each: each.position for impression in impressions for each in impression.prints}
    while not _explains_every_score(places, evidence):
        mistake = _likeliest_mistake(impressions, evidence, places)
        if mistake is None:
            break
        places |= mistake.moves
    return places


def _explains_every_score(places: Places, evidence: Evidence) -> bool:
    """Whether the prints at each place surely match, and no others do. Most tenprints need no search for that."""
    for each, scores in evidence.scores.items():
        at_its_place = [other for other in scores if places[other] == places[each]]
        if not at_its_place or evidence.matches(each, SURE_MATCH) != at_its_place:
            return False
    return True


def _likeliest_mistake(impressions: Sequence[Prints], evidence: Evidence, places: Places) -> Mistake | None:
    """The mistake whose correction gains the most log odds beyond its cost. None if none gains any."""
    fingers: dict[int, set[Print]] = defaultdict(set)
    for each, place in places.items():
        fingers[place].add(each)
    supports = {place: evidence.support(prints) for place, prints in fingers.items()}

    def gain(mistake: Mistake) -> float:
        total = -mistake.cost - _tie_breaker(mistake, evidence)
        changed = {*mistake.moves.values(), *(places[each] for each in mistake.moves)}
        for place in sorted(changed):
            staying = fingers[place] - mistake.moves.keys()
            arriving = {each for each, to in mistake.moves.items() if to == place}
            total += evidence.support(staying | arriving) - supports.get(place, 0)
        return total

    subjects_own = [impression for impression in impressions if all(places[each] > 0 for each in impression.prints)]
    mistakes = [
        *_mistakes_of_singles(subjects_own, places),
        *_mistakes_of_slaps(subjects_own),
        *_strangers(subjects_own, evidence, places),
        *_repeated_fingers(evidence, places),
    ]
    best = max(mistakes, key=gain, default=None)
    return best if best and gain(best) > 0 else None


def _tie_breaker(mistake: Mistake, evidence: Evidence) -> float:
    """Of two mistakes that explain as much, the one that blames fewer and poorer prints costs a little less."""
    ranks = (evidence.ranks.get(each, len(evidence.ranks)) for each in mistake.moves)
    return _PER_PRINT * sum(1 + 1 / (1 + rank) for rank in ranks)


def _mistakes_of_singles(impressions: Sequence[Prints], places: Places) -> Iterator[Mistake]:
    """Fingers that have an image to themselves can be taken in any order. Rolled and plain ones are taken apart."""
    for rolled in (True, False):
        singles = [each.prints[0] for each in impressions if each.is_single and each.rolled == rolled]
        for each in singles:
            for finger in FINGERS:
                yield Mistake({each: finger}, _WRONG_FINGER)
        for one, other in combinations(singles, 2):
            are_plain_thumbs = not rolled and {places[one], places[other]} == set(Hand.THUMBS.positions)
            cost = _THUMBS_CROSSED if are_plain_thumbs else _SINGLES_SWAPPED
            yield Mistake({one: places[other], other: places[one]}, cost)
        if len(singles) > 2:
            yield Mistake({each: mirrored_position(places[each]) for each in singles}, _HANDS_SWAPPED)


def _mistakes_of_slaps(impressions: Sequence[Prints]) -> Iterator[Mistake]:
    """A slap's fingers cannot change places, but they may be others of the hand, or the other hand's."""
    for slap in impressions:
        if slap.is_single:
            continue
        doubted = slap.labellings(slap.expected_layouts) if slap.unsure else []
        for labelling in slap.labellings(slap.layouts):
            moves = {each: labelling[each.position] for each in slap.prints}
            yield Mistake(moves, _UNSURE_LABELS if labelling in doubted else _SURE_LABELS)
        # Crossed thumbs show in reverse, and so do the fingers of a slap that was taken for the wrong way up.
        reversed_labels = zip(slap.from_left, reversed(slap.from_left), strict=True)
        cost = _THUMBS_CROSSED if set(slap.positions) == set(Hand.THUMBS.positions) else _SURE_LABELS
        if slap.unsure:
            cost -= _UNSURE_LABELS
        yield Mistake({Print(slap.key, label): to for label, to in reversed_labels}, cost)


def _strangers(impressions: Sequence[Prints], evidence: Evidence, places: Places) -> Iterator[Mistake]:
    """An impression may be someone else's, and then so are all that surely match it."""
    for group in _matching_groups(impressions, evidence, places):
        moves = {each: -places[each] for member in group for each in member.prints}
        yield Mistake(moves, _cost_as_strangers(group, evidence))


def _matching_groups(impressions: Sequence[Prints], evidence: Evidence, places: Places) -> Iterator[list[Prints]]:
    """The impressions, in groups that sure matches at one place hold together."""
    ungrouped = {impression.key: impression for impression in impressions}
    while ungrouped:
        group = [ungrouped.pop(min(ungrouped))]
        for member in group:  # The group grows as it is walked.
            for each in member.prints:
                for other in evidence.matches(each, SURE_MATCH):
                    if places[other] == places[each] and other.impression in ungrouped:
                        group.append(ungrouped.pop(other.impression))
        yield group


def _cost_as_strangers(group: Sequence[Prints], evidence: Evidence) -> float:
    impression, *others = group
    if others or impression.unsure:
        return _DOUBTFUL_STRANGER
    if len(impression.positions) > 1:
        return _STRANGERS_SLAP
    return _STRANGERS_FINGER if evidence.mostly_matches_well else _DOUBTFUL_STRANGER


def _repeated_fingers(evidence: Evidence, places: Places) -> Iterator[Mistake]:
    """One finger may have been taken for two in every impression. No impression can show it twice."""
    for each, place in places.items():
        for other in evidence.matches(each, SURE_MATCH):
            both = [shown for shown in places if places[shown] in (place, places[other])]
            if place != places[other] and len({shown.impression for shown in both}) == len(both):
                moves = {shown: places[other] for shown in both if places[shown] == place}
                yield Mistake(moves, _SAME_FINGER_THROUGHOUT)
