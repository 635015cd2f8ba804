"""ImageNet weights of a timm ResNet, as the start of a backbone."""

import re
from pathlib import Path

import safetensors.torch
import torch

from slapline.results import InputError

_RENAMES = (
    (r"^conv1\.", "stem.conv1."),
    (r"^bn1\.", "stem.conv1.norm."),
    (r"\.bn(\d)\.", r".conv\1.norm."),
    (r"\.downsample\.0\.", ".shortcut."),
    (r"\.downsample\.1\.", ".shortcut.norm."),
    *((rf"^layer{stage - 1}\.", f"res{stage}.") for stage in range(2, 6)),
)


def load_imagenet(resnet: torch.nn.Module, source: str) -> None:
    """`source` is a .safetensors file or a model's name on the Hugging Face hub.

    A shallower ResNet with the same kind of block will do: the blocks that it lacks start as the identity.
    """
    try:
        given = {_renamed(name): tensor for name, tensor in safetensors.torch.load_file(_file(source)).items()}
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        message = f"The ImageNet weights {source} cannot be had. Offline, set `imagenet` in a recipe to a local file."
        raise InputError("no_imagenet_weights", f"{message} ({error})") from error
    own = resnet.state_dict()
    shared = {name: tensor for name, tensor in given.items() if name in own}
    if "res5.0.conv1.weight" not in shared or any(own[name].shape != shared[name].shape for name in shared):
        raise InputError("bad_recipe", f"The ImageNet weights {source} do not fit a ResNet of the recipe's depth.")
    last = "conv3" if "res2.0.conv3.weight" in own else "conv2"
    silenced = {name: torch.zeros_like(own[name]) for name in own if name.endswith(f"{last}.weight")}
    resnet.load_state_dict(own | silenced | shared)


def _file(source: str) -> Path:
    if source.endswith(".safetensors"):
        return Path(source).expanduser()
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(source, "model.safetensors"))


def _renamed(name: str) -> str:
    for pattern, replacement in _RENAMES:
        name = re.sub(pattern, replacement, name)
    return name
