import json
import weakref
from dataclasses import astuple, replace

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

import slapline
from slapline.cards.card import Card, impressions_of
from slapline.cards.layout import FD_258, FormBox, parse_layout
from slapline.cli.main import app
from slapline.evaluation.cards import cutting_fault
from slapline.formats.images import decode_image, encode_image
from slapline.geometry import Box
from slapline.readers.cards import LastPage, card_of
from slapline.readers.images import ImageFile
from slapline.readers.table import read_tenprints
from slapline.results import InputError
from slapline.synthesis.card import Scanner, draw_card
from slapline.synthesis.forms import blank_sheet
from slapline.synthesis.slap import draw_slap
from tests.cards.scans import COARSE, OTHER_FORM, back, blank_page, bound, opened, plain_card, prints


def faults(scan, **options):
    [tenprint] = read_tenprints(scan.jpeg, **options)
    truth = scan.prints, scan.sheet.angle, scan.scanner.ppi
    assert [each.code for each in tenprint.impressions] == sorted(scan.prints)
    assert not any(each.doubt for each in tenprint.impressions)
    return {
        each.code: fault for each in tenprint.impressions if (fault := cutting_fault(card_of(tenprint), each, *truth))
    }


SCANNERS = {
    "sideways and untagged": Scanner(ppi=300, angle=90, records_ppi=False),
    "upside down on a dark lid": Scanner(ppi=300, angle=177, margins=(0.5, 3), lid=20),
    "skewed and in colour": Scanner(ppi=340, angle=-11, margins=(3, 0.5), colour=True, records_ppi=False),
}


@pytest.mark.parametrize(("seed", "way"), list(enumerate(SCANNERS, 1)))
def test_a_worn_card_is_cut_right_however_it_was_scanned(seed, way):
    assert faults(draw_card(seed, prints(), scanner=SCANNERS[way])) == {}


def test_empty_and_marked_boxes_yield_no_finger():
    scan = plain_card(empty=frozenset({1, 11, 3, 14}))
    assert faults(scan) == {}
    by_code = {each.code: each for each in read_tenprints(scan.jpeg)[0].impressions}
    assert [code for code, each in by_code.items() if each.image is None] == [1, 3, 11]
    assert by_code[13].declared.partial == {3}
    thumb, _, right, left = slapline.segment_all(scan.jpeg, check=False)
    assert (thumb.status, thumb.fingers, left.fingers) == ("ok", (), ())
    assert right.reasons[0].code == "card_unsure", "the slap shows a finger whose rolled box is empty"


def pressed(changed):
    """A plain card on which some boxes have other ink."""
    return draw_card(0, prints() | changed, plain=True, scanner=COARSE)


