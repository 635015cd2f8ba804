"""The sequence check, as a function of labels and templates."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import slapline
from slapline.fingers import Finger, Hand
from slapline.geometry import Box
from slapline.matching import evidence
from slapline.matching.check import check_sequence
from slapline.matching.outcome import Check, Move, checked_result
from slapline.matching.prints import Prints, worth_comparing
from slapline.positions import FINGERS, mirrored_position
from slapline.results import Doubt, Reason, Result, Status
from slapline.slaps import Declaration

RIGHT, LEFT, THUMBS = (hand.positions for hand in Hand)


class Card:
    """Rolled prints under the keys 1 to 10 and slaps under 13 to 15, all in order until a test changes them."""

    def __init__(self, takes, rolled=True):
        self.takes, self.prints, self.templates = takes, {}, {}
        for finger in FINGERS if rolled else ():
            self.roll(finger, finger)
        for hand in Hand:
            self.slap(hand.code, hand.positions, declared=hand.positions)

    def roll(self, position, finger, take=0):
        self.prints[position] = Prints.of_single(position, position)
        self.templates[position, position] = self.takes[take][finger]

    def slap(self, key, labels, fingers=None, take=1, **fields):
        self.prints[key] = Prints(key, labels, **fields)
        for label, finger in zip(labels, fingers or labels, strict=True):
            self.templates[key, label] = self.takes[take][finger]

    def spoil(self, key, position):
        self.templates[key, position] = slapline.template(np.full((400, 300), 255, np.uint8))

    def check(self):
        return check_sequence(list(self.prints.values()), self.templates)


@pytest.fixture
def card(takes):
    return Card(takes)


def faults(check):
    return [(reason.code, reason.positions) for reason in check.reasons]


def test_a_sound_tenprint_is_confirmed_and_a_poor_print_is_never_accused(card):
    card.spoil(13, 5)
    del card.templates[9, 9]
    check = card.check()
    assert (check.status, check.moves) == (Status.OK, ())
    assert check.fingers == {f: Check.UNVERIFIED if f in (5, 9) else Check.CONFIRMED for f in FINGERS}


@settings(max_examples=15)
@given(st.permutations(FINGERS), st.randoms())
def test_the_proposed_order_undoes_any_shuffle_whatever_the_order_of_arrival(takes, shown, random):
    card = Card(takes)
    for position, finger in zip(FINGERS, shown, strict=True):
        card.roll(position, finger)
    check = card.check()
    moved = {(move.impression, move.position): move.to for move in check.moves}
    for position, finger in zip(FINGERS, shown, strict=True):
        plain = (Hand.of(finger).code, finger)
        assert moved.get((position, position), position) == moved.get(plain, finger)
    assert check_sequence(random.sample(list(card.prints.values()), len(card.prints)), card.templates) == check


def test_one_high_score_by_chance_does_not_make_two_confirmed_fingers_one(card, monkeypatch):
    lucky = {card.templates[1, 1], card.templates[13, 3]}
    monkeypatch.setattr(evidence, "compare", lambda a, b: 15 if {a, b} == lucky else slapline.compare(a, b))
    assert set(card.check().fingers.values()) == {Check.CONFIRMED}


def test_swapped_rolls_are_named_even_if_one_is_too_poor_to_match(card):
    card.roll(2, 3)
    card.spoil(3, 3)
    check = card.check()
    assert [reason.message for reason in check.reasons] == ["The rolled prints at 2 and 3 appear to be swapped."]
    assert check.moves == (Move(2, 2, 3), Move(3, 3, 2))
    assert [f for f, found in check.fingers.items() if found is Check.CONTRADICTED] == [2, 3]


def test_swapped_rows_are_one_fault_with_thumbs_and_poor_prints(card):
    for finger in FINGERS:
        card.roll(finger, mirrored_position(finger))
    card.spoil(14, 10)
    check = card.check()
    assert [reason.message for reason in check.reasons] == ["The rolled prints appear to have the hands swapped."]
    assert check.moves == tuple(Move(finger, finger, mirrored_position(finger)) for finger in FINGERS)


def test_a_finger_that_was_rolled_twice_needs_no_slap_to_be_caught(card):
    card.roll(8, 7, take=2)
    assert faults(card.check()) == [("duplicate_finger", (7, 8))]
    assert card.check().moves == (Move(8, 8, None),)
    for hand in Hand:
        del card.prints[hand.code]
    assert faults(card.check()) == [("duplicate_finger", (7, 8))]


def test_crossed_thumbs_in_one_of_two_captures(takes):
    card = Card(takes, rolled=False)
    card.slap(20, THUMBS, THUMBS[::-1], take=2, unsure=True)
    check = card.check()
    assert faults(check) == [("out_of_sequence", (1, 6))]
    assert (check.reasons[0].impressions, check.settled) == ((20,), {})


def test_a_strangers_slap_is_outvoted_only_by_a_third_impression(card):
    card.slap(14, LEFT, take="stranger", declared=LEFT)
    assert (faults(card.check()), card.check().moves) == ([("no_match", (7, 8, 9, 10))], ())
    card.slap(20, LEFT, take=2)
    assert card.check().reasons[0].impressions == (14,)
    assert card.check().moves == tuple(Move(14, finger, None) for finger in sorted(LEFT))


def test_one_rolled_print_of_a_stranger_is_named(card):
    card.roll(7, 7, take="stranger")
    assert (faults(card.check()), card.check().moves) == ([("no_match", (7,))], (Move(7, 7, None),))


def test_one_print_that_matches_nothing_is_no_surprise_where_all_matches_are_weak(card, monkeypatch):
    card.roll(7, 7, take="stranger")
    for key, template in card.templates.items():
        card.templates[key] = replace(template, records=template.records[template.records["clarity"] > 217][:180])
    shown = {template: key for key, template in card.templates.items()}

    def faults_with(usual_score):
        def score(a, b):
            return usual_score if shown[a][1] == shown[b][1] != 7 else 0

        monkeypatch.setattr(evidence, "compare", score)
        monkeypatch.setattr(evidence, "compare_thoroughly", score)
        return faults(card.check())

    assert faults_with(40) == [("no_match", (7,))]
    assert faults_with(12) == []


def test_two_people_under_one_subject_are_told_apart_though_each_matches_themselves(card):
    for key in (20, 21):
        card.slap(key, LEFT, take="stranger", declared=LEFT)
    (reason,) = card.check().reasons
    assert (reason.code, reason.impressions) == ("no_match", (20, 21))


def test_a_finger_that_stands_for_another_in_every_impression_is_a_duplicate(card):
    card.roll(6, 1, take=2)
    del card.prints[Hand.THUMBS.code]
    for key, position, take in ((11, 1, 1), (12, 6, 0)):
        card.slap(key, (position,), (1,), take, declared=(position,))
    assert set(faults(card.check())) == {("duplicate_finger", (1, 6))}


def test_weak_matches_add_up_to_a_swap_that_neither_would_prove(card, monkeypatch):
    def check_with(*weak_pairs):
        weak = [{card.templates[one], card.templates[other]} for one, other in weak_pairs]
        for name in ("compare", "compare_thoroughly"):
            monkeypatch.setattr(evidence, name, lambda a, b: 7 if {a, b} in weak else 0)
        return card.check()

    for key, template in card.templates.items():
        card.templates[key] = replace(template, records=template.records[:1])
    assert faults(check_with(((2, 2), (13, 3)))) == []
    assert faults(check_with(((2, 2), (13, 3)), ((3, 3), (13, 2)))) == [("out_of_sequence", (2, 3))]


@given(st.floats(0, 200), st.floats(0, 5), st.floats(0, 2000))
def test_a_higher_score_speaks_more_for_one_finger(score, more, clear_area):
    assert evidence.log_odds(score + more, clear_area) >= evidence.log_odds(score, clear_area)


def test_blank_slaps_accuse_nobody_however_many_there_are(card):
    for key in range(20, 26):
        card.slap(key, LEFT, declared=LEFT)
    for key, position in list(card.templates):
        if key not in FINGERS:
            card.spoil(key, position)
    check = card.check()
    assert (check.status, set(check.fingers.values())) == (Status.OK, {Check.UNVERIFIED})


def test_a_slap_in_the_other_hands_record_is_a_fault_and_not_a_settled_doubt(card):
    card.slap(14, RIGHT, take=2, declared=LEFT, unsure=True)
    assert faults(card.check()) == [("duplicate_finger", (2, 3, 4, 5, 7, 8, 9, 10))]
    card.slap(13, LEFT, declared=RIGHT, unsure=True)
    assert {code for code, _ in faults(card.check())} == {"out_of_sequence"}
    assert card.check().settled == {}


def test_the_ridges_settle_an_unsure_hand_and_the_result_says_so(card):
    card.slap(13, LEFT, RIGHT, declared=RIGHT, unsure=True)
    card.spoil(13, 7)
    check = card.check()
    assert (check.status, check.settled) == (Status.OK, {13: dict(zip(LEFT, RIGHT, strict=True))})

    fingers = tuple(Finger(label, Box(300 * place, 0, 250, 400, 0)) for place, label in enumerate(LEFT))
    doubted = Result(Status.REVIEW, (Reason(Doubt.HAND_MISMATCH, ""),), Hand.LEFT, fingers)
    result = checked_result(doubted, 13, check, Declaration(Hand.RIGHT))
    assert (result.status, result.hand, result.settled_by_ridges) == (Status.OK, Hand.RIGHT, True)
    assert [(finger.position, finger.box.cx) for finger in result.fingers] == [(2, 0), (3, 300), (4, 600), (5, 900)]
    faint = replace(doubted, reasons=(*doubted.reasons, Reason(Doubt.TOO_FAINT, "")))
    assert [reason.code for reason in checked_result(faint, 13, check, Declaration()).reasons] == [Doubt.TOO_FAINT]


def test_an_unsure_slap_of_a_hand_that_nothing_else_shows_is_not_accused(takes):
    card = Card(takes, rolled=False)
    card.slap(14, RIGHT, LEFT, unsure=True)
    assert card.check().status is Status.OK


def test_only_impressions_that_could_share_a_finger_need_templates():
    slaps = [Prints(hand.code, hand.positions) for hand in Hand]
    thumbs = [Prints(11, (1,), declared=(1,)), Prints(12, (6,), declared=(6,))]
    assert worth_comparing(slaps) == worth_comparing([replace(slaps[0], unsure=True), Prints(14, ())]) == []
    assert worth_comparing([*slaps[:2], *thumbs]) == thumbs
    assert worth_comparing([*slaps, Prints.of_single(2, 2)])
