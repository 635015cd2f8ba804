import csv
import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from multiprocessing import get_context

import cv2
import numpy as np
import pytest
from PIL import Image

import slapline
from slapline.fingers import Finger, Hand
from slapline.formats.archives import InputFile
from slapline.formats.images import decode_image, encode_image
from slapline.formats.manifest import Row
from slapline.formats.records import Origin, from_record, to_record
from slapline.geometry import Box
from slapline.impressions import DecodedImage, Impression
from slapline.inputs.folders import find_files
from slapline.inputs.survey import Survey
from slapline.models.sharing import SharedDetector
from slapline.output.folder import locked
from slapline.output.options import CropFormat, OutputOptions
from slapline.output.writer import Writer
from slapline.quality import nfiq2_available
from slapline.results import PpiSource, Result, Status
from slapline.runner.plan import PlannedFile, plan
from slapline.runner.pool import in_order
from slapline.runner.tasks import FileResults
from slapline.synthesis.slap import draw_slap
from tests.formats.samples import fields_of, items, ridges, saved, transaction, type_4, type_14, zipped
from tests.instances import wait_for


def segment(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "slapline", "segment", *map(str, arguments)], capture_output=True, text=True
    )


def records(out):
    return [json.loads(line) for line in (out / "results.jsonl").read_text().splitlines()]


def boxes(record):
    return np.array(
        [[finger[key] for key in ("position", "cx", "cy", "width", "height")] for finger in record["fingers"]]
    )


@pytest.fixture(scope="module")
def pixels():
    return draw_slap(3, hand=Hand.RIGHT, angle=5, capture="livescan", plain=True).slap.pixels


@pytest.fixture(scope="module")
def batch(pixels, tmp_path_factory):
    folder = tmp_path_factory.mktemp("batch")
    png = encode_image(pixels, 500)
    files = {
        "a.png": png,
        "a.wsq": encode_image(pixels, 500, "wsq"),
        "José's slap.JPG": saved(Image.fromarray(pixels).convert("RGB"), "PNG", dpi=(96, 96), compress_level=1),
        "fine.png": encode_image(cv2.resize(pixels, None, fx=2, fy=2), 1000),
        "more.zip": zipped({"a.png": png, "__MACOSX/._a.png": b"x"}),
        "card.eft": transaction(type_4(3, pixels[:9]), type_14(13, pixels, png), type_14(14, pixels, png[:999])),
        "cut.png": png[:5000],
        "empty.wsq": b"",
        "notes.txt": b"hello",
        "blank.png": encode_image(np.full_like(pixels, 255), 500),
        ".DS_Store": b"x",
        "manifest.csv": b"file;subject;absent\na.wsq;S1;\nmore.zip/a.png;S2;5\nlost.png;S3;\n",
    }
    for name, data in files.items():
        (folder / name).write_bytes(data)
    options = ["--manifest", folder / "manifest.csv", "--overlays", "--transactions", "--threshold", 0]
    return folder, options, segment(folder, "--out", folder / "out", "--jobs", 2, *options)


def test_every_input_gets_a_result_and_bad_ones_name_their_cause(batch):
    folder, _, run = batch
    outcomes = {
        (record["source"], record["part"]): record["reasons"][0]["code"]
        if record["status"] == "failed"
        else record["hand"]
        for record in records(folder / "out")
    }
    assert outcomes == {
        **{(name, None): "right" for name in ("a.png", "a.wsq", "José's slap.JPG", "fine.png", "more.zip/a.png")},
        ("card.eft", 2): "right",
        ("card.eft", 3): "damaged",
        ("cut.png", None): "damaged",
        ("empty.wsq", None): "empty",
        ("notes.txt", None): "unknown_format",
        ("blank.png", None): "no_finger",
    }
    assert run.returncode == 1
    assert "11 results" in run.stdout and "5 failed" in run.stdout
    assert "lost.png" in run.stderr


def test_one_slap_gives_the_same_boxes_in_every_form(batch):
    found = {record["source"]: boxes(record) for record in records(batch[0] / "out") if record["fingers"]}
    assert np.array_equal(found["José's slap.JPG"], found["a.png"])
    assert np.array_equal(found["card.eft"], found["a.png"])
    assert np.allclose(found["a.wsq"], found["a.png"], atol=8)
    assert np.allclose(found["fine.png"] / [1, 2, 2, 2, 2], found["a.png"], atol=8)


def test_every_finger_has_its_own_crop_at_the_sources_resolution(batch):
    out = batch[0] / "out"
    fingers = [(record, finger) for record in records(out) for finger in record["fingers"]]
    assert len(fingers) == len(list(out.glob("crops/**/*.png"))) > 20
    for record, finger in fingers:
        crop, ppi = decode_image((out / finger["crop"]).read_bytes())
        assert crop.shape == pytest.approx((finger["height"], finger["width"]), abs=1)
        assert ppi == record["ppi"]
        assert Image.open(out / record["overlay"]).format == "JPEG"


