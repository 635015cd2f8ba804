"""From a model's name or file to a Detector."""

import importlib
from importlib.util import find_spec
from pathlib import Path

from slapline.models.bundle import BUNDLED, Bundle
from slapline.models.detector import Detector
from slapline.models.lite.detector import LiteDetector
from slapline.results import InputError

_NVIDIA_DEVICES = (Path("/dev/nvidiactl"), Path("/dev/dxg"))


def choose_device(device: str = "auto") -> str:
    """ "cpu" or "cuda". Without an NVIDIA driver this spares the seconds and memory that importing torch takes."""
    if device not in ("auto", "cpu", "cuda"):
        raise InputError("bad_device", f"The device must be auto, cpu or cuda, not {device!r}.")
    if device != "cpu" and any(path.exists() for path in _NVIDIA_DEVICES) and find_spec("torch"):
        import torch

        if torch.cuda.is_available():
            return "cuda"
    if device == "cuda":
        raise InputError(
            "bad_device", "CUDA needs an NVIDIA GPU and a build of torch for it, and one of them is absent."
        )
    return "cpu"


def resolve_device(model: str | Path | None, device: str) -> str:
    """The quicker device for a single program. All cores outrun one CUDA process with all but the large models."""
    small = model in (None, "crfseg-lite") or (model != "nfseg" and Bundle.read(Path(str(model))).kind == "crfseg-lite")
    return "cpu" if model == "nfseg" or (small and device == "auto") else choose_device(device)


def load_detector(model: str | Path | None = None, device: str = "auto") -> Detector:
    """`model` is "crfseg-lite" (the default), "nfseg", or the path of a bundle."""
    if model == "nfseg":
        peer: Detector = importlib.import_module("slapline.models.nfseg").load()
        return peer
    return detector_of(Bundle.read(BUNDLED if model in (None, "crfseg-lite") else Path(str(model))), device)


def detector_of(bundle: Bundle, device: str = "auto") -> Detector:
    if bundle.kind == "crfseg-lite":
        return LiteDetector(bundle, choose_device(device))
    if bundle.kind not in ("crfseg", "cfseg"):
        raise InputError("bad_model", f"This release of Slapline knows no model of kind {bundle.kind!r}.")
    if not find_spec("detectron2"):
        raise InputError("bad_model", f"A {bundle.kind} model needs torch and Detectron2, which are not installed.")
    detector: Detector = importlib.import_module(f"slapline.models.{bundle.kind}").load(bundle, choose_device(device))
    return detector