def test_a_dry_and_a_very_faint_print_are_not_taken_for_empty_boxes():
    dry, faint = prints()[2], prints()[9]
    specks = cv2.resize(np.random.default_rng(0).random((225, 225)), (900, 900), interpolation=cv2.INTER_NEAREST)
    dry = replace(dry, light=np.where(specks < 0.25, dry.light, 255).astype(np.uint8))
    faint = replace(faint, light=255 - (255 - faint.light) // 9)
    assert card_of(read_tenprints(pressed({2: dry, 9: faint}).jpeg)[0]).empty == frozenset()


def test_prints_that_cannot_be_parted_send_only_their_own_slaps_to_review():
    thumb, other = prints()[12], prints()[11]
    scan = pressed(
        {
            12: replace(thumb, light=np.roll(thumb.light, 110, axis=1)),
            11: replace(other, light=np.roll(other.light, -110, axis=1)),
        }
    )
    [tenprint] = read_tenprints(scan.jpeg)
    assert [each.code for each in tenprint.impressions if each.doubt] == [11, 12]
    assert "run into each other" in card_of(tenprint).doubt.message


def test_a_printing_whose_lines_lie_far_off_is_read_and_reviewed():
    def moved(box):
        xs, ys = {1.6: 1.5, 3.2: 3.3, 4.8: 4.7, 6.4: 6.5}, {3.0: 2.88, 4.5: 4.6, 6.0: 5.9}
        left, right = (xs.get(round(x, 1), x) for x in (box.left, box.right))
        top, bottom = (ys.get(y, y) for y in (box.top, box.bottom))
        return FormBox(box.position, left, top, right - left, bottom - top)

    scan = plain_card(layout=replace(FD_258, boxes=tuple(map(moved, FD_258.boxes))))
    [tenprint] = read_tenprints(scan.jpeg)
    assert all(slap.doubt for slap in tenprint.slaps)
    for each in tenprint.impressions:
        assert all(each.region.holds(finger.box.centre) for finger in scan.prints[each.code])


def test_a_card_whose_lines_the_scanner_dropped_is_read_by_its_prints_and_reviewed(monkeypatch):
    monkeypatch.setattr("slapline.synthesis.card.print_front", lambda rng, layout: blank_sheet(layout))
    scan = draw_card(0, prints(), plain=True, scanner=Scanner(ppi=300, angle=186, margins=(0.5, 3), records_ppi=False))
    [tenprint] = read_tenprints(scan.jpeg)
    assert card_of(tenprint).ppi == 300
    assert [each.code for each in tenprint.impressions if each.doubt] == [11, 12, 13, 14]
    for each in tenprint.impressions:
        assert each.region.angle == pytest.approx(scan.sheet.angle, abs=2)
        assert all(each.region.holds(finger.box.centre) for finger in scan.prints[each.code])


@pytest.mark.parametrize("records_ppi", [True, False])
def test_a_form_that_was_shrunk_in_printing_keeps_the_scanners_resolution(records_ppi):
    boxes = [FormBox(box.position, *(0.94 * side for side in astuple(box)[1:])) for box in FD_258.boxes]
    shrunk = replace(FD_258, width=7.52, height=7.52, boxes=tuple(boxes))
    assert faults(plain_card(layout=shrunk, scanner=replace(COARSE, records_ppi=records_ppi))) == {}


def test_a_fingertip_that_runs_into_a_rolled_print_is_kept_by_its_slap_and_whitened_in_the_other():
    def lowered(inked, pixels):
        """The synthesiser centres the fingertips' boxes, so ink that moves without them lands off centre."""
        light = np.pad(inked.light, ((pixels, 0), (0, 0)), constant_values=255)
        return replace(inked, light=light)

    scan = pressed({code: lowered(prints()[code], 170) for code in (6, 7, 8, 9, 10)})
    [tenprint] = read_tenprints(scan.jpeg)
    card = Card.from_record(card_of(tenprint).to_record())
    by_code = {each.code: each for each in impressions_of(card, tenprint.impressions[0].image, None)}
    tips = [finger.box for code in (13, 14) for finger in scan.prints[code]]
    for code in (13, 14):
        assert cutting_fault(card, by_code[code], scan.prints, 0, 300) is None
    for code in (6, 7, 8, 9, 10):
        wide = replace(by_code[code], region=Box(1200, 1200, 2400, 2400, 0)).decode().pixels
        assert all(wide[round(tip.cy), round(tip.cx)] == 255 for tip in tips)
        own = by_code[code].region
        assert wide[round(own.cy) - 20 : round(own.cy) + 20, round(own.cx)].min() < 200


def test_a_straight_card_keeps_its_pixels_but_not_its_head():
    page, _ = decode_image(plain_card().jpeg)
    rolled = read_tenprints(plain_card().jpeg)[0].impressions[7]
    (left, top), _, (right, bottom), _ = rolled.region.corners().round().astype(int)
    assert np.array_equal(rolled.decode().pixels, page[top:bottom, left:right])
    assert page[:880].min() < 100
    assert replace(rolled, region=Box(1200, 440, 2400, 880, 0)).decode().pixels.min() == 255


def test_what_two_impressions_share_is_not_matched():
    first, second, *_ = read_tenprints(plain_card().jpeg)[0].impressions
    wide = replace(first, region=replace(first.region, cx=second.region.cx - 240, width=960))
    assert wide.decode().pixels[100:350, 560:].min() < 150
    assert wide.decode_unshared().pixels[100:350, 560:].min() == 255
    assert wide.decode_unshared().pixels[100:350, :400].min() < 150


def test_files_that_share_a_last_page_keep_only_one_decoded():
    last = LastPage()
    [first] = read_tenprints(plain_card().jpeg, last=last)
    pixels = weakref.ref(first.impressions[0].image.decode()[0])
    before = first.impressions[0].decode().pixels.copy()
    read_tenprints(plain_card(empty=frozenset({1, 11, 3, 14})).jpeg, last=last)
    assert pixels() is None
    assert np.array_equal(first.impressions[0].decode().pixels, before)


def test_a_slap_is_never_a_card_and_is_not_decoded_to_tell():
    slap = draw_slap(5, capture="ink", plain=True).slap.pixels
    for size, ppi in (((1600, 1500), 500), ((3200, 3000), 72), ((3000, 1900), 1000)):
        [tenprint] = read_tenprints(encode_image(cv2.resize(slap, size), ppi))
        assert isinstance(tenprint.impressions[0].image, ImageFile)

    squared_paper = np.full((3300, 2550), 255, np.uint8)
    squared_paper[::30] = squared_paper[:, ::30] = 120
    small = cv2.resize(slap, None, fx=0.6, fy=0.6, interpolation=cv2.INTER_AREA)
    squared_paper[900 : 900 + small.shape[0], 700 : 700 + small.shape[1]] = small
    [tenprint] = read_tenprints(encode_image(squared_paper, 300))
    assert tenprint.loose
    assert np.array_equal(tenprint.impressions[0].decode().pixels, squared_paper)


def test_another_form_is_refused_until_its_layout_is_given():
    scan = plain_card(layout=OTHER_FORM)
    [[page]] = [tenprint.impressions for tenprint in read_tenprints(scan.jpeg)]
    with pytest.raises(InputError, match="known form"):
        page.decode()
    layout = parse_layout(json.dumps(OTHER_FORM.to_record()).encode())
    assert faults(scan, layouts=[layout]) == {}
    assert card_of(read_tenprints(plain_card().jpeg, layouts=[layout])[0]).form == "FD-258"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"boxes": None}, "list of boxes"),
        ({"width": float("nan")}, "each side"),
        ({"name": ""}, "name"),
        ({"format": 2}, "later release"),
        ({"height": 7}, "off the sheet"),
        ({"boxes": FD_258.to_record()["boxes"][:10]}, "plain impression"),
        ({"boxes": [box | {"top": 3} for box in FD_258.to_record()["boxes"]]}, "overlap"),
        ({"boxes": [box | {"position": 13} for box in FD_258.to_record()["boxes"]]}, "position of its own"),
    ],
)
def test_a_faulty_layout_is_refused_with_its_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        parse_layout(json.dumps(FD_258.to_record() | change).encode())


