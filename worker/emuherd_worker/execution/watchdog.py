"""Keep one job within its limits of time and memory."""

import threading
from contextlib import suppress
from typing import Self

import psutil

from emuherd.protocol.work import Limits

_TICK = 0.1  # seconds
#: Longer than this without using the processor is a hang, whatever the system calls the process.
_STALL_SECONDS = 30.0


class Watchdog:
    """Kills a process if it passes a limit during the `with` block, and says why in `violation`.

    A job is charged for the processor time that it uses and the time that it sits blocked. It isn't
    charged while it waits for a busy processor, is suspended, or the machine sleeps.

    Only resident memory counts. CUDA reserves far more address space than any limit would allow.
    """

    def __init__(self, process: psutil.Process, limits: Limits) -> None:
        self.violation: str | None = None
        self.seconds = 0.0
        self.peak_megabytes = 0.0
        self._process = process
        self._limits = limits
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def _watch(self) -> None:
        with suppress(psutil.Error):  # The process has gone, which the runner will notice.
            used, stalled = self._processor_seconds(), 0.0
            while True:
                self.peak_megabytes = max(
                    self.peak_megabytes, self._process.memory_info().rss / 1e6
                )
                if self._done.wait(_TICK):
                    return
                before, used = used, self._processor_seconds()
                status = self._process.status()
                if status != psutil.STATUS_STOPPED:
                    stalled = 0 if used > before else stalled + _TICK
                    waiting = status == psutil.STATUS_RUNNING and stalled < _STALL_SECONDS
                    self.seconds += used - before if waiting else max(used - before, _TICK)
                if violation := self._check_limits():
                    self.violation = violation
                    self._process.kill()
                    return

    def _processor_seconds(self) -> float:
        times = self._process.cpu_times()
        return times.user + times.system

    def _check_limits(self) -> str | None:
        if self.seconds > self._limits.seconds:
            return f"it passed its time limit of {self._limits.seconds:g} s"
        if self.peak_megabytes > self._limits.megabytes:
            return f"it passed its memory limit of {self._limits.megabytes} MB"
        return None
