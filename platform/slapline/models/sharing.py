"""One detector behind the threads of a worker."""

from collections.abc import Sequence

from slapline.models.batching import Batcher
from slapline.models.detector import Detection, Detector
from slapline.slaps import Slap


class SharedDetector:
    """A detector for many threads, which takes all the slaps that are waiting as one batch."""

    def __init__(self, detector: Detector) -> None:
        self.name, self.device = detector.name, detector.device
        self._batcher = Batcher(detector.detect)

    def detect(self, slaps: Sequence[Slap]) -> list[list[Detection]]:
        return self._batcher.answers(slaps)

    def close(self) -> None:
        self._batcher.close()