def test_a_layout_reads_the_same_however_it_was_typed():
    typed = FD_258.to_record() | {"format": "1", "width": "8", "name": " Cine\u0301\xa07 "}
    assert parse_layout(json.dumps(typed).encode("utf-16")) == replace(FD_258, name="Cin\xe9 7")


def test_the_command_takes_a_stack_of_pages_and_accounts_for_each(tmp_path):
    (scans := tmp_path / "scans").mkdir()
    blank_form = plain_card(empty=frozenset(range(1, 15)))
    (scans / "stack.pdf").write_bytes(
        bound("PDF", opened(back()), opened(plain_card()), opened(blank_form), quality=90)
    )
    blank_page().save(scans / "blank.png")
    (scans / "other.jpg").write_bytes(plain_card(layout=OTHER_FORM).jpeg)
    (layout := tmp_path / "form.json").write_text(json.dumps(OTHER_FORM.to_record()))
    arguments = [scans, "--out", tmp_path / "out", "--layout", layout, "--jobs", 1, "--crops", "none"]
    run = CliRunner().invoke(app, ["segment", *map(str, arguments)])
    assert run.exit_code == 0, run.output
    assert "3 passed over" in run.output

    def lines(name):
        return [json.loads(line) for line in (tmp_path / "out" / name).read_text().splitlines()]

    assert [(each["source"].split("/")[-1], each["page"], each["code"]) for each in lines("passed_over.jsonl")] == [
        ("blank.png", None, "blank_page"),
        ("stack.pdf", 0, "card_back"),
        ("stack.pdf", 2, "blank_form"),
    ]
    assert [each["status"] for each in lines("tenprints.jsonl")] == ["ok", "ok"]
    slaps = [each for each in lines("results.jsonl") if each["page"] == 1]
    assert [each["part"] for each in slaps] == [2011, 2012, 2013, 2014]
    for slap in slaps:
        found = {finger["position"]: (finger["cx"], finger["cy"]) for finger in slap["fingers"]}
        assert all(true.box.holds(found[true.position]) for true in plain_card().prints[slap["code"]])
