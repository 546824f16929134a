"""Run jobs in a child process, because CAMB can hang, segfault, or stop with exit status 0."""

import subprocess
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Literal, cast

import psutil

from emuherd.jobs.simulations.devices import DeviceError, DeviceName
from emuherd.protocol import frames
from emuherd.protocol.work import MAX_REASON_LENGTH, Assignment, DevicesUsed, Outcome
from emuherd_worker.execution.child_messages import ChildReport, ChildRequest, SimulationResources
from emuherd_worker.execution.machine import Card
from emuherd_worker.execution.processes import end_process, start_process
from emuherd_worker.execution.watchdog import Watchdog
from emuherd_worker.jobs.checkpoint import checkpoint_file

#: Beside a checkpoint, it says what made it, unless that was the processor alone.
_DEVICE_FILE = "device"
#: The exit statuses after SIGKILL and SIGTERM, as from a system that is short of memory.
_KILLED = (-9, -15)

#: How a run ended: with its own report, in a crash, by a signal from outside, or at a limit.
_Ending = Literal["reported", "crashed", "killed", "limit"]


class StoppedError(Exception):
    """The job was stopped from outside, which is no fault of its own."""


@dataclass(frozen=True)
class Run:
    """A finished attempt: its outcome, its result's bytes, and the peak memory of its process."""

    outcome: Outcome
    payload: bytes
    megabytes: float


class Runner:
    """Runs one job at a time in a child process.

    The child is reused, as importing CAMB takes half as long as running it. With a `card`, jobs
    run on that GPU, and the child holds some of its memory until the runner is closed.

    Attributes
    ----------
    progress
        The attempt of the simulation under way and the fraction of it that is done, or None.
    """

    def __init__(self, *, low_priority: bool = False, card: Card | None = None) -> None:
        self._low_priority, self._card = low_priority, card
        self._child: _Child | None = None
        self.closed = False
        self.progress: tuple[int, float] | None = None
        self._lock = threading.Lock()

    def run(
        self,
        assignment: Assignment,
        inputs: Sequence[bytes],
        resources: SimulationResources | None = None,
    ) -> Run:
        """Run an assignment on the bytes of its inputs, within its limits.

        A simulation whose process dies is started again, as long as it has saved a new checkpoint.
        Raises StoppedError if the runner is closed before or during the job.

        On a GPU, any failure closes the runner and raises DeviceError, as a crash or a wrong number
        may be the card's doing. Only a run on the processor shows that the job is at fault.
        """
        resources = resources or SimulationResources()
        device: DeviceName = "cuda" if self._card else "cpu"
        request = ChildRequest(assignment=assignment, resources=resources, device=device)
        try:
            while True:
                saved_at = _checkpoint_time(resources)
                used = _note_device(resources.checkpoints, device)
                run, ending = self._run_once(request, inputs)
                if self._card and run.outcome.failure:
                    self.close()
                    raise DeviceError(run.outcome.failure)
                if ending in ("crashed", "killed") and _checkpoint_time(resources) != saved_at:
                    continue
                if not (used == "mixed" and resources.checkpoints and _may_be_spoiled(run, ending)):
                    return replace(run, outcome=run.outcome.model_copy(update={"device": used}))
                # A GPU may have spoiled the state, so the job is judged from its start.
                checkpoint_file(resources.checkpoints).unlink(missing_ok=True)
        finally:
            self.progress = None

    def _run_once(self, request: ChildRequest, inputs: Sequence[bytes]) -> tuple[Run, _Ending]:
        assignment = request.assignment
        child = self._ensure_child(assignment)
        overhead = self._card.offer.overhead_megabytes if self._card else 0
        megabytes = assignment.limits.megabytes + overhead
        limits = assignment.limits.model_copy(update={"megabytes": megabytes})
        with Watchdog(child.process, limits) as watchdog, suppress(EOFError, OSError):
            child.send(request, inputs)
            while not (outcome := (report := child.read_report()).outcome):
                self.progress = assignment.attempt, report.fraction
            payload = child.read_result()
            if outcome.failure:
                child.end(grace_seconds=0)  # The failure may have left CAMB's global state unsound.
            return Run(outcome, payload, watchdog.peak_megabytes), "reported"
        exit_reason = child.end()
        if self.closed:
            raise StoppedError
        reason = (watchdog.violation or exit_reason)[:MAX_REASON_LENGTH]
        outcome = Outcome(seconds=watchdog.seconds, elapsed=watchdog.seconds, failure=reason)
        died: _Ending = "killed" if child.was_killed() else "crashed"
        return Run(outcome, b"", watchdog.peak_megabytes), "limit" if watchdog.violation else died

    def set_suspended(self, suspended: bool) -> None:
        """Freeze the child where it is, keeping its memory, or let it go on."""
        with self._lock, suppress(psutil.Error):
            if self._child and suspended != self._child.suspended:
                self._child.suspended = suspended
                (self._child.process.suspend if suspended else self._child.process.resume)()

    def close(self) -> None:
        """Kill the child and refuse further jobs. Any thread may call this."""
        with self._lock:
            was_open, self.closed = not self.closed, True
            if self._child and was_open:
                self._child.end(grace_seconds=0)

    def _ensure_child(self, assignment: Assignment) -> "_Child":
        with self._lock:
            if self.closed:
                raise StoppedError
            if self._child and self._child.holds_too_much_memory(assignment):
                self._child.end(grace_seconds=0)
            if self._child is None or self._child.has_ended():
                self._child = _Child(self._low_priority, self._card.id if self._card else None)
            return self._child


