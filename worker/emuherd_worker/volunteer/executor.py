"""Work through the leases that this host has claimed, on the cores and GPUs that it may use."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from emuherd.errors import EmuherdError, InputError
from emuherd.jobs.results import size_limit
from emuherd.jobs.simulations.devices import DeviceError
from emuherd.protocol.uploads import Upload
from emuherd.protocol.work import MAX_REASON_LENGTH, Lease, Outcome
from emuherd_worker.execution.child_messages import SimulationResources
from emuherd_worker.execution.gpu_pool import GpuPool
from emuherd_worker.execution.machine import Card
from emuherd_worker.execution.placement import Placement, Task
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
#: A simulation waits so many seconds if the system refuses it, say, a new process.
_RETRY_SECONDS = 30.0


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
        self._waiting: deque[Task] = deque()
        self._running: dict[Task, Runner] = {}
        #: By a core's number, or a GPU's id.
        self._threads: dict[int | str, threading.Thread] = {}
        self._closed = False
        self.imported_versions: dict[str, str] = {}
        self.allow(allowance)

    def take(self, lease: Lease) -> None:
        """Queue a lease's tasks. One that the preferences don't allow is reported as failed."""
        for assignment in lease.assignments:
            try:
                self._enqueue(Task(lease.id, vet(assignment, self._allowance), device=lease.device))
            except InputError as error:
                outcome = Outcome(seconds=0, elapsed=0, failure=str(error)[:MAX_REASON_LENGTH])
                self._finish(Task(lease.id, assignment), outcome, b"")
                self._on_finished()

    def resume(self) -> None:
        """Queue the saved simulations. A heartbeat's reply cancels any that is no longer wanted."""
        for lease, assignment, inputs in self._saved.unfinished():
            try:
                self._enqueue(Task(lease, vet(assignment, self._allowance), inputs, "cuda"))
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
                short = not job.is_simulation and job.cost < _SUSPEND_FROM_SECONDS
                if allowance.idle_reason and short:
                    runner.close()
                if task.card and not self._may_stay_on(task, task.card.id):
                    runner.close()  # A suspended process would keep its memory on the GPU.
                runner.set_suspended(bool(allowance.idle_reason))
            if not allowance.idle_reason and (task_to_move := self._placement().task_to_move()):
                task_to_move.moving = True
                self._running[task_to_move].close()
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
        """Return the leases that have a task waiting or running. Once closed, it holds none."""
        with self._changed:
            tasks = () if self._closed else (*self._waiting, *self._running)
            return {task.lease for task in tasks}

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

    def _enqueue(self, task: Task) -> None:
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

    def _release(self, task: Task, *, unfinished: bool) -> None:
        """Free a task's place. An unfinished one waits for another, and keeps its checkpoint."""
        goes_on = unfinished and not task.cancelled
        if not (self._closed or goes_on):
            self._saved.remove(task.lease, task.assignment.attempt)
        with self._changed:
            del self._running[task]
            if goes_on and not self._closed:
                task.card, task.device, task.moving = None, "cuda", False
                self._waiting.appendleft(task)
            self._changed.notify_all()
        self._on_finished()

    def _cards(self) -> dict[str, Card]:
        """The GPUs that are lent, by id. The pool knows of a failure before the allowance does."""
        sound = {card.id for card in self._gpus.cards()}
        return {card.id: card for card in self._allowance.cards if card.id in sound}

    def _placement(self) -> Placement:
        return Placement(
            self._allowance.abilities,
            self._cards().values(),
            list(self._running),
            self._waiting,
            self._allowance.testing_gpus,
        )

    def _may_stay_on(self, task: Task, gpu: str) -> bool:
        card = self._cards().get(gpu)
        return bool(self._allowance.may_use_gpus and card and self._placement().fits(task, card))

    def _startable(self, gpu: str | None) -> Task | None:
        if not self._waiting or self._allowance.idle_reason:
            return None
        return self._placement().startable(gpu)

    def _next_task(self, runner: Runner, card: Card | None) -> Task | None:
        gpu = card.id if card else None

        def must_end() -> bool:
            return self._closed or bool(card and not self._allowance.may_use_gpus)

        with self._changed:
            self._changed.wait_for(lambda: must_end() or self._startable(gpu), _IDLE_SECONDS)
            if must_end() or not (task := self._startable(gpu)):
                return None
            self._waiting.remove(task)
            self._placement().place(task, card)
            self._running[task] = runner
            self._changed.notify_all()
            return task

    def _attempt(self, task: Task, runner: Runner) -> bool:
        """Fetch a task's inputs, run it, and put its result in the outbox.

        Returns True if it was interrupted, and is to go on. A task that is dropped here goes back
        to the coordinator with the rest of its lease.
        """
        assignment, attempt = task.assignment, task.assignment.attempt
        try:
            inputs = task.inputs or self._download_inputs(task)
            task.inputs = inputs if assignment.job.is_simulation else None
            run = runner.run(assignment, inputs, self._resources(task, inputs))
        except StoppedError:
            return assignment.job.is_simulation
        except DeviceError as error:
            assert task.card is not None
            task.gpu_failures += 1
            if task.gpu_failures == 1:
                self._gpus.note_failure(task.card.id, str(error))
            else:  # The task is the likelier cause, and a bad GPU will fail another.
                _log.info("A job failed on a GPU again, and goes on on the processor: %s", error)
            return True
        except Exception as error:  # Whatever it was, this core goes on to the next task.
            if isinstance(error, OSError) and self._saved.has_checkpoint(task.lease, attempt):
                _log.info("A simulation can't go on just now, and keeps its checkpoint: %s", error)
                with self._changed:
                    self._changed.wait_for(lambda: self._closed, _RETRY_SECONDS)
                return True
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

    def _download_inputs(self, task: Task) -> list[bytes]:
        job, client = task.assignment.job, self._client
        return [
            client.fetch_input(task.lease, digest, size_limit(outputs))
            if job.is_simulation
            else client.fetch_outputs(task.lease, digest, outputs)
            for digest, outputs in zip(task.assignment.inputs, job.given_outputs, strict=True)
        ]

    def _resources(self, task: Task, inputs: Sequence[bytes]) -> SimulationResources | None:
        if not task.assignment.job.is_simulation:
            return None
        return SimulationResources(
            threads=task.threads,
            checkpoints=self._saved.put(task.lease, task.assignment, inputs),
            checkpoint_seconds=self._allowance.preferences.checkpoint_seconds,
        )

    def _finish(self, task: Task, outcome: Outcome, payload: bytes) -> None:
        upload = Upload.of(task.lease, task.assignment.attempt, outcome, payload)
        maps = self._saved.maps(task.lease, task.assignment.attempt)
        try:
            self._outbox.put(upload, payload, maps)
        except OSError as error:  # It may have taken hours, so it goes straight from memory.
            _log.warning("Couldn't keep a result in %s: %s.", self._outbox.folder, error.strerror)
            with suppress(EmuherdError):
                left = [file for file in maps if file.exists()]
                self._client.deliver(upload, payload, [*self._outbox.maps(upload), *left])
            with suppress(OSError):
                self._outbox.remove(upload)
        self._saved.remove(task.lease, task.assignment.attempt)
