import itertools
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from slapline.fingers import Finger
from slapline.geometry import Box, wrap
from slapline.models.bundle import Bundle
from slapline.models.detector import Detection
from slapline.models.network_server import serving
from slapline.models.rcnn.settings import Settings
from slapline.models.runtime import Runtime
from slapline.results import InputError
from slapline.runner.pool import start_process
from slapline.slaps import AnnotatedSlap, Slap
from slapline.training.dispatch import train
from slapline.training.recipe import load_recipe
from slapline.training.run import Run

pytest.importorskip("detectron2")

import safetensors.torch
import torch
from detectron2.structures import RotatedBoxes, pairwise_iou_rotated

from slapline.models import crfseg
from slapline.models.cfseg import Cfseg
from slapline.models.rcnn import network
from slapline.models.rcnn.detector import Rcnn
from slapline.models.rcnn.imagenet import load_imagenet
from slapline.training import pace, rcnn
from slapline.training.rcnn_samples import Samples

CPU = torch.device("cpu")
SMALL = {"imagenet": "", "ppi": 40, "channels": 16, "head_width": 32, "batch": 2, "steps": 3, "synthetic": 0.0}
TINY = load_recipe("crfseg-lean") | SMALL | {"anchor_sizes": [[26]], "score_threshold": 0.0, "warm_up": 0}


@pytest.fixture(scope="module", autouse=True)
def _one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def bundle(folder, tmp_path_factory):
    return train(TINY, Run(folder, None, tmp_path_factory.mktemp("run") / "checkpoint"))


def test_crfseg_is_the_papers_network():
    model = network.build(Settings.of(load_recipe("crfseg")), CPU)
    resnet, proposer = model.backbone.bottom_up, model.proposal_generator
    assert [len(stage) for stage in resnet.stages] == [3, 4, 6, 3]
    assert proposer.anchor_generator.num_anchors == [7 * 3 * 3] * 5
    assert proposer.anchor_matcher.thresholds[1:3] == [0.3, 0.7]
    assert model.roi_heads.box_predictor.bbox_pred.out_features == 10 * 5


def test_detectron2_turns_boxes_the_way_we_do():
    long = Box(100, 100, 10, 100, 30)
    tip = [*long.to_image([0, -40]), 4, 4, 0]
    rows = torch.tensor([[100, 100, 10, 100, 30], tip], dtype=torch.float32)
    assert float(pairwise_iou_rotated(RotatedBoxes(rows), RotatedBoxes(rows))[0, 1]) == approx(16 / 1000, rel=0.01)


def test_the_schedule_keeps_its_shape_in_any_time():
    settings = Settings.of(load_recipe("crfseg"))
    rates = [rcnn.learning_rate(settings, step / 28000) for step in (1000, 4001, 8001, 12001, 18001, 25001)]
    assert rates == approx([1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8])


def test_a_box_follows_its_pixels_and_a_mirrored_finger_changes_hands(tmp_path):
    pixels = np.full((1000, 1000), 255, np.uint8)
    pixels[300:400, 400:600] = 0  # the tip's quarter of the box
    slaps = [AnnotatedSlap(Slap(pixels, 500), (Finger(2, Box(500, 500, 200, 400, 0)),))]
    samples = Samples(Settings.of(TINY | {"ppi": 100}), Run(slaps, None, tmp_path / "checkpoint"))
    for sample in (samples[number] for number in range(20)):
        box = sample.fingers[0].box
        ink = np.argwhere(sample.pixels < 128).mean(axis=0)[::-1] + 0.5
        assert ink == approx(box.to_image([0, -3 / 8 * box.height]), abs=0.7)
    assert {samples[number].fingers[0].position for number in range(20)} == {2, 7}