def _may_be_spoiled(run: Run, ending: _Ending) -> bool:
    """Whether a wrong state could explain a failure. A lack of time or memory says nothing."""
    failure = run.outcome.failure
    if failure is None or failure.startswith("it raised MemoryError"):
        return False
    return ending in ("reported", "crashed")


def _checkpoint_time(resources: SimulationResources) -> int | None:
    with suppress(FileNotFoundError):
        if resources.checkpoints:
            return checkpoint_file(resources.checkpoints).stat().st_mtime_ns
    return None


def _note_device(folder: Path | None, device: DeviceName) -> DevicesUsed:
    """Record that a simulation goes on under this device, and return what it has then used."""
    used: DevicesUsed = device
    if folder:
        file = folder / _DEVICE_FILE
        with suppress(OSError):
            before = file.read_text(errors="replace") if file.exists() else "cpu"
            if before != device and checkpoint_file(folder).exists():
                used = "mixed"
            if used != before:
                file.write_text(used)
    return used


class _Child:
    """The child process, its pipes, and the last lines that it printed."""

    def __init__(self, low_priority: bool, gpu: str | None) -> None:
        self._popen = start_process("child", low_priority=low_priority, gpu=gpu)
        self._requests = cast(IO[bytes], self._popen.stdin)
        self._replies = cast(IO[bytes], self._popen.stdout)
        self.process = psutil.Process(self._popen.pid)
        self.suspended = False
        self._kinds: set[str] = set()
        self._printed: deque[bytes] = deque(maxlen=3)
        self._output_reader = threading.Thread(target=self._read_output, daemon=True)
        self._output_reader.start()

    def send(self, request: ChildRequest, inputs: Sequence[bytes]) -> None:
        self._printed.clear()
        self._kinds.add(request.assignment.job.kind)
        frames.send(self._requests, request.model_dump_json().encode(), *inputs)

    def read_report(self) -> ChildReport:
        return ChildReport.model_validate_json(frames.receive(self._replies))

    def read_result(self) -> bytes:
        return frames.receive(self._replies)

    def holds_too_much_memory(self, assignment: Assignment) -> bool:
        """Whether what other kinds of job left in its memory could push this one past its limit."""
        with suppress(psutil.Error):
            if self._kinds - {assignment.job.kind}:
                held = self.process.memory_info().rss / 1e6
                return bool(held + assignment.job.spec.memory() > assignment.limits.megabytes)
        return False

    def has_ended(self) -> bool:
        return self._popen.poll() is not None

    def was_killed(self) -> bool:
        return self._popen.returncode in _KILLED

    def end(self, grace_seconds: float = 0.5) -> str:
        """Kill the process unless it exits within the grace period, and say how it ended."""
        with suppress(subprocess.TimeoutExpired):
            self._popen.wait(grace_seconds)
        how = end_process(self._popen)
        self._output_reader.join(1)
        printed = " ".join(b" ".join(self._printed).decode(errors="replace").split())
        return f"it {how}" + (f", after printing: {printed}" if printed else "")

    def _read_output(self) -> None:
        with cast(IO[bytes], self._popen.stderr) as output:
            while line := output.readline(300):
                if line.strip():
                    self._printed.append(line)
