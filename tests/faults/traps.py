"""The tests' side of site/sitecustomize.py."""

import os
from pathlib import Path
from typing import NamedTuple

from tests.instances import wait_for

_OF_A_JOB = ("claimed", "reading", "writing", "written", "committing", "committed")
STEPS = {
    "web": ("writing", "written"),
    "import_source": _OF_A_JOB,
    "ingest": _OF_A_JOB,
    "segment": _OF_A_JOB,
    "check": ("matching", "matched", "saving", "saved"),
    "erase": ("claimed", "committing", "committed"),
    "collector": ("writing", "written", "deleting", "deleted"),
    "export": _OF_A_JOB,
    "webhook": ("claimed", "sending", "sent", "committing"),
    "train": ("writing", "written", "committing", "committed"),
}
"""For each kind of work, the steps at which it can be halted."""


class Halted(NamedTuple):
    pid: int
    job_id: int
    """0 for the web server and the collector of objects."""


class Traps:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True)
        paths = filter(None, [str(Path(__file__).with_name("site")), os.environ.get("PYTHONPATH")])
        self.env = {"PYTHONPATH": os.pathsep.join(paths), "TRAPS": str(folder)}

    def set(self, agency_id, work, step):
        (self.folder / f"{agency_id}.{work}.{step}").touch()

    def catch(self, agency_id, work, step, given_up=lambda: False):
        """The process that stepped into the trap, once it stands still. None if the caller has `given_up` by then."""
        trap = self.folder / f"{agency_id}.{work}.{step}"
        wait_for(lambda: not trap.exists() or given_up(), 1200, f"{work} to be {step}")
        try:
            trap.unlink()
        except FileNotFoundError:
            (sprung,) = self.folder.glob(f"{trap.name}.*")
            sprung.unlink()
            halted = Halted(*map(int, sprung.name.split(".")[-2:]))
            wait_for(lambda: _stands_still(halted.pid))
            return halted
        return None


def _stands_still(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] in "TZ"
    except OSError:  # Another fault has killed it.
        return True
