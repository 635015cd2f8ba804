"""Training and fine-tuning of crfseg-lite."""

from slapline.training.lite.loop import train

__all__ = ["train"]
