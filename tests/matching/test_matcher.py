"""Templates and their comparison."""

from pathlib import Path

import cv2
import numpy as np
import pytest

import slapline
from slapline.formats.images import encode_image
from slapline.matching.comparison import align
from slapline.matching.evidence import LIKELY_MATCH, POOR_QUALITY, SURE_MATCH
from slapline.matching.extraction import BUNDLED
from slapline.matching.template import Template
from slapline.resampling import resized, turned


def test_a_finger_matches_itself_alone_in_either_order(takes):
    for finger, one in takes[0].items():
        for other_finger, other in takes[1].items():
            score = slapline.compare(one, other)
            assert score == slapline.compare(other, one)
            assert (score > SURE_MATCH) == (finger == other_finger)


@pytest.mark.parametrize("degrees", [0, 35, -90, 180])
def test_prints_match_at_any_angle_and_the_alignment_undoes_it(person, degrees):
    pixels = person.impression(11)
    image, truth = turned(pixels, degrees)
    alignment = align(slapline.template(pixels), slapline.template(resized(image, 2), ppi=1000))
    assert alignment.score > SURE_MATCH
    points = np.column_stack([alignment.first, np.ones(len(alignment.first))])
    assert np.abs(points @ (alignment.affine - 2 * truth).T).max() < 12


def test_a_plain_print_matches_the_rolled_one_whatever_its_file_says_of_the_resolution(person, takes):
    plain = person.impression(11)
    sources = [encode_image(plain, 500, "wsq"), encode_image(plain, 300), resized(plain, 2)]
    for source in sources:
        assert slapline.compare(slapline.template(source), takes[0][1]) > SURE_MATCH


@pytest.mark.parametrize("size", [0.4, 0.6, 0.8])
def test_a_childs_prints_match(person, size):
    plain, rolled, other = (slapline.template(resized(person.impression(code), size), 500) for code in (11, 1, 6))
    assert slapline.compare(plain, rolled) > SURE_MATCH
    assert slapline.compare(plain, other) < LIKELY_MATCH


def test_a_childs_print_is_enlarged_even_where_coarse_wrinkles_outweigh_its_ridges(person):
    rolled = resized(person.impression(1), 0.45).copy()
    rolled[np.arange(len(rolled)) % 18 < 5] = 255
    assert slapline.template(rolled, 500).scale < 0.7


@pytest.mark.parametrize("shape", [(1, 1), (3, 400), (17, 33), (400, 300)])
@pytest.mark.parametrize(("contrast", "blur"), [(0, 1), (3, 1), (255, 1), (255, 3)])
def test_an_image_without_ridges_is_poor_and_matches_nothing(takes, shape, contrast, blur):
    noise = np.random.default_rng(0).integers(255 - contrast, 256, shape, dtype=np.uint8)
    template = slapline.template(cv2.blur(noise, (blur, blur)))
    assert template.quality < POOR_QUALITY
    assert slapline.compare(template, takes[0][2]) < LIKELY_MATCH


def test_a_stored_template_compares_as_before(takes):
    one, other = takes[0][3], takes[1][3]
    data = one.to_bytes()
    assert slapline.compare(Template.from_bytes(data), other) == slapline.compare(one, other)
    for damaged, message in [(data[:-1], "cut short"), (b"", "not a"), (data[:4] + b"\2" + data[5:], "format 2")]:
        with pytest.raises(ValueError, match=message):
            Template.from_bytes(damaged)
    with pytest.raises(ValueError, match="cannot be compared"):
        slapline.compare(Template.from_bytes(data.replace(b"matcher-", b"another-")), other)


def test_a_template_that_an_earlier_release_stored_matches_todays():
    folder = Path(__file__).with_name("stored")
    stored, today = (
        Template.from_bytes((folder / "0.3.0.template").read_bytes()),
        slapline.template(folder / "print.wsq"),
    )
    assert slapline.compare(stored, today) > 0.7 * slapline.compare(today, today) > SURE_MATCH


def test_a_negative_matches_its_positive(person, takes):
    assert slapline.compare(slapline.template(255 - person.impression(11)), takes[0][1]) > SURE_MATCH


def test_a_file_that_is_no_image_is_refused():
    with pytest.raises(ValueError, match=r"\w"):
        slapline.template(b"no image")


def test_the_bundled_matcher_is_small():
    assert BUNDLED.stat().st_size < 5_000_000
