"""What `deploy/run` and `slapline up` choose on a machine with a GPU. The driver and pixi are stand-ins."""

import runpy
import subprocess
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest

from slapline.local import up

DEPLOY = Path(__file__).parents[2] / "deploy"


def driver(version, gpus=1):
    def giving(value):
        return lambda pointer: setattr(pointer.contents, "value", value) or 0

    return SimpleNamespace(cuInit=lambda _: 0, cuDeviceGetCount=giving(gpus), cuDriverGetVersion=giving(version))


@pytest.mark.parametrize(
    ("library", "device", "installs", "tried", "words"),
    [
        (driver(12080), "", True, ["12.8"], ""),
        (driver(13000), "cuda", True, ["13.0"], ""),
        (driver(12080), "cpu", True, ["cpu"], ""),
        (None, "", True, ["cpu"], ""),
        (driver(12080, gpus=0), "", True, ["cpu"], ""),
        (driver(11080), "", True, ["cpu"], "too old"),
        (driver(12080), "", False, ["12.8", "cpu"], "could not be installed"),
    ],
)
def test_cuda_builds_are_installed_where_they_can_run(monkeypatch, capsys, library, device, installs, tried, words):
    choose, asked = runpy.run_path(str(DEPLOY / "run"))["best_environment"], []

    def load(name):
        if library is None:
            raise OSError(name)
        return library

    def environment(manifest, CONDA_OVERRIDE_CUDA="cpu"):
        asked.append(CONDA_OVERRIDE_CUDA)
        assert (manifest.parent.name == "cuda") == (asked[-1] != "cpu")
        if not installs and asked[-1] != "cpu":
            raise subprocess.CalledProcessError(1, ["pixi"])

    monkeypatch.setattr("ctypes.CDLL", load)
    monkeypatch.setitem(choose.__globals__, "environment", environment)
    monkeypatch.setenv("SLAPLINE_DEVICE", device)
    choose()
    assert asked == tried and words in capsys.readouterr().err


def test_the_two_environments_differ_only_in_their_builds():
    cpu, cuda = (tomllib.loads((DEPLOY / name).read_text())["dependencies"] for name in ("pixi.toml", "cuda/pixi.toml"))
    for package in ("pytorch", "detectron2"):
        assert (cpu[package].pop("build"), cuda[package].pop("build")) == ("cpu_*", "cuda12*")
    assert cpu == cuda


def test_the_segment_workers_of_a_gpu_are_one_role():
    assert up.segment_commands(16, "cuda") == [["worker", "segment", "--processes", "16"]]
    assert up.segment_commands(2, "cpu") == [["worker", "segment"]] * 2
    assert up.segment_commands(0, "cuda") == []
