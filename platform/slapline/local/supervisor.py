"""Restarts the processes that end."""

import time
from collections.abc import Callable, Sequence

from slapline.local.process import Process

FIRST_PAUSE = 0.5
LONGEST_PAUSE = 10.0
# A process that lived this long is not in a crash loop.
STEADY_SECONDS = 30.0


class Supervisor:
    def __init__(self, processes: Sequence[Process], say: Callable[[str], None]) -> None:
        self._processes = processes
        self._say = say
        self._started_at = {process.name: time.monotonic() for process in processes}
        self._pauses: dict[str, float] = {}
        self._restart_at: dict[str, float] = {}

    def poll(self) -> None:
        """Look at each process once, and restart those that have ended."""
        now = time.monotonic()
        for process in self._processes:
            if process.running:
                process.trim_log()
                process.housekeeping()
            elif process.name not in self._restart_at:
                self._plan_restart(process, now)
            elif now >= self._restart_at[process.name]:
                del self._restart_at[process.name]
                self._started_at[process.name] = now
                process.start()

    def _plan_restart(self, process: Process, now: float) -> None:
        """Set the time of the next start. A process that keeps ending waits twice as long each time."""
        name = process.name
        process.kill()
        if name in self._pauses and now - self._started_at[name] <= STEADY_SECONDS:
            self._pauses[name] = min(2 * self._pauses[name], LONGEST_PAUSE)
        else:
            self._pauses[name] = FIRST_PAUSE
        self._restart_at[name] = now + self._pauses[name]
        self._say(f"{name} ended and starts again in {self._pauses[name]:g} s. Its log is {process.log}")
