"""Run jobs in a child process, because CAMB can hang, segfault, or stop with exit status 0."""

import os
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any, cast

import psutil

from emuherd.protocol import frames
from emuherd.protocol.work import LONGEST_REASON, Assignment, Outcome
from emuherd_worker.execution.child_messages import ChildReport, ChildRequest, SimulationResources
from emuherd_worker.execution.watchdog import Watchdog
from emuherd_worker.jobs.checkpoint import checkpoint_file

#: One job a core is faster than one job on all cores.
_ENVIRONMENT = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)

# A process group of its own keeps Ctrl-C from looking like the job's crash.
_APART: dict[str, Any]
if sys.platform == "win32":
    _APART = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    _LOWEST_PRIORITY = psutil.IDLE_PRIORITY_CLASS
    # A virtual environment's python.exe only launches the real one, which is the process to watch.
    _PYTHON = getattr(sys, "_base_executable", sys.executable)
    _ENVIRONMENT["__PYVENV_LAUNCHER__"] = sys.executable
else:
    _APART = {"process_group": 0}
    _LOWEST_PRIORITY = 19
    _PYTHON = sys.executable


class StoppedError(Exception):
    """The job was stopped from outside, which is no fault of its own."""


@dataclass(frozen=True)
class Run:
    outcome: Outcome
    payload: bytes
    megabytes: float


class Runner:
    """One core's worth of work. One child serves many jobs, as importing CAMB costs half a run."""

    def __init__(self, *, low_priority: bool = False) -> None:
        self._low_priority = low_priority
        self._child: _Child | None = None
        self.closed = False
        #: The attempt of the simulation under way, and the fraction of it that is done.
        self.progress: tuple[int, float] | None = None
        self._lock = threading.Lock()

    def run(
        self,
        assignment: Assignment,
        inputs: Sequence[bytes],
        facilities: SimulationResources | None = None,
    ) -> Run:
        """Raises StoppedError if the runner is closed before or meanwhile."""
        request = ChildRequest(
            assignment=assignment, facilities=facilities or SimulationResources()
        )
        try:
            while True:
                saved = _last_saved(request.facilities)
                run, killed = self._try(request, inputs)
                if not killed or _last_saved(request.facilities) == saved:
                    return run
        finally:
            self.progress = None

    def _try(self, request: ChildRequest, inputs: Sequence[bytes]) -> tuple[Run, bool]:
        """Also says whether something else ended the child, as a system short of memory does."""
        assignment = request.assignment
        child = self._living_child(assignment)
        with Watchdog(child.process, assignment.limits) as watchdog, suppress(EOFError, OSError):
            child.ask(request, inputs)
            while not (outcome := (report := child.report()).outcome):
                self.progress = assignment.attempt, report.fraction
            payload = child.result()
            if outcome.failure:
                child.end(patience=0)  # The failure may have left CAMB's global state unsound.
            return Run(outcome, payload, watchdog.peak_megabytes), False
        last_words = child.end()
        if self.closed:
            raise StoppedError
        reason = (watchdog.verdict or last_words)[:LONGEST_REASON]
        outcome = Outcome(seconds=watchdog.seconds, elapsed=watchdog.seconds, failure=reason)
        return Run(outcome, b"", watchdog.peak_megabytes), not watchdog.verdict

    def set_suspended(self, suspended: bool) -> None:
        with self._lock, suppress(psutil.Error):
            if self._child and suspended != self._child.suspended:
                self._child.suspended = suspended
                (self._child.process.suspend if suspended else self._child.process.resume)()

    def close(self) -> None:
        """Safe from any thread."""
        with self._lock:
            self.closed = True
            if self._child:
                self._child.end(patience=0)

    def _living_child(self, assignment: Assignment) -> "_Child":
        with self._lock:
            if self.closed:
                raise StoppedError
            if self._child and self._child.crowds(assignment):
                self._child.end(patience=0)
            if self._child is None or self._child.ended():
                self._child = _Child(self._low_priority)
            return self._child


def _last_saved(facilities: SimulationResources) -> int | None:
    with suppress(FileNotFoundError):
        if facilities.checkpoints:
            return checkpoint_file(facilities.checkpoints).stat().st_mtime_ns
    return None


class _Child:
    def __init__(self, low_priority: bool) -> None:
        self._popen = subprocess.Popen(
            [_PYTHON, "-P", "-m", "emuherd_worker.execution.child"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | _ENVIRONMENT,
            **_APART,
        )
        self._requests = cast(IO[bytes], self._popen.stdin)
        self._replies = cast(IO[bytes], self._popen.stdout)
        self.process = psutil.Process(self._popen.pid)
        if low_priority:
            self.process.nice(_LOWEST_PRIORITY)
        self.suspended = False
        self._kinds: set[str] = set()
        self._printed: deque[bytes] = deque(maxlen=3)
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def ask(self, request: ChildRequest, inputs: Sequence[bytes]) -> None:
        self._printed.clear()
        self._kinds.add(request.assignment.job.kind)
        frames.send(self._requests, request.model_dump_json().encode(), *inputs)

    def report(self) -> ChildReport:
        return ChildReport.model_validate_json(frames.receive(self._replies))

    def result(self) -> bytes:
        return frames.receive(self._replies)

    def crowds(self, assignment: Assignment) -> bool:
        """Whether what other kinds of job left in its memory could push this one past its limit."""
        with suppress(psutil.Error):
            if self._kinds - {assignment.job.kind}:
                held = self.process.memory_info().rss / 1e6
                return bool(held + assignment.job.spec.memory() > assignment.limits.megabytes)
        return False

    def ended(self) -> bool:
        return self._popen.poll() is not None

    def end(self, patience: float = 0.5) -> str:
        """Kill it unless it is already on its way out, and say how it ended."""
        with suppress(subprocess.TimeoutExpired):
            self._popen.wait(patience)
        self._popen.kill()
        status = self._popen.wait()
        self._listener.join(1)
        how = f"stopped with exit status {status} and no result"
        if status < 0:
            how = f"was ended by a signal ({signal.strsignal(-status)})"
        printed = " ".join(b" ".join(self._printed).decode(errors="replace").split())
        return f"it {how}" + (f", after printing: {printed}" if printed else "")

    def _listen(self) -> None:
        with cast(IO[bytes], self._popen.stderr) as output:
            while line := output.readline(300):
                if line.strip():
                    self._printed.append(line)
