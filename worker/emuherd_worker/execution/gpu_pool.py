"""This machine's GPUs: which there are, which have passed their test, and what is free on each."""

import os
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec

from pydantic import ValidationError

from emuherd.jobs.simulations.devices import NO_CUDA_EXTRA
from emuherd.protocol.work import MAX_GPUS, GpuOffer
from emuherd_worker.execution import allocation
from emuherd_worker.execution.child_messages import GpuReport
from emuherd_worker.execution.machine import Card
from emuherd_worker.execution.processes import end_process, start_process
from emuherd_worker.execution.runner import Runner, StoppedError

#: Seconds between measurements of a GPU's free memory, and between searches that find no GPU.
_LOOK_SECONDS = 300.0
#: A GPU that fails is tested after this many seconds, doubled for each failure in a row.
_FIRST_REST, _LONGEST_REST = 60.0, 3600.0
#: A first test compiles both devices' code, perhaps at low priority on a busy machine.
_PROBE_SECONDS = 900.0
_TICK = 0.2  # seconds


def why_no_gpu_can_be_used() -> str | None:
    """Return a sentence if that is plain without asking a driver, or else None."""
    if not find_spec("cupy"):
        return NO_CUDA_EXTRA
    if allocation.visible_gpus(os.environ) == []:
        return "CUDA_VISIBLE_DEVICES names no GPU; unset it, or ask Slurm for one with --gpus."
    return None


@dataclass
class _GpuState:
    """What is known of one GPU. `offer` is None unless it has passed, and not failed since."""

    offer: GpuOffer | None = None
    problem: str | None = None
    rest: float = _FIRST_REST
    due: float = 0.0
    runner: Runner | None = None
    probing: threading.Lock = field(default_factory=threading.Lock)


class GpuPool:
    """Finds and tests the GPUs in child processes, and hands out a runner for each.

    Attributes
    ----------
    surveyed
        Whether a survey has run to its end.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._gpus: dict[str, _GpuState] = {}
        self._why_none: str | None = None
        self._search_due = 0.0
        self.surveyed = False

    def ids(self) -> list[str]:
        """Return the id of every GPU that was found, with those that have passed first."""
        return sorted(self._gpus, key=lambda id_: not self._gpus[id_].offer)

    def cards(self) -> list[Card]:
        """Return the GPUs that have passed their test, and not failed since."""
        return [Card(id_, offer) for id_, gpu in self._gpus.items() if (offer := gpu.offer)]

    def problems(self) -> list[str]:
        """Return sentences that say why there is no GPU, or why one isn't used."""
        found = [gpu.problem for gpu in self._gpus.values()] or [self._why_none]
        problems = [problem for problem in found if problem]
        if problems and not self.cards():
            problems.append("Meanwhile the CPU runs the simulations.")
        return problems

    def survey(
        self, *, low_priority: bool = False, wanted: Callable[[], bool] = lambda: True
    ) -> None:
        """Do what is due: search for GPUs, test those that haven't passed, and measure the rest.

        It leaves a GPU that is in use alone, and stops as soon as `wanted` returns False.
        """
        with suppress(StoppedError):
            if not self._gpus and self._clock() >= self._search_due:
                self._search(low_priority, wanted)
            for id_, gpu in self._gpus.items():
                with gpu.probing:
                    if self._clock() >= gpu.due and not (gpu.runner and not gpu.runner.closed):
                        aim = "measure" if gpu.offer else "test"
                        self._note_report(id_, _probe(aim, id_, low_priority, wanted))
            self.surveyed = True

    def runner(self, card: Card, *, low_priority: bool = False) -> Runner:
        """Return the one open runner of a GPU. Close it to give the GPU's memory back."""
        gpu = self._gpus[card.id]
        with gpu.probing:
            if gpu.runner is None or gpu.runner.closed:
                gpu.runner = Runner(low_priority=low_priority, card=card)
            return gpu.runner

    def note_success(self, id_: str) -> None:
        """Record that a GPU has finished a job, so that its next failure costs a short rest."""
        self._gpus[id_].rest = _FIRST_REST

    def note_failure(self, id_: str, reason: str) -> str:
        """Stop using a GPU on which a job has failed until it passes its test, and say so."""
        return self._withdraw(
            id_, f"A job failed on it, and goes on elsewhere: {reason.rstrip('.')}."
        )

    def _search(self, low_priority: bool, wanted: Callable[[], bool]) -> None:
        count, why_none = 0, why_no_gpu_can_be_used()
        if not why_none:
            report = _probe("count", None, low_priority, wanted)
            count, why_none = min(report.count, MAX_GPUS), report.problem
        ids = allocation.visible_gpus(os.environ) or list(map(str, range(count)))
        self._gpus = {id_: _GpuState() for id_ in ids[:count]}
        self._why_none, self._search_due = why_none, self._clock() + _LOOK_SECONDS

    def _note_report(self, id_: str, report: GpuReport) -> None:
        gpu = self._gpus[id_]
        if report.offer is None:
            self._withdraw(id_, str(report.problem))
            return
        # Only the test loads all of CUDA's libraries, so its overhead stands.
        free = {"megabytes": report.offer.megabytes}
        gpu.offer = (gpu.offer or report.offer).model_copy(update=free)
        gpu.problem, gpu.due = None, self._clock() + _LOOK_SECONDS

    def _withdraw(self, id_: str, why: str) -> str:
        gpu = self._gpus[id_]
        gpu.due, gpu.rest = self._clock() + gpu.rest, min(2 * gpu.rest, _LONGEST_REST)
        gpu.offer, gpu.problem = None, f"GPU {id_} isn't used until it passes its test. {why}"
        return gpu.problem


def _probe(aim: str, gpu: str | None, low_priority: bool, wanted: Callable[[], bool]) -> GpuReport:
    """Run `gpu_probe` on one GPU, or on all. Raises StoppedError once it isn't `wanted`."""
    process = start_process("gpu_probe", aim, low_priority=low_priority, gpu=gpu)
    printed, ticks = None, 0
    try:
        while printed is None and ticks < _PROBE_SECONDS / _TICK:
            if not wanted():
                raise StoppedError
            with suppress(subprocess.TimeoutExpired):
                printed, _ = process.communicate(timeout=_TICK)
            ticks += 1
    finally:
        how = end_process(process)
    if printed is None:
        how = f"gave no answer in {_PROBE_SECONDS:g} s"
    with suppress(ValidationError):
        return GpuReport.model_validate_json((printed or b"").strip().rpartition(b"\n")[2])
    return GpuReport(problem=f"The GPU's test {how}; check its driver.")
