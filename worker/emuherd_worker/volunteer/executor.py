"""Work through the leases that this host has claimed, on the cores and GPUs that it may use."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from emuherd.errors import EmuherdError, InputError
from emuherd.jobs.results import size_limit
from emuherd.jobs.simulations.devices import DeviceError, DeviceName
from emuherd.protocol.uploads import Upload
from emuherd.protocol.work import MAX_REASON_LENGTH, Assignment, Lease, Outcome, device_megabytes
from emuherd_worker.execution.child_messages import SimulationResources
from emuherd_worker.execution.gpu_pool import GpuPool
from emuherd_worker.execution.machine import Card
from emuherd_worker.execution.runner import Runner, StoppedError
from emuherd_worker.volunteer.allowance import Allowance
from emuherd_worker.volunteer.client import Client
from emuherd_worker.volunteer.home import Home
from emuherd_worker.volunteer.vetting import vet

_log = logging.getLogger(__name__)

#: An idle job process is ended after this many seconds, to give its memory back.
_IDLE_SECONDS = 3.0
#: When work has to stop, simulations and jobs this long are suspended, and others dropped.
_SUSPEND_FROM_SECONDS = 60.0


@dataclass(eq=False)
class _Task:
    """An assignment that this host has accepted.

    Attributes
    ----------
    inputs
        The inputs of a simulation that has begun, or None.
    device
        With "cuda" it waits for a GPU, as long as the host has one for it. A free GPU takes any
        task that fits.
    card
        The GPU that it is running on.
    failed_on
        The ids of the GPUs on which it has failed.
    """

    lease: str
    assignment: Assignment
    inputs: Sequence[bytes] | None = None
    device: DeviceName = "cpu"
    card: Card | None = None
    failed_on: set[str] = field(default_factory=set)
    cancelled: bool = False


class Executor:
    """Queues the host's tasks and runs them, with a thread and a child for each core and GPU.

    Attributes
    ----------
    imported_versions
        The package versions that its jobs have imported. They overrule the installed metadata.
    """

    def __init__(
        self,
        client: Client,
        home: Home,
        allowance: Allowance,
        gpus: GpuPool,
        on_finished: Callable[[], None],
    ) -> None:
        self._client = client
        self._outbox, self._saved = home.outbox, home.saved_simulations
        self._allowance = allowance
        self._gpus = gpus
        self._on_finished = on_finished
        self._changed = threading.Condition()
        self._waiting: deque[_Task] = deque()
        self._running: dict[_Task, Runner] = {}
        #: The slot of each simulation on the processor, which sets its share of the cores.
        self._slots: dict[_Task, int] = {}
        #: By a core's number, or a GPU's id.
        self._threads: dict[int | str, threading.Thread] = {}
        self._closed = False
        self.imported_versions: dict[str, str] = {}
        self.allow(allowance)

    def take(self, lease: Lease) -> None:
        """Queue a lease's tasks. One that the preferences don't allow is reported as failed."""
        for assignment in lease.assignments:
            try:
                self._enqueue(
                    _Task(lease.id, vet(assignment, self._allowance), device=lease.device)
                )
            except InputError as error:
                outcome = Outcome(seconds=0, elapsed=0, failure=str(error)[:MAX_REASON_LENGTH])
                self._finish(_Task(lease.id, assignment), outcome, b"")
                self._on_finished()

    def resume(self) -> None:
        """Queue the saved simulations. A heartbeat's reply cancels any that is no longer wanted."""
        for lease, assignment, inputs in self._saved.unfinished():
            try:
                self._enqueue(_Task(lease, vet(assignment, self._allowance), inputs, "cuda"))
            except InputError as error:
                _log.info("Dropped an unfinished simulation, as %s.", error)
                self._saved.remove(lease, assignment.attempt)
            else:
                _log.info("Resuming a %s job from its checkpoint.", assignment.job.kind)

    def allow(self, allowance: Allowance) -> None:
        """Follow a change in what the volunteer allows."""
        with self._changed:
            self._allowance = allowance
            for core in range(allowance.abilities.cores):
                self._ensure_thread(core, None)
            for card in allowance.cards:
                self._ensure_thread(card.id, card.id)
            if allowance.idle_reason:
                self._waiting = deque(task for task in self._waiting if task.inputs is not None)
            for task, runner in self._running.items():
                job = task.assignment.job
                short = not job.is_simulation and job.spec.cost() < _SUSPEND_FROM_SECONDS
                if allowance.idle_reason and short:
                    runner.close()
                if task.card and not self._may_stay_on(task, task.card.id):
                    runner.close()  # A suspended process would keep its memory on the GPU.
                runner.set_suspended(bool(allowance.idle_reason))
            self._changed.notify_all()

    def cancel(self, attempts: Collection[int]) -> None:
        """Drop these attempts, whether they are waiting or running."""
        with self._changed:
            for task in [task for task in self._waiting if task.assignment.attempt in attempts]:
                self._waiting.remove(task)
                self._saved.remove(task.lease, task.assignment.attempt)
            for task, runner in self._running.items():
                if task.assignment.attempt in attempts:
                    task.cancelled = True
                    runner.close()

    def leases(self) -> set[str]:
        """Return the leases that have a task waiting or running."""
        with self._changed:
            return {task.lease for task in (*self._waiting, *self._running)}

    def running(self) -> list[str]:
        """Return the job kind of each running task, and its GPU if it has one."""
        with self._changed:
            return [
                task.assignment.job.kind + (f" on GPU {task.card.id}" if task.card else "")
                for task in self._running
            ]

    def progress(self) -> dict[int, float]:
        """Return the fraction done of each running simulation, by its attempt."""
        with self._changed:
            return dict(filter(None, [runner.progress for runner in self._running.values()]))

    def close(self) -> None:
        """Kill the running jobs and drop the waiting ones. Saved simulations stay on disk."""
        with self._changed:
            self._closed = True
            self._waiting.clear()
            for runner in self._running.values():
                runner.close()
            self._changed.notify_all()
        for thread in self._threads.values():
            thread.join(2)

    def _enqueue(self, task: _Task) -> None:
        with self._changed:
            self._waiting.append(task)
            self._changed.notify_all()

    def _ensure_thread(self, key: int | str, gpu: str | None) -> None:
        if key not in self._threads:
            self._threads[key] = threading.Thread(target=self._work, args=(gpu,), daemon=True)
            self._threads[key].start()

    def _work(self, gpu: str | None) -> None:
        """Run tasks for one core or GPU. Its child ends when it has been idle or was stopped."""
        while not self._closed:
            with self._changed:
                self._changed.wait_for(lambda: self._closed or self._startable(gpu))
                card = self._cards().get(gpu) if gpu else None
            low_priority = self._allowance.preferences.low_priority
            if card:
                runner = self._gpus.runner(card, low_priority=low_priority)
            elif gpu:
                continue
            else:
                runner = Runner(low_priority=low_priority)
            while not runner.closed and (task := self._next_task(runner, card)):
                self._release(task, unfinished=self._attempt(task, runner))
            runner.close()

    def _release(self, task: _Task, *, unfinished: bool) -> None:
        """Free a task's place. An unfinished one waits for another, and keeps its checkpoint."""
        goes_on = unfinished and not task.cancelled
        if not (self._closed or goes_on):
            self._saved.remove(task.lease, task.assignment.attempt)
        with self._changed:
            del self._running[task]
            self._slots.pop(task, None)
            if goes_on and not self._closed:
                task.card, task.device = None, "cuda"
                self._waiting.appendleft(task)
            self._changed.notify_all()
        self._on_finished()

    def _cards(self) -> dict[str, Card]:
        """The GPUs that are lent, by id. The pool knows of a failure before the allowance does."""
        sound = {card.id for card in self._gpus.cards()}
        return {card.id: card for card in self._allowance.cards if card.id in sound}

    def _fits(self, task: _Task, card: Card) -> bool:
        fits = self._allowance.abilities.fits_gpu(task.assignment.job, card.offer)
        return fits and card.id not in task.failed_on

    def _may_stay_on(self, task: _Task, gpu: str) -> bool:
        card = self._cards().get(gpu)
        return self._allowance.may_use_gpus and card is not None and self._fits(task, card)

    def _waits_for_gpu(self, task: _Task, cards: Collection[Card]) -> bool:
        if self._allowance.testing_gpus:  # Long jobs on all cores would leave a GPU none.
            return device_megabytes(task.assignment.job) is not None
        return task.device == "cuda" and any(self._fits(task, card) for card in cards)

    def _startable(self, gpu: str | None) -> _Task | None:
        """Return the task that this GPU, or else a core, may start now.

        A core leaves room for the tasks that free GPUs are about to start.
        """
        if not self._waiting or self._allowance.idle_reason:
            return None
        placed = {task: task.card for task in self._running}
        cards, busy = self._cards().values(), {card.id for card in placed.values() if card}
        for card in cards:
            fitting = (t for t in self._waiting if t not in placed and self._fits(t, card))
            if card.id not in busy and (task := next(fitting, None)):
                placed[task] = card
                if card.id == gpu:
                    return task if self._has_room_for(placed) else None
        for task in () if gpu else self._waiting:
            if task not in placed and not self._waits_for_gpu(task, cards):
                return task if self._has_room_for(placed | {task: None}) else None
        return None

    def _has_room_for(self, placed: Mapping[_Task, Card | None]) -> bool:
        abilities = self._allowance.abilities
        cores = sum(1 if card else self._thread_count(task) for task, card in placed.items())
        megabytes = sum(task.assignment.limits.megabytes for task in placed)
        megabytes += sum(card.offer.overhead_megabytes for card in placed.values() if card)
        disk = sum(task.assignment.job.spec.disk() for task in placed)
        return len(placed) == 1 or (
            cores <= abilities.cores
            and megabytes <= abilities.megabytes
            and disk <= abilities.disk_megabytes
        )

    def _thread_count(self, task: _Task) -> int:
        """A task's threads on the processor. A long one leaves the GPUs their share of the host."""
        abilities, job = self._allowance.abilities, task.assignment.job
        beside = abilities.beside_gpus([job], abilities.gpu_slots([job]))
        return beside.threads_for(job, self._slot(task))

    def _slot(self, task: _Task) -> int:
        with self._changed:
            free = set(range(len(self._slots) + 1)) - set(self._slots.values())
            return self._slots.get(task, min(free))

    def _next_task(self, runner: Runner, card: Card | None) -> _Task | None:
        gpu = card.id if card else None

        def must_end() -> bool:
            return self._closed or bool(card and not self._allowance.may_use_gpus)

        with self._changed:
            self._changed.wait_for(lambda: must_end() or self._startable(gpu), _IDLE_SECONDS)
            if must_end() or not (task := self._startable(gpu)):
                return None
            self._waiting.remove(task)
            self._running[task], task.card = runner, card
            if task.assignment.job.is_simulation and not card:
                self._slots[task] = self._slot(task)
            self._changed.notify_all()
            return task

    def _attempt(self, task: _Task, runner: Runner) -> bool:
        """Fetch a task's inputs, run it, and put its result in the outbox.

        Returns True if it was taken off its GPU, and is to go on. A task that is dropped here goes
        back to the coordinator with the rest of its lease.
        """
        assignment = task.assignment
        try:
            inputs = task.inputs or [
                self._client.fetch_input(task.lease, digest, size_limit(need.outputs))
                for need, digest in zip(assignment.job.sources, assignment.inputs, strict=True)
            ]
            task.inputs = inputs if assignment.job.is_simulation else None
            run = runner.run(assignment, inputs, self._resources(task, inputs))
        except StoppedError:
            return task.card is not None
        except DeviceError as error:
            assert task.card is not None
            task.failed_on.add(task.card.id)
            self._gpus.note_failure(task.card.id, str(error))
            return True
        except Exception as error:  # Whatever it was, this core goes on to the next task.
            _log.info("Gave a task back: %s", error)
            return False
        kind, where = assignment.job.kind, ""
        self.imported_versions |= run.outcome.packages
        if task.card:
            self._gpus.note_success(task.card.id)
            where = f" on GPU {task.card.id}"
        if run.outcome.failure:
            _log.warning("A %s job failed: %s", kind, run.outcome.failure)
        else:
            _log.info("Finished a %s job%s in %.2f s.", kind, where, run.outcome.elapsed)
        self._finish(task, run.outcome, run.payload)
        return False

    def _resources(self, task: _Task, inputs: Sequence[bytes]) -> SimulationResources | None:
        if not task.assignment.job.is_simulation:
            return None
        return SimulationResources(
            threads=1 if task.card else self._thread_count(task),
            checkpoints=self._saved.put(task.lease, task.assignment, inputs),
            checkpoint_seconds=self._allowance.preferences.checkpoint_seconds,
        )

    def _finish(self, task: _Task, outcome: Outcome, payload: bytes) -> None:
        upload = Upload.of(task.lease, task.assignment.attempt, outcome, payload)
        try:
            self._outbox.put(upload, payload)
        except OSError as error:  # It may have taken hours, so it goes straight from memory.
            _log.warning("Couldn't keep a result in %s: %s.", self._outbox.folder, error.strerror)
            with suppress(EmuherdError):
                self._client.deliver(upload, payload)
        self._saved.remove(task.lease, task.assignment.attempt)
