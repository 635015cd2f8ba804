"""`slapline train-matcher`."""

import numpy as np
import pytest
from typer.testing import CliRunner

from slapline.cli.main import app
from slapline.formats.images import encode_image
from slapline.matching.comparison import compare
from slapline.matching.descriptors import LENGTH, network_input
from slapline.matching.evidence import SURE_MATCH
from slapline.matching.extraction import BUNDLED, KIND, Extractor, bundled_extractor
from slapline.models.backends import on_cpu
from slapline.models.bundle import BUNDLED as SEGMENTER
from slapline.models.bundle import Bundle

pytest.importorskip("torch")


def test_the_command_trains_a_matcher_that_makes_templates(tmp_path, person):
    prints, out = tmp_path / "prints", tmp_path / "matcher.zip"
    prints.mkdir()
    command = ["train-matcher", str(prints), "--out", str(out), "--steps", "2"]
    assert "Training needs 8" in CliRunner().invoke(app, command).output
    for finger in range(1, 9):
        (prints / f"a1_{finger}.png").write_bytes(encode_image(person.impression(finger)[250:500, 280:520], 500))
    assert CliRunner().invoke(app, command).exit_code == 0
    template = Extractor(Bundle.read(out)).template(person.impression(11))
    assert len(template.records) > 0
    assert template.matcher != bundled_extractor().name
    assert sorted(tmp_path.iterdir()) == [out, prints]

    assert "is not a matcher" in CliRunner().invoke(app, [*command, "--start", str(SEGMENTER)]).output
    assert CliRunner().invoke(app, [*command, "--start", str(BUNDLED)]).exit_code == 0
    further = Extractor(Bundle.read(out))
    assert compare(*(further.template(person.impression(11, take)) for take in (0, 1))) > SURE_MATCH


def test_mates_are_bent_onto_each_other(person):
    from slapline.training.matcher.mates import aligned_mates

    fingers = [[person.impression(code, take)[200:800] for take in (0, 1)] for code in (11, 12)]
    mates = aligned_mates(fingers, bundled_extractor())
    assert len(mates) == 2
    for first, second in mates:
        shared = first.guide[..., 2] * second.guide[..., 2] > 0.9
        assert np.corrcoef(first.ridges[shared], second.ridges[shared])[0, 1] > 0.2


def test_the_bundled_weights_give_in_torch_what_the_graph_gives(person):
    import torch

    from slapline.matching.network import serving_network

    bundle, images = Bundle.read(BUNDLED), network_input(person.impression(11)[380:620, 130:370])[None, None]
    with torch.inference_mode():
        (exact,) = serving_network(bundle)(torch.from_numpy(images))
    (quantised,) = on_cpu(bundle, KIND)(images)
    assert np.corrcoef(exact[0, :LENGTH].ravel(), quantised[0, :LENGTH].ravel())[0, 1] > 0.98