def test_the_manifest_and_the_transaction_are_used(batch):
    out = batch[0] / "out"
    with (out / "results.csv").open(encoding="utf-8-sig") as file:
        assert [row["position"] for row in csv.DictReader(file) if row["subject"] == "S2"] == ["2", "3", "4"]
    assert (out / "transactions/card.eft").read_bytes().count(b"\x1d14.025:") == 1


def test_a_second_run_on_one_core_gives_the_same_and_does_not_read_its_own_output(batch):
    folder, options, _ = batch
    before = records(folder / "out")
    segment(folder, "--out", folder / "out", "--jobs", 1, *options)
    assert records(folder / "out") == before


def test_a_second_run_into_a_busy_folder_is_refused(batch, tmp_path):
    with locked(tmp_path):
        run = segment(batch[0] / "a.png", "--out", tmp_path)
    assert (run.returncode, "Another run" in run.stderr) == (2, True)
    assert not (tmp_path / "results.jsonl").exists()


def test_an_interrupted_run_leaves_no_results_and_the_same_command_goes_on(batch, tmp_path):
    (folder := tmp_path / "in").mkdir()
    for name in "abc":
        (folder / f"{name}.png").write_bytes((batch[0] / "a.png").read_bytes())
    out = tmp_path / "out"
    (obstacle := out / "crops/c_02.png").mkdir(parents=True)
    (out / "results.jsonl").write_text("{}\n")
    assert segment(folder, "--out", out, "--jobs", 1).returncode == 1
    assert not (out / "results.jsonl").exists()

    obstacle.rmdir()
    (out / "crops/a_02.png").write_bytes(b"not made again")
    (out / "crops/b_02.png").write_bytes(b"")
    with (out / ".slapline-segment").open("ab") as journal:
        journal.write(b'[[2, [{"sour')
    assert segment(folder, "--out", out, "--jobs", 1).returncode == 0
    assert [record["source"] for record in records(out)] == ["a.png", "b.png", "c.png"]
    assert (out / "crops/a_02.png").read_bytes() == b"not made again"
    assert (out / "crops/b_02.png").read_bytes() == (out / "crops/c_02.png").read_bytes()
    assert not (out / ".slapline-segment").exists()


def test_a_subjects_files_are_one_task_wherever_they_lie(tmp_path):
    (tmp_path / "a.zip").write_bytes(zipped({"1.png": b"one", "2.png": b"two", "3.png": b"three"}))
    (tmp_path / "b.png").write_bytes(b"four")
    (tmp_path / "manifest.csv").write_text("file,subject\na.zip/1.png,S\na.zip/3.png,T\nb.png,S\n")
    found = find_files([tmp_path])
    tasks = [[(each.index, each.file.read().data) for each in task] for task in plan(found, Survey(found))]
    assert tasks == [[(1, b"two")], [(2, b"three")], [(0, b"one"), (3, b"four")]]


def test_a_slap_on_a_turned_region_is_reported_in_the_pixels_of_its_page(pixels):
    height, width = pixels.shape
    page = np.pad(np.rot90(pixels), [(100, 0), (40, 0)])
    region = Box(40 + height / 2, 100 + width / 2, width, height, 90)
    impression = Impression(DecodedImage(page, 500), region=region)
    assert np.array_equal(impression.decode().pixels, pixels)
    result = Result(Status.OK, fingers=(Finger(2, Box(10, 20, 30, 40, 5)),), ppi_source=PpiSource.FILE, negative=True)
    record = to_record(result, Origin("card.png", region=region))
    assert boxes(record).tolist() == [[2, 60, 90 + width, 30, 40]] and record["fingers"][0]["angle"] == 95
    back = from_record(record)
    assert back.fingers[0].box.corners() == pytest.approx(result.fingers[0].box.corners())
    assert (back.ppi_source, back.negative) == (PpiSource.FILE, True)


def test_wsq_crops_are_resampled_to_500_ppi():
    written = {}
    record = to_record(Result(Status.OK, fingers=(Finger(2, Box(0, 0, 400, 600, 0)),), ppi=1000), Origin("a"))
    Writer(written.__setitem__, OutputOptions(CropFormat.WSQ)).write_crops("a", record, {2: ridges(600, 400)})
    crop, ppi = decode_image(written["crops/a_02.wsq"])
    assert (crop.shape, ppi) == ((300, 200), 500)


def test_the_library_makes_a_transaction_of_loose_images(pixels):
    sender = slapline.Sender(origin="WV0000001")
    written = slapline.transaction(pixels, subject="S-1", sender=sender, ppi=500, threshold=0)
    header, description, slap = fields_of(written)
    assert (items(header, 8), items(description, 9), items(slap, 13)) == ("WV0000001", "S-1", "13")
    assert items(slap, 21).count("|") == 3
    with pytest.raises(ValueError, match="Give one transaction"):
        slapline.transaction(written, pixels)


