"""The path that a GPU takes, with the CPU in its place."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from typer.testing import CliRunner

from slapline.cli.main import app
from slapline.formats.images import encode_image
from slapline.matching import extraction
from slapline.models.backends import on_cpu, on_torch
from slapline.models.bundle import BUNDLED, Bundle
from slapline.models.lite.views import CLOSE_UP
from slapline.models.network_server import open_network, serving
from slapline.models.runtime import CPU
from slapline.runner import pool
from slapline.synthesis.slap import draw_slap
from slapline.synthesis.tenprint import PlantedFault, as_transaction, draw_tenprint

EMPTY = Bundle("empty", {}, {})


def load_doubler(bundle, name, device):
    """A slow network that doubles its input, and says how large its batch was."""

    def run(values):
        if (values == -2).any():
            os._exit(1)
        if (values == -1).any():
            raise ValueError("bad input")
        time.sleep(0.05)
        return [2 * values, np.full(len(values), len(values))]

    return run


@contextmanager
def served_on_the_cpu(source, device):
    with serving(pool.start_process) as server:
        yield pool.Model(source, "cpu", server)


def test_waiting_inputs_of_one_shape_run_together_and_each_caller_gets_its_own():
    inputs = [np.full((1 + number % 3, 1 + number % 2), number) for number in range(24)]
    with serving(pool.start_process) as server, ThreadPoolExecutor(25) as threads:
        network = open_network(server, load_doubler, EMPTY, "doubler", "cpu")
        calls = [threads.submit(network, values) for values in inputs]
        for values, call in zip(inputs, calls, strict=True):
            assert np.array_equal(call.result()[0], 2 * values)
        assert max(call.result()[1].max() for call in calls) > 3

        bad, good = threads.submit(network, np.array([[-1]])), threads.submit(network, np.array([[4]]))
        assert str(bad.exception()) == "bad input" and good.result()[0] == 8

        with pytest.raises(ConnectionError, match="has ended"):
            network(np.array([[-2]]))


def test_the_command_gives_the_same_results_through_a_server(tmp_path, monkeypatch):
    (tmp_path / "in").mkdir()
    for seed in range(6):
        drawn = draw_slap(seed, ppi=250, plain=True)
        (tmp_path / "in" / f"{seed}.png").write_bytes(encode_image(drawn.slap.pixels, 250))

    def results(out, *options):
        ended = CliRunner().invoke(app, ["segment", str(tmp_path / "in"), "--out", str(tmp_path / out), *options])
        assert ended.exit_code == 0, ended.output
        return [json.loads(line) for line in (tmp_path / out / "results.jsonl").read_text().splitlines()]

    alone = results("alone", "--jobs", "1")
    monkeypatch.setattr(pool, "opened_model", served_on_the_cpu)
    served = results("served", "--jobs", "2")
    assert [len(record["fingers"]) > 1 for record in alone] == [True] * 6
    for here, there in zip(alone, served, strict=True):
        assert here["status"] == there["status"]
        assert [finger["cx"] for finger in there["fingers"]] == pytest.approx(
            [finger["cx"] for finger in here["fingers"]], abs=0.2
        )


def test_the_sequence_check_sends_the_matchers_network_to_the_server_too(tmp_path, monkeypatch):
    transaction = as_transaction(draw_tenprint(1, PlantedFault.THUMBS_SWAPPED, plain=True))
    for name in ("a.an2", "b.an2"):
        (tmp_path / name).write_bytes(transaction)
    monkeypatch.setattr(pool, "opened_model", served_on_the_cpu)
    # The pool's processes are forked from this one, and the server is not.
    monkeypatch.setattr(extraction, "on_cpu", None)
    extraction._load_bundled.cache_clear()
    ended = CliRunner().invoke(app, ["segment", str(tmp_path), "--out", str(tmp_path / "out"), "--jobs", "1"])
    assert ended.exit_code == 0, ended.output
    tenprints = [json.loads(line) for line in (tmp_path / "out/tenprints.jsonl").read_text().splitlines()]
    assert [[reason["positions"] for reason in each["reasons"]] for each in tenprints] == [[[1, 6]]] * 2
    assert [finger["check"] for finger in tenprints[0]["fingers"]].count("confirmed") == 8


def test_the_matcher_is_loaded_once_whether_or_not_the_cpu_is_named():
    assert extraction.bundled_extractor() is extraction.bundled_extractor(CPU)


def test_a_batch_that_a_device_cannot_hold_is_halved_and_at_last_left_to_the_graph():
    torch = pytest.importorskip("torch")
    from slapline.models.lite.networks import Networks

    bundle, networks = Bundle.read(BUNDLED), Networks()
    networks.load(bundle)
    close_ups = np.random.default_rng(0).integers(0, 256, (3, *CLOSE_UP), np.uint8)
    network = on_torch(networks.finger, "cpu", bundle, "finger")
    whole = network(close_ups)

    def refuse(module, inputs):
        if len(inputs[0]) > room:
            raise torch.OutOfMemoryError

    networks.finger.register_forward_pre_hook(refuse)
    room = 1
    assert network(close_ups)[1] == pytest.approx(whole[1], abs=1e-3)
    room = 0
    assert network(close_ups)[1] == pytest.approx(on_cpu(bundle, "finger")(close_ups)[1], abs=1e-3)
