"""Many threads behind one GPU, which is quick only when it takes their work together."""

import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_LARGEST_BATCH = 32


class Batcher(Generic[Item, Answer]):
    """Calls `run` on a thread of its own, each time with all the items that are waiting."""

    def __init__(self, run: Callable[[Sequence[Item]], Sequence[Answer]]) -> None:
        self._run = run
        self._requests: queue.SimpleQueue[tuple[Item, Future[Answer]] | None] = queue.SimpleQueue()
        threading.Thread(target=self._serve, daemon=True).start()

    def answers(self, items: Sequence[Item]) -> list[Answer]:
        """Waits for an answer to each item. Any thread may call it."""
        requests = [(item, Future[Answer]()) for item in items]
        for request in requests:
            self._requests.put(request)
        return [future.result() for _, future in requests]

    def close(self) -> None:
        self._requests.put(None)

    def _serve(self) -> None:
        while first := self._requests.get():
            batch = [first]
            while len(batch) < _LARGEST_BATCH and not self._requests.empty():
                if request := self._requests.get():
                    batch.append(request)
            self._answer(batch)

    def _answer(self, batch: list[tuple[Item, Future[Answer]]]) -> None:
        try:
            answers = self._run([item for item, _ in batch])
        except Exception as error:
            if len(batch) == 1:
                batch[0][1].set_exception(error)
            else:  # One item, or the batch's size, must not fail the others.
                for request in batch:
                    self._answer([request])
            return
        for (_, future), answer in zip(batch, answers, strict=True):
            future.set_result(answer)