def test_a_stretched_image_goes_to_review_unless_its_tag_is_overridden(pixels):
    tall = cv2.resize(pixels, None, fx=1, fy=1.2)
    for data in (saved(tall, "TIFF", dpi=(500, 600)), transaction(type_14(13, tall, f10=600))):
        result = slapline.segment(data, threshold=0)
        assert result.status == "review" and "500 ppi one way and 600" in result.reasons[0].message
    assert slapline.segment(saved(pixels, "TIFF", dpi=(500, 600)), ppi=500, threshold=0).status == "ok"


@pytest.mark.parametrize(("ppi", "doubts"), [(500, ["resolution_doubt"]), (1000, [])])
def test_a_large_image_with_no_tag_is_read_at_its_true_resolution(pixels, ppi, doubts):
    scaled = cv2.resize(pixels, None, fx=ppi / 500, fy=ppi / 500)
    page = np.pad(scaled, [(0, 0), (0, max(0, 3000 - scaled.shape[1]))], constant_values=np.percentile(pixels, 75))
    result = slapline.segment(page, hand="Right", threshold=0)
    assert ([reason.code for reason in result.reasons], result.ppi, len(result.fingers)) == (doubts, ppi, 4)


def test_options_reach_the_result(batch, tmp_path):
    quality = ["--least-nfiq2", "100"] * nfiq2_available()
    run = segment(batch[0] / "a.png", "--out", tmp_path, "--hand", "left", "--crops", "none", *quality)
    [record] = records(tmp_path)
    assert (run.returncode, record["status"]) == (0, "review")
    assert "hand_mismatch" in [reason["code"] for reason in record["reasons"]]
    assert (record["reasons"][-1]["code"] == "low_quality") == bool(quality)
    assert not (tmp_path / "crops").exists()
    assert all(("nfiq2" in finger) == bool(quality) for finger in record["fingers"])


@pytest.mark.parametrize(
    "wrong",
    [["--hand", "both"], ["--absent", "12"], ["--vendor", "72"], ["--model", "no.zip"], ["--device", "x"], ["no"]],
)
def test_a_wrong_call_exits_with_2_and_writes_nothing(batch, tmp_path, wrong):
    run = segment(batch[0] / "a.png", "--out", tmp_path / "out", *wrong)
    assert run.returncode == 2
    assert "Traceback" not in run.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("call", [["transactions", "--transactions"], ["."]], ids=["overwritten", "passed over"])
def test_a_users_folder_is_not_taken_for_output_of_the_same_name(batch, tmp_path, call):
    (card := tmp_path / "transactions/card.eft").parent.mkdir()
    card.write_bytes(original := (batch[0] / "card.eft").read_bytes())
    (tmp_path / "empty.png").touch()
    run = segment(tmp_path / call[0], *call[1:], "--out", tmp_path)
    assert (run.returncode, card.read_bytes()) == (2, original) and "another --out" in run.stderr


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_file_that_kills_its_process_fails_alone():
    names = [*"abcdefghij", "fatal", *"klmnopqrstuvw"]
    files = [PlannedFile(index, InputFile(name), name, Row(name)) for index, name in enumerate(names)]
    tasks = list(zip(files[::2], files[1::2], strict=True))
    done = in_order(die_on_fatal, tasks, partial(ProcessPoolExecutor, 2, get_context("fork")), 2)
    assert [(names[each.index], each.records[0]["status"]) for _, results in done for each in results] == [
        (name, "failed" if name == "fatal" else "ok") for name in names
    ]


def die_on_fatal(task):
    if any(planned.stem == "fatal" for planned in task):
        os._exit(1)
    return [FileResults(planned.index, [{"status": "ok"}]) for planned in task]


def test_a_shared_detector_batches_what_waits_and_keeps_a_failure_to_its_slap():
    batches, entered, go = [], threading.Event(), threading.Event()

    class Slow:
        name, device = "slow", "cuda"

        def detect(self, slaps):
            batches.append(list(slaps))
            entered.set()
            go.wait()
            return [[12 // slap] for slap in slaps]

    with closing(SharedDetector(Slow())) as shared, ThreadPoolExecutor(3) as pool:
        first = pool.submit(shared.detect, [1])
        entered.wait()
        good, bad = pool.submit(shared.detect, [2, 3]), pool.submit(shared.detect, [0])
        wait_for(lambda: shared._batcher._requests.qsize() == 3)
        go.set()
        assert (first.result(), good.result()) == ([[12]], [[6], [4]])
        assert isinstance(bad.exception(), ZeroDivisionError)
    assert sorted(batches[1]) == [0, 2, 3]