@pytest.mark.parametrize("name", ["crfseg-lean", "cfseg"])
def test_the_loss_falls(name, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(pace, "_REPORT_SECONDS", -1)
    own = {key: value for key, value in TINY.items() if key in load_recipe(name) and key != "kind"}
    reports = []
    recipe = load_recipe(name) | own | {"steps": 20, "regions": 16, "learning_rate": 1e-3, "decay_at": []}
    train(recipe, Run(folder, None, tmp_path / "checkpoint", on_progress=reports.append))
    assert np.mean([report.losses["rpn_cls"] for report in reports[-4:]]) < 0.8 * reports[0].losses["rpn_cls"]
    assert ("mask" in reports[0].losses) == (name == "cfseg")
    assert (reports[-1].step, reports[-1].done, reports[-1].seconds_left) == (20, 1, 0)


@pytest.mark.parametrize("kind", ["crfseg", "cfseg"])
def test_slivers_and_empty_slaps_can_be_trained_on(kind, tmp_path):
    slap = Slap(np.full((900, 900), 200, np.uint8), 500)
    slaps = [AnnotatedSlap(slap, ()), AnnotatedSlap(slap, (Finger(2, Box(400, 9, 300, 4, 0)),))]
    recipe = TINY | {"kind": kind, "jittered": 30, "batch": 1, "steps": 4}
    assert train(recipe, Run(slaps, None, tmp_path / "checkpoint")).kind == kind


def test_an_interrupted_run_resumes_with_its_weights_and_time(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(pace, "_REPORT_SECONDS", -1)
    clock = itertools.count(step=10)
    monkeypatch.setattr(pace, "monotonic", lambda: next(clock))

    def interrupt(path):
        raise KeyboardInterrupt

    reports = []
    run = Run(folder, 0.5, tmp_path / "checkpoint", on_progress=reports.append)
    with pytest.raises(KeyboardInterrupt):
        train(TINY, replace(run, on_checkpoint=interrupt))
    saved = torch.load(run.checkpoint)["network"]
    weights = safetensors.torch.load(train(TINY, replace(run, seed=1)).files["weights.safetensors"])
    assert [(report.step, report.seconds_left) for report in reports] == [(1, approx(20)), (2, approx(10)), (3, 0)]
    assert all(torch.allclose(weights[name], saved[name], atol=2e-3) for name in saved)


def test_a_run_that_diverges_says_so(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(rcnn, "losses", lambda *_: {"cls": torch.tensor(torch.nan)})
    with pytest.raises(InputError, match="diverged"):
        train(TINY, Run(folder, None, tmp_path / "checkpoint"))


def short_of_memory(monkeypatch, sizes):
    features = network.features

    def at_most_one(model, images, *precision):
        sizes.append(len(images))
        if len(images) > 1:
            raise torch.OutOfMemoryError
        return features(model, images, *precision)

    monkeypatch.setattr(network, "features", at_most_one)


def test_training_outlives_a_full_device(folder, tmp_path, monkeypatch):
    short_of_memory(monkeypatch, sizes := [])
    train(TINY | {"steps": 2}, Run(folder, None, tmp_path / "checkpoint"))
    assert sizes == [2, 1, 1, 1, 1]


def test_detection_outlives_a_full_device_and_gives_the_same_boxes(bundle, folder, monkeypatch):
    detector, slaps = Rcnn(bundle, Runtime("cpu")), [folder[0].slap, folder[1].slap, folder[0].slap]
    detector._network.batch_size = 2
    together = detector.detect(slaps)
    short_of_memory(monkeypatch, sizes := [])
    apart = detector.detect(slaps)
    assert sizes == [2, 1, 1, 1]
    for first, second in zip(together, apart, strict=True):
        assert first[0].box.corners() == approx(second[0].box.corners(), abs=0.5)
        assert first[0].positions.sum() == approx(1)


def test_a_network_server_gives_the_same_boxes(bundle, folder):
    slaps = [folder[0].slap, folder[1].slap]
    with serving(start_process) as server:
        served = Rcnn(bundle, Runtime("cpu", server)).detect(slaps)
    for there, here in zip(served, Rcnn(bundle, Runtime("cpu")).detect(slaps), strict=True):
        assert [tip.box for tip in there] == [tip.box for tip in here] != []


def test_a_tiny_image_is_no_error(bundle):
    assert len(Rcnn(bundle, Runtime("cpu")).detect([Slap(np.zeros((1, 3), np.uint8), 500)])) == 1


@pytest.mark.parametrize(
    "change",
    [
        {"files": {}},
        {"files": {"weights.safetensors": b"\x80\x04N."}},
        {"recipe": TINY | {"channels": 32}},
        {"recipe": TINY | {"channels": 10**9}},
        {"recipe": {"kind": "crfseg"}},
    ],
)
def test_a_damaged_bundle_is_refused(bundle, change):
    with pytest.raises(InputError):
        crfseg.load(replace(bundle, **change), Runtime("cpu"))


def test_a_model_of_another_kind_is_no_start(folder, tmp_path):
    with pytest.raises(InputError, match="cannot start from"):
        train(TINY, Run(folder, None, tmp_path / "checkpoint", start=Bundle("cfseg", {}, {})))


def test_imagenet_weights_from_a_file_give_the_features_of_the_original(tmp_path):
    original = pytest.importorskip("torchvision").models.resnet18().eval()  # timm's names are torchvision's
    safetensors.torch.save_file(original.state_dict(), file := str(tmp_path / "resnet.safetensors"))
    image = torch.randn(1, 3, 64, 64)
    expected = torch.nn.Sequential(*list(original.children())[:-2])(image)
    for depth in (18, 34):
        resnet = network.build(Settings.of(TINY | {"depth": depth}), CPU).backbone.bottom_up
        load_imagenet(resnet, file)
        assert torch.allclose(resnet(image)["res5"], expected, atol=1e-3)
    with pytest.raises(InputError, match="do not fit"):
        load_imagenet(network.build(Settings.of(TINY | {"depth": 50}), CPU).backbone.bottom_up, file)
    with pytest.raises(InputError, match="cannot be had"):
        load_imagenet(resnet, str(tmp_path / "none.safetensors"))


class Inked:
    """Finds the upright box around all ink, and says that it points at `angle`."""

    name, device = "inked", "cpu"

    def __init__(self, angle):
        self.angle = angle

    def detect(self, slaps):
        boxes = [Box.around(np.argwhere(slap.pixels < 128)[:, ::-1] + 0.5, 0) for slap in slaps]
        return [[Detection(replace(box, angle=self.angle), 1.0, np.full(10, 0.1))] for box in boxes]


@pytest.mark.parametrize(("truly", "direction"), [(-40, 1), (175, 0)])
def test_crfseg_doubts_a_slap_that_points_the_other_way(truly, direction):
    ((found,),) = crfseg.Crfseg(Inked(5), Inked(truly)).detect([Slap(np.zeros((9, 9), np.uint8), 500)])
    assert (found.box.angle, found.direction) == (5, direction)


@pytest.mark.parametrize("angle", [0, 35, -120])
def test_cfseg_levels_the_slap_and_turns_its_boxes_back(angle):
    true = Box(150, 250, 60, 140, angle)
    inside = np.abs(true.to_upright(np.dstack(np.meshgrid(range(500), range(400))) + 0.5)) < true.size / 2
    slap = Slap(np.where(inside.all(axis=2), 0, 255).astype(np.uint8), 500)
    ((found,),) = Cfseg(Inked(0), Inked(angle)).detect([slap])
    assert wrap(found.box.angle - angle) == approx(0, abs=1e-6)
    assert found.box.corners() == approx(true.corners(), abs=1.5)
