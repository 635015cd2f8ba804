"""Segment workers behind one network server, as on a GPU, with the CPU in its place."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from slapline.services.results.slaps import result_of
from slapline.services.work import fleet
from slapline.store.database import transaction
from tests.batches.filling import assert_tidy, current, send, slap_png, slaps_of
from tests.instances import SLAPLINE, descendants, slapline, wait_for

TEAM = """
import multiprocessing, sys
from slapline.models import network_server
from slapline.models.runtime import Runtime
from slapline.runner.pool import start_process
from slapline_workers import team

with network_server.serving(start_process) as address:
    [server] = multiprocessing.active_children()
    print(server.pid, flush=True)
    ended_well = team.supervise(["segment"], 2, Runtime("cpu", address))
sys.exit(not ended_well)
"""


def ready_members():
    with transaction() as session:
        return {int(each.name.split("-")[-2]) for each in fleet.live_workers(session) if each.model}


def has_ended(pid):
    stat = Path(f"/proc/{pid}/stat")
    return not stat.exists() or stat.read_text().rpartition(")")[2].split()[0] == "Z"


def test_members_share_a_server_are_restarted_and_end_with_it(batch):
    with subprocess.Popen([sys.executable, "-P", "-c", TEAM], stdout=subprocess.PIPE) as team:
        try:
            server = int(team.stdout.readline())
            wait_for(lambda: len(ready_members()) == 2)
            first = ready_members()
            os.kill(min(first), signal.SIGKILL)
            wait_for(lambda: ready_members() - first)

            send(batch, {f"{number}.png": slap_png(number) for number in range(3)})
            wait_for(lambda: not current(batch).pending)
            assert [len(result_of(row).fingers) for row in slaps_of(batch)] == [4] * 3
            assert_tidy()

            processes = descendants(team.pid)
            os.kill(server, signal.SIGKILL)
            assert team.wait(60) == 1
            wait_for(lambda: all(map(has_ended, processes)))
        finally:
            team.kill()


def test_only_segment_workers_form_a_team():
    ended = slapline("worker", "segment", "train", "--processes", 2)
    assert ended.exit_code == 2 and "--processes is for the segment queue" in ended.output


def test_the_command_stops_its_members_cleanly(settings):
    with subprocess.Popen([*SLAPLINE, "worker", "segment", "--processes", "2"]) as team:
        try:
            wait_for(lambda: len(ready_members()) == 2)
            team.terminate()
            assert team.wait(60) == 0
        finally:
            team.kill()
    assert ready_members() == set()
