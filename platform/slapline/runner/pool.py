"""Runs tasks on all cores. With a GPU, their processes feed one more that runs the networks."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, islice

import cv2

from slapline.formats.images import load_compiled_decoder
from slapline.memory import keep_freed_memory
from slapline.models.detector import Detector
from slapline.models.loading import load_detector, uses_gpu
from slapline.models.network_server import serving
from slapline.models.runtime import Runtime
from slapline.results import Reason
from slapline.runner.plan import Task
from slapline.runner.tasks import FileResults, Options, failed, run_task

_WAITING_PER_JOB = 4
_PROCESSES_PER_JOB_WITH_GPU = 2
"""One keeps the core busy while the other waits for the GPU."""

Work = Callable[[Task], list[FileResults]]
Done = Iterator[tuple[Task, list[FileResults]]]


@dataclass(frozen=True, slots=True)
class Model:
    """A run's model, in a form that can be sent to each process. The fields are `load_detector`'s arguments."""

    source: str | None
    device: str
    server: str | None = None

    @property
    def matcher_runtime(self) -> Runtime:
        return Runtime(self.device, self.server).for_matcher()


@contextmanager
def opened_model(source: str | None, device: str) -> Iterator[Model]:
    """The model, with a network server for as long as the block lasts if it runs on a GPU."""
    if uses_gpu(source, device):
        with serving(set_up=start_process) as server:
            yield Model(source, "cuda", server)
    else:
        yield Model(source, device)


@cache
def cached_detector(model: Model) -> Detector:
    """The model's detector, which each process loads once. Raises `InputError` if it cannot be had."""
    return load_detector(model.source, model.device, model.server)


def run_tasks(tasks: Iterable[Task], options: Options, model: Model, jobs: int) -> Done:
    """Each task with its results, in the order of the tasks."""
    cv2.setNumThreads(1)
    keep_freed_memory()
    if model.server:
        jobs *= _PROCESSES_PER_JOB_WITH_GPU
    work = partial(_run, options=options, model=model)
    tasks = iter(tasks)
    first = list(islice(tasks, jobs * _WAITING_PER_JOB))
    tasks, jobs = chain(first, tasks), min(jobs, len(first))
    if jobs <= 1:
        return ((task, work(task)) for task in tasks)
    # A forked process starts with the libraries, the model and the decoder already loaded.
    cached_detector(model)
    if len(first) == jobs * _WAITING_PER_JOB:
        load_compiled_decoder()
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    return in_order(work, tasks, partial(ProcessPoolExecutor, jobs, context, start_process), jobs)


def _run(task: Task, options: Options, model: Model) -> list[FileResults]:
    detector = cached_detector(model)
    try:
        return run_task(task, options, detector, model.matcher_runtime)
    except OSError:
        raise  # The output cannot be written, or the network server is gone. That holds for every other file too.
    except Exception as error:
        if len(task) > 1:  # One file must not fail the subject's others.
            return [results for planned in task for results in _run((planned,), options, model)]
        return [failed(task[0], Reason("crashed", f"Slapline failed on this file: {error!r:.200}."))]


def start_process() -> None:
    """Sets up a child process, which leaves Ctrl-C to the parent and ends with it however that ends."""

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()


def in_order(work: Work, tasks: Iterable[Task], new_pool: Callable[[], Executor], jobs: int) -> Done:
    """Runs tasks in a pool, only a few ahead so that memory stays flat. It outlives a file that kills its process."""
    tasks = iter(tasks)
    waiting: deque[tuple[Task, Future[list[FileResults]]]] = deque()
    pool = new_pool()
    try:
        while True:
            while len(waiting) < jobs * _WAITING_PER_JOB and (task := next(tasks, None)):
                try:
                    waiting.append((task, pool.submit(work, task)))
                except BrokenExecutor:
                    pool.shutdown()
                    pool = new_pool()
                    waiting.append((task, pool.submit(work, task)))
            if not waiting:
                return
            task, future = waiting.popleft()
            try:
                yield task, future.result()
            except BrokenExecutor:
                yield task, _retry_alone(work, task, new_pool)
    finally:
        pool.shutdown(cancel_futures=True)


def _retry_alone(work: Work, task: Task, new_pool: Callable[[], Executor]) -> list[FileResults]:
    """Runs a task in a pool of its own. A dead process fails every task in its pool, whichever was the cause."""
    with new_pool() as pool:
        try:
            return pool.submit(work, task).result()
        except BrokenExecutor:
            if len(task) == 1:
                return [failed(task[0], Reason("crashed", "The file crashed its process, or that ran out of memory."))]
    return [results for planned in task for results in _retry_alone(work, (planned,), new_pool)]
