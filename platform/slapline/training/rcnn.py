"""The trainer of CRFSEG and CFSEG."""

from collections.abc import Mapping, Sequence
from time import monotonic
from typing import Any

import torch

from slapline.models.bundle import Bundle
from slapline.models.loading import choose_device
from slapline.models.rcnn import network
from slapline.models.rcnn.imagenet import load_imagenet
from slapline.models.rcnn.settings import Settings
from slapline.results import InputError
from slapline.training.rcnn_losses import losses
from slapline.training.rcnn_samples import Sample, Samples
from slapline.training.run import Progress, Run

_REPORT_SECONDS = 3
_CHECKPOINT_SECONDS = 60
_MAX_GRADIENT_NORM = 10.0


def train(recipe: Mapping[str, Any], run: Run) -> Bundle:
    settings = Settings.of(recipe)
    if not run.slaps and not settings.synthetic:
        raise InputError("no_slaps", "There is no slap with boxes to train on.")
    torch.manual_seed(run.seed)
    trainer = _Trainer(settings, run)
    reported = saved = trainer.seconds
    began = monotonic() - trainer.seconds
    recent: list[Mapping[str, float]] = []
    batches = Samples(settings, run).batches(trainer.step)
    while trainer.done < 1:
        recent.append(trainer.learn(next(batches)))
        trainer.seconds = monotonic() - began
        if trainer.done == 1 or trainer.seconds - reported > _REPORT_SECONDS:
            means = {name: sum(step[name] for step in recent) / len(recent) for name in recent[0]}
            run.on_progress(Progress(trainer.step, trainer.done, trainer.seconds * (1 / trainer.done - 1), means))
            reported, recent = trainer.seconds, []
        if trainer.seconds - saved > _CHECKPOINT_SECONDS:
            trainer.save()
            saved = trainer.seconds
    return network.to_bundle(trainer.model, recipe)


def learning_rate(settings: Settings, done: float) -> float:
    """The recipe's schedule, stretched or squeezed so that it ends with the run."""
    step = done * settings.steps
    warmth = min(1, (step + 1) / (settings.warm_up + 1))
    return settings.learning_rate * warmth * settings.decay ** sum(step >= mark for mark in settings.decay_at)


class _Trainer:
    def __init__(self, settings: Settings, run: Run) -> None:
        self._settings, self._run = settings, run
        self._device = torch.device(choose_device())
        self._precision = _precision(self._device)
        self._scaler = torch.GradScaler(self._device.type, enabled=self._precision is torch.float16)
        self._at_once = settings.batch
        self.model = network.build(settings, self._device).train()
        self._weights = [weight for weight in self.model.parameters() if weight.requires_grad]
        self._optimiser: torch.optim.Optimizer = (
            torch.optim.SGD(self._weights, momentum=settings.momentum, weight_decay=settings.weight_decay)
            if settings.optimiser == "sgd"
            else torch.optim.AdamW(self._weights, weight_decay=settings.weight_decay, fused=True)
        )
        self.step, self.seconds = 0, 0.0
        if run.checkpoint.exists():
            self._resume()
        elif run.start:
            network.load_weights(self.model, run.start)
        elif settings.imagenet:
            load_imagenet(self.model.backbone.bottom_up, settings.imagenet)

    @property
    def done(self) -> float:
        minutes = self._run.minutes
        return min(1.0, self.step / self._settings.steps if minutes is None else self.seconds / (60 * minutes))

    def learn(self, samples: Sequence[Sample]) -> dict[str, float]:
        """One step. A batch that the device cannot hold goes through in parts."""
        while True:
            try:
                means = self._gradients(samples)
                break
            except torch.OutOfMemoryError:
                if self._at_once == 1:
                    raise
                self._at_once //= 2
        for group in self._optimiser.param_groups:
            group["lr"] = learning_rate(self._settings, self.done)
        self._scaler.unscale_(self._optimiser)
        torch.nn.utils.clip_grad_norm_(self._weights, _MAX_GRADIENT_NORM)
        self._scaler.step(self._optimiser)
        self._scaler.update()
        self.step += 1
        return means

    def _gradients(self, samples: Sequence[Sample]) -> dict[str, float]:
        self._optimiser.zero_grad()
        means: dict[str, float] = {}
        for first in range(0, len(samples), self._at_once):
            part = samples[first : first + self._at_once]
            found = losses(self.model, part, self._settings, self._precision)
            shares = torch.stack(list(found.values())) * len(part) / len(samples)
            if not shares.isfinite().all():
                raise InputError("diverged", f"Training diverged at step {self.step}. Lower the learning rate.")
            torch.autograd.backward(self._scaler.scale(shares.sum()))
            means = {name: means.get(name, 0) + share for name, share in zip(found, shares.tolist(), strict=True)}
        return means

    def save(self) -> None:
        state = {"model": self.model.state_dict(), "optimiser": self._optimiser.state_dict()}
        partial = self._run.checkpoint.with_suffix(".part")
        torch.save(state | {"step": self.step, "seconds": self.seconds}, partial)
        partial.replace(self._run.checkpoint)
        self._run.on_checkpoint(self._run.checkpoint)

    def _resume(self) -> None:
        state = torch.load(self._run.checkpoint, self._device, weights_only=True)
        self.model.load_state_dict(state["model"])
        self._optimiser.load_state_dict(state["optimiser"])
        self.step, self.seconds = state["step"], state["seconds"]


def _precision(device: torch.device) -> torch.dtype | None:
    """bfloat16 only where the hardware has it: emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None
