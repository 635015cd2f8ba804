import zipfile
from dataclasses import replace

import pytest

from slapline.models.bundle import BUNDLED, Bundle
from slapline.models.loading import load_detector
from slapline.results import InputError


@pytest.mark.parametrize("graph", [None, b"no graph"])
def test_a_bundle_with_a_missing_or_broken_network_is_refused(tmp_path, graph):
    whole = Bundle.read(BUNDLED)
    files = {name: content for name, content in (whole.files | {"finger.onnx": graph}).items() if content}
    replace(whole, files=files).write(tmp_path / "model.zip")
    with pytest.raises(InputError, match="cannot be loaded"):
        load_detector(tmp_path / "model.zip")


def test_a_bundle_whose_compressed_bytes_are_damaged_is_refused(tmp_path):
    path = tmp_path / "model.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.json", "{}" * 1000)
    data = path.read_bytes()
    path.write_bytes(data[:40] + b"\xff" * 4 + data[44:])
    with pytest.raises(InputError, match="cannot be read as a model bundle"):
        load_detector(path)
