"""A process that runs networks for many others, and joins their inputs into batches.

Only this process opens the GPU. The others decode, prepare, judge and crop, each on a core of its own, so that no one
interpreter sets the pace.
"""

import multiprocessing
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from multiprocessing.managers import BaseManager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slapline.models.backends import Network
from slapline.models.batching import Batcher
from slapline.models.bundle import Bundle

Loader = Callable[[Bundle, str, str], Network]
"""A module's function that takes a bundle, the name of one of its networks and a device."""
Arrays = Sequence[NDArray[Any]]


class _Call(NamedTuple):
    network: str
    inputs: Arrays


class Networks:
    """The server's networks. Each client's calls arrive on a thread of their own."""

    def __init__(self) -> None:
        self._networks: dict[str, Network] = {}
        self._batcher = Batcher(self._run_together)

    def has(self, key: str) -> bool:
        return key in self._networks

    def load(self, key: str, load: Loader, bundle: Bundle, name: str, device: str) -> None:
        self._networks[key] = load(bundle, name, device)

    def run(self, key: str, inputs: Arrays) -> Arrays:
        [outputs] = self._batcher.answers([_Call(key, inputs)])
        return outputs

    def _run_together(self, calls: Sequence[_Call]) -> list[Arrays]:
        """Only inputs of one shape are joined. Padding would let a slap's boxes depend on the rest of its batch."""
        alike = defaultdict(list)
        for index, call in enumerate(calls):
            shapes = tuple(array.shape[1:] for array in call.inputs)
            alike[call.network, shapes].append(index)
        answers: dict[int, Arrays] = {}
        for (network, _), indexes in alike.items():
            inputs = [calls[index].inputs for index in indexes]
            outputs = self._networks[network](*(np.concatenate(arrays) for arrays in zip(*inputs, strict=True)))
            ends = np.cumsum([len(arrays[0]) for arrays in inputs])
            shares = zip(*(np.split(output, ends[:-1]) for output in outputs), strict=True)
            answers.update(zip(indexes, shares, strict=True))
        return [answers[index] for index in range(len(calls))]


@cache
def _the_networks() -> Networks:
    return Networks()


class _Server(BaseManager):
    networks: Callable[[], Networks]


_Server.register("networks", _the_networks)


@contextmanager
def serving(set_up: Callable[[], None]) -> Iterator[str]:
    """Starts a server, whose process first calls `set_up`, and gives its address. No other program can use it."""
    # CUDA does not work in a forked process.
    server = _Server(ctx=multiprocessing.get_context("spawn"))
    server.start(set_up)
    with server:
        yield str(server.address)


def answers(address: str) -> bool:
    """Whether the server is still there."""
    try:
        with _connected(address) as networks:
            networks.has("")
    except ConnectionError:
        return False
    return True


def open_network(address: str, load: Loader, bundle: Bundle, name: str, device: str) -> Network:
    """Has the server load a network, unless it has done so. The result also works in a process that is forked later."""
    key = f"{bundle.name}/{name}"
    with _connected(address) as networks:
        if not networks.has(key):
            networks.load(key, load, bundle, name, device)
    return partial(_run, address, key)


def _run(address: str, key: str, *inputs: NDArray[Any]) -> list[NDArray[Any]]:
    with _connected(address) as networks:
        return list(networks.run(key, inputs))


@contextmanager
def _connected(address: str) -> Iterator[Networks]:
    try:
        yield _connection(address, os.getpid())
    except (EOFError, OSError) as error:
        raise ConnectionError("The process that runs the networks has ended.") from error


@cache
def _connection(address: str, process: int) -> Networks:
    """Each process's own stand-in for the server's networks."""
    server = _Server(address)
    server.connect()
    return server.networks()
