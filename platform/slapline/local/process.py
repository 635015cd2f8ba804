"""One long-running child process, which never outlives its parent."""

import contextlib
import ctypes
import os
import pwd
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from slapline.local import StartError
from slapline.local.programs import as_user

PR_SET_PDEATHSIG = 1
MAX_LOG_BYTES = 50 * 2**20

_prctl = ctypes.CDLL(None).prctl


def end_with_parent() -> None:
    """Have Linux kill this process when the thread that started it ends."""
    _prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


@dataclass
class Process:
    """How to start a program, and the running program once it has been started."""

    name: str
    command: Sequence[str | Path]
    log: Path
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: Path | None = None
    user: pwd.struct_passwd | None = None
    answers: Callable[[], bool] = lambda: True
    """Whether it is ready for work."""
    housekeeping: Callable[[], None] = lambda: None
    """What the supervisor does for it, several times a second."""
    niceness: int = 0
    stop_signal: signal.Signals = signal.SIGTERM
    _child: subprocess.Popen[bytes] | None = field(default=None, init=False, repr=False)

    @property
    def pid(self) -> int:
        assert self._child, f"{self.name} was never started"
        return self._child.pid

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    def start(self) -> None:
        """Start or restart it. Call this from the main thread, since Linux ends the child with the calling thread."""
        self.kill()
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("ab") as log:
            self._child = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**os.environ, **self.env},
                cwd=self.cwd,
                # Ctrl-C then reaches the parent alone, which stops its children in order. A session of its own would
                # do that too, but Linux shares the CPU evenly among sessions, whatever their niceness.
                process_group=0,
                preexec_fn=self._prepare_child,
                **as_user(self.user),
            )

    def _prepare_child(self) -> None:
        end_with_parent()
        os.nice(self.niceness)

    def wait_until_it_answers(self, seconds: float = 300) -> None:
        deadline = time.monotonic() + seconds
        while not self.answers():
            if not self.running or time.monotonic() > deadline:
                raise StartError(f"{self.name} did not start. The end of {self.log}:\n{self._end_of_log()}")
            time.sleep(0.05)

    def _end_of_log(self) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-15:])

    def trim_log(self) -> None:
        """Move a log that has grown too large to NAME.log.1. The child appends, so it need not reopen the file."""
        if self.log.exists() and self.log.stat().st_size > MAX_LOG_BYTES:
            with contextlib.suppress(OSError):  # A full disk must not end the supervisor, and all with it.
                shutil.copyfile(self.log, self.log.with_suffix(".log.1"))
            os.truncate(self.log, 0)

    def signal(self, number: signal.Signals) -> None:
        if self._child:
            self._child.send_signal(number)

    def kill(self) -> None:
        """Ends the process at once, with any children that it left in its group."""
        if self._child:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._child.pid, signal.SIGKILL)
            self._child.wait()
            self._child = None


def start(processes: Sequence[Process]) -> None:
    """Starts the processes side by side, and returns when all of them answer."""
    for process in processes:
        process.start()
    for process in processes:
        process.wait_until_it_answers()


def stop(processes: Sequence[Process], seconds: float = 30) -> None:
    """Asks the processes to finish, side by side, and kills those that take longer than `seconds`."""
    for process in processes:
        process.signal(process.stop_signal)
    deadline = time.monotonic() + seconds
    while any(process.running for process in processes) and time.monotonic() < deadline:
        time.sleep(0.05)
    for process in processes:
        process.kill()
