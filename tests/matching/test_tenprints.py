"""The sequence check from images to results."""

import json

import pytest
from typer.testing import CliRunner

import slapline
from slapline import engine
from slapline.cli.main import app
from slapline.formats.images import encode_image
from slapline.impressions import Tenprint
from slapline.matching.extraction import bundled_extractor
from slapline.matching.prints import Print, Prints
from slapline.matching.tenprints import PrintImage, check_images
from slapline.models.loading import load_detector
from slapline.resampling import resized
from slapline.results import Status
from slapline.synthesis.person import Person
from slapline.synthesis.tenprint import PlantedFault, draw_tenprint


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_loose_images_of_a_subject_are_checked_unless_that_is_turned_off(tmp_path, person):
    images = {"a": person.impression(14), "b": Person(2, plain=True).impression(14), "c": person.impression(13)}
    for name, pixels in images.items():
        (tmp_path / f"{name}.png").write_bytes(encode_image(pixels, 500))
    (tmp_path / "manifest.csv").write_text("file,subject\na.png,S\nb.png,S\nc.png,S\n")
    out = tmp_path / "out"
    command = ["segment", str(tmp_path), "--out", str(out), "--crops", "none", "--jobs", "1"]

    assert CliRunner().invoke(app, command).exit_code == 0
    (tenprint,) = lines(out / "tenprints.jsonl")
    (reason,) = tenprint["reasons"]
    assert (tenprint["status"], reason["code"], reason["positions"]) == ("review", "no_match", [7, 8, 9, 10])
    assert [tenprint["impressions"][key]["source"] for key in reason["impressions"]] == tenprint["sources"][:2]
    assert ["no_match" in str(result["reasons"]) for result in lines(out / "results.jsonl")] == [True, True, False]
    assert slapline.check(*images.values(), ppi=500).to_record()["reasons"] == tenprint["reasons"]

    assert CliRunner().invoke(app, [*command, "--no-check"]).exit_code == 0
    assert lines(out / "tenprints.jsonl")[0]["fingers"] == []
    assert "no_match" not in (out / "results.jsonl").read_text()


def test_synth_writes_transactions_whose_faults_the_library_finds(tmp_path):
    command = [
        "synth",
        "--tenprints",
        "--plain",
        "--faults",
        "1",
        "--count",
        "1",
        "--jobs",
        "1",
        "--out",
        str(tmp_path),
    ]
    assert CliRunner().invoke(app, command).exit_code == 0
    (path,) = tmp_path.iterdir()
    codes = {"rolled_twice": "duplicate_finger", "strangers_slap": "no_match"}
    results = slapline.segment_all(path)
    assert [reason.code for reason in results[0].tenprint.reasons] == [
        codes.get(path.stem.split("-")[-1], "out_of_sequence")
    ]


def test_a_planted_fault_is_caught_and_slaps_alone_cost_no_template(monkeypatch):
    detector, tenprint = load_detector(None, "cpu"), draw_tenprint(1, PlantedFault.THUMBS_SWAPPED, plain=True)
    processed = engine.process_tenprint(tenprint, detector)
    assert [reason.message for reason in processed.check.reasons] == [
        "The plain prints at 1 and 6 appear to be swapped."
    ]
    assert [slap.result.status for slap in processed.slaps] == [Status.REVIEW] * 2 + [Status.OK] * 2

    monkeypatch.setattr(engine, "bundled_extractor", lambda runtime: pytest.fail("A template was made."))
    check = engine.process_tenprint(Tenprint(tenprint.impressions[-2:]), detector).check
    assert (check.status, set(check.fingers.values())) == (Status.OK, {"unverified"})


@pytest.mark.parametrize(("zoom", "scale"), [(0.72, 1), (2, 2)])
def test_a_print_takes_the_size_of_the_others_unless_it_is_far_clearer_at_its_own(person, zoom, scale):
    pixels = {finger: person.impression(finger) for finger in (1, 2, 3)}
    pixels[3] = resized(pixels[3], zoom)

    def images_of(single):
        return [PrintImage(single.prints[0], pixels[single.key], 500)]

    assert bundled_extractor().template(pixels[3]).scale != 1
    _, templates = check_images([Prints.of_single(key, key) for key in pixels], images_of, bundled_extractor)
    assert templates[Print(3, 3)].scale == scale


@pytest.mark.parametrize("case", ["in_order.an2", "rolled_hands_swapped.an2", "stranger_captured"])
def test_real_cases(shared, case):
    path = shared / "cases/tenprints" / case
    expected = json.loads(path.with_name("expected.json").read_text())[case]["tenprint"]
    check = slapline.check(*(sorted(path.glob("*.wsq")) or [path]))
    assert [reason.code for reason in check.reasons] == ([expected["reason"]] if "reason" in expected else [])
    assert {position for reason in check.reasons for position in reason.positions} >= set(expected.get("positions", []))
