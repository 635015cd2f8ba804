"""From a model's name or file to a Detector."""

import importlib
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from slapline.models.bundle import BUNDLED, Bundle
from slapline.models.detector import Detector
from slapline.models.lite.detector import LiteDetector
from slapline.models.runtime import Runtime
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


def load_detector(model: str | Path | None = None, device: str = "auto", server: str | None = None) -> Detector:
    """`model` is "crfseg-lite" (the default), "nfseg", or a bundle's path. `server` is that of a `Runtime`."""
    if model == "nfseg":
        peer: Detector = importlib.import_module("slapline.models.nfseg").load()
        return peer
    bundle = _read(model)
    return detector_of(bundle, device_for(bundle, device), server)


def uses_gpu(model: str | Path | None, device: str) -> bool:
    """Whether `load_detector` would put the model on CUDA."""
    return model != "nfseg" and device != "cpu" and device_for(_read(model), device) == "cuda"


def device_for(bundle: Bundle, device: str) -> str:
    """ "auto" keeps crfseg-lite off the GPU: starting CUDA costs more than so small a model gains."""
    if (bundle.kind, device) == ("crfseg-lite", "auto"):
        return "cpu"
    return choose_device(device)


def _read(model: str | Path | None) -> Bundle:
    return Bundle.read(BUNDLED if model in (None, "crfseg-lite") else Path(str(model)))


def detector_of(bundle: Bundle, device: str, server: str | None = None) -> Detector:
    """`device` is "cpu" or "cuda"."""
    load: Callable[[Bundle, Runtime], Detector] = LiteDetector
    if bundle.kind in ("crfseg", "cfseg"):
        if not find_spec("detectron2"):
            raise InputError("bad_model", f"A {bundle.kind} model needs torch and Detectron2, which are not installed.")
        load = importlib.import_module(f"slapline.models.{bundle.kind}").load
    elif bundle.kind != "crfseg-lite":
        raise InputError("bad_model", f"This release of Slapline knows no model of kind {bundle.kind!r}.")
    try:
        return load(bundle, Runtime(device, server))
    except InputError:
        raise
    except Exception as error:  # A bundle may hold anything, and each runtime has errors of its own.
        raise InputError("bad_model", f"{bundle.name} cannot be loaded ({type(error).__name__}).") from error
