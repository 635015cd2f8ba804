"""The tests' side of site/sitecustomize.py."""

from pathlib import Path

from tests.instances import wait_for

STEPS = ("claimed", "reading", "writing", "written", "committing", "committed")


class Traps:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True)
        self.env = {"PYTHONPATH": str(Path(__file__).with_name("site")), "TRAPS": str(folder)}

    def set(self, role, step):
        (self.folder / f"{role}.{step}").touch()

    def catch(self, role, step):
        """The pid of the process that stepped into the trap, once it stands still."""
        (sprung,) = wait_for(lambda: list(self.folder.glob(f"{role}.{step}.*")), 300, f"{role} to be {step}")
        sprung.unlink()
        pid = int(sprung.suffix[1:])
        wait_for(lambda: Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "T")
        return pid
