"""From the finger that each print shows to the faults that an examiner is told of, and the proposed order."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from slapline.matching import messages
from slapline.matching.assignment import Places
from slapline.matching.outcome import Check, Contradiction, Fault, Move
from slapline.matching.prints import Print, Prints


@dataclass(frozen=True)
class Findings:
    """What the check found of every print of a tenprint."""

    impressions: Mapping[int, Prints]
    labels: Mapping[Print, int]
    """The position at which it stands, once the doubts are settled."""
    places: Places
    mates: Mapping[Print, Sequence[Print]]
    """The prints at its place that it matches."""

    def contradictions(self) -> tuple[Contradiction, ...]:
        return (*self._out_of_sequence(), *self._duplicates(), *self._wrong_hands(), *self._no_match())

    def checks(self, reasons: Iterable[Contradiction]) -> dict[int, Check]:
        """What the ridges say of each position that has a print. `reasons` are the `contradictions`."""
        positions = _sorted([*self.labels.values(), *map(abs, self.places.values())])
        confirmed = {self.places[each] for each, mates in self.mates.items() if mates}
        contradicted = {position for reason in reasons for position in reason.positions}
        checks = dict.fromkeys(positions, Check.UNVERIFIED)
        checks |= dict.fromkeys(confirmed.intersection(positions), Check.CONFIRMED)
        checks |= dict.fromkeys(contradicted.intersection(positions), Check.CONTRADICTED)
        return checks

    def moves(self) -> tuple[Move, ...]:
        """The proposed order."""
        moves = [Move(*each, self.places[each]) for each in self._misplaced]
        moves += [Move(*each, None) for each in self._repeats]
        moves += [Move(*each, None) for each in self._strangers if not self._unproven_rivals(each)]
        return tuple(sorted(moves, key=lambda move: (move.impression, move.position)))

    @cached_property
    def _moved(self) -> list[Print]:
        return sorted(each for each, place in self.places.items() if place > 0 and place != self.labels[each])

    @cached_property
    def _repeats(self) -> list[Print]:
        """Single prints of a finger that was also taken in its right place."""
        return [each for each in self._moved if self._is_repeat(each)]

    @cached_property
    def _misplaced(self) -> list[Print]:
        return [each for each in self._moved if each not in self._repeats]

    @cached_property
    def _strangers(self) -> list[Print]:
        """Someone else's prints, at the positions where the tenprint has the subject's own too."""
        own_places = set(self.places.values())
        return sorted(each for each, place in self.places.items() if place < 0 and -place in own_places)

    def _is_repeat(self, moved: Print) -> bool:
        """Whether another single print of its kind stays at its place, and none has changed places with it."""
        own = self.impressions[moved.impression]
        alike = [each.prints[0] for each in self.impressions.values() if each.is_single and each.rolled == own.rolled]
        label, place = self.labels[moved], self.places[moved]
        steps = {(self.labels[each], self.places[each]) for each in alike}
        return own.is_single and (place, place) in steps and (place, label) not in steps

    def _unproven_rivals(self, stranger: Print) -> list[Print]:
        """The prints that a stranger's fails to match, if no match speaks for them. Either may be at fault then."""
        rivals = [each for each, place in self.places.items() if place == -self.places[stranger]]
        if any(self.mates[each] for rival in rivals for each in self.impressions[rival.impression].prints):
            return []
        return rivals

    def _out_of_sequence(self) -> Iterator[Contradiction]:
        for rolled in (True, False):
            prints = [each for each in self._misplaced if self.impressions[each.impression].rolled == rolled]
            if steps := {(each.position, self.places[each]) for each in prints}:
                positions = _sorted(position for step in steps for position in step)
                keys = _sorted(each.impression for each in prints)
                yield Contradiction(Fault.OUT_OF_SEQUENCE, messages.out_of_sequence(rolled, steps), positions, keys)

    def _duplicates(self) -> Iterator[Contradiction]:
        for each in self._repeats:
            original = self.places[each]
            message = messages.finger_twice(self.impressions[each.impression].rolled, each.position, original)
            yield Contradiction(Fault.DUPLICATE_FINGER, message, _sorted([each.position, original]), (each.impression,))

    def _wrong_hands(self) -> Iterator[Contradiction]:
        """Slaps whose labels the ridges confirm, but which were declared as other fingers."""
        for key, slap in sorted(self.impressions.items()):
            confirmed = [each for each in slap.prints if self.mates[each] and self.places[each] == self.labels[each]]
            if not (slap.declared and confirmed) or {self.places[each] for each in confirmed} & set(slap.declared):
                continue
            others = [self.impressions[other.impression] for each in confirmed for other in self.mates[each]]
            is_twice = any(set(other.declared) >= set(slap.positions) for other in others)
            code = Fault.DUPLICATE_FINGER if is_twice else Fault.OUT_OF_SEQUENCE
            message = messages.wrong_hand(slap.declared, slap.positions, is_twice)
            yield Contradiction(code, message, _sorted(slap.declared + slap.positions), (key,))

    def _no_match(self) -> Iterator[Contradiction]:
        if self._strangers:
            suspects = self._strangers + [rival for each in self._strangers for rival in self._unproven_rivals(each)]
            positions = _sorted(abs(self.places[each]) for each in suspects)
            keys = _sorted(each.impression for each in suspects)
            yield Contradiction(Fault.NO_MATCH, messages.no_match(positions), positions, keys)


def _sorted(numbers: Iterable[int]) -> tuple[int, ...]:
    return tuple(sorted(set(numbers)))
