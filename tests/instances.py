"""The whole platform as a user starts it: `slapline up`, in a process of its own."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from typer.testing import CliRunner

from slapline.cli.main import app
from slapline.local.process import end_with_parent
from slapline.local.servers import free_port
from slapline.settings import settings as current_settings

SLAPLINE = [sys.executable, "-P", "-m", "slapline"]


def slapline(*arguments):
    """Runs a command in this process."""
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def variables(**settings):
    return {f"SLAPLINE_{name.upper()}": str(value) for name, value in settings.items()}


def wait_for(condition, seconds=120, what=None, pause=0.1):
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what or condition.__code__}"
        time.sleep(pause)
    return found


def descendants(pid):
    children = [
        int(child) for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()
    ]
    return children + [found for child in children for found in descendants(child)]


@contextmanager
def configured(**settings):
    """Points this process, and those that it starts, at other settings."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables(**settings).items():
            patch.setenv(name, value)
        current_settings.cache_clear()
        try:
            yield
        finally:
            current_settings.cache_clear()


class Instance:
    """`with Instance(folder, lease_seconds=3) as instance:` runs it. Keywords are settings."""

    def __init__(self, folder, *options, **settings):
        self.data = Path(folder) / "data"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.command = [*SLAPLINE, "up", "--port", str(self.port), *options]
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("SLAPLINE_")}
        self.env |= variables(data=self.data, url=self.url, **settings)
        self._output = Path(folder) / "up.log"
        self.process = None

    @property
    def output(self):
        """What `slapline up` has printed since it was last started."""
        return self._output.read_text()

    def __enter__(self):
        self._output.parent.mkdir(parents=True, exist_ok=True)
        with self._output.open("w") as output:
            # In a session of its own, its niced workers do not have to yield to the other tests.
            self.process = subprocess.Popen(
                self.command,
                env=self.env,
                stdout=output,
                stderr=output,
                preexec_fn=end_with_parent,
                start_new_session=True,
            )
        try:
            wait_for(lambda: "is ready" in self.output or self.process.poll() is not None, 300, "slapline up")
            assert self.process.poll() is None, self.output
        except BaseException:
            self.process.kill()
            raise
        return self

    def __exit__(self, *error):
        self.process.send_signal(signal.SIGTERM)
        try:
            self.process.wait(90)
        finally:
            self.process.kill()

    def call(self, *arguments, **settings):
        """Runs a `slapline` command against this instance."""
        env = self.env | variables(**settings)
        return subprocess.run([*SLAPLINE, *map(str, arguments)], env=env, capture_output=True, text=True, timeout=600)

    def run(self, *arguments, **settings):
        """The standard output of a command that must succeed."""
        done = self.call(*arguments, **settings)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def children(self):
        """The pid of each supervised process, by the name of its log: web, postgres, segment-1 and so on."""
        found = {}
        for pid in Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text().split():
            try:
                found[Path(f"/proc/{pid}/fd/1").readlink().stem] = int(pid)
            except OSError:  # it has just ended
                continue
        return found

    def log(self, name):
        return (self.data / "logs" / f"{name}.log").read_text(errors="replace")
